//! Finding what a run has in the cluster.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use indexmap::IndexSet;
use serde_json::Value as Json;

use super::{
    Sweep,
    order::{Stage, comes_with_operator, is_custom, is_pod, is_workload},
};
use crate::cluster::{
    Client, Error, Kind, Ownership, RUN_LABEL, Ref,
    delete::CONCURRENCY,
    discovery::items,
    journal::Place,
    kind::encode,
    lease,
    retry::{METADATA_LIST, found},
};

/// One list request.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(in crate::cluster) struct Listing {
    pub kind: Kind,
    pub namespace: Option<String>,
    pub labels: String,
}

impl Listing {
    pub fn new(kind: &Kind, namespace: Option<&str>, labels: &str) -> Self {
        Self {
            kind: kind.clone(),
            namespace: namespace.map(str::to_owned),
            labels: labels.into(),
        }
    }

    /// What `pick` makes of each object's metadata. A kind that is no longer served has no objects.
    pub async fn read<T>(
        &self,
        client: &Client,
        pick: impl Fn(&Json) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        Ok(found(self.read_served(client, pick).await)?.unwrap_or_default())
    }

    /// Like `read`, but a kind that is not served is an error.
    pub async fn read_served<T>(
        &self,
        client: &Client,
        pick: impl Fn(&Json) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        let path = self.kind.path(self.namespace.as_deref(), None);
        let first_page = format!("{path}?limit=500&labelSelector={}", encode(&self.labels));
        let (mut picked, mut page) = (Vec::new(), first_page.clone());
        loop {
            let reply = client.get("list", &page, METADATA_LIST).await?;
            let list: Json = serde_json::from_slice(&reply).map_err(|cause| Error::BadReply {
                request: format!("list `{path}`"),
                cause: cause.to_string(),
            })?;
            picked.extend(items(&list["items"]).filter_map(|item| pick(&item["metadata"])));
            match list["metadata"]["continue"].as_str() {
                None | Some("") => break,
                Some(token) => page = format!("{first_page}&continue={}", encode(token)),
            }
        }
        Ok(picked)
    }
}

/// Objects to remove, and the list that shows whether they are still there.
pub(super) struct Batch {
    pub listing: Listing,
    pub objects: Vec<Ref>,
    /// They need only be awaited.
    pub already_going: bool,
}

/// Everything to remove.
pub(super) struct Survey {
    batches: Vec<(Stage, Batch)>,
    installs_operator: bool,
    runs_pods: bool,
}

impl Survey {
    pub fn take(&mut self, stage: Stage) -> Vec<Batch> {
        let due = self.batches.extract_if(.., |(of, _)| *of == stage);
        due.map(|(_, batch)| batch).collect()
    }

    pub fn may_run_operator(&self) -> bool {
        self.installs_operator && self.runs_pods
    }
}

