//! A pool of connections to the API server, and the count of what went through it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use futures::future::join_all;
use http::{HeaderValue, Request, Response, header};
use kube::{client::Body, config::AuthInfo};
use secrecy::ExposeSecret;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    Error, RestConfig,
    credentials::{Credentials, Identity},
    discovery::Discovery,
    error::{describe, with_causes},
    retry::Call,
};
use crate::results::Requests;

/// The longest wait for a reply's head, or for the next piece of a body that should end.
pub(super) const DEADLINE: Duration = Duration::from_secs(30);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// Each request in flight takes a socket, and macOS allows a process 256 by default.
const MAX_IN_FLIGHT: usize = 200;
pub const USER_AGENT: &str = concat!("perfdsl/", env!("CARGO_PKG_VERSION"));

/// An extension for a request whose reply is meant to take long.
#[derive(Clone, Copy)]
pub struct ReplyDeadline(pub Duration);

/// A connection to one cluster. Clones share everything.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    pool: Arc<Pool>,
}

/// What forks have in common.
struct Shared {
    config: kube::Config,
    server: String,
    credentials: Credentials,
    version: OnceLock<String>,
    counts: Mutex<Counts>,
    discovery: Discovery,
}

struct Pool {
    /// With the `connection_serial` of the identity that they were made for.
    connections: Mutex<(u64, kube::Client)>,
    in_flight: Semaphore,
}

#[derive(Default)]
struct Counts {
    by_verb: BTreeMap<&'static str, u64>,
    by_status: BTreeMap<Option<u16>, u64>,
    retries: u64,
}

