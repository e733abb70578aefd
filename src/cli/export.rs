//! `perfdsl export`

use std::process::ExitCode;

use super::stored::Stored;
use super::{INVALID, fail, say, tell};
use crate::compare::flat::{Quality, rows};
use crate::report::flat;

/// Print each figure of stored runs as a row, for other tools
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stored: Stored,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t = Format::Csv)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Csv,
    /// JSON Lines
    Jsonl,
    /// Go's benchmark format, which benchstat reads
    Gobench,
}

pub fn run(args: &Args) -> ExitCode {
    let side = match args.stored.load() {
        Ok(side) => side,
        Err(error) => return fail(INVALID, error),
    };
    let rows = rows(&side);
    let text = match args.format {
        Format::Csv => flat::csv(&rows),
        Format::Jsonl => flat::json_lines(&rows),
        Format::Gobench => flat::go_benchmarks(&rows),
    };
    if !text.is_empty() {
        say(&text);
    }
    let inexact = rows.iter().filter(|row| row.quality != Quality::Exact);
    if let (inexact @ 1.., all) = (inexact.count(), rows.len()) {
        tell(&format!(
            "warning: {inexact} of {all} figures are inexact, missing or from a run that did not pass, and are marked so"
        ));
    }
    let mut code = ExitCode::SUCCESS;
    for gap in &side.gaps {
        code = fail(INVALID, format!("left out of the export: {gap}"));
    }
    code
}
