//! JUnit XML: a suite for each run, with a case for its verdict, each milestone, each check and each
//! group of a check.

use std::collections::HashMap;
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::Overall;
use super::figures::{plain, why};
use super::lines::status_word;
use super::side_by_side::labels;
use super::summary::blind_interval;
use crate::compare::scaling::Sweep;
use crate::compare::{Comparison, Outcome};
use crate::results::{Check, GroupVerdict, Milestone, Phase, Results, Status};
use crate::text::clean;

pub fn junit(runs: &[Results], overall: &Overall) -> String {
    let mut report = Report::new("perfdsl");
    for (results, label) in runs.iter().zip(labels(runs)) {
        report.add_test_suite(match results.variant {
            Some(_) => suite(results, &format!("{} / {label}", clean(&results.scenario))),
            None => suite(results, &label),
        });
    }
    let mut cases: Vec<_> = overall.comparisons.iter().map(compared).collect();
    cases.extend(overall.sweeps.iter().filter_map(swept));
    if !overall.gaps.is_empty() {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(clean(&overall.gaps.join("; ")));
        cases.push(TestCase::new("all runs", status));
    }
    if !cases.is_empty() {
        report.add_test_suite(suite_of("perfdsl", cases));
    }
    report.to_string().expect("writing to memory succeeds")
}

/// Cases of one name are numbered, since a reader that keeps only the last would lose a failure.
fn suite_of(name: &str, cases: Vec<TestCase>) -> TestSuite {
    let (mut suite, mut seen) = (TestSuite::new(name), HashMap::<String, usize>::new());
    for mut case in cases {
        let times = seen.entry(case.name.to_string()).or_default();
        *times += 1;
        if *times > 1 {
            case.name = format!("{} #{times}", case.name.as_str()).into();
        }
        case.set_classname(name);
        suite.add_test_case(case);
    }
    suite
}

fn judged(outcome: Outcome) -> TestCaseStatus {
    match outcome {
        Outcome::Passed => TestCaseStatus::success(),
        Outcome::Regressed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Outcome::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
    }
}

/// `None` if no gate bounds an exponent.
fn swept(sweep: &Sweep) -> Option<TestCase> {
    let outcome = sweep.outcome?;
    let reasons = sweep.verdicts().filter(|(own, _)| *own == outcome);
    let reasons = Vec::from_iter(reasons.map(|(_, reason)| reason));
    let mut status = judged(outcome);
    status
        .set_type(super::scaling::word(outcome))
        .set_message(clean(&reasons.join("; ")));
    let name = clean(&format!("growth of {}", sweep.title));
    Some(TestCase::new(name, status))
}

fn compared(comparison: &Comparison) -> TestCase {
    let mut status = judged(comparison.outcome);
    let (word, sentence) = comparison.headline();
    status
        .set_type(word)
        .set_message(sentence)
        .set_description(super::comparison::table(comparison));
    TestCase::new("comparison", status)
}

fn suite(results: &Results, name: &str) -> TestSuite {
    let mut cases = vec![verdict(results)];
    for phase in &results.phases {
        cases.extend(phase.milestones.iter().map(|one| milestone(phase, one)));
        for one in &phase.checks {
            cases.push(check(phase, one));
            cases.extend(
                one.groups
                    .iter()
                    .map(|verdict| check(phase, &of_group(one, verdict))),
            );
        }
    }
    let mut suite = suite_of(name, cases);
    suite.time = time(results.seconds);
    suite.timestamp = results.started.0.to_string().parse().ok();
    suite.add_property(("run_id", clean(&results.run_id).as_str()));
    for (name, value) in &results.params {
        let name = format!("params.{}", clean(name));
        suite.add_property((name.as_str(), plain(value, "null").as_str()));
    }
    for (name, series) in &results.series {
        let last = series.values.last().map(|value| plain(value, "no data"));
        let is_bound = series
            .lower_bounds
            .last()
            .is_some_and(|at| at + 1 == series.values.len());
        let value = format!(
            "{}{}",
            if is_bound { "above " } else { "" },
            last.unwrap_or_default()
        );
        suite.add_property((format!("records.{}", clean(name)).as_str(), value.as_str()));
    }
    let blind = results.blind_intervals.iter().map(blind_interval);
    let caveats: Vec<_> = results.warnings.iter().cloned().chain(blind).collect();
    if !caveats.is_empty() {
        suite.set_system_err(lines(&caveats));
    }
    suite
}

/// Whatever else a run lists, this case passes only if the run did.
fn verdict(results: &Results) -> TestCase {
    let mut status = match results.status {
        Status::Passed => TestCaseStatus::success(),
        Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let stuck = results
        .phases
        .iter()
        .filter(|phase| phase.cut_short && !phase.trial);
    let stuck = stuck.flat_map(|phase| &phase.stuck);
    let stuck = stuck.map(|of| format!("{} of the {}: {}", of.count, of.selection, of.why));
    let details = results.error.iter().chain(&results.leftovers).cloned();
    status
        .set_type(status_word(results.status))
        .set_message(why(results))
        .set_description(lines(&Vec::from_iter(details.chain(stuck))));
    let mut case = TestCase::new("verdict", status);
    case.time = time(results.seconds);
    case
}

fn milestone(phase: &Phase, milestone: &Milestone) -> TestCase {
    let name = clean(&format!("{}: wait {}", phase.name, milestone.name));
    let mut case = TestCase::new(name, TestCaseStatus::success());
    case.time = time(milestone.seconds);
    if milestone.approximate {
        case.set_system_out("approximate: the true time is earlier");
    }
    case
}

/// The check as if it had only this group.
fn of_group(check: &Check, verdict: &GroupVerdict) -> Check {
    let rule = check.name.as_ref().unwrap_or(&check.expression);
    Check {
        expression: check.expression.clone(),
        name: Some(format!("{rule} {}", verdict.group)),
        passed: verdict.passed,
        warn: check.warn,
        actual: verdict.actual.clone(),
        loop_values: check.loop_values.clone(),
        ..Check::default()
    }
}

fn check(phase: &Phase, check: &Check) -> TestCase {
    let verb = if check.warn { "warn" } else { "check" };
    let rule = check.name.as_ref().unwrap_or(&check.expression);
    let name = clean(&format!("{}: {verb} {rule}", phase.name));
    let mut case = TestCase::new(name, TestCaseStatus::success());
    let message = clean(&format!(
        "expected {}, saw {}",
        check.expression,
        check.seen()
    ));
    if check.fails() {
        case.status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        case.status
            .set_message(message)
            .set_description(lines(&check.details));
    } else if check.passed {
        case.set_system_out(clean(&check.actual));
    } else {
        case.set_system_err(format!("warning: {message}"));
    }
    case
}

fn time(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}

fn lines(texts: &[String]) -> String {
    let lines = texts.iter().flat_map(|text| text.lines());
    lines.map(clean).collect::<Vec<_>>().join("\n")
}
