//! Whether a figure keeps to its `max_exponent`.

use super::Curve;
use crate::compare::Outcome;
use crate::stats::exponent::{AtSize, Exponent, PowerLaw, last_slope};

/// The share of a figure, at the largest size, that must grow too fast for the gate to fail.
const LEAST_GROWING: f64 = 0.1;
/// Up to this exponent a figure counts as constant.
const FLAT: f64 = 0.25;

/// The outcome, and its reason. `sizes` are those that the curve was fitted to.
pub fn verdict(curve: &Curve, sizes: &[AtSize], bound: f64) -> (Outcome, String) {
    let undecided = |why: &str| (Outcome::Inconclusive, why.to_owned());
    let too_few = "has too few runs: it takes three sizes and four runs, and more to be precise";
    let Some(slope) = curve.exponent else {
        return undecided(too_few);
    };
    let judged = |outcome, exponent: Exponent, relation: &str| {
        let why = format!("grows with exponent {exponent}, {relation} the bound of {bound}");
        (outcome, why)
    };
    let Some(PowerLaw { exponent, overhead }) = curve.without_overhead else {
        // An overhead only flattens the slope, so a steep one needs no more.
        return match slope.low > bound {
            true => judged(Outcome::Regressed, slope, "above"),
            false => undecided(too_few),
        };
    };
    let growing = 1.0 - overhead / sizes[sizes.len() - 1].mean();
    let first = sizes[0].values[0];
    let is_constant = (sizes.iter().flat_map(|at| &at.values)).all(|value| *value == first);
    // A bound below 1 asks for a figure that is mostly constant, so that part is no overhead.
    let is_flat = bound < 1.0
        && slope.high <= bound.min(FLAT)
        && exponent.low <= bound
        && last_slope(sizes, 0.0) <= bound;
    if exponent.low > bound && growing >= LEAST_GROWING {
        judged(Outcome::Regressed, exponent, "above")
    } else if slope.low > bound {
        judged(Outcome::Regressed, slope, "above")
    } else if is_constant || is_flat {
        judged(Outcome::Passed, slope, "within")
    } else if exponent.high <= bound {
        // A falling figure has no logarithm once its floor is taken off.
        let floor = if exponent.value > 0.0 { overhead } else { 0.0 };
        match last_slope(sizes, floor) <= bound + 0.005 {
            true => judged(Outcome::Passed, exponent, "within"),
            false => {
                undecided("grows faster than the bound between its largest sizes: add a larger one")
            }
        }
    } else if slope.high < 0.5 && bound >= 1.0 {
        undecided(
            "is mostly a fixed overhead at these sizes, which could hide any growth: add larger ones",
        )
    } else {
        let (outcome, why) = judged(
            Outcome::Inconclusive,
            exponent,
            "which may be either side of",
        );
        (outcome, format!("{why}: add runs or larger sizes"))
    }
}
