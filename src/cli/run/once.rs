//! One run of one variant, from its id and folder to its summary.

use std::path::Path;
use std::process::ExitCode;

use k8s_openapi::jiff::Timestamp;

use super::{Args, Side};
use crate::cli::loading;
use crate::cli::report::{after_run, show_run};
use crate::cli::{BROKEN, INVALID, Kubeconfig, fail, shell_word, tell};
use crate::cluster::RestConfig;
use crate::plan::{RunInfo, Variant};
use crate::run::{self, Options, Outcome, Place, Signals};
use crate::syntax::Diagnostics;
use crate::text::clean;

impl Args {
    pub(super) async fn run_once(
        &self,
        side: &Side,
        variant: &Variant,
        signals: &Signals,
    ) -> Result<Outcome, ExitCode> {
        let Side {
            place, loaded, out, ..
        } = side;
        let id = format!("run-{}", unique());
        let names = [Some(&loaded.scenario.name), variant.name.as_ref()];
        let title = names
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        let folder = out.join(format!("{}-{id}", file_name(&title)));
        let unwritable = |error| {
            fail(
                BROKEN,
                format!("cannot make `{}`: {error}", folder.display()),
            )
        };
        let info = RunInfo {
            namespace: self.namespace.clone().unwrap_or(format!("perfdsl-{id}")),
            sandbox: matches!(place, Place::Sandbox(_)),
            folder: std::path::absolute(&folder)
                .map_err(unwritable)?
                .display()
                .to_string(),
            seed: self.seed,
            validating: false,
            id,
        };
        let mut problems = Diagnostics::default();
        let mut plan = loaded.plan(variant, &info, &mut problems).ok_or_else(|| {
            loading::show(&problems);
            ExitCode::from(INVALID)
        })?;
        plan.sandbox.audited |= self.audit;
        // `create_dir` fails on an existing folder, so no earlier results are ever overwritten.
        std::fs::create_dir_all(out)
            .and_then(|()| std::fs::create_dir(&folder))
            .map_err(unwritable)?;
        let side = side
            .name
            .map(|name| format!(", side {name}"))
            .unwrap_or_default();
        let seed = plan.is_random().then(|| format!(", seed {}", info.seed));
        let seed = seed.unwrap_or_default();
        tell(&format!("\n{}{side}: {}{seed}", clean(&title), info.id));
        let options = Options {
            cleanup_command: match place {
                Place::Cluster(target) => {
                    cleanup_command(&info.id, &self.cluster, target, &self.out)
                }
                Place::Sandbox(_) => String::new(),
            },
            info: &info,
            labels: self.labels.to_map(),
            folder,
            place,
            namespace_given: self.namespace.is_some(),
            keep: self.keep,
            coordinator: self.coordinator.as_deref(),
        };
        let outcome = run::execute(&plan, &options, signals).await;
        show_run(&options.folder, &outcome.results);
        after_run(&options.folder, &outcome.results);
        Ok(outcome)
    }
}

/// The command that removes what a run has left.
pub(in crate::cli) fn cleanup_command(
    id: &str,
    given: &Kubeconfig,
    target: &RestConfig,
    out: &Path,
) -> String {
    let mut command = format!("perfdsl cleanup {id}");
    if let Some(path) = &given.kubeconfig {
        command += &format!(" --kubeconfig {}", shell_word(&path.to_string_lossy()));
    }
    if !target.files.is_empty() {
        command += &format!(" --context {}", shell_word(&target.context));
    }
    if out != Path::new("results") {
        command += &format!(" --out {}", shell_word(&out.to_string_lossy()));
    }
    command
}

/// The time, and a random suffix.
pub(super) fn unique() -> String {
    let suffix: String = std::iter::repeat_with(|| fastrand::digit(36))
        .take(4)
        .collect();
    format!("{}-{suffix}", Timestamp::now().strftime("%Y%m%d-%H%M%S"))
}

pub(super) fn file_name(title: &str) -> String {
    let name: String = title
        .chars()
        .map(|c| {
            if c.is_alphanumeric() || "_=,".contains(c) {
                c
            } else {
                '-'
            }
        })
        .collect();
    name[..name.floor_char_boundary(150)]
        .trim_matches('-')
        .to_owned()
}
