//! Where in a scenario the planner is, and what that allows.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use crate::plan::compile::DrawSite;
use crate::plan::planner::Planner;
use crate::plan::{Origin, Value};

/// All that a step inherits from the steps around it, besides names.
#[derive(Clone, Default)]
pub(in crate::plan) struct Context {
    pub mode: Mode,
    pub fragments_open: Vec<PathBuf>,
    /// The steps that lead here, with the item of each `each`. Rounds of a `repeat` share it.
    pub place: Vec<usize>,
    pub looping: Looping,
    pub draw_site: DrawSite,
    pub origin: Rc<Origin>,
    /// What the run found the deferred step's terms to be, by their keys.
    pub supplied: HashMap<u64, Value>,
}

/// The strongest of the loops around a step.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(in crate::plan) enum Looping {
    #[default]
    None,
    Repeat,
    Search,
}

#[derive(Clone, Copy, Default)]
pub(in crate::plan) struct Mode {
    pub values: Values,
    pub evaluation: Evaluation,
    /// A name may be read here before the step that makes it.
    pub looks_ahead: bool,
}

/// How far what goes wrong with a value is a mistake in the scenario.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(in crate::plan) enum Values {
    #[default]
    Real,
    /// Some are stand-ins, so what goes wrong with them proves nothing.
    StandIns,
    /// The steps will not run, so they are checked but their values do not matter.
    Unused,
}

/// When the run evaluates an expression.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::plan) enum Evaluation {
    /// At any time, perhaps on every event.
    #[default]
    Followed,
    /// Once, so the step can ask Prometheus first.
    Once,
    /// Before the steps of a round have scraped anything, as `until` is.
    BeforeRound,
    /// Before the step starts, which is then planned again with the value.
    BeforeStep,
}

impl Planner {
    /// Plans something in a changed mode.
    pub fn in_mode<T>(
        &mut self,
        change: impl FnOnce(&mut Mode),
        plan: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let before = self.context.mode;
        change(&mut self.context.mode);
        let result = plan(self);
        self.context.mode = before;
        result
    }

    /// Checks steps that will not run.
    pub fn unreachable<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        self.in_mode(|mode| mode.values = Values::Unused, check)
    }

    pub fn looking_ahead<T>(&mut self, plan: impl FnOnce(&mut Self) -> T) -> T {
        self.in_mode(|mode| mode.looks_ahead = true, plan)
    }

    pub fn evaluated<T>(&mut self, when: Evaluation, plan: impl FnOnce(&mut Self) -> T) -> T {
        self.in_mode(|mode| mode.evaluation = when, plan)
    }

    /// Plans a part of a step that may read the run. If its stand-ins do not fit, `fallback` stands
    /// for all of it, so that the rest of the step is still checked.
    pub fn deferrable<T>(
        &mut self,
        plan: impl FnOnce(&mut Self) -> Option<T>,
        fallback: impl FnOnce() -> T,
    ) -> Option<T> {
        let before = self.deferred.len();
        let planned = self.evaluated(Evaluation::BeforeStep, plan);
        planned.or_else(|| (self.deferred.len() > before).then(fallback))
    }

    /// From here on, until the mode is restored, values may be stand-ins.
    pub fn start_guessing(&mut self) {
        if !self.is_dead() {
            self.context.mode.values = Values::StandIns;
        }
    }

    pub fn is_dead(&self) -> bool {
        self.context.mode.values == Values::Unused
    }

    pub fn has_real_values(&self) -> bool {
        self.context.mode.values == Values::Real
    }
}
