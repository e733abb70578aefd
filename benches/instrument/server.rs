//! A plain HTTP server on a free loopback port, which stops when dropped.

use std::convert::Infallible;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use crate::Result;

pub type Reply = Response<UnsyncBoxBody<Bytes, Infallible>>;

pub struct Server {
    pub url: String,
    task: JoinHandle<()>,
}

pub fn reply(bytes: impl Into<Bytes>) -> Reply {
    Response::new(Full::new(bytes.into()).boxed_unsync())
}

impl Server {
    pub async fn start<F>(
        answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> Result<Server>
    where
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).ok();
                let service = hyper::service::service_fn(answer.clone());
                let serving = http1::Builder::new().serve_connection(TokioIo::new(socket), service);
                connections.spawn(serving);
            }
        });
        Ok(Server { url, task })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
