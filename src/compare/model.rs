//! A finished comparison. Its JSON is this model as it stands. Of each two, A's comes first.

use std::path::PathBuf;

use serde::Serialize;

use super::figures::Reading;
use super::{Rules, WhatChanged};
use crate::results::{Better, Status};

pub const SIDES: [&str; 2] = ["A", "B"];

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub outcome: Outcome,
    /// Where each side's runs came from.
    pub sides: [String; 2],
    #[serde(flatten)]
    pub rules: Rules,
    /// The number of figures that the p-values are corrected for.
    pub gated: usize,
    /// The fewest runs a side in which a regression can show.
    pub runs_needed: usize,
    /// The largest `hidden` of any gated figure.
    pub hidden: Option<f64>,
    /// Each of these rules out a pass.
    pub doubts: Vec<String>,
    /// It is inconclusive only for want of runs.
    #[serde(skip)]
    pub needs_runs: bool,
    /// What only one side has, which also rules out a pass.
    pub unpaired: Vec<String>,
    pub pairs: Vec<Pair>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Regressed,
    Inconclusive,
}

impl Outcome {
    pub fn word(self) -> &'static str {
        match self {
            Outcome::Passed => "passed",
            Outcome::Regressed => "regressed",
            Outcome::Inconclusive => "inconclusive",
        }
    }
}

/// One variant of one scenario on each side.
#[derive(Debug, Serialize)]
pub struct Pair {
    pub title: String,
    pub scenario: String,
    pub variants: [Option<String>; 2],
    /// The folder and the status of each run, including those that the figures leave out.
    #[serde(skip)]
    pub runs: [Vec<(PathBuf, Status)>; 2],
    pub differences: Vec<Difference>,
    /// Runs that did not pass, and gated figures that some runs did not measure exactly.
    pub notes: Vec<String>,
    pub figures: Vec<Figure>,
    pub what_changed: WhatChanged,
}

/// A parameter, a version or the target, which was not the same in all runs.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// `parameter`, `version` or `cluster`.
    pub kind: &'static str,
    pub name: String,
    /// The distinct values of each side.
    pub values: [Vec<String>; 2],
    /// The values are seconds.
    #[serde(skip)]
    pub duration: bool,
}

impl Difference {
    /// The values as a scenario would write them, such as `300ms`.
    pub fn shown(&self) -> [Vec<String>; 2] {
        let show = |value: &String| match value.parse::<f64>() {
            Ok(short @ ..1.0) if self.duration => format!("{}ms", (short * 1e9).round() / 1e6),
            Ok(long) if self.duration => format!("{long}s"),
            _ => value.clone(),
        };
        let sides = self.values.each_ref();
        sides.map(|values| values.iter().map(show).collect())
    }
}

#[derive(Debug, Serialize)]
pub struct Figure {
    /// For the rounds of a `repeat`, `*` stands for what varies in their names.
    pub phase: String,
    /// The name by which a gate knows the phase.
    #[serde(skip)]
    pub first_round: String,
    pub name: String,
    /// The values are seconds.
    pub duration: bool,
    /// Such as `seconds` or `bytes`.
    pub unit: Option<String>,
    pub better: Better,
    pub samples: [Sample; 2],
    /// From A's median to B's, as a share of A's. Infinite if that is zero, or either is infinite.
    pub change: Option<f64>,
    pub p: Option<f64>,
    /// After Holm's correction. Like `verdict`, only for a gated figure.
    pub p_adjusted: Option<f64>,
    pub verdict: Option<Verdict>,
    /// The largest slowdown that these runs do not rule out, as a share of A's median.
    pub hidden: Option<f64>,
}

/// One side's runs of one figure.
#[derive(Debug, Serialize)]
pub struct Sample {
    pub n: usize,
    pub median: Option<f64>,
    /// Holds the true median with 95% confidence.
    pub interval: Option<(f64, f64)>,
    /// One for each run that has the figure. It is infinite if the run never got there.
    pub values: Vec<f64>,
    pub never: usize,
    /// Runs that lack the figure for another reason, and are not in `n`.
    pub missing: usize,
    pub approximate: usize,
    pub lower_bounds: usize,
    #[serde(skip)]
    pub(super) readings: Vec<Reading>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Regressed,
    Improved,
    /// Significant, but no larger than the minimum effect.
    Small,
    NotSignificant,
    /// Not significant, but too far from A to pass.
    LooksWorse,
    /// The runs differ so much that they could hide more than the rules allow.
    TooNoisy,
    /// No values could have been significant in so few runs.
    TooFewRuns,
    /// The values that are inexact or missing could hide a regression.
    Uncertain,
}
