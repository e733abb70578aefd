//! How many reactions each `whenever` had, and how late they ran.

use indexmap::IndexMap;

use crate::results::{Phase, Reactions};
use crate::text::{clean, seconds};

/// One line a step, for all the times that it ran.
pub fn lines(phases: &[&Phase]) -> Vec<String> {
    let mut by_step = IndexMap::<_, Vec<&Reactions>>::new();
    for reactions in phases.iter().flat_map(|phase| &phase.reactions) {
        by_step.entry(&reactions.step).or_default().push(reactions);
    }
    by_step.iter().map(|(step, all)| line(step, all)).collect()
}

fn line(step: &str, all: &[&Reactions]) -> String {
    let sum = |of: fn(&Reactions) -> u64| all.iter().map(|one| of(one)).sum::<u64>();
    let worst =
        |of: fn(&Reactions) -> Option<f64>| all.iter().filter_map(|one| of(one)).reduce(f64::max);
    let (finished, cancelled) = (sum(|one| one.finished), sum(|one| one.cancelled));
    let stopped = sum(|one| one.started).saturating_sub(finished + cancelled);
    let mut line = format!("  {}: {finished} finished", clean(step));
    for (count, how) in [
        (cancelled, "cancelled"),
        (stopped, "stopped with the phase"),
    ] {
        if count > 0 {
            line += &format!(", {count} {how}");
        }
    }
    if let Some((p99, max)) = worst(|one| one.p99_lateness).zip(worst(|one| one.max_lateness)) {
        line += &format!(
            ", late by {} at p99 and {} at most",
            seconds(p99),
            seconds(max)
        );
        if all.len() > 1 {
            line += &format!(" (the worst of {} rounds)", all.len());
        }
    }
    line
}
