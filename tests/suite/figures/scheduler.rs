use crate::support::{Case, Cluster};

/// The cases share one cluster, where each must keep to its own nodes. At 10 bindings a second, 30
/// pods take long enough for a throughput on any machine.
#[test]
fn every_case_binds_its_pods_and_has_a_throughput() {
    let cluster = Cluster::start(
        "{nodes: 0, ready_delay: 24h, flags: {kube-scheduler: [--kube-api-qps=10, --kube-api-burst=1]}}",
    );
    let cases = [
        ("basic", 3, 1),
        ("churn", 3, 0),
        ("node_affinity", 3, 1),
        ("preemption", 10, 40),
        ("spreading", 3, 1),
        ("anti_affinity", 31, 1),
        ("pod_affinity", 3, 1),
    ];
    let running = cases.map(|(name, nodes, initial)| {
        let case =
            Case::shipped(&format!("scheduler/{name}.yaml")).kubeconfig(cluster.kubeconfig());
        let case = case
            .args(["--namespace", &cluster.namespace()])
            .set("node_count", nodes);
        case.set("initial_pods", initial)
            .set("measured_pods", 30)
            .spawn()
    });
    for running in running {
        let outcome = running.wait();
        let records = &outcome.exits(0).phase("measure")["records"];
        assert!(records["throughput_mean"].as_f64() > Some(0.0), "{outcome}");
    }
    assert!(cluster.list("/api/v1/nodes").is_empty());
}
