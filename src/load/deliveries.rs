//! Matches the load's writes with their events at its watchers.
//!
//! A write is known by the uid and resource version in its reply, and its event may come first.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::wire::ChangeId;
use super::{Histogram, Tally};

/// At the end, how long an event that no watcher has had is awaited. Its write may have made none.
const UNSEEN_PATIENCE: Duration = Duration::from_secs(1);
/// At the end, how long the watchers that lag behind another may make no progress.
const LAGGARD_PATIENCE: Duration = Duration::from_secs(10);

pub struct Deliveries {
    groups: Vec<Group>,
    /// Writes that await their reply, by the order in which they were sent.
    in_flight: BTreeMap<u64, Instant>,
    writes_sent: u64,
    /// Answered writes that some watcher has yet to see.
    awaited: HashMap<ChangeId, Write>,
    /// Events that may belong to a write in flight, with each one's group and arrival.
    early: HashMap<ChangeId, Vec<(usize, Instant)>>,
    early_order: VecDeque<(Instant, ChangeId)>,
    last_progress: Instant,
    unseen: u64,
}

struct Group {
    watchers: usize,
    /// Groups that watch the same objects have the same number here.
    audience: usize,
    delay: Histogram,
    missed: u64,
}

struct Write {
    sent: Instant,
    /// By how many watchers of each group.
    seen: Vec<usize>,
}

impl Write {
    /// For each group, how many watchers have not had an event that another of their audience has had.
    fn laggards(&self, groups: &[Group]) -> Vec<usize> {
        let all = || groups.iter().zip(&self.seen);
        let reached: HashSet<_> = all()
            .filter(|(_, seen)| **seen > 0)
            .map(|(group, _)| group.audience)
            .collect();
        let lacking = |(group, seen): (&Group, &usize)| match reached.contains(&group.audience) {
            true => group.watchers.saturating_sub(*seen),
            false => 0,
        };
        all().map(lacking).collect()
    }
}

impl Deliveries {
    /// Takes the number of watchers in each group, and its audience.
    pub fn new(watchers: impl Iterator<Item = (usize, usize)>) -> Deliveries {
        Deliveries {
            groups: watchers
                .map(|(watchers, audience)| Group {
                    watchers,
                    audience,
                    delay: Histogram::default(),
                    missed: 0,
                })
                .collect(),
            in_flight: BTreeMap::new(),
            writes_sent: 0,
            awaited: HashMap::new(),
            early: HashMap::new(),
            early_order: VecDeque::new(),
            last_progress: Instant::now(),
            unseen: 0,
        }
    }

    /// A shard has none if there are fewer watchers than shards.
    pub fn has_watchers(&self) -> bool {
        self.groups.iter().any(|group| group.watchers > 0)
    }

    /// Gives the write's number, for `answered`.
    pub fn sending(&mut self, now: Instant) -> u64 {
        self.writes_sent += 1;
        self.in_flight.insert(self.writes_sent, now);
        self.writes_sent
    }

    /// `change` is `None` if the write failed.
    pub fn answered(&mut self, write: u64, change: Option<ChangeId>, now: Instant) {
        if let Some((sent, change)) = self.in_flight.remove(&write).zip(change) {
            self.last_progress = now;
            let seen = vec![0; self.groups.len()];
            self.awaited.entry(change).or_insert(Write { sent, seen });
            for (group, at) in self.early.remove(&change).unwrap_or_default() {
                // An event from before the write was sent is another's, which this one left as it was.
                if at >= sent {
                    self.deliver(group, change, at);
                }
            }
        }
        let oldest = self.in_flight.first_key_value().map(|(_, sent)| *sent);
        while let Some((_, change)) = self
            .early_order
            .pop_front_if(|(at, _)| oldest.is_none_or(|oldest| *at < oldest))
        {
            self.early.remove(&change);
        }
    }

    pub fn arrived(&mut self, group: usize, change: ChangeId, at: Instant) {
        if !self.deliver(group, change, at) && !self.in_flight.is_empty() {
            let arrivals = self.early.entry(change).or_default();
            if arrivals.is_empty() {
                self.early_order.push_back((at, change));
            }
            arrivals.push((group, at));
        }
    }

    fn deliver(&mut self, group: usize, change: ChangeId, at: Instant) -> bool {
        let Some(write) = self.awaited.get_mut(&change) else {
            return false;
        };
        self.groups[group].delay.record(at - write.sent);
        self.last_progress = self.last_progress.max(at);
        write.seen[group] += 1;
        if write
            .seen
            .iter()
            .zip(&self.groups)
            .all(|(seen, group)| *seen >= group.watchers)
        {
            self.awaited.remove(&change);
        }
        true
    }

    /// Whether no more events are to be expected, once all writes have ended.
    pub fn is_settled(&self, now: Instant) -> bool {
        let slowest = self
            .groups
            .iter()
            .map(|group| group.delay.max())
            .fold(0.0, f64::max);
        let has_laggards = (self.awaited.values())
            .any(|write| write.laggards(&self.groups).iter().any(|count| *count > 0));
        let patience = if has_laggards {
            LAGGARD_PATIENCE
        } else {
            UNSEEN_PATIENCE
        };
        self.awaited.is_empty()
            || now - self.last_progress > patience + Duration::from_secs_f64(slowest)
    }

    /// Stops waiting for the events of writes that are this old.
    pub fn expire(&mut self, age: Duration) {
        let now = Instant::now();
        for (_, write) in self.awaited.extract_if(|_, write| now - write.sent >= age) {
            self.unseen += u64::from(write.seen.iter().all(|seen| *seen == 0));
            for (index, count) in write.laggards(&self.groups).into_iter().enumerate() {
                self.groups[index].missed += count as u64;
            }
        }
    }

    pub fn add_to(&self, tally: &mut Tally) {
        tally.unseen_writes = self.unseen;
        for (watchers, group) in tally.watchers.iter_mut().zip(&self.groups) {
            (watchers.delay, watchers.missed) = (group.delay.clone(), group.missed);
        }
    }
}
