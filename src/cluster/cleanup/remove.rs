//! Deleting one stage's objects, and waiting until they are gone.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep};

use super::{
    Sweep,
    order::{is_custom, is_pod, is_workload},
    survey::Batch,
};
use crate::cluster::{
    Client, Error, Kind, Ref,
    delete::{CONCURRENCY, Propagation},
    discovery::items,
    lease,
    retry::Call,
};

/// The garbage collector takes some 20 objects a second, so it is not asked about many plain ones.
const FEW: usize = 20;
const MAX_NAMED: usize = 20;
/// Machines take minutes to shut down, and show no progress meanwhile.
const DEPENDENTS_FACTOR: u32 = 5;

/// An object that is still there.
#[derive(PartialEq)]
struct Lingering {
    description: String,
    /// It waits for other objects to go, and not for a finalizer of its own.
    has_dependents: bool,
}

impl Sweep<'_> {
    /// Returns whether everything that could be deleted is gone.
    pub(super) async fn remove(&mut self, mut batches: Vec<Batch>) -> Result<bool, Error> {
        let client = self.client;
        let mut refused = HashSet::new();
        {
            let all = batches
                .iter()
                .filter(|batch| !batch.already_going)
                .flat_map(|batch| {
                    batch
                        .objects
                        .iter()
                        .map(|object| (object, propagation(batch)))
                });
            let delete = async |(object, how)| (object, client.delete(object, how, &()).await);
            let mut replies = stream::iter(all).map(delete).buffer_unordered(CONCURRENCY);
            while let Some((object, reply)) = replies.next().await {
                if self.tolerate(object, reply)?.is_none() {
                    refused.insert(object.uid.clone());
                }
            }
        }
        for batch in &mut batches {
            batch
                .objects
                .retain(|object| !refused.contains(&object.uid));
        }
        let namespaces = batches
            .iter()
            .filter(|batch| batch.listing.kind.is_namespace());
        let hurry = async {
            let namespaces = stream::iter(namespaces.flat_map(|batch| &batch.objects));
            namespaces
                .for_each_concurrent(CONCURRENCY, |namespace| delete_pods(client, namespace))
                .await;
            std::future::pending().await
        };
        tokio::select! {
            gone = self.await_removal(&batches) => gone,
            never = hurry => never,
        }
    }

    async fn await_removal(&mut self, batches: &[Batch]) -> Result<bool, Error> {
        let start = Instant::now();
        let (mut last, mut last_progress) = (Vec::new(), start);
        loop {
            let lists = stream::iter(batches).map(|batch| lingering(self.client, batch));
            let now: Vec<_> = lists.buffered(CONCURRENCY).try_concat().await?;
            if now.is_empty() {
                return Ok(true);
            }
            let slow = now.iter().any(|object| object.has_dependents);
            let patience = self.patience * if slow { DEPENDENTS_FACTOR } else { 1 };
            if now != last {
                tracing::debug!(
                    "waiting for {} objects, such as {}",
                    now.len(),
                    now[0].description
                );
                (last, last_progress) = (now, Instant::now());
            } else if last_progress.elapsed() > patience {
                break;
            }
            sleep((start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_secs(1)))
                .await;
        }
        let unnamed = last.len().saturating_sub(MAX_NAMED);
        self.left.extend(
            last.into_iter()
                .take(MAX_NAMED)
                .map(|object| object.description),
        );
        self.left.extend(
            (unnamed > 0).then(|| format!("{unnamed} more objects that are being deleted")),
        );
        // What holds these up is likely to hold up their namespace too.
        self.patience = self.patience.min(super::PATIENCE / 6);
        Ok(false)
    }
}

fn propagation(batch: &Batch) -> Propagation {
    let kind = &batch.listing.kind;
    let owns_nothing = kind.is_namespace() || kind.is_definition() || *kind == lease::kind();
    if is_custom(kind) || is_workload(kind) || (batch.objects.len() <= FEW && !owns_nothing) {
        Propagation::Foreground
    } else {
        Propagation::Background
    }
}

