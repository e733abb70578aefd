//! What a `whenever` did in a phase.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reactions {
    pub step: String,
    /// Those that neither finished nor were cancelled were stopped by the phase's end.
    pub started: u64,
    pub finished: u64,
    pub cancelled: u64,
    /// Seconds from when a reaction was due to act to when it did. `None` if none was due.
    pub mean_lateness: Option<f64>,
    pub p99_lateness: Option<f64>,
    pub max_lateness: Option<f64>,
}
