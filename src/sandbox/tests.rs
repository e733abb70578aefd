use serde_json::json;

use super::api::{Api, condition};
use super::*;

fn api(sandbox: &Sandbox) -> Api {
    Api::new(
        &sandbox.endpoint("apiserver").unwrap().url,
        &sandbox.credentials,
    )
    .unwrap()
}

#[tokio::test]
async fn a_plain_pod_becomes_ready() {
    assert!(testing::kubeconfig().is_file());
    let api = api(testing::sandbox());
    let containers = json!([{"name": "main", "image": "none"}]);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "sandbox-plain"}, "spec": {"containers": containers}});
    api.apply(&pod).await.unwrap();
    let path = "/api/v1/namespaces/default/pods/sandbox-plain";
    api.await_condition(path, "Ready").await.unwrap();
    let pod = api.get(path).await.unwrap();
    assert_eq!(
        condition(&pod, "PodReadyToStartContainers").unwrap()["status"],
        "True"
    );
    assert!(pod["status"]["podIP"].as_str().unwrap().starts_with("10."));
}
