//! The objects of one selection, with counts that are kept current event by event.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};

use indexmap::IndexMap;
use tokio::time::Instant;

use super::owners::ReadyDependents;
use super::slowest::Slowest;
use super::timer::{Timing, Transition};
use super::{Census, Stamp};
use crate::cluster::{Kind, Ref};
use crate::plan::eval::{At, NoRun};
use crate::plan::{Fault, Set, Term, TimerKey};
use crate::watch::{EventType, Object, Query, Uid};

/// Each event updates every tally, so a loop that makes a new filter each round must not pile them up.
const MAX_TALLIES: usize = 512;

pub struct Entry {
    pub object: Object,
    /// When our request for it was due, or else when it was first seen.
    pub born: Stamp,
    /// The run itself asked for it.
    pub requested: bool,
}

/// What a selection must show before it has seen one of our writes.
pub enum Expectation {
    /// Another shard's writes, to any objects.
    Version(u64),
    Written(Uid, u64),
    /// The write took the object out of the selection.
    Left(Uid, u64),
    Deleted(Uid),
    /// The write changed its labels, so its controller will let it go.
    Released(Uid),
}

struct Tally {
    filter: Term,
    matching: i64,
    faulty: i64,
}

#[derive(Default)]
pub struct Store {
    pub name: String,
    /// `None` until its kind exists.
    pub query: Option<Query>,
    pub synced: bool,
    pub catch_ups_asked: u64,
    pub catch_ups: u64,
    /// For each field, whether its absence means 0.
    pub omitted_zeros: Vec<bool>,
    /// A custom object that was ready merely by existing has got a status.
    pub got_status: bool,
    pub census: Option<Census>,
    /// No figure depends on it, so its watch may fail.
    pub optional: bool,
    pub(super) objects: IndexMap<Uid, Entry>,
    pub(super) timings: HashMap<TimerKey, Timing>,
    pub(super) slowest: Slowest,
    pub(super) deleted_by_us: HashSet<Uid>,
    /// Kept once the run has changed an object that has an owner.
    pub(super) dependents: Option<ReadyDependents>,
    /// How many objects have a final status.
    pub(super) ended: i64,
    /// What the watch reports comes from a list that follows lost events.
    relisting: bool,
    /// When the gap began that its watch is in.
    blind_since: Option<Instant>,
    version: u64,
    tallies: RefCell<HashMap<u64, Tally>>,
    /// When the creates that it has not shown yet were due, by namespace and name.
    due: HashMap<(Option<String>, String), Instant>,
    expected: VecDeque<Expectation>,
    writes_seen: u64,
}

impl Store {
    pub fn new(name: &str) -> Store {
        Store {
            name: name.to_owned(),
            ..Store::default()
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().map(|entry| &entry.object)
    }

    pub fn get(&self, uid: Uid) -> Option<&Object> {
        self.objects.get(&uid).map(|entry| &entry.object)
    }

    pub fn is_of(&self, kind: &Kind) -> bool {
        self.query.as_ref().is_some_and(|query| query.is_of(kind))
    }

    /// How requests name one of its objects.
    pub fn reference(&self, object: &Object) -> Option<Ref> {
        Some(Ref {
            kind: self.query.as_ref()?.kind.clone(),
            namespace: object.namespace.as_deref().map(str::to_owned),
            name: object.name.to_string(),
            uid: Some(object.uid.to_string()),
        })
    }

    /// The resource version that its watch has reached.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn holds(&self, uid: Uid) -> bool {
        self.objects.contains_key(&uid)
    }

    pub(super) fn apply(&mut self, change: EventType, stamp: Stamp) {
        let mut version = None;
        match change {
            EventType::Put(object) => {
                version = Some(object.version).filter(|_| self.synced);
                self.put(
                    object,
                    Stamp {
                        late: stamp.late || !self.synced,
                        ..stamp
                    },
                );
            }
            EventType::Gone(object) => {
                version = Some(object.version).filter(|_| self.synced);
                self.remove(object.uid, stamp);
            }
            EventType::Relisting => (self.relisting, self.synced) = (self.version > 0, false),
            EventType::Listed { version: listed } => {
                (self.relisting, self.synced, version) = (false, true, Some(listed))
            }
            EventType::Progress { version: reached } => {
                version = Some(reached).filter(|_| self.synced)
            }
            EventType::CaughtUp => self.catch_ups += 1,
            EventType::Blind { since, .. } => return self.blind_since = Some(since),
            EventType::Failed(_) => return,
            EventType::Resumed { events_lost } => {
                self.blind_since = None;
                let timings = self.timings.values_mut();
                timings.for_each(|timing| timing.events_lost |= events_lost);
            }
        }
        if let Some(census) = self.census.as_mut().filter(|_| self.synced) {
            census.note(stamp.at);
        }
        self.version = self.version.max(version.unwrap_or(0));
        self.retire_expectations();
    }

