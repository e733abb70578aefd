//! The figures of each phase, and of its rounds side by side.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::axis::{Axis, Unit};
use super::chart::{Chart, STRETCHES};
use super::latency::{self, Curve};
use super::over_time::state_class;
use super::timeline::{Clock, Row, went_wrong};
use super::{growth, slowest};
use crate::report::figures::{self, Figure};
use crate::report::summary::loads;
use crate::report::{groups, pods};
use crate::results::{Check, Phase, Results};

/// Past this many groups, only those that went wrong and the last are shown on their own.
pub const MOST_GROUPS: usize = 40;
const MOST_FIGURES: usize = 12;
/// More rounds than this are a line without dots, and are left out of the table unless they went wrong.
const MOST_ROUNDS: usize = 100;

pub type Groups<'a> = Vec<Row<'a>>;

/// The groups to show, and the phases of all others.
pub fn shown(results: &Results) -> (Groups<'_>, Vec<&Phase>) {
    let groups = figures::groups(results, figures::is_long(results));
    let (last, mut shown, mut rest) = (groups.len(), Groups::new(), Vec::new());
    for (index, (title, phases)) in groups.into_iter().enumerate() {
        let wrong = phases.iter().any(|phase| went_wrong(phase));
        if index < MOST_GROUPS || index + 1 == last || wrong && shown.len() < 2 * MOST_GROUPS {
            shown.push(match phases[..] {
                [only] => (only.name.clone(), phases),
                _ => (title, phases),
            });
        } else {
            rest.extend(phases);
        }
    }
    (shown, rest)
}

/// `None` for phases that have nothing but a length, which the timeline shows.
pub fn card(results: &Results, title: &str, phases: &[&Phase], clock: &Clock) -> Option<Value> {
    let milestones = figures::milestones(phases).into_iter();
    let (records, tables) = groups::records(results, phases);
    let figures: Vec<_> = milestones
        .map(|(name, figure)| (format!("{name} at"), figure))
        .chain(records)
        .map(|(name, figure)| (name, figure.spread_over(phases.len())))
        .collect();
    let (mut pods, mut curves) = (Vec::new(), Vec::new());
    for (state, of) in pods::pods(phases) {
        curves.extend(Curve::new(phases, &state, &state, state_class(&state)));
        pods.push(json!({
            "state": state,
            "count": of.count,
            "unfinished": of.unfinished,
            "percentiles": of.percentiles.map(|(name, figure)| (name, figure.typical())),
        }));
    }
    let rules: Vec<_> = (figures::rules(phases).iter())
        .map(|times| rule(times, phases.len() > 1, clock))
        .collect();
    let (loads, slowest) = (loads(phases), slowest::tables(phases, clock));
    if figures.is_empty()
        && tables.is_empty()
        && pods.is_empty()
        && rules.is_empty()
        && loads.is_empty()
        && slowest.is_empty()
    {
        return None;
    }
    Some(json!({
        "title": title,
        "rounds": phases.len(),
        "took": Figure::lengths(phases).spread(),
        "cut_short": phases.iter().any(|phase| phase.cut_short),
        "under_way": phases.iter().any(|phase| phase.under_way),
        "span": (phases.len() == 1).then(|| clock.span(phases[0])),
        "slowest": slowest,
        "figures": figures,
        "tables": tables,
        "pods": pods,
        "latency": latency::chart("share of pods within a time", &curves),
        "loads": loads,
        "rules": rules,
    }))
}

/// The first time that a rule failed, or else the last time that it ran.
pub fn rule(times: &[(&Phase, &Check)], name_phase: bool, clock: &Clock) -> Value {
    let failed: Vec<_> = times.iter().filter(|(_, check)| !check.passed).collect();
    let (phase, check) = failed
        .first()
        .map_or(times[times.len() - 1], |first| **first);
    let remark = match (times.len(), failed.len()) {
        (1, _) if !name_phase => String::new(),
        (1, _) => format!("in {}", phase.name),
        (times, 0) => format!("last of {times}, all passed"),
        (times, failed) => format!("first in {}; {failed} of {times} failed", phase.name),
    };
    json!({
        "check": check,
        "mark": check.mark(),
        "seen": check.seen(),
        "remark": remark,
        "span": clock.span(phase),
    })
}

