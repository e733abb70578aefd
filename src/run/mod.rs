//! Carrying out a plan, from an empty folder to results and a clean cluster.

mod costs;
mod counted;
mod diagnosis;
mod export;
mod inquiry;
mod interpreter;
mod observer;
mod pace;
pub mod preflight;
mod recorder;
mod shards;
mod signals;
mod sources;
mod steps;
#[cfg(test)]
mod tests;
mod world;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::cluster::{self, Cleaned, Client, JOURNAL, RestConfig, RunOptions, Session};
use crate::metrics::{PodAccess, ServiceAccount};
use crate::plan::{Fault, Plan, RunInfo};
use crate::report::Progress;
use crate::results::{Results, Status};
use crate::sandbox::{Overrides, Sandbox};
use interpreter::Run;
use recorder::Recorder;

pub use inquiry::{Answer, Question};
pub use shards::{Coordinator, Link, Role, follow};
pub use signals::Signals;

pub enum Place {
    Sandbox(Overrides),
    Cluster(Box<RestConfig>),
}

pub struct Options<'a> {
    pub info: &'a RunInfo,
    pub labels: IndexMap<String, String>,
    pub folder: PathBuf,
    pub place: &'a Place,
    pub namespace_given: bool,
    pub keep: bool,
    /// The command that removes what this run leaves.
    pub cleanup_command: String,
    /// In a Job's pod, what leads the other shards.
    pub coordinator: Option<&'a Coordinator>,
}

/// Why a run ends early.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stop {
    /// A wait or a hold failed.
    #[error("{0}")]
    Failed(String),
    /// The cluster shows a mistake in the scenario, and nothing was touched.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Broken(String),
    #[error("interrupted")]
    Interrupted,
}

impl Stop {
    fn broken(cause: impl std::fmt::Display) -> Stop {
        Stop::Broken(cause.to_string())
    }
}

impl From<cluster::Error> for Stop {
    fn from(error: cluster::Error) -> Stop {
        Stop::broken(error)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Stop {
        match fault {
            Fault::NoData(_) => Stop::Failed(fault.to_string()),
            Fault::Invalid(why) | Fault::OverLimit(why) => Stop::Broken(why),
        }
    }
}

impl From<crate::syntax::Diagnostic> for Stop {
    fn from(diagnostic: crate::syntax::Diagnostic) -> Stop {
        Stop::broken(diagnostic)
    }
}

pub struct Outcome {
    pub results: Results,
    pub stop: Option<Stop>,
}

/// Runs one variant. Whatever happens, its results are saved and what it made is removed.
pub async fn execute(plan: &Plan, options: &Options<'_>, signals: &Signals) -> Outcome {
    let recorder = Recorder::new(plan, options.info, &options.folder);
    recorder.edit(|results| results.shards = options.coordinator.map(Coordinator::size));
    recorder.edit(|results| results.labels = options.labels.clone());
    let progress = Progress::new();
    let context = RunContext {
        plan,
        options,
        signals,
        recorder: &recorder,
        progress: &progress,
        pod_access: &Arc::new(PodAccess::new(ServiceAccount::Pending)),
    };
    if let Err(stop) = context.in_sandbox_or_cluster().await {
        recorder.stop(stop);
    }
    progress.clear();
    if signals.received().is_some() {
        recorder.stop(Stop::Interrupted);
    }
    recorder.conclude();
    // Only the run's folder outlives a pod.
    let within = options.coordinator.map(|_| options.folder.join("exports"));
    let exported = recorder.lend_to(&plan.exports, |results| {
        export::write_all(plan, results, within.as_deref(), &progress)
    });
    recorder.conclude();
    if let Err(stop) = exported.and(recorder.save()) {
        recorder.stop(stop);
        recorder.conclude();
        // If the results could not be saved, `stop` already says so.
        _ = recorder.save();
    }
    recorder.into_outcome()
}

#[derive(Clone, Copy)]
struct RunContext<'a> {
    plan: &'a Plan,
    options: &'a Options<'a>,
    signals: &'a Signals,
    recorder: &'a Recorder,
    progress: &'a Progress,
    pod_access: &'a Arc<PodAccess>,
}

