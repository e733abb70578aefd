//! Finding the watched owners of the objects that a step changes, whose status it makes stale.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use indexmap::IndexMap;
use serde_json::Value as Json;
use tokio::time::timeout;

use crate::cluster::{Kind, Ref, is_built_in, is_pod};
use crate::plan::{Filter, Selection};
use crate::run::interpreter::Run;
use crate::run::observer::uid_of;
use crate::run::world::{Doubt, Expectation, Proof, Store, World};
use crate::run::{Stop, preflight};
use crate::watch::{self, Object, Owner, OwnerKey, Query, Uid};

const MAX_GENERATIONS: usize = 8;
const LOOKUPS_AT_ONCE: usize = 16;
const FIRST_LIST: Duration = Duration::from_secs(10);

/// The owners of a step's targets, as they were before it.
#[derive(Default)]
pub struct Owners {
    families: IndexMap<Uid, Family>,
    /// The selection that holds the targets and their replacements.
    dependents: Option<usize>,
    /// The version that each selection of possible owners had reached.
    versions: HashMap<usize, u64>,
}

/// The targets that have one owner.
struct Family {
    owner: Arc<Owner>,
    /// One of them, for its kind and namespace.
    example: Ref,
    members: Vec<Uid>,
    ready_before: i64,
}

