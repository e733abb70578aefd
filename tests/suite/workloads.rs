//! The shipped general workloads, at small sizes.

use serde_json::{Value as Json, json};

use crate::support::{Case, Cluster, Outcome};

/// The limits are lifted, since other tests load the same machine.
fn run(name: &str, sizes: &[(&str, &str)]) -> Outcome {
    let case = Case::shipped(&format!("workloads/{name}.yaml")).on_cluster();
    let case = case.set("api_limit", "1h").set("qps", 50);
    let case = (sizes.iter()).fold(case, |case, (name, value)| case.set(name, value));
    let outcome = case.run();
    outcome.exits(0);
    outcome
}

fn requests(outcome: &Outcome, phase: &str) -> Vec<Json> {
    let loads = outcome.phase(phase)["loads"].as_array().unwrap().clone();
    loads.iter().map(|load| load["requests"].clone()).collect()
}

#[test]
fn pod_density_fills_each_node() {
    let one_node = ("node_labels", "kubernetes.io/hostname=node-0");
    let sizes = [("pods_per_node", "4"), one_node, ("limit", "1h")];
    let outcome = run("pod_density", &sizes);
    assert_eq!(outcome.phase("fill")["pod_latency"]["ready"]["count"], 4);
    assert_eq!(requests(&outcome, "empty"), [4]);
}

#[test]
fn pod_density_counts_only_the_nodes_that_take_its_pods() {
    let cluster = Cluster::start("{nodes: 6}");
    let taint = |key: &str, effect: &str| json!({"key": key, "value": "yes", "effect": effect});
    let specs = [
        json!({"unschedulable": true}),
        json!({"taints": [taint("gpu", "NoSchedule")]}),
        json!({"taints": [taint("spot", "PreferNoSchedule")]}),
        json!({"taints": [taint("db", "NoExecute"), taint("gpu", "NoSchedule")]}),
    ];
    for (index, spec) in specs.iter().enumerate() {
        cluster.patch(
            &format!("/api/v1/nodes/node-{index}"),
            json!({"spec": spec}),
        );
    }
    let run = |name: &str, value: Json| {
        Case::shipped("workloads/pod_density.yaml")
            .kubeconfig(cluster.kubeconfig())
            .args(["--namespace", &cluster.namespace()])
            .set("pods_per_node", 1)
            .set("limit", "1h")
            .set("api_metrics", false)
            .set(name, value)
            .run()
    };
    let gpu = |value: &str| json!([{"key": "gpu", "value": value}]);
    let any_gpu = |effect: &str| json!([{"key": "gpu", "operator": "Exists", "effect": effect}]);
    let node = |name: &str| json!({"kubernetes.io/hostname": name});
    for (name, value, nodes) in [
        ("tolerations", json!([]), 3),
        ("tolerations", gpu("yes"), 4),
        ("tolerations", gpu("no"), 3),
        ("tolerations", any_gpu("NoSchedule"), 4),
        ("tolerations", any_gpu("NoExecute"), 3),
        ("tolerations", json!([{"operator": "Exists"}]), 5),
        ("node_selector", node("node-4"), 1),
        ("usable_nodes", json!(2), 2),
    ] {
        let outcome = run(name, value.clone());
        assert_eq!(requests(outcome.exits(0), "fill"), [nodes], "{value}");
    }
    for (name, value, cause) in [
        (
            "tolerations",
            json!([{"key": "db", "value": "yes"}]),
            "several taints",
        ),
        (
            "node_selector",
            node("node-1"),
            "no taint outside tolerations",
        ),
    ] {
        let outcome = run(name, value);
        assert!(outcome.exits(1).says(cause).phase("fill")["loads"][0].is_null());
    }
}

#[test]
fn namespace_churn_replaces_the_oldest() {
    let sizes = [("namespaces", "3"), ("replaced", "2"), ("cycles", "1")];
    let outcome = run("namespace_churn", &sizes);
    for (phase, pods) in [("create", 6), ("replace-c1", 4)] {
        assert_eq!(outcome.phase(phase)["pod_latency"]["ready"]["count"], pods);
    }
    assert_eq!(requests(&outcome, "remove-c1"), [2]);
}

#[test]
fn api_intensive_writes_each_object() {
    let outcome = run("api_intensive", &[("apps", "3")]);
    assert_eq!(requests(&outcome, "create"), [12]);
    assert_eq!(requests(&outcome, "delete"), [3; 4]);
    outcome.says("patches-landed");
}

#[test]
fn many_crds_uses_each_definition() {
    let outcome = run("many_crds", &[("amount", "3"), ("limit", "1h")]);
    assert!(outcome.phase("install")["records"]["established_p99"].is_f64());
    assert_eq!(requests(&outcome, "first-use"), [3]);
}
