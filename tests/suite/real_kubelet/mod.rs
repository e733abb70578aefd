//! What only a cluster with kubelets can show. `docs/install.md` says how to run these.

mod jobs;
mod pods;
mod restarts;
mod sources;

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::support::{Case, Cluster, Outcome, Running, unique};

/// A Deployment of `tests/stand_in`, as a template.
const STAND_IN: &str = r#"
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: stand-in}
    spec:
      replicas: {{ replicas | default(1) }}
      selector: {matchLabels: {app: stand-in}}
      template:
        metadata: {labels: {app: stand-in}}
        spec:
          terminationGracePeriodSeconds: {{ grace | default(1) }}
          containers:
            - name: main
              image: IMAGE
              args: {{ args | default([]) }}
              ports: [{name: metrics, containerPort: 8080}]
              readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
"#;

fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Option<Cluster>> = LazyLock::new(|| {
        let path = std::env::var_os("KUBELET_KUBECONFIG").filter(|path| !path.is_empty())?;
        Some(Cluster::connect(std::path::absolute(path).unwrap()))
    });
    CLUSTER.as_ref().expect(
        "set KUBELET_KUBECONFIG to the kubeconfig of a throwaway cluster with kubelets; see docs/install.md",
    )
}

fn stand_in_image() -> String {
    std::env::var("KUBELET_STAND_IN_IMAGE").unwrap_or("stand-in:test".into())
}

/// A scenario beside `stand-in.yaml`, on the cluster with kubelets.
fn case(scenario: &str) -> Case {
    Case::new(scenario)
        .file(
            "stand-in.yaml",
            &STAND_IN.replace("IMAGE", &stand_in_image()),
        )
        .kubeconfig(cluster().kubeconfig())
}

fn kubectl(case: &Case, arguments: &[&str]) -> Outcome {
    Running::start(case.command("kubectl").args(arguments), case.clone()).wait()
}

/// A test's namespace. Dropping it deletes it, and any other paths that the test has added.
struct Namespace {
    name: String,
    paths: Vec<String>,
}

impl Namespace {
    fn new() -> Namespace {
        let name = cluster().namespace();
        let paths = vec![format!("/api/v1/namespaces/{name}")];
        Namespace { name, paths }
    }

    fn case(&self, scenario: &str) -> Case {
        case(scenario).args(["--namespace", &self.name])
    }

    /// Creates a cluster-wide object under a name of its own, and gives its path.
    fn create_outside(&mut self, collection: &str, mut object: serde_json::Value) -> String {
        let name = unique(&self.name);
        object["metadata"]["name"] = name.as_str().into();
        cluster().create(collection, object);
        let path = format!("{collection}/{name}");
        self.paths.push(path.clone());
        path
    }

    fn pods(&self) -> Vec<serde_json::Value> {
        cluster().list(&format!("/api/v1/namespaces/{}/pods", self.name))
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        self.paths.iter().for_each(|path| cluster().delete(path));
    }
}

/// The only run's folder.
fn folder(outcome: &Outcome) -> PathBuf {
    outcome.folders().remove(0)
}
