//! The objects that `perfdsl job` prints.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::inputs::literal;
use super::names::{PARTS, stub};
use super::{Inputs, Names, Needs};
use crate::cluster::CLEANUP_LIMIT;
use crate::plan::Plan;

pub const UID_VARIABLE: &str = "PERFDSL_JOB_UID";
/// For what comes before a run's clock starts, and for storing its results.
const SLACK: Duration = Duration::from_secs(300);

pub struct Spec {
    pub names: Names,
    pub image: String,
    /// Replaces the image's user.
    pub run_as_user: Option<u32>,
    pub shards: usize,
    pub runs: u32,
    pub seed: Option<u64>,
    pub labels: IndexMap<String, String>,
    pub variant: Option<String>,
    pub start_timeout: Duration,
    /// The runs' namespace, and whether it is to be made.
    pub workload: (String, bool),
}

/// In an order in which they can be created, with the Job last.
pub fn manifests(spec: &Spec, plans: &[Plan], inputs: &Inputs, needs: Needs) -> Vec<Json> {
    let (names, mut rights) = (&spec.names, needs.rights);
    let links: Vec<_> = (1..spec.shards).map(|shard| names.link(shard)).collect();
    rights.grant_on(&["get", "patch"], &names.state());
    for link in &links {
        rights.grant_on(&["get", "list", "watch", "patch"], link);
    }
    for part in names.parts(0..2 * PARTS) {
        rights.grant_on(&["create", "patch"], &part);
    }
    let mut objects = Vec::new();
    if let (name, true) = &spec.workload {
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }
    objects.push(stub(&names.own("serviceaccounts")));
    objects.extend(rights.manifests(names));
    objects.extend(inputs.manifests(names));
    // These exist beforehand, since whoever may create a Secret can have any account's token.
    objects.extend([names.state()].iter().chain(&links).map(stub));
    objects.push(job(spec, plans, inputs));
    for object in &mut objects {
        object["metadata"]["labels"] = json!({"perfdsl.dev/job": names.job});
    }
    objects
}

fn job(spec: &Spec, plans: &[Plan], inputs: &Inputs) -> Json {
    let common: Json = serde_saphyr::from_str(include_str!("job.yaml")).expect("a test reads it");
    let (mut job, mut template) = (
        stub(&spec.names.own("jobs")),
        common["spec"]["template"].clone(),
    );
    let to_end = |plan: &Plan| {
        let finally = plan.finally.as_ref().map(|_| plan.finally_timeout());
        finally.unwrap_or_default() + CLEANUP_LIMIT + SLACK
    };
    let round: Duration = plans.iter().map(|plan| plan.timeout + to_end(plan)).sum();
    let deadline = round
        .saturating_mul(spec.runs)
        .saturating_add(spec.start_timeout);
    let grace = plans.iter().map(to_end).max().unwrap_or_default();

    let pod = &mut template["spec"];
    pod["serviceAccountName"] = json!(spec.names.job);
    if let Some(user) = spec.run_as_user {
        pod["securityContext"]["runAsUser"] = user.into();
    }
    pod["terminationGracePeriodSeconds"] = grace.as_secs().into();
    pod["volumes"][0]["projected"] = json!({"sources": inputs.sources(&spec.names)});
    let uid = json!({"name": UID_VARIABLE, "valueFrom": {"fieldRef": {
        "fieldPath": "metadata.labels['batch.kubernetes.io/controller-uid']",
    }}});
    let container = &mut pod["containers"][0];
    container["image"] = json!(spec.image);
    container["args"] = (arguments(spec, inputs).iter().map(|word| literal(word))).collect();
    container["env"] = [uid].into_iter().chain(inputs.variables.clone()).collect();

    job["spec"] = match spec.shards {
        1 => json!({"backoffLimit": 0}),
        // With a limit for the whole Job, Kubernetes would stop shard 0 before it could say why.
        shards => json!({
            "completionMode": "Indexed", "completions": shards, "parallelism": shards,
            "backoffLimitPerIndex": 0,
        }),
    };
    job["spec"]["activeDeadlineSeconds"] = deadline.as_secs().min(i32::MAX as u64).into();
    job["spec"]["template"] = template;
    job
}

fn arguments(spec: &Spec, inputs: &Inputs) -> Vec<String> {
    let mut words = vec![
        "pod".to_owned(),
        format!("--job={}", spec.names.job),
        format!("--job-namespace={}", spec.names.namespace),
        format!("--shards={}", spec.shards),
        format!("--start-timeout={}s", spec.start_timeout.as_secs_f64()),
        format!("--namespace={}", spec.workload.0),
        format!("--runs={}", spec.runs),
    ];
    words.extend(
        spec.variant
            .iter()
            .map(|regex| format!("--variant={regex}")),
    );
    words.extend(spec.seed.map(|seed| format!("--seed={seed}")));
    let labels = spec.labels.iter();
    words.extend(labels.map(|(key, value)| format!("--label={key}={value}")));
    words.extend(inputs.arguments.iter().cloned());
    words
}
