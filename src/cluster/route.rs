//! The way to a server, for a caller that keeps connections of its own and speaks HTTP itself.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderValue, Request, Response, Uri, uri::Scheme};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use kube::client::ConfigExt;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio_rustls::TlsConnector;
use tower::{BoxError, ServiceBuilder, ServiceExt};

/// rustls asks for 4 KiB at a time, which would be a system call each.
const READ_BUFFER: usize = 64 << 10;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// A kubeconfig's address, proxy, TLS and headers at one moment.
pub struct Route {
    config: kube::Config,
    tls: Option<(rustls::ClientConfig, ServerName<'static>)>,
    /// Credentials, impersonation and the user agent.
    pub headers: HeaderMap,
}

impl Route {
    /// Opens no connection. The headers and the TLS settings are those that kube would use.
    pub async fn new(config: kube::Config) -> Result<Route, BoxError> {
        let url = &config.cluster_url;
        let mut tls = None;
        if url.scheme() == Some(&Scheme::HTTPS) {
            let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
            let name = config.tls_server_name.as_deref().unwrap_or(host);
            tls = Some((config.rustls_client_config()?, name.to_owned().try_into()?));
        }
        let echo = ServiceBuilder::new()
            .option_layer(config.auth_layer()?)
            .layer(config.extra_headers_layer()?)
            .service_fn(|request: Request<String>| async move {
                Ok::<_, BoxError>(Response::new(request.into_parts().0.headers))
            });
        let headers = echo.oneshot(Request::new(String::new())).await?.into_body();
        Ok(Route {
            config,
            tls,
            headers,
        })
    }

    /// Its path, if any, goes before that of each request.
    pub fn url(&self) -> &Uri {
        &self.config.cluster_url
    }

    /// Opens a connection, and says whether the server chose HTTP/2.
    pub async fn connect(&self, offer_http2: bool) -> Result<(Box<dyn Socket>, bool), BoxError> {
        let socket = self.dial().await?;
        let Some((tls, name)) = &self.tls else {
            return Ok((socket, false));
        };
        let mut tls = tls.clone();
        tls.alpn_protocols = Vec::from_iter(offer_http2.then(|| b"h2".to_vec()));
        tls.alpn_protocols.push(b"http/1.1".to_vec());
        // Without HTTP/2 there may be thousands of connections, so each gets less.
        let capacity = if offer_http2 {
            READ_BUFFER
        } else {
            READ_BUFFER / 4
        };
        let socket = BufReader::with_capacity(capacity, socket);
        let socket = TlsConnector::from(Arc::new(tls))
            .connect(name.clone(), socket)
            .await?;
        let is_http2 = socket.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(socket), is_http2))
    }

    /// kube chooses among proxies in the same way, but only inside a client of its own.
    async fn dial(&self) -> Result<Box<dyn Socket>, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let usual_port = if self.tls.is_some() { 443 } else { 80 };
        let (host, port) = (self.url().host().unwrap_or_default(), self.url().port_u16());
        let address: Uri = format!("http://{host}:{}", port.unwrap_or(usual_port)).parse()?;
        let Some(proxy) = self.config.proxy_url.clone() else {
            return Ok(Box::new(tcp.oneshot(address).await?.into_inner()));
        };
        let mut headers = HeaderMap::new();
        headers.extend(basic_auth(&proxy).map(|value| (http::header::PROXY_AUTHORIZATION, value)));
        Ok(match proxy.scheme_str() {
            Some("socks5" | "socks5h") => Box::new(
                SocksV5::new(proxy, tcp)
                    .oneshot(address)
                    .await?
                    .into_inner(),
            ),
            Some("https") => {
                let tls = self.config.rustls_https_connector_with_connector(tcp)?;
                let tunnel = Tunnel::new(proxy, tls).with_headers(headers);
                Box::new(TokioIo::new(tunnel.oneshot(address).await?))
            }
            _ => {
                let tunnel = Tunnel::new(proxy, tcp).with_headers(headers);
                Box::new(tunnel.oneshot(address).await?.into_inner())
            }
        })
    }
}

/// The header for a URL's `user:password@`.
pub fn basic_auth(url: &Uri) -> Option<HeaderValue> {
    let (user, _) = url.authority()?.as_str().rsplit_once('@')?;
    let mut plain: Vec<u8> = percent_encoding::percent_decode_str(user).collect();
    plain.extend((!user.contains(':')).then_some(b':'));
    format!("Basic {}", STANDARD.encode(plain)).try_into().ok()
}
