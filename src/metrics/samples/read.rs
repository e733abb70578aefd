//! Figures from sampled series. An `Err` says why there is no data.

use tokio::time::Instant;

use super::{Key, Samples, Span, Tick, Value};
use crate::metrics::read::RESET;
use crate::metrics::scrape::Kind;
use crate::metrics::{Activity, Read, Reading, Selector};
use crate::results::Labels;
use crate::stats::{self, Statistic};

/// The samples of one selector in one span.
struct View<'a> {
    samples: &'a Samples,
    selector: &'a Selector,
    kind: Kind,
    /// By series number.
    matches: Vec<bool>,
    ticks: Vec<&'a Tick>,
    /// No tick of the span was thinned out.
    complete: bool,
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
            && let Some(last) = self.ticks(span).0.last()
        {
            return last.unread.clone().map_or(Ok(Reading::exact(0.0)), Err);
        }
        let view = self.view(selector, span)?;
        let (first, last) = (view.ticks[0], view.ticks[view.ticks.len() - 1]);
        let total = view.total(last);
        let reading = match (read, view.unread(last)) {
            (Read::Exists | Read::Last | Read::Of(Statistic::Last), Some(why))
                if total.is_none() =>
            {
                return Err(why.into());
            }
            (Read::Exists, _) => Reading::exact(f64::from(total.is_some())),
            (Read::Last | Read::Of(Statistic::Last), unread) => {
                Reading::exact(total.ok_or_else(|| selector.nothing_matches())?).short_of(unread)
            }
            (Read::Delta, _) => view.delta()?,
            (Read::Rate, _) => view.delta()?.per((last.at - first.at).as_secs_f64()),
            (Read::Of(statistic), _) => view.statistic(statistic, false)?,
            (Read::OfRate(statistic), _) => view.statistic(statistic, true)?,
        };
        let reading = match read {
            Read::Of(_) | Read::OfRate(_) if view.has_restarted(first, last) => {
                reading.noting("the source restarted")
            }
            _ => reading,
        };
        Ok(match last.missed - first.missed {
            0 => reading,
            missed => reading.noting(&format!("{missed} of its samples failed")),
        })
    }

    /// As `Window::series`, from the samples of a span.
    pub fn series(
        &self,
        selector: &Selector,
        by_instance: bool,
        span: Span,
    ) -> Result<Vec<(Labels, Activity)>, String> {
        let view = self.view(selector, span)?;
        let (first, last) = (view.ticks[0], view.ticks[view.ticks.len() - 1]);
        if let Some(why) = view.unread(last).filter(|_| by_instance) {
            return Err(why.into());
        }
        let mut activities = vec![Activity::None; view.matches.len()];
        for value in view.ticks.iter().flat_map(|tick| view.values(tick)) {
            let is_unmoved = |tick: &Tick| {
                tick.get(value.series)
                    .is_some_and(|end| end.value == value.value)
            };
            let is_idle = match view.kind {
                Kind::Counter => is_unmoved(first),
                _ => last.get(value.series).is_none(),
            };
            let activity = &mut activities[value.series as usize];
            if *activity != Activity::Active {
                *activity = if is_idle {
                    Activity::Idle
                } else {
                    Activity::Active
                };
            }
        }
        let all = self.series.keys().zip(activities);
        let named = all.filter(|(key, _)| key.name == selector.name);
        Ok(named
            .map(|(key, activity)| (self.labels(key), activity))
            .collect())
    }

    /// Each sample's value, or each interval's rate, with its time.
    pub fn points(
        &self,
        selector: &Selector,
        rate: bool,
        span: Span,
    ) -> Result<Vec<(Instant, f64)>, String> {
        let view = self.view(selector, span)?;
        view.points(&view.whole_ticks()?, rate)
    }

    /// How often the processes behind the selector had changed by each of `times`, which are those
    /// of its `points`.
    pub fn restarts_at(
        &self,
        selector: &Selector,
        times: impl Iterator<Item = Instant>,
        span: Span,
    ) -> Result<Vec<u32>, String> {
        let view = self.view(selector, span)?;
        let ticks = view.whole_ticks()?;
        let mut counts = vec![0];
        for pair in ticks.windows(2) {
            let changed = !view.processes(pair[0]).eq(view.processes(pair[1]));
            counts.push(counts[counts.len() - 1] + u32::from(changed));
        }
        Ok(times
            .map(|at| counts[ticks.partition_point(|tick| tick.at < at)])
            .collect())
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
        let keys = || self.series.keys();
        let is_named = |key: &Key| key.name == selector.name;
        selector.check_labels(
            keys()
                .filter(|key| is_named(key))
                .map(|key| self.labels(key)),
        )?;
        Ok(View {
            samples: self,
            selector,
            kind: name.kind.unwrap_or_default(),
            matches: keys()
                .map(|key| is_named(key) && selector.matches(&self.labels(key)))
                .collect(),
            ticks,
            complete,
        })
    }
}

