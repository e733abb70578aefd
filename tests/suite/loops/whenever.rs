//! `whenever`, and the patches that reactions send.

use serde_json::{Value as Json, json};

use super::{series, with_phases};
use crate::support::{Case, cluster, unique};

fn with_steps(steps: &str) -> Case {
    with_phases(&format!("\n        - phase: p\n          steps: {steps}"))
}

/// Started, finished and cancelled.
fn counts(reactions: &Json) -> [u64; 3] {
    ["started", "finished", "cancelled"].map(|key| reactions[key].as_u64().unwrap())
}

#[test]
fn reactions_start_on_entry_are_cancelled_on_leaving_and_start_afresh() {
    let outcome = with_steps(
        r#"
          - {apply: note.yaml, with: {name: early, text: 10ms}}
          - whenever: notes where .data.text != "" and .data.text != "done"
            as: note
            steps:
              - hold: duration(note.data.text)
              - {patch: note, merge: {data: {text: done, at: "{{ now }}"}}}
          - {apply: note.yaml, count: 20, with: {name: "n{{ index }}", text: 50ms}}
          - {apply: note.yaml, count: 3, with: {name: "slow{{ index }}", text: 10h}}
          - wait: count(notes where .data.text == "done") == 21
          - delete: configmap/slow1
          - {patch: configmap/slow2, merge: {data: {text: ""}}}
          - {patch: configmap/slow2, merge: {data: {text: 1ms}}}
          - {patch: configmap/slow3, merge: {data: {text: 1ms, unrelated: change}}}
          - {patch: configmap/early, merge: {data: {text: 1ms}}}
          - wait: count(notes where .data.text == "done") == 22
          - {hold: 500ms, while: count(notes where .data.text == "1ms") == 1}
          - check: count(notes where len(default(.data.at, "")) == 20) == 22"#,
    )
    .run();
    outcome
        .exits(0)
        .says("23 finished, 2 cancelled, 1 stopped with the phase, late by");
    assert_eq!(counts(&outcome.phase("p")["reactions"][0]), [26, 23, 2]);
}

#[test]
fn waiting_reactions_leave_room_for_others_and_a_failure_names_its_object() {
    let outcome = with_steps(
        r#"
          - whenever: notes
            as: note
            concurrency: 1
            steps:
              - wait: note.data.text != ""
              - {check: note.data.text == "go", when: note.metadata.name != "n3"}
              - record: {woken: note.metadata.name}
              - {patch: note, merge: {data: {seen: "yes"}}}
              - {hold: 1h, while: note.data.text == "go"}
          - {apply: note.yaml, count: 3, with: {name: "n{{ index }}"}}
          - each: [3, 1]
            as: n
            steps:
              - {patch: "configmap/n{{ n }}", merge: {data: {text: go}}}
              - wait: count(notes where .data.seen == "yes" and .metadata.name == "n" + text(n)) == 1
          - hold: 200ms
          - {patch: configmap/n1, merge: {data: {text: stop}}}
          - hold: 10m"#,
    )
    .run();
    outcome.exits(1).says("(note = \"n1\")").says("was false");
    assert_eq!(series(&outcome, "woken"), json!(["n3", "n1"]));
    assert_eq!(outcome.phase("p")["checks"].as_array().unwrap().len(), 1);
}

#[test]
fn each_reaction_waits_for_its_own_object_and_times_out_on_its_own() {
    let outcome = with_steps(
        r#"
          - whenever: notes
            as: note
            steps:
              - {wait: 'count(note where .data.text == .metadata.name) == 1', timeout: 1h}
              - {patch: note, merge: {data: {seen: "yes"}}}
              - {wait: note.data.text == "never", timeout: 'if(note.metadata.name == "n4", 1ms, 1h)'}
          - {apply: note.yaml, count: 4, with: {name: "n{{ index }}"}}
          - hold: 500ms
          - {patch: configmap/n1, merge: {data: {text: n3}}}
          - {patch: configmap/n2, merge: {data: {text: n2}}}
          - wait: count(notes where .data.seen == "yes") == 1
          - check: all(notes where .data.seen == "yes", .metadata.name == "n2")
          - delete: configmap/n3
          - {patch: configmap/n4, merge: {data: {text: n4}}}
          - hold: 10m"#,
    )
    .run();
    outcome
        .exits(1)
        .says("(note = \"n4\"): timed out after 1ms")
        .says("1 of 1 checks");
    assert_eq!(counts(&outcome.phase("p")["reactions"][0]), [4, 0, 1]);
}

