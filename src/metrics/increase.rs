//! What one counter, histogram or summary gained between two scrapes.

use super::scrape::{Kind, Point};
use crate::results::Reduced;
use crate::stats::{Buckets, Estimate, Located};

/// A series' gain. After a reset it is only what came since.
#[derive(Clone, Debug)]
pub struct Increase {
    pub gained: Point,
    pub reset: bool,
}

impl Increase {
    /// A series that counts from zero.
    pub fn from_zero(after: &Point, reset: bool) -> Increase {
        Increase {
            gained: after.clone(),
            reset,
        }
    }

    /// A series that is gone, with whatever it gained before it went.
    pub fn vanished(before: &Point) -> Increase {
        let buckets = Buckets(
            before
                .buckets
                .0
                .iter()
                .map(|bucket| (bucket.0, 0.0))
                .collect(),
        );
        Increase {
            gained: Point {
                value: 0.0,
                sum: 0.0,
                buckets,
            },
            reset: true,
        }
    }

    /// Subtracts, unless any part shows that the series started again.
    pub fn between(before: &Point, after: &Point) -> Increase {
        let (old, new) = (&before.buckets.0, &after.buckets.0);
        if !old
            .iter()
            .map(|bucket| bucket.0)
            .eq(new.iter().map(|bucket| bucket.0))
        {
            return Increase::from_zero(after, true);
        }
        let buckets: Vec<_> = old
            .iter()
            .zip(new)
            .map(|(old, new)| (new.0, new.1 - old.1))
            .collect();
        let (value, sum) = (after.value - before.value, after.sum - before.sum);
        let bucket_fell = buckets.first().is_some_and(|first| first.1 < 0.0)
            || buckets.windows(2).any(|pair| pair[1].1 < pair[0].1);
        // Negative observations lower a sum honestly.
        let maybe_negative = buckets
            .iter()
            .find(|bucket| bucket.0 >= 0.0)
            .map_or(value, |bucket| bucket.1);
        if value < 0.0 || bucket_fell || sum < 0.0 && maybe_negative == 0.0 {
            return Increase::from_zero(after, true);
        }
        Increase {
            gained: Point {
                value,
                sum,
                buckets: Buckets(buckets),
            },
            reset: false,
        }
    }

    /// Its figures for `results.json`, if it moved.
    pub fn reduce(&self, kind: Kind) -> Option<Reduced> {
        let Point {
            value,
            sum,
            buckets,
        } = &self.gained;
        let finite = |value: f64| Some(value).filter(|value| value.is_finite());
        let gain = finite(*value).filter(|gain| *gain != 0.0)?;
        let mut reduced = Reduced {
            reset: self.reset,
            ..Reduced::default()
        };
        if !kind.has_parts() {
            reduced.delta = Some(gain);
            return Some(reduced);
        }
        (reduced.count, reduced.sum, reduced.mean) = (Some(gain), finite(*sum), finite(sum / gain));
        let mut figure = |name: &str, located: Option<Located>| {
            let value = located?.value;
            if matches!(value, Estimate::Above(_)) {
                reduced.lower_bounds.push(name.into());
            }
            Some(value.value())
        };
        reduced.p50 = figure("p50", buckets.quantile(0.5));
        reduced.p90 = figure("p90", buckets.quantile(0.9));
        reduced.p95 = figure("p95", buckets.quantile(0.95));
        reduced.p99 = figure("p99", buckets.quantile(0.99));
        reduced.max = figure("max", buckets.max()).and(buckets.finite_max());
        reduced.truncated = buckets.truncated();
        Some(reduced)
    }
}
