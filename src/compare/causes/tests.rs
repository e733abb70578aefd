use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use prost::Message;
use serde_json::{Value, json};

use super::*;
use crate::compare::tests::{RULES, side};
use crate::compare::{Comparison, Outcome, compare};
use crate::report;

pub fn counter(name: &str, labels: Value, delta: f64) -> Value {
    json!({"name": name, "labels": labels, "delta": delta})
}

pub fn histogram(name: &str, labels: Value, count: f64, sum: f64) -> Value {
    json!({"name": name, "labels": labels, "count": count, "sum": sum})
}

fn phase(name: &str, since: &str, seconds: f64, series: Vec<Value>) -> Value {
    json!({
        "name": name,
        "seconds": seconds,
        "milestones": [{"name": "done", "seconds": 1}],
        "metrics": {"app": series},
        "windows": {"app": {"since": since, "seconds": seconds}},
    })
}

fn of_phases(phases: Vec<Value>) -> Results {
    serde_json::from_value(json!({"scenario": "S", "status": "passed", "phases": phases})).unwrap()
}

pub fn run(seconds: f64, series: Vec<Value>) -> Results {
    of_phases(vec![phase("up", "up", seconds, series)])
}

fn four_each(a: Results, b: Results) -> Comparison {
    compare(&side("a", vec![a; 4]), &side("b", vec![b; 4]), RULES).unwrap()
}

fn lines(a: Results, b: Results) -> Vec<String> {
    let comparison = four_each(a, b);
    assert_ne!(comparison.outcome, Outcome::Regressed);
    let metrics = comparison.pairs[0].what_changed.metrics.iter();
    metrics.map(|metric| metric.cells().join("|")).collect()
}

fn requests(method: &str, code: &str, delta: f64) -> Value {
    let labels = json!({"method": method, "code": code});
    counter("rest_client_requests_total", labels, delta)
}

fn plain(name: &str, delta: f64) -> Value {
    counter(name, json!({}), delta)
}

#[test]
fn a_cause_comes_before_its_symptoms_takes_one_line_and_names_its_label() {
    let side = |conflicts: f64, wait: f64| {
        let served = json!({"verb": "PUT", "code": "409"});
        let series = vec![
            histogram("workqueue_queue_duration_seconds", json!({}), 100.0, wait),
            requests("PATCH", "200", 100.0),
            requests("POST", "409", 10.0),
            requests("PUT", "409", conflicts),
            counter("apiserver_request_total", served, conflicts + 20.0),
            plain("app_cache_misses_total", conflicts * 50.0),
            plain("app_cache_evictions_total", conflicts + 100.0),
            plain("go_gc_cycles_total", conflicts * 10.0),
        ];
        run(2.0, series)
    };
    let expected = [
        r#"conflicts|app|12|310|×26|mostly method="PUT""#,
        "queue wait, mean|app|10ms|5s|×500|",
        "app_cache_misses_total|app|100|15000|×150|",
    ];
    assert_eq!(lines(side(2.0, 1.0), side(300.0, 500.0)), expected);
}

