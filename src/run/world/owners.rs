//! Owners whose status may still describe their dependents as they were before a write of the run.
//!
//! Deleting a Deployment's pods changes neither its generation nor, for a moment, its status. Nor is
//! its next status proof: that may have been computed before the write, or may never come.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::{Stamp, Store, World};
use crate::plan::{Flag, Op, Term};
use crate::watch::{Object, OwnerKey, Uid};

/// How long an owner of unknown habits has to react, or to replace its dependents.
pub const REACTION_TIME: Duration = Duration::from_secs(10);

/// For each owner, how many of a selection's objects are ready, and when the latest became so.
#[derive(Default)]
pub struct ReadyDependents(HashMap<OwnerKey, (i64, Option<Stamp>)>);

impl ReadyDependents {
    pub(super) fn add(&mut self, object: &Object, step: i64) {
        for key in keys_if_ready(object) {
            let count = &mut self.0.entry(key.clone()).or_default().0;
            *count += step;
            if *count == 0 {
                self.0.remove(&key);
            }
        }
    }

    pub(super) fn note_arrival(&mut self, object: &Object, stamp: Stamp) {
        keys_if_ready(object).for_each(|key| self.0.entry(key).or_default().1 = Some(stamp));
    }
}

/// A workload with no pods, such as a Deployment's old ReplicaSet, holds nothing up.
fn keys_if_ready(object: &Object) -> impl Iterator<Item = OwnerKey> {
    let counts = object.ready && object.ready_pods != Some(0);
    let owner = object.owner.iter().filter(move |_| counts);
    owner.flat_map(|owner| owner.keys())
}

impl Store {
    /// How many of its objects under this owner are ready. The counts are kept from the first call on.
    pub fn ready_under(&mut self, key: &OwnerKey) -> i64 {
        if self.dependents.is_none() {
            let mut dependents = ReadyDependents::default();
            self.objects().for_each(|object| dependents.add(object, 1));
            self.dependents = Some(dependents);
        }
        self.counted_under(key).0
    }

    fn counted_under(&self, key: &OwnerKey) -> (i64, Option<Stamp>) {
        let counted = self.dependents.as_ref().and_then(|all| all.0.get(key));
        counted.copied().unwrap_or_default()
    }
}

/// One owner, after one step changed some of its dependents.
pub struct Doubt {
    /// The selection that holds the owner.
    pub selection: usize,
    pub owner: Uid,
    /// The selection that holds all of the dependents, unless they cannot be watched.
    pub dependents: Option<usize>,
    pub key: OwnerKey,
    pub proof: Proof,
}

/// What makes the owner's status believable again.
#[derive(Clone, Copy)]
pub enum Proof {
    /// It counts no more ready pods than there are.
    PodCount,
    /// It has changed since this version of its selection and is not ready, or this many dependents are ready again.
    Reaction { version: u64, ready: i64 },
}

struct Raised {
    doubt: Doubt,
    at: Instant,
    /// How many of the run's writes the dependents' selection must have seen.
    writes: u64,
}

enum Standing {
    Open,
    /// The status is believable now, but a stale one may still follow.
    Consistent,
    /// With when the last dependent was ready.
    Closed(Option<Stamp>),
    /// The owner has not reacted in time.
    Expired,
}

#[derive(Default)]
pub struct Doubts {
    raised: HashMap<usize, IndexMap<(Uid, OwnerKey), Raised>>,
    /// For each selection, when its last doubt was put to rest.
    proven: HashMap<usize, Stamp>,
    /// The owners that have been seen not to be ready since their doubt was raised.
    reacted: HashSet<Uid>,
    warnings: Vec<String>,
}

impl World {
    /// To be called once the writes have been answered.
    pub fn raise(&mut self, doubt: Doubt) {
        let writes = doubt.dependents.map_or(0, |dependents| {
            let store = &mut self.stores[dependents];
            store.ready_under(&doubt.key);
            store.writes_made()
        });
        if !self.has_doubts() {
            self.doubts.get_mut().reacted.clear();
        }
        self.doubts.get_mut().reacted.remove(&doubt.owner);
        let raised = self.doubts.get_mut().raised.entry(doubt.selection);
        let (key, at) = ((doubt.owner, doubt.key.clone()), Instant::now());
        raised
            .or_default()
            .insert(key, Raised { doubt, at, writes });
    }

    pub(super) fn note_reaction(&mut self, selection: usize, object: &Object) {
        let doubts = self.doubts.get_mut();
        if !object.ready
            && doubts
                .raised
                .get(&selection)
                .is_some_and(|all| !all.is_empty())
        {
            doubts.reacted.insert(object.uid);
        }
    }

