//! A real local control plane, as child processes.
//!
//! Every process, add-on or not, is a data file ([`definition`]). The user's choices are written
//! into those ([`spec`]), their programs installed ([`install`]), their templates filled in
//! ([`launch`]), and the processes started ([`startup`]) under a [`guard`] that ends them.

mod api;
mod audit;
mod balancer;
mod crds;
mod credentials;
mod definition;
mod detached;
mod error;
mod exposure;
mod guard;
mod identity;
mod install;
mod launch;
mod nodes;
pub mod operator;
mod ports;
mod process;
pub mod render;
mod restart;
mod spec;
mod startup;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

pub use audit::{AuditLog, Counts as AuditCounts, PERFDSL, VERBS as AUDIT_VERBS};
pub use balancer::Balancer;
pub use definition::{API_SERVER, built_in_addon};
pub use detached::{down, kubeconfig_of, replicas_of, up};
pub use error::Error;
pub use install::cache_folder;
pub use nodes::is_simulated;
pub use restart::{GRACE_PERIOD, serves_the_api};
pub use spec::{
    AddonRequest, Overrides, Spec, api_server_count, check, check_overrides, has_process,
    process_names,
};

use credentials::Credentials;
use definition::Definition;
use guard::Guard;
use launch::{Launch, Surroundings};
use ports::Ports;
use process::Process;

/// A running sandbox. Dropping it kills its processes and removes its private folder.
pub struct Sandbox {
    // Fields drop in this order: the processes are gone before their folder is removed.
    processes: Vec<Process>,
    guard: Guard,
    _ports: Ports,
    kubeconfig: PathBuf,
    /// The kubeconfig's server: the API server, or the balancer in front of several.
    server: String,
    credentials: Credentials,
    launches: Vec<Launch>,
    versions: IndexMap<String, String>,
    audit: Option<Arc<AuditLog>>,
}

/// Where one of the sandbox's processes serves its metrics.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Endpoint {
    /// Scheme, host and port.
    pub url: String,
    pub token: Option<String>,
    pub ca_pem: Option<String>,
    /// Whether any certificate is accepted. The token then can only read metrics.
    #[serde(default)]
    pub self_signed: bool,
}

