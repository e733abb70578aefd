//! A source is all of its replicas: real API servers behind a TCP balancer.

use std::fs;

use serde_json::json;

use crate::support::{Case, Cluster, repository};

#[test]
fn the_requests_of_three_api_servers_are_summed() {
    let cluster = Cluster::start("{nodes: 1, api_servers: 3}");
    let scenario = fs::read_to_string(repository("tests/cases/two-servers.yaml")).unwrap();
    let case = Case::new(&scenario).kubeconfig(cluster.kubeconfig());
    let outcome = case.args(["--namespace", "default"]).run();
    outcome.exits(1).lacks("restart").lacks("only a part");
    assert_eq!(
        outcome.result()["series"]["posts"]["values"],
        json!([100, 100, 100, 100])
    );
    let window = &outcome.phase("w4")["windows"]["api"];
    assert_eq!(window["instances"].as_array().unwrap().len(), 3);
}

#[test]
fn servers_without_leases_are_found_by_path_by_name_and_by_samples() {
    let scenario = r#"
        name: Replicas
        sandbox:
          nodes: 1
          api_servers: 2
          flags: {kube-apiserver: [--feature-gates=APIServerIdentity=false]}
        metrics:
          by_path: {path: /metrics, sample: {every: 1h, series: [apiserver_request_total]}}
          apiserver: {}
        phases:
          - phase: p
            steps:
              - apply: {apiVersion: v1, kind: Secret, metadata: {name: "s{{ index }}"}}
                count: 60
              - record: {sampled: 'delta(by_path.apiserver_request_total{verb="POST",resource="secrets"})'}
              - scrape: by_path
              - scrape: apiserver
              - record:
                  path: delta(by_path.apiserver_request_total{verb="POST",resource="secrets"})
                  name: count(apiserver.apiserver_request_duration_seconds{verb="POST",resource="secrets"})
              - check: restarts(by_path) == 0 and restarts(apiserver) == 0
    "#;
    let outcome = Case::new(scenario).run();
    let phase = outcome.exits(0).phase("p");
    assert_eq!(
        phase["records"],
        json!({"sampled": 60, "path": 60, "name": 60})
    );
    assert_eq!(phase["lower_bounds"], json!([]));
    let windows = &phase["windows"];
    let instances = |source: &str| windows[source]["instances"].as_array().unwrap().len();
    assert_eq!((instances("by_path"), instances("apiserver")), (2, 2));
}
