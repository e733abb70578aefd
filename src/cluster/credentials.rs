//! Tokens and certificates that change during a run.
//!
//! kube runs an exec plugin three times per connection pool and renews nothing after a 401, so
//! token files, plugins and OIDC logins are read here, once for all pools.

use std::{
    io::IsTerminal,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderValue;
use k8s_openapi::jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value as Json, json};
use tokio::{process::Command, time::Instant};

use super::{Error, client::lock, oidc::Login};

const REREAD_TOKEN_FILE: Duration = Duration::from_secs(60);
pub(super) const EXPIRY_MARGIN: Duration = Duration::from_secs(10);
/// Long enough for a login in a browser.
const PLUGIN_DEADLINE: Duration = Duration::from_secs(180);

/// The credentials of one moment.
pub(super) struct Identity {
    pub token: Option<SecretString>,
    pub header: Option<HeaderValue>,
    /// What a connection pool is built from: certificates, but no token, token file or plugin.
    pub connection: AuthInfo,
    /// Differs whenever `connection` may.
    pub connection_serial: u64,
    expires: Option<Instant>,
}

/// The current identity, and the way to the next.
pub(super) struct Credentials {
    source: AuthInfo,
    login: Option<Arc<Login>>,
    current: Mutex<Arc<Identity>>,
    renewing: tokio::sync::Mutex<()>,
}

impl Credentials {
    pub async fn new(source: AuthInfo, login: Option<Arc<Login>>) -> Result<Self, Error> {
        Ok(Self {
            current: Mutex::new(Arc::new(fetch(&source, login.as_ref(), 0).await?)),
            renewing: tokio::sync::Mutex::default(),
            source,
            login,
        })
    }

    /// The last identity fetched, which may have expired.
    pub fn latest(&self) -> Arc<Identity> {
        lock(&self.current).clone()
    }

    /// An identity that has not expired.
    pub async fn valid(&self) -> Result<Arc<Identity>, Error> {
        let identity = self.latest();
        if identity.expires.is_some_and(|at| at <= Instant::now()) {
            self.renew(&identity).await?;
            return Ok(self.latest());
        }
        Ok(identity)
    }

    /// Replaces `stale`. Requests that were refused together share one renewal.
    pub async fn renew(&self, stale: &Arc<Identity>) -> Result<(), Error> {
        let _one_at_a_time = self.renewing.lock().await;
        if self.can_change() && Arc::ptr_eq(stale, &self.latest()) {
            let fresh = fetch(&self.source, self.login.as_ref(), stale.connection_serial).await?;
            *lock(&self.current) = Arc::new(fresh);
        }
        Ok(())
    }

    /// Whether trying again after a 401 can help.
    pub fn can_change(&self) -> bool {
        let source = &self.source;
        source.exec.is_some()
            || source.token_file.is_some()
            || source.auth_provider.is_some()
            || source.client_certificate.is_some()
    }
}

async fn fetch(
    source: &AuthInfo,
    login: Option<&Arc<Login>>,
    last_serial: u64,
) -> Result<Identity, Error> {
    let mut connection = source.clone();
    let mut token = connection.token.take();
    let mut expires = None;
    connection.auth_provider.take_if(|_| login.is_some());
    let mut reconnect = source.client_certificate.is_some() || connection.auth_provider.is_some();
    let plugin = connection.exec.take();
    let token_file = connection.token_file.take();
    if let Some(login) = login {
        let (id_token, expiry) = login.token().await?;
        (token, expires) = (Some(id_token.into()), renewal_time(expiry));
    } else if let Some(file) = token_file {
        match std::fs::read_to_string(&file) {
            Ok(text) => token = Some(text.trim().into()),
            // client-go falls back on the token that is written in the kubeconfig.
            Err(_) if token.is_some() => {}
            Err(cause) => {
                return Err(Error::Credentials(format!(
                    "cannot read the token file `{file}`: {cause}"
                )));
            }
        }
        expires = Some(Instant::now() + REREAD_TOKEN_FILE);
    } else if let (Some(plugin), None) = (plugin, &token) {
        let status = run_plugin(&plugin).await?;
        token = status["token"].as_str().map(SecretString::from);
        expires = status["expirationTimestamp"]
            .as_str()
            .and_then(|expiry| renewal_time(expiry.parse().ok()?));
        let encoded = |key: &str| status[key].as_str().map(|pem| STANDARD.encode(pem));
        if let Some(certificate) = encoded("clientCertificateData") {
            connection.client_certificate_data = Some(certificate);
            connection.client_key_data = encoded("clientKeyData").map(SecretString::from);
            reconnect = true;
        }
    }
    Ok(Identity {
        header: token.as_ref().map(bearer_header).transpose()?,
        token,
        connection,
        connection_serial: last_serial + u64::from(reconnect),
        expires,
    })
}

fn bearer_header(token: &SecretString) -> Result<HeaderValue, Error> {
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))
        .map_err(|_| Error::Credentials("the token has characters that HTTP forbids".into()))?;
    header.set_sensitive(true);
    Ok(header)
}

/// A little before `expiry`, but never so soon that every request runs the plugin.
fn renewal_time(expiry: Timestamp) -> Option<Instant> {
    let left = Timestamp::now().duration_until(expiry);
    let left = Duration::try_from(left).unwrap_or_default();
    Instant::now().checked_add(left.saturating_sub(EXPIRY_MARGIN).max(EXPIRY_MARGIN))
}

/// Runs a credential plugin, and returns the `status` of the ExecCredential that it prints.
async fn run_plugin(plugin: &ExecConfig) -> Result<Json, Error> {
    let program = plugin.command.as_deref().unwrap_or_default();
    let failed = |what: String| Error::Credentials(format!("the plugin `{program}` {what}"));
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    let mut info = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": interactive},
    });
    if plugin.provide_cluster_info {
        info["spec"]["cluster"] = json!(plugin.cluster);
    }
    let variables = plugin.env.iter().flatten();
    let child = Command::new(program)
        .args(plugin.args.iter().flatten())
        .envs(variables.filter_map(|pair| {
            Some((
                pair.get("name")?,
                pair.get("value").map_or("", String::as_str),
            ))
        }))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|cause| {
            let hint = plugin.install_hint.as_deref().unwrap_or_default();
            failed(format!("cannot start: {cause}\n{hint}").trim_end().into())
        })?;
    let output = tokio::time::timeout(PLUGIN_DEADLINE, child.wait_with_output())
        .await
        .map_err(|_| failed(format!("did not finish in {PLUGIN_DEADLINE:?}")))?
        .map_err(|cause| failed(format!("failed: {cause}")))?;
    if !output.status.success() {
        return Err(failed(format!("ended with {}", output.status)));
    }
    let printed: Json = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let status = &printed["status"];
    if !status["token"].is_string() && !status["clientCertificateData"].is_string() {
        return Err(failed("printed neither a token nor a certificate".into()));
    }
    Ok(status.clone())
}
