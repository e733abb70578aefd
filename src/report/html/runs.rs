//! Several runs side by side.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::axis::{Axis, Unit, extent, hundredths};
use super::chart::{COLOURS, Chart, STRETCHES, colour};
use super::latency::{self, Curve};
use super::over_time::as_points;
use super::phases::MOST_GROUPS;
use super::{comparison, links, run, scaling};
use crate::report::Overall;
use crate::report::figures::{self, Figure};
use crate::report::lines::status_word;
use crate::report::side_by_side::{kind, labels};
use crate::results::{Phase, Results, Status};

/// How many runs the page holds in full. Those that did not pass come first, then the latest.
const MOST_IN_FULL: usize = 12;
/// How many runs one chart draws. They are the latest.
const MOST_LINES: usize = 100;

/// A run, with its name in tables, and its name and colour in charts.
struct Entry<'a> {
    results: &'a Results,
    label: &'a str,
    page: String,
    kind: String,
    /// `None` if charts leave it out.
    class: Option<String>,
}

pub fn view(runs: &[Results], overall: &Overall) -> Value {
    let labels = labels(runs);
    let mut by_scenario = IndexMap::<&str, Vec<_>>::new();
    for (results, label) in runs.iter().zip(&labels) {
        let entry = by_scenario.entry(&results.scenario).or_default();
        entry.push((results, label.as_str()));
    }
    let mut in_full = Vec::from_iter((0..runs.len()).rev());
    in_full.sort_by_key(|&index| runs[index].status == Status::Passed);
    in_full.truncate(MOST_IN_FULL);
    let mut listed = Vec::from_iter(runs.iter().enumerate());
    listed.sort_by_key(|(_, run)| run.status == Status::Passed);
    let listed = listed.into_iter().map(|(index, results)| {
        let is_full = in_full.contains(&index);
        json!({
            "label": labels[index],
            "scenario": (by_scenario.len() > 1 && results.variant.is_some()).then_some(&results.scenario),
            "headline": run::headline(results),
            "why": figures::why(results),
            "full": is_full.then(|| run::view(results)),
            "brief": (!is_full).then(|| run::brief(results)),
        })
    });
    let name = match by_scenario.len() {
        ..=2 => Vec::from_iter(by_scenario.keys().copied()).join(", "),
        many => format!("{many} scenarios"),
    };
    let scenarios = by_scenario.iter().filter(|(_, runs)| runs.len() > 1);
    json!({
        "name": name,
        "status": overall.status(runs),
        "comparisons": Vec::from_iter(overall.comparisons.iter().map(comparison::view)),
        "sweeps": Vec::from_iter(overall.sweeps.iter().map(scaling::view)),
        "gaps": overall.gaps,
        "passed": runs.iter().filter(|run| run.status == Status::Passed).count(),
        "runs": Vec::from_iter(listed),
        "scenarios": Vec::from_iter(scenarios.map(|(name, runs)| scenario(name, runs))),
    })
}

