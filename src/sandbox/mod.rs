//! A real local control plane, as child processes.
//!
//! Every process, add-on or not, is a data file ([`definition`]). The user's choices are written
//! into those ([`spec`]), their programs installed ([`install`]), their templates filled in
//! ([`launch`]), and the processes started ([`startup`]) under a [`guard`] that ends them.

mod api;
mod crds;
mod credentials;
mod definition;
mod detached;
mod error;
mod guard;
mod install;
mod launch;
mod nodes;
mod ports;
mod process;
mod spec;
mod startup;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

pub use detached::{down, kubeconfig_of, processes_of, up};
pub use error::Error;
pub use install::cache_folder;
pub use spec::{AddonRequest, Overrides, Spec, check, check_overrides, has_process, process_names};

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
    credentials: Credentials,
    launches: Vec<Launch>,
    versions: IndexMap<String, String>,
}

/// Where one of the sandbox's processes serves its metrics.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Endpoint {
    /// Scheme, host and port.
    pub url: String,
    pub token: Option<String>,
    pub ca_pem: Option<String>,
}

impl Sandbox {
    /// Installs what is lacking, starts every process with its log in `logs`, and waits until the
    /// cluster is usable. Dropping the future undoes the start.
    pub async fn start(spec: &Spec, overrides: &Overrides, logs: &Path) -> Result<Sandbox, Error> {
        let definitions = spec::resolve(spec, overrides)?;
        let installer = install::Installer::from_environment()?;
        let mut installed = Vec::new();
        for definition in &definitions {
            installed.push(installer.provide(definition).await?);
        }

        let versions = versions(&definitions)?;

        let guard = Guard::new(&std::env::temp_dir())?;
        let credentials = Credentials::generate(&guard.folder().join("tls"))?;
        let mut ports = Ports::default();
        let surroundings = Surroundings {
            folder: guard.folder().to_owned(),
            ca_bundle: credentials.ca_bundle(),
            ports: claim_ports(&definitions, &mut ports)?,
        };
        let server = format!(
            "https://127.0.0.1:{}",
            surroundings.ports["kube-apiserver"]["https"]
        );
        let kubeconfig = guard.folder().join("kubeconfig");
        credentials.write_kubeconfig(&kubeconfig, &server)?;
        let launches = launch::render(&definitions, spec, &surroundings)?;

        let startup = startup::Startup {
            guard: &guard,
            api: &api::Api::new(&server, &credentials)?,
            launches: &launches,
            installed: &installed,
            kubeconfig: &kubeconfig,
            logs,
            nodes: spec.nodes,
        };
        let processes = startup.run().await?;
        Ok(Sandbox {
            processes,
            guard,
            _ports: ports,
            kubeconfig,
            credentials,
            launches,
            versions,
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

    /// Where a process serves its metrics. Its name may lack the `kube-`.
    pub fn endpoint(&self, process: &str) -> Option<Endpoint> {
        self.serving(process, |launch| &launch.endpoint)
    }

    /// Where a process serves its profiles, if not beside its metrics.
    pub fn pprof(&self, process: &str) -> Option<Endpoint> {
        self.serving(process, |launch| &launch.pprof)
    }

    fn serving(&self, process: &str, url: fn(&Launch) -> &Option<String>) -> Option<Endpoint> {
        let launch = self
            .launches
            .iter()
            .find(|l| l.name == spec::full_name(process))?;
        let url = url(launch).clone()?;
        let secure = url.starts_with("https:");
        Some(Endpoint {
            url,
            token: secure.then(|| self.credentials.token.clone()),
            ca_pem: secure.then(|| self.credentials.ca_pem.clone()),
        })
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

fn claim_ports(
    definitions: &[Definition],
    ports: &mut Ports,
) -> Result<BTreeMap<String, BTreeMap<String, u16>>, Error> {
    let mut claimed = BTreeMap::new();
    for definition in definitions {
        let own = definition
            .ports
            .iter()
            .map(|name| Ok((name.clone(), ports.claim()?)));
        claimed.insert(definition.name.clone(), own.collect::<Result<_, Error>>()?);
    }
    Ok(claimed)
}

fn versions(definitions: &[Definition]) -> Result<IndexMap<String, String>, Error> {
    let mut versions = IndexMap::new();
    for definition in definitions {
        versions.insert(definition.name.clone(), version(definition));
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
