use serde_json::{Value, json};

use super::*;
use crate::report;
use crate::results::{Better, Gate, Status};

pub const RULES: Rules = Rules {
    alpha: 0.05,
    min_effect: 0.05,
    max_hidden: 1.0,
    looks: 1,
};
const FAST: [f64; 6] = [1.0, 1.1, 1.2, 1.3, 1.4, 1.5];
const SLOW: [f64; 6] = [4.0, 4.1, 4.2, 4.3, 4.4, 4.5];

fn run(phases: Value) -> Results {
    serde_json::from_value(json!({"scenario": "S", "status": "passed", "phases": phases})).unwrap()
}

fn phase(name: &str, round_of: Option<&str>, seconds: f64) -> Value {
    json!({"name": name, "round_of": round_of, "milestones": [{"name": "ready", "seconds": seconds}]})
}

pub fn timed(seconds: &[f64]) -> Vec<Results> {
    seconds
        .iter()
        .map(|seconds| run(json!([phase("up", None, *seconds)])))
        .collect()
}

fn recorded(values: Value, better: Better) -> Vec<Results> {
    let gate = Gate {
        figure: "x".into(),
        better,
        ..Gate::default()
    };
    let one = |value| Results {
        gates: vec![gate.clone()],
        ..run(json!([{"name": "up", "records": {"x": value}}]))
    };
    values.as_array().unwrap().iter().map(one).collect()
}

fn time_out(run: &mut Results) {
    (run.status, run.error) = (Status::Failed, Some("timed out".into()));
    run.phases.last_mut().unwrap().milestones.clear();
}

fn edited(mut runs: Vec<Results>, first: usize, edit: impl Fn(&mut Results)) -> Vec<Results> {
    runs[..first].iter_mut().for_each(edit);
    runs
}

pub fn side(label: &str, runs: Vec<Results>) -> Side {
    let named = |(index, run)| {
        let run_id = format!("{label}{index}");
        (PathBuf::from(&run_id), Results { run_id, ..run })
    };
    Side {
        label: label.into(),
        runs: runs.into_iter().enumerate().map(named).collect(),
        variant: None,
        gaps: vec![],
    }
}

fn of(a: Vec<Results>, b: Vec<Results>) -> Comparison {
    compare(&side("a", a), &side("b", b), RULES).unwrap()
}

#[track_caller]
fn ends(comparison: &Comparison, outcome: Outcome, saying: &str) {
    let text = console::strip_ansi_codes(&report::comparison::table(comparison)).into_owned();
    assert!(
        comparison.outcome == outcome && text.contains(saying),
        "{text}"
    );
}

#[test]
fn a_regression_is_significant_large_and_in_the_bad_direction() {
    let row = "ready       1.25s [1s, 1.5s]  4.25s [4s, 4.5s]  +240.0%  0.002  6+6  regressed";
    ends(&of(timed(&FAST), timed(&SLOW)), Outcome::Regressed, row);
    ends(&of(timed(&SLOW), timed(&FAST)), Outcome::Passed, "improved");
    ends(
        &of(timed(&FAST), timed(&FAST)),
        Outcome::Passed,
        "not significant",
    );
    ends(
        &of(timed(&[100.0; 6]), timed(&[104.0; 6])),
        Outcome::Passed,
        "small",
    );
    let rate = |values| recorded(json!(values), Better::Higher);
    ends(&of(rate(SLOW), rate(FAST)), Outcome::Regressed, "-70.6%");
    ends(&of(rate(FAST), rate(SLOW)), Outcome::Passed, "improved");
}

#[test]
fn a_baseline_of_zero_or_less_has_a_direction() {
    let all = |value: i32| recorded(json!(vec![value; 6]), Better::Lower);
    ends(&of(all(0), all(1)), Outcome::Regressed, "+∞");
    ends(&of(all(0), all(0)), Outcome::Passed, "0%");
    ends(&of(all(-10), all(-5)), Outcome::Regressed, "+50.0%");
}

