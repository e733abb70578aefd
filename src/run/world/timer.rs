//! `time_to` and `time_since_phase`: one duration for each object that appears in a phase.

use std::collections::HashSet;

use tokio::time::Instant;

use super::Stamp;
use super::explain::{SHOWN, describe};
use super::store::{Entry, Store};
use crate::plan::eval::{At, NoRun};
use crate::plan::{Fault, Flag, Op, Term, Timer};
use crate::results::Latency;
use crate::stats::{Durations, Statistic};
use crate::watch::{Object, Uid};

/// The API's stamps are whole seconds, so their difference is off by up to one; the rest is slack.
const GRAIN: f64 = 1.25;

pub struct Timing {
    timer: Timer,
    start: Instant,
    pub done: Durations,
    pub approximate: u64,
    pub fault: Option<Fault>,
    /// Objects may have come and gone unseen.
    pub events_lost: bool,
    /// Some objects appeared while events were lost, so their times start too late.
    pub missed_births: bool,
    /// How many times to readiness the API's own stamps contradict, and by how much at most.
    pub disputed: (u64, f64),
    waiting: HashSet<Uid>,
    /// Those that went away before they got there, and the first few of them.
    lost: u64,
    lost_examples: Vec<String>,
}

impl Timing {
    pub(super) fn new(timer: Timer, start: Instant) -> Timing {
        Timing {
            timer,
            start,
            done: Durations::default(),
            approximate: 0,
            fault: None,
            events_lost: false,
            missed_births: false,
            disputed: (0, 0.0),
            waiting: HashSet::new(),
            lost: 0,
            lost_examples: vec![],
        }
    }

    pub(super) fn seen(&mut self, entry: &Entry, is_new: bool, stamp: Stamp) {
        let object = &entry.object;
        let is_other = self
            .timer
            .set
            .only
            .as_ref()
            .is_some_and(|only| only.uid() != object.uid);
        if is_new && entry.born.at >= self.start && !is_other {
            self.waiting.insert(object.uid);
        } else if !self.waiting.contains(&object.uid) {
            return;
        }
        let arrived = passes(self.timer.set.filter.as_ref(), object)
            .and_then(|counts| Ok(counts && passes(Some(&self.timer.goal), object)?));
        match arrived {
            Ok(true) => self.arrive(entry, stamp),
            Ok(false) => {}
            Err(fault) => self.fault = Some(fault),
        }
    }

    fn arrive(&mut self, Entry { object, born, .. }: &Entry, stamp: Stamp) {
        self.waiting.remove(&object.uid);
        let origin = if self.timer.from_phase_start {
            Stamp {
                at: self.start,
                late: false,
            }
        } else {
            *born
        };
        let seconds = stamp.at.saturating_duration_since(origin.at).as_secs_f64();
        self.done.add(seconds);
        if stamp.late || origin.late {
            self.approximate += 1;
        } else if let (Op::Flag(Flag::Ready), Some(created), Some(ready)) =
            (&*self.timer.goal.op, object.created, object.ready_since)
        {
            let apart = (stamp.at.saturating_duration_since(born.at).as_secs_f64()
                - (f64::from(ready) - f64::from(created)))
            .abs();
            if apart > GRAIN {
                self.disputed = (self.disputed.0 + 1, self.disputed.1.max(apart));
            }
        }
    }

    pub(super) fn gone(&mut self, object: &Object, by_us: bool) {
        if self.waiting.remove(&object.uid) && !by_us && self.counts(object) {
            self.lost += 1;
            if self.lost_examples.len() < SHOWN {
                self.lost_examples
                    .push(format!("{} (since deleted)", describe(object)));
            }
        }
    }

    fn counts(&self, object: &Object) -> bool {
        passes(self.timer.set.filter.as_ref(), object) != Ok(false)
    }

    fn still_waiting<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = &'a Object> {
        let wanted = self
            .waiting
            .iter()
            .filter(|uid| !store.deleted_by_us.contains(uid));
        wanted
            .filter_map(|uid| store.objects.get(uid))
            .map(|entry| &entry.object)
            .filter(|object| self.counts(object))
    }

    /// Whether lost events may have made this statistic too small.
    pub fn understates(&self, statistic: Statistic) -> bool {
        match statistic {
            Statistic::Count => self.events_lost,
            _ => self.missed_births && !self.timer.from_phase_start,
        }
    }

    pub fn unfinished(&self, store: &Store) -> u64 {
        self.lost + self.still_waiting(store).count() as u64
    }

    pub fn stragglers(&self, store: &Store) -> Vec<String> {
        let mut waiting: Vec<_> = self.still_waiting(store).collect();
        waiting.sort_by_key(|object| &object.name);
        waiting
            .into_iter()
            .map(describe)
            .chain(self.lost_examples.iter().cloned())
            .take(SHOWN)
            .collect()
    }

    pub fn latency(&self, store: &Store) -> Latency {
        let unfinished = self.unfinished(store);
        let of = |statistic| {
            self.done
                .statistic(statistic, unfinished)
                .filter(|seconds| seconds.is_finite())
        };
        let [p50, p90, p95, p99] = [0.5, 0.9, 0.95, 0.99].map(|q| of(Statistic::Quantile(q)));
        let count = self.done.len() + unfinished;
        Latency {
            count,
            unfinished,
            approximate: self.approximate,
            p50,
            p90,
            p95,
            p99,
            max: of(Statistic::Max),
            distribution: self.done.distribution(),
        }
    }
}

fn passes(test: Option<&Term>, object: &Object) -> Result<bool, Fault> {
    test.map_or(Ok(true), |test| At::new(&NoRun).on(object).test(test))
}
