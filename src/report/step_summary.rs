//! Markdown for the summary page of a GitHub Actions job.

use console::strip_ansi_codes;

use super::Overall;
use super::figures::why;
use super::lines::status_word;
use super::side_by_side::{labels, side_by_side};
use super::summary::{summary, tally};
use crate::results::{Results, Status};
use crate::text::{markdown, seconds};

const CUT: &str = "\n\nThe rest is left out, since a step's summary may have only 1 MiB.\n";

/// The verdict, a row for each run, and then what the terminal shows.
pub fn step_summary(runs: &[Results], overall: &Overall) -> String {
    let passed = |run: &&Results| run.status == Status::Passed;
    let status = overall.status(runs);
    let mut text = format!(
        "## {} {}: {}\n\n| Run | Status | Time | |\n|---|---|---|---|\n",
        if status == status_word(Status::Passed) {
            "✅"
        } else {
            "❌"
        },
        markdown(runs.first().map_or("", |run| &run.scenario)),
        status
    );
    let labels = labels(runs);
    for (run, label) in runs.iter().zip(&labels) {
        let remarks = [vec![why(run)], tally(run)].concat();
        let remarks: Vec<_> = remarks
            .into_iter()
            .filter(|text| !text.is_empty())
            .collect();
        text += &format!(
            "| {} | {} | {} | {} |\n",
            markdown(label),
            status_word(run.status),
            seconds(run.seconds),
            markdown(&remarks.join("; "))
        );
    }
    let in_full = runs.iter().filter(|run| runs.len() == 1 || !passed(run));
    text.extend(in_full.map(|run| verbatim(&summary(run))));
    if runs.len() > 1 {
        text += &verbatim(&side_by_side(runs));
    }
    text
}

/// An indented block, which no text inside it can end, and which can be cut at any line.
pub fn verbatim(text: &str) -> String {
    let text = strip_ansi_codes(text);
    let lines = text.lines().map(|line| format!("    {line}\n"));
    format!("\n---\n\n{}", String::from_iter(lines))
}

/// As many whole lines of `markdown` as fit in `room` bytes, with a note if that is not all.
pub fn fitted(markdown: &str, room: usize) -> String {
    if markdown.len() <= room {
        return markdown.into();
    }
    let Some(room) = room.checked_sub(CUT.len()) else {
        return String::new();
    };
    let head = &markdown[..markdown.floor_char_boundary(room)];
    format!("{}{CUT}", &head[..head.rfind('\n').unwrap_or(0)])
}
