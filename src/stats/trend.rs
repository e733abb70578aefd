//! The slope of a series.

use super::{Statistic, statistic};

/// A time, or a round, and a value.
pub type Point = (f64, f64);

/// Neighbouring samples are correlated, and the medians of a few long blocks much less so.
pub const BLOCKS: usize = 8;
/// How many of the blocks' 28 slopes lie below Sen's 99% interval.
const BELOW_SEN: usize = 3;
/// Student's t for eight blocks, one-sided, at 99.9% and at 92.5%. The lower end is the strict one
/// because correlated noise drifts, and would otherwise be called growth.
const T_LOW: f64 = 5.208;
const T_HIGH: f64 = 1.650;

/// The Theil-Sen slope: the median slope over all pairs.
pub fn trend(points: &[Point]) -> Option<f64> {
    // Pairs grow with the square, and evenly spaced points estimate the same slope.
    const MOST_POINTS: usize = 1000;
    let step = points.len().div_ceil(MOST_POINTS).max(1);
    let points: Vec<_> = points.iter().copied().step_by(step).collect();
    median(slopes(&points))
}

fn slopes(points: &[Point]) -> impl Iterator<Item = f64> {
    points.iter().enumerate().flat_map(|(index, a)| {
        let later = points[index + 1..].iter().filter(|b| b.0 != a.0);
        later.map(|b| (b.1 - a.1) / (b.0 - a.0))
    })
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    statistic(&values.collect::<Vec<_>>(), Statistic::Quantile(0.5))
}

/// The least-squares slope through the medians of a series' blocks, and its interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slope {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Slope {
    /// `None` with fewer points than blocks.
    pub fn of(points: &[Point]) -> Option<Slope> {
        let edge = |block: usize| block * points.len() / BLOCKS;
        let centres = (0..BLOCKS).map(|block| {
            let block = points[edge(block)..edge(block + 1)].iter();
            median(block.clone().map(|point| point.0)).zip(median(block.map(|point| point.1)))
        });
        let centres: Vec<_> = centres.collect::<Option<_>>()?;
        let mut slopes: Vec<_> = slopes(&centres).collect();
        slopes.sort_by(f64::total_cmp);
        let (value, error) = least_squares(&centres);
        // Sen's bound proves growth that is far from straight, and Student's proves a staircase,
        // whose ties defeat Sen's. An infinite value leaves only Sen's, since `max` skips NaN.
        let low = slopes.get(BELOW_SEN)?.max(value - T_LOW * error);
        let value = value.max(low);
        Some(Slope {
            value,
            low,
            high: value.max(value + T_HIGH * error),
        })
    }
}

/// The slope and its standard error.
pub(super) fn least_squares(points: &[Point]) -> (f64, f64) {
    let sum = |term: &dyn Fn(&Point) -> f64| points.iter().map(term).sum::<f64>();
    let count = points.len() as f64;
    // Measured from the first value, a constant series has a slope of exactly zero.
    let first = points[0].1;
    let mean = (sum(&|p| p.0) / count, sum(&|p| p.1 - first) / count);
    let (x, y) = (|p: &Point| p.0 - mean.0, |p: &Point| p.1 - first - mean.1);
    let spread = sum(&|p| x(p).powi(2));
    let slope = sum(&|p| x(p) * y(p)) / spread;
    let variance = sum(&|p| (y(p) - slope * x(p)).powi(2)) / (count - 2.0);
    (slope, (variance / spread).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// By SciPy: `theilslopes(y, x)`; and of the blocks' medians `linregress`, `t.ppf` and
    /// `theilslopes` with `alpha=0.99`.
    #[test]
    fn slopes_and_intervals_are_scipys() {
        #[rustfmt::skip]
        let cases = [
            (10, [-0.51828, -0.49755, -3.67953, 0.79122]),
            (47, [0.32129, 0.44628, -0.14901, 0.63492]),
            (200, [0.29757, 0.29278, 0.22171, 0.31922]),
        ];
        for (length, expected) in cases {
            let times = (0..length).map(|n| f64::from(n) + f64::from(n * 7 % 5) / 10.0);
            let points: Vec<_> = times.map(|x| (x, 0.3 * x + 10.0 * (x * x).sin())).collect();
            let slope = Slope::of(&points).unwrap();
            let ours = [trend(&points).unwrap(), slope.value, slope.low, slope.high];
            let is_close = |(a, b): (&f64, f64)| (a - b).abs() < 1e-3;
            assert!(ours.iter().zip(expected).all(is_close), "{ours:?}");
        }
    }

    #[test]
    fn a_trend_ignores_an_outlier() {
        let points = [(0.0, 0.0), (1.0, 2.0), (2.0, 90.0), (3.0, 6.0), (4.0, 8.0)];
        assert_eq!(trend(&points), Some(2.0));
        assert_eq!(trend(&points[..1]), None);
    }
}
