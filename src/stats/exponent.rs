//! How a figure grows with a size.

use std::fmt;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::Point;

/// The exponents that are tried, in hundredths. An interval that reaches an end is unbounded there.
const TRIED: RangeInclusive<i32> = -400..=600;

/// The positive values that were measured at one positive size. There is at least one.
pub struct AtSize {
    pub size: f64,
    pub values: Vec<f64>,
}

impl AtSize {
    /// The geometric mean.
    pub fn mean(&self) -> f64 {
        let logs = self.values.iter().map(|value| value.ln());
        (logs.sum::<f64>() / self.values.len() as f64).exp()
    }
}

/// The `k` of `size^k`, to two decimals.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Exponent {
    pub value: f64,
    /// The ends of its 95% interval, which are infinite where the values set no limit.
    pub low: f64,
    pub high: f64,
}

impl Exponent {
    /// The least-squares slope on a log-log chart. It takes two sizes, in ascending order.
    pub fn of(sizes: &[AtSize]) -> Option<Exponent> {
        let first = sizes.first().filter(|_| sizes.len() > 1)?.values[0];
        let logs = sizes.iter().flat_map(|at| {
            let values = at.values.iter();
            values.map(move |value| (at.size.ln(), (value / first).ln()))
        });
        let points: Vec<Point> = logs.collect();
        let (slope, error) = super::trend::least_squares(&points);
        let margin = match points.len() - 2 {
            0 => f64::INFINITY,
            freedom => student(freedom) * error,
        };
        // Adding zero turns a negative zero into a plain one.
        let [value, low, high] =
            [slope, slope - margin, slope + margin].map(|k| (k * 100.0).round() / 100.0 + 0.0);
        Some(Exponent { value, low, high })
    }
}

/// As `1.98 [1.91, 2.05]`.
impl fmt::Display for Exponent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [low, high] = [self.low, self.high].map(|end| format!("{end:.2}").replace("inf", "∞"));
        write!(f, "{:.2} [{low}, {high}]", self.value)
    }
}

/// The fit of `overhead + factor * size^k`. A fixed overhead flattens the log-log slope, and does
/// not move this exponent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct PowerLaw {
    #[serde(flatten)]
    pub exponent: Exponent,
    pub overhead: f64,
}

impl PowerLaw {
    /// It takes three sizes, in ascending order, and four values.
    pub fn fit(sizes: &[AtSize]) -> Option<PowerLaw> {
        let sizes = largest(sizes);
        let freedom = count(sizes).checked_sub(3)?;
        if freedom == 0 || sizes.len() < 3 {
            return None;
        }
        let top = sizes[sizes.len() - 1].size;
        let means: Vec<_> = sizes
            .iter()
            .map(|at| (at.size / top, at.mean(), at.values.len() as f64))
            .collect();
        let scatter = sizes.iter().zip(&means).flat_map(|(at, (_, mean, _))| {
            let values = at.values.iter();
            values.map(move |value| (value / mean).ln().powi(2))
        });
        let scatter: f64 = scatter.sum();
        let fits: Vec<_> = TRIED
            .map(|k| (k, best_fit(&means, f64::from(k) / 100.0)))
            .collect();
        let (best, (least, overhead)) = *fits.iter().min_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
        // The profile interval: every exponent whose best fit an F-test does not reject.
        let allowed = least + (least + scatter) * student(freedom).powi(2) / freedom as f64 + 1e-12;
        let within = || fits.iter().filter(|fit| fit.1.0 <= allowed);
        let end = |k: i32| match k == *TRIED.start() || k == *TRIED.end() {
            true => f64::from(k) * f64::INFINITY,
            false => f64::from(k) / 100.0,
        };
        let exponent = Exponent {
            value: f64::from(best) / 100.0,
            low: end(within().next()?.0),
            high: end(within().next_back()?.0),
        };
        Some(PowerLaw { exponent, overhead })
    }
}

/// The slope over the last doubling of the size, once `overhead` is taken off.
pub fn last_slope(sizes: &[AtSize], overhead: f64) -> f64 {
    let top = &sizes[sizes.len() - 1];
    let half = sizes.iter().rfind(|at| at.size <= top.size / 2.0);
    let half = half.unwrap_or(&sizes[0]);
    ((top.mean() - overhead) / (half.mean() - overhead)).ln() / (top.size / half.size).ln()
}

