use console::strip_ansi_codes;
use serde_json::{Value, json};

use super::*;
use crate::results::Results;
use crate::stats::{Durations, Statistic};
use crate::text::{number, seconds};

fn phase(name: &str, passed: bool) -> Value {
    json!({
        "name": name, "seconds": 0.84,
        "milestones": [{"name": "up", "seconds": 0.5}],
        "pod_latency": {"ready": {"count": 9, "unfinished": 1, "p50": 0.1, "p90": 0.2}},
        "records": {"slowest": 2.5, "moves": null}, "lower_bounds": ["slowest"],
        "checks": [{"expression": "a < 2", "passed": passed, "actual": "a = 3"}],
    })
}

fn run(variant: &str, phases: Vec<Value>) -> Results {
    serde_json::from_value(json!({
        "scenario": "Web", "variant": variant, "run_id": "r1", "target": "sandbox",
        "status": "failed", "seconds": 245.0, "phases": phases,
        "series": {"slowest": {"duration": true, "values": [2.5]}},
    }))
    .unwrap()
}

#[test]
fn durations_round_into_the_next_unit() {
    let shown = [
        0.0, 0.000_25, 0.84, 0.999_7, 12.34, 59.97, 245.0, 3599.7, -1.5,
    ]
    .map(seconds);
    assert_eq!(
        shown,
        [
            "0s", "250µs", "840ms", "1s", "12.3s", "1m00s", "4m05s", "1h00m00s", "-1.5s"
        ]
    );
    assert_eq!(
        [100.0, 0.53216, 209715200.0].map(number),
        ["100", "0.5322", "209715200"]
    );
}

#[test]
fn a_summary_marks_what_is_not_known() {
    let mut results = run("a", vec![phase("deploy", false)]);
    results.warnings = vec!["slow".into(), "slow".into()];
    results.leftovers = vec!["Pod x".into()];
    results.error = Some("timed out\nstuck".into());
    let expected = "\
Web / a  run r1 on sandbox

deploy  840ms
  up          at 500ms
  pods ready  p50 100ms  p90 200ms  p99 unfinished  max unfinished  n=9, 1 unfinished
  slowest     above 2.5s
  moves       no data
  ✗ a < 2  a = 3

warnings
  slow (×2)

left behind
  Pod x

failed  Web / a in 4m05s, 0 of 1 checks passed, 2 warnings, 1 leftover
  timed out
  stuck
";
    assert_eq!(strip_ansi_codes(&summary(&results)), expected);
}

#[test]
fn a_soak_folds_its_rounds_and_keeps_the_failure() {
    let phases = (1..=300).map(|n| phase(&format!("up-c{n}"), n != 217));
    let text = summary(&run("a", phases.collect()));
    assert!(text.lines().count() < 15, "{text}");
    assert!(
        text.contains("up-c*") && text.contains("in up-c217; 1 of 300 failed"),
        "{text}"
    );
}

/// Twenty rounds of five pods. Those of round 7 are slow, as is its load.
fn soak(with_distribution: bool) -> (Results, Durations) {
    let mut all = Durations::default();
    let round = |round: u32| {
        let mut own = Durations::default();
        for pod in 1..=5 {
            let seconds = if round == 7 { 0.718 } else { 0.1 } + f64::from(pod) / 100.0;
            own.add(seconds);
            all.add(seconds);
        }
        let of = |q| own.statistic(Statistic::Quantile(q), 0);
        let bins = if with_distribution {
            own.distribution()
        } else {
            vec![]
        };
        let (took, late) = if round == 7 { (21.0, 2.0) } else { (1.0, 0.0) };
        json!({
            "name": format!("up-c{round}"),
            "pod_latency": {"ready": {"count": 5, "p50": of(0.5), "p90": of(0.9), "p99": of(0.99), "max": of(1.0), "distribution": bins}},
            "loads": [{"step": "apply", "requests": 10, "seconds": took, "rate_asked": 10, "rate_reached": 10.0 / took, "mean_lateness": late / 2.0, "max_lateness": late}],
        })
    };
    (run("a", (1..=20).map(round).collect()), all)
}

