//! The stretch between two scrapes of one source.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::increase::Increase;
use super::scrape::{Family, Kind, Scrape};
use super::selector::of_instance;
use crate::results::{Labels, Reduced};

/// How a replica's closing scrape relates to its opening one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Continuity {
    SameProcess,
    /// The process began inside the window, so all that it counted lies in it.
    NewProcess,
    /// The process is older than the window, and what it had counted by then is not known.
    Unknown,
    /// It answered in the window but not at its end, so what it gained is not known.
    Gone,
}

/// Two scrapes of every replica, and what is known of the time between them.
pub struct Window {
    pub replicas: Vec<ReplicaWindow>,
    pub opened: Instant,
    pub closed: Instant,
    /// `None` if the source gives no way to tell.
    pub restarts: Option<u32>,
    /// Why the source had more replicas than were read at the window's start, if it did.
    pub unread_at_start: Option<String>,
    /// Why the source had more replicas than were read at the window's end, if it did.
    pub unread_at_end: Option<String>,
}

/// One replica's part of a window. A scrape that was not taken is empty.
pub struct ReplicaWindow {
    /// In the source's roster.
    pub number: usize,
    /// The `instance` label of its series, if they get one.
    pub instance: Option<String>,
    pub before: Arc<Scrape>,
    pub after: Arc<Scrape>,
    pub continuity: Continuity,
    /// Another process answered in its place at some time.
    pub restarted: bool,
    /// Series that samples saw fall, although the window's ends may not show it.
    pub fell: BTreeSet<(String, Labels)>,
    /// The closing scrape as it was taken, if `after` also has the counts of earlier processes.
    pub latest: Option<Arc<Scrape>>,
}

/// What a window leaves in `results.json`.
#[derive(Default)]
pub struct Reduction {
    pub moved: Vec<Reduced>,
    /// How many series were reset.
    pub resets: u32,
    /// The family of the first of those.
    pub first_reset: Option<Arc<str>>,
}

impl Window {
    /// Its length.
    pub fn seconds(&self) -> f64 {
        (self.closed - self.opened).as_secs_f64()
    }

    /// Why its figures lack a replica, if they do.
    pub fn unread(&self) -> Option<String> {
        let named = self.replicas.iter().filter(|r| r.instance.is_some());
        let gap = named.filter_map(ReplicaWindow::gap).next();
        (self.unread_at_end.clone().or(self.unread_at_start.clone())).or(gap)
    }

    pub fn reduce(&self) -> Reduction {
        let mut reduction = Reduction::default();
        for replica in &self.replicas {
            replica.reduce(&mut reduction);
        }
        reduction.moved.shrink_to_fit();
        reduction
    }
}

impl ReplicaWindow {
    pub fn instance(&self) -> Option<&str> {
        self.instance.as_deref()
    }

    /// Why nothing is known of what it gained, if that is so.
    pub fn gap(&self) -> Option<String> {
        let who = match self.instance() {
            Some(name) => format!("`{name}`"),
            None => "the process that closed the window".into(),
        };
        match self.continuity {
            Continuity::SameProcess | Continuity::NewProcess => None,
            Continuity::Unknown => Some(format!(
                "{who} was running, unscraped, when the window opened"
            )),
            Continuity::Gone => Some(format!("{who} was gone when the window closed")),
        }
    }

    /// What each series of a family gained, taken as a counter.
    pub fn changes<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a Labels, Increase)> {
        let (before, after) = (
            self.before.families.get(name),
            self.after.families.get(name),
        );
        let series = |family: Option<&'a Family>| family.into_iter().flat_map(|f| &f.series);
        let present = series(after).map(move |(labels, point)| {
            let fell = |name: String| self.fell.contains(&(name, labels.clone()));
            let fell =
                !self.fell.is_empty() && (fell(name.into()) || fell(format!("{name}_count")));
            let mut change = match before.and_then(|family| family.get(labels)) {
                Some(old) if self.continuity == Continuity::SameProcess => {
                    Increase::between(old, point)
                }
                _ => Increase::from_zero(point, false),
            };
            change.reset |= fell || self.restarted;
            (labels, change)
        });
        let vanished = series(before)
            .filter(move |(labels, _)| after.is_none_or(|family| family.get(labels).is_none()));
        present.chain(vanished.map(|(labels, point)| (labels, Increase::vanished(point))))
    }

    fn reduce(&self, reduction: &mut Reduction) {
        if self.continuity == Continuity::Gone {
            return;
        }
        let gone = self
            .before
            .families
            .iter()
            .filter(|(name, _)| !self.after.families.contains_key(*name));
        for (name, family) in self.after.families.iter().chain(gone) {
            let named = |labels: &Labels, figures: Reduced| Reduced {
                name: name.clone(),
                labels: of_instance(labels, self.instance()),
                ..figures
            };
            if matches!(family.kind, Kind::Gauge | Kind::Untyped) {
                for (labels, last) in self.moved_gauges(name, family) {
                    let figures = Reduced {
                        last: Some(last),
                        ..Reduced::default()
                    };
                    reduction.moved.push(named(labels, figures));
                }
            } else if self.continuity != Continuity::Unknown {
                for (labels, change) in self.changes(name) {
                    if change.reset {
                        reduction.resets += 1;
                        reduction.first_reset.get_or_insert_with(|| name.clone());
                    }
                    let figures = change.reduce(family.kind);
                    reduction
                        .moved
                        .extend(figures.map(|figures| named(labels, figures)));
                }
            }
        }
    }

    fn moved_gauges<'a>(
        &self,
        name: &str,
        family: &'a Family,
    ) -> impl Iterator<Item = (&'a Labels, f64)> {
        let before = self.before.families.get(name);
        let moved = move |(labels, last): &(&Labels, f64)| {
            let first = before.and_then(|family| family.get(labels));
            last.is_finite() && first.is_none_or(|first| first.value != *last)
        };
        family
            .series
            .iter()
            .map(|(labels, point)| (labels, point.value))
            .filter(moved)
    }
}
