//! "What changed" names a fault that was planted in a real controller.

use serde_json::Value as Json;

use crate::reports::browser::Page;
use crate::support::{Case, Outcome, operator_binary, repository};

const HOT_FUNCTION: &str = "widget/internal/faults.checksum";
/// Each fault, and how the line that names it begins.
const FAULTS: [(&str, &str); 4] = [
    ("throttled", "client throttling"),
    ("needless-write", "write requests"),
    ("hot-function", "CPU time"),
    ("conflict-loop", "conflicts"),
];

/// Stores runs of the test operator with this fault under `out`.
fn run_operator(case: &Case, fault: &str, runs: usize, out: &str) {
    let scenario = repository("tests/operator/faults.yaml");
    let outcome = case.perfdsl(&[
        "run",
        scenario.to_str().unwrap(),
        "--sandbox",
        &format!("--addon=widgets={}", operator_binary().display()),
        &format!("--set=fault={fault}"),
        "--set=profiled=true",
        &format!("--runs={runs}"),
        &format!("--out={out}"),
    ]);
    outcome.exits(0);
}

fn what_changed(case: &Case, a: &str, b: &str) -> Json {
    let Outcome { stdout, .. } = case.perfdsl(&["compare", a, b, "--format=json"]);
    let comparison: Json = serde_json::from_str(&stdout).unwrap();
    comparison["pairs"][0]["what_changed"].clone()
}

#[track_caller]
fn among_the_first_three<'a>(changed: &'a Json, name: &str) -> &'a Json {
    let mut first = changed["metrics"].as_array().unwrap().iter().take(3);
    let line = first.find(|line| line["name"].as_str().unwrap().starts_with(name));
    line.unwrap_or_else(|| panic!("no `{name}` in {changed:#}"))
}

#[test]
fn a_throttled_controller_manager_is_named_though_the_scenario_scrapes_nothing() {
    let scenario = r#"
        name: Rollout
        params: {qps: 5000}
        sandbox:
          flags: {kube-controller-manager: ["--kube-api-qps={{ qps }}", --kube-api-burst=20]}
        phases:
          - phase: roll-out
            steps:
              - {apply: deployment.yaml, with: {name: web, replicas: 60}}
              - {wait: count(pods where ready) == 60, as: all-ready, timeout: 5m}
    "#;
    let case = Case::new(scenario).fixture("deployment.yaml");
    let outcome = case.args(["--vs-set", "qps=15"]).run();
    let mut lines = outcome.exits(4).stdout.lines();
    let first = lines.find(|line| line.contains("client throttling"));
    let is_named = first.is_some_and(|line| line.contains("kube-controller-manager"));
    assert!(is_named, "{outcome}");
}

#[test]
fn a_hot_function_is_named_and_stands_in_the_flame_graph() {
    let case = Case::empty();
    run_operator(&case, "none", 1, "sound");
    run_operator(&case, "hot-function", 1, "hot");
    let changed = what_changed(&case, "sound", "hot");
    // With one run a side, a starved run can hide the line for CPU time. The last test checks that line.
    assert_eq!(changed["profiles"][0]["functions"][0]["name"], HOT_FUNCTION);

    case.perfdsl(&["compare", "sound", "hot", "--html=page.html"]);
    let selectors = ["tr.function", ".flame g:has(.gained) text"];
    Page::open(&case.path("page.html"), "light", &selectors)
        .is_sound()
        .shows(selectors[0], HOT_FUNCTION)
        .shows(selectors[1], "faults.checksum");
}

#[test]
#[ignore = "it starts 24 sandboxes, one after another"]
fn each_planted_fault_is_among_the_first_three_lines() {
    let case = Case::empty();
    run_operator(&case, "none", 4, "sound");
    for (fault, name) in FAULTS {
        run_operator(&case, fault, 4, fault);
        let changed = what_changed(&case, "sound", fault);
        let line = among_the_first_three(&changed, name);
        if fault == "hot-function" {
            assert_eq!(line["function"], HOT_FUNCTION);
        }
    }
    run_operator(&case, "none", 4, "equal");
    let changed = what_changed(&case, "sound", "equal");
    // Chance gives a line now and then, but not one of a count.
    let mut lines = changed["metrics"].as_array().unwrap().iter();
    assert!(lines.all(|line| !line["unit"].is_null()), "{changed:#}");
}
