//! The `load` verb, and the sources that `as` makes.

mod http;
mod ownership;
mod shipped;

use serde_json::Value as Json;

use crate::support::{Case, Outcome, cluster, unique};

/// In a namespace that the run is given, where it must tell its objects from others'.
fn in_given_namespace(scenario: &str) -> (Case, String) {
    let namespace = cluster().namespace();
    let case = Case::new(scenario).on_cluster();
    (case.args(["--namespace", &namespace]), namespace)
}

fn record(outcome: &Outcome, phase: &str, name: &str) -> Json {
    outcome.phase(phase)["records"][name].clone()
}

#[test]
fn counts_agree_with_the_api_servers_own() {
    // A kind of its own, so that no other test adds to its counts. Deleting any namespace still
    // deletes the kind's collection there, which `scope` leaves out.
    let case = Case::new(
        r#"
        name: Counts
        params: {group: ""}
        metrics: {api: {path: /metrics}}
        define:
          kind: '"gauges." + group'
        phases:
          - phase: make
            steps:
              - apply:
                  apiVersion: apiextensions.k8s.io/v1
                  kind: CustomResourceDefinition
                  metadata: {name: "{{ kind }}"}
                  spec:
                    group: "{{ group }}"
                    scope: Namespaced
                    names: {kind: Gauge, plural: gauges}
                    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
              - apply: {apiVersion: "{{ group }}/v1", kind: Gauge, metadata: {name: "g-{{ index }}"}}
                count: 10
                as: made
              - check: delta(made.requests_total{verb="create", resource="gauges", code="201"}) == 10
              - check: count(made.request_seconds{code="201"}) == 10 and min(made.request_seconds) > 0
          - phase: load
            steps:
              - load:
                  - {get: "{{ kind }}/g-{{ random(1, 10) }}", weight: 4}
                  - {get: "{{ kind }}/absent", status: 404}
                  - {patch: "{{ kind }}/g-{{ random(1, 10) }}", merge: {spec: {turn: "{{ index }}"}}, weight: 2}
                  - {create: {apiVersion: "{{ group }}/v1", kind: Gauge, metadata: {generateName: n-}}, weight: 2}
                  - {delete: "{{ kind }}"}
                count: 200
                rate: 100/s
                connections: 2
                as: mix
              - scrape: api
              - each: [[get, GET, "200"], [get, GET, "404"], [patch, PATCH, "200"], [create, POST, "201"], [delete, DELETE, "200"]]
                as: it
                steps:
                  - check: >-
                      delta(mix.requests_total{verb=it[0], code=it[2]}) > 0 and delta(mix.requests_total{verb=it[0], code=it[2]})
                      == delta(api.apiserver_request_total{group=group, scope="resource", verb=it[1], code=it[2]})
              - check: delta(mix.requests_total{verb="get"}) == 100 and delta(mix.requests_total{code="429"}) == 0
              - check: delta(made.requests_total{code="201"}) == 10
              - record:
                  misspelt: delta(mix.requests_total{verb="GET"})
              - check: delta(mix.requests_total{code="429"}) == 0
                by: [verb]
              - record: {sent: delta(mix.requests_total)}
                by: [verb]
        "#,
    );
    let group = unique("load") + ".example.com";
    let outcome = case.on_cluster().set("group", group).run();
    outcome
        .exits(0)
        .says("made:\n    create gauges")
        .says("4 groups passed")
        .says("patch gauges")
        .says("n=40");
    assert_eq!(record(&outcome, "load", "misspelt"), Json::Null);
    let records = outcome.phase("load")["records"].to_string();
    assert!(
        records.contains("create") && records.contains(":40"),
        "{records}"
    );
    assert_eq!(outcome.result()["requests"]["by_verb"]["patch"], 40);
}

