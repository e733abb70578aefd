//! Reports of stored results.

use std::fs;

use serde_json::{Value as Json, json};

use super::browser::Page;
use crate::support::{Case, repository};

fn report(results: &Json, selectors: &[&str]) -> (Page, u64) {
    let case = Case::empty().bytes("run/results.json", results.to_string());
    // The second time, it replaces its own page.
    for _ in 0..2 {
        case.perfdsl(&["report", "run"])
            .exits(0)
            .says("report: run/report.html");
    }
    let file = case.path("run/report.html");
    (
        Page::open(&file, "light", selectors),
        file.metadata().unwrap().len(),
    )
}

#[test]
fn results_of_the_first_release_give_a_report_that_says_what_it_lacks() {
    let stored = fs::read(repository("tests/cases/results-0.1.0.json")).unwrap();
    let stored: Json = serde_json::from_slice(&stored).unwrap();
    let (page, _) = report(&stored, &[".note", ".timeline p", ".pods"]);
    page.is_sound()
        .shows(".note", "no counts of pods or nodes")
        .shows(".note", "no distribution")
        .shows(".pods", "ready")
        .shows(".timeline p", stored["phases"][0]["name"].as_str().unwrap());
}

#[test]
fn a_thousand_phases_and_series_fold_and_keep_the_failure_and_the_doubts() {
    let phase = |round: u32| {
        json!({
            "name": format!("up-c{round}"), "seconds": 0.9,
            "started": format!("2026-01-01T00:{:02}:{:02}Z", round / 60, round % 60),
            "milestones": [{"name": "ready", "seconds": 0.5, "approximate": round == 7}],
            "records": {"slowest": 2.5}, "lower_bounds": ["slowest"],
            "checks": [{"expression": "a < 2", "passed": round != 871, "actual": "a = 3"}],
        })
    };
    let series = |index: u32| {
        let points = (0..50).map(|tick| (tick * 20, index + tick));
        json!({
            "source": "app", "name": format!("m{}", index.saturating_sub(900)), "kind": "gauge",
            "labels": {"shard": index.to_string()}, "stride": 4, "points": Vec::from_iter(points),
        })
    };
    let results = json!({
        "format": 1, "run_id": "r", "scenario": "Soak", "status": "failed",
        "started": "2026-01-01T00:00:00Z", "seconds": 1000,
        "phases": Vec::from_iter((0..1000).map(phase)),
        "sampled": Vec::from_iter((0..1000).map(series)),
        "blind_intervals": [{"selection": "pods", "started": "2026-01-01T00:00:07Z", "seconds": 3, "cause": "cut"}],
    });
    let selectors = [
        ".failure",
        ".caveats",
        ".phase",
        ".note",
        "figcaption",
        ".timeline .inexact",
        ".timeline .blind",
    ];
    let (page, bytes) = report(&results, &selectors);
    page.is_sound()
        .shows(".failure", "first in up-c871; 1 of 1000 failed")
        .shows(".caveats", "pods: 3s from 00:00:07Z: cut")
        .shows(".failure", "saw a = 3")
        .shows(".phase", "about 500ms")
        .shows(".phase", "above 2.5")
        .shows("figcaption", "app.m0 shard=900 900 to 949")
        .shows("figcaption", "893 series")
        .shows(".note", "One sample in 4")
        .shows(".note", "40 more");
    let counts = [".phase", ".timeline .inexact", ".timeline .blind"]
        .map(|selector| page.all(selector).len());
    assert_eq!(counts, [1, 1, 1]);
    assert!(bytes < 3_000_000, "{bytes}");
}

#[test]
fn a_folder_without_runs_is_refused() {
    let case = Case::empty();
    case.perfdsl(&["report", "."]).exits(2).says("holds no run");
    assert!(!case.path("report.html").exists());
}
