//! A load changes only what is the run's own, and leaves nothing behind.

use nix::sys::signal::Signal;
use serde_json::json;

use super::in_given_namespace;
use crate::support::cluster;

#[test]
fn anothers_object_is_never_changed_or_deleted() {
    let (case, namespace) = in_given_namespace(
        r#"
        name: Theirs
        params: {verb: ""}
        objects: {maps: {kind: ConfigMap, labels: whose}}
        phases:
          - phase: harmless
            steps:
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: k-1, labels: {whose: ours}}}
              - load:
                  - {patch: configmap/k-2, merge: {data: {a: ours}}, dry_run: true}
                  - {create: {apiVersion: v1, kind: ConfigMap, metadata: {name: k-2}}, status: 409}
                  - {delete: configmaps}
                count: 30
          - phase: refused
            steps:
              - load:
                  - {when: verb == "named", patch: "configmap/k-{{ index }}", merge: {data: {a: ours}}}
                  - {when: verb == "selected", patch: maps, merge: {data: {a: ours}}}
                  - {when: verb == "update", update: {apiVersion: v1, kind: ConfigMap, metadata: {name: k-2}}}
                count: 2
        "#,
    );
    let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
    let theirs = json!({"metadata": {"name": "k-2", "labels": {"whose": "theirs"}}, "data": {"a": "theirs"}});
    let theirs = cluster().create(&maps, theirs);
    for verb in ["named", "selected", "update"] {
        let outcome = case.clone().set("verb", verb).run();
        outcome
            .exits(3)
            .says("k-2")
            .says("this run did not create it");
        outcome.says("10 turns of `delete` found nothing");
        assert_eq!(
            cluster().get(&format!("{maps}/k-2")).as_ref(),
            Some(&theirs)
        );
    }
}

#[test]
fn what_it_created_is_cleaned_up_after_an_interrupt_and_after_a_kill() {
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let (case, namespace) = in_given_namespace(
            r#"
            name: Stopped
            phases:
              - phase: load
                steps:
                  - load: {create: {apiVersion: v1, kind: Secret, metadata: {generateName: s-}}}
                    rate: 20/s
                    for: 2m
            "#,
        );
        let secrets = || cluster().list(&format!("/api/v1/namespaces/{namespace}/secrets"));
        let mut running = case.spawn();
        running.wait_until("some secrets", |_| secrets().len() >= 5);
        running.signal(signal);
        let result = running.wait().result();
        if signal == Signal::SIGKILL {
            let id = result["run_id"].as_str().unwrap();
            case.perfdsl(&["cleanup", id]).exits(0);
        } else {
            assert!(result["phases"][0]["loads"][0]["requests"].as_u64() >= Some(5));
        }
        assert_eq!(secrets().len(), 0);
    }
}
