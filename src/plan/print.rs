//! A plan as text, for `perfdsl plan`.

use std::fmt::Write;

use serde_json::Value as Json;

use crate::plan::eval::{At, Rehearsal};
use crate::plan::steps::SAMPLED_ROUNDS;
use crate::plan::values::secrets::HIDDEN;
use crate::plan::*;
use crate::syntax::units::format_duration;

pub fn print(plan: &Plan) -> String {
    let mut printer = Printer {
        plan,
        text: String::new(),
    };
    let variant = plan
        .variant
        .as_ref()
        .map(|name| format!(", variant {name}"))
        .unwrap_or_default();
    printer.line(0, &format!("scenario {}{variant}", plan.name));
    printer.line(
        0,
        &format!("timeout {}", format_duration(plan.timeout.as_secs_f64())),
    );
    if !plan.params.is_empty() {
        printer.line(0, "params");
    }
    for (name, value) in &plan.params {
        printer.line(1, &format!("{name} = {}", value.to_text()));
    }
    printer.steps(&plan.phases, 0);
    if let Some(finally) = &plan.finally {
        printer.line(0, "finally");
        printer.steps(&finally.steps, 1);
    }
    plan.secrets.hide(&printer.text)
}

struct Printer<'a> {
    plan: &'a Plan,
    text: String,
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, text: &str) {
        for line in text.lines() {
            _ = writeln!(self.text, "{}{line}", "  ".repeat(depth));
        }
    }

    fn steps(&mut self, steps: &[Step], depth: usize) {
        for step in steps {
            let when = step
                .when
                .as_ref()
                .map(|when| format!(" (when {})", when.text))
                .unwrap_or_default();
            let options = match &step.action {
                Action::Loop(of) => self.loop_options(of),
                action => options(action),
            };
            self.line(depth, &format!("{}{options}{when}", step.title));
            self.contents(step, depth + 1);
        }
    }

    /// A round that stands for the loop's others, or is the one of that number.
    fn round(&self, of: &Loop, number: u64) -> Round {
        let item = of.rounds.example(number);
        let item = item.unwrap_or_else(|| of.rounds.stand_in());
        self.plan.round(of, number, item).unwrap_or_default()
    }

    fn loop_options(&self, of: &Loop) -> String {
        let mut options = String::new();
        if let Rounds::Search(search) = &of.rounds {
            let (from, to) = (search.value(search.from), search.value(search.to));
            _ = write!(options, " from {from} to {to}");
        }
        if of.concurrency > 1 && !matches!(of.rounds, Rounds::Entries(_)) {
            _ = write!(options, ", {} at once", of.concurrency);
        }
        let last = of.rounds.count().map_or(0, |count| count - 1);
        if let Some(until) = self.round(of, last).until {
            _ = write!(options, ", until {}", shown(&until));
        }
        options
    }

    fn rounds(&mut self, of: &Loop, depth: usize) {
        let count = of.rounds.count();
        let written = match count {
            Some(count) if of.tried_all => count,
            Some(count) => count.min(SAMPLED_ROUNDS),
            None => 1,
        };
        for number in 0..written {
            self.steps(&self.round(of, number).steps, depth);
        }
        match count {
            Some(count) if count == written => {}
            Some(count) => self.line(depth, &format!("# and {} more rounds", count - written)),
            None => self.line(depth, "# and as many more rounds as the run calls for"),
        }
    }

    fn contents(&mut self, step: &Step, depth: usize) {
        let at = At::new(&Rehearsal);
        match &step.action {
            Action::Phase(Phase { steps, .. })
            | Action::Group(steps)
            | Action::Parallel(steps)
            | Action::Background(steps) => self.steps(steps, depth),
            Action::Loop(of) => self.rounds(of, depth),
            Action::Deferred(deferred) => self.contents(&deferred.example, depth),
            Action::Apply(apply) => {
                for manifest in &apply.manifests {
                    let objects = manifest::objects(manifest, at, &step.span).unwrap_or_default();
                    objects
                        .into_iter()
                        .for_each(|object| self.yaml(object, manifest, depth));
                }
            }
            Action::Change(Change {
                edit: Edit::Patch(_, patch, _),
                target,
                ..
            }) => {
                let kind = match target {
                    Reference::Selected(set) => &self.plan.selections[set.selection].filter.kind,
                    Reference::Named { kind, .. } => &*kind.value,
                };
                match patch.render(at) {
                    Ok(_) if kind.to_lowercase().starts_with("secret") => self.line(depth, HIDDEN),
                    rendered => rendered
                        .into_iter()
                        .for_each(|json| self.yaml(json, patch, depth)),
                }
            }
            Action::Load(load) => {
                for entry in &load.mix {
                    self.line(depth, &entry.to_string());
                    if let load::Call::Create(of) | load::Call::Update(of) = &entry.call
                        && let Ok(object) = manifest::only(&of.document, at, &entry.span)
                    {
                        self.yaml(object, &of.document, depth + 1);
                    }
                }
            }
            Action::Record(records) => {
                records.iter().for_each(|Record { name, term, .. }| {
                    self.line(depth, &format!("{name}: {}", term.text))
                });
            }
            _ => {}
        }
    }

    fn yaml(&mut self, mut json: Json, from: &Bound, depth: usize) {
        if json["kind"] == "Secret" {
            for path in ["/data", "/stringData", "/metadata/annotations"] {
                match json.pointer_mut(path) {
                    Some(Json::Object(map)) => {
                        map.values_mut().for_each(|value| *value = HIDDEN.into())
                    }
                    Some(other) => *other = HIDDEN.into(),
                    None => {}
                }
            }
        }
        self.plan.secrets.hide_in(&mut json);
        let live: Vec<_> = from
            .names
            .iter()
            .filter(|(_, term)| term.reads.run || term.reads.variable || term.reads.seed)
            .map(|(name, _)| name)
            .collect();
        match live.is_empty() {
            true => self.line(depth, "---"),
            false => self.line(
                depth,
                &format!(
                    "--- # with stand-ins for {}",
                    crate::syntax::quoted_list(live)
                ),
            ),
        }
        self.line(
            depth,
            &serde_saphyr::to_string(&json).unwrap_or_else(|_| format!("{json:#}")),
        );
    }
}

