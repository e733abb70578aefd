use std::fs;

use super::by_group;
use crate::leaks::{assert_check, case};
use crate::support::{Case, cluster};

#[test]
fn objects_in_known_states_give_exact_figures_in_every_report() {
    let case = case(include_str!("../../cases/figures/objects.yaml"))
        .file("groups.j2", include_str!("../../cases/figures/groups.j2"));
    let outcome = case.run();
    let (result, work) = (outcome.exits(1).result(), outcome.phase("work"));
    for (record, values) in [
        ("objects", ["large=2", "old=3", "small=2"]),
        ("starts", ["large=3", "old=2", "small=3"]),
        ("timed", ["large=2", "old=1", "small=3"]),
        ("peak", ["large=2", "old=0.3", "small=0.3"]),
        ("fewest", ["large=0", "old=2", "small=0"]),
    ] {
        assert_eq!(by_group(&work, record), values, "{record}");
    }
    let value = |name: &str| work["records"].get(name).expect(name).as_f64();
    for (name, expected) in [
        ("all_starts", Some(8.0)),
        ("large_starts", Some(3.0)),
        ("removed", Some(2.0)),
        ("replaced", Some(2.0)),
        ("most_used", Some(2.6)),
        ("now_used", Some(2.2)),
        ("longest_life", None),
        ("never_reported", None),
        (r#"run_time{class="large"}"#, None),
    ] {
        assert_eq!(value(name), expected, "{name}");
    }
    for name in ["shortest_life", r#"run_time{class="old"}"#] {
        assert!(value(name) >= Some(1.0), "{name}");
    }
    assert!(value("replacement").is_some() && value("share_running") < Some(1.0));
    for (name, passed, words) in [
        ("readmitted", true, "3 groups passed"),
        (
            "own-limit",
            false,
            r#"2 of 3 groups failed: {class="large"}, {class="old"}"#,
        ),
        (
            "zero-is-data",
            false,
            r#"1 of 3 groups failed: {class="large"}"#,
        ),
        (
            "never-done",
            false,
            r#"1 of 3 groups failed: {class="large"}"#,
        ),
        ("misspelt", false, "nothing that this reads has `klass`"),
        ("no-limit", false, r#"1 of 3 groups failed: {class="old"}"#),
        ("rounds", true, "4 groups passed"),
    ] {
        assert_check(&result, name, passed, words);
    }
    outcome
        .says("never `done`: large-1")
        .says("class  objects  starts");

    // The mean is the area under the saved line, which goes on a little past the reading.
    let lines = work["over_time"].as_array().unwrap().iter();
    let mut lines = lines.filter(|line| line["expression"] == "used");
    let used = lines
        .find(|line| line["group"].as_object().unwrap().is_empty())
        .unwrap();
    let mut points: Vec<(f64, f64)> = serde_json::from_value(used["points"].clone()).unwrap();
    let mean_until = |points: &[(f64, f64)]| {
        let area: f64 = points
            .windows(2)
            .map(|two| two[0].1 * (two[1].0 - two[0].0))
            .sum();
        area / points[points.len() - 1].0
    };
    let least = mean_until(&points);
    points.push((used["end"].as_f64().unwrap(), 0.0));
    let mean = value("mean_used").unwrap();
    assert!(
        mean > least - 0.02 && mean < mean_until(&points) + 0.02,
        "{mean}: {points:?}"
    );

    let paced = &outcome.phase("paced")["records"];
    let [rate, sampled, seconds] =
        ["rate", "sampled", "seconds"].map(|name| paced[name].as_f64().unwrap());
    assert!(
        sampled < 40.0 && (rate - sampled / seconds).abs() < 1e-9 && paced["none_went"].is_null(),
        "{paced}"
    );

    let folder = &outcome.folders()[0];
    let read = |path| fs::read_to_string(path).unwrap();
    assert_eq!(
        read(case.path("groups.txt")).trim(),
        "large=3 old=2 small=3"
    );
    let (junit, page) = (
        read(folder.join("junit.xml")),
        read(folder.join("report.html")),
    );
    assert!(junit.contains("work: check own-limit {class=&quot;old&quot;}"));
    assert!(junit.contains(r#"name="records.starts{class=&quot;large&quot;}" value="3""#));
    assert!(page.contains("used by class") && page.contains("<th>class</th><th>objects</th>"));

    let mut other = result.clone();
    other["run_id"] = "other".into();
    let case = case.bytes("other/results.json", other.to_string());
    let compared = case.perfdsl(&["compare", "results", "other", "--format", "json"]);
    let compared: serde_json::Value = serde_json::from_str(&compared.stdout).unwrap();
    assert_eq!(
        compared["gated"], 4,
        "each class of `latest`, and one of `objects`"
    );
}

#[test]
fn a_rolling_update_times_old_pods_and_new() {
    let case = Case::shipped("workloads/rolling_update.yaml").on_cluster();
    let case = case
        .args(["--namespace", &cluster().namespace()])
        .set("replicas", 4);
    let case = case.set("max_surge", 1).set("max_unavailable", 0);
    let outcome = case
        .set("startup_limit", "1h")
        .set("termination_limit", "1h")
        .run();
    let records = &outcome.exits(0).phase("roll")["records"];
    assert_eq!([&records["terminated"], &records["fewest_ready"]], [4, 4]);
    assert!(records["most_pods"].as_u64() >= Some(5) && records["termination_p99"].is_number());
}

#[test]
fn a_time_from_going_ends_with_the_successor_and_not_with_the_last_state() {
    let scenario = r#"
        name: Replaced
        objects: {notes: {kind: ConfigMap, labels: role=note}}
        phases:
          - phase: replace
            steps:
              - apply: &note {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {role: note}}, data: {state: up}}
              - delete: notes
              - wait: none(notes)
              - hold: 500ms
              - apply: *note
              - check: min(time_between(notes, gone, .data.state == "up")) >= 500ms
    "#;
    Case::new(scenario)
        .on_cluster()
        .run()
        .exits(0)
        .says("1 of 1 checks");
}
