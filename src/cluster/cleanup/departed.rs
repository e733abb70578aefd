//! What is still on its way out because a step deleted its owner.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use indexmap::IndexSet;
use serde_json::Value as Json;

use super::{
    Sweep,
    order::{is_custom, is_pod, is_workload},
    survey::{Batch, Listing, removable_kinds},
};
use crate::cluster::{Error, Kind, Ref, delete::CONCURRENCY, discovery::items};

/// The dependents of earlier ones have had time to go.
const REMEMBERED: usize = 256;

/// The last owners that a run's steps deleted.
#[derive(Clone, Default)]
pub(in crate::cluster) struct Departed(std::collections::VecDeque<Ref>);

impl Departed {
    pub fn add(&mut self, target: &Ref) {
        if is_workload(&target.kind) || is_custom(&target.kind) {
            self.0.push_front(target.clone());
            self.0.truncate(REMEMBERED);
        }
    }
}

impl Sweep<'_> {
    /// Their dependents outside the `doomed` namespaces. These are only awaited, never deleted.
    pub(super) async fn dependents(&self, doomed: &IndexSet<String>) -> Result<Vec<Batch>, Error> {
        let is_doomed = |owner: &Ref| {
            owner
                .namespace
                .as_ref()
                .is_some_and(|name| doomed.contains(name))
        };
        let owners: Vec<_> = self
            .departed
            .0
            .iter()
            .filter(|owner| !is_doomed(owner))
            .collect();
        if owners.is_empty() {
            return Ok(Vec::new());
        }
        let mut kinds = removable_kinds(self.client).await?;
        kinds.retain(|kind| is_custom(kind) || is_workload(kind) || is_pod(kind));
        let mut listings = IndexSet::new();
        for namespace in owners.iter().map(|owner| owner.namespace.as_deref()) {
            let here = kinds
                .iter()
                .filter(|kind| kind.namespaced == namespace.is_some());
            listings.extend(here.map(|kind| Listing::new(kind, namespace, "")));
        }
        let uids: HashSet<_> = owners.iter().map(|owner| owner.uid.as_deref()).collect();
        let is_dependent = |kind: &Kind, metadata: &Json| {
            let references = || items(&metadata["ownerReferences"]);
            let is_direct =
                references().len() > 0 && references().all(|r| uids.contains(&r["uid"].as_str()));
            // The ReplicaSet between a Deployment and its pods goes at once, and leaves only a name.
            let is_named_after = |owner: &&Ref| {
                metadata["generateName"]
                    .as_str()
                    .is_some_and(|prefix| prefix.starts_with(&format!("{}-", owner.name)))
            };
            is_direct
                || (is_pod(kind)
                    && metadata["deletionTimestamp"].is_string()
                    && owners.iter().any(is_named_after))
        };
        let read = async |listing: Listing| {
            let kind = &listing.kind;
            let pick =
                |metadata: &Json| is_dependent(kind, metadata).then(|| Ref::of(kind, metadata));
            // The garbage collector removes them whether or not we may watch it.
            let objects = listing.read(self.client, pick).await.unwrap_or_default();
            Batch {
                listing,
                objects,
                already_going: true,
            }
        };
        Ok(stream::iter(listings)
            .map(read)
            .buffered(CONCURRENCY)
            .collect()
            .await)
    }
}
