//! The engine against servers that misbehave. `tests/suite` tries it on the real API server.

mod faults;
mod reading;
mod server;
mod sharing;

use std::time::Duration;

use super::tally::EntryTally;
use super::*;

fn get(path: &str) -> Request {
    Request {
        path: path.into(),
        ..Request::default()
    }
}

fn entry(path: &str, reading: Reading) -> Entry {
    Entry {
        target: 0,
        weight: 1.0,
        request: Some(get(path)),
        reading,
        at_send: None,
        on_success: None,
    }
}

/// One request for each path, from one client.
fn spec(target: Target, paths: &[&str]) -> Spec {
    Spec {
        targets: vec![target],
        mix: paths
            .iter()
            .map(|path| entry(path, Reading::Discard))
            .collect(),
        watchers: Vec::new(),
        schedule: None,
        count: Some(paths.len() as u64),
        duration: None,
        concurrency: 1,
        connections: None,
        protocol: Protocol::Negotiated,
        timeout: Duration::from_secs(60),
        shard: Shard::ONLY,
        threads: Some(1),
    }
}

fn steady(rate: f64) -> Option<Schedule> {
    let due = Box::new((0u32..).map(move |index| f64::from(index) / rate));
    Some(Schedule { due, peak: rate })
}

async fn drive(engine: &Engine) {
    let render = async |turn: Turn| Ok::<_, Error>(get(&format!("/{}", turn.index)));
    engine.run(None, render).await.unwrap();
}

async fn run(spec: Spec) -> Tally {
    let engine = Engine::open(spec).await.unwrap();
    drive(&engine).await;
    engine.tally()
}

/// Such as `200×3 timeout×1`.
fn outcomes(entry: &EntryTally) -> String {
    let show = |series: &Series| format!("{}×{}", series.outcome, series.seconds.count());
    entry
        .outcomes
        .iter()
        .map(show)
        .collect::<Vec<_>>()
        .join(" ")
}

fn all_outcomes(tally: &Tally) -> Vec<String> {
    tally.entries.iter().map(outcomes).collect()
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