    pub fn has_doubts(&self) -> bool {
        self.doubts
            .borrow()
            .raised
            .values()
            .any(|of| !of.is_empty())
    }

    /// Whether the status of any object in these selections cannot be believed now.
    pub fn doubts_status(&self, selections: &[usize]) -> bool {
        let mut doubted = selections.iter().filter_map(|&s| self.doubted(s));
        doubted.next().is_some()
    }

    /// One object of the selection whose status cannot be believed now. Closes the doubts before it.
    pub fn doubted(&self, selection: usize) -> Option<&Object> {
        let doubts = &mut *self.doubts.borrow_mut();
        let (all, store) = (doubts.raised.get_mut(&selection)?, &self.stores[selection]);
        let mut index = 0;
        while let Some((_, raised)) = all.get_index(index) {
            let owner = store.get(raised.doubt.owner);
            let reacted = doubts.reacted.contains(&raised.doubt.owner);
            let proven = match (
                owner,
                owner.map(|owner| self.standing(raised, owner, reacted)),
            ) {
                (_, Some(Standing::Open)) => return owner,
                (_, Some(Standing::Consistent)) => {
                    index += 1;
                    continue;
                }
                (_, Some(Standing::Closed(stamp))) => stamp,
                (Some(owner), Some(Standing::Expired)) => {
                    doubts.warnings.push(format!(
                        "`{}` neither reacted within {REACTION_TIME:?} to the change of its \
                         dependents nor replaced them, so its status is taken as it is",
                        owner.name
                    ));
                    let (at, late) = (raised.at, true);
                    Some(Stamp { at, late })
                }
                _ => None,
            };
            if let Some(stamp) = proven {
                let latest = doubts.proven.entry(selection).or_insert(stamp);
                *latest = later(*latest, stamp);
            }
            all.swap_remove_index(index);
        }
        None
    }

    fn standing(
        &self,
        Raised { doubt, at, writes }: &Raised,
        owner: &Object,
        reacted: bool,
    ) -> Standing {
        let dependents = doubt.dependents.map(|selection| &self.stores[selection]);
        let counted = dependents
            .filter(|store| store.has_seen(*writes))
            .map(|store| store.counted_under(&doubt.key));
        let wanted = match doubt.proof {
            Proof::PodCount => owner.ready_pods.unwrap_or(0).into(),
            Proof::Reaction { ready, .. } => ready,
        };
        match (doubt.proof, counted.filter(|(ready, _)| *ready >= wanted)) {
            (Proof::PodCount, Some(_)) if !owner.ready => Standing::Consistent,
            (_, Some((_, stamp))) => Standing::Closed(stamp),
            (Proof::PodCount, None) => Standing::Open,
            (Proof::Reaction { version, .. }, None) => {
                let has_changed = owner.version > version;
                match (has_changed, at.elapsed() < REACTION_TIME) {
                    (true, _) if reacted || !owner.ready => Standing::Closed(None),
                    (_, true) => Standing::Open,
                    (true, false) => Standing::Closed(None),
                    (false, false) => Standing::Expired,
                }
            }
        }
    }

    /// A condition on these statuses counts as true only since their dependents were ready.
    pub(super) fn no_earlier_than_proof(&self, selections: &[usize], since: Stamp) -> Stamp {
        let doubts = self.doubts.borrow();
        let proofs = selections.iter().filter_map(|s| doubts.proven.get(s));
        proofs.copied().fold(since, later)
    }

    pub fn take_doubt_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.doubts.get_mut().warnings)
    }

    /// The selections whose objects' status the term reads.
    pub fn statuses_read(&self, term: &Term) -> Vec<usize> {
        let mut selections = Vec::new();
        term.walk(&mut |part| {
            for selection in part.op.selections() {
                part.walk(&mut |read| {
                    if self.is_status(selection, read) && !selections.contains(&selection) {
                        selections.push(selection);
                    }
                });
            }
        });
        selections
    }

    /// Whether the term is a flag or a field that the controller of the selection's objects sets.
    pub(super) fn is_status(&self, selection: usize, term: &Term) -> bool {
        match &*term.op {
            Op::Flag(Flag::Ready | Flag::Current) => true,
            Op::Field(slot) => (self.stores[selection].query.as_ref())
                .and_then(|query| query.fields.get(*slot))
                .is_some_and(|field| field.is_status()),
            _ => false,
        }
    }
}

fn later(a: Stamp, b: Stamp) -> Stamp {
    if b.at > a.at { b } else { a }
}
