//! Requests to a target, by whichever way leads there.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Body;
use reqwest::Url;
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};

use super::pods::{Instance, Pod, Service, encoded};
use super::{Error, direct, forward};
use crate::cluster::{Client, ReplyDeadline};
use crate::sandbox::Endpoint;

const MOST_MEBIBYTES: usize = 64;
const REQUEST_DEADLINE: Duration = Duration::from_secs(60);
/// Between the attempts of a `get`.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
const EXPOSITION: &str = "text/plain;version=0.0.4;escaping=allow-utf-8,*/*;q=0.1";

/// Where a source is.
#[derive(Clone, Debug)]
pub enum Target {
    Url(String),
    /// On the API server.
    Path(String),
    Pod(Pod),
    Service(Service),
}

/// The way to one target. Clones share it.
#[derive(Clone)]
pub struct Connection(Arc<Route>);

enum Route {
    Direct(Endpoint, OnceCell<reqwest::Client>),
    Path(Client, String),
    Pod(Client, Pod, Chosen),
    Service(Client, Service, Chosen),
}

/// The UID of the pod that was asked last.
type Chosen = Mutex<Option<String>>;

/// A whole reply, of any status.
pub struct Reply {
    pub status: u16,
    pub body: Bytes,
    /// When the request left, which is the nearest we know to when the values were read.
    pub sent: Instant,
    pub pod: Option<Instance>,
}

impl Connection {
    /// Opens nothing until the first request.
    pub fn new(target: Target, client: Client) -> Connection {
        Connection(Arc::new(match target {
            Target::Url(url) => return Connection::url(url),
            Target::Path(path) => Route::Path(client, rooted(&path)),
            Target::Pod(pod) => Route::Pod(client, pod, Chosen::default()),
            Target::Service(service) => Route::Service(client, service, Chosen::default()),
        }))
    }

    /// An address that needs no cluster.
    pub fn url(url: String) -> Connection {
        let endpoint = Endpoint {
            url,
            token: None,
            ca_pem: None,
        };
        Connection(Arc::new(Route::Direct(endpoint, OnceCell::new())))
    }

    /// A path on one of the sandbox's processes.
    pub fn local(mut endpoint: Endpoint, path: String) -> Connection {
        endpoint.url += &rooted(&path);
        Connection(Arc::new(Route::Direct(endpoint, OnceCell::new())))
    }

    /// Sends one request, with a body of some content type. It is never repeated.
    pub async fn request(
        &self,
        method: &str,
        body: Option<(String, Vec<u8>)>,
    ) -> Result<(u16, Bytes), Error> {
        let request = Request::builder()
            .method(method.to_uppercase().as_str())
            .header(header::ACCEPT, "*/*");
        let request = match body {
            Some((content_type, body)) => request
                .header(header::CONTENT_TYPE, content_type)
                .body(body),
            None => request.body(Vec::new()),
        };
        let reply = self.send(request, "", REQUEST_DEADLINE).await?;
        Ok((reply.status, reply.body))
    }

    /// One attempt to get the metrics.
    pub(super) async fn scrape(&self, deadline: Duration) -> Result<Reply, Error> {
        let request = Request::builder()
            .header(header::ACCEPT, EXPOSITION)
            .body(Vec::new());
        let reply = self.send(request, "", deadline).await?;
        match reply.status {
            200 => Ok(reply),
            _ => Err(self.refusal(&reply)),
        }
    }

