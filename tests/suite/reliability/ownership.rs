//! Other people's objects, and other runs'.

use serde_json::json;

use super::{CRDS, Stage, case, paused, resume, widgets};
use crate::support::{cluster, unique};

#[test]
fn a_selection_with_a_system_namespace_is_refused_before_any_delete() {
    for (system, foreign) in [("default", false), ("kube-system", true)] {
        let ours = unique("a");
        let stage = Stage::new(&format!(
            "
            name: Sweeping
            objects:
              spaces: {{kind: Namespace, labels: 'kubernetes.io/metadata.name in ({ours}, {system})'}}
            phases:
              - phase: sweep
                steps:
                  - apply: {{apiVersion: v1, kind: Namespace, metadata: {{name: {ours}}}}}
                  - delete: spaces
                    foreign: {foreign}
            "
        ))
        .with(|case| case.arg("--keep"));
        stage.run().exits(3).says(system);
        assert!(
            stage
                .proxy
                .requests()
                .iter()
                .all(|request| request.method != "DELETE")
        );
    }
}

#[test]
fn an_apply_over_anothers_object_is_refused_and_leaves_it_untouched() {
    let (group, definition) = widgets("Cluster");
    cluster().create(CRDS, definition);
    let path = format!("/apis/{group}/v1/widgets");
    crate::support::eventually("the kind", || cluster().get(&path).is_some());
    let manifest = |size| json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "pool"}, "spec": {"size": size}});
    let theirs = cluster().create(&path, manifest(1));
    Stage::new("{name: Clash, phases: [{phase: apply, steps: [apply: pool.json]}]}")
        .with(|case| case.file("pool.json", &format!("{:#}", manifest(2))))
        .run()
        .exits(3)
        .says("pool")
        .says("foreign: true");
    assert_eq!(cluster().get(&format!("{path}/pool")), Some(theirs));
    cluster().delete(&format!("{CRDS}/widgets.{group}"));
}

#[test]
fn two_runs_of_one_scenario_at_once_do_not_harm_each_other() {
    let scenario = "
        name: Twin
        phases:
          - phase: deploy
            steps:
              - apply: deployment.yaml
                with: {name: web, replicas: 2}
              - wait: count(pods where ready) == 2
              - use: pause.yaml
              - check: count(pods where ready) == 2
        ";
    let first = case(scenario);
    let out = first.path("results");
    let second = case(scenario).arg("--out").arg(out);
    let (mut one, mut two) = (first.spawn(), second.spawn());
    one.wait_for_file("paused");
    two.wait_for_file("paused");
    for (case, running) in [(&first, one), (&second, two)] {
        resume(case);
        assert_eq!(running.wait().exits(0).results().len(), 2);
    }
}

#[test]
fn a_second_run_in_one_namespace_cannot_take_or_remove_the_firsts_objects() {
    let scenario =
        "{name: Twin, phases: [{phase: make, steps: [apply: note.yaml, use: pause.yaml]}]}";
    let first = Stage::new(scenario);
    let running = paused(&first.case);
    let before = first.notes();
    let second = case(scenario).args(["--namespace", &first.namespace]);
    second.run().exits(3).says("this run did not create it");
    assert_eq!(first.notes(), before);
    resume(&first.case);
    running.wait().exits(0);
    assert!(first.notes().is_empty());
}

#[test]
fn a_second_run_may_not_scale_what_the_first_has_and_a_skipped_restore_is_reported() {
    let scenario = "
        name: Scaler
        params: {to: 5}
        phases: [{phase: scale, steps: [{scale: deployment/web, to: to}, use: pause.yaml]}]
        ";
    let first = Stage::new(scenario);
    let deployments = format!("/apis/apps/v1/namespaces/{}/deployments", first.namespace);
    let labels = json!({"app": "web"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "idle", "image": "idle"}]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": pod});
    cluster().create(
        &deployments,
        json!({"metadata": {"name": "web"}, "spec": spec}),
    );
    let web = format!("{deployments}/web");
    let replicas = || cluster().get(&web).unwrap()["spec"]["replicas"].clone();

    let running = paused(&first.case);
    let second = || {
        case(scenario)
            .args(["--namespace", &first.namespace])
            .set("to", 8)
    };
    second().run().exits(3).says("has changed the same field");
    resume(&first.case);
    running.wait().exits(0).lacks("not put back");
    assert_eq!(replicas(), 2);

    let later = second();
    let running = paused(&later);
    cluster().patch(&web, json!({"spec": {"replicas": 3}}));
    resume(&later);
    let skipped = "was not put back at `.spec.replicas` (was 2, is 3)";
    let result = running.wait().exits(0).says(skipped).result();
    assert!(result["warnings"].to_string().contains(skipped));
    assert_eq!(replicas(), 3);
}
