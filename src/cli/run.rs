//! `perfdsl run`

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use k8s_openapi::jiff::Timestamp;

use super::loading::{self, Loaded, Values, pair};
use super::{BROKEN, FAILED, INVALID, Kubeconfig, fail, say};
use crate::plan::{RunInfo, Variant};
use crate::report;
use crate::results::Status;
use crate::run::{self, Options, Outcome, Place, Signals, Stop};
use crate::sandbox::{self, Overrides};
use crate::syntax::{Diagnostic, Diagnostics};

/// Run a scenario on the kubeconfig's cluster, or in a sandbox if there is none
#[derive(clap::Args)]
pub struct Args {
    /// The scenario
    file: PathBuf,
    /// Run each variant this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Where each run's folder goes
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// Use a local control plane, even if there is a kubeconfig
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    sandbox: bool,
    /// Swap one of the sandbox's programs, or give an add-on an input as NAME.KEY=VALUE
    #[arg(long, value_name = "NAME=VERSION_OR_PATH", value_parser = pair)]
    addon: Vec<(String, String)>,
    #[command(flatten)]
    cluster: Kubeconfig,
    /// Use this namespace instead of a new one
    #[arg(long, short, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// Leave what the run made in the cluster
    #[arg(long)]
    keep: bool,
    /// Do not ask before loading a remote cluster
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    values: Values,
}

pub async fn run(args: Args) -> ExitCode {
    let (place, loaded) = match args.prepare().await {
        Ok(prepared) => prepared,
        Err(code) => return code,
    };
    let signals = match Signals::listen() {
        Ok(signals) => signals,
        Err(error) => return fail(BROKEN, error),
    };
    let (mut runs, mut code) = (Vec::new(), 0);
    for variant in (0..args.runs).flat_map(|_| &loaded.variants) {
        let Outcome { results, stop } =
            match args.run_once(&loaded, variant, &place, &signals).await {
                Ok(outcome) => outcome,
                Err(code) => return code,
            };
        code = code.max(match (results.status, stop) {
            (Status::Passed, _) => 0,
            (Status::Failed, _) => FAILED,
            (_, Some(Stop::Invalid(_))) if runs.is_empty() => INVALID,
            _ => BROKEN,
        });
        // What one run has left would be measured by the next.
        let cannot_go_on =
            signals.received().is_some() || !results.leftovers.is_empty() || code == INVALID;
        runs.push(results);
        if cannot_go_on {
            break;
        }
    }
    if runs.len() > 1 {
        say(&format!("\n{}", report::side_by_side(&runs)));
    }
    ExitCode::from(signals.received().map_or(code, |signal| 128 + signal as u8))
}

impl Args {
    /// All that can refuse the run before anything is touched.
    async fn prepare(&self) -> Result<(Place, Loaded), ExitCode> {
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

    async fn run_once(
        &self,
        loaded: &Loaded,
        variant: &Variant,
        place: &Place,
        signals: &Signals,
    ) -> Result<Outcome, ExitCode> {
        let suffix: String = std::iter::repeat_with(|| fastrand::digit(36))
            .take(4)
            .collect();
        let id = format!(
            "run-{}-{suffix}",
            Timestamp::now().strftime("%Y%m%d-%H%M%S")
        );
        let names = [Some(&loaded.scenario.name), variant.name.as_ref()];
        let title = names
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        let folder = self.out.join(format!("{}-{id}", file_name(&title)));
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
            validating: false,
            id,
        };
        let mut problems = Diagnostics::default();
        let plan = loaded.plan(variant, &info, &mut problems).ok_or_else(|| {
            loading::show(&problems);
            ExitCode::from(INVALID)
        })?;
        // `create_dir` fails on an existing folder, so no earlier results are ever overwritten.
        std::fs::create_dir_all(&self.out)
            .and_then(|()| std::fs::create_dir(&folder))
            .map_err(unwritable)?;
        _ = writeln!(
            std::io::stderr(),
            "\n{}: {}",
            report::clean(&title),
            info.id
        );
        let options = Options {
            cleanup_command: self.cleanup_command(&info.id, place),
            info: &info,
            folder,
            place,
            namespace_given: self.namespace.is_some(),
            keep: self.keep,
        };
        let outcome = run::execute(&plan, &options, signals).await;
        say(&format!(
            "\n{}\nresults: {}",
            report::summary(&outcome.results).trim_end(),
            options.folder.display()
        ));
        Ok(outcome)
    }

    fn cleanup_command(&self, id: &str, place: &Place) -> String {
        let mut command = format!("perfdsl cleanup {id}");
        if let Some(path) = &self.cluster.kubeconfig {
            command += &format!(" --kubeconfig {}", shell_word(&path.to_string_lossy()));
        }
        if let Place::Cluster(target) = place
            && !target.files.is_empty()
        {
            command += &format!(" --context {}", shell_word(&target.context));
        }
        if self.out != Path::new("results") {
            command += &format!(" --out {}", shell_word(&self.out.to_string_lossy()));
        }
        command
    }
}

fn shell_word(text: &str) -> String {
    let is_plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./:@".contains(c));
    if is_plain && !text.is_empty() {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "'\\''"))
    }
}

fn file_name(title: &str) -> String {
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

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let fits = (1..=63).contains(&text.len())
        && text.chars().all(is_allowed)
        && text.trim_matches('-') == text;
    fits.then(|| text.to_owned())
        .ok_or("a namespace has up to 63 lower-case letters, digits and dashes")
}
