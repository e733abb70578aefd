//! The nodes that a sandbox starts with.

use futures::{StreamExt, TryStreamExt};
use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::api::{Api, condition, until};
use super::launch::{Launch, NODE};

const PATH: &str = "/api/v1/nodes";
const SANDBOX_LABEL: &str = "perfdsl.dev/sandbox";

/// Creates the nodes, for kwok to start.
pub async fn create(api: &Api, count: u32, launches: &[Launch]) -> Result<(), String> {
    futures::stream::iter(0..count)
        .map(Ok)
        .try_for_each_concurrent(16, |index| async move {
            let created = api.create(PATH, node(index, launches).to_string()).await;
            created
                .map(drop)
                .map_err(|cause| format!("node {index}: {cause}"))
        })
        .await
}

/// Waits until pods can be created, and can land on every node.
pub async fn await_usable(api: &Api, count: u32) -> Result<(), String> {
    until(|| async {
        let account = api
            .get("/api/v1/namespaces/default/serviceaccounts/default")
            .await;
        account.map_err(|cause| format!("the controller manager has not begun: {cause}"))?;
        let list = api
            .get(&format!("{PATH}?labelSelector={SANDBOX_LABEL}"))
            .await?;
        let nodes = list["items"].as_array().into_iter().flatten();
        match nodes.filter(|node| is_usable(node)).count() {
            usable if usable >= count as usize => Ok(()),
            usable => Err(format!("{usable} of {count} nodes are ready and untainted")),
        }
    })
    .await
}

/// Whether kwok plays this node, in a sandbox or in any other cluster.
pub fn is_simulated(node: &Json) -> bool {
    let kubelet = node["status"]["nodeInfo"]["kubeletVersion"].as_str();
    node["metadata"]["labels"][SANDBOX_LABEL].is_string()
        || node["metadata"]["annotations"]["kwok.x-k8s.io/node"].is_string()
        || kubelet.is_some_and(|version| version.starts_with("kwok"))
}

fn is_usable(node: &Json) -> bool {
    condition(node, "Ready").is_some_and(|ready| ready["status"] == "True")
        && node["spec"]["taints"].as_array().is_none_or(Vec::is_empty)
}

fn node(index: u32, launches: &[Launch]) -> Json {
    let name = format!("node-{index}");
    let annotations: IndexMap<_, _> = launches
        .iter()
        .flat_map(|launch| &launch.node_annotations)
        .map(|(key, value)| (key, value.replace(NODE, &name)))
        .collect();
    let room = json!({"cpu": "256", "memory": "2Ti", "ephemeral-storage": "10Ti", "pods": "5000"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "annotations": annotations,
            "labels": {
                SANDBOX_LABEL: "true",
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "topology.kubernetes.io/zone": format!("zone-{}", index % 3),
            },
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "nodeInfo": {"operatingSystem": "linux", "architecture": "amd64"},
        },
    })
}
