//! `perfdsl run`

mod once;
pub mod pod;
mod prepare;
mod versus;

pub(super) use once::cleanup_command;

use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;

use super::labels::Labels;
use super::loading::{Loaded, Values, pair};
use super::report::{after_runs, write_junit};
use super::{BROKEN, FAILED, INVALID, Kubeconfig, fail, say, scaling};
use crate::compare::scaling::sweeps;
use crate::report::{self, Overall};
use crate::results::Status;
use crate::run::{Coordinator, Outcome, Place, Signals, Stop};

/// Run a scenario on the kubeconfig's cluster, or in a sandbox if there is none
#[derive(clap::Args)]
pub struct Args {
    /// The scenario: a file, or a name from `perfdsl list`. With it, --help lists its parameters
    file: PathBuf,
    /// Run each variant this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// What `random` and `choice` draw from [default: a new one, which all the runs share]
    #[arg(long, value_name = "N", default_value_t = fastrand::u32(..).into(), hide_default_value = true)]
    seed: u64,
    #[command(flatten)]
    labels: Labels,
    /// Where each run's folder goes
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// Also write JUnit XML for all runs together
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Use a local control plane, even if there is a kubeconfig
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    sandbox: bool,
    /// Swap one of the sandbox's programs, or give an add-on an input as NAME.KEY=VALUE
    #[arg(long, value_name = "NAME=VERSION_OR_PATH", value_parser = pair)]
    addon: Vec<(String, String)>,
    /// Count each sandbox process's requests by resource, from the API server's audit log
    #[arg(long)]
    audit: bool,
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
    #[command(flatten)]
    versus: versus::Versus,
    #[arg(skip)]
    coordinator: Option<Rc<Coordinator>>,
}

/// What to run, and where. An A/B has two.
struct Side {
    /// `A` or `B`, if there are two.
    name: Option<&'static str>,
    place: Place,
    loaded: Loaded,
    /// Where its runs' folders go.
    out: PathBuf,
    /// In an A/B, how many gated figures its variants can yield.
    most_gated: usize,
}

pub async fn run(args: Args) -> ExitCode {
    // However this process ends, the file must not go on showing an earlier pass.
    if let Err(error) = write_junit(args.junit.as_deref(), &[], &Overall::unfinished()) {
        return fail(INVALID, error);
    }
    let sides = match args.prepare().await {
        Ok(sides) => sides,
        Err(code) => return code,
    };
    let signals = match Signals::listen() {
        Ok(signals) => signals,
        Err(error) => return fail(BROKEN, error),
    };
    let (mut runs, mut code) = (Vec::new(), 0);
    let trial = args.start_trial(&sides);
    let goes_on = |done: &usize| match &trial {
        Some(trial) => trial.goes_on(*done),
        None => *done < args.runs as usize,
    };
    let rounds = (0..).take_while(goes_on);
    let variants = rounds.flat_map(|_| &sides[0].loaded.variants);
    let turns = variants.flat_map(|variant| sides.iter().map(move |side| (side, variant)));
    let mut cannot_go_on = false;
    for (side, variant) in turns {
        let Outcome { mut results, stop } = match args.run_once(side, variant, &signals).await {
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
        cannot_go_on =
            signals.received().is_some() || !results.leftovers.is_empty() || code == INVALID;
        if let Some(name) = side.name {
            report::qualify(&mut results, name);
        }
        runs.push(results);
        if cannot_go_on {
            break;
        }
    }
    let overall = match trial {
        Some(trial) if runs.len() > 1 => {
            let comparison = trial.conclude(!cannot_go_on).filter(|_| !cannot_go_on);
            code = comparison
                .as_ref()
                .map_or(BROKEN, |of| super::compare::status(of.outcome));
            let mut overall = comparison.map_or_else(Overall::unfinished, Overall::compared);
            // The sides take turns. A broken bound in A may be just what B mends.
            overall.sweeps = sweeps(runs.iter().skip(1).step_by(2));
            scaling::after_runs(&runs, &overall.sweeps);
            overall
        }
        _ => {
            if runs.len() > 1 {
                say(&format!("\n{}", report::side_by_side(&runs)));
            }
            let overall = after_runs(&args.out, &runs);
            let planned = args.runs as usize * sides[0].loaded.variants.len() * sides.len();
            match runs.len() == planned {
                true => overall,
                false => Overall::unfinished(),
            }
        }
    };
    code = scaling::with_status(code, &overall.sweeps);
    if let Err(error) = write_junit(args.junit.as_deref(), &runs, &overall) {
        return fail(BROKEN, error);
    }
    ExitCode::from(signals.received().map_or(code, |signal| 128 + signal as u8))
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let fits = (1..=63).contains(&text.len())
        && text.chars().all(is_allowed)
        && text.trim_matches('-') == text;
    fits.then(|| text.to_owned())
        .ok_or("a namespace has up to 63 lower-case letters, digits and dashes")
}
