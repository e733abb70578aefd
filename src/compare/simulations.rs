//! How often a comparison errs, on seeded runs. `docs/measurements.md` gives the shares that these print.

use fastrand::Rng;

use super::tests::{RULES, side, timed};
use super::*;

const TRIALS: usize = 1000;

/// Draws one run's value of one figure.
pub type Noise = fn(&mut Rng) -> f64;

fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

pub fn normal(random: &mut Rng) -> f64 {
    (2.0 * exponential(random)).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

fn steady(random: &mut Rng) -> f64 {
    1.0 + exponential(random) / 20.0
}

/// Log-normal, with a σ of 25%: as wide as `scale_out`'s runs.
fn wide(random: &mut Rng) -> f64 {
    (0.25 * normal(random)).exp()
}

/// `scale_out`'s runs take about 2.8 s or about 4.5 s.
pub fn bimodal(random: &mut Rng) -> f64 {
    0.4 * random.f64() + if random.bool() { 2.6 } else { 4.3 }
}

pub fn outliers(random: &mut Rng) -> f64 {
    steady(random) * if random.f64() < 0.05 { 10.0 } else { 1.0 }
}

pub fn skewed(random: &mut Rng) -> f64 {
    1.0 + exponential(random)
}

fn tied(random: &mut Rng) -> f64 {
    skewed(random).round()
}

struct Simulation {
    name: &'static str,
    noise: Noise,
    /// `--runs` and `--max-runs`.
    runs: (usize, usize),
    figures: usize,
    /// Of B's first figure.
    factor: f64,
}

macro_rules! simulation {
    ($noise:ident, $runs:expr, $figures:expr, $factor:expr) => {
        Simulation {
            name: stringify!($noise),
            noise: $noise,
            runs: $runs,
            figures: $figures,
            factor: $factor,
        }
    };
}

impl Simulation {
    /// The shares that pass, and that regress.
    fn shares(self) -> (f64, f64) {
        let looks = RULES.schedule(self.runs.0, self.runs.1, self.figures);
        let rules = Rules {
            looks: looks.len(),
            ..RULES
        };
        let (mut random, blank) = (Rng::with_seed(7), timed(&[0.0]).remove(0));
        let mut run = |factor: f64| {
            let mut run = blank.clone();
            let milestones = &mut run.phases[0].milestones;
            milestones.resize(self.figures, milestones[0].clone());
            for (index, milestone) in milestones.iter_mut().enumerate() {
                milestone.name = index.to_string();
                milestone.seconds =
                    (self.noise)(&mut random) * if index == 0 { factor } else { 1.0 };
            }
            run
        };
        let trial = |_| {
            let (mut a, mut b) = (Vec::new(), Vec::new());
            let mut comparisons = looks.iter().map(|&runs| {
                a.resize_with(runs, || run(1.0));
                b.resize_with(runs, || run(self.factor));
                compare(&side("a", a.clone()), &side("b", b.clone()), rules).unwrap()
            });
            let decided = comparisons.find(|comparison| !comparison.needs_runs);
            decided.map_or(Outcome::Inconclusive, |comparison| comparison.outcome)
        };
        let outcomes: Vec<_> = (0..TRIALS).map(trial).collect();
        let share = |of| outcomes.iter().filter(|is| **is == of).count() as f64 / TRIALS as f64;
        let shares = [Outcome::Passed, Outcome::Inconclusive, Outcome::Regressed].map(share);
        let Simulation {
            name,
            figures,
            factor,
            ..
        } = self;
        let shown = shares.map(|share| format!("{:.1}%", 100.0 * share));
        println!(
            "| {name} | {looks:?} | {figures} | {factor} | {} |",
            shown.join(" | ")
        );
        (shares[0], shares[2])
    }
}

#[test]
fn equal_sides_pass_nine_times_in_ten_and_seldom_regress() {
    let shares = [
        simulation!(steady, (6, 6), 1, 1.0),
        simulation!(steady, (6, 6), 10, 1.0),
        simulation!(wide, (6, 6), 1, 1.0),
        simulation!(bimodal, (6, 6), 1, 1.0),
        simulation!(outliers, (6, 6), 1, 1.0),
    ]
    .map(Simulation::shares);
    let is_right = |(passed, regressed): &(f64, f64)| *passed >= 0.9 && *regressed <= 0.05;
    assert!(shares.iter().all(is_right), "{shares:?}");
}

#[test]
fn very_noisy_sides_raise_no_more_false_alarms() {
    let shares = [
        simulation!(wide, (6, 6), 10, 1.0),
        simulation!(skewed, (6, 6), 1, 1.0),
        simulation!(tied, (6, 6), 1, 1.0),
    ]
    .map(Simulation::shares);
    assert!(shares.iter().all(|of| of.1 <= 0.05), "{shares:?}");
}

#[test]
fn a_true_difference_seldom_passes() {
    let shares = [
        simulation!(steady, (6, 6), 1, 1.2),
        simulation!(steady, (6, 6), 10, 1.2),
        simulation!(wide, (6, 6), 1, 2.0),
        simulation!(bimodal, (6, 6), 1, 2.0),
        simulation!(outliers, (6, 6), 1, 1.5),
    ]
    .map(Simulation::shares);
    assert!(shares.iter().all(|of| of.0 <= 0.1), "{shares:?}");
    assert!(shares[..4].iter().all(|of| of.1 >= 0.9), "{shares:?}");
    let (passed, _) = simulation!(wide, (6, 6), 1, 1.3).shares();
    assert!(passed <= 0.6, "{passed}");
}

#[test]
fn added_runs_decide_without_raising_the_false_alarms() {
    let shares = [
        simulation!(wide, (6, 24), 1, 1.0),
        simulation!(bimodal, (6, 24), 1, 1.0),
        simulation!(skewed, (6, 24), 1, 1.0),
    ]
    .map(Simulation::shares);
    let is_right = |(passed, regressed): &(f64, f64)| *passed >= 0.95 && *regressed <= 0.025;
    assert!(shares.iter().all(is_right), "{shares:?}");
    let (_, regressed) = simulation!(outliers, (6, 24), 1, 1.5).shares();
    assert!(regressed >= 0.95, "{regressed}");
}

#[test]
fn the_first_look_can_show_a_regression_at_its_share_of_alpha() {
    assert_eq!(RULES.schedule(6, 24, 1), [6, 12, 24]);
    assert_eq!(RULES.schedule(1, 12, 1), [5, 10, 12]);
    assert_eq!(RULES.schedule(4, 16, 21), [7, 14, 16]);
    assert_eq!(RULES.schedule(1, 4, 1), [4]);
    assert_eq!(RULES.schedule(2, 2, 1), [2]);
}
