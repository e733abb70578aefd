//! What one watch has delivered, so that a later list can be told as differences.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use serde_json::Value as Json;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep};

use super::json::Document;
use super::projection::Projector;
use super::readiness::Rule;
use super::schema::has_status;
use super::transport::{Fault, Remedy, Transport};
use super::{Event, EventType, Object, Uid};

/// A new kind is served a moment before every API server describes it.
const DISCOVERY_ATTEMPTS: u32 = 10;
const DISCOVERY_PAUSE: Duration = Duration::from_millis(100);

pub struct Ledger {
    watch: usize,
    transport: Transport,
    projector: Projector,
    /// The version of each object that was reported.
    shown: HashMap<Uid, u64>,
    /// Objects that the server selects but that are not the run's own.
    hidden: HashSet<Uid>,
    batch: Vec<Event>,
    queue: UnboundedSender<Vec<Event>>,
    /// Everything up to this version has been delivered.
    pub version: u64,
    /// Whether what is reported now may have happened well before.
    pub late: bool,
}

impl Ledger {
    pub fn new(watch: usize, transport: Transport, queue: UnboundedSender<Vec<Event>>) -> Self {
        let (kind, fields) = (&transport.query.kind, transport.query.fields.clone());
        Ledger {
            watch,
            projector: Projector::new(&kind.group, &kind.version, &kind.kind, fields),
            transport,
            shown: HashMap::new(),
            hidden: HashSet::new(),
            batch: Vec::new(),
            queue,
            version: 0,
            late: false,
        }
    }

    /// Asks whether a custom kind has a status, since that decides when its objects are ready.
    pub async fn learn_kind(&mut self) {
        let Transport { client, query, .. } = &self.transport;
        if self.projector.rule != Rule::Custom {
            return;
        }
        for _ in 0..DISCOVERY_ATTEMPTS {
            match has_status(client, &query.kind).await {
                Some(true) => return,
                Some(false) => return self.projector.rule = Rule::CustomWithoutStatus,
                None => sleep(DISCOVERY_PAUSE).await,
            }
        }
    }

    /// How many objects the server has selected.
    pub fn objects(&self) -> usize {
        self.shown.len() + self.hidden.len()
    }

    /// How many changes wait for `flush`.
    pub fn unreported(&self) -> usize {
        self.batch.len()
    }

    /// Reports a change at once, after those that are waiting.
    pub fn announce(&mut self, change: EventType) {
        self.push(Instant::now(), change);
        self.flush();
    }

    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            // The receiver goes only when the run is over.
            self.queue.send(std::mem::take(&mut self.batch)).ok();
        }
    }

    fn push(&mut self, at: Instant, change: EventType) {
        self.batch.push(Event {
            watch: self.watch,
            at,
            late: self.late,
            change,
        });
    }

    /// Takes one line of a stream.
    pub async fn event(&mut self, at: Instant, line: &[u8]) -> Result<(), Fault> {
        let (kind, document) = Document::parse_event(line).ok_or_else(Fault::unreadable)?;
        if kind.is("ERROR") {
            let code = document.get("code").number().unwrap_or(500);
            return Err(Fault::refused(code, document.whole));
        }
        let version = document.version().ok_or_else(Fault::unreadable)?;
        let change = match &*kind.text() {
            "ADDED" | "MODIFIED" => self.put(&document).await?.1,
            "DELETED" => {
                let object = self.projector.project(&document);
                self.hidden.remove(&object.uid);
                self.shown
                    .remove(&object.uid)
                    .map(|_| EventType::Gone(object))
            }
            "BOOKMARK" => None,
            _ => return Err(Fault::unreadable()),
        };
        self.version = self.version.max(version);
        let version = self.version;
        self.push(at, change.unwrap_or(EventType::Progress { version }));
        Ok(())
    }

    /// Takes one item of a list.
    pub async fn item(&mut self, at: Instant, bytes: &[u8]) -> Result<Uid, Fault> {
        let document = Document::parse(bytes).ok_or_else(Fault::unreadable)?;
        let (uid, change) = self.put(&document).await?;
        if let Some(change) = change {
            self.push(at, change);
        }
        Ok(uid)
    }

    /// Ends a list: whatever it lacked is gone.
    pub fn close_list(&mut self, listed: &HashSet<Uid>, version: u64) {
        self.hidden.retain(|uid| listed.contains(uid));
        let vanished: Vec<_> = self
            .shown
            .extract_if(|uid, _| !listed.contains(uid))
            .collect();
        let at = Instant::now();
        for (uid, _) in vanished {
            self.push(
                at,
                EventType::Gone(Object {
                    uid,
                    version,
                    ..Object::default()
                }),
            );
        }
        self.version = version;
        self.announce(EventType::Listed { version });
    }

    async fn put(&mut self, document: &Document<'_>) -> Result<(Uid, Option<EventType>), Fault> {
        let object = self.projector.project(document);
        let uid = object.uid;
        if let Some(version) = self.shown.get_mut(&uid) {
            let changed = std::mem::replace(version, object.version) != object.version;
            return Ok((uid, changed.then_some(EventType::Put(object))));
        }
        // A hidden object is judged again on each change, since it may have been adopted.
        if !self.is_wanted(document).await? {
            self.hidden.insert(uid);
            return Ok((uid, None));
        }
        self.hidden.remove(&uid);
        self.shown.insert(uid, object.version);
        Ok((uid, Some(EventType::Put(object))))
    }

    async fn is_wanted(&self, document: &Document<'_>) -> Result<bool, Fault> {
        let Transport { client, query, .. } = &self.transport;
        let Some(ownership) = &query.owned else {
            return Ok(true);
        };
        let metadata: Json = (document.section("metadata").0.iter())
            .filter(|(key, _)| !key.is("managedFields"))
            .map(|(key, value)| (key.text(), value.to_json()))
            .collect();
        ownership
            .is_own(client, &query.kind, &metadata)
            .await
            .map_err(|error| {
                let remedy = if error.status() == Some(403) {
                    Remedy::GiveUp
                } else {
                    Remedy::Retry
                };
                Fault::new(remedy, format!("cannot tell whose an object is: {error}"))
            })
    }
}
