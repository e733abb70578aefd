//! `restart` of a controller's pod.

use serde_json::json;

use super::sources::controller;
use super::{cluster, stand_in_image};
use crate::support::Case;

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn a_restarted_pod_loses_no_count_and_tells_its_true_peak() {
    for (replicas, all) in [(1, false), (2, true)] {
        let namespace = controller(replicas);
        let case = namespace.case(
            r#"
            name: Restarted
            params: {pods_at_once: 1, all: false}
            metrics:
              app: {pod: {labels: app=stand-in, port: 8080, all: all}}
            phases:
              - phase: restart
                steps:
                  - &work {http: {pod: {labels: app=stand-in, port: 8080, path: /work, all: all}}}
                  - {http: {pod: {labels: app=stand-in, port: 8080, path: /spike}}}
                  - {check: peak_memory(app) > 64Mi, when: not all}
                  - {restart: app, foreign: true, as: back, timeout: 5m}
                  - *work
                  - {restart: app, foreign: true, signal: kill, timeout: 5m}
                  - *work
                  - scrape: app
                  - check: restarts(app) == 2 * pods_at_once
                  - check: delta(app.work_total) == 3 * pods_at_once
                  - check: last(app.work_total) == pods_at_once
                  - {check: peak_memory(app) < 64Mi, when: not all}
            "#,
        );
        let outcome = case.set("pods_at_once", replicas).set("all", all).run();
        outcome.exits(0).lacks("source `app`");
    }
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn recovery_restarts_a_pod_in_the_middle_of_a_rollout() {
    let namespace = controller(1);
    let before = namespace.pods()[0]["metadata"]["uid"].clone();
    let case = Case::shipped("recovery.yaml")
        .kubeconfig(cluster().kubeconfig())
        .args(["--variant", "small"])
        .set("deployments", 1)
        .set("replicas", 20)
        .set("image", stand_in_image())
        .set("controller_namespace", &namespace.name)
        .set("controller_labels", "app=stand-in")
        .set("controller_lease", "")
        .set("controller_port", 8080)
        .set("controller_secure", false);
    case.run().exits(2).says("`foreign: true`");
    assert_eq!(namespace.pods()[0]["metadata"]["uid"], before);

    let outcome = case.set("foreign", true).run();
    let phase = outcome.exits(0).phase("recover");
    assert!(phase["records"]["cold_start_memory"].as_f64() > Some(1e6));
    assert_eq!(phase["lower_bounds"], json!([]));
    assert_ne!(namespace.pods()[0]["metadata"]["uid"], before);
}