impl Client {
    /// Gets credentials and asks the server for its version, without waiting out an outage.
    pub async fn connect(target: &RestConfig) -> Result<Self, Error> {
        let mut config = target.config.clone();
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_DEADLINE);
        let agent = HeaderValue::from_static(USER_AGENT);
        config.headers.push((header::USER_AGENT, agent));
        let shared = Shared {
            credentials: Credentials::new(config.auth_info.clone(), target.login.clone()).await?,
            config,
            server: target.server(),
            version: OnceLock::new(),
            counts: Mutex::default(),
            discovery: Discovery::default(),
        };
        let client = Self::with_new_pool(Arc::new(shared))?;
        let call = Call::get("/version").outage(Duration::from_millis(500));
        let reply = client.call(&call, &()).await.map_err(|error| {
            let cause = match error {
                Error::GaveUp { last, .. } => *last,
                other => other,
            };
            Error::Unreachable {
                server: target.server(),
                cause: cause.to_string(),
            }
        })?;
        let version = reply["gitVersion"].as_str().unwrap_or("unknown");
        client.shared.version.get_or_init(|| version.to_owned());
        Ok(client)
    }

    /// A client with connections of its own, which live on the calling runtime.
    pub fn fork(&self) -> Result<Self, Error> {
        Self::with_new_pool(self.shared.clone())
    }

    fn with_new_pool(shared: Arc<Shared>) -> Result<Self, Error> {
        let identity = shared.credentials.latest();
        let connections = shared.build(identity.connection.clone())?;
        let pool = Arc::new(Pool {
            connections: Mutex::new((identity.connection_serial, connections)),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
        });
        Ok(Self { shared, pool })
    }

    /// The server's version, such as `v1.35.0`.
    pub fn version(&self) -> &str {
        self.shared.version.get().map_or("", String::as_str)
    }

    /// Every attempt so far, by this client and its forks.
    pub fn requests(&self) -> Requests {
        let counts = lock(&self.shared.counts);
        let status = |code: &Option<u16>| code.map_or("none".into(), |code| code.to_string());
        Requests {
            total: counts.by_verb.values().sum(),
            by_verb: (counts.by_verb.iter().map(|(v, n)| (v.to_string(), *n))).collect(),
            by_status: (counts.by_status.iter().map(|(s, n)| (status(s), *n))).collect(),
            retries: counts.retries,
        }
    }

    /// Opens connections ahead of a timed step, so that no handshake is measured.
    pub async fn warm(&self, connections: usize) {
        let call = Call::get("/version").outage(Duration::ZERO);
        join_all((0..connections.min(MAX_IN_FLIGHT)).map(|_| self.fetch(&call, &()))).await;
    }

    /// One counted attempt, whatever its status. After a 401 the next gets new credentials.
    pub async fn send_once(
        &self,
        verb: &'static str,
        mut request: Request<Vec<u8>>,
    ) -> Result<Response<Body>, Error> {
        let identity = self.shared.credentials.valid().await?;
        let connections = self.connections(&identity)?;
        if let Some(bearer) = &identity.header {
            let headers = request.headers_mut();
            headers.insert(header::AUTHORIZATION, bearer.clone());
        }
        let (method, uri) = (request.method().clone(), request.uri().clone());
        *lock(&self.shared.counts).by_verb.entry(verb).or_default() += 1;
        let deadline = request.extensions().get::<ReplyDeadline>();
        let deadline = deadline.map_or(DEADLINE, |asked| asked.0);
        let reply = match timeout(deadline, connections.send(request.map(Body::from))).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(kube::Error::Service(cause))) => Err(with_causes(&*cause)),
            Ok(Err(kube::Error::HyperError(cause))) => Err(with_causes(&cause)),
            Ok(Err(cause)) => Err(with_causes(&cause)),
            Err(_) => Err(format!("nothing came in {deadline:?}")),
        };
        let status = reply.as_ref().ok().map(|reply| reply.status().as_u16());
        tracing::trace!(%method, %uri, status, "request");
        *lock(&self.shared.counts)
            .by_status
            .entry(status)
            .or_default() += 1;
        if status == Some(401) {
            self.shared.credentials.renew(&identity).await?;
        }
        reply.map_err(|cause| Error::NoReply {
            request: describe(verb, uri.path()),
            cause,
        })
    }

    /// A plain kube client with the current credentials, whose requests are not counted.
    pub fn kube(&self) -> kube::Client {
        let identity = self.shared.credentials.latest();
        let mut auth = identity.connection.clone();
        auth.token = identity.token.clone();
        let pooled = |_| lock(&self.pool.connections).1.clone();
        self.shared.build(auth).unwrap_or_else(pooled)
    }

    /// The settings with the current credentials, which are renewed if they were refused. The number
    /// changes when connections must be opened anew.
    pub async fn current_config(&self, was_refused: bool) -> Result<(kube::Config, u64), Error> {
        let credentials = &self.shared.credentials;
        if was_refused {
            credentials.renew(&credentials.latest()).await?;
        }
        let (identity, mut config) = (credentials.valid().await?, self.shared.config.clone());
        config.auth_info = identity.connection.clone();
        config.auth_info.token = identity.token.clone();
        Ok((config, identity.connection_serial))
    }

    /// The current token, if the credentials are one.
    pub async fn bearer_token(&self) -> Result<Option<String>, Error> {
        let identity = self.shared.credentials.valid().await?;
        Ok(identity.token.as_ref().map(|t| t.expose_secret().into()))
    }

    /// Counts an attempt as a retry, for callers of `send_once` that make their own.
    pub fn count_retry(&self) {
        lock(&self.shared.counts).retries += 1;
    }

    /// Counts requests that a load sent on connections of its own.
    pub fn count_sent(&self, verb: &'static str, status: Option<u16>, count: u64) {
        let mut counts = lock(&self.shared.counts);
        *counts.by_verb.entry(verb).or_default() += count;
        *counts.by_status.entry(status).or_default() += count;
    }

    pub(super) fn server(&self) -> &str {
        &self.shared.server
    }

    /// The namespace of the kubeconfig's context.
    pub(super) fn default_namespace(&self) -> &str {
        &self.shared.config.default_namespace
    }

    pub(super) fn credentials_can_change(&self) -> bool {
        self.shared.credentials.can_change()
    }

    pub(super) fn in_flight(&self) -> &Semaphore {
        &self.pool.in_flight
    }

    pub(super) fn discovery(&self) -> &Discovery {
        &self.shared.discovery
    }

    fn connections(&self, identity: &Identity) -> Result<kube::Client, Error> {
        let mut pooled = lock(&self.pool.connections);
        if pooled.0 < identity.connection_serial {
            let fresh = self.shared.build(identity.connection.clone())?;
            *pooled = (identity.connection_serial, fresh);
        }
        Ok(pooled.1.clone())
    }
}

impl Shared {
    fn build(&self, auth: AuthInfo) -> Result<kube::Client, Error> {
        let mut config = self.config.clone();
        config.auth_info = auth;
        kube::Client::try_from(config).map_err(|error| Error::Kubeconfig(with_causes(&error)))
    }
}

/// Locks a mutex whose contents stay valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
