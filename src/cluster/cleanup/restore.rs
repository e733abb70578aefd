//! Putting back what a run changed on others' objects.

use std::sync::Mutex;

use futures::{StreamExt, stream};

use super::Sweep;
use crate::cluster::{
    Client, Error,
    apply::{ROUNDS, restless},
    client::lock,
    delete::CONCURRENCY,
    edit::replicas_of,
    journal::{Change, Entry, Journal},
    retry::{Call, MERGE_PATCH, found},
    undo::{merge_patch, undo, writable},
};

impl Sweep<'_> {
    pub(super) async fn restore(&mut self, journal: &Mutex<Journal>) -> Result<(), Error> {
        let client = self.client;
        let mut objects = lock(journal).ledger.changes.clone();
        objects.retain(|_, changes| !changes.is_empty());
        let restore = async |(uid, changes): (String, Vec<Change>)| {
            let outcome = async {
                for alike in changes.chunk_by(|a, b| a.scale == b.scale).rev() {
                    take_back(client, alike).await?;
                }
                lock(journal).note(Entry::Restored { uid });
                Ok(())
            };
            (
                outcome.await,
                format!("our change to {}", changes[0].target),
            )
        };
        let mut outcomes = stream::iter(objects)
            .map(restore)
            .buffer_unordered(CONCURRENCY);
        while let Some((outcome, what)) = outcomes.next().await {
            self.tolerate(what, outcome)?;
        }
        Ok(())
    }
}

/// Undoes several changes in one write, which fails if the object has changed since it was read.
async fn take_back(client: &Client, changes: &[Change]) -> Result<(), Error> {
    let Change { target, scale, .. } = &changes[0];
    let path = target.path() + if *scale { "/scale" } else { "" };
    for _ in 0..ROUNDS {
        let Some(object) = client
            .object(&path)
            .await?
            .filter(|o| target.is(&o["metadata"]))
        else {
            return Ok(());
        };
        let now = if *scale {
            replicas_of(&object)
        } else {
            writable(&object)
        };
        let restored = changes.iter().rfold(now.clone(), |state, change| {
            undo(&change.before, &change.after, &state)
        });
        if restored == now {
            return Ok(());
        }
        let mut patch = merge_patch(&now, &restored);
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        match found(
            client
                .fetch(&Call::patch(path.clone(), MERGE_PATCH, &patch), &())
                .await,
        ) {
            Err(error) if error.status() == Some(409) => {}
            other => return other.map(drop),
        }
    }
    Err(restless(target))
}
