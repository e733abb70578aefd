//! The shapes of built-in kinds, for checking paths with no cluster.
//!
//! A test generates `builtin.json` from the sandbox's API server, and fails when it is out of date.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::Segment;
use super::schema::{Types, check};
use crate::cluster::Kind;

#[derive(Deserialize)]
pub struct Catalog {
    /// In the server's order of preference.
    pub kinds: Vec<Entry>,
    pub types: Types,
}

#[derive(Deserialize, Serialize)]
pub struct Entry {
    pub kind: String,
    pub group: String,
    pub version: String,
    pub namespaced: bool,
    /// The plural, the singular and the short names.
    pub names: Vec<String>,
    pub shape: Json,
}

impl Entry {
    pub fn to_kind(&self) -> Kind {
        Kind {
            group: self.group.clone(),
            version: self.version.clone(),
            kind: self.kind.clone(),
            plural: self.names[0].clone(),
            namespaced: self.namespaced,
        }
    }

    /// `typed` is in lower case.
    pub fn answers_to(&self, typed: &str) -> bool {
        let (name, qualifier) = typed.split_once('.').unwrap_or((typed, ""));
        let (version, group) = qualifier.split_once('.').unwrap_or((qualifier, ""));
        self.names.iter().any(|known| known == name)
            && (qualifier.is_empty()
                || qualifier == self.group
                || (version == self.version && group == self.group))
    }
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    serde_json::from_str(include_str!("builtin.json")).expect("a test checks this file")
});

pub fn builtin_kinds() -> &'static [Entry] {
    &CATALOG.kinds
}

/// Checks a path into a built-in kind, named as kubectl takes it. Other kinds pass.
pub fn check_builtin_path(kind_as_typed: &str, path: &[Segment]) -> Result<(), String> {
    let typed = kind_as_typed.to_lowercase();
    match CATALOG.kinds.iter().find(|entry| entry.answers_to(&typed)) {
        Some(entry) => check(&entry.kind, &entry.shape, &CATALOG.types, path),
        None => Ok(()),
    }
}
