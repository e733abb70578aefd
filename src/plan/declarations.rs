//! The sections of a scenario other than its phases.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use super::fields::Fields;
use super::planner::Planner;
use super::scenario::{Declarations, unreadable};
use super::scope::{Binding, Definition, Names, Scope};
use super::*;
use crate::syntax::document::Document;
use crate::syntax::template::Template;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, File, Text};
use crate::{sandbox, watch};

const MAX_SANDBOX_NODES: u64 = 100_000;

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
                .map_or(Binding::Broken, |source| {
                    self.sources.push(source);
                    Binding::Source(self.sources.len() - 1)
                });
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
        if self.known(&term, &node.span, Value::as_bool)? {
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
            namespace: Some(namespace.unwrap_or_else(|| self.namespace.clone()))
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

    fn text_map(&mut self, node: &Node, scope: &Scope) -> Vec<(String, String)> {
        let entries = self.problems.keep(node.entries()).unwrap_or_default();
        entries
            .iter()
            .filter_map(|(key, value)| {
                self.rendered(key, scope)
                    .zip(self.static_text(value, scope))
            })
            .collect()
    }

    pub fn sandbox(&mut self, node: Option<&Node>, scope: &Scope) -> sandbox::Spec {
        let mut spec = sandbox::Spec::default();
        let keys = ["nodes", "ready_delay", "flags", "addons"];
        if let Some((node, fields)) =
            node.and_then(|node| Some((node, Fields::read(node, &keys, &mut self.problems)?)))
        {
            let nodes = fields
                .get("nodes")
                .and_then(|node| self.static_count(node, scope));
            if let Some(node) = fields
                .get("nodes")
                .filter(|_| nodes > Some(MAX_SANDBOX_NODES))
            {
                self.error(
                    &node.span,
                    format!("the sandbox is over the limit of {MAX_SANDBOX_NODES} nodes"),
                );
            }
            spec.nodes = nodes.map_or(spec.nodes, |nodes| nodes.try_into().unwrap_or(u32::MAX));
            let delay = fields
                .get("ready_delay")
                .and_then(|node| self.static_duration(node, scope));
            spec.ready_delay = delay.unwrap_or(Duration::ZERO);
            for (component, flags) in fields.entries("flags", &mut self.problems) {
                spec.flags
                    .insert(component.value.to_string(), self.flags(flags, scope));
            }
            let addons = fields.items("addons", &mut self.problems);
            spec.addons = addons
                .iter()
                .filter_map(|node| self.addon(node, scope))
                .collect();
            let problems = match &*self.cache.sound_sandbox.borrow() {
                Some(sound) if *sound == spec => vec![],
                _ => sandbox::check(&spec),
            };
            if problems.is_empty() {
                self.cache.sound_sandbox.replace(Some(spec.clone()));
            }
            for problem in problems {
                let named = problem
                    .split('`')
                    .nth(1)
                    .and_then(|name| find_word(node, name));
                self.error(&named.unwrap_or(node.span.clone()), problem);
            }
        }
        self.processes = sandbox::process_names(&spec);
        spec
    }

    fn flags(&mut self, node: &Node, scope: &Scope) -> Vec<String> {
        if node.is_map() {
            let flag = |(name, value): &(String, String)| {
                format!("--{}={value}", name.trim_start_matches('-'))
            };
            return self.text_map(node, scope).iter().map(flag).collect();
        }
        let items = self.problems.keep(node.items()).unwrap_or_default();
        items
            .iter()
            .filter_map(|item| self.static_text(item, scope))
            .collect()
    }

    fn addon(&mut self, node: &Node, scope: &Scope) -> Option<sandbox::AddonRequest> {
        let (name, env) = match node.is_map() {
            true => {
                let fields = Fields::read(node, &["name", "env"], &mut self.problems)?;
                (fields.need("name", &mut self.problems)?, fields.get("env"))
            }
            false => (node, None),
        };
        let mut name = self.static_text(name, scope)?;
        if name.ends_with(".yaml") || name.ends_with(".yml") {
            name = self
                .files
                .need(&node.span.file, &name)
                .display()
                .to_string();
        }
        let env = env
            .map(|node| self.text_map(node, scope))
            .unwrap_or_default();
        Some(sandbox::AddonRequest {
            name,
            env: env.into_iter().collect(),
        })
    }

    pub fn export(&mut self, node: &Node, scope: &Scope) -> Option<Export> {
        let fields = Fields::read(
            node,
            &["template", "to", "when", "per", "with"],
            &mut self.problems,
        )?;
        let per = fields.text("per", &mut self.problems);
        if let Some(Text { value, span }) = per
            .as_ref()
            .filter(|per| !["run", "phase"].contains(&&*per.value))
        {
            self.problems.add(
                Diagnostic::at(span, format!("cannot export per `{value}`"))
                    .suggest(value, ["run", "phase"]),
            );
        }
        let per_phase = per.is_some_and(|per| &*per.value == "phase");
        let given = |name| Term::new(Op::Probe(Probe::Given(name)), Type::Any, name);
        let mut scope = scope.with_term("results", given("results"));
        if per_phase {
            scope = scope.with_term("phase", given("phase"));
        }
        let scope = scope.with(self.arguments(&fields, &scope));
        let when = fields
            .get("when")
            .map(|node| self.expression(node, Type::Bool, &scope));
        let to = fields
            .need("to", &mut self.problems)
            .and_then(|node| self.text(node, &scope));
        let written = fields.need("template", &mut self.problems)?;
        let name = self.static_text(written, &scope)?;
        let path = self.files.need(&node.span.file, &name);
        let file = self
            .problems
            .keep(File::read(&path).map_err(|e| unreadable(&path, &e, Some(&written.span))))?;
        let template = self.problems.keep(Template::parse(&file.whole()))?;
        let template = self.bind(Rc::new(Document::File(template)), &scope)?;
        // A folder that arrives in a parameter was typed in the user's shell, not in this file.
        let base = if to.as_ref()?.text.starts_with("{{") {
            Default::default()
        } else {
            node.span.file.sibling("")
        };
        let when = match when {
            Some(term) => Some(term?),
            None => None,
        };
        let export = Export {
            template,
            to: to?,
            base,
            when,
            per_phase,
        };
        let terms = export
            .template
            .terms()
            .chain([&export.to])
            .chain(&export.when);
        if let Some(live) = terms.into_iter().find(|term| reads_cluster(term)) {
            let error = Diagnostic::at(
                &node.span,
                format!(
                    "an export cannot read `{}`: the run is over by then",
                    live.text
                ),
            );
            return self.fail(error.help("`record` it, and read it from `results` or `phase`"));
        }
        Some(export)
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

fn reads_cluster(term: &Term) -> bool {
    let mut found = false;
    term.walk(&mut |part| {
        found |= matches!(&*part.op, Op::Probe(probe) if !matches!(probe, Probe::Given(_)))
    });
    found
}

/// The first key or value under `node` that ends with `word`.
fn find_word(node: &Node, word: &str) -> Option<crate::syntax::Span> {
    let is_it = |text: &Text| {
        (!text.value.is_empty() && word.ends_with(&*text.value)).then(|| text.span.clone())
    };
    match (node.text(), node.items(), node.entries()) {
        (Ok(text), ..) => is_it(&text),
        (_, Ok(items), _) => items.iter().find_map(|item| find_word(item, word)),
        (.., entries) => entries
            .ok()?
            .iter()
            .find_map(|(key, value)| is_it(key).or_else(|| find_word(value, word))),
    }
}
