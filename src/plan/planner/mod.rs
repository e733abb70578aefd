//! The state of planning one variant, and the order in which it is done.

pub mod context;
pub mod effects;
pub mod expand;
pub mod inquiry;
pub mod scope;
pub mod settings;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;

use crate::plan::input::cache::Cache;
use crate::plan::planner::context::Context;
use crate::plan::planner::effects::Effects;
use crate::plan::planner::scope::{Binding, Names, Scope};
use crate::plan::sections::gates::{Cycles, Figures, most_gated};
use crate::plan::steps::{
    Budget, Fragment, Identity, Level, Rendering, least_time, prepare_for_restarts,
};
use crate::plan::values::secrets::HIDDEN;
use crate::plan::*;
use crate::syntax::units::format_duration;
use crate::syntax::{Diagnostic, Diagnostics, Span};

/// The first selection that every plan makes.
const BUILT_IN_PODS: usize = 0;
const BUILT_IN_NODES: usize = 1;

/// What `run` holds in expressions and templates.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct RunInfo {
    pub id: String,
    pub namespace: String,
    pub sandbox: bool,
    pub folder: String,
    /// What random values derive from.
    pub seed: u64,
    /// Only checking the file: a required parameter may be left unset.
    pub validating: bool,
}

/// The names that steps make as they go.
#[derive(Clone, Default)]
pub(in crate::plan) struct Made {
    pub records: IndexMap<String, Type>,
    /// For each record that has a `by`, the names of that.
    pub grouped: HashMap<String, Vec<String>>,
    pub milestones: HashSet<String>,
    /// The sources that `as` makes of requests.
    pub counted: HashSet<String>,
}

#[derive(Default)]
pub(in crate::plan) struct Planner {
    pub run: RunInfo,
    pub problems: Diagnostics,
    pub cache: Rc<Cache>,
    pub budget: Budget,

    // What the scenario declares and does.
    pub selections: Vec<Selection>,
    pub sources: Vec<Source>,
    /// The sandbox's processes, whether or not this run has a sandbox.
    pub processes: Vec<String>,
    pub hyphenated: Vec<String>,
    pub secrets: Secrets,
    pub files: Files,
    pub effects: Effects,
    pub cycles: Cycles,
    pub phase_names: HashSet<String>,
    /// For each place in a `repeat`, the name of the first phase that it gave.
    pub first_rounds: HashMap<Vec<usize>, String>,
    /// All that the scenario makes, if an earlier pass has found that out.
    pub made_later: Rc<Made>,
    /// All that the scenario makes. It is set once the plan is whole, and rounds are planned to be run.
    pub made_in_all: Option<Rc<Made>>,
    /// Some rounds were not tried, so not every phase, milestone and record is known.
    pub has_skipped_rounds: bool,
    /// It draws random values.
    pub is_random: bool,

    // The place that is being planned.
    pub context: Context,
    pub made: Rc<Made>,
    pub phase: Option<PhaseState>,
    pub next_id: u32,
    /// For each source that `as` makes, the rounds around the latest step that has it.
    pub latest_counted: HashMap<String, Vec<(u32, u64)>>,
    /// The terms that the step needs before it can be planned in earnest.
    pub deferred: Vec<Term>,
    pub expansion: compile::Depth,

    pub fragments: HashMap<PathBuf, Rc<Fragment>>,
    /// The objects of the manifest files that have rendered well.
    pub rehearsed: HashMap<Rendering, Vec<Identity>>,
}

#[derive(Default)]
pub(in crate::plan) struct PhaseState {
    pub name: String,
    pub follows: Follows,
    pub scraped: HashSet<usize>,
    pub figures: Figures,
    /// How many of its steps so far last to its end, or read from its start.
    pub spanning_steps: u64,
}

impl PhaseState {
    pub fn named(name: String) -> PhaseState {
        PhaseState {
            name,
            ..PhaseState::default()
        }
    }
}

