//! The kubeconfig's `oidc` auth provider.
//!
//! A refresh token may be good for one use, and kubectl needs the next one. So the kubeconfig is
//! where the tokens live: it is read before each refresh, and written after it.

use std::{
    collections::HashMap,
    fs::{File, TryLockError},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use k8s_openapi::jiff::Timestamp;
use kube::config::AuthInfo;
use serde_json::Value as Json;
use tempfile::NamedTempFile;

use super::{
    Error,
    client::{DEADLINE, lock},
    credentials::EXPIRY_MARGIN,
    kind::encode,
    kubeconfig::{self, Merged},
    proxy, with_causes,
};
use crate::syntax::{document, scalar};

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

/// The provider's `config` map.
type Settings = HashMap<String, String>;

/// One user's OIDC session, shared by all of a process's clients.
pub(super) struct Login {
    kubeconfig: PathBuf,
    user: String,
    state: tokio::sync::Mutex<State>,
    /// The latest ID token, and the file that gives it to the programs of `exec` steps.
    published: Mutex<(String, Option<NamedTempFile>)>,
}

/// The two differ if the kubeconfig cannot be written.
struct State {
    in_use: Settings,
    on_disk: Settings,
}

impl Login {
    /// `None` if the user has other credentials.
    pub fn of(user: &str, kubeconfig: &Path, auth: &AuthInfo) -> Option<Arc<Self>> {
        let provider = auth.auth_provider.as_ref().filter(|p| p.name == "oidc")?;
        let (in_use, on_disk) = (provider.config.clone(), provider.config.clone());
        Some(Arc::new(Self {
            kubeconfig: kubeconfig.to_owned(),
            user: user.to_owned(),
            state: State { in_use, on_disk }.into(),
            published: Mutex::default(),
        }))
    }

    /// A valid ID token, and when it expires.
    pub async fn token(self: &Arc<Self>) -> Result<(String, Timestamp), Error> {
        // A task of its own, since a refresh that is cancelled halfway loses the next refresh token.
        let login = self.clone();
        let task = tokio::spawn(async move { login.renew().await });
        task.await.map_err(|cause| failed(with_causes(&cause)))?
    }

    /// A file that always holds the latest ID token. A program that had the refresh token instead
    /// would use it up, and keep the next to itself.
    pub fn token_file(&self) -> io::Result<PathBuf> {
        let (token, file) = &mut *lock(&self.published);
        let file = match file {
            Some(file) => file,
            None => file.insert(NamedTempFile::new()?),
        };
        overwrite(file.as_file(), token)?;
        Ok(file.path().to_owned())
    }

    async fn renew(&self) -> Result<(String, Timestamp), Error> {
        let mut state = self.state.lock().await;
        let _turn = turn_to_refresh(&self.kubeconfig).await;
        if let Some(on_disk) = self.read_settings().filter(|now| *now != state.on_disk) {
            (state.in_use, state.on_disk) = (on_disk.clone(), on_disk);
        }
        let is_fresh =
            |(_, expiry): &(String, Timestamp)| *expiry > Timestamp::now() + EXPIRY_MARGIN;
        if id_token(&state.in_use).filter(is_fresh).is_none() {
            let tokens = refresh(&state.in_use).await?;
            state.in_use.extend(tokens);
            match self.write_tokens(&state.in_use) {
                Ok(()) => state.on_disk = state.in_use.clone(),
                Err(error)
                    if state.in_use.get(REFRESH_TOKEN) != state.on_disk.get(REFRESH_TOKEN) =>
                {
                    tracing::warn!(
                        "{error}; its OIDC refresh token is used up, so log in again after this"
                    );
                }
                Err(error) => tracing::debug!("{error}"),
            }
        }
        let (token, expiry) =
            id_token(&state.in_use).ok_or_else(|| failed("the reply has no valid ID token"))?;
        let mut published = lock(&self.published);
        published.0.clone_from(&token);
        if let Some(Err(cause)) = published
            .1
            .as_ref()
            .map(|file| overwrite(file.as_file(), &token))
        {
            tracing::warn!("cannot pass the new OIDC token on to `exec` steps: {cause}");
        }
        Ok((token, expiry))
    }

    fn read_settings(&self) -> Option<Settings> {
        let merged = Merged::read(std::slice::from_ref(&self.kubeconfig)).ok()?;
        let auth: AuthInfo = merged.users.get(&self.user)?.parse().ok()?;
        Some(auth.auth_provider?.config)
    }

    /// Like kubectl, this rewrites the file in place, which keeps its links, owner and mode.
    fn write_tokens(&self, settings: &Settings) -> Result<(), Error> {
        let unwritable = |cause| Error::File {
            verb: "update the kubeconfig",
            path: self.kubeconfig.clone(),
            cause,
        };
        let nodes = kubeconfig::documents(&self.kubeconfig)?;
        let mut documents: Vec<_> = nodes
            .iter()
            .map(|node| document::to_json(node, scalar::as_kubectl))
            .collect();
        let stored = documents
            .iter_mut()
            .filter_map(|document| document.get_mut("users")?.as_array_mut())
            .flatten()
            .find(|user| document::as_text(user["name"].clone()) == self.user)
            .and_then(|user| {
                user.pointer_mut("/user/auth-provider/config")?
                    .as_object_mut()
            })
            .ok_or_else(|| unwritable(io::Error::other("the user is no longer in it")))?;
        for key in [ID_TOKEN, REFRESH_TOKEN] {
            stored.insert(key.into(), settings.get(key).cloned().into());
        }
        let write = || {
            let texts: Result<Vec<_>, _> = documents.iter().map(serde_saphyr::to_string).collect();
            let text = texts.map_err(io::Error::other)?.join("---\n");
            overwrite(&File::options().write(true).open(&self.kubeconfig)?, &text)
        };
        write().map_err(unwritable)
    }
}

/// Runs that start together take turns, so that the later ones find the first one's tokens.
async fn turn_to_refresh(kubeconfig: &Path) -> Option<File> {
    let file = File::open(kubeconfig).ok()?;
    let wait = async {
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(DEADLINE, wait)
        .await
        .ok()
        .map(|()| file)
}

/// The file grows before its text is touched, so a full disk leaves it whole.
fn overwrite(file: &File, text: &str) -> io::Result<()> {
    let length = file.metadata()?.len();
    let growth = (text.len() as u64).saturating_sub(length);
    file.write_all_at(&vec![b'\n'; growth as usize], length)?;
    file.write_all_at(text.as_bytes(), 0)?;
    file.set_len(text.len() as u64)
}

fn id_token(settings: &Settings) -> Option<(String, Timestamp)> {
    let token = settings.get(ID_TOKEN)?;
    let payload = token.split('.').nth(1)?.trim_end_matches('=');
    let claims: Json = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).ok()?).ok()?;
    let expiry = Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()?;
    Some((token.clone(), expiry))
}

