use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::compare::simulations::normal;
use crate::report;
use crate::results::Status;

const SIZES: [f64; 4] = [25.0, 50.0, 100.0, 200.0];

/// So many runs of each size, in which the record `cost` is bounded.
fn swept(sizes: &[f64], runs: usize, bound: f64, mut cost: impl FnMut(f64) -> f64) -> Vec<Results> {
    let run = |(index, size): (usize, &f64)| {
        let run = json!({
            "scenario": "S", "variant": format!("n={size}"), "params": {"n": size},
            "run_id": index.to_string(), "status": "passed",
            "gates": [{"figure": "cost", "better": "lower", "max_exponent": bound, "over": "n"}],
            "phases": [{"name": "up", "records": {"cost": cost(*size)}}],
        });
        serde_json::from_value(run).unwrap()
    };
    sizes.repeat(runs).iter().enumerate().map(run).collect()
}

#[track_caller]
fn ends(runs: &[Results], expected: Outcome, saying: &str) {
    let sweeps = sweeps(runs);
    let text = report::scaling::terminal(&sweeps);
    let text = console::strip_ansi_codes(&text);
    let is_right = outcome(&sweeps) == Some(expected) && text.contains(saying);
    assert!(is_right, "{text}");
}

#[test]
fn exact_counts_are_decided_by_one_run_of_four_sizes() {
    let once = |bound, cost: fn(f64) -> f64| swept(&SIZES, 1, bound, cost);
    let linear = "1.00 [1.00, 1.00], within the bound of 1";
    ends(&once(1.0, |n| 3.0 * n), Outcome::Passed, linear);
    ends(&once(1.0, |n| 500.0 + n), Outcome::Passed, linear);
    let sorting = swept(&SIZES, 2, 1.5, |n| n * n.ln());
    ends(&sorting, Outcome::Passed, "within");
    ends(&once(1.5, |_| 7.0), Outcome::Passed, "0.00");
    ends(&once(0.5, |n| 100.0 / n), Outcome::Passed, "-1.00");
    ends(&once(1.5, |n| n * (n + 1.0)), Outcome::Regressed, "above");
    let hidden = once(1.5, |n| 100_000.0 + n * n);
    ends(&hidden, Outcome::Regressed, "exponent 2.00 [2.00, 2.00]");
    let three = swept(&SIZES[..3], 1, 1.5, |n| n);
    ends(&three, Outcome::Inconclusive, "too few runs");
}

#[test]
fn many_small_sizes_do_not_outvote_the_large_ones() {
    let sizes = [1.0, 2.0, 5.0, 10.0, 50.0, 500.0, 1000.0, 2000.0, 4000.0];
    let runs = swept(&sizes, 2, 1.5, |n| n + n * n / 200.0);
    ends(&runs, Outcome::Regressed, "above the bound");
}

#[test]
fn what_was_not_shown_does_not_pass() {
    let edited = |cost: fn(f64) -> f64, edit: fn(&mut Results)| {
        let mut runs = swept(&[10.0, 20.0, 40.0, 80.0, 160.0], 1, 1.5, cost);
        edit(&mut runs[4]);
        runs
    };
    let undecided = |edit, saying| ends(&edited(|n| n, edit), Outcome::Inconclusive, saying);
    let bounded = |run: &mut Results| run.phases[0].lower_bounds.push("cost".into());
    undecided(bounded, "is only a lower bound at n=160");
    ends(
        &edited(|n| n * n, bounded),
        Outcome::Regressed,
        "some sizes",
    );
    undecided(|run| run.phases[0].records.clear(), "has no data at n=160");
    undecided(|run| run.status = Status::Error, "has no data at n=160");
    undecided(|run| run.phases[0].records["cost"] = json!(0), "above zero");
    undecided(|run| run.gates[0].figure = "other".into(), "`other` of `*`");
    undecided(
        |run| _ = run.versions.insert("operator".into(), "v2".into()),
        "left out 4 runs",
    );
}

#[test]
fn an_earlier_build_does_not_average_away_the_latest() {
    let mut runs = swept(&SIZES, 9, 1.5, |n| n);
    for mut run in swept(&SIZES, 1, 1.5, |n| n * n) {
        run.run_id.push_str("-new");
        run.labels.insert("commit".into(), "new".into());
        runs.push(run);
    }
    ends(&runs, Outcome::Regressed, "left out 36 runs");
}

#[test]
fn each_other_part_of_a_variant_has_its_own_sweep() {
    let mut runs = Vec::new();
    for (policy, power) in [("a", 1), ("b", 2)] {
        for mut run in swept(&SIZES, 1, 1.5, |n| n.powi(power)) {
            run.variant = run.variant.map(|size| format!("B: {size},policy={policy}"));
            runs.push(run);
        }
    }
    let sweeps = sweeps(&runs);
    let found = sweeps.iter().map(|of| (&*of.title, of.outcome.unwrap()));
    let expected = [
        ("S / B: n=*,policy=a", Outcome::Passed),
        ("S / B: n=*,policy=b", Outcome::Regressed),
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

/// The shares that pass and that fail, with three runs of each size and 5% noise.
fn simulate(name: &str, bound: f64, cost: fn(f64) -> f64) -> (f64, f64) {
    const TRIALS: usize = 200;
    let mut random = Rng::with_seed(7);
    let mut runs = swept(&SIZES, 3, bound, cost);
    let trial = |_| {
        for (run, size) in runs.iter_mut().zip(SIZES.repeat(3)) {
            let noise = (0.05 * normal(&mut random)).exp();
            run.phases[0].records["cost"] = json!(cost(size) * noise);
        }
        outcome(&sweeps(&runs)).unwrap()
    };
    let outcomes: Vec<_> = (0..TRIALS).map(trial).collect();
    let share = |of| outcomes.iter().filter(|is| **is == of).count() as f64 / TRIALS as f64;
    let shares = [Outcome::Passed, Outcome::Inconclusive, Outcome::Regressed].map(share);
    let shown = shares.map(|share| format!("{:.1}%", 100.0 * share));
    println!("| {name} | {bound} | {} |", shown.join(" | "));
    (shares[0], shares[2])
}

/// `docs/measurements.md` gives the shares that this prints.
#[test]
fn in_simulations_a_linear_figure_passes_and_an_overhead_hides_no_quadratic() {
    assert!(simulate("n", 1.5, |n| n).0 >= 0.95);
    assert!(simulate("50 + n", 1.5, |n| 50.0 + n).0 >= 0.9);
    assert!(simulate("constant", 0.5, |_| 1.0).0 >= 0.9);
    assert!(simulate("n²", 1.5, |n| n * n).1 >= 0.95);
    assert!(simulate("5,000 + n²", 1.5, |n| 5e3 + n * n).1 >= 0.9);
    assert!(simulate("40,000 + n²", 1.5, |n| 4e4 + n * n).0 <= 0.025);
    assert!(simulate("400,000 + n²", 1.5, |n| 4e5 + n * n).0 <= 0.025);
    let (passed, failed) = simulate("at the bound", 1.5, |n| 200.0 + n.powf(1.5));
    assert!(passed <= 0.06 && failed <= 0.06);
}
