//! Asking a Prometheus server about a stretch of the run.

mod api;
mod selectors;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use futures::future::join_all;
use tokio::time::Instant;

use super::{Activity, Connection, Error};
use crate::results::Labels;
use crate::stats::{self, Point, Statistic, TimeSeries};
use crate::text::seconds;
use api::{Api, Grid, Series, milliseconds};

pub use api::{Token, read_token};

/// Stands for the length of the stretch, as it does in Grafana.
pub const RANGE: &str = "$__range";
/// Prometheus refuses more than 11,000.
const MOST_STEPS: i64 = 10_000;
const USUAL_STEP_MS: i64 = 1000;

/// What a query gave. An `Err` from a method says why there is no data.
#[derive(Debug, Default)]
pub struct Answer {
    /// Seconds into the stretch, and values.
    points: Vec<Point>,
    length: f64,
    /// There were values, but all from samples before the stretch.
    only_old: bool,
    /// The values, or the samples under them, stop before its end.
    stopped: bool,
    /// Seconds into the stretch at which a process behind it showed a later start.
    restarts: Vec<f64>,
    /// What weakens every figure that is read from it.
    pub remarks: Vec<String>,
}

/// For one selector, at each step: when the oldest of its series was last sampled.
type Ages = BTreeMap<i64, f64>;

/// An answer for each group, with its labels.
pub type Answers = Vec<(Labels, Answer)>;

/// Evaluates `query` from `since` to now, for each combination of the labels `by`. With `restarts`, also looks for those of its targets.
pub async fn ask(
    server: &Connection,
    token: &Token,
    query: &str,
    since: Instant,
    by: &[String],
    restarts: bool,
) -> Result<Answers, Error> {
    let api = Api::new(server, token)?;
    // By the server's clock, which may differ from ours.
    let (end, asked) = api.now().await?;
    let length = milliseconds((asked - since).as_secs_f64()).max(1);
    let over_range = Grid::over(end, length);
    let is_single = query.contains(RANGE);
    let grid = Grid {
        first: if is_single { end } else { over_range.first },
        ..over_range
    };
    let query = query.replace(RANGE, &format!("{length}ms"));
    let mut groups = BTreeMap::<Labels, Vec<Series>>::new();
    for series in api.range(&query, grid).await? {
        let labels = series.metric.iter().filter(|(name, _)| by.contains(name));
        groups.entry(labels.collect()).or_default().push(series);
    }
    if groups.is_empty() {
        groups.insert(Labels::default(), vec![]);
    }
    // Prometheus answers with samples up to five minutes old, and does not say so.
    let selectors = selectors::selectors(&query);
    let sampled = selectors.iter().map(async |selector| {
        let query = format!("min(timestamp({selector}))");
        (selector, api.range(&query, over_range).await.and_then(only))
    });
    let (mut ages, mut remarks) = (Vec::new(), Vec::new());
    for (selector, outcome) in join_all(sampled).await {
        match outcome {
            Ok(found) => ages.push(found),
            Err(Error::Query(_)) => remarks.push(format!("the age of `{selector}` is not known")),
            Err(error) => return Err(error),
        }
    }
    let mut restarted = Vec::new();
    for selector in selectors.iter().filter(|_| restarts) {
        let query = format!("max(process_start_time_seconds and on (job, instance) {selector})");
        let starts = only(api.range(&query, grid).await?)?;
        let rises = rises(&starts).map(|at| (at - (end - length)) as f64 / 1e3);
        restarted.extend(rises);
    }
    if grid.step > USUAL_STEP_MS && !is_single {
        let step = seconds(grid.step as f64 / 1e3);
        remarks.push(format!("evaluated only every {step}"));
    }
    let warnings = api.warnings.take().into_iter();
    remarks.extend(warnings.map(|warning| format!("Prometheus warns: {warning}")));
    let answer = |(labels, series)| {
        let answer = Answer {
            remarks: remarks.clone(),
            restarts: restarted.clone(),
            ..Answer::new(&only(series)?, &ages, end - length, grid)
        };
        Ok((labels, answer))
    };
    groups.into_iter().map(answer).collect()
}

/// When a start time passed all before it, by more than such a figure wobbles.
fn rises(starts: &BTreeMap<i64, f64>) -> impl Iterator<Item = i64> {
    let mut latest = starts.values().next().copied().unwrap_or_default();
    starts.keys().copied().filter(move |at| {
        let before = latest;
        latest = latest.max(starts[at]);
        latest > before + 1.0
    })
}

impl Grid {
    /// Steps that end at `end`, and reach back no further than `length`.
    fn over(end: i64, length: i64) -> Grid {
        let step = (length / 100).clamp(10, USUAL_STEP_MS);
        let step = step.max((length + MOST_STEPS - 1) / MOST_STEPS);
        Grid {
            first: end - length / step * step,
            last: end,
            step,
        }
    }
}

