//! Scaling and patching, with a record of what they change on others' objects.

use std::sync::{Arc, Weak};

use serde_json::{Value as Json, json};
use tokio::sync::OwnedMutexGuard;

use super::{
    Error, Gate, Patch, PatchOptions, Ref, Session, Written,
    apply::{APPLY_PATCH, ROUNDS, restless},
    client::lock,
    ignored::Patched,
    journal::{Entry, FieldDiff},
    patch::Edit,
    retry::{Attempts, Call, MERGE_PATCH},
    session::version_of,
    undo::{difference, undo, writable},
};

/// A change through any other, such as a debug container or an approval, cannot be put back.
const REVERSIBLE_SUBRESOURCES: [&str; 2] = ["status", "resize"];

impl Session {
    /// Sets the replicas through the `scale` subresource.
    pub async fn scale(
        &self,
        target: &Ref,
        replicas: u32,
        gate: &dyn Gate,
    ) -> Result<Written, Error> {
        let absent = || Error::object(target, "does not exist");
        let mut target = target.clone();
        let mut foreign = None;
        if !self.in_private_namespace(&target).await? {
            let metadata = self.read_metadata(&target).await?.ok_or_else(absent)?;
            let is_own = self
                .ownership
                .is_own(&self.client, &target.kind, &metadata)
                .await?;
            target = Ref::of(&target.kind, &metadata);
            foreign = (!is_own).then_some(metadata);
        }
        let reply = match foreign {
            Some(metadata) => self.scale_foreign(&target, metadata, replicas, gate).await,
            None => {
                let edit = Edit::new(MERGE_PATCH, json!({"spec": {"replicas": replicas}}));
                let edit = edit.only_if("uid", &json!(target.uid));
                let call = edit.of_scale().call(&target, &self.options.id, "");
                self.client.call(&call, gate).await
            }
        };
        // Read after the write, so that it adds nothing to the time that the step measures.
        let object = self.read(&target).await?.ok_or_else(absent)?;
        match reply {
            Err(error) if error.status() == Some(404) => Err(Error::object(
                &target,
                "cannot be scaled: its kind has no `scale` subresource",
            )),
            reply => Ok(Written {
                version: version_of(&reply?),
                ..Written::new(&target.kind, object, false)
            }),
        }
    }

    /// `metadata` is the object's, as read a moment ago.
    async fn scale_foreign(
        &self,
        target: &Ref,
        mut metadata: Json,
        replicas: u32,
        gate: &dyn Gate,
    ) -> Result<Json, Error> {
        let _turn = self.turn_to_edit(target).await;
        let path = target.path() + "/scale";
        let scale = self.client.call(&Call::get(&path), &()).await?;
        // The managers must be no older than the value that is noted as the original.
        if scale["metadata"]["resourceVersion"] != metadata["resourceVersion"] {
            metadata = self.read_metadata(target).await?.unwrap_or_default();
        }
        self.check_scale_is_free(target, &metadata).await?;
        let change = FieldDiff {
            target: target.clone(),
            scale: true,
            subresource: None,
            before: replicas_of(&scale),
            after: json!({"spec": {"replicas": replicas}}),
        };
        // A `Scale` leaves out a zero, so only an apply makes the run the manager of one.
        // The server fails on an apply to a custom resource's `scale`.
        let is_to_zero = replicas == 0 && change.before != change.after;
        let edit = match is_to_zero && target.kind.group == "apps" {
            true => Edit::new(
                APPLY_PATCH,
                json!({
                    "apiVersion": scale["apiVersion"],
                    "kind": "Scale",
                    "metadata": {"name": target.name},
                    "spec": {"replicas": 0},
                }),
            ),
            false => Edit::new(MERGE_PATCH, change.after.clone()),
        };
        let edit = edit.only_if("uid", &json!(target.uid)).of_scale();
        let call = edit.call(target, &self.options.id, "");
        self.send_recorded(change, &call, gate).await
    }

    /// Patches an object. `None` means that it is gone.
    pub async fn patch(
        &self,
        target: &Ref,
        patch: &Patch,
        options: &PatchOptions,
        gate: &dyn Gate,
    ) -> Result<Option<Written>, Error> {
        let edit = Edit::of(patch, options, target);
        let mut target = target.clone();
        let (mut foreign, mut marked) = (false, false);
        // Without a UID, an apply would create the object if it is missing.
        let may_create = matches!(patch, Patch::ServerSide(_)) && target.uid.is_none();
        if may_create || !self.in_private_namespace(&target).await? {
            let Some(metadata) = self.read_metadata(&target).await? else {
                return Ok(None);
            };
            foreign = !self
                .ownership
                .is_own(&self.client, &target.kind, &metadata)
                .await?;
            marked = self.ownership.created(&target.kind, &metadata);
            target = Ref::of(&target.kind, &metadata);
        }
        let subresource = options.subresource.as_deref();
        if let Some(name) =
            subresource.filter(|name| foreign && !REVERSIBLE_SUBRESOURCES.contains(name))
        {
            let why =
                format!("is not the run's own, and a change to its `{name}` could not be put back");
            return Err(Error::object(&target, why));
        }
        let object = match foreign || !edit.is_repeatable() {
            true => self.edit_with_care(&target, &edit, foreign, gate).await,
            false => self.edit(&target, &edit, gate).await,
        };
        let mut object = object.map_err(|error| match subresource {
            Some(name) if matches!(error.status(), Some(404 | 405)) => {
                Error::object(&target, format!("has no `{name}` subresource to patch"))
            }
            _ => error,
        })?;
        // A patch that replaces all labels or annotations would hide the object from cleanup.
        if marked
            && object
                .as_ref()
                .is_some_and(|o| !self.ownership.created(&target.kind, &o["metadata"]))
        {
            let mut marks = json!({"metadata": {}});
            self.ownership.mark(&target, &mut marks["metadata"]);
            gate.pass().await;
            object = self
                .edit(&target, &Edit::new(MERGE_PATCH, marks), gate)
                .await?;
        }
        if let Some(object) = &object {
            let patched = Patched {
                kind: &target.kind,
                has_status_subresource: self.client.has_status_subresource(&target.kind).await?,
                subresource,
                object,
            };
            patched.check(patch).map_err(|what| Error::Ignored {
                object: target.to_string(),
                what: what.to_string(),
            })?;
        }
        Ok(object.map(|object| Written::new(&target.kind, object, false)))
    }