impl<'a> RunContext<'a> {
    /// The coordinator, if there are other shards to lead.
    fn coordinator(self) -> Option<&'a Coordinator> {
        self.options
            .coordinator
            .filter(|coordinator| coordinator.size() > 1)
    }

    async fn in_sandbox_or_cluster(self) -> Result<(), Stop> {
        self.recorder.save()?;
        let overrides = match self.options.place {
            Place::Cluster(target) => return self.on_cluster(target, None).await,
            Place::Sandbox(overrides) => overrides,
        };
        let logs = self.options.folder.join("logs");
        let start = async {
            Sandbox::start(&self.plan.sandbox, overrides, &logs)
                .await
                .map_err(Stop::broken)
        };
        let sandbox = self.signals.unless_received(start).await?;
        let outcome = match RestConfig::load(Some(sandbox.kubeconfig()), None).await {
            Ok(Some(target)) => self.on_cluster(&target, Some(&sandbox)).await,
            Ok(None) => Err(Stop::broken("the sandbox has no kubeconfig")),
            Err(error) => Err(error.into()),
        };
        sandbox.stop().await;
        // The cluster is gone, and with it all that the journal lists.
        _ = std::fs::remove_file(self.options.folder.join(JOURNAL));
        outcome
    }

    async fn on_cluster(self, target: &RestConfig, sandbox: Option<&Sandbox>) -> Result<(), Stop> {
        let client = self
            .signals
            .unless_received(async { Ok(Client::connect(target).await?) })
            .await?;
        self.recorder.connected(&client, target, sandbox);
        let session = Session::new(client.clone(), self.session_options(&self.options.folder));
        let run = Run::new(self, &client, &session, target, sandbox)?;
        let work = async {
            let outcome = self.signals.unless_received(run.phases_in_company()).await;
            run.end_phase();
            run.save_timelines();
            if let Err(stop) = outcome {
                self.recorder.stop_clock();
                self.recorder.stop(stop);
            }
            // What there is so far is on disk before anything else can go wrong.
            self.recorder
                .save()
                .unwrap_or_else(|stop| self.recorder.stop(stop));
            if self.signals.received().is_some() {
                self.progress
                    .note("interrupted; cleaning up (interrupt again to leave at once)");
            }
            run.halt_shards().await;
            run.finally(self.plan.finally_timeout()).await;
            run.halt_shards().await;
            Box::pin(run.close_accounts()).await;
        };
        let death = async {
            match sandbox {
                Some(sandbox) => self.recorder.stop(Stop::broken(sandbox.died().await)),
                None => std::future::pending().await,
            }
        };
        let finished = tokio::select! {
            biased;
            () = death => None,
            finished = self.signals.unless_repeated(run.observing(work)) => finished,
        };
        run.end_phase();
        run.save_timelines();
        run.save_costs();
        drop(run);
        if sandbox.is_none() {
            let cleaned = match finished {
                Some(()) => self.signals.unless_repeated(self.clean_up(&session)).await,
                None => None,
            };
            if cleaned.is_none() {
                self.recorder
                    .edit(|results| results.leftovers.push("cleanup was interrupted".into()));
            }
            if self.options.keep || !self.recorder.results().leftovers.is_empty() {
                self.progress.note(&format!(
                    "to remove what is left: {}",
                    self.options.cleanup_command
                ));
            }
        }
        self.recorder.edit(|results| {
            results.requests = client.requests();
            if let Some(coordinator) = self.coordinator() {
                coordinator.add_requests(&mut results.requests);
            }
        });
        Ok(())
    }

    async fn clean_up(self, session: &Session) {
        if self.options.keep {
            return session.keep().await;
        }
        self.progress.phase("cleanup");
        self.progress.status("removing what the run made", "");
        let Cleaned { left, warnings } = session.cleanup().await;
        warnings.iter().for_each(|text| self.recorder.warn(text));
        self.progress.clear();
        let left: Vec<_> = left
            .iter()
            .map(|line| self.plan.secrets.hide(line))
            .collect();
        if !left.is_empty() && self.recorder.status() != Status::Error {
            self.recorder
                .stop(Stop::broken("cleanup could not remove everything"));
        }
        self.recorder.edit(|results| results.leftovers = left);
    }

    fn session_options(self, folder: &Path) -> RunOptions {
        RunOptions {
            id: self.options.info.id.clone(),
            scenario: self.plan.name.clone(),
            namespace: self.options.info.namespace.clone(),
            namespace_given: self.options.namespace_given,
            journal: folder.join(JOURNAL),
        }
    }
}
