//! The shipped soak, resize and HPA scenarios, at small sizes on their real controllers.

use std::fs;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value as Json, json};

use crate::support::{Case, Outcome, cluster, repository};

const FINAL_CHECKS: [&str; 4] = [
    "nothing-left-over",
    "no-stale-replica-index",
    "nothing-stuck-deleting",
    "controller-not-restarted",
];

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().unwrap().iter()
}

/// Each phase's name, followed by those of its milestones.
fn outline(file: &Json) -> Vec<String> {
    let line = |phase: &Json| {
        let parts = [phase].into_iter().chain(items(&phase["milestones"]));
        let names: Vec<_> = parts.map(|part| part["name"].as_str().unwrap()).collect();
        names.join(" ")
    };
    items(&file["phases"]).map(line).collect()
}

fn checks(phase: &Json, passed: bool) -> Vec<&str> {
    items(&phase["checks"])
        .filter(|check| check["passed"] == passed)
        .map(|check| check["name"].as_str().unwrap())
        .collect()
}

fn keys(object: &Json) -> String {
    let mut keys: Vec<_> = object.as_object().unwrap().keys().cloned().collect();
    keys.sort();
    keys.join(" ")
}

/// The one file that a run with `DIAG_DIR=diag` exported for `test`.
fn exported(outcome: &Outcome, test: &str) -> Json {
    let runs = fs::read_dir(outcome.case.path("diag").join(test)).unwrap();
    let [run] = &runs.flatten().collect::<Vec<_>>()[..] else {
        panic!("expected one run of `{test}`; {outcome}");
    };
    let bytes = fs::read(run.path().join("scale-test-results.json")).unwrap();
    let file: Json = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(file["testName"], test);
    assert_eq!(file["runID"], run.file_name().to_str().unwrap());
    file
}

fn small_soak(file: &str) -> Case {
    Case::shipped(file)
        .env("SOAK_BASE", "2")
        .env("SOAK_PEAK", "4")
        .env("SOAK_CYCLES", "2")
        .env("SOAK_HOLD", "1s")
        .env("DIAG_DIR", "diag")
}

fn assert_two_cycles(file: &Json) {
    let expected = [
        "deploy base-pods-ready",
        "scale-up-c1 peak-pods-ready",
        "hold-peak-c1",
        "scale-down-c1 base-pods-restored",
        "hold-base-c1",
        "scale-up-c2 peak-pods-ready",
        "hold-peak-c2",
        "scale-down-c2 base-pods-restored",
        "hold-base-c2",
        "final-check",
    ];
    assert_eq!(outline(file), expected);
}

#[test]
fn a_soak_passes_on_another_cluster_and_leaves_nothing() {
    let outcome = small_soak("soak_churn.yaml").on_cluster().run();
    let result = outcome.exits(0).result();
    assert_two_cycles(&result);
    let last_cycle = outcome.phase("hold-base-c2");
    assert_eq!(checks(&last_cycle, false), ["too-short-to-judge-leaks"]);
    assert!(checks(&last_cycle, true).is_empty());
    assert_two_cycles(&exported(&outcome, "SoakChurn"));
    let added = &outcome.phase("scale-up-c2")["pod_latency"]["ready"];
    assert_eq!(added["count"], 4, "{added}");

    assert_eq!(result["leftovers"], json!([]));
    let namespace = result["namespace"].as_str().unwrap();
    let path = format!("/api/v1/namespaces/{namespace}");
    assert_eq!(cluster().get(&path), None);
    assert!(cluster().list(&format!("{path}/pods")).is_empty());
}

#[test]
fn a_resize_exports_the_file_of_groves_scale_tests() {
    let case = Case::shipped("resize.yaml")
        .env("TEST_PATTERN", "Test_ScaleDown_Tiny")
        .env("DIAG_DIR", "diag");
    let outcome = case.run();
    let result = outcome.exits(0).result();
    let final_check = outcome.phase("final-check");
    assert!(checks(&final_check, true).contains(&"controller-not-restarted"));

    let file = exported(&outcome, "ScaleDown_Tiny");
    let expected = [
        "deploy initial-pods-created initial-pods-ready",
        "scale-down pods-at-target",
        "final-check",
        "delete pcs-deleted",
    ];
    assert_eq!(outline(&file), expected);
    assert_eq!(
        keys(&file),
        "namespace pcsCount phases runID testDurationSeconds testName"
    );
    let time = |value: &Json| value.as_str().unwrap().parse::<Timestamp>().unwrap();
    let run_id = time(&result["started"]).strftime("run-%Y%m%d-%H%M%S");
    assert_eq!(file["runID"], run_id.to_string());

    let assert_apart = |from: &Json, to: &Json, seconds: &Json| {
        let apart = time(to).duration_since(time(from)).as_secs_f64();
        assert!((apart - seconds.as_f64().unwrap()).abs() < 1e-4, "{file:#}");
    };
    let start = &file["phases"][0]["startTime"];
    let end = &file["phases"][3]["endTime"];
    assert_apart(start, end, &file["testDurationSeconds"]);
    for (phase, ours) in items(&file["phases"]).zip(items(&result["phases"])) {
        let began = &phase["startTime"];
        assert_apart(start, began, &phase["durationFromTestStartSeconds"]);
        assert_apart(began, &phase["endTime"], &ours["seconds"]);
        for milestone in items(&phase["milestones"]) {
            let seconds = &milestone["durationFromPhaseStartSeconds"];
            assert_apart(began, &milestone["timestamp"], seconds);
        }
    }
}

