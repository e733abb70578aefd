//! Audit events to counts of requests, and of the objects that were written.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use indexmap::IndexMap;
use serde::Deserialize;

use crate::results::{Labels, Written};

/// Those of requests for resources, and then the other HTTP methods, for paths such as `/healthz`.
pub const VERBS: [&str; 13] = [
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "proxy",
    "post",
    "put",
    "head",
    "options",
];
const OBJECT_WRITES: [&str; 4] = ["create", "update", "patch", "delete"];
const EVENT_START: &[u8] = br#"{"kind":"Event""#;
const MOST_SERIES: usize = 100_000;
/// Their hashes take about 20 MB.
const MOST_OBJECTS: usize = 1_000_000;

/// Requests by `client`, `verb`, `resource`, `subresource` and `code`.
pub type Counts = IndexMap<Labels, u64>;

pub struct Tally {
    pub counts: Counts,
    /// By user name.
    clients: HashMap<String, String>,
    /// By audit ID, the writes that were received and not answered yet.
    in_progress: HashMap<String, Write>,
    /// The audit IDs of watches and other long requests, which were counted when their reply began.
    streaming: HashSet<String>,
    /// By client and resource.
    written: IndexMap<(String, String), Written>,
    /// A hash for each client and each object that it has written.
    objects: HashSet<u64>,
    hasher: RandomState,
}

struct Write {
    /// What it counts as if it is never answered.
    unanswered: Labels,
    /// False once a scrape has given up on it.
    is_awaited: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    #[serde(rename = "auditID", borrow)]
    id: Cow<'a, str>,
    stage: Stage,
    #[serde(borrow)]
    verb: Cow<'a, str>,
    #[serde(borrow)]
    user: User<'a>,
    #[serde(default, borrow)]
    object_ref: ObjectRef<'a>,
    #[serde(default)]
    response_status: ResponseStatus,
}

#[derive(Deserialize, PartialEq)]
enum Stage {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

#[derive(Deserialize)]
struct User<'a> {
    #[serde(default, borrow)]
    username: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectRef<'a> {
    #[serde(borrow)]
    api_group: Cow<'a, str>,
    #[serde(borrow)]
    resource: Cow<'a, str>,
    #[serde(borrow)]
    subresource: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseStatus {
    code: u16,
}

impl Tally {
    pub fn new(clients: HashMap<String, String>) -> Tally {
        Tally {
            counts: Counts::new(),
            clients,
            in_progress: HashMap::new(),
            streaming: HashSet::new(),
            written: IndexMap::new(),
            objects: HashSet::new(),
            hasher: RandomState::new(),
        }
    }

    /// Takes in one line of the log.
    pub fn add(&mut self, line: &[u8]) -> Result<(), String> {
        // A server that is killed may leave half a line, which its successor continues.
        let start = memchr::memmem::rfind(line, EVENT_START).unwrap_or(0);
        let event: Event = serde_json::from_slice(&line[start..])
            .map_err(|error| format!("a line of the audit log is not an event: {error}"))?;
        if event.stage == Stage::RequestReceived {
            let write = Write {
                unanswered: self.labels(&event, "none"),
                is_awaited: true,
            };
            self.in_progress.insert(event.id.to_string(), write);
            return Ok(());
        }
        self.in_progress.remove(&*event.id);
        let code = event.response_status.code;
        match event.stage {
            // A request that is not authenticated has no later stage.
            Stage::ResponseStarted if code == 401 => {}
            Stage::ResponseStarted => _ = self.streaming.insert(event.id.to_string()),
            _ if self.streaming.remove(&*event.id) => return Ok(()),
            _ => {}
        }
        self.note_object(&event);
        let labels = self.labels(&event, &code.to_string());
        if self.counts.len() >= MOST_SERIES && !self.counts.contains_key(&labels) {
            return Err(format!(
                "the audit log is past the limit of {MOST_SERIES} series"
            ));
        }
        *self.counts.entry(labels).or_default() += 1;
        Ok(())
    }

    fn client<'a>(&'a self, event: &'a Event) -> &'a str {
        match &*event.user.username {
            "" => "unauthenticated",
            user => self.clients.get(user).map_or(user, String::as_str),
        }
    }

    fn labels(&self, event: &Event, code: &str) -> Labels {
        Labels::from_iter([
            ("client", self.client(event)),
            ("verb", &*event.verb),
            ("resource", &*event.object_ref.resource),
            ("subresource", &*event.object_ref.subresource),
            ("code", code),
        ])
    }

    /// A create with `generateName` is logged without a name, and is left out.
    fn note_object(&mut self, event: &Event) {
        let object = &event.object_ref;
        let is_write = OBJECT_WRITES.contains(&&*event.verb);
        if !is_write || object.name.is_empty() || self.objects.len() > MOST_OBJECTS {
            return;
        }
        let key = (self.client(event).to_owned(), object.resource.to_string());
        // The log gives a Namespace itself as its namespace, except when it is created.
        let namespace = Some(&object.namespace).filter(|_| object.resource != "namespaces");
        let identity = (&key, &object.api_group, namespace, &object.name);
        let is_new = self.objects.insert(self.hasher.hash_one(identity));
        let written = self.written.entry(key).or_default();
        written.writes += 1;
        written.objects += u64::from(is_new);
    }

    pub fn take_written(&mut self) -> Vec<(String, Written)> {
        let is_whole = std::mem::take(&mut self.objects).len() <= MOST_OBJECTS;
        let all = self.written.drain(..).filter(|_| is_whole);
        all.map(|((client, resource), counts)| (client, Written { resource, ..counts }))
            .collect()
    }

    pub fn clients(&self) -> Vec<String> {
        let seen = self.counts.keys().filter_map(|labels| labels.get("client"));
        let all = BTreeSet::from_iter(seen.chain(self.clients.values().map(String::as_str)));
        all.into_iter().map(String::from).collect()
    }

    /// The audit IDs of the writes for which a scrape should wait.
    pub fn awaited(&self) -> Vec<String> {
        let awaited = self
            .in_progress
            .iter()
            .filter(|(_, write)| write.is_awaited);
        awaited.map(|(id, _)| id.clone()).collect()
    }

    pub fn is_in_progress(&self, id: &str) -> bool {
        self.in_progress.contains_key(id)
    }

    pub fn stop_awaiting(&mut self, ids: &[String]) {
        for id in ids {
            if let Some(write) = self.in_progress.get_mut(id) {
                write.is_awaited = false;
            }
        }
    }

    /// Counts the writes in progress under the code `none`, since they may have taken effect.
    pub fn abandon_unanswered(&mut self) {
        self.streaming.clear();
        for (_, write) in self.in_progress.drain() {
            *self.counts.entry(write.unanswered).or_default() += 1;
        }
    }
}
