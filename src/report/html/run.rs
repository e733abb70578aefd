//! All that a page shows of one run.

use serde_json::{Value, json};

use super::timeline::{Clock, timeline};
use super::{over_time, phases, search};
use crate::report::figures::{self, plain};
use crate::report::lines::status_word;
use crate::report::summary::{blind_interval, name, tally};
use crate::results::Results;
use crate::text::seconds;

const MOST_FAILURES: usize = 20;

/// What a list of runs shows of it.
pub fn headline(results: &Results) -> Value {
    json!({
        "name": name(results),
        "status": status_word(results.status),
        "took": seconds(results.seconds),
        "tally": tally(results),
        "id": results.run_id,
        "target": results.target,
        "started": results.started.0.strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
    })
}

pub fn view(results: &Results) -> Value {
    let clock = Clock::new(results);
    let (mut groups, rest) = phases::shown(results);
    let cards = groups.iter();
    let cards: Vec<_> = cards
        .filter_map(|(title, phases)| phases::card(results, title, phases))
        .collect();
    let more_phases = rest.len();
    if more_phases > 0 {
        groups.push(("other phases".into(), rest));
    }
    let counts = results.counts.iter();
    let (sampled, more_sampled) = over_time::sampled(results, &clock);
    let params = results.params.iter();
    let stuck = results
        .phases
        .iter()
        .filter(|phase| !phase.stuck.is_empty());
    // The last phases are those that ended the run.
    let stuck = stuck.rev().take(3).map(|phase| (&phase.name, &phase.stuck));
    json!({
        "headline": headline(results),
        "error": Vec::from_iter(results.error.iter().flat_map(|error| error.lines())),
        "failures": not_passed(results, false),
        "stuck": Vec::from_iter(stuck),
        "warned": not_passed(results, true),
        "warnings": results.warnings,
        "blind": Vec::from_iter(results.blind_intervals.iter().map(blind_interval)),
        "leftovers": results.leftovers,
        "lacks": lacks(results),
        "timeline": timeline(results, &clock, &groups),
        "counts": Vec::from_iter(counts.map(|counts| over_time::counts(counts, &clock))),
        "expressions": over_time::expressions(results, &clock),
        "sampled": sampled,
        "more_sampled": more_sampled,
        "searches": Vec::from_iter(results.searches.iter().map(search::view)),
        "phases": cards,
        "more_phases": more_phases,
        "cycles": phases::cycles(results),
        "params": Vec::from_iter(params.map(|(name, value)| (name, plain(value, "null")))),
        "versions": Vec::from_iter(&results.versions),
        "namespace": results.namespace,
        "requests": results.requests,
    })
}

/// The first `check` or `warn` steps that did not always pass, and how many more there are.
fn not_passed(results: &Results, warn: bool) -> Value {
    let mut rules = figures::rules(&Vec::from_iter(&results.phases));
    rules.retain(|times| {
        times
            .iter()
            .any(|(_, check)| !check.passed && check.warn == warn)
    });
    let first = rules.iter().take(MOST_FAILURES);
    json!({
        "first": Vec::from_iter(first.map(|times| phases::rule(times, true))),
        "more": rules.len().saturating_sub(MOST_FAILURES),
    })
}

/// What a report usually has, and these results cannot give.
fn lacks(results: &Results) -> Vec<String> {
    let mut lacks = Vec::new();
    let counted = |name: &&str| results.counts.iter().any(|of| of.selection == *name);
    let uncounted: Vec<_> = ["pods", "nodes"]
        .into_iter()
        .filter(|name| !counted(name))
        .collect();
    if !uncounted.is_empty() && !results.phases.is_empty() {
        lacks.push(format!(
            "These results have no counts of {} over time: the run could not watch them, or an earlier perfdsl stored it.",
            uncounted.join(" or ")
        ));
    }
    let mut latencies = results
        .phases
        .iter()
        .flat_map(|phase| phase.pod_latency.values());
    if latencies
        .any(|latency| latency.count > latency.unfinished && latency.distribution.is_empty())
    {
        lacks.push("These results have percentiles of pod latency, but no distribution: an earlier perfdsl stored them.".into());
    }
    lacks
}
