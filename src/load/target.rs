//! A server that a load goes to, and its current credentials.

use std::sync::Arc;

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Uri, header};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use secrecy::ExposeSecret;

use super::{Error, Request};
use crate::cluster::{Client, Route, USER_AGENT, basic_auth, proxy_for, with_causes};

pub struct Target(Origin);

enum Origin {
    ApiServer(Client),
    Url(Box<kube::Config>),
}

/// Whose certificates an `https` URL may show.
pub enum Trust {
    System,
    /// In PEM.
    Authority(String),
    Anyone,
}

/// How a target is reached now.
pub(super) struct Access {
    pub route: Route,
    /// Connections of an earlier serial hold a client certificate that has been replaced.
    pub serial: u64,
    token: Option<String>,
}

/// A request with its target's address and headers.
pub(super) struct Addressed {
    pub method: Method,
    pub path: PathAndQuery,
    pub host: HeaderValue,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Target {
    /// With the kubeconfig's TLS, proxy, impersonation and credentials.
    pub fn api_server(client: &Client) -> Target {
        Target(Origin::ApiServer(client.clone()))
    }

    /// Takes the URL's scheme, user, host and port. Its path belongs in `Request::path`.
    pub fn url(url: &Uri, trust: Trust) -> Result<Target, Error> {
        crate::tls::install_provider();
        let (Some(scheme @ ("http" | "https")), Some(host)) =
            (url.scheme_str(), host_and_port(url))
        else {
            return Err(Error::NotHttp);
        };
        let origin = format!("{scheme}://{host}")
            .parse()
            .map_err(|_| Error::NotHttp)?;
        let mut config = kube::Config::new(origin);
        config.proxy_url = proxy_for(url)?;
        config
            .headers
            .push((header::USER_AGENT, HeaderValue::from_static(USER_AGENT)));
        config
            .headers
            .extend(basic_auth(url).map(|value| (header::AUTHORIZATION, value)));
        match trust {
            Trust::System => {}
            Trust::Anyone => config.accept_invalid_certs = true,
            Trust::Authority(pem) => {
                let all = CertificateDer::pem_slice_iter(pem.as_bytes())
                    .map(|der| Some(der.ok()?.to_vec()));
                let all = all
                    .collect::<Option<Vec<_>>>()
                    .filter(|all| !all.is_empty());
                config.root_cert = Some(all.ok_or(Error::Authority)?);
            }
        }
        Ok(Target(Origin::Url(Box::new(config))))
    }

    /// Gives `known` back unless the credentials have changed. After a 401 it asks for new ones.
    pub(super) async fn access(
        &self,
        known: Option<Arc<Access>>,
        was_refused: bool,
    ) -> Result<Arc<Access>, Error> {
        let (config, serial) = match &self.0 {
            Origin::ApiServer(client) => client.current_config(was_refused).await?,
            Origin::Url(config) => (*config.clone(), 0),
        };
        let token = config
            .auth_info
            .token
            .as_ref()
            .map(|token| token.expose_secret().to_owned());
        if let Some(known) = known.filter(|known| known.serial == serial && known.token == token) {
            return Ok(known);
        }
        let route = Route::new(config)
            .await
            .map_err(|cause| Error::Client(with_causes(&*cause)))?;

        Ok(Arc::new(Access {
            route,
            serial,
            token,
        }))
    }
}

impl Access {
    pub fn address(&self, request: &Request) -> Result<Addressed, http::Error> {
        let url = self.route.url();
        let mut headers = self.route.headers.clone();
        headers.extend(request.headers.clone());
        let host = match headers.remove(header::HOST) {
            Some(host) => host,
            None => host_and_port(url).unwrap_or_default().try_into()?,
        };
        if !request.body.is_empty()
            || matches!(request.method, Method::POST | Method::PUT | Method::PATCH)
        {
            headers.insert(header::CONTENT_LENGTH, request.body.len().into());
        }
        let path = [url.path().trim_end_matches('/'), &request.path].concat();
        Ok(Addressed {
            method: request.method.clone(),
            path: path.try_into()?,
            host,
            headers,
            body: request.body.clone(),
        })
    }
}

fn host_and_port(url: &Uri) -> Option<&str> {
    url.authority()?.as_str().rsplit('@').next()
}

impl Request {
    /// The same request with more in its query.
    pub(super) fn with_query(&self, pairs: &str) -> Request {
        let link = if self.path.contains('?') { '&' } else { '?' };
        Request {
            path: format!("{}{link}{pairs}", self.path),
            ..self.clone()
        }
    }

    /// The API server refuses a resource version beside `continue`.
    pub(super) fn for_later_pages(&self) -> Request {
        let (path, query) = self.path.split_once('?').unwrap_or((&self.path, ""));
        let kept: Vec<_> = query
            .split('&')
            .filter(|pair| !pair.starts_with("resourceVersion"))
            .collect();
        Request {
            path: format!("{path}?{}", kept.join("&")),
            ..self.clone()
        }
    }
}
