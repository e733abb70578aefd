//! A scenario's `sandbox`.

use std::time::Duration;

use crate::plan::input::fields::Fields;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::sandbox;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Span, Text};

const MAX_SANDBOX_NODES: u64 = 100_000;

impl Planner {
    pub fn sandbox(&mut self, node: Option<&Node>, scope: &Scope) -> sandbox::Spec {
        let mut spec = sandbox::Spec::default();
        let keys = ["nodes", "api_servers", "ready_delay", "flags", "addons"];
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
                let message = format!("the sandbox is over the limit of {MAX_SANDBOX_NODES} nodes");
                self.problems
                    .add(Diagnostic::over_limit(&node.span, message));
            }
            spec.nodes = nodes.map_or(spec.nodes, |nodes| nodes.try_into().unwrap_or(u32::MAX));
            let api_servers = fields
                .get("api_servers")
                .and_then(|node| self.api_servers(node, scope));
            spec.api_servers = api_servers.unwrap_or(spec.api_servers);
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

    fn api_servers(&mut self, node: &Node, scope: &Scope) -> Option<u32> {
        let count = self.static_count(node, scope)?;
        sandbox::api_server_count(&count.to_string())
            .map_err(|limit| self.error(&node.span, limit))
            .ok()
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
}

/// The first key or value under `node` that ends with `word`.
fn find_word(node: &Node, word: &str) -> Option<Span> {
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
