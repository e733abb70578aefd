//! Real restarts of the control plane, and of an add-on.

use serde_json::{Value as Json, json};

use crate::support::{Case, Outcome};

/// A loaded machine may cause other warnings.
fn assert_no_warning_of_a_source(outcome: &Outcome) {
    let warnings = outcome.result()["warnings"].to_string();
    for word in ["source", "restart", "sample", "reset"] {
        assert!(!warnings.contains(word), "{outcome}");
    }
}

#[test]
fn counters_and_watches_hold_across_restarts_of_the_control_plane() {
    let outcome = Case::new(
        r#"
        name: Restarts
        objects:
          notes: {kind: ConfigMap, labels: role=note}
        define:
          created: delta(api.apiserver_request_total{verb="POST", resource="secrets", code="201"})
        metrics:
          api: {path: /metrics}
          scheduler:
            sample: {every: 200ms, series: [scheduler_schedule_attempts_total]}
        phases:
          - phase: scheduler
            steps:
              - {apply: pod.yaml, count: 3, with: {prefix: before}}
              - wait: ready(pods)
              - {restart: scheduler, signal: kill, down_for: 1s, as: back}
              - {apply: pod.yaml, count: 2, with: {prefix: between}}
              - wait: ready(pods)
              - restart: scheduler
              - {apply: pod.yaml, count: 1, with: {prefix: after}}
              - wait: ready(pods)
              - check: milestone("back") - milestone("back.began") > 1s and restarts(scheduler) == 2
              - check: delta(scheduler.scheduler_schedule_attempts_total{result="scheduled"}) == 6
                as: from-samples
              - scrape: scheduler
              - check: delta(scheduler.scheduler_schedule_attempts_total{result="scheduled"}) == 6
              - check: last(scheduler.scheduler_schedule_attempts_total{result="scheduled"}) == 1
              - check: count(scheduler.scheduler_scheduling_attempt_duration_seconds{result="scheduled"}) == 6
              - check: peak_memory(scheduler) > 10Mi and peak_memory(scheduler) < 1Gi
          - phase: api-server
            steps:
              - {apply: secret.yaml, count: 4}
              - background:
                  - restart: api
                    down_for: 3s
              - hold: 5s
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: note, labels: {role: note}}}
          - phase: etcd
            steps:
              - {apply: secret.yaml, count: 2}
              - {restart: etcd, signal: kill}
              - {apply: secret.yaml, count: 1}
              - check: count(notes) == 1 and count(pods) == 6
              - {scrape: api, since: api-server}
              - check: created == 7 and restarts(api) == 1
              - delete: notes
              - wait: none(notes)
          - phase: cut-short
            steps:
              - {restart: controller_manager, signal: kill, timeout: 1ms}
        finally:
          - {apply: deployment.yaml, with: {name: last, replicas: 1}}
          - wait: count(pods where ready) == 7
        "#,
    )
    .file(
        "pod.yaml",
        r#"{apiVersion: v1, kind: Pod, metadata: {name: "{{ prefix }}-{{ index }}"}, spec: {containers: [{name: c, image: idle}]}}"#,
    )
    .file("secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {generateName: s-}}")
    .fixture("deployment.yaml")
    .arg("--sandbox")
    .run();
    let result = outcome.exits(1).result();
    let error = result["error"].as_str().unwrap();
    assert!(
        error.contains("timed out after 1ms") && error.lines().count() == 1,
        "{outcome}"
    );
    let phases = result["phases"].as_array().unwrap();
    let checks = phases
        .iter()
        .flat_map(|phase| phase["checks"].as_array().unwrap());
    assert_eq!(
        checks.filter(|check| check["passed"] == true).count(),
        8,
        "{outcome}"
    );
    assert_no_warning_of_a_source(&outcome);
    assert_eq!(outcome.phase("etcd")["windows"]["api"]["resets"], 0);
    let is_long = |gap: &Json| gap["seconds"].as_f64() > Some(3.0);
    assert!(
        result["blind_intervals"]
            .as_array()
            .unwrap()
            .iter()
            .any(is_long),
        "{outcome}"
    );
}

#[test]
fn recovery_gives_the_time_to_catch_up_and_a_true_peak() {
    let outcome = Case::shipped("recovery.yaml")
        .args(["--sandbox", "--variant", "small"])
        .set("deployments", 2)
        .set("down_for", "1s")
        .run();
    let phase = outcome.exits(0).phase("recover");
    let figure = |name: &str| phase["records"][name].as_f64().unwrap();
    assert!(figure("catch_up") > figure("downtime") && figure("downtime") > 1.0);
    assert!(figure("cold_start_memory") > 2e7 && figure("pods_to_go") > 0.0);
    assert_eq!(phase["lower_bounds"], json!([]));
    assert_no_warning_of_a_source(&outcome);
}
