//! Where a series moves from one level to another.
//!
//! Least squares proposes the steps, on values whose outliers are clipped. A rank test then keeps
//! only those that chance does not explain, whatever the distribution of the noise is.

use std::collections::HashMap;
use std::ops::Range;

use super::significance::{RankTest, least_p, mann_whitney};
use super::trend::{median, trend};

/// One or two values that stand apart may be outliers, so they are no level.
pub const SHORTEST_LEVEL: usize = 3;
/// The exact rank test is slow for long levels, so it takes only the values nearest to the step.
const MOST_TESTED: usize = 30;
/// In standard deviations from the running median.
const CLIPPED_AT: f64 = 3.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The index of the first value of the new level.
    pub at: usize,
    /// The first and the last index of a 95% interval for `at`.
    pub plausible: (usize, usize),
    /// Corrected for the number of places at which a step was looked for.
    pub p: f64,
    /// A straight line fits the two levels better than the step does.
    pub gradual: bool,
}

/// The steps in `values`. A series that has none gets any at most about `alpha` of the time.
pub fn steps(values: &[f64], alpha: f64) -> Vec<Step> {
    if values.len() < 2 * SHORTEST_LEVEL {
        return vec![];
    }
    let series = Series::new(values);
    let mut edges = series.propose();
    let mut tested = HashMap::new();
    loop {
        series.settle(&mut edges);
        let chances = series.chances(&edges, &mut tested);
        let weakest = (0..chances.len()).max_by(|a, b| chances[*a].total_cmp(&chances[*b]));
        let Some(weakest) = weakest.filter(|weakest| chances[*weakest] > alpha) else {
            let kept = edges.windows(3).zip(chances);
            return kept.map(|(edges, p)| series.describe(edges, p)).collect();
        };
        edges.remove(weakest + 1);
    }
}

/// The fewest values in which a step can be significant at `alpha`.
pub fn values_needed(alpha: f64) -> usize {
    let suffice = |n: &usize| least_p(n / 2, n - n / 2) * places(*n) <= alpha;
    let longest = 2 * MOST_TESTED;
    (2 * SHORTEST_LEVEL..longest)
        .find(suffice)
        .unwrap_or(longest)
}

/// Mann-Whitney's test on the end of `before` and the start of `after`.
pub fn rank_test(before: &[f64], after: &[f64]) -> RankTest {
    let shorter = before.len().min(after.len()).clamp(1, MOST_TESTED);
    let most = MOST_TESTED * MOST_TESTED / shorter;
    mann_whitney(
        &before[before.len().saturating_sub(most)..],
        &after[..after.len().min(most)],
    )
}

/// How many independent tests it is to look for a step at each place. Those of neighbouring places
/// are alike, so it is fewer than the places; the simulations hold this allowance to `alpha`.
fn places(length: usize) -> f64 {
    ((length + 1 - 2 * SHORTEST_LEVEL) as f64).powf(0.92)
}

fn middle(values: &[f64]) -> f64 {
    median(values.iter().copied()).unwrap_or_default()
}

/// The p-value of each test so far, by the edges of the levels that it compared.
type Tested = HashMap<Vec<usize>, f64>;

struct Series {
    /// Finite, and on a scale on which the noise is alike at every level.
    values: Vec<f64>,
    clipped: Vec<f64>,
    /// Of `clipped`, up to each index.
    sums: Vec<f64>,
    variance: f64,
}

impl Series {
    fn new(values: &[f64]) -> Series {
        let values = rescaled(values);
        // The differences of neighbours are hardly moved by steps, and their median by outliers.
        let jumps = values.windows(2).map(|pair| (pair[1] - pair[0]).abs());
        let deviation = median(jumps).unwrap_or_default() / 0.954;
        let width = 2 * SHORTEST_LEVEL - 1;
        let clip = |(index, value): (usize, &f64)| {
            let start = index.saturating_sub(width / 2).min(values.len() - width);
            let around = middle(&values[start..start + width]);
            let room = CLIPPED_AT * deviation;
            value.clamp(around - room, around + room)
        };
        let clipped: Vec<_> = values.iter().enumerate().map(clip).collect();
        let mut sums = vec![0.0];
        for value in &clipped {
            sums.push(sums[sums.len() - 1] + value);
        }
        Series {
            values,
            clipped,
            sums,
            // Above zero, so that rounding errors propose no steps in an exact count.
            variance: deviation.powi(2).max(1e-9),
        }
    }

    /// By how much its own mean lowers the squared error of a stretch.
    fn gain(&self, start: usize, end: usize) -> f64 {
        (self.sums[end] - self.sums[start]).powi(2) / (end - start) as f64
    }

