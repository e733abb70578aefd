//! The results of a run, as they grow.

pub mod counts;
mod snapshots;

use std::cell::{Cell, Ref, RefCell};
use std::path::Path;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::cluster::{Client, RestConfig};
use crate::plan::{Export, Plan, RunInfo, Secrets, Type};
use crate::results::{self, FORMAT, Moment, Results, Saver, Status};
use crate::run::{Outcome, Stop};
use crate::sandbox::Sandbox;

const MAX_WARNINGS: usize = 200;
/// As a template's values, a series takes several times the memory that it takes in a scrape.
const MAX_EXPORTED_SERIES: usize = 200_000;
/// Long labels count as further series.
const LABEL_BYTES_A_SERIES: usize = 200;

pub struct Recorder {
    results: RefCell<Results>,
    stops: RefCell<Vec<Stop>>,
    saver: RefCell<Saver>,
    /// A check has failed in a phase that may have left memory.
    has_failed: Cell<bool>,
    secrets: Secrets,
    /// One reading of both clocks. Every time of day is derived from it, so that a step of the
    /// system's clock moves no figure.
    origin: (Instant, Timestamp),
    started: Cell<Instant>,
    /// In the `metrics` of all phases.
    series: Cell<usize>,
}

impl Recorder {
    pub fn new(plan: &Plan, info: &RunInfo, folder: &Path) -> Recorder {
        let origin = (Instant::now(), Timestamp::now());
        let results = Results {
            format: FORMAT,
            scenario: plan.name.clone(),
            variant: plan.variant.clone(),
            run_id: info.id.clone(),
            params: plan
                .params
                .iter()
                .map(|(name, value)| (name.clone(), value.to_stored()))
                .collect(),
            durations_in_params: plan
                .params
                .iter()
                .filter(|(_, value)| value.ty() == Type::Duration)
                .map(|(name, _)| name.clone())
                .collect(),
            folder: folder.to_owned(),
            seed: Some(info.seed),
            gates: plan.gates.clone(),
            started: Moment(origin.1),
            namespace: info.namespace.clone(),
            versions: [("perfdsl".into(), env!("CARGO_PKG_VERSION").into())].into(),
            ..Results::default()
        };
        Recorder {
            results: results.into(),
            stops: RefCell::default(),
            saver: Saver::new(folder).into(),
            has_failed: Cell::new(false),
            secrets: plan.secrets.clone(),
            origin,
            started: origin.0.into(),
            series: Cell::new(0),
        }
    }

    pub fn connected(&self, client: &Client, target: &RestConfig, sandbox: Option<&Sandbox>) {
        self.edit(|results| {
            results.target = if sandbox.is_some() {
                "sandbox".into()
            } else {
                target.server()
            };
            results
                .versions
                .insert("cluster".into(), client.version().into());
            results
                .versions
                .extend(sandbox.map(Sandbox::versions).unwrap_or_default());
        });
        for warning in sandbox.into_iter().flat_map(Sandbox::warnings) {
            self.warn(warning);
        }
    }

    /// The run's own clock leaves out starting the sandbox, and cleanup.
    pub fn start_clock(&self) -> Instant {
        self.started.set(Instant::now());
        self.edit(|results| results.started = self.moment(self.started.get()));
        self.started.get()
    }

    /// Counts the time up to a failure, which may come between two phases.
    pub fn stop_clock(&self) {
        if self.started() != self.origin.0 {
            self.edit(|results| results.seconds = self.started().elapsed().as_secs_f64());
        }
    }

    pub fn started(&self) -> Instant {
        self.started.get()
    }

    pub fn moment(&self, at: Instant) -> Moment {
        Moment(self.origin.1 + at.saturating_duration_since(self.origin.0))
    }

