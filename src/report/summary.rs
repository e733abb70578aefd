//! The summary of one run.

use console::{Style, style};
use indexmap::IndexMap;

use super::figures::{self, Figure};
use super::text::{
    MOST_LINES, capped, check_lines, clean, indented, number, seconds, table, verdict,
};
use crate::results::{BlindInterval, Load, Phase, Results};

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
    let blind = results.blind_intervals.iter().map(blind_interval);
    sections.extend([
        titled(
            "series",
            capped(table(&repeated_records(results), 2), MOST_FIGURES, 2),
        ),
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
        rows.push(vec![name, format!("at {}", figure.spread())]);
    }
    for (state, pods) in figures::pods(phases) {
        let percentiles = pods
            .percentiles
            .map(|(name, figure)| format!("{name} {}", figure.typical()));
        let mut text = format!("{}  n={}", percentiles.join("  "), pods.count);
        if pods.unfinished > 0 {
            text += &format!(", {} unfinished", pods.unfinished);
        }
        rows.push(vec![format!("pods {state}"), text]);
    }
    for (name, figure) in figures::records(results, phases) {
        rows.push(vec![name, figure.spread()]);
    }
    lines.extend(capped(table(&rows, 2), MOST_FIGURES, 2));
    lines.extend(loads(phases));
    lines.extend(checks(phases));
    lines
}

/// One line a step. Of a step that ran many times, the time when it was latest.
pub fn loads(phases: &[&Phase]) -> Vec<String> {
    let mut by_step = IndexMap::<&str, Vec<&Load>>::new();
    for load in phases.iter().flat_map(|phase| &phase.loads) {
        by_step.entry(&load.step).or_default().push(load);
    }
    let line = |all: &Vec<&Load>| {
        let load = all
            .iter()
            .max_by(|a, b| a.max_lateness.total_cmp(&b.max_lateness))?;
        let mut line = format!(
            "  {}: {} requests in {}",
            clean(&load.step),
            load.requests,
            seconds(load.seconds)
        );
        if let Some(reached) = load.rate_reached {
            line += &format!(", {}/s", number(reached));
        }
        if let Some(asked) = load.rate_asked {
            let (mean, max) = (seconds(load.mean_lateness), seconds(load.max_lateness));
            line += &format!(
                " (asked {}/s), late by {mean} on average and {max} at most",
                number(asked)
            );
        }
        if all.len() > 1 {
            line += &format!(" (worst of {})", all.len());
        }
        Some(line)
    };
    capped(by_step.values().filter_map(line).collect(), MOST_LINES, 2)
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

/// Records taken several times in one phase, of which the phase shows only the last.
pub fn repeated_records(results: &Results) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for (name, series) in &results.series {
        let phases = results.phases.iter();
        if series.values.len()
            > phases
                .clone()
                .filter(|p| p.records.contains_key(name))
                .count()
        {
            let figure = Figure {
                values: series.values.clone(),
                duration: series.duration,
                above: phases
                    .clone()
                    .any(|phase| phase.lower_bounds.contains(name)),
                approximate: false,
            };
            let remark = format!("median and range of {}", series.values.len());
            rows.push(vec![clean(name), figure.spread(), remark]);
        }
    }
    rows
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
            counts.push(super::plural(count, what));
        }
    }
    counts
}
