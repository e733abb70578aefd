//! What there is to say of several runs together, which none of them says itself.

use super::figures::worst;
use super::lines::status_word;
use crate::compare::{Comparison, Outcome};
use crate::results::{Results, Status};

#[derive(Default)]
pub struct Overall {
    /// One for each A/B among the runs.
    pub comparisons: Vec<Comparison>,
    /// Why some runs or comparisons are missing.
    pub gaps: Vec<String>,
}

impl Overall {
    /// More runs were meant to follow.
    pub fn unfinished() -> Overall {
        Overall {
            comparisons: vec![],
            gaps: vec!["perfdsl has not finished".into()],
        }
    }

    pub fn compared(comparison: Comparison) -> Overall {
        Overall {
            comparisons: vec![comparison],
            gaps: vec![],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.comparisons.is_empty() && self.gaps.is_empty()
    }

    /// The verdict in a word, which is `passed` only if nothing speaks against that.
    pub fn status(&self, runs: &[Results]) -> &'static str {
        let having = |outcome| self.comparisons.iter().find(|of| of.outcome == outcome);
        match having(Outcome::Regressed).or(having(Outcome::Inconclusive)) {
            Some(comparison) => comparison.headline().0,
            None if worst(runs) == Status::Passed && !self.gaps.is_empty() => "incomplete",
            None => status_word(worst(runs)),
        }
    }
}
