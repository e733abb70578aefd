//! From runs to figures, each with one reading a run.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::{Figure, Sample};
use crate::results::{Better, Gate, Latency, PHASE_TIME, POD_STATES, Phase, Results};
use crate::stats::significance::median_interval;
use crate::stats::{Statistic, statistic};
use crate::text::Unit;

/// What one run tells of one figure.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    /// The truth lies from `low` to `high`.
    Seen {
        value: f64,
        low: f64,
        high: f64,
    },
    /// The run failed before it got there, or its pods never did.
    Never,
    Missing,
}

impl Reading {
    /// An approximate time is later than the truth, by an unknown amount.
    fn new(value: f64, approximate: bool, lower_bound: bool) -> Reading {
        Reading::Seen {
            value,
            low: if approximate { 0.0 } else { value },
            high: if lower_bound { f64::INFINITY } else { value },
        }
    }

    /// A median would hide a slowdown that strikes only some of the rounds.
    fn mean(rounds: &[Reading]) -> Reading {
        let mut sums = [0.0; 3];
        for round in rounds {
            let Reading::Seen { value, low, high } = *round else {
                return *round;
            };
            sums = [sums[0] + value, sums[1] + low, sums[2] + high];
        }
        let [value, low, high] = sums.map(|sum| sum / rounds.len() as f64);
        Reading::Seen { value, low, high }
    }

    fn highest(self, other: Reading) -> Reading {
        match (self, other) {
            (
                Reading::Seen { value, low, high },
                Reading::Seen {
                    value: v,
                    low: l,
                    high: h,
                },
            ) => Reading::Seen {
                value: value.max(v),
                low: low.max(l),
                high: high.max(h),
            },
            (Reading::Seen { .. }, unseen) | (unseen, _) => unseen,
        }
    }
}

/// In the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    Milestone,
    PhaseTime,
    Pods,
    Record { duration: bool },
}

type Key = (Kind, String);

/// A phase, with the later rounds that repeat it.
#[derive(Default)]
struct Cycle<'a> {
    names: IndexSet<&'a str>,
    figures: IndexMap<Key, Found<'a>>,
}

/// By the id of each run that has the figure: the phases that do, and every reading of each.
type Found<'a> = HashMap<&'a str, IndexMap<&'a str, Vec<Reading>>>;

/// Every figure of these runs, not yet judged.
pub fn read(sides: &[Vec<&Results>; 2]) -> Vec<Figure> {
    let latest = sides.iter().filter_map(|runs| runs.last());
    let gates: Vec<Gate> = latest.flat_map(|run| run.gates.clone()).collect();
    let cycles = cycles(&sides.concat());
    let mut figures = Vec::new();
    for (first, cycle) in &cycles {
        for ((kind, name), found) in &cycle.figures {
            let better = Better::of(&gates, first, name, *kind == Kind::Milestone);
            let duration = *kind != Kind::Record { duration: false };
            let maxima = POD_STATES.map(|state| Latency::figure(state, "max"));
            let is_maximum = *kind == Kind::Pods && maxima.contains(name);
            let reading = |run: &&Results| match cycle.reading(found, run, is_maximum, better) {
                // Nothing says which way such a figure is worse.
                Reading::Never if !duration && better == Better::Neither => Reading::Missing,
                reading => reading,
            };
            let readings = sides
                .each_ref()
                .map(|runs| runs.iter().map(reading).collect());
            let mut latest_first = sides.iter().flatten().rev();
            let unit = match duration {
                true => Unit::Seconds.name(),
                false => latest_first.find_map(|run| run.series.get(name)?.unit()),
            };
            figures.push(Figure {
                first_round: (*first).into(),
                unit: unit.map(str::to_owned),
                ..figure(cycle.title(), name, duration, better, readings)
            });
        }
    }
    // A gate that nothing answers to must not pass unseen.
    let unanswered = gates.iter().filter(|gate| {
        let answers = |(first, cycle): (&&str, &Cycle)| {
            cycle
                .figures
                .keys()
                .any(|(_, name)| gate.covers(first, name))
        };
        !cycles.iter().any(answers)
    });
    let unanswered: IndexSet<_> = unanswered
        .map(|gate| (gate.phase.as_deref().unwrap_or("*"), &gate.figure))
        .collect();
    for (phase, name) in unanswered {
        let readings = sides
            .each_ref()
            .map(|runs| vec![Reading::Missing; runs.len()]);
        let better = Better::of(&gates, phase, name, false);
        figures.push(figure(phase.into(), name, false, better, readings));
    }
    figures.retain(|figure| {
        let mut values = figure.samples.iter().flat_map(|sample| &sample.values);
        figure.better != Better::Neither || values.any(|value| value.is_finite())
    });
    figures
}

/// Every figure of runs that have no other side.
pub fn of_runs(runs: Vec<&Results>) -> Vec<Figure> {
    read(&[vec![], runs])
}

impl Figure {
    /// One for each of the runs that [`of_runs`] was given.
    pub(super) fn readings(&self) -> &[Reading] {
        &self.samples[1].readings
    }
}

