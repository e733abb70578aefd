//! Growth exponents for the terminal, and the wording that their page shares.

use console::style;

use super::comparison::outcome_style;
use crate::compare::Outcome;
use crate::compare::flat::Quality;
use crate::compare::scaling::{Curve, Sweep};
use crate::text::{clean, number, table};

/// The headings of [`Curve::cells`].
pub const COLUMNS: [&str; 3] = ["exponent", "without overhead", "gate"];
pub const LEGEND: &str = "Exponents with 95% intervals: 0 is constant, 1 linear and 2 quadratic. The first is the slope on a log-log chart, which a fixed overhead flattens.";

pub fn terminal(sweeps: &[Sweep]) -> String {
    let mut lines = Vec::new();
    for sweep in sweeps {
        let title = style(clean(&sweep.title)).bold();
        lines.push(format!("{title}  {}", clean(&sweep.span())));
        let header = [""].into_iter().chain(COLUMNS).map(str::to_owned);
        let mut rows = vec![header.collect()];
        for phase in sweep.figures.chunk_by(|a, b| a.phase == b.phase) {
            rows.push(vec![clean(&phase[0].phase)]);
            rows.extend(phase.iter().map(|curve| {
                let name = format!("  {}", clean(&curve.name));
                [name].into_iter().chain(curve.cells()).collect()
            }));
        }
        lines.extend(table(&rows, 0));
        lines.extend(sweep.notes.iter().map(|note| format!("! {note}")));
        lines.push(String::new());
    }
    lines.push(LEGEND.into());
    for sweep in sweeps {
        let within = match sweeps.len() {
            1 => String::new(),
            _ => format!("{}: ", sweep.title),
        };
        lines.extend(sweep.verdicts().map(|(outcome, sentence)| {
            let word = outcome_style(outcome).bold().apply_to(word(outcome));
            format!("{word}  {}", clean(&format!("{within}{sentence}")))
        }));
    }
    lines.join("\n")
}

/// A bound is broken whatever earlier runs did, so that is a failure and no regression.
pub fn word(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Regressed => "failed",
        outcome => outcome.word(),
    }
}

impl Sweep {
    pub fn span(&self) -> String {
        let sizes = Vec::from_iter(self.sizes.iter().copied().map(number));
        format!("growth over {} = {}", self.over, sizes.join(", "))
    }

    /// One for each figure that a gate bounds.
    pub fn verdicts(&self) -> impl Iterator<Item = (Outcome, String)> {
        self.figures.iter().filter_map(|curve| {
            let (name, phase, reason) = (&curve.name, &curve.phase, curve.reason.as_ref()?);
            Some((curve.outcome?, format!("`{name}` of `{phase}` {reason}")))
        })
    }
}

impl Curve {
    /// None of them holds a user's text.
    pub fn cells(&self) -> [String; 3] {
        let is_whole = (self.points.iter())
            .all(|at| at.quality == Quality::Exact && at.value.is_some_and(|value| value > 0.0));
        let partly = if is_whole { "" } else { " of some sizes" };
        // A figure that hardly grows fits any exponent once an overhead is allowed for.
        let fitted = self.without_overhead.map(|fit| fit.exponent);
        let fitted = fitted.filter(|k| k.low.is_finite() || k.high.is_finite());
        let gate = self.max_exponent.zip(self.outcome);
        [
            (self.exponent).map_or("-".into(), |exponent| format!("{exponent}{partly}")),
            fitted.map_or("-".into(), |exponent| exponent.to_string()),
            gate.map(|(bound, outcome)| format!("at most {bound}: {}", word(outcome)))
                .unwrap_or_default(),
        ]
    }
}
