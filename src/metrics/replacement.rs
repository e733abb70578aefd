//! Which of a source's pods a restart deletes, and when they are back.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::pods::{holder, holds, is_deleting, is_ready, text};
use super::{Error, Pods};
use crate::cluster::{Client, Ref, is_built_in, items};

/// The built-in kinds that replace a deleted pod. A Job would count it as a failure.
pub const POD_KEEPERS: [&str; 4] = [
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "ReplicationController",
];

/// The pods to delete, and how things stood before.
pub struct Replacement<'a> {
    target: &'a Pods,
    client: &'a Client,
    pub doomed: Vec<Ref>,
    /// The UIDs of all the pods that matched.
    earlier: HashSet<String>,
    holder: Option<String>,
}

impl Pods {
    /// The lease's holder, or with `all` every pod, or else the only one.
    pub async fn replacement<'a>(&'a self, client: &'a Client) -> Result<Replacement<'a>, Error> {
        let (pods, holder) = (self.matching(client).await?, self.holder(client).await?);
        let chosen = lasting(&pods, holder.as_deref());
        match (chosen.len(), &holder) {
            (0, None) => return Err(Error::Absent(format!("no pod serves {self}"))),
            (0, Some(holder)) => {
                let why = format!("the lease is held by `{holder}`, which is no running pod of it");
                return Err(Error::Absent(why));
            }
            (count @ 2.., _) if !self.all => {
                return Err(Error::Target(format!(
                    "{count} pods match; set `all: true` to restart them all, or name a `lease` to restart the leader"
                )));
            }
            _ => {}
        }
        let (kind, mut doomed) = (client.resolve("pods").await?, Vec::new());
        for pod in chosen {
            check_owner(client, &pod["metadata"]).await?;
            doomed.push(Ref::of(&kind, &pod["metadata"]));
        }
        Ok(Replacement {
            target: self,
            client,
            doomed,
            earlier: pods.iter().map(uid).collect(),
            holder,
        })
    }

    async fn holder(&self, client: &Client) -> Result<Option<String>, Error> {
        match self.lease() {
            Some((namespace, name)) => holder(client, namespace, name).await.map(Some),
            None => Ok(None),
        }
    }

    async fn matching(&self, client: &Client) -> Result<Vec<Json>, Error> {
        let (labels, _) = self.labels_and_port(client).await?;
        let list = self.list(client, &labels).await?;
        Ok(items(&list["items"]).cloned().collect())
    }
}

impl Replacement<'_> {
    /// What has yet to happen, if anything.
    pub async fn awaited(&self) -> Result<Option<String>, Error> {
        let pods = self.target.matching(self.client).await?;
        let is_doomed = |pod: &&Json| self.doomed.iter().any(|old| old.uid == Some(uid(pod)));
        if let Some(pod) = pods.iter().find(is_doomed) {
            return Ok(Some(format!("pod `{}` is still there", name(pod))));
        }
        if let Some(former) = &self.holder {
            let holder = match self.target.holder(self.client).await {
                Err(Error::Absent(why)) => return Ok(Some(why)),
                other => other?.unwrap_or_default(),
            };
            // A StatefulSet's new pod has the old one's name, but not its suffix.
            let is_stale = holder == *former && former.contains('_');
            let is_led = !is_stale && lasting(&pods, Some(&holder)).into_iter().any(is_ready);
            let why = || format!("the lease is held by `{holder}`, and not by a ready pod");
            return Ok((!is_led).then(why));
        }
        let new = pods.iter().filter(|pod| !is_deleting(pod));
        let new = new.filter(|pod| !self.earlier.contains(&uid(pod)));
        let (ready, unready): (Vec<_>, Vec<_>) = new.partition(|pod| is_ready(pod));
        Ok(match unready.first() {
            _ if ready.len() >= self.doomed.len() => None,
            Some(pod) => Some(format!("the new pod `{}` is not ready", name(pod))),
            None => Some("no new pod has been made".into()),
        })
    }
}

/// The running pods that are not being deleted, or of those the lease's holder.
fn lasting<'p>(pods: &'p [Json], holder: Option<&str>) -> Vec<&'p Json> {
    let is_meant = |pod: &&Json| {
        pod["status"]["phase"] == "Running"
            && !is_deleting(pod)
            && holder.is_none_or(|holder| holds(pod, holder))
    };
    pods.iter().filter(is_meant).collect()
}

/// Refuses a pod that nothing would bring back.
async fn check_owner(client: &Client, pod: &Json) -> Result<(), Error> {
    let refuse = |why: &str| {
        Err(Error::Irreplaceable {
            pod: text(&pod["name"]),
            why: why.into(),
        })
    };
    let Some(owner) = items(&pod["ownerReferences"]).find(|owner| owner["controller"] == true)
    else {
        return refuse("it has no controller, so nothing would bring it back");
    };
    let [version, kind, name] = ["apiVersion", "kind", "name"].map(|key| text(&owner[key]));
    let group = version.split_once('/').map_or("", |(group, _)| group);
    if is_built_in(group) && !POD_KEEPERS.contains(&kind.as_str()) {
        return refuse(&match kind.as_str() {
            "Node" => "it is a static pod, whose containers a deletion does not end".into(),
            _ => format!("it belongs to a {kind}, which may not bring it back"),
        });
    }
    let path = (client.resolve_manifest(&version, &kind).await?)
        .path(pod["namespace"].as_str(), Some(&name));
    let is_there = match client.get("get", &path, "application/json").await {
        Ok(reply) => serde_json::from_slice::<Json>(&reply)
            .is_ok_and(|found| found["metadata"]["uid"] == owner["uid"] && !is_deleting(&found)),
        // The credentials may cover no more than pods.
        Err(error) if error.status() == Some(403) => true,
        Err(error) if error.status() == Some(404) => false,
        Err(error) => return Err(error.into()),
    };
    match is_there {
        true => Ok(()),
        false => refuse(&format!(
            "its {kind} `{name}` is gone or going, so nothing would bring it back"
        )),
    }
}

fn uid(pod: &Json) -> String {
    text(&pod["metadata"]["uid"])
}

fn name(pod: &Json) -> String {
    text(&pod["metadata"]["name"])
}
