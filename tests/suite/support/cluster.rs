//! One real cluster for the whole test process, and someone else's hands in it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value as Json;
use tokio::runtime::Runtime;

use super::case::program;
use super::{Case, Running};

/// A run that lends out its sandbox until its folder is removed, or the test process ends in any way.
const HOLDER: &str = r#"
    name: SharedCluster
    timeout: 24h
    sandbox: SETTINGS
    phases:
      - phase: lend
        steps:
          - background:
              - repeat: 23h
                steps:
                  - exec: [sh, -c, 'until [ -e restart ]; do sleep 0.2; done']
                    timeout: 23h
                  - record: {turn: 'default(turn, 0) + 1'}
                  - {restart: apiserver, signal: kill, down_for: 8s, when: turn % 2 == 1}
                  - {restart: etcd, signal: kill, down_for: 8s, when: turn % 2 == 0}
                  - exec: [rm, restart]
          - exec: [sh, -c, 'cp "$KUBECONFIG" draft && mv draft kubeconfig && while [ -e kubeconfig ] && kill -0 "$TESTS"; do sleep 0.2; done']
            timeout: 23h
"#;

static SHARED: LazyLock<Cluster> = LazyLock::new(|| Cluster::start("{nodes: 30}"));

/// A sandbox of 30 nodes, started on first use. Give cluster-wide objects [`unique`] names.
pub fn cluster() -> &'static Cluster {
    &SHARED
}

/// A name that no other test has.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}

/// Its methods take API paths, such as `/api/v1/namespaces/x/pods?labelSelector=app%3Dweb`.
pub struct Cluster {
    kubeconfig: PathBuf,
    client: kube::Client,
    runtime: Runtime,
    _holder: Option<Running>,
}

impl Cluster {
    /// A sandbox that ends when it is dropped. `settings` is a scenario's `sandbox`, on one line.
    pub fn start(settings: &str) -> Cluster {
        let case = Case::new(&HOLDER.replace("SETTINGS", settings))
            .env("TESTS", std::process::id().to_string());
        let mut command = case.command("sh");
        // A static is never dropped, so the shell removes the folder. Its own group spares it Ctrl-C.
        let script = r#""$0" run --sandbox scenario.yaml; rm -rf "$1""#;
        command
            .args(["-c", script])
            .arg(program())
            .arg(case.path(""))
            .process_group(0);
        let mut holder = Running::start(&mut command, case.clone());
        holder.wait_for_file("kubeconfig");
        Cluster {
            _holder: Some(holder),
            ..Cluster::connect(case.path("kubeconfig"))
        }
    }

    /// A cluster that is up already.
    pub fn connect(kubeconfig: PathBuf) -> Cluster {
        #[expect(
            deprecated,
            reason = "kube is built with ring, and two providers clash"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let runtime = Runtime::new().unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(&kubeconfig).unwrap();
            let config =
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            kube::Client::try_from(config.unwrap()).unwrap()
        });
        Cluster {
            kubeconfig,
            client,
            runtime,
            _holder: None,
        }
    }

    /// Kills its API server, and the next time its etcd, and returns once that is back after 8 s.
    /// Every test that uses this cluster would notice.
    pub fn restart_a_server(&self) {
        let order = self.kubeconfig.with_file_name("restart");
        std::fs::write(&order, "").unwrap();
        super::eventually("the restart", || !order.exists());
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// `None` if it does not exist.
    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Json> {
        self.send("GET", path, None)
    }

    /// What is not JSON, such as metrics or a log.
    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        let request = http::Request::get(path).body(vec![]).unwrap();
        let reply = self.runtime.block_on(self.client.request_text(request));
        reply.expect(path)
    }

    /// The items of a collection.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Json> {
        self.get(path).expect(path)["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// Adds an object to the collection at `path`.
    #[track_caller]
    pub fn create(&self, path: &str, object: Json) -> Json {
        self.send("POST", path, Some(object)).expect(path)
    }

    /// Sends a merge patch.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: Json) -> Json {
        self.send("PATCH", path, Some(patch)).expect(path)
    }

    /// Does not wait, and accepts that the object is gone already.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.send("DELETE", path, None);
    }

    /// Creates a namespace. A run that is given it with `--namespace` ends some 5 s sooner.
    pub fn namespace(&self) -> String {
        let name = unique("test");
        self.create(
            "/api/v1/namespaces",
            serde_json::json!({"metadata": {"name": name}}),
        );
        name
    }

    #[track_caller]
    fn send(&self, method: &str, path: &str, body: Option<Json>) -> Option<Json> {
        let format = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", format);
        let request = request
            .body(body.map_or(vec![], |body| body.to_string().into_bytes()))
            .unwrap();
        match self.runtime.block_on(self.client.request(request)) {
            Ok(reply) => Some(reply),
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }
}
