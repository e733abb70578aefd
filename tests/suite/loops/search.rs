//! `search`

use serde_json::{Value as Json, json};

use super::{series, stored, validate, with_phases, with_steps};
use crate::support::{Case, Outcome};

fn tried(outcome: &Outcome) -> Vec<(f64, Json)> {
    let result = outcome.result();
    let trials = result["searches"][0]["trials"].as_array().unwrap().iter();
    trials
        .map(|trial| (trial["value"].as_f64().unwrap(), trial["finding"].clone()))
        .collect()
}

#[test]
fn a_search_finds_the_largest_value_and_removes_what_each_trial_made() {
    let outcome = with_phases(
        r#"
          - phase: before
            steps: [{apply: note.yaml, with: {name: stays}}]
          - search: {from: 2, to: 60, within: 1}
            as: n
            save: most
            phases:
              - phase: at-{{ n }}
                steps:
                  - check: count(notes) == 1
                  - {apply: note.yaml, count: n, with: {name: "n{{ index }}"}}
                  - {wait: count(notes) <= 19, timeout: 2s}
                  - check: count(notes) <= 14
          - phase: after
            steps: [check: most == 13 and count(notes) == 1]"#,
    )
    .run();
    outcome
        .exits(0)
        .says("search: most = 13")
        .says("1 of 1 checks");
    let trials = tried(&outcome);
    assert_eq!(trials[0], (2.0, json!("passed")));
    assert!(
        trials
            .iter()
            .all(|(n, finding)| (*n <= 13.0) == (finding == "passed")),
        "{trials:?}"
    );
    assert_eq!(outcome.phase("at-13 #2")["trial"], true);
    assert_eq!(outcome.phase("most")["records"], json!({"most": 13}));
    assert!(!stored(&outcome, "junit.xml").contains("<failure"));
}

#[test]
fn the_ends_of_a_search_give_a_lower_bound_or_no_data() {
    let outcome = with_steps(
        "[{search: {from: 1, to: 8}, as: n, save: all, steps: [check: n > 0]},
          {search: {from: 1, to: 8}, as: n, save: nothing, steps: [check: n < 1]},
          {check: all >= 8}, {warn: all < 100}, {warn: nothing >= 0}]",
    )
    .run();
    let phase = outcome.exits(0).says("all is at least 8").phase("p");
    assert_eq!(phase["lower_bounds"], json!(["all"]));
    assert_eq!(series(&outcome, "nothing"), json!([null]));
    assert_eq!(
        [1, 2].map(|index| phase["checks"][index]["passed"] == true),
        [false; 2]
    );
}

#[test]
fn a_trial_that_was_not_sent_at_its_rate_sets_no_limit() {
    let outcome = with_steps(
        r#"[{search: {from: 1, to: 2}, as: n, save: most, steps: [
              {apply: note.yaml, count: 'if(n == 1, 1, 20)', rate: 1000000/s, concurrency: 1, with: {name: "n{{ index }}"}},
              {check: n == 1}]}]"#,
    )
    .run();
    outcome
        .exits(0)
        .says("says nothing about the cluster")
        .says("most is at least 1");
    let findings: Vec<_> = tried(&outcome).into_iter().map(|trial| trial.1).collect();
    assert_eq!(findings, ["passed", "not_sent", "not_sent", "passed"]);
}

#[test]
fn a_search_is_refused_where_its_trials_could_not_be_told_apart() {
    let search = |step| format!("{{search: {{from: 1, to: 8}}, as: n, steps: [{step}]}}");
    let timed = search("check: 'max(time_to(notes, ready)) < 1s'");
    validate(with_steps(&format!("[{timed}]")))
        .exits(2)
        .says("put the `search` among `phases`");
    let beside = format!("[parallel: [{}, hold: 1s]]", search("hold: 0s"));
    with_steps(&beside)
        .run()
        .exits(3)
        .says("cannot run beside other steps");
}

#[test]
fn the_scheduler_capacity_benchmark_finds_a_throttled_schedulers_limit() {
    let case = Case::shipped("capacity/scheduler.yaml")
        .set("scheduler_qps", 2)
        .set("sandbox_nodes", 2);
    // The two ends are far from the limit whatever the machine's speed.
    let case = case
        .set("lowest", 1)
        .set("highest", 4)
        .set("within", "100%");
    let outcome = case.set("trial", "3s").set("limit", "2s").run();
    let trials = tried(outcome.exits(0));
    assert_eq!(
        trials[..2],
        [(1.0, json!("passed")), (4.0, json!("failed"))]
    );
    assert!(stored(&outcome, "report.html").contains("pods scheduled p99 against pods_a_second"));
}

#[test]
fn a_trial_does_not_see_the_records_of_another() {
    let outcome = with_steps(
        "[{search: {from: 1, to: 64, within: 1}, as: n, save: most,
           steps: [record: {cost: n}, check: max(cost) <= 11]}, check: most == 11]",
    );
    outcome.run().exits(0);
}
