//! Deleting, after making sure that it is allowed.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{
    Client, Error, Gate, Ownership, Ref, Session,
    retry::{Call, Pace},
};

/// Requests at once where no rate was asked for.
pub(super) const CONCURRENCY: usize = 32;

/// What happens to the objects that a deleted one owns.
#[derive(Clone, Copy, serde::Serialize)]
pub(super) enum Propagation {
    /// They go afterwards.
    Background,
    /// They go first.
    Foreground,
}

impl Session {
    /// Refuses all if it must refuse one. Otherwise returns those that exist, with their UIDs.
    pub async fn authorize_delete(
        &self,
        mut targets: Vec<Ref>,
        foreign: bool,
    ) -> Result<Vec<Ref>, Error> {
        targets.iter().try_for_each(refuse_protected)?;
        let lease = self.lease();
        targets.retain(|target| target.kind != lease.kind || target.path() != lease.path());
        // A namespace that was ours a while ago may be another's now.
        let ownership = Ownership::new(&self.options.id);
        let checks = targets
            .into_iter()
            .map(|target| self.authorize(&ownership, target, foreign));
        let allowed: Vec<_> = stream::iter(checks)
            .buffered(CONCURRENCY)
            .try_collect()
            .await?;
        Ok(allowed.into_iter().flatten().collect())
    }

    async fn authorize(
        &self,
        ownership: &Ownership,
        target: Ref,
        foreign: bool,
    ) -> Result<Option<Ref>, Error> {
        if let (Some(_), Some(namespace)) = (&target.uid, &target.namespace)
            && self.in_private_namespace(&target).await?
            && ownership.owns_namespace(&self.client, namespace).await?
        {
            return Ok(Some(target));
        }
        let Some(metadata) = self.read_metadata(&target).await? else {
            return Ok(None);
        };
        let houses_the_run = target.kind.is_namespace() && target.name == self.options.namespace;
        let allowed = (foreign && !houses_the_run)
            || ownership.is_own(&self.client, &target.kind, &metadata).await?
            // Its owner may be gone already, and have been ours.
            || (metadata["ownerReferences"].is_array() && self.ownership.is_own(&self.client, &target.kind, &metadata).await?);
        if !allowed {
            let why = if houses_the_run {
                "this run was only given it"
            } else {
                "this run did not create it; `foreign: true` allows deleting it"
            };
            return Err(Error::refused("delete", &target, why));
        }
        if target.kind.is_definition()
            && !foreign
            && let Some(why) = self
                .client
                .harm_of_deleting(&target, Some(ownership))
                .await?
        {
            let object = target.to_string();
            return Err(Error::DefinitionInUse { object, why });
        }
        Ok(Some(Ref::of(&target.kind, &metadata)))
    }

    /// Deletes what `authorize_delete` returned. Returns once the server has accepted it.
    pub async fn delete(&self, target: &Ref, gate: &dyn Gate) -> Result<(), Error> {
        self.client
            .delete(target, Propagation::Background, gate)
            .await?;
        self.deleted(target);
        Ok(())
    }

    /// Deletes a pod that its owner will replace, whoever's it is, with its own grace period or this one.
    pub async fn delete_pod(&self, pod: &Ref, grace_seconds: Option<u32>) -> Result<(), Error> {
        let options = json!({"gracePeriodSeconds": grace_seconds});
        self.client.delete_with(pod, options, &()).await
    }
}

impl Client {
    /// Deletes exactly that object, never a later one of its name. One that is gone is no error.
    pub(super) async fn delete(
        &self,
        target: &Ref,
        propagation: Propagation,
        pace: &(impl Pace + ?Sized),
    ) -> Result<(), Error> {
        let options = json!({"propagationPolicy": propagation});
        self.delete_with(target, options, pace).await
    }

    async fn delete_with(
        &self,
        target: &Ref,
        mut options: serde_json::Value,
        pace: &(impl Pace + ?Sized),
    ) -> Result<(), Error> {
        refuse_protected(target)?;
        let Some(uid) = &target.uid else {
            return Err(Error::refused("delete", target, "its UID is not known"));
        };
        options["preconditions"] = json!({"uid": uid});
        match self
            .fetch(&Call::delete(target.path(), &options), pace)
            .await
        {
            Err(error) if error.status() == Some(404) => Ok(()),
            Err(error) if error.status() == Some(409) => {
                let metadata = self.metadata(&target.path()).await?;
                let stays =
                    metadata.is_some_and(|m| target.is(&m) && m["deletionTimestamp"].is_null());
                if stays { Err(error) } else { Ok(()) }
            }
            other => other.map(drop),
        }
    }
}

/// A namespace that belongs to Kubernetes itself.
pub(super) fn is_protected(target: &Ref) -> bool {
    target.kind.is_namespace() && (target.name == "default" || target.name.starts_with("kube-"))
}

fn refuse_protected(target: &Ref) -> Result<(), Error> {
    if is_protected(target) {
        return Err(Error::refused(
            "delete",
            target,
            "it belongs to Kubernetes itself",
        ));
    }
    Ok(())
}
