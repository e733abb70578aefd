//! Durations in fixed buckets, so that those of threads and shards add up exactly.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Each doubling has 2 to this power buckets, so a bucket's middle is within 0.8% of all it holds.
const PRECISION: u32 = 6;

/// Its buckets are whole microseconds wide. What it gives out is in seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    counts: Vec<u64>,
    count: u64,
    sum_micros: u64,
    min_micros: u64,
    max_micros: u64,
}

impl Histogram {
    pub fn record(&mut self, duration: Duration) {
        let micros =
            duration.as_secs() * 1_000_000 + u64::from(duration.subsec_nanos() + 500) / 1000;
        let bucket = bucket_of(micros);
        if bucket >= self.counts.len() {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += 1;
        self.include(1, micros, micros, micros);
    }

    pub fn merge(&mut self, other: &Histogram) {
        if other.count == 0 {
            return;
        }
        if other.counts.len() > self.counts.len() {
            self.counts.resize(other.counts.len(), 0);
        }
        for (ours, theirs) in self.counts.iter_mut().zip(&other.counts) {
            *ours += theirs;
        }
        self.include(
            other.count,
            other.sum_micros,
            other.min_micros,
            other.max_micros,
        );
    }

    fn include(&mut self, count: u64, sum: u64, min: u64, max: u64) {
        self.min_micros = if self.count == 0 {
            min
        } else {
            self.min_micros.min(min)
        };
        self.max_micros = self.max_micros.max(max);
        self.sum_micros = self.sum_micros.saturating_add(sum);
        self.count += count;
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn sum(&self) -> f64 {
        seconds(self.sum_micros)
    }

    /// Zero if it is empty.
    pub fn min(&self) -> f64 {
        seconds(self.min_micros)
    }

    /// Zero if it is empty.
    pub fn max(&self) -> f64 {
        seconds(self.max_micros)
    }

    /// The lower bound, upper bound and count of each bucket that holds any, in rising order.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, f64, u64)> {
        let held = self
            .counts
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0);
        held.map(|(bucket, count)| {
            (
                seconds(start_of(bucket)),
                seconds(start_of(bucket + 1)),
                *count,
            )
        })
    }

    /// By nearest rank. `None` if it is empty.
    pub fn quantile(&self, q: f64) -> Option<f64> {
        let (rank, mut seen) = ((q * self.count as f64).ceil() as u64, 0);
        let (lower, upper, _) = self.buckets().find(|bucket| {
            seen += bucket.2;
            seen >= rank
        })?;
        Some(((lower + upper) / 2.0).max(self.min()).min(self.max()))
    }
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

fn bucket_of(micros: u64) -> usize {
    let shift = (micros | 1).ilog2().saturating_sub(PRECISION);
    ((u64::from(shift) << PRECISION) + (micros >> shift)) as usize
}

fn start_of(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    ((bucket - (shift << PRECISION)) as u64) << shift
}
