//! The slowest objects of some phases, as a table for each selection.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::timeline::Clock;
use crate::results::{Phase, SlowObject};
use crate::text::seconds;

/// Of the objects that reached every state, and as many of those that did not.
const MOST_ROWS: usize = 5;

pub fn tables(phases: &[&Phase], clock: &Clock) -> Vec<Value> {
    let mut by_selection = IndexMap::<&str, Vec<_>>::new();
    for &phase in phases {
        for object in &phase.slowest {
            let rows = by_selection.entry(&object.selection).or_default();
            rows.push((phase, object));
        }
    }
    let table = |(selection, mut all): (&str, Vec<(&Phase, &SlowObject)>)| {
        all.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
        let (done, waiting): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| it.1.not_reached.is_empty());
        let (done, waiting) = (done.iter().take(MOST_ROWS), waiting.iter().take(MOST_ROWS));
        let both = || done.clone().chain(waiting.clone()).map(|it| it.1);
        let states = both().flat_map(|object| object.states.keys());
        let states = states.chain(both().flat_map(|object| &object.not_reached));
        let states: IndexSet<_> = states.collect();
        let namespaces: IndexSet<_> = both().map(|object| &object.namespace).collect();
        let rows = waiting.clone().chain(done.clone()).map(|&(phase, object)| {
            let start = clock.span(phase).0;
            let from = start + object.states.values().next().unwrap_or(&0.0);
            let cells = states.iter().map(|state| passed(object, state, start));
            json!({
                "name": name(object, namespaces.len() > 1),
                "phase": phase.name,
                "span": (from, from + object.seconds),
                "took": took(object),
                "cells": Vec::from_iter(cells),
            })
        });
        json!({
            "selection": selection,
            "rows": Vec::from_iter(rows),
            "states": Vec::from_iter(&states),
        })
    };
    by_selection.into_iter().map(table).collect()
}

/// The same as a row of a table says, for a phase that starts `start` seconds into the run.
pub fn in_words(object: &SlowObject, start: f64) -> String {
    let states = object.states.keys().chain(&object.not_reached);
    let states = states.map(|state| format!("{state} {}", passed(object, state, start)));
    let states = Vec::from_iter(states).join(", ");
    format!("{}, {}: {states}", name(object, false), took(object))
}

fn name(object: &SlowObject, with_namespace: bool) -> String {
    match object.namespace.as_ref().filter(|_| with_namespace) {
        Some(namespace) => format!("{namespace}/{}", object.name),
        None => object.name.clone(),
    }
}

fn took(object: &SlowObject) -> String {
    let word = match (object.not_reached.is_empty(), object.approximate) {
        (false, _) => "above ",
        (true, true) => "about ",
        (true, false) => "",
    };
    format!("{word}{}", seconds(object.seconds))
}

/// The object's first state on the run's clock, and any other as the time after that.
fn passed(object: &SlowObject, state: &String, start: f64) -> String {
    match object.states.get_full(state) {
        Some((0, _, at)) => format!("at {}", seconds(start + at)),
        Some((_, _, at)) => format!("+{}", seconds(at - object.states[0])),
        None if object.not_reached.contains(state) => "not reached".into(),
        None => "–".into(),
    }
}
