//! Waits and holds, on stale objects and on watches that break.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::{Stage, items, number, paused, resume, widgets};
use crate::proxy::{Break, Fault, Rule};
use crate::support::{Outcome, cluster, eventually};

#[test]
fn a_status_of_an_earlier_generation_is_not_ready() {
    let (group, definition) = widgets("Namespaced");
    let stage = Stage::new(&format!(
        "
        name: Stale
        objects:
          widget: {{kind: widgets.{group}, name: one}}
        phases:
          - phase: change
            steps:
              - apply: definition.json
              - apply: {{apiVersion: {group}/v1, kind: Widget, metadata: {{name: one}}, spec: {{size: 1}}}}
              - use: pause.yaml
              - check: ready(widget)
              - patch: widget
                merge: {{spec: {{size: 2}}}}
              - wait: ready(widget)
                timeout: 3s
        "
    ))
    .with(|case| case.file("definition.json", &format!("{definition:#}")));
    let running = paused(&stage.case);
    cluster().patch(
        &format!("/apis/{group}/v1/namespaces/{}/widgets/one/status", stage.namespace),
        json!({"status": {"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]}}),
    );
    resume(&stage.case);
    let outcome = running.wait();
    outcome.exits(1).says("timed out").says("generation");
    assert_eq!(outcome.phase("change")["checks"][0]["passed"], true);
}

#[test]
fn a_deployment_is_ready_at_zero_but_not_on_the_status_before_a_scale() {
    let stage = Stage::new(
        "
        name: Zero
        objects:
          web: {kind: Deployment, name: web}
        phases:
          - phase: deploy
            steps:
              - apply: deployment.yaml
                with: {name: web, replicas: 2}
              - wait: ready(web)
          - phase: shrink
            steps:
              - hold: 2s
              - scale: web
                to: 0
              - wait: ready(web)
                timeout: 2m
              - record: {replicas: web.status.readyReplicas, generation: web.status.observedGeneration}
        ",
    );
    let running = stage.reach("shrink");
    stage.proxy.break_next_watch("/deployments", Break::Stall);
    let records = &running.wait().exits(0).phase("shrink")["records"];
    assert_eq!(
        (number(&records["replicas"]), number(&records["generation"])),
        (0.0, 2.0)
    );
}

#[test]
fn an_empty_selection_is_not_ready_and_shows_its_near_misses() {
    let stage = Stage::new(
        "
        name: Typo
        objects:
          web: {kind: Pod, labels: app=wbe}
        phases:
          - phase: deploy
            steps:
              - apply: deployment.yaml
                with: {name: web, replicas: 1}
              - wait: ready(pods)
              - wait: ready(web)
                timeout: 1s
        ",
    );
    stage.run().exits(1).says("0 matched").says("app=web");
}

/// Its second phase has these steps, and watches the ConfigMaps that `add_note` makes.
pub fn watching(steps: &str) -> Stage {
    Stage::new(&format!(
        "
        name: Watching
        objects:
          notes: {{kind: ConfigMap, labels: role=note}}
        define:
          done: .data.state == 'done'
        phases:
          - phase: observe
            steps: {steps}
        "
    ))
}

/// The blind intervals of `notes`. A busy machine may add some that no test asked for.
fn gaps(outcome: &Outcome) -> Vec<serde_json::Value> {
    let mut gaps = items(&outcome.result()["blind_intervals"]).to_vec();
    gaps.retain(|gap| gap["selection"] == "notes");
    gaps
}

#[test]
fn after_a_410_the_new_list_counts_once_and_its_times_are_approximate() {
    let stage = watching(
        "[{wait: count(notes) == 2, as: both-seen}, {wait: count(notes where done) == 1, as: finished},
              {record: {left: count(notes), timed: 'count(time_to(notes where done, done))'}}]",
    );
    let mut running = stage.reach("observe");
    let [first, second] =
        ["first", "second"].map(|name| stage.add_note(name, json!({"state": "new"})));
    running.wait_for("both-seen");
    stage.proxy.break_next_watch("/configmaps", Break::Stall);
    cluster().delete(&first);
    cluster().patch(&second, json!({"data": {"state": "done"}}));
    stage.proxy.break_next_watch("/configmaps", Break::Expire);
    let outcome = running.wait();
    let phase = outcome.exits(0).phase("observe");
    assert_eq!(
        (
            number(&phase["records"]["left"]),
            number(&phase["records"]["timed"])
        ),
        (1.0, 1.0)
    );
    assert_eq!(phase["milestones"][1]["approximate"], true);
    assert!(
        gaps(&outcome).iter().any(|gap| gap["events_lost"] == true),
        "{outcome}"
    );
}

#[test]
fn a_watch_resumes_from_every_kind_of_break_without_spinning() {
    let stage = watching("[{wait: count(notes) == 6}]");
    let running = stage.reach("observe");
    let watches = || {
        let requests = stage.proxy.requests().into_iter();
        requests
            .filter(|request| request.watch && request.path.contains("/configmaps"))
            .count()
    };
    let breaks = [
        (Break::Close, None),
        (Break::CutMidLine, None),
        (Break::Cut, Some(Fault::Cut)),
        (Break::Cut, Some(Fault::Status(503))),
        (Break::Cut, Some(Fault::Body(Break::Close))),
    ];
    for (index, (how, then)) in breaks.into_iter().enumerate() {
        let before = watches();
        if let Some(fault) = then {
            stage
                .proxy
                .inject(Rule::new(fault).path("/configmaps").watch(true).always());
        }
        stage.proxy.break_next_watch("/configmaps", how);
        stage.add_note(&format!("note-{index}"), json!({}));
        sleep(Duration::from_secs(1));
        assert!(
            watches() - before < 15,
            "it spins after {how:?} and {then:?}"
        );
        stage.proxy.heal();
        eventually("a sound watch", || {
            let requests = stage.proxy.requests();
            let last = requests
                .iter()
                .rfind(|request| request.watch && request.path.contains("/configmaps"));
            // After a long pause, the last request may still be the one that was broken.
            watches() > before && last.is_some_and(|request| request.fault.is_none())
        });
    }
    stage.add_note("last", json!({}));
    let outcome = running.wait();
    let blind = gaps(outcome.exits(0).says("blind"));
    assert!(
        blind.iter().map(|gap| number(&gap["seconds"])).sum::<f64>() >= 2.0,
        "{blind:?}"
    );
    assert!(blind.iter().all(|gap| gap["events_lost"] == false));
}

#[test]
fn a_stalled_watch_is_noticed_within_30_seconds() {
    let stage = watching("[{wait: count(notes) == 1, as: seen}]");
    let running = stage.reach("observe");
    stage.proxy.break_next_watch("/configmaps", Break::Stall);
    stage.add_note("unseen", json!({}));
    let outcome = running.wait();
    assert_eq!(
        outcome.exits(0).phase("observe")["milestones"][0]["approximate"],
        true
    );
    let longest = gaps(&outcome)
        .iter()
        .map(|gap| number(&gap["seconds"]))
        .reduce(f64::max);
    assert!(longest.unwrap() < 30.0, "{outcome}");
}

#[test]
fn a_passing_violation_behind_a_stalled_watch_fails_the_hold() {
    let stage = watching("[{hold: 5s, while: none(notes)}]");
    let running = stage.reach("observe");
    stage.proxy.break_next_watch("/configmaps", Break::Stall);
    cluster().delete(&stage.add_note("intruder", json!({})));
    running.wait().exits(1).says("was false").says("intruder");
}

#[test]
fn a_check_does_not_pass_on_what_a_stalled_watch_last_said() {
    let stage = watching("[{hold: 5s}, {check: none(notes)}]");
    let running = stage.reach("observe");
    stage.proxy.break_next_watch("/configmaps", Break::Stall);
    stage.add_note("intruder", json!({}));
    running.wait().exits(1).says("intruder");
}

#[test]
fn a_hold_whose_events_were_lost_does_not_pass() {
    let stage = watching("[{hold: 5s, while: none(notes)}]");
    let running = stage.reach("observe");
    stage.proxy.break_next_watch("/configmaps", Break::Stall);
    cluster().delete(&stage.add_note("intruder", json!({})));
    stage.proxy.break_next_watch("/configmaps", Break::Expire);
    let outcome = running.wait();
    outcome.exits(1).says("not watched throughout");
    assert!(
        gaps(&outcome).iter().any(|gap| gap["events_lost"] == true),
        "{outcome}"
    );
}
