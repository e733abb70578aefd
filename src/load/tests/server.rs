//! Loopback servers that answer as a test tells them to.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::{Request, Response};
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::load::{Target, Trust};

pub struct Server {
    pub url: String,
    authority: Option<String>,
    pub connections: Arc<AtomicUsize>,
    /// The path and query of each request that it took.
    pub paths: Arc<Mutex<Vec<String>>>,
}

#[derive(Clone, Copy)]
pub struct Http2 {
    pub max_streams: u32,
    /// A connection is sent a GOAWAY after this many requests.
    pub go_away_after: usize,
}

pub const PLAIN: Http2 = Http2 {
    max_streams: 100,
    go_away_after: usize::MAX,
};

pub struct Call {
    pub request: Request<RecvStream>,
    pub respond: SendResponse<Bytes>,
}

impl Call {
    pub fn head(&mut self, status: u16) -> SendStream<Bytes> {
        let head = Response::builder().status(status).body(()).unwrap();
        self.respond.send_response(head, false).unwrap()
    }

    pub fn reply(&mut self, status: u16, body: impl Into<Bytes>) {
        self.head(status).send_data(body.into(), true).ok();
    }
}

impl Server {
    async fn start<F: Future<Output = Option<()>> + Send + 'static>(
        authority: Option<String>,
        serve: impl Fn(TcpStream, Arc<Mutex<Vec<String>>>) -> F + Send + 'static,
    ) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if authority.is_some() { "https" } else { "http" };
        let server = Server {
            url: format!("{scheme}://{}", listener.local_addr().unwrap()),
            authority,
            connections: Arc::default(),
            paths: Arc::default(),
        };
        let (connections, paths) = (server.connections.clone(), server.paths.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                connections.fetch_add(1, SeqCst);
                tokio::spawn(serve(socket, paths.clone()));
            }
        });
        server
    }

    /// Writes the bytes that `answer` gives for a path. It hangs up after any that end in `…`.
    pub async fn http1(answer: fn(&str) -> &'static str) -> Server {
        Server::start(None, move |socket, paths| async move {
            let mut lines = BufReader::new(socket).lines();
            loop {
                let first = lines.next_line().await.ok()??;
                while !lines.next_line().await.ok()??.is_empty() {}
                let path = first.split(' ').nth(1)?;
                paths.lock().unwrap().push(path.to_owned());
                let bytes = answer(path).trim_end_matches('…').as_bytes();
                lines.get_mut().write_all(bytes).await.ok()?;
                if answer(path).ends_with('…') {
                    return None;
                }
            }
        })
        .await
    }

    pub async fn http2<F: Future<Output = ()> + Send + 'static>(
        settings: Http2,
        answer: impl Fn(Call) -> F + Clone + Send + 'static,
    ) -> Server {
        crate::tls::install_provider();
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let provider = rustls::crypto::CryptoProvider::get_default()
            .unwrap()
            .clone();
        let mut tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key)
            .unwrap();
        tls.alpn_protocols = vec![b"h2".to_vec()];
        let tls = TlsAcceptor::from(Arc::new(tls));
        Server::start(Some(made.cert.pem()), move |socket, paths| {
            let (tls, answer) = (tls.clone(), answer.clone());
            async move {
                let socket = tls.accept(socket).await.ok()?;
                let mut builder = h2::server::Builder::new();
                let mut connection = builder
                    .header_table_size(1024)
                    .max_concurrent_streams(settings.max_streams)
                    .handshake(socket)
                    .await
                    .ok()?;
                for taken in 1.. {
                    let (request, respond) = connection.accept().await?.ok()?;
                    paths
                        .lock()
                        .unwrap()
                        .push(request.uri().path_and_query()?.to_string());
                    tokio::spawn(answer(Call { request, respond }));
                    if taken == settings.go_away_after {
                        connection.graceful_shutdown();
                    }
                }
                None
            }
        })
        .await
    }

    pub fn target(&self) -> Target {
        let trust = self
            .authority
            .clone()
            .map_or(Trust::System, Trust::Authority);
        Target::url(&self.url.parse().unwrap(), trust).unwrap()
    }

    pub fn paths(&self) -> Vec<String> {
        self.paths.lock().unwrap().clone()
    }
}