    /// Gets `tail`, a path and query below the target's. A token follows no redirect.
    pub(super) async fn get(
        &self,
        tail: &str,
        token: Option<&str>,
        deadline: Duration,
        may_retry: bool,
    ) -> Result<Reply, Error> {
        let mut pauses = PAUSES.iter().filter(|_| may_retry);
        loop {
            let mut request = Request::builder().extension(ReplyDeadline(deadline));
            if let Some(token) = token {
                request = request.header(header::AUTHORIZATION, forward::bearer(token)?);
            }
            let outcome = self.send(request.body(Vec::new()), tail, deadline).await;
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
        if let (
            Route::Pod(.., ours) | Route::Service(.., ours),
            Route::Pod(.., theirs) | Route::Service(.., theirs),
        ) = (&*self.0, &*other.0)
        {
            let uid = theirs
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .clone();
            *ours.lock().unwrap_or_else(PoisonError::into_inner) = uid;
        }
    }

    /// Whether the API server has no part in it.
    pub(super) fn is_direct(&self) -> bool {
        matches!(&*self.0, Route::Direct(..))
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
        let is_its_own = matches!(&*self.0, Route::Path(_, path) if path.starts_with("/metrics"));
        match error {
            Error::Cluster(crate::cluster::Error::NoReply { .. }) => true,
            Error::Status { status: 429, .. } | Error::Deadline { .. } => is_its_own,
            _ => is_its_own && error.is_absence(),
        }
    }

    /// Counts the next attempt among the retries on the API server, if it goes there.
    pub(super) fn count_retry(&self) {
        match &*self.0 {
            Route::Direct(..) => {}
            Route::Path(client, _) | Route::Pod(client, ..) | Route::Service(client, ..) => {
                client.count_retry()
            }
        }
    }

    fn lacks_auth(&self) -> bool {
        matches!(
            &*self.0,
            Route::Pod(_, Pod { auth: false, .. }, _)
                | Route::Service(_, Service { auth: false, .. }, _)
        )
    }

    /// The target for messages, without a URL's password or query.
    pub(super) fn place(&self) -> String {
        match &*self.0 {
            Route::Direct(endpoint, _) => match Url::parse(&endpoint.url) {
                Ok(url) if url.has_host() => {
                    format!("`{}{}`", url.origin().ascii_serialization(), url.path())
                }
                _ => "the `url`".into(),
            },
            Route::Path(_, path) => format!(
                "`{}` on the API server",
                path.split('?').next().unwrap_or(path)
            ),
            Route::Pod(_, pod, _) => {
                format!("port `{}` of the pod with `{}`", pod.port, pod.labels)
            }
            Route::Service(_, service, _) => {
                format!("service `{}/{}`", service.namespace, service.name)
            }
        }
    }

    async fn send(
        &self,
        request: http::Result<Request<Vec<u8>>>,
        tail: &str,
        limit: Duration,
    ) -> Result<Reply, Error> {
        let place = self.place();
        let request = request
            .map_err(|cause| Error::Target(format!("cannot make a request to {place}: {cause}")))?;
        let exchange = async {
            match &*self.0 {
                Route::Direct(endpoint, http) => {
                    direct::send(endpoint, tail, http, request, &place).await
                }
                Route::Path(client, path) => {
                    through_server(client, aimed(request, &joined(path, tail), &place)?, &place)
                        .await
                }
                Route::Pod(client, pod, chosen) => {
                    to_pod(client, pod, tail, chosen, request, &place).await
                }
                Route::Service(client, service, chosen) => {
                    to_pod(
                        client,
                        &service.pods(client).await?,
                        tail,
                        chosen,
                        request,
                        &place,
                    )
                    .await
                }
            }
        };
        let outcome = timeout(limit, exchange).await;
        outcome.unwrap_or(Err(Error::Deadline { place, limit }))
    }
}

fn rooted(path: &str) -> String {
    format!("/{}", path.trim_start_matches('/'))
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

fn aimed(
    mut request: Request<Vec<u8>>,
    path: &str,
    place: &str,
) -> Result<Request<Vec<u8>>, Error> {
    *request.uri_mut() = path
        .parse()
        .map_err(|cause| Error::Target(format!("the path of {place} is not valid: {cause}")))?;
    Ok(request)
}

async fn to_pod(
    client: &Client,
    pod: &Pod,
    tail: &str,
    chosen: &Chosen,
    request: Request<Vec<u8>>,
    place: &str,
) -> Result<Reply, Error> {
    let chosen = || chosen.lock().unwrap_or_else(PoisonError::into_inner);
    let previous = chosen().clone();
    let instance = pod.resolve(client, previous.as_deref()).await?;
    *chosen() = Some(instance.uid.clone());
    let path = joined(&rooted(&pod.path), tail);
    let reply = if pod.auth {
        forward::send(client, pod, &instance, aimed(request, &path, place)?, place).await?
    } else {
        let scheme = if pod.https { "https:" } else { "" };
        let (namespace, name, port) = (
            encoded(&pod.namespace),
            encoded(&instance.name),
            instance.port,
        );
        let path = format!("/api/v1/namespaces/{namespace}/pods/{scheme}{name}:{port}/proxy{path}");
        through_server(client, aimed(request, &path, place)?, place).await?
    };
    Ok(Reply {
        pod: Some(instance),
        ..reply
    })
}

/// What the API server calls a request with this method.
pub fn verb_of(method: &str) -> &'static str {
    match method {
        "POST" => "create",
        "PUT" => "update",
        "PATCH" => "patch",
        "DELETE" => "delete",
        _ => "get",
    }
}

async fn through_server(
    client: &Client,
    request: Request<Vec<u8>>,
    place: &str,
) -> Result<Reply, Error> {
    let verb = verb_of(request.method().as_str());
    let sent = Instant::now();
    let reply = receive(client.send_once(verb, request).await?, place).await?;
    Ok(Reply { sent, ..reply })
}

/// Reads a body, up to the limit.
pub async fn receive<B>(response: Response<B>, place: &str) -> Result<Reply, Error>
where
    B: Body<Data = Bytes, Error: std::error::Error>,
{
    let (sent, status) = (Instant::now(), response.status().as_u16());
    let mut body = pin!(response.into_body());
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame
            .map_err(|error| Error::no_reply(place, &error))?
            .into_data()
            .unwrap_or_default();
        let expected = (bytes.len() + data.len()) as u64 + body.size_hint().lower();
        if expected > (MOST_MEBIBYTES << 20) as u64 {
            return Err(Error::TooLarge {
                place: place.into(),
                mebibytes: MOST_MEBIBYTES,
            });
        }
        bytes.extend_from_slice(&data);
    }
    Ok(Reply {
        status,
        body: bytes.into(),
        sent,
        pod: None,
    })
}
