//! `over_time`: an expression's value through a phase, updated by each event.

use std::collections::HashMap;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::World;
use super::census::{push_thinned, thinned};
use super::groups::{GroupKey, MAX_GROUPS, key_of, named, too_many_groups};
use super::timings::unobserved;
use super::totals::{Aggregate, Totals};
use crate::plan::eval::{At, Outcome, Probes};
use crate::plan::operators::exact;
use crate::plan::{Fault, Number, Op, OverTime, Probe, Series, Term, Value};
use crate::results;
use crate::stats::{Estimate, Statistic, Weighted, thin};
use crate::text::seconds;
use crate::watch::{EventType, Object};

/// The series of so many groups are saved, those with the highest peaks.
const MOST_SAVED_GROUPS: usize = 24;
/// A chart has the whole run on its axis, so it cannot show more stretches of it than this.
const STRETCHES_OF_A_RUN: f64 = 2000.0;

pub struct Tracker {
    of: OverTime,
    start: Instant,
    selections: Vec<usize>,
    aggregates: Vec<Aggregate>,
    /// For each probe of the expression, by its key, the position of its first aggregate.
    positions: HashMap<u64, usize>,
    /// Without a `by`, the one group has an empty key.
    groups: IndexMap<GroupKey, Track>,
    /// The past of any group that has had no object yet.
    vacant: Track,
    /// The groups whose value may have changed. `None` is all of them.
    stale: Option<Vec<usize>>,
    is_over_limit: bool,
}

#[derive(Clone, Default)]
struct Track {
    /// One for each aggregate.
    totals: Vec<Totals>,
    history: History,
}

/// Times are seconds into the phase.
#[derive(Clone, Default)]
struct History {
    earlier: Weighted,
    /// Since when it has had its current value.
    current: Option<(f64, Number)>,
    points: Vec<(f64, f64)>,
    /// Why it has no value yet.
    awaited: Option<Fault>,
    /// When it ceased to have a value, or turned out to be a mistake, and why.
    broken: Option<(f64, Fault)>,
    /// It has had a value that does not rest on absent fields.
    is_reported: bool,
}

/// Answers an expression's probes from the totals of one group.
struct FromTotals<'a> {
    world: &'a World,
    positions: &'a HashMap<u64, usize>,
    totals: &'a [Totals],
}

impl Probes for FromTotals<'_> {
    fn read(&self, term: &Term, probe: &Probe, at: At) -> Outcome {
        let Some(totals) = self
            .positions
            .get(&term.key)
            .map(|first| &self.totals[*first..])
        else {
            return self.world.read(term, probe, at);
        };
        Ok(match (probe, totals[0].count()?) {
            (Probe::Statistic(statistic, Series::Objects(_, each)), _) => {
                totals[0].statistic(*statistic, each, at.omitted_zeros.is_some())?
            }
            (Probe::All { .. }, count) => Value::Bool(count > 0 && totals[1].count()? == count),
            (Probe::None(_), count) => Value::Bool(count == 0),
            (_, count) => Value::number(count as f64),
        })
    }
}

impl History {
    fn note(&mut self, at: f64, outcome: Outcome) {
        let number = outcome.and_then(|value| match value {
            Value::Bool(flag) => Value::number(flag.into()).as_number(),
            value => exact(&value),
        });
        let at = self.current.map_or(at, |(since, _)| at.max(since));
        match (number, self.current) {
            _ if self.broken.is_some() => {}
            (Ok(number), Some((_, current))) if number == current => {}
            (Ok(number), current) => {
                if let Some((since, current)) = current {
                    self.earlier.add(current.value, at - since);
                }
                self.current = Some((at, number));
                push_thinned(&mut self.points, (at, number.value));
            }
            (Err(fault), None) if fault.is_absence() => self.awaited = Some(fault),
            (Err(fault), _) => self.broken = Some((at, fault)),
        }
    }
}

impl Tracker {
    fn new(of: OverTime, start: Instant) -> Tracker {
        let (mut aggregates, mut positions) = (Vec::new(), HashMap::new());
        of.expression.walk(&mut |part| {
            let sets = match &*part.op {
                Op::Probe(Probe::Count(set) | Probe::None(set)) => vec![(set, None)],
                Op::Probe(Probe::All { all, matching }) => vec![(all, None), (matching, None)],
                Op::Probe(Probe::Statistic(statistic, Series::Objects(set, each))) => {
                    vec![(set, Some((*statistic, each.clone())))]
                }
                _ => return,
            };
            positions.insert(part.key, aggregates.len());
            aggregates.extend(sets.into_iter().map(|(set, of)| Aggregate {
                set: set.clone(),
                of,
            }));
        });
        let vacant = Track {
            totals: vec![Totals::default(); aggregates.len()],
            ..Track::default()
        };
        let whole = of.by.is_none().then(|| (GroupKey::new(), vacant.clone()));
        Tracker {
            selections: of.expression.selections(),
            groups: whole.into_iter().collect(),
            of,
            start,
            aggregates,
            positions,
            vacant,
            stale: None,
            is_over_limit: false,
        }
    }

