//! A watcher that shares no code with perfdsl. It only stamps bytes, and parses them when asked.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::Result;
use crate::sandbox::Sandbox;

pub const POLL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Witness {
    chunks: Arc<Mutex<Vec<(f64, Bytes)>>>,
    reader: JoinHandle<Result>,
}

/// When each pod was first seen and first seen ready, both in order, and the time between.
#[derive(Default)]
pub struct Pods {
    pub seen: Vec<f64>,
    pub ready: Vec<f64>,
    pub latencies: Vec<f64>,
}

/// Seconds since 1970.
pub fn now() -> f64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.unwrap_or_default().as_secs_f64()
}

pub fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

impl Witness {
    /// Follows a collection's changes from now on.
    pub async fn start(sandbox: &Sandbox, path: &str) -> Result<Witness> {
        let list: Value = serde_json::from_str(&sandbox.get(path).await?)?;
        let (client, path) = (sandbox.client.clone(), path.to_owned());
        let mut body = watch(&client, &path, &list).await?;
        let chunks = Arc::new(Mutex::new(Vec::new()));
        let kept = chunks.clone();
        let reader = tokio::spawn(async move {
            loop {
                while let Some(Ok(frame)) = body.frame().await {
                    let chunk = (now(), frame.into_data().unwrap_or_default());
                    kept.lock().unwrap().push(chunk);
                }
                // A busy server drops its watchers.
                let last = last_object(&mut kept.lock().unwrap())?;
                body = watch(&client, &path, last.as_ref().unwrap_or(&list)).await?;
            }
        });
        Ok(Witness { chunks, reader })
    }

    pub async fn first_event(&self) {
        while self.chunks.lock().unwrap().is_empty() {
            tokio::time::sleep(POLL).await;
        }
    }

    /// The stamped events so far, once they are `enough`.
    pub async fn until(
        &self,
        enough: impl Fn(&[(f64, Value)]) -> bool,
    ) -> Result<Vec<(f64, Value)>> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            let events = self.events()?;
            if enough(&events) {
                return Ok(events);
            }
            tokio::time::sleep(POLL).await;
        }
        Err("the independent watcher did not see all that it expected".into())
    }

    pub async fn pods(&self, count: u64) -> Result<Pods> {
        let all_ready = |events: &[_]| pods(events).ready.len() as u64 == count;
        Ok(pods(&self.until(all_ready).await?))
    }

    pub fn events(&self) -> Result<Vec<(f64, Value)>> {
        if self.reader.is_finished() {
            return Err("the independent watcher could not resume its stream".into());
        }
        let chunks = self.chunks.lock().unwrap().clone();
        let (mut events, mut line) = (Vec::new(), Vec::new());
        for (at, chunk) in chunks {
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if line.ends_with(b"\n") {
                    events.push((at, serde_json::from_slice(&line)?));
                    line.clear();
                }
            }
        }
        Ok(events)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

async fn watch(client: &kube::Client, path: &str, after: &Value) -> Result<Body> {
    let version = after["metadata"]["resourceVersion"].as_str();
    let version = version.ok_or("there is no version to watch from")?;
    let url = format!("{path}?watch=true&resourceVersion={version}");
    let request = http::Request::get(url).body(Vec::new().into())?;
    Ok(client.send(request).await?.into_body())
}

/// Drops a line that was cut short, and gives the object of the last whole one.
fn last_object(chunks: &mut Vec<(f64, Bytes)>) -> Result<Option<Value>> {
    let is_end = |byte: &u8| *byte == b'\n';
    while let Some((_, chunk)) = chunks.last_mut() {
        if let Some(end) = chunk.iter().rposition(is_end) {
            chunk.truncate(end + 1);
            break;
        }
        chunks.pop();
    }
    let backwards = chunks.iter().flat_map(|(_, chunk)| chunk.iter()).rev();
    let mut line: Vec<_> = (backwards.skip(1).copied())
        .take_while(|byte| !is_end(byte))
        .collect();
    line.reverse();
    let event = (!line.is_empty()).then(|| serde_json::from_slice::<Value>(&line));
    Ok(event.transpose()?.map(|mut event| event["object"].take()))
}

fn pods(events: &[(f64, Value)]) -> Pods {
    let (mut born, mut ready, mut pods) = (HashMap::new(), HashSet::new(), Pods::default());
    for (at, event) in events {
        let uid = event["object"]["metadata"]["uid"].as_str();
        let born = *born.entry(uid).or_insert_with(|| {
            pods.seen.push(*at);
            *at
        });
        if is_ready(&event["object"]) && ready.insert(uid) {
            pods.ready.push(*at);
            pods.latencies.push(at - born);
        }
    }
    pods
}