impl<'v> View<'v> {
    /// The selector's replicas that answered, each with how often it had restarted.
    fn processes<'a>(&self, tick: &'a Tick) -> impl Iterator<Item = &'a (usize, u32)> {
        let is_covered =
            |entry: &&(usize, u32)| self.selector.covers(self.samples.instance(entry.0));
        tick.restarts.iter().filter(is_covered)
    }

    fn has_restarted(&self, before: &Tick, after: &Tick) -> bool {
        let differs = |&(replica, count): &(usize, u32)| {
            let span = (replica, before.serial)..(replica, after.serial);
            let asked = self.samples.handovers.range(span).count() as u32;
            after
                .restarts_of(replica)
                .is_some_and(|later| later > count + asked)
        };
        self.processes(before).any(differs)
    }

    /// Why the tick lacks a replica that the selector may cover, if it does.
    fn unread<'a>(&self, tick: &'a Tick) -> Option<&'a str> {
        let is_enough =
            |entry: &(usize, u32)| self.selector.is_only_of(self.samples.instance(entry.0));
        tick.unread
            .as_deref()
            .filter(|_| !tick.restarts.iter().any(is_enough))
    }

    /// The ticks that have every replica. Too few of them cannot speak for the span.
    fn whole_ticks(&self) -> Result<Vec<&'v Tick>, String> {
        let mut whole = self.ticks.clone();
        whole.retain(|tick| self.unread(tick).is_none());
        match self.ticks.iter().rev().find_map(|tick| self.unread(tick)) {
            Some(why) if whole.len() * 2 <= self.ticks.len() => Err(why.into()),
            _ => Ok(whole),
        }
    }

    fn points(&self, ticks: &[&Tick], rate: bool) -> Result<Vec<(Instant, f64)>, String> {
        if rate {
            self.rates(ticks)
        } else {
            self.levels(ticks)
        }
    }

    fn statistic(&self, statistic: Statistic, rate: bool) -> Result<Reading, String> {
        let unread = self.ticks.iter().rev().find_map(|tick| self.unread(tick));
        if matches!(statistic, Statistic::Max | Statistic::Sum) {
            let reading = self.reduce(&self.points(&self.ticks, rate)?, statistic)?;
            return Ok(reading.short_of(unread));
        }
        let whole = self.whole_ticks()?;
        let reading = self.reduce(&self.points(&whole, rate)?, statistic)?;
        Ok(match (unread, self.ticks.len() - whole.len()) {
            (Some(why), lacking) => {
                reading.noting(&format!("without {lacking} of its samples: {why}"))
            }
            (None, _) => reading,
        })
    }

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

    fn levels(&self, ticks: &[&Tick]) -> Result<Vec<(Instant, f64)>, String> {
        let levels: Vec<_> = ticks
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
        // After a restart the process may have a past of its own, so none of its count is taken.
        let is_continuous = |replica: usize| {
            let born = self.samples.replicas[replica].born;
            let is_born = born.is_some_and(|born| born > before.serial);
            before.restarts_of(replica).or(is_born.then_some(0)) == after.restarts_of(replica)
        };
        // `before` has all that the old process counted, and the new one began inside the interval.
        let is_handed_over = |replica: usize| {
            let next = before.restarts_of(replica).map(|count| count + 1);
            self.samples.handovers.get(&(replica, before.serial)) == Some(&true)
                && after
                    .restarts_of(replica)
                    .is_none_or(|count| Some(count) == next)
                && self.kind == Kind::Counter
        };
        let replica = |value: &Value| {
            let key = self.samples.series.get_index(value.series as usize);
            key.expect("a value has a series").0.replica
        };
        let mut replicas = self.processes(before).chain(self.processes(after));
        interval.broken = replicas.any(|entry| !is_continuous(entry.0) && !is_handed_over(entry.0))
            || self
                .values(before)
                .any(|old| after.get(old.series).is_none() && !is_handed_over(replica(old)));
        let successors = self
            .values(after)
            .filter(|new| is_handed_over(replica(new)));
        interval.gain = successors.fold(0.0, |gain, new| gain + new.value);
        for new in self.values(after).filter(|new| is_continuous(replica(new))) {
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

    fn intervals(&self, ticks: &[&Tick]) -> Result<Vec<Interval>, String> {
        let name = &self.selector.name;
        let intervals: Vec<_> = ticks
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
        // A counter keeps what it gained while its replica was not read, so only the ends matter.
        let (first, last) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        let is_end = |tick: &Tick| [first.serial, last.serial].contains(&tick.serial);
        let mut ticks = self.ticks.clone();
        ticks.retain(|tick| is_end(tick) || self.unread(tick).is_none());
        let intervals = self.intervals(&ticks)?;
        let reading = Reading::exact(intervals.iter().map(|interval| interval.gain).sum());
        let broken = intervals.iter().any(|interval| interval.broken);
        let unread = self.unread(last).or(self.unread(first));
        Ok(reading.short_of(unread.or(broken.then_some(RESET))))
    }

    /// A short interval joins its neighbour: CPU time moves in steps, which it would magnify.
    fn rates(&self, ticks: &[&Tick]) -> Result<Vec<(Instant, f64)>, String> {
        let shortest = self.samples.every.as_secs_f64() / 2.0;
        let is_short = |interval: &Interval| interval.seconds < shortest;
        let mut merged = Vec::<Interval>::new();
        for unbroken in self
            .intervals(ticks)?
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
