//! Requests to a target, by whichever way leads there.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::{Request, header};
use tokio::time::sleep;

use super::api_servers::ApiServers;
use super::direct::Direct;
use super::pod_route::PodRoute;
use super::reply::{Attempt, Purpose, Replies, Reply, scrape_request};
use super::roster::Coverage;
use super::{Auth, Error, PodAccess, Pods, Selector, audit, forward};
use crate::cluster::Client;
use crate::sandbox::{AuditLog, Endpoint};

const REQUEST_DEADLINE: Duration = Duration::from_secs(60);
/// Between the attempts of a `get`.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// Where a source is.
#[derive(Clone, Debug)]
pub enum Target {
    Url(String),
    /// On the API server.
    Path(String),
    Pods(Pods),
}

/// The way to one target. Clones share it.
#[derive(Clone)]
pub struct Connection(Arc<Route>);

enum Route {
    /// One address for each replica, and at least one.
    Direct(Vec<Direct>),
    /// With the API servers, if the path is that of their own metrics.
    Path(Client, String, Option<ApiServers>),
    Pods(PodRoute),
    Audit(Arc<AuditLog>),
}

impl Connection {
    /// Opens nothing until the first request.
    pub fn new(target: Target, client: Client, access: Arc<PodAccess>) -> Connection {
        Connection(Arc::new(match target {
            Target::Url(url) => return Connection::url(url),
            Target::Path(path) => {
                let path = rooted(&path);
                let servers = is_own_metrics(&path).then(|| ApiServers::new(&client, &path));
                Route::Path(client, path, servers)
            }
            Target::Pods(pods) => Route::Pods(PodRoute::new(client, pods, access)),
        }))
    }

    /// An address that needs no cluster.
    pub fn url(url: String) -> Connection {
        let endpoint = Endpoint {
            url,
            token: None,
            ca_pem: None,
            self_signed: false,
        };
        Connection(Arc::new(Route::Direct(vec![Direct::new(endpoint)])))
    }

    /// A path on the replicas of one of the sandbox's processes. `None` if there are none.
    pub fn local(replicas: Vec<Endpoint>, path: &str) -> Option<Connection> {
        let direct = |mut endpoint: Endpoint| {
            endpoint.url += &rooted(path);
            Direct::new(endpoint)
        };
        let replicas: Vec<_> = replicas.into_iter().map(direct).collect();
        (!replicas.is_empty()).then(|| Connection(Arc::new(Route::Direct(replicas))))
    }

    pub fn audit(log: Arc<AuditLog>) -> Connection {
        Connection(Arc::new(Route::Audit(log)))
    }

    /// Refuses a selector that no series of this target could ever match, where that is known.
    pub(super) fn check(&self, selector: &Selector) -> Result<(), String> {
        match &*self.0 {
            Route::Audit(log) => audit::check(log, selector),
            _ => Ok(()),
        }
    }

    /// Sends one request, with a body of some content type, or with `all` one to each pod. None is
    /// ever repeated. Gives each reply's status and body.
    pub async fn request(
        &self,
        method: &str,
        body: Option<(String, Vec<u8>)>,
    ) -> Result<Vec<(u16, Bytes)>, Error> {
        let request = Request::builder()
            .method(method.to_uppercase().as_str())
            .header(header::ACCEPT, "*/*");
        let request = self.checked(match body {
            Some((content_type, body)) => request
                .header(header::CONTENT_TYPE, content_type)
                .body(body),
            None => request.body(Vec::new()),
        })?;
        let attempt = self.attempt(REQUEST_DEADLINE);
        let replies = match &*self.0 {
            Route::Pods(route) => route.request(&request, &attempt).await?,
            _ => vec![self.send(&request, "", &attempt).await?],
        };
        Ok(replies.into_iter().map(|r| (r.status, r.body)).collect())
    }

    /// One attempt to get the metrics of one replica.
    pub(super) async fn scrape(&self, limit: Duration) -> Result<Reply, Error> {
        let attempt = self.attempt(limit);
        self.successful(self.send(&scrape_request(), "", &attempt).await?)
    }

