//! Messages between shard 0 and one other shard, through a Secret that both patch and watch.
//!
//! Each side's key holds all that the other has not acknowledged, so a missed event loses nothing.
//! Rewriting it is also the sign of life, and tells how far apart the two clocks are.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::secret_data::{decode, encode};
use crate::cluster::{Client, Ref};
use crate::syntax::units::format_duration;
use crate::watch::{EventType, Field, Query, Segment, Watcher};

const BEAT: Duration = Duration::from_secs(2);
/// A shard that shows no sign of life for this long, while the API server answers, is lost.
const SILENCE: Duration = Duration::from_secs(20);
/// One write may take this long, and writes may fail for as long as a step's requests may.
const ATTEMPT: Duration = Duration::from_secs(10);
const OUTAGE: Duration = Duration::from_secs(100);
/// Two frames, with their quotes escaped, fit a Secret.
const FRAME_BYTES: usize = 200 << 10;
/// The clocks are compared on this many of the latest frames. The first few are answered at once.
const SAMPLES: usize = 32;
const FIRST_SAMPLES: usize = 8;

#[derive(Clone, Copy)]
pub enum Role {
    Leader,
    Follower,
}

#[derive(Serialize, Deserialize)]
struct Frame {
    /// The Job's UID. A Secret may outlive its Job.
    job: String,
    beat: u64,
    /// On the writer's clock.
    sent: f64,
    /// The writer's `State::lag`.
    lag: Option<f64>,
    /// How many bytes of messages came before `text`.
    from: usize,
    text: String,
    /// How many bytes of the other's the writer has.
    received: usize,
}

pub struct Link {
    client: Client,
    secret: Ref,
    job: String,
    /// This side's key, and the other's.
    keys: [&'static str; 2],
    epoch: Instant,
    /// How long the other side may take to start.
    patience: Duration,
    state: RefCell<State>,
    has_news: Notify,
    changed: Notify,
}

/// Messages are lines of JSON.
#[derive(Default)]
struct State {
    /// What follows the `acknowledged` bytes.
    outbox: String,
    acknowledged: usize,
    written: usize,
    inbox: String,
    received: usize,
    /// The other's latest beat, and when it came.
    heard: Option<(u64, Instant)>,
    /// For each frame, this clock as it came less the other as it left.
    lags: VecDeque<f64>,
    their_lag: f64,
}

impl State {
    /// How far this clock is ahead, plus the quickest journey here.
    fn lag(&self) -> Option<f64> {
        self.lags.iter().copied().reduce(f64::min)
    }
}

impl Link {
    /// `job` is the Job's UID, and this side's clock counts from `epoch`.
    pub fn new(
        client: &Client,
        secret: Ref,
        role: Role,
        job: &str,
        epoch: Instant,
        patience: Duration,
    ) -> Link {
        Link {
            client: client.clone(),
            secret,
            job: job.to_owned(),
            keys: match role {
                Role::Leader => ["orders", "reports"],
                Role::Follower => ["reports", "orders"],
            },
            epoch,
            patience,
            state: RefCell::default(),
            has_news: Notify::new(),
            changed: Notify::new(),
        }
    }

    pub fn send(&self, message: &impl Serialize) {
        let line = serde_json::to_string(message).expect("it is plain data") + "\n";
        self.state.borrow_mut().outbox += &line;
        self.has_news.notify_one();
    }

    /// Dropping this future loses no message.
    pub async fn receive<T: DeserializeOwned>(&self) -> Result<T, String> {
        self.until(|state| state.inbox.contains('\n')).await;
        let inbox = &mut self.state.borrow_mut().inbox;
        let end = inbox.find('\n').unwrap_or_default();
        // serde's words may quote the message, which may hold a secret.
        serde_json::from_str(inbox.drain(..=end).as_str())
            .map_err(|error| format!("a message cannot be read, at byte {}", error.column()))
    }

    /// Waits until the API server has all that was sent.
    pub async fn flushed(&self) {
        self.until(|state| state.written >= state.acknowledged + state.outbox.len())
            .await;
    }

    /// Waits until one more write will carry all that was sent.
    pub async fn nearly_flushed(&self) {
        self.until(|state| state.outbox.len() <= FRAME_BYTES).await;
    }

    pub fn has_peer(&self) -> bool {
        self.state.borrow().heard.is_some()
    }

    /// When the other's clock shows `seconds`, if the quickest journeys there and back are equal.
    pub fn moment(&self, seconds: f64) -> Instant {
        let state = self.state.borrow();
        let ahead = (state.lag().unwrap_or_default() - state.their_lag) / 2.0;
        self.epoch + Duration::from_secs_f64((seconds + ahead).max(0.0))
    }

    async fn until(&self, done: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if done(&self.state.borrow()) {
                return;
            }
            changed.await;
        }
    }

