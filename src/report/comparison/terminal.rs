//! A comparison for the terminal.

use console::{Style, style};

use super::changed::{FUNCTION_COLUMNS, METRIC_COLUMNS, TITLE};
use super::{COLUMNS, LEGEND};
use crate::compare::{ChangedMetric, Comparison, Outcome, Pair, SIDES, Verdict, WhatChanged};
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
        if pair.shows_what_changed() {
            lines.extend(what_changed(&pair.what_changed));
        }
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

fn what_changed(changed: &WhatChanged) -> Vec<String> {
    let mut lines = vec![format!("\n{}: {}", style(TITLE).bold(), changed.summary())];
    let metrics = changed.first_lines().iter().map(ChangedMetric::cells);
    lines.extend(indented(METRIC_COLUMNS, metrics.collect()));
    lines.extend(changed.afterword());
    for profile in &changed.profiles {
        lines.push(format!("\n{}", clean(&profile.summary())));
        lines.extend(indented(FUNCTION_COLUMNS, profile.rows()));
    }
    let notes = changed.notes.iter();
    lines.extend(notes.map(|note| format!("! {}", clean(note))));
    lines
}

/// A table, or nothing if it has no rows.
fn indented<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> Vec<String> {
    let header = (!rows.is_empty()).then(|| header.map(str::to_owned));
    let rows = header.into_iter().chain(rows);
    let rows = Vec::from_iter(rows.map(|row| row.map(|cell| clean(&cell)).to_vec()));
    text::table(&rows, 2)
}
