//! What `eval` and `metrics` share: a cluster to read, and the names that mean something on it.

use std::path::PathBuf;
use std::process::ExitCode;

use indexmap::IndexMap;
use tokio::sync::OnceCell;

use super::loading::{self, Values};
use super::{BROKEN, INVALID, Kubeconfig, fail};
use crate::cluster::{Client, RestConfig};
use crate::metrics::{self, Connection};
use crate::plan::{Endpoint, Inquiry};
use crate::sandbox;
use crate::syntax::{Diagnostic, Diagnostics};

#[derive(clap::Args)]
#[group(id = "live")]
pub struct Args {
    /// A scenario whose parameters, selections, definitions and sources may be named
    #[arg(long, short, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The namespace to look in, instead of the kubeconfig's
    #[arg(long, short, value_name = "NAME", value_parser = super::run::namespace)]
    namespace: Option<String>,
    /// Use a sandbox that `perfdsl sandbox up` started
    #[arg(long, value_name = "NAME", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "default", conflicts_with_all = ["kubeconfig", "context"])]
    sandbox: Option<String>,
    #[command(flatten)]
    cluster: Kubeconfig,
    #[command(flatten)]
    values: Values,
}

pub struct Live {
    pub inquiry: Inquiry,
    pub target: Option<RestConfig>,
    pub namespace: String,
    processes: IndexMap<String, Vec<sandbox::Endpoint>>,
    client: OnceCell<Client>,
    problems: Diagnostics,
}

impl Args {
    /// Reads the kubeconfig and the scenario, but connects to nothing yet.
    pub async fn open(&self) -> Result<Live, ExitCode> {
        if self.file.is_none() && self.values != Values::default() {
            return Err(fail(
                INVALID,
                "`--set`, `--values` and `--variant` need `--file`",
            ));
        }
        let target = match &self.sandbox {
            Some(name) => {
                let kubeconfig =
                    sandbox::kubeconfig_of(name).map_err(|error| fail(INVALID, error))?;
                RestConfig::load(Some(&kubeconfig), None).await
            }
            None => self.cluster.load().await,
        };
        let target = target.map_err(|error| fail(INVALID, error))?;
        let processes = target.as_ref().and_then(|target| {
            let mut kubeconfigs = target.files.iter();
            kubeconfigs.find_map(|file| sandbox::replicas_of(file, &target.server()))
        });
        let usual = target
            .as_ref()
            .map_or("default", |target| &target.config.default_namespace);
        let namespace = self.namespace.as_deref().unwrap_or(usual).to_owned();
        let mut run = loading::future_run(processes.is_some(), Some(&namespace));
        run.seed = fastrand::u64(..);
        let processes = processes.unwrap_or_default();

        let mut problems = Diagnostics::default();
        let loaded = self
            .file
            .as_ref()
            .and_then(|file| self.values.load(file, false, &mut problems));
        if problems.errors() > 0 {
            loading::show(&problems);
            return Err(ExitCode::from(INVALID));
        }
        let scenario = loaded.as_ref().map(|loaded| {
            let first = &loaded.variants[0];
            if let Some(name) = first.name.as_ref().filter(|_| loaded.variants.len() > 1) {
                let warning = Diagnostic::new(format!("taking the first variant, `{name}`"));
                problems.add(warning.help("choose one with `--variant`").warning());
            }
            (&*loaded.scenario, first, &loaded.inputs)
        });
        Ok(Live {
            inquiry: Inquiry::new(scenario, &run, &Vec::from_iter(processes.keys().cloned())),
            target,
            namespace,
            processes,
            client: OnceCell::new(),
            problems,
        })
    }
}

impl Live {
    /// What was planned, unless there are mistakes. Those are printed.
    pub fn checked<T>(&mut self, planned: Option<T>) -> Result<T, ExitCode> {
        self.inquiry.report(&mut self.problems);
        let valid = loading::show(&self.problems);
        planned.filter(|_| valid).ok_or(ExitCode::from(INVALID))
    }

    pub async fn client(&self) -> Result<&Client, ExitCode> {
        let target = self.target.as_ref().ok_or_else(|| {
            fail(
                INVALID,
                "there is no kubeconfig; give one, or `--sandbox` after `perfdsl sandbox up`",
            )
        })?;
        let client = self.client.get_or_try_init(|| Client::connect(target));
        client.await.map_err(|error| self.broken(error))
    }

    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Connection, ExitCode> {
        match endpoint {
            Endpoint::Cluster(metrics::Target::Url(url)) => Ok(Connection::url(url.clone())),
            Endpoint::Cluster(target) => Ok(Connection::new(
                target.clone(),
                self.client().await?.clone(),
                Default::default(),
            )),
            Endpoint::Audit => Err(self.broken("only `perfdsl run` keeps an audit log")),
            Endpoint::Process { name, path } => {
                let replicas = self.processes.get(name).cloned().unwrap_or_default();
                Connection::local(replicas, path).ok_or_else(|| {
                    self.broken(format!("this sandbox has no `{name}` that serves metrics"))
                })
            }
        }
    }

    pub fn broken(&self, error: impl ToString) -> ExitCode {
        fail(BROKEN, self.inquiry.secrets().hide(&error.to_string()))
    }
}
