//! Runs other than this process's own: finding them, and cleaning up after those that are over.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use futures::{StreamExt, stream};
use indexmap::{IndexMap, IndexSet};
use serde_json::Value as Json;
use tokio::time::sleep;

use super::{
    Cleaned, PATIENCE, Sweep,
    survey::{Listing, removable_kinds},
};
use crate::cluster::{
    Client, Error, Kind, Ownership, RUN_LABEL, Ref,
    client::lock,
    delete::CONCURRENCY,
    journal::{FILE_NAME, Journal, Place, Scope},
    lease::{self, JOURNAL_ANNOTATION, SCENARIO_ANNOTATION},
};

/// How far below a results folder journals are looked for.
const DEPTH: u32 = 4;
/// A run makes its Lease straight after its namespace.
const STARTUP: Duration = Duration::from_secs(1);

/// Whether a run is still going on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    Live,
    Over,
}

/// What a run has left in the cluster and on this machine.
#[derive(Default)]
pub struct Trace {
    pub id: String,
    pub scenario: Option<String>,
    /// When the oldest of its objects was created.
    pub started: Option<String>,
    /// How many objects it created that still exist.
    pub objects: usize,
    scopes: IndexSet<Scope>,
    namespace: Option<String>,
    lease: Option<Ref>,
    journal: Option<Journal>,
}

/// The runs that have objects in this cluster, or a journal about it under `results`.
pub async fn traces(
    client: &Client,
    results: &Path,
    id: Option<&str>,
) -> Result<Vec<Trace>, Error> {
    let mut journals = Vec::new();
    find_journals(results, DEPTH, &mut journals);
    journals.retain(|journal| id.is_none_or(|id| journal.header.run == id));
    let mut namespaces = IndexSet::from([client.default_namespace().to_owned()]);
    namespaces.extend(
        journals
            .iter()
            .map(|journal| journal.header.namespace.clone()),
    );

    let labels = id.map_or(RUN_LABEL.into(), |id| format!("{RUN_LABEL}={id}"));
    let searches = removable_kinds(client).await?.into_iter();
    let searches = searches.map(|kind| search(client, kind, &labels, &namespaces));
    let mut searches = stream::iter(searches).buffered(CONCURRENCY);
    let mut traces = IndexMap::<String, Trace>::new();
    while let Some(sightings) = searches.next().await {
        for sighting in sightings? {
            traces
                .entry(sighting.run.clone())
                .or_default()
                .add(sighting);
        }
    }
    for journal in journals {
        let run = &journal.header.run;
        if traces.contains_key(run) || journal.header.server == client.server() {
            let trace = traces.entry(run.clone()).or_default();
            trace.id.clone_from(run);
            trace.scenario = Some(journal.header.scenario.clone());
            trace.journal.get_or_insert(journal);
        }
    }
    let mut traces: Vec<_> = traces.into_values().collect();
    traces.sort_by(|a, b| a.started.cmp(&b.started));
    Ok(traces)
}

/// An object that a run created.
struct Sighting {
    run: String,
    object: Ref,
    place: Place,
    created: Option<String>,
    scenario: Option<String>,
    journal: Option<PathBuf>,
}

/// Looks everywhere, or only in `namespaces` if the credentials allow no more.
async fn search(
    client: &Client,
    kind: Kind,
    labels: &str,
    namespaces: &IndexSet<String>,
) -> Result<Vec<Sighting>, Error> {
    let look = async |namespace: Option<&str>| {
        let sight = |metadata: &Json| {
            let annotation = |key: &str| metadata["annotations"][key].as_str();
            Some(Sighting {
                run: Ownership::creator(&kind, metadata)?.to_owned(),
                object: Ref::of(&kind, metadata),
                place: namespace.map_or(Place::Cluster, |name| Place::Namespace(name.into())),
                created: metadata["creationTimestamp"].as_str().map(Into::into),
                scenario: annotation(SCENARIO_ANNOTATION).map(Into::into),
                journal: annotation(JOURNAL_ANNOTATION).map(Into::into),
            })
        };
        match Listing::new(&kind, namespace, labels)
            .read(client, sight)
            .await
        {
            Err(error) if matches!(error.status(), Some(400 | 403 | 405)) => Ok(None),
            other => other.map(Some),
        }
    };
    if let Some(everywhere) = look(None).await? {
        return Ok(everywhere);
    }
    let mut sightings = Vec::new();
    for namespace in namespaces.iter().filter(|_| kind.namespaced) {
        sightings.extend(look(Some(namespace)).await?.into_iter().flatten());
    }
    Ok(sightings)
}

fn find_journals(folder: &Path, depth: u32, found: &mut Vec<Journal>) {
    found.extend(journal_at(&folder.join(FILE_NAME)));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find_journals(&entry.path(), depth - 1, found);
        }
    }
}

fn journal_at(path: &Path) -> Option<Journal> {
    if !path.ends_with(FILE_NAME) || !path.is_file() {
        return None;
    }
    Journal::peek(path)
        .inspect_err(|error| tracing::warn!("{error}"))
        .ok()
}

impl Trace {
    fn add(
        &mut self,
        Sighting {
            run,
            object,
            place,
            created,
            scenario,
            journal,
        }: Sighting,
    ) {
        self.objects += 1;
        self.started = self.started.take().into_iter().chain(created).min();
        self.scopes.insert(Scope {
            kind: object.kind.clone(),
            place,
        });
        if object.kind.is_namespace() {
            self.namespace = Some(object.name);
        } else if object.kind == lease::kind() && object.name == lease::name(&run) {
            self.lease = Some(object);
            self.scenario = scenario;
            self.journal = journal
                .and_then(|path| journal_at(&path))
                .filter(|j| j.header.run == run);
        }
        self.id = run;
    }

    /// Whether what the run changed on others' objects is known.
    pub fn has_journal(&self) -> bool {
        self.journal.is_some()
    }

    /// The answer that takes no waiting, which only the run's own machine can give.
    pub fn local_liveness(&self) -> Option<Liveness> {
        let held = self.journal.as_ref()?.is_held()?;
        Some(if held { Liveness::Live } else { Liveness::Over })
    }

    /// Whether the run goes on. From another machine, this takes up to about 20 s.
    pub async fn liveness(&self, client: &Client) -> Result<Liveness, Error> {
        if let Some(known) = self.local_liveness() {
            return Ok(known);
        }
        let mut lease = self.lease.clone();
        if let (None, Some(namespace)) = (&lease, &self.namespace) {
            sleep(STARTUP).await;
            lease = Some(lease::of_run(&self.id, namespace));
        }
        match &lease {
            Some(lease) if lease::is_renewed(client, lease, lease::SILENCE).await? => {
                Ok(Liveness::Live)
            }
            _ => Ok(Liveness::Over),
        }
    }

    /// Cleans up after a run that is over.
    pub async fn clean(mut self, client: &Client) -> Result<Cleaned, Error> {
        if let Some(journal) = &mut self.journal {
            journal.load()?;
            // The search covers these, unless the credentials confine it to some namespaces.
            let unsearched = |scope: &&Scope| matches!(scope.place, Place::Namespace(_));
            self.scopes
                .extend(journal.ledger.scopes.iter().filter(unsearched).cloned());
        }
        let journal = self.journal.map(Mutex::new);
        let cleaned = Sweep::new(client, &self.id, self.scopes, PATIENCE)
            .run(journal.as_ref())
            .await;
        if let Some(journal) = journal.filter(|_| cleaned.left.is_empty()) {
            lock(&journal).remove();
        }
        Ok(cleaned)
    }
}
