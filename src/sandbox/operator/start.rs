//! Sets an analysed operator up in a sandbox, and waits until it serves.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::try_join_all;
use reqwest::{Certificate, StatusCode};
use serde_json::{Value as Json, json};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use super::pod::data_of;
use super::webhooks::authorities;
use super::{Choices, Operator, Webhook, analyse, name, service_hosts, text, warn};
use crate::cluster::with_causes;
use crate::sandbox::api::{Api, CRDS, http_client, until};
use crate::sandbox::credentials::Credentials;
use crate::sandbox::definition::{Definition, Manifests};
use crate::sandbox::error::{Error, at};
use crate::sandbox::install::Installer;
use crate::sandbox::launch::Launch;
use crate::sandbox::ports::Ports;
use crate::sandbox::render;

/// No run is this long, so nothing has to renew the token.
const TOKEN_SECONDS: u64 = 10 * 365 * 24 * 3600;

/// How long a ready process may take to add a webhook's path, or to serve its metrics.
const GRACE: Duration = Duration::from_secs(20);

/// Renders an add-on's `manifests`.
pub async fn documents(
    definition: &Definition,
    manifests: &Manifests,
    installer: &Installer,
) -> Result<Vec<Json>, Error> {
    let path = match &manifests.module {
        Some(path) => installer.in_module(definition, path).await?,
        None => manifests.path.clone().unwrap_or_default(),
    };
    let source = render::Source {
        path,
        values: manifests.values.clone(),
        release: Some(
            manifests
                .release
                .as_ref()
                .unwrap_or(&definition.name)
                .clone(),
        ),
        namespace: manifests.namespace.clone(),
    };
    let rendered = tokio::task::spawn_blocking(move || source.documents()).await;
    let rendered = rendered.map_err(|error| Error::Setup(error.to_string()))?;
    rendered.map_err(|error| Error::Definition {
        name: definition.name.clone(),
        cause: error.to_string(),
    })
}

/// Makes `launch` the controller of these documents. Its own settings become overrides.
pub fn plan(
    launch: &mut Launch,
    manifests: &Manifests,
    documents: &[Json],
    local_folders: &[&Path],
    credentials: &Credentials,
    ports: &mut Ports,
) -> Result<(), Error> {
    let blame = |cause: String| Error::Definition {
        name: launch.name.clone(),
        cause,
    };
    let as_text = |path: &&Path| path.to_string_lossy().into_owned();
    let choices = Choices {
        name: launch.name.clone(),
        deployment: manifests.deployment.clone(),
        container: manifests.container.clone(),
        namespace: manifests.namespace.clone(),
        args: launch.args.clone(),
        env: launch.env.clone(),
        config: launch.config.clone(),
        leave_out: launch.leave_out.clone(),
        before: launch.before.clone(),
        ports: launch.ports.clone(),
        certificate: credentials.serving_secret(&service_hosts(documents))?,
        root: as_text(&launch.dir.as_path()),
        local_folders: local_folders.iter().map(as_text).collect(),
    };
    let mut operator = analyse(documents, &choices).map_err(|error| blame(error.to_string()))?;
    let listeners = &mut operator.listeners;
    listeners.relocate(&mut operator.settings, || ports.claim())?;
    for port in listeners.fixed() {
        let fixed = format!("no argument, variable or mounted file sets its port {port}");
        if ports.claim_among([port]).is_err() {
            return Err(blame(format!(
                "{fixed}, so the port cannot be moved, and it is in use; stop what uses it, \
                 which may be another sandbox"
            )));
        }
        let note = format!("{fixed}, so only one sandbox at a time can run this add-on");
        warn(&launch.name, &note);
    }
    for webhook in &operator.webhooks {
        let objects = &mut operator.objects;
        let all = objects.crds.iter_mut().chain(&mut objects.hooks);
        for object in all.filter(|object| webhook.is_in(object)) {
            webhook.point_at(object, listeners.local(webhook.port), &credentials.ca_pem);
        }
    }
    tracing::info!(
        "add-on `{}` stands in for the container `{}` of `{}`",
        launch.name,
        operator.container,
        operator.workload
    );
    for note in &operator.notes {
        operator.warnings.add(&launch.name, note);
    }

    let url = |scheme: &str, port| format!("{scheme}://127.0.0.1:{}", listeners.local(port));
    let probe = listeners.probe.as_ref();
    let ready = probe.map(|probe| format!("{}/{}", url(&probe.scheme, probe.port), probe.path));
    launch.ready = launch.ready.take().or(ready);
    let pprof = listeners.pprof.map(|port| url("http", port));
    launch.pprof = launch.pprof.take().or(pprof);
    launch.args = operator.settings.args.clone();
    launch.env = [
        ("TMPDIR", launch.dir.join("tmp")),
        ("KUBECONFIG", launch.kubeconfig.clone()),
    ]
    .map(|(name, path)| (name.to_owned(), as_text(&path.as_path())))
    .into();
    launch.env.extend(operator.settings.env.clone());
    launch.operator = Some(operator);
    Ok(())
}

