//! The stretch between two scrapes of one source.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::change::Change;
use super::scrape::{Family, Kind, Labels, Scrape};
use crate::results::Reduced;

/// How the closing scrape relates to the opening one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Continuity {
    SameProcess,
    /// The process began inside the window, so all that it counted lies in it.
    NewProcess,
    /// The process is older than the window, and what it had counted by then is not known.
    Unknown,
}

/// Two scrapes, and what is known of the time between them.
pub struct Window {
    pub before: Arc<Scrape>,
    pub after: Arc<Scrape>,
    pub opened: Instant,
    pub closed: Instant,
    pub continuity: Continuity,
    /// `None` if the source gives no way to tell.
    pub restarts: Option<u32>,
    /// Series that samples saw fall, although the window's ends may not show it.
    pub fell: BTreeSet<(String, Labels)>,
}

impl Window {
    /// Its length.
    pub fn seconds(&self) -> f64 {
        (self.closed - self.opened).as_secs_f64()
    }

    /// Whether another process answered at some time.
    pub fn restarted(&self) -> bool {
        self.restarts > Some(0)
    }

    /// What each series of a family gained, taken as a counter.
    pub fn changes(&self, name: &str) -> BTreeMap<&Labels, Change> {
        let (before, after) = (
            self.before.families.get(name),
            self.after.families.get(name),
        );
        let mut changes = BTreeMap::new();
        for (labels, point) in after.into_iter().flat_map(|family| &family.series) {
            let fell = |name: String| self.fell.contains(&(name, labels.clone()));
            let fell =
                !self.fell.is_empty() && (fell(name.into()) || fell(format!("{name}_count")));
            let mut change = match before.and_then(|family| family.series.get(labels)) {
                Some(old) if self.continuity == Continuity::SameProcess => {
                    Change::between(old, point)
                }
                _ => Change::from_zero(point, false),
            };
            change.reset |= fell || self.restarted();
            changes.insert(labels, change);
        }
        for (labels, point) in before.into_iter().flat_map(|family| &family.series) {
            changes
                .entry(labels)
                .or_insert_with(|| Change::vanished(point));
        }
        changes
    }

    /// Every series that moved, and the family of each that was reset.
    pub fn reduce(&self) -> (Vec<Reduced>, Vec<&str>) {
        let (mut moved, mut resets) = (Vec::new(), Vec::new());
        let gone = self
            .before
            .families
            .iter()
            .filter(|(name, _)| !self.after.families.contains_key(*name));
        for (name, family) in self.after.families.iter().chain(gone) {
            let mut keep = |labels: &Labels, figures: Reduced| {
                moved.push(Reduced {
                    name: name.clone(),
                    labels: labels.iter().cloned().collect(),
                    ..figures
                });
            };
            if matches!(family.kind, Kind::Gauge | Kind::Untyped) {
                for (labels, last) in self.moved_gauges(name, family) {
                    keep(
                        labels,
                        Reduced {
                            last: Some(last),
                            ..Reduced::default()
                        },
                    );
                }
            } else if self.continuity != Continuity::Unknown {
                for (labels, change) in self.changes(name) {
                    resets.extend(change.reset.then_some(name.as_str()));
                    if let Some(figures) = change.reduce(family.kind) {
                        keep(labels, figures);
                    }
                }
            }
        }
        (moved, resets)
    }

    fn moved_gauges<'a>(
        &self,
        name: &str,
        family: &'a Family,
    ) -> impl Iterator<Item = (&'a Labels, f64)> {
        let before = self.before.families.get(name);
        let moved = move |(labels, last): &(&Labels, f64)| {
            let first = before.and_then(|family| family.series.get(*labels));
            last.is_finite() && first.is_none_or(|first| first.value != *last)
        };
        family
            .series
            .iter()
            .map(|(labels, point)| (labels, point.value))
            .filter(moved)
    }
}
