use serde_json::json;

use super::*;
use crate::compare::tests::{RULES, side, timed};
use crate::report;
use crate::results::Gate;

/// Levels of so many runs each, with a ripple of 2% that has no trend.
fn levels(levels: &[(usize, f64)]) -> Vec<Results> {
    let values = levels.iter().flat_map(|(runs, value)| vec![*value; *runs]);
    let ripple = |(index, value): (usize, f64)| value * (1.0 + 0.02 * (index as f64 * 2.4).sin());
    timed(&Vec::from_iter(values.enumerate().map(ripple)))
}

fn time_out(run: &mut Results) {
    (run.status, run.error) = (Status::Failed, Some("timed out".into()));
    run.phases[0].milestones.clear();
}

/// Gives where its steps are.
#[track_caller]
fn ends(runs: Vec<Results>, outcome: Outcome, saying: &str) -> Vec<usize> {
    let history = history(&side("run", runs), RULES, &["image".into()]);
    let text = report::history::terminal(&history);
    let text = console::strip_ansi_codes(&text);
    let is_right = history.outcome == outcome && text.contains(saying);
    assert!(is_right, "{text}");
    let figures = history.benchmarks[0].figures.iter();
    let steps = figures.flat_map(|figure| &figure.steps);
    steps.map(|step| step.after).collect()
}

#[test]
fn the_latest_level_is_held_against_the_best_before_it() {
    let step = levels(&[(20, 1.0), (10, 2.0)]);
    assert_eq!(ends(step, Outcome::Regressed, "latest 10 runs"), [20]);
    let faster = levels(&[(20, 2.0), (10, 1.0)]);
    assert_eq!(ends(faster, Outcome::Passed, "better from 2"), [20]);
    let mended = levels(&[(20, 1.0), (5, 2.0), (5, 1.0)]);
    assert_eq!(ends(mended, Outcome::Passed, "worse from 1"), [20, 25]);
    let half_mended = levels(&[(10, 1.0), (10, 2.0), (10, 1.5)]);
    assert_eq!(ends(half_mended, Outcome::Regressed, "+49"), [10, 20]);
    let gain_lost = levels(&[(10, 2.0), (10, 1.0), (10, 2.0)]);
    assert_eq!(ends(gain_lost, Outcome::Regressed, "+100"), [10, 20]);
    let small = levels(&[(15, 1.0), (15, 1.04)]);
    assert!(ends(small, Outcome::Passed, "no regression").is_empty());
}

#[test]
fn a_change_in_the_last_runs_is_undecided_until_it_is_a_level() {
    for runs in [1, 2] {
        let late = levels(&[(28, 1.0), (runs, 1.5)]);
        ends(late, Outcome::Inconclusive, "more runs will tell");
    }
    let three = levels(&[(27, 1.0), (3, 1.5)]);
    assert_eq!(ends(three, Outcome::Regressed, "latest 3 runs"), [27]);
    let outlier = levels(&[(27, 1.0), (1, 9.0), (2, 1.0)]);
    assert!(ends(outlier, Outcome::Passed, "no regression").is_empty());
    let just_mended = levels(&[(18, 1.0), (10, 2.0), (2, 1.0)]);
    ends(just_mended, Outcome::Regressed, "mended in the latest 2");
    let few = levels(&[(4, 1.0), (4, 9.0)]);
    ends(few, Outcome::Inconclusive, "it takes 10 to find a step");
}

#[test]
fn a_slow_drift_is_a_regression_for_which_no_run_is_blamed() {
    let drift = Vec::from_iter((0..30).map(|run| (1, 1.0 + f64::from(run) / 100.0)));
    ends(levels(&drift), Outcome::Regressed, "a slow drift");
}

#[test]
fn exact_counts_and_figures_of_which_more_is_better_have_steps() {
    let recorded = |before: i32, after: i32, better| {
        let run = |index| {
            let mut run = timed(&[1.0]).remove(0);
            run.record("x", json!(if index < 12 { before } else { after }), false);
            run.gates = vec![Gate {
                figure: "x".into(),
                better,
                ..Gate::default()
            }];
            run
        };
        Vec::from_iter((0..20).map(run))
    };
    let rise = recorded(0, 3, Better::Lower);
    assert_eq!(ends(rise, Outcome::Regressed, "from 0 to 3 (+∞)"), [12]);
    let fall = recorded(80, 40, Better::Higher);
    ends(fall, Outcome::Regressed, "worse from 80 to 40 (-50.0%)");
    let rise = recorded(40, 80, Better::Higher);
    ends(rise, Outcome::Passed, "better from 40 to 80 (+100.0%)");
}

#[test]
fn what_was_not_shown_does_not_pass() {
    let edited = |which: std::ops::Range<usize>, edit: fn(&mut Results)| {
        let mut runs = levels(&[(20, 1.0)]);
        runs[which].iter_mut().for_each(edit);
        runs
    };
    let undecided = |runs, saying| ends(runs, Outcome::Inconclusive, saying);
    ends(edited(5..6, time_out), Outcome::Passed, "run5 failed");
    undecided(edited(19..20, time_out), "`run19`, did not pass");
    undecided(edited(16..18, time_out), "2 of the latest 6 runs did not");
    let timeouts = edited(16..20, time_out);
    assert_eq!(ends(timeouts, Outcome::Regressed, "never reached"), [16]);
    let broken = |run: &mut Results| run.status = Status::Error;
    undecided(edited(19..20, broken), "ended in an error");
    undecided(edited(0..20, broken), "no figure is gated");
    let gone = |run: &mut Results| run.phases[0].milestones.clear();
    undecided(edited(19..20, gone), "has no data in the latest run");
    ends(edited(0..8, gone), Outcome::Passed, "latest 12 runs");
    let late = |run: &mut Results| run.phases[0].milestones[0].approximate = true;
    undecided(edited(0..10, late), "10 earlier runs");

    let mut bounded = levels(&[(20, 1.0)]);
    for (index, run) in bounded.iter_mut().enumerate() {
        run.record("p99", json!(10), index == 19);
        run.gates = vec![Gate {
            figure: "p99".into(),
            ..Gate::default()
        }];
    }
    undecided(bounded, "is only a lower bound in the latest run");
}

#[test]
fn a_changed_parameter_is_named_at_a_step_and_is_a_doubt_elsewhere() {
    let with = |mut runs: Vec<Results>, name: &str| {
        for (index, run) in runs.iter_mut().enumerate() {
            run.params.insert(name.into(), json!(index / 10));
            run.labels.insert("commit".into(), format!("c{index}"));
            run.versions.insert("operator".into(), index.to_string());
        }
        runs
    };
    let step = with(levels(&[(10, 1.0), (10, 2.0)]), "pods");
    ends(
        step.clone(),
        Outcome::Regressed,
        "`pods` changed from 0 to 1",
    );
    ends(step, Outcome::Regressed, "run10  commit=c10");
    let flat = |name| with(levels(&[(20, 1.0)]), name);
    ends(flat("pods"), Outcome::Inconclusive, "`--varying pods`");
    ends(flat("image"), Outcome::Passed, "no regression");
}
