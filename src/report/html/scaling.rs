//! Each figure of a sweep against the size, on logarithmic axes.

use serde_json::{Value, json};

use super::axis::{Axis, Unit};
use super::chart::Chart;
use super::links;
use crate::compare::flat::Quality;
use crate::compare::scaling::{Curve, Sweep};
use crate::report::scaling::{COLUMNS, LEGEND, word};
use crate::results::Better;
use crate::stats::{Statistic, statistic};
use crate::text::number;

/// How many figures of a sweep are drawn, unless gates bound more.
const MOST_CHARTS: usize = 24;

pub fn view(sweep: &Sweep) -> Value {
    let mut drawn = Vec::from_iter(&sweep.figures);
    drawn.sort_by_key(|curve| (curve.outcome.is_none(), curve.better == Better::Neither));
    drawn.truncate(MOST_CHARTS.max(sweep.verdicts().count()));
    let rows = sweep.figures.iter();
    let rows = rows.map(|curve| json!([curve.phase, curve.name, curve.cells()]));
    let verdicts = sweep.verdicts().map(|(outcome, why)| (word(outcome), why));
    json!({
        "title": sweep.title,
        "span": sweep.span(),
        "verdicts": Vec::from_iter(verdicts),
        "notes": sweep.notes,
        "charts": Vec::from_iter(drawn.into_iter().filter_map(|curve| chart(sweep, curve))),
        "columns": COLUMNS,
        "rows": Vec::from_iter(rows),
        "legend": LEGEND,
    })
}

fn chart(sweep: &Sweep, curve: &Curve) -> Option<Chart> {
    let points = curve.points.iter().filter(|at| at.size > 0.0);
    let points = points.filter_map(|at| Some((at, at.value.filter(|value| *value > 0.0)?)));
    let points: Vec<_> = points.collect();
    points.first()?;
    let unit = Unit::named(curve.unit.as_deref());
    let mut chart = Chart::new(
        format!("{}: {} against {}", curve.phase, curve.name, sweep.over),
        Axis::logarithmic(sweep.sizes.iter().copied(), Unit::Number),
        Axis::logarithmic(points.iter().map(|(_, value)| *value), unit),
    );
    let medians = sweep.sizes.iter().filter_map(|size| {
        let values = points.iter().filter(|(at, _)| at.size == *size);
        let values = Vec::from_iter(values.map(|(_, value)| *value));
        Some((*size, statistic(&values, Statistic::Quantile(0.5))?))
    });
    chart.line("c0", "median", &[medians.collect()]);
    for (at, value) in points {
        let (class, hedge) = match at.quality {
            Quality::LowerBound => ("c0 inexact", "at least "),
            Quality::Approximate => ("c0 inexact", "at most "),
            _ => ("c0", ""),
        };
        let (shown, size) = (unit.show(value), number(at.size));
        let hint = format!("{hedge}{shown} at {}={size}", sweep.over);
        chart.linked_dot(class, hint, (at.size, value), links::to_run(&at.folder));
    }
    let [exponent, fitted, _] = curve.cells();
    chart.note = match &*fitted {
        "-" => format!("exponent {exponent}"),
        _ => format!("exponent {exponent}; without overhead {fitted}"),
    };
    Some(chart)
}
