//! One request to a port of a pod, through a port-forward.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Request, Uri, header};
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1;
use kube::api::{Api, Portforwarder};
use kube::client::ConfigExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::Instant;

use super::Error;
use super::pods::{Instance, Pods};
use super::reply::{Reply, receive};
use crate::cluster::Client;

/// Ends the tunnel's task, also when the request is cancelled.
struct Tunnel(Portforwarder);

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The value of an `Authorization` header.
pub fn bearer(token: &str) -> Result<HeaderValue, Error> {
    let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Error::Target("the token is not one line of plain text".into()))?;
    bearer.set_sensitive(true);
    Ok(bearer)
}

/// Sends `request` to `instance`, which is one of `target`'s pods.
pub async fn send(
    client: &Client,
    target: &Pods,
    instance: &Instance,
    request: Request<Vec<u8>>,
    place: &str,
) -> Result<Reply, Error> {
    let pods = Api::<v1::Pod>::namespaced(client.kube(), &target.namespace);
    let opened = pods.portforward(&instance.name, &[instance.port]).await;
    let mut tunnel = Tunnel(opened.map_err(|error| match error {
        kube::Error::Api(status) if status.code == 403 => {
            Error::ForwardDenied(target.namespace.clone())
        }
        _ => Error::no_reply(place, &error),
    })?);
    let stream = tunnel
        .0
        .take_stream(instance.port)
        .expect("the tunnel has the port that it was opened for");
    over(stream, target.https, request, place).await
}

/// One exchange on a stream that already leads to the right process.
pub async fn over(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    https: bool,
    request: Request<Vec<u8>>,
    place: &str,
) -> Result<Reply, Error> {
    if !https {
        return exchange(stream, request, place).await;
    }
    // A pod signs its own certificate. It is the API server's tunnel that vouches for the peer.
    let mut config = kube::Config::new(Uri::from_static("https://localhost"));
    config.root_cert = Some(Vec::new());
    config.accept_invalid_certs = true;
    let tls = config
        .rustls_client_config()
        .map_err(|error| Error::no_reply(place, &error))?;
    let name = "localhost".try_into().expect("a valid host name");
    let secured = tokio_rustls::TlsConnector::from(Arc::new(tls))
        .connect(name, stream)
        .await;
    exchange(
        secured.map_err(|error| Error::no_reply(place, &error))?,
        request,
        place,
    )
    .await
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    mut request: Request<Vec<u8>>,
    place: &str,
) -> Result<Reply, Error> {
    let failed = |error: hyper::Error| Error::no_reply(place, &error);
    request
        .headers_mut()
        .insert(header::HOST, HeaderValue::from_static("localhost"));
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
        .await
        .map_err(failed)?;
    let mut reply = pin!(async {
        let request = request.map(|body| Full::new(Bytes::from(body)));
        let sent = Instant::now();
        receive(
            sender.send_request(request).await.map_err(failed)?,
            sent,
            place,
        )
        .await
    });
    // The connection's failures reach the reply too.
    tokio::select! {
        reply = &mut reply => return reply,
        _ = connection => {}
    }
    reply.await
}
