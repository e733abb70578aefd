//! A named source of metrics, as the phases of a run use it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use k8s_openapi::jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::process::Process;
use super::samples::Span;
use super::scrape::Scrape;
use super::scraper::{Scraper, Taken, off_thread};
use super::window::{Continuity, Window};
use super::{Connection, Error, Read, Reading, Selector, exposition};
use crate::results::{self, Reduced, Sampled};
use crate::stats::{self, Course};

/// How long a scrape is retried, since a controller may be restarting.
const PATIENCE: Duration = Duration::from_secs(10);

/// One source: its windows and its samples. Dropping it stops the sampler.
pub struct Source {
    scraper: Arc<Scraper>,
    sampler: Option<JoinHandle<()>>,
    state: Mutex<State>,
    pub(super) patience: Duration,
}

struct State {
    phase: String,
    phase_started: Instant,
    restarts_before_phase: u32,
    /// The source did not answer when this phase began.
    was_down: bool,
    opening: Option<(Opening, Arc<Scrape>)>,
    /// For later phases, compressed: a soak may keep hundreds.
    kept: HashMap<String, (Opening, Arc<[u8]>)>,
    window: Option<Arc<Window>>,
}

#[derive(Clone)]
struct Opening {
    at: Instant,
    unix_time: f64,
    /// The process that answered, or the last that did.
    process: Option<Process>,
    answered: bool,
    restarts: u32,
}

impl Source {
    /// Starts to sample the named series, if any. The source need not be up yet.
    pub fn new(
        name: &str,
        connection: Connection,
        sample: Option<(Duration, Vec<String>)>,
    ) -> Source {
        let every = sample.as_ref().map(|(every, _)| *every);
        let scraper = Arc::new(Scraper::new(name, connection, sample));
        let state = State {
            phase: String::new(),
            phase_started: Instant::now(),
            restarts_before_phase: 0,
            was_down: false,
            opening: None,
            kept: HashMap::new(),
            window: None,
        };
        Source {
            sampler: every.map(|every| tokio::spawn(scraper.clone().sample_every(every))),
            scraper,
            state: Mutex::new(state),
            patience: PATIENCE,
        }
    }

    /// Begins a phase. With `window` it takes the opening scrape, and with `keep` holds on to that
    /// for later phases.
    pub async fn open(&self, phase: &str, window: bool, keep: bool) -> Result<(), Error> {
        let unix_time = Timestamp::now().as_duration().as_secs_f64();
        let was_up = self.scraper.history().process.is_some() && !self.state().was_down;
        let patience = if was_up {
            self.patience
        } else {
            Duration::ZERO
        };
        let (window, scraper) = (window || keep, &self.scraper);
        let taken = if window {
            self.opening_scrape(patience).await?
        } else if scraper.is_sampled() {
            scraper.sample(Duration::ZERO).await
        } else {
            None
        };
        let (process, restarts) = match &taken {
            Some(taken) => (Some(taken.process.clone()), taken.restarts),
            None => {
                let history = scraper.history();
                (history.process.clone(), history.restarts)
            }
        };
        let at = taken.as_ref().map_or_else(Instant::now, |taken| taken.at);
        let opening = Opening {
            at,
            unix_time,
            process,
            answered: taken.is_some(),
            restarts,
        };
        let (body, scrape) = taken
            .map(|taken| (taken.body, taken.scrape))
            .unwrap_or_default();
        if keep {
            let packed =
                off_thread(move || all(DeflateEncoder::new(&*body, Compression::fast()))).await;
            self.state()
                .kept
                .insert(phase.into(), (opening.clone(), packed.into()));
        }
        let mut state = self.state();
        state.phase = phase.into();
        state.phase_started = at;
        state.restarts_before_phase = restarts;
        state.was_down = window && !opening.answered;
        state.opening = window.then_some((opening, scrape));
        state.window = None;
        Ok(())
    }

