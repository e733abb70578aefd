//! The order in which a sandbox comes up.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures::future::{select_all, try_join_all};
use serde_json::Value as Json;
use tokio::time::{Instant, sleep_until};

use super::api::{Api, PATIENCE, until};
use super::definition::CONTROL_PLANE;
use super::error::{Error, at};
use super::guard::Guard;
use super::install::Installed;
use super::launch::Launch;
use super::process::Process;
use super::{crds, nodes};

const ETCD: usize = 0;
const API_SERVER: usize = 1;
/// While a CRD is younger, the API server holds back each create of its kind, which would be timed.
const YOUNG_CRD: Duration = Duration::from_secs(2);

/// Everything that a start needs. `launches` and `installed` run in parallel, control plane first.
pub struct Startup<'a> {
    pub guard: &'a Guard,
    pub api: &'a Api,
    pub launches: &'a [Launch],
    pub installed: &'a [Installed],
    pub kubeconfig: &'a Path,
    pub logs: &'a Path,
    pub nodes: u32,
}

impl Startup<'_> {
    /// Starts every process, and returns once the cluster is usable.
    pub async fn run(&self) -> Result<Vec<Process>, Error> {
        self.write_files()?;
        let mut processes = Vec::new();
        // A client that finds its server absent backs off for longer than the server takes to start.
        for index in [ETCD, API_SERVER] {
            processes.push(self.spawn(index)?);
            unless_one_dies(&processes, self.await_ready(index, &processes[index])).await?;
        }
        // The garbage collector looks for new kinds only every 30 s, so the CRDs go in before it starts.
        unless_one_dies(&processes, self.prepare()).await?;
        let prepared = Instant::now();
        let rest = API_SERVER + 1..self.launches.len();
        for index in rest.clone() {
            processes.push(self.spawn(index)?);
        }
        let ready = try_join_all(rest.map(|index| self.await_ready(index, &processes[index])));
        let usable = async {
            nodes::await_usable(self.api, self.nodes)
                .await
                .map_err(Error::Setup)
        };
        unless_one_dies(&processes, async { tokio::try_join!(ready, usable) }).await?;
        if self.launches.len() > CONTROL_PLANE.len() {
            sleep_until(prepared + YOUNG_CRD).await;
        }
        Ok(processes)
    }

    fn write_files(&self) -> Result<(), Error> {
        std::fs::create_dir_all(self.logs).map_err(at(self.logs))?;
        for launch in self.launches {
            std::fs::create_dir_all(&launch.dir).map_err(at(&launch.dir))?;
            for (name, text) in &launch.files {
                let path = launch.dir.join(name);
                std::fs::write(&path, format!("{text}\n")).map_err(at(&path))?;
            }
        }
        Ok(())
    }

    fn spawn(&self, index: usize) -> Result<Process, Error> {
        let launch = &self.launches[index];
        let mut command = Command::new(&self.installed[index].binary);
        // Controllers take settings from the environment, and a result must not depend on the shell.
        let inherited = ["PATH", "HOME"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        command
            .args(&launch.args)
            .current_dir(&launch.dir)
            .env_clear()
            .envs(inherited)
            .env("TMPDIR", &launch.dir)
            .env("KUBECONFIG", self.kubeconfig)
            .envs(&launch.env);
        let log = self.logs.join(format!("{}.log", launch.name));
        Process::spawn(&launch.name, &mut command, self.guard, &log)
    }

    async fn prepare(&self) -> Result<(), Error> {
        for (launch, installed) in self
            .launches
            .iter()
            .zip(self.installed)
            .skip(CONTROL_PLANE.len())
        {
            crds::install(self.api, &installed.crds)
                .await
                .map_err(blame(launch))?;
            self.apply(launch, &launch.before).await?;
        }
        nodes::create(self.api, self.nodes, self.launches)
            .await
            .map_err(Error::Setup)
    }

    async fn await_ready(&self, index: usize, process: &Process) -> Result<(), Error> {
        let launch = &self.launches[index];
        if let Some(url) = &launch.ready {
            until(|| self.api.probe(url)).await.map_err(|cause| {
                process.failure(format!(
                    "was not ready after {}s ({cause})",
                    PATIENCE.as_secs()
                ))
            })?;
        }
        tracing::debug!(name = launch.name, "ready");
        self.apply(launch, &launch.after).await
    }

    async fn apply(&self, launch: &Launch, objects: &[Json]) -> Result<(), Error> {
        for object in objects {
            self.api.apply(object).await.map_err(blame(launch))?;
        }
        Ok(())
    }
}

fn blame(launch: &Launch) -> impl FnOnce(String) -> Error {
    let name = launch.name.clone();
    |cause| Error::Definition { name, cause }
}

/// Resolves when a process exits, with the error that names it.
pub async fn first_death(processes: &[Process]) -> Error {
    let exits = processes.iter().map(|process| Box::pin(process.exited()));
    let (status, index, _) = select_all(exits).await;
    processes[index].failure(format!("ended ({status})"))
}

async fn unless_one_dies<T>(
    processes: &[Process],
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::select! {
        biased;
        death = first_death(processes) => Err(death),
        outcome = work => outcome,
    }
}
