//! How figures grow over a numeric `matrix`. `docs/guides/scaling.md` gives the method.

mod judge;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use super::flat::Quality;
use super::pairing::counts;
use super::{Figure, Outcome, figures, remarks};
use crate::results::{Better, Gate, Results};
use crate::stats::exponent::{AtSize, Exponent, PowerLaw};
use crate::text::{number, parse_quantity, plural};

/// The runs of a scenario that differ only in one numeric parameter. Its JSON is this model.
#[derive(Debug, Serialize)]
pub struct Sweep {
    /// The scenario and the variant, with `*` for the size.
    pub title: String,
    pub scenario: String,
    /// The parameter.
    pub over: String,
    pub sizes: Vec<f64>,
    /// `None` if no gate bounds an exponent.
    pub outcome: Option<Outcome>,
    /// What was left out.
    pub notes: Vec<String>,
    pub figures: Vec<Curve>,
}

/// One figure against the size.
#[derive(Debug, Serialize)]
pub struct Curve {
    pub phase: String,
    pub name: String,
    pub unit: Option<String>,
    pub better: Better,
    pub points: Vec<Point>,
    /// The slope on a log-log chart.
    pub exponent: Option<Exponent>,
    pub without_overhead: Option<PowerLaw>,
    pub max_exponent: Option<f64>,
    /// Like `reason`, only for a figure with a `max_exponent`.
    pub outcome: Option<Outcome>,
    /// The rest of a sentence about the figure.
    pub reason: Option<String>,
}

/// What one run measured.
#[derive(Debug, Serialize)]
pub struct Point {
    pub size: f64,
    pub value: Option<f64>,
    pub quality: Quality,
    pub run_id: String,
    #[serde(skip)]
    pub folder: PathBuf,
}

/// Every sweep among `runs`, which are in the order of their start. It takes three sizes, or two
/// and a gate.
pub fn sweeps<'a>(runs: impl IntoIterator<Item = &'a Results>) -> Vec<Sweep> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for run in runs {
        for (over, size, variant) in sizes_of(run) {
            let key = (&run.scenario, over, variant);
            groups.entry(key).or_default().push((size, run));
        }
    }
    let sweep = |((scenario, over, variant), runs): (_, Vec<_>)| {
        Sweep::new(format!("{scenario} / {variant}"), over, &runs)
    };
    groups.into_iter().filter_map(sweep).collect()
}

/// The worst outcome of any gate, if there is one.
pub fn outcome(sweeps: &[Sweep]) -> Option<Outcome> {
    worst(sweeps.iter().filter_map(|sweep| sweep.outcome))
}

fn worst(outcomes: impl Iterator<Item = Outcome>) -> Option<Outcome> {
    outcomes.max_by_key(|outcome| match outcome {
        Outcome::Passed => 0,
        Outcome::Inconclusive => 1,
        Outcome::Regressed => 2,
    })
}

/// Each numeric parameter in the variant's name, its value, and that name with `*` for the value.
fn sizes_of(run: &Results) -> impl Iterator<Item = (&str, f64, String)> {
    let parts = Vec::from_iter(run.variant.iter().flat_map(|name| name.split(',')));
    run.params.iter().filter_map(move |(name, value)| {
        let size = value.as_f64().or_else(|| parse_quantity(value.as_str()?))?;
        // A report puts the run's set before the name, as in `A: size=10`.
        let (place, key) = parts.iter().enumerate().find_map(|(place, part)| {
            let key = part.rsplit_once('=')?.0;
            (key.rsplit(": ").next() == Some(name)).then_some((place, key))
        })?;
        let (mut parts, any) = (parts.clone(), format!("{key}=*"));
        parts[place] = &any;
        Some((name.as_str(), size, parts.join(",")))
    })
}

impl Sweep {
    fn new(title: String, over: &str, all: &[(f64, &Results)]) -> Option<Sweep> {
        let latest = all.iter().rfind(|(_, run)| counts(run)).or(all.last())?.1;
        let (mut runs, unfinished): (Vec<_>, Vec<_>) =
            all.iter().copied().partition(|(_, run)| counts(run));
        keep_alike(&mut runs, latest, over);
        let unlike = all.len() - unfinished.len() - runs.len();
        // A size that has no run left is still one, at which a gate has no data.
        let mut sizes = Vec::from_iter(runs.iter().chain(&unfinished).map(|(size, _)| *size));
        sizes.retain(|size| *size > 0.0);
        sizes.sort_by(f64::total_cmp);
        sizes.dedup();
        let mut gates = Vec::<Gate>::new();
        let of_runs = runs.iter().map(|(_, run)| *run).chain([latest]);
        for gate in of_runs.flat_map(|run| &run.gates) {
            gates.retain(|known| known != gate);
            gates.push(gate.clone());
        }
        let bounded = Vec::from_iter(gates.iter().filter(|gate| gate.bound(over).is_some()));
        if bounded.is_empty() && sizes.len() < 3
            || sizes.len() < 2 && all.iter().all(|(size, _)| *size == all[0].0)
        {
            return None;
        }
        let read = figures::of_runs(runs.iter().map(|(_, run)| *run).collect());
        let curve = |figure| Curve::new(figure, &runs, bound(&gates, figure, over));
        let mut figures: Vec<_> = read.iter().map(curve).collect();
        // A gate that nothing answers to must not pass unseen.
        let is_answered =
            |gate: &Gate| read.iter().any(|of| gate.covers(&of.first_round, &of.name));
        let unanswered = bounded.into_iter().filter(|gate| !is_answered(gate));
        figures.extend(unanswered.map(Curve::unanswered));
        for curve in &mut figures {
            curve.fit(over, &sizes);
        }
        figures.retain(|curve| curve.exponent.is_some() || curve.outcome.is_some());
        let left_out = [
            (unfinished.len(), "that did not finish"),
            (
                unlike,
                "with other versions, parameters or labels than the latest",
            ),
        ];
        let notes = left_out.into_iter().filter(|(count, _)| *count > 0);
        let notes = notes.map(|(count, why)| format!("left out {} {why}", plural(count, "run")));
        Some(Sweep {
            title,
            scenario: latest.scenario.clone(),
            over: over.into(),
            sizes,
            outcome: worst(figures.iter().filter_map(|curve| curve.outcome)),
            notes: notes.collect(),
            figures,
        })
    }
}

