//! Leaving the cluster as the run found it.

mod departed;
mod order;
mod remove;
mod restore;
mod survey;
mod trace;
mod trial;

use std::{sync::Mutex, time::Duration};

use indexmap::IndexSet;
use tokio::time::timeout;

pub(super) use self::departed::Departed;
use self::order::Stage;
pub use self::order::{is_custom, is_pod, is_workload};
pub(super) use self::survey::Listing;
pub use self::trace::{Liveness, Trace, traces};
use self::trial::Inventory;
use super::{
    Client, Error, Ownership,
    journal::{Journal, Scope},
};

/// How long to wait for a finalizer while nothing moves.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
pub const LIMIT: Duration = Duration::from_secs(30 * 60);

/// What cleanup could not do.
#[derive(Debug)]
pub struct Cleaned {
    /// What stays, each with its reason. A later cleanup may remove it.
    pub left: Vec<String>,
    /// The run's changes that were not put back, because someone else's came after them.
    pub warnings: Vec<String>,
}

/// One attempt to clean up after a run.
pub(super) struct Sweep<'a> {
    client: &'a Client,
    run: &'a str,
    ownership: Ownership,
    scopes: IndexSet<Scope>,
    patience: Duration,
    pub departed: Departed,
    /// What is not to be removed yet.
    spared: Inventory,
    /// What stays, each with its reason.
    left: IndexSet<String>,
    warnings: Vec<String>,
}

impl<'a> Sweep<'a> {
    pub fn new(
        client: &'a Client,
        run: &'a str,
        scopes: IndexSet<Scope>,
        patience: Duration,
    ) -> Self {
        Self {
            client,
            run,
            ownership: Ownership::new(run),
            scopes,
            patience,
            departed: Departed::default(),
            spared: Inventory::default(),
            left: IndexSet::new(),
            warnings: Vec::new(),
        }
    }

    pub async fn run(mut self, journal: Option<&Mutex<Journal>>) -> Cleaned {
        let work = async {
            if let Some(journal) = journal {
                self.restore(journal).await?;
            }
            self.remove_all().await
        };
        let cause = match timeout(LIMIT, work).await {
            Ok(outcome) => outcome.err().map(|error| error.to_string()),
            Err(_) => Some(format!(
                "it took more than {} minutes",
                LIMIT.as_secs() / 60
            )),
        };
        self.left
            .extend(cause.map(|cause| format!("whatever cleanup had not reached: {cause}")));
        Cleaned {
            left: self.left.into_iter().collect(),
            warnings: self.warnings,
        }
    }

    async fn remove_all(&mut self) -> Result<(), Error> {
        let mut survey = self.survey().await?;
        for stage in Stage::ALL {
            let mut batches = survey.take(stage);
            match stage {
                Stage::Cluster => self.spare_used_definitions(&mut batches).await?,
                // The Lease lets `perfdsl cleanup` list the run.
                Stage::Lease if !self.left.is_empty() => break,
                _ => {}
            }
            let gone = self.remove(batches).await?;
            if !gone && stage == Stage::CustomResources && survey.may_run_operator() {
                let rest = "the run's other objects: they may include the operator that has to finalize these";
                self.left.insert(rest.into());
                break;
            }
        }
        Ok(())
    }

    /// Notes a failure about one object and goes on, unless the server itself is gone.
    fn tolerate<T>(
        &mut self,
        what: impl std::fmt::Display,
        outcome: Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is_outage() => Err(error),
            Err(error) => {
                self.left.insert(format!("{what}: {error}"));
                Ok(None)
            }
        }
    }
}
