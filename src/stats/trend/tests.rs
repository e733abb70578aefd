use fastrand::Rng;

use super::*;

const TRIALS: usize = 1000;

fn course(values: impl IntoIterator<Item = f64>) -> Course {
    let points: Vec<_> = (0..).map(f64::from).zip(values).collect();
    Course {
        end: points.len() as f64 - 1.0,
        points,
        restarts: Some(vec![]),
    }
}

/// AR(1) noise whose standard deviation is 1.
fn noise(random: &mut Rng, correlation: f64) -> impl Iterator<Item = f64> {
    let mut normal = move || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
    let fresh = (1.0 - correlation * correlation).sqrt();
    std::iter::successors(Some(normal()), move |last| {
        Some(correlation * last + fresh * normal())
    })
}

/// The share of series that are not called steady. `shape` gets the time and a chance from 0 to 1.
fn alarms(length: u32, correlation: f64, shape: fn(f64, f64) -> f64) -> f64 {
    let mut random = Rng::with_seed(1);
    let mut is_steady = || {
        let chance = random.f64();
        let shape = (0..length).map(|at| shape(at.into(), chance));
        let course = Course {
            restarts: None,
            ..course(
                shape
                    .zip(noise(&mut random, correlation))
                    .map(|(a, b)| a + b),
            )
        };
        course.growth(0.0).is_ok_and(|slope| slope.low <= 0.0)
    };
    let share = (0..TRIALS).filter(|_| !is_steady()).count() as f64 / TRIALS as f64;
    println!("{length} values, correlation {correlation}: {share}");
    share
}

fn sawtooth(at: f64, chance: f64) -> f64 {
    20.0 * (at / (4.0 + 10.0 * chance) + 97.0 * chance).fract()
}

#[test]
fn series_without_a_leak_seldom_raise_an_alarm() {
    let flat = |_, _| 0.0;
    let warm_up = |at: f64, _| 20.0 * (1.0 - (-at / 4.0).exp());
    for (name, share) in [
        ("correlated", alarms(60, 0.9, flat)),
        ("long", alarms(600, 0.9, flat)),
        ("rounds", alarms(10, 0.5, flat)),
        ("sawtooth", alarms(60, 0.5, sawtooth)),
        ("warm-up", alarms(60, 0.5, warm_up)),
    ] {
        assert!(share <= 0.05, "{name}: {share}");
    }
}

#[test]
fn leaks_are_caught() {
    for (name, share) in [
        ("correlated", alarms(60, 0.9, |at, _| at / 6.0)),
        ("rounds", alarms(10, 0.5, |at, _| at * 1.5)),
        (
            "sawtooth",
            alarms(60, 0.5, |at, chance| at + sawtooth(at, chance)),
        ),
    ] {
        assert!(share >= 0.95, "{name}: {share}");
    }
}

/// By SciPy 1.10: `theilslopes(y, x)`, and `theilslopes` of the blocks' medians with `alpha=0.99`.
#[test]
fn slopes_and_intervals_are_scipys() {
    #[rustfmt::skip]
    let cases = [
        (10, [-0.5182757835631943, 0.3863069211093833, -3.216700014241706, 4.806815767374675]),
        (47, [0.32129422036304883, 0.5557598014486499, -0.13192336569528745, 0.915250552603348]),
        (200, [0.2975704556821883, 0.27159326712517184, 0.15177944527695492, 0.3650908487745142]),
    ];
    for (length, expected) in cases {
        let times = (0..length).map(|n| f64::from(n) + f64::from(n * 7 % 5) / 10.0);
        let points: Vec<_> = times.map(|x| (x, 0.3 * x + 10.0 * (x * x).sin())).collect();
        let slope = Slope::of(&points).unwrap();
        let ours = [trend(&points).unwrap(), slope.value, slope.low, slope.high];
        let is_close = |(a, b): (&f64, f64)| (a - b).abs() < 1e-8;
        assert!(ours.iter().zip(expected).all(is_close), "{ours:?}");
    }
}

#[test]
fn a_trend_ignores_an_outlier() {
    let points = [(0.0, 0.0), (1.0, 2.0), (2.0, 90.0), (3.0, 6.0), (4.0, 8.0)];
    assert_eq!(trend(&points), Some(2.0));
    assert_eq!(trend(&points[..1]), None);
}

#[test]
fn too_few_values_or_a_long_gap_prove_nothing() {
    assert_eq!(course([]).growth(0.0), Err(Doubt::TooFew(0)));
    assert_eq!(course([1.0; 9]).growth(0.0), Err(Doubt::TooFew(9)));
    assert_eq!(course([1.0; 10]).growth(0.0).unwrap().high, 0.0);
    let mut holed = course([1.0; 40]);
    holed.points.drain(10..25);
    assert_eq!(holed.growth(0.0), Err(Doubt::Gap));
    let mut ended = course([1.0; 40]);
    ended.points.truncate(25);
    assert_eq!(ended.growth(0.0), Err(Doubt::Gap));
}

#[test]
fn a_series_that_ends_in_never_is_not_steady() {
    let rounds = (1..=6).map(f64::from).chain([f64::INFINITY; 4]);
    assert_eq!(course(rounds).growth(2.0), Err(Doubt::Infinite));
}

#[test]
fn a_restart_hides_no_leak() {
    let killed = |life: u32, restarts| Course {
        restarts,
        ..course((0..60).map(|at| f64::from(100 + at % life)))
    };
    assert_eq!(killed(25, Some(vec![25, 50])).growth(0.5).unwrap().low, 1.0);
    assert_eq!(
        killed(25, Some(vec![25, 50])).growth(2.0),
        Err(Doubt::Restarted)
    );
    assert_eq!(killed(25, None).growth(0.5), Err(Doubt::Collapsed));
    let often = (5..60).step_by(5).collect();
    assert_eq!(killed(5, Some(often)).growth(0.5), Err(Doubt::Restarted));
}
