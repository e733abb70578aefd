//! Real events, multiplied to sizes that no small machine can host.

mod feed;
mod player;
pub mod reactions;
pub mod typed;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::Method;
use serde_json::{Value, json};

use crate::child::{Folder, Usage};
use crate::sandbox::{NODES, PODS, Sandbox};
use crate::server::Server;
use crate::table::{Target, heading, quantile, row};
use crate::tools::{self, figure, moment};
use crate::witness::{Witness, is_ready};
use crate::{Options, Result};
use feed::Feed;
use player::Player;

/// A request for this path notes what the reader has used, and starts the next stage.
const NEXT_STAGE: &str = "/replay/next";
/// A request for this path is only counted.
const REACTED: &str = "/replay/reacted";
/// One pod passes at a time, so two more than before show that a stage is over.
const END_MARKERS: u64 = 2;
const QUANTILES: [(&str, f64); 3] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99)];

struct Recording<'a> {
    options: &'a Options,
    sandbox: Sandbox,
    pod: Vec<Value>,
    node: Vec<Value>,
}

/// The first stage fills the cluster. In each later one, that many pods come and go.
struct Script<'a> {
    pods: u64,
    nodes: u64,
    passing: &'a [u64],
    /// Steps for the start and for the end of perfdsl's phase.
    around: [Option<Value>; 2],
}

#[derive(Clone, Copy)]
enum Reader {
    Perfdsl,
    Typed,
}

struct Replayed {
    /// What the reader had used before each stage, and after the last.
    marks: Vec<Usage>,
    total: Usage,
    /// Seconds of CPU for each event of the second stage.
    cost: f64,
    /// The worst of perfdsl's quantiles, as a share of the server's own.
    quantile_error: f64,
    /// perfdsl's results.
    phase: Value,
    /// How many requests came for `REACTED`.
    reacted: u64,
}

pub async fn run(options: &Options) -> Result {
    let recording = Recording::make(options).await?;
    let bytes = recording.pod.iter().map(|event| event.to_string().len());
    let events = recording.pod.len();
    let title = format!(
        "Replay: {events} events in a pod's life, of {} bytes on average",
        bytes.sum::<usize>() / events
    );
    heading(&title, "Beside");

    let passing = &[options.scaled(40_000)];
    let script = |pods, nodes| Script {
        pods: options.scaled(pods),
        nodes: options.scaled(nodes),
        passing,
        around: [None, None],
    };
    let (small, large) = (script(1500, 50), script(150_000, 5000));
    let few = recording.play(&small, Reader::Perfdsl).await?;
    let typed = recording.play(&small, Reader::Typed).await?;
    let (work, speed) = ("events a second of CPU", 1.0 / few.cost);
    row(work, "", speed, None, Target::AtLeast(100_000.0));
    let work = "the same, beside a typed watcher with a reflector";
    row(
        work,
        "",
        speed,
        Some(1.0 / typed.cost),
        Target::RatioAtLeast(3.0),
    );

    let many = recording.play(&large, Reader::Perfdsl).await?;
    let work = format!(
        "peak memory with {} pods and {} nodes",
        large.pods, large.nodes
    );
    row(
        &work,
        "MiB",
        many.total.peak_mib,
        None,
        Target::Under(100.0),
    );
    let work = format!(
        "CPU an event with {} pods, beside {}",
        large.pods, small.pods
    );
    row(
        &work,
        "µs",
        many.cost * 1e6,
        Some(few.cost * 1e6),
        Target::RatioAtMost(1.5),
    );

    let (early, all) = (options.scaled(250_000), options.scaled(1_000_000));
    let passing = &[early, all - early];
    let long = recording
        .play(&Script { passing, ..small }, Reader::Perfdsl)
        .await?;
    let work = format!("peak memory after {all} pods came and went, beside {early}");
    let (before, after) = (long.marks[2].peak_mib, long.marks[3].peak_mib);
    row(&work, "MiB", after, Some(before), Target::RatioAtMost(1.25));
    let work = "their p50, p90 and p99: the largest error";
    row(
        work,
        "%",
        long.quantile_error * 100.0,
        None,
        Target::Under(1.0),
    );
    Ok(())
}

impl<'a> Recording<'a> {
    /// Records a Deployment's pod from creation to deletion, and a node until it is ready.
    async fn make(options: &'a Options) -> Result<Self> {
        const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
        let sandbox = Sandbox::up(options, &["--nodes=1"]).await?;
        let ready = |events: &[(f64, Value)]| events.iter().any(|(_, it)| is_ready(&it["object"]));
        let gone = |events: &[(f64, Value)]| events.iter().any(|(_, it)| it["type"] == "DELETED");

        let witness = Witness::start(&sandbox, PODS).await?;
        let (one, none) = (tools::deployment("web", 1), tools::deployment("web", 0));
        sandbox.send(Method::POST, DEPLOYMENTS, &one).await?;
        witness.until(ready).await?;
        let web = format!("{DEPLOYMENTS}/web");
        sandbox.send(Method::PUT, &web, &none).await?;
        let pod = witness.until(gone).await?;

        let first: Value = serde_json::from_str(&sandbox.get(&format!("{NODES}/node-0")).await?)?;
        let status = &first["status"];
        let another = json!({
            "metadata": {"name": "recorded", "labels": first["metadata"]["labels"]},
            "status": {"capacity": status["capacity"], "allocatable": status["allocatable"]},
        });
        let its_own = |(_, event): &(f64, Value)| event["object"]["metadata"]["name"] == "recorded";
        let witness = Witness::start(&sandbox, NODES).await?;
        sandbox.send(Method::POST, NODES, &another).await?;
        let is_up = |event: &(f64, Value)| its_own(event) && is_ready(&event.1["object"]);
        let mut node = witness.until(|events| events.iter().any(is_up)).await?;
        node.retain(its_own);

        let unstamped = |events: Vec<(f64, Value)>| events.into_iter().map(|it| it.1).collect();
        Ok(Recording {
            options,
            sandbox,
            pod: unstamped(pod),
            node: unstamped(node),
        })
    }

