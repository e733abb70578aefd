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
    Ok((usage, results(folder)?))
}

/// What perfdsl saved in the folder.
pub fn results(folder: &Folder) -> Result<Value> {
    let mut path = folder.path().join("results");
    while !path.join("results.json").exists() {
        path = path
            .read_dir()?
            .next()
            .ok_or("no results were saved")??
            .path();
    }
    read(&path.join("results.json"))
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

/// Has ClusterLoader2 create pods at a rate, wait until they run, and time them.
pub async fn clusterloader2(
    program: &Path,
    folder: &Folder,
    kubeconfig: &Path,
    pods: u64,
    rate: u64,
) -> Result<Usage> {
    let measure = |method: &str, mut params: Value| {
        params["namespace"] = "default".into();
        json!({"name": method, "measurements": [{"identifier": method, "method": method, "params": params}]})
    };
    let config = json!({
        "name": "pods",
        // It insists on a namespace of its own, but the pods go where the other tools put theirs.
        "namespace": {"number": 1, "deleteAutomanagedNamespaces": false},
        "tuningSets": [{"name": "paced", "qpsLoad": {"qps": rate}}],
        "steps": [
            measure("PodStartupLatency", json!({"action": "start", "threshold": "1h"})),
            {"name": "create", "phases": [{
                "namespaceList": ["default"],
                "replicasPerNamespace": pods,
                "tuningSet": "paced",
                "objectBundle": [{"basename": "pod", "objectTemplatePath": "pod.json"}],
            }]},
            measure("WaitForRunningPods", json!({"desiredPodCount": pods, "timeout": "5m"})),
            measure("PodStartupLatency", json!({"action": "gather"})),
        ],
    });
    folder.write("config.yaml", &format!("{config:#}"))?;
    folder.write("pod.json", &format!("{:#}", pod("{{.Name}}")))?;
    let args = [
        "--testconfig=config.yaml",
        "--report-dir=measured",
        &format!("--kubeconfig={}", kubeconfig.display()),
        // This provider asks nothing of a cloud.
        "--provider=skeleton",
        // Its pods would be work that the others do not do.
        "--enable-exec-service=false",
        // Its profiler listens on localhost, and by default at a port that may be taken.
        "--port=0",
    ];
    let usage = folder.run(program, &args, kubeconfig).await?;
    let mut files = folder.path().join("measured").read_dir()?.flatten();
    let timed = files.find(|file| {
        file.file_name()
            .to_string_lossy()
            .starts_with("PodStartupLatency")
    });
    let timed = read(&timed.ok_or("ClusterLoader2 saved no latencies")?.path())?;
    let mut items = timed["dataItems"].as_array().into_iter().flatten();
    let startup = items.find(|item| item["labels"]["Metric"] == "pod_startup");
    match figure(startup.unwrap_or(&Value::Null), "/data/Perc99")? > 0.0 {
        true => Ok(usage),
        false => Err("ClusterLoader2 timed no pod".into()),
    }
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
