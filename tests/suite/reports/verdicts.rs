//! The verdict of a report or a comparison, when runs are missing or form an A/B.

use std::fs;

use serde_json::json;

use super::browser::Page;
use crate::support::Case;

/// Adds a passed run to `folder` for each of these times.
fn with_runs(case: Case, folder: &str, seconds: &[f64]) -> Case {
    seconds.iter().enumerate().fold(case, |case, (index, seconds)| {
        let run = json!({
            "format": 1, "run_id": format!("{folder}{index}"), "scenario": "S", "status": "passed",
            "phases": [{"name": "up", "milestones": [{"name": "ready", "seconds": seconds}]}],
        });
        case.bytes(&format!("{folder}/{index}/results.json"), run.to_string())
    })
}

fn read(case: &Case, name: &str) -> String {
    fs::read_to_string(case.path(name)).unwrap()
}

#[test]
fn the_report_of_an_ab_has_the_comparisons_verdict() {
    for (b, verdict, element) in [
        (&[9.0; 6][..], "regressed", "<failure "),
        (&[9.0; 2], "inconclusive", "<error "),
        (&[1.0; 6], "passed", r#"name="comparison""#),
    ] {
        let case = with_runs(Case::empty(), "out/S-ab-1/a", &[1.0; 6]);
        let case = with_runs(case, "out/S-ab-1/b", b);
        let case = match verdict {
            "inconclusive" => with_runs(case, "out/S-ab-1/a", &[1.0, 1.0, 9.0]),
            _ => case,
        };
        for folder in ["out/S-ab-1", "out"] {
            case.perfdsl(&["report", folder, "--junit", "junit.xml"])
                .exits(0)
                .says(&format!("\n{verdict}  "));
            let page = read(&case, &format!("{folder}/report.html"));
            assert!(page.contains(&format!("<header class=\"verdict {verdict}\">")));
            assert!(read(&case, "junit.xml").contains(element));
        }
        case.perfdsl(&["report", "out/S-ab-1/a"])
            .exits(0)
            .lacks("alpha");
    }
}

#[test]
fn an_ab_is_judged_by_its_own_rules_and_does_not_pass_unfinished() {
    for (finished, min_effect, verdict) in [
        (true, 0.05, "regressed"),
        (true, 0.5, "passed"),
        (false, 0.5, "inconclusive"),
    ] {
        let rules = json!({"alpha": 0.05, "min_effect": min_effect, "max_hidden": 1, "looks": 1, "finished": finished});
        let case = Case::empty().bytes("ab.json", rules.to_string());
        let case = with_runs(with_runs(case, "a", &[1.0; 6]), "b", &[1.2; 6]);
        case.perfdsl(&["report", "."]).exits(0);
        assert!(read(&case, "report.html").contains(&format!("<title>{verdict}: S")));
    }
}

#[test]
fn a_truncated_run_is_named_and_keeps_the_others_from_passing() {
    let case = with_runs(with_runs(Case::empty(), "x", &[1.0; 6]), "y", &[1.0; 6]);
    case.perfdsl(&["compare", "x", "y"]).exits(0);
    let case = case.bytes("y/cut/results.json", r#"{"format": 1, "run_"#);
    let named = "`y/cut/results.json` is cut short";
    case.perfdsl(&["report", "y", "--junit", "junit.xml"])
        .exits(2)
        .says(named)
        .says("report: y/report.html");
    let selectors = ["header", ".caveats"];
    Page::open(&case.path("y/report.html"), "light", &selectors)
        .is_sound()
        .shows("header", "incomplete S 6 of 6 runs passed")
        .shows(".caveats", named);
    assert!(read(&case, "junit.xml").contains(&format!("<error message=\"{named}")));
    for sides in [["x", "y"], ["y", "x"]] {
        let outcome = case.perfdsl(&["compare", sides[0], sides[1]]);
        outcome.exits(4).says(named).says("6+6");
    }
}
