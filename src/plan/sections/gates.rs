//! `gates`: the figures by which runs of a scenario are judged.

use indexmap::{IndexMap, IndexSet};
use regex::Regex;

use crate::plan::input::fields::Fields;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::{Scenario, Type, Value};
use crate::results::{Better, Gate, Group, Latency, PHASE_TIME, POD_STATES};
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, quoted_list};

const DIRECTIONS: [(&str, Better); 3] = [
    ("lower", Better::Lower),
    ("higher", Better::Higher),
    ("neither", Better::Neither),
];

/// A fit tries exponents a little beyond this.
const MOST_EXPONENT: f64 = 5.0;

/// Each figure that a phase may yield, and whether that is a milestone.
pub type Figures = IndexSet<(String, bool)>;

/// A phase, with the later rounds that repeat it.
#[derive(Default)]
pub struct Cycle {
    names: Vec<String>,
    figures: Figures,
}

impl Cycle {
    fn has(&self, figure: &str) -> bool {
        self.figures.iter().any(|(name, _)| name == figure)
    }
}

/// By the name of its first round.
pub type Cycles = IndexMap<String, Cycle>;

pub fn most_gated(cycles: &Cycles, gates: &[Gate]) -> usize {
    let gated = |(phase, cycle): (&String, &Cycle)| {
        let figures = cycle.figures.iter();
        let directions =
            figures.map(|(name, is_milestone)| Better::of(gates, phase, name, *is_milestone));
        directions
            .filter(|better| *better != Better::Neither)
            .count()
    };
    let is_of_one_group =
        |gate: &&Gate| gate.better != Better::Neither && Group::record_of(&gate.figure).is_some();
    cycles.iter().map(gated).sum::<usize>() + gates.iter().filter(is_of_one_group).count()
}

impl Planner {
    pub(in crate::plan) fn note_figures(
        &mut self,
        first_round: &str,
        phase: &str,
        figures: Figures,
    ) {
        let cycle = self.cycles.entry(first_round.to_owned()).or_default();
        cycle.figures.extend(figures);
        if cycle.names.is_empty() {
            let pods = POD_STATES
                .iter()
                .flat_map(|state| Latency::default().figures(state));
            cycle.figures.extend(pods.map(|(name, _)| (name, false)));
            cycle.figures.insert((PHASE_TIME.into(), false));
        }
        cycle.names.push(phase.to_owned());
    }

    pub(in crate::plan) fn gates(
        &mut self,
        scenario: &Scenario,
        cycles: &Cycles,
        scope: &Scope,
    ) -> Vec<Gate> {
        // A step with a mistake is not in the plan, so its figures would seem unknown.
        let is_sound = self.problems.errors() == 0;
        let Some(items) = (scenario.root.get("gates"))
            .filter(|_| is_sound)
            .and_then(|list| self.problems.keep(list.items()))
        else {
            return Vec::new();
        };
        let gates = items
            .iter()
            .filter_map(|node| self.gate(node, &scenario.variants.sweepable, cycles, scope));
        gates.flatten().collect()
    }

    /// One for each phase that the entry names.
    fn gate(
        &mut self,
        node: &Node,
        sweepable: &[String],
        cycles: &Cycles,
        scope: &Scope,
    ) -> Option<Vec<Gate>> {
        let fields = Fields::read(
            node,
            &["figure", "phase", "better", "max_exponent", "over", "when"],
            &mut self.problems,
        )?;
        let better = self.direction(&fields)?;
        let (max_exponent, over) = self
            .exponent_bound(&fields, better, sweepable, scope)?
            .unzip();
        let named = fields.need("figure", &mut self.problems)?;
        let figure = self.static_text(named, scope)?;
        // One group of a record is named as the results show it.
        let is_grouped = |record: &&str| self.made.grouped.contains_key(*record);
        let whole = Group::record_of(&figure)
            .filter(is_grouped)
            .unwrap_or(&figure);
        self.check_figure(whole, named, cycles)?;
        let is_off = !self.is_on(&fields, scope);
        // Only steps that will not run make it.
        if is_off || !cycles.values().any(|cycle| cycle.has(whole)) {
            return None;
        }
        let phases = match fields.get("phase") {
            Some(node) => self
                .gated_phases(node, whole, cycles, scope)?
                .into_iter()
                .map(Some)
                .collect(),
            None => vec![None],
        };
        let gate = |phase| Gate {
            figure: figure.clone(),
            phase,
            better,
            max_exponent,
            over: over.clone(),
        };
        Some(phases.into_iter().map(gate).collect())
    }

