//! Lists of steps and of phases, and the table of verbs.

mod budget;
mod change;
mod flow;
mod fragment;
pub mod load;
mod loops;
mod observe;
mod outside;
mod pace;
mod profile;
mod rendered;
mod restart;
mod search;
mod whenever;
mod write;

use crate::plan::input::fields::{Fields, is_split, unknown_key};
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::{Action, Body, Change, Deferred, Effect, Reference, Step, Type, Value};
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, quoted_list};

pub use budget::Budget;
pub use flow::least_time;
pub use fragment::Fragment;
pub use loops::{Length, SAMPLED_ROUNDS};
pub use restart::{Restart, Restarted, prepare_for_restarts};
pub use write::{Identity, MAX_COUNT, Rendering};

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Phases,
    Steps,
}

/// One step, as its verb's function sees it.
#[derive(Clone, Copy)]
pub struct StepSite<'a> {
    id: u32,
    /// All of the step.
    node: &'a Node,
    verb: &'static str,
    /// What follows the verb.
    value: &'a Node,
    fields: &'a Fields<'a>,
    level: Level,
    scope: &'a Scope,
}

struct Verb {
    name: &'static str,
    options: &'static [&'static str],
    /// Where it may stand; `None` is anywhere.
    level: Option<Level>,
    plan: fn(&mut Planner, StepSite) -> Option<Action>,
}

const fn step(
    name: &'static str,
    options: &'static [&'static str],
    plan: fn(&mut Planner, StepSite) -> Option<Action>,
) -> Verb {
    Verb {
        name,
        options,
        level: Some(Level::Steps),
        plan,
    }
}

const LOOP_OPTIONS: &[&str] = &["as", "until", "concurrency", "steps", "phases"];

/// `steps` is last, because it is also an option of other verbs.
const VERBS: &[Verb] = &[
    step(
        "apply",
        &[
            "with",
            "count",
            "rate",
            "concurrency",
            "foreign",
            "template",
            "as",
            "values",
            "release",
            "namespace",
        ],
        Planner::apply,
    ),
    step(
        "scale",
        &["to", "rate", "concurrency", "as"],
        Planner::scale,
    ),
    step(
        "patch",
        &[
            "merge",
            "strategic",
            "json",
            "server_side",
            "subresource",
            "manager",
            "rate",
            "concurrency",
            "as",
        ],
        Planner::patch,
    ),
    step(
        "delete",
        &["rate", "concurrency", "foreign", "as"],
        Planner::delete,
    ),
    step(
        "wait",
        &["as", "timeout", "for", "not_before"],
        Planner::wait,
    ),
    step("hold", &["while"], Planner::hold),
    step("scrape", &["since"], Planner::scrape),
    step(
        "restart",
        &["signal", "down_for", "as", "timeout", "foreign"],
        Planner::restart,
    ),
    step("profile", &["kinds", "for"], Planner::profile),
    step("record", &["by"], Planner::record),
    step("check", &["as", "by"], Planner::check),
    step("warn", &["as", "by"], Planner::check),
    step("exec", &["env", "timeout"], Planner::exec),
    step(
        "http",
        &["method", "body", "content_type", "status"],
        Planner::http,
    ),
    step("load", load::OPTIONS, Planner::load),
    step("parallel", &[], Planner::parallel),
    step("background", &[], Planner::background),
    step(
        "whenever",
        &["as", "concurrency", "steps"],
        Planner::whenever,
    ),
    Verb {
        name: "phase",
        options: &["steps"],
        level: Some(Level::Phases),
        plan: Planner::named_phase,
    },
    Verb {
        name: "repeat",
        options: LOOP_OPTIONS,
        level: None,
        plan: Planner::repeat,
    },
    Verb {
        name: "each",
        options: LOOP_OPTIONS,
        level: None,
        plan: Planner::each,
    },
    Verb {
        name: "search",
        options: &["as", "save", "steps", "phases"],
        level: None,
        plan: Planner::search,
    },
    Verb {
        name: "use",
        options: &["with"],
        level: None,
        plan: Planner::use_fragment,
    },
    step("steps", &[], Planner::group),
];

