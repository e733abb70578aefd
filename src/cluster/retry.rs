//! Requests that are tried again: within bounds, counted, and at the caller's pace.

use std::time::Duration;

use bytes::Bytes;
use futures::future::LocalBoxFuture;
use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Client, Error, Exchange,
    client::DEADLINE,
    error::describe,
    transient::{Refusal, Transient},
};

/// How long an API server may be away, or throttle one request.
const OUTAGE: Duration = Duration::from_secs(100);
/// A 500 is more often a broken webhook than a passing fault.
const INTERNAL_ERRORS: Duration = Duration::from_secs(20);
/// Time for a rotated token to reach its file, or a restarted server to load its roles.
const SETTLING: Duration = Duration::from_secs(5);
/// Time for a controller, or another replica of the API server, to see what was just made.
pub(super) const LAG: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 512 << 20;

pub(super) const JSON: &str = "application/json";
pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(super) const JSON_PATCH: &str = "application/json-patch+json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Paces a step's requests.
pub trait Gate {
    /// Resolves when one more request may be sent.
    fn pass(&self) -> LocalBoxFuture<'_, ()>;

    /// Is told of each attempt.
    fn ended(&self, _exchange: Exchange) {}
}

impl Gate for () {
    fn pass(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// A gate, or `()` where the request's future must be `Send`.
pub(super) trait Pace {
    fn turn(&self) -> impl Future<Output = ()>;

    fn report(&self, _exchange: Exchange) {}
}

impl Pace for () {
    async fn turn(&self) {}
}

impl Pace for dyn Gate + '_ {
    fn turn(&self) -> impl Future<Output = ()> {
        self.pass()
    }

    fn report(&self, exchange: Exchange) {
        self.ended(exchange);
    }
}

/// A request that can be sent more than once.
pub(super) struct Call<'a> {
    verb: &'static str,
    method: Method,
    path: String,
    accept: &'a str,
    body: Option<(&'static str, Vec<u8>)>,
    outage: Duration,
}

impl<'a> Call<'a> {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            verb: "get",
            method: Method::GET,
            path: path.into(),
            accept: JSON,
            body: None,
            outage: OUTAGE,
        }
    }

    pub fn create(path: String, object: &Json) -> Self {
        Self::get(path).sending("create", Method::POST, JSON, object)
    }

    pub fn patch(path: String, content_type: &'static str, patch: &Json) -> Self {
        Self::get(path).sending("patch", Method::PATCH, content_type, patch)
    }

    pub fn delete(path: String, options: &Json) -> Self {
        Self::get(path).sending("delete", Method::DELETE, JSON, options)
    }

    fn sending(self, verb: &'static str, method: Method, media: &'static str, body: &Json) -> Self {
        let body = Some((media, serde_json::to_vec(body).unwrap_or_default()));
        Self {
            verb,
            method,
            body,
            ..self
        }
    }

    /// Sets the verb that the request is counted under.
    pub fn counted_as(self, verb: &'static str) -> Self {
        Self { verb, ..self }
    }

    /// Sets how long to keep trying a server that does not answer.
    pub fn outage(self, outage: Duration) -> Self {
        Self { outage, ..self }
    }

    pub fn request(&self) -> Result<Request<Vec<u8>>, http::Error> {
        let request = Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(header::ACCEPT, self.accept);
        match &self.body {
            Some((media, body)) => request
                .header(header::CONTENT_TYPE, *media)
                .body(body.clone()),
            None => request.body(Vec::new()),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self, reply: &[u8]) -> Result<T, Error> {
        serde_json::from_slice(reply).map_err(|cause| self.bad_reply(cause))
    }

    fn bad_reply(&self, cause: impl ToString) -> Error {
        Error::BadReply {
            request: describe(self.verb, &self.path),
            cause: cause.to_string(),
        }
    }
}

/// The failures of one request so far.
#[derive(Default)]
pub(super) struct Attempts {
    failed: u32,
    /// The first failure, and the first of the latest run of failures with one status.
    since: Option<(Instant, Instant)>,
    last_status: Option<u16>,
    /// An attempt failed in a way that leaves open whether the server carried it out.
    pub uncertain: bool,
}

/// A failed attempt.
struct Failure {
    error: Error,
    retry_after: Option<Duration>,
    transient: Option<Transient>,
}

impl Attempts {
    /// Waits until the next attempt is due, or returns the error if there is to be none.
    async fn pause(
        &mut self,
        client: &Client,
        call: &Call<'_>,
        Failure {
            error,
            retry_after,
            transient,
        }: Failure,
    ) -> Result<(), Error> {
        let (now, status) = (Instant::now(), error.status());
        let (first, streak) = self.since.get_or_insert((now, now));
        if std::mem::replace(&mut self.last_status, status) != status {
            *streak = now;
        }
        let (since, limit) = match (&error, status) {
            _ if transient == Some(Transient::Conflict) => (*first, OUTAGE),
            _ if transient == Some(Transient::Lag) => (*streak, LAG),
            (Error::NoReply { cause, .. }, _) if cause.contains("certificate") => {
                (*streak, SETTLING.min(call.outage))
            }
            (Error::NoReply { .. }, _) => (*first, call.outage),
            (Error::Credentials(_), _) => (*streak, SETTLING),
            // The server reports a server-side apply that does not fit the schema as its own fault.
            (Error::Api { message, .. }, _) if message.contains("typed patch") => {
                return Err(error);
            }
            (_, Some(429)) => (*first, OUTAGE),
            (_, Some(408 | 502..=504)) => (*first, call.outage.max(SETTLING)),
            (_, Some(500)) => (*streak, INTERNAL_ERRORS),
            (_, Some(401)) if client.credentials_can_change() => (*streak, SETTLING),
            (_, Some(401 | 403)) if self.uncertain => (*streak, SETTLING),
            _ => return Err(error),
        };
        self.failed += 1;
        self.uncertain |= transient.is_none() && !matches!(status, Some(401 | 403 | 429));
        if call.outage.is_zero() {
            return Err(error);
        }
        if now - since >= limit || now - *first >= OUTAGE {
            return Err(Error::GaveUp {
                attempts: self.failed,
                last: Box::new(error),
            });
        }
        let backoff = (FIRST_PAUSE * (1 << (self.failed - 1).min(8))).min(LONGEST_PAUSE);
        let pause = retry_after
            .unwrap_or_default()
            .min(LONGEST_RETRY_AFTER)
            .max(backoff);
        tracing::debug!("retrying in {pause:?}: {error}");
        // Requests that failed together should not return together.
        sleep(pause + backoff.mul_f64(fastrand::f64() / 4.0)).await;
        client.count_retry();
        Ok(())
    }
}

