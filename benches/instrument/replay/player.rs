//! An API server whose pods and nodes are replayed as fast as they are read. The sandbox answers
//! all other requests.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::feed::{BASE, Feed};
use super::{NEXT_STAGE, REACTED};
use crate::Result;
use crate::child::{Usage, usage_so_far};
use crate::sandbox::{NODES, PODS};
use crate::server::{Reply, reply};
use crate::witness::now;

const CHUNK: usize = 64 << 10;

pub struct Player {
    pub pods: Arc<Feed>,
    pub nodes: Arc<Feed>,
    pub upstream: kube::Client,
    /// Where the reader runs.
    pub folder: PathBuf,
    pub current: watch::Sender<usize>,
    /// What the reader had used before each stage, and after the last.
    pub marks: Mutex<Vec<Usage>>,
    /// When each pod's readiness was first sent.
    pub sent: Mutex<Sent>,
    pub reacted: AtomicU64,
}

#[derive(Default)]
pub struct Sent {
    events: u64,
    pub ready: Vec<f64>,
}

impl Player {
    pub async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply> {
        let feed = match request.uri().path() {
            PODS => self.pods.clone(),
            NODES => self.nodes.clone(),
            NEXT_STAGE => return self.advance(),
            REACTED => {
                self.reacted.fetch_add(1, Ordering::Relaxed);
                return Ok(reply("{}"));
            }
            _ => return self.forward(request).await,
        };
        let parameter = |name: &str| {
            let mut pairs = request.uri().query()?.split('&');
            pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        if parameter("watch").is_some() {
            let version: u64 = parameter("resourceVersion").unwrap_or("0").parse()?;
            let seconds = parameter("timeoutSeconds").unwrap_or("300").parse()?;
            let end = Instant::now() + Duration::from_secs(seconds);
            return Ok(self.stream(feed, version.saturating_sub(BASE), end));
        }
        let (stage, skip) = match parameter("continue") {
            Some(token) => {
                let token = token.replace("%2D", "-");
                let (stage, skip) = token.split_once('-').ok_or("not a token")?;
                (stage.parse()?, skip.parse()?)
            }
            None => (*self.current.borrow(), 0),
        };
        let accept = request.headers().get(header::ACCEPT);
        let accept = accept.and_then(|value| value.to_str().ok());
        let metadata_only = accept.is_some_and(|it| it.contains("PartialObjectMetadata"));
        Ok(reply(feed.list(stage, skip, metadata_only)))
    }

    fn advance(&self) -> Result<Reply> {
        let mut marks = self.marks.lock().unwrap();
        marks.push(usage_so_far(&self.folder)?);
        let last = self.pods.stages.len() - 1;
        self.current.send_replace(marks.len().min(last));
        Ok(reply("{}"))
    }

    fn stream(self: Arc<Self>, feed: Arc<Feed>, from: u64, end: Instant) -> Reply {
        let chunks = futures::stream::unfold(from, move |next| {
            let (player, feed) = (self.clone(), feed.clone());
            async move {
                let mut current = player.current.subscribe();
                let more = current.wait_for(|current| feed.stages[*current] > next);
                let limit = feed.stages[*timeout_at(end, more).await.ok()?.ok()?];
                (Instant::now() < end).then(|| {
                    let (chunk, next) = player.chunk(&feed, next, limit);
                    (Ok(Frame::data(chunk)), next)
                })
            }
        });
        Response::new(StreamBody::new(chunks).boxed_unsync())
    }

    fn chunk(&self, feed: &Arc<Feed>, mut next: u64, limit: u64) -> (Bytes, u64) {
        let mut out = Vec::with_capacity(CHUNK + CHUNK / 4);
        let (mut sent, at) = (self.sent.lock().unwrap(), now());
        while next < limit && out.len() < CHUNK {
            let ready = feed.write(&mut out, next);
            if Arc::ptr_eq(feed, &self.pods) && next == sent.events {
                sent.events += 1;
                sent.ready.extend(ready.then_some(at));
            }
            next += 1;
        }
        (out.into(), next)
    }

    async fn forward(&self, request: Request<Incoming>) -> Result<Reply> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let body = body.collect().await?.to_bytes();
        let request = Request::from_parts(head, body.into());
        let (mut head, body) = self.upstream.send(request).await?.into_parts();
        head.headers.remove(header::TRANSFER_ENCODING);
        let body = reply(body.collect().await?.to_bytes()).into_body();
        Ok(Response::from_parts(head, body))
    }
}
