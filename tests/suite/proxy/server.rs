//! Accepts connections, and forwards or fails each request.

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use kube::config::{KubeConfigOptions, Kubeconfig};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::sync::mpsc::unbounded_channel;

use super::body::{self, Body};
use super::{Fault, Request, Shared};

type Failure = Box<dyn Error + Send + Sync>;

pub async fn serve(
    listener: std::net::TcpListener,
    identity: rcgen::CertifiedKey<rcgen::KeyPair>,
    upstream: Kubeconfig,
    shared: Arc<Shared>,
) {
    let options = KubeConfigOptions::default();
    let mut config = kube::Config::from_custom_kubeconfig(upstream, &options)
        .await
        .unwrap();
    config.default_retry = false;
    let upstream = kube::Client::try_from(config).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let provider = rustls::crypto::CryptoProvider::get_default().expect("kube has chosen one");
    let tls = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key.into());
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(tls.unwrap()));
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            continue;
        };
        let (tls, upstream, shared) = (tls.clone(), upstream.clone(), shared.clone());
        let connection = async move {
            socket.set_nodelay(true)?;
            let socket = TokioIo::new(tls.accept(socket).await?);
            let service = hyper::service::service_fn(|request| {
                handle(request, upstream.clone(), shared.clone())
            });
            let http = hyper::server::conn::http1::Builder::new();
            Ok::<_, Failure>(
                http.serve_connection(socket, service)
                    .with_upgrades()
                    .await?,
            )
        };
        tokio::spawn(connection);
    }
}

/// Logs a request, and decides its fate.
fn admit(request: &http::Request<Incoming>, shared: &Shared) -> Request {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    let mut entry = Request {
        at: Instant::now(),
        method: request.method().to_string(),
        path: request.uri().to_string(),
        watch: parameters.any(|pair| matches!(pair, "watch=true" | "watch=1")),
        fault: None,
    };
    let authorization = request.headers().get(header::AUTHORIZATION);
    let token = authorization.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let mut state = shared.state();
    entry.fault = match token == Some(&state.token) {
        true => state.rules.iter_mut().find_map(|rule| rule.spend(&entry)),
        false => Some(Fault::Status(401)),
    };
    state.log.push(entry.clone());
    entry
}

/// An `Err` closes the connection.
async fn handle(
    mut request: http::Request<Incoming>,
    upstream: kube::Client,
    shared: Arc<Shared>,
) -> Result<Response<Body>, Failure> {
    let entry = admit(&request, &shared);
    let client_upgrade = hyper::upgrade::on(&mut request);
    let (mut head, content) = request.into_parts();
    let content = content.collect().await?.to_bytes();
    let (orders, inbox) = unbounded_channel();
    match entry.fault {
        Some(Fault::Status(code)) => return refusal(code, None),
        Some(Fault::RetryAfter(code, seconds)) => return refusal(code, Some(seconds)),
        Some(Fault::Reply(text)) => return Ok(Response::new(body::whole(text))),
        Some(Fault::Cut) => return Err("cut".into()),
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Body(how)) => orders.send(how)?,
        _ => {}
    }
    head.headers.remove(header::AUTHORIZATION);
    head.headers.remove(header::HOST);
    let mut reply = upstream
        .send(http::Request::from_parts(head, content.into()))
        .await?;
    match entry.fault {
        Some(Fault::LoseReply) => return Err("reply lost".into()),
        Some(Fault::Delay(time)) => tokio::time::sleep(time).await,
        Some(Fault::Body(_)) => drop(reply.headers_mut().remove(header::CONTENT_LENGTH)),
        _ => {}
    }
    if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
        tokio::spawn(tunnel(client_upgrade, hyper::upgrade::on(&mut reply)));
    } else if entry.watch {
        let watches = &mut shared.state().watches;
        watches.retain(|(_, orders)| !orders.is_closed());
        watches.push((entry.path, orders));
    }
    Ok(reply.map(|content| body::breakable(content, inbox)))
}

fn refusal(code: u16, retry_after: Option<u32>) -> Result<Response<Body>, Failure> {
    let mut reply = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    if let Some(seconds) = retry_after {
        reply = reply.header(header::RETRY_AFTER, HeaderValue::from(seconds));
    }
    Ok(reply.body(body::whole(&body::status(code)))?)
}

/// Carries a port-forward.
async fn tunnel(client: OnUpgrade, upstream: OnUpgrade) -> Result<(), Failure> {
    let (mut client, mut upstream) = (TokioIo::new(client.await?), TokioIo::new(upstream.await?));
    tokio::io::copy_bidirectional(&mut client, &mut upstream).await?;
    Ok(())
}
