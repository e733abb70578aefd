//! What a load has done so far. Tallies of threads and of shards add up exactly.

use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Histogram;

/// Lateness below this is the ordinary jitter of a busy machine.
const NOTABLE_LATENESS: f64 = 0.010;
/// A busy machine may keep any thread waiting for this long.
const NOTABLE_TIME: Duration = Duration::from_millis(250);
/// The share of latency, or of the load's time, from which perfdsl's own part is worth telling.
const NOTABLE_SHARE: f64 = 0.1;

/// Counts only grow, except that while the load runs, what is in flight or overdue is shown as
/// `Cancelled` or `Queued`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// In the order of `Spec::mix`.
    pub entries: Vec<EntryTally>,
    /// In the order of `Spec::watchers`.
    pub watchers: Vec<WatchTally>,
    /// Turns that came due. At the end each has an outcome, and a paged list has one for each page.
    pub due: u64,
    /// Turns that were sent, and when the first and the last were, from the start.
    pub sent: u64,
    pub first_and_last_sent: Option<(Duration, Duration)>,
    /// When the last turn was due, and when the last reply ended, from the start.
    pub last_due: Duration,
    pub last_done: Duration,
    /// With a schedule: from due to sent, for whatever reason.
    pub lateness: Histogram,
    /// The part of that for which perfdsl is to blame: there was room in `concurrency`.
    pub own_lateness: Histogram,
    /// How long turns waited for the run's thread to render them, in all.
    pub awaited_rendering: Duration,
    /// For how long the busiest thread had no time to spare.
    pub saturated: Duration,
    /// At the end: watched writes that no watcher saw, as when one changed nothing.
    pub unseen_writes: u64,
    pub threads: u64,
    pub connections_opened: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EntryTally {
    pub outcomes: Vec<Series>,
    /// For `Reading::Pages`: from when a list was due to the end of its last page.
    pub whole_lists: Histogram,
    /// Turns for which `Entry::at_send` had no request. They do not count as due.
    pub skipped: u64,
}

/// The requests that ended in one way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Series {
    pub outcome: Outcome,
    /// From due to the last byte. Without a status it runs to when perfdsl gave up, so the latency
    /// that a reply would have had is longer.
    pub seconds: Histogram,
    /// Of bodies.
    pub bytes: u64,
    /// What the first of them said, if it failed or had a status of 400 or more.
    pub example: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Outcome {
    /// A whole reply.
    Status(u16),
    Timeout,
    /// It could not be opened, or broke.
    Connection,
    /// The server reset the stream, or its reply made no sense.
    Protocol,
    /// It was due, and there was never room for it.
    Unsent,
    /// It is due, and may still be sent.
    Queued,
    /// It was in flight when the load was cancelled.
    Cancelled,
}

impl Outcome {
    /// A request that still awaits its turn has not failed, any more than one in flight has.
    pub fn is_pending(self) -> bool {
        matches!(self, Outcome::Queued | Outcome::Cancelled)
    }
}

/// As the value of a `code` label.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Outcome::Status(code) => write!(f, "{code}"),
            Outcome::Timeout => f.write_str("timeout"),
            Outcome::Connection => f.write_str("connection"),
            Outcome::Protocol => f.write_str("protocol"),
            Outcome::Unsent => f.write_str("unsent"),
            Outcome::Queued => f.write_str("queued"),
            Outcome::Cancelled => f.write_str("cancelled"),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WatchTally {
    /// Each attempt to open a watch, timed to the head of its reply.
    pub opened: EntryTally,
    /// Watches that ended before the load did, and were opened again.
    pub ended: u64,
    /// Without bookmarks.
    pub events: u64,
    pub bytes: u64,
    /// From when one of this shard's watched writes was sent to when each watcher had its event.
    pub delay: Histogram,
    /// At the end: events of those writes that one of these watchers had and another never did.
    pub missed: u64,
}

/// Why the figures say more of perfdsl than of the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnLimit {
    /// A thread had no time to spare for this share of the load.
    Cpu { share: f64, threads: u64 },
    /// Requests waited to be rendered for this share of the load.
    Rendering { share: f64 },
    /// Requests left this many seconds late at p99, although there was room for them.
    Lateness { p99: f64 },
}

impl Tally {
    pub fn merge(&mut self, other: &Tally) {
        merge_each(&mut self.entries, &other.entries, EntryTally::merge);
        merge_each(&mut self.watchers, &other.watchers, WatchTally::merge);
        self.due += other.due;
        self.sent += other.sent;
        let spans = self
            .first_and_last_sent
            .into_iter()
            .chain(other.first_and_last_sent);
        self.first_and_last_sent = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.last_due = self.last_due.max(other.last_due);
        self.last_done = self.last_done.max(other.last_done);
        self.lateness.merge(&other.lateness);
        self.own_lateness.merge(&other.own_lateness);
        self.awaited_rendering = self.awaited_rendering.max(other.awaited_rendering);
        self.saturated = self.saturated.max(other.saturated);
        self.unseen_writes += other.unseen_writes;
        self.threads += other.threads;
        self.connections_opened += other.connections_opened;
    }