    /// One attempt to get the metrics of every replica.
    pub(super) async fn scrape_all(
        &self,
        purpose: Purpose,
        limit: Duration,
    ) -> Result<Replies, Error> {
        let (request, attempt) = (scrape_request(), self.attempt(limit));
        let successful = |reply| self.successful(reply);
        match &*self.0 {
            Route::Direct(replicas) => {
                let scrapes = replicas.iter().map(async |replica| {
                    let attempt = Attempt::new(replica.place(), limit);
                    let outcome = replica.send(&request, "", &attempt).await;
                    (replica.address(), outcome.and_then(successful))
                });
                Replies::gather(join_all(scrapes).await)
            }
            Route::Path(.., Some(servers)) => servers.scrape(purpose, &attempt, &successful).await,
            Route::Path(..) => Replies::gather(vec![(String::new(), self.scrape(limit).await)]),
            Route::Pods(route) => route.scrape(purpose, &attempt, &successful).await,
            Route::Audit(log) => {
                Replies::gather(vec![(String::new(), audit::scrape(log, purpose).await)])
            }
        }
    }

    /// Gets `tail`, a path and query below the target's. A token follows no redirect.
    pub(super) async fn get(
        &self,
        tail: &str,
        token: Option<&str>,
        limit: Duration,
        may_retry: bool,
    ) -> Result<Reply, Error> {
        let mut request = Request::builder();
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, forward::bearer(token)?);
        }
        let request = self.checked(request.body(Vec::new()))?;
        let mut pauses = PAUSES.iter().filter(|_| may_retry);
        // The attempts share the limit, or a reply that breaks off late would multiply it.
        let attempt = self.attempt(limit);
        loop {
            let outcome = self.send(&request, tail, &attempt).await;
            let may_pass = match &outcome {
                Ok(reply) => reply.status != 200 && self.refusal(reply).may_pass(),
                Err(error) => error.is_absence(),
            };
            match pauses.next().filter(|_| may_pass) {
                Some(pause) => sleep(*pause).await,
                None => return outcome,
            }
            self.count_retry();
        }
    }

    /// Asks the pod that `other` asked last, for as long as that runs.
    pub fn choose_like(&self, other: &Connection) {
        if let (Route::Pods(ours), Route::Pods(theirs)) = (&*self.0, &*other.0) {
            ours.choose_like(theirs);
        }
    }

    /// The way to every pod that could hold its lease. `None` unless it has one, and labels that
    /// tell those pods from strangers.
    pub(super) fn with_standbys(&self) -> Option<Connection> {
        let Route::Pods(route) = &*self.0 else {
            return None;
        };
        let mut pods = route.target.clone();
        pods.lease.take().filter(|_| !pods.selector.is_empty())?;
        pods.all = true;
        let (client, access) = (route.client.clone(), route.access.clone());
        Some(Connection::new(Target::Pods(pods), client, access))
    }

    pub(super) fn coverage(&self) -> Coverage {
        match &*self.0 {
            Route::Direct(replicas) if replicas.len() > 1 => Coverage::Servers,
            Route::Path(.., Some(_)) => Coverage::Servers,
            Route::Pods(route) if route.target.all => Coverage::Pods,
            _ => Coverage::OneProcess,
        }
    }

    /// Whether the API server has no part in it.
    pub(super) fn is_direct(&self) -> bool {
        matches!(&*self.0, Route::Direct(..))
    }

    fn successful(&self, reply: Reply) -> Result<Reply, Error> {
        match reply.status {
            200 => Ok(reply),
            _ => Err(self.refusal(&reply)),
        }
    }

    /// What a reply of another status than 200 means.
    pub(super) fn refusal(&self, reply: &Reply) -> Error {
        // Only the API server's own words are passed on: another server might echo the request.
        let json: serde_json::Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let message = json["message"]
            .as_str()
            .filter(|_| json["kind"] == "Status");
        let (place, status) = (self.place(), reply.status);
        let is_proxied = !self.is_direct();
        let detail = match message {
            Some(message) if is_proxied && status == 404 && json["details"]["name"].is_string() => {
                return Error::Absent(format!("{place}: {message}"));
            }
            Some(message) if is_proxied && message.starts_with("error trying to reach") => {
                return Error::NoReply {
                    place,
                    cause: message.into(),
                };
            }
            _ if matches!(status, 401 | 403)
                && self.lacks_auth()
                && json["details"]["name"].is_null() =>
            {
                ": a protected port needs `auth: true`".into()
            }
            Some(message) => format!(": {message}"),
            None => String::new(),
        };
        Error::Status {
            place,
            status,
            detail,
        }
    }

    /// Whether one address may stand for several replicas.
    pub(super) fn is_balanced(&self) -> bool {
        matches!(&*self.0, Route::Path(..))
    }

    /// Whether the API server itself is the trouble, and not a source behind it.
    pub(super) fn is_server_away(&self, error: &Error) -> bool {
        let is_its_own = matches!(&*self.0, Route::Path(.., Some(_)));
        match error {
            Error::Cluster(crate::cluster::Error::NoReply { .. }) => true,
            Error::Status { status: 429, .. } | Error::Deadline { .. } => is_its_own,
            _ => is_its_own && error.is_absence(),
        }
    }

    /// Counts the next attempt among the retries on the API server, if it goes there.
    pub(super) fn count_retry(&self) {
        match &*self.0 {
            Route::Direct(..) | Route::Audit(_) => {}
            Route::Path(client, ..) | Route::Pods(PodRoute { client, .. }) => client.count_retry(),
        }
    }

    /// How its pods had to be reached, where that is worth knowing, since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        match &*self.0 {
            Route::Pods(route) => route.access.take_warnings(),
            _ => Vec::new(),
        }
    }

    fn lacks_auth(&self) -> bool {
        matches!(&*self.0, Route::Pods(route) if route.target.auth == Auth::None)
    }

    /// The target for messages, without a URL's password or query.
    pub fn place(&self) -> String {
        match &*self.0 {
            Route::Direct(replicas) => replicas[0].place(),
            Route::Path(_, path, _) => format!("`{}` on the API server", without_query(path)),
            Route::Pods(route) => route.target.to_string(),
            Route::Audit(_) => "the audit log".into(),
        }
    }

    fn attempt(&self, limit: Duration) -> Attempt {
        Attempt::new(self.place(), limit)
    }

    fn checked(&self, request: http::Result<Request<Vec<u8>>>) -> Result<Request<Vec<u8>>, Error> {
        let place = self.place();
        request.map_err(|cause| Error::Target(format!("cannot make a request to {place}: {cause}")))
    }

    /// Asks one replica.
    async fn send(
        &self,
        request: &Request<Vec<u8>>,
        tail: &str,
        attempt: &Attempt,
    ) -> Result<Reply, Error> {
        match &*self.0 {
            Route::Direct(replicas) => replicas[0].send(request, tail, attempt).await,
            Route::Path(client, path, _) => {
                attempt
                    .on_server(client, request, &joined(path, tail))
                    .await
            }
            Route::Pods(route) => route.get(request, tail, attempt).await,
            Route::Audit(_) => Err(Error::Target("the audit log takes no requests".into())),
        }
    }
}

pub fn rooted(path: &str) -> String {
    format!("/{}", path.trim_start_matches('/'))
}

pub fn without_query(path: &str) -> &str {
    path.split('?').next().unwrap_or(path)
}

/// Whether the API server answers this path with its own metrics, and not with a proxied page.
pub fn is_own_metrics(path: &str) -> bool {
    rooted(path).starts_with("/metrics")
}

/// `base` with the path of `tail` after its own, and the queries of both.
pub fn joined(base: &str, tail: &str) -> String {
    if tail.is_empty() {
        return base.into();
    }
    let base = base.split('#').next().unwrap_or(base);
    let (path, query) = base.split_once('?').unwrap_or((base, ""));
    let link = match query {
        "" => "",
        _ if tail.contains('?') => "&",
        _ => "?",
    };
    format!("{}{tail}{link}{query}", path.trim_end_matches('/'))
}
