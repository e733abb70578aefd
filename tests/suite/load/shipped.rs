//! `workloads/read_mix` and `workloads/admission`, at small sizes and with their limits lifted.

use serde_json::json;

use super::record;
use crate::support::{Case, Cluster, cluster, operator_binary, repository};

#[test]
fn read_mix_judges_each_kind_of_request() {
    let case = Case::shipped("workloads/read_mix.yaml").on_cluster();
    let case = case.args(["--namespace", &cluster().namespace()]);
    let sizes = [
        ("amount", "20"),
        ("page", "8"),
        ("qps", "34"),
        ("length", "2s"),
        ("limit", "1h"),
        ("list_limit", "1h"),
    ];
    let outcome = (sizes.iter())
        .fold(case, |case, (name, value)| case.set(name, value))
        .run();
    outcome.exits(0).says("cached_list").says("paged_list");
    // 68 turns, two more pages for each of two lists, and the watchers.
    assert_eq!(outcome.phase("read")["loads"][0]["requests"], 68 + 4 + 10);
    assert!(record(&outcome, "read", "watch_delay_p99").is_f64());
}

#[test]
fn admission_finds_what_a_real_webhook_adds_and_that_it_denies() {
    let addon = json!({
        "name": "widgets",
        "program": {"path": operator_binary()},
        "manifests": repository("tests/operator/config/default"),
        "args": ["--webhook-delay=50ms"],
    });
    let case = Case::shipped("workloads/admission.yaml").bytes("widgets.yaml", addon.to_string());
    let cluster =
        Cluster::start(&json!({"nodes": 0, "addons": [case.path("widgets.yaml")]}).to_string());
    let widget = |color| json!({"apiVersion": "demo.example.com/v1", "kind": "Widget", "spec": {"replicas": 1, "color": color}});
    let case = case
        .kubeconfig(cluster.kubeconfig())
        .args(["--namespace", &cluster.namespace()])
        .set("webhook", "vwidget.*")
        .set("length", "1s")
        .set("limit", "1h");
    let outcome = case
        .clone()
        .set("allowed", widget("green"))
        .set("denied", widget("red"))
        .run();
    outcome.exits(0).says("✓ a-webhook-denied-every-one");
    let records = outcome.phase("allow")["records"].clone();
    let mut records = records.as_object().unwrap().iter();
    let (name, added) = records
        .find(|(name, _)| name.starts_with("webhook_avg"))
        .unwrap();
    assert!(
        name.contains("vwidget") && added.as_f64() >= Some(0.05),
        "{outcome}"
    );
    assert!(record(&outcome, "allow", "allowed_p50").as_f64() >= Some(0.05));
    // The webhook does not match the default pod, and admits what it should have denied.
    let outcome = case.set("denied", widget("green")).run();
    outcome
        .exits(1)
        .says("✗ the-webhook-saw-every-create")
        .says("20 × 201");
}
