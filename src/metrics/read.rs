//! Figures from a window. An `Err` says why there is no data.

use super::scrape::{Kind, Labels, Part, Scrape};
use super::selector::missing;
use super::window::{Continuity, Window};
use super::{Read, Reading, Selector};
use crate::report::number;
use crate::stats::{Buckets, Statistic};

pub const RESET: &str = "reset inside the window";

/// The family that a selector names.
struct Found<'a> {
    window: &'a Window,
    selector: &'a Selector,
    family: &'a str,
    kind: Kind,
    part: Part,
}

impl Window {
    /// Reads the sum of the series that `selector` matches.
    pub fn read(&self, selector: &Selector, read: Read) -> Result<Reading, String> {
        let name = &selector.name;
        // A client library omits a family without series, as it has after a restart.
        let vanished = || {
            self.before
                .find(name)
                .filter(|found| !found.1.series.is_empty())
        };
        let Some((base, family, part)) = self.after.find(name).or_else(vanished) else {
            return match read {
                Read::Exists => Ok(Reading::exact(0.0)),
                _ => Err(missing(name, &self.after.names())),
            };
        };
        let found = Found {
            window: self,
            selector,
            family: base,
            kind: family.kind_of(part),
            part,
        };
        let all: Vec<_> = [&self.before, &self.after]
            .into_iter()
            .flat_map(|scrape| found.all(scrape))
            .collect();
        selector.check_labels(all.iter().map(|series| &series.0))?;
        let kind = found.kind;
        match read {
            Read::Exists => Ok(Reading::exact(f64::from(
                found.total(&self.after).is_some(),
            ))),
            Read::Of(statistic) if kind.has_parts() => found.distribution(statistic),
            _ if kind.has_parts() => Err(format!(
                "`{name}` is a {}: use a statistic such as `avg`, or read `{name}_count`",
                kind.name()
            )),
            Read::Last | Read::Of(Statistic::Last) => found
                .total(&self.after)
                .map(Reading::exact)
                .ok_or_else(|| selector.nothing_matches()),
            Read::Delta => found.delta(),
            Read::Rate => Ok(found.delta()?.per(self.seconds())),
            Read::Of(_) | Read::OfRate(_) => Err(format!(
                "`{name}` is not a histogram, so a statistic needs it in the source's `sample.series`"
            )),
        }
    }
}

impl Found<'_> {
    fn all(&self, scrape: &Scrape) -> Vec<(Labels, f64)> {
        let family = scrape.families.get(self.family);
        family
            .into_iter()
            .flat_map(|family| family.numbers(self.part))
            .collect()
    }

    fn total(&self, scrape: &Scrape) -> Option<f64> {
        let matching = self
            .all(scrape)
            .into_iter()
            .filter(|series| self.selector.matches(&series.0));
        matching.map(|series| series.1).reduce(|a, b| a + b)
    }

    fn require_start(&self) -> Result<(), String> {
        match self.window.continuity {
            Continuity::Unknown => Err(
                "the process that closed the window was running, unscraped, when it opened".into(),
            ),
            _ => Ok(()),
        }
    }

    fn delta(&self) -> Result<Reading, String> {
        self.require_start()?;
        let (window, name) = (self.window, &self.selector.name);
        let (mut gained, mut reset) = (0.0, window.restarted());
        for (labels, change) in window.changes(self.family) {
            for (labels, gain) in change.gained.numbers(self.part, labels) {
                if self.selector.matches(&labels) {
                    gained += gain;
                    reset |= change.reset;
                }
            }
        }
        match self.kind {
            Kind::Gauge if window.restarted() || window.continuity != Continuity::SameProcess => {
                Err(format!(
                    "`{name}` is a gauge, and no one process served the whole window"
                ))
            }
            Kind::Gauge => match (self.total(&window.before), self.total(&window.after)) {
                (None, None) => Err(self.selector.nothing_matches()),
                (first, last) => Ok(Reading::exact(last.unwrap_or(0.0) - first.unwrap_or(0.0))),
            },
            Kind::Untyped if reset => Err(format!(
                "`{name}` has no declared type, so a reset cannot be told from a fall: use `last`"
            )),
            _ if reset => Ok(Reading::exact(gained).at_least().noting(RESET)),
            _ => Ok(Reading::exact(gained)),
        }
    }

    fn distribution(&self, statistic: Statistic) -> Result<Reading, String> {
        self.require_start()?;
        let (selector, name) = (self.selector, &self.selector.name);
        let (mut count, mut sum, mut reset) = (0.0, 0.0, self.window.restarted());
        let mut buckets = None::<Buckets>;
        let mut changes = self.window.changes(self.family);
        changes.retain(|labels, _| selector.matches(labels));
        if changes.is_empty() {
            return Err(selector.nothing_matches());
        }
        for change in changes.into_values() {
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
            return Err(format!("`{selector}` observed nothing in the window"));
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
        Ok(match statistic {
            _ if !reset => reading,
            Statistic::Count | Statistic::Sum | Statistic::Max => reading.at_least().noting(RESET),
            _ => reading.noting(RESET),
        })
    }
}

fn from_buckets(buckets: &Buckets, statistic: Statistic) -> Option<Reading> {
    let located = match statistic {
        Statistic::Quantile(q) => buckets.quantile(q),
        Statistic::Min => buckets.min(),
        _ => buckets.max(),
    }?;
    let mut reading = Reading {
        value: located.value,
        note: None,
    };
    if located.upper.is_finite() {
        reading = reading.noting(&format!("bucket {} to {}", located.lower, located.upper));
    }
    let truncated = buckets.truncated()?;
    if truncated > 0.0 {
        reading = reading.noting(&format!(
            "{}% past the last bucket",
            number(truncated * 100.0)
        ));
    }
    Some(reading)
}
