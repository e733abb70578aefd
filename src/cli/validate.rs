//! `perfdsl validate`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::loading::{self, Values};
use super::{INVALID, Kubeconfig};
use crate::plan::{self, RunInfo};
use crate::run::preflight;
use crate::syntax::{Diagnostic, Diagnostics, File};

/// Find a scenario's mistakes, in every variant, without a cluster
#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, or folders to search for them
    #[arg(value_name = "FILE_OR_DIR", default_value = "scenarios")]
    paths: Vec<PathBuf>,
    /// Also send every manifest to the cluster as a dry run, and check fields against its schemas
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    kubeconfig: Kubeconfig,
    /// The namespace for that dry run
    #[arg(
        long,
        short,
        value_name = "NAME",
        requires = "cluster",
        default_value = "default"
    )]
    namespace: String,
    #[command(flatten)]
    values: Values,
}

pub async fn run(args: Args) -> ExitCode {
    let client = match args.cluster {
        false => None,
        true => match args.kubeconfig.connect().await {
            Ok((_, client)) => Some(client),
            Err(code) => return code,
        },
    };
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
            ..loading::future_run(
                client.is_none(),
                client.as_ref().map(|_| args.namespace.as_str()),
            )
        };
        let loaded = args.values.load(&file, true, &mut problems);
        let plans = loaded
            .map(|loaded| loaded.rehearse(&run, &mut problems))
            .unwrap_or_default();
        for (plan, client) in plans.iter().zip(client.iter().cycle()) {
            preflight::dry_run(plan, client, &args.namespace)
                .await
                .into_iter()
                .for_each(|problem| problems.add(problem));
        }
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
        ExitCode::from(INVALID)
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
