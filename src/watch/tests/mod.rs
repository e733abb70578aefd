//! Tests of watches. Those that need a cluster write to it directly, and watch through the proxy.

mod faults;
mod projection;
mod readiness;
mod schema;
mod selectors;
mod streams;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::json::Document;
use super::projection::Projector;
use super::transport::Timing;
use super::{Event, EventType, Field, Object, Query, Segment, Uid, Watcher};
use crate::cluster::{Client, RestConfig};
use crate::proxy::Proxy;
use crate::sandbox::testing::kubeconfig;

/// A path from words: `spec taints * key`, `status conditions -1`.
fn path(words: &str) -> Vec<Segment> {
    let segment = |word: &str| match word.parse() {
        Ok(index) => Segment::Index(index),
        _ if word == "*" => Segment::All,
        _ => Segment::Key(word.to_owned()),
    };
    words.split_whitespace().map(segment).collect()
}

/// `kind` is `Pod` or `Deployment.apps`.
fn project(kind: &str, fields: Vec<Field>, object: &Json) -> Object {
    let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
    let text = object.to_string();
    Projector::new(group, "v1", kind, fields).project(&Document::parse(text.as_bytes()).unwrap())
}

async fn connect(kubeconfig: &Path) -> Client {
    let target = RestConfig::load(Some(kubeconfig), None)
        .await
        .unwrap()
        .unwrap();
    Client::connect(&target).await.unwrap()
}

/// A namespace of a test's own.
struct Space {
    client: Client,
    name: String,
}

impl Space {
    async fn new() -> Space {
        Space::on(kubeconfig()).await
    }

    async fn on(kubeconfig: &Path) -> Space {
        let space = Space {
            client: connect(kubeconfig).await,
            name: format!("watch-{}", fastrand::u64(..)),
        };
        space
            .create("ns", json!({"metadata": {"name": space.name}}))
            .await;
        space
    }

    async fn query(&self, kind: &str) -> Query {
        Query {
            kind: self.client.resolve(kind).await.unwrap(),
            namespace: Some(self.name.clone()),
            name: None,
            labels: None,
            selector_fields: None,
            owned: None,
            fields: Vec::new(),
        }
    }

    async fn send(&self, method: &str, kind: &str, name: Option<&str>, mut body: Json) -> Json {
        let kind = self.client.resolve(kind).await.unwrap();
        let content_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        if method == "POST" {
            body["apiVersion"] = kind.api_version().into();
            body["kind"] = kind.kind.as_str().into();
        }
        let request = http::Request::builder()
            .method(method)
            .uri(kind.path(Some(&self.name), name))
            .header("content-type", content_type)
            .body(body.to_string().into_bytes());
        let (head, reply) = self
            .client
            .send_once("write", request.unwrap())
            .await
            .unwrap()
            .into_parts();
        let reply = serde_json::from_slice(&reply.collect_bytes().await.unwrap()).unwrap();
        assert!(head.status.is_success(), "{reply}");
        reply
    }

    async fn create(&self, kind: &str, object: Json) -> Json {
        self.send("POST", kind, None, object).await
    }

    async fn patch(&self, kind: &str, name: &str, patch: Json) -> Json {
        self.send("PATCH", kind, Some(name), patch).await
    }

    async fn delete(&self, kind: &str, name: &str) {
        self.send("DELETE", kind, Some(name), json!({})).await;
    }

    /// Secrets stand in for any kind: no controller adds one to a namespace, or changes one.
    async fn add(&self, name: &str) -> Json {
        self.create("secrets", json!({"metadata": {"name": name}}))
            .await
    }
}

/// One watch through a proxy of its own, and the objects that its events add up to.
struct Observer {
    proxy: Proxy,
    watcher: Watcher,
    queue: UnboundedReceiver<Vec<Event>>,
    unread: VecDeque<Event>,
    objects: HashMap<Uid, Object>,
}

impl Observer {
    /// Patient enough that a busy machine causes no blind interval.
    fn timing() -> Timing {
        Timing {
            stream: Duration::from_secs(300),
            lag: Duration::from_secs(30),
            ..Timing::default()
        }
    }

    async fn idle(timing: Timing) -> Observer {
        Observer::of(kubeconfig(), timing).await
    }

    async fn of(kubeconfig: &Path, timing: Timing) -> Observer {
        let proxy = Proxy::start(kubeconfig);
        let (watcher, queue) =
            Watcher::with_timing(&connect(proxy.kubeconfig()).await, timing).unwrap();
        Observer {
            proxy,
            watcher,
            queue,
            unread: VecDeque::new(),
            objects: HashMap::new(),
        }
    }

    async fn synced(query: Query, timing: Timing) -> Observer {
        let mut observer = Observer::idle(timing).await;
        observer.watcher.start(0, query);
        observer.until("listed").await;
        observer
    }

    /// The next event, in a few words.
    async fn next(&mut self) -> String {
        while self.unread.is_empty() {
            let batch = tokio::time::timeout(Duration::from_secs(60), self.queue.recv()).await;
            self.unread.extend(batch.expect("an event").unwrap());
        }
        let event = self.unread.pop_front().unwrap();
        let late = if event.late { " late" } else { "" };
        match event.change {
            EventType::Put(object) => {
                let words = format!("put {}{late}", object.name);
                self.objects.insert(object.uid, object);
                words
            }
            EventType::Gone(object) => format!(
                "gone {}{late}",
                self.objects.remove(&object.uid).unwrap().name
            ),
            EventType::Relisting => "relisting".into(),
            EventType::Listed { .. } => "listed".into(),
            EventType::Progress { .. } => "progress".into(),
            EventType::Blind { since, cause } => {
                assert!(since <= event.at && !cause.is_empty());
                "blind".into()
            }
            EventType::Resumed { events_lost: false } => "resumed".into(),
            EventType::Resumed { events_lost: true } => "resumed with loss".into(),
            EventType::CaughtUp => "caught up".into(),
            EventType::Failed(cause) => format!("failed: {cause}"),
        }
    }

    /// The events up to the first that starts with `last`, without bookmarks.
    async fn until(&mut self, last: &str) -> Vec<String> {
        let mut story = Vec::new();
        while !story
            .last()
            .is_some_and(|words: &String| words.starts_with(last))
        {
            story.push(self.next().await);
        }
        story.retain(|words| words != "progress");
        story
    }

    async fn catch_up(&mut self) -> Vec<String> {
        self.watcher.catch_up(0);
        self.until("caught up").await
    }

    fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.objects.values().map(|object| &*object.name).collect();
        names.sort_unstable();
        names
    }

    fn requests(&self, watch: bool) -> Vec<crate::proxy::Request> {
        let requests = self.proxy.requests().into_iter();
        requests
            .filter(|request| request.watch == watch && request.path.contains('?'))
            .collect()
    }
}
