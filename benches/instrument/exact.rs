//! Each tool's latencies and stamps, against an independent watcher of the same pods.

use std::collections::HashSet;
use std::path::Path;

use http::Method;
use serde_json::{Value, json};

use crate::child::Folder;
use crate::sandbox::{PODS, Sandbox};
use crate::table::{Target, heading, median, row};
use crate::tools::{self, figure, moment};
use crate::witness::{POLL, Witness};
use crate::{Options, Result};

const ROUNDS: u64 = 10;
const REPLICAS: u64 = 20;

/// What a tool reported. Times are seconds.
struct Reading {
    pods: f64,
    latency: f64,
    /// When each round's pods were all ready.
    stamps: Vec<f64>,
}

/// Times are milliseconds.
struct Judged {
    pods: f64,
    latency: f64,
    witnessed: f64,
    stamp_error: f64,
}

pub async fn run(options: &Options) -> Result {
    let rounds = options.scaled(ROUNDS);
    let ours = judge(options, None, rounds, None).await?;
    let theirs = match &options.kube_burner {
        Some(peer) => Some(judge(options, Some(peer), rounds, None).await?),
        None => None,
    };
    let title = format!("{rounds} Deployments of {REPLICAS} pods, ready after 300 ms");
    heading(&title, "kube-burner");
    let compare = |work, unit, of: fn(&Judged) -> f64, target| {
        row(work, unit, of(&ours), theirs.as_ref().map(of), target);
    };
    let (all, close) = (
        Target::Exactly((rounds * REPLICAS) as f64),
        Target::Under(2.0),
    );
    compare("pods measured", "", |it| it.pods, all);
    compare("median latency", "ms", |it| it.latency, Target::None);
    compare(
        "the same by the watcher",
        "ms",
        |it| it.witnessed,
        Target::None,
    );
    let apart = |it: &Judged| (it.latency - it.witnessed).abs();
    compare("distance between the two", "ms", apart, close);
    let stamps = "a milestone's distance from the watcher, median";
    compare(stamps, "ms", |it| it.stamp_error, close);
    Ok(())
}

/// In milliseconds, with a step in the background or without.
pub async fn stamp_error(options: &Options, background: Option<Value>) -> Result<f64> {
    Ok(judge(options, None, options.scaled(ROUNDS), background)
        .await?
        .stamp_error)
}

async fn judge(
    options: &Options,
    peer: Option<&Path>,
    rounds: u64,
    background: Option<Value>,
) -> Result<Judged> {
    let sandbox = Sandbox::up(options, &["--ready-delay=300ms"]).await?;
    let witness = Witness::start(&sandbox, PODS).await?;
    let reading = match peer {
        Some(peer) => tokio::select! {
            reading = kube_burner(peer, &sandbox, rounds) => reading?,
            Err(error) = announce_starts(&sandbox, &witness) => return Err(error),
        },
        None => perfdsl(options, &sandbox, rounds, background).await?,
    };
    if reading.stamps.len() as u64 != rounds {
        return Err(format!("{} stamps for {rounds} rounds", reading.stamps.len()).into());
    }
    let pods = witness.pods(rounds * REPLICAS).await?;
    let errors: Vec<_> = (pods.ready.chunks(REPLICAS as usize).zip(&reading.stamps))
        .map(|(round, stamp)| (stamp - round[round.len() - 1]).abs())
        .collect();
    Ok(Judged {
        pods: reading.pods,
        latency: reading.latency * 1e3,
        witnessed: median(&pods.latencies) * 1e3,
        stamp_error: median(&errors) * 1e3,
    })
}

async fn perfdsl(
    options: &Options,
    sandbox: &Sandbox,
    rounds: u64,
    background: Option<Value>,
) -> Result<Reading> {
    let steps = (1..=rounds).flat_map(|round| {
        let name = format!("round-{round}");
        let ready = format!("count(pods where ready) == {}", round * REPLICAS);
        [
            json!({"apply": tools::deployment(&name, REPLICAS)}),
            json!({"wait": ready, "as": name}),
        ]
    });
    let steps = background
        .map(|step| json!({"background": [step]}))
        .into_iter()
        .chain(steps);
    let scenario = json!({"phases": [{"phase": "rounds", "steps": Vec::from_iter(steps)}]});
    let folder = Folder::new()?;
    let (_, results) = tools::perfdsl(options, &folder, &sandbox.kubeconfig, scenario).await?;
    let phase = &results["phases"][0];
    let latency = &phase["pod_latency"]["ready"];
    let milestones = phase["milestones"].as_array().into_iter().flatten();
    Ok(Reading {
        pods: figure(latency, "/count")? - figure(latency, "/unfinished")?,
        latency: figure(latency, "/p50")?,
        stamps: milestones
            .map(|it| moment(&it["at"]))
            .collect::<Result<_>>()?,
    })
}

/// kube-burner times a pod only once a kubelet's `Started` event names it, and kwok sends none.
async fn announce_starts(sandbox: &Sandbox, witness: &Witness) -> Result {
    const EVENTS: &str = "/api/v1/namespaces/default/events";
    let mut announced = HashSet::new();
    loop {
        for (at, event) in witness.events()? {
            let pod = &event["object"]["metadata"];
            let name = pod["name"].as_str().unwrap_or_default();
            if announced.insert(name.to_owned()) {
                let started = json!({
                    "metadata": {"name": format!("{name}.{:x}", (at * 1e9) as u64)},
                    "involvedObject":
                        {"kind": "Pod", "namespace": "default", "name": name, "uid": pod["uid"]},
                    "reason": "Started",
                });
                sandbox.send(Method::POST, EVENTS, &started).await?;
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

/// A round is a job, and the end of the job stands for its milestone.
async fn kube_burner(program: &Path, sandbox: &Sandbox, rounds: u64) -> Result<Reading> {
    let (folder, mut jobs) = (Folder::new()?, Vec::new());
    for round in 1..=rounds {
        let (name, file) = (format!("round-{round}"), format!("{round}.json"));
        folder.write(&file, &format!("{:#}", tools::deployment(&name, REPLICAS)))?;
        jobs.push(tools::job(&name, &file, 1, 50));
    }
    tools::kube_burner(program, &folder, &sandbox.kubeconfig, &jobs).await?;
    let latencies: Vec<_> = (tools::documents(&folder, "podLatencyMeasurement")?.iter())
        .map(|pod| figure(pod, "/podReadyLatency"))
        .collect::<Result<_>>()?;
    let mut stamps: Vec<_> = (tools::documents(&folder, "jobSummary")?.iter())
        .map(|job| moment(&job["endTimestamp"]))
        .collect::<Result<_>>()?;
    stamps.sort_by(f64::total_cmp);
    Ok(Reading {
        pods: latencies.len() as f64,
        latency: median(&latencies) / 1e3,
        stamps,
    })
}
