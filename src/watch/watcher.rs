//! The thread that all watches run on, apart from whatever could delay their stamps.

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;

use futures::FutureExt;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::LocalSet;
use tokio::time::Instant;

use super::follower::Follower;
use super::transport::{Task, Timing, Transport};
use super::{Event, EventType, Query};
use crate::cluster::{self, Client};

/// Why a watcher did not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the thread for watches: {0}")]
    Thread(#[from] std::io::Error),
    #[error("cannot make a client for watches: {0}")]
    Client(#[from] Box<cluster::Error>),
}

enum Command {
    Start(usize, Box<Query>),
    CatchUp(usize),
    BatchUntil(Instant),
}

/// Runs watches until it is dropped.
pub struct Watcher {
    commands: UnboundedSender<Command>,
}

impl Watcher {
    /// Also gives the one queue on which all watches report, each in its own order.
    pub fn new(client: &Client) -> Result<(Watcher, UnboundedReceiver<Vec<Event>>), Error> {
        Self::with_timing(client, Timing::default())
    }

    pub(super) fn with_timing(
        client: &Client,
        timing: Timing,
    ) -> Result<(Watcher, UnboundedReceiver<Vec<Event>>), Error> {
        let (commands, inbox) = unbounded_channel();
        let (queue, events) = unbounded_channel();
        let (report, started) = std::sync::mpsc::channel();
        let client = client.clone();
        std::thread::Builder::new()
            .name("watch".to_owned())
            .spawn(move || match prepare(&client) {
                Ok((runtime, client)) => {
                    report.send(Ok(())).ok();
                    LocalSet::new().block_on(&runtime, serve(client, timing, inbox, queue));
                }
                Err(error) => drop(report.send(Err(error))),
            })?;
        started.recv().map_err(std::io::Error::other)??;
        Ok((Watcher { commands }, events))
    }

    /// Starts a watch whose events carry the number `watch`, in place of any that had it.
    pub fn start(&self, watch: usize, query: Query) {
        self.commands
            .send(Command::Start(watch, Box::new(query)))
            .ok();
    }

    /// Asks for one `CaughtUp`, which follows every change that the server has committed by now.
    pub fn catch_up(&self, watch: usize) {
        self.commands.send(Command::CatchUp(watch)).ok();
    }

    /// Nothing waits for an event before `until`, so they may come in batches. Each is still
    /// stamped as it arrives.
    pub fn batch_until(&self, until: Instant) {
        self.commands.send(Command::BatchUntil(until)).ok();
    }
}

fn prepare(client: &Client) -> Result<(tokio::runtime::Runtime, Client), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let client = runtime.block_on(async { client.fork().map_err(Box::new) })?;
    Ok((runtime, client))
}

async fn serve(
    client: Client,
    timing: Timing,
    mut commands: UnboundedReceiver<Command>,
    queue: UnboundedSender<Vec<Event>>,
) {
    let mut followers = HashMap::new();
    let batch_until = Rc::new(Cell::new(Instant::now()));
    while let Some(command) = commands.recv().await {
        match command {
            Command::Start(watch, query) => {
                let (calls, inbox) = unbounded_channel();
                let transport = Transport {
                    client: client.clone(),
                    query: *query,
                    timing,
                };
                let follower =
                    Follower::new(watch, transport, inbox, queue.clone(), batch_until.clone());
                let queue = queue.clone();
                let task = Task::spawn(async move {
                    // A watch that fell silent would let a `hold` pass.
                    if AssertUnwindSafe(follower.run())
                        .catch_unwind()
                        .await
                        .is_err()
                    {
                        announce(
                            &queue,
                            watch,
                            EventType::Failed("a watch crashed".to_owned()),
                        );
                    }
                });
                followers.insert(watch, (calls, task));
            }
            Command::BatchUntil(until) => batch_until.set(until),
            Command::CatchUp(watch) => {
                if followers
                    .get(&watch)
                    .is_none_or(|(calls, _)| calls.send(()).is_err())
                {
                    announce(&queue, watch, EventType::CaughtUp);
                }
            }
        }
    }
}

fn announce(queue: &UnboundedSender<Vec<Event>>, watch: usize, change: EventType) {
    queue
        .send(vec![Event {
            watch,
            at: Instant::now(),
            late: false,
            change,
        }])
        .ok();
}
