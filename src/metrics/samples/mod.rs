//! The series that are read all through a run, in bounded memory.

mod read;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::roster::Scraped;
use super::scrape::Kind;
use super::selector::{missing, of_instance};
use crate::results::{Labels, Sampled};

// Budgets count values, of 16 bytes each.
const RECENT_BUDGET: usize = 500_000;
const OVERVIEW_BUDGET: usize = 60_000;
/// What a tick costs beside its values.
const TICK_COST: usize = 4;
const MOST_SERIES_A_NAME: usize = 1000;

/// The first and last instant of a stretch, both included.
pub type Span = (Instant, Instant);

/// Recent samples in full, and the whole run evenly thinned.
pub struct Samples {
    every: Duration,
    names: BTreeMap<String, Name>,
    series: IndexMap<Key, Track>,
    /// By their numbers in the source's roster.
    replicas: Vec<Replica>,
    recent: Store,
    /// The newest tick that `recent` has dropped.
    dropped: Option<Instant>,
    overview: Store,
    stride: u64,
    taken: u64,
    missed: u32,
    /// Each replica, with the last tick of each of its processes that was asked to end. True if the
    /// next one counts from zero.
    handovers: BTreeMap<(usize, u64), bool>,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    name: String,
    labels: Labels,
    replica: usize,
}

#[derive(Clone, Default)]
struct Replica {
    instance: Option<String>,
    /// The tick at which it first answered, if its process had started since the tick before.
    born: Option<u64>,
    /// The last tick at which it answered.
    seen: u64,
}

/// How a sampled name has fared.
#[derive(Default)]
struct Name {
    kind: Option<Kind>,
    series: usize,
    /// Why it cannot be read.
    trouble: Option<String>,
}

#[derive(Default)]
struct Track {
    last: f64,
    /// The tick that `last` came from.
    serial: u64,
    falls: u32,
}

#[derive(Default)]
struct Store {
    ticks: VecDeque<Arc<Tick>>,
    cost: usize,
}

/// One scrape's values, sorted by series. Its counts run from the start of the run.
struct Tick {
    at: Instant,
    serial: u64,
    /// The replicas that answered, each with how often it had restarted.
    restarts: Box<[(usize, u32)]>,
    /// Why the source has more replicas than those, if it does.
    unread: Option<String>,
    missed: u32,
    values: Box<[Value]>,
}

struct Value {
    series: u32,
    falls: u32,
    value: f64,
}

impl Tick {
    fn cost(&self) -> usize {
        self.values.len() + self.restarts.len().saturating_sub(1) + TICK_COST
    }

    fn restarts_of(&self, replica: usize) -> Option<u32> {
        let found = self.restarts.iter().find(|entry| entry.0 == replica);
        found.map(|entry| entry.1)
    }

    fn get(&self, series: u32) -> Option<&Value> {
        let index = self
            .values
            .binary_search_by_key(&series, |value| value.series);
        index.ok().map(|index| &self.values[index])
    }
}

impl Store {
    fn push(&mut self, tick: Arc<Tick>) {
        self.cost += tick.cost();
        self.ticks.push_back(tick);
    }
}

impl Samples {
    /// An empty history of `names`.
    pub fn new(every: Duration, names: &[String]) -> Samples {
        Samples {
            every,
            names: names
                .iter()
                .map(|name| (name.clone(), Name::default()))
                .collect(),
            series: IndexMap::new(),
            replicas: Vec::new(),
            recent: Store::default(),
            dropped: None,
            overview: Store::default(),
            stride: 1,
            taken: 0,
            missed: 0,
            handovers: BTreeMap::new(),
        }
    }

    /// Whether `name` is sampled. A histogram is not, even if asked for: a window reads it.
    pub fn has(&self, name: &str) -> bool {
        self.names
            .get(name)
            .is_some_and(|name| !name.kind.is_some_and(Kind::has_parts))
    }

    /// Notes a sample that could not be taken.
    pub fn miss(&mut self) {
        self.missed += 1;
    }

    /// Notes that a replica's process has ended on request, so its counters do not fall.
    pub fn hand_over(&mut self, replica: usize, from_zero: bool) {
        let Some(ended) = self.replicas.get(replica) else {
            return;
        };
        self.handovers.insert((replica, ended.seen), from_zero);
        for (_, track) in (self.series.iter_mut()).filter(|(key, _)| key.replica == replica) {
            (track.last, track.serial) = (f64::NEG_INFINITY, u64::MAX);
        }
    }

    /// Gives each replica's series an `instance` label, also those that were sampled earlier.
    pub fn name_replicas(&mut self, instances: impl ExactSizeIterator<Item = Option<String>>) {
        self.replicas.resize(instances.len(), Replica::default());
        for (replica, instance) in self.replicas.iter_mut().zip(instances) {
            replica.instance = instance;
        }
    }

    /// Takes the sampled names' values from one scrape of each replica, which must have been named.
    /// Returns warnings, each only once.
    pub fn add(&mut self, at: Instant, scrapes: &[Scraped], unread: Option<String>) -> Vec<String> {
        let (mut values, mut warnings) = (Vec::new(), Vec::new());
        for scraped in scrapes {
            warnings.extend(self.read_values(scraped, &mut values));
            let replica = &mut self.replicas[scraped.replica];
            replica.seen = self.taken;
            if scraped.is_new {
                replica.born = Some(self.taken);
            }
        }
        values.sort_by_key(|value| value.series);
        let mut restarts: Box<[_]> = scrapes.iter().map(|s| (s.replica, s.restarts)).collect();
        restarts.sort_unstable();
        self.store(Tick {
            at,
            serial: self.taken,
            restarts,
            unread,
            missed: self.missed,
            values: values.into(),
        });
        self.taken += 1;
        warnings
    }