impl Client {
    /// Reads a path, with deadlines and retries. Any status but a success is an error.
    pub async fn get(
        &self,
        verb: &'static str,
        path_and_query: &str,
        accept: &str,
    ) -> Result<Bytes, Error> {
        let call = Call {
            verb,
            accept,
            ..Call::get(path_and_query)
        };
        self.fetch(&call, &()).await
    }

    /// The object at `path`, if there is one.
    pub(super) async fn object(&self, path: &str) -> Result<Option<Json>, Error> {
        found(self.call(&Call::get(path), &()).await)
    }

    /// The metadata of the object at `path`, if there is one.
    pub(super) async fn metadata(&self, path: &str) -> Result<Option<Json>, Error> {
        let call = Call {
            accept: METADATA,
            ..Call::get(path)
        };
        let object = found(self.call(&call, &()).await)?;
        Ok(object.and_then(|mut object| object.get_mut("metadata").map(Json::take)))
    }

    pub(super) async fn call(
        &self,
        call: &Call<'_>,
        pace: &(impl Pace + ?Sized),
    ) -> Result<Json, Error> {
        call.parse(&self.fetch(call, pace).await?)
    }

    pub(super) async fn fetch(
        &self,
        call: &Call<'_>,
        pace: &(impl Pace + ?Sized),
    ) -> Result<Bytes, Error> {
        self.persist(call, &mut Attempts::default(), pace).await
    }

    /// Like `fetch`, for callers that must know whether an attempt's outcome is uncertain.
    pub(super) async fn persist(
        &self,
        call: &Call<'_>,
        attempts: &mut Attempts,
        pace: &(impl Pace + ?Sized),
    ) -> Result<Bytes, Error> {
        loop {
            let sent = Instant::now();
            let mut exchange = Exchange {
                verb: call.verb,
                path: &call.path,
                status: None,
                bytes: 0,
                took: Duration::ZERO,
            };
            let outcome = self.attempt(call, &mut exchange).await;
            exchange.took = sent.elapsed();
            pace.report(exchange);
            match outcome {
                Ok(reply) => return Ok(reply),
                Err(failure) => attempts.pause(self, call, failure).await?,
            }
            pace.turn().await;
        }
    }

    async fn attempt(
        &self,
        call: &Call<'_>,
        exchange: &mut Exchange<'_>,
    ) -> Result<Bytes, Failure> {
        let plain = |error| Failure {
            error,
            retry_after: None,
            transient: None,
        };
        let request = call.request().map_err(|cause| {
            plain(Error::Manifest(format!(
                "`{}` is not a valid path: {cause}",
                call.path
            )))
        })?;
        let _slot = self.in_flight().acquire().await;
        let reply = self.send_once(call.verb, request).await.map_err(plain)?;
        let (head, body) = reply.into_parts();
        let body = read_body(call, body).await.map_err(plain)?;
        (exchange.status, exchange.bytes) = (Some(head.status.as_u16()), body.len());
        if head.status.is_success() {
            return Ok(body);
        }
        let retry_after = head.headers.get(header::RETRY_AFTER);
        let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
        let error = Error::from_reply(call.verb, &call.path, head.status.as_u16(), &body);
        let refusal = Refusal {
            verb: call.verb,
            path: &call.path,
            sent: call.body.as_ref().map_or(&[], |(_, sent)| sent),
            code: head.status.as_u16(),
            status: serde_json::from_slice(&body).unwrap_or_default(),
        };
        Err(Failure {
            error,
            retry_after: seconds.map(Duration::from_secs),
            transient: refusal.transient(),
        })
    }
}

async fn read_body(call: &Call<'_>, mut body: Body) -> Result<Bytes, Error> {
    let cut = |cause: String| Error::NoReply {
        request: describe(call.verb, &call.path),
        cause: format!("its body was cut short: {cause}"),
    };
    let give_up = Instant::now() + 10 * DEADLINE;
    let mut bytes = Vec::new();
    loop {
        let frame = timeout(DEADLINE, body.frame()).await;
        let Some(frame) = frame.map_err(|_| cut(format!("nothing came in {DEADLINE:?}")))? else {
            return Ok(bytes.into());
        };
        if let Some(data) = frame
            .map_err(|cause| cut(super::without_link(cause.to_string())))?
            .data_ref()
        {
            bytes.extend_from_slice(data);
        }
        if bytes.len() > MAX_REPLY_BYTES || Instant::now() > give_up {
            let limit = MAX_REPLY_BYTES >> 20;
            return Err(call.bad_reply(format!("it did not end within {limit} MiB and 5 minutes")));
        }
    }
}

/// Turns "not found" into `None`.
pub(super) fn found<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.status() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}
