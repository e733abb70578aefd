//! What `ready` and `current` mean for each kind, and why an object is not ready.

use std::borrow::Cow;

use super::status::{Condition, State};
use crate::cluster::is_built_in;

/// `Err` says what an object still lacks.
pub type Verdict = Result<(), Cow<'static, str>>;

/// How one kind shows that it is ready.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    Pod,
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    Job,
    Autoscaler,
    DisruptionBudget,
    Service,
    Ingress,
    Custom,
    Condition(&'static str),
    Phase(&'static [&'static str]),
    /// This field of the status is set.
    Reports(&'static str),
    /// Nothing acts on it, so it is ready once it is stored.
    Exists,
}

impl Rule {
    pub fn of(group: &str, kind: &str) -> Rule {
        match kind {
            _ if !is_built_in(group) => Rule::Custom,
            "Pod" => Rule::Pod,
            "Deployment" => Rule::Deployment,
            "StatefulSet" => Rule::StatefulSet,
            "DaemonSet" => Rule::DaemonSet,
            "ReplicaSet" | "ReplicationController" => Rule::ReplicaSet,
            "Job" => Rule::Job,
            "HorizontalPodAutoscaler" => Rule::Autoscaler,
            "PodDisruptionBudget" => Rule::DisruptionBudget,
            "Service" => Rule::Service,
            "Ingress" => Rule::Ingress,
            "Node" | "ServiceCIDR" => Rule::Condition("Ready"),
            "CustomResourceDefinition" => Rule::Condition("Established"),
            "APIService" => Rule::Condition("Available"),
            "Namespace" => Rule::Phase(&["Active"]),
            "PersistentVolumeClaim" => Rule::Phase(&["Bound"]),
            "PersistentVolume" => Rule::Phase(&["Available", "Bound"]),
            "CertificateSigningRequest" => Rule::Reports("certificate"),
            "ResourceClaim" => Rule::Reports("allocation"),
            "ResourceQuota" => Rule::Reports("hard"),
            "VolumeAttachment" => Rule::Reports("attached"),
            _ => Rule::Exists,
        }
    }

    /// Whether this kind's controller always writes `status.observedGeneration`.
    pub fn always_observed(self) -> bool {
        use Rule::*;
        matches!(
            self,
            Deployment | StatefulSet | DaemonSet | ReplicaSet | DisruptionBudget
        )
    }

