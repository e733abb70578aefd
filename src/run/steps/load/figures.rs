//! What a load's tally says: its series, whether it kept to its rate, and what failed.

use std::rc::Rc;

use super::destinations::{Destination, Destinations};
use super::sender::Layout;
use crate::load::{Outcome, OwnLimit, Tally};
use crate::metrics::without_query;
use crate::plan::load::{Call, Load};
use crate::plan::{Shape, without_credentials};
use crate::results::{self, Labels};
use crate::run::counted::Requests;
use crate::run::steps::{KEPT_RATE, NOTABLE_LATENESS};
use crate::text::{number, seconds};

/// Without a rate, perfdsl sets the pace if it had no time to spare for this share of the load.
const LIMITING_SHARE: f64 = 0.5;
/// Seconds of lateness that any busy machine has.
const JITTER: f64 = 0.01;
const MOST_CLASSES: usize = 5;
const MOST_QUOTED: usize = 300;

pub struct Figures {
    load: Rc<Load>,
    layout: Rc<Layout>,
    /// Of each entry's series, but for `code`.
    labels: Vec<Labels>,
}

impl Figures {
    pub fn new(
        load: Rc<Load>,
        layout: Rc<Layout>,
        destinations: &Destinations,
        hide: impl Fn(&str) -> String,
    ) -> Figures {
        let labels = load
            .mix
            .iter()
            .zip(&destinations.of_entries)
            .map(|(entry, destination)| {
                let resource = match (&entry.call, destination) {
                    (Call::Logs(..), _) => "pods/log".to_owned(),
                    (call, Destination::Kind(kind) | Destination::Objects(kind, _)) => match call {
                        Call::Patch(.., options) if let Some(below) = &options.subresource => {
                            format!("{}/{below}", kind.plural)
                        }
                        _ => kind.plural.clone(),
                    },
                    (Call::Http(http, _), _) => hide(without_query(&http.path())),
                    _ => String::new(),
                };
                let verb = match &entry.call {
                    Call::Http(http, _) => http.method.to_lowercase(),
                    call => call.verb().to_owned(),
                };
                let name = entry
                    .name
                    .as_deref()
                    .map(|name| ("request".to_owned(), hide(name)));
                [("verb".into(), verb), ("resource".into(), resource)]
                    .into_iter()
                    .chain(name)
                    .collect()
            });
        Figures {
            labels: labels.collect(),
            load,
            layout,
        }
    }

    pub fn requests(&self, tally: &Tally) -> Requests {
        let mut requests = Requests::default();
        for (entry, series) in self.layout.outcomes(tally) {
            requests.add(
                &self.labels[entry],
                series.outcome,
                &series.seconds,
                series.bytes,
            );
        }
        for (&entry, counts) in self.layout.entries.iter().zip(&tally.entries) {
            if counts.whole_lists.count() > 0 {
                let times = &mut requests.series("list_seconds", &self.labels[entry]).times;
                times.answered.merge(&counts.whole_lists);
            }
        }
        for (&entry, counts) in self.layout.watchers.iter().zip(&tally.watchers) {
            let labels = &self.labels[entry];
            requests.series("watch_events_total", labels).total += counts.events;
            requests
                .series("response_bytes_total", &labels.with("code", "200"))
                .total += counts.bytes;
            let delays = &mut requests.series("watch_delay_seconds", labels).times;
            delays.answered.merge(&counts.delay);
            delays.missed += counts.missed;
            // A watch that stalled looks like a write without an event. Watchers that each have a
            // selector of their own are not expected to cover every write.
            if let call @ Call::Watch(_, watchers) = &self.load.mix[entry].call
                && !call.terms().iter().any(|term| term.reads.index)
            {
                delays.missed += tally.unseen_writes * watchers;
            }
        }
        let lateness = requests.series("lateness_seconds", &Labels::default());
        lateness.times.answered.merge(&tally.lateness);
        requests.limited = self
            .held_back(tally)
            .map(|why| format!("perfdsl itself limited the load: {why}"));
        requests
    }

