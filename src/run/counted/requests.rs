//! Counts and latencies of requests, as series that can be added up and read like metrics.

use serde::{Deserialize, Serialize};

use crate::load::{Histogram, Outcome};
use crate::metrics::{Read, Reading, Selector};
use crate::results::{Labels, Reduced};
use crate::stats::{Estimate, Statistic};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Requests {
    series: Vec<Series>,
    /// Why the load that was asked for did not reach the server, if perfdsl is the cause.
    pub limited: Option<String>,
}

/// A histogram if its name ends in `_seconds`, and otherwise a counter.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub labels: Labels,
    pub total: u64,
    pub times: Times,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Times {
    pub answered: Histogram,
    /// Until perfdsl gave up. A reply would have taken longer.
    pub abandoned: Histogram,
    /// Never seen, and not timed.
    pub missed: u64,
}

impl Times {
    pub fn merge(&mut self, other: &Times) {
        self.answered.merge(&other.answered);
        self.abandoned.merge(&other.abandoned);
        self.missed += other.missed;
    }

    pub fn count(&self) -> u64 {
        self.answered.count() + self.abandoned.count() + self.missed
    }

    /// What had no reply counts as slower than all that had one. `None` if there is nothing.
    pub fn statistic(&self, statistic: Statistic) -> Option<Estimate> {
        let (count, answered) = (self.count() as f64, self.answered.count() as f64);
        let mut timed = self.answered.clone();
        timed.merge(&self.abandoned);
        let whole = |value| match answered == count {
            true => Estimate::Exact(value),
            false => Estimate::Above(value),
        };
        let quantile = |q: f64| {
            let rank = (q * count).ceil().max(1.0);
            match rank <= answered {
                true => self
                    .answered
                    .quantile((rank - 0.5) / answered)
                    .map(Estimate::Exact),
                false => timed.quantile(q).map(Estimate::Above),
            }
        };
        match statistic {
            Statistic::Count => Some(Estimate::Exact(count)),
            _ if timed.count() == 0 => None,
            Statistic::Sum => Some(whole(timed.sum())),
            Statistic::Avg => Some(whole(timed.sum() / count)),
            Statistic::Max => Some(whole(timed.max())),
            Statistic::Min => quantile(0.0),
            Statistic::Quantile(q) => quantile(q),
            Statistic::Last => None,
        }
    }
}

impl Requests {
    pub fn series(&mut self, name: &str, labels: &Labels) -> &mut Series {
        let place = (self.series)
            .binary_search_by(|other| (&*other.name, &other.labels).cmp(&(name, labels)));
        let place = place.unwrap_or_else(|place| {
            let (name, labels) = (name.to_owned(), labels.clone());
            self.series.insert(
                place,
                Series {
                    name,
                    labels,
                    ..Series::default()
                },
            );
            place
        });
        &mut self.series[place]
    }

    /// Adds requests that ended in one way.
    pub fn add(&mut self, labels: &Labels, outcome: Outcome, seconds: &Histogram, bytes: u64) {
        let labels = match outcome {
            _ if outcome.is_pending() => labels.with("code", "pending"),
            ended => labels.with("code", &ended.to_string()),
        };
        if !outcome.is_pending() {
            self.series("requests_total", &labels).total += seconds.count();
            self.series("response_bytes_total", &labels).total += bytes;
        }
        let times = &mut self.series("request_seconds", &labels).times;
        match outcome {
            // One that is still in flight counts with its age, so that a stall shows while it lasts.
            Outcome::Status(_) | Outcome::Queued | Outcome::Cancelled => {
                times.answered.merge(seconds)
            }
            _ => times.abandoned.merge(seconds),
        }
    }

