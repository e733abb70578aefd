//! Which cluster to talk to, chosen as kubectl chooses it.

use std::{
    env, fs,
    io::{self, Write},
    net::IpAddr,
    path::{Path, PathBuf},
};

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use serde_json::json;

use super::Error;

/// A cluster's address and the way to get credentials for it.
#[derive(Clone)]
pub struct Target {
    pub config: kube::Config,
    pub context: String,
    /// The kubeconfigs that were read; none inside a pod.
    pub files: Vec<PathBuf>,
    /// Only the chosen context, with its cluster and user.
    minified: Kubeconfig,
}

impl Target {
    /// Reads `kubeconfig`, else `$KUBECONFIG`, else `~/.kube/config`, else the pod's own
    /// credentials. `None` means that none of them names a cluster.
    pub async fn load(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Option<Self>, Error> {
        let files = kubeconfig.map_or_else(default_files, |file| vec![file.to_owned()]);
        let mut merged = Kubeconfig::default();
        for file in &files {
            merged = merged.merge(read(file)?).map_err(invalid)?;
        }
        if merged.contexts.is_empty() && kubeconfig.is_none() && context.is_none() {
            return Self::in_cluster();
        }
        let context = choose_context(&mut merged, context)?;
        let options = KubeConfigOptions::default();
        let config = kube::Config::from_custom_kubeconfig(merged.clone(), &options);
        Ok(Some(Self {
            config: config.await.map_err(invalid)?,
            context,
            files,
            minified: merged,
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
            minified: serde_json::from_value(minified).map_err(invalid)?,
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
        let host = self.config.cluster_url.host().unwrap_or_default();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host == "localhost" || address.is_ok_and(|address| address.is_loopback())
    }

    /// Writes a kubeconfig that only its owner can read, and that holds only this context.
    pub fn write_kubeconfig(&self, to: &Path) -> Result<(), Error> {
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
            file.write_all(&serde_json::to_vec_pretty(&self.minified)?)?;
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

fn read(file: &Path) -> Result<Kubeconfig, Error> {
    let unreadable = |cause| Error::File {
        verb: "read the kubeconfig",
        path: file.to_owned(),
        cause,
    };
    // Absolute, so that the paths inside it still hold in the copy that `exec` steps get.
    let absolute = std::path::absolute(file).map_err(unreadable)?;
    Kubeconfig::read_from(absolute).map_err(|error| match error {
        KubeconfigError::ReadConfig(cause, _) => unreadable(cause),
        // The parser quotes the lines around a mistake, and they may hold a token.
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|at| format!(" at line {}", at.line()));
            let line = line.unwrap_or_default();
            invalid(format!("`{}` is malformed{line}", file.display()))
        }
        other => invalid(other),
    })
}

/// Makes the wanted context current, and drops everything that it does not use.
fn choose_context(config: &mut Kubeconfig, wanted: Option<&str>) -> Result<String, Error> {
    let name = wanted.or(config.current_context.as_deref());
    let name = name.unwrap_or_default().to_owned();
    let Some(chosen) = config.contexts.iter().find(|c| c.name == name).cloned() else {
        let names: Vec<_> = config.contexts.iter().map(|c| c.name.as_str()).collect();
        let known = names.join("`, `");
        return Err(invalid(match (name.as_str(), names.len()) {
            ("", 0) => "it has no contexts".to_owned(),
            (_, 0) => format!("it has no context `{name}`"),
            ("", _) => format!("it has no current context; give `--context` one of `{known}`"),
            _ => format!("it has no context `{name}`, only `{known}`"),
        }));
    };
    let used = chosen.context.clone().unwrap_or_default();
    config.clusters.retain(|c| c.name == used.cluster);
    config
        .auth_infos
        .retain(|user| Some(&user.name) == used.user.as_ref());
    config.contexts = vec![chosen];
    config.current_context = Some(name.clone());
    Ok(name)
}

fn invalid(cause: impl ToString) -> Error {
    Error::Kubeconfig(cause.to_string())
}
