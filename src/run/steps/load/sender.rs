//! One shard's part of a load: handing it to the engine, and rendering what varies.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::time::Instant;

use super::destinations::{Destination, Destinations, of_entry};
use super::requests::{Renderer, accept, deletion, parse_url};
use crate::cluster::{Client, Kind, METADATA_LIST, Prepared, Session};
use crate::load::{
    self, Engine, Protocol, Reading, Schedule, Shard, Spec, Target, Trust, Turn, Watchers,
};
use crate::plan::load::{Call, Entry, Listing, Load};
use crate::run::Stop;

/// The path and UID of each object that the load has created and not yet deleted, the oldest first.
type Created = Arc<Mutex<VecDeque<(String, String)>>>;

pub struct Sender<'a> {
    pub engine: Rc<Engine>,
    pub layout: Rc<Layout>,
    load: &'a Load,
    client: &'a Client,
    renderer: RefCell<Option<Renderer<'a>>>,
}

/// Which entry of the plan's mix each of the engine's stands for.
#[derive(Default)]
pub struct Layout {
    pub entries: Vec<usize>,
    pub watchers: Vec<usize>,
}

impl<'a> Sender<'a> {
    /// Returns once the connections and the watchers are open.
    pub async fn open(
        load: &'a Load,
        destinations: &'a Destinations,
        client: &'a Client,
        session: &'a Session,
        shard: Shard,
    ) -> Result<Sender<'a>, Stop> {
        let mut builder = Builder {
            load,
            destinations: &destinations.of_entries,
            client,
            renderer: Renderer::new(load, destinations, session),
            layout: Layout::default(),
            origins: Vec::new(),
            created: HashMap::new(),
            spec: spec(load, shard),
        };
        for (index, entry) in load.mix.iter().enumerate() {
            let added = Box::pin(builder.add(index)).await;
            added.map_err(|stop| of_entry(entry, stop))?;
        }
        Ok(Sender {
            engine: Rc::new(Engine::open(builder.spec).await?),
            layout: Rc::new(builder.layout),
            renderer: Some(builder.renderer).into(),
            load,
            client,
        })
    }

    /// `creating` sees each object that a rate will create, with the seconds at which that is due.
    pub async fn run(
        &self,
        start: Instant,
        creating: impl Fn(&mut Prepared, f64),
    ) -> Result<(), Stop> {
        let mut renderer = self.renderer.take().expect("a load runs once");
        let mut slots = (self.load.pace.shape.clone()).map(|shape| (0..).zip(shape.schedule()));
        let render = async |turn: Turn| {
            let entry = self.layout.entries[turn.entry];
            let creating = |prepared: &mut Prepared| {
                let slot = slots
                    .as_mut()
                    .and_then(|slots| slots.find(|slot| slot.0 >= turn.index));
                slot.into_iter()
                    .for_each(|(_, due)| creating(prepared, due));
            };
            let request = renderer
                .request(entry, turn.index_in_entry + 1, creating)
                .await;
            request.map_err(|stop| of_entry(&self.load.mix[entry], stop))
        };
        self.engine.run(Some(start.into_std()), render).await?;
        let entries = self.engine.tally().entries;
        let mut outcomes = entries.iter().flat_map(|entry| &entry.outcomes);
        if outcomes.all(|series| matches!(series.outcome, load::Outcome::Status(_))) {
            renderer.writes.all_answered();
        }
        Ok(())
    }
}

impl Drop for Sender<'_> {
    fn drop(&mut self) {
        self.engine.cancel();
        let tally = self.engine.tally();
        for (index, counts) in self.layout.outcomes(&tally) {
            let entry = &self.load.mix[index];
            let verb = match &entry.call {
                Call::Http(http, _) if !http.reaches_api_server() => continue,
                _ if entry.dry_run => "dry-run",
                call => call.verb(),
            };
            let status = match counts.outcome {
                load::Outcome::Status(status) => Some(status),
                load::Outcome::Unsent | load::Outcome::Queued => continue,
                _ => None,
            };
            self.client.count_sent(verb, status, counts.seconds.count());
        }
    }
}

impl Layout {
    /// Each way in which requests ended, with their entry in the plan's mix.
    pub fn outcomes<'t>(
        &'t self,
        tally: &'t load::Tally,
    ) -> impl Iterator<Item = (usize, &'t load::Series)> {
        let watchers = self
            .watchers
            .iter()
            .zip(tally.watchers.iter().map(|watchers| &watchers.opened));
        let all = self.entries.iter().zip(&tally.entries).chain(watchers);
        all.flat_map(|(&entry, counts)| counts.outcomes.iter().map(move |series| (entry, series)))
    }
}

fn spec(load: &Load, shard: Shard) -> Spec {
    Spec {
        targets: vec![],
        mix: vec![],
        watchers: vec![],
        schedule: load.pace.shape.clone().map(|shape| Schedule {
            peak: shape.peak(),
            due: Box::new(shape.schedule()),
        }),
        count: load.count,
        duration: load.length,
        concurrency: load.pace.concurrency,
        connections: load.connections,
        protocol: if load.http1 {
            Protocol::Http1
        } else {
            Protocol::Negotiated
        },
        timeout: load.timeout,
        shard,
        threads: None,
    }
}

struct Builder<'a> {
    load: &'a Load,
    destinations: &'a [Destination],
    client: &'a Client,
    renderer: Renderer<'a>,
    layout: Layout,
    /// Of each of the spec's targets. `None` is the API server.
    origins: Vec<Option<reqwest::Url>>,
    /// By resource.
    created: HashMap<String, Created>,
    spec: Spec,
}

