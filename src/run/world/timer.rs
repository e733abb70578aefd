//! Following each object of a phase to a goal: `time_to` and the other timers.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::Stamp;
use super::explain::{SHOWN, describe};
use super::groups::{GroupKey, MAX_GROUPS, key_of, too_many_groups};
use super::store::{Entry, Store};
use super::timings::Timings;
use crate::plan::eval::{At, NoRun};
use crate::plan::{Fault, Flag, Measure, Op, Term, Timer};
use crate::results::Latency;
use crate::watch::{Object, Uid};

/// The API's stamps are whole seconds, so their difference is off by up to one; the rest is slack.
const GRAIN: f64 = 1.25;
/// How many objects that have gone may wait for another of their name.
const MAX_REPLACED: usize = 200_000;

type NamespacedName = (Option<Arc<str>>, Box<str>);

/// One event of one object.
#[derive(Clone, Copy)]
pub struct Transition<'a> {
    /// `None` if the object is new.
    pub before: Option<&'a Object>,
    pub entry: &'a Entry,
    pub is_gone: bool,
    pub is_deleted_by_us: bool,
    pub stamp: Stamp,
    /// If the event was held up by a gap in its watch, when that began.
    pub blind_since: Option<Instant>,
}

/// An object that is on its way to the goal.
#[derive(Clone, Copy)]
struct Pending {
    since: Stamp,
    /// It started before `since`, by an unknown amount.
    started_late: bool,
    /// It is left out if the run deletes it.
    is_excusable: bool,
}

pub struct Timing {
    pub(super) timer: Timer,
    start: Instant,
    /// Its start and its goal read `exists` or `gone`.
    reads_existence: (bool, bool),
    /// What can no longer change.
    settled: IndexMap<GroupKey, Timings>,
    pending: HashMap<Uid, Pending>,
    /// Those whose time began with their going.
    replaced: HashMap<NamespacedName, (Pending, GroupKey)>,
    /// What a later event may still change: a time to the last entry, or a count of entries.
    provisional: HashMap<Uid, (f64, bool)>,
    /// Those that have had their one measurement, if they could otherwise start again.
    measured: HashSet<Uid>,
    pub fault: Option<Fault>,
    /// Objects may have come and gone unseen.
    pub events_lost: bool,
    /// Some objects appeared while events were lost, so their times start too late.
    pub missed_births: bool,
    /// How many times to readiness the API's own stamps contradict, and by how much at most.
    pub disputed: (u64, f64),
}

impl Timing {
    pub(super) fn new(timer: Timer, start: Instant) -> Timing {
        Timing {
            reads_existence: (
                timer.start().is_some_and(Term::reads_existence),
                timer.goal.reads_existence(),
            ),
            timer,
            start,
            settled: IndexMap::new(),
            pending: HashMap::new(),
            replaced: HashMap::new(),
            provisional: HashMap::new(),
            measured: HashSet::new(),
            fault: None,
            events_lost: false,
            missed_births: false,
            disputed: (0, 0.0),
        }
    }

    /// If the event takes its object to the goal, returns when that object set out.
    pub(super) fn seen(&mut self, event: Transition) -> Option<Stamp> {
        let object = &event.entry.object;
        let only = self.timer.set.only.as_ref();
        if only.is_some_and(|only| only.uid() != object.uid) {
            return None;
        }
        let is_tested = !event.is_gone || self.reads_existence != (false, false);
        let tested = is_tested.then(|| self.begin(event).and_then(|()| self.advance(event)));
        let set_out = tested.unwrap_or(Ok(None)).unwrap_or_else(|fault| {
            self.fault = Some(fault);
            None
        });
        if event.is_gone {
            self.forget(event);
        }
        set_out
    }

    /// Starts the object's clock, if this event does.
    fn begin(&mut self, event: Transition) -> Result<(), Fault> {
        let Entry { object, born, .. } = event.entry;
        let is_new = event.before.is_none();
        if is_new && let Some((pending, _)) = self.take_replaced(object) {
            self.pending.insert(object.uid, pending);
            return Ok(());
        }
        let since = match &self.timer.measure {
            Measure::TimeBetween(_)
                if self.pending.contains_key(&object.uid)
                    || self.measured.contains(&object.uid) =>
            {
                return Ok(());
            }
            // A start within a gap is put at its earliest, so that the time is never too short.
            Measure::TimeBetween(start) if self.turned(start, event)? => Stamp {
                at: event
                    .blind_since
                    .map_or(event.stamp.at, |since| since.max(self.start)),
                ..event.stamp
            },
            Measure::TimeBetween(_) | Measure::Entries => return Ok(()),
            _ if !is_new || born.at < self.start => return Ok(()),
            Measure::TimeSincePhase => Stamp {
                at: self.start,
                late: false,
            },
            _ => *born,
        };
        let follows_deletion = event.is_deleted_by_us && self.timer.start().is_some();
        let is_excusable = !self.reads_existence.1 && !follows_deletion;
        self.pending.insert(
            object.uid,
            Pending {
                since,
                started_late: since.late && event.blind_since.is_none(),
                is_excusable,
            },
        );
        Ok(())
    }

