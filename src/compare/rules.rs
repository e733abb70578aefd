//! What counts as a regression, and how many runs it takes to tell.

use std::iter::successors;

use serde::{Deserialize, Serialize};

use crate::stats::significance::least_p;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rules {
    /// The most that the chance of any false alarm may be.
    pub alpha: f64,
    /// The share of A's median that a change must exceed.
    pub min_effect: f64,
    /// The largest slowdown that a pass may leave open, as a share of A's median.
    pub max_hidden: f64,
    /// How many times the sides may be compared as their runs come in.
    pub looks: usize,
}

impl Rules {
    /// Each look is one more chance to err, so each gets an equal share of `alpha`.
    pub fn alpha_per_look(self) -> f64 {
        self.alpha / self.looks.max(1) as f64
    }

    /// The fewest runs a side in which one of so many gated figures can be significant.
    pub fn runs_needed(self, gated: usize) -> usize {
        let suffice = |&runs: &usize| self.can_tell([runs; 2], gated.max(1));
        (1..)
            .find(suffice)
            .expect("the least p-value falls to zero")
    }

    pub(super) fn can_tell(self, [a, b]: [usize; 2], gated: usize) -> bool {
        least_p(a, b) * gated as f64 <= self.alpha_per_look()
    }

    /// The numbers of runs a side at which to compare: the first from `fewest` on that can show a
    /// regression, and then twice as many each time, up to `most`.
    pub fn schedule(self, fewest: usize, most: usize, gated: usize) -> Vec<usize> {
        let doubled = |&runs: &usize| (runs < most).then(|| most.min(2 * runs));
        let mut schedules = (fewest..most).map(|first| successors(Some(first), doubled).collect());
        let can_tell = |schedule: &Vec<usize>| {
            let looks = schedule.len();
            Rules { looks, ..self }.runs_needed(gated) <= schedule[0]
        };
        schedules.find(can_tell).unwrap_or(vec![most])
    }
}
