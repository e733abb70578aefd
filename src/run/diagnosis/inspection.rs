//! What the cluster says of an object that is stuck: its pods, events and logs.
//!
//! All of it is optional. What the credentials may not read is left out.

use std::time::Duration;

use futures::future::join_all;
use serde_json::Value as Json;

use crate::cluster::{Client, Kind, Ref, is_pod, items};
use crate::watch::{self, Query};

/// How many of a workload's pods are read, and how many of those are inspected.
const PODS_READ: usize = 200;
const PODS_INSPECTED: usize = 3;
const MAX_EVENTS: usize = 100;
const MAX_LOG_BYTES: usize = 256 << 10;
const LOG_PATIENCE: Duration = Duration::from_secs(5);
const LOG_LINES_KEPT: usize = 200;
const LOG_LINES_SHOWN: usize = 5;
const MAX_SHOWN_BYTES: usize = 300;

pub struct Inspection {
    pub target: Ref,
    pub object: Json,
    /// The oldest first.
    pub events: Vec<Json>,
    pub logs: Vec<Log>,
    /// Those of its pods that are not ready.
    pub pods: Vec<Inspection>,
}

pub struct Log {
    pub container: String,
    /// It is of the run before the container's latest restart.
    pub previous: bool,
    /// The container has failed or keeps exiting.
    pub crashed: bool,
    pub text: String,
}

/// `None` if the object is gone, or cannot be read.
pub async fn inspect(client: &Client, target: &Ref) -> Option<Inspection> {
    let query = Query::named(
        target.kind.clone(),
        target.namespace.as_deref(),
        &target.name,
    );
    let object = query.objects(client, 1).await?.pop()?;
    let pods = troubled_pods(client, target, &object)
        .await
        .unwrap_or_default();
    Some(Inspection {
        pods,
        ..Inspection::of(client, &target.kind, object, LOG_LINES_KEPT).await
    })
}

async fn troubled_pods(client: &Client, target: &Ref, object: &Json) -> Option<Vec<Inspection>> {
    let kind = client.resolve("pods").await.ok()?;
    let query = Query {
        labels: Some(watch::selector_of(object)?),
        ..Query::all(kind.clone(), target.namespace.as_deref())
    };
    let mut pods = query.objects(client, PODS_READ).await?;
    pods.retain(|pod| !watch::project(&kind, pod).ready && pod["status"]["phase"] != "Succeeded");
    pods.truncate(PODS_INSPECTED);
    let inspect = |pod| Inspection::of(client, &kind, pod, LOG_LINES_KEPT);
    Some(join_all(pods.into_iter().map(inspect)).await)
}

impl Inspection {
    /// Reads the object's events and, of a pod, this many lines of each container's log.
    pub async fn of(client: &Client, kind: &Kind, mut object: Json, lines: usize) -> Inspection {
        let target = Ref::of(kind, &object["metadata"]);
        // The items of a list lack these.
        object["apiVersion"] = kind.api_version().into();
        object["kind"] = kind.kind.as_str().into();
        let lists = ["initContainerStatuses", "containerStatuses"].iter();
        let containers = lists
            .filter(|_| is_pod(kind))
            .flat_map(|list| items(&object["status"][list]));
        let runs = containers.flat_map(|container| {
            let has_restarted = container["restartCount"].as_u64() > Some(0);
            let previous = has_restarted.then_some(true);
            previous
                .into_iter()
                .chain([false])
                .map(move |previous| (container, previous))
        });
        let logs =
            runs.map(|(container, previous)| log(client, &target, container, previous, lines));
        let (events, logs) = tokio::join!(events(client, &target), join_all(logs));
        Inspection {
            events: events.unwrap_or_default(),
            logs: logs.into_iter().flatten().collect(),
            pods: Vec::new(),
            target,
            object,
        }
    }

    /// What it adds to the object's own status, in a few lines.
    pub fn lines(&self) -> Vec<String> {
        let name = &self.target.name;
        let warning = self.events.iter().rfind(|event| event["type"] == "Warning");
        let mut lines =
            Vec::from_iter(warning.map(|event| format!("event of {name}: {}", summary(event))));
        if let Some(log) = self.logs.iter().find(|log| log.crashed) {
            lines.push(format!("the last lines of `{}` in {name}:", log.container));
            let all: Vec<_> = log.text.lines().collect();
            let last = &all[all.len().saturating_sub(LOG_LINES_SHOWN)..];
            lines.extend(last.iter().map(|line| format!("  | {}", printable(line))));
        }
        if let Some(pod) = self.pods.first() {
            let trouble = watch::project(&pod.target.kind, &pod.object).trouble;
            let trouble = trouble.unwrap_or_default();
            lines.push(format!("its pod {} ({trouble})", pod.target.name));
            lines.extend(pod.lines());
        }
        lines
    }
}

pub fn summary(event: &Json) -> String {
    let text = |key| event[key].as_str().unwrap_or_default();
    format!("{}: {}", text("reason"), printable(text("message")))
}

/// One line that cannot steer a terminal.
fn printable(text: &str) -> String {
    let text = console::strip_ansi_codes(text).replace(char::is_control, " ");
    match text.floor_char_boundary(MAX_SHOWN_BYTES) {
        cut if cut < text.len() => format!("{}…", &text[..cut]),
        _ => text,
    }
}

async fn events(client: &Client, target: &Ref) -> Option<Vec<Json>> {
    let query = Query {
        selector_fields: Some(format!("involvedObject.uid={}", target.uid.as_ref()?)),
        ..Query::all(
            client.resolve("events").await.ok()?,
            target.namespace.as_deref(),
        )
    };
    let mut events = query.objects(client, MAX_EVENTS).await?;
    let version = |event: &Json| {
        event["metadata"]["resourceVersion"]
            .as_str()?
            .parse::<u64>()
            .ok()
    };
    events.sort_by_key(version);
    Some(events)
}

async fn log(
    client: &Client,
    pod: &Ref,
    status: &Json,
    previous: bool,
    lines: usize,
) -> Option<Log> {
    let container = status["name"].as_str()?;
    let path = pod.path();
    let url = format!("{path}/log?container={container}&previous={previous}&tailLines={lines}");
    let read = async {
        // One attempt: a node that serves no logs answers with errors that would be retried.
        let request = http::Request::get(url).body(Vec::new()).ok()?;
        let reply = client.send_once("get", request).await.ok()?;
        reply.status().is_success().then_some(())?;
        reply.into_body().collect_bytes().await.ok()
    };
    let bytes = tokio::time::timeout(LOG_PATIENCE, read).await.ok()??;
    let text = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_LOG_BYTES)..]);
    let has_failed = status["state"]["terminated"]["exitCode"]
        .as_i64()
        .is_some_and(|code| code != 0);
    let has_restarted = status["restartCount"].as_u64() > Some(0);
    // The kubelet reports a log that it has already removed as if that were the log.
    let is_gone = text.starts_with("unable to retrieve container logs");
    (!text.is_empty() && !is_gone).then(|| Log {
        container: container.to_owned(),
        previous,
        crashed: status["ready"] != true && (has_failed || has_restarted),
        text: text.into_owned(),
    })
}
