//! Jobs whose pods a kubelet runs from the image.

use serde_json::{Value as Json, json};

use super::pods::CRASH_LOOP;
use super::{Namespace, case, cluster, folder, kubectl, stand_in_image};
use crate::support::{Case, Outcome};

const SCENARIO: &str = r#"
    name: InCluster
    exports: [{template: status.j2, to: status.txt}]
    phases:
      - phase: load
        steps:
          - count: 6
            rate: 5/s
            apply:
              apiVersion: v1
              kind: Pod
              metadata: {name: "p-{{ index }}"}
              spec: {containers: [{name: main, image: IMAGE}]}
          - wait: count(pods where ready) == 6
            timeout: 5m
          - exec: [sh, -c, 'echo written > /tmp/file']
"#;

/// Runs a scenario as a Job under the restricted Pod Security level, until the Job has the condition
/// `end`. Gives `collect`'s outcome, and the Job's pods.
fn run_job(scenario: &str, flags: &[&str], end: &str) -> (Outcome, Vec<Json>) {
    let (home, workload) = (Namespace::new(), Namespace::new());
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster().patch(&home.paths[0], json!({"metadata": {"labels": restricted}}));
    let image = std::env::var("KUBELET_PERFDSL_IMAGE").unwrap_or("perfdsl:test".into());
    let line = format!(
        "job scenario.yaml --name bench -n {} --workload-namespace {} --image {image}",
        home.name, workload.name,
    );
    let case = case(&scenario.replace("IMAGE", &stand_in_image()))
        .file("status.j2", "{{ results.status }}");
    let printed = case.perfdsl(&[&Vec::from_iter(line.split(' ')), flags].concat());
    create(&case, &printed.exits(0).stdout);
    let collected = case.perfdsl(&["collect", "bench", "-n", &home.name]);
    let wait = format!(
        "wait job/bench --for=condition={end} --timeout=2m -n {}",
        home.name
    );
    assert_eq!(
        kubectl(&case, &Vec::from_iter(wait.split(' '))).code,
        0,
        "{collected}"
    );
    assert_eq!(workload.pods(), [Json::Null; 0]);
    (collected, home.pods())
}

/// As printed, but for the core that each pod requests, which a small node does not have to spare.
fn create(case: &Case, printed: &str) {
    let mut objects: Vec<Json> = serde_saphyr::from_multiple(printed).unwrap();
    assert!(
        objects
            .iter()
            .all(|object| object["metadata"]["namespace"].is_string())
    );
    let job = objects.last_mut().unwrap();
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "10m".into();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let case = case.clone().bytes("job.json", list.to_string());
    kubectl(&case, &["create", "-f", "job.json"]).exits(0);
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn a_job_runs_as_the_images_user_and_writes_its_folders() {
    let (collected, pods) = run_job(SCENARIO, &[], "Complete");
    assert_eq!(
        collected.exits(0).phase("load")["pod_latency"]["ready"]["count"],
        6
    );
    let export = folder(&collected).join("exports/status.txt");
    assert_eq!(std::fs::read_to_string(export).unwrap(), "passed");
    assert_eq!(pods.len(), 1);
}

/// OpenShift assigns such an id, which the image knows nothing of.
#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn two_shards_yield_one_run_as_an_arbitrary_user() {
    let flags = ["--shards=2", "--run-as-user=1000680000"];
    let (collected, pods) = run_job(SCENARIO, &flags, "Complete");
    assert_eq!(collected.exits(0).result()["shards"], 2);
    assert_eq!(collected.phase("load")["loads"][0]["requests"], 6);
    assert_eq!(pods.len(), 2);
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn a_failed_job_brings_back_the_log_of_its_stuck_pod() {
    let (collected, _) = run_job(CRASH_LOOP, &[], "Failed");
    collected.exits(1).says("cannot open the ledger");
    assert!(folder(&collected).join("diagnostics").is_dir());
}