/// By the name of their first rounds.
fn cycles<'a>(runs: &[&'a Results]) -> IndexMap<&'a str, Cycle<'a>> {
    // A run that was stored without `round_of` is folded like those that have it.
    let phases = runs.iter().flat_map(|run| &run.phases);
    let firsts: HashMap<_, _> = phases
        .filter_map(|phase| Some((&phase.name, phase.round_of.as_ref()?)))
        .collect();
    let mut cycles = IndexMap::<&str, Cycle>::new();
    for run in runs {
        let stopped = stopped_in(run);
        // A search tries other values in each run. Its answer is a record.
        for phase in run.phases.iter().filter(|phase| !phase.trial) {
            let first = firsts.get(&phase.name).copied().unwrap_or(&phase.name);
            let cycle = cycles.entry(first).or_default();
            cycle.names.insert(&phase.name);
            for (key, reading) in readings(run, phase, stopped == Some(&phase.name)) {
                let rounds = cycle
                    .figures
                    .entry(key)
                    .or_default()
                    .entry(&run.run_id)
                    .or_default();
                rounds.entry(&phase.name).or_default().push(reading);
            }
        }
    }
    for cycle in cycles.values_mut() {
        cycle.figures.sort_by_key(|(kind, _), _| *kind);
    }
    cycles
}

/// The phase in which a run ended early.
fn stopped_in(run: &Results) -> Option<&str> {
    let last = run.phases.iter().rfind(|phase| phase.name != "finally");
    run.error.as_ref().and(last).map(|phase| &*phase.name)
}

fn readings(run: &Results, phase: &Phase, stopped: bool) -> Vec<(Key, Reading)> {
    let mut all = vec![(
        (Kind::PhaseTime, PHASE_TIME.into()),
        Reading::new(phase.seconds, false, stopped),
    )];
    for milestone in &phase.milestones {
        let reading = Reading::new(milestone.seconds, milestone.approximate, false);
        all.push(((Kind::Milestone, milestone.name.clone()), reading));
    }
    for (state, latency) in &phase.pod_latency {
        let seen = |value| Reading::new(value, latency.approximate > 0, false);
        for (name, value) in latency.figures(state) {
            all.push(((Kind::Pods, name), value.map_or(Reading::Never, seen)));
        }
    }
    for name in phase.records.keys() {
        let duration = run.series.get(name).is_some_and(|series| series.duration);
        for (value, lower_bound) in run.rounds(phase, name) {
            let seen = |value| Reading::new(value, false, lower_bound);
            let reading = value.as_f64().map_or(Reading::Missing, seen);
            all.push(((Kind::Record { duration }, name.clone()), reading));
        }
    }
    all
}

impl Cycle<'_> {
    fn reading(&self, found: &Found, run: &Results, is_maximum: bool, better: Better) -> Reading {
        let Some(rounds) = found.get(&*run.run_id) else {
            return if run.error.is_some() {
                Reading::Never
            } else {
                Reading::Missing
            };
        };
        let mut readings: Vec<_> = rounds.values().flatten().copied().collect();
        // A record of a time that never ended has no data, so a gate may not overlook such a round.
        if better == Better::Neither {
            readings.retain(|reading| !matches!(reading, Reading::Missing));
        }
        match stopped_in(run) {
            Some(phase) if self.names.contains(phase) && !rounds.contains_key(phase) => {
                Reading::Never
            }
            _ if readings.is_empty() => Reading::Missing,
            _ if is_maximum => readings.iter().copied().fold(readings[0], Reading::highest),
            _ => Reading::mean(&readings),
        }
    }

    /// The first round's name, with `*` for each number or word that differs in another's.
    fn title(&self) -> String {
        let words = |name: &str| -> Vec<String> {
            let chars: Vec<_> = name.chars().collect();
            let alike = |a: &char, b: &char| {
                a.is_numeric() && b.is_numeric() || a.is_alphabetic() && b.is_alphabetic()
            };
            chars.chunk_by(alike).map(String::from_iter).collect()
        };
        let mut title = words(self.names[0]);
        for name in &self.names {
            let differing = title
                .iter_mut()
                .zip(words(name))
                .filter(|(own, other)| *own != other);
            differing.for_each(|(own, _)| *own = "*".into());
        }
        title.concat()
    }
}

fn figure(
    phase: String,
    name: &str,
    duration: bool,
    better: Better,
    readings: [Vec<Reading>; 2],
) -> Figure {
    Figure {
        first_round: phase.clone(),
        phase,
        name: name.to_owned(),
        duration,
        unit: None,
        better,
        samples: readings.map(|readings| sample(readings, better)),
        change: None,
        p: None,
        p_adjusted: None,
        verdict: None,
        hidden: None,
    }
}

fn sample(readings: Vec<Reading>, better: Better) -> Sample {
    let value = |reading: &Reading| match reading {
        Reading::Seen { value, .. } => Some(*value),
        Reading::Never if better == Better::Higher => Some(f64::NEG_INFINITY),
        Reading::Never => Some(f64::INFINITY),
        Reading::Missing => None,
    };
    let values: Vec<_> = readings.iter().filter_map(value).collect();
    let count = |is: fn(&&Reading) -> bool| readings.iter().filter(is).count();
    Sample {
        n: values.len(),
        median: statistic(&values, Statistic::Quantile(0.5)),
        interval: median_interval(&values),
        never: count(|reading| matches!(reading, Reading::Never)),
        missing: readings.len() - values.len(),
        approximate: count(
            |reading| matches!(reading, Reading::Seen { value, low, .. } if low < value),
        ),
        lower_bounds: count(
            |reading| matches!(reading, Reading::Seen { value, high, .. } if high > value),
        ),
        values,
        readings,
    }
}
