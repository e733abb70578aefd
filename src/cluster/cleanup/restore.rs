//! Putting back what a run changed on others' objects.

use std::sync::Mutex;

use futures::{StreamExt, stream};
use indexmap::IndexSet;

use super::Sweep;
use crate::cluster::{
    Client, Error,
    apply::{ROUNDS, restless},
    client::lock,
    delete::CONCURRENCY,
    edit::replicas_of,
    journal::{Entry, FieldDiff, Journal},
    patch::subresource_path,
    retry::{Call, MERGE_PATCH, found},
    undo::{merge_patch, not_undone, undo, writable},
};

impl Sweep<'_> {
    pub(super) async fn restore(&mut self, journal: &Mutex<Journal>) -> Result<(), Error> {
        let client = self.client;
        let mut objects = lock(journal).ledger.changes.clone();
        objects.retain(|_, changes| !changes.is_empty());
        let restore = async |(uid, changes): (String, Vec<FieldDiff>)| {
            let outcome = async {
                let mut skipped = IndexSet::new();
                for alike in changes
                    .chunk_by(|a, b| a.subresource() == b.subresource())
                    .rev()
                {
                    skipped.extend(take_back(client, alike).await?);
                }
                lock(journal).note(Entry::Restored { uid });
                Ok(skipped)
            };
            (outcome.await, changes[0].target.clone())
        };
        let mut outcomes = stream::iter(objects)
            .map(restore)
            .buffer_unordered(CONCURRENCY);
        while let Some((outcome, target)) = outcomes.next().await {
            let skipped = self.tolerate(format!("our change to {target}"), outcome)?;
            if let Some(fields) = skipped.filter(|fields| !fields.is_empty()) {
                self.warnings.push(format!(
                    "the run's change to {target} was not put back at {}, which someone else has changed since",
                    Vec::from_iter(fields).join(", ")
                ));
            }
        }
        Ok(())
    }
}

/// Undoes several changes in one write, which fails if the object has changed since it was read.
/// Returns the fields that hold someone else's value, and so stay.
async fn take_back(client: &Client, changes: &[FieldDiff]) -> Result<Vec<String>, Error> {
    let FieldDiff { target, scale, .. } = &changes[0];
    let subresource = changes[0].subresource();
    let path = subresource_path(target, subresource);
    for _ in 0..ROUNDS {
        let Some(object) = client
            .object(&path)
            .await?
            .filter(|o| target.is(&o["metadata"]))
        else {
            return Ok(Vec::new());
        };
        let now = if *scale {
            replicas_of(&object)
        } else {
            writable(&object, subresource)
        };
        let (mut restored, mut skipped) = (now.clone(), Vec::new());
        for FieldDiff { before, after, .. } in changes.iter().rev() {
            restored = undo(before, after, &restored);
            skipped.extend(not_undone("", before, after, &restored));
        }
        if restored == now {
            return Ok(skipped);
        }
        let mut patch = merge_patch(&now, &restored);
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        match found(
            client
                .fetch(&Call::patch(path.clone(), MERGE_PATCH, &patch), &())
                .await,
        ) {
            Err(error) if error.status() == Some(409) => {}
            other => return other.map(|_| skipped),
        }
    }
    Err(restless(target))
}
