//! `perfdsl compare`

use std::path::PathBuf;
use std::process::ExitCode;

use super::{INVALID, fail, say};
use crate::{report, results};

/// Show two sets of stored runs side by side
#[derive(clap::Args)]
pub struct Args {
    /// The baseline's runs
    a: PathBuf,
    /// The runs to judge
    b: PathBuf,
}

pub fn run(args: &Args) -> ExitCode {
    let mut runs = Vec::new();
    for path in [&args.a, &args.b] {
        match results::load(path) {
            Ok(side) => runs.extend(side.into_iter().map(|(_, results)| results)),
            Err(error) => return fail(INVALID, error),
        }
    }
    say(&report::side_by_side(&runs));
    ExitCode::SUCCESS
}