/// Trades the refresh token for new tokens.
async fn refresh(settings: &Settings) -> Result<Settings, Error> {
    let setting = |key: &str| {
        settings
            .get(key)
            .ok_or_else(|| failed(format!("the kubeconfig has no `{key}`")))
    };
    let (refresh_token, client) = (setting(REFRESH_TOKEN)?, setting("client-id")?);
    let secret = settings.get("client-secret").map_or("", String::as_str);
    let issuer = setting("idp-issuer-url")?.trim_end_matches('/');
    let http = http_client(settings)?;
    let (status, metadata) =
        send(http.get(format!("{issuer}/.well-known/openid-configuration"))).await?;
    let endpoint = metadata["token_endpoint"].as_str();
    let endpoint =
        endpoint.ok_or_else(|| failed(format!("the issuer names no token endpoint ({status})")))?;

    let grant = format!(
        "grant_type=refresh_token&refresh_token={}",
        encode(refresh_token)
    );
    let post = |form: String| {
        let request = http.post(endpoint).body(form);
        request.header(
            http::header::CONTENT_TYPE,
            "application/x-www-form-urlencoded",
        )
    };
    // Providers take the client's credentials either in a header or in the form.
    let (mut status, mut reply) =
        send(post(grant.clone()).basic_auth(encode(client), Some(encode(secret)))).await?;
    if !status.is_success() {
        let mut form = format!("{grant}&client_id={}", encode(client));
        if !secret.is_empty() {
            form += &format!("&client_secret={}", encode(secret));
        }
        (status, reply) = send(post(form)).await?;
    }
    if !status.is_success() {
        let code = reply["error"].as_str().unwrap_or("no reason");
        return Err(failed(format!(
            "the issuer answered {status} ({code}); log in again"
        )));
    }
    let tokens = [(ID_TOKEN, "id_token"), (REFRESH_TOKEN, "refresh_token")];
    let given = |(key, field): (&str, &str)| {
        let token = reply[field].as_str().filter(|token| !token.is_empty())?;
        Some((key.to_owned(), token.to_owned()))
    };
    Ok(tokens.into_iter().filter_map(given).collect())
}

async fn send(request: reqwest::RequestBuilder) -> Result<(http::StatusCode, Json), Error> {
    let no_reply = |cause: reqwest::Error| failed(with_causes(&cause));
    let reply = request.send().await.map_err(no_reply)?;
    let (status, body) = (reply.status(), reply.bytes().await.map_err(no_reply)?);
    Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
}

fn http_client(settings: &Settings) -> Result<reqwest::Client, Error> {
    crate::tls::install_provider();
    let authority = match (
        settings.get("idp-certificate-authority-data"),
        settings.get("idp-certificate-authority"),
    ) {
        (Some(data), _) => Some(STANDARD.decode(data).map_err(io::Error::other)),
        (None, file) => file.map(std::fs::read),
    };
    let unreadable = |cause| {
        failed(format!(
            "the issuer's certificate authority cannot be read: {cause}"
        ))
    };
    let authority = authority.transpose().map_err(unreadable)?;
    let build = || {
        let as_go = reqwest::Proxy::custom(|url| {
            let proxy = proxy::from_environment(&url.as_str().parse().ok()?).ok()??;
            Some(proxy.to_string())
        });
        let builder = reqwest::Client::builder().proxy(as_go).timeout(DEADLINE);
        match &authority {
            Some(pem) => builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem)?),
            None => builder,
        }
        .build()
    };
    build().map_err(|cause| failed(with_causes(&cause)))
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Credentials(format!(
        "the OIDC token has expired, and cannot be refreshed: {cause}"
    ))
}
