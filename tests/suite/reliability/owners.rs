//! An owner's status, after the run has changed its dependents.

use serde_json::json;

use super::{Stage, items, number, paused, resume, widgets};
use crate::proxy::Break;
use crate::support::{Case, Outcome, cluster, eventually};

/// Three pods that are ready 300 ms after they start. Each round disturbs them with `change`.
fn recovery(kind: &str, change: &str, condition: &str) -> String {
    let replicas = if kind == "DaemonSet" {
        ""
    } else {
        "replicas: 3,"
    };
    format!(
        "
      - phase: create-{kind}-{id}
        steps:
          - apply:
              apiVersion: apps/v1
              kind: {kind}
              metadata: {{name: web}}
              spec: {{{replicas} selector: {{matchLabels: {{app: web}}}},
                template: {{metadata: {{labels: {{app: web}}}}, spec: {{containers: [{{name: main, image: idle}}]}}}}}}
          - wait: ready({kind})
      - repeat: 2
        as: n
        phases:
          - phase: recover-{id}-{{{{ n }}}}
            steps:
              - {change}
              - wait: {condition}
                as: recovered
                timeout: 1m
              - check: count(web where ready) == 3
              - check: milestone('recovered') >= 300ms
          - phase: settle-{id}-{{{{ n }}}}
            steps:
              - wait: ready({kind}) and count(web) == 3
                for: 200ms
      - phase: remove-{id}
        steps:
          - delete: {kind}
          - delete: pods
          - wait: none(pods) and none(sets)
",
        id = fastrand::u32(..)
    )
}

#[test]
fn a_workload_is_ready_again_only_when_its_new_pods_are() {
    let relabel = "{patch: web, merge: {metadata: {labels: {app: stray}}}}";
    let evict = "exec: [sh, -c, 'kubectl delete pods -n $PERFDSL_NAMESPACE --all --wait=false']";
    let rounds = [
        ("Deployment", "delete: pods", "ready(Deployment)"),
        (
            "Deployment",
            "delete: web",
            "Deployment.status.readyReplicas == 3",
        ),
        ("Deployment", "delete: sets", "ready(Deployment)"),
        ("Deployment", relabel, "ready(Deployment)"),
        ("Deployment", evict, "ready(Deployment)"),
        ("StatefulSet", "delete: pod/web-1", "ready(StatefulSet)"),
        ("DaemonSet", "delete: pods", "ready(DaemonSet)"),
    ];
    let phases = rounds.map(|(kind, change, condition)| recovery(kind, change, condition));
    let outcome = Case::new(&format!(
        "
    name: Recover
    sandbox: {{nodes: 3, ready_delay: 300ms}}
    objects:
      Deployment: {{kind: Deployment, name: web}}
      StatefulSet: {{kind: StatefulSet, name: web}}
      DaemonSet: {{kind: DaemonSet, name: web}}
      sets: {{kind: ReplicaSet}}
      web: {{kind: Pod, labels: app=web}}
    phases:{}",
        phases.concat()
    ))
    .run();
    outcome.exits(0).lacks("neither reacted");
}

#[test]
fn the_status_from_before_a_delete_does_not_count_while_its_watch_lags() {
    let stage = Stage::new(
        "
        name: Lag
        objects:
          web: {kind: Deployment, name: web}
        phases:
          - phase: create
            steps:
              - apply: deployment.yaml
                with: {name: web, replicas: 3}
              - wait: ready(web)
              - use: pause.yaml
          - phase: recover
            steps:
              - delete: pods
              - wait: ready(web)
                as: recovered
              - check: count(time_to(pods, ready)) == 3
              - check: milestone('recovered') >= max(time_since_phase(pods, ready))
        ",
    );
    let running = paused(&stage.case);
    stage.proxy.break_next_watch("/deployments", Break::Stall);
    resume(&stage.case);
    running.wait().exits(0);
}

/// A ready Widget with a ConfigMap that it owns, at the point where the run has deleted that.
fn widget_without_its_note(then: impl FnOnce(&dyn Fn(&str), &dyn Fn())) -> Outcome {
    let (group, definition) = widgets("Namespaced");
    let stage = Stage::new(&format!(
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
          - phase: recover
            steps:
              - delete: configmap/part
              - wait: ready(widget)
                as: recovered
        "
    ))
    .with(|case| case.file("definition.json", &format!("{definition:#}")));
    let running = paused(&stage.case);
    let widget = format!(
        "/apis/{group}/v1/namespaces/{}/widgets/one",
        stage.namespace
    );
    let report = |ready: &str| {
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
        cluster().patch(&format!("{widget}/status"), status);
    };
    let uid = &cluster().get(&widget).unwrap()["metadata"]["uid"];
    let owner = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "name": "one", "uid": uid, "controller": true});
    let note = json!({"metadata": {"name": "part", "ownerReferences": [owner]}});
    let create = || _ = cluster().create(&stage.path("configmaps"), note.clone());
    create();
    report("True");
    resume(&stage.case);
    eventually("the delete", || stage.notes().is_empty());
    then(&report, &create);
    running.wait()
}

#[test]
fn a_custom_owner_is_given_time_to_react() {
    let outcome = widget_without_its_note(|report, create| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        report("False");
        create();
        report("True");
    });
    let milestone = &outcome.exits(0).phase("recover")["milestones"][0];
    assert!(number(&milestone["seconds"]) >= 1.0, "{outcome}");
}

#[test]
fn an_owner_that_has_reacted_is_believed_without_a_replacement() {
    let outcome = widget_without_its_note(|report, _| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        report("False");
        report("True");
    });
    let phase = outcome.exits(0).lacks("neither reacted").phase("recover");
    let lag = number(&phase["seconds"]) - number(&phase["milestones"][0]["seconds"]);
    assert!(lag < 5.0, "it waited out the time to react; {outcome}");
}

#[test]
fn an_owner_that_never_reacts_is_believed_with_a_warning() {
    let outcome = widget_without_its_note(|_, _| ());
    outcome.exits(0).says("`one` neither reacted");
    assert_eq!(
        items(&outcome.phase("recover")["milestones"])[0]["approximate"],
        true
    );
}
