//! One exchange with a server, within its limits, and the replies of a source's replicas together.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper_util::client::legacy::connect::HttpInfo;
use tokio::time::{Instant, timeout_at};

use super::Error;
use super::pods::Instance;
use crate::cluster::{Client, ReplyDeadline};

const MOST_MEBIBYTES: usize = 64;
const EXPOSITION: &str = "text/plain;version=0.0.4;escaping=allow-utf-8,*/*;q=0.1";

/// A whole reply, of any status.
pub struct Reply {
    pub status: u16,
    pub body: Bytes,
    /// When the request left, which is the nearest we know to when the values were read.
    pub sent: Instant,
    pub pod: Option<Instance>,
    /// Our end of the TCP connection that it came on.
    pub socket: Option<SocketAddr>,
}

/// What the replicas of a source answered to one scrape.
pub struct Replies {
    /// Each with its replica's name. There is at least one.
    pub answered: Vec<(String, Reply)>,
    pub unread: Option<Unread>,
}

/// The source has more replicas than answered.
pub struct Unread {
    pub why: String,
    /// Those whose names are known.
    pub names: Vec<String>,
    /// Whether they may answer in a moment.
    pub may_pass: bool,
}

/// Why a scrape is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Opening,
    Closing,
    Sample,
}

/// Whom a request is for, and how long it may take.
pub struct Attempt {
    /// The target, for messages.
    pub place: String,
    pub limit: Duration,
    deadline: Instant,
}

impl Replies {
    /// It is an error only if no replica answered.
    pub fn gather(outcomes: Vec<(String, Result<Reply, Error>)>) -> Result<Replies, Error> {
        let (mut answered, mut names, mut first) = (Vec::new(), Vec::new(), None);
        for (name, outcome) in outcomes {
            match outcome {
                Ok(reply) => answered.push((name, reply)),
                Err(error) => {
                    names.push(name);
                    first.get_or_insert(error);
                }
            }
        }
        let unread = match first {
            Some(error) if answered.is_empty() => return Err(error),
            Some(error) => Some(Unread {
                why: format!(
                    "only {} of {} instances were read, and not `{}`: {error}",
                    answered.len(),
                    answered.len() + names.len(),
                    names[0]
                ),
                may_pass: error.may_pass() && !matches!(error, Error::Deadline { .. }),
                names,
            }),
            None => None,
        };
        Ok(Replies { answered, unread })
    }
}

impl Attempt {
    /// Its time starts now.
    pub fn new(place: String, limit: Duration) -> Attempt {
        Attempt {
            place,
            limit,
            deadline: Instant::now() + limit,
        }
    }

    /// Gives up on `work` when the time is over.
    pub async fn bound<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let outcome = timeout_at(self.deadline, work).await;
        outcome.unwrap_or_else(|_| {
            Err(Error::Deadline {
                place: self.place.clone(),
                limit: self.limit,
            })
        })
    }

    /// `request`, for this path and query.
    pub fn aimed(&self, request: &Request<Vec<u8>>, path: &str) -> Result<Request<Vec<u8>>, Error> {
        let mut request = request.clone();
        *request.uri_mut() = path.parse().map_err(|cause| {
            Error::Target(format!("the path of {} is not valid: {cause}", self.place))
        })?;
        Ok(request)
    }

    /// Sends `request` to a path of the API server, and returns once the reply's head has come.
    pub async fn begin_on_server(
        &self,
        client: &Client,
        request: &Request<Vec<u8>>,
        path: &str,
    ) -> Result<Response<kube::client::Body>, Error> {
        let mut request = self.aimed(request, path)?;
        // The client's own deadline would blame the API server for a slow pod behind it.
        request
            .extensions_mut()
            .insert(ReplyDeadline(self.limit * 2));
        let verb = verb_of(request.method().as_str());
        Ok(Box::pin(client.send_once(verb, request)).await?)
    }

    /// One whole exchange with the API server.
    pub async fn on_server(
        &self,
        client: &Client,
        request: &Request<Vec<u8>>,
        path: &str,
    ) -> Result<Reply, Error> {
        let sent = Instant::now();
        self.bound(async {
            let response = self.begin_on_server(client, request, path).await?;
            receive(response, sent, &self.place).await
        })
        .await
    }
}

/// A request for a page of metrics.
pub fn scrape_request() -> Request<Vec<u8>> {
    let request = Request::builder().header(header::ACCEPT, EXPOSITION);
    request.body(Vec::new()).expect("its header is valid")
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

/// Reads a body, up to the limit.
pub async fn receive<B>(response: Response<B>, sent: Instant, place: &str) -> Result<Reply, Error>
where
    B: Body<Data = Bytes, Error: std::error::Error>,
{
    let status = response.status().as_u16();
    let socket = response.extensions().get().map(HttpInfo::local_addr);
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
    bytes.shrink_to_fit();
    Ok(Reply {
        status,
        body: bytes.into(),
        sent,
        pod: None,
        socket,
    })
}
