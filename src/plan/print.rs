//! A plan as text, for `perfdsl plan`.

use std::fmt::Write;

use serde_json::Value as Json;

use super::eval::{At, Rehearsal};
use super::secrets::HIDDEN;
use super::*;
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
            self.line(
                depth,
                &format!("{}{}{when}", step.title, options(&step.action)),
            );
            self.contents(step, depth + 1);
        }
    }

    fn contents(&mut self, step: &Step, depth: usize) {
        let at = At::new(&Rehearsal);
        match &step.action {
            Action::Phase(Phase { steps, .. }) | Action::Group(steps) | Action::Parallel(steps) => {
                self.steps(steps, depth)
            }
            Action::Rounds { rounds, .. } => {
                rounds.iter().for_each(|round| self.steps(round, depth))
            }
            Action::Apply(apply) => {
                for manifest in &apply.manifests {
                    let objects = manifest::objects(manifest, at, &step.span).unwrap_or_default();
                    objects
                        .into_iter()
                        .for_each(|object| self.yaml(object, manifest, depth));
                }
            }
            Action::Change(Change {
                edit: Edit::Patch(_, patch),
                target,
                ..
            }) => {
                let kind = match target {
                    Target::Selected(set) => &self.plan.selections[set.selection].filter.kind,
                    Target::Named { kind, .. } => &*kind.value,
                };
                match patch.render(at) {
                    Ok(_) if kind.to_lowercase().starts_with("secret") => self.line(depth, HIDDEN),
                    rendered => rendered
                        .into_iter()
                        .for_each(|json| self.yaml(json, patch, depth)),
                }
            }
            Action::Record(records) => {
                records
                    .iter()
                    .for_each(|(name, term)| self.line(depth, &format!("{name}: {}", term.text)));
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
            .filter(|(_, term)| term.reads.run)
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

fn options(action: &Action) -> String {
    let shown = |term: &Term| term.value().map_or(term.text.to_string(), Value::to_string);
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
        Action::Exec(exec) => exec
            .arguments
            .iter()
            .skip(1)
            .map(|term| format!(" {}", shown(term)))
            .collect(),
        Action::Profile(profile) => format!(", kinds [{}]", profile.kinds.join(", ")),
        Action::Rounds { until, .. } => option("until", until.iter().flatten().last()),
        _ => String::new(),
    }
}