impl Run<'_> {
    /// To be called before the targets are changed.
    pub async fn owners_of(&self, targets: &[Ref]) -> Owners {
        let mut owners = Owners::default();
        if targets.is_empty() || self.possible_owners().is_empty() {
            return owners;
        }
        for target in targets {
            let Some((uid, owner)) = self.owner_of(target).await else {
                continue;
            };
            let family = owners.families.entry(owner.uid).or_insert_with(|| Family {
                owner,
                example: target.clone(),
                members: Vec::new(),
                ready_before: 0,
            });
            family.members.push(uid);
        }
        let mut examples = owners.families.values().map(|family| &family.example);
        let Some(first) = examples.next() else {
            return owners;
        };
        let is_one_namespace = examples.all(|other| other.namespace == first.namespace);
        let namespace = first.namespace.as_deref().filter(|_| is_one_namespace);
        owners.dependents = self.whole_selection(&first.kind, namespace).await;
        let possible = self.possible_owners();
        let mut world = self.observer.edit();
        owners.versions = possible
            .iter()
            .map(|&s| (s, world.stores[s].version()))
            .collect();
        if let Some(dependents) = owners.dependents {
            for family in owners.families.values_mut() {
                let key = family.owner.lasting_key();
                family.ready_before = world.stores[dependents].ready_under(&key);
            }
        } else {
            let families = owners.families.values_mut();
            families.for_each(|family| family.ready_before = 1);
        }
        owners
    }

    /// To be called once the changes have been answered. `relabelled` targets may leave their owners.
    pub async fn doubt(&self, owners: &Owners, relabelled: bool) {
        if owners.families.is_empty() {
            return;
        }
        let possible = self.possible_owners();
        let lineages = owners.families.values().map(async |family| {
            if let Some(dependents) = owners.dependents.filter(|_| relabelled) {
                self.expect_releases(family, dependents).await;
            }
            (family, self.lineage(family, &possible).await)
        });
        let lineages: Vec<_> = stream::iter(lineages)
            .buffered(LOOKUPS_AT_ONCE)
            .collect()
            .await;
        self.raise_doubts(owners, lineages);
    }

    /// For a step that is stopped, and has no time to ask who the owners' owners are.
    pub fn doubt_nearest(&self, owners: &Owners) {
        let families = owners.families.values();
        let lineages: Vec<_> = families
            .map(|family| (family, family.owner.keys().collect()))
            .collect();
        if !lineages.is_empty() {
            self.raise_doubts(owners, lineages);
        }
    }

    fn raise_doubts(&self, owners: &Owners, lineages: Vec<(&Family, Vec<OwnerKey>)>) {
        let possible = self.possible_owners();
        let mut world = self.observer.edit();
        let watched = watched_by_key(
            &world,
            &possible,
            lineages.iter().flat_map(|(_, keys)| keys),
        );
        for (family, lineage) in lineages {
            for (depth, key) in lineage.iter().enumerate() {
                for &(selection, owner, counts_pods) in watched.get(key).into_iter().flatten() {
                    let has_pods =
                        depth < family.owner.keys().count() && is_pod(&family.example.kind);
                    let (key, proof) = if counts_pods && has_pods && owners.dependents.is_some() {
                        (key.clone(), Proof::PodCount)
                    } else {
                        let version = owners.versions.get(&selection).copied().unwrap_or(0);
                        let ready = family.ready_before;
                        (
                            family.owner.lasting_key(),
                            Proof::Reaction { version, ready },
                        )
                    };
                    world.raise(Doubt {
                        selection,
                        owner,
                        dependents: owners.dependents,
                        key,
                        proof,
                    });
                }
            }
        }
    }

    /// After a program or a request that may have evicted any pod, holds each workload to its pods.
    pub async fn doubt_workloads(&self) -> Result<(), Stop> {
        let pods = self.context.plan.pods;
        let doubts: Vec<_> = {
            let (possible, world) = (self.possible_owners(), self.observer.world());
            let query = world.stores[pods].query.as_ref();
            let query = query.filter(|query| is_pod(&query.kind));
            let has_pods_there = |object: &&Object| {
                object.ready_pods > Some(0)
                    && query.is_some_and(|query| query.covers(object.namespace.as_deref()))
            };
            let doubts_of = |selection: usize| {
                let store = &world.stores[selection];
                let workloads = store.objects().filter(has_pods_there);
                workloads.map(move |workload| Doubt {
                    selection,
                    owner: workload.uid,
                    dependents: Some(pods),
                    key: key_of(store, workload),
                    proof: Proof::PodCount,
                })
            };
            possible.into_iter().flat_map(doubts_of).collect()
        };
        if !doubts.is_empty() {
            self.observer.catch_up(&[pods]).await?;
            let mut world = self.observer.edit();
            doubts.into_iter().for_each(|doubt| world.raise(doubt));
        }
        Ok(())
    }

    /// The selections that the scenario reads, but for those of pods and nodes.
    fn possible_owners(&self) -> Vec<usize> {
        let world = self.observer.world();
        let may_own = |store: &Store| {
            let mut kinds = store.query.iter().map(|query| &query.kind);
            kinds.any(|kind| !kind.group.is_empty() || kind.kind == "ReplicationController")
        };
        let selections = self.context.plan.selections.iter().zip(&world.stores);
        let places = selections.enumerate();
        let possible = places.filter(|(_, (selection, store))| selection.used && may_own(store));
        possible.map(|(index, _)| index).collect()
    }

    /// The target's UID and its owner, from a watch if one has it.
    async fn owner_of(&self, target: &Ref) -> Option<(Uid, Arc<Owner>)> {
        let owner = |object: &Object| Some((object.uid, object.owner.clone()?));
        let is_named = |object: &&Object| {
            *object.name == target.name
                && object.namespace.as_deref() == target.namespace.as_deref()
        };
        let watched = {
            let world = self.observer.world();
            let mut stores = world
                .stores
                .iter()
                .filter(|store| store.is_of(&target.kind));
            let found = stores.find_map(|store| match target.uid {
                Some(_) => store.get(uid_of(target)),
                None => store.objects().find(is_named),
            });
            found.map(owner)
        };
        match watched {
            Some(owner) => owner,
            None => owner(&watch::project(&target.kind, &self.look_up(target).await?)),
        }
    }

    async fn look_up(&self, target: &Ref) -> Option<Json> {
        let query = Query::named(
            target.kind.clone(),
            target.namespace.as_deref(),
            &target.name,
        );
        query.objects(self.client, 1).await?.pop()
    }

    async fn reference(&self, owner: &Owner, dependent: &Ref) -> Option<Ref> {
        let kind = self
            .client
            .resolve_manifest(&owner.api_version, &owner.kind);
        let kind = kind.await.ok()?;
        Some(Ref {
            namespace: dependent.namespace.clone().filter(|_| kind.namespaced),
            name: owner.name.clone(),
            uid: Some(owner.uid.to_string()),
            kind,
        })
    }

    /// The family's owner, its owner, and so on, as far as a watched kind may be among them.
    async fn lineage(&self, family: &Family, possible: &[usize]) -> Vec<OwnerKey> {
        let mut keys: Vec<_> = family.owner.keys().collect();
        let may_be_higher = |&selection: &usize| {
            let world = self.observer.world();
            let mut kinds = world.stores[selection]
                .query
                .iter()
                .map(|query| &query.kind);
            kinds.any(|kind| !is_built_in(&kind.group) || kind.kind == "CronJob")
        };
        let mut owner = family.owner.clone();
        while keys.len() < MAX_GENERATIONS
            && possible.iter().any(may_be_higher)
            && let Some(target) = self.reference(&owner, &family.example).await
            && let Some((_, higher)) = self.owner_of(&target).await
        {
            keys.push(OwnerKey::Uid(higher.uid));
            owner = higher;
        }
        keys
    }

    /// A controller lets go of the pods that its selector no longer matches, but not at once.
    async fn expect_releases(&self, family: &Family, dependents: usize) -> Option<()> {
        let Family { owner, example, .. } = family;
        let owner = self.look_up(&self.reference(owner, example).await?).await?;
        let query = Query {
            labels: Some(watch::selector_of(&owner)?),
            ..Query::all(example.kind.clone(), example.namespace.as_deref())
        };
        let kept = query.metadata(self.client, 0).await?;
        let kept: HashSet<_> = kept
            .iter()
            .filter_map(|kept| kept["uid"].as_str())
            .map(Uid::parse)
            .collect();
        let mut world = self.observer.edit();
        for uid in family.members.iter().filter(|uid| !kept.contains(uid)) {
            world.stores[dependents].expect(Expectation::Released(*uid));
        }
        Some(())
    }

    /// A selection of every object of this kind there. If the scenario has none, one is added.
    async fn whole_selection(&self, kind: &Kind, namespace: Option<&str>) -> Option<usize> {
        let is_whole = |store: &Store| {
            let mut query = store.query.iter();
            query.any(|query| query.is_of(kind) && query.covers(namespace))
        };
        let watched = self.observer.world().stores.iter().position(is_whole);
        if let Some(index) = watched {
            timeout(FIRST_LIST, self.observer.see_writes(&[index]))
                .await
                .ok()?
                .ok()?;
            return Some(index);
        }
        let selection = Selection {
            name: kind.plural.clone(),
            span: None,
            filter: Filter {
                kind: kind.resource(),
                namespace: namespace.map(str::to_owned),
                ..Filter::default()
            },
            fields: IndexMap::new(),
            used: false,
            recorded: false,
        };
        let kind = preflight::watchable(&selection, self.client).await?;
        let mut store = Store::new(&selection.name);
        store.optional = true;
        let index = self.observer.world().stores.len();
        self.observer.edit().stores.push(store);
        let listed = self.observer.watch(index, Query::all(kind, namespace));
        timeout(FIRST_LIST, listed)
            .await
            .ok()?
            .ok()
            .and(Some(index))
    }
}

