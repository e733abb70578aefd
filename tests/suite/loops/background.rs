//! `background`

use super::{with_phases, with_steps};

#[test]
fn background_steps_run_beside_the_others_and_stop_with_the_phase() {
    let outcome = with_phases(
        r#"
          - phase: busy
            steps:
              - background:
                  - {apply: note.yaml, count: 100000, rate: 20/s, with: {name: "n{{ index }}"}}
                  - wait: count(notes) > 100000
                  - {hold: 10h, while: count(notes) < 100000}
              - wait: count(notes) >= 5
          - phase: quiet
            steps:
              - hold: 1s
              - record: {made: count(notes)}
              - {hold: 500ms, while: count(notes) == made}"#,
    )
    .run();
    outcome.says("the phase ended before `wait count(notes) > 100000` did");
    let load = &outcome.exits(0).phase("busy")["loads"][0];
    assert!(load["requests"].as_u64().unwrap() >= 5, "{load}");
}

#[test]
fn a_failure_in_the_background_fails_the_phase() {
    // The second phase ends with the very write that breaks the hold.
    for rest in ["hold: 10m", "steps: []"] {
        let steps = format!(
            "[background: [{{hold: 1h, while: none(notes)}}], {{apply: note.yaml, with: {{name: intruder}}}}, {rest}]"
        );
        let outcome = with_steps(&steps).run();
        outcome
            .exits(1)
            .says("`none(notes)` was false")
            .says("intruder");
    }
}

#[test]
fn a_failure_is_not_lost_while_the_background_looks_for_its_cause() {
    // An object that is not ready is inspected, which takes requests that the phase must wait for.
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: stuck}, \
               spec: {nodeSelector: {no: such-node}, containers: [{name: idle, image: idle}]}}";
    let steps = format!("[background: [{{hold: 1h, while: none(pods)}}], apply: {pod}]");
    with_steps(&steps)
        .run()
        .exits(1)
        .says("`none(pods)` was false");
}

#[test]
fn a_check_that_has_started_in_the_background_is_judged() {
    let outcome = with_steps("[background: [check: count(notes) == 77]]").run();
    outcome.exits(1).says("count(notes) = 0");
}

#[test]
fn a_loop_that_never_waits_lets_the_other_steps_run() {
    let steps = "[background: [{repeat: 50m, as: n, steps: [record: {turn: n}]}], hold: 200ms]";
    with_steps(steps).run().exits(0);
}