    fn take_replaced(&mut self, object: &Object) -> Option<(Pending, GroupKey)> {
        let name = || (object.namespace.clone(), object.name.clone());
        (!self.replaced.is_empty()).then(|| self.replaced.remove(&name()))?
    }

    /// Notes that the object has reached the goal, if this event says so, and returns when it set out.
    fn advance(&mut self, event: Transition) -> Result<Option<Stamp>, Fault> {
        let (Entry { object, born, .. }, stamp) = (event.entry, event.stamp);
        let (uid, goal) = (object.uid, &self.timer.goal);
        // Its last state may meet the goal, but not after its going has started the clock.
        if event.is_gone && !self.reads_existence.1 {
            return Ok(None);
        }
        let is_member = || {
            self.timer
                .set
                .filter
                .as_ref()
                .map_or(Ok(true), |f| holds(f, object, false))
        };
        let seconds = |from: Instant| stamp.at.saturating_duration_since(from).as_secs_f64();
        match self.timer.measure {
            Measure::Entries => {
                if self.turned(goal, event)? {
                    self.provisional.entry(uid).or_default().0 += 1.0;
                }
            }
            Measure::TimeToLast => {
                let is_timed =
                    self.pending.contains_key(&uid) || self.provisional.contains_key(&uid);
                if is_timed && self.turned(goal, event)? {
                    self.pending.remove(&uid);
                    self.provisional
                        .insert(uid, (seconds(born.at), stamp.late || born.late));
                    return Ok(self.is_member(object).then_some(*born));
                }
            }
            Measure::Throughput => {
                if !self.measured.contains(&uid) && self.turned(goal, event)? && is_member()? {
                    let is_new = self.pending.remove(&uid).is_some();
                    self.measured.insert(uid);
                    let at = seconds(self.start);
                    self.settled_of(object)?.add_arrival(at, stamp.late);
                    return Ok(is_new.then_some(*born));
                }
            }
            _ => {
                if let Some(&pending) = self.pending.get(&uid)
                    && is_member()?
                    && holds(goal, object, event.is_gone)?
                {
                    self.pending.remove(&uid);
                    self.arrive(event, pending)?;
                    return Ok(Some(self.set_out(&pending, event.entry)));
                }
            }
        }
        Ok(None)
    }

    fn arrive(&mut self, event: Transition, pending: Pending) -> Result<(), Fault> {
        let since = pending.since;
        let (Entry { object, born, .. }, stamp) = (event.entry, event.stamp);
        let seconds = |from: Instant| stamp.at.saturating_duration_since(from).as_secs_f64();
        let (is_approximate, is_between) = (stamp.late || since.late, self.timer.start().is_some());
        let timings = self.settled_of(object)?;
        timings.add(seconds(since.at), is_approximate);
        timings.started_late |= pending.started_late;
        if is_between {
            self.measured.insert(object.uid);
        } else if let (Op::Flag(Flag::Ready), Some(created), Some(ready), false) = (
            &*self.timer.goal.op,
            object.created,
            object.ready_since,
            is_approximate,
        ) {
            let apart = (seconds(born.at) - (f64::from(ready) - f64::from(created))).abs();
            if apart > GRAIN {
                self.disputed = (self.disputed.0 + 1, self.disputed.1.max(apart));
            }
        }
        Ok(())
    }

    /// Whether the event, which must lie in this phase, made the condition true.
    fn turned(&self, condition: &Term, event: Transition) -> Result<bool, Fault> {
        let held = || {
            event
                .before
                .map_or(Ok(false), |old| holds(condition, old, false))
        };
        Ok(event.stamp.at >= self.start
            && holds(condition, &event.entry.object, event.is_gone)?
            && !held()?)
    }

    /// Settles all that is known of an object that has gone.
    fn forget(&mut self, event: Transition) {
        let object = &event.entry.object;
        self.measured.remove(&object.uid);
        let pending = self.pending.remove(&object.uid);
        let pending = pending.filter(|pending| !(pending.is_excusable && event.is_deleted_by_us));
        let value = self
            .provisional
            .remove(&object.uid)
            .or(self.default_value());
        if pending.is_none() && value.is_none() || !self.is_member(object) {
            return;
        }
        let awaits_another = self
            .timer
            .start()
            .is_some_and(|start| start.has_part(|op| matches!(op, Op::Flag(Flag::Gone))));
        if let Some(pending) =
            pending.filter(|_| awaits_another && self.replaced.len() < MAX_REPLACED)
        {
            let name = (object.namespace.clone(), object.name.clone());
            self.replaced.insert(name, (pending, self.key(object)));
            return;
        }
        match (self.settled_of(object), value) {
            (Ok(timings), Some((value, is_approximate))) => timings.add(value, is_approximate),
            (Ok(timings), None) => {
                timings.unfinished += 1;
                if timings.lost.len() < SHOWN {
                    Rc::make_mut(&mut timings.lost)
                        .push(format!("{} (since deleted)", describe(object)));
                }
            }
            (Err(fault), _) => self.fault = Some(fault),
        }
    }

