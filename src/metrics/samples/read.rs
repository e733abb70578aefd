//! Figures from sampled series. An `Err` says why there is no data.

use tokio::time::Instant;

use super::{Samples, Span, Tick, Value};
use crate::metrics::read::RESET;
use crate::metrics::scrape::Kind;
use crate::metrics::{Read, Reading, Selector};
use crate::stats::{self, Statistic};

/// The samples of one selector in one span.
struct View<'a> {
    selector: &'a Selector,
    kind: Kind,
    /// By series number.
    matches: Vec<bool>,
    ticks: Vec<&'a Tick>,
    complete: bool,
    shortest_interval: f64,
}

#[derive(Clone, Copy)]
struct Interval {
    end: Instant,
    seconds: f64,
    gain: f64,
    /// It spans a restart or a reset, so its gain is only a part of the truth.
    broken: bool,
}

impl Interval {
    fn join(self, later: Interval) -> Interval {
        Interval {
            seconds: self.seconds + later.seconds,
            gain: self.gain + later.gain,
            ..later
        }
    }
}

impl Samples {
    /// Reads the sum of the series that `selector` matches, whose name must be sampled.
    pub fn read(&self, selector: &Selector, read: Read, span: Span) -> Result<Reading, String> {
        if read == Read::Exists
            && self.names[&selector.name].kind.is_none()
            && !self.ticks(span).0.is_empty()
        {
            return Ok(Reading::exact(0.0));
        }
        let view = self.view(selector, span)?;
        let (first, last) = (view.ticks[0], view.ticks[view.ticks.len() - 1]);
        let reading = match read {
            Read::Exists => Reading::exact(f64::from(view.total(last).is_some())),
            Read::Last | Read::Of(Statistic::Last) => {
                Reading::exact(view.total(last).ok_or_else(|| selector.nothing_matches())?)
            }
            Read::Delta => view.delta()?,
            Read::Rate => view.delta()?.per((last.at - first.at).as_secs_f64()),
            Read::Of(statistic) => view.reduce(&view.levels()?, statistic)?,
            Read::OfRate(statistic) => view.reduce(&view.rates()?, statistic)?,
        };
        let reading = match read {
            Read::Of(_) | Read::OfRate(_) if last.restarts != first.restarts => {
                reading.noting("the source restarted")
            }
            _ => reading,
        };
        Ok(match last.missed - first.missed {
            0 => reading,
            missed => reading.noting(&format!("{missed} of its samples failed")),
        })
    }

    /// Each sample's value, or each interval's rate, with its time.
    pub fn points(
        &self,
        selector: &Selector,
        rate: bool,
        span: Span,
    ) -> Result<Vec<(Instant, f64)>, String> {
        let view = self.view(selector, span)?;
        if rate { view.rates() } else { view.levels() }
    }

    /// How often the source had restarted by each of `times`, which are those of samples in `span`.
    pub fn restarts_at(&self, times: impl Iterator<Item = Instant>, span: Span) -> Vec<u32> {
        let ticks = self.ticks(span).0;
        let tick = |at| ticks[ticks.partition_point(|tick| tick.at < at)];
        times.map(|at| tick(at).restarts).collect()
    }

    fn view<'a>(&'a self, selector: &'a Selector, span: Span) -> Result<View<'a>, String> {
        let name = &self.names[&selector.name];
        if let Some(trouble) = &name.trouble {
            return Err(trouble.clone());
        }
        let (ticks, complete) = self.ticks(span);
        if ticks.is_empty() {
            return Err(format!(
                "no sample of `{}` was taken in this phase",
                selector.name
            ));
        }
        let keys = self.series.keys();
        selector.check_labels(
            keys.clone()
                .filter(|key| key.0 == selector.name)
                .map(|key| &key.1),
        )?;
        Ok(View {
            selector,
            kind: name.kind.unwrap_or_default(),
            matches: keys
                .map(|key| key.0 == selector.name && selector.matches(&key.1))
                .collect(),
            ticks,
            complete,
            shortest_interval: self.every.as_secs_f64() / 2.0,
        })
    }
}

