//! Whether one set of runs is worse than another. `docs/reference/comparing.md` gives the method.

mod causes;
mod experiment;
mod figures;
pub mod flat;
pub mod history;
mod judge;
mod model;
mod pairing;
mod remarks;
mod rules;
pub mod scaling;
#[cfg(test)]
mod simulations;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use causes::{ChangedFunction, ChangedMetric, Measure, ProfileDiff, WhatChanged};
pub use experiment::Experiment;
pub use model::*;
pub use rules::Rules;

use crate::results::{self, Results};
use crate::stats::significance::MOST_PAIRS;

/// The runs of A, the baseline, or of B, which is judged.
pub struct Side {
    /// Where the runs came from.
    pub label: String,
    pub runs: Vec<(PathBuf, Results)>,
    /// Takes only the variants that have this name, or this among the parts of their names.
    pub variant: Option<String>,
    /// Why some of its runs are missing. Any of those may be the slow one.
    pub gaps: Vec<String>,
}

impl Side {
    pub fn load(path: &Path) -> Result<Side, Error> {
        let (runs, unreadable) = results::load_readable(path)?;
        Ok(Side {
            label: path.display().to_string(),
            runs,
            variant: None,
            gaps: unreadable.iter().map(ToString::to_string).collect(),
        })
    }

    /// Keeps only the runs of this scenario.
    pub fn narrow(&mut self, scenario: &str) -> Result<(), Error> {
        self.runs.retain(|(_, run)| run.scenario == scenario);
        let absent = || Error::NoScenario(self.label.clone(), scenario.into());
        self.runs.first().map(drop).ok_or_else(absent)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Load(#[from] results::LoadError),
    #[error("cannot read `{0}`: {1}")]
    Experiment(PathBuf, std::io::Error),
    #[error("`{0}` has no run of scenario `{1}`")]
    NoScenario(String, String),
    #[error("`{label}` has no run of variant `{variant}`; it has {known}")]
    NoVariant {
        label: String,
        variant: String,
        known: String,
    },
    #[error("run `{0}` is on both sides, and a run cannot be compared with itself")]
    Shared(String),
    #[error(
        "the sides have no scenario and variant in common: A has {0}, and B has {1}\n\
         to compare two variants, name them with `--variant` and `--vs-variant`"
    )]
    NoPair(String, String),
    #[error("`{0}` has {1} runs against {2}, and their product is over the limit of {MOST_PAIRS}")]
    TooMany(String, usize, usize),
}

pub fn compare(a: &Side, b: &Side, rules: Rules) -> Result<Comparison, Error> {
    let (matches, unpaired) = pairing::pair(a, b)?;
    let (mut pairs, mut doubts) = (Vec::new(), Vec::new());
    for matched in &matches {
        let counted = matched.counted();
        let [in_a, in_b] = counted.each_ref().map(Vec::len);
        if in_a * in_b > MOST_PAIRS {
            return Err(Error::TooMany(matched.title(), in_a, in_b));
        }
        let figures = figures::read(&counted);
        pairs.push(Pair {
            title: matched.title(),
            scenario: matched.runs[0][0].1.scenario.clone(),
            runs: matched.runs.each_ref().map(|runs| {
                let each = runs
                    .iter()
                    .map(|(folder, run)| (folder.clone(), run.status));
                each.collect()
            }),
            variants: matched
                .runs
                .each_ref()
                .map(|runs| runs[0].1.variant.clone()),
            differences: remarks::differences(&counted),
            notes: remarks::notes(matched, &figures),
            figures,
            what_changed: causes::what_changed(matched),
        });
        doubts.push(remarks::doubts(matched));
    }
    let gated = judge::judge(&mut pairs, rules);
    let runs_needed = rules.runs_needed(gated);
    let gaps = a.gaps.iter().chain(&b.gaps);
    let is_sound = doubts.iter().all(Vec::is_empty) && gaps.clone().count() + unpaired.len() == 0;
    for (pair, doubts) in pairs.iter_mut().zip(&mut doubts) {
        pair.notes.extend(remarks::noisy(&pair.figures, rules));
        doubts.extend(remarks::undecided(pair, gated, rules));
        if matches.len() > 1 {
            doubts
                .iter_mut()
                .for_each(|doubt| *doubt = format!("{}: {doubt}", pair.title));
        }
    }
    let mut doubts = doubts.concat();
    doubts.extend(gaps.cloned());
    if !unpaired.is_empty() {
        doubts.push(
            "the sides did not run the same things; to compare a part, choose it with `--variant` or `--scenario`"
                .into(),
        );
    }
    if gated == 0 {
        doubts.push("no figure is gated: the runs have no milestone and no `gates`".into());
    }
    let figures = || pairs.iter().flat_map(|pair| &pair.figures);
    let has = |verdict| figures().any(|figure| figure.verdict == Some(verdict));
    let outcome = if has(Verdict::Regressed) {
        Outcome::Regressed
    } else if doubts.is_empty() {
        Outcome::Passed
    } else {
        Outcome::Inconclusive
    };
    Ok(Comparison {
        outcome,
        sides: [a, b].map(|side| match &side.variant {
            Some(variant) => format!("{}, variant {variant}", side.label),
            None => side.label.clone(),
        }),
        rules,
        gated,
        runs_needed,
        hidden: figures().filter_map(|of| of.hidden).reduce(f64::max),
        needs_runs: outcome == Outcome::Inconclusive
            && is_sound
            && gated > 0
            && !has(Verdict::Uncertain),
        doubts,
        unpaired,
        pairs,
    })
}
