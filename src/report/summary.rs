//! The summary of one run.

use console::{Style, style};
use indexmap::IndexMap;

use super::figures::{self, Figure};
use super::latencies::{latencies, of_writes};
use super::lines::{MOST_LINES, capped, check_lines, indented, verdict};
use super::pods::pods;
use super::search;
use crate::results::{BlindInterval, Load, Phase, Results};
use crate::text::{clean, number, plural, seconds, table};

const MOST_GROUPS: usize = 30;
const MOST_FIGURES: usize = 60;
const MOST_FAILURES: usize = 3;

/// A run for people to read, styled if stdout is a terminal.
pub fn summary(results: &Results) -> String {
    let mut sections = vec![heading(results)];
    let groups = figures::groups(results, figures::is_long(results));
    let mut hidden = 0;
    for (index, (title, phases)) in groups.iter().enumerate() {
        let failed = phases
            .iter()
            .flat_map(|phase| &phase.checks)
            .any(|check| !check.passed);
        if index < MOST_GROUPS || index + 1 == groups.len() || failed {
            sections.push(group(results, title, phases));
        } else {
            hidden += phases.len();
        }
    }
    if hidden > 0 {
        sections.push(vec![format!("… {hidden} more phases in results.json")]);
    }
    for one in &results.searches {
        let title = format!("search: {}", search::answer(one));
        sections.push(titled(&title, table(&search::rows(one), 2)));
    }
    sections.extend(super::costs::sections(results));
    let blind = results.blind_intervals.iter().map(blind_interval);
    sections.extend([
        titled("warnings", list(&results.warnings)),
        titled("blind intervals", list(&blind.collect::<Vec<_>>())),
        titled("left behind", list(&results.leftovers)),
        ending(results),
    ]);
    sections.retain(|lines| !lines.is_empty());
    let sections: Vec<_> = sections
        .iter()
        .map(|lines| lines.join("\n") + "\n")
        .collect();
    sections.join("\n")
}

pub fn name(results: &Results) -> String {
    match &results.variant {
        Some(variant) => clean(&format!("{} / {variant}", results.scenario)),
        None => clean(&results.scenario),
    }
}

fn heading(results: &Results) -> Vec<String> {
    let place = clean(&format!("run {} on {}", results.run_id, results.target));
    vec![format!(
        "{}  {}",
        style(name(results)).bold(),
        style(place).dim()
    )]
}

fn group(results: &Results, title: &str, phases: &[&Phase]) -> Vec<String> {
    let took = Figure::lengths(phases).spread();
    let mut lines = vec![match phases {
        [only] => format!("{}  {took}", style(clean(&only.name)).bold()),
        _ => format!(
            "{}  {took}  median and range of {} phases",
            style(title).bold(),
            phases.len()
        ),
    }];
    let mut rows = Vec::new();
    for (name, figure) in figures::milestones(phases) {
        rows.push(vec![
            name,
            format!("at {}", figure.spread_over(phases.len())),
        ]);
    }
    for (state, pods) in pods(phases) {
        let percentiles = pods
            .percentiles
            .map(|(name, figure)| format!("{name} {}", figure.typical()));
        let mut text = format!("{}  n={}", percentiles.join("  "), pods.count);
        if pods.unfinished > 0 {
            text += &format!(", {} unfinished", pods.unfinished);
        }
        if phases.len() > 1 {
            text += ", pooled";
        }
        rows.push(vec![format!("pods {state}"), text]);
    }
    let (records, tables) = super::groups::records(results, phases);
    for (name, figure) in records {
        rows.push(vec![name, figure.spread_over(phases.len())]);
    }
    lines.extend(capped(table(&rows, 2), MOST_FIGURES, 2));
    for rows in tables {
        let mut rows = table(&rows, 2);
        rows[0] = style(&rows[0]).dim().to_string();
        lines.extend(capped(rows, MOST_FIGURES, 2));
    }
    lines.extend(loads(phases));
    lines.extend(checks(phases));
    lines
}

/// One line a step and rate, with the sums of all the times that it ran.
pub fn loads(phases: &[&Phase]) -> Vec<String> {
    let mut by_step = IndexMap::<_, Vec<&Load>>::new();
    for load in phases.iter().flat_map(|phase| &phase.loads) {
        let key = (&load.step, load.rate_asked.map(number));
        by_step.entry(key).or_default().push(load);
    }
    let line = |((step, asked), all): ((&String, Option<String>), Vec<&Load>)| {
        let sum = |of: fn(&Load) -> f64| all.iter().map(|load| of(load)).sum::<f64>();
        let requests = sum(|load| load.requests as f64);
        let took = seconds(sum(|load| load.seconds));
        let mut line = format!("  {}: {requests} requests in {took}", clean(step));
        let rated = || {
            all.iter()
                .filter_map(|load| Some((load.requests as f64, load.rate_reached?)))
        };
        let slowest = rated().map(|(_, rate)| rate).reduce(f64::min);
        if slowest.is_some() {
            let sent: f64 = rated().map(|(requests, _)| requests).sum();
            let time: f64 = rated().map(|(requests, rate)| requests / rate).sum();
            line += &format!(", {}/s", number(sent / time));
        }
        if let Some(asked) = asked {
            let mean = seconds(sum(|load| load.mean_lateness * load.requests as f64) / requests);
            let max = seconds(all.iter().map(|load| load.max_lateness).fold(0.0, f64::max));
            line += &format!(" (asked {asked}/s), late by {mean} on average and {max} at most");
        }
        if all.len() > 1 {
            let slowest = slowest.map(|rate| format!(", the slowest at {}/s", number(rate)));
            line += &format!(" ({} rounds{})", all.len(), slowest.unwrap_or_default());
        }
        let rows = latencies(all.iter().flat_map(|load| &load.latencies));
        [vec![line], rows].concat().join("\n")
    };
    let lines = by_step.into_iter().map(line).chain(of_writes(phases));
    let steps = capped(
        lines.chain(super::reactions::lines(phases)).collect(),
        MOST_LINES,
        2,
    );
    steps
        .iter()
        .flat_map(|step| step.lines())
        .map(str::to_owned)
        .collect()
}

