//! `compare`, `gates`, and A/B runs.

mod causes;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value as Json, json};

use crate::leaks::{ok, serve};
use crate::support::{Case, Outcome};

/// Its figures are parameters, so that no verdict depends on the machine's speed.
const SCENARIO: &str = r#"
    name: Costs
    params: {cost: 10, ok: true}
    gates:
      - {figure: spent, phase: size-1000}
      - {figure: done, better: neither}
    phases:
      - each: [10, 1000]
        as: size
        phases:
          - phase: size-{{ size }}
            steps:
              - record: {spent: "if(size == 10, 1, cost)"}
      - repeat: 3
        as: round
        phases:
          - phase: warm-{{ round }}
            when: round > 1
            steps: [{check: ok}]
          - each: [a, b]
            as: item
            phases:
              - phase: "{{ item }}-{{ round }}"
                steps: [{wait: elapsed >= 0, as: done}]
"#;

fn compare(case: &Case, arguments: &[&str]) -> Outcome {
    case.perfdsl(&[&["compare"], arguments].concat())
}

fn side_folders(outcome: &Outcome) -> [&str; 2] {
    ["A: ", "B: "].map(|label| {
        outcome
            .stdout
            .lines()
            .find_map(|line| line.strip_prefix(label))
            .unwrap()
    })
}

#[test]
fn an_ab_alternates_finds_the_difference_and_is_stored_apart() {
    let case = Case::new(SCENARIO)
        .on_cluster()
        .args(["--namespace", "default", "--runs", "4"]);
    let worse = case.clone().args(["--vs-set", "cost=20"]).run();
    worse
        .exits(1)
        .says("parameter `cost`: 10 in A, 20 in B")
        .says("B is worse in 1 of 1 gated figure")
        .lacks("too few");
    let results = worse.results();
    let costs: Vec<_> = results.iter().map(|run| &run["params"]["cost"]).collect();
    assert_eq!(json!(costs), json!([10, 20, 10, 20, 10, 20, 10, 20]));
    let phases = results[0]["phases"].as_array().unwrap().iter();
    let firsts: Vec<_> = phases.map(|phase| &phase["round_of"]).collect();
    assert_eq!(
        json!(firsts),
        json!([
            null, null, "a-1", "b-1", "warm-2", "a-1", "b-1", "warm-2", "a-1", "b-1"
        ])
    );

    let equal = case.clone().args(["--vs-set", "cost=10"]).run();
    equal.exits(0).says("4+4").says("no regression found");

    fs::remove_file(case.path("scenario.yaml")).unwrap();
    let [a, b] = side_folders(&worse);
    assert!(
        worse
            .stdout
            .ends_with(&compare(&case, &[a, b]).exits(1).stdout)
    );
    compare(&case, &[b, a]).exits(0).says("improved");
    compare(&case, &[a, b, "--min-effect", "150%"])
        .exits(0)
        .says("small");
    compare(&case, &[a, b, "--alpha", "0.01"])
        .exits(4)
        .says("each side needs 5");
    compare(&case, &[a, b, "--format", "markdown"])
        .exits(1)
        .says("| size-1000 | spent | 10 | 20 | +100.0% |");
    compare(&case, &[a, b, "--format", "csv"])
        .exits(1)
        .says("Costs,,,size-1000,spent,,lower,10,,,4,20,,,4,1,");
    let stored: Json =
        serde_json::from_str(&compare(&case, &[a, b, "--format", "json"]).stdout).unwrap();
    assert_eq!(stored["outcome"], "regressed");
    compare(&case, &["results", b])
        .exits(2)
        .says("is on both sides");
    compare(&case, &[a, "gone"])
        .exits(2)
        .says("cannot read `gone`");
    compare(&case, &[a, b, "--min-effect", "0.1"])
        .exits(2)
        .says("expected a percentage");
}

#[test]
fn an_ab_adds_runs_only_while_it_cannot_decide() {
    // Side B's first three runs are as cheap as A's.
    let scenario = r#"
        name: Warm
        params: {cost: 10, url: ""}
        metrics: {app: {url: "{{ url }}"}}
        gates: [{figure: spent}]
        phases:
          - phase: only
            steps:
              - exec: [sh, -c, "echo >> turns"]
              - scrape: app
              - record: {spent: "if(last(app.turn) <= 6, 10, cost)"}
    "#;
    let case = Case::new(scenario).on_cluster();
    let turns = case.path("turns");
    let url = serve(move |_| {
        ok(format!(
            "turn {}\n",
            fs::read(&turns).unwrap_or_default().len()
        ))
    });
    let case = case.set("url", url);
    let case = case.args(["--namespace", "default", "--max-runs", "12", "--runs", "6"]);
    let worse = case.clone().args(["--vs-set", "cost=50"]).run();
    worse
        .exits(1)
        .says("6 runs a side cannot decide; going on to 12")
        .says("12+12")
        .says("(alpha 0.05 over 2 looks,");
    let [a, b] = side_folders(&worse);
    let again = compare(&case, &[a, b, "--looks", "2"]);
    assert!(worse.stdout.ends_with(&again.exits(1).stdout));
    let equal = case.args(["--vs-set", "cost=10"]).run();
    equal.exits(0).says("6+6").lacks("going on");
}