impl Operator {
    /// Writes the mounted files under `root`.
    pub fn write_files(&self, root: &Path) -> Result<(), Error> {
        let folders = self.volumes.mounts.iter().filter(|mount| !mount.is_file);
        for folder in folders.map(|mount| mount.path.as_str()).chain(["/tmp"]) {
            let folder = under(root, folder);
            std::fs::create_dir_all(&folder).map_err(at(&folder))?;
        }
        for (path, text) in &self.settings.files {
            write(root, path, text.as_bytes())?;
        }
        let mut verbatim = self.volumes.verbatim.iter();
        verbatim.try_for_each(|(path, bytes)| write(root, path, bytes))
    }

    /// Applies the CRDs, and the objects that need no running controller.
    pub async fn install(&self, api: &Api, addon: &str) -> Result<(), String> {
        let install = async |crd: &Json| {
            let is_converted_elsewhere = crd["spec"]["conversion"]["strategy"] == "Webhook"
                && !self.webhooks.iter().any(|webhook| webhook.is_in(crd));
            if !is_converted_elsewhere {
                return api.apply(crd).await;
            }
            // Another add-on may have pointed the same CRD at its own process.
            api.create(CRDS, crd.to_string()).await?;
            api.await_established(crd).await
        };
        try_join_all(self.objects.crds.iter().map(install)).await?;
        for object in &self.objects.plain {
            if api.has_kind(object).await? {
                api.apply(object).await?;
            } else {
                let (kind, name) = (text(&object["kind"]), name(object));
                let warning = format!(
                    "it leaves out the {kind} `{name}`, since the sandbox has no such kind"
                );
                self.warnings.add(addon, &warning);
            }
        }
        Ok(())
    }

    /// Gives the process its ServiceAccount's token, in a kubeconfig and in its volumes.
    pub async fn sign_in(
        &self,
        api: &Api,
        credentials: &Credentials,
        launch: &Launch,
    ) -> Result<(), Error> {
        let (namespace, account) = (&self.namespace, &self.service_account);
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let reply = api.create(&path, request.to_string()).await;
        let reply = reply.map_err(Error::Setup)?.unwrap_or_default();
        let token = text(&reply["status"]["token"]);
        for path in &self.volumes.tokens {
            write(&launch.dir, path, token.as_bytes())?;
        }
        credentials.write_kubeconfig_for(&launch.kubeconfig, &api.url(""), token, Some(namespace))
    }

