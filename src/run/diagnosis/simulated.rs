//! Operators and webhooks that do nothing, because kwok only pretends to run their pods.
//!
//! All of it is optional. What the credentials may not read is left out.

use std::time::Duration;

use futures::future::join_all;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value as Json;

use crate::cluster::{Client, Kind, Need, is_custom, items};
use crate::plan::Term;
use crate::rights::Spelling;
use crate::run::interpreter::Run;
use crate::run::preflight;
use crate::run::world::Explanation;
use crate::sandbox::is_simulated;
use crate::watch::{self, Query};

const PODS_READ: usize = 200;
const CONFIGURATIONS_READ: usize = 100;
const ACCOUNTS_REVIEWED: usize = 30;
const PATIENCE: Duration = Duration::from_secs(20);

const ADVICE: &str = "kwok runs no containers; to run the operator's own binary in the sandbox, \
    give it an add-on with `manifests`, which `perfdsl init --operator PATH` writes";

impl Run<'_> {
    /// Adds that the operator which would make a condition true is only simulated, if it is.
    pub async fn blame_simulated_operator(&self, condition: &Term, explanation: &mut Explanation) {
        let search = async {
            let kinds = self
                .kinds_awaiting_an_operator(condition, explanation)
                .await;
            simulated_operator(self.client, &kinds).await
        };
        if let Ok(Some(blame)) = tokio::time::timeout(PATIENCE, search).await {
            explanation.details.extend([blame, ADVICE.into()]);
        }
    }

    async fn kinds_awaiting_an_operator(
        &self,
        condition: &Term,
        explanation: &Explanation,
    ) -> Vec<Kind> {
        let read: Vec<Kind> = {
            let world = self.observer.world();
            let selections = condition.selections().into_iter();
            let queries = selections.filter_map(|selection| world.stores[selection].query.as_ref());
            queries.map(|query| query.kind.clone()).collect()
        };
        if read.iter().any(is_custom) {
            return read.into_iter().filter(is_custom).collect();
        }
        // A built-in object that is stuck has a cause of its own.
        if !explanation.stuck.is_empty() {
            return vec![];
        }
        // What is missing may be the children of custom resources that the run has applied.
        let objects = preflight::objects(self.context.plan);
        let applied: IndexSet<_> = objects
            .iter()
            .map(|(_, object)| Spelling::of(object))
            .collect();
        let applied = join_all(applied.iter().map(|kind| kind.resolve(self.client))).await;
        applied
            .into_iter()
            .flatten()
            .filter(is_custom)
            .chain(read)
            .collect()
    }
}

/// An operator is told by its rights: its account may watch the kind, and write a built-in one.
async fn simulated_operator(client: &Client, kinds: &[Kind]) -> Option<String> {
    kinds.first()?;
    may_see_nodes_and_pods(client).await?;
    let mut accounts = IndexMap::<_, Vec<Json>>::new();
    // The first list is not crowded by the workload's pods.
    for fields in [
        "spec.serviceAccountName!=default",
        "spec.serviceAccountName=default",
    ] {
        let query = Query {
            selector_fields: Some(fields.into()),
            ..Query::all(client.resolve("pods").await.ok()?, None)
        };
        for pod in query.objects(client, PODS_READ).await? {
            let namespace = text(&pod["metadata"]["namespace"]).to_owned();
            let account = text(&pod["spec"]["serviceAccountName"]).to_owned();
            accounts.entry((namespace, account)).or_default().push(pod);
        }
    }
    for ((namespace, account), pods) in accounts.iter().take(ACCOUNTS_REVIEWED) {
        let Some(pod) = only_simulated(client, pods).await else {
            continue;
        };
        for kind in kinds {
            let may = async |verb| {
                let (kind, place) = (kind.clone(), Some(namespace.clone()));
                let need = Need {
                    verb,
                    kind,
                    namespace: place,
                };
                client.allows_account(namespace, account, &need).await
            };
            if may("watch").await
                && (is_custom(kind)
                    || may("create").await
                    || may("patch").await
                    || may("update").await)
            {
                let resource = kind.resource();
                return Some(format!(
                    "the pod {pod}, which has an operator's rights to `{resource}`, is only simulated"
                ));
            }
        }
    }
    None
}

