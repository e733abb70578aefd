//! The order in which a sandbox comes up.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures::future::{select_all, try_join_all};
use indexmap::IndexMap;
use serde_json::Value as Json;
use tokio::time::{Instant, sleep_until};

use super::api::{Api, PATIENCE, until};
use super::balancer::{self, Balancer};
use super::credentials::Credentials;
use super::definition::{API_SERVER, ETCD};
use super::error::{Error, at};
use super::guard::Guard;
use super::install::Installed;
use super::launch::Launch;
use super::operator::{Operator, warn};
use super::process::Process;
use super::{crds, exposure, identity, nodes};

/// While a CRD is younger, the API server holds back each create of its kind, which would be timed.
const YOUNG_CRD: Duration = Duration::from_secs(2);

/// Everything that a start needs.
pub struct Startup<'a> {
    pub guard: &'a Guard,
    pub api: &'a Api,
    pub credentials: &'a Credentials,
    /// Present if there are several API servers.
    pub balancer: Option<Balancer>,
    pub launches: &'a [Launch],
    pub installed: &'a IndexMap<String, Installed>,
    pub logs: &'a Path,
    pub nodes: u32,
}

impl Startup<'_> {
    /// Starts every process, and returns once the cluster is usable.
    pub async fn run(&self) -> Result<Vec<Process>, Error> {
        self.write_files()?;
        let is_server = |launch: &&Launch| [ETCD, API_SERVER].contains(&launch.name.as_str());
        let (servers, clients): (Vec<_>, Vec<_>) = self.launches.iter().partition(is_server);
        // A client that finds its server absent backs off for longer than the server takes to start.
        let mut processes = self.start_servers(&servers).await?;
        // The garbage collector looks for new kinds only every 30 s, so the CRDs go in before it starts.
        unless_one_dies(&processes, self.prepare()).await?;
        let prepared = Instant::now();
        let first_client = processes.len();
        for launch in &clients {
            processes.push(self.spawn(launch, false)?);
        }
        let started = clients.iter().zip(&processes[first_client..]);
        let ready =
            try_join_all(started.map(|(launch, process)| self.await_ready(launch, process)));
        let usable = async {
            nodes::await_usable(self.api, self.nodes)
                .await
                .map_err(Error::Setup)
        };
        unless_one_dies(&processes, async { tokio::try_join!(ready, usable) }).await?;
        if self.launches.iter().any(Launch::is_addon) {
            sleep_until(prepared + YOUNG_CRD).await;
        }
        Ok(processes)
    }

    /// Starts etcd, each API server and their balancer, each once the one before it is ready.
    async fn start_servers(&self, servers: &[&Launch]) -> Result<Vec<Process>, Error> {
        let own_hostnames = self.balancer.is_some()
            && identity::can_set_hostname(&self.installed[API_SERVER].binary);
        let mut processes = Vec::new();
        for (index, launch) in servers.iter().enumerate() {
            processes.push(self.spawn(launch, own_hostnames && launch.name == API_SERVER)?);
            unless_one_dies(&processes, self.await_ready(launch, &processes[index])).await?;
        }
        if let Some(balancer) = &self.balancer {
            processes.push(self.spawn_as(balancer::NAME, balancer.command()?)?);
            let (url, process) = (self.api.url("/readyz"), &processes[servers.len()]);
            unless_one_dies(&processes, self.await_success(&url, process)).await?;
        }
        Ok(processes)
    }

    fn write_files(&self) -> Result<(), Error> {
        std::fs::create_dir_all(self.logs).map_err(at(self.logs))?;
        for launch in self.launches {
            std::fs::create_dir_all(&launch.dir).map_err(at(&launch.dir))?;
            if let Some(operator) = &launch.operator {
                operator.write_files(&launch.dir)?;
            } else {
                let (server, token) = (
                    self.api.url(""),
                    &self.credentials.process_tokens[&launch.name],
                );
                (self.credentials).write_kubeconfig_for(
                    &launch.kubeconfig,
                    &server,
                    token,
                    None,
                )?;
                if launch.is_addon() {
                    self.offer_certificate(launch)?;
                }
            }
            for (name, text) in &launch.files {
                let path = launch.dir.join(name);
                std::fs::write(&path, format!("{text}\n")).map_err(at(&path))?;
            }
        }
        Ok(())
    }

    /// controller-runtime looks in this folder before it signs its own certificate for metrics.
    fn offer_certificate(&self, launch: &Launch) -> Result<(), Error> {
        let folder = launch.dir.join("k8s-metrics-server/serving-certs");
        std::fs::create_dir_all(&folder).map_err(at(&folder))?;
        for name in ["tls.crt", "tls.key"] {
            let file = self.guard.folder().join("tls").join(name);
            std::fs::copy(file, folder.join(name)).map_err(at(&folder))?;
        }
        Ok(())
    }

    fn spawn(&self, launch: &Launch, own_hostname: bool) -> Result<Process, Error> {
        let binary = &self.installed[&launch.name].binary;
        let mut command = match own_hostname {
            true => identity::with_hostname(&launch.instance, binary),
            false => Command::new(binary),
        };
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
            .env("KUBECONFIG", &launch.kubeconfig)
            .envs(&launch.env);
        self.spawn_as(&launch.instance, command)
    }

    fn spawn_as(&self, name: &str, command: Command) -> Result<Process, Error> {
        let log = self.logs.join(format!("{name}.log"));
        Process::spawn(name, command, self.guard, &log)
    }

    async fn prepare(&self) -> Result<(), Error> {
        for launch in self.launches.iter().filter(|launch| launch.is_addon()) {
            crds::install(self.api, &self.installed[&launch.name].crds)
                .await
                .map_err(blame(launch))?;
            if let Some(operator) = &launch.operator {
                let installed = operator.install(self.api, &launch.name).await;
                installed.map_err(blame(launch))?;
                operator.sign_in(self.api, self.credentials, launch).await?;
            }
            self.apply(launch, &launch.before).await?;
        }
        nodes::create(self.api, self.nodes, self.launches)
            .await
            .map_err(Error::Setup)?;
        // These come last, since nothing answers them yet.
        for launch in self.launches {
            for hook in launch.operator.iter().flat_map(|o| &o.objects.hooks) {
                // Two add-ons may each serve some webhooks of one configuration.
                let manager = format!("perfdsl-sandbox-{}", launch.name);
                self.api.put(hook, &manager).await.map_err(blame(launch))?;
            }
        }
        Ok(())
    }

    async fn await_ready(&self, launch: &Launch, process: &Process) -> Result<(), Error> {
        let ready = async {
            match &launch.ready {
                Some(url) => self.await_success(url, process).await,
                None => Ok(()),
            }
        };
        match &launch.operator {
            Some(operator) => tokio::select! {
                error = operator.follow_secrets(self.api, &launch.dir) => return Err(error),
                serving = async { ready.await?; self.await_serving(launch, operator, process).await } => serving?,
            },
            None => ready.await?,
        }
        tracing::debug!(name = launch.instance, "ready");
        self.apply(launch, &launch.after).await
    }

    async fn await_serving(
        &self,
        launch: &Launch,
        operator: &Operator,
        process: &Process,
    ) -> Result<(), Error> {
        let answered = operator.await_webhooks(self.api, &launch.name).await;
        answered.map_err(|cause| not_ready(process, cause))?;
        for port in exposure::open_ports(process.id()) {
            let warning = format!(
                "it listens on every interface at port {port}; \
                 if it has a setting for the host, set that to 127.0.0.1"
            );
            warn(&launch.name, &warning);
        }
        self.apply(launch, &operator.objects.custom).await
    }

    async fn await_success(&self, url: &str, process: &Process) -> Result<(), Error> {
        let answered = until(|| self.api.probe(url)).await;
        answered.map_err(|cause| not_ready(process, cause))
    }

    async fn apply(&self, launch: &Launch, objects: &[Json]) -> Result<(), Error> {
        for object in objects {
            self.api.apply(object).await.map_err(blame(launch))?;
        }
        Ok(())
    }
}

pub fn not_ready(process: &Process, cause: String) -> Error {
    let seconds = PATIENCE.as_secs();
    process.failure(format!("was not ready after {seconds}s ({cause})"))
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

pub async fn unless_one_dies<T>(
    processes: &[Process],
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    tokio::select! {
        biased;
        death = first_death(processes) => Err(death),
        outcome = work => outcome,
    }
}