/// The points of the one series, if there is any.
fn only(series: Vec<Series>) -> Result<BTreeMap<i64, f64>, Error> {
    let [first, second, ..] = &series[..] else {
        return Ok(series.first().map(Series::points).unwrap_or_default());
    };
    let differs = |label: &&String| first.metric.get(*label) != second.metric.get(*label);
    let label = first
        .metric
        .keys()
        .chain(second.metric.keys())
        .find(differs);
    Err(Error::Target(format!(
        "the query gives {} series, which differ in `{}`: narrow it, or wrap it in `sum(...)` or `max(...)`",
        series.len(),
        label.map_or("", String::as_str)
    )))
}

impl Answer {
    /// Keeps the values that rest on samples taken since `start`, and each of those once.
    fn new(values: &BTreeMap<i64, f64>, ages: &[Ages], start: i64, grid: Grid) -> Answer {
        let (mut points, mut previous) = (Vec::new(), None);
        for (&at, &value) in values {
            let taken = ages.iter().filter_map(|ages| ages.get(&at));
            let taken: Vec<_> = taken.map(|&taken| milliseconds(taken)).collect();
            if taken.iter().any(|&taken| taken < start) {
                continue;
            }
            let state = Some((value.to_bits(), taken)).filter(|state| !state.1.is_empty());
            if state.is_none() || state != previous {
                points.push(((at - start) as f64 / 1e3, value));
            }
            previous = state;
        }
        Answer {
            length: (grid.last - start) as f64 / 1e3,
            only_old: points.is_empty() && !values.is_empty(),
            stopped: !values.contains_key(&grid.last) || ages.iter().any(|a| is_overdue(a, grid)),
            points,
            ..Answer::default()
        }
    }

    /// The quantile of a histogram that observed nothing is NaN.
    pub fn activity(&self) -> Activity {
        match self.numbers() {
            Err(_) if !self.only_old => Activity::Idle,
            _ => Activity::Active,
        }
    }

    /// A statistic, and what its reader should know.
    pub fn statistic(&self, statistic: Statistic) -> Result<(f64, Vec<String>), String> {
        let numbers: Vec<_> = self.numbers()?.iter().map(|point| point.1).collect();
        let (at, last) = self.points[self.points.len() - 1];
        let stopped = self.stopped.then(|| {
            let silence = seconds(self.length - at);
            format!("it has had no new value for {silence}")
        });
        if statistic == Statistic::Last {
            return match stopped {
                Some(why) => Err(why),
                None if last.is_nan() => Err("its last value is NaN".into()),
                None => Ok((last, vec![])),
            };
        }
        let (all, skipped) = (self.points.len(), self.points.len() - numbers.len());
        let skipped = (skipped > 0).then(|| format!("{skipped} of its {all} values are NaN"));
        let value = stats::statistic(&numbers, statistic).ok_or("it is NaN")?;
        Ok((value, stopped.into_iter().chain(skipped).collect()))
    }

    /// The values, by seconds into the stretch.
    pub fn time_series(&self) -> Result<TimeSeries, String> {
        let points = self.numbers()?;
        let position = |&at: &f64| points.partition_point(|point| point.0 < at);
        let mut restarts: Vec<_> = self.restarts.iter().map(position).collect();
        restarts.sort_unstable();
        Ok(TimeSeries {
            points,
            end: self.length,
            // The target may be an exporter, which outlives the process that it describes.
            restarts: Some(restarts).filter(|seen| !seen.is_empty()),
        })
    }

    fn numbers(&self) -> Result<Vec<Point>, String> {
        let mut numbers = self.points.clone();
        numbers.retain(|point| !point.1.is_nan());
        let length = seconds(self.length);
        match () {
            () if !numbers.is_empty() => Ok(numbers),
            () if !self.points.is_empty() => Err("every value is NaN".into()),
            () if self.only_old => Err(format!(
                "Prometheus has only samples from before these {length}; does it scrape that often?"
            )),
            () => Err(format!(
                "the query matches nothing in these {length}; a `rate` or `increase` needs two scrapes"
            )),
        }
    }
}

/// Whether the last step rests on a sample that has missed its successors, judging by the others.
fn is_overdue(ages: &Ages, grid: Grid) -> bool {
    let taken = || ages.values().map(|&taken| milliseconds(taken));
    let intervals = taken().zip(taken().skip(1)).map(|(a, b)| b - a);
    let interval = intervals.max().filter(|&interval| interval > 0);
    let age = ages.get(&grid.last).map(|&at| grid.last - milliseconds(at));
    age.zip(interval)
        .is_some_and(|(age, interval)| age > 2 * interval + USUAL_STEP_MS)
}
