//! `perfdsl validate`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::loading::{self, Values};
use crate::plan::{self, RunInfo};
use crate::syntax::{Diagnostic, Diagnostics, File};

/// Find a scenario's mistakes, in every variant, without a cluster
#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, or folders to search for them
    #[arg(value_name = "FILE_OR_DIR", default_value = "scenarios")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    values: Values,
}

pub async fn run(args: Args) -> ExitCode {
    let mut problems = Diagnostics::default();
    let files: Vec<_> = args
        .paths
        .iter()
        .flat_map(|path| scenario_files(path, &mut problems))
        .collect();
    let mut valid = loading::show(&problems);
    for file in files {
        let mut problems = Diagnostics::default();
        let run = RunInfo {
            validating: true,
            ..loading::future_run(true, None)
        };
        let loaded = args.values.load(&file, true, &mut problems);
        let plans = loaded
            .map(|loaded| loaded.rehearse(&run, &mut problems))
            .unwrap_or_default();
        if loading::show(&problems) {
            let variants = if plans.len() > 1 {
                format!(" ({} variants)", plans.len())
            } else {
                String::new()
            };
            super::say(&format!("ok {}{variants}", file.display()));
        } else {
            valid = false;
        }
    }
    if valid {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(super::INVALID)
    }
}

fn scenario_files(path: &Path, problems: &mut Diagnostics) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let mut files = Vec::new();
    search(path, &mut files, problems);
    if files.is_empty() {
        problems.add(Diagnostic::new(format!(
            "`{}` holds no scenario",
            path.display()
        )));
    }
    files.sort();
    files
}

fn search(folder: &Path, files: &mut Vec<PathBuf>, problems: &mut Diagnostics) {
    let entries = folder
        .read_dir()
        .map_err(|error| Diagnostic::new(format!("cannot read `{}`: {error}", folder.display())));
    for entry in problems.keep(entries).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && !entry.file_name().as_encoded_bytes().starts_with(b".")
        {
            search(&path, files, problems);
        } else if File::is_yaml(&path) && !plan::is_part(&path) {
            files.push(path);
        }
    }
}