impl Level {
    /// The key that holds a list of them.
    fn key(self) -> &'static str {
        if self == Level::Phases {
            "phases"
        } else {
            "steps"
        }
    }
}

impl Planner {
    pub fn steps(&mut self, list: &Node, level: Level, scope: &Scope) -> Vec<Step> {
        let items = self.problems.keep(list.items()).unwrap_or_default();
        // What was supplied to a step is not meant for those within it.
        let supplied = std::mem::take(&mut self.context.supplied);
        let outer = std::mem::take(&mut self.context.draw_site);
        let steps = items.iter().zip(0..).filter_map(|(node, position)| {
            self.context.draw_site = outer.child(level as u64).child(position);
            self.step(node, level, scope)
        });
        let steps = steps.collect();
        self.context.draw_site = outer;
        self.context.supplied = supplied;
        steps
    }

    /// Plans one step. One that needs values of the run is kept to be planned again.
    pub fn step(&mut self, node: &Node, level: Level, scope: &Scope) -> Option<Step> {
        if let Err(exceeded) = self.budget.spend(&node.span) {
            return exceeded.and_then(|error| self.fail(error));
        }
        let id = self.next_id;
        self.next_id += 1;
        let outer = std::mem::take(&mut self.deferred);
        self.context.place.push(node.span.start);
        let step = self.verb(node, level, scope, id);
        self.context.place.pop();
        let terms = std::mem::replace(&mut self.deferred, outer);
        let step = step.filter(|_| !self.is_dead())?;
        self.note_effects(&step);
        if terms.is_empty() {
            return Some(step);
        }
        let deferred = Deferred {
            terms,
            example: step.clone(),
            body: self.body(node, level, scope, id),
        };
        Some(Step {
            title: self.title(verb_of(node, level).ok()?, None),
            action: Action::Deferred(deferred.into()),
            ..step
        })
    }

    fn body(&self, node: &Node, level: Level, scope: &Scope, id: u32) -> Body {
        Body {
            node: node.clone(),
            level,
            scope: scope.clone(),
            context: self.context.clone(),
            id,
            made: self.made.clone(),
            phase: self.phase.as_ref().map(|phase| phase.name.clone()),
        }
    }

    fn verb(&mut self, node: &Node, level: Level, scope: &Scope, id: u32) -> Option<Step> {
        let (verb, value) = self.problems.keep(verb_of(node, level))?;
        let other_verbs = VERBS
            .iter()
            .map(|other| other.name)
            .filter(|name| *name != verb.name);
        if let Some(second) = other_verbs
            .filter(|name| !verb.options.contains(name) && *name != "steps")
            .find(|name| node.get(name).is_some())
        {
            let error = Diagnostic::at(
                &node.span,
                format!("this step has two verbs, `{}` and `{second}`", verb.name),
            );
            return self.fail(error.help("start each step with `- `"));
        }
        let fields = Fields::read(
            node,
            &[&[verb.name, "when"], verb.options].concat(),
            &mut self.problems,
        )?;
        if is_split(node) {
            return None;
        }
        let site = StepSite {
            id,
            node,
            verb: verb.name,
            value,
            fields: &fields,
            level,
            scope,
        };
        let when = match fields
            .get("when")
            .map(|when| self.expression(when, Type::Bool, scope))
        {
            None => None,
            Some(Some(term)) if term.value().is_none() => Some(term),
            Some(Some(term)) if term.value() == Some(&Value::Bool(true)) => None,
            Some(_) => {
                return self
                    .unreachable(|planner| (verb.plan)(planner, site))
                    .and(None);
            }
        };
        let writes = self.effects.writes;
        let action = match when {
            Some(_) => self.looking_ahead(|planner| (verb.plan)(planner, site))?,
            None => (verb.plan)(self, site)?,
        };
        let argument = match &action {
            Action::Phase(phase) => Some(phase.name.clone()),
            Action::Load(load) => Some(load.summary()),
            Action::Change(Change {
                target: Reference::Named { kind, name },
                ..
            }) => Some(self.secrets.hide(&format!("{}/{name}", kind.value))),
            _ => None,
        };
        Some(Step {
            id,
            origin: self.context.origin.clone(),
            writes: self.effects.writes > writes || action.effects().iter().any(Effect::is_write),
            span: node.span.clone(),
            title: self.title((verb, value), argument),
            when,
            action,
        })
    }

