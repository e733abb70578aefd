//! A proxy on loopback that misbehaves on demand, in front of a real API server.
//!
//! It runs on a thread of its own and uses nothing from perfdsl, so any test can include it.

#![allow(
    dead_code,
    reason = "each program that includes this uses a part of it"
)]

mod body;
mod rules;
mod server;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use base64::Engine;
use serde_json::{Value as Json, json};
use tokio::sync::{mpsc, oneshot};

pub use rules::{Break, Fault, Request, Rule};

/// Stops when it is dropped.
pub struct Proxy {
    shared: Arc<Shared>,
    cluster: Json,
    kubeconfig: PathBuf,
    folder: tempfile::TempDir,
    _stop: oneshot::Sender<()>,
}

struct Shared {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    log: Vec<Request>,
    token: String,
    watches: Vec<(String, mpsc::UnboundedSender<Break>)>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Proxy {
    /// The token in `Proxy::kubeconfig`.
    pub const TOKEN: &str = "token-of-the-proxy";

    /// Forwards to the cluster of this kubeconfig, with its credentials.
    pub fn start(upstream: &Path) -> Proxy {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let cluster = json!({
            "server": format!("https://{}", listener.local_addr().unwrap()),
            "certificate-authority-data": base64::engine::general_purpose::STANDARD.encode(identity.cert.pem()),
        });
        let shared = Arc::new(Shared {
            state: Mutex::default(),
        });
        shared.state().token = Self::TOKEN.to_owned();
        let (stop, stopped) = oneshot::channel();
        let upstream = kube::config::Kubeconfig::read_from(upstream).unwrap();
        let serving = server::serve(listener, identity, upstream, shared.clone());
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap();
            runtime.spawn(serving);
            runtime.block_on(stopped).ok();
        });
        let folder = tempfile::tempdir().unwrap();
        let mut proxy = Proxy {
            shared,
            cluster,
            kubeconfig: PathBuf::new(),
            folder,
            _stop: stop,
        };
        proxy.kubeconfig = proxy.kubeconfig_for(json!({"token": Self::TOKEN}));
        proxy
    }

    /// A kubeconfig that leads through the proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Writes another, with a `user` such as `{"tokenFile": ...}` or `{"exec": ...}`.
    pub fn kubeconfig_for(&self, user: Json) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": self.cluster}],
            "users": [{"name": "proxy", "user": user}],
        });
        let path = self
            .folder
            .path()
            .join(format!("kubeconfig-{}", fastrand::u64(..)));
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// Adds a rule for later requests. The earliest rule that matches one is used.
    pub fn inject(&self, rule: Rule) {
        self.shared.state().rules.push(rule);
    }

    /// Removes every rule.
    pub fn heal(&self) {
        self.shared.state().rules.clear();
    }

    /// Breaks the open watches whose path and query contain `path`, and says how many there were.
    pub fn break_watches(&self, path: &str, how: Break) -> usize {
        let state = self.shared.state();
        let chosen = state.watches.iter().filter(|(url, _)| url.contains(path));
        chosen
            .filter(|(_, orders)| orders.send(how).is_ok())
            .count()
    }

    /// Blocks until there is such a watch, and breaks it.
    pub fn break_next_watch(&self, path: &str, how: Break) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.break_watches(path, how) == 0 {
            assert!(Instant::now() < deadline, "nothing watches `{path}`");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Answers 401 to later requests without this bearer token. At first it is `Proxy::TOKEN`.
    pub fn require_token(&self, token: &str) {
        self.shared.state().token = token.to_owned();
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.state().log.clone()
    }
}