    pub fn results(&self) -> Ref<'_, Results> {
        self.results.borrow()
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Results)) {
        edit(&mut self.results.borrow_mut());
    }

    /// Edits the phase that is under way.
    pub fn in_phase(&self, edit: impl FnOnce(&mut results::Phase)) {
        self.edit(|results| results.phases.last_mut().map_or((), edit));
    }

    /// Keeps a window that a source has closed in the phase under way.
    pub fn window(&self, source: &str, moved: Vec<results::Reduced>, window: results::Window) {
        let weigh = |moved: &[results::Reduced]| -> usize {
            let weights = moved
                .iter()
                .map(|series| 1 + series.labels.size() / LABEL_BYTES_A_SERIES);
            weights.sum()
        };
        self.series.update(|count| count + weigh(&moved));
        self.in_phase(|phase| {
            let replaced = phase.metrics.insert(source.into(), moved);
            self.series
                .update(|count| count - weigh(&replaced.unwrap_or_default()));
            phase.windows.insert(source.into(), window);
        });
    }

    pub fn warn(&self, warning: impl AsRef<str>) {
        let warning = self.secrets.hide(warning.as_ref());
        self.edit(|results| match results.warnings.len() {
            _ if results.warnings.contains(&warning) => {}
            ..MAX_WARNINGS => results.warnings.push(warning),
            MAX_WARNINGS => results
                .warnings
                .push(format!("only the first {MAX_WARNINGS} warnings are kept")),
            _ => {}
        });
    }

    /// A warning about the phase that is under way.
    pub fn warn_in_phase(&self, warning: impl AsRef<str>) {
        let phase = self.results().phases.last().map(|phase| phase.name.clone());
        self.warn(format!(
            "{}: {}",
            phase.unwrap_or_default(),
            warning.as_ref()
        ));
    }

    /// Notes why the run ends. The first reason decides its status.
    pub fn stop(&self, stop: Stop) {
        let mut stops = self.stops.borrow_mut();
        if stops
            .iter()
            .all(|known| known.to_string() != stop.to_string())
        {
            stops.push(stop);
        }
        let reasons: Vec<_> = stops.iter().map(Stop::to_string).collect();
        self.edit(|results| results.error = Some(self.secrets.hide(&reasons.join("\n"))));
    }

    pub fn check(&self, check: results::Check) {
        self.has_failed.update(|failed| failed || check.fails());
        self.in_phase(|phase| phase.checks.push(check));
    }

    /// How the run would end now.
    pub fn status(&self) -> Status {
        let stops = self.stops.borrow();
        match stops.first() {
            _ if stops.iter().any(|stop| matches!(stop, Stop::Interrupted)) => Status::Interrupted,
            Some(Stop::Failed(_)) => Status::Failed,
            Some(_) => Status::Error,
            None if self.has_failed.get() => Status::Failed,
            None => Status::Passed,
        }
    }

    pub fn conclude(&self) {
        let status = self.status();
        self.edit(|results| results.status = status);
    }

    /// Logs the phase that has ended. Returns whether it is time to [`save`](Self::save) too.
    pub fn append(&self) -> Result<bool, Stop> {
        let mut saver = self.saver.borrow_mut();
        saver
            .append(&mut self.results.borrow_mut())
            .map_err(Stop::broken)?;
        Ok(saver.can_afford_saving())
    }

    pub fn save(&self) -> Result<(), Stop> {
        let saved = self.saver.borrow_mut().save(&mut self.results.borrow_mut());
        saved.map_err(Stop::broken)
    }

    /// Gives `write` the results for these exports. The phases' `metrics` may not fit in memory
    /// together, so very many are left out unless an export asks for them.
    pub fn lend_to(
        &self,
        exports: &[Export],
        write: impl FnOnce(&Results) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        if exports.is_empty() {
            self.make_whole(false);
            return Ok(());
        }
        if self.series.get() > MAX_EXPORTED_SERIES {
            if !exports.iter().any(|export| export.names_metrics) {
                self.warn(format!(
                    "the exports do not see the phases' `metrics`, which are past the limit of {MAX_EXPORTED_SERIES} series"
                ));
                self.make_whole(false);
                let mut results = self.results.borrow_mut();
                let phases = results.phases.iter_mut();
                let held: Vec<_> = phases
                    .map(|phase| std::mem::take(&mut phase.metrics))
                    .collect();
                let written = write(&results);
                for (phase, metrics) in results.phases.iter_mut().zip(held) {
                    phase.metrics = metrics;
                }
                return written;
            }
            // The verdict is on disk, should memory run out.
            self.save()?;
        }
        self.make_whole(true);
        write(&self.results())
    }

    /// Brings back the phases that have left memory, which the reports need.
    fn make_whole(&self, with_metrics: bool) {
        let outcome = self
            .saver
            .borrow_mut()
            .take_back(&mut self.results.borrow_mut(), with_metrics);
        outcome.unwrap_or_else(|error| {
            self.stop(Stop::broken(format!(
                "cannot read the saved phases: {error}"
            )))
        });
    }

    pub fn into_outcome(self) -> Outcome {
        self.saver.into_inner().close();
        Outcome {
            results: self.results.into_inner(),
            stop: self.stops.into_inner().into_iter().next(),
        }
    }
}
