//! What all of a run's requests to pods share: the routes that work, and the token for `auth`.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{Request, header};
use indexmap::IndexSet;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::Error;
use super::pods::{Instance, encoded};
use super::reply::Attempt;
use crate::cluster::{self, Client};

/// The shortest life that the API server grants a token.
const TOKEN_LIFE: Duration = Duration::from_secs(600);
const TOKEN_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Proxy,
    Forward,
}

/// The account whose short-lived tokens `auth` sends.
#[derive(Clone)]
pub enum ServiceAccount {
    /// The run is about to make it.
    Pending,
    Ready {
        namespace: String,
        name: String,
    },
    /// Says why there is none.
    Lacking(String),
}

pub struct PodAccess(Mutex<State>);

struct State {
    account: ServiceAccount,
    /// The account's token, and when it was asked for.
    token: Option<(SecretString, Instant)>,
    /// The UIDs of the pods that take only the kubeconfig's token, and why they got it.
    given_own_token: HashMap<String, String>,
    /// The UIDs and ports that the pod proxy has reached.
    proxied: HashSet<(String, u16)>,
    /// The UIDs of the pods that it has failed to reach.
    forwarded: HashSet<String>,
    warnings: IndexSet<String>,
}

/// For commands that only read the cluster.
impl Default for PodAccess {
    fn default() -> PodAccess {
        PodAccess::new(ServiceAccount::Lacking(
            "only `perfdsl run` makes a service account for it".into(),
        ))
    }
}

impl PodAccess {
    pub fn new(account: ServiceAccount) -> PodAccess {
        PodAccess(Mutex::new(State {
            account,
            token: None,
            given_own_token: HashMap::new(),
            proxied: HashSet::new(),
            forwarded: HashSet::new(),
            warnings: IndexSet::new(),
        }))
    }

    pub fn set_account(&self, account: ServiceAccount) {
        self.state().account = account;
    }

    /// A token of the service account to send to `pod`. The inner `Err` says why there is none.
    pub(super) async fn token(
        &self,
        client: &Client,
        pod: &Instance,
    ) -> Result<Result<String, String>, Error> {
        let path = {
            let state = self.state();
            if let Some(why) = state.given_own_token.get(&pod.uid) {
                return Ok(Err(why.clone()));
            }
            match (&state.account, &state.token) {
                (_, Some((token, asked))) if asked.elapsed() < TOKEN_LIFE / 2 => {
                    return Ok(Ok(token.expose_secret().into()));
                }
                (ServiceAccount::Pending, _) => {
                    return Err(Error::Absent("the run has no service account yet".into()));
                }
                (ServiceAccount::Lacking(why), _) => return Ok(Err(why.clone())),
                (ServiceAccount::Ready { namespace, name }, _) => format!(
                    "/api/v1/namespaces/{}/serviceaccounts/{}/token",
                    encoded(namespace),
                    encoded(name)
                ),
            }
        };
        let body = json!({"spec": {"expirationSeconds": TOKEN_LIFE.as_secs()}});
        let request = Request::post("/").header(header::CONTENT_TYPE, "application/json");
        let request = request
            .body(body.to_string().into())
            .expect("its header is valid");
        let attempt = Attempt::new("the API server's TokenRequest".into(), TOKEN_DEADLINE);
        let reply = attempt.on_server(client, &request, &path).await?;
        let granted: Json = serde_json::from_slice(&reply.body).unwrap_or_default();
        match (granted["status"]["token"].as_str(), reply.status) {
            (Some(token), _) => {
                self.state().token = Some((token.into(), reply.sent));
                Ok(Ok(token.into()))
            }
            (None, status @ (403 | 404)) => {
                let refusal = cluster::Error::from_reply("create", &path, status, &reply.body);
                Ok(Err(refusal.to_string()))
            }
            (None, status) => Err(Error::Status {
                place: attempt.place,
                status,
                detail: String::new(),
            }),
        }
    }

    pub(super) fn wants_own_token(&self, pod: &Instance, why: String) {
        self.state().given_own_token.insert(pod.uid.clone(), why);
    }

    /// The route that is known to reach this port.
    pub(super) fn route(&self, pod: &Instance) -> Option<Route> {
        let state = self.state();
        if state.forwarded.contains(&pod.uid) {
            return Some(Route::Forward);
        }
        let port = (pod.uid.clone(), pod.port);
        state.proxied.contains(&port).then_some(Route::Proxy)
    }

    pub(super) fn remember(&self, pod: &Instance, route: Route) {
        match route {
            Route::Proxy => self.state().proxied.insert((pod.uid.clone(), pod.port)),
            Route::Forward => self.state().forwarded.insert(pod.uid.clone()),
        };
    }

    pub(super) fn warn(&self, warning: String) {
        self.state().warnings.insert(warning);
    }

    /// The warnings since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.state().warnings.drain(..).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