    /// Copies changes of the mounted Secrets into their files, as a kubelet would, until it fails.
    /// An operator that issues its own certificate waits for that as it starts.
    pub async fn follow_secrets(&self, api: &Api, root: &Path) -> Error {
        let secrets = &self.volumes.secrets;
        let mut written: Vec<_> = secrets.iter().map(|secret| secret.data.clone()).collect();
        loop {
            for (secret, written) in secrets.iter().zip(&mut written) {
                let path = format!(
                    "/api/v1/namespaces/{}/secrets/{}",
                    self.namespace, secret.name
                );
                let Ok(Ok(mut data)) = api.get(&path).await.as_ref().map(data_of) else {
                    continue;
                };
                // `tls.key` goes first, since programs take `tls.crt` as the sign that both are there.
                data.sort_by(|one, _, other, _| other.cmp(one));
                for (key, bytes) in &data {
                    if written.get(key) != Some(bytes)
                        && let Some(file) = secret.path_of(key)
                        && let Err(error) = write(root, &file, bytes)
                    {
                        return error;
                    }
                }
                *written = data;
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// Waits until the API server can call each webhook and APIService.
    pub async fn await_webhooks(&self, api: &Api, addon: &str) -> Result<(), String> {
        let objects = self.objects.crds.iter().chain(&self.objects.hooks);
        let pairs = objects.flat_map(|object| {
            let held = self.webhooks.iter().filter(|webhook| webhook.is_in(object));
            held.map(move |webhook| (object, webhook))
        });
        let waits = pairs.map(|(object, webhook)| self.await_webhook(api, addon, object, webhook));
        try_join_all(waits).await.map(drop)
    }

    async fn await_webhook(
        &self,
        api: &Api,
        addon: &str,
        object: &Json,
        webhook: &Webhook,
    ) -> Result<(), String> {
        if object["kind"] == "APIService" {
            let available = api.await_usable(object).await;
            return available.map_err(|cause| format!("APIService `{}`: {cause}", name(object)));
        }
        let port = self.listeners.local(webhook.port);
        let place = format!("the webhook `{}` at port {port}", webhook.path);
        let stored_at = api.path_of(object).await?;
        let mut first_answer = None;
        loop {
            let status = until(|| call(api, &stored_at, webhook, port)).await;
            let status = status.map_err(|cause| {
                let Webhook { kind, object, .. } = webhook;
                format!("{place}, of the {kind} `{object}`: {cause}")
            })?;
            if status != Some(StatusCode::NOT_FOUND) || webhook.is_absent.load(Ordering::Relaxed) {
                return Ok(());
            }
            // Some installs register webhooks for features that are turned off.
            if first_answer.get_or_insert_with(Instant::now).elapsed() > GRACE {
                let warning = format!("{place} answers 404 Not Found");
                webhook.is_absent.store(true, Ordering::Relaxed);
                self.warnings.add(addon, &warning);
                return Ok(());
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    /// The base URL of its metrics. No manifest says reliably whether they use TLS, so it asks.
    pub async fn find_metrics(&self, api: &Api, addon: &str) -> Option<String> {
        let port = self.listeners.local(self.listeners.metrics?);
        let start = Instant::now();
        while start.elapsed() < GRACE {
            for scheme in ["https", "http"] {
                let url = format!("{scheme}://127.0.0.1:{port}");
                // A Go server answers plain HTTP on its TLS port with 400.
                let status = api.status_of(&format!("{url}/metrics")).await;
                if status.is_ok_and(|status| status != StatusCode::BAD_REQUEST) {
                    return Some(url);
                }
            }
            sleep(Duration::from_millis(100)).await;
        }
        let warning = format!("nothing serves metrics at port {port}; set `endpoint`");
        self.warnings.add(addon, &warning);
        None
    }
}

/// Connects as the API server would, trusting the `caBundle` that the object has by now. The request
/// is empty, so a webhook that drops it has answered too, with no status.
async fn call(
    api: &Api,
    stored_at: &str,
    webhook: &Webhook,
    port: u16,
) -> Result<Option<StatusCode>, String> {
    // Asking for the object costs far more than finding that nothing listens yet.
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    TcpStream::connect(address)
        .await
        .map_err(|e| e.to_string())?;
    let stored = api.get(stored_at).await?;
    let pem = authorities(stored.pointer(&webhook.pointer).unwrap_or(&Json::Null));
    let host = webhook.host();
    let client = Certificate::from_pem_bundle(pem.as_bytes()).and_then(|trusted| {
        http_client()
            .tls_certs_only(trusted)
            .resolve(&host, address)
            .no_proxy()
            .timeout(Duration::from_secs(5))
            .build()
    });
    let request = client.map_err(|error| with_causes(&error))?;
    let request = request.post(format!("https://{host}:{port}{}", webhook.path));
    match request.send().await {
        Ok(reply) => Ok(Some(reply.status())),
        Err(error) if error.is_connect() || error.is_timeout() => {
            Err(with_causes(&error.without_url()))
        }
        Err(_) => Ok(None),
    }
}

fn under(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

/// Writes a file in one step, since the process may be reading it.
fn write(root: &Path, path: &str, bytes: &[u8]) -> Result<(), Error> {
    let (file, draft) = (under(root, path), root.join(".mounting"));
    std::fs::create_dir_all(file.parent().unwrap_or(root))
        .and_then(|()| std::fs::write(&draft, bytes))
        .and_then(|()| std::fs::rename(&draft, &file))
        .map_err(at(&file))
}
