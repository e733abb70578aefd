//! A search's answer and trials, in words.

use crate::results::{Finding, Search, Trial};
use crate::text::{Unit, clean, seconds};

pub fn amount(value: f64, duration: bool) -> String {
    Unit::of(duration).show(value)
}

pub fn answer(search: &Search) -> String {
    let name = clean(search.record.as_ref().unwrap_or(&search.variable));
    let highest = search
        .trials
        .iter()
        .map(|trial| trial.value)
        .fold(0.0, f64::max);
    match search
        .answer
        .map(|answer| (answer, amount(answer, search.duration)))
    {
        _ if !search.finished => format!("{name}: the run ended before the search did"),
        None => format!("{name}: no trial passed"),
        Some((_, text)) if !search.lower_bound => format!("{name} = {text}"),
        Some((answer, text)) if answer == highest => {
            format!("{name} is at least {text}, where the search ends")
        }
        Some((_, text)) => format!("{name} is at least {text}; perfdsl could not send more"),
    }
}

pub fn finding(trial: &Trial) -> &'static str {
    match trial.finding {
        Finding::Passed => "passed",
        Finding::Failed => "failed",
        Finding::NotSent => "not sent",
    }
}

/// The first line of why it did not pass.
pub fn reason(trial: &Trial) -> String {
    let why = clean(
        trial
            .why
            .iter()
            .flat_map(|why| why.lines())
            .next()
            .unwrap_or_default(),
    );
    match trial.finding {
        Finding::NotSent => format!("{why}; this says nothing about the cluster"),
        Finding::Passed | Finding::Failed => why,
    }
}

/// The latencies that any trial has.
pub fn figures(search: &Search) -> Vec<&str> {
    let names = search
        .trials
        .iter()
        .flat_map(|trial| trial.durations.keys());
    let names: indexmap::IndexSet<_> = names.map(String::as_str).collect();
    names.into_iter().collect()
}

/// A heading, and a row for each trial.
pub fn rows(search: &Search) -> Vec<Vec<String>> {
    let figures = figures(search);
    let heading = ["trial", &search.variable, "outcome"]
        .into_iter()
        .chain(figures.iter().copied());
    let row = |(trial, place): (&Trial, u32)| {
        let start = [
            place.to_string(),
            amount(trial.value, search.duration),
            finding(trial).into(),
        ];
        let latency = |name: &&str| {
            trial
                .durations
                .get(*name)
                .copied()
                .flatten()
                .map_or("-".into(), seconds)
        };
        let cells = start.into_iter().chain(figures.iter().map(latency));
        cells.chain([reason(trial)]).collect()
    };
    let heading = heading.chain([""]).map(clean).collect();
    [heading]
        .into_iter()
        .chain(search.trials.iter().zip(1..).map(row))
        .collect()
}