#[test]
fn the_runs_needed_grow_with_the_gated_figures_and_suffice() {
    ends(
        &of(timed(&FAST[..3]), timed(&SLOW[..3])),
        Outcome::Inconclusive,
        "each side needs 4",
    );
    assert_eq!(
        [1, 2, 6, 7, 23, 24].map(|gated| RULES.runs_needed(gated)),
        [4, 5, 5, 6, 6, 7]
    );
    let with_two = |seconds: &[f64]| {
        let one = |seconds: &f64| {
            run(json!([
                phase("up", None, *seconds),
                phase("down", None, 1.0)
            ]))
        };
        seconds.iter().map(one).collect()
    };
    ends(
        &of(with_two(&FAST[..4]), with_two(&SLOW[..4])),
        Outcome::Inconclusive,
        "each side needs 5",
    );
    ends(
        &of(with_two(&FAST[..5]), with_two(&SLOW[..5])),
        Outcome::Regressed,
        "1 of 2",
    );
}

#[test]
fn a_timeout_is_the_worst_value_and_never_passes() {
    let failing = |runs| edited(timed(&FAST), runs, time_out);
    ends(
        &of(timed(&FAST), failing(6)),
        Outcome::Regressed,
        "never reached in 6 runs of B",
    );
    ends(
        &of(timed(&FAST), failing(1)),
        Outcome::Inconclusive,
        "B's run `b0` failed: timed out",
    );
    ends(
        &of(failing(6), failing(6)),
        Outcome::Inconclusive,
        "6 of B's 6 runs did not pass",
    );
    ends(
        &of(failing(1), timed(&FAST)),
        Outcome::Passed,
        "A's run `a0` failed",
    );
    // Ranked as slowest, A's timeouts would make these sides overlap.
    ends(
        &of(failing(2), timed(&SLOW)),
        Outcome::Inconclusive,
        "could hide a regression",
    );
}

#[test]
fn runs_that_were_not_carried_out_are_left_out_and_keep_b_from_passing() {
    for status in [Status::Running, Status::Interrupted, Status::Error] {
        let broken = |runs| edited(timed(&FAST), runs, |run| run.status = status);
        ends(&of(broken(1), timed(&FAST)), Outcome::Passed, "5+6");
        ends(
            &of(timed(&FAST), broken(1)),
            Outcome::Inconclusive,
            "left out",
        );
        ends(
            &of(broken(6), timed(&FAST)),
            Outcome::Inconclusive,
            "is in no run of A",
        );
    }
}

#[test]
fn a_gated_figure_that_is_absent_does_not_pass() {
    let without = || edited(timed(&FAST), 6, |run| run.phases[0].milestones.clear());
    ends(
        &of(timed(&FAST), without()),
        Outcome::Inconclusive,
        "is in no run of B",
    );
    ends(
        &of(without(), without()),
        Outcome::Inconclusive,
        "no figure is gated",
    );
    let lower = |values| recorded(values, Better::Lower);
    let gap = lower(json!([1, 1, 1, 1, 1, null]));
    ends(
        &of(lower(json!(FAST)), gap),
        Outcome::Inconclusive,
        "has no data in 1 run of B",
    );
    let gate = Gate {
        figure: "gone".into(),
        phase: None,
        better: Better::Lower,
        ..Gate::default()
    };
    let gated = edited(timed(&FAST), 6, |run| run.gates = vec![gate.clone()]);
    ends(
        &of(timed(&FAST), gated),
        Outcome::Inconclusive,
        "`gone` of `*` is in no run",
    );
}

#[test]
fn an_inexact_value_decides_only_what_its_whole_range_would() {
    let exact = |values| recorded(json!(values), Better::Lower);
    let above = |values| {
        edited(exact(values), 6, |run| {
            run.phases[0].lower_bounds.push("x".into())
        })
    };
    ends(
        &of(exact(FAST), above(SLOW)),
        Outcome::Regressed,
        "at least 4.25",
    );
    ends(
        &of(above(FAST), above(FAST)),
        Outcome::Inconclusive,
        "only a lower bound",
    );
    ends(
        &of(above(FAST), exact(SLOW)),
        Outcome::Inconclusive,
        "uncertain",
    );
    ends(&of(above(SLOW), exact(FAST)), Outcome::Passed, "improved");
    let late = |values: &[f64], runs| {
        edited(timed(values), runs, |run| {
            run.phases[0].milestones[0].approximate = true
        })
    };
    ends(
        &of(timed(&FAST), late(&SLOW, 6)),
        Outcome::Inconclusive,
        "approximate in 6 runs of B",
    );
    ends(
        &of(late(&SLOW, 6), timed(&SLOW)),
        Outcome::Inconclusive,
        "uncertain",
    );
    ends(
        &of(late(&FAST, 1), late(&FAST, 1)),
        Outcome::Passed,
        "about 1.25s",
    );
}