impl Sandbox {
    /// Installs what is lacking, starts every process with its log in `logs`, and waits until the
    /// cluster is usable. Dropping the future undoes the start.
    pub async fn start(spec: &Spec, overrides: &Overrides, logs: &Path) -> Result<Sandbox, Error> {
        let definitions = spec::resolve(spec, overrides)?;
        let installer = install::Installer::from_environment()?;
        // Before any program is built, so that a mistake in them shows at once.
        let mut rendered = IndexMap::new();
        for definition in &definitions {
            if let Some(manifests) = &definition.manifests {
                let documents =
                    operator::start::documents(definition, manifests, &installer).await?;
                rendered.insert(&definition.name, (definition, manifests, documents));
            }
        }
        let mut installed = IndexMap::new();
        // Where Kubernetes has no build, say so before spending minutes on etcd's.
        let (first, rest): (Vec<_>, Vec<_>) =
            definitions.iter().partition(|d| d.name == API_SERVER);
        for definition in first.into_iter().chain(rest) {
            let files = installer.provide(definition).await?;
            installed.insert(definition.name.clone(), files);
        }

        let mut versions = versions(&definitions)?;
        // The log slows the API server, which a comparison with a run without it should point out.
        versions.extend(
            spec.audited
                .then(|| (format!("{API_SERVER}.audit"), "on".into())),
        );

        let guard = Guard::new(&std::env::temp_dir())?;
        let names = Vec::from_iter(definitions.iter().map(|d| d.name.as_str()));
        let credentials = Credentials::generate(&guard.folder().join("tls"), &names)?;
        let mut ports = Ports::default();
        let (folder, ca_bundle) = (guard.folder().to_owned(), credentials.ca_bundle());
        let surroundings = Surroundings::new(&definitions, folder, ca_bundle, || ports.claim())?;
        let port = surroundings.ports[API_SERVER]["https"];
        let balancer = surroundings.replica_ports.get(API_SERVER).map(|replicas| {
            let backends = replicas.iter().map(|ports| ports["https"]).collect();
            Balancer { port, backends }
        });
        let server = format!("https://127.0.0.1:{port}");
        let kubeconfig = guard.folder().join("kubeconfig");
        credentials.write_kubeconfig(&kubeconfig, &server)?;
        let mut launches = launch::render(&definitions, spec, &surroundings)?;
        for launch in &mut launches {
            if let Some((definition, manifests, documents)) = rendered.get(&launch.name) {
                let local = [guard.folder(), &definition.here];
                operator::start::plan(
                    launch,
                    manifests,
                    documents,
                    &local,
                    &credentials,
                    &mut ports,
                )?;
            }
        }
        let api_servers = launches.iter().filter(|launch| launch.name == API_SERVER);
        let replicas = api_servers.filter_map(|l| l.endpoint.clone()).collect();

        let audit = spec.audited.then(|| AuditLog::of(&launches));
        let api = api::Api::new(&server, replicas, &credentials)?;
        let startup = startup::Startup {
            guard: &guard,
            api: &api,
            credentials: &credentials,
            balancer,
            launches: &launches,
            installed: &installed,
            logs,
            nodes: spec.nodes,
        };
        let processes = startup.run().await?;
        for launch in &mut launches {
            if let (Some(operator), None) = (&launch.operator, &launch.endpoint) {
                launch.endpoint = operator.find_metrics(&api, &launch.name).await;
            }
        }
        Ok(Sandbox {
            processes,
            guard,
            _ports: ports,
            kubeconfig,
            server,
            credentials,
            launches,
            versions,
            audit,
        })
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Each process's version, or its path and checksum if the binary is the user's own.
    pub fn versions(&self) -> IndexMap<String, String> {
        self.versions.clone()
    }

    /// The name and id of each process that is running. Replicas share a name.
    pub fn pids(&self) -> Vec<(&str, u32)> {
        let running = self.processes.iter().filter(|p| !p.has_exited());
        running.map(|p| (self.name_of(p), p.id())).collect()
    }

    /// Each name once, in the order in which the processes started.
    pub fn names(&self) -> Vec<&str> {
        let mut names = Vec::from_iter(self.processes.iter().map(|p| self.name_of(p)));
        names.dedup();
        names
    }

    fn name_of<'a>(&'a self, process: &'a Process) -> &'a str {
        let launch = self.launches.iter().find(|l| l.instance == process.name);
        launch.map_or(&process.name, |launch| &launch.name)
    }

    /// `None` unless the spec asks for it.
    pub fn audit(&self) -> Option<&Arc<AuditLog>> {
        self.audit.as_ref()
    }

    /// What the add-ons' installs have that the sandbox could not carry over.
    pub fn warnings(&self) -> Vec<String> {
        let operators = self.launches.iter().flat_map(|launch| &launch.operator);
        operators.flat_map(|o| o.warnings.all()).collect()
    }

    /// Where each replica of a process serves its metrics. Its name may lack the `kube-`.
    pub fn replicas(&self, process: &str) -> Vec<Endpoint> {
        let reach = |launch: &Launch| Some(self.reach(launch, launch.endpoint.as_ref()?));
        self.launches_of(process).filter_map(reach).collect()
    }

    /// Where a process serves its profiles. It is always the first replica, so that they compare.
    pub fn pprof(&self, process: &str) -> Option<Endpoint> {
        let launch = self.launches_of(process).next()?;
        let url = launch.pprof.as_ref().or(launch.endpoint.as_ref())?;
        Some(self.reach(launch, url))
    }

    fn launches_of(&self, process: &str) -> impl Iterator<Item = &Launch> {
        let name = spec::full_name(process);
        self.launches.iter().filter(move |l| l.name == name)
    }

    fn reach(&self, launch: &Launch, url: &str) -> Endpoint {
        let secure = url.starts_with("https:");
        // An operator may sign its own certificate, and a new one at each start.
        let self_signed = secure && launch.operator.is_some();
        let token = match self_signed {
            true => &self.credentials.monitoring_token,
            false => &self.credentials.token,
        };
        Endpoint {
            url: url.to_owned(),
            token: secure.then(|| token.clone()),
            ca_pem: secure.then(|| self.credentials.ca_pem.clone()),
            self_signed,
        }
    }

    /// Resolves when a process exits, with its name and the end of its log.
    pub async fn died(&self) -> Error {
        startup::first_death(&self.processes).await
    }

    /// Ends the processes and removes the private folder.
    pub async fn stop(self) {
        // Nothing in a sandbox is worth a graceful shutdown, which takes the API server seconds.
        let _ = tokio::task::spawn_blocking(move || drop(self)).await;
    }
}

fn versions(definitions: &[Definition]) -> Result<IndexMap<String, String>, Error> {
    let mut versions = IndexMap::new();
    for definition in definitions {
        versions.insert(definition.name.clone(), version(definition));
        if let Some(count) = definition.replicas {
            versions.insert(format!("{}.replicas", definition.name), count.to_string());
        }
        // A new build is often at the same path.
        if let Some(path) = &definition.program.path {
            let sum = install::checksum(path).map_err(error::at(path))?;
            versions.insert(format!("{}.sha256", definition.name), sum);
        }
    }
    Ok(versions)
}

fn version(definition: &Definition) -> String {
    match &definition.program.path {
        Some(path) => path.display().to_string(),
        None => definition.program.version.clone(),
    }
}
