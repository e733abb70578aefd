//! "What changed" on the page, with a flame graph of each difference between profiles.

use serde_json::{Value, json};

use crate::compare::{ChangedMetric, ProfileDiff, WhatChanged};
use crate::report::comparison::changed::{FUNCTION_COLUMNS, METRIC_COLUMNS, MOST_LINES};
use crate::text::Unit;

/// The most metrics that are listed, folded ones included.
const MOST_METRICS: usize = 100;
/// These are in the units of the graph's `viewBox`, and agree with `changed.css`.
const WIDTH: f64 = 1040.0;
const ROW: usize = 18;
const CHARACTER: f64 = 6.7;
const NARROWEST: f64 = 6.0;
/// A frame with this share of the graph gets half its colour, so that a stray sample stays pale.
const PALE_SHARE: f64 = 0.02;
const MOST_ROWS: usize = 64;

pub fn view(changed: &WhatChanged) -> Value {
    let metrics = Vec::from_iter(changed.metrics.iter().take(MOST_METRICS).map(metric));
    let (first, more) = metrics.split_at(metrics.len().min(MOST_LINES));
    let profiles = changed.profiles.iter().map(|profile| {
        json!({"summary": profile.summary(), "rows": profile.rows(), "flame": flame(profile)})
    });
    json!({
        "summary": changed.summary(),
        "metric_columns": METRIC_COLUMNS,
        "first": first,
        "more": more,
        "function_columns": FUNCTION_COLUMNS,
        "profiles": Vec::from_iter(profiles),
        "notes": changed.notes,
    })
}

fn metric(metric: &ChangedMetric) -> Value {
    let unit = Unit::named(metric.unit);
    let runs = metric
        .values
        .each_ref()
        .map(|values| Vec::from_iter(values.iter().map(|value| unit.show(*value))).join(", "));
    json!({
        "cells": metric.cells(),
        "runs": runs,
        "metric": (metric.metric != metric.name).then_some(&metric.metric),
        "similar": metric.similar,
        "advice": metric.advice.filter(|_| metric.score > 0.0),
    })
}

/// Callers stand above what they call. Each stack is as wide as it is on the side where it is larger,
/// so that code which only one side ran shows too.
fn flame(profile: &ProfileDiff) -> Option<Value> {
    let (frames, unit) = (&profile.frames, Unit::named(profile.unit));
    let mut totals = Vec::from_iter(frames.iter().map(|frame| frame.flat));
    let mut widths = Vec::from_iter(totals.iter().map(|[a, b]| a.max(*b)));
    let mut callees = vec![Vec::new(); frames.len()];
    for (index, frame) in frames.iter().enumerate().skip(1).rev() {
        totals[frame.caller] = [0, 1].map(|side| totals[frame.caller][side] + totals[index][side]);
        widths[frame.caller] += widths[index];
        callees[frame.caller].push(index);
    }
    if widths[0] == 0.0 {
        return None;
    }
    let scale = WIDTH / widths[0];
    let (mut boxes, mut rows, mut pending) = (Vec::new(), 0, vec![(0, 0.0, 0)]);
    while let Some((index, x, row)) = pending.pop() {
        let (name, [a, b], width) = (&frames[index].name, totals[index], widths[index] * scale);
        if width < NARROWEST || row == MOST_ROWS {
            continue;
        }
        rows = rows.max(row + 1);
        let tenths = |value: f64| (value * 10.0).round() / 10.0;
        boxes.push(json!({
            "x": tenths(x),
            "y": row * ROW,
            "width": tenths(width - 1.0),
            "class": if b > a { "gained" } else { "lost" },
            "strength": tenths(0.7 * (b - a).abs() / (widths[index] + PALE_SHARE * widths[0])),
            "label": label(name, ((width - 6.0) / CHARACTER) as usize),
            "hint": format!("{name}: {} in A, {} in B", unit.show(a), unit.show(b)),
        }));
        callees[index].sort_by_key(|callee| &frames[*callee].name);
        let mut left = x;
        for &callee in &callees[index] {
            pending.push((callee, left, row + 1));
            left += widths[callee] * scale;
        }
    }
    Some(json!({"width": WIDTH, "height": rows * ROW, "row": ROW, "boxes": boxes}))
}

/// As much of a function's name as fits, from its end, where Go's names differ.
fn label(name: &str, room: usize) -> String {
    let without_path = name.rsplit('/').next().unwrap_or(name);
    let length = without_path.chars().count();
    match room {
        _ if name.chars().count() <= room => name.to_owned(),
        _ if length <= room => without_path.to_owned(),
        ..4 => String::new(),
        _ => format!(
            "…{}",
            String::from_iter(without_path.chars().skip(length + 1 - room))
        ),
    }
}
