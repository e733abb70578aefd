//! What perfdsl costs and how exact it is, measured through its binary. Linux only.

mod child;
mod exact;
mod load;
mod peer;
mod replay;
mod sandbox;
mod server;
mod small;
mod table;
mod tools;
mod witness;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Measure perfdsl on sandboxes of its own, and print Markdown tables
#[derive(Parser)]
struct Options {
    /// kube-burner's binary; without it, its columns stay empty
    #[arg(long, value_name = "PATH", value_parser = program)]
    kube_burner: Option<PathBuf>,
    /// ClusterLoader2's binary; without it, its columns stay empty
    #[arg(long, value_name = "PATH", value_parser = program)]
    clusterloader2: Option<PathBuf>,
    /// kperf's binary; without it, its column stays empty
    #[arg(long, value_name = "PATH", value_parser = program)]
    kperf: Option<PathBuf>,
    /// wrk's binary; without it, its column stays empty
    #[arg(long, value_name = "PATH", value_parser = program)]
    wrk: Option<PathBuf>,
    /// The binary to measure
    #[arg(long, value_name = "PATH", value_parser = program, default_value = env!("CARGO_BIN_EXE_perfdsl"))]
    perfdsl: PathBuf,
    /// The parts to run
    #[arg(
        long,
        value_name = "PART,..",
        value_delimiter = ',',
        default_value = "peer,exact,replay,reactions,load,small"
    )]
    only: Vec<Part>,
    /// Multiplies the sizes; the targets are meant for 1
    #[arg(long, default_value_t = 1.0, value_parser = scale)]
    scale: f64,
    /// Passed by `cargo bench`, and not by `cargo test`
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    Peer,
    Exact,
    Replay,
    Reactions,
    Load,
    Small,
}

impl Options {
    fn scaled(&self, full: u64) -> u64 {
        ((full as f64 * self.scale).round() as u64).max(2)
    }
}

fn program(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

fn scale(text: &str) -> std::result::Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|x| *x > 0.0 && *x <= 10.0);
    scale.ok_or("expected a number above 0, up to 10")
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match args.split_first() {
        Some((role, rest)) if role == child::ROLE => child::meter(rest),
        Some((role, rest)) if role == replay::typed::ROLE => replay::typed::watch(rest),
        _ if args.iter().any(|arg| arg == "--bench") => measure(&Options::parse()),
        _ => Ok(()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// A signal drops the part under way, which stops its children and its sandbox.
#[tokio::main]
async fn measure(options: &Options) -> Result {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        outcome = parts(options) => return outcome,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
    }
    Err("interrupted".into())
}

async fn parts(options: &Options) -> Result {
    let cpus = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find(|line| line.starts_with("model name"));
    let model = model.and_then(|line| line.split_once(": "));
    println!(
        "{} cores of {}, at scale {}.",
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, name)| name),
        options.scale
    );
    let mut broken = 0;
    for part in &options.only {
        let start = Instant::now();
        let outcome = match part {
            Part::Peer => peer::run(options).await,
            Part::Exact => exact::run(options).await,
            Part::Replay => replay::run(options).await,
            Part::Reactions => replay::reactions::run(options).await,
            Part::Load => load::run(options).await,
            Part::Small => small::run(options).await,
        };
        match outcome {
            Ok(()) => eprintln!("{part:?} took {:.0?}", start.elapsed()),
            Err(error) => {
                eprintln!("error: {part:?}: {error}");
                broken += 1;
            }
        }
    }
    match broken {
        0 => Ok(()),
        _ => Err(format!("{broken} of the parts did not finish").into()),
    }
}
