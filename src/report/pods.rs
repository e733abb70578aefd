//! Pod latencies, pooled over phases.

use indexmap::IndexMap;

use super::figures::Figure;
use crate::results::{Latency, Phase};
use crate::stats::Durations;
use crate::text::clean;

/// Pod latencies of one state, over the phases in which pods appeared.
pub struct Pods {
    pub count: u64,
    pub unfinished: u64,
    pub percentiles: [(&'static str, Figure); 4],
}

/// Pod latencies in these phases, by state.
pub fn pods(phases: &[&Phase]) -> IndexMap<String, Pods> {
    let mut by_state = IndexMap::<String, Vec<_>>::new();
    for (state, latency) in phases.iter().flat_map(|phase| &phase.pod_latency) {
        if latency.count + latency.unfinished > 0 {
            by_state.entry(clean(state)).or_default().push(latency);
        }
    }
    let pool = |all: Vec<&Latency>| Pods {
        count: all.iter().map(|latency| latency.count).sum(),
        unfinished: all.iter().map(|latency| latency.unfinished).sum(),
        percentiles: [
            ("p50", quantile(&all, 0.5, |latency| latency.p50)),
            ("p90", quantile(&all, 0.9, |latency| latency.p90)),
            ("p99", quantile(&all, 0.99, |latency| latency.p99)),
            ("max", quantile(&all, 1.0, |latency| latency.max)),
        ],
    };
    let pooled = by_state.into_iter().map(|(state, all)| (state, pool(all)));
    pooled.collect()
}

/// The sum of these distributions.
pub fn distribution<'a>(all: impl Iterator<Item = &'a Latency>) -> Vec<(f64, u64)> {
    let mut bins: Vec<_> = all.flat_map(|one| &one.distribution).copied().collect();
    bins.sort_by(|a, b| a.0.total_cmp(&b.0));
    let same_bounds = bins.chunk_by(|a, b| a.0 == b.0);
    let sums = same_bounds.map(|same| (same[0].0, same.iter().map(|bin| bin.1).sum()));
    sums.collect()
}

/// The quantile `q` of all the pods together. `own` reads the same of one phase.
fn quantile(all: &[&Latency], q: f64, own: fn(&Latency) -> Option<f64>) -> Figure {
    let highest = |pick: fn(&Latency) -> Option<f64>| {
        let each = all.iter().map(|one| pick(one).unwrap_or(f64::INFINITY));
        each.fold(0.0, f64::max)
    };
    let is_exact = all.len() == 1 || q == 1.0;
    // Results that have no distribution can give only a bound.
    let is_binned = |one: &&Latency| !one.distribution.is_empty() || one.unfinished == one.count;
    let value = if is_exact || !all.iter().all(is_binned) {
        highest(own)
    } else {
        let bins = distribution(all.iter().copied());
        let unfinished = all.iter().map(|one| one.unfinished).sum();
        Durations::binned_quantile(&bins, unfinished, q).min(highest(|one| one.max))
    };
    Figure {
        approximate: all.iter().any(|latency| latency.approximate > 0),
        below: !is_exact && !all.iter().all(is_binned),
        ..Figure::durations([Some(value).filter(|value| value.is_finite())].into_iter())
    }
}
