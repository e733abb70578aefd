//! Conditions, tested on every event, and what `wait` and `hold` ask of them.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Explanation, Stamp, World};
use crate::plan::{Fault, Term};
use crate::watch::Uid;

pub struct Condition {
    pub term: Term,
    pub selections: Vec<usize>,
    /// Those whose objects' status it reads.
    statuses: OnceCell<Vec<usize>>,
    /// One of its watches lost events, so it may have been true or false unseen.
    pub(super) events_lost: Cell<bool>,
    /// When it last turned true, if it is.
    since: Cell<Option<Stamp>>,
    /// How often it turned true; `None` before its first test.
    pub(super) episodes: Cell<Option<u64>>,
    pub(super) mistake: RefCell<Option<String>>,
}

impl Condition {
    pub(super) fn new(term: &Term) -> Condition {
        Condition {
            term: term.clone(),
            selections: term.selections(),
            statuses: OnceCell::new(),
            events_lost: Cell::new(false),
            since: Cell::new(None),
            episodes: Cell::new(None),
            mistake: RefCell::new(None),
        }
    }

    /// When it last turned true, if it is, and no status that it reads is in doubt.
    fn proven_since(&self, world: &World) -> Option<Stamp> {
        let since = self.since.get()?;
        let statuses = self.statuses(world);
        (!world.doubts_status(statuses)).then(|| world.no_earlier_than_proof(statuses, since))
    }

    fn statuses(&self, world: &World) -> &[usize] {
        self.statuses
            .get_or_init(|| world.statuses_read(&self.term))
    }

    pub(super) fn test(&self, world: &World, stamp: Stamp) {
        // Halfway through a list, a selection holds a state that never existed.
        if self
            .selections
            .iter()
            .map(|&s| &world.stores[s])
            .any(|store| store.query.is_some() && !store.synced)
        {
            return;
        }
        let outcome = world.at().test(&self.term);
        world.remarks.borrow_mut().clear();
        let turned = outcome == Ok(true) && self.since.get().is_none();
        if turned {
            self.since.set(Some(Stamp {
                at: stamp.at.max(world.start),
                ..stamp
            }));
        } else if outcome != Ok(true) {
            self.since.set(None);
        }
        self.episodes.set(Some(
            self.episodes
                .get()
                .map_or(0, |count| count + u64::from(turned)),
        ));
        *self.mistake.borrow_mut() = match outcome {
            Err(Fault::Invalid(why) | Fault::OverLimit(why)) => Some(why),
            _ => None,
        };
    }
}

pub enum Aim {
    /// True, no sooner than `earliest`, and then for `steady_for`, all counted from `from`.
    Reach {
        from: Instant,
        earliest: Instant,
        steady_for: Duration,
    },
    /// Never false before `until`.
    Keep { until: Instant },
}

#[derive(Debug)]
pub enum Verdict {
    Reached(Stamp),
    /// True too early, or false too early.
    Violated(Stamp, Explanation),
    /// It waits for objects whose status is final.
    Unreachable,
    Mistake(String),
}

pub struct Goal {
    pub(super) condition: Rc<Condition>,
    aim: Aim,
    /// For each selection, how many of our writes it must have seen first.
    pub writes: Vec<(usize, u64)>,
    /// The loop's object, if the condition reads nothing else.
    member: Option<Uid>,
    /// Its verdict or its stretch has changed.
    pub changed: Notify,
    stretch: Cell<Option<Stamp>>,
    /// When a watch last came back from a gap in which it missed events.
    lost_until: Cell<Option<Instant>>,
    verdict: OnceCell<Verdict>,
}

impl Goal {
    pub(super) fn new(condition: Rc<Condition>, aim: Aim, writes: Vec<(usize, u64)>) -> Goal {
        Goal {
            member: condition.term.sole_member(),
            changed: Notify::new(),
            condition,
            aim,
            writes,
            stretch: Cell::new(None),
            lost_until: Cell::new(None),
            verdict: OnceCell::new(),
        }
    }

    pub fn verdict(&self) -> Option<&Verdict> {
        self.verdict.get()
    }

    pub fn selections(&self) -> &[usize] {
        &self.condition.selections
    }

    /// When the condition turned true, and when it will have been so for long enough.
    pub fn stretch(&self) -> Option<(Stamp, Instant)> {
        let (
            Aim::Reach {
                from, steady_for, ..
            },
            Some(since),
        ) = (&self.aim, self.stretch.get())
        else {
            return None;
        };
        Some((
            since,
            since
                .at
                .max(*from)
                .max(self.lost_until.get().unwrap_or(*from))
                + *steady_for,
        ))
    }

    /// Decides a wait whose stretch has passed with no event to mark its end.
    pub fn reached(&self, since: Stamp) {
        _ = self.verdict.set(Verdict::Reached(since));
    }

    pub fn give_up(&self) {
        _ = self.verdict.set(Verdict::Unreachable);
    }

    pub(super) fn lost_events(&self, selection: usize, until: Instant) {
        if self.selections().contains(&selection) {
            self.lost_until.set(Some(until));
        }
    }

    /// The one object whose next event is all that can change its standing.
    pub(super) fn awaited_object(&self, world: &World) -> Option<Uid> {
        (self.member).filter(|_| world.has_seen(&self.writes) && !world.has_doubts())
    }

    pub(super) fn judge(&self, world: &World, stamp: Stamp) {
        if self.verdict().is_some() || !world.has_seen(&self.writes) {
            return;
        }
        let before = self.stretch();
        if let Some(verdict) = self.decide(world, stamp) {
            _ = self.verdict.set(verdict);
        }
        if self.verdict().is_some() || self.stretch() != before {
            self.changed.notify_waiters();
        }
    }

    fn decide(&self, world: &World, stamp: Stamp) -> Option<Verdict> {
        if let Some(why) = &*self.condition.mistake.borrow() {
            return Some(Verdict::Mistake(why.clone()));
        }
        let violated = |stamp| {
            Some(Verdict::Violated(
                stamp,
                world.explain(&self.condition.term),
            ))
        };
        // A late event happened at some time before its stamp, perhaps before the limit.
        let is_after = |limit| stamp.at >= limit && !stamp.late;
        let since = match self.aim {
            Aim::Reach { .. } => self.condition.proven_since(world),
            // A hold starts with the first status that can be believed.
            Aim::Keep { .. }
                if self.stretch.get().is_none()
                    && world.doubts_status(self.condition.statuses(world)) =>
            {
                return None;
            }
            Aim::Keep { .. } => self.condition.since.get(),
        };
        let verdict = match (&self.aim, since) {
            (Aim::Keep { .. }, Some(_)) => None,
            (Aim::Keep { until }, None) if is_after(*until) && self.stretch.get().is_some() => {
                Some(Verdict::Reached(stamp))
            }
            (Aim::Keep { .. }, None) => violated(stamp),
            (Aim::Reach { from, earliest, .. }, Some(since)) if since.at.max(*from) < *earliest => {
                violated(since)
            }
            (Aim::Reach { steady_for, .. }, Some(since)) => {
                steady_for.is_zero().then_some(Verdict::Reached(since))
            }
            (Aim::Reach { .. }, None) => self
                .stretch()
                .filter(|(_, end)| is_after(*end))
                .map(|(since, _)| Verdict::Reached(since)),
        };
        self.stretch.set(since);
        verdict
    }
}
