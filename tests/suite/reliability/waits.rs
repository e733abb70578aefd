//! Waits that cannot end well, and what a failed run says and keeps.

use std::fs;

use serde_json::{Value as Json, json};

use super::{Stage, case, paused, resume, widgets};
use crate::support::{Outcome, cluster};

/// A Job that fails after a second, since its pod can never be scheduled.
const JOB: &str = "
    apiVersion: batch/v1
    kind: Job
    metadata: {name: {{ name }}}
    spec:
      activeDeadlineSeconds: {{ 1 if fails else 600 }}
      template:
        spec:
          nodeSelector: {{ {'no': 'such-node'} if fails else {} }}
          restartPolicy: Never
          containers: [{name: work, image: idle, env: [{name: PASSWORD, value: hunter2}]}]
";

fn after_a_failed_job(steps: &str) -> Outcome {
    Stage::new(&format!(
        "
        name: Doomed
        timeout: 5m
        objects:
          task: {{kind: Job, name: task}}
          jobs: {{kind: Job}}
        phases:
          - phase: work
            steps:
              - {{apply: job.yaml, with: {{name: task, fails: true}}}}
              - {{apply: job.yaml, with: {{name: sound, fails: false}}}}
              - steps: {steps}
        "
    ))
    .with(|case| case.file("job.yaml", JOB))
    .run()
}

#[test]
fn a_wait_ends_when_its_job_has_failed() {
    for steps in [
        "[wait: ready(task)]",
        "[wait: task.status.succeeded == 1]",
        "[wait: count(jobs where ready) == 2]",
        r#"[parallel: [wait: 'all(jobs, condition("Complete"))', hold: 4m]]"#,
    ] {
        let outcome = after_a_failed_job(steps);
        outcome
            .exits(1)
            .says("can no longer come true")
            .says("DeadlineExceeded");
    }
}

#[test]
fn a_wait_goes_on_while_something_else_could_end_it() {
    after_a_failed_job("[wait: ready(task) or elapsed > 4s]").exits(0);
    after_a_failed_job(
        "[parallel: [wait: ready(task), steps: [hold: 4s, delete: task, wait: none(task), \
         {apply: job.yaml, with: {name: task, fails: false}}]]]",
    )
    .exits(0);
}

#[test]
fn a_failed_run_keeps_the_stuck_objects_and_their_events() {
    let outcome = after_a_failed_job("[wait: ready(task)]");
    let namespace = outcome.exits(1).result()["namespace"].take();
    let folder = format!("diagnostics/Job_{}_task", namespace.as_str().unwrap());
    let kept = |name| fs::read_to_string(outcome.folders()[0].join(&folder).join(name)).unwrap();
    let object = kept("object.json");
    assert!(
        object.contains("DeadlineExceeded") && !object.contains("hunter2"),
        "{object}"
    );
    assert!(kept("events.txt").contains("SuccessfulCreate"));
}

#[test]
fn a_workload_that_is_not_ready_shows_the_trouble_of_its_pods() {
    let stage = Stage::new(
        "
        name: Stuck
        objects:
          web: {kind: Deployment, name: web}
        phases:
          - phase: create
            steps:
              - apply: deployment.yaml
                with: {name: web, replicas: 0}
              - patch: web
                merge: {spec: {replicas: 1, template: {spec: {nodeSelector: {no: such-node}}}}}
              - wait: count(pods) == 1
              - wait: ready(web)
                timeout: 3s
        ",
    );
    stage
        .run()
        .exits(1)
        .says("its pod web-")
        .says("Unschedulable");
}

fn waiting_for_a_widget(group: &str, definition: &Json) -> Stage {
    Stage::new(&format!(
        "
        name: Custom
        objects:
          widget: {{kind: widgets.{group}, name: one}}
        phases:
          - phase: create
            steps:
              - apply: definition.json
              - apply: {{apiVersion: {group}/v1, kind: Widget, metadata: {{name: one}}}}
              - use: pause.yaml
              - wait: ready(widget)
                timeout: 3s
        "
    ))
    .with(|case| case.file("definition.json", &format!("{definition:#}")))
}

#[test]
fn a_custom_kind_is_ready_once_it_exists_only_if_it_has_no_status() {
    for (properties, exit) in [
        (json!({"spec": {"type": "object"}}), 0),
        (json!({"status": {"type": "object"}}), 1),
    ] {
        let (group, mut definition) = widgets("Namespaced");
        let version = &mut definition["spec"]["versions"][0];
        version["subresources"] = json!({});
        version["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": properties});
        let stage = waiting_for_a_widget(&group, &definition);
        let running = paused(&stage.case);
        resume(&stage.case);
        running.wait().exits(exit);
    }
}

#[test]
fn stalled_and_reconciling_outrank_ready() {
    for (obstacle, end) in [("Reconciling", "timed out"), ("Stalled", "no longer")] {
        let (group, definition) = widgets("Namespaced");
        let stage = waiting_for_a_widget(&group, &definition);
        let running = paused(&stage.case);
        let conditions = ["Ready", obstacle]
            .map(|name| json!({"type": name, "status": "True", "reason": "Because"}));
        cluster().patch(
            &format!(
                "/apis/{group}/v1/namespaces/{}/widgets/one/status",
                stage.namespace
            ),
            json!({"status": {"conditions": conditions}}),
        );
        resume(&stage.case);
        running
            .wait()
            .exits(1)
            .says(end)
            .says(&format!("{obstacle}: Because"));
    }
}

#[test]
fn a_loop_that_runs_out_of_rounds_warns() {
    let rounds = |wanted: u32| {
        let scenario = format!(
            "
            name: Rounds
            phases:
              - phase: count
                steps:
                  - repeat: 3
                    as: n
                    until: seen >= {wanted}
                    steps: [record: {{seen: n}}]
            "
        );
        case(&scenario)
            .args(["--namespace", &cluster().namespace()])
            .run()
    };
    rounds(3).exits(0).lacks("ran out");
    rounds(4)
        .exits(0)
        .says("ran out of rounds before `seen >= 4` was true; saw seen = 3");
}
