//! Feeds watch events to the world, and lets steps wait on it.

pub mod pulse;
pub mod pursuit;

use std::cell::{Ref, RefCell, RefMut};
use std::collections::HashMap;
use std::future::poll_fn;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, timeout};

use crate::cluster::{self, Kind, Written};
use crate::plan::Term;
use crate::run::Stop;
use crate::run::observer::pulse::Pulse;
use crate::run::shards::Dues;
use crate::run::world::{Expectation, Store, World};
use crate::watch::{Event, Query, Uid, Watcher};

/// A watch that has not shown our write after this long is asked to prove that it is current.
const WRITE_PATIENCE: Duration = Duration::from_secs(2);
/// No event announces that an owner's time to react is over, so it is looked at this often.
pub const RECHECK: Duration = Duration::from_millis(100);
/// How long a step waits for a status that counts pods which are gone.
const STATUS_PATIENCE: Duration = Duration::from_secs(60);
/// Readings that follow each other share a catch-up for this long.
const SHARED_CATCH_UP: Duration = Duration::from_secs(1);
/// The time that the last batch of events is given to come in.
const LAST_BATCH: Duration = Duration::from_millis(50);

/// The seam between the interpreter's timing logic and the cluster.
pub trait Feed {
    fn start(&self, selection: usize, query: Query);
    /// One `CaughtUp` follows, once all that had happened by now has been delivered.
    fn catch_up(&self, selection: usize);
    /// Events may be held back before `until`.
    fn batch_until(&self, _until: Instant) {}
}

impl Feed for Watcher {
    fn start(&self, selection: usize, query: Query) {
        Watcher::start(self, selection, query);
    }

    fn catch_up(&self, selection: usize) {
        Watcher::catch_up(self, selection);
    }

    fn batch_until(&self, until: Instant) {
        Watcher::batch_until(self, until);
    }
}

pub struct Observer {
    world: RefCell<World>,
    feed: Box<dyn Feed>,
    events: RefCell<UnboundedReceiver<Vec<Event>>>,
    changed: Notify,
    /// A watch has ended for good.
    failed: Notify,
    /// The selections that have caught up since the last step that acted or waited, and when.
    current: RefCell<HashMap<usize, Instant>>,
    pub pulse: Pulse,
    /// Set if other shards create objects too.
    pub dues: Option<Dues>,
}

impl Observer {
    pub fn new(
        stores: Vec<Store>,
        feed: Box<dyn Feed>,
        events: UnboundedReceiver<Vec<Event>>,
    ) -> Observer {
        Observer {
            current: RefCell::default(),
            world: World::new(stores).into(),
            feed,
            events: events.into(),
            changed: Notify::new(),
            failed: Notify::new(),
            pulse: Pulse::new(),
            dues: None,
        }
    }

    /// Takes in events for as long as it is polled.
    pub async fn pump(&self) {
        tokio::join!(self.pulse.keep_beating(), self.receive());
    }

    async fn receive(&self) {
        while let Some(batch) = poll_fn(|context| self.events.borrow_mut().poll_recv(context)).await
        {
            self.take_in(batch);
        }
        self.edit()
            .failure
            .get_or_insert("the watches have stopped".into());
        self.failed.notify_waiters();
    }

    fn take_in(&self, batch: Vec<Event>) {
        self.pulse.beat();
        if let Some(first) = batch.first().filter(|event| !event.late) {
            self.pulse.note(first.at.elapsed());
        }
        let mut world = self.world.borrow_mut();
        for mut event in batch {
            event.late |= self.pulse.doubts(event.at);
            if let Some(dues) = &self.dues {
                dues.note(&mut world.stores[event.watch], &mut event);
            }
            world.apply(event);
        }
        if world.failure.is_some() {
            self.failed.notify_waiters();
        }
        self.changed.notify_waiters();
    }

