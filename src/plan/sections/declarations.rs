//! What a file declares by name, and what it requires.

use std::cell::Cell;
use std::rc::Rc;

use crate::plan::input::fields::Fields;
use crate::plan::input::scenario::Declarations;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::{Binding, Definition, Names, Scope};
use crate::plan::*;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, File, Text};
use crate::watch;

impl Planner {
    /// `scope` with a file's selections, sources and definitions, once its requirements hold.
    pub fn declare(&mut self, declared: &Declarations, scope: &Scope) -> Scope {
        let hyphenated = declared.places.keys().filter(|name| name.contains('-'));
        for name in hyphenated {
            if !self.hyphenated.contains(name) {
                self.hyphenated.push(name.clone());
            }
        }
        let early = self.with_definitions(declared, scope, Names::new());
        let mut names = Names::new();
        for (name, node) in &declared.objects {
            let filter = self.filter(node, &early);
            let selection =
                filter.map(|filter| self.selection(&name.value, Some(&node.span), filter));
            names.insert(
                name.value.to_string(),
                selection.map_or(Binding::Broken, |s| Binding::Objects(Set::whole(s))),
            );
        }
        for (name, node) in &declared.sources {
            let binding = self
                .source(name, node, &early)
                .and_then(|source| self.add_source(source, name))
                .map_or(Binding::Broken, Binding::Source);
            names.insert(name.value.to_string(), binding);
        }
        for name in declared
            .places
            .keys()
            .filter(|name| early.find(name).is_none())
        {
            names.entry(name.clone()).or_insert(Binding::Broken);
        }
        let scope = self.with_definitions(declared, scope, names);
        declared
            .requirements
            .iter()
            .for_each(|node| _ = self.requirement(node, &scope));
        scope
    }

    /// A fragment declares its sources each time that it is used, and results know them by name.
    fn add_source(&mut self, source: Source, name: &Text) -> Option<usize> {
        let Some(index) = self
            .sources
            .iter()
            .position(|known| known.name == source.name)
        else {
            self.sources.push(source);
            return Some(self.sources.len() - 1);
        };
        let settings = |of: &Source| {
            format!(
                "{:?}",
                (
                    &of.endpoint,
                    &of.sample,
                    of.enabled,
                    &of.pprof,
                    of.prometheus.is_some()
                )
            )
        };
        if settings(&source) == settings(&self.sources[index]) {
            return Some(index);
        }
        let error = Diagnostic::at(
            &name.span,
            format!("another source is named `{}`", source.name),
        );
        self.bad_value(error.help("a source has one name and one target in all of a scenario"))
    }

    pub fn with_definitions(
        &mut self,
        declared: &Declarations,
        scope: &Scope,
        mut names: Names,
    ) -> Scope {
        for (name, node) in &declared.definitions {
            let text = self.problems.keep(node.text());
            let definition = text.map(|text| {
                Rc::new(Definition {
                    text,
                    used: Cell::new(false),
                })
            });
            names.insert(
                name.value.to_string(),
                definition.map_or(Binding::Broken, Binding::Definition),
            );
        }
        scope.with(names)
    }

    /// A definition is checked where it is used, so those that nothing uses are checked here.
    pub fn check_unused(&mut self, declared: &Declarations, file: &Rc<File>, scope: &Scope) {
        for (name, _) in &declared.definitions {
            if let Some((Binding::Definition(definition), _)) = scope.find(&name.value)
                && !definition.used.get()
            {
                let is_shared = !Rc::ptr_eq(&name.span.file, file);
                self.check_definition(&definition.text, is_shared, scope);
            }
        }
    }

    fn requirement(&mut self, node: &Node, scope: &Scope) -> Option<()> {
        let term = self.expression(node, Type::Bool, scope)?;
        // One that reads a loop's variable is tested in each round.
        if term.reads.variable && !term.reads.run
            || self.known(&term, &node.span, Value::as_bool)?
        {
            return Some(());
        }
        let words = term.text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let mut values: Vec<String> = Vec::new();
        for word in words.filter(|word| !["true", "false", "null", "run"].contains(word)) {
            if let Some((Binding::Term(bound), _)) = scope.find(word) {
                values.extend(
                    bound
                        .value()
                        .map(|value| format!("{word} = {value}"))
                        .filter(|v| !values.contains(v)),
                );
            }
        }
        let message = format!("this requirement does not hold: {}", values.join(", "));
        self.bad_value(Diagnostic::at(
            &node.span,
            message.trim_end_matches([':', ' ']),
        ))
    }

    fn filter(&mut self, node: &Node, scope: &Scope) -> Option<Filter> {
        let keys = ["kind", "name", "labels", "fields", "namespace", "owned"];
        let fields = Fields::read(node, &keys, &mut self.problems)?;
        let namespace = self.optional_text(fields.get("namespace"), scope);
        let filter = Filter {
            name: fields
                .get("name")
                .and_then(|node| self.static_text(node, scope)),
            labels: self.selector(fields.get("labels"), watch::check_label_selector, scope),
            fields: self.selector(fields.get("fields"), watch::check_field_selector, scope),
            namespace: Some(namespace.unwrap_or_else(|| self.run.namespace.clone()))
                .filter(|n| n != "*"),
            owned: self.flag(fields.get("owned"), scope),
            kind: fields
                .need("kind", &mut self.problems)
                .and_then(|node| self.static_text(node, scope))?,
        };
        Some(filter)
    }

    /// A label or field selector, written as kubectl takes it or as a map.
    pub fn selector(
        &mut self,
        node: Option<&Node>,
        check: fn(&str) -> Result<(), String>,
        scope: &Scope,
    ) -> Option<String> {
        let text = match node? {
            map if map.is_map() => self
                .text_map(map, scope)
                .iter()
                .map(|(k, v)| format!("{k}={v}"))
                .collect::<Vec<_>>()
                .join(","),
            text => self.static_text(text, scope)?,
        };
        match check(&text) {
            _ if text.is_empty() => None,
            Ok(()) => Some(text),
            Err(why) => self.bad_value(Diagnostic::at(&node?.span, why)),
        }
    }

    pub fn text_map(&mut self, node: &Node, scope: &Scope) -> Vec<(String, String)> {
        let entries = self.problems.keep(node.entries()).unwrap_or_default();
        entries
            .iter()
            .filter_map(|(key, value)| {
                self.rendered(key, scope)
                    .zip(self.static_text(value, scope))
            })
            .collect()
    }

    /// The names that `with` passes on.
    pub fn arguments(&mut self, fields: &Fields, scope: &Scope) -> Names {
        let entries = fields.entries("with", &mut self.problems);
        entries
            .iter()
            .map(|(name, node)| (name.value.to_string(), self.argument(node, scope)))
            .collect()
    }
}