#[test]
fn rounds_are_one_figure_and_phases_that_only_look_alike_are_not() {
    let three = |round_of, last: [f64; 6]| {
        let one = |last| {
            run(json!([
                phase("n2-1", round_of, 1.0),
                phase("n2-2", round_of, 1.0),
                phase("n2-10", round_of, last)
            ]))
        };
        Vec::from(last.map(one))
    };
    let rounds = |last| three(Some("n2-1"), last);
    for a in [rounds(FAST), three(None, FAST)] {
        let comparison = of(a, rounds(SLOW));
        ends(&comparison, Outcome::Regressed, "\nn2-*\n");
        assert_eq!(comparison.gated, 1);
        assert_eq!(comparison.pairs[0].figures[0].samples[1].values[0], 2.0);
    }
    ends(
        &of(three(None, FAST), three(None, SLOW)),
        Outcome::Regressed,
        "1 of 3",
    );
    // The rounds before the timeout were as fast as ever.
    ends(
        &of(rounds(FAST), edited(rounds(FAST), 6, time_out)),
        Outcome::Regressed,
        "never",
    );
}

#[test]
fn variants_are_paired_and_never_pooled() {
    let variants = |all: &[(&str, [f64; 6])]| {
        let one = |(name, values): &(&str, [f64; 6])| {
            edited(timed(values), 6, |run| run.variant = Some(name.to_string()))
        };
        all.iter().flat_map(one).collect::<Vec<_>>()
    };
    let a = variants(&[("x", FAST), ("y", SLOW), ("z", FAST)]);
    let comparison = of(a.clone(), variants(&[("y", FAST), ("x", SLOW)]));
    ends(&comparison, Outcome::Regressed, "only A has `S / z`");
    assert_eq!(comparison.gated, 2);
    let fewer = variants(&[("x", FAST), ("y", SLOW)]);
    for (a, b) in [(&a, &fewer), (&fewer, &a)] {
        let comparison = of(a.clone(), b.clone());
        ends(&comparison, Outcome::Inconclusive, "has `S / z`");
        assert!(!comparison.needs_runs);
        let [a, b] = [("a", a), ("b", b)].map(|(label, runs)| Side {
            variant: Some("x".into()),
            ..side(label, runs.clone())
        });
        ends(&compare(&a, &b, RULES).unwrap(), Outcome::Passed, "S / x");
    }

    let matrix = variants(&[
        ("n=1,p=a", FAST),
        ("n=1,p=b", FAST),
        ("n=10,p=a", FAST),
        ("n=10,p=b", SLOW),
    ]);
    let between = |a: &str, b: &str| {
        let [a, b] = [a, b].map(|name| Side {
            variant: Some(name.into()),
            ..side("dir", matrix.clone())
        });
        compare(&a, &b, RULES)
    };
    ends(
        &between("p=a", "p=b").unwrap(),
        Outcome::Regressed,
        "S / n=10,p=a against n=10,p=b",
    );
    ends(
        &between("n=1,p=a", "n=1,p=b").unwrap(),
        Outcome::Passed,
        "in 1 gated figure",
    );
    assert!(matches!(
        between("p=a", "p=c"),
        Err(Error::NoVariant { .. })
    ));
    assert!(matches!(between("p=a", "n=1"), Err(Error::Shared(_))));
    assert!(matches!(
        compare(&side("a", a), &side("b", timed(&FAST)), RULES),
        Err(Error::NoPair(..))
    ));
    let [a, b] = ["a", "b"].map(|label| side(label, timed(&[1.0; 201])));
    assert!(matches!(compare(&a, &b, RULES), Err(Error::TooMany(..))));
}

#[test]
fn settings_may_differ_between_sides_but_not_within_one() {
    let sized = |runs| {
        edited(timed(&FAST), runs, |run| {
            _ = run.params.insert("size".into(), 5.into())
        })
    };
    ends(
        &of(timed(&FAST), sized(6)),
        Outcome::Passed,
        "parameter `size`: unset in A, 5 in B",
    );
    ends(
        &of(sized(3), sized(6)),
        Outcome::Inconclusive,
        "A's runs differ among themselves",
    );
}

