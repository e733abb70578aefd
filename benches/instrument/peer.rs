//! Three tools create bare pods at a fixed rate and wait for them, each on a fresh sandbox.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::child::{Folder, Usage};
use crate::sandbox::{PODS, Sandbox};
use crate::table::{Target, heading_beside, row_beside};
use crate::witness::Witness;
use crate::{Options, Result, tools};

const RATE: u64 = 50;
const CPU: &[&str] = &["process_cpu_seconds_total "];
/// Each page is a request. The independent watcher has listed once, so the counter exists.
const LISTS: &[&str] = &[
    "apiserver_request_total{",
    r#"resource="pods""#,
    r#"verb="LIST""#,
];

#[derive(Clone, Copy)]
enum Tool<'a> {
    Perfdsl,
    KubeBurner(&'a Path),
    ClusterLoader2(&'a Path),
}

struct Cost {
    usage: Usage,
    /// Seconds, while the tool ran.
    server_cpu: f64,
    lists: f64,
    rate: f64,
}

pub async fn run(options: &Options) -> Result {
    heading_beside(
        &format!("Pods at {RATE}/s"),
        &["kube-burner", "ClusterLoader2"],
    );
    let peers = [
        options.kube_burner.as_deref().map(Tool::KubeBurner),
        options.clusterloader2.as_deref().map(Tool::ClusterLoader2),
    ];
    for (pods, share_of_memory) in [(1000, 0.25), (5000, 0.125)] {
        let pods = options.scaled(pods);
        let (ours, mut theirs) = (cost(options, Tool::Perfdsl, pods).await?, Vec::new());
        for peer in peers {
            theirs.push(match peer {
                Some(peer) => Some(cost(options, peer, pods).await?),
                None => None,
            });
        }
        let compare = |what, unit, of: fn(&Cost) -> f64, target| {
            let theirs = Vec::from_iter(theirs.iter().map(|cost| cost.as_ref().map(of)));
            row_beside(
                &format!("{pods} pods: {what}"),
                unit,
                of(&ours),
                &theirs,
                target,
            );
        };
        let (memory, rate) = (Target::RatioAtMost(share_of_memory), RATE as f64);
        let on_rate = Target::Within(rate, rate / 100.0);
        let lists = "LISTs of pods after the first sync";
        compare("CPU", "s", |cost| cost.usage.cpu, Target::None);
        compare(
            "the API server's CPU",
            "s",
            |cost| cost.server_cpu,
            Target::None,
        );
        compare("peak memory", "MiB", |cost| cost.usage.peak_mib, memory);
        compare(lists, "", |cost| cost.lists, Target::Exactly(0.0));
        compare("rate reached", "a second", |cost| cost.rate, on_rate);
    }
    Ok(())
}

async fn cost(options: &Options, tool: Tool<'_>, pods: u64) -> Result<Cost> {
    let sandbox = Sandbox::up(options, &[]).await?;
    let witness = Witness::start(&sandbox, PODS).await?;
    let at_start = sandbox.get("/metrics").await?;
    // Each tool has synced by the time that it creates a pod.
    let synced = async {
        tokio::time::timeout(Duration::from_secs(60), witness.first_event()).await?;
        sandbox.get("/metrics").await
    };
    let (usage, at_sync) = tokio::try_join!(create(options, tool, &sandbox, pods), synced)?;
    let at_end = sandbox.get("/metrics").await?;
    let seen = witness.pods(pods).await?.seen;
    // The first tenth is left out, since kube-burner starts with a burst.
    let steady = &seen[seen.len() / 10..];
    let last = steady.len() - 1;
    Ok(Cost {
        usage,
        server_cpu: total(&at_end, CPU)? - total(&at_start, CPU)?,
        lists: total(&at_end, LISTS)? - total(&at_sync, LISTS)?,
        rate: last as f64 / (steady[last] - steady[0]),
    })
}

async fn create(options: &Options, tool: Tool<'_>, on: &Sandbox, pods: u64) -> Result<Usage> {
    let folder = Folder::new()?;
    match tool {
        Tool::Perfdsl => with_perfdsl(options, &folder, on, pods).await,
        Tool::KubeBurner(program) => {
            folder.write("pod.json", &format!("{:#}", tools::pod("pod-{{.Replica}}")))?;
            let jobs = [tools::job("pods", "pod.json", pods, RATE)];
            tools::kube_burner(program, &folder, &on.kubeconfig, &jobs).await
        }
        Tool::ClusterLoader2(program) => {
            tools::clusterloader2(program, &folder, &on.kubeconfig, pods, RATE).await
        }
    }
}

async fn with_perfdsl(
    options: &Options,
    folder: &Folder,
    on: &Sandbox,
    pods: u64,
) -> Result<Usage> {
    let scenario = json!({"phases": [{"phase": "create", "steps": [
        {"apply": tools::pod("pod-{{ index }}"), "count": pods, "rate": format!("{RATE}/s")},
        {"wait": format!("count(pods where ready) == {pods}"), "as": "all-ready"},
    ]}]});
    let (usage, results) = tools::perfdsl(options, folder, &on.kubeconfig, scenario).await?;
    let timed = tools::figure(&results, "/phases/0/pod_latency/ready/count")?;
    if timed != pods as f64 {
        return Err(format!("perfdsl timed {timed} of {pods} pods").into());
    }
    // If the watcher sees a lower rate than this, the server did not keep up.
    eprintln!("perfdsl's own account: {}", results["phases"][0]["loads"]);
    Ok(usage)
}

/// The sum of the API server's series whose lines have all of these parts.
fn total(metrics: &str, parts: &[&str]) -> Result<f64> {
    let lines = metrics.lines().filter(|line| line.starts_with(parts[0]));
    let lines = lines.filter(|line| parts.iter().all(|part| line.contains(part)));
    let values = lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
    let total = values.reduce(|sum, value| sum + value);
    Ok(total.ok_or_else(|| format!("the API server has no series with {parts:?}"))?)
}
