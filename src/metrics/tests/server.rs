//! A loopback server that says what a test tells it to.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;

use crate::cluster::Client;
use crate::metrics::Connection;

pub type Answer = Response<BoxBody<Bytes, Infallible>>;

pub fn answer(status: u16, body: impl ToString) -> Answer {
    Response::builder()
        .status(status)
        .body(Full::from(body.to_string()).boxed())
        .unwrap()
}

pub async fn serve_on(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handle: impl Fn(Request<Incoming>) -> Option<Answer>,
) {
    let service = service_fn(|request| {
        let answer = handle(request);
        async move {
            match answer {
                Some(answer) => Ok::<_, Infallible>(answer),
                None => std::future::pending().await,
            }
        }
    });
    let _ = http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await;
}

/// Serves until the test ends. Gives the base URL.
pub async fn serve(
    handle: impl Fn(Request<Incoming>) -> Answer + Clone + Send + Sync + 'static,
) -> String {
    serve_or_hang(move |_, request| Some(handle(request))).await
}

/// As [`serve`]. `handle` also gets the connection's number, and leaves a request unanswered with `None`.
pub async fn serve_or_hang(
    handle: impl Fn(usize, Request<Incoming>) -> Option<Answer> + Clone + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        for number in 0.. {
            let (handle, (stream, _)) = (handle.clone(), listener.accept().await.unwrap());
            tokio::spawn(serve_on(stream, move |request| handle(number, request)));
        }
    });
    url
}

/// A client of a mock API server, with the token `made-up`.
pub async fn client_of(url: &str) -> Client {
    let config = serde_json::json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": url}}],
        "users": [{"name": "u", "user": {"token": "made-up"}}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    super::targets::connect(file.path()).await
}

pub fn connection(url: &str) -> Connection {
    Connection::url(format!("{url}/metrics"))
}

/// Gives its replies in turn, and the last one from then on.
#[derive(Clone, Default)]
pub struct Script(Arc<Mutex<Vec<(u16, String)>>>);

impl Script {
    pub fn set(&self, replies: &[(u16, &str)]) {
        *self.0.lock().unwrap() = replies
            .iter()
            .map(|(status, body)| (*status, body.to_string()))
            .collect();
    }

    pub fn next(&self) -> Answer {
        let mut replies = self.0.lock().unwrap();
        let (status, body) = if replies.len() > 1 {
            replies.remove(0)
        } else {
            replies[0].clone()
        };
        answer(status, body)
    }
}
