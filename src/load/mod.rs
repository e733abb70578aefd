//! The request engine: sends a mix of requests on threads of its own, and tallies the replies.
//!
//! A `Spec` goes in and a `Tally` comes out. `turns` says what is due when, each `worker` thread
//! sends its part as an `exchange` on a `pool` of connections, and `wire` reads the little of a
//! reply that matters. `watchers` stand open, and `deliveries` times writes on their way to them.

mod alarm;
mod connection;
mod deliveries;
mod engine;
mod exchange;
mod histogram;
mod http2;
mod layout;
mod pool;
mod spec;
mod tally;
mod target;
#[cfg(test)]
mod tests;
mod turns;
mod watchers;
mod wire;
mod worker;

pub use engine::Engine;
pub use histogram::Histogram;
pub use spec::{Entry, Protocol, Reading, Request, Schedule, Shard, Spec, Turn, Watchers};
pub use tally::{Outcome, OwnLimit, Series, Tally, WatchTally};
pub use target::{Target, Trust};

use crate::cluster::lock;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`url` must be an address that starts with `http://` or `https://`")]
    NotHttp,
    #[error("the certificate authority is not PEM")]
    Authority,
    #[error("cannot set up a client for the load: {0}")]
    Client(String),
    #[error(transparent)]
    Cluster(#[from] crate::cluster::Error),
    #[error(
        "`connections` is too low: one carries {streams} at a time here, and each watcher takes a place for good; raise it, or leave it out"
    )]
    TooFewConnections { streams: usize },
    #[error("cannot start a thread for the load: {0}")]
    Thread(#[source] std::io::Error),
    #[error("a thread of the load crashed, so its figures are incomplete")]
    Panicked,
}