fn shown(term: &Term) -> String {
    term.value().map_or(term.text.to_string(), Value::to_string)
}

fn grouped_by(grouping: Option<&Grouping>) -> String {
    grouping.map_or_else(String::new, |grouping| {
        let names: Vec<_> = grouping.by.iter().map(|by| by.name.as_str()).collect();
        format!(", by [{}]", names.join(", "))
    })
}

fn options(action: &Action) -> String {
    let option = |name: &str, term: Option<&Term>| {
        term.map(|term| format!(", {name} {}", shown(term)))
            .unwrap_or_default()
    };
    let rate = |pace: &Pace| {
        pace.shape
            .as_ref()
            .map(|shape| format!(", at {shape}"))
            .unwrap_or_default()
    };
    match action {
        Action::Apply(apply) => option("count", apply.count.as_ref()) + &rate(&apply.pace),
        Action::Change(Change {
            edit: Edit::Scale(to),
            ..
        }) => option("to", Some(to)),
        Action::Change(Change {
            edit: Edit::Patch(_, _, options),
            pace,
            ..
        }) => {
            let named = |words, name: &Option<String>| {
                name.iter()
                    .map(|name| format!(", {words} {name}"))
                    .collect::<String>()
            };
            named("subresource", &options.subresource)
                + &named("manager", &options.manager)
                + &rate(pace)
        }
        Action::Change(change) => rate(&change.pace),
        Action::Wait(wait) => {
            wait.milestone
                .as_ref()
                .map(|name| format!(", as {name}"))
                .unwrap_or_default()
                + &option("for", wait.steady_for.as_ref())
                + &option("not before", wait.not_before.as_ref())
                + &option("timeout", wait.timeout.as_ref())
        }
        Action::Hold(hold) => {
            option("for", Some(&hold.duration)) + &option("while", hold.condition.as_ref())
        }
        Action::Check(Check { by, .. }) => grouped_by(by.as_ref()),
        Action::Record(records) => grouped_by(records.first().and_then(|first| first.by.as_ref())),
        Action::Exec(exec) => exec
            .arguments
            .iter()
            .skip(1)
            .map(|term| format!(" {}", shown(term)))
            .collect(),
        Action::Load(load) => rate(&load.pace) + &load.options(),
        Action::Restart(restart) => {
            let milestone = restart.milestone.iter().map(|name| format!(", as {name}"));
            format!(", signal {}", if restart.kill { "kill" } else { "term" })
                + &option("down for", restart.down_for.as_ref())
                + &milestone.collect::<String>()
                + &option("timeout", restart.timeout.as_ref())
        }
        Action::Profile(profile) => format!(", kinds [{}]", profile.kinds.join(", ")),
        Action::Deferred(deferred) => {
            let terms = deferred.terms.iter().map(|term| &term.text);
            format!(", once the run knows {}", crate::syntax::quoted_list(terms))
        }
        _ => String::new(),
    }
}
