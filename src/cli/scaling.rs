//! `perfdsl scaling`, and the growth exponents that other commands show.

use std::process::ExitCode;

use serde_json::json;

use super::compare::status;
use super::report::add_to_step_summary;
use super::stored::{Format, Stored};
use super::{FAILED, INCONCLUSIVE, INVALID, fail, say, tell};
use crate::compare::scaling::{self, Sweep};
use crate::report;
use crate::results::Results;

/// Give each figure's growth exponent over a numeric `matrix`, from stored runs
#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 no gate is broken, 1 a figure grows faster than its `max_exponent`, 2 bad usage or input, 4 inconclusive"
)]
pub struct Args {
    #[command(flatten)]
    stored: Stored,
    /// How to print the exponents
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

pub fn run(args: &Args) -> ExitCode {
    let mut side = match args.stored.load() {
        Ok(side) => side,
        Err(error) => return fail(INVALID, error),
    };
    let sweeps = scaling::sweeps(side.runs.iter().map(|(_, run)| run));
    if sweeps.is_empty() {
        let (name, needs) = (side.label, "runs at three values of a numeric `matrix` key");
        return fail(
            INVALID,
            format!("exponents need {needs}, and `{name}` has none"),
        );
    }
    match args.format {
        Format::Table => show(&sweeps),
        Format::Json => say(&format!("{:#}", json!({"sweeps": sweeps}))),
    }
    let runs = Vec::from_iter(side.runs.drain(..).map(|(_, run)| run));
    let unjudged = unjudged(&runs, &sweeps);
    for gap in side.gaps.iter().chain(&unjudged) {
        tell(&format!("warning: {gap}"));
    }
    let is_whole = side.gaps.is_empty() && unjudged.is_none();
    ExitCode::from(with_status(
        if is_whole { 0 } else { INCONCLUSIVE },
        &sweeps,
    ))
}

/// Prints the `sweeps` that one command's `runs` make, if they make any.
pub fn after_runs(runs: &[Results], sweeps: &[Sweep]) {
    if !sweeps.is_empty() {
        say("");
        show(sweeps);
    }
    if let Some(why) = unjudged(runs, sweeps) {
        tell(&format!("warning: {why}"));
    }
}

fn show(sweeps: &[Sweep]) {
    let table = report::scaling::terminal(sweeps);
    say(&table);
    add_to_step_summary(&report::verbatim(&table));
}

/// Says so if a gate had runs of only one size.
fn unjudged(runs: &[Results], sweeps: &[Sweep]) -> Option<String> {
    runs.iter().find_map(|run| {
        let mut keys = run.gates.iter().filter_map(|gate| gate.over.as_ref());
        let is_swept = |over: &&String| {
            (sweeps.iter()).any(|sweep| sweep.scenario == run.scenario && sweep.over == **over)
        };
        let (scenario, over) = (&run.scenario, keys.find(|over| !is_swept(over))?);
        Some(format!(
            "`max_exponent` was not judged, since `{scenario}` ran at only one value of `{over}`"
        ))
    })
}

/// The exit status of a command that would end with `code` if no exponent were bounded.
pub fn with_status(code: u8, sweeps: &[Sweep]) -> u8 {
    match (code, scaling::outcome(sweeps).map(status)) {
        (0, Some(own)) | (INCONCLUSIVE, Some(own @ FAILED)) => own,
        _ => code,
    }
}
