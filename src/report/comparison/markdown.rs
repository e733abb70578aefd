//! A comparison as GitHub's Markdown, for a pull request.

use super::{COLUMNS, LEGEND};
use crate::compare::{Comparison, Figure, SIDES, Verdict};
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

fn list(lines: &[String]) -> String {
    let items: Vec<_> = lines
        .iter()
        .map(|line| format!("- {}", text(line)))
        .collect();
    items.join("\n")
}
