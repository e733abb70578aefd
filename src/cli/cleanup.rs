//! `perfdsl cleanup`: removes what a killed or kept run left.

use std::{path::PathBuf, process::ExitCode};

use futures::future::try_join_all;

use super::{BROKEN, INVALID, Kubeconfig, fail, say, tell};
use crate::cluster::{self, Cleaned, Client, Liveness, Trace};

/// Remove what a killed or kept run left in the cluster, or list such runs
#[derive(clap::Args)]
pub struct Args {
    /// The run to clean up after; without it, the runs are only listed
    #[arg(value_parser = run_id)]
    run_id: Option<String>,
    #[command(flatten)]
    cluster: Kubeconfig,
    /// Where to look for the run's journal, which tells what to put back on others' objects
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("there is no kubeconfig; name one with `--kubeconfig`")]
    NoCluster,
    #[error(transparent)]
    Kubeconfig(cluster::Error),
    #[error("{server} has nothing of a run `{id}`; `perfdsl cleanup` lists the runs that it has")]
    Unknown { id: String, server: String },
    #[error("run `{0}` is still going on, so it was left alone")]
    Live(String),
    #[error("some of run `{id}` is left:\n  {}", .left.join("\n  "))]
    Left { id: String, left: Vec<String> },
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
}

/// Carries out the command.
pub async fn run(args: Args) -> ExitCode {
    let Err(error) = execute(args).await else {
        return ExitCode::SUCCESS;
    };
    let code = match error {
        Error::NoCluster | Error::Kubeconfig(_) | Error::Unknown { .. } => INVALID,
        Error::Live(_) | Error::Left { .. } | Error::Cluster(_) => BROKEN,
    };
    fail(code, error)
}

async fn execute(args: Args) -> Result<(), Error> {
    let target = args.cluster.load().await;
    let target = target.map_err(Error::Kubeconfig)?.ok_or(Error::NoCluster)?;
    let server = target.server();
    tell(&format!("cluster {server} (context `{}`)", target.context));
    let client = Client::connect(&target).await?;
    let mut traces = cluster::traces(&client, &args.out, args.run_id.as_deref()).await?;
    if traces.iter().any(|trace| trace.local_liveness().is_none()) {
        tell("watching for signs of life, for up to 20s");
    }
    match args.run_id {
        None => list(&client, &traces).await,
        Some(id) => clean(&client, traces.pop().ok_or(Error::Unknown { id, server })?).await,
    }
}

async fn list(client: &Client, traces: &[Trace]) -> Result<(), Error> {
    let Some(width) = traces.iter().map(|trace| trace.id.len().max(3)).max() else {
        say("no run has left anything");
        return Ok(());
    };
    let states = try_join_all(traces.iter().map(|trace| trace.liveness(client))).await?;
    say(&format!(
        "{:width$}  {:7}  {:20}  OBJECTS  SCENARIO",
        "RUN", "STATE", "STARTED"
    ));
    for (trace, state) in traces.iter().zip(&states) {
        let state = match state {
            Liveness::Live => "running",
            Liveness::Over => "over",
        };
        let started = trace.started.as_deref().unwrap_or("-");
        let scenario = trace.scenario.as_deref().unwrap_or("-");
        say(&format!(
            "{:width$}  {state:7}  {started:20}  {:7}  {scenario}",
            trace.id, trace.objects
        ));
    }
    if states.contains(&Liveness::Over) {
        tell("`perfdsl cleanup RUN` removes what a run that is over has left");
    }
    Ok(())
}

async fn clean(client: &Client, trace: Trace) -> Result<(), Error> {
    let id = trace.id.clone();
    if trace.liveness(client).await? == Liveness::Live {
        return Err(Error::Live(id));
    }
    if !trace.has_journal() {
        tell(
            "warning: without the run's journal, changes to others' objects are not put back; `--out` says where to look for it",
        );
    }
    tell(&format!("cleaning up after run `{id}`"));
    let Cleaned { left, warnings } = trace.clean(client).await?;
    for warning in warnings {
        tell(&format!("warning: {warning}"));
    }
    if !left.is_empty() {
        return Err(Error::Left { id, left });
    }
    say(&format!("nothing of run `{id}` is left"));
    Ok(())
}

/// An id goes into a label selector, where other characters would change what is selected.
fn run_id(text: &str) -> Result<String, &'static str> {
    let inner = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let fits =
        (1..=63).contains(&text.len()) && text.chars().all(inner) && text.trim_matches('-') == text;
    fits.then(|| text.to_owned())
        .ok_or("a run's id has only letters, digits and dashes")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        cluster::{RestConfig, RunOptions, Session},
        sandbox::testing::kubeconfig,
    };

    #[tokio::test]
    async fn a_live_run_is_refused_a_kept_one_removed_and_then_unknown() {
        let out = tempfile::tempdir().unwrap();
        let id = format!("cli-{}", fastrand::u32(..));
        let target = RestConfig::load(Some(kubeconfig()), None)
            .await
            .unwrap()
            .unwrap();
        let options = RunOptions {
            id: id.clone(),
            scenario: "Test".into(),
            namespace: "default".into(),
            namespace_given: true,
            journal: out.path().join("journal.jsonl"),
        };
        let session = Session::new(Client::connect(&target).await.unwrap(), options);
        session.open().await.unwrap();
        let cleanup = || {
            run(Args {
                run_id: Some(id.clone()),
                cluster: Kubeconfig {
                    kubeconfig: Some(kubeconfig().into()),
                    context: None,
                },
                out: out.path().into(),
            })
        };
        assert_eq!(cleanup().await, ExitCode::from(3));
        session.keep().await;
        assert_eq!(cleanup().await, ExitCode::SUCCESS);
        assert_eq!(cleanup().await, ExitCode::from(2));
    }

    #[test]
    fn an_id_cannot_widen_the_selector() {
        assert!(run_id("20261225-ab12").is_ok());
        assert!(
            ["", "a,b", "a!=b", "-a"]
                .iter()
                .all(|id| run_id(id).is_err())
        );
    }
}