    fn put(&mut self, object: Object, stamp: Stamp) {
        self.tally(&object, 1);
        if let Some(dependents) = &mut self.dependents
            && !self
                .objects
                .get(&object.uid)
                .is_some_and(|old| old.object.ready)
        {
            dependents.note_arrival(&object, stamp);
        }
        let (index, before) = match self.objects.get_index_of(&object.uid) {
            Some(index) => {
                let old = std::mem::replace(&mut self.objects[index].object, object);
                self.tally(&old, -1);
                let new = &self.objects[index].object;
                self.got_status |= old.without_status && !new.without_status;
                (index, Some(old))
            }
            None => {
                let key = || {
                    (
                        object.namespace.as_deref().map(str::to_owned),
                        object.name.to_string(),
                    )
                };
                let due = if self.due.is_empty() {
                    None
                } else {
                    self.due.remove(&key())
                };
                let born = due.map_or(stamp, |at| Stamp { at, late: false });
                let entry = Entry {
                    object,
                    born,
                    requested: due.is_some(),
                };
                (self.objects.insert_full(entry.object.uid, entry).0, None)
            }
        };
        let entry = &self.objects[index];
        let is_older_than_it_seems = before.is_none() && self.relisting && !entry.requested;
        let event = Transition {
            before: before.as_ref(),
            entry,
            is_gone: false,
            is_deleted_by_us: self.deleted_by_us.contains(&entry.object.uid),
            stamp,
            blind_since: self.blind_since,
        };
        if is_older_than_it_seems {
            let timings = self.timings.values_mut();
            timings.for_each(|timing| timing.missed_births = true);
        }
        time(&mut self.timings, &mut self.slowest, event);
    }

    fn remove(&mut self, uid: Uid, stamp: Stamp) {
        let by_us = self.deleted_by_us.remove(&uid);
        if let Some(entry) = self.objects.swap_remove(&uid) {
            self.tally(&entry.object, -1);
            let event = Transition {
                before: Some(&entry.object),
                entry: &entry,
                is_gone: true,
                is_deleted_by_us: by_us,
                stamp,
                blind_since: self.blind_since,
            };
            time(&mut self.timings, &mut self.slowest, event);
        }
    }

    fn tally(&mut self, object: &Object, step: i64) {
        self.ended += step * i64::from(object.ended);
        if let Some(dependents) = &mut self.dependents {
            dependents.add(object, step);
        }
        if let Some(census) = &mut self.census {
            census.add(object, step);
        }
        self.tallies
            .get_mut()
            .values_mut()
            .for_each(|tally| tally.add(object, step));
    }

    /// How many objects pass the filter. After its first use in a phase, this does not look at them.
    pub(super) fn count(&self, set: &Set, at: At) -> Result<usize, Fault> {
        if set.only.is_some() {
            return Ok(self.matching(set, at)?.len());
        }
        let Some(filter) = &set.filter else {
            return Ok(self.objects.len());
        };
        if filter.is_per_object() {
            let mut tallies = self.tallies.borrow_mut();
            if tallies.len() > MAX_TALLIES {
                tallies.clear();
            }
            let tally = tallies.entry(filter.key).or_insert_with(|| {
                let mut tally = Tally {
                    filter: filter.clone(),
                    matching: 0,
                    faulty: 0,
                };
                self.objects().for_each(|object| tally.add(object, 1));
                tally
            });
            if tally.faulty == 0 {
                return Ok(tally.matching as usize);
            }
        }
        Ok(self.matching(set, at)?.len())
    }