/// Runs of an earlier build would average away what the latest one does. On a given cluster only a
/// label tells builds apart, so labels count too, unless that would lose a size.
fn keep_alike(runs: &mut Vec<(f64, &Results)>, latest: &Results, over: &str) {
    runs.retain(|(_, run)| {
        let differences = remarks::differences(&[vec![run], vec![latest]]);
        (differences.iter()).all(|of| of.kind == "parameter" && of.name == over)
    });
    let mut labelled = runs.clone();
    labelled.retain(|(_, run)| run.labels == latest.labels);
    let sizes = |runs: &[(f64, &Results)]| -> HashSet<u64> {
        runs.iter().map(|(size, _)| size.to_bits()).collect()
    };
    if sizes(&labelled) == sizes(runs) {
        *runs = labelled;
    }
}

/// The last entry that bounds the figure or takes its gate off decides.
fn bound(gates: &[Gate], figure: &Figure, over: &str) -> Option<f64> {
    let decides = |gate: &&Gate| {
        let is_off = gate.better == Better::Neither && gate.max_exponent.is_none();
        gate.covers(&figure.first_round, &figure.name) && (is_off || gate.bound(over).is_some())
    };
    gates.iter().rfind(decides)?.max_exponent
}

impl Curve {
    fn new(figure: &Figure, runs: &[(f64, &Results)], max_exponent: Option<f64>) -> Curve {
        let readings = runs.iter().zip(figure.readings());
        let points = readings.map(|((size, run), reading)| Point {
            size: *size,
            value: reading.value(),
            quality: reading.quality(),
            run_id: run.run_id.clone(),
            folder: run.folder.clone(),
        });
        Curve {
            phase: figure.phase.clone(),
            name: figure.name.clone(),
            unit: figure.unit.clone(),
            better: figure.better,
            points: points.collect(),
            exponent: None,
            without_overhead: None,
            max_exponent,
            outcome: None,
            reason: None,
        }
    }

    fn unanswered(gate: &Gate) -> Curve {
        Curve {
            phase: gate.phase.clone().unwrap_or("*".into()),
            name: gate.figure.clone(),
            unit: None,
            better: gate.better,
            points: vec![],
            exponent: None,
            without_overhead: None,
            max_exponent: gate.max_exponent,
            outcome: None,
            reason: None,
        }
    }

    /// Fits the sizes at which every run has an exact, positive value.
    fn fit(&mut self, over: &str, sizes: &[f64]) {
        let (mut usable, mut flaws) = (Vec::new(), Vec::new());
        for &size in sizes {
            match self.values_at(size) {
                Ok(values) => usable.push(AtSize { size, values }),
                Err(flaw) => flaws.push(format!("{flaw} at {over}={}", number(size))),
            }
        }
        self.exponent = Exponent::of(&usable);
        self.without_overhead = PowerLaw::fit(&usable);
        let Some(bound) = self.max_exponent else {
            return;
        };
        let (outcome, reason) = judge::verdict(self, &usable, bound);
        // What is known may show a failure, and never a pass.
        let (outcome, reason) = match flaws.pop() {
            Some(flaw) if outcome != Outcome::Regressed => (Outcome::Inconclusive, flaw),
            _ => (outcome, reason),
        };
        (self.outcome, self.reason) = (Some(outcome), Some(reason));
    }

    fn values_at(&self, size: f64) -> Result<Vec<f64>, &'static str> {
        let points = self.points.iter().filter(|point| point.size == size);
        let values = points.map(|point| match (point.quality, point.value) {
            (Quality::Exact, Some(value)) if value > 0.0 => Ok(value),
            (Quality::Exact, _) => Err("is not above zero"),
            (quality, _) => Err(quality.words()),
        });
        match values.collect::<Result<Vec<_>, _>>()? {
            values if values.is_empty() => Err(Quality::NoData.words()),
            values => Ok(values),
        }
    }
}
