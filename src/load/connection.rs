//! One connection, of HTTP/1.1 or HTTP/2, and the reply to one request on it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use h2::{Ping, PingPong, Reason};
use http::{Request, Response, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::target::{Access, Addressed};
use super::{Outcome, Protocol};
use crate::cluster::{Socket, with_causes};

// These four are client-go's.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;
const PING_EVERY: Duration = Duration::from_secs(30);
const PING_DEADLINE: Duration = Duration::from_secs(15);
/// hyper's own limit, 400 KiB for each connection, is no faster.
const HTTP1_BUFFER: usize = 64 << 10;

/// Why a request has no whole reply.
#[derive(Clone, Debug)]
pub struct Failure {
    pub outcome: Outcome,
    pub cause: String,
}

pub enum SendError {
    /// The connection was closing, and the server is sure not to have taken the request.
    NotTaken(Failure),
    Failed(Failure),
}

pub enum Connection {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(Rc<Multiplexed>),
}

pub struct Multiplexed {
    sender: h2::client::SendRequest<Bytes>,
    pub streams: Cell<usize>,
    pub max_streams: Cell<usize>,
    /// It takes no more requests. Those in flight go on.
    pub is_closing: Cell<bool>,
}

pub enum Body {
    Http1(Incoming),
    Http2(h2::RecvStream),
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
            return Ok(Connection::Http2(
                Multiplexed::open(socket, on_close).await?,
            ));
        }
        let mut builder = http1::Builder::new();
        builder.max_buf_size(HTTP1_BUFFER).writev(false);
        let (sender, driver) = builder.handshake(TokioIo::new(socket)).await?;
        spawn_local(driver);
        Ok(Connection::Http1(sender))
    }

    /// Waits for the head of the reply.
    pub async fn send(&mut self, addressed: &Addressed) -> Result<Response<Body>, SendError> {
        let mut request = Request::new(());
        *request.method_mut() = addressed.method.clone();
        *request.headers_mut() = addressed.headers.clone();
        match self {
            Connection::Http1(sender) => {
                *request.uri_mut() = addressed
                    .uri
                    .path_and_query()
                    .cloned()
                    .map(Uri::from)
                    .unwrap_or_default();
                request
                    .headers_mut()
                    .insert(header::HOST, addressed.host.clone());
                if !sender.is_ready() {
                    sender
                        .ready()
                        .await
                        .map_err(|error| SendError::NotTaken(error.into()))?;
                }
                let request = request.map(|()| Full::new(addressed.body.clone()));
                match sender.try_send_request(request).await {
                    Ok(response) => Ok(response.map(Body::Http1)),
                    Err(error) if error.message().is_some() => {
                        Err(SendError::NotTaken(error.into_error().into()))
                    }
                    Err(error) => Err(SendError::Failed(error.into_error().into())),
                }
            }
            Connection::Http2(connection) => {
                *request.uri_mut() = addressed.uri.clone();
                connection.send(request, &addressed.body).await
            }
        }
    }
}

impl Multiplexed {
    async fn open(
        socket: Box<dyn Socket>,
        on_close: impl FnOnce() + 'static,
    ) -> Result<Rc<Multiplexed>, Failure> {
        let (sender, mut driver) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .enable_push(false)
            // Each streaming list and each timeout resets a stream, which may have more on its way.
            .max_local_error_reset_streams(None)
            .handshake(socket)
            .await?;
        let mut pings = driver.ping_pong().expect("it is asked for once");
        // The server's settings, with its limit of streams, come before its answer to a ping.
        tokio::select! {
            answer = pings.ping(Ping::opaque()) => drop(answer?),
            end = &mut driver => {
                end?;
                return Err(Failure::connection("the server closed a new connection"));
            }
        }
        let connection = Rc::new(Multiplexed {
            max_streams: Cell::new(sender.current_max_send_streams()),
            sender,
            streams: Cell::new(0),
            is_closing: Cell::new(false),
        });
        let watched = Rc::downgrade(&connection);
        let driver = spawn_local(driver);
        spawn_local(async move {
            let abort = driver.abort_handle();
            tokio::select! {
                _ = driver => {}
                () = until_silent(pings) => abort.abort(),
            }
            if let Some(connection) = watched.upgrade() {
                connection.is_closing.set(true);
            }
            on_close();
        });
        Ok(connection)
    }

    /// A server may change its limit at any time.
    pub fn reread_limit(&self) {
        self.max_streams.set(self.sender.current_max_send_streams());
    }

    async fn send(&self, request: Request<()>, body: &Bytes) -> Result<Response<Body>, SendError> {
        let not_taken = |error: h2::Error| {
            self.is_closing.set(true);
            SendError::NotTaken(error.into())
        };
        let (response, mut stream) = self
            .sender
            .clone()
            .send_request(request, body.is_empty())
            .map_err(not_taken)?;
        if !body.is_empty() {
            // If this fails, so does the response, and with the cause.
            stream.send_data(body.clone(), true).ok();
        }
        drop(stream);
        match response.await {
            Ok(response) => Ok(response.map(Body::Http2)),
            // Only streams past the last that a GOAWAY accepts end in this way.
            Err(error)
                if error.is_go_away()
                    && error.is_remote()
                    && error.reason() == Some(Reason::NO_ERROR) =>
            {
                Err(not_taken(error))
            }
            Err(error) => Err(SendError::Failed(error.into())),
        }
    }
}

/// Returns when the server no longer answers pings, as when its machine has gone.
async fn until_silent(mut pings: PingPong) {
    loop {
        sleep(PING_EVERY).await;
        if timeout(PING_DEADLINE, pings.ping(Ping::opaque()))
            .await
            .is_err()
        {
            return;
        }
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
            Body::Http2(stream) => {
                let chunk = stream.data().await.transpose()?;
                if let Some(chunk) = &chunk {
                    stream.flow_control().release_capacity(chunk.len())?;
                }
                Ok(chunk)
            }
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
}

impl From<h2::Error> for Failure {
    fn from(error: h2::Error) -> Failure {
        match error.is_io() || error.is_go_away() && error.reason() == Some(Reason::NO_ERROR) {
            true => Failure::connection(with_causes(&error)),
            false => Failure::protocol(with_causes(&error)),
        }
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
