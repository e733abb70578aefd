//! All that can refuse a run before anything is touched.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use super::{Args, Side};
use crate::cli::loading;
use crate::cli::{INVALID, fail, tell};
use crate::plan::Plan;
use crate::run::Place;
use crate::sandbox::{self, Overrides};
use crate::syntax::{Diagnostic, Diagnostics};

impl Args {
    pub(super) async fn prepare(&self) -> Result<Vec<Side>, ExitCode> {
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
        let mut sides = Vec::from_iter(loaded.map(|loaded| Side {
            name: None,
            place,
            loaded,
            out: self.out.clone(),
            most_gated: 0,
        }));
        if let [a] = &mut sides[..] {
            let plans = self.rehearse(a, &mut problems);
            if self.versus.is_asked() {
                let b = self.second_side(a, &plans, &mut problems);
                sides.push(b);
            }
        }
        if !loading::show(&problems) || sides.is_empty() {
            return Err(ExitCode::from(INVALID));
        }
        self.confirm(&sides[0].place)
            .then_some(sides)
            .ok_or_else(|| fail(INVALID, "not confirmed; nothing was touched"))
    }

    /// The side's plans, checked against the place where they will run.
    pub(super) fn rehearse(&self, side: &Side, problems: &mut Diagnostics) -> Vec<Plan> {
        let run = loading::future_run(
            matches!(side.place, Place::Sandbox(_)),
            self.namespace.as_deref(),
        );
        let plans = side.loaded.rehearse(&run, problems);
        let mut refuse =
            |message: &str, help: &str| problems.add(Diagnostic::new(message).help(help));
        match &side.place {
            Place::Cluster(_) if !self.addon.is_empty() => {
                refuse("`--addon` is for the sandbox", "add `--sandbox`")
            }
            Place::Cluster(_) if self.audit => {
                refuse("`--audit` is for the sandbox", "add `--sandbox`")
            }
            _ if self.keep && self.versus.is_asked() => refuse(
                "with `--keep`, each side would measure what the other has left",
                "run one side alone to look at what it makes",
            ),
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
        plans
    }

    /// Prints the target, and asks before loading a remote cluster that `--context` did not name.
    fn confirm(&self, place: &Place) -> bool {
        let Place::Cluster(target) = place else {
            tell("target: a new sandbox on this machine");
            return true;
        };
        tell(&format!(
            "target: {} (context `{}`)",
            target.server(),
            target.context
        ));
        if self.yes
            || self.cluster.context.is_some()
            || target.is_loopback()
            || !std::io::stdin().is_terminal()
        {
            return true;
        }
        _ = write!(std::io::stderr(), "Put load on this cluster? [y/N] ");
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer).is_ok()
            && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }
}