    pub fn world(&self) -> Ref<'_, World> {
        self.world.borrow()
    }

    /// The world as of now, with every event that has arrived.
    pub fn edit(&self) -> RefMut<'_, World> {
        // Only what is queued now: a busy watch must not keep this from returning.
        let queued = self.events.borrow().len();
        for _ in 0..queued {
            let batch = self.events.borrow_mut().try_recv();
            batch.into_iter().for_each(|batch| self.take_in(batch));
        }
        let mut world = self.world.borrow_mut();
        world.tick(Instant::now());
        world
    }

    /// Changes what conditions may read, and tests them.
    pub fn change(&self, change: impl FnOnce(&mut World)) {
        let mut world = self.edit();
        change(&mut world);
        world.changed();
        self.changed.notify_waiters();
    }

    /// Waits until `done`, which is asked after every batch of events.
    pub async fn until(&self, done: impl Fn(&World) -> bool) -> Result<(), Stop> {
        self.until_notified(&self.changed, done).await
    }

    /// Waits until `done`, which is asked whenever `changed` is notified.
    pub async fn until_notified(
        &self,
        changed: &Notify,
        done: impl Fn(&World) -> bool,
    ) -> Result<(), Stop> {
        loop {
            let (changed, failed) = (changed.notified(), self.failed.notified());
            if let Some(failure) = &self.world().failure {
                return Err(Stop::broken(failure));
            }
            if done(&self.world()) {
                return Ok(());
            }
            tokio::select! {
                () = changed => {}
                () = failed => {}
            }
        }
    }

    /// Starts a selection's watch, if nothing has yet, and waits for its first list.
    pub async fn watch(&self, selection: usize, mut query: Query) -> Result<(), Stop> {
        if let Some(dues) = &self.dues {
            dues.ask_for(&mut query);
        }
        if self.world.borrow_mut().stores[selection]
            .query
            .replace(query.clone())
            .is_none()
        {
            self.feed.start(selection, query);
        }
        self.until(|world| world.stores[selection].synced).await
    }

    /// Waits until the selections show every write that the run has made so far.
    pub async fn see_writes(&self, selections: &[usize]) -> Result<(), Stop> {
        let writes: Vec<_> = selections
            .iter()
            .map(|&s| (s, self.world().stores[s].writes_made()))
            .collect();
        self.see(&writes).await
    }

    /// Waits until each of these selections shows that many of the run's writes.
    pub async fn see(&self, writes: &[(usize, u64)]) -> Result<(), Stop> {
        let seen = || self.until(|world| world.has_seen(writes));
        if let Ok(outcome) = timeout(WRITE_PATIENCE, seen()).await {
            return outcome;
        }
        let selections: Vec<_> = writes.iter().map(|(selection, _)| *selection).collect();
        self.catch_up(&selections).await?;
        self.change(|world| {
            writes
                .iter()
                .for_each(|&(s, made)| world.stores[s].assume_seen(made))
        });
        seen().await
    }

    /// Waits until the selections show all that has happened so far.
    pub async fn catch_up(&self, selections: &[usize]) -> Result<(), Stop> {
        let ask = |&selection: &usize| {
            self.feed.catch_up(selection);
            let asked = &mut self.world.borrow_mut().stores[selection].catch_ups_asked;
            *asked += 1;
            (selection, *asked)
        };
        let asked: Vec<_> = selections.iter().map(ask).collect();
        self.until(|world| {
            asked
                .iter()
                .all(|&(s, asked)| world.stores[s].catch_ups >= asked && world.stores[s].synced)
        })
        .await
    }

    /// Catches up before a reading. A stalled watch looks just like a quiet one, and one with a
    /// backlog like a busy one.
    pub async fn refresh(&self, selections: &[usize]) -> Result<(), Stop> {
        let mut behind = selections.to_vec();
        behind.retain(|selection| {
            let current = self.current.borrow().get(selection).copied();
            current.is_none_or(|since| since.elapsed() > SHARED_CATCH_UP)
        });
        self.catch_up(&behind).await?;
        let current = behind
            .into_iter()
            .map(|selection| (selection, Instant::now()));
        self.current.borrow_mut().extend(current);
        Ok(())
    }

    /// Says that a step has acted or waited, so that the next reading catches up anew.
    pub fn moved_on(&self) {
        self.current.borrow_mut().clear();
    }

    /// Waits until the statuses that a term reads reflect what the run did to their dependents.
    pub async fn see_reactions(&self, term: &Term) -> Result<(), Stop> {
        if !self.world().has_doubts() {
            return Ok(());
        }
        let (statuses, start) = (self.world().statuses_read(term), Instant::now());
        while start.elapsed() < STATUS_PATIENCE {
            let believable = self.until(|world| !world.doubts_status(&statuses));
            if let Ok(outcome) = timeout(RECHECK, believable).await {
                return outcome;
            }
        }
        let explanation = self.world().explain(term);
        Err(Stop::Failed(format!(
            "no current status came within {STATUS_PATIENCE:?}\n{explanation}"
        )))
    }

    /// Says that no step will look at the world before `until`.
    pub fn unneeded_until(&self, until: Instant) {
        if !self.world().minds_order() {
            self.feed.batch_until(until - LAST_BATCH);
        }
    }

    pub fn creating(&self, target: &cluster::Ref, due: Instant) {
        self.each_of(&target.kind, |store| {
            store.creating(target.namespace.as_deref(), &target.name, Some(due))
        });
    }

    pub fn wrote(
        &self,
        Written {
            target,
            version,
            object,
            created,
        }: &Written,
    ) {
        self.each_of(&target.kind, |store| {
            let shows = store
                .query
                .as_ref()
                .is_some_and(|query| query.matches(&target.kind, object));
            if !shows || !created {
                store.creating(target.namespace.as_deref(), &target.name, None);
            }
            if shows {
                store.expect(Expectation::Written(uid_of(target), *version));
            } else if !created {
                store.expect(Expectation::Left(uid_of(target), *version));
            }
        });
    }

    pub fn deleting(&self, target: &cluster::Ref) {
        self.each_of(&target.kind, |store| store.deleting(uid_of(target)));
    }

    pub fn deleted(&self, target: &cluster::Ref) {
        self.each_of(&target.kind, |store| {
            store.expect(Expectation::Deleted(uid_of(target)))
        });
    }

    /// Every watched selection of this kind, in any version.
    fn each_of(&self, kind: &Kind, visit: impl FnMut(&mut Store)) {
        let mut world = self.world.borrow_mut();
        let stores = world.stores.iter_mut();
        stores.filter(|store| store.is_of(kind)).for_each(visit);
    }
}

pub fn uid_of(target: &cluster::Ref) -> Uid {
    Uid::parse(target.uid.as_deref().unwrap_or_default())
}