    async fn play(&self, script: &Script<'_>, reader: Reader) -> Result<Replayed> {
        let folder = Folder::new()?;
        let player = Arc::new(self.player(script, &folder));
        let serving = player.clone();
        let server = Server::start(move |request| serving.clone().answer(request)).await?;
        let kubeconfig = json!({
            "current-context": "replay",
            "contexts": [{"name": "replay", "context": {"cluster": "replay", "user": "replay"}}],
            "clusters": [{"name": "replay", "cluster": {"server": server.url}}],
            "users": [{"name": "replay", "user": {}}],
        });
        let kubeconfig = folder.write("kubeconfig", &kubeconfig.to_string())?;
        let (total, quantile_error, phase) = match reader {
            Reader::Perfdsl => {
                let (usage, results) =
                    tools::perfdsl(self.options, &folder, &kubeconfig, script.scenario()).await?;
                script.verify(&results, player.pods.objects)?;
                let sent = player.sent.lock().unwrap();
                let phase = results["phases"][0].clone();
                (usage, quantile_error(&phase, &sent.ready)?, phase)
            }
            Reader::Typed => {
                let mut args = vec![typed::ROLE.to_owned()];
                args.extend(script.sizes().map(|size| size.to_string()));
                let program = std::env::current_exe()?;
                (
                    folder.run(&program, &args, &kubeconfig).await?,
                    f64::NAN,
                    Value::Null,
                )
            }
        };
        let marks = player.marks.lock().unwrap().clone();
        let events = player.pods.stages[2] - player.pods.stages[1];
        Ok(Replayed {
            cost: (marks[2].cpu - marks[1].cpu) / events as f64,
            marks,
            total,
            quantile_error,
            phase,
            reacted: player.reacted.load(Ordering::Relaxed),
        })
    }

    fn player(&self, script: &Script, folder: &Folder) -> Player {
        let (mut pods, mut nodes) = (Feed::new(&self.pod), Feed::new(&self.node));
        pods.stage(0, script.pods);
        nodes.stage(0, script.nodes);
        for passing in script.passing {
            pods.stage(*passing, END_MARKERS);
            nodes.stage(0, 0);
        }
        Player {
            pods: pods.into(),
            nodes: nodes.into(),
            upstream: self.sandbox.client.clone(),
            folder: folder.path().into(),
            current: Default::default(),
            marks: Default::default(),
            sent: Default::default(),
            reacted: Default::default(),
        }
    }
}

impl Script<'_> {
    /// How many pods there are at the end of each stage.
    fn sizes(&self) -> impl Iterator<Item = u64> {
        (0..=self.passing.len() as u64).map(|stage| self.pods + stage * END_MARKERS)
    }

    fn scenario(&self) -> Value {
        let next = json!({"http": NEXT_STAGE});
        let [first, last] = self.around.clone();
        let mut steps = Vec::from_iter(first.into_iter().chain([next.clone()]));
        for size in self.sizes() {
            let conditions = [
                format!("count(pods where ready) == {size}"),
                format!("count(pods where scheduled) == {size}"),
                "none(pods where deleting)".to_owned(),
                format!("count(nodes where ready) == {}", self.nodes),
            ];
            steps.extend([json!({"wait": conditions.join(" and ")}), next.clone()]);
        }
        let mut record = json!({
            "standing": "count(pods)",
            "timed": "count(time_to(pods, ready))",
        });
        for (name, q) in QUANTILES {
            record[format!("ready_{name}")] =
                format!("quantile(time_since_phase(pods, ready), {q})").into();
        }
        steps.extend(last.into_iter().chain([json!({"record": record})]));
        json!({"phases": [{"phase": "replay", "steps": steps}]})
    }

    fn verify(&self, results: &Value, all_pods: u64) -> Result {
        for (pointer, expected) in [
            ("/records/standing", self.sizes().last().unwrap_or(0)),
            ("/records/timed", all_pods),
            ("/pod_latency/scheduled/count", all_pods),
            ("/pod_latency/ready/count", all_pods),
            ("/pod_latency/ready/unfinished", 0),
        ] {
            let found = figure(&results["phases"][0], pointer)?;
            if found != expected as f64 {
                return Err(format!("`{pointer}` is {found}, not {expected}").into());
            }
        }
        for interval in results["blind_intervals"].as_array().into_iter().flatten() {
            eprintln!("warning: perfdsl was blind during the replay: {interval}");
        }
        Ok(())
    }
}

/// The server knows when it sent each event, so its times from the phase's start are the truth,
/// but for the time that events spend in the socket.
fn quantile_error(phase: &Value, sent: &[f64]) -> Result<f64> {
    let start = moment(&phase["started"])?;
    QUANTILES.iter().try_fold(0.0, |worst: f64, (name, q)| {
        let read = figure(phase, &format!("/records/ready_{name}"))?;
        Ok(worst.max((read / (quantile(sent, *q) - start) - 1.0).abs()))
    })
}
