//! `perfdsl job`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::labels::Labels;
use super::loading::{self, Loaded, Values};
use super::run::namespace as dns_label;
use super::{BROKEN, INVALID, Kubeconfig, duration, fail, say, tell};
use crate::job::{self, Inputs, Names, Needs, Spec};
use crate::plan::{Plan, RunInfo, Tree};
use crate::syntax::Diagnostics;

/// Leaves room in a pod's host name for its index and suffix.
const MAX_NAME: usize = 50;

/// Print the manifests that run a scenario inside the cluster, as a Job
#[derive(clap::Args)]
pub struct Args {
    /// The scenario
    file: PathBuf,
    /// An image that has this version of perfdsl on its PATH
    #[arg(long, default_value = concat!("perfdsl:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// The user id to run as, for an image whose own user is root or a name
    #[arg(long, value_name = "UID", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    run_as_user: Option<u32>,
    /// The Job's name [default: perfdsl- and the scenario's]
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// Where the Job itself lives
    #[arg(long, short, value_name = "NAME", default_value = "default", value_parser = dns_label)]
    namespace: String,
    /// Put the load in this existing namespace, instead of one that the manifests make
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    workload_namespace: Option<String>,
    /// Share the load among this many pods
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    shards: u8,
    /// How long shards wait for each other to start
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    start_timeout: Duration,
    /// Run each variant this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// What `random` and `choice` draw from [default: a new one each time the Job runs]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    labels: Labels,
    /// Ask the cluster what custom kinds are called, instead of guessing
    #[arg(long = "cluster")]
    ask_cluster: bool,
    #[command(flatten)]
    cluster: Kubeconfig,
    #[command(flatten)]
    values: Values,
}

pub async fn run(args: Args) -> ExitCode {
    args.print().await.err().unwrap_or(ExitCode::SUCCESS)
}

impl Args {
    async fn print(&self) -> Result<(), ExitCode> {
        let mut problems = Diagnostics::default();
        let planned = self.plan(&mut problems);
        let valid = loading::show(&problems);
        let (loaded, spec, run, plans, tree) = planned.filter(|_| valid).ok_or(INVALID)?;
        let names = &spec.names;
        if run.namespace == names.namespace {
            let why = "the Job's own pods would be counted in the workload's namespace; give them different ones";
            return Err(fail(INVALID, why));
        }
        let inputs = Inputs::new(names, &loaded.scenario, &loaded.inputs, &tree, &plans)
            .map_err(|why| fail(INVALID, why))?;
        let client = match self.ask_cluster {
            true => Some(self.cluster.connect().await?.1),
            false => None,
        };
        let hide = |text: &str| (plans.iter()).fold(text.to_owned(), |t, p| p.secrets.hide(&t));
        let needs = Needs::of(&plans, &run, client.as_ref()).await;
        let needs = needs.map_err(|why| fail(INVALID, hide(&why)))?;
        for note in &needs.notes {
            tell(&format!("warning: {}", hide(note)));
        }
        if inputs.is_too_large_for_apply(names) {
            tell("warning: the files are too large for `kubectl apply`; use `kubectl create`");
        }
        let documents = job::manifests(&spec, &plans, &inputs, needs)
            .iter()
            .map(|object| serde_saphyr::to_string(object).map(|text| format!("---\n{text}")))
            .collect::<Result<String, _>>();
        say(&documents.map_err(|error| fail(BROKEN, error))?);
        let Names { job, namespace } = names;
        tell(&format!(
            "once these are created, `perfdsl collect {job} -n {namespace}` gets the results"
        ));
        Ok(())
    }

    fn plan(&self, problems: &mut Diagnostics) -> Option<(Loaded, Spec, RunInfo, Vec<Plan>, Tree)> {
        let loaded = self.values.load(&self.file, false, problems)?;
        let after_scenario = || label(&format!("perfdsl-{}", loaded.scenario.name), MAX_NAME);
        let names = Names {
            job: self.name.clone().unwrap_or_else(after_scenario),
            namespace: self.namespace.clone(),
        };
        let workload = match &self.workload_namespace {
            Some(given) => (given.clone(), false),
            None => (
                label(&format!("{}-{}-load", names.job, names.namespace), 63),
                true,
            ),
        };
        let run = RunInfo {
            seed: self.seed.unwrap_or_default(),
            ..loading::future_run(false, Some(&workload.0))
        };
        let tree = loaded.files(&run, problems)?;
        // Its mistakes have just been reported.
        let plans = loaded.rehearse(&run, &mut Diagnostics::default());
        let spec = Spec {
            names,
            image: self.image.clone(),
            run_as_user: self.run_as_user,
            shards: self.shards.into(),
            runs: self.runs,
            seed: self.seed,
            labels: self.labels.to_map(),
            variant: self.values.variant.clone(),
            start_timeout: self.start_timeout,
            workload,
        };
        Some((loaded, spec, run, plans, tree))
    }
}

/// The nearest DNS label of at most this length.
fn label(text: &str, length: usize) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let label: String = words
        .join("-")
        .to_lowercase()
        .chars()
        .take(length)
        .collect();
    label.trim_end_matches('-').to_owned()
}

pub fn name(text: &str) -> Result<String, String> {
    let fitting = dns_label(text).ok().filter(|name| name.len() <= MAX_NAME);
    fitting.ok_or(format!(
        "a Job's name has up to {MAX_NAME} lower-case letters, digits and dashes"
    ))
}
