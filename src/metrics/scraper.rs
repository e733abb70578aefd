//! Taking scrapes, one at a time, and keeping track of what they show over a run.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indexmap::IndexSet;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::handover::Handovers;
use super::process::{IDENTIFYING, Process};
use super::reply::{Purpose, Replies, Reply};
use super::roster::{Roster, Scraped};
use super::samples::Samples;
use super::scrape::Scrape;
use super::totals::Accumulator;
use super::{Connection, Error, Peak, exposition};

pub const DEADLINE: Duration = Duration::from_secs(30);
/// A sample is soon followed by another, and a window's scrape waits behind it.
const SAMPLE_DEADLINE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(125);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long the API server may be away, which takes longer to restart than a controller.
const SERVER_OUTAGE: Duration = Duration::from_secs(100);
const MOST_WARNINGS: usize = 100;
const BALANCED: &str = "several processes answer at this address in turn, so each scrape is only \
    one's share; name their `pod` or `service`, with `all: true`";

/// A scrape that at least one replica answered.
pub struct Taken {
    pub at: Instant,
    pub scrapes: Vec<Scraped>,
    /// As of this scrape.
    pub roster: Roster,
    /// Why the source has more replicas than answered, if it does.
    pub unread: Option<String>,
    /// Whether those may answer in a moment.
    may_grow: bool,
}

/// How long a scrape is tried again, from its first failure.
#[derive(Clone, Copy, Default)]
pub struct Patience {
    /// With a source that is not up.
    pub absent: Duration,
    /// With any other failure that may pass.
    pub failing: Duration,
}

