//! The verdict on each figure.
//!
//! A reading may be only a range. So a regression has to show with each range read in B's favour,
//! and a pass has to hold with each read against B.

use serde::Serialize;

use super::figures::Reading;
use super::{Figure, Pair, Verdict};
use crate::results::Better;
use crate::stats::significance::{holm, least_p, mann_whitney};
use crate::stats::{Statistic, statistic};

const BEST: f64 = f64::NEG_INFINITY;
const WORST: f64 = f64::INFINITY;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rules {
    /// The most that the chance of any false alarm may be.
    pub alpha: f64,
    /// The share of A's median that a change must exceed.
    pub min_effect: f64,
}

impl Rules {
    /// The fewest runs a side in which one of so many gated figures can be significant.
    pub fn runs_needed(self, gated: usize) -> usize {
        let suffice = |&runs: &usize| self.can_tell([runs; 2], gated.max(1));
        (1..)
            .find(suffice)
            .expect("the least p-value falls to zero")
    }

    fn can_tell(self, [a, b]: [usize; 2], gated: usize) -> bool {
        least_p(a, b) * gated as f64 <= self.alpha
    }
}

/// Tests each figure, and gives the gated ones their verdicts. Returns how many those are.
pub fn judge(pairs: &mut [Pair], rules: Rules) -> usize {
    let mut gated = Vec::new();
    for figure in pairs.iter_mut().flat_map(|pair| &mut pair.figures) {
        let [a, b] = &figure.samples;
        figure.change = change(&a.values, &b.values);
        figure.p = (a.n > 0 && b.n > 0).then(|| mann_whitney(&a.values, &b.values).p);
        if figure.better != Better::Neither {
            gated.push(figure);
        }
    }
    let count = gated.len();
    let adjusted = holm(
        &gated
            .iter()
            .map(|figure| figure.p.unwrap_or(1.0))
            .collect::<Vec<_>>(),
    );
    let [at_best, at_worst] = [true, false].map(|favour_b| {
        verdicts(
            gated.iter().map(|figure| costs(figure, favour_b)).collect(),
            rules,
        )
    });
    for (index, figure) in gated.into_iter().enumerate() {
        let [a, b] = &figure.samples;
        let sizes = [a.n, b.n];
        figure.p_adjusted = figure.p.and(Some(adjusted[index]));
        figure.verdict = Some(match (at_best[index], at_worst[index]) {
            (Verdict::Regressed, _) => Verdict::Regressed,
            _ if sizes.contains(&0) => Verdict::Uncertain,
            _ if !rules.can_tell(sizes, count) => Verdict::TooFewRuns,
            (_, Verdict::Regressed) => Verdict::Uncertain,
            // The worst slowdown of all, however rare.
            _ if b.never + b.missing > 0 => Verdict::Uncertain,
            (_, verdict) => verdict,
        });
    }
    count
}

/// Each side's values, turned so that higher is worse.
fn costs(figure: &Figure, favour_b: bool) -> [Vec<f64>; 2] {
    let cost = |reading: &Reading, is_b: bool| {
        let (best, worst) = match *reading {
            Reading::Seen { low, high, .. } if figure.better == Better::Higher => (-high, -low),
            Reading::Seen { low, high, .. } => (low, high),
            Reading::Never if is_b => (WORST, WORST),
            // The baseline's failures must not make B look good.
            Reading::Never | Reading::Missing => (BEST, WORST),
        };
        if is_b == favour_b { best } else { worst }
    };
    [0, 1].map(|side| {
        let readings = figure.samples[side].readings.iter();
        readings.map(|reading| cost(reading, side == 1)).collect()
    })
}

fn verdicts(costs: Vec<[Vec<f64>; 2]>, rules: Rules) -> Vec<Verdict> {
    let tests: Vec<_> = costs.iter().map(|[a, b]| mann_whitney(a, b)).collect();
    let adjusted = holm(&tests.iter().map(|test| test.p).collect::<Vec<_>>());
    let verdict = |(index, [a, b]): (usize, &[Vec<f64>; 2])| {
        let change = change(a, b).unwrap_or(0.0);
        match tests[index].second_is_higher {
            _ if adjusted[index] > rules.alpha => Verdict::NotSignificant,
            true if change > rules.min_effect => Verdict::Regressed,
            false if change < -rules.min_effect => Verdict::Improved,
            _ => Verdict::Small,
        }
    };
    costs.iter().enumerate().map(verdict).collect()
}

fn change(a: &[f64], b: &[f64]) -> Option<f64> {
    let median = |values| statistic(values, Statistic::Quantile(0.5));
    let (a, b) = (median(a)?, median(b)?);
    match a.is_finite() {
        true if a == b => Some(0.0),
        true => Some((b - a) / a.abs()),
        false => (a != b).then_some(-a),
    }
}
