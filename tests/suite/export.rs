//! `export`, and its Go benchmark format as the real benchstat reads it.

use std::path::Path;

use serde_json::{Value as Json, json};

use crate::support::{Case, Running};

const BENCHSTAT: &str = "golang.org/x/perf/cmd/benchstat@v0.0.0-20250813145418-2f7363a06fe1";

fn run(index: u32, commit: &str, seconds: f64) -> Json {
    json!({
        "format": 1, "scenario": "roll out", "variant": "size=10,fast", "status": "passed",
        "run_id": format!("run-{index}"), "started": format!("2026-03-01T00:{index:02}:00Z"),
        "labels": {"commit": commit}, "params": {"size": 10},
        "series": {"memory": {"unit": "bytes"}},
        "phases": [{
            "name": "scale/up", "seconds": 9, "records": {"memory": 1024},
            "milestones": [{"name": "step-1", "seconds": seconds}],
        }],
    })
}

fn stored(runs: impl IntoIterator<Item = Json>) -> Case {
    runs.into_iter().fold(Case::empty(), |case, run| {
        let file = format!("results/{}/results.json", run["run_id"].as_str().unwrap());
        case.bytes(&file, run.to_string())
    })
}

/// One sound run, and one with each flaw.
fn flawed() -> Vec<Json> {
    let mut runs = Vec::from_iter((0..4).map(|index| run(index, "new", 100.0)));
    runs[0]["labels"] = json!({"commit": "=1+1,\"\nBenchmarkX 1 1 ns/op", "Team": "a"});
    runs[1]["phases"][0]["lower_bounds"] = json!(["memory"]);
    runs[1]["phases"][0]["milestones"][0]["approximate"] = json!(true);
    runs[2]["phases"][0]["records"]["memory"] = Json::Null;
    runs[2]["status"] = json!("failed");
    runs[3]["phases"][0]["milestones"] = json!([]);
    runs[3]["status"] = json!("failed");
    runs[3]["error"] = json!("timed out");
    runs
}

#[test]
fn only_an_exact_number_of_a_passed_run_is_a_value() {
    let case = stored(flawed());
    let lines = case.perfdsl(&["export", "--format", "jsonl"]);
    lines.exits(0).says("8 of 12 figures are inexact");
    let rows = lines
        .stdout
        .lines()
        .map(|line| line.parse::<Json>().unwrap());
    let rows = Vec::from_iter(rows.filter(|row| row["figure"] != "phase time"));
    let keys = ["quality", "value", "observed", "unit"];
    let seen = Vec::from_iter(rows.iter().map(|row| keys.map(|key| &row[key])));
    let expected = json!([
        ["exact", 100.0, 100.0, "seconds"],
        ["exact", 1024.0, 1024.0, "bytes"],
        ["approximate", null, 100.0, "seconds"],
        ["lower_bound", null, 1024.0, "bytes"],
        ["not_passed", null, 100.0, "seconds"],
        ["no_data", null, null, "bytes"],
        ["never_reached", null, null, "seconds"],
        ["not_passed", null, 1024.0, "bytes"],
    ]);
    assert_eq!(json!(seen), expected);
    assert_eq!(rows[2]["labels"], json!({"commit": "new"}));

    let table = case.perfdsl(&["export", "results"]);
    let mut reader = csv::Reader::from_reader(table.exits(0).stdout.as_bytes());
    let header = reader.headers().unwrap().clone();
    let records: Vec<_> = reader.records().map(Result::unwrap).collect();
    let cell = |row: usize, name| &records[row][header.iter().position(|of| of == name).unwrap()];
    assert_eq!(records.len(), 12);
    assert_eq!(cell(0, "label.commit"), "'=1+1,\"\nBenchmarkX 1 1 ns/op");
    assert_eq!([cell(0, "value"), cell(0, "param.size")], ["100.0", "10"]);
    assert_eq!([cell(5, "value"), cell(5, "quality")], ["", "lower_bound"]);

    let case = case.bytes("results/cut/results.json", "{");
    let outcome = case.perfdsl(&["export"]);
    outcome
        .exits(2)
        .says("left out of the export")
        .says("run-3");
}

#[test]
fn benchstat_compares_the_labels_and_keeps_flawed_values_apart() {
    let seconds = |index: u32| if index < 16 { 2.0 } else { 3.0 } + f64::from(index % 3) / 100.0;
    let commit = |index| if index < 16 { "old" } else { "new" };
    let sound = (10..22).map(|index| run(index, commit(index), seconds(index)));
    let case = stored(flawed().into_iter().chain(sound));
    let exported = case.perfdsl(&["export", "--format", "gobench"]);
    let case = case.bytes("bench.txt", &exported.exits(0).stdout);

    let installed = Path::new(env!("CARGO_TARGET_TMPDIR")).join("benchstat");
    if !installed.exists() {
        let mut go = case.command("go");
        go.env("GOBIN", env!("CARGO_TARGET_TMPDIR"));
        go.env("CGO_ENABLED", "0").args(["install", BENCHSTAT]);
        Running::start(&mut go, case.clone()).wait().exits(0);
    }
    let mut benchstat = case.command(installed);
    benchstat.args(["-col", "commit@(old new)", "-format", "csv", "bench.txt"]);
    let outcome = Running::start(&mut benchstat, case).wait();
    outcome
        .exits(0)
        .lacks("bench.txt:")
        .lacks("team")
        .says("B/op");
    let name = "Roll+out/size=10/variant=fast/phase=scale%2Fup/figure=step";
    outcome
        .says(&format!("{name}%2D1,2.01,0%,3.01,0%,+49.75%,p=0.002 n=6\n"))
        .says(&format!("{name}%2D1/quality=approximate,,,100"))
        .says("figure=memory/quality=lower_bound,,,1024");
}