    /// Whether perfdsl itself held the load back. A slow server that fills `concurrency` is not that.
    pub fn own_limit(&self) -> Option<OwnLimit> {
        let share_of = |time: Duration| {
            let share = (time.as_secs_f64() / self.last_done.as_secs_f64()).min(1.0);
            (time > NOTABLE_TIME && share > NOTABLE_SHARE).then_some(share)
        };
        if let Some(share) = share_of(self.awaited_rendering) {
            return Some(OwnLimit::Rendering { share });
        }
        if let Some(share) = share_of(self.saturated) {
            let threads = self.threads;
            return Some(OwnLimit::Cpu { share, threads });
        }
        let mut latency = Histogram::default();
        for series in self.entries.iter().flat_map(|entry| &entry.outcomes) {
            latency.merge(&series.seconds);
        }
        let p99 = self.own_lateness.quantile(0.99)?;
        let notable = NOTABLE_LATENESS.max(latency.quantile(0.99)? * NOTABLE_SHARE);
        (p99 > notable).then_some(OwnLimit::Lateness { p99 })
    }
}

impl EntryTally {
    /// `example` is kept if it is the first.
    pub(super) fn record(
        &mut self,
        outcome: Outcome,
        time: Duration,
        bytes: u64,
        example: Option<String>,
    ) {
        let series = self.series(outcome);
        series.seconds.record(time);
        series.bytes += bytes;
        if series.example.is_none() {
            series.example = example;
        }
    }

    fn series(&mut self, outcome: Outcome) -> &mut Series {
        let place = self
            .outcomes
            .binary_search_by_key(&outcome, |series| series.outcome);
        let place = place.unwrap_or_else(|place| {
            let series = Series {
                outcome,
                seconds: Histogram::default(),
                bytes: 0,
                example: None,
            };
            self.outcomes.insert(place, series);
            place
        });
        &mut self.outcomes[place]
    }

    fn merge(&mut self, other: &EntryTally) {
        self.skipped += other.skipped;
        self.whole_lists.merge(&other.whole_lists);
        for theirs in &other.outcomes {
            let ours = self.series(theirs.outcome);
            ours.seconds.merge(&theirs.seconds);
            ours.bytes += theirs.bytes;
            ours.example = ours.example.take().or_else(|| theirs.example.clone());
        }
    }
}

impl WatchTally {
    fn merge(&mut self, other: &WatchTally) {
        self.opened.merge(&other.opened);
        self.ended += other.ended;
        self.events += other.events;
        self.bytes += other.bytes;
        self.delay.merge(&other.delay);
        self.missed += other.missed;
    }
}

/// One thread's tally, and its requests in flight.
pub(super) struct Ledger {
    pub tally: Tally,
    /// Each one's entry, and when it was due.
    pending: Vec<Option<(usize, Instant)>>,
    vacant: Vec<usize>,
}

impl Ledger {
    pub fn new(entries: usize, groups_of_watchers: usize) -> Ledger {
        let tally = Tally {
            entries: vec![EntryTally::default(); entries],
            watchers: vec![WatchTally::default(); groups_of_watchers],
            threads: 1,
            ..Tally::default()
        };
        Ledger {
            tally,
            pending: Vec::new(),
            vacant: Vec::new(),
        }
    }

    /// Gives the request's place, for `settle`.
    pub fn enter(&mut self, entry: usize, due: Instant) -> usize {
        let place = self.vacant.pop().unwrap_or(self.pending.len());
        self.pending.resize(self.pending.len().max(place + 1), None);
        self.pending[place] = Some((entry, due));
        place
    }

    pub fn settle(&mut self, place: usize) {
        self.pending[place] = None;
        self.vacant.push(place);
    }

    pub fn add_to(&self, sum: &mut Tally) {
        sum.merge(&self.tally);
        let now = Instant::now();
        for (entry, due) in self.pending.iter().flatten() {
            sum.entries[*entry].record(Outcome::Cancelled, now - *due, 0, None);
        }
    }
}

fn merge_each<T: Default>(ours: &mut Vec<T>, theirs: &[T], merge: fn(&mut T, &T)) {
    ours.resize_with(ours.len().max(theirs.len()), T::default);
    for (ours, theirs) in ours.iter_mut().zip(theirs) {
        merge(ours, theirs);
    }
}