fn count(sizes: &[AtSize]) -> usize {
    sizes.iter().map(|at| at.values.len()).sum()
}

/// The fewest of the largest sizes that give a firm fit. Many small sizes, at which a quadratic
/// term is still negligible, would outvote the large ones.
fn largest(sizes: &[AtSize]) -> &[AtSize] {
    let suffice = |sizes: &&[AtSize]| {
        sizes.len() >= 4 && count(sizes) >= 8 && sizes[sizes.len() - 1].size >= 8.0 * sizes[0].size
    };
    let mut tails = (0..sizes.len()).rev().map(|start| &sizes[start..]);
    tails.find(suffice).unwrap_or(sizes)
}

/// The least sum of squared relative errors for this exponent, and the overhead that gives it.
/// Neither term may be negative. `means` holds each size, its mean and its number of values.
fn best_fit(means: &[(f64, f64, f64)], exponent: f64) -> (f64, f64) {
    let [mut uu, mut uv, mut vv, mut u1, mut v1, mut total] = [0.0; 6];
    for (size, mean, weight) in means {
        // The two terms, each as a share of the mean.
        let (u, v) = (1.0 / mean, size.powf(exponent) / mean);
        uu += weight * u * u;
        uv += weight * u * v;
        vv += weight * v * v;
        u1 += weight * u;
        v1 += weight * v;
        total += weight;
    }
    let determinant = uu * vv - uv * uv;
    let both = (
        (u1 * vv - v1 * uv) / determinant,
        (v1 * uu - u1 * uv) / determinant,
    );
    let (overhead, factor) = match both {
        (overhead, factor) if determinant > 1e-9 * uu * vv && overhead >= 0.0 && factor >= 0.0 => {
            both
        }
        _ if v1 * v1 / vv >= u1 * u1 / uu => (0.0, v1 / vv),
        _ => (u1 / uu, 0.0),
    };
    ((total - overhead * u1 - factor * v1).max(0.0), overhead)
}

/// Student's t for a two-sided 95% interval. From five degrees of freedom on, it is Fisher's series.
fn student(freedom: usize) -> f64 {
    let inverse = 1.0 / freedom as f64;
    let series = 1.96 + inverse * (2.372 + inverse * (2.823 + inverse * (2.556 + inverse * 1.59)));
    let table = [12.706, 4.303, 3.182, 2.776];
    table.get(freedom - 1).copied().unwrap_or(series)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exact(figure: fn(f64) -> f64) -> Vec<AtSize> {
        let at = |size| AtSize {
            size,
            values: vec![figure(size)],
        };
        [25.0, 50.0, 100.0, 200.0].map(at).into()
    }

    #[test]
    fn an_overhead_flattens_the_slope_and_not_the_fitted_exponent() {
        let sizes = exact(|n| 20_000.0 + n * n);
        assert_eq!(Exponent::of(&sizes).unwrap().value, 0.5);
        let PowerLaw { exponent, overhead } = PowerLaw::fit(&sizes).unwrap();
        assert_eq!([exponent.low, exponent.value, exponent.high], [2.0; 3]);
        assert!((overhead - 20_000.0).abs() < 1e-3, "{overhead}");
        assert!((last_slope(&sizes, overhead) - 2.0).abs() < 1e-6);
    }

    #[test]
    fn too_few_values_set_no_limits() {
        let sizes = exact(|n| n);
        assert_eq!(Exponent::of(&sizes[..1]), None);
        assert_eq!(Exponent::of(&sizes[..2]).unwrap().high, f64::INFINITY);
        assert_eq!(PowerLaw::fit(&sizes[..3]), None);
        let constant = PowerLaw::fit(&exact(|_| 7.0)).unwrap().exponent;
        assert!(constant.low.is_infinite() && constant.high.is_infinite());
    }

    #[test]
    fn students_t_is_that_of_the_tables() {
        for (freedom, t) in [(5, 2.571), (9, 2.262), (30, 2.042), (1000, 1.962)] {
            assert!((student(freedom) - t).abs() < 1e-3, "{freedom}");
        }
    }
}