impl Sweep<'_> {
    /// What the run created, but for the contents of those namespaces that are about to go.
    pub(super) async fn created(&mut self) -> Result<Vec<Batch>, Error> {
        self.follow_served_versions().await?;
        let label = format!("{RUN_LABEL}={}", self.run);
        let mut listings = Vec::new();
        for scope in &self.scopes {
            let within =
                |name: Option<&String>| Listing::new(&scope.kind, name.map(String::as_str), &label);
            match &scope.place {
                Place::Cluster => listings.push(within(None)),
                Place::Namespace(name) => listings.push(within(Some(name))),
                Place::OwnNamespaces => {
                    listings.extend(self.spared.namespaces.iter().map(Some).map(within))
                }
            }
        }
        self.gather(listings, true).await
    }

    pub(super) async fn survey(&mut self) -> Result<Survey, Error> {
        let mut batches = self.created().await?;
        let unlisted = self
            .scopes
            .iter()
            .filter(|scope| scope.place == Place::OwnNamespaces);
        let mut kinds: IndexSet<Kind> = unlisted.map(|scope| scope.kind.clone()).collect();
        kinds.extend(batches.iter().map(|batch| batch.listing.kind.clone()));
        let installs_operator = kinds.iter().any(comes_with_operator);
        let runs_pods = kinds.iter().any(|kind| is_workload(kind) || is_pod(kind));

        // A namespace takes its contents with it, except custom resources, which must go earlier.
        let doomed = self.doomed_namespaces(&mut batches).await?;
        for batch in &mut batches {
            let goes_with_namespace = |object: &Ref| {
                object
                    .namespace
                    .as_ref()
                    .is_some_and(|n| doomed.contains(n))
            };
            batch.objects.retain(|object| !goes_with_namespace(object));
        }
        if installs_operator && runs_pods {
            kinds.extend(removable_kinds(self.client).await?);
        }
        kinds.retain(|kind| kind.namespaced && is_custom(kind));
        let within = |name| {
            kinds
                .iter()
                .map(move |kind| Listing::new(kind, Some(name), ""))
        };
        let listings = doomed.iter().map(String::as_str).flat_map(within).collect();
        batches.extend(self.gather(listings, false).await?);
        batches.extend(self.dependents(&doomed).await?);

        let mut staged = Vec::new();
        for mut batch in batches {
            let is_lease = |object: &mut Ref| {
                object.kind == lease::kind() && object.name == lease::name(self.run)
            };
            let objects = batch.objects.extract_if(.., is_lease).collect();
            staged.push((
                Stage::Lease,
                Batch {
                    listing: batch.listing.clone(),
                    objects,
                    already_going: false,
                },
            ));
            staged.push((Stage::of(&batch.listing.kind, installs_operator), batch));
        }
        staged.retain(|(_, batch)| !batch.objects.is_empty());
        Ok(Survey {
            batches: staged,
            installs_operator,
            runs_pods,
        })
    }

    /// The version that the run made its custom resources with may not be served any more.
    async fn follow_served_versions(&mut self) -> Result<(), Error> {
        if !self.scopes.iter().any(|scope| is_custom(&scope.kind)) {
            return Ok(());
        }
        let catalog = self.client.discover().await?;
        let served = || catalog.iter().map(|resource| &resource.kind);
        for mut scope in std::mem::take(&mut self.scopes) {
            if !served().any(|kind| *kind == scope.kind)
                && let Some(kind) = served().find(|kind| kind.resource() == scope.kind.resource())
            {
                scope.kind = kind.clone();
            }
            self.scopes.insert(scope);
        }
        Ok(())
    }

    /// Lists the objects that the run created, or else all that no other run did.
    async fn gather(
        &mut self,
        listings: Vec<Listing>,
        only_created: bool,
    ) -> Result<Vec<Batch>, Error> {
        let (client, ownership) = (self.client, self.ownership.clone());
        let read = async |listing: Listing| {
            let kind = &listing.kind;
            let pick = |metadata: &Json| {
                let wanted = ownership.created(kind, metadata)
                    || (!only_created && Ownership::creator(kind, metadata).is_none());
                wanted.then(|| Ref::of(kind, metadata))
            };
            (listing.read(client, pick).await, listing)
        };
        let mut replies = stream::iter(listings).map(read).buffered(CONCURRENCY);
        let (mut batches, mut seen) = (Vec::new(), HashSet::new());
        while let Some((objects, listing)) = replies.next().await {
            // In a namespace of ours, what we may not list goes with the namespace.
            if !only_created
                && objects
                    .as_ref()
                    .is_err_and(|error| error.status() == Some(403))
            {
                continue;
            }
            let what = format!("any `{}` of this run", listing.kind.resource());
            let mut objects = self.tolerate(what, objects)?.unwrap_or_default();
            let is_spared =
                |object: &Ref| object.uid.iter().any(|uid| self.spared.uids.contains(uid));
            objects.retain(|object| !is_spared(object) && seen.insert(object.uid.clone()));
            if !objects.is_empty() {
                batches.push(Batch {
                    listing,
                    objects,
                    already_going: false,
                });
            }
        }
        Ok(batches)
    }

    /// The run's namespaces, less any that another run was given too: that one stays.
    async fn doomed_namespaces(
        &mut self,
        batches: &mut [Batch],
    ) -> Result<IndexSet<String>, Error> {
        let others = format!("{RUN_LABEL},{RUN_LABEL}!={}", self.run);
        let (client, kind) = (self.client, lease::kind());
        let tenants = async |name: &str| {
            let run = |metadata: &Json| Ownership::creator(&kind, metadata).map(str::to_owned);
            Listing::new(&kind, Some(name), &others)
                .read(client, run)
                .await
        };
        let mut doomed = IndexSet::new();
        for batch in batches
            .iter_mut()
            .filter(|batch| batch.listing.kind.is_namespace())
        {
            let asked = stream::iter(&batch.objects).map(|namespace| tenants(&namespace.name));
            let answers: Vec<_> = asked.buffered(CONCURRENCY).collect().await;
            for (namespace, runs) in batch.objects.iter().zip(answers) {
                let runs = match runs {
                    Err(error) if error.status() == Some(403) => Vec::new(),
                    other => other?,
                };
                match runs.first() {
                    Some(run) => self
                        .left
                        .insert(format!("{namespace}: run `{run}` uses it too")),
                    None => doomed.insert(namespace.name.clone()),
                };
            }
            batch
                .objects
                .retain(|namespace| doomed.contains(&namespace.name));
        }
        Ok(doomed)
    }

    /// Deleting a definition deletes every object of its kind, and ours are gone by now.
    pub(super) async fn spare_used_definitions(
        &mut self,
        batches: &mut [Batch],
    ) -> Result<(), Error> {
        let Some(batch) = batches
            .iter_mut()
            .find(|batch| batch.listing.kind.is_definition())
        else {
            return Ok(());
        };
        for definition in std::mem::take(&mut batch.objects) {
            let harm = self.client.harm_of_deleting(&definition, None).await;
            match self.tolerate(&definition, harm)? {
                Some(None) => batch.objects.push(definition),
                Some(Some(why)) => drop(self.left.insert(format!("{definition}: {why}"))),
                None => {}
            }
        }
        Ok(())
    }
}

/// Every kind that can be listed and deleted, at one version each.
pub(super) async fn removable_kinds(client: &Client) -> Result<Vec<Kind>, Error> {
    let catalog = client.discover().await?;
    let mut seen = HashSet::new();
    let wanted = catalog
        .iter()
        .filter(|r| r.removable && seen.insert(r.kind.resource()));
    Ok(wanted.map(|resource| resource.kind.clone()).collect())
}