    fn add(&mut self, selection: usize, object: &Object, step: i64, omitted_zeros: &[bool]) {
        let tracks: Vec<&mut Track> = match &self.of.by {
            Some((_, grouped, slots)) if *grouped == selection => {
                let key = key_of(object, slots);
                if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&key) {
                    self.is_over_limit = true;
                    return;
                }
                let entry = self.groups.entry(key);
                self.stale
                    .iter_mut()
                    .for_each(|stale| stale.push(entry.index()));
                vec![entry.or_insert_with(|| self.vacant.clone())]
            }
            _ => {
                self.stale = None;
                self.groups
                    .values_mut()
                    .chain(self.of.by.as_ref().map(|_| &mut self.vacant))
                    .collect()
            }
        };
        for track in tracks {
            let totals = self.aggregates.iter().zip(&mut track.totals);
            for (aggregate, totals) in totals.filter(|(of, _)| of.set.selection == selection) {
                totals.add(aggregate, object, step, omitted_zeros);
            }
        }
    }

    fn update(&mut self, world: &World, at: Instant) {
        // Halfway through a list, a selection holds a state that never existed.
        if !self.selections.iter().all(|&s| world.stores[s].synced) {
            self.stale = None;
            return;
        }
        let seconds = at.saturating_duration_since(self.start).as_secs_f64();
        let (expression, positions) = (&self.of.expression, &self.positions);
        let update = |Track { totals, history }: &mut Track| {
            let probes = FromTotals {
                world,
                positions,
                totals,
            };
            let at = At::new(&probes);
            history.note(seconds, at.eval(expression));
            history.is_reported = history.is_reported || at.for_figure().eval(expression).is_ok();
        };
        match self.stale.replace(Vec::new()) {
            Some(stale) => stale
                .into_iter()
                .for_each(|index| update(&mut self.groups[index])),
            None => self
                .groups
                .values_mut()
                .chain(self.of.by.as_ref().map(|_| &mut self.vacant))
                .for_each(update),
        }
    }

    /// The keys of the groups that have had objects, each with whether it has had a value.
    pub(super) fn groups(&self) -> Result<impl Iterator<Item = (&GroupKey, bool)>, Fault> {
        let groups = self.groups.iter();
        let groups = groups.map(|(key, track)| (key, track.history.current.is_some()));
        (!self.is_over_limit)
            .then_some(groups)
            .ok_or_else(too_many_groups)
    }

    pub(super) fn reads_several_selections(&self) -> bool {
        self.selections.len() > 1
    }
}