/// Plans one variant, and adds its mistakes to `problems`. `None` if it has any.
pub fn plan(
    scenario: &Scenario,
    variant: &Variant,
    inputs: &Inputs,
    run: &RunInfo,
    problems: &mut Diagnostics,
) -> Option<Plan> {
    let mut planner = Planner::default();
    let mut plan = planner.scenario(scenario, variant, inputs, run);
    // A loop may read a record that a later step of it makes. That shows as an unknown name, so
    // look again, now knowing all that is made. One named `now` would pass for the built-in.
    let may_be_misread = planner.problems.errors() > 0 || planner.made.records.contains_key("now");
    if may_be_misread && !planner.problems.is_past_a_limit() {
        planner = Planner {
            made_later: planner.made,
            ..Planner::default()
        };
        plan = planner.scenario(scenario, variant, inputs, run);
    }
    let sound = planner.problems.errors() == 0;
    planner.problems.hide(|text| planner.secrets.hide(text));
    problems.merge(
        std::mem::take(&mut planner.problems),
        variant
            .name
            .as_ref()
            .map(|name| format!("in variant `{name}`")),
    );
    planner.made_in_all = Some(planner.made.clone());
    (planner.phase_names, planner.rehearsed) = Default::default();
    plan.filter(|_| sound).map(|plan| Plan {
        planner: planner.into(),
        ..plan
    })
}

impl Planner {
    fn scenario(
        &mut self,
        scenario: &Scenario,
        variant: &Variant,
        inputs: &Inputs,
        run: &RunInfo,
    ) -> Option<Plan> {
        self.run = run.clone();
        self.budget = Budget::shared_by(scenario.variants.all.len());
        self.cache = scenario.cache.clone();
        self.files = scenario.shared.files.clone();
        let root = &scenario.root;
        let (names, params) = self.parameters(scenario, variant, inputs, run);
        let scope = self.built_in(variant, run).with(names);
        // The sandbox comes first, because its processes are sources.
        let early = self.with_definitions(&scenario.shared, &scope, Names::new());
        let mut sandbox = self.sandbox(root.get("sandbox"), &early);
        let scope = self.declare(&scenario.shared, &scope);
        let selection = |name, built_in| match scope.find(name) {
            Some((Binding::Objects(set), _)) => set.selection,
            _ => built_in,
        };
        let pods = selection("pods", BUILT_IN_PODS);
        let nodes = selection("nodes", BUILT_IN_NODES);
        let timeout = root
            .get("timeout")
            .and_then(|node| self.static_duration(node, &scope));
        let phases = root
            .get("phases")
            .map(|node| self.steps(node, Level::Phases, &scope));
        if let Some(node) = root
            .get("phases")
            .filter(|node| node.items().is_ok_and(<[_]>::is_empty))
        {
            self.error(&node.span, "a scenario needs at least one phase");
        }
        let timeout = timeout.unwrap_or(Duration::from_secs(3600));
        let least = phases.as_deref().map_or(Duration::ZERO, least_time);
        if least > timeout && self.problems.errors() == 0 && self.has_real_values() {
            let [least, timeout] = [least, timeout].map(|time| format_duration(time.as_secs_f64()));
            let message =
                format!("the steps take at least {least}, and the run times out after {timeout}");
            let warning = Diagnostic::at(&root.get("timeout").unwrap_or(root).span, message);
            self.problems
                .add(warning.help("raise the scenario's `timeout`").warning());
        }
        self.context.mode.looks_ahead = true;
        let finally = root
            .get("finally")
            .map(|node| self.phase("finally", node, node, &scope));
        let exports = scenario
            .shared
            .exports
            .iter()
            .filter_map(|node| self.export(node, &scope))
            .collect();
        let cycles = std::mem::take(&mut self.cycles);
        let gates = self.gates(scenario, &cycles, &scope);
        self.check_unused(&scenario.shared, &root.span.file, &scope);
        let outward_steps = std::mem::take(&mut self.effects.steps);
        sandbox.profiled = self.profiled_processes(&outward_steps);
        sandbox.audited = (self.sources.iter()).any(|it| it.enabled && it.endpoint.is_audit());
        prepare_for_restarts(&mut sandbox, &outward_steps);
        Some(Plan {
            name: scenario.name.clone(),
            variant: variant.name.clone(),
            params: (params.into_iter())
                .map(|(name, value)| {
                    (
                        name,
                        crate::plan::values::urls::hidden_in(&value, &self.secrets)
                            .unwrap_or(value),
                    )
                })
                .collect(),
            secrets: self.secrets.clone(),
            timeout,
            sandbox,
            selections: self.selections.clone(),
            pods,
            nodes,
            sources: self.sources.clone(),
            phases: phases?,
            finally: finally.filter(|phase| !phase.steps.is_empty()),
            exports,
            most_gated: most_gated(&cycles, &gates),
            gates,
            files: self.files.clone(),
            outward_steps,
            planner: Default::default(),
        })
    }