#[test]
fn a_record_counts_in_each_round_of_its_own_phase() {
    let scenario = r#"
        name: Rounds
        params: {cost: 1}
        gates: [{figure: spent, phase: first}]
        phases:
          - phase: first
            steps:
              - repeat: 5
                as: round
                steps: [{record: {spent: "if(round in [1, 5], 1, cost)"}}]
          - phase: second
            steps: [{record: {spent: 1}}]
    "#;
    let case = Case::new(scenario).on_cluster();
    let case = case.args([
        "--namespace",
        "default",
        "--runs",
        "4",
        "--vs-set",
        "cost=11",
    ]);
    case.run().exits(1).says("+600.0%");
}

#[test]
fn two_variants_of_one_folder_are_compared() {
    let scenario = format!("{SCENARIO}    variants: {{cheap: {{}}, dear: {{cost: 30}}}}");
    let case = Case::new(&scenario)
        .on_cluster()
        .args(["--namespace", "default", "--runs", "4"]);
    case.run().exits(0);
    let against = |name| {
        compare(
            &case,
            &["results", "--variant", "cheap", "--vs-variant", name],
        )
    };
    against("dear").exits(1).says("Costs / cheap against dear");
    compare(&case, &["results", "results", "--scenario", "Cost"])
        .exits(2)
        .says("no run of scenario `Cost`");
    against("deer").exits(2).says("it has `cheap`, `dear`");
}

#[test]
fn both_sides_are_checked_before_anything_starts() {
    for (arguments, error) in [
        (&["--vs-set", "cots=1"][..], "did you mean `cost`?"),
        (&["--vs-set", "cost=much"], "on side B"),
        (&["--vs-addon", "etcd=./gone"], "no program at `./gone`"),
        (&["--vs-set", "cost=1", "--keep"], "what the other has left"),
        (&["--alpha", "0.1"], "--vs-set"),
        (&["--max-runs", "9"], "--vs-set"),
        (
            &["--vs-set", "cost=1", "--runs", "6", "--max-runs", "5"],
            "fewer than `--runs 6`",
        ),
        (&["--vs-set", "cost=1", "--max-runs", "201"], "limit of 200"),
    ] {
        let case = Case::new(SCENARIO).args(arguments);
        case.run().exits(2).says(error);
        assert!(!case.path("results").exists());
    }
    let on_cluster = Case::new(SCENARIO)
        .on_cluster()
        .args(["--vs-addon", "etcd=v3.6.0"]);
    on_cluster
        .run()
        .exits(2)
        .says("`--vs-addon` is for the sandbox");
}

#[test]
fn two_binaries_are_told_apart_and_too_few_runs_are_said_first() {
    let scenario = format!("{SCENARIO}    sandbox: {{nodes: 0, addons: [idle.yaml]}}");
    let mut case =
        Case::new(&scenario).file("idle.yaml", "name: idle\nprogram: {supply: a script}");
    for name in ["old", "new"] {
        case = case.file(name, &format!("#!/bin/sh\n# {name}\nexec sleep 600\n"));
        fs::set_permissions(case.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let outcome = case
        .args(["--addon", "idle=./old", "--vs-addon", "idle=./new"])
        .run();
    outcome
        .exits(4)
        .says("version `idle.sha256`: ")
        .says("inconclusive");
    let [warning, first_run] =
        ["pass `--runs 4`", "side A"].map(|text| outcome.stderr.find(text).unwrap());
    assert!(warning < first_run);
    let sum = outcome
        .case
        .command("sha256sum")
        .arg("new")
        .output()
        .unwrap()
        .stdout;
    assert_eq!(
        outcome.results()[1]["versions"]["idle.sha256"],
        *String::from_utf8_lossy(&sum[..64])
    );
}

#[test]
fn validate_checks_gates() {
    let with = |gate: &str| {
        Case::new(&SCENARIO.replace("{figure: done, better: neither}", gate)).validate()
    };
    for gate in [
        "{figure: pods ready p99}",
        "{figure: phase time, phase: size-*}",
        "{figure: done, phase: a-2}",
        "{figure: done, phase: x, when: not ok}",
    ] {
        with(gate).exits(0);
    }
    for (gate, error) in [
        ("{figure: spend}", "did you mean `spent`?"),
        ("{figure: pods ready p98}", "did you mean `pods ready p9"),
        ("{figure: done, better: hihger}", "did you mean `higher`?"),
        (
            "{figure: done, phase: size-10}",
            "no phase named `size-10` yields `done`",
        ),
        ("{phase: size-10}", "`figure` is missing"),
    ] {
        with(gate).exits(2).says(error);
    }
    let text = SCENARIO.replace("if(size == 10, 1, cost)", "text(cost)");
    Case::new(&text)
        .validate()
        .exits(2)
        .says("only a number or a duration");
}