    /// The verb and its argument, which is as written unless it is given.
    fn title(&self, (verb, value): (&Verb, &Node), argument: Option<String>) -> String {
        let argument = argument.unwrap_or_else(|| match value.text() {
            // A manifest written as text may hold a Secret.
            Ok(text) if verb.name == "apply" && text.value.trim().contains('\n') => String::new(),
            Ok(text) if verb.name == "http" => self
                .secrets
                .hide(&crate::plan::without_credentials(&text.value)),
            Ok(text) => text.value.to_string(),
            Err(_) => summary(value),
        });
        let words = [verb.name].into_iter().chain(argument.split_whitespace());
        words.collect::<Vec<_>>().join(" ")
    }
}

/// A word for an argument that is a list or a map: a manifest's kind, or a program's name.
fn summary(value: &Node) -> String {
    let word = value
        .get("kind")
        .or(value.items().ok().and_then(<[_]>::first));
    word.and_then(|node| node.text().ok())
        .map(|text| text.value.to_string())
        .unwrap_or_default()
}

fn verb_of(node: &Node, level: Level) -> Result<(&'static Verb, &Node), Diagnostic> {
    let fits = |verb: &&Verb| verb.level.is_none_or(|only| only == level);
    let names: Vec<_> = VERBS.iter().filter(fits).map(|verb| verb.name).collect();
    let entries = node.entries()?;
    let is_option =
        |key: &str| key == "when" || VERBS.iter().any(|verb| verb.options.contains(&key));
    let stray = entries.iter().find(|(key, _)| !is_option(&key.value));
    match VERBS
        .iter()
        .find_map(|verb| Some((verb, node.get(verb.name)?)))
    {
        Some((verb, _)) if verb.name == "steps" && stray.is_some() => {}
        Some((verb, value)) if fits(&verb) => return Ok((verb, value)),
        Some((verb, _)) if level == Level::Phases => {
            let error = Diagnostic::at(
                &node.span,
                format!("`{}` belongs inside a phase", verb.name),
            );
            return Err(error.help("write `- phase: NAME`, and put its steps under `steps:`"));
        }
        Some(_) => {
            return Err(Diagnostic::at(
                &node.span,
                "a phase cannot be inside another phase",
            ));
        }
        None => {}
    }
    Err(match stray {
        Some((key, _)) if ["sleep", "pause", "delay"].contains(&&*key.value) => {
            Diagnostic::at(&key.span, format!("unknown verb `{}`", key.value))
                .help("did you mean `hold`?")
        }
        Some((key, _)) if &*key.value == "name" && level == Level::Phases => {
            Diagnostic::at(&key.span, "unknown verb `name`").help("write `- phase: NAME`")
        }
        Some((key, value)) => Diagnostic {
            message: format!("unknown verb `{}`", key.value),
            ..unknown_key(node, key, value, &names)
        },
        None if !entries.is_empty() => Diagnostic::at(&node.span, "this step has no verb")
            .help("if this is an option of the step above, remove the `- `"),
        None => Diagnostic::at(&node.span, "this step has no verb")
            .help(format!("expected one of {}", quoted_list(names))),
    })
}