    /// The parameters' bindings, and their values as results show them.
    pub fn parameters(
        &mut self,
        scenario: &Scenario,
        variant: &Variant,
        inputs: &Inputs,
        run: &RunInfo,
    ) -> (Names, IndexMap<String, Value>) {
        let (mut names, mut shown) = (Names::new(), IndexMap::new());
        for param in &scenario.shared.params {
            let name = param.name.value.to_string();
            let of_variant = variant.values.get(&name).map(|(_, node)| node);
            let value = match param.resolve(of_variant, inputs, &mut self.problems) {
                Ok(Some(value)) => value,
                missing => {
                    if missing.is_ok() && !run.validating {
                        let error = Diagnostic::at(
                            &param.name.span,
                            format!("parameter `{name}` needs a value"),
                        );
                        self.problems
                            .add(error.help(format!("give it with `--set {name}=VALUE`")));
                    }
                    self.start_guessing();
                    let stand_in = Term {
                        ty: param.ty(),
                        ..Term::constant(param.stand_in(), &name)
                    };
                    names.insert(name, Binding::Term(stand_in));
                    continue;
                }
            };
            if param.secret {
                self.secrets.add(&value.to_manifest());
            }
            names.insert(
                name.clone(),
                Binding::Term(Term::constant(value.clone(), &name)),
            );
            shown.insert(
                name,
                if param.secret {
                    Value::text(HIDDEN)
                } else {
                    value
                },
            );
        }
        (names, shown)
    }

    pub fn built_in(&mut self, variant: &Variant, run: &RunInfo) -> Scope {
        let constant =
            |name: &str, value| (name.to_owned(), Binding::Term(Term::constant(value, name)));
        let facts = serde_json::json!({"id": run.id, "namespace": run.namespace, "sandbox": run.sandbox, "folder": run.folder});
        let mut names = Names::from([
            constant("true", Value::Bool(true)),
            constant("false", Value::Bool(false)),
            constant("null", Value::Null),
            constant("run", Value::from_json(&facts)),
            constant(
                "variant",
                Value::text(variant.name.as_deref().unwrap_or("")),
            ),
        ]);
        for (name, namespace) in [("pods", Some(run.namespace.clone())), ("nodes", None)] {
            let filter = Filter {
                kind: name.into(),
                namespace,
                ..Filter::default()
            };
            names.insert(
                name.into(),
                Binding::Objects(Set::whole(self.selection(name, None, filter))),
            );
        }
        Scope::default().with(names)
    }

    /// The one selection that has this filter.
    pub fn selection(&mut self, name: &str, span: Option<&Span>, filter: Filter) -> usize {
        self.selections
            .iter()
            .position(|known| known.filter == filter)
            .unwrap_or_else(|| {
                let (name, span) = (name.to_owned(), span.cloned());
                self.selections.push(Selection {
                    name,
                    span,
                    filter,
                    fields: IndexMap::new(),
                    used: false,
                    recorded: false,
                });
                self.selections.len() - 1
            })
    }

    /// A number that grows with every selection, and every field that is read of one.
    pub fn watched_fields(&self) -> usize {
        let selections = self.selections.iter();
        selections.map(|selection| 1 + selection.fields.len()).sum()
    }

    /// Whether the plan is whole, so that what is planned now is about to run.
    pub fn is_running(&self) -> bool {
        self.made_in_all.is_some()
    }

    /// Whether a round that was not tried may have given a phase or a milestone this name.
    pub fn may_be_of_other_round<'a>(
        &self,
        name: &str,
        mut known: impl Iterator<Item = &'a String>,
    ) -> bool {
        let without_numbers =
            |name: &str| name.replace(|c: char| c.is_ascii_digit() || c == '.', "");
        self.is_running()
            || self.has_skipped_rounds
                && known.any(|other| without_numbers(other) == without_numbers(name))
    }

    pub fn error(&mut self, span: &Span, message: impl Into<String>) {
        self.problems.add(Diagnostic::at(span, message));
    }

    pub fn fail<T>(&mut self, diagnostic: Diagnostic) -> Option<T> {
        self.problems.add(diagnostic);
        None
    }

    /// Reports what is wrong with a value, unless that value will never be used.
    pub fn bad_value<T>(&mut self, diagnostic: Diagnostic) -> Option<T> {
        match self.has_real_values() {
            true => self.fail(diagnostic),
            false => None,
        }
    }

    /// What steps have made by this point, or may have.
    pub fn made(&self) -> impl Iterator<Item = &Made> {
        let looks_ahead = self.is_dead() || self.context.mode.looks_ahead;
        [&*self.made]
            .into_iter()
            .chain(looks_ahead.then_some(&*self.made_later))
    }
}