    /// The objects that the set's filter is applied to.
    pub(super) fn candidates<'a>(
        &'a self,
        set: &Set,
    ) -> impl Iterator<Item = &'a Object> + use<'a> {
        let range = match &set.only {
            Some(member) => {
                (self.objects.get_index_of(&member.uid())).map_or(0..0, |index| index..index + 1)
            }
            None => 0..self.objects.len(),
        };
        self.objects[range].values().map(|entry| &entry.object)
    }

    pub fn matching(&self, set: &Set, at: At) -> Result<Vec<&Object>, Fault> {
        passing(self.candidates(set), set, at)
    }

    pub(super) fn end_phase(&mut self) {
        self.timings.clear();
        self.slowest = Slowest::default();
        self.tallies.get_mut().clear();
        if self.expected.is_empty() {
            self.due.clear();
            self.deleted_by_us
                .retain(|uid| self.objects.contains_key(uid));
        }
    }

    /// Notes when a create was due, or with `None` that it made nothing that will show here.
    pub fn creating(&mut self, namespace: Option<&str>, name: &str, due: Option<Instant>) {
        let key = (namespace.map(str::to_owned), name.to_owned());
        match due {
            Some(due) => self.due.insert(key, due),
            None => self.due.remove(&key),
        };
    }

    /// Notes that we are about to delete it, so that it is no straggler.
    pub fn deleting(&mut self, uid: Uid) {
        if self.objects.contains_key(&uid) || !self.expected.is_empty() {
            self.deleted_by_us.insert(uid);
        }
    }

    pub fn expect(&mut self, expectation: Expectation) {
        self.expected.push_back(expectation);
        self.retire_expectations();
    }

    pub fn writes_made(&self) -> u64 {
        self.writes_seen + self.expected.len() as u64
    }

    /// How many writes had been made with the latest that may concern this object.
    pub fn writes_made_to(&self, uid: Uid) -> u64 {
        let latest = self
            .expected
            .iter()
            .rposition(|expectation| match expectation {
                Expectation::Version(_) => true,
                Expectation::Written(of, _)
                | Expectation::Left(of, _)
                | Expectation::Deleted(of)
                | Expectation::Released(of) => *of == uid,
            });
        self.writes_seen + latest.map_or(0, |position| position as u64 + 1)
    }

    pub fn has_seen(&self, writes: u64) -> bool {
        self.synced && self.writes_seen >= writes
    }

    /// For when the watch has proved to be current by other means.
    pub fn assume_seen(&mut self, writes: u64) {
        self.expected
            .drain(..writes.saturating_sub(self.writes_seen) as usize);
        self.writes_seen = self.writes_seen.max(writes);
        self.retire_expectations();
    }

    fn retire_expectations(&mut self) {
        while let Some(expectation) = self.expected.front().filter(|_| self.synced) {
            let object = |uid: &Uid| self.get(*uid);
            let met = match expectation {
                Expectation::Version(version) | Expectation::Written(_, version) => {
                    self.version >= *version
                }
                Expectation::Left(uid, version) => {
                    object(uid).is_none_or(|object| object.version >= *version)
                }
                Expectation::Deleted(uid) => object(uid).is_none_or(|object| object.deleting),
                Expectation::Released(uid) => {
                    object(uid).is_none_or(|object| object.owner.is_none())
                }
            };
            if !met {
                return;
            }
            self.expected.pop_front();
            self.writes_seen += 1;
        }
    }
}

/// Shows an event to each timer, and notes the goals that it reaches.
fn time(timings: &mut HashMap<TimerKey, Timing>, slowest: &mut Slowest, event: Transition) {
    let mut may_be_done = event.is_gone;
    for timing in timings.values_mut() {
        if let Some(since) = timing.seen(event) {
            slowest.arrived(&timing.timer, since, event);
            may_be_done = true;
        }
    }
    let uid = event.entry.object.uid;
    if may_be_done && !timings.values().any(|timing| timing.follows(uid)) {
        slowest.forget(uid);
    }
}

/// Those of the objects that pass the set's filter.
pub fn passing<'a>(
    objects: impl IntoIterator<Item = &'a Object>,
    set: &Set,
    at: At,
) -> Result<Vec<&'a Object>, Fault> {
    let mut passing = Vec::new();
    for object in objects {
        let filter = set.filter.as_ref();
        if filter.map_or(Ok(true), |filter| at.on(object).test(filter))? {
            passing.push(object);
        }
    }
    Ok(passing)
}

impl Tally {
    fn add(&mut self, object: &Object, step: i64) {
        match At::new(&NoRun).on(object).test(&self.filter) {
            Ok(true) => self.matching += step,
            Ok(false) => {}
            Err(_) => self.faulty += step,
        }
    }
}