    /// How perfdsl was short of time, even if all of the load still went out.
    pub fn strain(&self, tally: &Tally) -> Option<String> {
        let percent = |share: f64| format!("{:.0}%", share * 100.0);
        // A busy thread that still sends on time has harmed no figure.
        if self.load.pace.shape.is_some() && tally.own_lateness.quantile(0.99) < Some(JITTER) {
            return None;
        }
        Some(match tally.own_limit()? {
            OwnLimit::Cpu { share, .. } => {
                format!("it had no CPU to spare for {} of the time", percent(share))
            }
            OwnLimit::Rendering { share } => format!(
                "requests waited for their templates for {} of the time",
                percent(share)
            ),
            OwnLimit::Lateness { p99 } => format!("requests left {} late at p99", seconds(p99)),
        })
    }

    /// Why the server got less than the load asks for, if perfdsl is the cause.
    pub fn held_back(&self, tally: &Tally) -> Option<String> {
        let is_short = match (&self.load.pace.shape, tally.own_limit()?) {
            (None, OwnLimit::Cpu { share, .. } | OwnLimit::Rendering { share }) => {
                share > LIMITING_SHARE
            }
            (None, OwnLimit::Lateness { .. }) => false,
            (Some(_), _) => {
                tally
                    .lateness
                    .quantile(0.9)
                    .is_some_and(|late| late > NOTABLE_LATENESS)
                    && (self.shortfall(tally).is_some()
                        || tally.own_lateness.quantile(0.9) > Some(NOTABLE_LATENESS))
            }
        };
        self.strain(tally).filter(|_| is_short)
    }

    /// The rate that was reached and the one that was asked for, if they differ by much.
    pub fn shortfall(&self, tally: &Tally) -> Option<String> {
        let (asked, reached) = self.rate_asked(tally).zip(self.rate_reached(tally))?;
        let is_late =
            tally.last_done.saturating_sub(tally.last_due).as_secs_f64() > NOTABLE_LATENESS;
        (reached < asked * KEPT_RATE && is_late)
            .then(|| format!("{}/s for {}/s", number(reached), number(asked)))
    }

    fn rate_asked(&self, tally: &Tally) -> Option<f64> {
        let shape = self.load.pace.shape.as_ref()?;
        let mean =
            (tally.due + skipped(tally)).saturating_sub(1) as f64 / tally.last_due.as_secs_f64();
        let asked = if *shape == Shape::steady(shape.rate) {
            shape.rate
        } else {
            mean
        };
        Some(asked).filter(|rate| rate.is_finite())
    }

    fn rate_reached(&self, tally: &Tally) -> Option<f64> {
        let (first, last) = tally.first_and_last_sent.filter(|_| tally.sent > 1)?;
        let rate = match self.load.pace.shape {
            Some(_) => {
                (tally.sent + skipped(tally) - 1) as f64 / last.max(tally.last_due).as_secs_f64()
            }
            None => tally.sent as f64 / tally.last_done.saturating_sub(first).as_secs_f64(),
        };
        Some(rate).filter(|rate| rate.is_finite())
    }

    pub fn saved(&self, step: String, tally: &Tally, seconds: f64) -> results::Load {
        let requests = self.requests(tally);
        let sent = self
            .layout
            .outcomes(tally)
            .filter(|(_, series)| !matches!(series.outcome, Outcome::Unsent | Outcome::Queued));
        results::Load {
            step,
            requests: sent.map(|(_, series)| series.seconds.count()).sum(),
            seconds,
            rate_asked: self.rate_asked(tally),
            rate_reached: self.rate_reached(tally),
            mean_lateness: tally.lateness.sum() / tally.lateness.count().max(1) as f64,
            max_lateness: tally.lateness.max(),
            latencies: requests.latencies(),
        }
    }

