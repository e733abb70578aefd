//! Gets, large lists and standing watchers on the sandbox's API server.

use http::Method;
use serde_json::{Value, json};

use super::{Bench, scenario};
use crate::Result;
use crate::child::{Folder, Usage};
use crate::table::{Target, heading, median, row};

const CONFIGMAPS: &str = "/api/v1/namespaces/default/configmaps";
const CONNECTIONS: u64 = 4;
/// The tools take turns, and the median round counts.
const ROUNDS: usize = 3;
const WRITES: u64 = 10;

/// The same requests in each tool's words.
struct Work {
    count: u64,
    clients: u64,
    line: Value,
    kperf_type: &'static str,
    /// As the API server's metrics have it.
    verb: &'static str,
}

pub async fn run(bench: &Bench<'_>) -> Result {
    let options = bench.options;
    heading("Requests to the API server", "kperf");
    create(bench, "small", 10).await?;
    let line = json!({"get": "configmap/small", "cached": true});
    let gets = Work {
        count: options.scaled(20_000),
        clients: 32,
        line,
        kperf_type: "staleGet",
        verb: "GET",
    };
    compare(bench, "cached GETs", &gets, 4.0, Target::None).await?;

    for index in 0..100 {
        create(bench, &format!("large-{index}"), 50_000).await?;
    }
    let line = json!({"list": "configmaps", "cached": true});
    let lists = Work {
        count: options.scaled(300),
        clients: 32,
        line,
        kperf_type: "staleList",
        verb: "LIST",
    };
    compare(
        bench,
        "lists of 5 MB",
        &lists,
        1.0,
        Target::RatioAtMost(0.25),
    )
    .await?;

    let watchers = options.scaled(5000);
    let mix = json!([
        {"watch": "secrets", "watchers": watchers},
        {"create": {"apiVersion": "v1", "kind": "Secret", "metadata": {"generateName": "watched-"}}},
    ]);
    let step = json!({"load": mix, "rate": "2/s", "count": WRITES});
    let watched = bench
        .measure(
            &[],
            &scenario(step, &[("delivered", "delta(sent.watch_events_total)")]),
        )
        .await?;
    let work = |what| format!("{watchers} standing watchers: {what}");
    row(
        &work("peak memory"),
        "MiB",
        watched.usage.peak_mib,
        None,
        Target::Under(150.0),
    );
    let all = Target::Exactly((watchers * WRITES) as f64);
    row(
        &work("events received"),
        "",
        watched.figure("delivered"),
        None,
        all,
    );
    Ok(())
}

async fn create(bench: &Bench<'_>, name: &str, bytes: usize) -> Result {
    let object = json!({"metadata": {"name": name}, "data": {"text": "x".repeat(bytes)}});
    bench.sandbox.send(Method::POST, CONFIGMAPS, &object).await
}

async fn compare(
    bench: &Bench<'_>,
    name: &str,
    work: &Work,
    speedup: f64,
    memory: Target,
) -> Result {
    let step = json!({"load": work.line, "count": work.count, "concurrency": work.clients, "connections": CONNECTIONS});
    let (mut ours, mut theirs, mut disagreement) = (Vec::new(), Vec::new(), 0.0);
    for _ in 0..ROUNDS {
        let before = served(bench, work.verb).await?;
        let measured = bench.measure(&[], &scenario(step.clone(), &[])).await?;
        disagreement +=
            (served(bench, work.verb).await? - before - measured.figure("answered")).abs();
        ours.push(measured.usage);
        theirs.extend(kperf(bench, work).await?);
    }
    let show = |what, unit, of: &dyn Fn(&Usage) -> f64, target| {
        let middle = |all: &[Usage]| median(&Vec::from_iter(all.iter().map(of)));
        let other = (!theirs.is_empty()).then(|| middle(&theirs));
        row(
            &format!("{} {name}: {what}", work.count),
            unit,
            middle(&ours),
            other,
            target,
        );
    };
    let per_cpu = |usage: &Usage| work.count as f64 / usage.cpu;
    show(
        "requests per second of CPU",
        "",
        &per_cpu,
        Target::RatioAtLeast(speedup),
    );
    show("peak memory", "MiB", &|usage| usage.peak_mib, memory);
    let what = format!(
        "{} {name}: difference from the API server's count",
        work.count
    );
    row(&what, "", disagreement, None, Target::Exactly(0.0));
    Ok(())
}

async fn kperf(bench: &Bench<'_>, work: &Work) -> Result<Option<Usage>> {
    let Some(kperf) = &bench.options.kperf else {
        return Ok(None);
    };
    let mut request = json!({"version": "v1", "resource": "configmaps", "namespace": "default"});
    if work.verb == "GET" {
        request["name"] = "small".into();
    }
    let profile = json!({"version": 1, "specs": [{
        "rate": 0, "total": work.count, "conns": CONNECTIONS, "client": work.clients, "contentType": "json",
        "requests": [{"shares": 1, work.kperf_type: request}],
    }]});
    // perfdsl does not ask for gzip, so kperf is spared it too.
    let mut config: Value = serde_json::from_slice(&std::fs::read(&bench.sandbox.kubeconfig)?)?;
    config["clusters"][0]["cluster"]["disable-compression"] = true.into();
    let folder = Folder::new()?;
    let kubeconfig = folder.write("kubeconfig", &config.to_string())?;
    folder.write("profile.yaml", &format!("{profile:#}"))?;
    let args = [
        "runner",
        "run",
        "--kubeconfig=kubeconfig",
        "--config=profile.yaml",
        "--result=result.json",
    ];
    let before = served(bench, work.verb).await?;
    let usage = folder.run(kperf, &args, &kubeconfig).await?;
    match served(bench, work.verb).await? - before {
        served if served < work.count as f64 => Err(format!(
            "the API server answered {served} of kperf's {} requests",
            work.count
        )
        .into()),
        _ => Ok(Some(usage)),
    }
}

/// Successful requests for ConfigMaps, by the API server's own count.
async fn served(bench: &Bench<'_>, verb: &str) -> Result<f64> {
    let metrics = bench.sandbox.get("/metrics").await?;
    let labels = [
        r#"resource="configmaps""#,
        r#"code="200""#,
        &format!(r#"verb="{verb}""#),
    ];
    let counters = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total{")
            && labels.iter().all(|label| line.contains(label))
    });
    Ok(counters
        .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
        .sum())
}
