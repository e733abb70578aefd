//! A named source of metrics, as the phases of a run use it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::opening::{Opening, Packed};
use super::process::unix_time;
use super::reply::Purpose;
use super::samples::Span;
use super::scraper::{Patience, Scraper, off_thread};
use super::window::{Continuity, Window};
use super::{Activity, COST_METRICS, Connection, Error, Read, Reading, Selector};
use crate::results::{self, Labels, Reduced, Sampled};
use crate::stats::{self, TimeSeries};

/// How long a scrape is retried, since a controller may be restarting.
const PATIENCE: Duration = Duration::from_secs(10);

/// One source: its windows and its samples. Dropping it stops the sampler.
pub struct Source {
    pub(super) scraper: Arc<Scraper>,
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
    opening: Option<Opening>,
    /// For later phases.
    kept: HashMap<String, Packed>,
    window: Option<Arc<Window>>,
}

impl Source {
    /// Starts to sample the named series, if any. The source need not be up yet.
    pub fn new(
        name: &str,
        connection: Connection,
        sample: Option<(Duration, Vec<String>)>,
    ) -> Source {
        let every = sample.as_ref().map(|(every, _)| *every);
        let scraper = Arc::new(Scraper::new(
            name,
            connection,
            sample,
            COST_METRICS.of_source(),
        ));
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
        let (unix_time, window, scraper) = (unix_time(), window || keep, &self.scraper);
        let was_up = scraper.history().roster.scrapes > 0 && !self.state().was_down;
        let patience = Patience {
            absent: if was_up {
                self.patience
            } else {
                Duration::ZERO
            },
            failing: self.patience,
        };
        // The last phase's scrapes may be large, and are freed before the next is taken.
        (self.state().opening, self.state().window) = (None, None);
        let taken = if window {
            match scraper.take(Purpose::Opening, patience).await {
                Err(error) if error.is_absence() => None,
                outcome => Some(outcome.map_err(|error| self.failed(error))?),
            }
        } else if scraper.is_sampled() {
            scraper.sample(Duration::ZERO).await
        } else {
            None
        };
        let (at, roster, scrapes, unread) = match taken {
            Some(taken) => (taken.at, taken.roster, taken.scrapes, taken.unread),
            None => (
                Instant::now(),
                scraper.history().roster.clone(),
                vec![],
                None,
            ),
        };
        let opening = Opening {
            at,
            unix_time,
            roster,
            scrapes: scrapes
                .iter()
                .map(|s| (s.replica, s.scrape.clone()))
                .collect(),
            unread,
        };
        if keep {
            let replies =
                opening.holding(scrapes.into_iter().map(|s| (s.replica, s.body)).collect());
            let packed = off_thread(move || replies.pack()).await;
            self.state().kept.insert(phase.into(), packed);
        }
        let mut state = self.state();
        let (scrape, kept) = (opening.roster.scrapes, !state.kept.is_empty());
        scraper.history().handovers.begin_phase(scrape, kept);
        state.phase = phase.into();
        state.phase_started = at;
        state.restarts_before_phase = opening.roster.restarts;
        state.was_down = window && opening.scrapes.is_empty();
        state.opening = window.then_some(opening);
        Ok(())
    }

