//! What `ready` and `current` mean for each kind, and why an object is not ready.

use std::borrow::Cow;

use super::json::Raw;
use super::status::{Condition, State};
use crate::cluster::is_built_in;
use crate::syntax::quoted_list;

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
    /// A custom kind that declares no status.
    CustomWithoutStatus,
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

    /// A kind with no schema can hold a status without declaring one.
    pub fn for_object(self, state: &State) -> Rule {
        match self {
            Rule::CustomWithoutStatus if !state.status.0.is_empty() => Rule::Custom,
            rule => rule,
        }
    }

    /// Whether the status will stay as it is, unless someone changes the object.
    pub fn has_ended(self, state: &State) -> bool {
        let phase = || state.status.get("phase");
        match self {
            Rule::Pod => phase().is("Failed") || phase().is("Succeeded"),
            Rule::Job => state.holds("Failed") || state.holds("Complete"),
            Rule::Custom => {
                // A status that names no generation may be from before the edit that mends the object.
                let stalled = state.condition("Stalled");
                let observed = state
                    .observed
                    .or(stalled.and_then(|stalled| stalled.observed));
                state.holds("Stalled") && (observed.is_some() || state.generation <= 1)
            }
            Rule::Reports("certificate") => state.holds("Denied") || state.holds("Failed"),
            _ => false,
        }
    }

    /// How many ready pods a workload's status counts.
    pub fn ready_pods(self, state: &State) -> Option<u32> {
        let field = match self {
            Rule::Deployment | Rule::StatefulSet | Rule::ReplicaSet => "readyReplicas",
            Rule::DaemonSet => "numberReady",
            _ => return None,
        };
        state.status.count(field).try_into().ok()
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
            Rule::Job => condition(state, "Complete").map_err(|lack| {
                first_true(state, ["Failed", "FailureTarget", "Suspended"]).unwrap_or(lack)
            }),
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
            // As in kstatus, these two outrank `Ready`.
            Rule::Custom => match first_true(state, ["Stalled", "Reconciling"]) {
                Some(obstacle) => Err(obstacle),
                None => condition(state, "Ready"),
            },
            Rule::Condition(name) => condition(state, name),
            Rule::Phase(good) => match status.get("phase").text() {
                phase if good.contains(&&*phase) => Ok(()),
                phase => Err(format!("its phase is `{phase}`").into()),
            },
            Rule::Reports(field) => match status.get(field).0 {
                b"" | b"null" | b"false" => Err(first_true(state, ["Denied", "Failed"])
                    .unwrap_or_else(|| format!("`status.{field}` is not set").into())),
                _ => Ok(()),
            },
            Rule::Exists | Rule::CustomWithoutStatus => Ok(()),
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
        None if state.conditions.is_empty() => Err(format!("it has no `{name}` condition").into()),
        None => {
            let others = quoted_list(state.conditions.iter().map(|other| other.kind.text()));
            Err(format!("it has no `{name}` condition, only {others}").into())
        }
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
    let containers = || {
        let lists = ["initContainerStatuses", "containerStatuses"].into_iter();
        lists.flat_map(|list| status.get(list).items())
    };
    let crash = containers().find_map(crash);
    let phase = status.get("phase");
    if phase.is("Failed") || phase.is("Succeeded") {
        let reason = Some(status.get("reason")).filter(|reason| !reason.is_absent());
        let message = Some(status.get("message").text()).filter(|text| !text.is_empty());
        return Some(join(
            &reason.unwrap_or(phase).text(),
            message.as_deref().or(crash.as_deref()).unwrap_or_default(),
        ));
    }
    let waiting = containers()
        .map(|container| container.get("state").get("waiting"))
        .find(|waiting| !waiting.get("reason").is_absent());
    match waiting {
        Some(waiting) => Some(join(
            &waiting.get("reason").text(),
            crash.as_deref().unwrap_or(&waiting.get("message").text()),
        )),
        None => crash.or_else(|| {
            let is_new = state.condition("Ready").is_none();
            is_new.then_some("scheduled, not started yet".into())
        }),
    }
}

/// How a container last exited, if it failed or keeps exiting.
fn crash(container: Raw) -> Option<Cow<'static, str>> {
    if container.get("ready").0 == b"true" {
        return None;
    }
    let mut exits = ["state", "lastState"]
        .into_iter()
        .map(|state| container.get(state).get("terminated"));
    let exit = exits.find(|exit| !exit.is_absent())?;
    let code = exit.get("exitCode").to_json();
    let restarts = match container.get("restartCount").number().unwrap_or(0) {
        0 if code == 0 => return None,
        0 => String::new(),
        1 => ", 1 restart".into(),
        count => format!(", {count} restarts"),
    };
    let (name, reason) = (container.get("name").text(), exit.get("reason").text());
    let summary = format!("container `{name}` exited with code {code} ({reason}){restarts}");
    Some(join(&summary, exit.get("message").text().trim()))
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

/// The first of these conditions that is `True`, by name and with its reason.
fn first_true<const N: usize>(state: &State, names: [&str; N]) -> Option<Cow<'static, str>> {
    let name = names.into_iter().find(|name| {
        let found = state.condition(name);
        found.is_some_and(|found| found.status.is("True"))
    })?;
    let cause = explain(state, name, "True")?;
    Some(match cause.starts_with(name) {
        true => cause,
        false => join(name, &cause),
    })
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
