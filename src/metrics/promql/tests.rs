use super::selectors::selectors;
use super::*;

#[test]
fn selectors_are_told_from_the_rest_of_a_query() {
    let cases: [(&str, &[&str]); 9] = [
        ("up", &["up"]),
        ("vector(1e3) + time() > bool Inf", &[]),
        (
            r#"sum by (a, b) (rate(x_total{c="}) y"}[5m]))"#,
            &[r#"x_total{c="}) y"}"#],
        ),
        ("sum(a:b) without(c) / on(d) group_left(e) f", &["a:b", "f"]),
        (
            "a or (order unless only_one) # b",
            &["a", "only_one", "order"],
        ),
        (
            r#"label_replace({job='j'}, "a", "b", "c", `d`)"#,
            &["{job='j'}"],
        ),
        (
            "a - a offset 1h - rate(b[1m] offset 5m) - c @ start()",
            &["a"],
        ),
        ("max_over_time(deriv(a[1m])[10m:5s])", &["a"]),
        (
            "byte_count * ON (x) GROUP_RIGHT info",
            &["byte_count", "info"],
        ),
    ];
    for (query, expected) in cases {
        assert_eq!(selectors(query), expected, "{query}");
    }
}

#[test]
fn any_length_stays_under_the_limit_on_points() {
    for length in [1, 999, 60_000, 10_999_999, 30 * 86_400_000] {
        let Grid { first, last, step } = Grid::over(1 << 40, length);
        assert!((last - first) / step < 11_000 && (last - first) % step == 0);
        assert!((length - step..=length).contains(&(last - first)));
    }
}

/// A minute from second 100, of a series that has these samples and is never marked as stale.
fn answer(samples: &[(i64, f64)]) -> Answer {
    let grid = Grid::over(160_000, 60_000);
    let steps = (grid.first..=grid.last).step_by(grid.step as usize);
    let seen = steps.filter_map(|at| Some((at, *samples.iter().rfind(|s| s.0 * 1000 <= at)?)));
    let values = seen.clone().map(|(at, sample)| (at, sample.1)).collect();
    let ages = seen.map(|(at, sample)| (at, sample.0 as f64)).collect();
    Answer::new(&values, &[ages], 100_000, grid)
}

#[test]
fn each_sample_of_the_stretch_counts_once_and_no_other() {
    let answer = answer(&[(95, 99.0), (115, 2.0), (135, 2.0), (155, 3.0)]);
    assert_eq!(answer.statistic(Statistic::Sum), Ok((7.0, vec![])));
    assert_eq!(answer.statistic(Statistic::Last), Ok((3.0, vec![])));
}

#[test]
fn a_series_that_fell_silent_has_no_last_value() {
    let answer = answer(&[(100, 1.0), (105, 2.0), (110, f64::NAN)]);
    let silence = answer.statistic(Statistic::Last).unwrap_err();
    assert!(silence.contains("no new value"), "{silence}");
    let remarks = vec![silence, "1 of its 3 values are NaN".into()];
    assert_eq!(answer.statistic(Statistic::Max), Ok((2.0, remarks)));
}
