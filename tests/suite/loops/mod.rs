//! Loops that depend on what the run sees, steps beside each other, and searches.

mod background;
pub mod random;
mod search;
mod whenever;

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value as Json, json};

use crate::support::{Case, Outcome, cluster};

const NOTE: &str = "
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: {{ name }}, labels: {role: note}}
    data: {text: \"{{ text | default('') }}\"}
";

/// A scenario with these phases, in a namespace of the shared cluster.
fn with_phases(phases: &str) -> Case {
    let scenario = format!(
        "
        name: Loops
        objects:
          notes: {{kind: ConfigMap, labels: role=note}}
        phases: {phases}
        "
    );
    let case = Case::new(&scenario).file("note.yaml", NOTE).on_cluster();
    case.args(["--namespace", &cluster().namespace()])
}

fn with_steps(steps: &str) -> Case {
    with_phases(&format!("[{{phase: p, steps: {steps}}}]"))
}

fn validate(case: Case) -> Outcome {
    case.perfdsl(&["validate", "scenario.yaml"])
}

fn series(outcome: &Outcome, name: &str) -> Json {
    outcome.result()["series"][name]["values"].take()
}

fn stored(outcome: &Outcome, file: &str) -> String {
    fs::read_to_string(outcome.folders()[0].join(file)).unwrap()
}

#[test]
fn rounds_start_until_the_duration_has_passed() {
    let steps = "[{repeat: 1s, steps: [{record: {began: elapsed}}, {hold: 300ms}]},
                  {check: elapsed >= 1s and count(began) <= 4}]";
    with_steps(steps).run().exits(0).says("1 of 1 checks");
}

#[test]
fn rates_counts_names_and_lists_come_from_records() {
    let outcome = with_phases(
        r#"
          - phase: measure
            steps:
              - {apply: note.yaml, count: 3, with: {name: "first-{{ index }}"}}
              - record: {made: count(notes), names: '["first-1", "first-3"]'}
          - phase: after-{{ made }}
            steps:
              - {apply: note.yaml, count: made, rate: made * 10/s, with: {name: "second-{{ index }}"}}
              - delete: configmap/second-{{ made }}
              - {each: names, as: name, steps: [delete: "configmap/{{ name }}"]}
              - {repeat: made, as: n, steps: [record: {turn: n}]}
              - {wait: count(notes) == 3, as: "left-{{ made }}"}"#,
    )
    .run();
    let phase = outcome.exits(0).phase("after-3");
    assert_eq!(phase["loads"][0]["rate_asked"], 30.0);
    assert_eq!(phase["milestones"][0]["name"], "left-3");
    assert_eq!(series(&outcome, "turn"), json!([1, 2, 3]));
}

#[test]
fn a_loop_goes_over_the_objects_that_are_there_when_it_starts() {
    let outcome = with_phases(
        r#"
          - phase: make
            steps:
              - {apply: note.yaml, count: 3, with: {name: "n{{ index }}", text: "t{{ index }}"}}
          - each: notes where .data.text != "t2"
            as: note
            phases:
              - phase: move-{{ note.metadata.name }}
                steps:
                  - {patch: note, merge: {data: {text: "{{ note.data.text }}!"}}}
                  - record: {patched: note.data.text}
                  - delete: note
                  - wait: none(note)
                  - {apply: note.yaml, with: {name: "{{ note.metadata.name }}-copy"}}
          - phase: count
            steps:
              - check: count(notes) == 3 and count(notes where .metadata.name == "n2") == 1"#,
    )
    .run();
    assert_eq!(series(outcome.exits(0), "patched"), json!(["t1!", "t3!"]));
    assert_eq!(outcome.phase("move-n3")["loop"], json!({"note": "n3"}));
}

#[test]
fn concurrency_is_how_many_rounds_run_at_once() {
    // The first three end only once all three have begun, and a fourth must not have.
    let outcome = with_steps(
        r#"[{repeat: 6, as: n, concurrency: 3, steps: [
              {check: n <= 3 or count(notes where .data.text == "done") >= 1},
              {apply: note.yaml, with: {name: "n{{ n }}"}},
              {wait: count(notes) >= 3, timeout: 1m},
              {patch: "configmap/n{{ n }}", merge: {data: {text: done}}}]},
            {check: count(notes) == 6}]"#,
    )
    .run();
    outcome.exits(0).says("7 of 7 checks");
}

