//! Slow, throttled, failed and lost replies.

use std::time::Duration;

use super::{Stage, number, paused, resume};
use crate::proxy::{Fault, Request, Rule};

/// Creates `count` ConfigMaps, with more options for the step, while `fault` hits `times` of them.
fn creating(options: &str, fault: Fault, times: u64) -> Stage {
    let stage = Stage::new(&format!(
        r#"
        name: Creating
        phases:
          - phase: create
            steps:
              - {{apply: note.yaml, with: {{name: "note-{{{{ index }}}}"}}, {options}}}
              - use: pause.yaml
        "#
    ));
    stage.proxy.inject(
        Rule::new(fault)
            .method("POST")
            .path("/configmaps")
            .times(times),
    );
    stage
}

fn creates(stage: &Stage) -> Vec<Request> {
    let mut requests = stage.proxy.requests();
    requests.retain(|request| request.method == "POST" && request.path.contains("/configmaps"));
    requests
}

fn span(requests: &[Request]) -> f64 {
    (requests.last().unwrap().at - requests[0].at).as_secs_f64()
}

/// Checks that the run made exactly this many objects, passed, and removed them.
fn finish(stage: &Stage, objects: usize) -> crate::support::Outcome {
    let running = paused(&stage.case);
    assert_eq!(stage.notes().len(), objects);
    resume(&stage.case);
    let outcome = running.wait();
    outcome.exits(0);
    assert!(stage.notes().is_empty());
    outcome
}

#[test]
fn slow_replies_do_not_slow_the_rate() {
    let stage = creating(
        "count: 100, rate: 50/s",
        Fault::Delay(Duration::from_millis(200)),
        100,
    );
    let load = &finish(&stage, 100).phase("create")["loads"][0];
    assert!(number(&load["seconds"]) > 1.9, "{load}");
    assert_eq!(number(&load["rate_asked"]), 50.0);
    // One request after another would reach 5 a second.
    assert!(
        (10.0..52.0).contains(&number(&load["rate_reached"])),
        "{load}"
    );
}

#[test]
fn a_rate_that_was_not_kept_is_reported() {
    let stage = creating(
        "count: 6, rate: 50/s, concurrency: 1",
        Fault::Delay(Duration::from_millis(400)),
        6,
    );
    let outcome = finish(&stage, 6);
    let load = &outcome.phase("create")["loads"][0];
    assert!(
        number(&load["rate_reached"]) < 3.0 && number(&load["max_lateness"]) > 1.5,
        "{load}"
    );
    assert!(
        outcome.result()["warnings"].to_string().contains("50/s"),
        "{outcome}"
    );
}

#[test]
fn a_429_is_waited_out_and_counted() {
    let stage = creating("count: 1", Fault::RetryAfter(429, 1), 2);
    let requests = &finish(&stage, 1).says("429").result()["requests"];
    assert!(span(&creates(&stage)) >= 2.0);
    assert!(number(&requests["by_status"]["429"]) >= 2.0 && number(&requests["retries"]) >= 2.0);
}

#[test]
fn retries_obey_the_rate() {
    let stage = creating("count: 6, rate: 4/s", Fault::Status(503), 6);
    finish(&stage, 6);
    let creates = creates(&stage);
    // With retries outside the rate, the last would leave after about 1.5 s.
    assert_eq!(creates.len(), 12);
    assert!(span(&creates) > 2.2, "{}", span(&creates));
}

#[test]
fn retries_are_bounded() {
    let stage = creating("count: 1", Fault::Status(500), u64::MAX);
    stage.run().exits(3).says("500").says("configmaps");
    assert!(creates(&stage).len() < 20);
}

#[test]
fn a_create_whose_reply_is_lost_makes_one_object_even_with_a_generated_name() {
    let stage = creating("count: 2", Fault::LoseReply, 3).with(|case| {
        case.file(
            "note.yaml",
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {generateName: {{ name }}}\n",
        )
    });
    finish(&stage, 2);
}

#[test]
fn cleanup_outlasts_faults_too() {
    let stage = creating("count: 3", Fault::Cut, 1);
    for fault in [
        Fault::LoseReply,
        Fault::Status(503),
        Fault::RetryAfter(429, 1),
        Fault::Cut,
    ] {
        stage
            .proxy
            .inject(Rule::new(fault).method("DELETE").times(2));
    }
    finish(&stage, 3);
}

#[test]
fn a_scrape_outlasts_an_api_server_whose_balancer_answers_503() {
    let stage = Stage::new(
        "
        name: Balanced
        metrics:
          health: {path: /metrics/slis}
        phases:
          - phase: work
            steps: [use: pause.yaml, scrape: health]
        ",
    );
    let running = paused(&stage.case);
    stage
        .proxy
        .inject(Rule::new(Fault::Status(503)).path("/metrics").times(15));
    resume(&stage.case);
    assert!(number(&running.wait().exits(0).result()["requests"]["retries"]) >= 15.0);
}

#[test]
fn creates_that_lose_the_race_for_a_quota_are_retried_and_counted() {
    let stage = Stage::new(
        r#"
        name: ChurnUnderQuota
        objects:
          old: {kind: ConfigMap, labels: set=old}
          new: {kind: ConfigMap, labels: set=new}
        phases:
          - phase: fill
            steps:
              - apply: {apiVersion: v1, kind: ResourceQuota, metadata: {name: cap}, spec: {hard: {configmaps: "1000"}}}
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "old-{{ index }}", labels: {set: old}}}
                count: 200
          - phase: churn
            steps:
              - parallel:
                  - delete: old
                    rate: 100/s
                  - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "new-{{ index }}", labels: {set: new}}}
                    count: 200
                    rate: 100/s
              - check: count(new) == 200
        "#,
    );
    // The real races are left to chance, so two more conflicts are certain.
    let conflict = Rule::new(Fault::Status(409)).method("POST");
    stage.proxy.inject(conflict.path("/configmaps").times(2));
    let requests = &stage.run().exits(0).result()["requests"];
    let conflicts = number(&requests["by_status"]["409"]);
    assert!(
        conflicts >= 2.0 && number(&requests["retries"]) >= conflicts,
        "{requests}"
    );
}

#[test]
fn a_patch_that_the_server_ignores_ends_the_run() {
    let scenario = "
        name: Status
        phases:
          - phase: pretend
            steps:
              - {apply: pod.yaml, with: {name: one}}
              - {patch: pod/one, merge: {status: {phase: Succeeded}}}
        ";
    Stage::new(scenario)
        .run()
        .exits(3)
        .says("the server ignored the patch of `status`");
}
