//! What a `search` tried, and what it found.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Check, Moment};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    pub variable: String,
    /// The record that took the answer.
    pub record: Option<String>,
    /// The values are seconds.
    pub duration: bool,
    pub trials: Vec<Trial>,
    /// The run did not end before the search did.
    pub finished: bool,
    /// The largest value that passed twice.
    pub answer: Option<f64>,
    /// Nothing above the answer was seen to fail.
    pub lower_bound: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    pub value: f64,
    /// Earlier versions stored neither this nor `seconds`.
    pub started: Option<Moment>,
    pub seconds: f64,
    pub finding: Finding,
    /// Why it did not pass.
    pub why: Option<String>,
    /// They are here and not in its phases, since they do not decide the run's status.
    pub checks: Vec<Check>,
    /// Its pods' p99 latencies, and the durations that it recorded. Null if there is no such figure.
    pub durations: IndexMap<String, Option<f64>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Passed,
    #[default]
    Failed,
    /// perfdsl did not keep to the trial's rate, so the trial says nothing about the cluster.
    NotSent,
}
