//! How often "What changed" errs, on seeded runs. `docs/measurements.md` has the shares that these print.

use fastrand::Rng;
use serde_json::json;

use super::tests::{counter, histogram, run};
use crate::compare::tests::{RULES, side};
use crate::compare::{ChangedMetric, compare};
use crate::results::Results;

const TRIALS: usize = 200;
const KNOWN_TIMES: [&str; 4] = [
    "controller_runtime_reconcile_time_seconds",
    "workqueue_queue_duration_seconds",
    "apiserver_request_duration_seconds",
    "etcd_request_duration_seconds",
];
const UNKNOWN_METRICS: usize = 30;
const LABEL_VALUES: usize = 5;

fn log_normal(random: &mut Rng, deviation: f64) -> f64 {
    let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
    (deviation * radius * (std::f64::consts::TAU * random.f64()).cos()).exp()
}

/// Its first series is the writes, and every value is 100.
fn model_run() -> Results {
    let writes = json!({"method": "PATCH", "code": "200"});
    let mut series = vec![counter("rest_client_requests_total", writes, 100.0)];
    series.push(counter("process_cpu_seconds_total", json!({}), 100.0));
    for value in 0..LABEL_VALUES {
        let labels = || json!({"name": value.to_string()});
        series.extend(KNOWN_TIMES.map(|name| histogram(name, labels(), 100.0, 100.0)));
        let names = (0..UNKNOWN_METRICS).map(|index| format!("m{index}_total"));
        series.extend(names.map(|name| counter(&name, labels(), 100.0)));
    }
    run(2.0, series)
}

/// Each series has a noise of its own, from 5% to 100%. All times also move with the machine's
/// speed, and one run in 20 is five times as slow.
fn noisy(model: &Results, random: &mut Rng, writes: f64) -> Results {
    let mut run = model.clone();
    let machine = log_normal(random, 0.25) * if random.usize(..20) == 0 { 5.0 } else { 1.0 };
    let all = &mut run.phases[0].metrics[0];
    for (index, series) in all.iter_mut().enumerate() {
        let noise = log_normal(random, [0.05, 0.1, 0.25, 1.0][index % 4]);
        series.delta = series.delta.map(|delta| delta * noise);
        series.sum = series.sum.map(|sum| sum * noise * machine);
    }
    all[0].delta = all[0].delta.map(|delta| delta * writes);
    run
}

/// The share of comparisons whose lines satisfy `counts`, if B makes `writes` times A's writes.
fn share(runs: usize, writes: f64, counts: fn(&[ChangedMetric]) -> bool) -> f64 {
    let (model, mut random) = (model_run(), Rng::with_seed(runs as u64));
    let trials = (0..TRIALS).filter(|_| {
        let [a, b] = [("a", 1.0), ("b", writes)].map(|(label, writes)| {
            let runs = (0..runs).map(|_| noisy(&model, &mut random, writes));
            side(label, runs.collect())
        });
        counts(
            &compare(&a, &b, RULES).unwrap().pairs[0]
                .what_changed
                .metrics,
        )
    });
    let share = trials.count() as f64 / TRIALS as f64;
    println!("{runs} runs a side, {writes} times the writes: {share}");
    share
}

#[test]
fn equal_sides_seldom_show_a_line() {
    let shares = [1, 2, 3, 4, 6].map(|runs| share(runs, 1.0, |lines| !lines.is_empty()));
    assert!(shares.iter().all(|share| *share <= 0.1), "{shares:?}");
}

#[test]
fn doubled_writes_come_first_among_noisy_metrics() {
    let is_first =
        |lines: &[ChangedMetric]| lines.first().is_some_and(|of| of.name == "write requests");
    for (runs, least) in [(4, 0.8), (6, 0.95)] {
        assert!(share(runs, 2.0, is_first) >= least);
    }
}
