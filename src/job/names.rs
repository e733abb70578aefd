//! What a Job's objects are called.

use std::ops::Range;

use serde_json::{Value as Json, json};

use super::kinds::built_in;
use crate::cluster::Ref;

/// How many ConfigMaps one copy of the results may fill. There are two copies, written in turn.
pub const PARTS: usize = 16;

#[derive(Clone)]
pub struct Names {
    pub job: String,
    pub namespace: String,
}

impl Names {
    /// The Job, or the object of another kind that has its name.
    pub fn own(&self, kind: &str) -> Ref {
        self.of(kind, self.job.clone())
    }

    /// The account whose tokens `auth: true` hands to pods.
    pub fn scraper(&self) -> Ref {
        self.of("serviceaccounts", format!("{}-scraper", self.job))
    }

    /// The Secret with the Job's status and journal. It owns the parts.
    pub fn state(&self) -> Ref {
        self.of("secrets", format!("{}-state", self.job))
    }

    /// The Secret through which this shard and shard 0 talk.
    pub fn link(&self, shard: usize) -> Ref {
        self.of("secrets", format!("{}-shard-{shard}", self.job))
    }

    pub fn parts(&self, numbers: Range<usize>) -> impl Iterator<Item = Ref> {
        numbers.map(|number| self.of("configmaps", format!("{}-results-{number}", self.job)))
    }

    fn of(&self, kind: &str, name: String) -> Ref {
        Ref {
            kind: built_in(kind),
            namespace: Some(self.namespace.clone()),
            name,
            uid: None,
        }
    }
}

/// The start of an object's manifest.
pub fn stub(object: &Ref) -> Json {
    let mut stub = json!({
        "apiVersion": object.kind.api_version(),
        "kind": object.kind.kind,
        "metadata": {"name": object.name},
    });
    if let Some(namespace) = &object.namespace {
        stub["metadata"]["namespace"] = namespace.as_str().into();
    }
    stub
}