    fn read_values(&mut self, scraped: &Scraped, values: &mut Vec<Value>) -> Vec<String> {
        let (scrape, replica, mut warnings) = (&scraped.scrape, scraped.replica, Vec::new());
        for (name, state) in &mut self.names {
            let Some((_, family, part)) = scrape.find(name) else {
                // Not a warning: many families appear only with their first series.
                if state.kind.is_none() && (state.trouble.is_none() || self.taken.is_power_of_two())
                {
                    state.trouble = Some(missing(name, scrape.names()));
                }
                continue;
            };
            let kind = family.kind_of(part);
            if state.kind.replace(kind).is_none() {
                state.trouble = kind.has_parts().then(|| {
                    format!(
                        "`{name}` is a {}: only its `_count` and `_sum` can be sampled",
                        kind.name()
                    )
                });
                warnings.extend(state.trouble.clone());
            }
            for (labels, value) in family.numbers(part) {
                let key = Key {
                    name: name.clone(),
                    labels,
                    replica,
                };
                if state.trouble.is_none() && !self.series.contains_key(&key) {
                    state.series += 1;
                    if state.series > MOST_SERIES_A_NAME {
                        let limit = format!("the limit of {MOST_SERIES_A_NAME} sampled series");
                        state.trouble = Some(format!("`{name}` is past {limit}"));
                        warnings.extend(state.trouble.clone());
                    }
                }
                if state.trouble.is_some() {
                    break;
                }
                let entry = self.series.entry(key);
                let series = entry.index() as u32;
                let track = entry.or_insert(Track {
                    last: value,
                    serial: self.taken,
                    falls: 0,
                });
                let came_back = track.serial < self.replicas[replica].seen;
                track.falls += u32::from(value < track.last || came_back);
                track.serial = self.taken;
                if !value.is_nan() {
                    track.last = value;
                }
                values.push(Value {
                    series,
                    falls: track.falls,
                    value,
                });
            }
        }
        warnings
    }

    fn store(&mut self, tick: Tick) {
        let tick = Arc::new(tick);
        if tick.serial.is_multiple_of(self.stride) {
            self.overview.push(tick.clone());
        }
        if self.overview.cost > OVERVIEW_BUDGET && self.overview.ticks.len() > 1 {
            self.stride *= 2;
            self.overview
                .ticks
                .retain(|tick| tick.serial.is_multiple_of(self.stride));
            self.overview.cost = self.overview.ticks.iter().map(|tick| tick.cost()).sum();
        }
        self.recent.push(tick);
        while self.recent.cost > RECENT_BUDGET
            && let Some(oldest) = self.recent.ticks.pop_front()
        {
            self.recent.cost -= oldest.cost();
            self.dropped = Some(oldest.at);
        }
    }

    /// The ticks in a span, and whether they are all that were taken.
    fn ticks(&self, (from, to): Span) -> (Vec<&Tick>, bool) {
        let complete = self.dropped.is_none_or(|dropped| dropped < from);
        let ticks = if complete {
            &self.recent.ticks
        } else {
            &self.overview.ticks
        };
        let first = ticks.partition_point(|tick| tick.at < from);
        let mut within: Vec<&Tick> = ticks
            .range(first..)
            .take_while(|tick| tick.at <= to)
            .map(|tick| &**tick)
            .collect();
        let newest = self
            .recent
            .ticks
            .iter()
            .rfind(|tick| (from..=to).contains(&tick.at));
        let newest =
            newest.filter(|newest| within.last().is_none_or(|last| last.serial < newest.serial));
        within.extend(newest.map(|tick| &**tick));
        (within, complete)
    }

    /// The counters that were reset within a span, by replica.
    pub fn fell(&self, span: Span) -> BTreeMap<usize, BTreeSet<(String, Labels)>> {
        let mut first_seen = BTreeMap::new();
        let values = self.ticks(span).0.into_iter().flat_map(|tick| &tick.values);
        let fell = values
            .filter(|value| *first_seen.entry(value.series).or_insert(value.falls) != value.falls);
        let fell: BTreeSet<usize> = fell.map(|value| value.series as usize).collect();
        let mut by_replica = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, _) in fell
            .into_iter()
            .filter_map(|index| self.series.get_index(index))
        {
            if self.names[&key.name].kind != Some(Kind::Gauge) {
                let series = (key.name.clone(), key.labels.clone());
                by_replica.entry(key.replica).or_default().insert(series);
            }
        }
        by_replica
    }

    fn instance(&self, replica: usize) -> Option<&str> {
        self.replicas[replica].instance.as_deref()
    }

    fn labels(&self, key: &Key) -> Labels {
        of_instance(&key.labels, self.instance(key.replica))
    }

    /// Every series, for `results.json`.
    pub fn saved(&self, source: &str, run_start: Instant) -> Vec<Sampled> {
        let empty = |key: &Key| Sampled {
            source: source.into(),
            name: key.name.clone(),
            labels: (self.labels(key).iter())
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            kind: self.names[&key.name].kind.unwrap_or_default().name().into(),
            stride: self.stride,
            points: Vec::new(),
        };
        let mut saved: Vec<_> = self.series.keys().map(empty).collect();
        for tick in self
            .overview
            .ticks
            .iter()
            .filter(|tick| tick.at >= run_start)
        {
            let seconds = (tick.at - run_start).as_millis() as f64 / 1e3;
            for value in tick.values.iter().filter(|value| value.value.is_finite()) {
                saved[value.series as usize]
                    .points
                    .push((seconds, value.value));
            }
        }
        saved
    }
}