    /// Carries messages for as long as it can, and then says why it cannot.
    pub async fn keep_up(&self) -> String {
        let Err(why) = tokio::select! {
            biased;
            ended = stand_still() => ended,
            ended = self.watch() => ended,
            ended = self.write() => ended,
        };
        why
    }

    async fn watch(&self) -> Result<Infallible, String> {
        let (watcher, mut events) = Watcher::new(&self.client).map_err(|e| e.to_string())?;
        let path = ["data", self.keys[1]].map(|key| Segment::Key(key.into()));
        let query = Query {
            kind: self.secret.kind.clone(),
            namespace: self.secret.namespace.clone(),
            name: Some(self.secret.name.clone()),
            labels: None,
            selector_fields: None,
            owned: None,
            fields: vec![Field::Path(path.into())],
        };
        watcher.start(0, query);
        while let Some(batch) = events.recv().await {
            for event in batch {
                match event.change {
                    EventType::Put(object) => self.take_in(&object.fields[0], event.at),
                    EventType::Failed(why) => return Err(why),
                    _ => {}
                }
            }
        }
        Err("the watch has stopped".into())
    }

    async fn write(&self) -> Result<Infallible, String> {
        let secret = self.client.read(&self.secret).await;
        let secret = secret.map_err(|e| e.to_string())?.unwrap_or_default();
        if self.frame_in(&secret["data"][self.keys[0]]).is_some() {
            return Err("an earlier pod of this Job has had this pod's place".into());
        }
        // While the server is away, the other side cannot write either.
        let (mut answering_since, mut answered) = (Instant::now(), Instant::now());
        let mut beat = 0;
        loop {
            beat += 1;
            let frame = self.frame(beat);
            let patch = json!({"data": {self.keys[0]: encode(&frame)}});
            match timeout(ATTEMPT, self.client.merge(&self.secret, &patch)).await {
                Ok(Ok(secret)) => {
                    answered = Instant::now();
                    self.state.borrow_mut().written = frame.from + frame.text.len();
                    self.take_in(&secret["data"][self.keys[1]], answered);
                    self.changed.notify_waiters();
                }
                Ok(Err(error)) => return Err(error.to_string()),
                Err(_) if answered.elapsed() > OUTAGE => {
                    return Err("the API server does not answer".into());
                }
                Err(_) => {
                    answering_since = Instant::now();
                    continue;
                }
            }
            let spell = |time: Duration| format_duration(time.as_secs_f64());
            let heard = self.state.borrow().heard;
            match heard {
                None if self.epoch.elapsed() > self.patience => {
                    return Err(format!("it did not start within {}", spell(self.patience)));
                }
                Some((_, at)) if at.max(answering_since).elapsed() > SILENCE => {
                    return Err(format!("it has been silent for {}", spell(SILENCE)));
                }
                _ => _ = timeout(BEAT, self.has_news.notified()).await,
            }
        }
    }

    fn frame(&self, beat: u64) -> Frame {
        let state = self.state.borrow();
        Frame {
            job: self.job.clone(),
            beat,
            sent: self.epoch.elapsed().as_secs_f64(),
            lag: state.lag(),
            from: state.acknowledged,
            text: state.outbox[..state.outbox.floor_char_boundary(FRAME_BYTES)].to_owned(),
            received: state.received,
        }
    }

    fn frame_in(&self, value: &Json) -> Option<Frame> {
        decode(value).filter(|frame: &Frame| frame.job == self.job)
    }

    fn take_in(&self, value: &Json, at: Instant) {
        let state = &mut *self.state.borrow_mut();
        let latest = state.heard.map_or(0, |(beat, _)| beat);
        let Some(frame) = self.frame_in(value).filter(|frame| frame.beat > latest) else {
            return;
        };
        state.heard = Some((frame.beat, at));
        state.their_lag = frame.lag.unwrap_or_default();
        (state.lags).push_front((at - self.epoch).as_secs_f64() - frame.sent);
        state.lags.truncate(SAMPLES);

        let known = state.received.checked_sub(frame.from);
        let news = known.and_then(|known| frame.text.get(known..));
        state.inbox += news.unwrap_or_default();
        state.received += news.map_or(0, str::len);
        let acknowledged = frame.received.saturating_sub(state.acknowledged);
        let had_backlog = state.outbox.len() > FRAME_BYTES;
        if let Some(rest) = state.outbox.get(acknowledged..) {
            state.outbox = rest.to_owned();
            state.acknowledged += acknowledged;
        }
        let theirs_is_filling = frame.text.len() > FRAME_BYTES / 2;
        if state.lags.len() <= FIRST_SAMPLES || theirs_is_filling || had_backlog && acknowledged > 0
        {
            self.has_news.notify_one();
        }
        self.changed.notify_waiters();
    }
}

/// A process that was frozen has been given up, and must not send what has fallen due since.
async fn stand_still() -> Result<Infallible, String> {
    loop {
        let before = Instant::now();
        sleep(BEAT).await;
        if before.elapsed() > SILENCE {
            return Err("this pod stood still for too long".into());
        }
    }
}
