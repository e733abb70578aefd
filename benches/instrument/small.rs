//! Starting a sandbox, sampling metrics, and validating the shipped scenarios.

use std::future::ready;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::child::Folder;
use crate::sandbox::{NODES, Sandbox};
use crate::server::{Server, reply};
use crate::table::{Target, heading, median, row};
use crate::witness::is_ready;
use crate::{Options, Result, tools};

const SCRAPE_BYTES: usize = 2_400_000;
const SERIES: [&str; 2] = ["process_cpu_seconds_total", "process_resident_memory_bytes"];

pub async fn run(options: &Options) -> Result {
    heading("Small costs", "Beside");
    let times: Vec<_> = (0..5).map(|_| validate(options)).collect::<Result<_>>()?;
    let work = "`validate` of every shipped scenario, median of 5";
    row(work, "ms", median(&times) * 1e3, None, Target::Under(200.0));

    let mut times = Vec::new();
    for _ in 1..options.scaled(3) {
        times.push(thirty_nodes(options).await?.startup.as_secs_f64());
    }
    let sandbox = thirty_nodes(options).await?;
    times.push(sandbox.startup.as_secs_f64());
    let work = format!("a sandbox with 30 ready nodes, median of {}", times.len());
    row(&work, "s", median(&times), None, Target::Under(6.0));

    let scrape = Bytes::from(padded(&sandbox.get("/metrics").await?));
    // The difference between two runs leaves out the cost of starting.
    let short = sample(options, &sandbox, &scrape, 500).await?;
    let long = sample(options, &sandbox, &scrape, 2000 + options.scaled(4000)).await?;
    let each = (long.0 - short.0) / (long.1 - short.1);
    let megabytes = scrape.len() as f64 / 1e6;
    let work = format!("CPU to sample two series from a {megabytes:.1} MB scrape");
    row(&work, "ms", each * 1e3, None, Target::Under(5.0));
    Ok(())
}

fn validate(options: &Options) -> Result<f64> {
    let start = Instant::now();
    let output = Command::new(&options.perfdsl)
        .args([
            "validate",
            concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios"),
        ])
        .output()?;
    match output.status.success() {
        true => Ok(start.elapsed().as_secs_f64()),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}

async fn thirty_nodes(options: &Options) -> Result<Sandbox> {
    let sandbox = Sandbox::up(options, &["--nodes=30"]).await?;
    let list: Value = serde_json::from_str(&sandbox.get(NODES).await?)?;
    let nodes = list["items"].as_array().into_iter().flatten();
    match nodes.filter(|node| is_ready(node)).count() {
        30 => Ok(sandbox),
        ready => Err(format!("only {ready} of 30 nodes are ready").into()),
    }
}

/// A young API server's metrics may be too short, so renamed copies of its lines go before them.
fn padded(real: &str) -> String {
    let mut text = String::new();
    let lines = (0..).flat_map(|copy| real.lines().map(move |line| (copy, line)));
    for (copy, line) in lines {
        if text.len() + real.len() >= SCRAPE_BYTES {
            break;
        }
        let name_at = if line.starts_with('#') {
            "# HELP ".len()
        } else {
            0
        };
        let (before, name) = line.split_at(name_at);
        text += &format!("{before}copy{copy}_{name}\n");
    }
    text + real
}

/// The CPU seconds of a run that samples for this long, and how many scrapes it made.
async fn sample(
    options: &Options,
    on: &Sandbox,
    scrape: &Bytes,
    millis: u64,
) -> Result<(f64, f64)> {
    let served = Arc::new(AtomicU32::new(0));
    let (counter, scrape) = (served.clone(), scrape.clone());
    let server = Server::start(move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
        ready(Ok(reply(scrape.clone())))
    })
    .await?;
    let scenario = json!({
        "metrics": {"api": {
            "url": format!("{}/metrics", server.url),
            "sample": {"every": "50ms", "series": SERIES},
        }},
        "phases": [{"phase": "sample", "steps": [{"hold": format!("{millis}ms")}]}],
    });
    let (usage, results) =
        tools::perfdsl(options, &Folder::new()?, &on.kubeconfig, scenario).await?;
    if results["sampled"].as_array().map(Vec::len) != Some(SERIES.len()) {
        return Err("perfdsl did not sample both series".into());
    }
    Ok((usage.cpu, served.load(Ordering::Relaxed).into()))
}
