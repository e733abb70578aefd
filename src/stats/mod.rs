//! Statistics, as pure functions.

mod buckets;
mod durations;
pub mod exponent;
mod growth;
pub mod significance;
pub mod steps;
#[cfg(test)]
pub mod tests;
mod thin;
mod throughput;
mod trend;
mod weighted;

pub use buckets::{Buckets, Located};
pub use durations::Durations;
pub use growth::{Growth, TimeSeries, changes};
pub use thin::thin;
pub use throughput::Throughput;
pub use trend::{Point, Slope, trend};
pub use weighted::Weighted;

/// A figure, or what is known of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Estimate {
    Exact(f64),
    /// The truth is more than this.
    Above(f64),
}

impl Estimate {
    /// The figure or its bound.
    pub fn value(self) -> f64 {
        let (Self::Exact(value) | Self::Above(value)) = self;
        value
    }
}

/// A way to reduce many values to one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Quantile(f64),
    Avg,
    Min,
    Max,
    Sum,
    Count,
    Last,
}

/// Reduces `values`, leaving out NaN. Quantiles are PromQL's `quantile()`. `None` is no data.
pub fn statistic(values: &[f64], statistic: Statistic) -> Option<f64> {
    let mut values: Vec<f64> = values.iter().copied().filter(|v| !v.is_nan()).collect();
    let last = *values.last()?;
    let count = values.len();
    let result = match statistic {
        Statistic::Quantile(q) => quantile(q, count as u64, |rank| nth(&mut values, rank)),
        Statistic::Avg => values.iter().sum::<f64>() / count as f64,
        Statistic::Min => values.into_iter().fold(last, f64::min),
        Statistic::Max => values.into_iter().fold(last, f64::max),
        Statistic::Sum => values.iter().sum(),
        Statistic::Count => count as f64,
        Statistic::Last => last,
    };
    (!result.is_nan()).then_some(result)
}

fn nth(values: &mut [f64], rank: u64) -> f64 {
    *values
        .select_nth_unstable_by(rank as usize, f64::total_cmp)
        .1
}

/// Interpolates between the two nearest ranks of `count` values, at least one.
fn quantile(q: f64, count: u64, mut value_at: impl FnMut(u64) -> f64) -> f64 {
    if !(0.0..=1.0).contains(&q) {
        return q * f64::INFINITY;
    }
    let rank = q * (count - 1) as f64;
    let lower = value_at(rank as u64);
    // Skipping a neighbour of no weight keeps an infinite one from turning the result into NaN.
    if rank.fract() == 0.0 {
        return lower;
    }
    let upper = value_at(rank as u64 + 1);
    if lower == upper {
        return lower;
    }
    lower * (1.0 - rank.fract()) + upper * rank.fract()
}