/// What the scrapes so far have shown.
pub struct History {
    pub samples: Samples,
    pub roster: Roster,
    /// Why the latest scrape failed, if it did.
    pub failure: Option<String>,
    /// Why the latest scrape lacked a replica, if it did, and since when scrapes have.
    pub unread: Option<(String, Instant)>,
    pub warnings: IndexSet<String>,
    pub handovers: Handovers,
    /// As it was last asked for.
    pub peak: Option<Peak>,
    pub totals: Accumulator,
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

impl Patience {
    pub fn of(time: Duration) -> Patience {
        Patience {
            absent: time,
            failing: time,
        }
    }
}

impl Scraper {
    /// Takes nothing yet. Every scrape will add to the totals of the `totalled` names.
    pub fn new(
        name: &str,
        connection: Connection,
        sample: Option<(Duration, Vec<String>)>,
        totalled: Vec<String>,
    ) -> Scraper {
        let wanted = sample.as_ref().map(|(_, names)| {
            names
                .iter()
                .chain(&totalled)
                .cloned()
                .chain(IDENTIFYING.map(String::from))
                .collect()
        });
        let (every, names) = sample.unwrap_or_default();
        let history = History {
            samples: Samples::new(every, &names),
            roster: Roster::new(connection.coverage()),
            failure: None,
            unread: None,
            warnings: IndexSet::new(),
            handovers: Handovers::default(),
            peak: None,
            totals: Accumulator::new(totalled),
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

    /// Takes a sample. A failure, or a replica that is not read, is a warning once for each outage.
    pub async fn sample(&self, patience: Duration) -> Option<Taken> {
        let was_failing = self.history().failure.is_some();
        let was_whole = self.history().unread.is_none();
        let was_excused = self.is_excused();
        let error = match self.take(Purpose::Sample, Patience::of(patience)).await {
            outcome if was_excused || self.is_excused() => return outcome.ok(),
            Ok(taken) => {
                if let Some(why) = taken.unread.as_ref().filter(|_| was_whole) {
                    self.warn(&format!("a sample is only a part of the source: {why}"));
                }
                return Some(taken);
            }
            Err(error) => error,
        };
        let not_up_yet = self.history().roster.scrapes == 0 && error.is_absence();
        if !not_up_yet && !was_failing {
            self.warn(&format!("a sample failed: {error}"));
        }
        self.history().samples.miss();
        None
    }

    /// Whether a restart that was asked for is under way.
    fn is_excused(&self) -> bool {
        self.history().handovers.outages > 0
    }

    /// Scrapes every series, or for a sample the sampled ones.
    pub async fn take(&self, purpose: Purpose, patience: Patience) -> Result<Taken, Error> {
        let full_limit = match purpose {
            Purpose::Sample => SAMPLE_DEADLINE,
            _ => DEADLINE,
        };
        let (mut first_failure, mut pause, mut limit) = (None, FIRST_PAUSE, full_limit);
        loop {
            match self.attempt(purpose, limit).await {
                Ok(taken) => {
                    let since = self.history().unread.as_ref().map(|unread| unread.1);
                    let is_recent = since.is_some_and(|since| since.elapsed() < patience.failing);
                    if !(taken.may_grow && is_recent) {
                        return Ok(taken);
                    }
                }
                Err(mut error) => {
                    tracing::debug!(source = self.name, "scrape failed: {error}");
                    // After a 401 the credentials are renewed, so even a sample tries once more.
                    let renewed = first_failure.is_none()
                        && matches!(error, Error::Status { status: 401, .. });
                    let failing_for = first_failure.get_or_insert_with(Instant::now).elapsed();
                    let left = self.patience_with(&error, purpose, patience);
                    let left = left.saturating_sub(failing_for);
                    if let Error::Deadline { limit: stated, .. } = &mut error {
                        // A source that has used up its time once gets only what patience is left.
                        *stated = full_limit;
                        limit = left.min(full_limit);
                    }
                    if !error.may_pass() || (left.is_zero() && !renewed) {
                        self.history().failure = Some(error.to_string());
                        return Err(error);
                    }
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            self.connection.count_retry();
        }
    }

    fn patience_with(&self, error: &Error, purpose: Purpose, patience: Patience) -> Duration {
        match error {
            _ if purpose != Purpose::Sample && self.is_excused() => Duration::MAX,
            _ if purpose != Purpose::Sample && self.connection.is_server_away(error) => {
                SERVER_OUTAGE
            }
            _ if error.is_absence() => patience.absent,
            _ => patience.failing,
        }
    }

    pub async fn attempt(&self, purpose: Purpose, limit: Duration) -> Result<Taken, Error> {
        self.attempt_holding(purpose, limit, ()).await
    }

    /// Drops `until_replied` before it parses, which tells another future that the replies are in.
    pub async fn attempt_holding(
        &self,
        purpose: Purpose,
        limit: Duration,
        until_replied: impl Sized,
    ) -> Result<Taken, Error> {
        let _turn = self.turn.lock().await;
        // Here and below, boxes keep nested futures from multiplying in size on the stack.
        let replies = Box::pin(self.connection.scrape_all(purpose, limit)).await?;
        drop(until_replied);
        let wanted = self.wanted.clone().filter(|_| purpose == Purpose::Sample);
        let bodies: Vec<_> = replies
            .answered
            .iter()
            .map(|(_, r)| r.body.clone())
            .collect();
        let parse = move || {
            let scrapes = bodies
                .iter()
                .map(|body| exposition::parse(body, wanted.as_deref()));
            scrapes.collect::<Result<_, _>>()
        };
        let scrapes = off_thread(parse).await?;
        let mut warnings = Vec::new();
        let taken = self.note(replies, scrapes, purpose, &mut warnings);
        warnings.iter().for_each(|warning| self.warn(warning));
        Ok(taken)
    }

    /// Adds a scrape to the history.
    fn note(
        &self,
        replies: Replies,
        scrapes: Vec<Scrape>,
        purpose: Purpose,
        warnings: &mut Vec<String>,
    ) -> Taken {
        let History {
            roster,
            samples,
            failure,
            unread,
            handovers,
            totals,
            ..
        } = &mut *self.history();
        let answers = replies.answered.iter().zip(&scrapes);
        let answers: Vec<_> = answers
            .map(|((name, reply), scrape)| (name.clone(), Process::new(scrape, reply.pod.clone())))
            .collect();
        let (known, previous) = (roster.replicas.len(), roster.scraped_at());
        let names = replies.unread.as_ref().map(|unread| &unread.names[..]);
        let sent = replies.answered.iter().map(|(_, reply)| reply.sent);
        let at = sent.min().expect("a replica answered");
        handovers.before_answers(roster, at);
        let numbers = roster.note(&answers, names, warnings);
        let scraped = |((replica, scrape), (_, reply)): ((usize, Scrape), (String, Reply))| {
            let process = &roster.replicas[replica].process;
            Scraped {
                replica,
                restarts: roster.replicas[replica].restarts,
                is_new: replica >= known && previous.is_some_and(|time| !process.predates(time)),
                scrape: Arc::new(scrape),
                body: reply.body,
            }
        };
        let scrapes = numbers.into_iter().zip(scrapes).zip(replies.answered);
        let scrapes: Vec<_> = scrapes.map(scraped).collect();
        handovers.note(roster, &scrapes, purpose != Purpose::Sample, samples);
        let may_grow = replies
            .unread
            .as_ref()
            .is_some_and(|unread| unread.may_pass);
        let why = replies.unread.map(|unread| unread.why);
        let why = why.or(roster.is_balanced.then(|| BALANCED.into()));
        totals.note(at, roster, &scrapes, why.is_none());
        let since = unread.take().map_or_else(Instant::now, |unread| unread.1);
        (*unread, *failure) = (why.clone().map(|why| (why, since)), None);
        if self.is_sampled() {
            if roster.replicas.len() > known {
                samples.name_replicas((0..roster.replicas.len()).map(|n| roster.instance(n)));
            }
            warnings.extend(samples.add(at, &scrapes, why.clone()));
            self.changed.send_replace(());
        }
        Taken {
            at,
            scrapes,
            roster: roster.clone(),
            unread: why,
            may_grow,
        }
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