impl View<'_> {
    fn values<'a>(&self, tick: &'a Tick) -> impl Iterator<Item = &'a Value> {
        tick.values
            .iter()
            .filter(|value| self.matches[value.series as usize])
    }

    fn total(&self, tick: &Tick) -> Option<f64> {
        self.values(tick)
            .map(|value| value.value)
            .reduce(|a, b| a + b)
    }

    fn levels(&self) -> Result<Vec<(Instant, f64)>, String> {
        let levels: Vec<_> = self
            .ticks
            .iter()
            .filter_map(|tick| Some((tick.at, self.total(tick)?)))
            .collect();
        if levels.is_empty() {
            Err(self.selector.nothing_matches())
        } else {
            Ok(levels)
        }
    }

    fn interval(&self, before: &Tick, after: &Tick) -> Interval {
        let seconds = (after.at - before.at).as_secs_f64();
        let mut interval = Interval {
            end: after.at,
            seconds,
            gain: 0.0,
            broken: true,
        };
        // The other process may be a replica with a past of its own, so none of its count is taken.
        if before.restarts != after.restarts {
            return interval;
        }
        interval.broken = self
            .values(before)
            .any(|old| after.get(old.series).is_none());
        for new in self.values(after) {
            let old = before.get(new.series);
            interval.broken |= old.map_or(0, |old| old.falls) != new.falls;
            interval.gain += match old {
                Some(old) if new.value < old.value => new.value,
                Some(old) => new.value - old.value,
                // It was away for a while, and may not have started again from zero.
                None if new.falls > 0 => 0.0,
                None => new.value,
            };
        }
        interval
    }

    fn intervals(&self) -> Result<Vec<Interval>, String> {
        let name = &self.selector.name;
        let intervals: Vec<_> = self
            .ticks
            .windows(2)
            .map(|pair| self.interval(pair[0], pair[1]))
            .collect();
        match self.kind {
            Kind::Gauge => Err(format!(
                "`{name}` is a gauge: read its `last`, its `trend` or a statistic of it"
            )),
            _ if intervals.is_empty() => Err(format!("`{name}` has only one sample in this phase")),
            Kind::Untyped if intervals.iter().any(|interval| interval.broken) => Err(format!(
                "`{name}` has no declared type, so a reset cannot be told from a fall"
            )),
            _ => Ok(intervals),
        }
    }

    fn delta(&self) -> Result<Reading, String> {
        let intervals = self.intervals()?;
        let reading = Reading::exact(intervals.iter().map(|interval| interval.gain).sum());
        let broken = intervals.iter().any(|interval| interval.broken);
        Ok(if broken {
            reading.at_least().noting(RESET)
        } else {
            reading
        })
    }

    /// A short interval joins its neighbour: CPU time moves in steps, which it would magnify.
    fn rates(&self) -> Result<Vec<(Instant, f64)>, String> {
        let is_short = |interval: &Interval| interval.seconds < self.shortest_interval;
        let mut merged = Vec::<Interval>::new();
        for unbroken in self
            .intervals()?
            .split(|interval| interval.broken || interval.gain.is_nan())
        {
            let start = merged.len();
            for &interval in unbroken {
                match merged[start..].last_mut() {
                    Some(last) if is_short(last) => *last = last.join(interval),
                    _ => merged.push(interval),
                }
            }
            if let [.., neighbour, last] = &mut merged[start..]
                && is_short(last)
            {
                *neighbour = neighbour.join(*last);
                merged.pop();
            }
        }
        if !merged.iter().all(is_short) {
            merged.retain(|interval| !is_short(interval));
        }
        if merged.is_empty() {
            return Err(format!(
                "`{}` has no two samples in a row without a reset",
                self.selector
            ));
        }
        Ok(merged
            .iter()
            .map(|interval| (interval.end, interval.gain / interval.seconds))
            .collect())
    }

    fn reduce(&self, points: &[(Instant, f64)], statistic: Statistic) -> Result<Reading, String> {
        const THINNED: &str = "from thinned samples";
        let values: Vec<f64> = points.iter().map(|point| point.1).collect();
        let reading = Reading::exact(stats::statistic(&values, statistic).unwrap_or(f64::NAN));
        match statistic {
            _ if self.complete => Ok(reading),
            Statistic::Max | Statistic::Count => Ok(reading.at_least().noting(THINNED)),
            Statistic::Min | Statistic::Sum => {
                Err("the span is too long for all of its samples to be kept".into())
            }
            _ => Ok(reading.noting(THINNED)),
        }
    }
}
