//! What ready means, kind by kind.

use super::*;

/// An object at generation 2.
fn object(spec: Json, status: Json) -> Json {
    json!({"metadata": {"name": "x", "generation": 2}, "spec": spec, "status": status})
}

fn with(condition: &str) -> Json {
    json!({"conditions": [{"type": condition, "status": "True"}]})
}

fn trouble(kind: &str, spec: Json, status: Json) -> String {
    let object = project(kind, Vec::new(), &object(spec, status));
    assert!(!object.ready);
    object.trouble.unwrap().to_string()
}

#[test]
fn each_kind_is_ready_only_while_fresh_and_not_deleted() {
    let two = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2});
    let daemons = json!({"observedGeneration": 2, "desiredNumberScheduled": 1, "updatedNumberScheduled": 1, "numberAvailable": 1});
    let scaling =
        ["AbleToScale", "ScalingActive"].map(|name| json!({"type": name, "status": "True"}));
    let balanced = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
    for (kind, status) in [
        ("Pod", with("Ready")),
        ("Node", with("Ready")),
        ("NodePool.example.com", with("Ready")),
        ("Gateway.gateway.networking.k8s.io", with("Ready")),
        ("Deployment.example.com", with("Ready")),
        ("Job.batch", with("Complete")),
        (
            "CustomResourceDefinition.apiextensions.k8s.io",
            with("Established"),
        ),
        ("APIService.apiregistration.k8s.io", with("Available")),
        ("Deployment.apps", two.clone()),
        ("StatefulSet.apps", two.clone()),
        ("ReplicaSet.apps", two),
        ("DaemonSet.apps", daemons),
        (
            "HorizontalPodAutoscaler.autoscaling",
            json!({"conditions": scaling}),
        ),
        ("Namespace", json!({"phase": "Active"})),
        ("PersistentVolumeClaim", json!({"phase": "Bound"})),
        ("Service", balanced),
    ] {
        let ready = |object: &Json| project(kind, Vec::new(), object).ready;
        let good = object(json!({"replicas": 2, "type": "LoadBalancer"}), status);
        assert!(ready(&good), "{kind}");
        let [mut new, mut stale, mut deleting] = [(); 3].map(|()| good.clone());
        new["status"] = json!({});
        stale["status"]["observedGeneration"] = 1.into();
        deleting["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        assert!(
            !ready(&new) && !ready(&stale) && !ready(&deleting),
            "{kind}"
        );
    }
}

#[test]
fn some_objects_need_no_more_than_to_exist() {
    for kind in ["ConfigMap", "Service", "Role.rbac.authorization.k8s.io"] {
        let object = project(kind, Vec::new(), &json!({"metadata": {"name": "x"}}));
        assert!(object.ready && object.current, "{kind}");
    }
    let scaled_to_zero = object(json!({"replicas": 0}), json!({"observedGeneration": 2}));
    assert!(project("Deployment.apps", Vec::new(), &scaled_to_zero).ready);
}

#[test]
fn a_rollout_is_finished_when_old_pods_are_gone() {
    let status = json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 2, "availableReplicas": 2});
    assert_eq!(
        trouble("Deployment.apps", json!({"replicas": 2}), status),
        "`replicas` is 3, not 2"
    );

    let status = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 1, "readyReplicas": 2, "availableReplicas": 2});
    let partitioned = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
    assert!(
        project(
            "StatefulSet.apps",
            Vec::new(),
            &object(partitioned, status.clone())
        )
        .ready
    );
    assert_eq!(
        trouble("StatefulSet.apps", json!({"replicas": 2}), status),
        "`updatedReplicas` is 1, not 2"
    );
}

#[test]
fn stale_conditions_do_not_hold() {
    let read = |status| {
        let object = project(
            "Gadget.example.com",
            vec![Field::Condition("Ready".into())],
            &object(json!({}), status),
        );
        (object.fields[0] == true, object.ready, object.current)
    };
    let at =
        |generation| json!([{"type": "Ready", "status": "True", "observedGeneration": generation}]);
    assert_eq!(read(json!({"conditions": at(2)})), (true, true, true));
    assert_eq!(read(json!({"conditions": at(1)})), (false, false, false));
    assert_eq!(
        read(json!({"conditions": at(1), "observedGeneration": 2})),
        (false, false, true)
    );
    assert_eq!(
        read(json!({"conditions": at(2), "observedGeneration": "1"})),
        (false, false, false)
    );
    assert_eq!(read(json!({"replicas": 0})), (false, false, false));
}

#[test]
fn trouble_gives_the_cause() {
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes"});
    assert_eq!(
        trouble("Pod", json!({}), json!({"conditions": [unschedulable]})),
        "Unschedulable: 0/3 nodes"
    );
    let waiting =
        json!({"containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]});
    assert_eq!(
        trouble("Pod", json!({"nodeName": "n"}), waiting),
        "ErrImagePull"
    );
    let exit = json!({"terminated": {"exitCode": 3, "reason": "Error"}});
    let looping = json!({"name": "main", "restartCount": 2, "lastState": exit, "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    assert_eq!(
        trouble(
            "Pod",
            json!({"nodeName": "n"}),
            json!({"containerStatuses": [looping]})
        ),
        "CrashLoopBackOff: container `main` exited with code 3 (Error), 2 restarts"
    );
    let failed =
        json!({"phase": "Failed", "initContainerStatuses": [{"name": "setup", "state": exit}]});
    assert_eq!(
        trouble("Pod", json!({"nodeName": "n"}), failed),
        "Failed: container `setup` exited with code 3 (Error)"
    );
    assert_eq!(
        trouble("Job.batch", json!({}), with("Failed")),
        "Failed=True"
    );
    let held =
        json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["a/b"]}});
    let held = project("ConfigMap", Vec::new(), &held);
    assert!(held.deleting);
    assert_eq!(
        held.trouble.as_deref(),
        Some("being deleted, held by finalizer `a/b`")
    );
    let long =
        json!({"conditions": [{"type": "Ready", "status": "False", "message": "é".repeat(9000)}]});
    assert!(trouble("Node", json!({}), long).len() <= 400);
}

#[test]
fn requests_add_up_as_the_scheduler_adds_them() {
    let container = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
    let cpu = |spec, status| {
        project(
            "Pod",
            vec![Field::Requests("cpu".into())],
            &object(spec, status),
        )
        .fields[0]
            .clone()
    };
    let mut spec = json!({"containers": [container("100m"), container("200m"), {}]});
    assert_eq!(cpu(spec.clone(), json!({})), 0.3);
    assert_eq!(cpu(spec.clone(), json!({"phase": "Succeeded"})), 0.0);
    spec["initContainers"] = json!([container("1"), container("250m")]);
    assert_eq!(cpu(spec.clone(), json!({})), 1.0);
    spec["initContainers"][0]["restartPolicy"] = "Always".into();
    assert_eq!(cpu(spec.clone(), json!({})), 1.3);
    spec["resources"] = json!({"requests": {"cpu": "2"}});
    spec["overhead"] = json!({"cpu": "50m"});
    assert_eq!(cpu(spec, json!({})), 2.05);
}
