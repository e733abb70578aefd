//! A load as the run's thread sees it: open it, feed it, read its tally, and end it.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use futures::future::join_all;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::yield_now;
use tokio::time::sleep;

use super::deliveries::Deliveries;
use super::layout::Part;
use super::tally::Ledger;
use super::target::Access;
use super::turns::{Next, Order, Turns};
use super::{
    Entry, Error, Outcome, Protocol, Request, Spec, Tally, Target, Turn, Watchers, layout, lock,
    worker,
};

const CHECK_CREDENTIALS: Duration = Duration::from_secs(1);
/// How long rendering may keep the run's thread from its other work.
const RENDER_SLICE: Duration = Duration::from_millis(1);
/// Files that the rest of the run may have open.
const SPARE_FILES: usize = 512;

/// Dropping it cancels the load.
pub struct Engine {
    shared: Arc<Shared>,
    targets: Vec<Target>,
    order: Order,
    duration: Option<Duration>,
}

/// What the load's threads have in common.
pub(super) struct Shared {
    pub targets: Vec<Destination>,
    pub mix: Vec<Entry>,
    pub watchers: Vec<Watchers>,
    pub protocol: Protocol,
    pub timeout: Duration,
    pub is_paced: bool,
    pub phase: watch::Sender<Phase>,
    pub turns: Mutex<Turns>,
    pub deliveries: Mutex<Deliveries>,
    /// A request has been rendered.
    pub supplied: Notify,
    /// Threads that may still send a request.
    pub sending: AtomicUsize,
    /// How many more threads may be started.
    pub spare_threads: AtomicUsize,
    threads: Mutex<Vec<JoinHandle<()>>>,
    ledgers: Mutex<Vec<Arc<Mutex<Ledger>>>>,
    /// Why a thread could not go on.
    failure: Mutex<Option<Error>>,
    /// Threads that have work left.
    working: AtomicUsize,
    /// Half of the rendered requests have been taken.
    running_low: Notify,
}

pub(super) struct Destination {
    pub access: Mutex<Arc<Access>>,
    /// There has been a 401 since the credentials were last checked.
    pub was_refused: AtomicBool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Phase {
    pub start: Option<Instant>,
    pub stopped: Option<Instant>,
    /// The threads are to end at once.
    pub is_over: bool,
}

/// Ends the load if a thread panics, so that nothing waits for it.
struct FailOnPanic(Arc<Shared>);

impl Engine {
    /// Starts the threads, and opens the connections and the watchers. A server that is down is no
    /// error: its requests fail, and are counted.
    pub async fn open(mut spec: Spec) -> Result<Engine, Error> {
        let most_threads = spec.threads.unwrap_or_else(layout::most_threads);
        let parts = layout::parts(&spec, most_threads);
        let watchers = || {
            spec.watchers
                .iter()
                .map(|group| spec.shard.part(group.count))
        };
        let sockets = spec
            .connections
            .unwrap_or(spec.concurrency.saturating_add(watchers().sum()));
        allow_open_files(
            sockets
                .saturating_mul(spec.targets.len())
                .saturating_add(SPARE_FILES),
        );
        let mut watched = indexmap::IndexSet::new();
        let audiences = (spec.watchers.iter())
            .map(|group| watched.insert_full((group.target, &group.request.path)).0);
        let deliveries = Mutex::new(Deliveries::new(watchers().zip(audiences)));
        let mut destinations = Vec::new();
        for target in &spec.targets {
            let access = Mutex::new(target.access(None, false).await?);
            destinations.push(Destination {
                access,
                was_refused: AtomicBool::new(false),
            });
        }
        let (order, is_paced) = (Order::new(&spec), spec.schedule.is_some());
        let engine = Engine {
            shared: Arc::new(Shared {
                turns: Mutex::new(Turns::new(&mut spec)),
                targets: destinations,
                mix: spec.mix,
                watchers: spec.watchers,
                protocol: spec.protocol,
                timeout: spec.timeout,
                is_paced,
                phase: watch::Sender::default(),
                deliveries,
                supplied: Notify::new(),
                sending: AtomicUsize::new(0),
                spare_threads: AtomicUsize::new(most_threads.saturating_sub(parts.len())),
                threads: Mutex::default(),
                ledgers: Mutex::default(),
                failure: Mutex::default(),
                working: AtomicUsize::new(0),
                running_low: Notify::new(),
            }),
            targets: spec.targets,
            order,
            duration: spec.duration,
        };
        join_all(
            parts
                .into_iter()
                .map(|part| engine.shared.start_thread(part)),
        )
        .await;
        let failure = lock(&engine.shared.failure).take();
        failure.map_or(Ok(engine), Err)
    }

    /// Runs the load to its end, from `start` or else from now. `render` is called in order and ahead
    /// of time for the entries that vary, so its last requests may never be sent. An error cancels.
    pub async fn run<E: From<Error>>(
        &self,
        start: Option<Instant>,
        render: impl AsyncFnMut(Turn) -> Result<Request, E>,
    ) -> Result<(), E> {
        let outcome = tokio::select! {
            Err(error) = self.feed(start, render) => Err(error),
            Err(error) = self.renew_credentials() => Err(error.into()),
            () = self.until_over() => Ok(()),
        };
        self.cancel();
        let failure = lock(&self.shared.failure).take();
        outcome.and(failure.map_or(Ok(()), |error| Err(error.into())))
    }

