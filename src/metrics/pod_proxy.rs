//! One request to one pod: through the API server's pod proxy where that works, and otherwise
//! through a port-forward.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures::future::maybe_done;
use http::{Method, Request, Response, header};
use kube::client::Body;
use tokio::time::{Instant, sleep};

use super::pod_access::Route;
use super::pod_route::PodRoute;
use super::pods::Instance;
use super::promql::read_token;
use super::reply::{Attempt, Reply, receive};
use super::{Auth, Error, forward};

/// A proxy that is silent for this long is compared with a port-forward. A firewall that drops the
/// API server's packets would keep it silent for 30 s.
const SUSPICIOUS_SILENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct PodRequest<'a> {
    pub route: &'a PodRoute,
    pub pod: &'a Instance,
    pub request: &'a Request<Vec<u8>>,
    /// On the pod, with the query.
    pub path: &'a str,
    pub attempt: &'a Attempt,
}

/// What a `HEAD` request by each route has shown.
enum Diagnosis {
    /// The proxy does as well as a port-forward, so the trouble is the pod's own.
    NotTheProxy,
    OnlyForwardWorks,
    NeitherWorks(Error),
}

fn is_gateway_error(status: u16) -> bool {
    matches!(status, 502..=504)
}

impl PodRequest<'_> {
    /// The request is sent again only if the proxy is shown not to reach the pod, so that the pod
    /// gets it once. That is tried on `harmless_path`.
    pub async fn without_token(self, harmless_path: &str) -> Result<Reply, Error> {
        let (access, attempt) = (&self.route.access, self.attempt);
        let known = access.route(self.pod);
        if known == Some(Route::Forward) {
            return attempt.bound(self.forwarded(None)).await;
        }
        let (sent, mut forward_failure) = (Instant::now(), None);
        let blocked = async {
            if known.is_none() {
                sleep(SUSPICIOUS_SILENCE).await;
                match self.diagnose(harmless_path).await {
                    Diagnosis::OnlyForwardWorks => return,
                    Diagnosis::NeitherWorks(error) => forward_failure = Some(error),
                    Diagnosis::NotTheProxy => {}
                }
            }
            pending().await
        };
        let head = attempt.bound(async {
            tokio::select! {
                biased;
                head = self.proxied() => head.map(Some),
                () = blocked => Ok(None),
            }
        });
        let head = head.await.map_err(|cause| match forward_failure {
            Some(forward) => Error::NoRoute {
                cause: cause.into(),
                forward: forward.into(),
            },
            None => cause,
        })?;
        if let Some(head) = head {
            let reply = attempt.bound(receive(head, sent, &attempt.place)).await?;
            if !is_gateway_error(reply.status) {
                access.remember(self.pod, Route::Proxy);
                return Ok(reply);
            }
            match attempt
                .bound(async { Ok(self.diagnose(harmless_path).await) })
                .await
            {
                Ok(Diagnosis::OnlyForwardWorks) => {}
                Ok(Diagnosis::NeitherWorks(denied @ Error::ForwardDenied(_)))
                    if known.is_none() =>
                {
                    access.warn(format!(
                        "the pod proxy does not reach {}, and {denied}",
                        attempt.place
                    ));
                    return Ok(reply);
                }
                _ => return Ok(reply),
            }
        }
        tracing::debug!(
            "the pod proxy does not reach `{}`; forwarding",
            self.pod.name
        );
        access.remember(self.pod, Route::Forward);
        attempt.bound(self.forwarded(None)).await
    }

    /// The proxy would strip the token, so this always takes a port-forward.
    pub async fn with_token(self) -> Result<Reply, Error> {
        let PodRoute {
            client,
            access,
            target,
            ..
        } = self.route;
        if let Auth::TokenFile(path) = &target.auth {
            return self.forwarded(Some(&read_token(path)?)).await;
        }
        let own_token = client.bearer_token().await?;
        let is_refusal = |reply: &Reply| matches!(reply.status, 401 | 403);
        let (why, own_token) = match (access.token(client, self.pod).await?, own_token) {
            (Ok(token), own_token) => match (self.forwarded(Some(&token)).await?, own_token) {
                (reply, Some(own_token)) if is_refusal(&reply) => {
                    ("it refuses a service account's token".to_owned(), own_token)
                }
                (reply, _) => return Ok(reply),
            },
            (Err(why), Some(own_token)) => (why, own_token),
            (Err(why), None) => {
                return Err(Error::Target(format!(
                    "`auth` has no token to send: the kubeconfig's credentials are not one, and {why}; \
                     give the target a `token_file`"
                )));
            }
        };
        access.warn(format!(
            "{} was handed the kubeconfig's own token, because {why}; a `token_file` avoids that",
            self.attempt.place
        ));
        let reply = self.forwarded(Some(&own_token)).await?;
        if !is_refusal(&reply) {
            access.wants_own_token(self.pod, why);
        }
        Ok(reply)
    }

    async fn diagnose(self, path: &str) -> Diagnosis {
        let mut request = Request::new(Vec::new());
        *request.method_mut() = Method::HEAD;
        let probe = PodRequest {
            request: &request,
            path,
            ..self
        };
        let mut forwarded = pin!(maybe_done(probe.forwarded(None)));
        let outlasted = async {
            forwarded.as_mut().await;
            sleep(SUSPICIOUS_SILENCE).await;
        };
        let proxy_fails = tokio::select! {
            biased;
            head = probe.proxied() => head.is_ok_and(|head| is_gateway_error(head.status().as_u16())),
            () = outlasted => true,
        };
        if !proxy_fails {
            return Diagnosis::NotTheProxy;
        }
        forwarded.as_mut().await;
        match forwarded.take_output().expect("it is done") {
            Ok(reply) if is_gateway_error(reply.status) => Diagnosis::NotTheProxy,
            Ok(_) => Diagnosis::OnlyForwardWorks,
            Err(error) => Diagnosis::NeitherWorks(error),
        }
    }

    async fn proxied(self) -> Result<Response<Body>, Error> {
        let PodRoute { client, target, .. } = self.route;
        let path = target.proxy_path(self.pod, self.path);
        self.attempt
            .begin_on_server(client, self.request, &path)
            .await
    }

    async fn forwarded(self, token: Option<&str>) -> Result<Reply, Error> {
        let mut request = self.attempt.aimed(self.request, self.path)?;
        if let Some(token) = token {
            let headers = request.headers_mut();
            headers.insert(header::AUTHORIZATION, forward::bearer(token)?);
        }
        let PodRoute { client, target, .. } = self.route;
        Box::pin(forward::send(
            client,
            target,
            self.pod,
            request,
            &self.attempt.place,
        ))
        .await
    }
}
