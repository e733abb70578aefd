//! A `load` that is shared out. Every shard opens its connections before any starts to send.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;

use super::Link;
use super::coordinator::PendingOrders;
use super::order::{Answer, Order, Report, Task};
use super::share::Start;
use crate::cluster::{Client, Session};
use crate::load::{Shard, Tally};
use crate::plan::Step;
use crate::plan::load::Load;
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::pace::Share;
use crate::run::steps::{Destinations, OnDrop, Sender};

/// Time for the order to start to reach every shard, so that none begins late.
const NOTICE: Duration = Duration::from_millis(500);
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// The latest tally of each other shard, by its link.
pub type Tallies = Rc<RefCell<HashMap<usize, Tally>>>;

/// Shard 0's hold on the others' parts. They are cancelled if it is dropped.
pub struct SharedLoad<'a> {
    orders: PendingOrders<'a>,
    shards: usize,
    tallies: Tallies,
}

impl Run<'_> {
    /// `None` if this process is to send all of it.
    pub fn order_load<'s>(
        &'s self,
        step: &'s Step,
        load: &'s Load,
        destinations: &Destinations,
    ) -> Option<SharedLoad<'s>> {
        let most = load
            .count
            .into_iter()
            .chain(load.connections.map(|count| count as u64))
            .min();
        let split = self.split(step, &load.pace, most.unwrap_or(u64::MAX))?;
        let order = |index| Order {
            step: step.id,
            path: step.origin.path.clone(),
            share: Share {
                index,
                shards: split.shards,
            },
            task: Task::Load(destinations.clone()),
            watched: vec![],
        };
        let orders = split
            .coordinator
            .prepare((1..split.shards).map(order).collect());
        Some(SharedLoad {
            tallies: orders.tallies(),
            shards: split.shards,
            orders,
        })
    }
}

impl SharedLoad<'_> {
    /// With shard 0.
    pub fn shards(&self) -> usize {
        self.shards
    }

    pub fn tallies(&self) -> Tallies {
        self.tallies.clone()
    }

    pub async fn start_when_ready(&self, session: &Session) -> Result<Start, Stop> {
        self.orders.answers(session).await?;
        Ok(self.orders.start(NOTICE).await)
    }

    /// Lets what is in flight end, and sends no more.
    pub fn stop(&self) {
        self.orders.stop();
    }

    pub async fn done(&self, session: &Session) -> Result<(), Stop> {
        self.orders.done(session).await.map(drop)
    }
}

/// Another shard's part.
pub(super) struct Part<'a> {
    pub link: &'a Link,
    pub id: u64,
    pub client: &'a Client,
    pub session: &'a Session,
    pub stop: Rc<Notify>,
}

impl Part<'_> {
    pub async fn send(
        &self,
        load: &Load,
        destinations: &Destinations,
        Share { index, shards }: Share,
        start: oneshot::Receiver<Start>,
    ) -> Result<(), Stop> {
        let shard = Shard { index, of: shards };
        let sender = Sender::open(load, destinations, self.client, self.session, shard).await?;
        self.link.send(&Report::Answer(self.id, Answer::Ready));
        let start = start.await.map_err(Stop::broken)?;
        let report = || {
            self.link
                .send(&Report::Tally(self.id, sender.engine.tally()))
        };
        let _last_report = OnDrop(report);
        let keep_reporting = async {
            loop {
                tokio::select! {
                    () = self.stop.notified() => sender.engine.stop(),
                    () = async { tokio::join!(sleep(REPORT_EVERY), self.link.flushed()); } => report(),
                }
            }
        };
        let creating = |prepared: &mut _, due| self.session.mark_due(prepared, start.seconds + due);
        tokio::select! {
            biased;
            done = sender.run(start.here, creating) => done,
            never = keep_reporting => never,
        }
    }
}
