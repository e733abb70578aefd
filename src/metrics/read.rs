//! Figures from a window. An `Err` says why there is no data.

use super::increase::Increase;
use super::scrape::{Kind, Part, Scrape};
use super::selector::{missing, of_instance};
use super::window::{Continuity, ReplicaWindow, Window};
use super::{Activity, Read, Reading, Selector};
use crate::results::Labels;
use crate::stats::{Buckets, Statistic};
use crate::text::number;

pub const RESET: &str = "reset inside the window";

/// The family that a selector names.
struct Found<'a> {
    window: &'a Window,
    selector: &'a Selector,
    family: &'a str,
    kind: Kind,
    part: Part,
}

/// Chooses one end of a window.
type End = fn(&ReplicaWindow) -> &Scrape;
const BEFORE: End = |replica| &replica.before;
const AFTER: End = |replica| &replica.after;
const LATEST: End = |replica| replica.latest.as_ref().unwrap_or(&replica.after);

impl Window {
    fn find<'a>(&'a self, selector: &'a Selector) -> Option<Found<'a>> {
        let ends = |end: End| self.replicas.iter().map(end);
        // A client library omits a family without series, as it has after a restart.
        let vanished = || {
            let mut found = ends(BEFORE).filter_map(|scrape| scrape.find(&selector.name));
            found.find(|found| !found.1.series.is_empty())
        };
        let present = ends(AFTER).find_map(|scrape| scrape.find(&selector.name));
        let (base, family, part) = present.or_else(vanished)?;
        Some(Found {
            window: self,
            selector,
            family: base,
            kind: family.kind_of(part),
            part,
        })
    }

    fn lacks(&self, name: &str) -> String {
        missing(
            name,
            self.replicas.iter().map(AFTER).flat_map(Scrape::names),
        )
    }

    /// Every series of the selector's metric, from which `by` makes its groups. To group them
    /// `by_instance`, no replica may be unread.
    pub fn series(
        &self,
        selector: &Selector,
        by_instance: bool,
    ) -> Result<Vec<(Labels, Activity)>, String> {
        if let Some(why) = self.unread_at_end.as_ref().filter(|_| by_instance) {
            return Err(why.clone());
        }
        let found = self
            .find(selector)
            .ok_or_else(|| self.lacks(&selector.name))?;
        selector.check_labels(
            found
                .all(BEFORE)
                .chain(found.all(AFTER))
                .map(|series| series.0),
        )?;
        let mut all = Vec::new();
        for replica in &self.replicas {
            for (labels, change) in replica.changes(found.family) {
                let labels = of_instance(labels, replica.instance());
                for (labels, gain) in change.gained.numbers(found.part, &labels) {
                    let activity = match found.kind {
                        _ if !selector.matches(&labels) => Activity::None,
                        _ if gain != 0.0 || replica.gap().is_some() => Activity::Active,
                        kind if kind.has_parts() => Activity::None,
                        _ => Activity::Idle,
                    };
                    all.push((labels, activity));
                }
            }
        }
        if found.kind == Kind::Gauge {
            let present = found
                .all(AFTER)
                .filter(|series| selector.matches(&series.0));
            all.extend(present.map(|series| (series.0, Activity::Active)));
        }
        Ok(all)
    }

