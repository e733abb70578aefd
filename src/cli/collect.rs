//! `perfdsl collect`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::job::name;
use super::report::{after_runs, show_run};
use super::run::{cleanup_command, namespace};
use super::{BROKEN, INVALID, Kubeconfig, duration, fail, say, tell};
use crate::job::{self, End, Names};
use crate::report;
use crate::results::{self, Results, Status};

/// Wait for a Job that `perfdsl job` printed, and bring back its results
#[derive(clap::Args)]
pub struct Args {
    /// The Job's name
    #[arg(value_parser = name)]
    name: String,
    /// Where the Job lives
    #[arg(long, short, value_name = "NAME", default_value = "default", value_parser = namespace)]
    namespace: String,
    /// Where each run's folder goes
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// How long to wait for the Job to start
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    start_timeout: Duration,
    /// Take the phases that have finished, without waiting for the end
    #[arg(long, conflicts_with = "start_timeout")]
    no_wait: bool,
    #[command(flatten)]
    cluster: Kubeconfig,
}

pub async fn run(args: Args) -> ExitCode {
    args.collect().await.unwrap_or_else(|code| code)
}

impl Args {
    async fn collect(&self) -> Result<ExitCode, ExitCode> {
        let (target, client) = self.cluster.connect().await?;
        let names = Names {
            job: self.name.clone(),
            namespace: self.namespace.clone(),
        };
        let job = names.own("jobs");
        tell(&format!("following {job} on {}", target.server()));
        let patience = (!self.no_wait).then_some(self.start_timeout);
        let collected = job::collect(&client, &names, patience, &self.out)
            .await
            .map_err(|error| fail(if error.is_usage() { INVALID } else { BROKEN }, error))?;
        let runs = show(&collected.folders)?;
        after_runs(&self.out, &runs);
        let is_over = !matches!(collected.end, End::Running);
        for run in runs.iter().filter(|_| is_over) {
            if run.status == Status::Running || !run.leftovers.is_empty() {
                let command = cleanup_command(&run.run_id, &self.cluster, &target, &self.out);
                tell(&format!("to remove what is left: {command}"));
            }
        }
        let why = match collected.end {
            End::Running => format!("{job} has not reported its end"),
            End::Died(why) => format!("{job} died before it could finish{why}"),
            End::Exited(_, Some(why)) => format!("{job} could not store all of its results: {why}"),
            End::Exited(exit, None) if runs.is_empty() => {
                format!("{job} ended with status {exit} before any run; `kubectl logs` says why")
            }
            End::Exited(0, None) if collected.orphaned => {
                format!("{job} no longer exists, so these may not be the results that you expect")
            }
            End::Exited(exit, None) => return Ok(exit.into()),
        };
        Err(fail(BROKEN, why))
    }
}

/// Prints the runs in these folders as `perfdsl run` would have.
fn show(folders: &[PathBuf]) -> Result<Vec<Results>, ExitCode> {
    let mut runs = Vec::new();
    for folder in folders {
        runs.extend(results::load(folder).map_err(|error| fail(BROKEN, error))?);
    }
    runs.sort_by_key(|(_, run)| run.started.0);
    for (folder, run) in &runs {
        show_run(folder, run);
    }
    let runs: Vec<_> = runs.into_iter().map(|(_, run)| run).collect();
    if runs.len() > 1 {
        say(&format!("\n{}", report::side_by_side(&runs)));
    }
    Ok(runs)
}
