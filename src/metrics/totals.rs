//! What a few metrics of a source gained from its first scrape to its last, in all its replicas.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::increase::Increase;
use super::process::unix_time;
use super::reply::Purpose;
use super::roster::{Roster, Scraped};
use super::scrape::{Family, Kind, Point};
use super::scraper::Scraper;
use super::{COST_METRICS, Connection, Source};
use crate::results::{Labels, Reduced};

/// A process that answers no sooner has no figures from its metrics, and the run goes on.
const DEADLINE: Duration = Duration::from_secs(10);

/// What the scrapes of a source have shown.
#[derive(Default)]
pub struct Totals {
    /// From the first scrape to the last. `None` until there are two.
    pub seconds: Option<f64>,
    /// The series that moved.
    pub moved: Vec<Reduced>,
    /// The names that the source has.
    pub offered: BTreeSet<Arc<str>>,
    /// The most resident memory that a scrape of one replica showed.
    pub most_resident: Option<f64>,
    /// A restart, or a replica that was not read, has hidden a part of the gains.
    pub is_partial: bool,
}

/// Adds up each scrape's gains.
pub struct Accumulator {
    names: Vec<String>,
    /// By the replicas' numbers.
    previous: HashMap<usize, Previous>,
    gained: BTreeMap<(Arc<str>, Labels), (Kind, Point)>,
    first: Option<Instant>,
    totals: Totals,
}

struct Previous {
    restarts: u32,
    unix_time: f64,
    families: BTreeMap<Arc<str>, Family>,
}

impl Accumulator {
    pub fn new(names: Vec<String>) -> Accumulator {
        Accumulator {
            names,
            previous: HashMap::new(),
            gained: BTreeMap::new(),
            first: None,
            totals: Totals::default(),
        }
    }

    /// Takes in a scrape that the roster has noted. `is_whole` says that every replica answered.
    pub fn note(&mut self, at: Instant, roster: &Roster, scrapes: &[Scraped], is_whole: bool) {
        self.totals.is_partial |= !is_whole || roster.restarts > 0;
        for scraped in scrapes {
            self.note_replica(roster, scraped);
        }
        self.totals.seconds = self.first.map(|first| (at - first).as_secs_f64());
        self.first.get_or_insert(at);
    }

    fn note_replica(&mut self, roster: &Roster, scraped: &Scraped) {
        let resident = scraped.scrape.first(&COST_METRICS.resident_bytes);
        let both = resident.into_iter().chain(self.totals.most_resident);
        self.totals.most_resident = both.reduce(f64::max);

        let named = |name: &String| scraped.scrape.families.get_key_value(name.as_str());
        let families = self.names.iter().filter_map(named);
        let families = families.filter(|(name, _)| ***name != *COST_METRICS.resident_bytes);
        let now = Previous {
            restarts: scraped.restarts,
            unix_time: unix_time(),
            families: families
                .map(|(name, f)| (name.clone(), f.clone()))
                .collect(),
        };
        self.totals.offered.extend(now.families.keys().cloned());

        // A process that was already running has counted things that are not this run's.
        let process = &roster.replicas[scraped.replica].process;
        let baseline = match self.previous.remove(&scraped.replica) {
            Some(before) if before.restarts == scraped.restarts => Some(before.families),
            Some(before) => (!process.predates(before.unix_time)).then(BTreeMap::new),
            None => scraped.is_new.then(BTreeMap::new),
        };
        match baseline {
            Some(baseline) => self.add_gains(&baseline, &now.families),
            None => self.totals.is_partial |= self.first.is_some(),
        }
        self.previous.insert(scraped.replica, now);
    }

    fn add_gains(&mut self, before: &BTreeMap<Arc<str>, Family>, now: &BTreeMap<Arc<str>, Family>) {
        for (name, family) in now {
            for (labels, point) in &family.series {
                let increase = match before.get(name).and_then(|family| family.get(labels)) {
                    Some(old) => Increase::between(old, point),
                    None => Increase::from_zero(point, false),
                };
                self.totals.is_partial |= increase.reset;
                let gain = increase.gained;
                let key = (name.clone(), labels.clone());
                match self.gained.get_mut(&key) {
                    Some((_, total)) => {
                        total.value += gain.value;
                        total.sum += gain.sum;
                        total.buckets.merge(&gain.buckets);
                    }
                    None => _ = self.gained.insert(key, (family.kind, gain)),
                }
            }
        }
    }

    fn totals(&self) -> Totals {
        let moved = self
            .gained
            .iter()
            .filter_map(|((name, labels), (kind, gain))| {
                Some(Reduced {
                    name: name.clone(),
                    labels: labels.clone(),
                    ..Increase::from_zero(gain, false).reduce(*kind)?
                })
            });
        Totals {
            moved: moved.collect(),
            offered: self.totals.offered.clone(),
            ..self.totals
        }
    }
}

impl Scraper {
    fn totals(&self) -> Totals {
        let history = self.history();
        match history.roster.is_balanced {
            // Each scrape was of another process, so their differences mean nothing.
            true => Totals::default(),
            false => history.totals.totals(),
        }
    }
}

impl Source {
    /// From the scrapes that the scenario asked for. This takes no further one.
    pub fn totals(&self) -> Totals {
        self.scraper.totals()
    }
}

/// One of the sandbox's processes, scraped apart from the scenario's sources.
pub struct ProcessMetrics(Scraper);

impl ProcessMetrics {
    pub fn new(name: &str, connection: Connection) -> ProcessMetrics {
        let nothing_sampled = Some(Default::default());
        let names = COST_METRICS.of_process();
        ProcessMetrics(Scraper::new(name, connection, nothing_sampled, names))
    }

    /// A failure leaves its totals unknown, and is no warning.
    pub async fn scrape(&self) {
        _ = self.0.attempt(Purpose::Sample, DEADLINE).await;
    }

    pub fn totals(&self) -> Totals {
        self.0.totals()
    }
}
