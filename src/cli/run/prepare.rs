//! All that can refuse a run before anything is touched.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use super::Args;
use crate::cli::loading::{self, Loaded};
use crate::cli::{INVALID, fail};
use crate::run::Place;
use crate::sandbox::{self, Overrides};
use crate::syntax::{Diagnostic, Diagnostics};

impl Args {
    pub(super) async fn prepare(&self) -> Result<(Place, Loaded), ExitCode> {
        let target = if self.sandbox {
            None
        } else {
            self.cluster
                .load()
                .await
                .map_err(|error| fail(INVALID, error))?
        };
        let place = target.map_or(Place::Sandbox(Overrides(self.addon.clone())), |target| {
            Place::Cluster(target.into())
        });
        let mut problems = Diagnostics::default();
        let loaded = self.values.load(&self.file, false, &mut problems);
        let run = loading::future_run(
            matches!(place, Place::Sandbox(_)),
            self.namespace.as_deref(),
        );
        let plans = loaded
            .as_ref()
            .map(|loaded| loaded.rehearse(&run, &mut problems))
            .unwrap_or_default();
        let mut refuse =
            |message: &str, help: &str| problems.add(Diagnostic::new(message).help(help));
        match &place {
            Place::Cluster(_) if !self.addon.is_empty() => {
                refuse("`--addon` is for the sandbox", "add `--sandbox`")
            }
            Place::Cluster(_) if self.keep && plans.len() * self.runs as usize > 1 => {
                refuse(
                    "with `--keep`, each run would measure what the one before has left",
                    "choose one with `--variant`",
                );
            }
            Place::Sandbox(_) if self.keep => {
                refuse(
                    "a run's sandbox ends with the run, so `--keep` would keep nothing",
                    "start one with `perfdsl sandbox up`, and pass its `--kubeconfig`",
                );
            }
            Place::Sandbox(overrides) => {
                let wrong = plans
                    .iter()
                    .filter_map(|plan| sandbox::check_overrides(&plan.sandbox, overrides).err());
                wrong.for_each(|error| problems.add(Diagnostic::new(error.to_string())));
            }
            Place::Cluster(_) => {}
        }
        let valid = loading::show(&problems);
        let loaded = loaded.filter(|_| valid).ok_or(ExitCode::from(INVALID))?;
        self.confirm(&place)
            .then_some((place, loaded))
            .ok_or_else(|| fail(INVALID, "not confirmed; nothing was touched"))
    }

    /// Prints the target, and asks before loading a remote cluster that `--context` did not name.
    fn confirm(&self, place: &Place) -> bool {
        let mut stderr = std::io::stderr();
        let Place::Cluster(target) = place else {
            _ = writeln!(stderr, "target: a new sandbox on this machine");
            return true;
        };
        _ = writeln!(
            stderr,
            "target: {} (context `{}`)",
            target.server(),
            target.context
        );
        if self.yes
            || self.cluster.context.is_some()
            || target.is_loopback()
            || !std::io::stdin().is_terminal()
        {
            return true;
        }
        _ = write!(stderr, "Put load on this cluster? [y/N] ");
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer).is_ok()
            && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }
}
