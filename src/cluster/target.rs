//! Which cluster to talk to, chosen as kubectl chooses it.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use kube::config::{AuthInfo, Cluster, Context, ExecAuthCluster};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::{Value as Json, json};

use super::{
    Error,
    kubeconfig::{Entry, Merged},
    oidc::Login,
    proxy, with_causes,
};

/// A cluster's address and the way to get credentials for it.
#[derive(Clone)]
pub struct RestConfig {
    pub config: kube::Config,
    pub context: String,
    /// The kubeconfigs that were read; none inside a pod.
    pub files: Vec<PathBuf>,
    /// Only the chosen context, with its cluster and user.
    minified: Json,
    pub(super) login: Option<Arc<Login>>,
}

impl RestConfig {
    /// Reads `kubeconfig`, else `$KUBECONFIG`, else `~/.kube/config`, else the pod's own
    /// credentials. `None` means that none of them names a cluster.
    pub async fn load(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Option<Self>, Error> {
        let files = kubeconfig.map_or_else(default_files, |file| vec![file.to_owned()]);
        let merged = Merged::read(&files)?;
        if merged.contexts.is_empty() && kubeconfig.is_none() && context.is_none() {
            return Self::in_cluster();
        }
        let (name, context) = choose_context(&merged, context)?;
        let context: Context = context.parse()?;
        let cluster = merged.clusters.get(&context.cluster).ok_or_else(|| {
            invalid(format!(
                "it has no cluster `{}`, which the context `{name}` names",
                context.cluster
            ))
        })?;
        let cluster: Cluster = cluster.parse()?;
        // A context whose user is missing is anonymous.
        let user_name = context.user.clone().unwrap_or_default();
        let user = merged.users.get(&user_name);
        let auth: AuthInfo = user.map(Entry::parse).transpose()?.unwrap_or_default();
        let config = client_config(context.clone(), cluster.clone(), auth.clone())?;
        Ok(Some(Self {
            minified: json!({
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": name,
                "contexts": [{"name": name, "context": context}],
                "clusters": [{"name": context.cluster, "cluster": cluster}],
                "users": [{"name": user_name, "user": auth}],
            }),
            login: user.and_then(|user| Login::of(&user_name, &user.file, &config.auth_info)),
            config,
            context: name,
            files,
        }))
    }

    fn in_cluster() -> Result<Option<Self>, Error> {
        let Ok(config) = kube::Config::incluster() else {
            return Ok(None);
        };
        let name = "in-cluster";
        let minified = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "users": [{"name": name, "user": {"tokenFile": config.auth_info.token_file}}],
            "clusters": [{"name": name, "cluster": {
                "server": config.cluster_url.to_string(),
                "certificate-authority": config.root_cert_file,
            }}],
        });
        Ok(Some(Self {
            minified,
            login: None,
            config,
            context: name.to_owned(),
            files: Vec::new(),
        }))
    }

    /// The API server's URL, without any password in it.
    pub fn server(&self) -> String {
        let url = &self.config.cluster_url;
        let scheme = url.scheme_str().unwrap_or("https");
        let authority = url.authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default();
        format!("{scheme}://{host}{}", url.path().trim_end_matches('/'))
    }

    /// The API server's address is on this machine.
    pub fn is_loopback(&self) -> bool {
        proxy::is_loopback(&self.config.cluster_url)
    }

    /// Writes a kubeconfig that only its owner can read, and that holds only this context.
    pub fn write_kubeconfig(&self, to: &Path) -> Result<(), Error> {
        let write = || -> io::Result<()> {
            let mut minified = self.minified.clone();
            if let Some(login) = &self.login {
                let user = &mut minified["users"][0]["user"];
                (user["auth-provider"], user["tokenFile"]) =
                    (Json::Null, json!(login.token_file()?));
            }
            let mut file = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
            file.write_all(&serde_json::to_vec_pretty(&minified)?)?;
            file.persist(to)?;
            Ok(())
        };
        write().map_err(|cause| Error::File {
            verb: "write",
            path: to.to_owned(),
            cause,
        })
    }
}

fn default_files() -> Vec<PathBuf> {
    let mut files: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.retain(|file| fs::exists(file).unwrap_or(true));
    files
}

fn choose_context<'a>(
    config: &'a Merged,
    wanted: Option<&str>,
) -> Result<(String, &'a Entry), Error> {
    let name = wanted
        .filter(|name| !name.is_empty())
        .or(config.current_context.as_deref());
    let name = name.unwrap_or_default();
    if let Some(chosen) = config.contexts.get(name) {
        return Ok((name.to_owned(), chosen));
    }
    let known = crate::syntax::quoted_list(config.contexts.keys());
    Err(invalid(match (name, config.contexts.len()) {
        ("", 0) => "it has no contexts".to_owned(),
        (_, 0) => format!("it has no context `{name}`"),
        ("", _) => format!("it has no current context; give `--context` one of {known}"),
        _ => format!("it has no context `{name}`, only {known}"),
    }))
}

/// kube can make this itself, but reads the proxy variables more strictly than Go does.
fn client_config(
    context: Context,
    cluster: Cluster,
    auth: AuthInfo,
) -> Result<kube::Config, Error> {
    let loaded =
        ExecAuthCluster::try_from(&cluster).map_err(|error| invalid(with_causes(&error)))?;
    let bad_server =
        |problem: &str| invalid(format!("the cluster `{}` has {problem}", context.cluster));
    let server = cluster.server.ok_or_else(|| bad_server("no `server`"))?;
    // To kubectl, a server without a scheme is plain HTTP, and gets no credentials.
    let (url, auth) = match server.contains("://") {
        true => (server.parse(), auth),
        false => (format!("http://{server}").parse(), AuthInfo::default()),
    };
    let mut config =
        kube::Config::new(url.map_err(|_| bad_server("a `server` that is not a URL"))?);
    if let Some(pem) = &loaded.certificate_authority_data {
        let certificates =
            CertificateDer::pem_slice_iter(pem).map(|der| der.map(|der| der.to_vec()));
        let certificates = certificates.collect::<Result<_, _>>();
        config.root_cert =
            Some(certificates.map_err(|_| bad_server("a certificate authority that is not PEM"))?);
    }
    config.proxy_url = match &cluster.proxy_url {
        Some(url) => Some(proxy::parse(url, "proxy-url")?),
        None => proxy::from_environment(&config.cluster_url)?,
    };
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    config.auth_info = auth;
    if let Some(plugin) = &mut config.auth_info.exec {
        plugin.cluster = Some(loaded);
    }
    Ok(config)
}

fn invalid(cause: impl ToString) -> Error {
    Error::Kubeconfig(cause.to_string())
}
