//! Verdicts, checks and lists as lines for a terminal.

use console::Style;

use crate::results::{Check, Status};
use crate::text::clean;

/// How many lines of a list are shown before the rest is left to `results.json`.
pub const MOST_LINES: usize = 20;

/// Each line of `text`, cleaned and indented.
pub fn indented(text: &str, by: usize) -> impl Iterator<Item = String> {
    text.lines()
        .map(move |line| format!("{:by$}{}", "", clean(line)))
}

/// The first `most` lines, then how many more there are.
pub fn capped(mut lines: Vec<String>, most: usize, indent: usize) -> Vec<String> {
    if lines.len() > most + 1 {
        let more = lines.split_off(most).len();
        lines.push(format!("{:indent$}… {more} more in results.json", ""));
    }
    lines
}

pub fn status_word(status: Status) -> &'static str {
    match status {
        Status::Passed => "passed",
        Status::Failed => "failed",
        Status::Error => "error",
        Status::Interrupted => "interrupted",
        Status::Running => "unfinished",
    }
}

/// A run's verdict, in its colour.
pub fn verdict(status: Status) -> String {
    let style = match status {
        Status::Passed => Style::new().green(),
        Status::Failed | Status::Error => Style::new().red(),
        Status::Interrupted | Status::Running => Style::new().yellow(),
    };
    style.bold().apply_to(status_word(status)).to_string()
}

/// A mark, the rule and the actual values, then any details. `base` says which stream it is for.
pub fn check_lines(check: &Check, remark: &str, base: &Style) -> Vec<String> {
    let style = match (check.passed, check.warn) {
        (true, false) => base.clone().green(),
        (true, true) => base.clone().dim(),
        (false, true) => base.clone().yellow(),
        (false, false) => base.clone().red(),
    };
    let mark = style.apply_to(check.mark());
    let kind = if check.passed && check.warn {
        "(no warning) "
    } else {
        ""
    };
    let name = check.name.as_deref().map(|name| clean(name) + ": ");
    let mut line = format!(
        "  {mark} {kind}{}{}",
        name.unwrap_or_default(),
        clean(&check.expression)
    );
    for aside in [&check.seen(), remark]
        .into_iter()
        .filter(|aside| !aside.is_empty())
    {
        line += &format!("  {}", base.clone().cyan().apply_to(clean(aside)));
    }
    let details = check.details.iter().flat_map(|detail| indented(detail, 6));
    [vec![line], capped(details.collect(), MOST_LINES, 6)].concat()
}