/// The namespace controller starts after 5 s, and backs off for much longer if it finds pods.
async fn delete_pods(client: &Client, namespace: &Ref) {
    let is_going =
        |metadata: &Json| namespace.is(metadata) && metadata["deletionTimestamp"].is_string();
    if client
        .metadata(&namespace.path())
        .await
        .is_ok_and(|found| found.as_ref().is_some_and(is_going))
    {
        let pods = Kind::core("Pod", "pods", true).path(Some(&namespace.name), None);
        let call = Call::delete(pods, &json!({}))
            .counted_as("deletecollection")
            .outage(Duration::ZERO);
        if let Err(error) = client.fetch(&call, &()).await {
            tracing::debug!("leaving the pods to the namespace controller: {error}");
        }
    }
}

async fn lingering(
    client: &Client,
    Batch {
        listing, objects, ..
    }: &Batch,
) -> Result<Vec<Lingering>, Error> {
    let kind = &listing.kind;
    let uids: HashSet<_> = objects.iter().map(|object| object.uid.as_deref()).collect();
    let pick = |metadata: &Json| {
        let finalizers = items(&metadata["finalizers"])
            .filter_map(Json::as_str)
            .map(str::to_owned);
        uids.contains(&metadata["uid"].as_str())
            .then(|| (Ref::of(kind, metadata), finalizers.collect::<Vec<_>>()))
    };
    let mut lingering = Vec::new();
    for (object, finalizers) in listing.read(client, pick).await? {
        let mut has_dependents = is_pod(kind) && finalizers.is_empty();
        let mut reasons = Vec::new();
        for finalizer in finalizers {
            if finalizer == "foregroundDeletion" {
                has_dependents = true;
                reasons.push("the objects that it owns are not gone yet".to_owned());
            } else {
                reasons.push(format!("it waits for the finalizer `{finalizer}`"));
            }
        }
        if kind.is_namespace() && lingering.len() < MAX_NAMED {
            let namespace = client.object(&object.path()).await?.unwrap_or_default();
            let troubles =
                || items(&namespace["status"]["conditions"]).filter(|c| c["status"] == "True");
            has_dependents = troubles().all(|c| c["type"] == "NamespaceContentRemaining");
            reasons.extend(
                troubles()
                    .filter_map(|c| c["message"].as_str())
                    .map(str::to_owned),
            );
            for remaining in troubles().filter(|c| c["type"] == "NamespaceContentRemaining") {
                reasons.extend(
                    held_within(
                        client,
                        &object.name,
                        remaining["message"].as_str().unwrap_or_default(),
                    )
                    .await,
                );
            }
        }
        if reasons.is_empty() {
            reasons.push("it is still being deleted".into());
        }
        let description = format!("{object}: {}", reasons.join("; "));
        lingering.push(Lingering {
            description,
            has_dependents,
        });
    }
    Ok(lingering)
}

/// Names an object with a finalizer for each resource in a message like
/// "Some resources are remaining: configmaps. has 1 resource instances".
async fn held_within(client: &Client, namespace: &str, message: &str) -> Vec<String> {
    let mut held = Vec::new();
    for part in message
        .split([':', ','])
        .filter_map(|part| part.split_once(" has "))
    {
        let Ok(kind) = client.resolve(part.0.trim()).await else {
            continue;
        };
        let describe = |metadata: &Json| {
            let finalizer = metadata["finalizers"][0].as_str()?;
            Some(format!(
                "{} waits for the finalizer `{finalizer}`",
                Ref::of(&kind, metadata)
            ))
        };
        let listing = super::survey::Listing::new(&kind, Some(namespace), "");
        held.extend(
            listing
                .read(client, describe)
                .await
                .into_iter()
                .flatten()
                .take(3),
        );
    }
    held
}
