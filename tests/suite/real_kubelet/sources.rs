//! Metrics and profiles of a controller that runs in pods.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value as Json, json};

use super::{Namespace, cluster, folder, kubectl};
use crate::support::{Case, eventually};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

/// A namespace in which the stand-in runs already, behind a Service.
pub fn controller(replicas: usize) -> Namespace {
    let mut namespace = Namespace::new();
    let account = json!({"kind": "ServiceAccount", "name": "default", "namespace": namespace.name});
    bind(&mut namespace, "system:auth-delegator", account);
    let install = r#"
        name: Install
        params: {replicas: 1}
        phases:
          - phase: install
            steps:
              - apply: stand-in.yaml
              - apply:
                  apiVersion: v1
                  kind: Service
                  metadata: {name: stand-in}
                  spec: {selector: {app: stand-in}, ports: [{port: 80, targetPort: metrics}]}
              - wait: count(pods where ready) == replicas
                timeout: 5m
    "#;
    let case = namespace.case(install).set("replicas", replicas);
    case.args(["--keep"]).run().exits(0);
    namespace
}

fn bind(namespace: &mut Namespace, role: &str, subject: Json) {
    let role = json!({"kind": "ClusterRole", "name": role});
    namespace.create_outside(BINDINGS, json!({"roleRef": role, "subjects": [subject]}));
}

