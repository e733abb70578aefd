//! The state of planning one variant, and the order in which it is done.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;

use super::cache::Cache;
use super::scope::{Binding, Names, Scope};
use super::secrets::HIDDEN;
use super::steps::{Fragment, Identity, Level, Rendering, least_time};
use super::*;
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
    /// Only checking the file: a required parameter may be left unset.
    pub validating: bool,
}

/// The names that steps make as they go.
#[derive(Clone, Default)]
pub(super) struct Made {
    pub records: IndexMap<String, Type>,
    pub milestones: HashSet<String>,
}

#[derive(Default)]
pub(super) struct Planner {
    pub problems: Diagnostics,
    pub namespace: String,
    pub selections: Vec<Selection>,
    pub sources: Vec<Source>,
    /// The sandbox's processes, whether or not this run has a sandbox.
    pub processes: Vec<String>,
    /// Those of them that a step profiles.
    pub profiled: HashSet<String>,
    pub in_sandbox: bool,
    pub hyphenated: Vec<String>,
    pub made: Made,
    /// All that the scenario makes, if an earlier pass has found that out.
    pub made_later: Made,
    pub phase_names: HashSet<String>,
    pub phase: Option<PhaseState>,
    /// These steps will not run, so they are checked but their values do not matter.
    pub dead: bool,
    /// Some values are stand-ins, so what goes wrong with them proves nothing.
    pub guessing: bool,
    /// A name may be read here before the step that makes it.
    pub may_look_ahead: bool,
    /// `until` is tested before the steps of its round have scraped anything.
    pub in_until: bool,
    /// This step asks Prometheus before it evaluates.
    pub may_query: bool,
    pub variants: usize,
    pub steps_made: usize,
    pub over_limit: bool,
    pub expanding: Vec<String>,
    pub expansions: usize,
    /// How far into an expression, with its definitions written out, compiling has gone.
    pub depth: usize,
    pub fragments_open: Vec<PathBuf>,
    pub fragments: HashMap<PathBuf, Rc<Fragment>>,
    /// The objects of the manifest files that have rendered well.
    pub rehearsed: HashMap<Rendering, Vec<Identity>>,
    pub cache: Rc<Cache>,
    pub secrets: Secrets,
    pub files: Files,
}

#[derive(Default)]
pub(super) struct PhaseState {
    pub name: String,
    pub terms: Vec<Term>,
    pub scraped: HashSet<usize>,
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
    // look again, now knowing all that is made.
    if planner.problems.errors() > 0 && !planner.problems.is_past_a_limit() {
        planner = Planner {
            made_later: planner.made,
            ..Planner::default()
        };
        plan = planner.scenario(scenario, variant, inputs, run);
    }
    let sound = planner.problems.errors() == 0;
    planner.problems.hide(|text| planner.secrets.hide(text));
    problems.merge(
        planner.problems,
        variant
            .name
            .as_ref()
            .map(|name| format!("in variant `{name}`")),
    );
    plan.filter(|_| sound)
}

impl Planner {
    fn scenario(
        &mut self,
        scenario: &Scenario,
        variant: &Variant,
        inputs: &Inputs,
        run: &RunInfo,
    ) -> Option<Plan> {
        (self.namespace, self.in_sandbox) = (run.namespace.clone(), run.sandbox);
        self.variants = scenario.variants.all.len();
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
        if least > timeout && self.problems.errors() == 0 && !self.guessing {
            let [least, timeout] = [least, timeout].map(|time| format_duration(time.as_secs_f64()));
            let message =
                format!("the steps take at least {least}, and the run times out after {timeout}");
            let warning = Diagnostic::at(&root.get("timeout").unwrap_or(root).span, message);
            self.problems
                .add(warning.help("raise the scenario's `timeout`").warning());
        }
        self.may_look_ahead = true;
        let finally = root
            .get("finally")
            .map(|node| self.phase("finally", &node.span, node, &scope));
        let exports = scenario
            .shared
            .exports
            .iter()
            .filter_map(|node| self.export(node, &scope))
            .collect();
        let steps = phases.as_deref().unwrap_or_default();
        let gates = self.gates(root.get("gates"), steps, finally.as_ref(), &scope);
        self.check_unused(&scenario.shared, &root.span.file, &scope);
        sandbox.profiled = std::mem::take(&mut self.profiled);
        Some(Plan {
            name: scenario.name.clone(),
            variant: variant.name.clone(),
            params: (params.into_iter())
                .map(|(name, value)| {
                    (
                        name,
                        super::urls::hidden_in(&value, &self.secrets).unwrap_or(value),
                    )
                })
                .collect(),
            secrets: self.secrets.clone(),
            timeout,
            sandbox,
            selections: std::mem::take(&mut self.selections),
            pods,
            nodes,
            sources: std::mem::take(&mut self.sources),
            phases: phases?,
            finally: finally.filter(|phase| !phase.steps.is_empty()),
            exports,
            gates,
            files: std::mem::take(&mut self.files),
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
                    self.guessing = true;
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
                });
                self.selections.len() - 1
            })
    }

    /// Notes that the run will evaluate `term`.
    pub fn uses(&mut self, term: &Term) {
        if self.dead || !term.reads.run {
            return;
        }
        for selection in term.selections() {
            self.selections[selection].used = true;
        }
        if let Some(phase) = &mut self.phase {
            phase.terms.push(term.clone());
        }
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
        if self.dead || self.guessing {
            None
        } else {
            self.fail(diagnostic)
        }
    }

    /// Checks steps that will not run.
    pub fn unreachable<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.dead, true);
        let result = check(self);
        self.dead = before;
        result
    }

    pub fn looking_ahead<T>(&mut self, plan: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.may_look_ahead, true);
        let result = plan(self);
        self.may_look_ahead = before;
        result
    }

    /// What steps have made by this point, or may have.
    pub fn made(&self) -> impl Iterator<Item = &Made> {
        [&self.made]
            .into_iter()
            .chain((self.dead || self.may_look_ahead).then_some(&self.made_later))
    }
}
