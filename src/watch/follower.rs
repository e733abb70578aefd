//! The state machine of one watch: list, stream, and recover from whatever breaks either.

use std::cell::Cell;
use std::collections::HashSet;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, sleep_until};

use super::audit::{Goal, audit};
use super::ledger::Ledger;
use super::transport::{
    Arrival, Fault, Page, Remedy, Stream, Task, Transport, WHOLE_OBJECTS, lines,
};
use super::{Event, EventType};

/// A long list or a batch gives way this often, so that other watches' stamps wait for under a millisecond.
const ITEMS_PER_TURN: usize = 32;
/// How long events gather while nothing waits for them. Waking up costs more than an event does.
const BATCH: Duration = Duration::from_millis(100);
/// Under steady load a stream is never quiet, so a backlog also ends after this many settle times.
const MAX_SETTLES: u32 = 10;
/// A stream that lasted this long counts as a success, however it ended.
const STEADY: Duration = Duration::from_secs(2);
/// A starting API server can answer 404 for a moment. Objects are given up only if it insists.
const REFUSALS_BEFORE_EMPTY: u32 = 7;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Listing,
    /// Changes have been unseen since this instant, at which a list or a stream ended.
    Streaming(Instant),
    /// The kind is not served, so it has no objects. Lists go on until it is back.
    Unserved,
}

/// The `catch_up` calls that one audit will answer.
struct CatchUp {
    calls: usize,
    stage: Stage,
}

enum Stage {
    Auditing(Task<Result<Goal, Fault>>),
    Awaiting {
        goal: Goal,
        since: Instant,
        reconnected: bool,
    },
}

pub struct Follower {
    transport: Transport,
    ledger: Ledger,
    state: State,
    calls: UnboundedReceiver<()>,
    catch_up: Option<CatchUp>,
    batch_until: Rc<Cell<Instant>>,
    /// Calls that the next list will answer.
    owed: usize,
    /// A list has been completed.
    synced: bool,
    /// `Relisting` has been reported, and `Listed` not yet.
    relisting: bool,
    blind: bool,
    events_lost: bool,
    failures: u32,
    down_since: Option<Instant>,
}

impl Follower {
    pub fn new(
        watch: usize,
        transport: Transport,
        calls: UnboundedReceiver<()>,
        queue: UnboundedSender<Vec<Event>>,
        batch_until: Rc<Cell<Instant>>,
    ) -> Self {
        Follower {
            ledger: Ledger::new(watch, transport.clone(), queue),
            transport,
            state: State::Listing,
            calls,
            catch_up: None,
            batch_until,
            owed: 0,
            synced: false,
            relisting: false,
            blind: false,
            events_lost: false,
            failures: 0,
            down_since: None,
        }
    }

    pub async fn run(mut self) {
        self.ledger.learn_kind().await;
        let cause = loop {
            let streaming = matches!(self.state, State::Streaming(_));
            let (began, version) = (Instant::now(), self.ledger.version);
            let outcome = match self.state {
                State::Listing | State::Unserved => self.list().await,
                State::Streaming(since) => self.stream(since).await,
            };
            self.ledger.flush();
            // A stream that breaks at once must not reset the backoff. One that brought news does:
            // a busy server drops its watchers often, and each pause would add to our stamps.
            let was_steady = !self.blind && (outcome.is_ok() || began.elapsed() > STEADY);
            if streaming && (was_steady || self.ledger.version > version) {
                (self.failures, self.down_since) = (0, None);
            }
            if let Err(fault) = outcome
                && let Err(cause) = self.recover(fault).await
            {
                break cause;
            }
        };
        let resource = self.transport.query.kind.resource();
        self.ledger.announce(EventType::Failed(format!(
            "cannot watch `{resource}`: {cause}"
        )));
        self.take_calls();
        self.answer_owed();
        while self.calls.recv().await.is_some() {
            self.ledger.announce(EventType::CaughtUp);
        }
    }

