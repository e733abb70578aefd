use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Statistic::*;
use super::*;

const INF: f64 = f64::INFINITY;

/// Property tests draw the same cases on every run, and write no files.
pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn by_definition(values: &[f64], q: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = q * (sorted.len() - 1) as f64;
    let (low, high) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    low + (high - low) * rank.fract()
}

fn durations(values: &[f64]) -> Durations {
    let mut durations = Durations::default();
    values.iter().for_each(|&value| durations.add(value));
    durations
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn quantiles_follow_promql(values in prop::collection::vec(0.0..1e3, 1..60), q in 0.0..=1.0) {
        let expected = by_definition(&values, q);
        prop_assert!((statistic(&values, Quantile(q)).unwrap() - expected).abs() < 1e-9);
        let collected = durations(&values).statistic(Quantile(q), 0).unwrap();
        prop_assert!((collected - expected).abs() < 1e-9);
    }

    /// PromQL spreads each bucket's observations evenly, so its quantile inverts that distribution.
    #[test]
    fn histogram_quantiles_follow_promql(
        shape in prop::collection::vec((0.01..10.0, 0u32..20), 1..12),
        past in 0u32..5,
        q in 0.001..=1.0,
    ) {
        let (mut bound, mut finite) = (0.0, 0.0);
        let mut buckets = Buckets::default();
        for &(width, count) in &shape {
            bound += width;
            finite += f64::from(count);
            buckets.0.push((bound, finite));
        }
        let total = finite + f64::from(past);
        buckets.0.push((INF, total));
        match buckets.quantile(q).map(|located| located.value) {
            None => prop_assert_eq!(total, 0.0),
            Some(Estimate::Above(value)) => prop_assert!(value == bound && q * total > finite),
            Some(Estimate::Exact(value)) => {
                let (mut start, mut below) = (0.0, 0.0);
                for &(width, count) in &shape {
                    below += f64::from(count) * f64::clamp((value - start) / width, 0.0, 1.0);
                    start += width;
                }
                prop_assert!((below - q * total).abs() < 1e-6);
            }
        }
    }
}

#[test]
fn nothing_is_no_data() {
    for which in [Quantile(0.5), Avg, Min, Max, Sum, Count, Last] {
        assert_eq!(statistic(&[f64::NAN], which), None);
        assert_eq!(Durations::default().statistic(which, 0), None);
    }
}

#[test]
fn plain_statistics() {
    let values = [3.0, 1.0, 2.0];
    for (which, expected) in [
        (Avg, 2.0),
        (Min, 1.0),
        (Max, 3.0),
        (Sum, 6.0),
        (Count, 3.0),
        (Last, 2.0),
    ] {
        assert_eq!(statistic(&values, which), Some(expected));
        assert_eq!(durations(&values).statistic(which, 0), Some(expected));
    }
}

#[test]
fn the_unfinished_are_slower_than_any_limit() {
    let two = durations(&[1.0, 2.0]);
    for (which, expected) in [
        (Quantile(0.5), 2.0),
        (Quantile(0.6), INF),
        (Avg, INF),
        (Min, 1.0),
        (Count, 3.0),
    ] {
        assert_eq!(two.statistic(which, 1), Some(expected));
    }
    assert_eq!(Durations::default().statistic(Min, 2), Some(INF));
}

#[test]
fn the_sketch_stays_within_one_percent() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut values: Vec<f64> = (0..250_000)
        .map(|_| (random.f64() * 14.0 - 7.0).exp())
        .collect();
    values[0] = 0.0;
    let sketch = durations(&values);
    for q in [0.0, 0.01, 0.5, 0.99, 1.0] {
        let exact = statistic(&values, Quantile(q)).unwrap();
        assert!((sketch.statistic(Quantile(q), 0).unwrap() - exact).abs() <= exact * 0.01);
    }
}

#[test]
fn buckets_of_different_layouts_merge_on_their_common_bounds() {
    let mut merged = Buckets(vec![(1.0, 1.0), (2.0, 3.0), (INF, 4.0)]);
    merged.merge(&Buckets(vec![(2.0, 5.0), (5.0, 6.0), (INF, 6.0)]));
    assert_eq!(merged, Buckets(vec![(2.0, 8.0), (INF, 10.0)]));
    assert_eq!(merged.truncated(), Some(0.2));
    assert_eq!(merged.max().unwrap().value, Estimate::Above(2.0));
}

#[test]
fn a_distribution_counts_each_duration_in_the_bin_that_holds_it() {
    let mut durations = Durations::default();
    for seconds in [0.0, 0.001, 0.9, 0.95, 1.01] {
        durations.add(seconds);
    }
    let few = [(0.001, 2), (1.0, 2), (1.122018, 1)];
    assert_eq!(durations.distribution(), few);
    (0..200_000).for_each(|_| durations.add(0.95));
    let sketched = durations.distribution();
    assert_eq!(sketched[1..], [(1.0, 200_002), few[2]]);
}
