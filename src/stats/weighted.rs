//! Values that each lasted for a time, in bounded memory.

use std::collections::HashMap;

use super::Statistic;

const MOST_EXACT: usize = 10_000;
/// A rounded value keeps 8 of its 52 binary digits, so it is within 0.4%.
const ROUNDED_AWAY: u64 = (1 << 44) - 1;

/// Exact up to 10,000 different values. Past that, its quantiles are within 1%.
#[derive(Clone, Debug, Default)]
pub struct Weighted {
    /// How long each value lasted, by its bits.
    seconds: HashMap<u64, f64>,
    is_rounded: bool,
    total: f64,
    integral: f64,
    /// The least value, the greatest and the last.
    extremes: Option<(f64, f64, f64)>,
}

impl Weighted {
    /// A value that lasted no time still counts for `min` and `max`.
    pub fn add(&mut self, value: f64, seconds: f64) {
        let (min, max, _) = self.extremes.unwrap_or((value, value, value));
        self.extremes = Some((min.min(value), max.max(value), value));
        self.total += seconds;
        self.integral += value * seconds;
        self.count(value.to_bits(), seconds);
        if !self.is_rounded && self.seconds.len() > MOST_EXACT {
            self.is_rounded = true;
            for (bits, seconds) in std::mem::take(&mut self.seconds) {
                self.count(bits, seconds);
            }
        }
    }

    fn count(&mut self, bits: u64, seconds: f64) {
        let dropped = if self.is_rounded { ROUNDED_AWAY } else { 0 };
        *self.seconds.entry(bits & !dropped).or_default() += seconds;
    }

    /// Reduces these values and a `latest` one with its seconds. `sum` is their integral, `count`
    /// their seconds, and a quantile is of the nearest rank. `None` is no data.
    pub fn statistic(&self, statistic: Statistic, latest: Option<(f64, f64)>) -> Option<f64> {
        let (value, seconds) = latest.or(self.extremes.map(|(.., last)| (last, 0.0)))?;
        let (min, max, _) = self.extremes.unwrap_or((value, value, value));
        let (min, max) = (min.min(value), max.max(value));
        let (total, integral) = (self.total + seconds, self.integral + value * seconds);
        Some(match statistic {
            Statistic::Min => min,
            Statistic::Max => max,
            Statistic::Sum => integral,
            Statistic::Count => total,
            Statistic::Last => value,
            _ if total == 0.0 => value,
            Statistic::Avg => (integral / total).clamp(min, max),
            Statistic::Quantile(q) => {
                let earlier = self.seconds.iter();
                let earlier = earlier.map(|(bits, seconds)| (f64::from_bits(*bits), *seconds));
                let mut all: Vec<_> = earlier.chain([(value, seconds)]).collect();
                all.sort_by(|a, b| a.0.total_cmp(&b.0));
                // Rounding must not take 7% of 100 seconds past the seventh.
                let mut left = q * total * (1.0 - 1e-12);
                let reached = all.into_iter().find(|(_, seconds)| {
                    left -= seconds;
                    left <= 0.0
                });
                reached.map_or(max, |(value, _)| value.clamp(min, max))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_values_stay_small_and_near() {
        let mut weighted = Weighted::default();
        (1..=1_000_000).for_each(|value| weighted.add(value.into(), 0.001));
        assert!(weighted.seconds.len() <= MOST_EXACT);
        let of = |statistic| weighted.statistic(statistic, None).unwrap();
        assert!((of(Statistic::Quantile(0.9)) / 900_000.0 - 1.0).abs() < 0.01);
        assert!((of(Statistic::Avg) - 500_000.5).abs() < 0.01);
        assert_eq!(of(Statistic::Max), 1e6);
    }
}