    /// The edges of the levels with the least squared error, at a price for each level. They start
    /// with zero and end with the length.
    fn propose(&self) -> Vec<usize> {
        let length = self.values.len();
        let price = 2.0 * (length as f64).ln() * self.variance;
        // For each end: the best gain up to there, and where its last level starts.
        let mut best = vec![(f64::NEG_INFINITY, 0); length + 1];
        best[0].0 = 0.0;
        for end in SHORTEST_LEVEL..=length {
            for start in 0..=end - SHORTEST_LEVEL {
                let gain = best[start].0 + self.gain(start, end) - price;
                if gain > best[end].0 {
                    best[end] = (gain, start);
                }
            }
        }
        let back = |end: &usize| (*end > 0).then_some(best[*end].1);
        let mut edges = Vec::from_iter(std::iter::successors(Some(length), back));
        edges.reverse();
        edges
    }

    /// The place that a stretch's one step lies at or before with this probability.
    fn place(&self, start: usize, end: usize, probability: f64) -> usize {
        let gain = |at| self.gain(start, at) + self.gain(at, end);
        let gains = Vec::from_iter((start + 1..end).map(gain));
        let best = gains.iter().copied().fold(f64::MIN, f64::max);
        let likelihood = |gain: &f64| ((gain - best) / (2.0 * self.variance)).exp();
        let mut left = probability * gains.iter().map(likelihood).sum::<f64>();
        let before = gains.iter().take_while(|gain| {
            left -= likelihood(gain);
            left > 0.0
        });
        start + 1 + before.count()
    }

    /// Moves each step to its likeliest place between its neighbours, and drops any that would
    /// leave too short a level.
    fn settle(&self, edges: &mut Vec<usize>) {
        let mut step = 1;
        while step + 1 < edges.len() {
            let (start, end) = (edges[step - 1], edges[step + 1]);
            edges[step] = self.place(start, end, 0.5);
            if (edges[step] - start).min(end - edges[step]) < SHORTEST_LEVEL {
                edges.remove(step);
                step = (step - 1).max(1);
            } else {
                step += 1;
            }
        }
    }

    /// The corrected p-value of each step.
    fn chances(&self, edges: &[usize], tested: &mut Tested) -> Vec<f64> {
        let mut chance = |edges: &[usize]| {
            let test = || self.test(edges).min(1.0);
            *tested.entry(edges.to_vec()).or_insert_with(test)
        };
        let mut chances: Vec<_> = edges.windows(3).map(&mut chance).collect();
        for (first, edges) in edges.windows(4).enumerate() {
            let p = chance(edges);
            for known in &mut chances[first..first + 2] {
                *known = known.min(p);
            }
        }
        chances
    }

    /// Tests two levels against each other, or the middle one of three against both others. The
    /// latter finds a short regression that was mended, for which neither step alone is evidence.
    fn test(&self, edges: &[usize]) -> f64 {
        let levels = edges.windows(2).map(|edge| &self.values[edge[0]..edge[1]]);
        let places = places(self.values.len());
        match Vec::from_iter(levels)[..] {
            [before, after] => rank_test(before, after).p * places,
            [before, between, after] => {
                let [left, centre, right] = [before, between, after].map(middle);
                let height = (centre - left).abs().min((centre - right).abs());
                if (left - right).abs() >= height / 2.0 {
                    return 1.0;
                }
                rank_test(&[before, after].concat(), between).p * places * places
            }
            _ => unreachable!("it is given two levels or three"),
        }
    }

    fn describe(&self, edges: &[usize], p: f64) -> Step {
        let (start, at, end) = (edges[0], edges[1], edges[2]);
        let [first, last] = [0.025, 0.975].map(|share| self.place(start, end, share));
        let points = Vec::from_iter((start..end).map(|index| (index as f64, self.clipped[index])));
        let slope = trend(&points).unwrap_or_default();
        Step {
            at,
            plausible: (first.min(at), last.max(at)),
            p,
            gradual: self.error(start..end, slope)
                < self.error(start..at, 0.0) + self.error(at..end, 0.0),
        }
    }

    /// The squared error of the best line of this slope.
    fn error(&self, stretch: Range<usize>, slope: f64) -> f64 {
        let level = stretch.map(|index| self.clipped[index] - slope * index as f64);
        let mean = level.clone().sum::<f64>() / level.len() as f64;
        level.map(|value| (value - mean).powi(2)).sum()
    }
}

/// Logarithms if all values have one sign, since noise grows with the level. They are then spread
/// from 0 to 1, and an infinite value lies well outside of that.
fn rescaled(values: &[f64]) -> Vec<f64> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let has_one_sign = finite().all(|value| value > 0.0) || finite().all(|value| value < 0.0);
    let scale = |value: f64| match has_one_sign {
        true => value.signum() * value.abs().ln(),
        false => value / 2.0,
    };
    let low = finite().map(scale).reduce(f64::min).unwrap_or_default();
    let high = finite().map(scale).reduce(f64::max).unwrap_or_default();
    let span = if high > low { high - low } else { 1.0 };
    let spread = |value: &f64| match value.is_finite() {
        true => (scale(*value) - low) / span,
        false => 3.0 * value.signum(),
    };
    values.iter().map(spread).collect()
}
