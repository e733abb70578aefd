//! One run's presence in a cluster, from its namespace to its cleanup.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Mutex,
    time::Duration,
};

use serde_json::{Value as Json, json};
use tokio::time::sleep;

use super::{
    Client, Error, Kind, Need, Ownership, Prepared, Ref,
    cleanup::{Cleaned, Departed, PATIENCE, Sweep},
    client::lock,
    journal::{Entry, Header, Journal, Place, Scope},
    lease::{self, Heartbeat},
};

/// Time for the server to finish creates whose replies nobody awaits any more.
pub const STRAGGLERS: Duration = Duration::from_secs(1);

/// What a session must know of its run.
pub struct RunOptions {
    /// Fit for a DNS label.
    pub id: String,
    pub scenario: String,
    pub namespace: String,
    /// The user named the namespace, so it may exist and hold others' objects.
    pub namespace_given: bool,
    /// A file in the run's results folder.
    pub journal: PathBuf,
}

/// The outcome of a write.
#[derive(Debug)]
pub struct Written {
    pub target: Ref,
    /// The resource version that a watch must reach to have seen the write.
    pub version: u64,
    /// The server's reply; after a scale, the scaled object as last read.
    pub object: Json,
    pub created: bool,
}

impl Written {
    pub(super) fn new(kind: &Kind, object: Json, created: bool) -> Self {
        Self {
            target: Ref::of(kind, &object["metadata"]),
            version: version_of(&object),
            object,
            created,
        }
    }
}

pub(super) fn version_of(object: &Json) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version.and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// All of one run's writes.
pub struct Session {
    pub(super) client: Client,
    pub(super) options: RunOptions,
    pub(super) ownership: Ownership,
    pub(super) journal: Mutex<Journal>,
    /// Recorded changes to one object take turns, so that the journal has their true order.
    pub(super) editing: Mutex<HashMap<String, std::sync::Weak<tokio::sync::Mutex<()>>>>,
    /// How long cleanup waits for objects that make no progress.
    pub(super) patience: Duration,
    pub(super) departed: Mutex<Departed>,
    pub(super) creates: Mutex<HashMap<Scope, Creates>>,
    /// Other runs that have changed the same objects, and are known to be over.
    pub(super) ended_runs: Mutex<HashSet<String>>,
    heartbeat: Mutex<Option<Heartbeat>>,
}

/// The creates sent to one scope, less those that were refused.
#[derive(Default)]
pub(super) struct Creates {
    pub done: bool,
    unanswered: u64,
}

/// How a create ended, if it is known.
pub(super) enum Answer {
    Created,
    Refused,
}

impl Session {
    /// Touches nothing. `cleanup` may be called at any time after this.
    pub fn new(client: Client, options: RunOptions) -> Self {
        let header = Header {
            run: options.id.clone(),
            scenario: options.scenario.clone(),
            server: client.server().to_owned(),
            namespace: options.namespace.clone(),
            ..Header::default()
        };
        Self {
            ownership: Ownership::new(&options.id),
            journal: Mutex::new(Journal::new(&options.journal, header)),
            editing: Mutex::default(),
            patience: PATIENCE,
            departed: Mutex::default(),
            creates: Mutex::default(),
            ended_runs: Mutex::default(),
            heartbeat: Mutex::default(),
            client,
            options,
        }
    }

    /// The rights that the session itself depends on, so that it makes nothing it cannot remove.
    pub fn needs(&self) -> Vec<Need> {
        let namespace = ["create", "get", "list", "delete"].map(|verb| Need {
            verb,
            kind: Kind::namespace(),
            namespace: None,
        });
        let namespace = namespace
            .into_iter()
            .filter(|_| !self.options.namespace_given);
        namespace
            .chain(lease::needs(&self.options.namespace))
            .collect()
    }

