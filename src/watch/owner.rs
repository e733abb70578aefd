//! Who an object belongs to.

use std::sync::Arc;

use super::Uid;
use super::json::Members;

/// An object's controller, or else the first of its owners.
#[derive(Debug)]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: Uid,
    /// Set if the owner is a Deployment's ReplicaSet.
    pub deployment: Option<OwnerKey>,
}

/// What dependents are counted under.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKey {
    Uid(Uid),
    /// A pod tells its Deployment's namespace and name, but not its UID.
    Deployment(Arc<str>),
}

impl OwnerKey {
    pub fn deployment(namespace: &str, name: &str) -> OwnerKey {
        OwnerKey::Deployment(format!("{namespace}/{name}").into())
    }
}

impl Owner {
    pub(super) fn read(metadata: Members) -> Option<Owner> {
        let references = || metadata.get("ownerReferences").items();
        let controller = references().find(|owner| owner.get("controller").0 == b"true");
        let reference = controller.or_else(|| references().next())?;
        let text = |key| reference.get(key).text().into_owned();
        let (kind, name) = (text("kind"), text("name"));
        // A Deployment names each ReplicaSet after itself and this label.
        let hash = metadata.get("labels").get("pod-template-hash").text();
        let deployment = name
            .strip_suffix(&format!("-{hash}"))
            .filter(|_| kind == "ReplicaSet")
            .map(|name| OwnerKey::deployment(&metadata.get("namespace").text(), name));
        Some(Owner {
            api_version: text("apiVersion"),
            uid: Uid::parse(&text("uid")),
            kind,
            name,
            deployment,
        })
    }

    /// Every key that its dependents count under.
    pub fn keys(&self) -> impl Iterator<Item = OwnerKey> {
        [OwnerKey::Uid(self.uid)]
            .into_iter()
            .chain(self.deployment.clone())
    }

    /// The key that a dependent's replacement will count under, even after a rollout.
    pub fn lasting_key(&self) -> OwnerKey {
        self.deployment.clone().unwrap_or(OwnerKey::Uid(self.uid))
    }
}
