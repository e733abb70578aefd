//! The objects that took longest in a phase.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SlowObject {
    pub selection: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    /// Its longest time to a state. If it has not reached one, how long it had waited at the phase's end.
    pub seconds: f64,
    /// The seconds into the phase at which it passed each state, in order of time.
    pub states: IndexMap<String, f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_reached: Vec<String>,
    /// Some event came late, so the true time of its state is earlier.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub approximate: bool,
}
