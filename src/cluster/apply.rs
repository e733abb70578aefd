//! Creating an object, or updating one that exists.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep};

use super::{
    Error, Gate, Kind, Ownership, Prepared, Ref, Session, Written,
    delete::is_protected,
    discovery::items,
    patch::Edit,
    retry::{Attempts, Call, JSON_PATCH},
    session::Answer,
    shared::keep_due,
};

const MANAGER: &str = "perfdsl";
pub(super) const WRITE_OPTIONS: &str = "?fieldManager=perfdsl&fieldValidation=Strict";
pub(super) const APPLY_PATCH: &str = "application/apply-patch+yaml";
/// How long the cluster may take to finish with a namespace, a definition or a deletion.
const SETTLE: Duration = Duration::from_secs(120);
/// How often an object may change under our hands before we give up.
pub(super) const ROUNDS: u32 = 20;

/// The little of a reply that most creates need. Building all of it costs as much as sending.
#[derive(Serialize, Deserialize)]
struct Identified {
    metadata: Identity,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: Json,
    namespace: Json,
    uid: Json,
    resource_version: Json,
    labels: Json,
}

impl Session {
    /// Creates the object, or updates it if it is ours or `foreign` allows it. Returns once a
    /// namespace takes pods, or a definition's kind is served.
    pub async fn apply(
        &self,
        prepared: Prepared,
        foreign: bool,
        gate: &dyn Gate,
    ) -> Result<Written, Error> {
        let written = self.write(prepared, foreign, gate).await?;
        if written.target.kind.is_namespace() {
            self.await_service_account(&written.target.name).await?;
        } else if written.target.kind.is_definition() {
            self.await_established(&written).await?;
        }
        Ok(written)
    }

    pub(super) async fn write(
        &self,
        mut prepared: Prepared,
        foreign: bool,
        gate: &dyn Gate,
    ) -> Result<Written, Error> {
        let target = prepared.target.clone();
        self.ownership.mark(&target, &mut prepared.body["metadata"]);
        for round in 0..ROUNDS {
            if round > 0 {
                gate.pass().await;
            }
            let mut attempts = Attempts::default();
            let refusal = match self.create(&prepared, &mut attempts, gate).await {
                Ok(object) => return Ok(self.created(&target, object)),
                Err(error) => error,
            };
            // Quotas and allocated ports refuse a second create before its name is looked at.
            let exists = refusal.has_reason("AlreadyExists");
            if !exists && !matches!(refusal.status(), Some(403 | 422)) && !is_protected(&target) {
                return Err(refusal);
            }
            let existing = match self.client.object(&target.path()).await {
                Ok(Some(existing)) => existing,
                Ok(None) if exists => continue,
                Err(error) if exists => return Err(error),
                _ => return Err(refusal),
            };
            let updated = self.update(&prepared, &existing, foreign, gate).await?;
            match updated {
                // The reply to an earlier attempt was lost.
                Some(object)
                    if attempts.uncertain
                        && self.ownership.created(&target.kind, &object["metadata"]) =>
                {
                    return Ok(self.created(&target, object));
                }
                Some(object) => return Ok(Written::new(&target.kind, object, false)),
                None => {}
            }
        }
        Err(restless(&target))
    }

    async fn create(
        &self,
        prepared: &Prepared,
        attempts: &mut Attempts,
        gate: &dyn Gate,
    ) -> Result<Json, Error> {
        if is_protected(&prepared.target) {
            return Err(Error::refused(
                "create",
                &prepared.target,
                "such a namespace is never deleted, so it could not be cleaned up",
            ));
        }
        let scope = self.begin_create(&prepared.target).await?;
        let call = Call::create(prepared.collection() + WRITE_OPTIONS, &prepared.body);
        let reply = self.client.persist(&call, attempts, gate).await;
        match &reply {
            Ok(_) => self.end_create(&scope, Answer::Created),
            Err(_) if attempts.uncertain => {}
            Err(_) => self.end_create(&scope, Answer::Refused),
        }
        match prepared.identity_suffices && !prepared.target.kind.is_definition() {
            true => Ok(json!(call.parse::<Identified>(&reply?)?)),
            false => call.parse(&reply?),
        }
    }

    fn created(&self, target: &Ref, object: Json) -> Written {
        if target.kind.is_namespace() {
            self.ownership.claim_namespace(&target.name);
        }
        Written::new(&target.kind, object, true)
    }

