//! All that a page shows of one run.

use k8s_openapi::jiff::SignedDuration;
use serde_json::{Value, json};

use super::timeline::{Clock, timeline};
use super::{explorer, growth, links, over_time, phases, search};
use crate::report::figures;
use crate::report::lines::status_word;
use crate::report::summary::{blind_interval, name, tally};
use crate::results::Results;
use crate::text::{clean, seconds};

const TIME_OF_DAY: &str = "%Y-%m-%d %H:%M:%S UTC";
const MOST_FAILURES: usize = 20;
/// A parameter whose value is longer is folded away.
const LONGEST_PARAM: usize = 60;

/// What a list of runs shows of it.
pub fn headline(results: &Results) -> Value {
    json!({
        "name": name(results),
        "status": status_word(results.status),
        "took": seconds(results.seconds),
        "tally": tally(results),
        "id": results.run_id,
        "page": links::to_run(&results.folder),
        "target": results.target,
        "labels": Vec::from_iter(results.labels.iter().map(|(key, value)| format!("{key}={value}"))),
        "started": results.started.0.strftime(TIME_OF_DAY).to_string(),
    })
}

/// What went wrong in it, and its files. A page of many runs has at least this much of each.
pub fn brief(results: &Results) -> Value {
    let clock = Clock::new(results);
    let stuck = results.phases.iter();
    let stuck = stuck.filter(|phase| !phase.stuck.is_empty());
    // The last phases are those that ended the run.
    let stuck = stuck.rev().take(3).map(|phase| (&phase.name, &phase.stuck));
    let until = results
        .started
        .0
        .checked_add(SignedDuration::from_secs(results.seconds as i64));
    json!({
        "headline": headline(results),
        "until": until.ok().map(|until| until.strftime(TIME_OF_DAY).to_string()),
        "error": Vec::from_iter(results.error.iter().flat_map(|error| error.lines())),
        "failures": not_passed(results, false, &clock),
        "stuck": Vec::from_iter(stuck),
        "warned": not_passed(results, true, &clock),
        "warnings": results.warnings,
        "blind": Vec::from_iter(results.blind_intervals.iter().map(blind_interval)),
        "leftovers": results.leftovers,
        "files": links::files(&results.folder),
    })
}

pub fn view(results: &Results) -> Value {
    let clock = Clock::new(results);
    let (mut rows, rest) = phases::shown(results);
    let cards = rows.iter();
    let cards: Vec<_> = cards
        .filter_map(|(title, phases)| phases::card(results, title, phases, &clock))
        .collect();
    let more_phases = rest.len();
    let trials = Vec::from_iter(results.phases.iter().filter(|phase| phase.trial));
    rows.extend([("other phases".into(), rest), ("trials".into(), trials)]);
    rows.retain(|(_, phases)| !phases.is_empty());
    let counts = results.counts.iter();
    let searches = results.searches.iter();
    let (sampled, more_sampled) = over_time::sampled(results, &clock);
    let (params, large_params) = params(results);
    json!({
        "brief": brief(results),
        "lacks": lacks(results),
        "timeline": timeline(results, &clock, &rows),
        "explorer": explorer::explorer(results, &clock, &rows),
        "counts": Vec::from_iter(counts.map(|counts| over_time::counts(counts, &clock))),
        "expressions": over_time::expressions(results, &clock),
        "sampled": sampled,
        "more_sampled": more_sampled,
        "growth": growth::records(results),
        "searches": Vec::from_iter(searches.map(|search| search::view(search, &clock))),
        "phases": cards,
        "more_phases": more_phases,
        "cycles": phases::cycles(results, &clock),
        "params": params,
        "large_params": large_params,
        "versions": Vec::from_iter(&results.versions),
        "costs": crate::report::costs::view(results),
        "namespace": results.namespace,
        "requests": results.requests,
    })
}

/// The parameters that fit a narrow column, and the others line by line.
fn params(results: &Results) -> (Vec<Value>, Vec<Value>) {
    let (mut short, mut large) = (Vec::new(), Vec::new());
    for (name, value) in &results.params {
        let text = match value.as_f64() {
            Some(length) if results.durations_in_params.contains(name) => seconds(length),
            _ => figures::plain(value, "null"),
        };
        if text.chars().count() <= LONGEST_PARAM {
            short.push(json!([name, text]));
            continue;
        }
        let whole = value
            .as_str()
            .map_or_else(|| format!("{value:#}"), str::to_owned);
        large.push(json!({
            "name": name,
            "start": console::truncate_str(&text, LONGEST_PARAM / 2, "…"),
            "lines": Vec::from_iter(whole.lines().map(clean)),
        }));
    }
    (short, large)
}

/// The first `check` or `warn` steps that did not always pass, and how many more there are.
fn not_passed(results: &Results, warn: bool, clock: &Clock) -> Value {
    let mut rules = figures::rules(&Vec::from_iter(&results.phases));
    rules.retain(|times| {
        times
            .iter()
            .any(|(_, check)| !check.passed && check.warn == warn)
    });
    let first = rules.iter().take(MOST_FAILURES);
    json!({
        "first": Vec::from_iter(first.map(|times| phases::rule(times, true, clock))),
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
