//! What a timer has measured, and what lost or late events leave of its statistics.

use std::rc::Rc;

use super::World;
use super::groups::GroupKey;
use super::timer::Timing;
use crate::plan::{Fault, Measure, Missing, Timer};
use crate::results::Latency;
use crate::stats::{Durations, Estimate, Statistic, Throughput};

/// The measurements of one group of objects. Each reading takes a copy, so the large parts are shared.
#[derive(Clone, Default)]
pub struct Timings {
    values: Rc<Durations>,
    arrivals: Rc<Throughput>,
    arrived: u64,
    approximate: u64,
    /// Some time started earlier than it was seen to, by an unknown amount.
    pub started_late: bool,
    pub unfinished: u64,
    /// The first few objects that went away before they got there.
    pub lost: Rc<Vec<String>>,
}

impl Timings {
    pub fn add(&mut self, value: f64, is_approximate: bool) {
        Rc::make_mut(&mut self.values).add(value);
        self.arrived += 1;
        self.approximate += u64::from(is_approximate);
    }

    /// Counts an object that reached the goal so many seconds into the phase.
    pub fn add_arrival(&mut self, at: f64, is_late: bool) {
        Rc::make_mut(&mut self.arrivals).add(at, is_late);
        self.arrived += 1;
        self.approximate += u64::from(is_late);
    }

    pub fn latency(&self) -> Latency {
        let of = |statistic| {
            let seconds = self.values.statistic(statistic, self.unfinished);
            seconds.filter(|seconds| seconds.is_finite())
        };
        let [p50, p90, p95, p99] = [0.5, 0.9, 0.95, 0.99].map(|q| of(Statistic::Quantile(q)));
        Latency {
            count: self.values.len() + self.unfinished,
            unfinished: self.unfinished,
            approximate: self.approximate,
            p50,
            p90,
            p95,
            p99,
            max: of(Statistic::Max),
            distribution: self.values.distribution(),
        }
    }
}

pub fn unobserved(why: &str) -> Fault {
    Fault::NoData(Missing::Unobserved(why.into()))
}

impl World {
    /// The timing behind a timer, and the key of the current group in it.
    pub(super) fn timing_in_group(&self, timer: &Timer) -> Result<(&Timing, GroupKey), Fault> {
        let (timer, key) = self.timer_in_group(timer);
        let (timing, _) = self
            .timing(&timer)
            .ok_or_else(|| Fault::no_data("no phase is under way"))?;
        timing.fault.clone().map_or(Ok((timing, key)), Err)
    }

    pub(super) fn timed(&self, timer: &Timer, statistic: Statistic) -> Result<Estimate, Fault> {
        use {Measure::*, Statistic::*};
        let (timing, key) = self.timing_in_group(timer)?;
        let store = &self.stores[timer.set.selection];
        let timings = self
            .timings_in_group(timer)
            .unwrap_or_else(|| timing.timings(store).swap_remove(&key).unwrap_or_default());
        let (arrived, unfinished) = (timings.arrived, timings.unfinished);
        let is_lower_bound = match (&timer.measure, statistic) {
            (Throughput, _) if timing.events_lost => {
                return Err(unobserved("the watch lost events"));
            }
            (_, Count) | (Entries, Sum | Max) => timing.events_lost,
            (TimeTo, _) => timing.missed_births,
            (TimeSincePhase, _) => false,
            _ if timing.events_lost => return Err(unobserved("the watch lost events")),
            (TimeBetween(_), _) => timings.started_late,
            _ => false,
        };
        let value = match timer.measure {
            Throughput => timings
                .arrivals
                .statistic(statistic, timing.elapsed(self.now)),
            _ => timings.values.statistic(statistic, unfinished),
        };
        let (name, goal) = (&store.name, &timer.goal.text);
        let nothing = || match &timer.measure {
            TimeBetween(start) => {
                format!("nothing of `{name}` turned `{}` in this phase", start.text)
            }
            Throughput if arrived == 0 => {
                format!("nothing of `{name}` turned `{goal}` in this phase")
            }
            Throughput => format!(
                "all {arrived} got there too quickly: the first second is only the baseline, and the last has not ended"
            ),
            Entries => format!("`{name}` held nothing in this phase"),
            _ => format!("nothing of `{name}` appeared in this phase"),
        };
        let value = value.ok_or_else(|| match timing.events_lost && timer.start().is_some() {
            true => unobserved("the watch lost events"),
            false => Fault::no_data(nothing()),
        })?;
        if unfinished > 0 {
            self.caution(format!(
                "only {arrived} of {} got there",
                arrived + unfinished
            ));
        }
        if timings.approximate > 0 {
            self.caution(format!(
                "{} of the times are approximate",
                timings.approximate
            ));
        }
        Ok(match is_lower_bound {
            true if !timing.events_lost && !timing.missed_births => {
                self.caution("a lower bound, since the start of some was seen late");
                Estimate::Above(value)
            }
            events_lost => self.estimate(value, events_lost),
        })
    }
}
