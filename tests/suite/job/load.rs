//! A load that several pods share.

use super::assert_never_forbidden;
use super::kubelet::Job;
use crate::support::{Case, Running};

#[test]
fn two_shards_send_one_load_with_only_the_rights_that_were_derived() {
    let case = Case::new(
        r#"
        name: SharedLoad
        objects: {made: {kind: Secret}}
        phases:
          - phase: mix
            steps:
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "k-{{ index }}"}}
                count: 10
                as: filled
              - load:
                  - {list: services, cached: true}
                  - {get: serviceaccount/default}
                  - {watch: configmaps, watchers: 5}
                  - {patch: "configmap/k-{{ random(1, 10) }}", merge: {data: {at: "turn {{ index }}"}}}
                  - {update: {apiVersion: v1, kind: ConfigMap, metadata: {name: k-1}, data: {at: "put {{ index }}"}}}
                  - {create: {apiVersion: v1, kind: Secret, metadata: {name: "s-{{ index }}"}}}
                count: 100
                rate: 50/s
                as: mix
              - check: count(filled.request_seconds) == 10
              - check: count(mix.request_seconds{verb!="watch"}) == 100 and delta(mix.requests_total{verb="watch"}) == 5
              - check: count(mix.watch_delay_seconds) == 5 * 20
              - check: count(made) == 20 and count(time_to(made, ready)) == 20
          - phase: background
            steps:
              - background: [{load: {list: services}, rate: 20/s, for: 10m, as: lists}]
              - wait: delta(lists.requests_total) >= 30
        "#,
    );
    let job = Job::create(case, &["--shards=2"]);
    for pod in [0, 1].map(|index| job.pod(index)).map(Running::wait) {
        assert_never_forbidden(pod.exits(0));
    }
    let collected = job.collect(&[]);
    assert_eq!(collected.exits(0).phase("mix")["loads"][1]["requests"], 105);
    let stopped = &collected.phase("background")["loads"][0];
    assert!(stopped["requests"].as_u64() >= Some(30), "{stopped}");
    // Each shard counts what it sent, so one that was missing would show here.
    assert_eq!(collected.result()["requests"]["by_verb"]["update"], 20);
    assert_eq!(job.in_workload("secrets").len(), 0);
}
