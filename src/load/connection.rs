//! One connection, of HTTP/1.1 or HTTP/2, and the reply to one request on it.

use std::rc::Rc;

use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::task::spawn_local;

use super::http2::{self, Head};
use super::target::{Access, Addressed};
use super::wire::Encoding;
use super::{Outcome, Protocol};
use crate::cluster::with_causes;

/// hyper's own limit is 400 KiB for each connection.
const HTTP1_BUFFER: usize = 64 << 10;

/// Why a request has no whole reply.
#[derive(Clone, Debug)]
pub struct Failure {
    pub outcome: Outcome,
    pub cause: String,
}

#[derive(Clone)]
pub enum SendError {
    /// The connection was closing, and the server is sure not to have taken the request.
    NotTaken(Failure),
    Failed(Failure),
}

pub enum Connection {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(Rc<http2::Connection>),
}

pub enum Body {
    Http1(Incoming),
    Http2(http2::Reply),
}

impl Connection {
    /// Calls `on_close` when an HTTP/2 connection ends.
    pub async fn open(
        access: &Access,
        protocol: Protocol,
        on_close: impl FnOnce() + 'static,
    ) -> Result<Connection, Failure> {
        let connected = access.route.connect(protocol == Protocol::Negotiated).await;
        let (socket, is_http2) =
            connected.map_err(|cause| Failure::connection(with_causes(&*cause)))?;
        if is_http2 {
            let connection = http2::Connection::open(socket, on_close).await?;
            return Ok(Connection::Http2(Rc::new(connection)));
        }
        let mut builder = http1::Builder::new();
        builder.max_buf_size(HTTP1_BUFFER).writev(false);
        let (sender, driver) = builder.handshake(TokioIo::new(socket)).await?;
        spawn_local(driver);
        Ok(Connection::Http1(sender))
    }

    /// Waits for the head of the reply. With `discards`, a successful reply's body is not wanted.
    pub async fn send(
        &mut self,
        addressed: &Addressed,
        discards: bool,
    ) -> Result<(Head, Body), SendError> {
        let sender = match self {
            Connection::Http1(sender) => sender,
            Connection::Http2(connection) => {
                let (head, reply) = connection.send(addressed, discards).await?;
                return Ok((head, Body::Http2(reply)));
            }
        };
        if !sender.is_ready() {
            sender
                .ready()
                .await
                .map_err(|error| SendError::NotTaken(error.into()))?;
        }
        let mut request = Request::new(Full::new(addressed.body.clone()));
        *request.method_mut() = addressed.method.clone();
        *request.uri_mut() = addressed.path.clone().into();
        *request.headers_mut() = addressed.headers.clone();
        request
            .headers_mut()
            .insert(header::HOST, addressed.host.clone());
        let response =
            sender
                .try_send_request(request)
                .await
                .map_err(|error| match error.message() {
                    Some(_) => SendError::NotTaken(error.into_error().into()),
                    None => SendError::Failed(error.into_error().into()),
                })?;
        let content_type = response.headers().get(header::CONTENT_TYPE);
        let encoding = Encoding::of(content_type.map_or(&[], |name| name.as_bytes()));
        let status = response.status().as_u16();
        Ok((Head { status, encoding }, Body::Http1(response.into_body())))
    }
}

impl Body {
    /// `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        match self {
            Body::Http1(body) => {
                let frame = body.frame().await.transpose()?;
                Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
            }
            Body::Http2(reply) => reply.next().await,
        }
    }

    /// The bytes that `next` does not give, since they were not wanted.
    pub fn discarded(&self) -> u64 {
        match self {
            Body::Http1(_) => 0,
            Body::Http2(reply) => reply.discarded(),
        }
    }
}

impl Failure {
    pub fn new(outcome: Outcome, cause: impl ToString) -> Failure {
        Failure {
            outcome,
            cause: cause.to_string(),
        }
    }

    pub fn connection(cause: impl ToString) -> Failure {
        Failure::new(Outcome::Connection, cause)
    }

    pub fn protocol(cause: impl ToString) -> Failure {
        Failure::new(Outcome::Protocol, cause)
    }

    pub fn is_protocol(&self) -> bool {
        self.outcome == Outcome::Protocol
    }
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Failure {
        match error.is_parse() {
            true => Failure::protocol(with_causes(&error)),
            false => Failure::connection(with_causes(&error)),
        }
    }
}

impl From<http::Error> for Failure {
    fn from(error: http::Error) -> Failure {
        Failure::protocol(format!("the request is not valid HTTP: {error}"))
    }
}