#[test]
fn every_kind_of_request_is_sent_in_both_encodings_and_protocols() {
    let (case, namespace) = in_given_namespace(
        r#"
        name: Kinds
        objects:
          maps: {kind: ConfigMap, labels: role=key}
          made: {kind: Secret}
        phases:
          - phase: make
            steps:
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "k-{{ index }}", labels: {role: key}}}
                count: 10
              - apply: {apiVersion: v1, kind: Pod, metadata: {name: quiet}, spec: {schedulerName: none, containers: [{name: c, image: pause}]}}
          - phase: read
            steps:
              - each: [[json, http2], [protobuf, http2], [protobuf, http1]]
                as: client
                steps:
                  - load:
                      - {list: maps, cached: true, as: cached}
                      - {list: configmaps, labels: {role: key}, fields: "metadata.name=k-{{ index }}", as: one}
                      - {list: maps, limit: 4, as: paged}
                      - {list: maps, limit: 4, pages: first, as: first}
                      - {list: maps, streaming: true, as: streaming}
                      - {get: maps, cached: true}
                      - {logs: pod/quiet, tail_lines: 5}
                      - {http: /version}
                    count: 40
                    rate: 100/s
                    encoding: "{{ client[0] }}"
                    protocol: "{{ client[1] }}"
                    as: reads
                  - check: delta(reads.requests_total{request="paged"}) == 15 and count(reads.list_seconds) == 5
                  - check: delta(reads.requests_total{request!="paged"}) == 35
                  - check: delta(reads.response_bytes_total{request="cached"}) > 5 * delta(reads.response_bytes_total{request="one"})
                  - record:
                      bytes: delta(reads.response_bytes_total{request="cached"})
              - check: delta(reads.requests_total) == 150 and min(bytes) < max(bytes)
          - phase: write
            steps:
              - load:
                  - {watch: maps, watchers: 7, as: all}
                  - {watch: configmaps, fields: "metadata.name=k-{{ index }}", watchers: 10, as: each}
                  - {patch: maps, merge: {data: {merged: "m{{ index }}"}}}
                  - {patch: configmap/k-1, strategic: {data: {strategic: "s{{ index }}"}}}
                  - {patch: configmap/k-2, json: [{op: add, path: /metadata/labels, value: {role: key, n: "n{{ index }}"}}]}
                  - update: {apiVersion: v1, kind: ConfigMap, metadata: {name: k-3, labels: {role: key}}, data: {put: "{{ random_text(100) }}"}}
                  - {create: {apiVersion: v1, kind: Secret, metadata: {generateName: s-}}}
                  - {create: {apiVersion: v1, kind: Secret, metadata: {name: never}}, dry_run: true}
                count: 60
                rate: 50/s
                encoding: protobuf
                as: writes
              - check: count(made) == 10 and count(time_to(made, ready)) == 10
              - check: count(maps where .data.merged != null) >= 9
              - check: count(writes.watch_delay_seconds{request="all"}) == 7 * 40
              - check: delta(writes.watch_events_total{request="each"}) == 40
              - {patch: maps, merge: {data: {last: "yes"}}, as: edits}
              - {delete: made, as: edits}
              - check: delta(edits.requests_total{verb="patch"}) == 10 and delta(edits.requests_total) == 20
        "#,
    );
    case.run().exits(0).says("get pods/log").says("event delay");
    // Also the one whose labels a patch replaced.
    let left = |plural| {
        cluster().list(&format!(
            "/api/v1/namespaces/{namespace}/{plural}?fieldSelector=metadata.name!=kube-root-ca.crt"
        ))
    };
    assert_eq!(
        [left("configmaps"), left("secrets")].concat(),
        [Json::Null; 0]
    );
}

#[test]
fn a_patch_that_would_create_or_be_ignored_is_not_timed_as_a_patch() {
    let run = |line: &str| {
        let scenario =
            format!("{{name: Typo, phases: [{{phase: p, steps: [{{load: {line}, count: 3}}]}}]}}");
        Case::new(&scenario).on_cluster().run()
    };
    run("{patch: configmap/typo, server_side: {data: {a: b}}}")
        .exits(1)
        .says("3 of 3 requests failed");
    run("{patch: pod/a, merge: {status: {phase: Failed}}}")
        .exits(3)
        .says("`subresource: status`");
}

#[test]
fn a_denial_fails_the_step_unless_it_is_expected_or_tolerated() {
    let (case, namespace) = in_given_namespace(
        r#"
        name: Denials
        phases:
          - phase: expected
            steps:
              - load: {create: pod.yaml, dry_run: true, status: 403}
                count: 10
          - phase: tolerated
            steps:
              - load: [{create: pod.yaml}, {list: pods, weight: 9}]
                count: 20
                tolerate: 10%
          - phase: too-many
            steps:
              - load: [{create: pod.yaml}, {list: pods, weight: 4}]
                count: 20
                tolerate: 10%
        "#,
    );
    let restricted = serde_json::json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    cluster().patch(&format!("/api/v1/namespaces/{namespace}"), restricted);
    let pod = "{apiVersion: v1, kind: Pod, metadata: {generateName: p-}, spec: {containers: [{name: c, image: pause}]}}";
    let outcome = case.file("pod.yaml", pod).run();
    outcome
        .exits(1)
        .says("4 of 20 requests failed (20%), and `tolerate` allows 10%")
        .says("4 × 403 for `create pod.yaml`")
        .says("violates PodSecurity");
    let expected = &outcome.phase("expected")["loads"][0]["latencies"][0];
    assert_eq!(
        (&expected["labels"]["code"], &expected["count"]),
        (&"403".into(), &10.0.into())
    );
    assert_eq!(outcome.phase("too-many")["loads"][0]["requests"], 20);
}
