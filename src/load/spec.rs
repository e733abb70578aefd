//! What a load is to send, as plain data.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method};

use super::Target;

/// One load. Its counts are those of all shards together, and the engine takes its own share.
pub struct Spec {
    pub targets: Vec<Target>,
    /// It may be empty if there are watchers.
    pub mix: Vec<Entry>,
    pub watchers: Vec<Watchers>,
    /// Without one, `concurrency` clients each await their reply.
    pub schedule: Option<Schedule>,
    /// The load ends at `count` or `duration`, whichever comes first, or when it is stopped.
    pub count: Option<u64>,
    pub duration: Option<Duration>,
    /// The most requests in flight, not counting watchers.
    pub concurrency: usize,
    /// To each target, for requests and watchers together. `None` opens as many as they need.
    pub connections: Option<usize>,
    pub protocol: Protocol,
    /// How long a request may take once it is sent, and how long past due it may wait to be sent.
    pub timeout: Duration,
    pub shard: Shard,
    /// The most threads. `None` goes by the machine's cores.
    pub threads: Option<usize>,
}

pub struct Schedule {
    /// For each request of all shards, the seconds from the start.
    pub due: Box<dyn Iterator<Item = f64> + Send>,
    /// The highest rate, which says how far ahead requests are rendered.
    pub peak: f64,
}

/// This process takes every `of`th request of each entry, and every `of`th client, connection and watcher.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub index: usize,
    pub of: usize,
}

impl Shard {
    pub const ONLY: Shard = Shard { index: 0, of: 1 };

    /// How many of `total` fall to this one.
    pub(super) fn part(self, total: usize) -> usize {
        (total + self.of - 1 - self.index) / self.of
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// HTTP/2 if the server offers it over TLS, and otherwise HTTP/1.1, as client-go does.
    Negotiated,
    Http1,
}

/// One kind of request in the mix.
pub struct Entry {
    /// An index into `Spec::targets`.
    pub target: usize,
    /// Above zero. Entries take turns in exact proportion to their weights.
    pub weight: f64,
    /// `None` if it varies. It is then rendered for each `Turn`, unless there is `at_send`.
    pub request: Option<Request>,
    pub reading: Reading,
    pub at_send: Option<AtSend>,
    pub on_success: Option<OnSuccess>,
}

/// Makes a request when it is due, on one of the load's threads. With `None` the turn is skipped.
pub type AtSend = Arc<dyn Fn() -> Option<Request> + Send + Sync>;
/// Is given each request that succeeded and the uid in its reply, on one of the load's threads.
pub type OnSuccess = Arc<dyn Fn(&Request, &str) + Send + Sync>;

impl Entry {
    pub(super) fn is_rendered(&self) -> bool {
        self.request.is_none() && self.at_send.is_none()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: Method,
    /// From the first `/`, with its query, and already percent-encoded.
    pub path: String,
    /// `Accept` chooses the encoding. These win over the target's own.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// For `Entry::on_success`. It is not sent.
    pub tag: String,
}

/// What is done with a reply, besides counting its bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Discard,
    /// A list with a `limit`, whose `continue` is followed. Each page counts as a request.
    Pages,
    /// A watch with `sendInitialEvents`, which is closed at the bookmark that ends them.
    InitialEvents,
    /// A write that the load's watchers should see, so that its delay to each is measured.
    WatchedWrite,
}

/// Watches that stay open for the whole load.
pub struct Watchers {
    /// An index into `Spec::targets`.
    pub target: usize,
    pub count: usize,
    /// With `watch=true` and any selectors. The engine adds `resourceVersion` and asks for bookmarks.
    pub request: Request,
    /// Where they start, from a list. With `None` each first receives every object.
    pub resource_version: Option<u64>,
}

/// A request's place in the load. It is the same however many shards there are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    /// An index into `Spec::mix`.
    pub entry: usize,
    /// Among all requests, from 0.
    pub index: u64,
    /// Among the requests of its entry, from 0.
    pub index_in_entry: u64,
}
