//! A comparison as GitHub's Markdown, for a pull request.

use super::changed::{FUNCTION_COLUMNS, METRIC_COLUMNS, TITLE};
use super::{COLUMNS, LEGEND};
use crate::compare::{ChangedMetric, Comparison, Figure, SIDES, Verdict, WhatChanged};
use crate::text::markdown as text;

pub fn markdown(comparison: &Comparison) -> String {
    let (word, rest) = comparison.headline();
    let sides = SIDES
        .iter()
        .zip(&comparison.sides)
        .map(|(side, label)| format!("{side}: {label}"));
    let remarks = comparison
        .doubts
        .iter()
        .cloned()
        .chain(sides)
        .chain(comparison.unpaired.clone());
    let mut blocks = vec![
        format!("**{word}**: {rest}"),
        list(&remarks.collect::<Vec<_>>()),
    ];
    for pair in &comparison.pairs {
        let (gated, others): (Vec<_>, Vec<_>) = pair
            .figures
            .iter()
            .partition(|figure| figure.verdict.is_some());
        blocks.extend([
            format!("### {}", text(&pair.title)),
            table(&gated),
            list(&pair.remarks()),
        ]);
        if pair.shows_what_changed() {
            blocks.extend(what_changed(&pair.what_changed));
        }
        if !others.is_empty() {
            let table = table(&others);
            blocks.push(format!(
                "<details><summary>Figures that are not gated</summary>\n\n{table}\n\n</details>"
            ));
        }
    }
    blocks.push(LEGEND.into());
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

fn table(figures: &[&Figure]) -> String {
    if figures.is_empty() {
        return String::new();
    }
    let mut lines = vec![
        format!("| phase | figure | {} |", COLUMNS.join(" | ")),
        "|---|---|--:|--:|--:|--:|--:|---|".into(),
    ];
    for figure in figures {
        let [phase, name] = [&figure.phase, &figure.name].map(|name| text(name));
        let mut cells = figure.cells();
        if let (Some(Verdict::Regressed), [.., verdict]) = (figure.verdict, &mut cells) {
            *verdict = format!("**{verdict}**");
        }
        lines.push(format!("| {phase} | {name} | {} |", cells.join(" | ")));
    }
    lines.join("\n")
}

fn what_changed(changed: &WhatChanged) -> Vec<String> {
    let metrics = changed.first_lines().iter().map(ChangedMetric::cells);
    let mut blocks = vec![
        format!("**{TITLE}**: {}", changed.summary()),
        plain_table(METRIC_COLUMNS, metrics.collect()),
        text(&changed.afterword().join(" ")),
    ];
    for profile in &changed.profiles {
        blocks.push(text(&profile.summary()));
        blocks.push(plain_table(FUNCTION_COLUMNS, profile.rows()));
    }
    blocks.push(list(&changed.notes));
    blocks
}

fn plain_table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let head = [header, ["---"; N]].map(|cells| cells.join(" | "));
    let rows = rows.into_iter();
    let rows = rows.map(|row| row.map(|cell| text(&cell)).join(" | "));
    let lines = head.into_iter().chain(rows);
    Vec::from_iter(lines.map(|line| format!("| {line} |"))).join("\n")
}

fn list(lines: &[String]) -> String {
    let items: Vec<_> = lines
        .iter()
        .map(|line| format!("- {}", text(line)))
        .collect();
    items.join("\n")
}
