//! Finds out how far a watch must get to have delivered all that the server has committed.

use tokio::time::{Instant, sleep, timeout};

use super::json::Document;
use super::transport::{Arrival, Fault, Page, Remedy, Transport, lines};
use crate::cluster::METADATA_LIST;

/// A server that was slow to open a stream is given this many times as long to start its backlog.
const SLOWNESS: u32 = 4;

/// The selection as a consistent list found it.
#[derive(Clone, Copy, Default)]
pub struct Goal {
    /// The list's version. Every kind's writes raise it, so a quiet stream may never get there.
    listed: u64,
    /// The latest change known to lie in the selection.
    newest: u64,
    objects: usize,
}

impl Goal {
    /// Streams are ordered: past `newest` only removals can be missing, and the count shows those.
    pub fn is_met(&self, version: u64, objects: usize) -> bool {
        version >= self.listed || (version >= self.newest && objects == self.objects)
    }
}

/// The goal for a watch that has delivered everything up to `delivered`.
pub async fn audit(transport: Transport, delivered: u64) -> Result<Goal, Fault> {
    let started = Instant::now();
    let mut failures = 0;
    loop {
        let fault = match attempt(&transport, delivered).await {
            Err(fault) if fault.remedy == Remedy::Retry => fault,
            outcome => return outcome,
        };
        if started.elapsed() > transport.timing.give_up {
            return Err(Fault::new(Remedy::GiveUp, fault.cause));
        }
        failures += 1;
        transport.client.count_retry();
        sleep(fault.pause(failures)).await;
    }
}

async fn attempt(transport: &Transport, delivered: u64) -> Result<Goal, Fault> {
    let mut goal = list(transport).await?;
    goal.newest = goal.newest.max(delivered);
    if goal.newest < goal.listed {
        replay(transport, &mut goal).await?;
    }
    Ok(goal)
}

async fn list(transport: &Transport) -> Result<Goal, Fault> {
    let mut goal = Goal::default();
    let mut token = String::new();
    loop {
        let bytes = transport.page(&token, METADATA_LIST).await?;
        let page = Page::parse(&bytes)?;
        for item in page.items.items() {
            let version = item.get("metadata").get("resourceVersion").number();
            goal.newest = goal.newest.max(version.ok_or_else(Fault::unreadable)?);
            goal.objects += 1;
        }
        if page.next.is_empty() {
            return Ok(Goal {
                listed: page.version,
                ..goal
            });
        }
        token = page.next;
    }
}

/// An object that came and went leaves no trace in a list, but a second stream replays it.
async fn replay(transport: &Transport, goal: &mut Goal) -> Result<(), Fault> {
    let asked = Instant::now();
    let mut stream = transport.watch(goal.newest).await?;
    let wait = transport.timing.replay + asked.elapsed() * SLOWNESS;
    // Expired history is no fault here: an open stream outlives the history that it started from.
    while goal.newest < goal.listed
        && let Ok(Ok(Arrival::Lines(_, bytes))) = timeout(wait, stream.next()).await
    {
        let changes = lines(&bytes).filter_map(Document::parse_event);
        let changes = changes.filter(|(kind, _)| !kind.is("BOOKMARK"));
        let versions = changes.filter_map(|(_, object)| object.version());
        goal.newest = versions.fold(goal.newest, u64::max);
    }
    Ok(())
}
