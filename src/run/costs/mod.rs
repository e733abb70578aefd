//! What each process costs, by phase and over the run, and when the machine is the limit.
//!
//! Nothing here fails a run or adds a warning. A figure that cannot be had is left unknown.

mod meter;
mod procfs;
mod table;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use crate::metrics::{AUDIT_REQUESTS, Connection, ProcessMetrics};
use crate::results::{Labels, Reduced, Requests, Written};
use crate::run::interpreter::Run;
use crate::sandbox::{AuditCounts, PERFDSL, Sandbox};
use meter::{LEAST_SECONDS, Meter, Reading, Running};

const SAMPLE_EVERY: Duration = Duration::from_millis(500);
/// So that a run of very many short phases stays fast and its results small, only its first phases
/// all get figures of their own. A later one must last for `LONG_PHASE`.
const FIRST_PHASES: usize = 300;
const LONG_PHASE: Duration = Duration::from_secs(60);
/// A later phase starts from the latest totals, if they are no older than this.
const RECENT: Duration = Duration::from_millis(250);

/// Every running total at one moment.
struct RunningTotals {
    kernel: Reading,
    /// `None` if the audit log is off.
    audit: Option<Result<AuditCounts, String>>,
    own_requests: Requests,
}

pub struct Accounts {
    meter: RefCell<Meter>,
    /// The sandbox's processes that serve metrics, by name.
    processes: Vec<(String, ProcessMetrics)>,
    start: RefCell<Option<Rc<RunningTotals>>>,
    latest: RefCell<Option<Rc<RunningTotals>>>,
    end: RefCell<Option<Rc<RunningTotals>>>,
    written: RefCell<Vec<(String, Written)>>,
    restarted: RefCell<Vec<String>>,
    phases: Cell<usize>,
}

impl Accounts {
    pub fn new(sandbox: Option<&Sandbox>) -> Accounts {
        let scraped = |name: &str| {
            let connection = Connection::local(sandbox?.replicas(name), "/metrics")?;
            Some((name.to_owned(), ProcessMetrics::new(name, connection)))
        };
        let names = sandbox.map(Sandbox::names).unwrap_or_default();
        Accounts {
            meter: Meter::new().into(),
            processes: names.into_iter().filter_map(scraped).collect(),
            start: RefCell::default(),
            latest: RefCell::default(),
            end: RefCell::default(),
            written: RefCell::default(),
            restarted: RefCell::default(),
            phases: Cell::new(0),
        }
    }

    async fn scrape(&self) {
        join_all(self.processes.iter().map(|(_, metrics)| metrics.scrape())).await;
    }
}

impl RunningTotals {
    /// The audit log's series that have moved since `start`.
    fn requests_since(&self, start: &RunningTotals) -> Option<Result<Vec<(Labels, u64)>, String>> {
        Some(match (start.audit.as_ref()?, self.audit.as_ref()?) {
            (Ok(before), Ok(after)) => {
                let gain = |(labels, count): (&Labels, &u64)| {
                    (labels.clone(), count - before.get(labels).unwrap_or(&0))
                };
                Ok(after.iter().map(gain).filter(|gain| gain.1 > 0).collect())
            }
            (Err(why), _) | (_, Err(why)) => Err(why.clone()),
        })
    }
}

