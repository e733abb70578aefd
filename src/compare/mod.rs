//! Whether one set of runs is worse than another. `docs/comparing.md` gives the method.

mod figures;
mod judge;
mod model;
mod pairing;
mod remarks;
pub mod render;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub use judge::Rules;
pub use model::*;

use crate::results::Results;
use crate::stats::significance::MOST_PAIRS;

/// The runs of A, the baseline, or of B, which is judged.
pub struct Side {
    /// Where the runs came from.
    pub label: String,
    pub runs: Vec<(PathBuf, Results)>,
    /// Takes only the variants that have this name, or this among the parts of their names.
    pub variant: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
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
            variants: matched
                .runs
                .each_ref()
                .map(|runs| runs[0].1.variant.clone()),
            differences: remarks::differences(&counted),
            notes: remarks::notes(matched, &figures),
            figures,
        });
        doubts.push(remarks::doubts(matched));
    }
    let gated = judge::judge(&mut pairs, rules);
    let runs_needed = rules.runs_needed(gated);
    for (pair, doubts) in pairs.iter_mut().zip(&mut doubts) {
        pair.notes.extend(remarks::noisy(&pair.figures, rules));
        doubts.extend(remarks::undecided(pair, gated, runs_needed));
        if matches.len() > 1 {
            doubts
                .iter_mut()
                .for_each(|doubt| *doubt = format!("{}: {doubt}", pair.title));
        }
    }
    let mut doubts = doubts.concat();
    if gated == 0 {
        doubts.push("no figure is gated: the runs have no milestone and no `gates`".into());
    }
    let mut figures = pairs.iter().flat_map(|pair| &pair.figures);
    let outcome = if figures.any(|figure| figure.verdict == Some(Verdict::Regressed)) {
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
        doubts,
        unpaired,
        pairs,
    })
}
