//! What `record` and `check` make of fields that are absent or secret, and of events that were lost.

use std::fs;

use serde_json::json;

use super::watches::watching;
use super::{Stage, number, paused, resume};
use crate::proxy::Break;
use crate::support::cluster;

#[test]
fn an_absent_field_is_a_figure_only_where_the_schema_omits_zeros() {
    let stage = Stage::new(
        r#"
        name: Absent
        objects:
          web: {kind: Deployment, name: web}
          note: {kind: ConfigMap, name: note}
        phases:
          - phase: read
            steps:
              - apply: note.yaml
              - {apply: deployment.yaml, with: {name: web, replicas: 0}}
              - wait: ready(web)
              - record:
                  omitted: web.status.readyReplicas
                  summed: sum(web, .status.availableReplicas) + 1
                  counted: count(note where .data.latency == "")
                  length: len(note.data)
                  fallback: default(int(note.data.latency) * 2, 7)
                  bare: note.data.latency
                  converted: int(note.data.latency) / 1000
                  as_duration: duration(default(note.data.latency, note.data.delay))
                  unset: web.spec.template.spec.activeDeadlineSeconds
                  per_object: max(note, quantity(.data.size))
        "#,
    );
    let outcome = stage.run();
    outcome
        .exits(0)
        .says("`bare` has no data: `note.data.latency` is absent");
    assert_eq!(
        outcome.phase("read")["records"],
        json!({
            "omitted": 0, "summed": 1, "counted": 1, "length": 0, "fallback": 7,
            "bare": null, "converted": null, "as_duration": null, "unset": null, "per_object": null,
        })
    );
}

#[test]
fn a_secret_that_is_read_shows_nowhere() {
    let stage = Stage::new(
        r#"
        name: Reading
        objects:
          login: {kind: Secret, name: login}
          secrets: {kind: Secret}
        phases:
          - phase: read
            steps:
              - check: login.data.password != ""
              - {check: login.data == null, as: "is {{ login.data.password }}"}
              - {wait: ready(login), as: "saw {{ login.data.password }}"}
              - check: all(secrets, .data.password > 3)
              - record:
                  copy: '"is " + login.data.password'
                  whole: login.data
              - wait: login.data.key == "other"
                timeout: 1s
        "#,
    );
    let (password, key) = ("b3BlbiBzZXNhbWU=", "a2V5a2V5".repeat(60));
    let secret = json!({"metadata": {"name": "login"}, "data": {"password": password, "key": key}});
    cluster().create(&stage.path("secrets"), secret);
    let outcome = stage.run();
    outcome.exits(1).says("login.data.password = \"<secret>\"");
    let files = ["results.json", "report.html", "junit.xml"];
    let files = files.map(|name| fs::read_to_string(outcome.folders()[0].join(name)).unwrap());
    for text in files.iter().chain([&outcome.to_string()]) {
        assert!(
            !text.contains("b3BlbiBz") && !text.contains("a2V5a2V5"),
            "{text}"
        );
    }
}

#[test]
fn counts_of_events_are_lower_bounds_once_events_were_lost() {
    let stage = watching(
        "[{wait: count(notes where done) == 1}, {record: {seen: episodes(count(notes) > 1)}},
          {check: episodes(count(notes) > 1) == 0}, {check: episodes(count(notes) > 0) >= 1},
          {check: 'max(time_to(notes, done)) < 1m'}]",
    );
    let running = stage.reach("observe");
    stage.proxy.break_next_watch("/configmaps", Break::Stall);
    stage.add_note("stays", json!({"state": "done"}));
    cluster().delete(&stage.add_note("passes", json!({})));
    stage.proxy.break_next_watch("/configmaps", Break::Expire);
    let outcome = running.wait();
    let phase = outcome.exits(1).says("lost events").phase("observe");
    assert_eq!(phase["lower_bounds"], json!(["seen"]));
    let passed = [0, 1, 2].map(|index| phase["checks"][index]["passed"] == true);
    assert_eq!(passed, [false, true, false], "{outcome}");
}

#[test]
fn a_check_catches_up_although_its_watch_has_just_spoken() {
    let stage = watching("[{use: pause.yaml}, {check: none(notes where done)}]");
    let running = paused(&stage.case);
    let note = stage.add_note("first", json!({}));
    std::thread::sleep(std::time::Duration::from_millis(100));
    stage.proxy.break_next_watch("/configmaps", Break::Stall);
    cluster().patch(&note, json!({"data": {"state": "done"}}));
    resume(&stage.case);
    running.wait().exits(1).says("still there: first");
}

#[test]
fn the_rate_of_an_unpaced_step_is_its_requests_over_its_time() {
    let stage = Stage::new(
        "
        name: Burst
        phases:
          - phase: burst
            steps:
              - {apply: note.yaml, count: 16, with: {name: 'a-{{ index }}'}}
              - {apply: note.yaml, count: 16, with: {name: 'b-{{ index }}'}, rate: {at: 1/s, burst: 20}}
        ",
    );
    let phase = stage.run().exits(0).phase("burst");
    for load in [0, 1].map(|index| &phase["loads"][index]) {
        let requests = number(&load["rate_reached"]) * number(&load["seconds"]);
        assert!((requests - 16.0).abs() < 0.01, "{load}");
    }
}
