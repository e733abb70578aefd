//! Requests to the pods of a `pod` or `service` target.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::{FutureExt, StreamExt, stream};
use http::Request;

use super::connection::{joined, rooted};
use super::pod_proxy::PodRequest;
use super::pods::Instance;
use super::reply::{Attempt, Purpose, Replies, Reply, Unread, scrape_request};
use super::{Auth, Error, PodAccess, Pods};
use crate::cluster::Client;

const MOST_AT_ONCE: usize = 32;

pub struct PodRoute {
    pub client: Client,
    pub target: Pods,
    pub access: Arc<PodAccess>,
    /// The UID of the pod that is asked when only one is.
    chosen: Mutex<Option<String>>,
}

impl PodRoute {
    pub fn new(client: Client, target: Pods, access: Arc<PodAccess>) -> PodRoute {
        PodRoute {
            client,
            target,
            access,
            chosen: Mutex::default(),
        }
    }

    pub fn choose_like(&self, other: &PodRoute) {
        let uid = other.chosen().clone();
        *self.chosen() = uid;
    }

    /// Gets `tail`, below the target's path, from one pod.
    pub async fn get(
        &self,
        request: &Request<Vec<u8>>,
        tail: &str,
        attempt: &Attempt,
    ) -> Result<Reply, Error> {
        let (pods, base) = (self.resolve(attempt).await?, rooted(&self.target.path));
        self.send(&pods[0], request, &joined(&base, tail), &base, attempt)
            .await
    }

    /// Sends a request that may change something to one pod, or with `all` to each.
    pub async fn request(
        &self,
        request: &Request<Vec<u8>>,
        attempt: &Attempt,
    ) -> Result<Vec<Reply>, Error> {
        let mut pods = self.resolve(attempt).await?;
        // The first is being deleted only if all are.
        let has_lasting = !pods[0].is_deleting;
        pods.retain(|pod| !(pod.is_deleting && has_lasting));
        if !self.target.all {
            pods.truncate(1);
        }
        // A handler may act on any method, so its own path is no place to try a route.
        self.send_to_each(&pods, request, "/", attempt)
            .await
            .into_iter()
            .collect()
    }

    pub async fn scrape(
        &self,
        purpose: Purpose,
        attempt: &Attempt,
        successful: &(impl Fn(Reply) -> Result<Reply, Error> + Sync),
    ) -> Result<Replies, Error> {
        let mut pods = self.resolve(attempt).await?;
        let lasting = pods.iter().filter(|pod| !pod.is_deleting).count();
        if !self.target.all {
            pods.truncate(1);
        }
        let (request, path) = (scrape_request(), rooted(&self.target.path));
        let outcomes = self.send_to_each(&pods, &request, &path, attempt).await;
        let outcomes = outcomes
            .into_iter()
            .map(|outcome| outcome.and_then(successful));
        let mut outcomes: Vec<_> = pods.iter().zip(outcomes).collect();
        if outcomes.iter().any(|(_, outcome)| outcome.is_ok()) {
            // A pod that is ending or starting is not missed if it does not listen. A window's
            // ends do wait for one that is starting, since it may have counted something.
            outcomes.retain(|(pod, outcome)| {
                let may_be_deaf = pod.is_deleting || pod.is_starting && purpose == Purpose::Sample;
                !(may_be_deaf && outcome.as_ref().is_err_and(Error::is_absence))
            });
        }
        let named = outcomes
            .into_iter()
            .map(|(pod, outcome)| (pod.name.clone(), outcome));
        let mut replies = Replies::gather(named.collect())?;
        if !self.target.all && self.target.lease.is_none() && lasting > 1 {
            replies.unread = Some(Unread {
                why: format!(
                    "{lasting} pods match and only `{}` is read; \
                     set `all: true` to read them all, or name a `lease` to read the leader",
                    pods[0].name
                ),
                names: Vec::new(),
                may_pass: false,
            });
        }
        Ok(replies)
    }

    /// The running pods. The first is the one to ask when only one is.
    async fn resolve(&self, attempt: &Attempt) -> Result<Vec<Instance>, Error> {
        let previous = self.chosen().clone();
        let pods = Box::pin(self.target.resolve(&self.client, previous.as_deref()));
        let pods = attempt.bound(pods).await?;
        *self.chosen() = Some(pods[0].uid.clone());
        Ok(pods)
    }

    async fn send_to_each(
        &self,
        pods: &[Instance],
        request: &Request<Vec<u8>>,
        harmless_path: &str,
        attempt: &Attempt,
    ) -> Vec<Result<Reply, Error>> {
        let (path, mut sends) = (rooted(&self.target.path), Vec::new());
        for pod in pods {
            sends.push(
                self.send(pod, request, &path, harmless_path, attempt)
                    .boxed(),
            );
        }
        stream::iter(sends).buffered(MOST_AT_ONCE).collect().await
    }

    async fn send(
        &self,
        pod: &Instance,
        request: &Request<Vec<u8>>,
        path: &str,
        harmless_path: &str,
        attempt: &Attempt,
    ) -> Result<Reply, Error> {
        let exchange = PodRequest {
            route: self,
            pod,
            request,
            path,
            attempt,
        };
        let reply = match self.target.auth {
            Auth::None => Box::pin(exchange.without_token(harmless_path)).await,
            _ => attempt.bound(Box::pin(exchange.with_token())).await,
        };
        Ok(Reply {
            pod: Some(pod.clone()),
            ..reply?
        })
    }

    fn chosen(&self) -> MutexGuard<'_, Option<String>> {
        self.chosen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