#[test]
fn folded_phases_pool_their_pods_and_loads() {
    let (results, all) = soak(true);
    let pooled = &pods::pods(&Vec::from_iter(&results.phases))["ready"];
    for ((_, figure), q) in pooled.percentiles.iter().zip([0.5, 0.9, 0.99, 1.0]) {
        let exact = all.statistic(Statistic::Quantile(q), 0).unwrap();
        assert!((figure.median().unwrap() / exact - 1.0).abs() < 0.06, "{q}");
    }
    let runs = [results];
    let page = html(&runs, &Overall::default());
    let page = page.to_html("report.html".as_ref()).unwrap();
    assert!(page.contains("<td>768ms</td>"));
    for text in [summary(&runs[0]), step_summary(&runs, &Overall::default())] {
        assert!(text.contains("max 768ms  n=100, pooled"), "{text}");
        let load = "200 requests in 40s, 5/s (asked 10/s), late by 50ms on average and 2s at most (20 rounds, the slowest at 0.4762/s)";
        assert!(text.contains(load), "{text}");
    }
    let old = summary(&soak(false).0);
    assert!(
        old.contains("p50 at most 748ms") && old.contains("max 768ms"),
        "{old}"
    );
}

#[test]
fn one_pod_that_never_got_there_is_the_maximum_of_all_rounds() {
    let (mut results, _) = soak(true);
    let latency = &mut results.phases[3].pod_latency["ready"];
    (latency.count, latency.unfinished, latency.max) = (6, 1, None);
    let text = summary(&results);
    assert!(
        text.contains("max unfinished  n=101, 1 unfinished"),
        "{text}"
    );
}

#[test]
fn every_round_of_a_record_or_a_check_shows() {
    let mut results = run("a", vec![phase("up", false)]);
    for value in [900, 5, 1] {
        results.record("depth", value.into(), false);
    }
    let checks = &mut results.phases[0].checks;
    checks.push(checks[0].clone());
    let text = summary(&results);
    assert!(text.contains("5 (1 to 900)  n=3, last 1"), "{text}");
    let xml = junit(&[results], &Overall::default());
    assert!(xml.contains(r#"name="up: check a &lt; 2 #2""#), "{xml}");
}

#[test]
fn control_characters_are_shown_as_escapes() {
    let odd = "a\u{1b}]0;b\u{7}\r\u{9b}c";
    let mut results = run(odd, vec![phase(odd, false)]);
    results.error = Some(odd.into());
    results.warnings.push(odd.into());
    results.phases[0].records.insert(odd.into(), odd.into());
    results.phases[0].checks[0].details.push(odd.into());
    for text in [summary(&results), side_by_side(&[results])] {
        assert!(
            !text.contains("\u{1b}]") && !text.contains(['\u{7}', '\r', '\u{9b}']),
            "{text:?}"
        );
        assert!(text.contains(r"a\u{1b}]0;b"));
    }
}

#[test]
fn few_variants_are_columns() {
    let runs = [run("a", vec![phase("deploy", true)]), run("b", vec![])];
    let expected = "                  a           b
status            failed      failed
time              4m05s       4m05s
deploy
  up at           500ms       -
  pods ready p50  100ms       -
  pods ready p99  unfinished  -
  slowest         above 2.5s  -
  moves           no data     -
";
    assert_eq!(strip_ansi_codes(&side_by_side(&runs)), expected);
}

#[test]
fn many_variants_are_rows() {
    let runs: Vec<_> = (0..10)
        .map(|n| run(&format!("size={n}"), vec![phase("deploy", true)]))
        .collect();
    let text = side_by_side(&runs);
    let row = "\nsize=9  500ms  100ms           unfinished      above 2.5s  no data\n";
    assert!(strip_ansi_codes(&text).ends_with(row), "{text}");
}

#[test]
fn a_step_summary_is_cut_at_a_line_to_fit_what_is_left() {
    let runs = vec![run("ü", vec![phase("deploy", false)]); 50];
    let whole = step_summary(&runs, &Overall::default());
    assert_eq!(fitted(&whole, whole.len()), whole);
    for room in 0..1000 {
        let cut = fitted(&whole, room);
        let kept = cut.split("\nThe rest is left out").next().unwrap();
        assert!(
            cut.len() <= room && whole.starts_with(kept.trim_end()),
            "{cut}"
        );
    }
    assert!(fitted(&whole, 1000).ends_with("1 MiB.\n"));
}
