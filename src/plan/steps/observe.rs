//! `wait`, `hold`, `scrape`, `record`, `check` and `warn`.

use std::rc::Rc;

use super::StepSite;
use crate::plan::compile::By;
use crate::plan::input::fields::{is_split, unknown_key};
use crate::plan::input::scenario::clash;
use crate::plan::planner::Planner;
use crate::plan::planner::context::Evaluation;
use crate::plan::planner::scope::{Binding, Scope};
use crate::plan::planner::settings::sole_name;
use crate::plan::{Action, Check, Grouping, Hold, Record, Term, Type, Wait};
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Span, Text};

impl Planner {
    pub(super) fn wait(&mut self, site: StepSite) -> Option<Action> {
        let condition = self.expression(site.value, Type::Bool, site.scope);
        let milestone = self.milestone_name(site);
        let [timeout, steady_for, not_before] =
            ["timeout", "for", "not_before"].map(|key| self.duration_option(site, key));
        let known = |term: &Option<Term>| term.as_ref()?.value()?.as_duration().ok();
        let earliest =
            known(&steady_for).unwrap_or_default() + known(&not_before).unwrap_or_default();
        if known(&timeout).is_some_and(|timeout| timeout <= earliest && !earliest.is_zero()) {
            let span = &site.fields.get("timeout")?.span;
            return self.bad_value(Diagnostic::at(
                span,
                "this wait cannot pass: `timeout` must exceed `for` and `not_before` together",
            ));
        }
        Some(Action::Wait(Wait {
            condition: condition?,
            milestone,
            timeout,
            steady_for,
            not_before,
        }))
    }

    /// The step's `as`, which later steps can read as a milestone.
    pub(super) fn milestone_name(&mut self, site: StepSite) -> Option<String> {
        let name = self.optional_name(site.fields.get("as"), site.scope)?;
        if !self.made.milestones.contains(&name) {
            Rc::make_mut(&mut self.made).milestones.insert(name.clone());
        }
        Some(name)
    }

    pub(super) fn duration_option(&mut self, site: StepSite, key: &str) -> Option<Term> {
        self.duration(site.fields.get(key)?, site.scope)
    }

    pub(super) fn hold(&mut self, site: StepSite) -> Option<Action> {
        let condition = site
            .fields
            .get("while")
            .and_then(|node| self.expression(node, Type::Bool, site.scope));
        Some(Action::Hold(Hold {
            duration: self.duration(site.value, site.scope)?,
            condition,
        }))
    }

    /// The source that follows the verb.
    pub(super) fn named_source(&mut self, site: StepSite) -> Option<usize> {
        let name = sole_name(site.value).or_else(|| self.problems.keep(site.value.text()))?;
        let source = match site.scope.find(&name.value) {
            Some((Binding::Source(source), _)) => *source,
            Some((Binding::Broken, _)) => return None,
            None if self.made.counted.contains(&*name.value) => {
                let message = format!(
                    "`{}` holds the run's own requests, and needs no `{}`",
                    name.value, site.verb
                );
                return self.fail(Diagnostic::at(&name.span, message).help("remove this step"));
            }
            _ => {
                let error = Diagnostic::at(&name.span, format!("unknown source `{}`", name.value))
                    .help("declare it under `metrics`");
                return self.fail(
                    error.suggest(&name.value, self.sources.iter().map(|source| &source.name)),
                );
            }
        };
        self.scrapable(source, &|| name.span.clone())?;
        Some(source)
    }

    pub(super) fn scrape(&mut self, site: StepSite) -> Option<Action> {
        let source = self.named_source(site)?;
        let is_dead = self.is_dead();
        let phase = self.phase.as_mut()?;
        if !is_dead {
            phase.scraped.insert(source);
        }
        let Some(node) = site.fields.get("since") else {
            return Some(Action::Scrape {
                source,
                since: phase.name.clone(),
            });
        };
        let since = self.static_text(node, site.scope)?;
        let since = self.earlier_phase(since, &node.span)?;
        Some(Action::Scrape { source, since })
    }

