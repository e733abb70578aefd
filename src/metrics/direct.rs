//! One request to an address, with no API server in between.

use http::{Request, Response, header};
use reqwest::{Url, redirect};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::Error;
use super::connection::joined;
use super::reply::{Attempt, Reply, receive};
use crate::sandbox::Endpoint;

pub struct Direct {
    endpoint: Endpoint,
    http: OnceCell<reqwest::Client>,
}

impl Direct {
    pub fn new(endpoint: Endpoint) -> Direct {
        Direct {
            endpoint,
            http: OnceCell::new(),
        }
    }

    /// Its host and port.
    pub fn address(&self) -> String {
        let url = Url::parse(&self.endpoint.url).ok();
        let address =
            url.and_then(|url| Some(format!("{}:{}", url.host()?, url.port_or_known_default()?)));
        address.unwrap_or_default()
    }

    /// For messages, without a password or a query.
    pub fn place(&self) -> String {
        match Url::parse(&self.endpoint.url) {
            Ok(url) if url.has_host() => {
                format!("`{}{}`", url.origin().ascii_serialization(), url.path())
            }
            _ => "the `url`".into(),
        }
    }

    pub async fn send(
        &self,
        request: &Request<Vec<u8>>,
        tail: &str,
        attempt: &Attempt,
    ) -> Result<Reply, Error> {
        let (endpoint, place) = (&self.endpoint, &attempt.place);
        let url = Url::parse(&joined(&endpoint.url, tail))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::Target(
                "`url` must be an address that starts with `http://` or `https://`".into(),
            )
        })?;
        let may_redirect = !request.headers().contains_key(header::AUTHORIZATION);
        let http = self
            .http
            .get_or_try_init(async || http_client(endpoint, &url, may_redirect))
            .await;
        let http = http.map_err(|cause| {
            Error::Target(format!("cannot set up a client for {place}: {cause}"))
        })?;
        let (head, body) = request.clone().into_parts();
        let mut request = http
            .request(head.method, url)
            .headers(head.headers)
            .body(body);
        if let Some(token) = &endpoint.token {
            request = request.bearer_auth(token);
        }
        let sent = Instant::now();
        let exchange = async {
            let response = request.send().await;
            let response =
                response.map_err(|error| Error::no_reply(place, &error.without_url()))?;
            receive(Response::from(response), sent, place).await
        };
        attempt.bound(exchange).await
    }
}

fn http_client(
    endpoint: &Endpoint,
    url: &Url,
    may_redirect: bool,
) -> reqwest::Result<reqwest::Client> {
    crate::tls::install_provider();
    let origin = url.origin();
    let within_origin = redirect::Policy::custom(move |attempt| {
        match may_redirect && attempt.url().origin() == origin && attempt.previous().len() <= 5 {
            true => attempt.follow(),
            false => attempt.stop(),
        }
    });
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("perfdsl/", env!("CARGO_PKG_VERSION")))
        .tls_danger_accept_invalid_certs(endpoint.self_signed)
        .redirect(within_origin);
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    match &endpoint.ca_pem {
        Some(pem) => builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?),
        // Plain HTTP must work on a machine that has no trust store.
        None if url.scheme() == "http" => builder.tls_certs_only([]),
        None => builder,
    }
    .build()
}
