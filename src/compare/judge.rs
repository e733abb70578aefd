//! The verdict on each figure.
//!
//! A reading may be only a range. So a regression has to show with each range read in B's favour,
//! and a pass has to hold with each read against B.

use super::figures::Reading;
use super::{Figure, Pair, Rules, Verdict};
use crate::results::Better;
use crate::stats::significance::{RankTest, holm, largest_shift, mann_whitney};
use crate::stats::{Statistic, statistic};

const BEST: f64 = f64::NEG_INFINITY;
const WORST: f64 = f64::INFINITY;

/// One run in this many may stray into the other side without clearing B.
const STRAYS: usize = 6;

/// Each side's values, turned so that higher is worse.
type Costs = [Vec<f64>; 2];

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
    let [best_costs, worst_costs]: [Vec<_>; 2] =
        [true, false].map(|favour_b| gated.iter().map(|of| costs(of, favour_b)).collect());
    let [at_best, at_worst] = [&best_costs, &worst_costs].map(|costs| verdicts(costs, rules));
    for (index, figure) in gated.into_iter().enumerate() {
        let [a, b] = &figure.samples;
        let sizes = [a.n, b.n];
        figure.p_adjusted = figure.p.and(Some(adjusted[index]));
        let hidden = largest_change(&worst_costs[index], rules);
        let hidden = slowdown(hidden, figure.better);
        figure.hidden = (!sizes.contains(&0)).then_some(hidden);
        let tolerated = slowdown(rules.min_effect, figure.better).max(rules.max_hidden);
        figure.verdict = Some(match (at_best[index], at_worst[index]) {
            (Verdict::Regressed, _) => Verdict::Regressed,
            _ if sizes.contains(&0) => Verdict::Uncertain,
            _ if !rules.can_tell(sizes, count) => Verdict::TooFewRuns,
            (_, Verdict::Regressed) => Verdict::Uncertain,
            // The worst slowdown of all, however rare.
            _ if b.never + b.missing > 0 => Verdict::Uncertain,
            (_, Verdict::LooksWorse) => Verdict::LooksWorse,
            _ if hidden > tolerated => Verdict::TooNoisy,
            (_, verdict) => verdict,
        });
    }
    count
}

fn costs(figure: &Figure, favour_b: bool) -> Costs {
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

fn verdicts(costs: &[Costs], rules: Rules) -> Vec<Verdict> {
    let tests: Vec<_> = costs.iter().map(|[a, b]| mann_whitney(a, b)).collect();
    let adjusted = holm(&tests.iter().map(|test| test.p).collect::<Vec<_>>());
    // It takes less to withhold a pass than to raise an alarm: one side of the test, at every look.
    let leans_worse =
        |test: RankTest| test.second_is_higher && test.p / 2.0 * costs.len() as f64 <= rules.alpha;
    let verdict = |(index, [a, b]): (usize, &Costs)| {
        let change = change(a, b).unwrap_or(0.0);
        let is_significant = adjusted[index] <= rules.alpha_per_look();
        let is_worse = change > rules.min_effect;
        match tests[index].second_is_higher {
            true if is_significant && is_worse => Verdict::Regressed,
            false if is_significant && change < -rules.min_effect => Verdict::Improved,
            _ if is_significant => Verdict::Small,
            _ if is_worse && (leans_worse(tests[index]) || is_far_above(a, b)) => {
                Verdict::LooksWorse
            }
            _ => Verdict::NotSignificant,
        }
    };
    costs.iter().enumerate().map(verdict).collect()
}

/// Whether `b` lies far above `a`, a few stray runs aside. Ranks cannot see how far apart they are.
fn is_far_above(a: &[f64], b: &[f64]) -> bool {
    let [mut a, mut b] = [a, b].map(<[f64]>::to_vec);
    a.sort_by(|x, y| y.total_cmp(x));
    b.sort_by(f64::total_cmp);
    // Of each side, the run that is nearest to the other side, and the middle one.
    let facing = |runs: &[f64], strays: usize| {
        let runs = runs.get(strays..)?;
        Some((*runs.first()?, runs[runs.len() / 2]))
    };
    let sides = facing(&a, a.len() / STRAYS).zip(facing(&b, (b.len() / STRAYS).max(1)));
    let most_are = sides
        .is_some_and(|((a, middle_a), (b, middle_b))| b - a > 2.0 * (a - middle_a + middle_b - b));
    // Half of B is enough if no run of A comes near it.
    let half_are = a.first().zip(a.last()).is_some_and(|(worst, best)| {
        let far = b.iter().filter(|b| *b - worst > 4.0 * (worst - best));
        far.count() >= b.len().div_ceil(2).max(3)
    });
    most_are || half_are
}

/// The worst change that the runs leave open, as a share of A's median.
pub fn largest_change([a, b]: &Costs, rules: Rules) -> f64 {
    let shift = largest_shift(a, b, rules.alpha_per_look());
    match statistic(a, Statistic::Quantile(0.5)) {
        _ if shift <= 0.0 => 0.0,
        Some(median) if median.is_finite() => shift / median.abs(),
        _ => WORST,
    }
}

/// A change for the worse, on one scale: half the throughput is 100% slower, as twice the time is.
pub fn slowdown(change: f64, better: Better) -> f64 {
    match better {
        Better::Higher if change >= 1.0 => WORST,
        Better::Higher => change / (1.0 - change),
        _ => change,
    }
}

/// From one median to the other, as a share of the first.
pub fn change(a: &[f64], b: &[f64]) -> Option<f64> {
    let median = |values| statistic(values, Statistic::Quantile(0.5));
    let (a, b) = (median(a)?, median(b)?);
    match a.is_finite() {
        true if a == b => Some(0.0),
        true => Some((b - a) / a.abs()),
        false => (a != b).then_some(-a),
    }
}