#[test]
fn a_failed_check_shows_the_values_of_its_loops() {
    let outcome = with_phases(
        r#"
          - each: [small, large]
            as: size
            phases:
              - phase: "{{ size }}"
                steps:
                  - {repeat: 3, as: n, steps: [check: size == "small" or n != 2 or count(notes) > 0]}"#,
    )
    .run();
    outcome.exits(1).says(r#"with size = "large", n = 2"#);
    let check = &outcome.phase("large")["checks"][1];
    assert_eq!(check["loop"], json!({"size": "large", "n": 2}));
    for report in ["junit.xml", "report.html"] {
        assert!(stored(&outcome, report).contains(", n = 2"), "{report}");
    }
}

#[test]
fn a_long_loop_is_checked_by_its_first_and_last_rounds() {
    let validate = |rounds: &str, step: &str| {
        validate(with_steps(&format!(
            "[{{repeat: {rounds}, as: n, steps: [{step}]}}]"
        )))
    };
    validate("1000000000", "{hold: 0s}").exits(0);
    validate("12h", "{hold: 1s}")
        .exits(0)
        .says("the steps take at least 12h");
    validate("1000000", "{hold: (999999 - n) * 1ms}")
        .exits(2)
        .says("a duration of 0 or more");
    validate("12h", "{when: n == 500, check: count(nots) > 0}")
        .exits(2)
        .says("did you mean `notes`");
    // Within the limit on steps, every round is tried.
    validate("5000", "{hold: 1s / (n - 777) / (n - 777)}")
        .exits(2)
        .says("divided by zero");
}

#[test]
fn a_job_has_the_rights_of_rounds_that_were_not_tried() {
    let case =
        with_steps("[{repeat: 24h, as: n, steps: [{when: n % 1000 == 0, delete: secret/old}]}]");
    let printed = case.perfdsl(&["job", "scenario.yaml", "--image", "perfdsl:test"]);
    printed.exits(0);
    let without =
        with_steps("[{hold: 1s}]").perfdsl(&["job", "scenario.yaml", "--image", "perfdsl:test"]);
    assert!(printed.stdout.matches("secrets").count() > without.stdout.matches("secrets").count());
}

#[test]
fn a_killed_run_of_many_phases_can_be_reported() {
    let case = with_phases(
        "[{repeat: 1500, as: n, phases: [{phase: 'p{{ n }}', steps: [record: {turn: n}]}]},
          {phase: last, steps: [hold: 10m]}]",
    );
    let mut running = case.spawn();
    running.wait_for("phase last");
    running.signal(Signal::SIGKILL);
    let outcome = running.wait();
    assert_eq!(stored(&outcome, "phases.jsonl").lines().count(), 1500);
    case.perfdsl(&["report", "results"]).exits(0);
    let page = fs::read_to_string(case.path("results/report.html")).unwrap();
    assert!(page.contains("range of 1500 phases"));
}

#[test]
fn a_round_reads_records_that_an_inner_loop_names() {
    let outcome = with_steps(
        r#"[{repeat: 2, steps: [
              {each: [a, b, c, d, e, f], as: j, steps: [record: {"x_{{ j }}": 1}]},
              {apply: note.yaml, with: {name: note, text: "{{ x_d | default(7) }}"}},
              {check: 'all(notes, .data.text == "1")'}]}]"#,
    );
    outcome.run().exits(0);
}

#[test]
fn a_window_may_start_in_the_round_before() {
    let case = Case::new(
        "
        name: Windows
        metrics: {health: {path: /metrics/slis}}
        phases:
          - {phase: up-0, steps: []}
          - repeat: 10m
            as: c
            until: c > 6
            phases:
              - phase: up-{{ c }}
                steps: [{scrape: health, since: 'up-{{ c - 1 }}'}]
        ",
    );
    let outcome = case
        .on_cluster()
        .args(["--namespace", &cluster().namespace()])
        .run();
    assert_eq!(
        outcome.exits(0).phase("up-6")["windows"]["health"]["since"],
        "up-5"
    );
}

#[test]
fn a_typo_after_a_timed_loop_is_found() {
    let steps = "[{repeat: 1m, as: n, steps: [{wait: 'true', as: 'up-{{ n }}'}]}, check: milestone('NAME') < 1h]";
    validate(with_steps(&steps.replace("NAME", "up-9"))).exits(0);
    validate(with_steps(&steps.replace("NAME", "typo")))
        .exits(2)
        .says("no earlier `wait`");
}