    /// The value of an object to which nothing has happened.
    fn default_value(&self) -> Option<(f64, bool)> {
        matches!(self.timer.measure, Measure::Entries).then_some((0.0, false))
    }

    fn key(&self, object: &Object) -> GroupKey {
        key_of(object, &self.timer.by)
    }

    fn settled_of(&mut self, object: &Object) -> Result<&mut Timings, Fault> {
        if self.settled.len() > MAX_GROUPS {
            return Err(too_many_groups());
        }
        Ok(self.settled.entry(self.key(object)).or_default())
    }

    fn is_member(&self, object: &Object) -> bool {
        let filter = self.timer.set.filter.as_ref();
        filter.is_none_or(|filter| holds(filter, object, false) != Ok(false))
    }

    fn still_pending<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = &'a Object> {
        let is_excused =
            |uid, pending: &Pending| pending.is_excusable && store.deleted_by_us.contains(uid);
        let wanted = self
            .pending
            .iter()
            .filter(move |(uid, pending)| !is_excused(*uid, pending));
        wanted
            .filter_map(|(uid, _)| store.get(*uid))
            .filter(|object| self.is_member(object))
    }

    /// When an object's own time began, even if this timer counts from the phase's start.
    fn set_out(&self, pending: &Pending, entry: &Entry) -> Stamp {
        self.timer.start().map_or(entry.born, |_| pending.since)
    }

    /// Whether a later event of this object may still take it to the goal.
    pub(super) fn follows(&self, uid: Uid) -> bool {
        self.pending.contains_key(&uid)
            || matches!(self.timer.measure, Measure::TimeToLast)
                && self.provisional.contains_key(&uid)
    }

    /// When the object set out, if it is still on its way.
    pub(super) fn waiting_since(&self, store: &Store, uid: Uid) -> Option<Stamp> {
        let (pending, entry) = (self.pending.get(&uid)?, store.objects.get(&uid)?);
        let is_excused = pending.is_excusable && store.deleted_by_us.contains(&uid);
        (!is_excused && self.is_member(&entry.object)).then(|| self.set_out(pending, entry))
    }

    /// The `most` objects that are still on their way and set out first.
    pub(super) fn longest_waiting<'a>(
        &self,
        store: &'a Store,
        most: usize,
    ) -> Vec<(Instant, &'a Object)> {
        let mut first = Vec::new();
        for &uid in self.pending.keys() {
            if let (Some(since), Some(object)) = (self.waiting_since(store, uid), store.get(uid)) {
                first.push((since.at, object));
                first.sort_by_key(|(since, object)| (*since, object.uid));
                first.truncate(most);
            }
        }
        first
    }

    /// What each group has come to by now. Without a `by`, the one group has an empty key.
    pub(super) fn timings(&self, store: &Store) -> IndexMap<GroupKey, Timings> {
        let mut groups = self.settled.clone();
        let replaced = self.replaced.values().map(|(_, key)| key.clone());
        for key in self
            .still_pending(store)
            .map(|object| self.key(object))
            .chain(replaced)
        {
            groups.entry(key).or_default().unfinished += 1;
        }
        if matches!(self.timer.measure, Measure::Entries | Measure::TimeToLast) {
            for object in store
                .candidates(&self.timer.set)
                .filter(|object| self.is_member(object))
            {
                let value = self.provisional.get(&object.uid).copied();
                if let Some((value, is_approximate)) = value.or(self.default_value()) {
                    groups
                        .entry(self.key(object))
                        .or_default()
                        .add(value, is_approximate);
                }
            }
        }
        groups
    }

    /// The first few objects of a group that have not reached the goal.
    pub(super) fn stragglers(&self, store: &Store, group: &GroupKey) -> Vec<String> {
        let pending = self.still_pending(store);
        let mut pending: Vec<_> = pending
            .filter(|object| self.key(object) == *group)
            .collect();
        pending.sort_by_key(|object| &object.name);
        let replaced = self.replaced.iter().filter(|(_, (_, key))| key == group);
        let replaced = replaced.map(|((_, name), _)| format!("{name} (gone, and not replaced)"));
        let lost = self.settled.get(group).into_iter();
        let lost = lost.flat_map(|timings| timings.lost.iter().cloned());
        let all = pending
            .into_iter()
            .map(describe)
            .chain(replaced)
            .chain(lost);
        all.take(SHOWN).collect()
    }

    /// Seconds from its start.
    pub(super) fn elapsed(&self, now: Instant) -> f64 {
        now.saturating_duration_since(self.start).as_secs_f64()
    }

    pub fn latency(&self, store: &Store) -> Latency {
        let timings = self.timings(store).into_values().next();
        timings.unwrap_or_default().latency()
    }
}

fn holds(condition: &Term, object: &Object, is_gone: bool) -> Result<bool, Fault> {
    At {
        is_gone,
        ..At::new(&NoRun).on(object)
    }
    .test(condition)
}
