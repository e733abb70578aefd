//! Where a run's phases and milestones lie on its clock.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::axis::{Axis, Unit};
use super::chart::Band;
use crate::report::figures::{self, Figure};
use crate::results::{Check, Moment, Phase, Results, Trial};
use crate::text::seconds;

/// Narrower shading would be noise, so past this many, neighbouring phases share a band.
const MOST_BANDS: usize = 60;
/// In a row of very many phases, those within this many percent of the axis are drawn as one.
const GRAIN: f64 = 0.2;

/// A title, and the phases that are shown together under it.
pub type Row<'a> = (String, Vec<&'a Phase>);

/// The x axis that all of a run's charts over time share.
pub struct Clock {
    pub axis: Axis,
    pub bands: Vec<Band>,
    start: Moment,
}

impl Clock {
    pub fn new(results: &Results) -> Clock {
        let mut clock = Clock {
            axis: Axis::between(0.0, results.seconds, Unit::Seconds),
            bands: vec![],
            start: results.started,
        };
        for (index, phases) in results.phases.chunks(per_band(results)).enumerate() {
            let (first, last) = (&phases[0], &phases[phases.len() - 1]);
            let (from, to) = (clock.span(first).0, clock.span(last).1);
            let label = match phases.len() {
                1 => first.name.clone(),
                _ => format!("{} to {}", first.name, last.name),
            };
            clock.bands.push(Band {
                class: match index % 2 {
                    _ if phases.iter().any(went_wrong) => "wrong",
                    0 => "even",
                    _ => "odd",
                },
                at: clock.axis.stretch(from, to),
                hint: format!("{label}: {} to {}", seconds(from), seconds(to)),
                // Only a few would have room, and those would stand out for no reason.
                label: if figures::is_long(results) {
                    String::new()
                } else {
                    label
                },
            });
        }
        clock
    }

    fn since_start(&self, moment: Moment) -> f64 {
        moment.0.duration_since(self.start.0).as_secs_f64()
    }

    pub fn span(&self, phase: &Phase) -> (f64, f64) {
        let from = self.since_start(phase.started);
        (from, from + phase.seconds)
    }

    pub fn span_of_trial(&self, trial: &Trial) -> Option<(f64, f64)> {
        let from = self.since_start(trial.started?);
        Some((from, from + trial.seconds))
    }

    pub fn blind(&self, from: f64, to: f64, selection: &str) -> Band {
        Band {
            class: "blind",
            at: self.axis.stretch(from, to),
            label: String::new(),
            hint: format!("blind to {selection} for {}", seconds(to - from)),
        }
    }
}

fn per_band(results: &Results) -> usize {
    results.phases.len().div_ceil(MOST_BANDS).max(1)
}

pub fn went_wrong(phase: &Phase) -> bool {
    phase.cut_short || phase.checks.iter().any(Check::fails)
}

/// A row for each group of phases, and one for the blind intervals.
pub fn timeline(results: &Results, clock: &Clock, groups: &[Row]) -> Value {
    let rows: Vec<_> = (groups.iter())
        .map(|(title, phases)| row(title, phases, clock))
        .collect();
    let blind = results.blind_intervals.iter().map(|blind| {
        let from = clock.since_start(blind.started);
        clock.blind(from, from + blind.seconds, &blind.selection)
    });
    json!({
        "axis": clock.axis,
        "rows": rows,
        "blind": Vec::from_iter(blind),
        "per_band": per_band(results),
    })
}

fn row(title: &str, phases: &[&Phase], clock: &Clock) -> Value {
    let grain = |seconds: f64| (clock.axis.place(seconds) / GRAIN) as u32;
    let is_crowded = phases.len() > MOST_BANDS;
    let together = |a: &&Phase, b: &&Phase| {
        let [a, b] = [a, b].map(|phase| (grain(clock.span(phase).0), went_wrong(phase)));
        is_crowded && a == b
    };
    let bars = phases.chunk_by(together).map(|phases| {
        let (first, last) = (phases[0], phases[phases.len() - 1]);
        let hint = match phases.len() {
            1 => format!("{}: {}", first.name, seconds(first.seconds)),
            _ => format!("{} to {}", first.name, last.name),
        };
        let at = clock.axis.stretch(clock.span(first).0, clock.span(last).1);
        json!({"at": at, "wrong": went_wrong(first), "hint": hint})
    });
    let mut marks = Vec::new();
    for phase in phases {
        let (start, milestones) = (clock.span(phase).0, phase.milestones.iter());
        marks.extend(milestones.map(|milestone| (start + milestone.seconds, milestone, phase)));
    }
    if marks.len() > MOST_BANDS {
        let mut taken = HashSet::new();
        marks.retain(|(at, milestone, _)| taken.insert((grain(*at), milestone.approximate)));
    }
    let marks = marks.into_iter().map(|(at, milestone, phase)| {
        let about = if milestone.approximate { "about " } else { "" };
        let (name, time, since) = (&milestone.name, seconds(at), seconds(milestone.seconds));
        json!({
            "at": clock.axis.place(at),
            "approximate": milestone.approximate,
            "hint": format!("{name} at {about}{time}, {since} into {}", phase.name),
        })
    });
    // A dot stands on the run's clock, while a milestone's figure counts from the start of its phase.
    let when = |figure: &Figure| match (phases, &figure.values[..], figure.median()) {
        ([only], [_], Some(since)) => {
            let at = seconds(clock.span(only).0 + since);
            format!("at {at} ({} into the phase)", figure.typical())
        }
        _ => format!("typically {} into the phase", figure.typical()),
    };
    let milestones = figures::milestones(phases);
    let milestones = (milestones.iter()).map(|(name, figure)| (name, when(figure)));
    json!({
        "title": title,
        "rounds": phases.len(),
        "span": (phases.len() == 1).then(|| clock.span(phases[0])),
        "took": Figure::lengths(phases).typical(),
        "cut_short": phases.iter().any(|phase| phase.cut_short),
        "under_way": phases.iter().any(|phase| phase.under_way),
        "milestones": Vec::from_iter(milestones),
        "bars": Vec::from_iter(bars),
        "marks": Vec::from_iter(marks),
    })
}