    pub fn merge(&mut self, other: &Requests) {
        for theirs in &other.series {
            let ours = self.series(&theirs.name, &theirs.labels);
            ours.total += theirs.total;
            ours.times.merge(&theirs.times);
        }
        self.limited = self.limited.take().or_else(|| other.limited.clone());
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Series> {
        self.series.iter().filter(move |series| series.name == name)
    }

    /// The series of a metric, or of the histogram whose `_count` or `_sum` it is.
    pub fn family<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Series> {
        self.named(part_of(name).map_or(name, |(family, _)| family))
    }

    /// `seconds` is for how long they were being sent. `Err` says why there is no data.
    pub fn read(&self, selector: &Selector, read: Read, seconds: f64) -> Result<Reading, String> {
        let name = &selector.name;
        let matching = || {
            self.family(name)
                .filter(|series| selector.matches(&series.labels))
        };
        let (mut total, mut times) = (0, Times::default());
        for series in matching() {
            total += series.total;
            times.merge(&series.times);
        }
        let nothing = || match name.as_str() {
            "watch_delay_seconds" => {
                format!("no watcher of `{selector}` saw a write of its own load")
            }
            _ => format!("no request matches `{selector}`"),
        };
        // No 429 among some requests is a zero. No such requests at all is more likely a typo.
        let any_code = selector.without("code");
        let is_known = self
            .family(name)
            .any(|series| any_code.matches(&series.labels));
        let is_latency = !name.starts_with("lateness_seconds")
            && match (read, part_of(name)) {
                (_, Some((_, statistic))) => statistic != Statistic::Count,
                (Read::Of(statistic), None) => {
                    statistic != Statistic::Count && name.ends_with("_seconds")
                }
                _ => false,
            };
        let value = match (read, name.ends_with("_seconds")) {
            (Read::Exists, _) => Estimate::Exact(f64::from(matching().next().is_some())),
            _ if !is_known => return Err(nothing()),
            _ if let Some(why) = self.limited.as_ref().filter(|_| is_latency) => {
                return Err(why.clone());
            }
            (Read::Of(statistic), true) => times.statistic(statistic).ok_or_else(nothing)?,
            _ => {
                let mut gained = match part_of(name) {
                    Some((_, statistic)) => {
                        times.statistic(statistic).unwrap_or(Estimate::Exact(0.0))
                    }
                    None => Estimate::Exact(total as f64),
                };
                if read == Read::Rate {
                    let (Estimate::Exact(value) | Estimate::Above(value)) = &mut gained;
                    *value = Some(*value / seconds)
                        .filter(|rate| rate.is_finite())
                        .ok_or_else(nothing)?;
                }
                gained
            }
        };
        let unanswered = times.count() - times.answered.count();
        let note = (unanswered > 0 && matches!(read, Read::Of(_)))
            .then(|| format!("{unanswered} of {} got no answer", times.count()));
        Ok(Reading {
            value,
            is_weakened: note.is_some(),
            note,
        })
    }

    /// What the summary shows of a step.
    pub fn latencies(&self) -> Vec<Reduced> {
        let shown = ["request_seconds", "list_seconds", "watch_delay_seconds"];
        let series = shown.into_iter().flat_map(|name| self.named(name));
        series
            .filter(|series| series.times.count() > 0)
            .map(Series::reduced)
            .collect()
    }

    /// `None` if it is not known exactly.
    pub fn overall_p99(&self) -> Option<f64> {
        let mut times = Times::default();
        self.named("request_seconds")
            .for_each(|series| times.merge(&series.times));
        match times.statistic(Statistic::Quantile(0.99))? {
            Estimate::Exact(p99) => Some(p99),
            Estimate::Above(_) => None,
        }
    }

    /// Its figures for `results.json`.
    pub fn reduced(&self) -> Vec<Reduced> {
        let moved = self
            .series
            .iter()
            .filter(|series| series.total + series.times.count() > 0);
        moved.map(Series::reduced).collect()
    }
}

impl Series {
    pub fn reduced(&self) -> Reduced {
        let mut reduced = Reduced {
            name: self.name.as_str().into(),
            labels: self.labels.clone(),
            delta: (self.total > 0).then_some(self.total as f64),
            ..Reduced::default()
        };
        if self.times.count() > 0 {
            let mut figure = |name: &str, statistic| {
                let value = self.times.statistic(statistic)?;
                if matches!(value, Estimate::Above(_)) {
                    reduced.lower_bounds.push(name.into());
                }
                Some(value.value())
            };
            reduced.count = figure("count", Statistic::Count);
            reduced.sum = figure("sum", Statistic::Sum);
            reduced.mean = figure("mean", Statistic::Avg);
            reduced.p50 = figure("p50", Statistic::Quantile(0.5));
            reduced.p90 = figure("p90", Statistic::Quantile(0.9));
            reduced.p95 = figure("p95", Statistic::Quantile(0.95));
            reduced.p99 = figure("p99", Statistic::Quantile(0.99));
            reduced.max = figure("max", Statistic::Max);
        }
        reduced
    }
}

fn part_of(name: &str) -> Option<(&str, Statistic)> {
    match name.rsplit_once('_')? {
        (family, "count") => Some((family, Statistic::Count)),
        (family, "sum") => Some((family, Statistic::Sum)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn quantiles_are_within_a_percent_and_only_bounds_among_the_unanswered() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut seconds: Vec<_> = (0..950)
            .map(|_| 1e-4 * 1e5_f64.powf(random.f64()))
            .collect();
        let mut halves = [Times::default(), Times::default()];
        for (index, time) in seconds.iter().enumerate() {
            halves[index % 2]
                .answered
                .record(Duration::from_secs_f64(*time));
        }
        let [mut times, other] = halves;
        times.merge(&other);
        (0..50).for_each(|_| times.abandoned.record(Duration::from_millis(1)));
        seconds.sort_by(f64::total_cmp);
        for rank in [1, 250, 500, 750, 875] {
            let found = times.statistic(Statistic::Quantile(rank as f64 / 1000.0));
            let Some(Estimate::Exact(found)) = found else {
                panic!("{rank}: {found:?}");
            };
            assert!((found / seconds[rank - 1] - 1.0).abs() < 0.01, "{rank}");
        }
        for statistic in [Statistic::Quantile(0.99), Statistic::Max, Statistic::Avg] {
            assert!(matches!(
                times.statistic(statistic),
                Some(Estimate::Above(_))
            ));
        }
    }
}
