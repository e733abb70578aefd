//! What a second core adds to one process, and what a second shard adds to a Job.

use futures::future::try_join_all;
use http::Method;
use serde_json::Value;

use super::trivial::Server;
use super::{Bench, on_core};
use crate::Result;
use crate::child::Folder;
use crate::table::{Target, heading, row};

pub async fn run(bench: &Bench<'_>, server: &Server) -> Result {
    heading(
        "More cores and shards, on the machine of the trivial server",
        "One core",
    );
    let scenario = server.flood(bench, 2);
    let one = bench
        .measure(&on_core(0)?, &scenario)
        .await?
        .figure("speed");
    let all = bench.measure(&[], &scenario).await?.figure("speed");
    row(
        "one process on all cores",
        "a second",
        all,
        Some(one),
        Target::None,
    );
    let two = job(bench, &scenario, 2).await?;
    row(
        "two shards on a core each",
        "a second",
        two,
        Some(one),
        Target::None,
    );
    Ok(())
}

/// Stands in for the kubelet: makes the Secrets through which shards talk, and runs each pod's command.
async fn job(bench: &Bench<'_>, scenario: &Value, shards: usize) -> Result<f64> {
    let (folder, count) = (Folder::new()?, format!("--shards={shards}"));
    folder.write("scenario.yaml", &format!("{scenario:#}"))?;
    let printed = std::process::Command::new(&bench.options.perfdsl)
        .args([
            "job",
            "scenario.yaml",
            "--name=bench",
            "--namespace=default",
            &count,
        ])
        .current_dir(folder.path())
        .env("KUBECONFIG", &bench.sandbox.kubeconfig)
        .output()?;
    if !printed.status.success() {
        return Err(String::from_utf8_lossy(&printed.stderr).into());
    }
    let manifests: Vec<Value> = serde_saphyr::from_multiple(str::from_utf8(&printed.stdout)?)?;
    for secret in manifests.iter().filter(|it| it["kind"] == "Secret") {
        bench
            .sandbox
            .send(Method::POST, "/api/v1/namespaces/default/secrets", secret)
            .await?;
    }
    let command = [
        "pod",
        "--job=bench",
        "--job-namespace=default",
        "--start-timeout=1m",
        &count,
    ];
    let pod = async |index| {
        let mut wrapper = on_core(index)?;
        wrapper.extend([
            "env".into(),
            "PERFDSL_JOB_UID=bench".into(),
            format!("JOB_COMPLETION_INDEX={index}"),
        ]);
        bench.perfdsl(&wrapper, &command, scenario).await
    };
    let first = try_join_all((0..shards).map(pod)).await?.swap_remove(0)?;
    Ok(first.figure("speed"))
}
