//! Manifests as people have them, and what reaches the cluster.

use serde_json::json;

use super::{CRDS, Stage, paused, resume, widgets};
use crate::support::cluster;

const APPLY: &str = "
    name: Files
    params: {number: '', word: '', pair: ''}
    phases:
      - phase: apply
        steps: [apply: files, use: pause.yaml]
";

#[test]
fn one_file_may_hold_a_definition_and_its_object() {
    let (group, definition) = widgets("Namespaced");
    let text = format!(
        "{definition:#}\n---\napiVersion: {group}/v1\nkind: Widget\nmetadata: {{name: one}}\n"
    );
    let stage = Stage::new(APPLY).with(|case| case.file("files/both.yaml", &text));
    let running = paused(&stage.case);
    let widgets = format!("/apis/{group}/v1/namespaces/{}/widgets", stage.namespace);
    assert_eq!(cluster().list(&widgets).len(), 1);
    resume(&stage.case);
    running.wait().exits(0);
    assert_eq!(cluster().get(&format!("{CRDS}/widgets.{group}")), None);
}

#[test]
fn an_octal_mode_is_a_number_and_strings_stay_as_typed() {
    let pod = r#"
        apiVersion: v1
        kind: Pod
        metadata:
          name: one
          annotations:
            x: "0744"
            number: {{ number }}
            word: {{ word }}
            pair: {{ pair }}
        spec:
          terminationGracePeriodSeconds: 0
          containers: [{name: idle, image: idle}]
          volumes:
            - name: scripts
              configMap: {name: scripts, defaultMode: 0744}
        "#;
    let stage = Stage::new(APPLY).with(|case| {
        case.file("files/pod.yaml", pod)
            .set("number", 8585)
            .set("word", "no")
            .set("pair", "a: b")
    });
    let running = paused(&stage.case);
    let pod = cluster().get(&stage.path("pods/one")).unwrap();
    assert_eq!(pod["spec"]["volumes"][0]["configMap"]["defaultMode"], 484);
    let strings = ["x", "number", "word", "pair"].map(|key| &pod["metadata"]["annotations"][key]);
    assert_eq!(json!(strings), json!(["0744", "8585", "no", "a: b"]));
    resume(&stage.case);
    running.wait().exits(0);
}

#[test]
fn exported_rendered_and_oddly_saved_manifests_apply_like_clean_ones() {
    let exported = r#"
        apiVersion: v1
        items:
        - apiVersion: v1
          data:
            from: kubectl
          kind: ConfigMap
          metadata:
            annotations:
              kubectl.kubernetes.io/last-applied-configuration: |
                {"apiVersion":"v1","kind":"ConfigMap","metadata":{"annotations":{},"name":"exported"}}
            creationTimestamp: "2024-01-01T00:00:00Z"
            managedFields:
            - apiVersion: v1
              fieldsType: FieldsV1
              fieldsV1:
                f:data:
                  .: {}
                  f:from: {}
              manager: kubectl-client-side-apply
              operation: Update
              time: "2024-01-01T00:00:00Z"
            name: exported
            resourceVersion: "4711"
            uid: 0b6c1c1e-5f3c-4a57-9f0e-0c1d2e3f4a5b
        - apiVersion: v1
          kind: ResourceQuota
          metadata:
            generation: 3
            name: exported
          spec: {hard: {services: "5"}}
          status: {used: {services: "1"}}
        kind: List
        metadata:
          resourceVersion: ""
        "#;
    let note = |metadata, from| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{{metadata}}}\ndata:\n  from: {from}\n"
        )
    };
    let helm = format!(
        "---\n# Source: chart/empty.yaml\n---\n{}---\n\n---\n",
        note("name: helm", "helm")
    );
    let windows = format!(
        "\u{feff}{}",
        note("name: windows", "windows").replace('\n', "\r\n")
    );
    let compact = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "json"}, "data": {"from": "json"}});
    let stage = Stage::new(APPLY).with(|case| {
        case.file("files/exported.yaml", exported)
            .file("files/helm.yaml", &helm)
            .bytes("files/saved on windows.yaml", windows)
            .file("files/compact.json", &compact.to_string())
            .file(
                "files/generated.yml",
                &note("generateName: z-", "generated"),
            )
    });
    let running = paused(&stage.case);
    let origins: Vec<_> = stage
        .notes()
        .iter()
        .map(|note| note["data"]["from"].clone())
        .collect();
    assert_eq!(origins, ["kubectl", "helm", "json", "windows", "generated"]);
    resume(&stage.case);
    running.wait().exits(0);
    assert!(stage.notes().is_empty());
}
