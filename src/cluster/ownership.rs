//! Whether an object is a run's own.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures::future::BoxFuture;
use serde_json::Value as Json;

use super::{Client, Error, Kind, Ref, client::lock, discovery::items};

/// The label that holds a run's id, on every object that the run creates.
pub const RUN_LABEL: &str = "perfdsl.dev/run";
/// Names the very object that was labelled. Controllers and people copy labels and annotations
/// to other objects, where this one then names the wrong object.
const OBJECT_ANNOTATION: &str = "perfdsl.dev/object";

/// Ends a cycle of owner references.
const MAX_DEPTH: u32 = 12;
const REMEMBERED: usize = 10_000;

/// Tells a run's objects from others'. Clones share what they have learnt.
#[derive(Clone)]
pub struct Ownership {
    run: Arc<str>,
    /// By an owner's UID, or by a namespace's path.
    verdicts: Arc<Mutex<Recent>>,
}

impl Ownership {
    /// For the run with this id.
    pub fn new(run: &str) -> Self {
        Self {
            run: run.into(),
            verdicts: Arc::default(),
        }
    }

    /// Whether the run created the object, its namespace, or what owns it.
    pub async fn is_own(
        &self,
        client: &Client,
        kind: &Kind,
        metadata: &Json,
    ) -> Result<bool, Error> {
        self.judge(client, kind, metadata, 0).await
    }

    /// Marks an object that is about to be created. `metadata` must be a map.
    pub(super) fn mark(&self, target: &Ref, metadata: &mut Json) {
        metadata["labels"][RUN_LABEL] = (*self.run).into();
        metadata["annotations"][OBJECT_ANNOTATION] = target.to_string().into();
    }

    /// Takes the marks off a manifest that turns out to be for an object that the run did not create.
    pub(super) fn unmark(metadata: &mut Json) {
        for (key, mark) in [("labels", RUN_LABEL), ("annotations", OBJECT_ANNOTATION)] {
            if let Some(Json::Object(entries)) = metadata.get_mut(key) {
                entries.shift_remove(mark);
            }
        }
    }

    /// The run that created this very object, if any did.
    pub(super) fn creator<'a>(kind: &Kind, metadata: &'a Json) -> Option<&'a str> {
        let run = metadata["labels"][RUN_LABEL].as_str()?;
        let named = metadata["annotations"][OBJECT_ANNOTATION].as_str()?;
        (named == Ref::of(kind, metadata).to_string()).then_some(run)
    }

    /// Whether the run itself created the object.
    pub(super) fn created(&self, kind: &Kind, metadata: &Json) -> bool {
        Self::creator(kind, metadata) == Some(&self.run)
    }

    /// Notes that the run has just created this namespace.
    pub(super) fn claim_namespace(&self, name: &str) {
        lock(&self.verdicts).insert(Kind::namespace().path(None, Some(name)), true);
    }

    pub(super) async fn owns_namespace(&self, client: &Client, name: &str) -> Result<bool, Error> {
        let kind = Kind::namespace();
        let path = kind.path(None, Some(name));
        if let Some(verdict) = lock(&self.verdicts).get(&path) {
            return Ok(verdict);
        }
        let metadata = visible(client.metadata(&path).await)?;
        let verdict = metadata.is_some_and(|metadata| self.created(&kind, &metadata));
        lock(&self.verdicts).insert(path, verdict);
        Ok(verdict)
    }

    fn judge<'a>(
        &'a self,
        client: &'a Client,
        kind: &'a Kind,
        metadata: &'a Json,
        depth: u32,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async move {
            if let Some(run) = Self::creator(kind, metadata) {
                return Ok(run == &*self.run);
            }
            let namespace = metadata["namespace"].as_str();
            if let Some(namespace) = namespace
                && self.owns_namespace(client, namespace).await?
            {
                return Ok(true);
            }
            // An object that we share with another owner outlives ours, so it is not ours.
            let owners = items(&metadata["ownerReferences"]);
            if owners.len() == 0 || depth == MAX_DEPTH {
                return Ok(false);
            }
            for owner in owners {
                if !self.owns_owner(client, owner, namespace, depth).await? {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }

    async fn owns_owner(
        &self,
        client: &Client,
        owner: &Json,
        namespace: Option<&str>,
        depth: u32,
    ) -> Result<bool, Error> {
        let text = |key: &str| owner[key].as_str().unwrap_or_default();
        if let Some(verdict) = lock(&self.verdicts).get(text("uid")) {
            return Ok(verdict);
        }
        let mut verdict = false;
        match client
            .resolve_manifest(text("apiVersion"), text("kind"))
            .await
        {
            Ok(kind) => {
                let path = kind.path(namespace, Some(text("name")));
                let metadata = visible(client.metadata(&path).await)?;
                if let Some(metadata) = metadata.filter(|found| found["uid"] == owner["uid"]) {
                    verdict = self.judge(client, &kind, &metadata, depth + 1).await?;
                }
            }
            Err(error) if error.is_unknown_kind() => {}
            Err(error) => return Err(error),
        }
        lock(&self.verdicts).insert(text("uid").to_owned(), verdict);
        Ok(verdict)
    }
}

/// What we may not read is not ours.
fn visible(read: Result<Option<Json>, Error>) -> Result<Option<Json>, Error> {
    match read {
        Err(error) if error.status() == Some(403) => Ok(None),
        other => other,
    }
}

/// A map that forgets the entries not used lately, so that churn does not grow it.
#[derive(Default)]
struct Recent {
    young: HashMap<String, bool>,
    old: HashMap<String, bool>,
}

impl Recent {
    fn get(&mut self, key: &str) -> Option<bool> {
        if let Some(verdict) = self.young.get(key) {
            return Some(*verdict);
        }
        let (key, verdict) = self.old.remove_entry(key)?;
        self.insert(key, verdict);
        Some(verdict)
    }

    fn insert(&mut self, key: String, verdict: bool) {
        if self.young.len() == REMEMBERED {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, verdict);
    }
}
