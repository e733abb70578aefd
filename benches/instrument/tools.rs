//! How each tool is run and read, and the objects that both are given.

use std::fs;
use std::path::Path;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::child::{Folder, Usage};
use crate::{Options, Result};

fn pod_spec() -> Value {
    json!({"containers": [{"name": "idle", "image": "registry.k8s.io/pause:3.10"}]})
}

pub fn pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec()})
}

pub fn deployment(name: &str, replicas: u64) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec()},
        },
    })
}

/// Runs a scenario, which must pass, without cleanup. Returns its results.
pub async fn perfdsl(
    options: &Options,
    folder: &Folder,
    kubeconfig: &Path,
    mut scenario: Value,
) -> Result<(Usage, Value)> {
    scenario["name"] = "Instrument".into();
    folder.write("scenario.yaml", &format!("{scenario:#}"))?;
    let args = ["run", "scenario.yaml", "--namespace=default", "--keep"];
    let usage = folder.run(&options.perfdsl, &args, kubeconfig).await?;
    let mut path = folder.path().join("results");
    while !path.join("results.json").exists() {
        path = path
            .read_dir()?
            .next()
            .ok_or("no results were saved")??
            .path();
    }
    Ok((usage, read(&path.join("results.json"))?))
}

/// A kube-burner job that creates copies of the object in `file`, and waits for them.
pub fn job(name: &str, file: &str, copies: u64, rate: u64) -> Value {
    json!({
        "name": name,
        "namespace": "default",
        "namespacedIterations": false,
        "qps": rate,
        "burst": rate,
        "objects": [{"objectTemplate": file, "replicas": copies}],
        // Work that perfdsl is not asked to do either.
        "cleanup": false,
        "preLoadImages": false,
        "verifyObjects": false,
    })
}

/// Runs kube-burner's jobs with per-pod latency. Its documents go to `measured` in the folder.
pub async fn kube_burner(
    program: &Path,
    folder: &Folder,
    kubeconfig: &Path,
    jobs: &[Value],
) -> Result<Usage> {
    let config = json!({
        "global": {"measurements": [{"name": "podLatency"}]},
        "metricsEndpoints": [{"indexer": {"type": "local", "metricsDirectory": "measured"}}],
        "jobs": jobs,
    });
    folder.write("config.yaml", &format!("{config:#}"))?;
    let only_here = format!("--kubeconfig={}", kubeconfig.display());
    let args = [
        "init",
        "--config=config.yaml",
        "--skip-log-file",
        &only_here,
    ];
    folder.run(program, &args, kubeconfig).await
}

/// The documents in kube-burner's files whose names start with `prefix`.
pub fn documents(folder: &Folder, prefix: &str) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for file in folder.path().join("measured").read_dir()? {
        let file = file?;
        if file.file_name().to_string_lossy().starts_with(prefix)
            && let Value::Array(documents) = read(&file.path())?
        {
            all.extend(documents);
        }
    }
    Ok(all)
}

fn read(file: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}

pub fn figure(document: &Value, pointer: &str) -> Result<f64> {
    let figure = document.pointer(pointer).and_then(Value::as_f64);
    Ok(figure.ok_or_else(|| format!("the results have no number at `{pointer}`"))?)
}

/// A time of day, as seconds since 1970.
pub fn moment(text: &Value) -> Result<f64> {
    let time: Timestamp = text.as_str().ok_or("a time is missing")?.parse()?;
    Ok(time.as_duration().as_secs_f64())
}
