//! Every figure of every run as a row of its own, for other tools.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::Side;
use super::figures::{self, Reading};
use crate::results::{Better, Moment, Status};

#[derive(Debug, Serialize)]
pub struct Row<'a> {
    pub scenario: &'a str,
    pub variant: Option<&'a str>,
    pub run_id: &'a str,
    pub started: Moment,
    pub status: Status,
    pub phase: String,
    pub figure: String,
    /// Only an exact number from a run that passed, so that no reader takes another for one.
    pub value: Option<f64>,
    pub unit: Option<String>,
    pub better: Better,
    pub quality: Quality,
    /// The number that was measured, whatever its quality.
    pub observed: Option<f64>,
    pub labels: &'a IndexMap<String, String>,
    pub params: &'a IndexMap<String, Value>,
}

/// How far a number can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Quality {
    Exact,
    LowerBound,
    /// The true time is earlier.
    Approximate,
    /// The run failed before it got there, or its pods never did.
    NeverReached,
    NoData,
    /// Exact, but from a run that did not pass.
    NotPassed,
}

impl Quality {
    /// What it says of a figure.
    pub fn words(self) -> &'static str {
        match self {
            Quality::Exact => "is exact",
            Quality::LowerBound => "is only a lower bound",
            Quality::Approximate => "is approximate",
            Quality::NeverReached => "was never reached",
            Quality::NoData => "has no data",
            Quality::NotPassed => "is from a run that did not pass",
        }
    }
}

impl Reading {
    pub(super) fn quality(self) -> Quality {
        match self {
            Reading::Seen { value, high, .. } if high > value => Quality::LowerBound,
            Reading::Seen { value, low, .. } if low < value => Quality::Approximate,
            Reading::Seen { .. } => Quality::Exact,
            Reading::Never => Quality::NeverReached,
            Reading::Missing => Quality::NoData,
        }
    }

    pub(super) fn value(self) -> Option<f64> {
        match self {
            Reading::Seen { value, .. } => Some(value),
            Reading::Never | Reading::Missing => None,
        }
    }
}

/// By the runs' start. A run has a row for each figure that any run of its variant has.
pub fn rows(side: &Side) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for runs in side.by_variant() {
        let runs = Vec::from_iter(runs.into_iter().map(|(_, run)| run));
        let figures = figures::of_runs(runs.clone());
        for (index, run) in runs.into_iter().enumerate() {
            rows.extend(figures.iter().map(|figure| {
                let reading = figure.readings()[index];
                let quality = match reading.quality() {
                    Quality::Exact if run.status != Status::Passed => Quality::NotPassed,
                    quality => quality,
                };
                Row {
                    scenario: &run.scenario,
                    variant: run.variant.as_deref(),
                    run_id: &run.run_id,
                    started: run.started,
                    status: run.status,
                    phase: figure.phase.clone(),
                    figure: figure.name.clone(),
                    value: reading.value().filter(|_| quality == Quality::Exact),
                    unit: figure.unit.clone(),
                    better: figure.better,
                    quality,
                    observed: reading.value(),
                    labels: &run.labels,
                    params: &run.params,
                }
            }));
        }
    }
    rows.sort_by_key(|row| row.started.0);
    rows
}
