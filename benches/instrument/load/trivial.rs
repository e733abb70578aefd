//! The ceiling, lateness and memory against a server that does next to nothing.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use super::{Bench, on_core, scenario};
use crate::Result;
use crate::child::Folder;
use crate::table::{Target, heading, row};

pub const RATE: u64 = 5000;
const CLIENTS: u64 = 32;
const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// It answers on one thread without parsing, so that it is no slower than its clients.
pub struct Server {
    pub url: String,
    _stop: oneshot::Sender<()>,
}

impl Server {
    pub async fn start() -> Result<Server> {
        let listener = TcpListener::bind("127.0.0.1:0").await?.into_std()?;
        let url = format!("http://{}/", listener.local_addr()?);
        let (_stop, stopped) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let accept = async move {
            let listener = TcpListener::from_std(listener).ok()?;
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(answer(socket));
            }
            Some(())
        };
        runtime.spawn(accept);
        std::thread::spawn(move || runtime.block_on(stopped));
        Ok(Server { url, _stop })
    }

    /// A scenario with enough clients to keep this many cores busy.
    pub fn flood(&self, bench: &Bench, cores: u64) -> Value {
        let step = json!({"load": {"http": self.url}, "for": format!("{}s", seconds(bench)), "concurrency": CLIENTS * cores});
        scenario(step, &[])
    }
}

/// A request has no body, and its client awaits the reply.
async fn answer(mut socket: TcpStream) -> std::io::Result<()> {
    let mut request = Vec::with_capacity(1024);
    while socket.read_buf(&mut request).await? > 0 {
        if request.ends_with(b"\r\n\r\n") {
            request.clear();
            socket.write_all(REPLY).await?;
        }
    }
    Ok(())
}

fn seconds(bench: &Bench) -> u64 {
    bench.options.scaled(4)
}

pub async fn run(bench: &Bench<'_>, server: &Server) -> Result {
    heading("Requests to a trivial server", "wrk");
    let ours = bench.measure(&on_core(0)?, &server.flood(bench, 1)).await?;
    let theirs = wrk(bench, server).await?;
    row(
        "the ceiling on one core",
        "a second",
        ours.figure("speed"),
        theirs,
        Target::RatioAtLeast(0.5),
    );

    let paced = async |seconds: u64| {
        let step = json!({"load": {"http": server.url}, "rate": format!("{RATE}/s"), "for": format!("{seconds}s")});
        bench
            .measure(
                &[],
                &scenario(step, &[("late", "p99(sent.lateness_seconds) / 1ms")]),
            )
            .await
    };
    let length = bench.options.scaled(40);
    let (short, long) = (paced(length.div_ceil(10)).await?, paced(length).await?);
    let work = |what| format!("{RATE}/s for {length} s: {what}");
    row(
        &work("lateness at p99"),
        "ms",
        long.figure("late"),
        None,
        Target::Under(2.0),
    );
    row(
        &work("requests"),
        "",
        long.figure("answered"),
        None,
        Target::Exactly((RATE * length) as f64),
    );
    let same = Target::Under(short.usage.peak_mib + 1.0);
    row(
        &work("peak memory, against 1 MiB more than a tenth as long"),
        "MiB",
        long.usage.peak_mib,
        None,
        same,
    );
    Ok(())
}

/// Requests a second.
async fn wrk(bench: &Bench<'_>, server: &Server) -> Result<Option<f64>> {
    let Some(wrk) = &bench.options.wrk else {
        return Ok(None);
    };
    let (folder, mut words) = (Folder::new()?, on_core(0)?);
    words.extend([
        wrk.display().to_string(),
        "-t1".into(),
        format!("-c{CLIENTS}"),
        format!("-d{}s", seconds(bench)),
        server.url.clone(),
    ]);
    folder
        .run(words[0].as_ref(), &words[1..], &bench.sandbox.kubeconfig)
        .await?;
    let log = std::fs::read_to_string(folder.path().join("log"))?;
    let rate = log
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"));
    Ok(Some(rate.ok_or("wrk printed no rate")?.trim().parse()?))
}
