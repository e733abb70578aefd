//! Results that cannot be written, and results that must not be lost.

use std::fs;
use std::path::PathBuf;

use super::{Stage, items, paused, resume};

const SCENARIO: &str = "
    name: Stored
    phases:
      - phase: first
        steps: [apply: note.yaml]
      - phase: second
        steps: [use: pause.yaml]
      - phase: third
        steps: [hold: 1ms]
";

fn folder(stage: &Stage) -> PathBuf {
    let mut entries = fs::read_dir(stage.case.path("results")).unwrap();
    entries.next().unwrap().unwrap().path()
}

#[test]
fn an_unwritable_out_is_an_error_before_any_request() {
    let stage = Stage::new(SCENARIO).with(|case| case.args(["--out", "note.yaml/results"]));
    stage.run().exits(3).says("cannot make `note.yaml/results");
    assert!(stage.proxy.requests().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_ends_the_run_and_cleanup_still_happens() {
    let stage = Stage::new(SCENARIO);
    let running = paused(&stage.case);
    std::os::unix::fs::symlink("/dev/full", folder(&stage).join(".results.json.partial")).unwrap();
    resume(&stage.case);
    let outcome = running.wait();
    let result = outcome
        .exits(3)
        .says("results.json")
        .says("No space left")
        .result();
    assert_eq!(items(&result["phases"]).len(), 2);
    assert!(stage.notes().is_empty());
}

#[test]
fn a_folder_that_is_gone_for_good_does_not_stop_cleanup() {
    let stage = Stage::new(SCENARIO);
    let running = paused(&stage.case);
    fs::remove_dir_all(stage.case.path("results")).unwrap();
    fs::write(stage.case.path("results"), "").unwrap();
    resume(&stage.case);
    running.wait().exits(3).says("Not a directory");
    assert!(stage.notes().is_empty());
}

#[test]
fn later_runs_leave_earlier_results_as_they_are() {
    let stage = Stage::new("{name: Again, phases: [{phase: only, steps: [hold: 1ms]}]}");
    let first = stage.run().exits(0).result();
    let results = stage
        .with(|case| case.args(["--runs", "2"]))
        .run()
        .exits(0)
        .results();
    assert_eq!((results.len(), &results[0]), (3, &first));
}

#[test]
fn every_phases_metrics_are_in_the_file_during_the_run_and_after() {
    let stage = Stage::new(
        "
        name: Long
        metrics:
          apiserver: {path: /metrics/slis}
        phases:
          - repeat: 3
            as: round
            phases:
              - phase: scrape-{{ round }}
                steps: [{http: {path: /readyz}}, scrape: apiserver]
          - phase: linger
            steps: [use: pause.yaml]
        ",
    );
    let running = paused(&stage.case);
    let during: serde_json::Value =
        serde_json::from_slice(&fs::read(folder(&stage).join("results.json")).unwrap()).unwrap();
    resume(&stage.case);
    let after = running.wait().exits(0).result();
    assert_eq!(items(&during["phases"]), &items(&after["phases"])[..3]);
    assert!(
        items(&during["phases"])
            .iter()
            .all(|phase| !items(&phase["metrics"]["apiserver"]).is_empty())
    );
}
