//! The figures by which runs are compared.

use serde::{Deserialize, Serialize};

use super::{Group, Latency};

/// The name of a phase's own duration, as a figure.
pub const PHASE_TIME: &str = "phase time";
/// The keys of a phase's `pod_latency`.
pub const POD_STATES: [&str; 2] = ["scheduled", "ready"];

/// One entry of a scenario's `gates`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub figure: String,
    /// A phase, or the first round of a repeated one. `None` is every phase that has the figure.
    pub phase: Option<String>,
    pub better: Better,
    /// The most that the figure's growth exponent may be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_exponent: Option<f64>,
    /// With `max_exponent`, the key of the `matrix` that the figure grows with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub over: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    #[default]
    Lower,
    Higher,
    /// The figure is not gated.
    Neither,
}

impl Gate {
    /// Its `max_exponent`, if that is over this key.
    pub fn bound(&self, over: &str) -> Option<f64> {
        self.max_exponent
            .filter(|_| self.over.as_deref() == Some(over))
    }

    /// A gate on a grouped record covers each of its groups.
    pub fn covers(&self, phase: &str, figure: &str) -> bool {
        (self.figure == figure || Group::record_of(figure) == Some(&self.figure))
            && self.phase.as_ref().is_none_or(|own| own == phase)
    }
}

impl Better {
    /// The last gate that covers a figure decides. Without one, only a milestone is gated.
    pub fn of(gates: &[Gate], phase: &str, figure: &str, is_milestone: bool) -> Better {
        match gates.iter().rfind(|gate| gate.covers(phase, figure)) {
            Some(gate) => gate.better,
            None if is_milestone => Better::Lower,
            None => Better::Neither,
        }
    }
}

impl Latency {
    /// Its statistics, by their names as figures.
    pub fn figures(&self, state: &str) -> [(String, Option<f64>); 5] {
        [
            ("p50", self.p50),
            ("p90", self.p90),
            ("p95", self.p95),
            ("p99", self.p99),
            ("max", self.max),
        ]
        .map(|(name, value)| (Latency::figure(state, name), value))
    }

    pub fn figure(state: &str, statistic: &str) -> String {
        format!("pods {state} {statistic}")
    }
}