#[test]
fn patches_made_from_a_version_are_made_again_after_a_conflict() {
    let count_up = r#"{patch: note, merge: {metadata: {resourceVersion: "{{ note.metadata.resourceVersion }}"},
                                            data: {text: "{{ (note.data.text | int + 1) | string }}"}}}"#;
    let steps = format!(
        r#"
          - {{apply: note.yaml, with: {{name: counter, text: "0"}}}}
          - repeat: 5
            steps: [{{whenever: notes, as: note, steps: [{count_up}]}}]
          - {{apply: note.yaml, with: {{name: contested, text: "0"}}}}
          - {{wait: 'count(notes where .data.text == "5") == 2', timeout: 1m}}
          - {{patch: configmap/counter, merge: {{metadata: {{resourceVersion: "1"}}}}}}"#
    );
    let outcome = with_steps(&steps).run();
    outcome
        .exits(3)
        .says("`patch configmap/counter`")
        .says("modified");
}

/// A kind with a status subresource, and one object of it that is not the run's.
fn widgets(steps: &str) -> (Case, String) {
    let (group, namespace) = (unique("w") + ".example.com", cluster().namespace());
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true,
        "subresources": {"status": {}}, "schema": {"openAPIV3Schema": open}});
    cluster().create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        json!({"metadata": {"name": format!("widgets.{group}")}, "spec": {"group": group, "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]}}),
    );
    let path = format!("/apis/{group}/v1/namespaces/{namespace}/widgets");
    crate::support::eventually("the kind is served", || cluster().get(&path).is_some());
    let widget = json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "theirs"}});
    cluster().create(&path, widget);
    let theirs = format!("{path}/theirs");
    cluster().patch(
        &format!("{theirs}/status"),
        json!({"status": {"phase": "Old", "kept": 1}}),
    );
    let scenario = format!(
        "
        name: Status
        objects:
          widgets: {{kind: widgets.{group}}}
        phases: [{{phase: p, steps: {}}}]
        ",
        steps.replace("GROUP", &group)
    );
    let case = Case::new(&scenario).on_cluster();
    (case.args(["--namespace", &namespace]), theirs)
}

#[test]
fn a_status_is_applied_under_its_manager_and_anothers_is_put_back() {
    let (case, theirs) = widgets(
        r#"[
          {apply: {apiVersion: GROUP/v1, kind: Widget, metadata: {name: ours}}},
          {patch: widgets, subresource: status, manager: "a b&c", server_side: {status: {phase: New, extra: 1}}},
          {check: 'all(widgets, .status.extra == 1 and "a b&c" in .metadata.managedFields[*].manager)'},
          {patch: widgets, subresource: status, manager: "a b&c", server_side: {status: {phase: New}}},
          {check: 'all(widgets, .status.extra == null and .status.phase == "New")'},
          {patch: widgets, subresource: status, json: [{op: replace, path: /status/phase, value: Newer}]},
          {check: 'all(widgets, .status.phase == "Newer")'},
          {patch: widgets, subresource: status, merge: {spec: {size: 1}}}]"#,
    );
    let outcome = case.run();
    outcome.exits(3).says("3 of 3 checks");
    outcome.says("the `status` subresource changes only the status");
    let status = cluster().get(&theirs).unwrap()["status"].take();
    assert_eq!(status, json!({"phase": "Old", "kept": 1}));
}

#[test]
fn a_patch_creates_nothing_and_changes_nothing_that_cannot_be_put_back() {
    let own_namespace = |step: &str| {
        let scenario = format!(
            "{{name: Patch, phases: [{{phase: p, steps: [
               {{apply: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: there}}}}}}, {step}]}}]}}"
        );
        Case::new(&scenario).on_cluster().run()
    };
    own_namespace("{patch: configmap/absent, server_side: {data: {a: b}}}")
        .exits(3)
        .says("it does not exist");
    own_namespace("{patch: configmap/there, subresource: status, merge: {status: {a: b}}}")
        .exits(3)
        .says("has no `status` subresource");

    let namespace = cluster().namespace();
    let step = format!(
        "{{patch: namespace/{namespace}, subresource: finalize, merge: {{spec: {{finalizers: []}}}}}}"
    );
    own_namespace(&step).exits(3).says("could not be put back");
}