/// Each figure of the phases whose names differ only in numbers, round by round.
pub fn cycles(results: &Results, clock: &Clock) -> Vec<Value> {
    let groups = figures::groups(results, true);
    let repeated = groups.iter().filter(|(_, phases)| phases.len() > 1);
    repeated
        .filter_map(|(title, phases)| cycle(results, title, phases, clock))
        .take(MOST_GROUPS)
        .collect()
}

fn cycle(results: &Results, title: &str, phases: &[&Phase], clock: &Clock) -> Option<Value> {
    let rounds: Vec<_> = (phases.iter())
        .map(|phase| figures::headline(results, &[phase]))
        .collect();
    let whole = figures::headline(results, phases);
    let charts = whole.iter().filter(|(_, figure)| figure.median().is_some());
    let charts: Vec<_> = charts
        .filter(|(name, _)| !growth::is_asked(results, name))
        .take(MOST_FIGURES)
        .map(|(name, figure)| by_round(name, figure, phases, &rounds))
        .collect();
    let listed = phases.iter().zip(&rounds).enumerate();
    let rows = listed
        .filter(|(index, (phase, _))| *index < MOST_ROUNDS || went_wrong(phase))
        .take(2 * MOST_ROUNDS)
        .map(|(_, (phase, round))| {
            let cells = whole
                .keys()
                .map(|name| round.get(name).map(Figure::typical));
            json!({
                "label": phase.name,
                "span": clock.span(phase),
                "wrong": went_wrong(phase),
                "cells": Vec::from_iter(cells),
            })
        });
    (!whole.is_empty()).then(|| {
        json!({
            "title": title,
            "rounds": phases.len(),
            "charts": charts,
            "columns": Vec::from_iter(whole.keys()),
            "rows": Vec::from_iter(rows),
        })
    })
}

fn by_round(
    name: &str,
    whole: &Figure,
    phases: &[&Phase],
    rounds: &[IndexMap<String, Figure>],
) -> Chart {
    let known = rounds.iter().enumerate().filter_map(|(index, round)| {
        let figure = round.get(name)?;
        Some((
            phases[index],
            figure,
            (index as f64 + 1.0, figure.median()?),
        ))
    });
    let known: Vec<_> = known.collect();
    let points: Vec<_> = known.iter().map(|round| round.2).collect();
    let x = Axis::between(0.5, rounds.len() as f64 + 0.5, Unit::Count);
    let y = Axis::from_zero(points.iter().map(|point| point.1), whole.unit);
    let mut chart = Chart::new(name, x, y);
    let unbroken = points.chunk_by(|a, b| a.0 + 1.0 == b.0);
    chart.line("c0", "", &Vec::from_iter(unbroken.map(<[_]>::to_vec)));
    chart.data.counts = "round";
    let mut room_from = 0.0;
    for (phase, figure, point) in known {
        let is_exact = !figure.above && !figure.approximate;
        if !is_exact {
            let word = if figure.above { "above" } else { "about" };
            chart.data.qualified.push((point.0, word));
        }
        if is_exact && rounds.len() > MOST_ROUNDS || point.0 < room_from {
            continue;
        }
        room_from = point.0 + rounds.len() as f64 / STRETCHES;
        let class = if is_exact { "c0" } else { "c0 inexact" };
        chart.dot(
            class,
            format!("{}: {}", phase.name, figure.typical()),
            point,
        );
    }
    chart.note = whole.spread();
    if whole.values.len() < points.len() {
        chart.note += " over all rounds";
    }
    chart
}
