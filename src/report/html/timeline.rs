//! Where a run's phases and milestones lie on its clock.

use serde_json::{Value, json};

use super::axis::{Axis, Unit};
use super::chart::Band;
use crate::report::figures::{self, Figure};
use crate::results::{Check, Moment, Phase, Results};
use crate::text::seconds;

/// Narrower shading would be noise, so past this many, neighbouring phases share a band.
const MOST_BANDS: usize = 60;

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
pub fn timeline(results: &Results, clock: &Clock, groups: &[(String, Vec<&Phase>)]) -> Value {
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
    let (mut bars, mut marks) = (Vec::new(), Vec::new());
    for phase in phases {
        let (from, to) = clock.span(phase);
        let ending = if phase.cut_short { ", cut short" } else { "" };
        bars.push(json!({
            "at": clock.axis.stretch(from, to),
            "wrong": went_wrong(phase),
            "hint": format!("{}: {}{ending}", phase.name, seconds(phase.seconds)),
        }));
        marks.extend(phase.milestones.iter().map(|milestone| {
            let about = if milestone.approximate { "about " } else { "" };
            let time = seconds(milestone.seconds);
            json!({
                "at": clock.axis.place(from + milestone.seconds),
                "approximate": milestone.approximate,
                "hint": format!("{} at {about}{time} into {}", milestone.name, phase.name),
            })
        }));
    }
    let milestones = figures::milestones(phases);
    let milestones = (milestones.iter()).map(|(name, figure)| (name, figure.typical()));
    json!({
        "title": title,
        "rounds": phases.len(),
        "took": Figure::lengths(phases).typical(),
        "cut_short": phases.iter().any(|phase| phase.cut_short),
        "milestones": Vec::from_iter(milestones),
        "bars": bars,
        "marks": marks,
    })
}