impl Run<'_> {
    fn running(&self) -> Vec<Running<'_>> {
        let mut running = self.sandbox.map(Sandbox::pids).unwrap_or_default();
        running.push((PERFDSL, std::process::id()));
        running
    }

    fn read_totals(&self) -> Rc<RunningTotals> {
        let totals = Rc::new(RunningTotals {
            kernel: self.accounts.meter.borrow_mut().read(&self.running()),
            audit: self
                .sandbox
                .and_then(Sandbox::audit)
                .map(|log| log.counts()),
            own_requests: self.client.requests(),
        });
        self.accounts.latest.replace(Some(totals.clone()));
        totals
    }

    /// Lets the audit log catch up with what the run has seen.
    pub async fn settle_audit(&self) {
        if let Some(log) = self.sandbox.and_then(Sandbox::audit) {
            log.settle().await;
        }
    }

    fn take_written(&self) -> Vec<(String, Written)> {
        let log = self.sandbox.and_then(Sandbox::audit);
        log.map(|log| log.take_written()).unwrap_or_default()
    }

    /// Comes before the run's clock starts, so that its scrapes are in no figure.
    pub async fn open_accounts(&self) {
        self.accounts.scrape().await;
        self.settle_audit().await;
        self.take_written();
        self.accounts.start.replace(Some(self.read_totals()));
    }

    /// Comes after the last phase.
    pub async fn close_accounts(&self) {
        if self.accounts.start.borrow().is_some() {
            self.settle_audit().await;
            self.stop_counting();
            self.accounts.scrape().await;
        }
    }

    fn stop_counting(&self) -> Rc<RunningTotals> {
        let mut end = self.accounts.end.borrow_mut();
        let end = end.get_or_insert_with(|| {
            self.accounts.written.replace(self.take_written());
            self.read_totals()
        });
        end.clone()
    }

    /// Never ends.
    pub async fn sample_machine(&self) {
        loop {
            sleep(SAMPLE_EVERY).await;
            self.accounts.meter.borrow_mut().sample(&self.running());
        }
    }

    /// The kernel forgets a process when it ends.
    pub fn account_for_restart(&self, process: &str) {
        self.accounts.meter.borrow_mut().read(&self.running());
        let mut restarted = self.accounts.restarted.borrow_mut();
        if !restarted.iter().any(|name| name == process) {
            restarted.push(process.to_owned());
        }
    }

    pub fn begin_phase_costs(&self) {
        let accounts = &self.accounts;
        accounts.phases.update(|count| count + 1);
        let is_recent = (accounts.latest.borrow().as_ref())
            .is_some_and(|latest| latest.kernel.at.elapsed() < RECENT);
        if accounts.phases.get() <= FIRST_PHASES || !is_recent {
            self.read_totals();
        }
    }

    pub fn end_phase_costs(&self, length: Duration) {
        let is_stored = self.accounts.phases.get() <= FIRST_PHASES || length >= LONG_PHASE;
        if !is_stored && length.as_secs_f64() < LEAST_SECONDS {
            return;
        }
        let Some(start) = self.accounts.latest.take() else {
            return;
        };
        let end = self.read_totals();
        let limit = (self.accounts.meter.borrow()).limit(&start.kernel, &end.kernel);
        let series = is_stored.then(|| self.phase_series(&start, &end));
        self.context.recorder.in_phase(|phase| {
            phase.machine_limit = limit;
            for (source, series) in series.into_iter().flatten() {
                phase.metrics.entry(source.into()).or_insert(series);
            }
        });
    }

    /// A phase's figures, as those of two sources. A scenario's own source keeps its name.
    fn phase_series(
        &self,
        start: &RunningTotals,
        end: &RunningTotals,
    ) -> Vec<(&str, Vec<Reduced>)> {
        let series = |name: &str, labels, delta, last| Reduced {
            name: name.into(),
            labels,
            delta,
            last,
            ..Reduced::default()
        };
        let mut usage = Vec::new();
        for (name, used) in end.kernel.usage_since(&start.kernel) {
            let labels = Labels::from_iter([("process", name)]);
            if used.cpu_seconds > 0.0 {
                let cpu = Some(used.cpu_seconds);
                usage.push(series("cpu_seconds_total", labels.clone(), cpu, None));
            }
            let peak = Some(used.peak_memory_bytes);
            usage.push(series("peak_memory_bytes", labels, None, peak));
        }
        let requests = end.requests_since(start).and_then(Result::ok);
        let requests = (requests.into_iter().flatten())
            .map(|(labels, count)| series(AUDIT_REQUESTS, labels, Some(count as f64), None));
        let is_taken = |name: &str| {
            let mut declared = self.context.plan.sources.iter();
            declared.any(|source| source.name == name && !source.endpoint.is_audit())
        };
        let mut both = vec![("process", usage), ("audit", requests.collect())];
        both.retain(|(name, series)| !series.is_empty() && !is_taken(name));
        both
    }

    /// Stores the figures of the whole run, also if it was cut short.
    pub fn save_costs(&self) {
        let Some(start) = self.accounts.start.take() else {
            return;
        };
        let end = self.stop_counting();
        let costs = self.costs(&start, &end);
        let limit = (self.accounts.meter.borrow()).limit(&start.kernel, &end.kernel);
        let recorder = self.context.recorder;
        recorder.edit(|results| (results.costs, results.machine_limit) = (Some(costs), limit));
    }
}
