//! `wait`, `hold`, `scrape`, `record`, `check` and `warn`.

use super::Site;
use crate::plan::fields::{is_split, unknown_key};
use crate::plan::planner::Planner;
use crate::plan::scenario::clash;
use crate::plan::scope::Binding;
use crate::plan::settings::sole_name;
use crate::plan::{Action, Check, Hold, Term, Type, Wait};
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Span, Text};

impl Planner {
    pub(super) fn wait(&mut self, site: Site) -> Option<Action> {
        let condition = self.expression(site.value, Type::Bool, site.scope);
        let milestone = self.optional_text(site.fields.get("as"), site.scope);
        self.made.milestones.extend(milestone.clone());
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

    pub(super) fn duration_option(&mut self, site: Site, key: &str) -> Option<Term> {
        self.duration(site.fields.get(key)?, site.scope)
    }

    pub(super) fn hold(&mut self, site: Site) -> Option<Action> {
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
    pub(super) fn named_source(&mut self, site: Site) -> Option<usize> {
        let name = sole_name(site.value).or_else(|| self.problems.keep(site.value.text()))?;
        let source = match site.scope.find(&name.value) {
            Some((Binding::Source(source), _)) => *source,
            Some((Binding::Broken, _)) => return None,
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

    pub(super) fn scrape(&mut self, site: Site) -> Option<Action> {
        let source = self.named_source(site)?;
        let phase = self.phase.as_mut()?;
        if !self.dead {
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
        if self.phase_names.contains(&name) {
            return Some(name);
        }
        let error = Diagnostic::at(
            span,
            format!("no phase named `{name}` comes before this step"),
        );
        self.bad_value(error.suggest(&name, &self.phase_names))
    }

    /// An expression that is evaluated once, and so may hold `promql`.
    fn reading(&mut self, node: &Node, wanted: Type, site: Site) -> Option<Term> {
        self.may_query = true;
        let term = self.expression(node, wanted, site.scope);
        self.may_query = false;
        term
    }

    pub(super) fn record(&mut self, site: Site) -> Option<Action> {
        let mut records = Vec::new();
        for (key, node) in self.problems.keep(site.value.entries())? {
            if node.is_null() && site.value.span.source().starts_with('{') {
                self.problems.add(unknown_key(site.value, key, node, &[]));
                continue;
            }
            let term = (!is_split(site.value))
                .then(|| self.reading(node, Type::Any, site))
                .flatten();
            let Some(name) = self.rendered(key, site.scope) else {
                continue;
            };
            if site.scope.find(&name).is_some() {
                self.problems.add(clash(
                    &Text {
                        value: name.into(),
                        span: key.span.clone(),
                    },
                    "a record needs a name of its own",
                ));
                continue;
            }
            let ty = term.as_ref().map_or(Type::Any, |term| term.ty);
            let earlier = *self.made.records.entry(name.clone()).or_insert(ty);
            if !earlier.fits(ty) && !self.dead {
                self.error(
                    &node.span,
                    format!("`{name}` was first recorded as {earlier}, and this is {ty}"),
                );
            }
            records.extend(term.map(|term| (name, term)));
        }
        Some(Action::Record(records))
    }

    pub(super) fn check(&mut self, site: Site) -> Option<Action> {
        let name = self.optional_text(site.fields.get("as"), site.scope);
        let condition = self.reading(site.value, Type::Bool, site)?;
        Some(Action::Check(Check {
            condition,
            name,
            warn: site.verb == "warn",
        }))
    }
}
