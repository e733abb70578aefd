//! The Karpenter scenarios.

use serde_json::{Value as Json, json};

use crate::support::{Case, Cluster};

const THRESHOLDS: &str = "KARPENTER_PERF_THRESHOLDS";

fn marginal() -> Case {
    Case::shipped("balanced_marginal.yaml").args(["--variant", "accept"])
}

fn exported(case: &Case, name: &str) -> Json {
    let path = case.path(&format!("reports/balanced_marginal_accept_{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn keys(object: &Json) -> String {
    let mut keys: Vec<_> = object.as_object().unwrap().keys().cloned().collect();
    keys.sort();
    keys.join(" ")
}

fn number(object: &Json, key: &str) -> f64 {
    object[key]
        .as_f64()
        .unwrap_or_else(|| panic!("no `{key}` in {object}"))
}

/// One run serves every assertion, since Karpenter takes half a minute to make its first move.
#[test]
fn marginal_consolidates_reports_and_fails_only_the_given_limit() {
    let case = marginal()
        .set("replicas", 20)
        .set("consolidate_after", "2s")
        .set("quiet", "5s")
        .env("OUTPUT_DIR", "reports")
        .env(THRESHOLDS, r#"{"basic/scaleOut": {"memory_mb": 1}}"#);
    let outcome = case.run();
    outcome.exits(1);
    let phases = ["scale-out", "consolidation"].map(|name| outcome.phase(name));
    let binding = phases
        .iter()
        .flat_map(|phase| phase["checks"].as_array().unwrap())
        .filter(|check| check["warn"] == false);
    let (limits, others): (Vec<_>, Vec<_>) =
        binding.partition(|check| check["name"].as_str().is_some_and(|n| n.contains("basic/")));
    assert_eq!(limits.len(), 1, "{limits:?}");
    assert_eq!(limits[0]["name"], "basic/scaleOut memory_mb");
    assert_eq!(limits[0]["passed"], false);
    assert!(others.iter().all(|check| check["passed"] == true));

    let [out, back] = ["scale_out", "consolidation"]
        .map(|phase| exported(&case, &format!("{phase}_performance_report")));
    for (report, phase) in [&out, &back].into_iter().zip(&phases) {
        assert_eq!(
            keys(report),
            "change_in_node_count change_in_pod_count karpenter_avg_cpu_cores \
             karpenter_avg_memory_mb karpenter_max_cpu_cores karpenter_max_memory_mb \
             karpenter_p95_cpu_cores karpenter_p95_memory_mb metrics_sample_count pods_per_node \
             resource_efficiency_score rounds test_name test_type timestamp total_nodes total_pods \
             total_reserved_cpu_utilization total_reserved_memory_utilization total_time"
        );
        assert_eq!(report["test_type"], phase["name"]);
        let end = phase["milestones"].as_array().unwrap().last().unwrap();
        let nanoseconds = report["total_time"].as_u64().unwrap();
        assert!((nanoseconds as f64 / 1e9 - number(end, "seconds")).abs() < 1e-5);
        let [cpu, memory] = ["cpu", "memory"]
            .map(|resource| number(report, &format!("total_reserved_{resource}_utilization")));
        assert!(0.0 < cpu && cpu <= 1.0 && 0.0 < memory && memory <= 1.0);
        let score = number(report, "resource_efficiency_score");
        assert!((score - 90.0 * cpu - 10.0 * memory).abs() < 1e-6);
        assert!((20.0..2000.0).contains(&number(report, "karpenter_p95_memory_mb")));
        assert!(number(report, "karpenter_avg_cpu_cores") > 0.0);
    }
    let pods = |report| ["total_pods", "change_in_pod_count"].map(|key| number(report, key));
    assert_eq!([pods(&out), pods(&back)], [[40.0, 40.0], [28.0, -12.0]]);
    assert_eq!(
        number(&back, "change_in_node_count"),
        number(&back, "total_nodes") - number(&out, "total_nodes")
    );
    // Karpenter's packing varies, and may leave it no move. Then it must have had time to make one.
    if back["rounds"] == 0 {
        assert_eq!(back["change_in_node_count"], 0);
        assert!(number(&phases[1], "seconds") > 42.0);
    } else {
        assert!(number(&back, "total_time") > 15e9, "{back}");
    }

    let latency = exported(&case, "scale_out_latency");
    assert_eq!(
        keys(&latency),
        "consolidation_policy counters latency_stats test_name timestamp"
    );
    assert_eq!(latency["consolidation_policy"], "Balanced");
    let bound = &latency["latency_stats"]["karpenter_pods_bound_duration_seconds"];
    assert_eq!(
        keys(bound),
        "bucket_truncation_rate count labels max mean metric_name p50 p90 p95 p99 sum"
    );
    let created = keys(&latency["counters"]);
    assert!(
        created.contains("karpenter_nodes_created_total{nodepool=perfdsl,zone="),
        "{created}"
    );
    let latency = exported(&case, "consolidation_latency");
    assert!(keys(&latency["latency_stats"]).contains("decision_evaluation_duration_seconds{"));
}

#[test]
fn bad_thresholds_are_refused_before_anything_starts() {
    for (thresholds, complaint) in [
        (r#"{"basic/scaleOut": "#, "malformed JSON"),
        (r#"{"basic/scaleOut": {"memory": 1}}"#, "unknown field"),
        (r#"{"churn/scaleOut": {"memory": 1}}"#, "unknown field"),
        (r#"{"basic/scaleOut": 400}"#, "should be a map"),
        (r#"{"basic/scaleOut": {"memory_mb": "400"}}"#, "text"),
    ] {
        let case = marginal().env(THRESHOLDS, thresholds);
        case.run().exits(2).says(complaint);
        assert!(!case.path("results").exists());
    }
}

#[test]
fn thresholds_of_other_suites_only_warn() {
    marginal()
        .env(THRESHOLDS, r#"{"drift/drift": {"memory_mb": 400}}"#)
        .validate()
        .exits(0)
        .says("no key `drift/drift`");
}

fn on_a_cloud(scenario: &str) -> Case {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    Case::shipped(scenario)
        .arg("--no-sandbox")
        .set("node_class", class)
}

#[test]
fn kwoks_labels_and_zones_do_not_reach_a_cloud() {
    let small =
        json!([{"key": "karpenter.k8s.aws/instance-cpu", "operator": "Lt", "values": ["32"]}]);
    let preference = on_a_cloud("preference_policy.yaml");
    preference
        .plan()
        .exits(2)
        .says("set requirements for your cloud");
    let preference = preference.set("requirements", &small);
    preference
        .plan()
        .exits(0)
        .lacks("nodeAffinity")
        .says("topologySpreadConstraints");
    let zoned = preference.set("zones", json!(["eu-west-1a"]));
    zoned.plan().exits(0).says("nodeAffinity");
    Case::shipped("preference_policy.yaml")
        .plan()
        .exits(0)
        .says("nodeAffinity");

    let unlike = on_a_cloud("balanced_heterogeneous.yaml").set("requirements", small);
    unlike
        .plan()
        .exits(2)
        .says("set family_label for your cloud");
}

#[test]
fn the_sweep_is_refused_beside_another_node_pool() {
    let free = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr();
    let port = free.unwrap().port();
    let addon = json!({"name": "karpenter", "env": {"METRICS_PORT": port}});
    let cluster = Cluster::start(&json!({"nodes": 0, "addons": [addon]}).to_string());
    let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "theirs"});
    cluster.create(
        "/apis/karpenter.sh/v1/nodepools",
        json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "theirs"},
            "spec": {"template": {"spec": {"nodeClassRef": class, "requirements": []}}},
        }),
    );
    let outcome = Case::shipped("scheduling_sweep.yaml")
        .kubeconfig(cluster.kubeconfig())
        .args(["--variant", "=50$", "--namespace", &cluster.namespace()])
        .set("karpenter_url", format!("http://127.0.0.1:{port}/metrics"))
        .run();
    outcome.exits(1).says("the cluster has no other NodePool");
    assert!(outcome.phase("create")["loads"][0].is_null());
}
