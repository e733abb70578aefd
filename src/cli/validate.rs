//! `perfdsl validate`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::loading::{self, Values};
use super::{INVALID, Kubeconfig};
use crate::cluster::Client;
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
    let args = Arc::new(args);
    let check = |file: PathBuf| {
        let (args, client) = (args.clone(), client.clone());
        spawn_blocking(move || args.check(&file, client.as_ref()))
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut verdicts = stream::iter(files).map(check).buffered(2 * cores);
    while let Some(verdict) = verdicts.next().await {
        let (problems, approval) = verdict.expect("planning does not panic");
        _ = write!(std::io::stderr(), "{problems}");
        valid &= approval.inspect(|line| super::say(line)).is_some();
    }
    if valid {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(INVALID)
    }
}

impl Args {
    /// The file's problems as they are printed, and a line that approves it if none is an error.
    fn check(&self, file: &Path, client: Option<&Client>) -> (String, Option<String>) {
        let mut problems = Diagnostics::default();
        let run = RunInfo {
            validating: true,
            ..loading::future_run(client.is_none(), client.map(|_| self.namespace.as_str()))
        };
        let loaded = self.values.load(file, true, &mut problems);
        let plans = loaded
            .map(|loaded| loaded.rehearse(&run, &mut problems))
            .unwrap_or_default();
        for (plan, client) in plans.iter().zip(client.iter().cycle()) {
            let found =
                Handle::current().block_on(preflight::dry_run(plan, client, &self.namespace));
            found.into_iter().for_each(|problem| problems.add(problem));
        }
        let approval = match plans.len() {
            _ if problems.errors() > 0 => None,
            count @ 2.. => Some(format!("ok {} ({count} variants)", file.display())),
            _ => Some(format!("ok {}", file.display())),
        };
        (loading::rendered(&problems), approval)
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