    /// Closes a window from the opening of the phase `since` to now. Gives the series that moved.
    pub async fn close(&self, since: &str) -> Result<(Vec<Reduced>, results::Window), Error> {
        self.state().window = None;
        let closing = self
            .scraper
            .take(Purpose::Closing, Patience::of(self.patience));
        let closing = closing.await.map_err(|error| self.failed(error))?;
        let opening = self
            .opening(since)
            .await
            .map_err(|error| self.failed(error))?;
        let opened_empty = opening.scrapes.is_empty();
        let restarts = closing.roster.restarts - opening.roster.restarts;
        let mut window = opening.close(&closing, self.scraper.connection.is_balanced());
        let bridged =
            (self.scraper.history().handovers).bridge(&mut window, &opening, &closing.roster);
        let mut fell = self
            .scraper
            .history()
            .samples
            .fell((window.opened, window.closed));
        for replica in &mut window.replicas {
            replica.fell = fell.remove(&replica.number).unwrap_or_default();
        }
        let window = Arc::new(window);
        let shared = window.clone();
        let reduction = off_thread(move || shared.reduce()).await;
        let (unread, resets) = (window.unread(), reduction.resets);
        let trouble = match (&unread, reduction.first_reset) {
            (Some(why), _) => Some(format!("is only a part of the source: {why}")),
            _ if window.replicas[0].continuity == Continuity::Unknown => Some(
                "has no deltas: the process that closed it was running, unscraped, when it opened"
                    .into(),
            ),
            _ if restarts > bridged => {
                Some("spans a restart, so its deltas are lower bounds".into())
            }
            (_, Some(name)) => Some(format!(
                "spans a reset of {resets} series, such as `{name}`"
            )),
            (_, None) => None,
        };
        if let Some(trouble) = trouble {
            self.scraper
                .warn(&format!("the window from `{since}` {trouble}"));
        }
        let saved = results::Window {
            since: since.into(),
            seconds: window.seconds(),
            restarts,
            resets,
            opened_empty,
            instances: window
                .replicas
                .iter()
                .filter_map(|r| r.instance.clone())
                .collect(),
            unread,
        };
        self.state().window = Some(window);
        Ok((reduction.moved, saved))
    }

    async fn opening(&self, phase: &str) -> Result<Opening, Error> {
        let packed = {
            let state = self.state();
            if let Some(current) = state.opening.as_ref().filter(|_| state.phase == phase) {
                return Ok(current.clone());
            }
            let kept = state.kept.get(phase).cloned();
            kept.ok_or_else(|| Error::NotOpened(phase.into()))?
        };
        off_thread(move || packed.unpack()).await
    }

    /// Takes a sample, if the source is sampled.
    pub async fn sample_now(&self) {
        if self.scraper.is_sampled() {
            let is_up = {
                let history = self.scraper.history();
                history.roster.scrapes > 0 && history.failure.is_none()
            };
            self.scraper
                .sample(if is_up { self.patience } else { Duration::ZERO })
                .await;
        }
    }

    /// A figure of the last window, or without one of this phase's samples. `Err` is no data.
    pub fn read(&self, selector: &Selector, read: Read) -> Result<Reading, String> {
        self.connection().check(selector)?;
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

    /// The series that `read` would choose from. See `Window::series`.
    pub fn series(
        &self,
        selector: &Selector,
        by_instance: bool,
    ) -> Result<Vec<(Labels, Activity)>, String> {
        self.connection().check(selector)?;
        let window = self.state().window.clone();
        let mut all = match &window {
            Some(window) => window.series(selector, by_instance)?,
            None => Vec::new(),
        };
        // A series may come and go between a window's ends.
        if window.is_none() || self.scraper.history().samples.has(&selector.name) {
            let span = self.sampled_span(selector)?;
            all.extend(
                self.scraper
                    .history()
                    .samples
                    .series(selector, by_instance, span)?,
            );
        }
        Ok(all)
    }

    /// A sampled series, or with `rate` its rate per interval, by seconds into the span.
    pub fn time_series(&self, selector: &Selector, rate: bool) -> Result<TimeSeries, String> {
        self.connection().check(selector)?;
        let span = self.sampled_span(selector)?;
        let knows_restarts = self.restarts_in_run().is_some();
        let samples = &self.scraper.history().samples;
        let mut points = samples.points(selector, rate, span)?;
        points.retain(|point| !point.1.is_nan());
        let restarts = samples.restarts_at(selector, points.iter().map(|point| point.0), span)?;
        let seconds = |at: Instant| (at - span.0).as_secs_f64();
        Ok(TimeSeries {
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
        self.scraper.history().roster.known_restarts()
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
        // A replica that was not read may have restarted.
        let restarts = match &state.window {
            Some(window) => window
                .unread_at_end
                .clone()
                .map_or(Ok(window.restarts), Err)?,
            None if self.scraper.is_sampled() => {
                self.require_fresh()?;
                if let Some((why, _)) = &self.scraper.history().unread {
                    return Err(why.clone());
                }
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
        let mut warnings = self.connection().take_warnings();
        warnings.extend(self.scraper.history().warnings.drain(..));
        warnings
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