    async fn edit(
        &self,
        target: &Ref,
        edit: &Edit,
        gate: &dyn Gate,
    ) -> Result<Option<Json>, Error> {
        let edit = edit.only_if("uid", &json!(target.uid));
        let call = edit.call(target, &self.options.id, "");
        self.unless_gone(target, self.client.call(&call, gate).await)
            .await
    }

    /// Learns from a dry run what the patch will change. That goes into the journal if the object
    /// is another's, and shows after a lost reply whether the patch was carried out.
    pub(super) async fn edit_with_care(
        &self,
        target: &Ref,
        edit: &Edit,
        foreign: bool,
        gate: &dyn Gate,
    ) -> Result<Option<Json>, Error> {
        let _turn = self.turn_to_edit(target).await;
        let subresource = edit.options.subresource.as_deref();
        let writable = |object: &Json| writable(object, subresource);
        for _ in 0..ROUNDS {
            let Some(current) = self.read(target).await? else {
                return Ok(None);
            };
            let mut pinned = edit.only_if("uid", &current["metadata"]["uid"]);
            let preview = pinned
                .call(target, &self.options.id, "&dryRun=All")
                .counted_as("dry-run");
            let Some(preview) = self
                .unless_gone(target, self.client.call(&preview, gate).await)
                .await?
            else {
                return Ok(None);
            };
            if foreign {
                self.check_patch_is_free(target, &current, &preview).await?;
            }
            gate.pass().await;
            // A change by someone else between the two would pass for ours, unless it is of another part.
            if version_of(&preview) != version_of(&current)
                && self.read(target).await?.as_ref().map(writable) != Some(writable(&current))
            {
                continue;
            }
            if !edit.is_repeatable() {
                pinned = pinned.only_if("resourceVersion", &preview["metadata"]["resourceVersion"]);
            }
            let (before, after) = difference(&writable(&current), &writable(&preview));
            let change = FieldDiff {
                target: Ref::of(&target.kind, &current["metadata"]),
                scale: false,
                subresource: subresource.map(str::to_owned),
                before,
                after,
            };
            let call = pinned.call(target, &self.options.id, "");
            let reply = if foreign {
                self.send_recorded(change.clone(), &call, gate).await
            } else {
                self.client.call(&call, gate).await
            };
            if edit.is_repeatable()
                || !reply
                    .as_ref()
                    .is_err_and(|error| matches!(error.status(), Some(409 | 422)))
            {
                return self.unless_gone(target, reply).await;
            }
            if let Some(now) = self
                .read(target)
                .await?
                .filter(|now| took_effect(&change, now))
            {
                return Ok(Some(now));
            }
            gate.pass().await;
        }
        Err(restless(target))
    }

    async fn send_recorded(
        &self,
        change: FieldDiff,
        call: &Call<'_>,
        gate: &dyn Gate,
    ) -> Result<Json, Error> {
        let uid = change.target.uid.clone().unwrap_or_default();
        lock(&self.journal).intend(Entry::Changing(change.into()))?;
        let mut attempts = Attempts::default();
        let reply = self.client.persist(call, &mut attempts, gate).await;
        if reply.is_ok() || !attempts.uncertain {
            let applied = reply.is_ok();
            lock(&self.journal).note(Entry::Settled { uid, applied });
        }
        call.parse(&reply?)
    }

    async fn turn_to_edit(&self, target: &Ref) -> OwnedMutexGuard<()> {
        let turn = {
            let mut editing = lock(&self.editing);
            editing.retain(|_, turn| turn.strong_count() > 0);
            let turn = editing
                .get(&target.path())
                .and_then(Weak::upgrade)
                .unwrap_or_default();
            editing.insert(target.path(), Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    /// The object, unless it is gone or another has taken its name.
    pub(super) async fn read(&self, target: &Ref) -> Result<Option<Json>, Error> {
        let object = self.client.object(&target.path()).await?;
        Ok(object.filter(|object| target.is(&object["metadata"])))
    }

    pub(super) async fn read_metadata(&self, target: &Ref) -> Result<Option<Json>, Error> {
        let metadata = self.client.metadata(&target.path()).await?;
        Ok(metadata.filter(|metadata| target.is(metadata)))
    }

    /// Turns a refusal into `None` if the object's absence explains it.
    pub(super) async fn unless_gone(
        &self,
        target: &Ref,
        reply: Result<Json, Error>,
    ) -> Result<Option<Json>, Error> {
        let refused = reply
            .as_ref()
            .is_err_and(|error| matches!(error.status(), Some(404 | 409 | 422)));
        if refused && self.read_metadata(target).await?.is_none() {
            return Ok(None);
        }
        reply.map(Some)
    }
}

/// The writable part of a `Scale`, which leaves out a zero.
pub(super) fn replicas_of(scale: &Json) -> Json {
    json!({"spec": {"replicas": scale["spec"]["replicas"].as_u64().unwrap_or(0)}})
}

fn took_effect(change: &FieldDiff, object: &Json) -> bool {
    let now = writable(object, change.subresource.as_deref());
    change.before == change.after || undo(&change.before, &change.after, &now) != now
}