/// One line a rule that always passed, and the first failures of each other rule.
fn checks(phases: &[&Phase]) -> Vec<String> {
    let (mut lines, mut passes, mut hidden) = (Vec::new(), 0, 0);
    for all in figures::rules(phases) {
        let times = all.len();
        let failed: Vec<_> = all.iter().filter(|(_, check)| !check.passed).collect();
        if failed.is_empty() {
            passes += 1;
            if passes > MOST_FIGURES {
                hidden += times;
                continue;
            }
            let remark = if times > 1 {
                format!("(last of {times}, all passed)")
            } else {
                String::new()
            };
            lines.extend(check_lines(all[times - 1].1, &remark, &Style::new()));
        }
        for (phase, check) in failed.iter().take(MOST_FAILURES) {
            let remark = match (times, phases.len()) {
                (1, 1) => String::new(),
                _ => format!("(in {}; {} of {times} failed)", phase.name, failed.len()),
            };
            lines.extend(check_lines(check, &remark, &Style::new()));
        }
    }
    if hidden > 0 {
        lines.push(format!("  … {hidden} more passed"));
    }
    lines
}

pub fn blind_interval(blind: &BlindInterval) -> String {
    let lost = if blind.events_lost {
        ", events lost"
    } else {
        ""
    };
    let (started, length) = (
        blind.started.0.strftime("%H:%M:%SZ"),
        seconds(blind.seconds),
    );
    format!(
        "{}: {length} from {started}{lost}: {}",
        blind.selection, blind.cause
    )
}

fn list(items: &[String]) -> Vec<String> {
    let mut counted = IndexMap::<&str, usize>::new();
    for item in items {
        *counted.entry(item).or_default() += 1;
    }
    let entry = |(item, times): (&str, usize)| {
        let text = indented(item, 2).collect::<Vec<_>>().join("\n  ");
        if times > 1 {
            format!("{text} (×{times})")
        } else {
            text
        }
    };
    capped(counted.into_iter().map(entry).collect(), MOST_LINES, 2)
}

fn titled(title: &str, mut lines: Vec<String>) -> Vec<String> {
    if !lines.is_empty() {
        lines.insert(0, style(title).bold().to_string());
    }
    lines
}

/// The verdict comes last, where the eye lands after a long run.
fn ending(results: &Results) -> Vec<String> {
    let mut lines = Vec::new();
    let requests = &results.requests;
    if requests.total > 0 {
        let counts = |counts: &IndexMap<String, u64>| {
            let each = counts
                .iter()
                .map(|(key, count)| format!("{} ×{count}", clean(key)));
            each.collect::<Vec<_>>().join(", ")
        };
        lines.push(format!(
            "{}  {}, {} retried",
            style("requests").bold(),
            requests.total,
            requests.retries
        ));
        lines.push(format!("  by verb    {}", counts(&requests.by_verb)));
        lines.push(format!("  by status  {}\n", counts(&requests.by_status)));
    }
    let mut line = format!(
        "{}  {} in {}",
        verdict(results.status),
        name(results),
        seconds(results.seconds)
    );
    line.extend(tally(results).iter().map(|count| format!(", {count}")));
    lines.push(line);
    lines.extend(results.error.iter().flat_map(|error| indented(error, 2)));
    lines
}

/// How many checks passed, and how many warnings and the like there are.
pub fn tally(results: &Results) -> Vec<String> {
    let mut counts = Vec::new();
    let checks = || results.phases.iter().flat_map(|phase| &phase.checks);
    let total = checks().filter(|check| !check.warn).count();
    if total > 0 {
        let passed = checks().filter(|check| !check.warn && check.passed).count();
        counts.push(format!("{passed} of {total} checks passed"));
    }
    let warned = checks().filter(|check| check.warn && !check.passed).count();
    for (count, what) in [
        (warned + results.warnings.len(), "warning"),
        (results.blind_intervals.len(), "blind interval"),
        (results.leftovers.len(), "leftover"),
    ] {
        if count > 0 {
            counts.push(plural(count, what));
        }
    }
    counts
}
