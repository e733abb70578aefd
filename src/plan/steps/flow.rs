//! `phase`, `repeat`, `each`, `parallel` and `steps`.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::{Level, Site};
use crate::plan::planner::{PhaseState, Planner};
use crate::plan::scenario::check_name;
use crate::plan::scope::Scope;
use crate::plan::{Action, Op, Phase, Probe, Series, Step, Term, Type, Value};
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Span};

impl Planner {
    pub(super) fn named_phase(&mut self, site: Site) -> Option<Action> {
        let name = self.static_text(site.value, site.scope);
        if name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            self.bad_value::<()>(Diagnostic::at(&site.value.span, "a phase needs a name"));
        }
        let steps = site.fields.need("steps", &mut self.problems)?;
        let phase = self.phase(
            name.as_deref().unwrap_or_default(),
            &site.value.span,
            steps,
            site.scope,
        );
        name.map(|_| Action::Phase(phase))
    }

    pub fn phase(&mut self, name: &str, span: &Span, steps: &Node, scope: &Scope) -> Phase {
        if !self.dead && !name.is_empty() && !self.phase_names.insert(name.to_owned()) {
            let error = Diagnostic::at(span, format!("two phases are named `{name}`"));
            self.problems
                .add(error.help("in a loop, put its variable in the name: `up-{{ cycle }}`"));
        }
        self.phase = Some(PhaseState {
            name: name.to_owned(),
            ..PhaseState::default()
        });
        let steps = self.steps(steps, Level::Steps, scope);
        let mut phase = Phase {
            name: name.to_owned(),
            round_of: None,
            steps,
            timers: vec![],
            episodes: vec![],
        };
        let (mut timers, mut episodes) = (HashSet::new(), HashSet::new());
        for term in self.phase.take().unwrap_or_default().terms {
            term.walk(&mut |part| match &*part.op {
                Op::Probe(Probe::Statistic(_, Series::Timer(timer)))
                    if timers.insert(timer.key()) =>
                {
                    phase.timers.push(timer.clone())
                }
                Op::Probe(Probe::Episodes(condition)) if episodes.insert(condition.key) => {
                    phase.episodes.push(condition.clone())
                }
                _ => {}
            });
        }
        phase
    }

    pub(super) fn parallel(&mut self, site: Site) -> Option<Action> {
        Some(Action::Parallel(self.looking_ahead(|planner| {
            planner.steps(site.value, site.level, site.scope)
        })))
    }

    pub(super) fn group(&mut self, site: Site) -> Option<Action> {
        Some(Action::Group(
            self.steps(site.value, site.level, site.scope),
        ))
    }

    pub(super) fn repeat(&mut self, site: Site) -> Option<Action> {
        let term = self.expression(site.value, Type::Number, site.scope);
        let count = term
            .and_then(|term| self.known(&term, &site.value.span, Value::as_count))
            .unwrap_or(0);
        let number = |round: u64| Term::constant(Value::number((round + 1) as f64), "");
        let mut action = self.rounds(site, count, &number, number(0))?;
        if let (Level::Phases, Action::Rounds { rounds, .. }) = (site.level, &mut action) {
            let mut firsts = HashMap::new();
            for round in rounds {
                link_rounds(round, &mut Vec::new(), &mut firsts);
            }
        }
        Some(action)
    }

    pub(super) fn each(&mut self, site: Site) -> Option<Action> {
        let term = match site.value.is_list() {
            true => self.data(site.value, site.scope),
            false => self.setting(site.value, Type::List, site.scope),
        };
        let items = term.and_then(|term| {
            self.known(&term, &site.value.span, |value| match value {
                Value::List(items) => Ok(items.clone()),
                other => Err(other.is_not("a list")),
            })
        });
        let items = items.unwrap_or_default();
        let unknown = Term::new(Op::Probe(Probe::Given("item")), Type::Any, "");
        self.rounds(
            site,
            items.len() as u64,
            &|round| Term::constant(items[round as usize].clone(), ""),
            unknown,
        )
    }

    /// Unrolls a loop. One of no rounds is still checked, with `stand_in` as its variable.
    fn rounds(
        &mut self,
        site: Site,
        count: u64,
        variable: &dyn Fn(u64) -> Term,
        stand_in: Term,
    ) -> Option<Action> {
        let name = site.fields.text("as", &mut self.problems);
        self.problems
            .keep(name.as_ref().map_or(Ok(()), check_name))?;
        let misplaced = if site.level == Level::Phases {
            Level::Steps
        } else {
            Level::Phases
        };
        if let Some(node) = site.fields.get(misplaced.key()) {
            let message = format!(
                "a loop among {0} holds `{0}`, not `{1}`",
                site.level.key(),
                misplaced.key()
            );
            return self.fail(Diagnostic::at(&node.span, message));
        }
        let body = site.fields.need(site.level.key(), &mut self.problems)?;
        let round = |planner: &mut Planner, value: Term| {
            let scope = name.as_ref().map_or(site.scope.clone(), |name| {
                site.scope.with_term(&name.value, value)
            });
            planner.in_until = true;
            let until = site
                .fields
                .get("until")
                .and_then(|node| planner.looking_ahead(|p| p.expression(node, Type::Bool, &scope)));
            planner.in_until = false;
            // An empty round counts too, or empty loops could nest without limit.
            planner.steps_made += usize::from(!body.items().is_ok_and(|items| !items.is_empty()));
            (until, planner.steps(body, site.level, &scope))
        };
        if count == 0 {
            self.unreachable(|planner| round(planner, stand_in));
            return None;
        }
        self.reserve(count, &site.value.span)?;
        let before = self.steps_made;
        let mut rounds = vec![round(self, variable(0))];
        if !self.dead {
            // The first round tells the size of the rest, so an absurd loop is refused at once.
            let size = (self.steps_made - before).max(1) as u64;
            self.reserve(size.saturating_mul(count - 1), &site.value.span)?;
            self.looking_ahead(|planner| {
                rounds.extend(
                    (1..count)
                        .map_while(|n| (!planner.over_limit).then(|| round(planner, variable(n)))),
                )
            });
        }
        let (until, rounds) = rounds.into_iter().unzip();
        Some(Action::Rounds { until, rounds })
    }
}

/// Gives each phase of a round the name of the first that came from the same `place`: the same
/// text, reached through the same steps and the same item of each inner loop.
fn link_rounds(
    steps: &mut [Step],
    place: &mut Vec<usize>,
    firsts: &mut HashMap<Vec<usize>, String>,
) {
    for step in steps {
        place.push(step.span.start);
        match &mut step.action {
            Action::Phase(phase) => {
                let own = phase.round_of.as_ref().unwrap_or(&phase.name);
                phase.round_of = Some(firsts.entry(place.clone()).or_insert(own.clone()).clone());
            }
            Action::Group(steps) => link_rounds(steps, place, firsts),
            Action::Rounds { rounds, .. } => {
                for (index, round) in rounds.iter_mut().enumerate() {
                    place.push(index);
                    link_rounds(round, place, firsts);
                    place.pop();
                }
            }
            _ => {}
        }
        place.pop();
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
            Action::Rounds { until, rounds } if until.iter().all(Option::is_none) => {
                rounds.iter().map(|round| least_time(round)).sum()
            }
            _ => Duration::ZERO,
        });
    each.sum()
}