#[test]
fn a_label_that_the_sum_hides_is_found_but_not_one_that_was_renamed() {
    let side = |version: &str, rare: f64| {
        let labels = |kind: &str| json!({"kind": kind, "version": version});
        let series = [("usual", 10_000.0), ("rare", rare)];
        let series = series.map(|(kind, delta)| counter("jobs_total", labels(kind), delta));
        run(2.0, series.into())
    };
    let expected = [r#"jobs_total|app|20|400|×20|only kind="rare""#];
    assert_eq!(lines(side("1", 20.0), side("2", 400.0)), expected);
    assert_eq!(lines(side("1", 20.0), side("2", 20.0)), [""; 0]);
}

#[test]
fn what_only_grows_with_a_longer_run_is_no_change() {
    let side = |seconds: f64, cores: f64| {
        let series = vec![
            plain("heartbeats_total", 50.0 * seconds),
            plain("items_total", 300.0),
            requests("PUT", "200", 20.0 + 2.0 * seconds),
            plain("process_cpu_seconds_total", cores * seconds),
        ];
        run(seconds, series)
    };
    assert_eq!(lines(side(2.0, 0.05), side(40.0, 0.05)), [""; 0]);
    // A process that is busy throughout has the same rate too, and is the cause.
    let expected = ["CPU time|app|1.8s|36s|×20|"];
    assert_eq!(lines(side(2.0, 0.9), side(40.0, 0.9)), expected);
}

#[test]
fn a_counter_that_a_side_lacks_gained_nothing_and_such_a_gauge_is_unknown() {
    let gauge = json!({"name": "cached_objects", "last": 5000});
    let b = run(2.0, vec![requests("PUT", "409", 80.0), gauge]);
    let expected = ["conflicts|app|0|80|only in B|"];
    assert_eq!(lines(run(2.0, vec![]), b.clone()), expected);

    let mut unscraped = run(2.0, vec![]);
    unscraped.phases[0].metrics.clear();
    let changed = &four_each(unscraped, b).pairs[0].what_changed;
    assert!(changed.metrics.is_empty());
    assert_eq!(changed.notes, ["only B has metrics of `app`"]);
}

#[test]
fn a_reset_counter_can_show_a_rise_and_never_a_fall() {
    let whole = |delta| run(2.0, vec![plain("jobs_total", delta)]);
    let reset = |delta| {
        let series = json!({"name": "jobs_total", "delta": delta, "reset": true});
        run(2.0, vec![series])
    };
    assert_eq!(lines(whole(900.0), reset(100.0)), [""; 0]);
    let expected = ["jobs_total|app|100|at least 900|×9.0|"];
    assert_eq!(lines(whole(100.0), reset(900.0)), expected);
}

#[test]
fn overlapping_windows_count_once_and_only_shared_phases_count() {
    let jobs = |delta| vec![plain("jobs_total", delta)];
    let side = |last: f64| {
        vec![
            phase("one", "one", 1.0, jobs(10.0)),
            phase("two", "two", 1.0, jobs(20.0)),
            phase("three", "two", 2.0, jobs(last)),
        ]
    };
    let mut longer = side(390.0);
    longer.push(json!({"name": "more", "metrics": {"app": jobs(9000.0)}}));
    let expected = ["jobs_total|app|40|400|×10|in phase three"];
    assert_eq!(lines(of_phases(side(30.0)), of_phases(longer)), expected);
}

#[test]
fn throttling_is_inferred_only_if_nothing_else_accounts_for_the_time() {
    let side = |reconciling: f64, cpu: f64, more: &[Value]| {
        let time = "controller_runtime_reconcile_time_seconds";
        let own = [
            histogram(time, json!({}), 100.0, reconciling),
            plain("process_cpu_seconds_total", cpu),
            requests("POST", "201", 100.0),
        ];
        run(reconciling + 1.0, [&own[..], more].concat())
    };
    let first = |a: &[Value], b| lines(side(0.5, 0.3, a), b).remove(0);
    let expected = "client throttling, or another wait|app|500ms|5s|×10|";
    assert_eq!(first(&[], side(5.0, 0.35, &[])), expected);
    assert!(first(&[], side(5.0, 4.0, &[])).starts_with("CPU time|"));
    let writes = [requests("PATCH", "200", 800.0)];
    assert!(first(&[], side(5.0, 0.35, &writes)).starts_with("write requests|"));

    let limiter = "rest_client_rate_limiter_duration_seconds";
    let waited = |sum| [histogram(limiter, json!({}), 100.0, sum)];
    let slow = |sum| side(5.0, 0.35, &waited(sum));
    assert!(first(&waited(0.001), slow(4.5)).starts_with("client throttling|"));
    assert!(first(&waited(0.001), slow(0.001)).starts_with("reconcile time, mean|"));
}

#[test]
fn one_run_a_side_shows_only_large_changes_in_known_metrics() {
    let of = |label, conflicts, writes| {
        let series = vec![
            requests("PUT", "409", conflicts),
            requests("PUT", "200", writes),
            plain("jobs_total", conflicts),
        ];
        side(label, vec![run(2.0, series)])
    };
    let comparison = compare(&of("a", 1.0, 100.0), &of("b", 500.0, 200.0), RULES).unwrap();
    let changed = &comparison.pairs[0].what_changed;
    let names = Vec::from_iter(changed.metrics.iter().map(|metric| &metric.name));
    assert_eq!(names, ["conflicts"]);
    assert!(changed.notes[0].contains("fewer than 4 runs a side"));
}

#[test]
fn a_remainder_names_only_topics_that_exist() {
    let topics = &known::KNOWN.topics;
    let rules = Vec::from_iter(topics.iter().flat_map(|topic| &topic.remainder));
    assert!(!rules.is_empty());
    for rule in rules {
        let lists = rule.own.iter().chain(&rule.anywhere);
        for name in lists.chain([&rule.needs, &rule.unless_measured]) {
            assert!(topics.iter().any(|topic| topic.name == *name), "{name}");
        }
    }
}

const HOT: &str = "app/<script>|hot";

/// `main.run` spends one second itself, and calls `HOT`, into which `runtime.memmove` is inlined.
fn cpu_profile(hot_seconds: i64) -> Vec<u8> {
    let strings = [
        "",
        "cpu",
        "nanoseconds",
        "main.run[go.shape.[]int].func1",
        HOT,
        "runtime.memmove",
    ];
    let location = |id, functions: &[u64]| pprof::Location {
        id,
        lines: Vec::from_iter(functions.iter().map(|&function| pprof::Line { function })),
    };
    let sample = |locations: &[u64], seconds: i64| pprof::Sample {
        locations: locations.into(),
        values: vec![seconds * 1_000_000_000],
    };
    let profile = pprof::Profile {
        sample_types: vec![pprof::ValueType { name: 1, unit: 2 }],
        samples: vec![sample(&[1], 1), sample(&[2, 1], hot_seconds)],
        locations: vec![location(1, &[3]), location(2, &[5, 4])],
        functions: Vec::from_iter((3..6).map(|id| pprof::Function { id, name: id })),
        strings: strings.map(Vec::from).into(),
        default_sample_type: 0,
    };
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&profile.encode_to_vec()).unwrap();
    packed.finish().unwrap()
}