    /// Reads the sum of the series that `selector` matches.
    pub fn read(&self, selector: &Selector, read: Read) -> Result<Reading, String> {
        let name = &selector.name;
        let is_enough = |replica: &ReplicaWindow| {
            selector.is_only_of(replica.instance()) && replica.continuity != Continuity::Gone
        };
        let may_lack_some = !self.replicas.iter().any(is_enough);
        let [unread_at_start, unread_at_end] = [&self.unread_at_start, &self.unread_at_end]
            .map(|why| why.as_deref().filter(|_| may_lack_some));
        let unread = unread_at_end.or(unread_at_start);
        let absent = || unread_at_end.map_or(Ok(Reading::exact(0.0)), |why| Err(why.to_owned()));
        let Some(found) = self.find(selector) else {
            return match read {
                Read::Exists => absent(),
                _ => Err(self.lacks(name)),
            };
        };
        let all = found.all(BEFORE).chain(found.all(AFTER));
        selector.check_labels(all.map(|series| series.0))?;
        let kind = found.kind;
        match read {
            Read::Exists if found.total(LATEST).is_some() => Ok(Reading::exact(1.0)),
            Read::Exists => absent(),
            Read::Of(statistic) if kind.has_parts() => found.distribution(statistic, unread),
            _ if kind.has_parts() => Err(format!(
                "`{name}` is a {}: use a statistic such as `avg`, or read `{name}_count`",
                kind.name()
            )),
            Read::Last | Read::Of(Statistic::Last) => {
                let total = found
                    .total(LATEST)
                    .ok_or_else(|| selector.nothing_matches())?;
                Ok(found.summed(Reading::exact(total)).short_of(unread_at_end))
            }
            Read::Delta => found.delta(unread),
            Read::Rate => Ok(found.delta(unread)?.per(self.seconds())),
            Read::Of(_) | Read::OfRate(_) => Err(format!(
                "`{name}` is not a histogram, so a statistic needs it in the source's `sample.series`"
            )),
        }
    }
}

