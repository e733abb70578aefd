//! A comparison, with each run's value of each figure as a dot.

use serde_json::{Value, json};

use super::axis::{Axis, Unit};
use crate::compare::{Comparison, Figure, Sample};
use crate::report::comparison::{COLUMNS, LEGEND};

/// How many of a pair's figures that are not gated are drawn.
const MOST_UNGATED: usize = 200;

pub fn view(comparison: &Comparison) -> Value {
    let pairs = comparison.pairs.iter().map(|pair| {
        let figures = pair.figures.iter();
        let (gated, others): (Vec<_>, Vec<_>) = figures.partition(|of| of.verdict.is_some());
        json!({
            "title": pair.title,
            "remarks": pair.remarks(),
            "gated": Vec::from_iter(gated.into_iter().map(figure)),
            "others": Vec::from_iter(others.iter().copied().take(MOST_UNGATED).map(figure)),
            "ungated": others.len(),
        })
    });
    let (status, sentence) = comparison.headline();
    json!({
        "status": status,
        "sentence": sentence,
        "sides": comparison.sides,
        "doubts": comparison.doubts,
        "unpaired": comparison.unpaired,
        "pairs": Vec::from_iter(pairs),
        "legend": LEGEND,
    })
}

fn figure(figure: &Figure) -> Value {
    let unit = Unit::of(figure.duration);
    let axis = Axis::from_zero(figure.samples.iter().flat_map(finite), unit);
    let strips = figure.samples.each_ref().map(|sample| {
        let dots = finite(sample).map(|value| (axis.place(value), unit.show(value)));
        let median = sample.median.filter(|median| median.is_finite());
        json!({
            "dots": Vec::from_iter(dots),
            "median": median.map(|median| axis.place(median)),
            "interval": sample.interval.map(|(low, high)| (axis.place(low), axis.place(high))),
            "caveats": caveats(sample),
        })
    });
    let cells = COLUMNS.into_iter().zip(figure.cells());
    json!({
        "phase": figure.phase,
        "name": figure.name,
        "verdict": figure.verdict,
        "cells": Value::from_iter(cells),
        "axis": axis,
        "strips": strips,
    })
}

fn finite(sample: &Sample) -> impl Iterator<Item = f64> {
    sample
        .values
        .iter()
        .copied()
        .filter(|value| value.is_finite())
}

/// The runs that have no dot, or whose dot is not exact.
fn caveats(sample: &Sample) -> Vec<String> {
    let counts = [
        (sample.never, "never got there"),
        (sample.missing, "without data"),
        (sample.approximate, "approximate"),
        (sample.lower_bounds, "at a lower bound"),
    ];
    let some = counts.into_iter().filter(|(count, _)| *count > 0);
    some.map(|(count, what)| format!("{count} {what}"))
        .collect()
}
