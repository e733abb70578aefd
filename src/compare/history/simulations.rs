//! How often a history errs, on seeded runs. `docs/measurements.md` gives the shares that these print.

use fastrand::Rng;

use super::*;
use crate::compare::simulations::{Noise, bimodal, normal, outliers, skewed};
use crate::compare::tests::{RULES, side, timed};

const RUNS: usize = 30;

fn five_percent(random: &mut Rng) -> f64 {
    1.0 + 0.05 * normal(random)
}

struct Shares {
    regressed: f64,
    passed: f64,
    /// With any step at all.
    stepped: f64,
    /// With just one step, within a run of the true one.
    placed: f64,
}

/// `shape` gives the first figure's factor in a run, for a step at a place from 5 to 25.
fn simulate(name: &str, noise: Noise, figures: usize, shape: fn(usize, usize) -> f64) -> Shares {
    let trials = if figures == 1 { 400 } else { 200 };
    let mut random = Rng::with_seed(7);
    let mut side = side("run", timed(&[0.0; RUNS]));
    for (_, run) in &mut side.runs {
        let milestones = &mut run.phases[0].milestones;
        milestones.resize(figures, milestones[0].clone());
        (milestones.iter_mut().enumerate()).for_each(|(index, of)| of.name = index.to_string());
    }
    let mut counts = [0; 4];
    for _ in 0..trials {
        let at = random.usize(5..=25);
        for (index, (_, run)) in side.runs.iter_mut().enumerate() {
            let milestones = &mut run.phases[0].milestones;
            (milestones.iter_mut()).for_each(|of| of.seconds = noise(&mut random));
            milestones[0].seconds *= shape(index, at);
        }
        let history = history(&side, RULES, &[]);
        let figures = &history.benchmarks[0].figures;
        let found = [
            history.outcome == Outcome::Regressed,
            history.outcome == Outcome::Passed,
            figures.iter().any(|figure| !figure.steps.is_empty()),
            matches!(&figures[0].steps[..], [only] if only.after.abs_diff(at) <= 1),
        ];
        (counts.iter_mut().zip(found)).for_each(|(count, is)| *count += usize::from(is));
    }
    let shares = counts.map(|count| count as f64 / f64::from(trials));
    let [regressed, passed, stepped, placed] = shares;
    let shown = [passed, 1.0 - passed - regressed, regressed, stepped, placed];
    let shown = shown.map(|share| format!("{:.1}%", 100.0 * share.abs()));
    println!("| {name} | {figures} | {} |", shown.join(" | "));
    Shares {
        regressed,
        passed,
        stepped,
        placed,
    }
}

fn step(factor: f64, has_begun: bool) -> f64 {
    if has_begun { factor } else { 1.0 }
}

#[test]
fn a_step_of_15_percent_is_placed_within_a_run_nine_times_in_ten() {
    let shape = |run, at| step(1.15, run >= at);
    let alone = simulate("15% step", five_percent, 1, shape);
    assert!(alone.placed >= 0.9 && alone.regressed >= 0.95);
    let among_five = simulate("15% step", five_percent, 5, shape);
    assert!(among_five.placed >= 0.9 && among_five.passed <= 0.05);
    let with_outliers = simulate("15% step, outliers", outliers, 1, shape);
    assert!(with_outliers.placed >= 0.75 && with_outliers.regressed >= 0.85);
}

#[test]
fn at_most_5_percent_of_flat_histories_raise_an_alarm() {
    let noises: [(&str, Noise); 4] = [
        ("flat", five_percent),
        ("flat, outliers", outliers),
        ("flat, skewed", skewed),
        ("flat, bimodal", bimodal),
    ];
    for (name, noise) in noises {
        for figures in [1, 5] {
            let shares = simulate(name, noise, figures, |_, _| 1.0);
            assert!(shares.regressed <= 0.05 && shares.stepped <= 0.05);
            assert!(name != "flat" || shares.passed >= 0.95);
        }
    }
}

#[test]
fn late_steps_and_drift_seldom_pass_and_a_mended_step_does() {
    let last_two = |run, _| step(1.3, run >= RUNS - 2);
    assert!(simulate("30% in the last 2", five_percent, 1, last_two).passed <= 0.05);
    let last = |run, _| step(1.5, run == RUNS - 1);
    assert!(simulate("50% in the last", five_percent, 1, last).passed <= 0.05);
    let drift = |run, _| 1.0 + run as f64 / 100.0;
    assert!(simulate("1% a run", five_percent, 1, drift).regressed >= 0.9);
    let mended = |run, _| step(1.3, (10..20).contains(&run));
    let mended = simulate("30% for 10 runs", five_percent, 1, mended);
    assert!(mended.passed >= 0.85 && mended.regressed <= 0.05 && mended.stepped >= 0.95);
}