    /// It is final once `run` or `cancel` has returned.
    pub fn tally(&self) -> Tally {
        let mut sum = Tally::default();
        lock(&self.shared.ledgers)
            .iter()
            .for_each(|ledger| lock(ledger).add_to(&mut sum));
        let (start, now) = (self.shared.phase.borrow().start, Instant::now());
        if let Some(start) = start {
            for (entry, due) in lock(&self.shared.turns).backlog(start, now) {
                sum.due += 1;
                sum.entries[entry].record(Outcome::Queued, now - due, 0, None);
            }
        }
        lock(&self.shared.deliveries).add_to(&mut sum);
        sum
    }

    /// Nothing more comes due. What is due or in flight goes on to its end.
    pub fn stop(&self) {
        self.shared.stop();
    }

    /// Ends the load at once. Requests in flight count as cancelled, and the backlog as unsent.
    pub fn cancel(&self) {
        self.shared.end();
        // A thread may start another until it has ended.
        let next = || lock(&self.shared.threads).pop();
        while let Some(thread) = next() {
            thread.join().ok();
        }
        lock(&self.shared.deliveries).expire(Duration::ZERO);
    }

    async fn until_over(&self) {
        self.shared
            .phase
            .subscribe()
            .wait_for(|phase| phase.is_over)
            .await
            .ok();
    }

    /// Starts the load once the first requests have been rendered, and renders the rest.
    async fn feed<E>(
        &self,
        start: Option<Instant>,
        mut render: impl AsyncFnMut(Turn) -> Result<Request, E>,
    ) -> Result<(), E> {
        let shared = &self.shared;
        let turns = shared
            .mix
            .iter()
            .any(Entry::is_rendered)
            .then(|| self.order.clone());
        let mut slice = Instant::now();
        for turn in turns.into_iter().flatten() {
            if shared.mix[turn.entry].is_rendered() && lock(&shared.turns).awaits(turn) {
                let request = render(turn).await?;
                lock(&shared.turns).supply(turn, request);
                shared.supplied.notify_waiters();
            }
            while lock(&shared.turns).fullness() >= 1.0 {
                self.begin(start);
                shared.running_low.notified().await;
            }
            if slice.elapsed() > RENDER_SLICE {
                if start.is_some() {
                    self.begin(start);
                }
                yield_now().await;
                slice = Instant::now();
            }
        }
        self.begin(start);
        Ok(())
    }

    fn begin(&self, start: Option<Instant>) {
        if self.shared.phase.borrow().start.is_none() {
            let start = start.unwrap_or_else(Instant::now);
            if let Some(end) = self
                .duration
                .and_then(|duration| start.checked_add(duration))
            {
                lock(&self.shared.turns).end_by(end);
            }
            self.shared
                .phase
                .send_modify(|phase| phase.start = Some(start));
        }
    }

    /// A credential plugin runs here, so that it holds up no request.
    async fn renew_credentials(&self) -> Result<Infallible, Error> {
        loop {
            for (target, destination) in self.targets.iter().zip(&self.shared.targets) {
                let known = lock(&destination.access).clone();
                let was_refused = destination.was_refused.swap(false, Ordering::Relaxed);
                let access = target.access(Some(known), was_refused).await?;
                *lock(&destination.access) = access;
            }
            sleep(CHECK_CREDENTIALS).await;
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Shared {
    /// The receiver ends when the thread is ready to send, or has failed.
    pub fn start_thread(self: &Arc<Self>, part: Part) -> oneshot::Receiver<()> {
        let ledger = Arc::new(Mutex::new(Ledger::new(self.mix.len(), self.watchers.len())));
        lock(&self.ledgers).push(ledger.clone());
        self.sending.fetch_add(1, Ordering::AcqRel);
        self.working.fetch_add(1, Ordering::AcqRel);
        let (shared, (ready, is_ready)) = (self.clone(), oneshot::channel());
        let thread = thread::Builder::new().name("load".into()).spawn(move || {
            let _guard = FailOnPanic(shared.clone());
            worker::run(shared, part, ledger, ready);
        });
        match thread {
            Ok(thread) => lock(&self.threads).push(thread),
            Err(cause) => self.fail(Error::Thread(cause)),
        }
        is_ready
    }

    pub fn fail(&self, error: Error) {
        lock(&self.failure).get_or_insert(error);
        self.end();
    }

    pub fn next_turn(&self, start: Instant, now: Instant) -> Next {
        let mut turns = lock(&self.turns);
        let was_full = turns.fullness() > 0.5;
        let next = turns.next(start, now, true);
        if was_full && turns.fullness() <= 0.5 {
            self.running_low.notify_one();
        }
        next
    }

    /// The last thread to run out of work ends the load.
    pub fn end_thread(&self) {
        if self.working.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.end();
        }
    }

    fn stop(&self) {
        let now = Instant::now();
        lock(&self.turns).end_by(now);
        self.phase
            .send_modify(|phase| phase.stopped = phase.stopped.or(Some(now)));
    }

    fn end(&self) {
        self.stop();
        self.phase.send_modify(|phase| phase.is_over = true);
    }
}

impl Drop for FailOnPanic {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.fail(Error::Panicked);
        }
    }
}

/// Raises the soft limit as far as the hard one allows. Past that, connections fail and say why.
fn allow_open_files(files: usize) {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
        && soft < files as u64
    {
        setrlimit(Resource::RLIMIT_NOFILE, hard.min(files as u64), hard).ok();
    }
}
