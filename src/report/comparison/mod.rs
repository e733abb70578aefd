//! Renderings of a comparison, and the wording that they share.

pub(super) mod changed;
mod csv;
mod markdown;
mod terminal;

pub use self::csv::csv;
pub use markdown::markdown;
pub use terminal::{conclusion, outcome_style, table};

use crate::compare::{Comparison, Figure, Outcome, Pair, Sample, Verdict};
use crate::results::Better;
use crate::text::{Unit, number, percent, plural, signed_percent};

/// The headings of [`Figure::cells`].
pub const COLUMNS: [&str; 6] = ["A", "B", "change", "p", "n", "verdict"];
pub const LEGEND: &str = "Medians, with 95% intervals from six runs on. Only figures with a verdict are gated, and p is not yet corrected for their number.";

impl Comparison {
    /// The outcome in a word, and the rest of its sentence.
    pub fn headline(&self) -> (&'static str, String) {
        let figures = self.pairs.iter().flat_map(|pair| &pair.figures);
        let regressed = figures
            .filter(|figure| figure.verdict == Some(Verdict::Regressed))
            .count();
        let gated = plural(self.gated, "gated figure");
        let looks = match self.rules.looks {
            ..=1 => String::new(),
            looks => format!(" over {looks} looks"),
        };
        let rules = format!(
            "(alpha {}{looks}, minimum effect {}%)",
            self.rules.alpha,
            number(self.rules.min_effect * 100.0)
        );
        match self.outcome {
            Outcome::Passed => (
                "passed",
                format!(
                    "no regression found in {gated} {rules}; these runs could hide a slowdown of up to {}",
                    percent(self.hidden.unwrap_or_default())
                ),
            ),
            Outcome::Regressed => (
                "regressed",
                format!("B is worse in {regressed} of {gated} {rules}"),
            ),
            Outcome::Inconclusive => (
                "inconclusive",
                format!("these runs cannot rule out a regression {rules}"),
            ),
        }
    }
}

impl Pair {
    /// Its differences and notes, a line each.
    pub fn remarks(&self) -> Vec<String> {
        let differences = self.differences.iter().map(|difference| {
            let [a, b] = difference.shown().map(|values| match values.len() {
                0 => "unknown".into(),
                _ => values.join(" or "),
            });
            format!(
                "{} `{}`: {a} in A, {b} in B",
                difference.kind, difference.name
            )
        });
        differences.chain(self.notes.iter().cloned()).collect()
    }
}

impl Figure {
    /// None of them holds a user's text.
    pub fn cells(&self) -> [String; 6] {
        let [a, b] = &self.samples;
        let change = self.change.map(signed_percent);
        let p = self.p.map(|p| {
            if p < 0.001 {
                format!("{p:.0e}")
            } else {
                format!("{p:.3}")
            }
        });
        let direction = if self.better == Better::Higher {
            " (higher is better)"
        } else {
            ""
        };
        let hidden = match (self.verdict, self.hidden) {
            (Some(Verdict::Small | Verdict::NotSignificant), Some(hidden)) => {
                format!(", at most {} slower", percent(hidden))
            }
            _ => String::new(),
        };
        [
            self.describe(a),
            self.describe(b),
            change.unwrap_or("-".into()),
            p.unwrap_or("-".into()),
            format!("{}+{}", a.n, b.n),
            self.verdict
                .map(|verdict| format!("{}{hidden}{direction}", verdict.words()))
                .unwrap_or_default(),
        ]
    }

    fn describe(&self, sample: &Sample) -> String {
        let quantity = |value: f64| match value.is_infinite() {
            true => "never".into(),
            false => Unit::named(self.unit.as_deref()).show(value),
        };
        let Some(median) = sample.median else {
            return "no data".into();
        };
        let hedge = match sample {
            _ if median.is_infinite() => "",
            Sample {
                lower_bounds: 1.., ..
            } => "at least ",
            Sample {
                approximate: 1.., ..
            } => "about ",
            _ => "",
        };
        let interval = sample
            .interval
            .map(|(low, high)| format!(" [{}, {}]", quantity(low), quantity(high)));
        format!(
            "{hedge}{}{}",
            quantity(median),
            interval.unwrap_or_default()
        )
    }
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Verdict::Regressed => "regressed",
            Verdict::Improved => "improved",
            Verdict::Small => "small",
            Verdict::NotSignificant => "not significant",
            Verdict::LooksWorse => "looks worse",
            Verdict::TooNoisy => "too noisy",
            Verdict::TooFewRuns => "too few runs",
            Verdict::Uncertain => "uncertain",
        }
    }
}
