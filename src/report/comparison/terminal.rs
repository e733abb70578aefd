//! A comparison for the terminal.

use console::{Style, style};

use super::{COLUMNS, LEGEND};
use crate::compare::{Comparison, Outcome, Pair, SIDES, Verdict};
use crate::text::{self, clean};

pub fn table(comparison: &Comparison) -> String {
    let sides = SIDES.iter().zip(&comparison.sides);
    let mut lines: Vec<_> = sides
        .map(|(side, label)| format!("{side}: {}", clean(label)))
        .collect();
    for pair in &comparison.pairs {
        lines.push(format!("\n{}", style(clean(&pair.title)).bold()));
        lines.extend(figures(pair));
        lines.extend(
            pair.remarks()
                .iter()
                .map(|remark| format!("! {}", clean(remark))),
        );
    }
    format!(
        "{}\n\n{LEGEND}\n{}",
        lines.join("\n"),
        conclusion(comparison)
    )
}

/// The outcome, after what was not compared and before what stands in the way of a pass.
pub fn conclusion(comparison: &Comparison) -> String {
    let colour = outcome_style(comparison.outcome);
    let (word, rest) = comparison.headline();
    let unpaired = comparison
        .unpaired
        .iter()
        .map(|line| format!("! {}\n", clean(line)));
    let headline = format!("{}  {rest}\n", colour.bold().apply_to(word));
    let doubts = comparison
        .doubts
        .iter()
        .map(|doubt| format!("  {}\n", clean(doubt)));
    unpaired.chain([headline]).chain(doubts).collect()
}

pub fn outcome_style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Passed => Style::new().green(),
        Outcome::Regressed => Style::new().red(),
        Outcome::Inconclusive => Style::new().yellow(),
    }
}

fn figures(pair: &Pair) -> Vec<String> {
    let header = [""].into_iter().chain(COLUMNS).map(str::to_owned);
    let mut rows = vec![header.collect()];
    for phase in pair.figures.chunk_by(|a, b| a.phase == b.phase) {
        rows.push(vec![clean(&phase[0].phase)]);
        for figure in phase {
            let colour = match figure.verdict {
                Some(Verdict::Regressed) => Style::new().red().bold(),
                Some(Verdict::Improved) => Style::new().green(),
                Some(Verdict::Small | Verdict::NotSignificant) | None => Style::new(),
                Some(_) => Style::new().yellow(),
            };
            let cells = [format!("  {}", clean(&figure.name))]
                .into_iter()
                .chain(figure.cells());
            rows.push(
                cells
                    .map(|cell| colour.apply_to(cell).to_string())
                    .collect(),
            );
        }
    }
    text::table(&rows, 0)
}
