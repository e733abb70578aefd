//! `perfdsl plan`

use std::path::PathBuf;
use std::process::ExitCode;

use super::loading::{self, Values};
use crate::syntax::Diagnostics;

/// Print a scenario's parameters, phases and rendered manifests
#[derive(clap::Args)]
pub struct Args {
    /// The scenario: a file, or a name from `perfdsl list`. With it, --help lists its parameters
    file: PathBuf,
    /// Plan for a cluster other than the sandbox, where `run.sandbox` is false
    #[arg(long)]
    no_sandbox: bool,
    #[command(flatten)]
    values: Values,
}

pub fn run(args: &Args) -> ExitCode {
    let mut problems = Diagnostics::default();
    let loaded = args.values.load(&args.file, false, &mut problems);
    let plans = loaded
        .map(|loaded| loaded.rehearse(&loading::future_run(!args.no_sandbox, None), &mut problems));
    if !loading::show(&problems) {
        return ExitCode::from(super::INVALID);
    }
    let printed: Vec<_> = plans
        .iter()
        .flatten()
        .map(crate::plan::print::print)
        .collect();
    super::say(&printed.join("\n"));
    ExitCode::SUCCESS
}