    /// The entry's `max_exponent`, if it has one, and the key of the `matrix` that this is over.
    fn exponent_bound(
        &mut self,
        fields: &Fields,
        better: Better,
        sweepable: &[String],
        scope: &Scope,
    ) -> Option<Option<(f64, String)>> {
        let over = fields.text("over", &mut self.problems);
        let Some(node) = fields.get("max_exponent") else {
            return match over {
                Some(over) => self.fail(Diagnostic::at(&over.span, "`over` needs `max_exponent`")),
                None => Some(None),
            };
        };
        let term = self.setting(node, Type::Number, scope)?;
        let bound = self.known(&term, &node.span, Value::as_number)?.value;
        let at_bound = |message: &str| Diagnostic::at(&node.span, message);
        let error = match (over, sweepable) {
            _ if !(0.0..=MOST_EXPONENT).contains(&bound) => at_bound(&format!(
                "an exponent's bound lies from 0 to {MOST_EXPONENT}"
            )),
            _ if better == Better::Higher => {
                at_bound("`max_exponent` is for a figure of which less is better")
                    .help("bound the time that the work takes, instead of its rate")
            }
            (_, []) => at_bound("`max_exponent` needs a `matrix` with three or more sizes")
                .help("add one such as `matrix: {count: [50, 100, 200, 400]}`"),
            (None, [only]) => return Some(Some((bound, only.clone()))),
            (None, _) => at_bound("the `matrix` has several keys that this could be over")
                .help(format!("set `over` to one of {}", quoted_list(sweepable))),
            (Some(over), _) if sweepable.iter().any(|key| *key == *over.value) => {
                return Some(Some((bound, over.value.to_string())));
            }
            (Some(over), _) => {
                let message = format!("the `matrix` has no three sizes of `{}`", over.value);
                Diagnostic::at(&over.span, message).suggest(&over.value, sweepable)
            }
        };
        self.fail(error)
    }

    fn direction(&mut self, fields: &Fields) -> Option<Better> {
        let Some(word) = fields.text("better", &mut self.problems) else {
            return Some(Better::Lower);
        };
        match DIRECTIONS.iter().find(|(name, _)| *name == &*word.value) {
            Some((_, better)) => Some(*better),
            None => self.fail(
                Diagnostic::at(&word.span, format!("unknown direction `{}`", word.value))
                    .suggest(&word.value, DIRECTIONS.map(|(name, _)| name)),
            ),
        }
    }

    fn check_figure(&mut self, figure: &str, node: &Node, cycles: &Cycles) -> Option<()> {
        let live = cycles
            .values()
            .flat_map(|cycle| &cycle.figures)
            .map(|(name, _)| name);
        let known: IndexSet<_> = live
            .chain(&self.made.milestones)
            .chain(self.made.records.keys())
            .collect();
        let error = match self.made.records.get(figure) {
            _ if self.made.milestones.contains(figure) => return Some(()),
            Some(ty) if !ty.fits(Type::Number) && !ty.fits(Type::Duration) => {
                Diagnostic::at(&node.span, format!("`{figure}` is {ty}, and only a number or a duration can be gated"))
            }
            _ if known.iter().any(|name| *name == figure) => return Some(()),
            _ => Diagnostic::at(&node.span, format!("unknown figure `{figure}`"))
                .help("name a milestone, a record, `phase time`, or a latency such as `pods ready p99`")
                .suggest(figure, known),
        };
        self.bad_value(error)
    }

    fn gated_phases(
        &mut self,
        node: &Node,
        figure: &str,
        cycles: &Cycles,
        scope: &Scope,
    ) -> Option<Vec<String>> {
        let typed = self.static_text(node, scope)?;
        let pattern = Regex::new(&format!("^{}$", regex::escape(&typed).replace(r"\*", ".*")));
        let matches = |name: &String| pattern.as_ref().is_ok_and(|pattern| pattern.is_match(name));
        let having = || cycles.iter().filter(|(_, cycle)| cycle.has(figure));
        let chosen = having().filter(|(_, cycle)| cycle.names.iter().any(matches));
        let chosen: Vec<_> = chosen.map(|(first, _)| first.to_string()).collect();
        if chosen.is_empty() {
            let error = Diagnostic::at(
                &node.span,
                format!("no phase named `{typed}` yields `{figure}`"),
            );
            return self.bad_value(error.suggest(&typed, having().map(|(first, _)| first)));
        }
        Some(chosen)
    }
}
