//! Statistics of a Prometheus histogram.

use super::Estimate;

/// Upper bounds in rising order, the last of them infinite, each with its cumulative count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Buckets(pub Vec<(f64, f64)>);

/// A figure read from buckets, and the bucket in which it lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Located {
    pub value: Estimate,
    pub lower: f64,
    pub upper: f64,
}

impl Buckets {
    /// Adds `other`, keeping only the bounds that both have: at any other, one count is unknown.
    pub fn merge(&mut self, other: &Buckets) {
        self.0.retain_mut(|(bound, count)| {
            let twin = other.0.iter().find(|bucket| bucket.0 == *bound);
            twin.map(|twin| *count += twin.1).is_some()
        });
    }

    /// PromQL's `histogram_quantile`, marked as a bound where it lies past the last finite bucket.
    pub fn quantile(&self, q: f64) -> Option<Located> {
        let rank = q * self.total().filter(|_| (0.0..=1.0).contains(&q))?;
        let index = self.0.iter().position(|b| b.1 >= rank && b.1 > 0.0)?;
        let below = self.below(index);
        let share = (rank - below) / (self.0[index].1 - below);
        Some(self.locate(index, share))
    }

    /// The lower bound of the lowest bucket that holds anything.
    pub fn min(&self) -> Option<Located> {
        self.quantile(0.0)
    }

    /// The upper bound of the highest bucket that holds anything.
    pub fn max(&self) -> Option<Located> {
        self.quantile(1.0)
    }

    /// The highest finite bound whose bucket holds anything, or else the last finite bound.
    pub fn finite_max(&self) -> Option<f64> {
        self.total()?;
        let last = self.0.len() - 2;
        let filled = (0..=last).rfind(|&index| self.0[index].1 > self.below(index));
        Some(self.0[filled.unwrap_or(last)].0)
    }

    /// The share of observations past the last finite bound.
    pub fn truncated(&self) -> Option<f64> {
        let total = self.total()?;
        Some((total - self.below(self.0.len() - 1)) / total)
    }

    /// `None` unless there are observations and a finite bound to place them by.
    fn total(&self) -> Option<f64> {
        let &[.., _, (bound, total)] = self.0.as_slice() else {
            return None;
        };
        (bound == f64::INFINITY && total > 0.0).then_some(total)
    }

    fn below(&self, index: usize) -> f64 {
        index.checked_sub(1).map_or(0.0, |index| self.0[index].1)
    }

    fn locate(&self, index: usize, share: f64) -> Located {
        let upper = self.0[index].0;
        let lower = index
            .checked_sub(1)
            .map_or(upper.min(0.0), |index| self.0[index].0);
        let value = if upper == f64::INFINITY {
            Estimate::Above(lower)
        } else if share == 1.0 {
            Estimate::Exact(upper)
        } else {
            Estimate::Exact(lower + (upper - lower) * share)
        };
        Located {
            value,
            lower,
            upper,
        }
    }
}