    /// Makes the run's namespace ready for pods, and starts showing that the run lives.
    pub async fn open(&self) -> Result<(), Error> {
        let name = &self.options.namespace;
        if !(self.options.namespace_given && self.namespace_exists().await?) {
            let manifest =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            match self.write(self.prepare(manifest).await?, false, &()).await {
                // Another run was given the same name, and was quicker.
                Err(Error::Refused { .. })
                    if self.options.namespace_given && self.namespace_exists().await? => {}
                other => drop(other?),
            }
        }
        let manifest = lease::manifest(&lock(&self.journal));
        let lease = self
            .write(self.prepare(manifest).await?, false, &())
            .await?;
        *lock(&self.heartbeat) = Some(Heartbeat::start(&self.client, &lease.target)?);
        // Learnt now, so that no timed step has to ask.
        self.ownership.owns_namespace(&self.client, name).await?;
        self.await_service_account(name).await
    }

    async fn namespace_exists(&self) -> Result<bool, Error> {
        let path = Kind::namespace().path(None, Some(&self.options.namespace));
        match self.client.metadata(&path).await {
            // Someone confined to a namespace may not be able to read it.
            Err(error) if error.status() == Some(403) => Ok(true),
            other => Ok(other?.is_some()),
        }
    }

    /// Tells this run's objects from others'.
    pub fn ownership(&self) -> Ownership {
        self.ownership.clone()
    }

    /// Settles a manifest's kind, namespace and name. Writes nothing.
    pub async fn prepare(&self, manifest: Json) -> Result<Prepared, Error> {
        self.client.await_custom_kind(&manifest).await;
        Prepared::new(&self.client, manifest, &self.options.namespace).await
    }

    /// A sweep of every place that the run has created in, once its last creates have arrived.
    pub(super) async fn sweep(&self) -> Sweep<'_> {
        let (scopes, unanswered) = {
            let creates = lock(&self.creates);
            let used = creates.iter().filter(|(_, c)| c.done || c.unanswered > 0);
            let scopes = used.map(|(scope, _)| scope.clone()).collect();
            (scopes, creates.values().any(|c| c.unanswered > 0))
        };
        if unanswered {
            sleep(STRAGGLERS).await;
        }
        let mut sweep = Sweep::new(&self.client, &self.options.id, scopes, self.patience);
        sweep.departed = lock(&self.departed).clone();
        sweep
    }

    /// Puts back what the run changed and removes what it made.
    pub async fn cleanup(&self) -> Cleaned {
        let sweep = self.sweep().await;
        let cleaned = sweep.run(Some(&self.journal)).await;
        if cleaned.left.is_empty() {
            lock(&self.heartbeat).take();
            lock(&self.journal).remove();
        } else {
            self.keep().await;
        }
        cleaned
    }

    /// Ends the run and leaves its objects for `perfdsl cleanup`.
    pub async fn keep(&self) {
        if lock(&self.heartbeat).take().is_some() {
            lease::release(&self.client, &self.lease()).await;
        }
        lock(&self.journal).close();
    }

    pub(super) fn lease(&self) -> Ref {
        lease::of_run(&self.options.id, &self.options.namespace)
    }

    /// Whether the object is ours by its namespace alone, which seldom takes a request to tell.
    pub(super) async fn in_private_namespace(&self, target: &Ref) -> Result<bool, Error> {
        match target.namespace.as_ref().filter(|_| target.kind.namespaced) {
            // Other runs may have been given the same one.
            Some(name) if self.options.namespace_given && *name == self.options.namespace => {
                Ok(false)
            }
            Some(name) => self.ownership.owns_namespace(&self.client, name).await,
            None => Ok(false),
        }
    }

    /// Records where an object is about to be created.
    pub(super) async fn begin_create(&self, target: &Ref) -> Result<Scope, Error> {
        let place = match &target.namespace {
            None => Place::Cluster,
            Some(name)
                if *name != self.options.namespace && self.in_private_namespace(target).await? =>
            {
                Place::OwnNamespaces
            }
            Some(name) => Place::Namespace(name.clone()),
        };
        let scope = Scope {
            kind: target.kind.clone(),
            place,
        };
        let mut creates = lock(&self.creates);
        if !creates.contains_key(&scope) {
            lock(&self.journal).intend(Entry::Creating(scope.clone()))?;
        }
        creates.entry(scope.clone()).or_default().unanswered += 1;
        Ok(scope)
    }

    pub(super) fn end_create(&self, scope: &Scope, answer: Answer) {
        if let Some(creates) = lock(&self.creates).get_mut(scope) {
            creates.unanswered -= 1;
            creates.done |= matches!(answer, Answer::Created);
        }
    }
}