#[test]
fn names_stay_text_in_every_format() {
    let name = "=1+1,\"a\" | <b>``@all\n```\u{1b}[2J";
    let named = |values: &[f64]| {
        edited(timed(values), 6, |run| {
            run.phases[0].name = name.into();
            run.params.insert(name.into(), values[0].into());
        })
    };
    let comparison = of(named(&SLOW), named(&FAST));
    let cleaned = "=1+1,\"a\" | <b>``@all ```\\u{1b}[2J";
    ends(&comparison, Outcome::Passed, cleaned);
    let markdown = report::comparison::markdown(&comparison);
    let escaped = r#"=1+1,"a" \| \<b\>\`\`@all \`\`\`\\u{1b}\[2J"#;
    let cell = format!("\n| {escaped} | ready |");
    let remark = format!("\n- parameter \\`{escaped}\\`: 4.0 in A");
    assert!(
        markdown.contains(&cell) && markdown.contains(&remark),
        "{markdown}"
    );
    let csv = report::comparison::csv(&comparison);
    let row = csv::Reader::from_reader(csv.as_bytes())
        .into_records()
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(row[3], format!("'{name}"));
    assert!(row[15].parse::<f64>().unwrap() < 0.0);
}

#[test]
fn a_stray_run_does_not_clear_a_slow_side() {
    let a = [0.98, 1.0, 1.01, 1.02, 1.03, 1.05];
    for factor in [1.4, 1.8, 10.0] {
        let mut b = a.map(|seconds| seconds * factor);
        b[0] = 0.97;
        let comparison = of(timed(&a), timed(&b));
        ends(
            &comparison,
            Outcome::Inconclusive,
            "worse in many runs of B",
        );
        assert!(comparison.needs_runs);
        let worse = |a: &[f64], b: &[f64]| {
            ends(
                &of(timed(a), timed(b)),
                Outcome::Inconclusive,
                "looks worse",
            )
        };
        worse(&a[..4], &b[..4]);
        worse(&a, &[&a[..3], &b[3..]].concat());
        worse(&[&a[..5], &[20.0]].concat(), &b);
    }
    let two = [1.0, 1.0, 1.0, 1.0, 10.0, 10.0];
    let words = "hide a slowdown of 884.8%, and `--max-hidden` is 100%";
    ends(&of(timed(&a), timed(&two)), Outcome::Inconclusive, words);
    let rate = |values: [f64; 6]| recorded(json!(values.map(f64::recip)), Better::Higher);
    ends(&of(rate(a), rate(two)), Outcome::Inconclusive, "too noisy");
}

#[test]
fn a_pass_says_what_it_could_hide() {
    let scattered = [0.9, 1.0, 1.1, 1.8, 1.9, 2.0];
    let worse = of(timed(&FAST), timed(&scattered));
    ends(&worse, Outcome::Passed, "`ready` of `up` looks worse");
    ends(
        &worse,
        Outcome::Passed,
        "could hide a slowdown of up to 56%",
    );
    ends(
        &worse,
        Outcome::Passed,
        "not significant, at most 56% slower",
    );
    assert_eq!(of(timed(&scattered), timed(&FAST)).pairs[0].notes, [""; 0]);
    let strict = Rules {
        max_hidden: 0.5,
        ..RULES
    };
    let strict = compare(
        &side("a", timed(&FAST)),
        &side("b", timed(&scattered)),
        strict,
    );
    ends(&strict.unwrap(), Outcome::Inconclusive, "too noisy");
}

#[test]
fn every_round_of_one_phase_counts() {
    let rounds = |slow: f64| {
        let mut runs = recorded(json!(FAST), Better::Lower);
        for run in &mut runs {
            run.phases = vec![serde_json::from_value(phase("up", None, slow)).unwrap()];
            let milestones = &mut run.phases[0].milestones;
            milestones.resize(10, milestones[0].clone());
            milestones[9].seconds = 1.0;
            for value in [[slow; 9].as_slice(), &[1.0]].concat() {
                run.record("x", value.into(), false);
            }
        }
        runs
    };
    let comparison = of(rounds(1.0), rounds(50.0));
    ends(&comparison, Outcome::Regressed, "2 of 2");
    ends(&comparison, Outcome::Regressed, "+4410.0%");
}

#[test]
fn the_slowest_pod_of_a_cycle_is_that_of_any_round() {
    let round = |name, max| json!({"name": name, "round_of": "c1", "pod_latency": {"ready": {"count": 1, "max": max}}});
    let runs = || vec![run(json!([round("c1", 0.3), round("c2", 0.768)]))];
    let comparison = of(runs(), runs());
    let mut figures = comparison.pairs[0].figures.iter();
    let max = figures.find(|of| of.name == "pods ready max").unwrap();
    assert_eq!(max.samples[0].values, [0.768]);
}
