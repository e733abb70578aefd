//! Both tools create bare pods at a fixed rate and wait for them, each on a fresh sandbox.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use crate::child::{Folder, Usage};
use crate::sandbox::{PODS, Sandbox};
use crate::table::{Target, heading, row};
use crate::witness::Witness;
use crate::{Options, Result, tools};

const RATE: u64 = 50;

struct Cost {
    usage: Usage,
    lists: f64,
    rate: f64,
}

pub async fn run(options: &Options) -> Result {
    heading(&format!("Pods at {RATE}/s"), "kube-burner");
    for (pods, share_of_memory) in [(1000, 0.25), (5000, 0.125)] {
        let pods = options.scaled(pods);
        let ours = cost(options, None, pods).await?;
        let theirs = match &options.kube_burner {
            Some(peer) => Some(cost(options, Some(peer), pods).await?),
            None => None,
        };
        let compare = |what, unit, of: fn(&Cost) -> f64, target| {
            let work = format!("{pods} pods: {what}");
            row(&work, unit, of(&ours), theirs.as_ref().map(of), target);
        };
        let (memory, rate) = (Target::RatioAtMost(share_of_memory), RATE as f64);
        let on_rate = Target::Within(rate, rate / 100.0);
        let lists = "LISTs of pods after the first sync";
        compare("CPU", "s", |cost| cost.usage.cpu, Target::RatioAtMost(0.1));
        compare("peak memory", "MiB", |cost| cost.usage.peak_mib, memory);
        compare(lists, "", |cost| cost.lists, Target::Exactly(0.0));
        compare("rate reached", "a second", |cost| cost.rate, on_rate);
    }
    Ok(())
}

async fn cost(options: &Options, peer: Option<&Path>, pods: u64) -> Result<Cost> {
    let sandbox = Sandbox::up(options, &[]).await?;
    let witness = Witness::start(&sandbox, PODS).await?;
    // Both tools have synced by the time that they create a pod.
    let synced = async {
        tokio::time::timeout(Duration::from_secs(60), witness.first_event()).await?;
        lists(&sandbox).await
    };
    let (usage, before) = tokio::try_join!(create(options, peer, &sandbox, pods), synced)?;
    let lists = lists(&sandbox).await? - before;
    let seen = witness.pods(pods).await?.seen;
    // The first tenth is left out, since kube-burner starts with a burst.
    let steady = &seen[seen.len() / 10..];
    let last = steady.len() - 1;
    let rate = last as f64 / (steady[last] - steady[0]);
    Ok(Cost { usage, lists, rate })
}

async fn create(options: &Options, peer: Option<&Path>, on: &Sandbox, pods: u64) -> Result<Usage> {
    let folder = Folder::new()?;
    if let Some(peer) = peer {
        folder.write("pod.json", &format!("{:#}", tools::pod("pod-{{.Replica}}")))?;
        let jobs = [tools::job("pods", "pod.json", pods, RATE)];
        return tools::kube_burner(peer, &folder, &on.kubeconfig, &jobs).await;
    }
    let scenario = json!({"phases": [{"phase": "create", "steps": [
        {"apply": tools::pod("pod-{{ index }}"), "count": pods, "rate": format!("{RATE}/s")},
        {"wait": format!("count(pods where ready) == {pods}"), "as": "all-ready"},
    ]}]});
    let (usage, results) = tools::perfdsl(options, &folder, &on.kubeconfig, scenario).await?;
    let timed = tools::figure(&results, "/phases/0/pod_latency/ready/count")?;
    if timed != pods as f64 {
        return Err(format!("perfdsl timed {timed} of {pods} pods").into());
    }
    // If the watcher sees a lower rate than this, the server did not keep up.
    eprintln!("perfdsl's own account: {}", results["phases"][0]["loads"]);
    Ok(usage)
}

/// By the API server's own count, in which each page is a request.
async fn lists(sandbox: &Sandbox) -> Result<f64> {
    let metrics = sandbox.get("/metrics").await?;
    let counters = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total{")
            && line.contains(r#"resource="pods""#)
            && line.contains(r#"verb="LIST""#)
    });
    let counts = counters.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
    // The independent watcher has listed once, so the counter must exist.
    let total = counts.reduce(|sum, count| sum + count);
    Ok(total.ok_or("the API server does not count LISTs of pods")?)
}