    async fn list(&mut self) -> Result<(), Fault> {
        self.take_calls();
        let mut listed = HashSet::new();
        let mut token = String::new();
        let version = loop {
            let bytes = self.transport.page(&token, WHOLE_OBJECTS).await?;
            let at = Instant::now();
            let page = Page::parse(&bytes)?;
            self.open_list();
            for item in page.items.items() {
                listed.insert(self.ledger.item(at, item.0).await?);
                if listed.len() % ITEMS_PER_TURN == 0 {
                    self.ledger.flush();
                    tokio::task::yield_now().await;
                }
            }
            if page.next.is_empty() {
                break page.version;
            }
            token = page.next;
        };
        self.ledger.close_list(&listed, version);
        self.end_list(State::Streaming(Instant::now()));
        Ok(())
    }

    fn open_list(&mut self) {
        if !std::mem::replace(&mut self.relisting, true) {
            self.ledger.late = self.synced;
            self.ledger.announce(EventType::Relisting);
        }
    }

    fn end_list(&mut self, next: State) {
        self.state = next;
        self.synced = true;
        self.relisting = false;
        self.events_lost = self.blind;
        self.resume();
        self.answer_owed();
    }

    /// Follows one stream to its end.
    async fn stream(&mut self, since: Instant) -> Result<(), Fault> {
        let timing = self.transport.timing;
        let opened = self.transport.watch(self.ledger.version).await;
        let mut stream = opened.map_err(|fault| fault.since(since))?;
        let opened = Instant::now();
        if opened > since + timing.lag {
            self.go_blind(since, "the stream was slow to open");
        }
        let mut heard = opened;
        loop {
            self.check_goal();
            let deadline = match &self.catch_up {
                _ if self.blind => {
                    Some((heard + timing.settle).min(opened + timing.settle * MAX_SETTLES))
                }
                Some(CatchUp {
                    stage: Stage::Awaiting { since, .. },
                    ..
                }) => Some(heard.max(*since) + timing.lag),
                _ => None,
            };
            tokio::select! {
                biased;
                Some(()) = self.calls.recv(), if self.catch_up.is_none() => self.start_audit(),
                goal = audited(&mut self.catch_up) => self.await_goal(goal)?,
                arrival = stream.next() => match arrival? {
                    Arrival::Lines(at, bytes) => {
                        if self.blind && deadline.is_some_and(|deadline| at > deadline) {
                            self.resume();
                        }
                        heard = at;
                        for line in lines(&bytes) {
                            self.ledger.event(at, line).await.map_err(|fault| fault.since(at))?;
                        }
                        self.hand_over(&mut stream).await;
                    }
                    Arrival::End(at) => {
                        self.resume();
                        self.state = State::Streaming(at);
                        return Ok(());
                    }
                },
                () = reached(deadline) => match self.blind {
                    true => self.resume(),
                    false => return Err(self.fell_behind().since(heard)),
                },
            }
        }
    }

    /// Reports what has been read: at once, or while nothing waits for it, in batches.
    async fn hand_over(&mut self, stream: &mut Stream) {
        let (now, until) = (Instant::now(), self.batch_until.get());
        if now >= until || self.blind || self.catch_up.is_some() {
            self.ledger.flush();
        } else if stream.is_drained() {
            self.ledger.flush();
            stream.gather(until.min(now + BATCH)).await;
        } else if self.ledger.unreported() >= ITEMS_PER_TURN {
            self.ledger.flush();
            tokio::task::yield_now().await;
        }
    }

