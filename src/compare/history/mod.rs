//! Since when a figure is worse. `docs/guides/history.md` gives the method.

mod judge;
#[cfg(test)]
mod simulations;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use super::pairing::{counts, title};
use super::{Difference, Outcome, Rules, Side, figures, remarks};
use crate::results::{Better, Moment, Results, Status};
use crate::text::plural;

/// The latest runs of a history, of which one may be flawed without ruling out a pass.
const RECENT: usize = 6;

/// Its JSON is this model as it stands.
#[derive(Debug, Serialize)]
pub struct History {
    pub outcome: Outcome,
    /// Where the runs came from.
    pub source: String,
    #[serde(flatten)]
    pub rules: Rules,
    /// The number of figures that share `alpha`.
    pub gated: usize,
    /// Each of these rules out a pass.
    pub doubts: Vec<String>,
    pub benchmarks: Vec<Benchmark>,
}

/// One variant of one scenario.
#[derive(Debug, Serialize)]
pub struct Benchmark {
    pub title: String,
    pub scenario: String,
    pub variant: Option<String>,
    /// By their start. Levels and steps name them by their index here.
    pub runs: Vec<Run>,
    pub figures: Vec<Followed>,
}

#[derive(Debug, Serialize)]
pub struct Run {
    pub run_id: String,
    pub started: Moment,
    pub status: Status,
    pub labels: IndexMap<String, String>,
    pub folder: String,
}

/// A gated figure through the runs.
#[derive(Debug, Serialize)]
pub struct Followed {
    pub phase: String,
    pub name: String,
    pub unit: Option<String>,
    pub better: Better,
    pub outcome: Outcome,
    /// The outcome's reason, as the rest of a sentence about the figure.
    pub reason: String,
    pub values: Vec<Value>,
    pub levels: Vec<Level>,
    /// Those between the levels that are larger than the minimum effect.
    pub steps: Vec<Step>,
}

/// What a run that has the figure measured.
#[derive(Debug, Serialize)]
pub struct Value {
    pub run: usize,
    /// Infinite if the run never got there.
    pub value: f64,
    pub quality: super::flat::Quality,
}

/// A stretch of runs without a step.
#[derive(Debug, Serialize)]
pub struct Level {
    pub first: usize,
    pub last: usize,
    pub median: f64,
}

#[derive(Debug, Serialize)]
pub struct Step {
    /// The runs on either side.
    pub before: usize,
    pub after: usize,
    /// The runs between which it lies if noise has misplaced it.
    pub between: (usize, usize),
    /// The medians of the levels on either side.
    pub from: f64,
    pub to: f64,
    /// As a share of `from`.
    pub change: f64,
    pub worse: bool,
    /// It may be a part of a slow drift, for which no one run is to blame.
    pub gradual: bool,
    /// Corrected for the places at which a step was looked for, and not yet for `gated`.
    pub p: f64,
    /// Of the runs `before` and `after`.
    pub differences: Vec<Difference>,
}

/// `varying` names the parameters that are meant to differ from run to run.
pub fn history(side: &Side, rules: Rules, varying: &[String]) -> History {
    let groups = side.by_variant();
    let gated_figures = groups.iter().map(|runs| {
        let counted = runs.iter().map(|(_, run)| run).filter(|run| counts(run));
        let mut figures = figures::of_runs(counted.collect());
        figures.retain(|figure| figure.better != Better::Neither);
        figures
    });
    let gated_figures: Vec<_> = gated_figures.collect();
    let gated = gated_figures.iter().map(Vec::len).sum();
    let (mut benchmarks, mut doubts) = (Vec::new(), Vec::new());
    for (stored, figures) in groups.iter().zip(gated_figures) {
        let runs = Vec::from_iter(stored.iter().map(|(_, run)| run));
        let follow = |figure| judge::follow(figure, &runs, rules, gated);
        let figures: Vec<_> = figures.iter().map(follow).collect();
        let mut own = unsound(&runs);
        own.extend(unlike(&runs, &figures, varying));
        own.extend(figures.iter().filter_map(|figure| {
            let Followed { name, phase, .. } = figure;
            (figure.outcome == Outcome::Inconclusive)
                .then(|| format!("`{name}` of `{phase}` {}", figure.reason))
        }));
        let title = title(runs[0]);
        doubts.extend(own.into_iter().map(|doubt| match groups.len() {
            1 => doubt,
            _ => format!("{title}: {doubt}"),
        }));
        benchmarks.push(Benchmark {
            title,
            scenario: runs[0].scenario.clone(),
            variant: runs[0].variant.clone(),
            runs: stored.iter().copied().map(Run::new).collect(),
            figures,
        });
    }
    doubts.extend(side.gaps.iter().cloned());
    if gated == 0 {
        doubts.push("no figure is gated: the runs have no milestone and no `gates`".into());
    }
    let mut figures = benchmarks.iter().flat_map(|benchmark| &benchmark.figures);
    let outcome = if figures.any(|figure| figure.outcome == Outcome::Regressed) {
        Outcome::Regressed
    } else if doubts.is_empty() {
        Outcome::Passed
    } else {
        Outcome::Inconclusive
    };
    History {
        outcome,
        source: side.label.clone(),
        rules,
        gated,
        doubts,
        benchmarks,
    }
}

impl Run {
    fn new((folder, run): &(PathBuf, Results)) -> Run {
        Run {
            run_id: run.run_id.clone(),
            started: run.started,
            status: run.status,
            labels: run.labels.clone(),
            folder: folder.to_string_lossy().into(),
        }
    }
}

/// A single failure some nights ago must not hold up every later verdict.
fn unsound(runs: &[&Results]) -> Vec<String> {
    let recent = &runs[runs.len().saturating_sub(RECENT)..];
    let unsound = recent.iter().filter(|run| run.status != Status::Passed);
    let latest = runs[runs.len() - 1];
    match unsound.count() {
        count @ 2.. => vec![format!(
            "{count} of the latest {} did not pass",
            plural(recent.len(), "run")
        )],
        _ if latest.status != Status::Passed => {
            vec![format!("the latest run, `{}`, did not pass", latest.run_id)]
        }
        _ => vec![],
    }
}

/// A smaller load can hide a slower controller, so the runs since the last step must be alike.
/// Versions and clusters are not held to that, since their changes are what a history is about.
fn unlike(runs: &[&Results], figures: &[Followed], varying: &[String]) -> Vec<String> {
    let starts = figures.iter().filter_map(|figure| figure.steps.last());
    let start = starts.map(|step| step.between.1).max().unwrap_or(0);
    let runs = Vec::from_iter(runs[start..].iter().copied().filter(|run| counts(run)));
    let changed = |name: &&String| {
        // A parameter that the scenario has gained or lost has not changed.
        let mut values = runs.iter().filter_map(|run| run.params.get(*name));
        let first = values.next();
        !varying.contains(name) && values.any(|value| Some(value) != first)
    };
    let names = runs.last().into_iter().flat_map(|run| run.params.keys());
    let doubt = |name| {
        format!(
            "the runs differ in parameter `{name}`, which could hide a regression: \
             start after the change with `--since`, or allow it with `--varying {name}`"
        )
    };
    names.filter(changed).map(doubt).collect()
}

fn differences(before: &Results, after: &Results) -> Vec<Difference> {
    remarks::differences(&[vec![before], vec![after]])
}
