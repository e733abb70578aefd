//! Answering `trend`, `growing` and `promql`.

use std::collections::HashMap;

use super::World;
use crate::metrics::promql::{Answer, Answers};
use crate::plan::eval::{At, Outcome};
use crate::plan::operators::{self, exact};
use crate::plan::{Fault, Number, Op, Probe, Query, Term, Timeline, Value};
use crate::stats::{self, Growth, Slope, Statistic, TimeSeries};
use crate::syntax::expression::Operator;

/// A series, with how to turn its slopes into values.
struct Scaled {
    time_series: TimeSeries,
    duration: bool,
    /// The length of a round or an hour.
    per: f64,
}

impl Scaled {
    fn value(&self, slope: f64) -> Value {
        Value::Number(Number {
            value: slope * self.per,
            duration: self.duration,
            above: false,
        })
    }
}

impl World {
    pub(super) fn trend(&self, timeline: &Timeline, at: At) -> Outcome {
        let series = self.scaled(timeline, at)?;
        let slope = stats::trend(&series.time_series.points);
        let slope = slope.ok_or_else(|| Fault::no_data("a trend needs two values or more"))?;
        if series
            .time_series
            .restarts
            .as_ref()
            .is_some_and(|at| !at.is_empty())
        {
            self.caution("the source restarted");
        }
        Ok(series.value(slope))
    }

    pub(super) fn growing(&self, timeline: &Timeline, by: &Term, at: At) -> Outcome {
        let (series, by) = (self.scaled(timeline, at)?, at.eval(by)?);
        // The unit of a field is known only now.
        operators::apply(Operator::Greater, &series.value(0.0), &by)?;
        let by = exact(&by)?.value / series.per;
        let growth = series.time_series.growth(by);
        let growth = growth.map_err(|doubt| Fault::no_data(doubt.to_string()))?;
        let unit = timeline.unit(&|record| self.unit_of_record(record));
        let shown = |slope: f64| self.shown(&series.value(slope), unit);
        let described = |slope: Slope| {
            let [value, low, high] = [slope.value, slope.low, slope.high].map(shown);
            let per = timeline.per();
            format!("slope {value} {per}, interval {low} to {high}")
        };
        let more = match timeline {
            Timeline::Record(_) => "more rounds",
            _ => "a longer run",
        };
        let undecided = |why: String| Err(Fault::no_data(format!("undecided: {why}")));
        let (grows, remark) = match growth {
            Growth::Steady(slope) => (false, described(slope)),
            Growth::Growing(slope) => (true, described(slope)),
            Growth::GrowingLate(slope, values) => {
                let slope = described(slope);
                (true, format!("{slope}, in the last {values} values"))
            }
            Growth::Unclear(slope) => {
                return undecided(format!(
                    "{}; {more} would show on which side of the limit it lies",
                    described(slope)
                ));
            }
            Growth::RoseLate(rise) => {
                return undecided(format!(
                    "it ends {} above its earlier peak; {more} would show whether it goes on rising",
                    shown(rise / series.per)
                ));
            }
        };
        self.remark(remark, false);
        match &series.time_series.restarts {
            Some(restarts) if !restarts.is_empty() => {
                self.caution("of the longest stretch between restarts");
            }
            None if !matches!(timeline, Timeline::Record(_)) => {
                self.caution("a restart may not show");
            }
            _ => {}
        }
        Ok(Value::Bool(grows))
    }

    pub(super) fn queried(&self, query: &Query, statistic: Statistic) -> Outcome {
        let figure = self.answer(query)?.statistic(statistic);
        let (value, remarks) = figure.map_err(Fault::no_data)?;
        remarks.into_iter().for_each(|remark| self.caution(remark));
        Ok(Value::number(value))
    }

    fn answer(&self, query: &Query) -> Result<&Answer, Fault> {
        let answer = self.series_in_group(self.answers(query)?);
        answer.ok_or_else(|| Fault::no_data("the query gives no series for this group"))
    }

    pub(super) fn answers(&self, query: &Query) -> Result<&Answers, Fault> {
        let unasked = || Fault::no_data(format!("phase `{}` did not run", query.since));
        self.answers.get(query).ok_or_else(unasked)
    }

    fn scaled(&self, timeline: &Timeline, at: At) -> Result<Scaled, Fault> {
        let (time_series, duration) = match timeline {
            Timeline::Record(name) => return self.rounds(name),
            Timeline::Sampled { metric, rate } => {
                let source = self.source(metric.source)?;
                let time_series = source.time_series(&self.selector(metric, at)?, *rate);
                (time_series, metric.is_in_seconds() && !rate)
            }
            Timeline::Query(query) => (self.answer(query)?.time_series(), false),
        };
        Ok(Scaled {
            time_series: time_series.map_err(Fault::no_data)?,
            duration,
            per: 3600.0,
        })
    }

    /// A round without data may be the one in which the process died, so it cannot be skipped.
    fn rounds(&self, name: &str) -> Result<Scaled, Fault> {
        let values = self.recorded(name)?;
        let values = values.iter().map(|value| exact(&value.clone()?));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let rounds = (0..).map(f64::from);
        let counts = self.record_restarts.get(name).into_iter().flatten();
        let counts: Option<Vec<_>> = counts.copied().collect();
        let time_series = TimeSeries {
            points: rounds.zip(values.iter().map(|n| n.value)).collect(),
            end: (values.len() - 1) as f64,
            restarts: counts.map(|counts| stats::changes(&counts)),
        };
        Ok(Scaled {
            time_series,
            duration: values[0].duration,
            per: 1.0,
        })
    }

    /// Adds a value to a record, with how often the processes behind it have restarted so far.
    pub fn record(&mut self, name: &str, term: &Term, outcome: Outcome) {
        let mut counts = Vec::new();
        term.walk(&mut |part| match &*part.op {
            Op::Probe(Probe::Metric(metric, _)) => {
                let source = self.source(metric.source).ok();
                counts.push(source.and_then(|source| source.restarts_in_run()));
            }
            Op::Probe(Probe::Record(other)) => {
                let earlier = self.record_restarts.get(other);
                counts.push(earlier.and_then(|counts| *counts.last()?));
            }
            _ => {}
        });
        let restarts = counts.into_iter().flatten().reduce(|a, b| a + b);
        self.record_restarts
            .entry(name.into())
            .or_default()
            .push(restarts);
        self.record_units.insert(name.into(), self.unit(term));
        self.records.entry(name.into()).or_default().push(outcome);
    }

    /// How many values each record has.
    pub fn record_lengths(&self) -> HashMap<String, usize> {
        let records = self.records.iter();
        records
            .map(|(name, values)| (name.clone(), values.len()))
            .collect()
    }

    /// Forgets the values that were recorded since the records had these lengths.
    pub fn rewind_records(&mut self, lengths: &HashMap<String, usize>) {
        let length = |name: &String| lengths.get(name).copied().unwrap_or(0);
        self.records.retain(|name, values| {
            values.truncate(length(name));
            !values.is_empty()
        });
        for (name, restarts) in &mut self.record_restarts {
            restarts.truncate(length(name));
        }
        for (name, rounds) in &mut self.grouped_records {
            rounds.truncate(length(name));
        }
    }
}
