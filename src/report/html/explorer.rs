//! Every phase and round of a run, as data from which the script shows the one that a reader picks.

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::json;

use super::axis::Scale;
use super::chart::as_json;
use super::slowest;
use super::timeline::{Clock, Row, went_wrong};
use crate::report::figures::{self, plain};
use crate::report::search::amount;
use crate::results::{Check, Phase, Results};
use crate::text::clean;

const MOST_FACTS: usize = 80;

#[derive(Serialize)]
pub struct Explorer(#[serde(serialize_with = "as_json")] Data);

/// Tuples and numbered texts, since a run may have tens of thousands of phases.
#[derive(Serialize)]
struct Data {
    x: Scale,
    texts: IndexSet<String>,
    phases: Vec<PhaseData>,
    /// The name, the start and the end of each round of a loop, and of each trial of a search.
    rounds: Vec<(String, f64, f64)>,
}

/// Its name, start, end and row in the timeline; 1 if it went wrong; each milestone's name and
/// time, and 1 if that is approximate; and each fact's label and value. The facts are JSON
/// once more, so that the browser parses only those that it shows.
type PhaseData = (String, f64, f64, usize, u8, Vec<Mark>, String);
type Mark = (usize, f64, u8);

pub fn explorer(results: &Results, clock: &Clock, rows: &[Row]) -> Explorer {
    let mut texts = IndexSet::new();
    let mut number = |text: &str| texts.insert_full(clean(text)).0;
    let mut phases = Vec::new();
    for (row, (_, members)) in rows.iter().enumerate() {
        for phase in members {
            let (from, to) = clock.span(phase);
            let marks = phase.milestones.iter().map(|milestone| {
                let at = microseconds(from + milestone.seconds);
                (number(&milestone.name), at, milestone.approximate.into())
            });
            let marks = marks.collect();
            let facts = facts(results, phase, from).into_iter();
            let facts = facts.map(|(label, value)| (number(&label), number(&value)));
            let facts = json!(Vec::from_iter(facts)).to_string();
            let (name, wrong) = (clean(&phase.name), went_wrong(phase).into());
            let (from, to) = (microseconds(from), microseconds(to));
            phases.push((name, from, to, row, wrong, marks, facts));
        }
    }
    phases.sort_by(|a: &PhaseData, b| a.1.total_cmp(&b.1));
    Explorer(Data {
        x: clock.axis.scale,
        texts,
        phases,
        rounds: rounds(results, clock),
    })
}

/// Its checks, the failed ones first; then its figures and its slowest objects.
fn facts(results: &Results, phase: &Phase, start: f64) -> Vec<(String, String)> {
    let mut checks = Vec::from_iter(&phase.checks);
    checks.sort_by_key(|check| check.passed);
    let passed = checks.split_off(checks.partition_point(|check| !check.passed));
    let checked = |check: &Check| {
        let name = check.name.as_ref().unwrap_or(&check.expression);
        (format!("{} {name}", check.mark()), check.seen())
    };
    let figures = figures::headline(results, &[phase]).into_iter();
    let milestones = figures::milestones(&[phase]).len();
    let figures = figures.enumerate().map(|(index, (name, figure))| {
        let since = if index < milestones {
            " into the phase"
        } else {
            ""
        };
        (name, figure.spread_over(1) + since)
    });
    let slowest = phase.slowest.iter().map(|object| {
        let label = format!("slowest of {}", object.selection);
        (label, slowest::in_words(object, start))
    });
    let mut facts = Vec::from_iter(checks.into_iter().map(checked).chain(figures));
    facts.extend(slowest.chain(passed.into_iter().map(checked)));
    if facts.len() > MOST_FACTS {
        let more = facts.split_off(MOST_FACTS).len();
        facts.push(("…".into(), format!("{more} more in results.json")));
    }
    facts
}

/// A round is a series of phases whose loops have the same values, down to some depth.
fn rounds(results: &Results, clock: &Clock) -> Vec<(String, f64, f64)> {
    let mut rounds = Vec::new();
    let deepest = results.phases.iter().map(|phase| phase.loop_values.len());
    for depth in 1..=deepest.max().unwrap_or(0) {
        let same = |a: &Phase, b: &Phase| {
            let [a, b] = [a, b].map(|phase| phase.loop_values.iter().take(depth));
            a.eq(b)
        };
        for phases in results.phases.chunk_by(same) {
            let (first, last) = (&phases[0], &phases[phases.len() - 1]);
            if phases.len() > 1 && first.loop_values.len() >= depth && !first.trial {
                let values = first.loop_values.iter().take(depth);
                let values = values.map(|(name, value)| format!("{name} = {}", plain(value, "")));
                let name = clean(&Vec::from_iter(values).join(", "));
                rounds.push((name, clock.span(first).0, clock.span(last).1));
            }
        }
    }
    for search in &results.searches {
        for (trial, number) in search.trials.iter().zip(1..) {
            let value = amount(trial.value, search.duration);
            let name = clean(&format!("trial {number}: {} = {value}", search.variable));
            rounds.extend(
                clock
                    .span_of_trial(trial)
                    .map(|(from, to)| (name, from, to)),
            );
        }
    }
    for (_, from, to) in &mut rounds {
        (*from, *to) = (microseconds(*from), microseconds(*to));
    }
    rounds.sort_by(|a, b| a.1.total_cmp(&b.1));
    rounds
}

fn microseconds(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}
