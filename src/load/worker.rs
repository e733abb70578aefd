//! One of a load's threads: it opens its connections and watchers, then sends turns as they come due.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{Notify, Semaphore, oneshot, watch};
use tokio::task::{coop::consume_budget, spawn_local};
use tokio::time::sleep;

use super::alarm::Alarm;
use super::engine::{Destination, Phase, Shared};
use super::exchange::Exchange;
use super::layout::Part;
use super::pool::Pool;
use super::tally::Ledger;
use super::target::Addressed;
use super::turns::{Next, Ticket};
use super::watchers::Watcher;
use super::{Error, Outcome, lock};

const TICK: Duration = Duration::from_millis(100);
/// A thread that is awake for this share of a tick has no time to spare.
const SATURATED: f64 = 0.85;
/// A thread that uses this share of a core over a tick shares its work with another.
const NEEDS_HELP: f64 = 0.7;
/// A paced load seldom needs all of its `concurrency`, so only this much is connected ahead.
const WARM_WHEN_PACED: usize = 16;
const WATCHERS_OPENING: u32 = 32;
const SETTLE_POLL: Duration = Duration::from_millis(5);

thread_local! {
    static ASLEEP_SINCE: Cell<Instant> = Cell::new(Instant::now());
    /// Since the last tick.
    static SLEPT: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub struct Worker {
    pub shared: Arc<Shared>,
    pub ledger: Arc<Mutex<Ledger>>,
    /// By target.
    pub pools: Vec<Rc<Pool>>,
    /// Each entry's fixed request, once it has been addressed.
    pub fixed: RefCell<Vec<Option<Rc<Addressed>>>>,
    pub start: Cell<Instant>,
    pub in_flight: Cell<usize>,
    pub has_room: Notify,
    part: RefCell<Part>,
    /// A turn that has been taken, and is not due yet.
    held: Cell<Option<Ticket>>,
}

/// The body of a thread. It drops `ready` when it can start.
pub fn run(
    shared: Arc<Shared>,
    part: Part,
    ledger: Arc<Mutex<Ledger>>,
    ready: oneshot::Sender<()>,
) {
    let built = Builder::new_current_thread()
        .enable_all()
        .on_thread_park(|| ASLEEP_SINCE.set(Instant::now()))
        .on_thread_unpark(|| SLEPT.set(SLEPT.get() + ASLEEP_SINCE.get().elapsed()))
        .build_local(LocalOptions::default());
    let runtime = match built {
        Ok(runtime) => runtime,
        Err(cause) => return shared.fail(Error::Thread(cause)),
    };
    let pool = |target: &Destination| {
        Pool::new(
            lock(&target.access).clone(),
            shared.protocol,
            part.connections,
        )
    };
    let worker = Rc::new(Worker {
        pools: shared.targets.iter().map(pool).collect(),
        fixed: RefCell::new(vec![None; shared.mix.len()]),
        start: Cell::new(Instant::now()),
        in_flight: Cell::new(0),
        has_room: Notify::new(),
        held: Cell::new(None),
        shared,
        ledger,
        part: RefCell::new(part),
    });
    let work = runtime.spawn_local(worker.clone().work(ready));
    let mut phase = worker.shared.phase.subscribe();
    runtime.block_on(async {
        tokio::select! {
            Err(panic) = async { work.await.map(|()| worker.shared.end_thread()) } => std::panic::resume_unwind(panic.into_panic()),
            _ = phase.wait_for(|phase| phase.is_over) => {}
        }
    });
    // Each request in flight is tallied as it is dropped.
    runtime.shutdown_background();
    worker.give_up_backlog();
    worker.count_connections();
}

impl Worker {
    async fn work(self: Rc<Self>, ready: oneshot::Sender<()>) {
        let alarm = match self.prepare().await {
            Ok(alarm) => alarm,
            Err(error) => return self.shared.fail(error),
        };
        self.count_connections();
        drop(ready);
        let mut phase = self.shared.phase.subscribe();
        let Ok(Some(start)) = phase
            .wait_for(|phase| phase.start.is_some())
            .await
            .map(|phase| phase.start)
        else {
            return;
        };
        self.start.set(start);
        spawn_local(self.clone().keep_house());
        let growth = spawn_local(self.clone().grow());
        if self.part.borrow().concurrency > 0 || self.shared.mix.is_empty() {
            self.dispatch(&alarm, &mut phase).await;
        }
        growth.abort();
        while self.in_flight.get() > 0 {
            self.has_room.notified().await;
        }
        self.shared.sending.fetch_sub(1, Ordering::AcqRel);
        let shared = &self.shared;
        while !shared.watchers.is_empty()
            && (shared.sending.load(Ordering::Acquire) > 0
                || !lock(&shared.deliveries).is_settled(Instant::now()))
        {
            sleep(SETTLE_POLL).await;
        }
    }

    async fn prepare(self: &Rc<Self>) -> Result<Alarm, Error> {
        let (shared, part) = (&self.shared, self.part.borrow().clone());
        let mut is_reachable = true;
        for (target, pool) in self.pools.iter().enumerate() {
            let groups = shared.watchers.iter().zip(&part.watchers);
            let watchers: usize = groups
                .filter(|(group, _)| group.target == target)
                .map(|(_, count)| count)
                .sum();
            let clients = match shared.mix.iter().any(|entry| entry.target == target) {
                true if shared.is_paced => part.concurrency.min(WARM_WHEN_PACED),
                true => part.concurrency,
                false => 0,
            };
            if watchers + clients == 0 {
                continue;
            }
            let streams = pool.warm(watchers + clients).await;
            is_reachable &= streams.is_some();
            if let Some((streams, connections)) = streams.zip(part.connections)
                && streams.saturating_mul(connections) < watchers + clients.min(1)
            {
                return Err(Error::TooFewConnections { streams });
            }
        }
        // Where each attempt may take until its deadline, they are not made a few at a time.
        let at_once = if is_reachable {
            WATCHERS_OPENING
        } else {
            u32::MAX >> 4
        };
        let opening = Arc::new(Semaphore::new(at_once as usize));
        for (group, count) in part.watchers.iter().enumerate() {
            for _ in 0..*count {
                let turn = opening
                    .clone()
                    .acquire_owned()
                    .await
                    .expect("it is never closed");
                spawn_local(Watcher::new(self.clone(), group).run(turn));
            }
        }
        drop(opening.acquire_many(at_once).await);
        Alarm::new().map_err(Error::Thread)
    }

    /// Sends each turn when it is due and there is room, until none is left.
    async fn dispatch(self: &Rc<Self>, alarm: &Alarm, phase: &mut watch::Receiver<Phase>) {
        let (shared, start) = (&self.shared, self.start.get());
        // A thread that joins later is not to blame for the backlog.
        let mut room_since = Instant::now().max(start);
        loop {
            while self.in_flight.get() >= self.part.borrow().concurrency.max(1) {
                self.has_room.notified().await;
                room_since = Instant::now();
            }
            let mut now = Instant::now();
            match shared.next_turn(start, now) {
                Next::Send(mut ticket) => {
                    if ticket.due > now {
                        let due = ticket.due;
                        self.held.set(Some(ticket));
                        let is_due = pause(alarm, Some(due), phase).await;
                        ticket = self.held.take().expect("it was just put there");
                        if !is_due {
                            return;
                        }
                        now = Instant::now();
                    }
                    if let Some(at_send) = &shared.mix[ticket.turn.entry].at_send {
                        ticket.request = at_send();
                        if ticket.request.is_none() {
                            lock(&self.ledger).tally.entries[ticket.turn.entry].skipped += 1;
                            consume_budget().await;
                            continue;
                        }
                    }
                    let place = self.note_sent(&ticket, room_since, now);
                    spawn_local(Exchange::new(self.clone(), ticket, place, now).run());
                }
                Next::Expired(ticket) => {
                    self.note_unsent(&ticket, now);
                    consume_budget().await;
                }
                Next::Unrendered(due) => {
                    // A supply that comes just before this wait is found at the next poll.
                    tokio::time::timeout(SETTLE_POLL, shared.supplied.notified())
                        .await
                        .ok();
                    lock(&self.ledger).tally.awaited_rendering +=
                        Instant::now().saturating_duration_since(due.max(now));
                }
                Next::Idle(end) => {
                    pause(alarm, end, phase).await;
                    return;
                }
                Next::Done => return,
            }
        }
    }

    /// Gives its place in the ledger.
    fn note_sent(&self, ticket: &Ticket, room_since: Instant, now: Instant) -> usize {
        let (mut ledger, start, due) = (lock(&self.ledger), self.start.get(), ticket.due);
        let tally = &mut ledger.tally;
        tally.due += 1;
        tally.sent += 1;
        tally.last_due = due - start;
        tally
            .first_and_last_sent
            .get_or_insert((now - start, Duration::ZERO))
            .1 = now - start;
        if self.shared.is_paced {
            tally.lateness.record(now - due);
            tally.own_lateness.record(now - due.max(room_since));
        }
        ledger.enter(ticket.turn.entry, due)
    }

    fn note_unsent(&self, ticket: &Ticket, now: Instant) {
        let tally = &mut lock(&self.ledger).tally;
        tally.due += 1;
        tally.last_due = tally.last_due.max(ticket.due - self.start.get());
        tally.last_done = now - self.start.get();
        tally.entries[ticket.turn.entry].record(Outcome::Unsent, now - ticket.due, 0, None);
    }

    /// After a cancellation, tallies the turns that were due and never sent.
    fn give_up_backlog(&self) {
        let Phase {
            start: Some(start),
            stopped: Some(stopped),
            ..
        } = *self.shared.phase.borrow()
        else {
            return;
        };
        self.start.set(start);
        let now = Instant::now();
        if let Some(ticket) = self.held.take().filter(|ticket| ticket.due < stopped) {
            self.note_unsent(&ticket, now);
        }
        let next = || lock(&self.shared.turns).next(start, now, false);
        while let Next::Expired(ticket) = next() {
            self.note_unsent(&ticket, now);
        }
    }

    /// Hands half of its work to a new thread whenever it needs most of a core.
    async fn grow(self: Rc<Self>) {
        let used = || {
            clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
        };
        let spare = &self.shared.spare_threads;
        while spare.load(Ordering::Acquire) > 0 {
            let (since, before) = (Instant::now(), used());
            sleep(TICK).await;
            let mut kept = self.part.borrow().clone();
            if used().saturating_sub(before) > since.elapsed().mul_f64(NEEDS_HELP)
                && let Some(given) = kept.split()
                && spare
                    .try_update(Ordering::AcqRel, Ordering::Acquire, |left| {
                        left.checked_sub(1)
                    })
                    .is_ok()
            {
                if let Some(connections) = kept.connections {
                    self.pools.iter().for_each(|pool| pool.shrink(connections));
                }
                self.part.replace(kept);
                drop(self.shared.start_thread(given));
            }
        }
    }

    /// Notes how busy the thread is, and takes up new credentials.
    async fn keep_house(self: Rc<Self>) {
        let mut last = Instant::now();
        SLEPT.take();
        for tick in 1u64.. {
            sleep(TICK).await;
            let elapsed = std::mem::replace(&mut last, Instant::now()).elapsed();
            if SLEPT.take() < elapsed.mul_f64(1.0 - SATURATED) {
                lock(&self.ledger).tally.saturated += elapsed;
            }
            self.count_connections();
            for (pool, target) in self.pools.iter().zip(&self.shared.targets) {
                if pool.refresh(lock(&target.access).clone()) {
                    self.fixed.borrow_mut().fill(None);
                }
            }
            if tick % 10 == 0 {
                lock(&self.shared.deliveries).expire(self.shared.timeout);
            }
        }
    }

    fn count_connections(&self) {
        lock(&self.ledger).tally.connections_opened =
            self.pools.iter().map(|pool| pool.opened.get()).sum();
    }
}

/// Waits until `moment`, or for ever. Says false if the load was stopped before it.
async fn pause(alarm: &Alarm, moment: Option<Instant>, phase: &mut watch::Receiver<Phase>) -> bool {
    let ring = async {
        match moment {
            Some(moment) => alarm.until(moment).await,
            None => std::future::pending().await,
        }
    };
    let is_sooner = |stopped| moment.is_none_or(|moment| stopped <= moment);
    tokio::select! {
        biased;
        _ = phase.wait_for(|phase| phase.stopped.is_some_and(is_sooner)) => false,
        () = ring => true,
    }
}
