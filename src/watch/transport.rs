//! List and watch requests: one attempt each, with deadlines, stamped before any parsing.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use super::Query;
use super::json::{Document, Raw};
use crate::cluster::Client;

pub const WHOLE_OBJECTS: &str = "application/json";
const PAGE_SIZE: &str = "500";
const MAX_PAGE_BYTES: usize = 1 << 30;
const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How many chunks may be stamped ahead of their parsing.
const READ_AHEAD: usize = 16 << 10;

/// The deadlines of a watch.
#[derive(Clone, Copy)]
pub struct Timing {
    /// The server is asked to end each stream after this long, which proves that it was alive.
    pub stream: Duration,
    /// How late a reply, or the end of a stream, may be.
    pub grace: Duration,
    /// A renewal or a known change that takes longer makes a blind interval.
    pub lag: Duration,
    /// A backlog is over once the stream has been quiet for this long.
    pub settle: Duration,
    /// The least that a new stream is given to start on its backlog, which has no end marker.
    pub replay: Duration,
    /// How long a watch may be down before it fails.
    pub give_up: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Timing {
            stream: Duration::from_secs(15),
            grace: Duration::from_secs(10),
            lag: Duration::from_secs(1),
            settle: Duration::from_millis(200),
            replay: Duration::from_millis(50),
            give_up: Duration::from_secs(300),
        }
    }
}

/// Why a list or a stream did not go on.
#[derive(Debug)]
pub struct Fault {
    pub remedy: Remedy,
    pub cause: String,
    /// From when changes may have been missed.
    pub since: Instant,
    pub retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    Retry,
    /// The server no longer has the history that was asked for.
    Relist,
    /// The server does not serve the kind, as when its CRD was deleted.
    AwaitKind,
    GiveUp,
}

impl Fault {
    pub fn new(remedy: Remedy, cause: impl ToString) -> Self {
        Fault {
            remedy,
            cause: crate::cluster::without_link(cause.to_string()),
            since: Instant::now(),
            retry_after: Duration::ZERO,
        }
    }

    pub fn retry(cause: impl ToString) -> Self {
        Fault::new(Remedy::Retry, cause)
    }

    pub fn since(self, since: Instant) -> Self {
        Fault { since, ..self }
    }

    pub fn unreadable() -> Self {
        Fault::retry("the server's reply is not a Kubernetes object")
    }

    /// From an HTTP status or an `ERROR` event, and the `Status` object that came with it.
    pub fn refused(code: u64, status: Raw) -> Self {
        let remedy = match code {
            404 => Remedy::AwaitKind,
            410 => Remedy::Relist,
            401 | 408 | 409 | 429 => Remedy::Retry,
            400..500 => Remedy::GiveUp,
            _ => Remedy::Retry,
        };
        let cause = match status.get("message").text() {
            message if message.is_empty() => format!("the server answered {code}"),
            message => format!("the server answered {code}: {message}"),
        };
        let seconds = status.get("details").get("retryAfterSeconds").number();
        Fault {
            retry_after: Duration::from_secs(seconds.unwrap_or(0)),
            ..Fault::new(remedy, cause)
        }
    }

    /// How long to wait after this many failures in a row.
    pub fn pause(&self, failures: u32) -> Duration {
        let backoff = match failures {
            0 | 1 => Duration::ZERO,
            _ => Duration::from_millis(50 << (failures - 2).min(5)),
        };
        backoff
            .mul_f64(1.0 + fastrand::f64() / 4.0)
            .max(self.retry_after.min(Duration::from_secs(60)))
    }
}

/// Makes the requests of one selection.
#[derive(Clone)]
pub struct Transport {
    pub client: Client,
    pub query: Query,
    pub timing: Timing,
}

