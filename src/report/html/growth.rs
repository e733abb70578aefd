//! Charts of the series whose growth a scenario asks about, with their slopes.

use super::axis::{Axis, Unit};
use super::chart::Chart;
use crate::results::{Group, Results, Series};
use crate::stats::trend;

const MOST_CHARTS: usize = 24;

/// Whether `trend` or `growing` has read this record or sampled metric.
pub fn is_asked(results: &Results, name: &str) -> bool {
    let trends = &results.trends;
    trends.contains(name) || Group::record_of(name).is_some_and(|record| trends.contains(record))
}

/// A slope such as `+1.5MiB`, in the unit of the values, for each `per` on the x axis.
pub fn slope(points: &[(f64, f64)], per: f64, unit: Unit) -> Option<String> {
    let slope = trend(points)? * per;
    let sign = if slope > 0.0 { "+" } else { "" };
    Some(format!("{sign}{}", unit.show(slope)))
}

/// A chart for each such record, with all of its values in order.
pub fn records(results: &Results) -> Vec<Chart> {
    let asked = results.series.iter();
    let asked = asked.filter(|(name, _)| is_asked(results, name));
    let charts = asked.filter_map(|(name, series)| chart(name, series));
    charts.take(MOST_CHARTS).collect()
}

fn chart(name: &str, series: &Series) -> Option<Chart> {
    let unit = Unit::named(series.unit());
    let rounds = series.values.iter().zip((1..).map(f64::from));
    let points = Vec::from_iter(rounds.filter_map(|(value, round)| Some((round, value.as_f64()?))));
    let slope = slope(&points, 1.0, unit)?;
    let x = Axis::between(0.5, series.values.len() as f64 + 0.5, Unit::Count);
    let y = Axis::around(points.iter().map(|point| point.1), unit);
    let mut chart = Chart::new(name, x, y);
    let unbroken = points.chunk_by(|a, b| a.0 + 1.0 == b.0);
    chart.line("c0", "", &Vec::from_iter(unbroken.map(<[_]>::to_vec)));
    chart.data.counts = "round";
    let bounds = series.lower_bounds.iter();
    chart.data.qualified = bounds.map(|at| (*at as f64 + 1.0, "above")).collect();
    match points.len() == series.values.len() && series.lower_bounds.is_empty() {
        true => chart.slope = format!("slope {slope} a round"),
        false => chart.note = "It has no slope, since some rounds have no exact value.".into(),
    }
    Some(chart)
}