/// The watched objects that dependents know by these keys: each one's selection, its UID, and whether
/// its status counts pods.
fn watched_by_key<'k>(
    world: &World,
    selections: &[usize],
    keys: impl Iterator<Item = &'k OwnerKey>,
) -> HashMap<OwnerKey, Vec<(usize, Uid, bool)>> {
    let mut watched: HashMap<_, Vec<_>> = keys.map(|key| (key.clone(), vec![])).collect();
    let has_names = watched.keys().any(|key| !matches!(key, OwnerKey::Uid(_)));
    for &selection in selections {
        let store = &world.stores[selection];
        let entry = |object: &Object| (selection, object.uid, object.ready_pods.is_some());
        for (key, found) in &mut watched {
            if let OwnerKey::Uid(uid) = key {
                found.extend(store.get(*uid).map(entry));
            }
        }
        // Only a Deployment is known by its name.
        if has_names && holds_deployments(store) {
            for object in store.objects() {
                watched
                    .entry(key_of(store, object))
                    .and_modify(|found| found.push(entry(object)));
            }
        }
    }
    watched
}

fn holds_deployments(store: &Store) -> bool {
    (store.query.as_ref()).is_some_and(|query| query.kind.resource() == "deployments.apps")
}

/// The key that an object's pods count under.
fn key_of(store: &Store, object: &Object) -> OwnerKey {
    match object.namespace.as_deref() {
        Some(namespace) if holds_deployments(store) => {
            OwnerKey::deployment(namespace, &object.name)
        }
        _ => OwnerKey::Uid(object.uid),
    }
}