    async fn opening_scrape(&self, patience: Duration) -> Result<Option<Taken>, Error> {
        let outcome = match self.scraper.full(patience).await {
            Err(error) if patience.is_zero() && error.may_pass() && !error.is_absence() => {
                self.scraper.full(self.patience).await
            }
            outcome => outcome,
        };
        match outcome {
            Err(error) if error.is_absence() => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.failed(error)),
        }
    }

    /// Closes a window from the opening of the phase `since` to now. Gives the series that moved.
    pub async fn close(&self, since: &str) -> Result<(Vec<Reduced>, results::Window), Error> {
        self.state().window = None;
        let closing = self
            .scraper
            .full(self.patience)
            .await
            .map_err(|error| self.failed(error))?;
        let (opening, before) = self
            .opening(since)
            .await
            .map_err(|error| self.failed(error))?;
        let restarts = closing.restarts - opening.restarts;
        let window = Arc::new(Window {
            before,
            continuity: self.continuity(&opening, &closing.process),
            after: closing.scrape,
            opened: opening.at,
            closed: closing.at,
            restarts: closing.process.is_known().then_some(restarts),
            fell: self
                .scraper
                .history()
                .samples
                .fell((opening.at, closing.at)),
        });
        let shared = window.clone();
        let (moved, resets, example) = off_thread(move || {
            let (moved, resets) = shared.reduce();
            (
                moved,
                resets.len() as u32,
                resets.first().map(|name| name.to_string()),
            )
        })
        .await;
        let trouble = match example {
            _ if window.continuity == Continuity::Unknown => Some(
                "has no deltas: the process that closed it was running, unscraped, when it opened"
                    .into(),
            ),
            _ if restarts > 0 => Some("spans a restart, so its deltas are lower bounds".into()),
            Some(name) => Some(format!(
                "spans a reset of {resets} series, such as `{name}`"
            )),
            None => None,
        };
        if let Some(trouble) = trouble {
            self.scraper
                .warn(&format!("the window from `{since}` {trouble}"));
        }
        let seconds = window.seconds();
        self.state().window = Some(window);
        Ok((
            moved,
            results::Window {
                since: since.into(),
                seconds,
                restarts,
                resets,
                opened_empty: !opening.answered,
            },
        ))
    }

    async fn opening(&self, phase: &str) -> Result<(Opening, Arc<Scrape>), Error> {
        let (opening, packed) = {
            let state = self.state();
            if let Some(current) = state.opening.as_ref().filter(|_| state.phase == phase) {
                return Ok(current.clone());
            }
            state
                .kept
                .get(phase)
                .cloned()
                .ok_or_else(|| Error::NotOpened(phase.into()))?
        };
        let scrape =
            off_thread(move || exposition::parse(&all(DeflateDecoder::new(&*packed)), None));
        Ok((opening, Arc::new(scrape.await?)))
    }

    fn continuity(&self, opening: &Opening, closer: &Process) -> Continuity {
        let may_be_older = match &opening.process {
            Some(opener) if !opener.differs_from(closer) => {
                return if opening.answered {
                    Continuity::SameProcess
                } else {
                    Continuity::Unknown
                };
            }
            Some(opener) => {
                !opening.answered
                    || opener.is_replica(closer)
                    || self.scraper.connection.is_balanced()
            }
            None => true,
        };
        match may_be_older && closer.predates(opening.unix_time) {
            true => Continuity::Unknown,
            false => Continuity::NewProcess,
        }
    }

    /// Takes a sample, if the source is sampled.
    pub async fn sample_now(&self) {
        if self.scraper.is_sampled() {
            let is_up = {
                let history = self.scraper.history();
                history.process.is_some() && history.failure.is_none()
            };
            self.scraper
                .sample(if is_up { self.patience } else { Duration::ZERO })
                .await;
        }
    }

    /// A figure of the last window, or without one of this phase's samples. `Err` is no data.
    pub fn read(&self, selector: &Selector, read: Read) -> Result<Reading, String> {
        let window = self.state().window.clone();
        let is_sampled = self.scraper.history().samples.has(&selector.name);
        let reading = match window {
            Some(window) if !(is_sampled && matches!(read, Read::Of(_) | Read::OfRate(_))) => {
                window.read(selector, read)?
            }
            _ => {
                let span = self.sampled_span(selector)?;
                self.scraper.history().samples.read(selector, read, span)?
            }
        };
        match reading.value.value().is_nan() {
            true => Err(format!("`{selector}` is NaN")),
            false => Ok(reading),
        }
    }

    /// A sampled series, or with `rate` its rate per interval, by seconds into the span.
    pub fn course(&self, selector: &Selector, rate: bool) -> Result<Course, String> {
        let span = self.sampled_span(selector)?;
        let knows_restarts = self.restarts_in_run().is_some();
        let samples = &self.scraper.history().samples;
        let mut points = samples.points(selector, rate, span)?;
        points.retain(|point| !point.1.is_nan());
        let restarts = samples.restarts_at(points.iter().map(|point| point.0), span);
        let seconds = |at: Instant| (at - span.0).as_secs_f64();
        Ok(Course {
            points: points
                .iter()
                .map(|&(at, value)| (seconds(at), value))
                .collect(),
            end: seconds(span.1),
            restarts: knows_restarts.then(|| stats::changes(&restarts)),
        })
    }

    /// How often another process has answered so far. `None` if that would not show.
    pub fn restarts_in_run(&self) -> Option<u32> {
        let history = self.scraper.history();
        let is_known = history.process.as_ref().is_some_and(Process::is_known);
        is_known.then_some(history.restarts)
    }

    pub fn connection(&self) -> &Connection {
        &self.scraper.connection
    }

    fn sampled_span(&self, selector: &Selector) -> Result<Span, String> {
        let (state, name) = (self.state(), &selector.name);
        let is_sampled = self.scraper.history().samples.has(name);
        match &state.window {
            Some(window) if is_sampled => Ok((window.opened, window.closed)),
            Some(_) => Err(format!("`{name}` is not in the source's `sample.series`")),
            None if is_sampled => self
                .require_fresh()
                .map(|()| (state.phase_started, Instant::now())),
            None => Err(self.no_window()),
        }
    }

    /// How often another process answered: in the last window, or else in this phase's samples.
    pub fn restarts(&self) -> Result<u32, String> {
        let state = self.state();
        let restarts = match &state.window {
            Some(window) => window.restarts,
            None if self.scraper.is_sampled() => {
                self.require_fresh()?;
                self.restarts_in_run()
                    .map(|restarts| restarts - state.restarts_before_phase)
            }
            None => return Err(self.no_window()),
        };
        restarts.ok_or_else(|| {
            "the source has no `process_start_time_seconds`, so a restart would not show".into()
        })
    }

    /// Marks each new sample.
    pub fn changed(&self) -> watch::Receiver<()> {
        self.scraper.changed.subscribe()
    }

    /// The sampled series, for `results.json`.
    pub fn sampled(&self, run_start: Instant) -> Vec<Sampled> {
        self.scraper
            .history()
            .samples
            .saved(&self.scraper.name, run_start)
    }

    /// Failed samples, restarts and resets since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        self.scraper.history().warnings.drain(..).collect()
    }

    /// Old samples must not speak for a source that has stopped answering.
    fn require_fresh(&self) -> Result<(), String> {
        let failure = self.scraper.history().failure.clone();
        failure.map_or(Ok(()), |cause| {
            Err(format!("the latest sample failed: {cause}"))
        })
    }

    fn no_window(&self) -> String {
        format!(
            "this phase has no window yet: put `scrape: {}` before this step",
            self.scraper.name
        )
    }

    fn failed(&self, cause: Error) -> Error {
        Error::Scrape {
            name: self.scraper.name.clone(),
            cause: Box::new(cause),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.sampler.iter().for_each(JoinHandle::abort);
    }
}

fn all(mut codec: impl std::io::Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    codec
        .read_to_end(&mut bytes)
        .expect("our own bytes, in memory");
    bytes
}
