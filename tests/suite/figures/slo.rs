use serde_json::{Value as Json, json};

use crate::leaks::{assert_check, case};
use crate::support::{Case, cluster, prometheus, unique};

#[test]
fn the_load_follows_the_nodes_and_every_objective_is_judged() {
    let case = Case::shipped("slo/kubernetes.yaml").on_cluster();
    let case = case.args(["--namespace", &cluster().namespace()]);
    let case = case
        .set("usable_nodes", 1)
        .set("pods_per_node", 10)
        .set("pods_a_second", 50);
    // Other tests load the same machine and the same API server.
    let limits = ["resource_limit", "list_limit", "startup_limit"];
    let outcome = limits
        .iter()
        .fold(case, |case, limit| case.set(limit, "1h"))
        .run();
    let result = outcome.exits(0).result();
    assert_eq!(outcome.phase("create")["pod_latency"]["ready"]["count"], 10);
    let startup = &outcome.phase("pod-startup")["records"];
    assert_eq!(startup["slo_startup_pods"], 10);
    assert_check(&result, "pod-startup", true, "");
    assert_check(&result, "api-call-latency", true, "groups passed");
    let posts =
        r#"slo_api_count{resource="deployments", subresource="", verb="POST", scope="resource"}"#;
    assert!(outcome.phase("api-calls")["records"][posts].as_u64() >= Some(12));
}

/// No one else writes the test's own kind, so Prometheus's totals of it are those of the run.
#[test]
fn the_fragment_needs_no_file_and_agrees_with_prometheus() {
    let kubeconfig = std::fs::read_to_string(cluster().kubeconfig()).unwrap();
    let kubeconfig: Json = serde_saphyr::from_str(&kubeconfig).unwrap();
    let server = kubeconfig["clusters"][0]["cluster"]["server"]
        .as_str()
        .unwrap();
    let (_prometheus, address) = prometheus(|_| {
        let job = json!({
            "job_name": "api",
            "scheme": "https",
            "tls_config": {"insecure_skip_verify": true},
            "authorization": {"credentials": kubeconfig["users"][0]["user"]["token"]},
            "static_configs": [{"targets": [server.trim_start_matches("https://")]}],
        });
        json!({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]}).to_string()
    });
    let scenario = r#"
        name: Mine
        params: {url: "", group: "", limits: {default: {}}}
        metrics:
          prom: {prometheus: "{{ url }}"}
        objects:
          widgets: {kind: "slowidgets.{{ group }}"}
        define:
          calls: '"{group=\"" + group + "\", verb=~\"POST|PATCH\"}"'
          counts: '"apiserver_request_sli_duration_seconds_count" + calls'
          buckets: '"apiserver_request_sli_duration_seconds_bucket" + calls'
        phases:
          - phase: define
            steps:
              - apply:
                  apiVersion: apiextensions.k8s.io/v1
                  kind: CustomResourceDefinition
                  metadata: {name: "slowidgets.{{ group }}"}
                  spec:
                    group: "{{ group }}"
                    scope: Namespaced
                    names: {plural: slowidgets, kind: SloWidget}
                    versions:
                      - name: v1
                        served: true
                        storage: true
                        schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
              - use: slo/kubernetes
                with: {pod_startup: false, resource_limit: 1h, list_limit: 1h}
          - phase: load
            steps:
              - apply: {apiVersion: "{{ group }}/v1", kind: SloWidget, metadata: {name: "w-{{ index }}"}}
                count: 20
              - {patch: widgets, merge: {spec: {size: 1}}}
              - apply: deployment.yaml
                with: {name: web, replicas: 3}
              - wait: count(pods where ready) == 3
              - use: slo/kubernetes
                with: {resource_limit: 1h, list_limit: 1h, startup_limit: 1h, limits: {PATCH slowidgets: 1ns}}
              - record: {slowest: 'max(time_between(pods, exists, .status.phase == "Running"))'}
              - repeat: 300
                until: default(scraped, 0) >= 40
                steps:
                  - hold: 500ms
                  - record: {scraped: 'promql(prom, "sum(" + counts + ")")'}
              - record:
                  count: promql(prom, "sum by (verb) (" + counts + ")")
                  p50: promql(prom, "histogram_quantile(0.5, sum by (verb, le) (" + buckets + "))")
                  p99: promql(prom, "histogram_quantile(0.99, sum by (verb, le) (" + buckets + "))")
                by: [verb]
    "#;
    let case = case(scenario)
        .fixture("deployment.yaml")
        .set("url", format!("http://{address}"));
    let outcome = case.set("group", unique("slo") + ".example.com").run();
    let load = outcome.exits(1).phase("load");
    let group = |verb| {
        format!(r#"{{resource="slowidgets", subresource="", verb="{verb}", scope="resource"}}"#)
    };
    for verb in ["POST", "PATCH"] {
        for figure in ["count", "p50", "p99"] {
            let value = |name: String| load["records"][&name].as_f64().expect(&name);
            let ours = value(format!("slo_api_{figure}{}", group(verb)));
            let theirs = value(format!("{figure}{{verb=\"{verb}\"}}"));
            assert!(
                (ours - theirs).abs() < 1e-9,
                "{verb} {figure}: {ours}, {theirs}"
            );
        }
    }
    outcome.says(&format!("groups failed: {}", group("PATCH")));
    // Of three values, the nearest rank to 99% is the last.
    assert_eq!(
        load["records"]["slo_startup_p99"],
        load["records"]["slowest"]
    );
}
