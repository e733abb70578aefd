//! A sandbox of the benchmark's own, which is taken down when dropped.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use http::{Method, Request, header};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use crate::{Options, Result};

pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const NODES: &str = "/api/v1/nodes";

pub struct Sandbox {
    pub kubeconfig: PathBuf,
    pub client: kube::Client,
    pub startup: Duration,
    _down: Down,
}

struct Down {
    perfdsl: PathBuf,
    name: String,
}

impl Sandbox {
    pub async fn up(options: &Options, args: &[&str]) -> Result<Sandbox> {
        let down = Down {
            perfdsl: options.perfdsl.clone(),
            name: format!("bench-{:08x}", fastrand::u32(..)),
        };
        let start = Instant::now();
        let output = down.command("up").args(args).output()?;
        let startup = start.elapsed();
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        let kubeconfig = PathBuf::from(String::from_utf8(output.stdout)?.trim());
        Ok(Sandbox {
            client: connect(&kubeconfig).await?,
            kubeconfig,
            startup,
            _down: down,
        })
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        let request = Request::get(path).body(Vec::new())?;
        Ok(self.client.request_text(request).await?)
    }

    pub async fn send(&self, method: Method, path: &str, body: &Value) -> Result {
        let request = (Request::builder().method(method).uri(path))
            .header(header::CONTENT_TYPE, "application/json")
            .body(serde_json::to_vec(body)?)?;
        self.client.request_text(request).await?;
        Ok(())
    }
}

pub async fn connect(kubeconfig: &Path) -> Result<kube::Client> {
    #[expect(deprecated, reason = "kube is built with ring")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let file = Kubeconfig::read_from(kubeconfig)?;
    let mut config =
        kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}

impl Down {
    fn command(&self, action: &str) -> Command {
        let mut command = Command::new(&self.perfdsl);
        command.args(["sandbox", action, "--name", &self.name]);
        command
    }
}

impl Drop for Down {
    fn drop(&mut self) {
        let output = self.command("down").output();
        if !output.is_ok_and(|output| output.status.success()) {
            eprintln!("warning: the sandbox `{}` may still be up", self.name);
        }
    }
}
