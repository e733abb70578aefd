//! `phase`, `parallel`, `background` and `steps`.

use std::time::Duration;

use super::{Level, StepSite};
use crate::plan::planner::context::Looping;
use crate::plan::planner::scope::Scope;
use crate::plan::planner::{PhaseState, Planner};
use crate::plan::{Action, Phase, Step, Term};
use crate::syntax::Diagnostic;
use crate::syntax::yaml::Node;

impl Planner {
    pub(super) fn named_phase(&mut self, site: StepSite) -> Option<Action> {
        let name = self.deferrable(
            |planner| planner.static_text(site.value, site.scope),
            String::new,
        );
        let is_known = self.deferred.is_empty();
        if is_known && name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            self.bad_value::<()>(Diagnostic::at(&site.value.span, "a phase needs a name"));
        }
        let steps = site.fields.need("steps", &mut self.problems)?;
        let shown = match &name {
            _ if !is_known => site.value.text().ok()?.value.to_string(),
            name => name.clone().unwrap_or_default(),
        };
        let phase = self.phase(&shown, site.value, steps, site.scope);
        name.map(|_| Action::Phase(phase))
    }

    /// `named` is where its name is written.
    pub fn phase(&mut self, name: &str, named: &Node, steps: &Node, scope: &Scope) -> Phase {
        let is_known = self.deferred.is_empty() && !self.is_dead() && !name.is_empty();
        if is_known && !self.is_running() && !self.phase_names.insert(name.to_owned()) {
            let error = Diagnostic::at(&named.span, format!("two phases are named `{name}`"));
            self.problems
                .add(error.help("in a loop, put its variable in the name: `up-{{ cycle }}`"));
        }
        let mut round_of = None;
        if self.context.looping == Looping::Repeat {
            let place = &self.context.place;
            if is_known && !self.first_rounds.contains_key(place) {
                self.first_rounds.insert(place.clone(), name.to_owned());
            }
            round_of = self.first_rounds.get(place).cloned();
        }
        self.phase = Some(PhaseState::named(name.to_owned()));
        let steps = self.steps(steps, Level::Steps, scope);
        let state = self.phase.take().unwrap_or_default();
        // A search's trials differ from run to run, so none of their figures is gated.
        if !self.is_dead() && !self.is_running() && self.context.looping != Looping::Search {
            self.note_figures(round_of.as_deref().unwrap_or(name), name, state.figures);
        }
        Phase {
            name: name.to_owned(),
            round_of,
            steps: steps.into(),
            follows: state.follows,
        }
    }

    pub(super) fn parallel(&mut self, site: StepSite) -> Option<Action> {
        Some(Action::Parallel(self.side_by_side(site).into()))
    }

    pub(super) fn background(&mut self, site: StepSite) -> Option<Action> {
        self.outlives_its_step(site)?;
        Some(Action::Background(self.side_by_side(site).into()))
    }

    fn side_by_side(&mut self, site: StepSite) -> Vec<Step> {
        self.looking_ahead(|planner| planner.steps(site.value, site.level, site.scope))
    }

    pub(super) fn group(&mut self, site: StepSite) -> Option<Action> {
        let steps = self.steps(site.value, site.level, site.scope);
        Some(Action::Group(steps.into()))
    }
}

/// How long these steps are sure to take.
pub fn least_time(steps: &[Step]) -> Duration {
    let known = |term: Option<&Term>| {
        term.and_then(Term::value)
            .and_then(|value| value.as_duration().ok())
            .unwrap_or_default()
    };
    let each = steps
        .iter()
        .filter(|step| step.when.is_none())
        .map(|step| match &step.action {
            Action::Hold(hold) => known(Some(&hold.duration)),
            Action::Wait(wait) => known(wait.not_before.as_ref()) + known(wait.steady_for.as_ref()),
            Action::Phase(Phase { steps, .. }) | Action::Group(steps) => least_time(steps),
            Action::Parallel(steps) => steps.chunks(1).map(least_time).max().unwrap_or_default(),
            Action::Loop(of) => of.least_time,
            Action::Load(load) if load.count.is_none() => load.length.unwrap_or_default(),
            _ => Duration::ZERO,
        });
    each.fold(Duration::ZERO, Duration::saturating_add)
}
