//! A comparison, with each run's value of each figure as a dot.

mod changed;

use std::path::PathBuf;

use serde_json::{Value, json};

use super::axis::{Axis, Unit};
use super::links;
use crate::compare::{Comparison, Figure, Sample};
use crate::report::comparison::{COLUMNS, LEGEND};
use crate::report::lines::status_word;
use crate::results::Status;

/// How many of a pair's figures that are not gated are drawn.
const MOST_UNGATED: usize = 200;

pub fn view(comparison: &Comparison) -> Value {
    let pairs = comparison.pairs.iter().map(|pair| {
        let figures = pair.figures.iter();
        let (gated, others): (Vec<_>, Vec<_>) = figures.partition(|of| of.verdict.is_some());
        json!({
            "title": pair.title,
            "runs": pair.runs.each_ref().map(|runs| linked(runs)),
            "remarks": pair.remarks(),
            "gated": Vec::from_iter(gated.into_iter().map(figure)),
            "others": Vec::from_iter(others.iter().copied().take(MOST_UNGATED).map(figure)),
            "ungated": others.len(),
            "changed": pair.shows_what_changed().then(|| changed::view(&pair.what_changed)),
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

/// Those that did not pass come first.
fn linked(runs: &[(PathBuf, Status)]) -> Vec<Value> {
    let mut runs = Vec::from_iter(runs.iter().zip(1..));
    runs.sort_by_key(|((_, status), _)| *status == Status::Passed);
    let link = |((folder, status), number): (&(PathBuf, Status), u32)| {
        json!({
            "number": number,
            "folder": folder.to_string_lossy(),
            "page": links::to_run(folder),
            "status": status_word(*status),
        })
    };
    runs.into_iter().map(link).collect()
}

fn figure(figure: &Figure) -> Value {
    let unit = Unit::named(figure.unit.as_deref());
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