fn scenario(name: &str, runs: &[(&Results, &str)]) -> Value {
    let mut kinds: IndexSet<_> = runs.iter().rev().map(|run| kind(run.0)).collect();
    let is_one_of_many = kinds.len() == 1 && runs.len() > COLOURS;
    // The latest kinds of run get the colours, in the order in which they first ran.
    kinds.truncate(COLOURS);
    kinds.sort_by_cached_key(|name| runs.iter().position(|run| kind(run.0) == *name));
    let entry = |index: usize| {
        let (results, label) = runs[index];
        let (kind, class) = match kinds.get_full(&kind(results)) {
            _ if is_one_of_many && index + 1 == runs.len() => ("latest run".into(), colour(1)),
            Some((place, kind)) if !is_one_of_many => (kind.clone(), colour(place)),
            _ => ("earlier runs".into(), "faint".into()),
        };
        Entry {
            results,
            label,
            page: links::to_run(&results.folder),
            kind,
            class: (index + MOST_LINES >= runs.len()).then_some(class),
        }
    };
    let entries: Vec<_> = (0..runs.len()).map(entry).collect();
    let fold = runs.iter().any(|run| figures::is_long(run.0));
    let mut groups = IndexMap::<String, Vec<_>>::new();
    for entry in &entries {
        for (title, phases) in figures::groups(entry.results, fold) {
            groups.entry(title).or_default().push((entry, phases));
        }
    }
    let mut phases = groups.iter().filter_map(|(title, runs)| phase(title, runs));
    let shown: Vec<_> = phases.by_ref().take(MOST_GROUPS).collect();
    let counts = ["pods", "nodes"].map(|selection| ready(selection, &entries));
    json!({
        "name": name,
        "note": (fold || runs.iter().any(|run| figures::has_repeats(run.0))).then_some(figures::ROUNDS_NOTE),
        "undrawn": entries.iter().filter(|entry| entry.class.is_none()).count(),
        "counts": Vec::from_iter(counts.into_iter().flatten()),
        "phases": shown,
        "more_phases": phases.count(),
    })
}

/// How many objects were ready over the time of each run.
fn ready(selection: &str, entries: &[Entry]) -> Option<Chart> {
    let lines = entries.iter().filter_map(|entry| {
        let mut counts = entry.results.counts.iter();
        let counts = counts.find(|counts| counts.selection == selection)?;
        let points = as_points(counts.states.get("ready")?);
        Some((entry, entry.class.as_ref()?, points, counts))
    });
    let lines: Vec<_> = lines.collect();
    lines.first()?;
    let longest = extent(lines.iter().map(|line| line.0.results.seconds)).1;
    let values = lines.iter().flat_map(|line| &line.2).map(|point| point.1);
    let mut chart = Chart::new(
        format!("{selection} ready"),
        Axis::between(0.0, longest, Unit::Seconds),
        Axis::from_zero(values, Unit::Count),
    );
    for (entry, class, points, counts) in &lines {
        chart.steps(class, entry.label, points, entry.results.seconds);
        chart.key(class, &entry.kind, String::new());
        if counts.thinned {
            chart.data.grain = longest / STRETCHES;
        }
        if !counts.blind.is_empty() {
            chart.note = "A watch was down for a time, so some changes show late.".into();
        }
    }
    Some(chart)
}

/// Each run's figures, with their shares of the highest for a bar.
fn phase(title: &str, runs: &[(&Entry, Vec<&Phase>)]) -> Option<Value> {
    let rows: Vec<_> = (runs.iter())
        .map(|(entry, phases)| figures::headline(entry.results, phases))
        .collect();
    let mut highest = IndexMap::<&String, f64>::new();
    for (name, figure) in rows.iter().flatten() {
        let highest = highest.entry(name).or_default();
        *highest = highest.max(figure.median().unwrap_or(0.0));
    }
    highest.first()?;
    let cell = |figure: &Figure, highest: f64| {
        let median = figure.median().filter(|median| *median > 0.0);
        let share = median.map(|median| hundredths(100.0 * median / highest));
        json!({"text": figure.typical(), "share": share})
    };
    let rows = runs.iter().zip(&rows).map(|((entry, _), row)| {
        let cells = highest.iter();
        let cells = cells.map(|(name, highest)| row.get(*name).map(|of| cell(of, *highest)));
        json!({
            "label": entry.label,
            "page": entry.page,
            "class": entry.class,
            "status": status_word(entry.results.status),
            "cells": Vec::from_iter(cells),
        })
    });
    let curves = runs.iter().filter_map(|(entry, phases)| {
        let mut curve = Curve::new(phases, "ready", &entry.kind, entry.class.as_ref()?)?;
        curve.hint = entry.label.into();
        Some(curve)
    });
    Some(json!({
        "title": title,
        "columns": Vec::from_iter(highest.keys()),
        "rows": Vec::from_iter(rows),
        "latency": latency::chart("share of pods ready within a time", &Vec::from_iter(curves)),
    }))
}