impl World {
    /// Follows these from `start` to the phase's end, unless they are followed already.
    pub fn track<'a>(&mut self, start: Instant, all: impl Iterator<Item = &'a OverTime>) {
        for of in all {
            if self.trackers.contains_key(&of.key()) {
                continue;
            }
            let mut tracker = Tracker::new(of.clone(), start);
            for selection in of.expression.selections() {
                let store = &self.stores[selection];
                for object in store.objects() {
                    tracker.add(selection, object, 1, &store.omitted_zeros);
                }
            }
            tracker.update(self, start);
            self.trackers.insert(of.key(), tracker);
        }
    }

    /// Takes in a change that the selection's store has not yet.
    pub(super) fn total_up(&mut self, selection: usize, change: &EventType) {
        let (EventType::Put(object) | EventType::Gone(object)) = change else {
            return;
        };
        let store = &self.stores[selection];
        let trackers = self.trackers.values_mut();
        for tracker in trackers.filter(|tracker| tracker.selections.contains(&selection)) {
            if let Some(old) = store.get(object.uid) {
                tracker.add(selection, old, -1, &store.omitted_zeros);
            }
            if matches!(change, EventType::Put(_)) {
                tracker.add(selection, object, 1, &store.omitted_zeros);
            }
        }
    }

    /// Notes the values that events have changed, or with `all` that anything may have.
    pub(super) fn update_trackers(&mut self, at: Instant, all: bool) {
        if self.trackers.is_empty() {
            return;
        }
        let mut trackers = std::mem::take(&mut self.trackers);
        for tracker in trackers.values_mut() {
            tracker.stale.take_if(|_| all);
            tracker.update(self, at);
        }
        self.trackers = trackers;
    }

    pub(super) fn over_time(&self, expression: &Term, statistic: Statistic, at: At) -> Outcome {
        let (of, key) = self.over_time_in_group(expression);
        let tracker = self.trackers.get(&of.key());
        let tracker = tracker.ok_or_else(|| Fault::no_data("no phase is under way"))?;
        let history = &tracker.groups.get(&key).unwrap_or(&tracker.vacant).history;
        let (since, current) = match (&history.broken, history.current) {
            (Some((at, Fault::NoData(why))), _) => {
                let at = seconds(*at);
                return Err(unobserved(&format!(
                    "it had no value {at} into the phase: {why}"
                )));
            }
            (Some((_, mistake)), _) => return Err(mistake.clone()),
            (None, None) => {
                let unwatched = || Fault::no_data("its objects are not being watched");
                return Err(history.awaited.clone().unwrap_or_else(unwatched));
            }
            (None, Some(current)) => current,
        };
        if at.omitted_zeros.is_some() && !history.is_reported {
            let text = &expression.text;
            return Err(Fault::no_data(format!(
                "what `{text}` reads was absent throughout"
            )));
        }
        let gaps = self.gaps.iter().filter(|gap| {
            tracker.selections.contains(&gap.selection)
                && gap.to.is_none_or(|to| to > tracker.start)
        });
        let events_lost = gaps
            .map(|gap| gap.events_lost)
            .max()
            .filter(|_| statistic != Statistic::Last);
        match events_lost {
            Some(true) if statistic != Statistic::Max => {
                return Err(unobserved("the watch lost events"));
            }
            Some(false) => self.caution("approximate, since the watch was down for a time"),
            _ => {}
        }
        if let Some(&(first, _)) = history.points.first().filter(|first| first.0 > 0.0) {
            self.remark(
                format!("from its first value, {} into the phase", seconds(first)),
                false,
            );
        }
        let now = self
            .now
            .saturating_duration_since(tracker.start)
            .as_secs_f64();
        let latest = Some((current.value, (now - since).max(0.0)));
        let value = history
            .earlier
            .statistic(statistic, latest)
            .unwrap_or(current.value);
        Ok(Value::Number(Number {
            value,
            duration: current.duration && statistic != Statistic::Sum,
            above: matches!(
                self.estimate(value, events_lost == Some(true)),
                Estimate::Above(_)
            ),
        }))
    }

    /// The series of a phase that ends at `end`, in a run that has lasted `run_seconds`.
    pub fn series_over_time(&self, end: Instant, run_seconds: f64) -> Vec<results::OverTime> {
        let mut saved = Vec::new();
        for tracker in self.trackers.values() {
            let seconds = |at: Instant| at.saturating_duration_since(tracker.start).as_secs_f64();
            let offset = tracker
                .start
                .saturating_duration_since(self.start)
                .as_secs_f64();
            let in_phase = |at: f64| ((at + offset) * 1e3).round() / 1e3;
            let peak = |track: &Track| {
                let points = track.history.points.iter();
                points.map(|point| point.1.abs()).fold(0.0, f64::max)
            };
            let mut groups: Vec<_> = tracker
                .groups
                .iter()
                .map(|group| (peak(group.1), group))
                .collect();
            groups.sort_by(|a, b| b.0.total_cmp(&a.0));
            for (_, (key, Track { history, .. })) in groups.into_iter().take(MOST_SAVED_GROUPS) {
                let Some((_, current)) = history.current else {
                    continue;
                };
                let by = tracker.of.by.as_ref().map_or(&[][..], |(by, ..)| by);
                let points = thin(&thinned(&history.points), run_seconds / STRETCHES_OF_A_RUN);
                saved.push(results::OverTime {
                    expression: self.secrets.hide(&tracker.of.expression.text),
                    group: named(by, key, &self.secrets),
                    duration: current.duration,
                    unit: self.unit(&tracker.of.expression).name().map(str::to_owned),
                    thinned: points.len() < history.points.len(),
                    points: points
                        .into_iter()
                        .map(|(at, value)| (in_phase(at), value))
                        .collect(),
                    end: in_phase(
                        history
                            .broken
                            .as_ref()
                            .map_or(seconds(end), |broken| broken.0),
                    ),
                });
            }
        }
        saved
    }
}