    /// Waits as the fault demands, and picks the next state. `Err` ends the watch.
    async fn recover(&mut self, fault: Fault) -> Result<(), String> {
        let kind = &self.transport.query.kind.plural;
        tracing::debug!(kind, cause = fault.cause, "watch interrupted");
        let give_up = self.transport.timing.give_up;
        let down_for = self.down_since.get_or_insert_with(Instant::now).elapsed();
        self.failures = self.failures.saturating_add(1);
        let streaming = matches!(self.state, State::Streaming(_));
        let believable =
            (self.synced && self.ledger.objects() == 0) || self.failures >= REFUSALS_BEFORE_EMPTY;
        match fault.remedy {
            Remedy::GiveUp => return Err(fault.cause),
            Remedy::AwaitKind if !streaming && believable => self.become_unserved(),
            _ if down_for > give_up => {
                return Err(format!("down for over {give_up:?}: {}", fault.cause));
            }
            remedy => {
                self.go_blind(fault.since, &fault.cause);
                if remedy != Remedy::Retry || !streaming {
                    self.state = State::Listing;
                }
            }
        }
        self.transport.client.count_retry();
        let pause = sleep(fault.pause(self.failures));
        tokio::select! {
            () = pause => {}
            Some(()) = self.calls.recv(), if self.state == State::Unserved => self.owed += 1,
        }
        Ok(())
    }

    fn become_unserved(&mut self) {
        self.down_since = None;
        if self.state != State::Unserved || self.relisting {
            self.open_list();
            self.ledger.close_list(&HashSet::new(), self.ledger.version);
        }
        self.end_list(State::Unserved);
    }

    fn go_blind(&mut self, since: Instant, cause: &str) {
        if self.synced && !self.blind {
            self.blind = true;
            self.ledger.announce(EventType::Blind {
                since,
                cause: cause.to_owned(),
            });
            self.ledger.late = true;
        }
    }

    fn resume(&mut self) {
        self.ledger.late = false;
        let events_lost = std::mem::take(&mut self.events_lost);
        if std::mem::take(&mut self.blind) {
            self.ledger.announce(EventType::Resumed { events_lost });
            if !events_lost {
                self.down_since = None;
            }
        }
    }

    /// Hands every open call to the next list, which is as consistent as an audit.
    fn take_calls(&mut self) {
        self.owed += self.catch_up.take().map_or(0, |catch_up| catch_up.calls) + self.new_calls();
    }

    fn new_calls(&mut self) -> usize {
        std::iter::from_fn(|| self.calls.try_recv().ok()).count()
    }

    fn answer_owed(&mut self) {
        for _ in 0..std::mem::take(&mut self.owed) {
            self.ledger.announce(EventType::CaughtUp);
        }
    }

    fn start_audit(&mut self) {
        let task = Task::spawn(audit(self.transport.clone(), self.ledger.version));
        self.catch_up = Some(CatchUp {
            calls: 1 + self.new_calls(),
            stage: Stage::Auditing(task),
        });
    }

    fn await_goal(&mut self, goal: Result<Goal, Fault>) -> Result<(), Fault> {
        let goal = goal.inspect_err(|_| self.take_calls())?;
        if let Some(catch_up) = &mut self.catch_up {
            catch_up.stage = Stage::Awaiting {
                goal,
                since: Instant::now(),
                reconnected: false,
            };
        }
        Ok(())
    }

    fn check_goal(&mut self) {
        if let Some(CatchUp {
            calls,
            stage: Stage::Awaiting { goal, .. },
        }) = self.catch_up
            && !self.blind
            && goal.is_met(self.ledger.version, self.ledger.objects())
        {
            self.catch_up = None;
            self.owed += calls;
            self.answer_owed();
        }
    }

    /// A new stream loses no event, so it is tried before a list.
    fn fell_behind(&mut self) -> Fault {
        let tried = match &mut self.catch_up {
            Some(CatchUp {
                stage: Stage::Awaiting { reconnected, .. },
                ..
            }) => std::mem::replace(reconnected, true),
            _ => false,
        };
        let remedy = if tried { Remedy::Relist } else { Remedy::Retry };
        Fault::new(remedy, "the stream withheld a change")
    }
}

async fn audited(catch_up: &mut Option<CatchUp>) -> Result<Goal, Fault> {
    match catch_up {
        Some(CatchUp {
            stage: Stage::Auditing(task),
            ..
        }) => (&mut task.0)
            .await
            .unwrap_or_else(|error| Err(Fault::new(Remedy::GiveUp, error))),
        _ => pending().await,
    }
}

async fn reached(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