    pub fn earlier_phase(&mut self, name: String, span: &Span) -> Option<String> {
        if self.phase_names.contains(&name)
            || self.may_be_of_other_round(&name, self.phase_names.iter())
        {
            return Some(name);
        }
        let error = Diagnostic::at(
            span,
            format!("no phase named `{name}` comes before this step"),
        );
        self.bad_value(error.suggest(&name, &self.phase_names))
    }

    /// The step's `by`, if it has one. `None` if that has a mistake.
    fn by_option(&mut self, site: StepSite) -> Option<Option<By>> {
        match site.fields.get("by") {
            Some(node) => self.by(node, site.scope).map(Some),
            None => Some(None),
        }
    }

    /// An expression that is evaluated once, and so may hold `promql`.
    fn reading(
        &mut self,
        node: &Node,
        wanted: Type,
        by: Option<&By>,
        scope: &Scope,
    ) -> Option<(Term, Option<Grouping>)> {
        let plan = |planner: &mut Planner| planner.expression(node, wanted, scope);
        self.evaluated(Evaluation::Once, |planner| match by {
            Some(by) => (planner.grouped(by, plan)).map(|(term, grouping)| (term, Some(grouping))),
            None => Some((plan(planner)?, None)),
        })
    }

    pub(super) fn record(&mut self, site: StepSite) -> Option<Action> {
        let (mut records, by) = (Vec::new(), self.by_option(site));
        for (key, node) in self.problems.keep(site.value.entries())? {
            if node.is_null() && site.value.span.source().starts_with('{') {
                self.problems.add(unknown_key(site.value, key, node, &[]));
                continue;
            }
            let reading = (by.as_ref().filter(|_| !is_split(site.value)))
                .and_then(|by| self.reading(node, Type::Any, by.as_ref(), site.scope));
            let Some(name) = self.rendered(key, site.scope) else {
                continue;
            };
            let ty = reading.as_ref().map_or(Type::Any, |(term, _)| term.ty);
            let named = Text {
                value: name.as_str().into(),
                span: key.span.clone(),
            };
            if let Some(by) = &by {
                self.group_record(&named, by.as_ref());
            }
            let made = self.make_record(&named, ty, &node.span, site.scope);
            records.extend(
                made.and(reading)
                    .map(|(term, by)| Record { name, term, by }),
            );
        }
        Some(Action::Record(records))
    }

    /// Notes a new record's `by`, which every later value of it must have too.
    fn group_record(&mut self, name: &Text, by: Option<&By>) {
        let names = by.map(|by| Vec::from_iter(by.entries.iter().map(|by| by.name.clone())));
        if !self.made.records.contains_key(&*name.value) {
            let entry = names.map(|names| (name.value.to_string(), names));
            Rc::make_mut(&mut self.made).grouped.extend(entry);
        } else if self.made.grouped.get(&*name.value) != names.as_ref() {
            let message = format!("`{}` was first recorded with another `by`", name.value);
            let error = Diagnostic::at(&name.span, message);
            self.problems
                .add(error.help("give this record a name of its own"));
        }
    }

    /// Makes the name one that later steps can read. `value` is where its type comes from.
    pub(super) fn make_record(
        &mut self,
        name: &Text,
        ty: Type,
        value: &Span,
        scope: &Scope,
    ) -> Option<()> {
        if scope.find(&name.value).is_some() || self.made.counted.contains(&*name.value) {
            return self.fail(clash(name, "a record needs a name of its own"));
        }
        match self.made.records.get(&*name.value) {
            None => {
                _ = Rc::make_mut(&mut self.made)
                    .records
                    .insert(name.value.to_string(), ty)
            }
            Some(earlier) if !earlier.fits(ty) && !self.is_dead() && !self.is_running() => {
                let name = &name.value;
                self.error(
                    value,
                    format!("`{name}` was first recorded as {earlier}, and this is {ty}"),
                );
            }
            Some(_) => {}
        }
        Some(())
    }

    pub(super) fn check(&mut self, site: StepSite) -> Option<Action> {
        let name = self.optional_name(site.fields.get("as"), site.scope);
        let by = self.by_option(site)?;
        let (condition, by) = self.reading(site.value, Type::Bool, by.as_ref(), site.scope)?;
        Some(Action::Check(Check {
            condition,
            by,
            name,
            warn: site.verb == "warn",
        }))
    }
}