    /// `None` means that the object went away, and is to be created after all.
    async fn update(
        &self,
        prepared: &Prepared,
        existing: &Json,
        foreign: bool,
        gate: &dyn Gate,
    ) -> Result<Option<Json>, Error> {
        let (kind, metadata) = (&prepared.target.kind, &existing["metadata"]);
        let target = Ref::of(kind, metadata);
        let own = Ownership::new(&self.options.id)
            .is_own(&self.client, kind, metadata)
            .await?;
        if !own && !foreign {
            let why =
                "it exists and this run did not create it; `foreign: true` allows changing it";
            return Err(Error::refused("apply", &target, why));
        }
        if metadata["deletionTimestamp"].is_string() {
            let gone = async || Ok(self.read(&target).await?.is_none());
            poll(&target, "is still being deleted", gone).await?;
            return Ok(None);
        }
        let with_nulls = prepared.with_nulls.as_ref().filter(|_| !own);
        let mut body = with_nulls.unwrap_or(&prepared.body).clone();
        if !self.ownership.created(kind, metadata) {
            Ownership::unmark(&mut body["metadata"]);
        }
        keep_due(metadata, &mut body["metadata"]);
        gate.pass().await;
        if !own {
            return self
                .edit_with_care(&target, &Edit::new(APPLY_PATCH, body), true, gate)
                .await;
        }
        self.adopt_created_fields(&target, existing.clone(), gate)
            .await?;
        // With a UID, an apply cannot create the object anew, nor change a successor.
        body["metadata"]["uid"] = metadata["uid"].clone();
        let path = format!("{}{WRITE_OPTIONS}&force=true", target.path());
        let reply = self
            .client
            .call(&Call::patch(path, APPLY_PATCH, &body), gate)
            .await;
        self.unless_gone(&target, reply).await
    }

    /// An apply removes only the fields that an earlier apply set, so the create is made to count as one.
    async fn adopt_created_fields(
        &self,
        target: &Ref,
        mut object: Json,
        gate: &dyn Gate,
    ) -> Result<(), Error> {
        for _ in 0..ROUNDS {
            let managers = || items(&object["metadata"]["managedFields"]);
            let ours = |entry: &Json, operation: &str| {
                entry["manager"] == MANAGER && entry["operation"] == operation
            };
            let index = managers().position(|entry| ours(entry, "Update"));
            let Some(index) = index.filter(|_| !managers().any(|entry| ours(entry, "Apply")))
            else {
                return Ok(());
            };
            let entry = format!("/metadata/managedFields/{index}");
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": target.uid},
                {"op": "test", "path": format!("{entry}/manager"), "value": MANAGER},
                {"op": "replace", "path": format!("{entry}/operation"), "value": "Apply"},
            ]);
            let reply = self
                .client
                .fetch(&Call::patch(target.path(), JSON_PATCH, &patch), gate)
                .await;
            gate.pass().await;
            match reply {
                Err(error) if matches!(error.status(), Some(404 | 422)) => {
                    object = self.read(target).await?.unwrap_or_default();
                }
                other => return other.map(drop),
            }
        }
        Err(restless(target))
    }

    pub(super) async fn await_service_account(&self, namespace: &str) -> Result<(), Error> {
        let kind = Kind::core("ServiceAccount", "serviceaccounts", true);
        let account = Ref::of(&kind, &json!({"namespace": namespace, "name": "default"}));
        let exists = async || match self.client.metadata(&account.path()).await {
            Err(error) if error.status() == Some(403) => Ok(true),
            other => Ok(other?.is_some()),
        };
        poll(
            &account,
            "has not been made by the controller manager",
            exists,
        )
        .await
    }

    async fn await_established(
        &self,
        Written { target, object, .. }: &Written,
    ) -> Result<(), Error> {
        let established = async || {
            let definition = self.read(target).await?.unwrap_or_default();
            let conditions = || items(&definition["status"]["conditions"]);
            if let Some(clash) =
                conditions().find(|c| c["type"] == "NamesAccepted" && c["status"] == "False")
            {
                return Err(Error::object(
                    target,
                    format!("is not accepted: {}", clash["message"]),
                ));
            }
            Ok(conditions().any(|c| c["type"] == "Established" && c["status"] == "True"))
        };
        poll(target, "is not established", established).await?;
        let spec = &object["spec"];
        let served = async || {
            let catalog = self.client.discover().await?;
            let kinds = || catalog.iter().map(|resource| &resource.kind);
            let mut versions = items(&spec["versions"]).filter(|version| version["served"] == true);
            Ok(versions.all(|version| {
                kinds().any(|k| {
                    spec["group"] == k.group
                        && spec["names"]["plural"] == k.plural
                        && version["name"] == k.version
                })
            }))
        };
        poll(target, "is missing from discovery", served).await
    }
}

/// Asks until `done`, often at first, as most of these waits last a few milliseconds.
async fn poll(
    target: &Ref,
    problem: &str,
    done: impl AsyncFn() -> Result<bool, Error>,
) -> Result<(), Error> {
    let start = Instant::now();
    while !done().await? {
        if start.elapsed() > SETTLE {
            return Err(Error::object(target, format!("{problem} after {SETTLE:?}")));
        }
        sleep((start.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(500)))
            .await;
    }
    Ok(())
}

pub(super) fn restless(target: &Ref) -> Error {
    Error::object(
        target,
        format!("was changed by someone else during each of {ROUNDS} attempts"),
    )
}
