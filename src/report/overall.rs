//! What there is to say of several runs together, which none of them says itself.

use super::figures::worst;
use super::lines::status_word;
use crate::compare::scaling::{self, Sweep};
use crate::compare::{Comparison, Outcome};
use crate::results::{Results, Status};

#[derive(Default)]
pub struct Overall {
    /// One for each A/B among the runs.
    pub comparisons: Vec<Comparison>,
    /// How figures grow over a `matrix`.
    pub sweeps: Vec<Sweep>,
    /// Why some runs or comparisons are missing.
    pub gaps: Vec<String>,
}

impl Overall {
    /// More runs were meant to follow.
    pub fn unfinished() -> Overall {
        Overall {
            gaps: vec!["perfdsl has not finished".into()],
            ..Overall::default()
        }
    }

    pub fn compared(comparison: Comparison) -> Overall {
        Overall {
            comparisons: vec![comparison],
            ..Overall::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.comparisons.is_empty() && self.sweeps.is_empty() && self.gaps.is_empty()
    }

    /// The verdict in a word, which is `passed` only if nothing speaks against that.
    pub fn status(&self, runs: &[Results]) -> &'static str {
        let has = |outcome| self.comparisons.iter().any(|of| of.outcome == outcome);
        match (scaling::outcome(&self.sweeps), worst(runs)) {
            _ if has(Outcome::Regressed) => Outcome::Regressed.word(),
            (Some(Outcome::Regressed), _) => status_word(Status::Failed),
            _ if has(Outcome::Inconclusive) => Outcome::Inconclusive.word(),
            (Some(Outcome::Inconclusive), Status::Passed) => Outcome::Inconclusive.word(),
            (_, Status::Passed) if !self.gaps.is_empty() => "incomplete",
            (_, status) => status_word(status),
        }
    }
}