/// Sends three pieces of work to `target`, and checks that its counter gains just those.
fn counting(target: &str) -> String {
    let work = target.replacen("port:", "path: /work, port:", 1);
    format!(
        "
        name: Counting
        metrics:
          app: {{{target}}}
        phases:
          - phase: work
            steps:
              - repeat: 3
                steps: [{{http: {{{work}}}}}]
              - scrape: app
              - check: delta(app.work_total) == 3 and restarts(app) == 0
        "
    )
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn the_pod_proxy_reaches_a_pod_and_a_service() {
    let namespace = controller(1);
    for target in [
        "pod: {labels: app=stand-in, port: metrics}",
        "service: {name: stand-in, port: 80}",
    ] {
        namespace
            .case(&counting(target))
            .run()
            .exits(0)
            .lacks("port-forward");
    }
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn a_port_forward_reaches_what_the_api_server_cannot_dial() {
    let namespace = controller(1);
    let scenario = counting("pod: {labels: app=stand-in, port: 6060}");
    namespace.case(&scenario).run().exits(0);
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn profiles_come_from_the_pod() {
    let namespace = controller(1);
    let outcome = namespace
        .case(
            "
        name: Profiles
        metrics:
          app: {pod: {labels: app=stand-in, port: 8080}}
        phases:
          - phase: idle
            steps:
              - {profile: app, kinds: [heap, goroutine, cpu], for: 1s}
              - hold: 1s
        ",
        )
        .run();
    let profiles = folder(outcome.exits(0)).join("profiles");
    for (kind, word) in [
        ("heap", "inuse_space"),
        ("goroutine", "main.main"),
        ("cpu", "nanoseconds"),
    ] {
        let file = fs::File::open(profiles.join(format!("idle.app.{kind}.pprof"))).unwrap();
        let mut profile = Vec::new();
        std::io::copy(&mut flate2::read::GzDecoder::new(file), &mut profile).unwrap();
        assert!(String::from_utf8_lossy(&profile).contains(word), "{kind}");
    }
}

/// The kubeconfig of a new administrator, whose only credential is a certificate that the cluster signed.
fn certificate_user(namespace: &mut Namespace) -> String {
    let user = namespace.name.clone();
    bind(
        namespace,
        "cluster-admin",
        json!({"kind": "User", "name": user}),
    );
    let (key, mut subject) = (KeyPair::generate().unwrap(), CertificateParams::default());
    subject.distinguished_name.push(DnType::CommonName, &user);
    let request = subject.serialize_request(&key).unwrap().pem().unwrap();
    let path = namespace.create_outside(
        "/apis/certificates.k8s.io/v1/certificatesigningrequests",
        json!({"spec": {
            "request": BASE64_STANDARD.encode(request),
            "signerName": "kubernetes.io/kube-apiserver-client",
            "usages": ["client auth"],
            "expirationSeconds": 3600,
        }}),
    );
    let approved = json!({"type": "Approved", "status": "True"});
    cluster().patch(
        &format!("{path}/approval"),
        json!({"status": {"conditions": [approved]}}),
    );
    let certificate = || cluster().get(&path).unwrap()["status"]["certificate"].take();
    eventually("the certificate is signed", || certificate().is_string());

    let admin = Case::empty().kubeconfig(cluster().kubeconfig());
    let view = kubectl(
        &admin,
        &["config", "view", "--minify", "--flatten", "-o=json"],
    );
    let mut config: Json = serde_json::from_str(&view.exits(0).stdout).unwrap();
    config["users"][0]["user"] = json!({
        "client-certificate-data": certificate(),
        "client-key-data": BASE64_STANDARD.encode(key.serialize_pem()),
    });
    config.to_string()
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn a_client_certificate_user_reads_a_protected_port() {
    let mut namespace = controller(1);
    let kubeconfig = certificate_user(&mut namespace);
    let run = |auth: bool| {
        let target =
            format!("pod: {{labels: app=stand-in, port: 8443, https: true, auth: {auth}}}");
        let case = namespace
            .case(&counting(&target))
            .bytes("user", &kubeconfig);
        case.args(["--kubeconfig", "user"]).run()
    };
    run(false).exits(3).says("401");
    run(true).exits(0);
    let pod = namespace.pods().remove(0)["metadata"]["name"].take();
    let (name, pod) = (&namespace.name, pod.as_str().unwrap());
    let metrics = cluster().text(&format!(
        "/api/v1/namespaces/{name}/pods/{pod}:8080/proxy/metrics"
    ));
    assert!(
        metrics.contains(r#"last_user{name="system:serviceaccount:"#),
        "{metrics}"
    );
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn a_replaced_pod_is_a_restart_and_its_count_a_lower_bound() {
    let namespace = controller(1);
    let outcome = namespace
        .case(
            "
        name: Replaced
        metrics:
          app: {pod: {labels: app=stand-in, port: 8080}}
        phases:
          - phase: replace
            steps:
              - repeat: 3
                steps: [&work {http: {pod: {labels: app=stand-in, port: 8080, path: /work}}}]
              - {delete: pods, foreign: true}
              - wait: count(pods) == 1 and ready(pods)
                timeout: 5m
              - repeat: 2
                steps: [*work]
              - scrape: app
              - {check: restarts(app) == 1, as: restarted}
              - {check: delta(app.work_total) > 1, as: what-is-known}
              - {check: delta(app.work_total) < 4, as: what-was-lost}
        ",
        )
        .run();
    let checks = outcome.exits(1).phase("replace")["checks"].take();
    let passed = Vec::from_iter(
        checks
            .as_array()
            .unwrap()
            .iter()
            .map(|check| &check["passed"]),
    );
    assert_eq!(passed, [true, true, false], "{outcome}");
}

#[test]
#[ignore = "needs a cluster with kubelets in KUBELET_KUBECONFIG"]
fn all_sums_a_counter_over_two_pods() {
    let namespace = controller(2);
    let pods = namespace.pods();
    let name = |index: usize| pods[index]["metadata"]["name"].as_str().unwrap();
    let case = namespace.case(
        r#"
        name: All
        params: {one: "", other: ""}
        metrics:
          by_labels: {pod: {labels: app=stand-in, port: 8080, all: true}}
          by_service: {service: {name: stand-in, port: 80, all: true}}
        phases:
          - phase: work
            steps:
              - each: '[one, one, one, other, other]'
                as: pod
                steps:
                  - http: /api/v1/namespaces/{{ run.namespace }}/pods/{{ pod }}:8080/proxy/work
              - scrape: by_labels
              - scrape: by_service
              - check: delta(by_labels.work_total) == 5 and delta(by_service.work_total) == 5
              - check: delta(by_labels.work_total{instance=one}) == 3
              - check: restarts(by_labels) == 0
        "#,
    );
    case.set("one", name(0))
        .set("other", name(1))
        .run()
        .exits(0);
}