impl<'a> Builder<'a> {
    async fn add(&mut self, index: usize) -> Result<(), Stop> {
        let (entry, destination) = (&self.load.mix[index], &self.destinations[index]);
        let mut added = load::Entry {
            target: self.target(destination)?,
            weight: entry.weight,
            request: None,
            reading: Reading::Discard,
            on_success: None,
            at_send: None,
        };
        match (&entry.call, destination.kind()) {
            (Call::Watch(_, count), Some(kind)) => {
                return self.add_watchers(index, kind, *count, added.target).await;
            }
            (Call::Logs(..), Some(kind)) if kind.resource() != "pods" => {
                return Err(Stop::broken("only pods have logs"));
            }
            (Call::Delete(_), Some(kind)) if !self.has(kind, Entry::creates) => {
                return Err(Stop::broken(format!(
                    "this load creates no {}",
                    kind.resource()
                )));
            }
            (Call::Delete(_), Some(kind)) if kind.is_definition() => {
                return Err(Stop::broken(
                    "others may have objects of a definition, so only a `delete` step removes one",
                ));
            }
            (Call::Delete(_), Some(kind)) => {
                let (created, accept) = (self.created(kind), accept(self.load));
                added.at_send = Some(Arc::new(move || {
                    let (path, uid) = created
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .pop_front()?;
                    Some(deletion(path, &uid, accept.clone()))
                }));
            }
            _ => {
                self.renderer.authorize(entry, destination).await?;
                // Made even if it varies, so that its mistakes and its look-ups come before the clock starts.
                let first = self.renderer.request(index, 1, |_| ()).await?;
                added.request = Some(first).filter(|_| !self.renderer.varies(index));
            }
        }
        if let Some(kind) = destination.kind() {
            if entry.creates() && self.has(kind, |other| matches!(other.call, Call::Delete(_))) {
                let created = self.created(kind);
                added.on_success = Some(Arc::new(move |request, uid| {
                    let mut created = created.lock().unwrap_or_else(PoisonError::into_inner);
                    created.push_back((request.tag.clone(), uid.to_owned()));
                }));
            }
            added.reading = match &entry.call {
                Call::List(
                    _,
                    Listing::Paged {
                        all_pages: true, ..
                    },
                ) => Reading::Pages,
                Call::List(_, Listing::Streaming) => Reading::InitialEvents,
                Call::Delete(_) => Reading::Discard,
                _ if entry.writes() && self.has(kind, Entry::is_watch) => Reading::WatchedWrite,
                _ => Reading::Discard,
            };
        }
        self.layout.entries.push(index);
        self.spec.mix.push(added);
        Ok(())
    }

    /// Whether the mix has such an entry for this kind.
    fn has(&self, kind: &Kind, is_wanted: impl Fn(&Entry) -> bool) -> bool {
        let mut entries = self.load.mix.iter().zip(self.destinations);
        entries.any(|(entry, to)| {
            is_wanted(entry)
                && to
                    .kind()
                    .is_some_and(|other| other.resource() == kind.resource())
        })
    }

    fn created(&mut self, kind: &Kind) -> Created {
        self.created.entry(kind.resource()).or_default().clone()
    }

    async fn add_watchers(
        &mut self,
        index: usize,
        kind: &Kind,
        count: u64,
        target: usize,
    ) -> Result<(), Stop> {
        let first = self.renderer.request(index, 1, |_| ()).await?;
        let path = format!("{}?limit=1", crate::metrics::without_query(&first.path));
        let list = self.client.get("list", &path, METADATA_LIST).await?;
        let list: serde_json::Value = serde_json::from_slice(&list).map_err(Stop::broken)?;
        let version = list["metadata"]["resourceVersion"]
            .as_str()
            .and_then(|text| text.parse().ok());
        let version = version.ok_or_else(|| {
            Stop::broken(format!(
                "a list of {} has no version to watch from",
                kind.resource()
            ))
        })?;
        let (shard, varies) = (self.spec.shard, self.renderer.varies(index));
        for number in 0..if varies { count } else { 1 } {
            let count = match varies {
                false => count as usize,
                // The engine takes its share of this, which is then the one watcher.
                true if number as usize % shard.of == shard.index => shard.of,
                true => 0,
            };
            self.layout.watchers.push(index);
            self.spec.watchers.push(Watchers {
                target,
                count,
                request: self.renderer.request(index, number + 1, |_| ()).await?,
                resource_version: Some(version),
            });
        }
        Ok(())
    }

    /// Only the API server's own target has the kubeconfig's credentials.
    fn target(&mut self, destination: &Destination) -> Result<usize, Stop> {
        let (origin, trust) = match destination {
            Destination::Url(endpoint) => {
                let origin = parse_url(&endpoint.url)?.join("/").map_err(Stop::broken)?;
                let trust = match &endpoint.ca_pem {
                    _ if endpoint.self_signed => Trust::Anyone,
                    Some(pem) => Trust::Authority(pem.clone()),
                    None => Trust::System,
                };
                (Some(origin), trust)
            }
            _ => (None, Trust::System),
        };
        if let Some(known) = self.origins.iter().position(|other| *other == origin) {
            return Ok(known);
        }
        self.spec.targets.push(match &origin {
            Some(url) => Target::url(&url.as_str().parse().map_err(Stop::broken)?, trust)?,
            None => Target::api_server(self.client),
        });
        self.origins.push(origin);
        Ok(self.origins.len() - 1)
    }
}

impl From<load::Error> for Stop {
    fn from(error: load::Error) -> Stop {
        Stop::broken(error)
    }
}