/// Says that a webhook which objects of this kind go through is only simulated, if one is.
pub async fn simulated_webhook(client: &Client, kind: &Kind) -> Option<String> {
    let search = async {
        may_see_nodes_and_pods(client).await?;
        for (webhook, service) in webhooks_of(client, kind).await {
            let pods = pods_behind(client, &service).await.unwrap_or_default();
            if let Some(pod) = only_simulated(client, &pods).await {
                return Some(format!(
                    "  the pod {pod}, which serves {webhook}, is only simulated\n  {ADVICE}"
                ));
            }
        }
        None
    };
    tokio::time::timeout(PATIENCE, search).await.ok()?
}

/// Asked first, so that confined credentials, such as a Job's, leave no 403 in the results.
async fn may_see_nodes_and_pods(client: &Client) -> Option<()> {
    let mut needs = Vec::new();
    for resource in ["nodes", "pods"] {
        let kind = client.resolve(resource).await.ok()?;
        needs.push(Need {
            verb: "list",
            kind,
            namespace: None,
        });
    }
    client.require(&needs).await.ok()
}

/// Each webhook that can fail a write of this kind, with the reference to its Service.
async fn webhooks_of(client: &Client, kind: &Kind) -> Vec<(String, Json)> {
    let list = async |resource: &str, name: Option<String>| {
        let query = Query {
            name,
            ..Query::all(client.resolve(resource).await.ok()?, None)
        };
        query.objects(client, CONFIGURATIONS_READ).await
    };
    let covers = |rule: &Json| {
        let has = |key: &str, wanted: &str| {
            items(&rule[key]).any(|item| [wanted, "*", "*/*"].contains(&text(item)))
        };
        has("apiGroups", &kind.group) && has("resources", &kind.plural)
    };
    let mut found = Vec::new();
    for resource in [
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
    ] {
        let configurations = list(resource, None).await.unwrap_or_default();
        for webhook in configurations
            .iter()
            .flat_map(|one| items(&one["webhooks"]))
        {
            if webhook["failurePolicy"] != "Ignore" && items(&webhook["rules"]).any(covers) {
                let name = format!("the webhook `{}`", text(&webhook["name"]));
                found.push((name, webhook["clientConfig"]["service"].clone()));
            }
        }
    }
    let definitions = list("customresourcedefinitions", Some(kind.resource())).await;
    found.extend(definitions.iter().flatten().map(|definition| {
        let service = &definition["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
        ("the conversion webhook".into(), service.clone())
    }));
    found
}

async fn pods_behind(client: &Client, service: &Json) -> Option<Vec<Json>> {
    let (namespace, name) = (service["namespace"].as_str(), service["name"].as_str()?);
    let query = Query::named(client.resolve("services").await.ok()?, namespace, name);
    let query = Query {
        labels: Some(watch::selector_of(&query.objects(client, 1).await?.pop()?)?),
        ..Query::all(client.resolve("pods").await.ok()?, namespace)
    };
    query.objects(client, PODS_READ).await
}

/// The name of one of these pods, if some have a node and all of those nodes are simulated.
async fn only_simulated(client: &Client, pods: &[Json]) -> Option<String> {
    let placed = pods
        .iter()
        .filter_map(|pod| Some((pod["spec"]["nodeName"].as_str()?, pod)));
    let by_node: IndexMap<_, _> = placed.collect();
    let metadata = &by_node.first()?.1["metadata"];
    for name in by_node.keys() {
        let query = Query::named(client.resolve("nodes").await.ok()?, None, name);
        query.objects(client, 1).await?.pop().filter(is_simulated)?;
    }
    Some(format!(
        "{}/{}",
        text(&metadata["namespace"]),
        text(&metadata["name"])
    ))
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}
