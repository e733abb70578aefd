//! Weights, and the parts of shards and threads.

use super::*;
use crate::load::layout::parts;
use crate::load::turns::Order;

/// It is never run.
fn weighted(weights: &[f64], shard: Shard) -> Spec {
    let target = Target::url(&"http://127.0.0.1".parse().unwrap(), Trust::System).unwrap();
    let mix = weights.iter().map(|&weight| Entry {
        weight,
        ..entry("/", Reading::Discard)
    });
    Spec {
        mix: mix.collect(),
        count: Some(120),
        shard,
        ..spec(target, &[])
    }
}

#[test]
fn shards_together_take_each_turn_once_and_each_has_the_whole_mix() {
    let turns = |shard| Vec::from_iter(Order::new(&weighted(&[10.0, 1.0, 1.0], shard)));
    let mut together = Vec::new();
    for index in 0..2 {
        let own = turns(Shard { index, of: 2 });
        let count = |entry| own.iter().filter(|turn| turn.entry == entry).count();
        assert_eq!([0, 1, 2].map(count), [50, 5, 5]);
        together.extend(own);
    }
    together.sort_by_key(|turn| turn.index);
    assert_eq!(together, turns(Shard::ONLY));
}

#[test]
fn threads_share_out_everything() {
    let group = |count| Watchers {
        target: 0,
        count,
        request: get("/"),
        resource_version: None,
    };
    for (most, connections, threads) in [
        (1, None, 1),
        (3, None, 3),
        (6, Some(5), 5),
        (3, Some(7), 3),
        (16, None, 10),
    ] {
        let load = Spec {
            concurrency: 100,
            connections,
            schedule: steady(2e5),
            watchers: vec![group(11), group(3)],
            ..weighted(&[1.0], Shard::ONLY)
        };
        let mut parts = parts(&load, most);
        assert_eq!(parts.len(), threads);
        let added = parts[0].split();
        assert_eq!(
            added.is_some(),
            connections.is_none(),
            "a watcher cannot leave its connection"
        );
        parts.extend(added);
        assert_eq!(
            parts
                .iter()
                .map(|part| part.connections)
                .sum::<Option<usize>>(),
            connections
        );
        assert_eq!(
            parts.iter().map(|part| part.concurrency).sum::<usize>(),
            100
        );
        assert_eq!(
            [0, 1].map(|group| parts.iter().map(|part| part.watchers[group]).sum::<usize>()),
            [11, 3]
        );
    }
}

#[test]
fn histograms_merge_exactly_and_are_within_a_percent() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut all: Vec<_> = (0..5000)
        .map(|_| Duration::from_secs_f64(1e-4 * 1e6f64.powf(random.f64())))
        .collect();
    let [mut whole, mut left, mut right] = [(); 3].map(|()| Histogram::default());
    for duration in &all {
        whole.record(*duration);
        if random.bool() { &mut left } else { &mut right }.record(*duration);
    }
    left.merge(&serde_json::from_value(serde_json::to_value(&right).unwrap()).unwrap());
    assert_eq!(left, whole);
    all.sort();
    for percent in 1..=100 {
        let ratio = whole.quantile((percent as f64 - 1e-9) / 100.0).unwrap()
            / all[percent * 50 - 1].as_secs_f64();
        assert!((ratio - 1.0).abs() < 0.01, "p{percent}: {ratio}");
    }
}
