use fastrand::Rng;

use super::*;

fn time_series(values: impl IntoIterator<Item = impl Into<f64>>) -> TimeSeries {
    let values = values.into_iter().map(Into::into);
    let points: Vec<_> = (0..).map(f64::from).zip(values).collect();
    TimeSeries {
        end: points.len() as f64 - 1.0,
        points,
        restarts: Some(vec![]),
    }
}

/// What `growing` answers: `None` is no data.
fn grows(time_series: &TimeSeries, by: f64) -> Option<bool> {
    match time_series.growth(by) {
        Ok(Growth::Growing(_) | Growth::GrowingLate(..)) => Some(true),
        Ok(Growth::Steady(_)) => Some(false),
        _ => None,
    }
}

/// A value before noise, from the time and a chance from 0 to 1 that is the same all through a series.
type Shape = fn(f64, f64) -> f64;

/// A name, the shape, the number of values, the noise's σ and correlation, and the limit.
type Simulation = (&'static str, Shape, u32, f64, f64, f64);

/// The share of 2,000 seeded series for which `not growing` passes, and that of those called growing.
fn simulate((name, shape, length, sigma, correlation, by): Simulation) -> (f64, f64) {
    const TRIALS: usize = 2000;
    let mut random = Rng::with_seed(1);
    let fresh = (1.0 - correlation * correlation).sqrt();
    let trial = |_| {
        let chance = random.f64();
        let mut normal = || {
            let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
            sigma * radius * (std::f64::consts::TAU * random.f64()).cos()
        };
        let noise = successors(Some(normal()), |last| {
            Some(correlation * last + fresh * normal())
        });
        let values = (0..length).zip(noise);
        let time_series = TimeSeries {
            restarts: None,
            ..time_series(values.map(|(at, noise)| shape(at.into(), chance) + noise))
        };
        grows(&time_series, by)
    };
    let answers: Vec<_> = (0..TRIALS).map(trial).collect();
    let [passes, undecided, growing] = [Some(false), None, Some(true)].map(|answer| {
        answers.iter().filter(|given| **given == answer).count() as f64 / TRIALS as f64
    });
    println!(
        "| {name} | {length} | {sigma} | {correlation} | {by} | {:.1}% | {:.1}% | {:.1}% |",
        100.0 * passes,
        100.0 * undecided,
        100.0 * growing
    );
    (passes, growing)
}

fn flat(_: f64, _: f64) -> f64 {
    0.0
}

fn sawtooth(at: f64, chance: f64) -> f64 {
    20.0 * (at / (4.0 + 10.0 * chance) + 97.0 * chance).fract()
}

fn fifty_if(condition: bool) -> f64 {
    if condition { 50.0 } else { 0.0 }
}

#[test]
fn series_without_a_leak_pass_nineteen_times_in_twenty() {
    #[rustfmt::skip]
    let simulations: [Simulation; _] = [
        ("flat", flat, 10, 1.0, 0.0, 1.0),
        ("flat", flat, 10, 5.0, 0.0, 1.0),
        ("flat", flat, 20, 10.0, 0.0, 1.0),
        ("flat", flat, 10, 1.0, 0.0, 0.0),
        ("flat", flat, 60, 1.0, 0.9, 0.0),
        ("flat", flat, 600, 1.0, 0.9, 0.0),
        ("outlier", |at, chance| fifty_if(at == (9.0 * chance).floor()), 10, 1.0, 0.0, 1.0),
        ("outliers", |at, chance| fifty_if((at * at * chance * 97.0).fract() < 0.05), 60, 1.0, 0.0, 1.0),
        ("sawtooth", sawtooth, 60, 1.0, 0.5, 0.0),
        ("warm-up", |at, _| 20.0 * (1.0 - (-at / 4.0).exp()), 60, 1.0, 0.5, 0.0),
    ];
    let passes = simulations.map(|simulation| simulate(simulation).0);
    assert!(passes.iter().all(|share| *share >= 0.95), "{passes:?}");
}

#[test]
fn leaks_pass_at_most_once_in_ten() {
    #[rustfmt::skip]
    let simulations: [Simulation; _] = [
        ("3 a value", |at, _| 3.0 * at, 10, 5.0, 0.0, 1.0),
        ("3 a value", |at, _| 3.0 * at, 10, 10.0, 0.0, 1.0),
        ("2 a value", |at, _| 2.0 * at, 20, 5.0, 0.0, 1.0),
        ("1.5 a value", |at, _| 1.5 * at, 10, 1.0, 0.0, 1.0),
        ("10 in all", |at, _| at / 6.0, 60, 1.0, 0.9, 0.0),
        ("1 a value, sawtooth", |at, chance| at + sawtooth(at, chance), 60, 1.0, 0.5, 0.0),
        ("3 a value, outlier", |at, chance| 3.0 * at + fifty_if(at == (10.0 * chance).floor()), 10, 1.0, 0.0, 1.0),
        ("stairs", |at, chance| 10.0 * (at / 5.0 + chance).floor(), 20, 1.0, 0.0, 1.0),
        ("late step", |at, chance| fifty_if(at >= 10.0 + 9.0 * chance), 20, 5.0, 0.0, 1.0),
        ("late onset", |at, chance| 3.0 * (at - 60.0 - 29.0 * chance).max(0.0), 100, 5.0, 0.0, 1.0),
    ];
    let passes = simulations.map(|simulation| simulate(simulation).0);
    assert!(passes.iter().all(|share| *share <= 0.1), "{passes:?}");
}

#[test]
fn where_ten_values_cannot_tell_a_flat_series_is_undecided_and_not_growing() {
    #[rustfmt::skip]
    let flat: [Simulation; _] = [
        ("flat", flat, 10, 10.0, 0.0, 1.0),
        ("flat", flat, 10, 1.0, 0.5, 0.0),
    ];
    assert!(flat.map(simulate).iter().all(|shares| shares.1 <= 0.05));
    #[rustfmt::skip]
    let leaks: [(Simulation, f64); _] = [
        (("2 a value", |at, _| 2.0 * at, 10, 5.0, 0.0, 1.0), 0.4),
        (("3 a value", |at, _| 3.0 * at, 10, 5.0, 0.0, 0.0), 0.3),
    ];
    assert!(leaks.iter().all(|(leak, most)| simulate(*leak).0 <= *most));
}

#[test]
fn no_staircase_passes() {
    assert_eq!(
        grows(&time_series((0..10).map(|at| at / 2)), 0.0),
        Some(true)
    );
    for (length, tread) in [(10, 2), (10, 3), (10, 4), (12, 5), (40, 15), (1000, 300)] {
        for offset in 0..tread {
            let stairs = time_series((offset..offset + length).map(|at| at / tread));
            for by in [0.0, 0.4 / f64::from(tread)] {
                assert_ne!(grows(&stairs, by), Some(false), "{tread} {offset} {by}");
            }
        }
    }
}

#[test]
fn no_late_onset_or_step_passes() {
    for level in [50, 900] {
        let spike_and_step = (0..100).map(|at| if at == 40 { level } else { at / 95 * 50 });
        assert_ne!(grows(&time_series(spike_and_step), 1.0), Some(false));
    }
    let onset = |flat: i32, gain| time_series((0..1000).map(|at| 100 + (at - flat).max(0) * gain));
    for flat in [600, 800, 950, 990] {
        assert_eq!(grows(&onset(flat, 10), 1.0), Some(true), "{flat}");
    }
    assert_eq!(grows(&onset(900, 2), 1.0), Some(true));
    assert_eq!(grows(&onset(900, 1), 1.0), Some(false));
    let after_a_fall = time_series((0..1000).map(|at: i32| (at - 600).abs() * 3));
    assert_eq!(grows(&after_a_fall, 1.0), Some(true));
    for (length, height) in [(10, 20), (30, 100), (200, 500)] {
        for step in length / 2..length {
            let stepped =
                |height| time_series((0..length).map(|at| i32::from(at >= step) * height));
            assert_ne!(grows(&stepped(1), 0.0), Some(false), "{step} of {length}");
            let answer = grows(&stepped(height), 1.0);
            assert_ne!(answer, Some(false), "{step} of {length}");
        }
    }
}

#[test]
fn ordinary_series_pass() {
    for (values, by) in [
        ([7; 10], 0.0),
        ([1, 5, 7, 7, 7, 7, 7, 7, 7, 7], 0.0),
        ([1, 3, 5, 7, 7, 7, 7, 7, 7, 7], 0.0),
        ([7, 7, 7, 7, 7, 7, 7, 7, 90, 7], 0.0),
        ([7, 7, 7, 7, 8, 7, 7, 7, 7, 8], 0.0),
        ([7, 7, 8, 7, 7, 7, 7, 7, 7, 8], 0.0),
        ([9, 9, 7, 9, 7, 7, 7, 7, 9, 9], 0.0),
        ([7, 7, 7, 1, 7, 7, 7, 7, 7, 7], 0.0),
        ([7, 8, 7, 8, 7, 8, 7, 8, 7, 8], 0.0),
        ([1, 5, 9, 1, 5, 9, 1, 5, 9, 1], 1.0),
        ([9, 8, 7, 6, 5, 4, 3, 2, 1, 0], 0.0),
        ([7, 7, 7, 7, 7, 7, 7, 7, 7, 9], 1.0),
    ] {
        assert_eq!(grows(&time_series(values), by), Some(false), "{values:?}");
    }
    let at_the_limit = time_series((0..50).map(|at| 0.1 * f64::from(at)));
    assert_eq!(grows(&at_the_limit, 0.1), Some(false));
    assert_eq!(grows(&time_series([0.1; 77]), 0.0), Some(false));
}

#[test]
fn growth_that_is_far_from_straight_is_shown() {
    assert_eq!(
        grows(&time_series((0..10).map(|at| 1 << at)), 1.0),
        Some(true)
    );
}

#[test]
fn too_few_values_or_a_long_gap_prove_nothing() {
    assert_eq!(time_series([1; 0]).growth(0.0), Err(Doubt::TooFew(0)));
    assert_eq!(time_series([1; 9]).growth(0.0), Err(Doubt::TooFew(9)));
    let mut holed = time_series([1; 40]);
    holed.points.drain(10..25);
    assert_eq!(holed.growth(0.0), Err(Doubt::Gap));
    let mut ended = time_series([1; 40]);
    ended.points.truncate(25);
    assert_eq!(ended.growth(0.0), Err(Doubt::Gap));
}

#[test]
fn a_series_that_ends_in_never_is_not_steady() {
    let rounds = (1..=6).map(f64::from).chain([f64::INFINITY; 4]);
    assert_eq!(time_series(rounds).growth(2.0), Err(Doubt::Infinite));
}

#[test]
fn a_restart_hides_no_leak() {
    let killed = |life: u32, restarts| TimeSeries {
        restarts,
        ..time_series((0..60).map(|at| 100 + at % life))
    };
    assert_eq!(grows(&killed(25, Some(vec![25, 50])), 0.5), Some(true));
    assert_eq!(
        killed(25, Some(vec![25, 50])).growth(2.0),
        Err(Doubt::Restarted)
    );
    assert_eq!(killed(25, None).growth(0.5), Err(Doubt::Collapsed));
    let often = (5..60).step_by(5).collect();
    assert_eq!(killed(5, Some(often)).growth(0.5), Err(Doubt::Restarted));
}
