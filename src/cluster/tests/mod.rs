//! Tests against the real API server. `Stage::other` acts as someone else who uses the cluster.

mod cleanup;
mod client;
mod faults;
mod ignored_patches;
mod putting_back;
mod recovery;
mod refusals;
mod writes;

use std::{path::Path, time::Duration};

use serde_json::{Value as Json, json};

use super::{
    Cleaned, Client, Error, Ref, RestConfig, RunOptions, Session, Written,
    delete::Propagation,
    retry::{Call, MERGE_PATCH},
};
use crate::sandbox::testing::kubeconfig;

async fn connect(kubeconfig: &Path) -> Client {
    let target = RestConfig::load(Some(kubeconfig), None)
        .await
        .unwrap()
        .unwrap();
    Client::connect(&target).await.unwrap()
}

fn unique(prefix: &str) -> String {
    format!("{prefix}-{:x}", fastrand::u64(..))
}

/// A namespace name and a results folder of a test's own.
struct Stage {
    other: Client,
    namespace: String,
    results: tempfile::TempDir,
}

impl Stage {
    /// The namespace does not exist yet.
    async fn empty() -> Self {
        Self {
            other: connect(kubeconfig()).await,
            namespace: unique("cluster"),
            results: tempfile::tempdir().unwrap(),
        }
    }

    /// The namespace is someone else's, which spares the 5 s that deleting one takes.
    async fn shared() -> Self {
        let stage = Self::empty().await;
        stage.plant(namespace(&stage.namespace)).await;
        stage
    }

    fn session(&self, client: Client, namespace_given: bool) -> Session {
        let id = unique("run");
        let folder = self.results.path().join(&id);
        std::fs::create_dir(&folder).unwrap();
        let (scenario, namespace) = ("Test".into(), self.namespace.clone());
        let journal = folder.join("journal.jsonl");
        Session::new(
            client,
            RunOptions {
                id,
                scenario,
                namespace,
                namespace_given,
                journal,
            },
        )
    }

    async fn run(&self) -> Session {
        self.run_through(kubeconfig()).await
    }

    async fn run_through(&self, kubeconfig: &Path) -> Session {
        let session = self.session(connect(kubeconfig).await, true);
        session.open().await.unwrap();
        session
    }

    async fn plant(&self, manifest: Json) -> Ref {
        let prepared = super::Prepared::new(&self.other, manifest, &self.namespace)
            .await
            .unwrap();
        let call = Call::create(prepared.collection(), &prepared.body);
        let object = self.other.call(&call, &()).await.unwrap();
        Ref::of(&prepared.target.kind, &object["metadata"])
    }

    async fn change(&self, target: &Ref, patch: Json) {
        let call = Call::patch(target.path(), MERGE_PATCH, &patch);
        self.other.call(&call, &()).await.unwrap();
    }

    async fn remove(&self, target: &Ref) {
        self.other
            .delete(target, Propagation::Background, &())
            .await
            .unwrap();
    }

    /// Null if it does not exist.
    async fn read(&self, target: &Ref) -> Json {
        self.other
            .object(&target.path())
            .await
            .unwrap()
            .unwrap_or_default()
    }

    async fn is_gone(&self, target: &Ref) -> bool {
        self.read(target).await.is_null()
    }

    async fn pods(&self) -> Vec<Json> {
        let path = format!("/api/v1/namespaces/{}/pods", self.namespace);
        let list = self.other.object(&path).await.unwrap().unwrap();
        list["items"].as_array().unwrap().clone()
    }
}

async fn try_apply(session: &Session, manifest: Json, foreign: bool) -> Result<Written, Error> {
    session
        .apply(session.prepare(manifest).await?, foreign, &())
        .await
}

async fn apply(session: &Session, manifest: Json) -> Ref {
    try_apply(session, manifest, false).await.unwrap().target
}

async fn clean(session: &Session) {
    let Cleaned { left, warnings } = session.cleanup().await;
    assert_eq!([left, warnings].concat(), [""; 0]);
}

async fn until(done: impl AsyncFn() -> bool) {
    let wait = async {
        while !done().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait)
        .await
        .unwrap();
}

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}

fn namespace(name: &str) -> Json {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn config_map(name: &str, data: Json) -> Json {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn cluster_role() -> Json {
    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": unique("role")}})
}

fn deployment(name: &str, replicas: u32) -> Json {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "main", "image": "pause", "env": [{"name": "A", "value": "1"}]}]},
            },
        },
    })
}

/// Defines the kind `Widget` in this group.
fn definition(group: &str) -> Json {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    })
}

fn widget(group: &str, finalizers: &[&str]) -> Json {
    json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": "w", "finalizers": finalizers}})
}