    /// The condition whose stamp tells when an object became ready.
    pub fn condition(self) -> Option<&'static str> {
        match self {
            Rule::Pod | Rule::Custom => Some("Ready"),
            Rule::Job => Some("Complete"),
            Rule::Condition(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_current(self, state: &State) -> bool {
        let newest = || {
            state
                .conditions
                .iter()
                .filter_map(|condition| condition.observed)
                .max()
        };
        match state.observed.or_else(newest) {
            // A custom resource's status may hold only defaults, which no controller wrote.
            None => self != Rule::Custom || !state.conditions.is_empty(),
            observed => !state.is_behind(observed),
        }
    }

    pub fn judge(self, state: &State) -> Verdict {
        if !state.metadata.get("deletionTimestamp").is_absent() {
            return Err(deletion(state));
        }
        fresh(state, "its status", state.observed)?;
        let (spec, status) = (state.spec, state.status);
        let replicas = || spec.get("replicas").number().unwrap_or(1);
        let rolls = || !spec.get("updateStrategy").get("type").is("OnDelete");
        match self {
            Rule::Pod => {
                condition(state, "Ready").map_err(|lack| pod_trouble(state).unwrap_or(lack))
            }
            Rule::Deployment => counts(
                state,
                replicas(),
                &["updatedReplicas", "replicas", "availableReplicas"],
            ),
            Rule::ReplicaSet => counts(state, replicas(), &["replicas", "availableReplicas"]),
            Rule::StatefulSet => {
                counts(
                    state,
                    replicas(),
                    &["replicas", "readyReplicas", "availableReplicas"],
                )?;
                let partition = spec
                    .get("updateStrategy")
                    .get("rollingUpdate")
                    .get("partition");
                let due = replicas().saturating_sub(partition.number().unwrap_or(0));
                at_least(state, if rolls() { due } else { 0 }, "updatedReplicas")
            }
            Rule::DaemonSet => {
                let desired = status.count("desiredNumberScheduled");
                at_least(
                    state,
                    if rolls() { desired } else { 0 },
                    "updatedNumberScheduled",
                )?;
                at_least(state, desired, "numberAvailable")
            }
            Rule::DisruptionBudget => {
                at_least(state, status.count("desiredHealthy"), "currentHealthy")
            }
            Rule::Job => condition(state, "Complete")
                .map_err(|lack| explain(state, "Failed", "True").unwrap_or(lack)),
            Rule::Autoscaler => {
                condition(state, "AbleToScale").and_then(|()| condition(state, "ScalingActive"))
            }
            Rule::Service if !spec.get("type").is("LoadBalancer") => Ok(()),
            Rule::Service | Rule::Ingress => {
                let address = status.get("loadBalancer").get("ingress").items().next();
                address
                    .map(drop)
                    .ok_or("its load balancer has no address".into())
            }
            Rule::Custom => condition(state, "Ready"),
            Rule::Condition(name) => condition(state, name),
            Rule::Phase(good) => match status.get("phase").text() {
                phase if good.contains(&&*phase) => Ok(()),
                phase => Err(format!("its phase is `{phase}`").into()),
            },
            Rule::Reports(field) => match status.get(field).0 {
                b"" | b"null" | b"false" => Err(format!("`status.{field}` is not set").into()),
                _ => Ok(()),
            },
            Rule::Exists => Ok(()),
        }
    }
}

fn fresh(state: &State, subject: &str, observed: Option<u64>) -> Verdict {
    match observed {
        Some(seen) if state.is_behind(observed) => Err(format!(
            "{subject} is of generation {seen}, not {}",
            state.generation
        )
        .into()),
        _ => Ok(()),
    }
}

fn condition(state: &State, name: &str) -> Verdict {
    match state.condition(name) {
        None => Err(format!("it has no `{name}` condition").into()),
        Some(found) if found.status.is("True") => fresh(state, name, found.observed),
        Some(found) => Err(describe(found)),
    }
}

fn counts(state: &State, wanted: u64, fields: &[&'static str]) -> Verdict {
    match fields
        .iter()
        .find(|field| state.status.count(field) != wanted)
    {
        Some(field) => Err(shortfall(state, wanted, field)),
        None => Ok(()),
    }
}

fn at_least(state: &State, wanted: u64, field: &'static str) -> Verdict {
    if state.status.count(field) < wanted {
        return Err(shortfall(state, wanted, field));
    }
    Ok(())
}

fn shortfall(state: &State, wanted: u64, field: &'static str) -> Cow<'static, str> {
    let count = format!("`{field}` is {}, not {wanted}", state.status.count(field));
    let cause =
        explain(state, "ReplicaFailure", "True").or_else(|| explain(state, "Progressing", "False"));
    match cause {
        Some(cause) => format!("{count}; {cause}").into(),
        None => count.into(),
    }
}

fn pod_trouble(state: &State) -> Option<Cow<'static, str>> {
    let status = state.status;
    if state.spec.get("nodeName").is_absent() {
        return explain(state, "PodScheduled", "False").or(Some("not scheduled yet".into()));
    }
    let phase = status.get("phase");
    if phase.is("Failed") || phase.is("Succeeded") {
        let reason = Some(status.get("reason")).filter(|reason| !reason.is_absent());
        return Some(join(
            &reason.unwrap_or(phase).text(),
            &status.get("message").text(),
        ));
    }
    let waiting = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|list| status.get(list).items())
        .map(|container| container.get("state").get("waiting"))
        .find(|waiting| !waiting.get("reason").is_absent());
    match waiting {
        Some(waiting) => Some(join(
            &waiting.get("reason").text(),
            &waiting.get("message").text(),
        )),
        None => state
            .condition("Ready")
            .is_none()
            .then_some("scheduled, not started yet".into()),
    }
}

fn deletion(state: &State) -> Cow<'static, str> {
    let finalizers: Vec<_> = [state.metadata, state.spec]
        .into_iter()
        .flat_map(|section| section.get("finalizers").items())
        .map(|name| format!("`{}`", name.text()))
        .collect();
    if finalizers.is_empty() {
        return "being deleted".into();
    }
    format!("being deleted, held by finalizer {}", finalizers.join(", ")).into()
}

fn explain(state: &State, name: &str, status: &str) -> Option<Cow<'static, str>> {
    state
        .condition(name)
        .filter(|found| found.status.is(status))
        .map(describe)
}

fn describe(condition: &Condition) -> Cow<'static, str> {
    let mut reason = condition.reason.text();
    if reason.is_empty() {
        reason = format!("{}={}", condition.kind.text(), condition.status.text()).into();
    }
    join(&reason, &condition.message.text())
}

fn join(reason: &str, message: &str) -> Cow<'static, str> {
    match message {
        "" => reason.to_owned().into(),
        _ => format!("{reason}: {message}").into(),
    }
}