impl Transport {
    /// One page of a consistent list. `token` is empty for the first.
    pub async fn page(&self, token: &str, accept: &str) -> Result<Bytes, Fault> {
        let url = self.query.url(&[("limit", PAGE_SIZE), ("continue", token)]);
        let patience = self.timing.stream + self.timing.grace;
        let mut body = Limited::new(
            self.get("list", &url, accept, patience).await?,
            MAX_PAGE_BYTES,
        );
        let mut page = Vec::new();
        let stalled = |_| Fault::retry("a list stalled");
        while let Some(frame) = timeout(patience, body.frame()).await.map_err(stalled)? {
            let frame = frame.map_err(|error| Fault::retry(format!("a list was cut: {error}")))?;
            page.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        Ok(page.into())
    }

    /// Opens a stream of the changes after `version`.
    pub async fn watch(&self, version: u64) -> Result<Stream, Fault> {
        let url = self.query.url(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &version.to_string()),
            ("timeoutSeconds", &self.timing.stream.as_secs().to_string()),
        ]);
        let asked = Instant::now();
        let body = self
            .get("watch", &url, WHOLE_OBJECTS, self.timing.grace)
            .await?;
        let (sender, arrivals) = mpsc::channel(READ_AHEAD);
        let reader = Task::spawn(read(body, asked, self.timing, sender));
        Ok(Stream { arrivals, reader })
    }

    async fn get(
        &self,
        verb: &'static str,
        url: &str,
        accept: &str,
        patience: Duration,
    ) -> Result<Body, Fault> {
        let request = http::Request::get(url)
            .header(http::header::ACCEPT, accept)
            .body(Vec::new());
        let request = request.map_err(|error| Fault::new(Remedy::GiveUp, error))?;
        let attempt = async {
            let response = self
                .client
                .send_once(verb, request)
                .await
                .map_err(Fault::retry)?;
            let (head, body) = response.into_parts();
            if head.status.is_success() {
                return Ok(body);
            }
            let status = Limited::new(body, MAX_ERROR_BYTES).collect().await;
            let status = status.map(|body| body.to_bytes()).unwrap_or_default();
            let mut fault = Fault::refused(head.status.as_u16().into(), Raw(&status));
            let header = head.headers.get(http::header::RETRY_AFTER);
            if let Some(seconds) = header.and_then(|value| Raw(value.as_bytes()).number()) {
                fault.retry_after = Duration::from_secs(seconds);
            }
            Err(fault)
        };
        let unanswered = |_| Fault::retry(format!("no reply to a {verb} in {patience:?}"));
        timeout(patience, attempt).await.map_err(unanswered)?
    }
}

/// A page of a list.
pub struct Page<'a> {
    pub version: u64,
    /// The token for the next page; empty on the last.
    pub next: String,
    pub items: Raw<'a>,
}

impl<'a> Page<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Fault> {
        let list = Document::parse(bytes).filter(|list| !list.get("items").0.is_empty());
        let list = list.ok_or_else(Fault::unreadable)?;
        let unversioned =
            || Fault::new(Remedy::GiveUp, "its lists have no numeric resource version");
        Ok(Page {
            version: list.version().ok_or_else(unversioned)?,
            next: list.section("metadata").get("continue").text().into_owned(),
            items: list.get("items"),
        })
    }
}

/// An open watch. A task of its own reads it, so that handling one event delays no other's stamp.
pub struct Stream {
    arrivals: mpsc::Receiver<Result<Arrival, Fault>>,
    reader: Task<()>,
}

pub enum Arrival {
    /// One or more whole lines, and when their last byte came.
    Lines(Instant, Bytes),
    /// The server ended the stream when it was asked to.
    End(Instant),
}

impl Stream {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<Arrival, Fault> {
        let arrival = self.arrivals.recv().await;
        arrival.unwrap_or_else(|| Err(Fault::retry("the stream is closed")))
    }

    pub fn is_drained(&self) -> bool {
        self.arrivals.is_empty()
    }

    /// Lets arrivals pile up. It returns early if the stream ends, as its renewal must not wait.
    pub async fn gather(&mut self, until: Instant) {
        if !self.reader.0.is_finished() {
            _ = timeout_at(until, &mut self.reader.0).await;
        }
    }
}

async fn read(
    mut body: Body,
    asked: Instant,
    timing: Timing,
    arrivals: mpsc::Sender<Result<Arrival, Fault>>,
) {
    let due = Instant::now() + timing.stream;
    let mut heard = asked;
    let mut partial = Vec::new();
    let last = loop {
        let frame = timeout_at(due.max(Instant::now()) + timing.grace, body.frame()).await;
        let at = Instant::now();
        // A stream that breaks inside a line has been withholding that line.
        let broken = |cause| Fault::retry(cause).since(if partial.is_empty() { at } else { heard });
        let mut chunk = match frame {
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(None) if partial.is_empty() && at >= asked + timing.stream.mul_f64(0.9) => {
                break Ok(Arrival::End(at));
            }
            Ok(None) => break Err(broken("the server closed the stream early".to_owned())),
            Ok(Some(Err(error))) => break Err(broken(format!("the connection was cut: {error}"))),
            Err(_) => break Err(Fault::retry("the stream stalled").since(heard)),
        };
        heard = at;
        if let Some(end) = memchr::memrchr(b'\n', &chunk) {
            let mut lines = chunk.split_to(end + 1);
            if !partial.is_empty() {
                partial.extend_from_slice(&lines);
                lines = std::mem::take(&mut partial).into();
            }
            if arrivals.send(Ok(Arrival::Lines(at, lines))).await.is_err() {
                return;
            }
        }
        partial.extend_from_slice(&chunk);
        if partial.len() > MAX_LINE_BYTES {
            break Err(Fault::new(
                Remedy::GiveUp,
                "an event is over the limit of 64 MiB",
            ));
        }
    };
    arrivals.send(last).await.ok();
}

/// The lines of an `Arrival`.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', bytes)
        .map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end])
        .filter(|line| !line.trim_ascii().is_empty())
}

/// A task on the watcher's thread that ends when it is dropped.
pub struct Task<T>(pub JoinHandle<T>);

impl<T: 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = T> + 'static) -> Self {
        Task(tokio::task::spawn_local(work))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
