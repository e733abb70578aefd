//! Taking scrapes, one at a time, and keeping track of what they show over a run.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use indexmap::IndexSet;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::process::{IDENTIFYING, Process};
use super::samples::Samples;
use super::scrape::Scrape;
use super::{Connection, Error, exposition};

pub const DEADLINE: Duration = Duration::from_secs(30);
/// A sample is soon followed by another, and a window's scrape waits behind it.
const SAMPLE_DEADLINE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(125);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long the API server may be away, which takes longer to restart than a controller.
const SERVER_OUTAGE: Duration = Duration::from_secs(100);
const MOST_WARNINGS: usize = 100;

/// A successful scrape.
pub struct Taken {
    pub at: Instant,
    pub body: Bytes,
    pub scrape: Arc<Scrape>,
    pub process: Process,
    /// From the start of the run up to this scrape.
    pub restarts: u32,
}

/// What the scrapes so far have shown.
pub struct History {
    pub samples: Samples,
    /// The process that answered last.
    pub process: Option<Process>,
    pub restarts: u32,
    /// Why the latest scrape failed, if it did.
    pub failure: Option<String>,
    pub warnings: IndexSet<String>,
    warned_of_rivals: bool,
}

/// The part of a source that its sampler shares.
pub struct Scraper {
    pub name: String,
    pub connection: Connection,
    /// Announces each new sample.
    pub changed: watch::Sender<()>,
    /// The names that a sample reads; `None` if the source is not sampled.
    wanted: Option<Arc<[String]>>,
    /// Scrapes that overlapped could show an old process after a new one.
    turn: tokio::sync::Mutex<()>,
    history: Mutex<History>,
}

impl Scraper {
    /// Takes nothing yet.
    pub fn new(
        name: &str,
        connection: Connection,
        sample: Option<(Duration, Vec<String>)>,
    ) -> Scraper {
        let wanted = sample.as_ref().map(|(_, names)| {
            names
                .iter()
                .cloned()
                .chain(IDENTIFYING.map(String::from))
                .collect()
        });
        let (every, names) = sample.unwrap_or_default();
        let history = History {
            samples: Samples::new(every, &names),
            process: None,
            restarts: 0,
            failure: None,
            warnings: IndexSet::new(),
            warned_of_rivals: false,
        };
        Scraper {
            name: name.into(),
            connection,
            changed: watch::Sender::new(()),
            wanted,
            turn: tokio::sync::Mutex::new(()),
            history: Mutex::new(history),
        }
    }

    /// Locks the history.
    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether any series are read all through the run.
    pub fn is_sampled(&self) -> bool {
        self.wanted.is_some()
    }

    /// Adds a warning that names the source.
    pub fn warn(&self, warning: &str) {
        let warnings = &mut self.history().warnings;
        if warnings.len() < MOST_WARNINGS {
            warnings.insert(format!("source `{}`: {warning}", self.name));
        }
    }

    /// Samples for ever.
    pub async fn sample_every(self: Arc<Self>, every: Duration) {
        let mut ticks = interval(every.max(Duration::from_millis(10)));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.sample(Duration::ZERO).await;
        }
    }

    /// Takes a sample. A failure is a warning, once for each outage.
    pub async fn sample(&self, patience: Duration) -> Option<Taken> {
        let was_failing = self.history().failure.is_some();
        let error = match self.take(self.wanted.clone(), patience).await {
            Ok(taken) => return Some(taken),
            Err(error) => error,
        };
        let not_up_yet = self.history().process.is_none() && error.is_absence();
        if !not_up_yet && !was_failing {
            self.warn(&format!("a sample failed: {error}"));
        }
        self.history().samples.miss();
        None
    }

    /// Scrapes every series.
    pub async fn full(&self, patience: Duration) -> Result<Taken, Error> {
        self.take(None, patience).await
    }

    async fn take(
        &self,
        wanted: Option<Arc<[String]>>,
        patience: Duration,
    ) -> Result<Taken, Error> {
        let (mut first_failure, mut pause) = (None, FIRST_PAUSE);
        loop {
            let error = match self.attempt(wanted.clone()).await {
                Ok(taken) => return Ok(taken),
                Err(error) => error,
            };
            tracing::debug!(source = self.name, "scrape failed: {error}");
            // After a 401 the credentials are renewed, so even a sample tries once more.
            let renewed =
                first_failure.is_none() && matches!(error, Error::Status { status: 401, .. });
            let failing_for = first_failure.get_or_insert_with(Instant::now).elapsed();
            let patience = match wanted.is_none() && self.connection.is_server_away(&error) {
                true => SERVER_OUTAGE,
                false => patience,
            };
            if !error.may_pass() || (failing_for >= patience && !renewed) {
                self.history().failure = Some(error.to_string());
                return Err(error);
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            self.connection.count_retry();
        }
    }

    async fn attempt(&self, wanted: Option<Arc<[String]>>) -> Result<Taken, Error> {
        let _turn = self.turn.lock().await;
        let deadline = if wanted.is_some() {
            SAMPLE_DEADLINE
        } else {
            DEADLINE
        };
        let reply = self.connection.scrape(deadline).await?;
        let body = reply.body.clone();
        let scrape = off_thread(move || exposition::parse(&body, wanted.as_deref())).await?;
        let mut warnings = Vec::new();
        let mut history = self.history();
        if let Some(pod) = reply
            .pod
            .as_ref()
            .filter(|pod| pod.rivals > 0 && !history.warned_of_rivals)
        {
            history.warned_of_rivals = true;
            let (count, name) = (pod.rivals + 1, &pod.name);
            warnings.push(format!(
                "{count} pods match and only `{name}` is read; name a `lease` to read the leader"
            ));
        }
        let process = Process::new(&scrape, reply.pod);
        if history
            .process
            .replace(process.clone())
            .is_some_and(|last| last.differs_from(&process))
        {
            history.restarts += 1;
            warnings.push("it restarted, or another process took its place".into());
        }
        history.failure = None;
        let restarts = history.restarts;
        if self.is_sampled() {
            warnings.extend(history.samples.add(reply.sent, restarts, &scrape));
            self.changed.send_replace(());
        }
        drop(history);
        warnings.iter().for_each(|warning| self.warn(warning));
        Ok(Taken {
            at: reply.sent,
            body: reply.body,
            scrape: Arc::new(scrape),
            process,
            restarts,
        })
    }
}

/// Runs `work` where it delays no step of the run.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop this future.
        Err(_) => std::future::pending().await,
    }
}
