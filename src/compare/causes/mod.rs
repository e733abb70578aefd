//! "What changed": the metrics and the functions that differ most between the sides.
//! `docs/guides/slower.md` gives the method.

mod family;
mod known;
mod model;
mod pprof;
mod profiles;
mod rank;
mod screen;
#[cfg(test)]
mod simulations;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

pub use model::*;

use super::SIDES;
use super::pairing::{Match, counts};
use crate::results::Results;
use crate::stats::{Statistic, statistic};
use crate::text::plural;

/// B counts as faster if its runs take no more than this share of A's time.
const FASTER: f64 = 0.9;

pub fn what_changed(matched: &Match) -> WhatChanged {
    let (runs, mut notes) = (matched.counted(), Vec::new());
    if runs.iter().any(Vec::is_empty) {
        return WhatChanged::default();
    }
    let sources = sources::sources(&runs, &mut notes);
    let families = Vec::from_iter(sources.iter().flat_map(family::families));
    let [a, b] = runs.each_ref().map(|runs| median_seconds(runs));
    let mut metrics = rank::rank(&families, b < FASTER * a);
    if !families.is_empty() && runs.iter().any(|of| of.len() < rank::RUNS_FOR_ALL_METRICS) {
        notes.push(format!(
            "with fewer than {} runs a side little is known of the noise, so only large changes in well-known metrics show",
            rank::RUNS_FOR_ALL_METRICS
        ));
    }
    for (side, runs) in SIDES.iter().zip(&runs) {
        let limited = runs.iter().filter(|run| run.was_machine_limited()).count();
        if limited > 0 {
            notes.push(format!(
                "the machine was the limit in {limited} of {side}'s {}, which lengthens every wait",
                plural(runs.len(), "run")
            ));
        }
    }
    let with_folders = (matched.runs.each_ref())
        .map(|runs| Vec::from_iter(runs.iter().copied().filter(|(_, run)| counts(run))));
    let profiles = profiles::differences(&with_folders, &mut notes);
    for metric in &mut metrics {
        metric.function = hot_function(metric, &profiles);
        // The advice is to take a profile.
        metric.advice = metric.advice.filter(|_| metric.function.is_none());
    }
    let compared = HashSet::<_>::from_iter(families.iter().map(|of| (of.source.name, of.metric)));
    WhatChanged {
        compared: compared.len(),
        metrics,
        profiles,
        notes,
    }
}

/// Of the phases alone, since waiting for a CPU profile lengthens a run.
fn median_seconds(runs: &[&Results]) -> f64 {
    let seconds = |run: &&Results| run.phases.iter().map(|phase| phase.seconds).sum::<f64>();
    let seconds = Vec::from_iter(runs.iter().map(seconds));
    statistic(&seconds, Statistic::Quantile(0.5)).unwrap_or_default()
}

/// For a rise in CPU time, the function that gained most in a profile of the same process.
fn hot_function(metric: &ChangedMetric, profiles: &[ProfileDiff]) -> Option<String> {
    // A scenario may call the sandbox's `kube-controller-manager` `controller_manager`.
    let process = |source: &str| source.trim_start_matches("kube-").replace('_', "-");
    let is_of_it = |profile: &&ProfileDiff| {
        profile.kind == profiles::CPU && process(&profile.source) == process(&metric.source)
    };
    let function = profiles.iter().find(is_of_it)?.functions.first()?;
    let rose = metric.metric == sources::CPU_SECONDS && metric.score > 0.0;
    (rose && function.beyond_noise).then(|| function.name.clone())
}