    /// Whatever else makes the figures less than they seem.
    pub fn cautions(&self, tally: &Tally) -> Vec<String> {
        let sum =
            |of: fn(&crate::load::WatchTally) -> u64| tally.watchers.iter().map(of).sum::<u64>();
        let skipped = skipped(tally);
        let all = [
            (
                sum(|watchers| watchers.ended),
                "watches ended early, and were opened again",
            ),
            (
                sum(|watchers| watchers.missed),
                "events never reached a watcher, and count as slower than any other",
            ),
            (
                tally.unseen_writes,
                "writes reached no watcher: the watches stalled, their selectors leave those objects out, or the writes changed nothing",
            ),
            // The first turns of a `delete` may well come before any create is answered.
            (
                if skipped * 10 > tally.due { skipped } else { 0 },
                "turns of `delete` found nothing left to delete",
            ),
        ];
        let some = all.into_iter().filter(|(count, _)| *count > 0);
        some.map(|(count, what)| format!("{count} {what}"))
            .collect()
    }

    /// How many requests have ended, and those of them that did not end as expected.
    pub fn unexpected<'t>(
        &'t self,
        tally: &'t Tally,
    ) -> (u64, Vec<(usize, &'t crate::load::Series)>) {
        let ended = self.layout.outcomes(tally);
        let mut ended: Vec<_> = ended
            .filter(|(_, series)| !series.outcome.is_pending())
            .collect();
        let total = ended.iter().map(|(_, series)| series.seconds.count()).sum();
        ended.retain(|(entry, series)| !matches!(series.outcome, Outcome::Status(code) if self.load.mix[*entry].expects(code)));
        (total, ended)
    }

    /// Why the step fails, if it does.
    pub fn failure(&self, tally: &Tally) -> Option<String> {
        let (total, unexpected) = self.unexpected(tally);
        let mut classes = std::collections::BTreeMap::<_, (u64, Option<&str>)>::new();
        for (entry, series) in unexpected {
            let class = classes.entry((entry, series.outcome)).or_default();
            *class = (
                class.0 + series.seconds.count(),
                class.1.or(series.example.as_deref()),
            );
        }
        let mut classes = Vec::from_iter(classes);
        classes.sort_by_key(|(_, (count, _))| std::cmp::Reverse(*count));
        let failed: u64 = classes.iter().map(|(_, (count, _))| count).sum();
        let share = failed as f64 / total.max(1) as f64;
        if share <= self.load.tolerate {
            return None;
        }
        let mut text = format!(
            "{failed} of {total} requests failed ({}%)",
            number(share * 100.0)
        );
        if self.load.tolerate > 0.0 {
            text += &format!(
                ", and `tolerate` allows {}%",
                number(self.load.tolerate * 100.0)
            );
        }
        for &((entry, outcome), (count, example)) in classes.iter().take(MOST_CLASSES) {
            let (labels, entry) = (&self.labels[entry], &self.load.mix[entry]);
            text += &format!("\n{count} × {outcome} for `{}`", entry.title);
            if !entry.statuses.is_empty() {
                let wanted: Vec<_> = entry.statuses.iter().map(u16::to_string).collect();
                text += &format!(", which expects {}", wanted.join(" or "));
            }
            // A refusal of a Secret may quote its values.
            let is_secret = labels.get("resource") == Some("secrets")
                && matches!(outcome, Outcome::Status(400 | 403 | 422 | 500));
            if let Some(example) = example.filter(|text| !is_secret && !text.trim().is_empty()) {
                let example = without_credentials(example)
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ");
                text += &format!(": {}", &example[..example.floor_char_boundary(MOST_QUOTED)]);
            }
        }
        if classes.len() > MOST_CLASSES {
            text += &format!("\nand {} more classes", classes.len() - MOST_CLASSES);
        }
        Some(text)
    }
}

/// The turns of `delete` that had nothing to send.
fn skipped(tally: &Tally) -> u64 {
    tally.entries.iter().map(|entry| entry.skipped).sum()
}
