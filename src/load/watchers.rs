//! A watch that stays open for the whole load, and is opened again when it ends.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep_until, timeout};

use super::connection::{Body, Failure};
use super::exchange::{Excerpt, timed_out};
use super::http2::Head;
use super::pool::{Lease, Stage};
use super::wire::{ChangeId, Encoding, Event, Framer, Object};
use super::worker::Worker;
use super::{Outcome, lock};

/// The least time between two attempts of one watcher. As much again is added at random.
const REOPEN_AFTER: Duration = Duration::from_millis(500);

pub struct Watcher {
    worker: Rc<Worker>,
    group: usize,
    /// The latest resource version that it has seen.
    seen: Option<u64>,
    /// The server no longer has the history from `seen`, so the next watch begins with every object.
    is_too_old: bool,
}

impl Watcher {
    pub fn new(worker: Rc<Worker>, group: usize) -> Watcher {
        let seen = worker.shared.watchers[group].resource_version;
        Watcher {
            worker,
            group,
            seen,
            is_too_old: false,
        }
    }

    /// Never returns. `first_attempt` is dropped once that has been answered.
    pub async fn run(mut self, first_attempt: OwnedSemaphorePermit) {
        let (worker, mut first_attempt) = (self.worker.clone(), Some(first_attempt));
        loop {
            let asked = Instant::now();
            let opened = Box::pin(self.open(&worker)).await;
            let (outcome, example) = match &opened {
                Ok(_) => (Outcome::Status(200), None),
                Err(failure) => (
                    failure.outcome,
                    Some(failure.cause.clone()).filter(|cause| !cause.is_empty()),
                ),
            };
            lock(&worker.ledger).tally.watchers[self.group]
                .opened
                .record(outcome, asked.elapsed(), 0, example);
            first_attempt.take();
            if let Ok((body, encoding, _lease)) = opened {
                self.follow(body, encoding).await;
                lock(&worker.ledger).tally.watchers[self.group].ended += 1;
            }
            sleep_until((asked + REOPEN_AFTER.mul_f64(1.0 + fastrand::f64())).into()).await;
        }
    }

    async fn open<'a>(
        &mut self,
        worker: &'a Worker,
    ) -> Result<(Body, Encoding, Lease<'a>), Failure> {
        let watchers = &worker.shared.watchers[self.group];
        let pool = &worker.pools[watchers.target];
        let mut request = watchers.request.with_query("allowWatchBookmarks=true");
        if let Some(version) = self.seen.filter(|_| !self.is_too_old) {
            request = request.with_query(&format!("resourceVersion={version}"));
        }
        let (request, stage) = (pool.access().address(&request)?, Cell::new(Stage::Queued));
        let attempt = async {
            let (Head { status, encoding }, mut body, lease) =
                pool.send(&request, false, &stage).await?;
            if status == 200 {
                return Ok((body, encoding, lease));
            }
            worker.note_status(watchers.target, status);
            self.is_too_old |= status == 410;
            let message = Object(
                encoding,
                &Excerpt::of_refusal(&mut body, &mut 0).await?.head,
            )
            .message();
            Err(Failure::new(
                Outcome::Status(status),
                message.unwrap_or_default(),
            ))
        };
        let limit = worker.shared.timeout;
        timeout(limit, attempt)
            .await
            .unwrap_or_else(|_| Err(timed_out(stage.get(), limit)))
    }

    async fn follow(&mut self, mut body: Body, encoding: Encoding) {
        let (mut framer, already_seen) = (Framer::new(encoding), self.seen);
        while let Ok(Some(chunk)) = body.next().await {
            let (at, mut events) = (Instant::now(), 0);
            let read = framer.push(&chunk, |event| {
                events += u64::from(self.handle(&event, at, already_seen))
            });
            let watchers = &mut lock(&self.worker.ledger).tally.watchers[self.group];
            watchers.events += events;
            watchers.bytes += chunk.len() as u64;
            if read.is_err() {
                return;
            }
        }
    }

    /// Says whether the event tells of an object.
    fn handle(&mut self, event: &Event, at: Instant, already_seen: Option<u64>) -> bool {
        if event.kind == b"ERROR" {
            self.is_too_old |= event.object.code() == Some(410);
            return false;
        }
        let is_change = event.kind != b"BOOKMARK";
        if let Some((uid, version)) = event.object.identity() {
            (self.seen, self.is_too_old) = (self.seen.max(Some(version)), false);
            if is_change && Some(version) > already_seen {
                let mut deliveries = lock(&self.worker.shared.deliveries);
                deliveries.arrived(self.group, ChangeId::new(uid, Some(version)), at);
                if event.kind == b"DELETED" {
                    deliveries.arrived(self.group, ChangeId::new(uid, None), at);
                }
            }
        }
        is_change
    }
}
