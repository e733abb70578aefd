//! Reading a YAML map whose keys are fixed.

use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Diagnostics, Text, nearest};

/// The map's entries, with each unknown key reported.
pub struct Fields<'a> {
    node: &'a Node,
    /// The keys that the unknown ones are likely slips for.
    misspelt: Vec<String>,
}

impl<'a> Fields<'a> {
    pub fn read(node: &'a Node, keys: &[&str], problems: &mut Diagnostics) -> Option<Fields<'a>> {
        let mut misspelt = Vec::new();
        for (key, value) in problems.keep(node.entries())? {
            if !keys.contains(&&*key.value) {
                problems.add(unknown_key(node, key, value, keys));
                misspelt.extend(nearest(&key.value, keys).map(str::to_owned));
            }
        }
        Some(Fields { node, misspelt })
    }

    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.node.get(key)
    }

    pub fn need(&self, key: &str, problems: &mut Diagnostics) -> Option<&'a Node> {
        if self.misspelt.iter().any(|known| known == key) {
            return self.get(key);
        }
        let missing = || Diagnostic::at(&self.node.span, format!("`{key}` is missing here"));
        problems.keep(self.get(key).ok_or_else(missing))
    }

    /// The entries of the map under `key`; none if it is absent.
    pub fn entries(&self, key: &str, problems: &mut Diagnostics) -> &'a [(Text, Node)] {
        self.get(key)
            .and_then(|node| problems.keep(node.entries()))
            .unwrap_or_default()
    }

    /// The items of the list under `key`; none if it is absent.
    pub fn items(&self, key: &str, problems: &mut Diagnostics) -> &'a [Node] {
        self.get(key)
            .and_then(|node| problems.keep(node.items()))
            .unwrap_or_default()
    }

    /// The text under `key`, as typed.
    pub fn text(&self, key: &str, problems: &mut Diagnostics) -> Option<Text> {
        problems.keep(self.get(key)?.text())
    }
}

/// Whether YAML has cut an expression in this `{...}` map at a comma, and made a key of the rest.
pub fn is_split(map: &Node) -> bool {
    let is_rest = |(key, value): &(Text, Node)| value.is_null() && key.value.contains(')');
    map.span.source().starts_with('{') && map.entries().unwrap_or_default().iter().any(is_rest)
}

pub fn unknown_key(map: &Node, key: &Text, value: &Node, keys: &[&str]) -> Diagnostic {
    let error = Diagnostic::at(&key.span, format!("unknown key `{}`", key.value));
    if value.is_null() && map.span.source().starts_with('{') {
        return error.help("inside `{...}` YAML ends a value at a comma; quote the value, or write it in block style");
    }
    error.suggest(&key.value, keys)
}