impl Found<'_> {
    /// The replicas that the selector covers.
    fn replicas(&self) -> impl Iterator<Item = &ReplicaWindow> {
        let replicas = self.window.replicas.iter();
        replicas.filter(|replica| self.selector.covers(replica.instance()))
    }

    fn all(&self, end: End) -> impl Iterator<Item = (Labels, f64)> {
        self.window.replicas.iter().flat_map(move |replica| {
            let family = end(replica).families.get(self.family);
            let numbers = family
                .into_iter()
                .flat_map(|family| family.numbers(self.part));
            numbers.map(|(labels, value)| (of_instance(&labels, replica.instance()), value))
        })
    }

    fn total(&self, end: End) -> Option<f64> {
        let matching = self
            .all(end)
            .filter(|series| self.selector.matches(&series.0));
        matching.map(|series| series.1).reduce(|a, b| a + b)
    }

    /// Each replica may report the same gauge of the cluster, which a sum then counts again.
    fn summed(&self, reading: Reading) -> Reading {
        let present = self.replicas().filter(|r| !LATEST(r).families.is_empty());
        match present.count() {
            count @ 2.. => reading.noting(&format!("summed over {count} instances")),
            _ => reading,
        }
    }

    /// What each series gained, of the replicas for which that is known.
    fn changes(&self) -> impl Iterator<Item = (Labels, Increase)> {
        let known = self
            .replicas()
            .filter(|r| r.continuity != Continuity::Unknown);
        known.flat_map(|replica| {
            let changes = replica.changes(self.family);
            changes.map(|(labels, change)| (of_instance(labels, replica.instance()), change))
        })
    }

    /// Why `changes` lacks all that some replica gained. It is an error if it lacks every replica.
    fn gap(&self, unread: Option<&str>) -> Result<Option<String>, String> {
        let gap = self.replicas().find_map(ReplicaWindow::gap);
        match gap {
            Some(why) if self.replicas().all(|r| r.continuity == Continuity::Unknown) => Err(why),
            _ => Ok(unread.map(String::from).or(gap)),
        }
    }

    fn restarted(&self) -> bool {
        self.replicas().any(|replica| replica.restarted)
    }

    fn delta(&self, unread: Option<&str>) -> Result<Reading, String> {
        let (gap, name) = (self.gap(unread)?, &self.selector.name);
        if self.kind == Kind::Gauge {
            return gap.map_or_else(|| self.gauge_delta(), Err);
        }
        let (mut gained, mut reset) = (0.0, self.restarted());
        for (labels, change) in self.changes() {
            for (labels, gain) in change.gained.numbers(self.part, &labels) {
                if self.selector.matches(&labels) {
                    gained += gain;
                    reset |= change.reset;
                }
            }
        }
        let is_bridged = self.replicas().any(|replica| replica.latest.is_some());
        if self.kind == Kind::Untyped && (reset || is_bridged) {
            return Err(format!(
                "`{name}` has no declared type, so a reset cannot be told from a fall: use `last`"
            ));
        }
        Ok(Reading::exact(gained).short_of(gap.as_deref().or(reset.then_some(RESET))))
    }

    fn gauge_delta(&self) -> Result<Reading, String> {
        if self.restarted()
            || self
                .replicas()
                .any(|r| r.continuity != Continuity::SameProcess || r.latest.is_some())
        {
            return Err(format!(
                "`{}` is a gauge, and no one process served the whole window",
                self.selector.name
            ));
        }
        match (self.total(BEFORE), self.total(AFTER)) {
            (None, None) => Err(self.selector.nothing_matches()),
            (first, last) => {
                Ok(self.summed(Reading::exact(last.unwrap_or(0.0) - first.unwrap_or(0.0))))
            }
        }
    }

    fn distribution(&self, statistic: Statistic, unread: Option<&str>) -> Result<Reading, String> {
        let gap = self.gap(unread)?;
        let has_bound = matches!(
            statistic,
            Statistic::Count | Statistic::Sum | Statistic::Max
        );
        if let Some(why) = gap.as_ref().filter(|_| !has_bound) {
            // The replica that is missing may have been the slow one, or the fast one.
            return Err(why.clone());
        }
        let (selector, name) = (self.selector, &self.selector.name);
        let (mut count, mut sum, mut reset) = (0.0, 0.0, self.restarted());
        let mut buckets = None::<Buckets>;
        let matching = self.changes().filter(|series| selector.matches(&series.0));
        let mut changes = matching.peekable();
        if changes.peek().is_none() {
            return Err(gap.unwrap_or_else(|| selector.nothing_matches()));
        }
        for (_, change) in changes {
            reset |= change.reset;
            if change.gained.value != 0.0 {
                count += change.gained.value;
                sum += change.gained.sum;
                match &mut buckets {
                    Some(buckets) => buckets.merge(&change.gained.buckets),
                    None => buckets = Some(change.gained.buckets),
                }
            }
        }
        let Some(buckets) = buckets else {
            return Err(gap.unwrap_or(format!("`{selector}` observed nothing in the window")));
        };
        let reading = match statistic {
            Statistic::Count => Reading::exact(count),
            Statistic::Sum => Reading::exact(sum),
            Statistic::Avg => Reading::exact(sum / count),
            Statistic::Last => {
                return Err(format!(
                    "`{name}` is a {}, which has no last value",
                    self.kind.name()
                ));
            }
            _ if self.kind == Kind::Summary => {
                return Err(format!(
                    "`{name}` is a summary, which over a window has only `count`, `sum` and `avg`"
                ));
            }
            Statistic::Quantile(q) if !(0.0..=1.0).contains(&q) => {
                return Err(format!("the quantile {q} is not between 0 and 1"));
            }
            _ => from_buckets(&buckets, statistic)
                .ok_or(format!("`{selector}` has no finite bucket"))?,
        };
        Ok(match has_bound {
            true => reading.short_of(gap.as_deref().or(reset.then_some(RESET))),
            false if reset => reading.noting(RESET),
            false => reading,
        })
    }
}

fn from_buckets(buckets: &Buckets, statistic: Statistic) -> Option<Reading> {
    let located = match statistic {
        Statistic::Quantile(q) => buckets.quantile(q),
        Statistic::Min => buckets.min(),
        _ => buckets.max(),
    }?;
    let bucket = || format!("bucket {} to {}", located.lower, located.upper);
    let mut reading = Reading {
        value: located.value,
        note: located.upper.is_finite().then(bucket),
        is_weakened: false,
    };
    let truncated = buckets.truncated()?;
    if truncated > 0.0 {
        reading = reading.noting(&format!(
            "{}% past the last bucket",
            number(truncated * 100.0)
        ));
    }
    Some(reading)
}
