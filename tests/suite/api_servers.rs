//! A sandbox with several API servers behind a balancer.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value as Json;

use crate::support::{Case, Cluster, eventually, unique};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases\
    ?labelSelector=apiserver.kubernetes.io/identity=kube-apiserver";

const ADDON: &str = r#"
    name: widgets
    program: {path: /bin/sh}
    args: [-c, 'exec sleep 3600']
    ready: https://127.0.0.1:{{ all_ports["kube-apiserver"].https }}/readyz
    before: |
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: widgets.example.com}
      spec:
        group: example.com
        scope: Namespaced
        names: {kind: Widget, plural: widgets}
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"#;

/// Takes a named sandbox down, even if the test fails.
struct Up<'a>(&'a Case, &'a str);

impl Drop for Up<'_> {
    fn drop(&mut self) {
        self.0.perfdsl(&["sandbox", "down", "--name", self.1]);
    }
}

fn can_unshare() -> bool {
    let trial = Command::new("unshare")
        .args(["--user", "--map-root-user", "--uts", "hostname", "trial"])
        .output();
    trial.is_ok_and(|output| output.status.success())
}

#[test]
fn two_api_servers_share_an_address_until_the_sandbox_is_down() {
    let (case, name) = (Case::empty().file("widgets.yaml", ADDON), unique("two"));
    let up = Up(&case, &name);
    let line = format!(
        "sandbox up --name {name} --api-servers 2 --addon widgets.yaml \
         --flag apiserver=--max-requests-inflight=777 --flag apiserver=--v=1"
    );
    let outcome = case.perfdsl(&Vec::from_iter(line.split(' ')));
    let kubeconfig = std::path::PathBuf::from(outcome.exits(0).stdout.trim());
    let home = kubeconfig.ancestors().nth(2).unwrap();
    for replica in [1, 2] {
        let log = home.join(format!("logs/kube-apiserver-{replica}.log"));
        let log = fs::read_to_string(log).unwrap();
        assert!(log.contains(r#"--max-requests-inflight="777""#), "{log}");
    }

    // Each client is a new connection.
    let mut start_times = BTreeSet::new();
    eventually("both replicas answer", || {
        let client = Cluster::connect(kubeconfig.clone());
        assert_eq!(client.list("/apis/example.com/v1/widgets"), [Json::Null; 0]);
        let metrics = client.text("/metrics");
        let mut lines = metrics.lines().map(str::to_owned);
        start_times.extend(lines.find(|line| line.starts_with("process_start_time_seconds")));
        start_times.len() == 2
    });

    let leases = if can_unshare() { 2 } else { 1 };
    let client = Cluster::connect(kubeconfig.clone());
    eventually("the Leases", || client.list(LEASES).len() == leases);

    let config: Json = serde_json::from_slice(&fs::read(&kubeconfig).unwrap()).unwrap();
    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap();
    drop(up);
    eventually("the balancer ends", || {
        TcpStream::connect(server.trim_start_matches("https://")).is_err()
    });
    fs::remove_dir_all(home).unwrap();
}

#[test]
fn a_run_takes_replicas_from_the_command_line_and_warns_if_they_share_a_lease() {
    let case = Case::shipped("quickstart.yaml")
        .args(["--addon", "kube-apiserver.replicas=2"])
        .file("bin/unshare", "#!/bin/sh\necho not permitted >&2; exit 1\n");
    fs::set_permissions(case.path("bin/unshare"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{path}", case.path("bin").display());
    let outcome = case.env("PATH", path).set("replicas", 3).run();
    outcome.exits(0).says(
        "the API servers will share one identity Lease, \
         since `unshare` cannot give each a hostname: not permitted",
    );
    let result = outcome.result().to_string();
    assert!(result.contains(r#""kube-apiserver.replicas":"2""#));
}

#[test]
fn a_count_of_api_servers_outside_the_limit_is_refused() {
    let limit = "a sandbox has from 1 to 5 API servers";
    for count in ["0", "6", "4294967297"] {
        let scenario = format!(
            "{{name: A, sandbox: {{api_servers: {count}}}, phases: [{{phase: a, steps: [{{hold: 1s}}]}}]}}"
        );
        Case::new(&scenario).validate().exits(2).says(limit);
        let up = Case::empty().perfdsl(&["sandbox", "up", "--api-servers", count]);
        up.exits(2).says(limit);
        let replicas = format!("apiserver.replicas={count}");
        let run = Case::shipped("quickstart.yaml").args(["--addon", &replicas]);
        run.run().exits(2).says(limit);
    }
}