#[test]
fn test_pattern_selects_variants_by_their_go_names() {
    let all = [
        "ScaleUp_Tiny",
        "ScaleUp_FromZero",
        "ScaleUp_SmallDelta",
        "ScaleUp_LargeDelta",
        "ScaleDown_Tiny",
        "ScaleDown_ToZero",
        "ScaleDown_SmallDelta",
        "ScaleDown_LargeDelta",
    ];
    for file in ["resize.yaml", "grove/resize.yaml"] {
        let plan = |pattern| Case::shipped(file).env("TEST_PATTERN", pattern).plan();
        let selected = |pattern| {
            let outcome = plan(pattern);
            let is_planned = |name: &&str| outcome.exits(0).stdout.contains(*name);
            all.into_iter().filter(is_planned).collect::<Vec<_>>()
        };
        assert_eq!(selected("Test_Scale(Up|Down)_Tiny"), [all[0], all[4]]);
        assert_eq!(selected("Test_ScaleUp"), all[..4]);
        assert_eq!(selected(""), all);
        let refused = plan("Test_Sideways");
        for name in all {
            refused.exits(2).says("matches no variant").says(name);
        }
    }
}

fn hpa(variant: &str) -> Case {
    Case::shipped("hpa_behavior.yaml")
        .args(["--variant", variant])
        .set("time_scale", 0.1)
}

#[test]
fn the_hpa_adds_one_pod_a_period() {
    let outcome = hpa("UpByPods").run();
    let expected = [
        "start settled",
        "change-1-to-3 load-seen replicas-2 replicas-3 settled",
    ];
    assert_eq!(outline(&outcome.exits(0).result()), expected);
}

#[test]
fn an_hpa_window_too_short_to_be_tested_is_refused() {
    let outcome = hpa("ShortDownscaleWindow").set("down_window", "20s").run();
    outcome.exits(2).says("this requirement does not hold");
}

#[test]
#[ignore = "waits for about four minutes"]
fn only_the_half_replica_formula_gives_nine_replicas() {
    let case = hpa("ShortDownscaleWindow")
        .set("loads", "[1, 9]")
        .set("expect", "[[9]]")
        .set("reaction", "60s");
    let old = case.clone().set("old_formula", true);
    let old = old.args(["--out", "old"]).run();
    old.exits(1).says("saw replicas = 8");
    case.run().exits(0);
}

#[test]
fn grove_without_a_binary_says_what_to_supply() {
    for file in ["grove/soak_churn.yaml", "grove/resize.yaml"] {
        let outcome = Case::shipped(file).env("PERFDSL_GROVE", "").run();
        outcome.exits(2).says("--addon grove=PATH");
        outcome.says("--addon grove.crds=DIR,DIR");
    }
}

/// The options that name Grove's binary and CRDs.
fn grove() -> [String; 2] {
    [("GROVE_OPERATOR", "grove"), ("GROVE_CRDS", "grove.crds")].map(|(variable, key)| {
        let paths = std::env::var(variable).unwrap_or_else(|_| panic!("set `{variable}`"));
        format!("--addon={key}={paths}")
    })
}

#[test]
#[ignore = "needs absolute paths in GROVE_OPERATOR and GROVE_CRDS"]
fn a_grove_soak_passes_its_final_checks() {
    let outcome = small_soak("grove/soak_churn.yaml").args(grove()).run();
    assert_two_cycles(&exported(outcome.exits(0), "SoakChurn"));
    assert_eq!(checks(&outcome.phase("final-check"), true), FINAL_CHECKS);
}

#[test]
#[ignore = "needs absolute paths in GROVE_OPERATOR and GROVE_CRDS"]
fn a_leftover_pod_fails_groves_final_check() {
    let scenario = repository("tests/cases/grove_leftover_pod.yaml");
    let [operator, crds] = grove();
    let outcome = Case::empty().perfdsl(&["run", scenario.to_str().unwrap(), &operator, &crds]);
    let phase = outcome.exits(1).phase("final-check");
    assert_eq!(checks(&phase, false), FINAL_CHECKS[..2]);
}