/// A's four runs have a sound profile. B's have these, or none where the bytes are `None`.
fn with_profiles(root: &Path, of_b: [Option<Vec<u8>>; 4]) -> Comparison {
    let mut profiled = run(2.0, vec![]);
    let profile = json!([{"source": "app", "kind": "cpu", "file": "cpu.pprof", "seconds": 9}]);
    profiled.phases[0].profiles = serde_json::from_value(profile).unwrap();
    let of_a = [(); 4].map(|()| Some(cpu_profile(0)));
    let [a, b] = [("a", of_a), ("b", of_b)].map(|(label, files)| {
        let mut side = side(label, vec![profiled.clone(); 4]);
        for ((folder, _), bytes) in side.runs.iter_mut().zip(files) {
            *folder = root.join(&folder);
            std::fs::create_dir_all(&folder).unwrap();
            if let Some(bytes) = bytes {
                std::fs::write(folder.join("cpu.pprof"), bytes).unwrap();
            }
        }
        side
    });
    compare(&a, &b, RULES).unwrap()
}

#[test]
fn profiles_give_the_function_that_gained_and_a_flame_graph() {
    let root = tempfile::tempdir().unwrap();
    let comparison = with_profiles(root.path(), [2, 3, 3, 4].map(|of| Some(cpu_profile(of))));
    let profile = &comparison.pairs[0].what_changed.profiles[0];
    assert_eq!(profile.totals, [1.0, 4.0]);
    assert_eq!(profile.frames[1].name, "main.run[...].func1");
    assert_eq!(
        profile.rows(),
        [["runtime.memmove", "0s", "3s", "+3s", HOT]]
    );

    let markdown = report::comparison::markdown(&comparison);
    assert!(
        markdown.contains(r"| +3s | app/\<script\>\|hot |"),
        "{markdown}"
    );
    let page = report::comparison_html(&comparison);
    let page = page.to_html(Path::new("page.html")).unwrap();
    let hot = page
        .lines()
        .find(|line| line.contains("|hot: 0s in A, 3s in B"));
    let hot = hot.expect(&page);
    assert!(hot.contains("&lt;script&gt;") && !hot.contains("<script>"));
    assert!(hot.contains(r#"class="gained" width="779.0""#), "{hot}");
}

#[test]
fn a_broken_or_missing_profile_is_a_note() {
    let sound = cpu_profile(3);
    let cut = sound[..sound.len() / 2].to_vec();
    let broken = [None, Some(cut), Some(vec![]), Some(b"<html>".to_vec())];
    for bytes in broken.clone() {
        let root = tempfile::tempdir().unwrap();
        let mut files = [(); 4].map(|()| Some(sound.clone()));
        files[1] = bytes;
        let changed = &with_profiles(root.path(), files).pairs[0].what_changed;
        assert_eq!(changed.profiles[0].runs, [4, 3]);
        assert_eq!(changed.profiles[0].totals, [1.0, 4.0]);
        let note = &changed.notes[0];
        assert!(note.contains("1 run of B left out; cannot read"), "{note}");
        assert!(note.contains("b1/cpu.pprof"), "{note}");
    }
    let root = tempfile::tempdir().unwrap();
    let comparison = with_profiles(root.path(), broken);
    let changed = &comparison.pairs[0].what_changed;
    assert_eq!(comparison.outcome, Outcome::Passed);
    assert!(changed.profiles.is_empty() && changed.notes[0].ends_with("not compared"));
}
