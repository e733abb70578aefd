//! A scenario's `sandbox`.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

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
        let keys = ["name", "env", "inputs", "config", "values", "leave_out"];
        let name = match node.is_map() {
            true => {
                Fields::read(node, &keys, &mut self.problems)?.need("name", &mut self.problems)?
            }
            false => node,
        };
        let mut name = self.static_text(name, scope)?;
        if name.ends_with(".yaml") || name.ends_with(".yml") {
            name = self
                .files
                .need(&node.span.file, &name)
                .display()
                .to_string();
        }
        let given = |key| node.get(key).filter(|node| !node.is_null());
        let mut texts = |key| given(key).map(|node| self.text_map(node, scope));
        let (env, inputs) = (texts("env"), texts("inputs"));
        let mut map = |key| given(key).and_then(|node| self.static_map(node, scope));
        let (config, values) = (map("config"), map("values"));
        let leave_out = given("leave_out").and_then(|node| self.static_list(node, scope));
        Some(sandbox::AddonRequest {
            name,
            env: env.into_iter().flatten().collect(),
            inputs: inputs.into_iter().flatten().collect(),
            config: config.into_iter().flatten().collect(),
            values: values.map(Json::Object),
            leave_out: leave_out.unwrap_or_default(),
        })
    }

    fn static_map(&mut self, node: &Node, scope: &Scope) -> Option<Map<String, Json>> {
        self.static_data(node, scope, "a map")
    }

    fn static_list(&mut self, node: &Node, scope: &Scope) -> Option<Vec<String>> {
        self.static_data(node, scope, "a list of names")
    }

    /// A YAML value with its templates filled in, which must have the shape of `T`.
    fn static_data<T: DeserializeOwned>(
        &mut self,
        node: &Node,
        scope: &Scope,
        shape: &str,
    ) -> Option<T> {
        let term = self.data(node, scope)?;
        let json = self.known(&term, &node.span, |value| Ok(value.to_manifest()))?;
        let shaped = serde_json::from_value(json).map_err(|_| node.unexpected(shape));
        self.problems.keep(shaped)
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
