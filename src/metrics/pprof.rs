//! Fetching the profiles of Go's `net/http/pprof`.

use std::io::Read;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::GzDecoder;
use tokio::time::Instant;

use super::scraper::off_thread;
use super::{Connection, Error};

pub const CPU: &str = "cpu";
pub const KINDS: [&str; 7] = [
    "heap",
    CPU,
    "goroutine",
    "allocs",
    "block",
    "mutex",
    "threadcreate",
];

const ROOT: &str = "/debug/pprof";
const DEADLINE: Duration = Duration::from_secs(30);
const MOST_UNPACKED_BYTES: u64 = 256 << 20;

/// The path of the profiles of a server whose metrics are at `path`, behind the same prefix.
pub fn beside(path: &str) -> String {
    let path = format!(
        "{}/",
        path.split('?').next().unwrap_or(path).trim_end_matches('/')
    );
    let known = path.rfind(&format!("{ROOT}/")).or(path.rfind("/metrics/"));
    let cut = known.or(path[..path.len() - 1].rfind('/')).unwrap_or(0);
    format!("{}{ROOT}", &path[..cut])
}

pub struct Profile {
    pub body: Bytes,
    /// When it was asked for.
    pub started: Instant,
    /// The pod that it is of, if it is of one.
    pub pod: Option<String>,
}

/// One profile. One of the CPU takes `length`, and the others show this moment.
pub async fn fetch(server: &Connection, kind: &str, length: Duration) -> Result<Profile, Error> {
    let (tail, deadline) = match kind {
        CPU => (
            format!("/profile?seconds={}", length.as_secs()),
            length + DEADLINE,
        ),
        // Without a collection, a heap profile shows the time of the last one.
        "heap" => ("/heap?gc=1".into(), DEADLINE),
        _ => (format!("/{kind}"), DEADLINE),
    };
    // A CPU profile that started again would cover another time than results say.
    let reply = server.get(&tail, None, deadline, kind != CPU).await?;
    if reply.status != 200 {
        // Only Go's own words are passed on: another server might echo the request.
        let text = String::from_utf8_lossy(&reply.body);
        let detail = match reply.status {
            404 | 405 => {
                ": is profiling turned on? If it is served elsewhere, give the source a `pprof`"
            }
            _ if text.contains("already in use") => ": another CPU profile is being taken",
            _ if text.contains("WriteTimeout") => ": `for` exceeds the server's write timeout",
            _ => return Err(server.refusal(&reply)),
        };
        return Err(Error::Status {
            place: server.place(),
            status: reply.status,
            detail: detail.into(),
        });
    }
    let body = reply.body.clone();
    off_thread(move || check(&body))
        .await
        .map_err(|what| Error::Target(format!("{} sent {what}, not a profile", server.place())))?;
    Ok(Profile {
        body: reply.body,
        started: reply.sent,
        pod: reply.pod.map(|pod| pod.name),
    })
}

/// The kernel's high-water mark of the process's resident memory, in bytes, with which Go ends a
/// heap profile in text.
pub async fn peak_memory(server: &Connection) -> Option<f64> {
    let reply = server
        .get("/heap?debug=1", None, DEADLINE, true)
        .await
        .ok()?;
    let text = String::from_utf8_lossy(&reply.body);
    let peak = text
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("# MaxRSS = "));
    peak?.parse().ok()
}

/// Says what `body` is, unless it is a profile.
fn check(body: &[u8]) -> Result<(), &'static str> {
    let mut unpacked = Vec::new();
    let message = if body.starts_with(&[0x1f, 0x8b]) {
        let mut archive = GzDecoder::new(body).take(MOST_UNPACKED_BYTES);
        archive
            .read_to_end(&mut unpacked)
            .map_err(|_| "a broken gzip stream")?;
        &unpacked
    } else {
        body
    };
    match message.trim_ascii_start().first() {
        _ if is_profile(message) == Some(true) => Ok(()),
        _ if message.len() as u64 == MOST_UNPACKED_BYTES => Err("more than the limit of 256 MiB"),
        None => Err("an empty reply"),
        Some(b'<') => Err("an HTML page"),
        Some(_) => Err("other data"),
    }
}

/// Whether this is a protobuf message with the sample types and the strings that every profile has.
fn is_profile(mut message: &[u8]) -> Option<bool> {
    let (mut has_types, mut has_strings) = (false, false);
    while !message.is_empty() {
        let (key, value) = (varint(&mut message)?, varint(&mut message)?);
        match key & 7 {
            0 => {}
            2 => message = message.get(usize::try_from(value).ok()?..)?,
            _ => return None,
        }
        has_types |= key == (1 << 3 | 2);
        has_strings |= key == (6 << 3 | 2) && value == 0;
    }
    Some(has_types && has_strings)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    let digits = bytes.split_off(..length)?.iter().rev();
    Some(digits.fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}
