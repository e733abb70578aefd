//! Pods whose containers really start, crash and drain.

use serde_json::Value as Json;

use super::{Namespace, case, cluster, folder};

pub const CRASH_LOOP: &str = "
    name: Crash
    phases:
      - phase: start
        steps:
          - apply: stand-in.yaml
            with: {args: [-exit=3]}
          - wait: count(pods where .status.containerStatuses[0].restartCount >= 1) == 1
            timeout: 5m
          - wait: ready(pods)
            timeout: 1s
";

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn a_run_times_real_pods_and_leaves_nothing() {
    let outcome = case(
        "
        name: Plain
        phases:
          - phase: start
            steps:
              - apply: stand-in.yaml
                with: {replicas: 3}
              - wait: count(pods where ready) == 3
                timeout: 5m
              - check: all(pods, '://' in .status.containerStatuses[0].containerID)
              - record: {namespace: run.namespace}
        ",
    )
    .run();
    let phase = outcome.exits(0).phase("start");
    assert_eq!(phase["pod_latency"]["ready"]["count"], 3);
    let namespace = phase["records"]["namespace"].as_str().unwrap();
    assert_eq!(
        cluster().get(&format!("/api/v1/namespaces/{namespace}")),
        None
    );
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn a_rolling_update_ends_before_the_old_pods_have_used_their_grace_period() {
    let namespace = Namespace::new();
    let outcome = namespace
        .case(
            r#"
        name: Rolling
        objects:
          web: {kind: Deployment, name: stand-in}
        define:
          new: .metadata.labels.version == "2"
        phases:
          - phase: start
            steps:
              - apply: stand-in.yaml
                with: {replicas: 2, grace: 6, args: [-drain=1h]}
              - wait: ready(web)
                timeout: 5m
          - phase: roll
            steps:
              - patch: web
                merge: {spec: {template: {metadata: {labels: {version: "2"}}}}}
              - wait: ready(web)
                as: rolled-out
                timeout: 5m
              - check: count(pods where ready and new) == 2 and none(pods where ready and not new)
              - wait: none(pods where not new)
                as: drained
                timeout: 5m
              # A deadline is stored in whole seconds.
              - check: milestone("drained") > 5s and milestone("drained") > milestone("rolled-out")
        "#,
        )
        .run();
    assert_eq!(
        outcome.exits(0).phase("roll")["pod_latency"]["ready"]["count"],
        2
    );
    assert_eq!(
        namespace.pods(),
        [Json::Null; 0],
        "cleanup waits for the drain"
    );
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn a_crash_loop_shows_its_exit_code_restarts_and_log() {
    let namespace = Namespace::new();
    let outcome = namespace.case(CRASH_LOOP).run();
    let restarts = r"container `main` exited with code 3 \(Error\), \d+ restart";
    assert!(
        regex::Regex::new(restarts)
            .unwrap()
            .is_match(&outcome.stdout),
        "{outcome}"
    );
    outcome.exits(1).says("cannot open the ledger");

    let mut kept = folder(&outcome).join("diagnostics").read_dir().unwrap();
    let pod = kept.next().unwrap().unwrap().path();
    let read = |name: &str| std::fs::read_to_string(pod.join(name)).unwrap_or_default();
    assert!(read("object.json").contains("-exit=3"));
    assert!(read("events.txt").contains("Started"));
    assert!((read("main.log") + &read("main.previous.log")).contains("cannot open the ledger"));
}
