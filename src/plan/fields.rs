//! Reading a YAML map whose keys are fixed.

use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Diagnostics, Text};

/// The map's entries, with each unknown key reported.
pub struct Fields<'a>(&'a Node);

impl<'a> Fields<'a> {
    pub fn read(node: &'a Node, keys: &[&str], problems: &mut Diagnostics) -> Option<Fields<'a>> {
        for (key, value) in problems.keep(node.entries())? {
            if !keys.contains(&&*key.value) {
                problems.add(unknown_key(node, key, value, keys));
            }
        }
        Some(Fields(node))
    }

    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.0.get(key)
    }

    pub fn need(&self, key: &str, problems: &mut Diagnostics) -> Option<&'a Node> {
        let missing = || Diagnostic::at(&self.0.span, format!("`{key}` is missing here"));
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

pub fn unknown_key(map: &Node, key: &Text, value: &Node, keys: &[&str]) -> Diagnostic {
    let error = Diagnostic::at(&key.span, format!("unknown key `{}`", key.value));
    if value.is_null() && map.span.source().starts_with('{') {
        return error.help("inside `{...}` YAML ends a value at a comma; quote the value, or write it in block style");
    }
    error.suggest(&key.value, keys)
}
