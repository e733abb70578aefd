use console::strip_ansi_codes;
use serde_json::{Value, json};

use super::*;
use crate::results::Results;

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
    let whole = step_summary(&runs);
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
