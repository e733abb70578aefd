//! A collection of durations in bounded memory.

use std::collections::BTreeMap;

use super::{Statistic, nth, quantile};

const MOST_EXACT: usize = 200_000;
/// Each bin is this much wider than the last, so its middle is within 0.5% of all that it holds.
const GROWTH: f64 = 1.01;
/// A distribution has 20 bins to a power of ten. The first holds all up to a millisecond.
const BINS_A_DECADE: f64 = 20.0;
const SHORTEST: f64 = 1e-3;

/// Durations in seconds: exact up to 200,000 values, then a sketch whose quantiles are within 1%.
#[derive(Clone, Debug, Default)]
pub struct Durations {
    exact: Vec<f64>,
    bins: BTreeMap<i32, u64>,
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
    last: f64,
}

impl Durations {
    /// Adds one duration. A negative one counts as zero.
    pub fn add(&mut self, seconds: f64) {
        let seconds = seconds.max(0.0);
        self.min = if self.count == 0 {
            seconds
        } else {
            self.min.min(seconds)
        };
        self.max = self.max.max(seconds);
        self.last = seconds;
        self.sum += seconds;
        self.count += 1;
        self.exact.push(seconds);
        if self.count > MOST_EXACT as u64 {
            for seconds in std::mem::take(&mut self.exact) {
                // Zero saturates into the lowest bin, whose middle is zero again.
                let bin = seconds.log(GROWTH).floor() as i32;
                *self.bins.entry(bin).or_default() += 1;
            }
        }
    }

    /// How many were added.
    pub fn len(&self) -> u64 {
        self.count
    }

    /// Reduces these and `unfinished` more that count as infinite. `None` is no data.
    pub fn statistic(&self, statistic: Statistic, unfinished: u64) -> Option<f64> {
        let total = self.len() + unfinished;
        if total == 0 {
            return None;
        }
        let result = match statistic {
            Statistic::Count => total as f64,
            Statistic::Quantile(q) => {
                let mut exact = self.exact.clone();
                quantile(q, total, |rank| self.value_at(rank, &mut exact))
            }
            Statistic::Min if self.count > 0 => self.min,
            _ if unfinished > 0 => f64::INFINITY,
            Statistic::Min => self.min,
            Statistic::Max => self.max,
            Statistic::Avg => self.sum / total as f64,
            Statistic::Sum => self.sum,
            Statistic::Last => self.last,
        };
        (!result.is_nan()).then_some(result)
    }

    /// The upper bound and the count of each bin that holds any. All runs have the same bounds.
    pub fn distribution(&self) -> Vec<(f64, u64)> {
        let exact = self.exact.iter().map(|&seconds| (seconds, 1));
        let sketched = self.bins.iter().map(|(&bin, &n)| (self.middle(bin), n));
        let mut bins = BTreeMap::<i32, u64>::new();
        for (seconds, count) in exact.chain(sketched) {
            let bin = (seconds.max(SHORTEST) / SHORTEST).log10() * BINS_A_DECADE;
            *bins.entry(bin.ceil() as i32).or_default() += count;
        }
        let bound = |bin| SHORTEST * 10f64.powf(f64::from(bin) / BINS_A_DECADE);
        let rounded = |(bin, count)| ((bound(bin) * 1e6).round() / 1e6, count);
        bins.into_iter().map(rounded).collect()
    }

    /// Where the bin of a [`Durations::distribution`] with this upper bound starts.
    pub fn bin_start(bound: f64) -> f64 {
        bound / 10f64.powf(1.0 / BINS_A_DECADE)
    }

    /// A quantile of a [`Durations::distribution`] and `unfinished` more that count as infinite. The
    /// values of a bin are taken to lie evenly in it, so it is off by at most a bin's width, 12%.
    pub fn binned_quantile(bins: &[(f64, u64)], unfinished: u64, q: f64) -> f64 {
        let count = bins.iter().map(|bin| bin.1).sum::<u64>() + unfinished;
        quantile(q, count.max(1), |mut rank| {
            for &(bound, held) in bins {
                if rank < held {
                    let start = if bound > SHORTEST {
                        Self::bin_start(bound)
                    } else {
                        0.0
                    };
                    return start + (bound - start) * (rank as f64 + 0.5) / held as f64;
                }
                rank -= held;
            }
            f64::INFINITY
        })
    }

    fn middle(&self, bin: i32) -> f64 {
        GROWTH.powf(f64::from(bin) + 0.5).clamp(self.min, self.max)
    }

    fn value_at(&self, rank: u64, exact: &mut [f64]) -> f64 {
        if rank < exact.len() as u64 {
            return nth(exact, rank);
        }
        let mut seen = 0;
        for (&bin, count) in &self.bins {
            seen += count;
            if rank < seen {
                return self.middle(bin);
            }
        }
        f64::INFINITY
    }
}
