//! Ending one of the sandbox's processes on request, and starting it again as it was.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};

use super::api::{Api, until};
use super::definition::{API_SERVER, ETCD};
use super::launch::Launch;
use super::process::Process;
use super::startup::{not_ready, unless_one_dies};
use super::{Error, Sandbox, spec};

/// How long a process has after SIGTERM, as a pod has by default.
pub const GRACE_PERIOD: Duration = Duration::from_secs(30);
const EXIT_POLL: Duration = Duration::from_millis(5);

/// Every replica of a process, whose end is not the sandbox's for now. However this is dropped,
/// they run again.
pub struct Restart<'a> {
    sandbox: &'a Sandbox,
    replicas: Vec<(&'a Launch, &'a Process)>,
}

/// Whether the cluster's API is away while this process is.
pub fn serves_the_api(process: &str) -> bool {
    [ETCD, API_SERVER].contains(&spec::full_name(process))
}

impl Sandbox {
    /// Sends SIGTERM, or with `kill` SIGKILL, to every replica of a process.
    pub fn restart(&self, process: &str, kill: bool) -> Result<Restart<'_>, Error> {
        let replicas: Vec<_> = self.running(process).collect();
        if replicas.is_empty() {
            return Err(Error::Usage(format!("the sandbox has no `{process}`")));
        }
        if replicas.iter().any(|(_, process)| process.is_ending()) {
            let why = format!("another step is restarting `{process}`");
            return Err(Error::Usage(why));
        }
        let signal = if kill {
            Signal::SIGKILL
        } else {
            Signal::SIGTERM
        };
        replicas.iter().for_each(|(_, process)| process.end(signal));
        Ok(Restart {
            sandbox: self,
            replicas,
        })
    }

    /// The most resident memory, in bytes, that any replica of a process has had since it started.
    /// Only Linux tells.
    pub fn peak_memory(&self, process: &str) -> Option<f64> {
        let peak = |(_, process): (_, &Process)| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
            let peak = status.lines().find_map(|l| l.strip_prefix("VmHWM:"))?;
            let kibibytes: f64 = peak.trim_end_matches("kB").trim().parse().ok()?;
            Some(kibibytes * 1024.0)
        };
        let running = self.running(process).filter(|(_, p)| !p.is_ending());
        running.filter_map(peak).reduce(f64::max)
    }

    fn running(&self, process: &str) -> impl Iterator<Item = (&Launch, &Process)> {
        self.launches_of(process).filter_map(|launch| {
            let mut processes = self.processes.iter();
            Some((launch, processes.find(|p| p.name == launch.instance)?))
        })
    }
}

impl Restart<'_> {
    /// Waits for the processes' end. Returns whether one outlasted [`GRACE_PERIOD`] and was killed.
    pub async fn ended(&self) -> bool {
        let end = async |&(_, process): &(_, &Process)| {
            let exit = || async {
                while !process.has_exited() {
                    sleep(EXIT_POLL).await;
                }
            };
            let is_overdue = timeout(GRACE_PERIOD, exit()).await.is_err();
            if is_overdue {
                process.end(Signal::SIGKILL);
                exit().await;
            }
            is_overdue
        };
        let overdue = join_all(self.replicas.iter().map(end)).await;
        overdue.contains(&true)
    }

    /// Starts them, and waits until they are as ready as they were when the sandbox came up.
    pub async fn start(self) -> Result<(), Error> {
        let sandbox = self.sandbox;
        if let Some(log) = sandbox
            .audit()
            .filter(|_| self.replicas[0].0.name == API_SERVER)
        {
            log.note_exit();
        }
        for (_, process) in &self.replicas {
            process.start_again(&sandbox.guard)?;
        }
        let api_servers: Vec<_> = sandbox.running(API_SERVER).collect();
        let urls = api_servers.iter().filter_map(|(l, _)| l.endpoint.clone());
        let api = Api::new(&sandbox.server, urls.collect(), &sandbox.credentials)?;
        let ready = async |&(launch, process): &(&Launch, &Process)| {
            let late = |cause| not_ready(process, cause);
            if let Some(url) = &launch.ready {
                until(|| api.probe(url)).await.map_err(late)?;
            }
            match &launch.operator {
                Some(operator) => (operator.await_webhooks(&api, &launch.name).await).map_err(late),
                None => Ok(()),
            }
        };
        let all_ready = async {
            try_join_all(self.replicas.iter().map(ready)).await?;
            // To its clients, etcd is back once the API servers have found it again.
            if self.replicas[0].0.name == ETCD {
                try_join_all(api_servers.iter().map(ready)).await?;
            }
            Ok(())
        };
        unless_one_dies(&sandbox.processes, all_ready).await
    }
}

impl Drop for Restart<'_> {
    /// A step that is cut short must leave the cluster whole for the steps that follow.
    fn drop(&mut self) {
        for (_, process) in self.replicas.iter().filter(|(_, p)| p.is_ending()) {
            // If it cannot start, it shows as a process that has died.
            _ = process.start_again(&self.sandbox.guard);
        }
    }
}
