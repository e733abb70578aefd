//! What a user sees when the cluster, the network or the machine misbehaves.

mod cleanup;
mod credentials;
mod figures;
mod lost_events;
mod manifests;
mod owners;
mod ownership;
mod readings;
mod reports;
mod requests;
mod storage;
mod waits;
mod watches;

use std::fs;

use serde_json::{Value as Json, json};

use crate::proxy::Proxy;
use crate::support::{Case, Outcome, Running, cluster, unique};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const ROLES: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles";

const NOTE: &str = "
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: {{ name | default('note') }}}
";

/// A pod that stays Pending if it is `stuck`.
const POD: &str = "
    apiVersion: v1
    kind: Pod
    metadata: {name: {{ name }}}
    spec:
      nodeSelector: {{ {'no': 'such-node'} if stuck | default(false) else {} }}
      terminationGracePeriodSeconds: 0
      containers: [{name: idle, image: idle}]
";

/// Stands still until the test calls `resume`.
const PAUSE: &str = "
    steps:
      - exec: [sh, -c, 'touch paused; while [ -e paused ]; do sleep 0.05; done']
";

/// A case on the shared cluster, with the files above.
fn case(scenario: &str) -> Case {
    Case::new(scenario)
        .on_cluster()
        .fixture("deployment.yaml")
        .file("note.yaml", NOTE)
        .file("pod.yaml", POD)
        .file("pause.yaml", PAUSE)
}

/// A case behind a proxy, in a namespace that the test made.
struct Stage {
    case: Case,
    proxy: Proxy,
    namespace: String,
}

impl Stage {
    fn new(scenario: &str) -> Stage {
        let (proxy, namespace) = (Proxy::start(cluster().kubeconfig()), cluster().namespace());
        Stage {
            case: case(scenario)
                .kubeconfig(proxy.kubeconfig())
                .args(["--namespace", &namespace]),
            proxy,
            namespace,
        }
    }

    fn with(self, change: impl FnOnce(Case) -> Case) -> Stage {
        Stage {
            case: change(self.case),
            ..self
        }
    }

    /// The API path of a core resource in the namespace.
    fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    /// The ConfigMaps in the namespace, less the one that the cluster puts everywhere.
    fn notes(&self) -> Vec<Json> {
        cluster().list(&self.path("configmaps?fieldSelector=metadata.name!%3Dkube-root-ca.crt"))
    }

    /// Creates someone else's ConfigMap, and returns its path.
    fn add_note(&self, name: &str, data: Json) -> String {
        let note = json!({"metadata": {"name": name, "labels": {"role": "note"}}, "data": data});
        cluster().create(&self.path("configmaps"), note);
        self.path(&format!("configmaps/{name}"))
    }

    fn run(&self) -> Outcome {
        self.case.run()
    }

    /// Starts the run, and returns once this phase has begun.
    fn reach(&self, phase: &str) -> Running {
        let mut running = self.case.spawn();
        running.wait_for(&format!("phase {phase}"));
        running
    }
}

/// Starts the run, and returns once it stands still in `pause.yaml`.
fn paused(case: &Case) -> Running {
    let mut running = case.spawn();
    running.wait_for_file("paused");
    running
}

fn resume(case: &Case) {
    fs::remove_file(case.path("paused")).unwrap();
}

fn run_id(running: &Running) -> String {
    let output = running.output();
    let mut words = output.split_whitespace();
    words.find(|word| word.starts_with("run-")).unwrap().into()
}

/// The group and the definition of a kind `Widget` that no other test has.
fn widgets(scope: &str) -> (String, Json) {
    let group = unique("group") + ".example.com";
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    });
    (group, definition)
}

fn items(list: &Json) -> &[Json] {
    list.as_array().unwrap()
}

fn number(value: &Json) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("`{value}` is no number"))
}
