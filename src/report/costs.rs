//! What each process cost, and whether the machine was the limit, for the terminal and the page.

use std::cmp::Reverse;

use console::style;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::lines::capped;
use crate::results::{
    CostFigure, Costs, MachineLimit, ProcessCost, RequestCount, Results, Shortage, Written,
};
use crate::text::{Unit, clean, number, plural, seconds, table};

const UNKNOWN: &str = "–";
const MOST_PROCESSES: usize = 30;
const MOST_LIMITS: usize = 5;
const MOST_REQUEST_LINES: usize = 6;
const MOST_REQUEST_ROWS: usize = 200;

/// The first is the heading.
type Rows = Vec<Vec<String>>;

/// The sections of a run's summary.
pub fn sections(results: &Results) -> Vec<Vec<String>> {
    let dim = |line: &str| style(line).dim().to_string();
    let headed = |rows: &Rows, most: usize| {
        let mut lines = table(rows, 2);
        lines[0] = dim(&lines[0]);
        capped(lines, most + 1, 2)
    };
    let mut sections = Vec::new();
    if let Some(costs) = shown(results) {
        let title = style("cost").bold();
        let mut lines = vec![format!("{title}  over {}", seconds(costs.seconds))];
        lines.extend(headed(&processes(costs), MOST_PROCESSES));
        let requests = requests(costs);
        if requests.len() > 1 {
            lines.push(String::new());
            lines.extend(headed(&requests, MOST_REQUEST_LINES));
        }
        let notes = notes(results, costs).into_iter();
        lines.extend(notes.map(|note| dim(&format!("  {note}"))));
        sections.push(lines);
    }
    if results.was_machine_limited() {
        let title = style("the machine was the limit").bold().yellow();
        let limits = limits(results).into_iter().map(|line| format!("  {line}"));
        sections.push([title.to_string()].into_iter().chain(limits).collect());
    }
    sections
}

/// What `costs.html` shows.
pub fn view(results: &Results) -> Value {
    let tables = shown(results).map(|costs| {
        let mut requests = requests(costs);
        let more = requests.len().saturating_sub(MOST_REQUEST_ROWS + 1);
        requests.truncate(MOST_REQUEST_ROWS + 1);
        json!({
            "over": seconds(costs.seconds),
            "processes": processes(costs),
            "requests": requests,
            "more_requests": more,
            "notes": notes(results, costs),
        })
    });
    json!({"tables": tables, "limits": limits(results)})
}

/// perfdsl alone is not worth a table.
fn shown(results: &Results) -> Option<&Costs> {
    (results.costs.as_ref()).filter(|costs| costs.processes.len() > 1)
}

fn processes(costs: &Costs) -> Rows {
    let row = |process: &ProcessCost| {
        let cell = |figure, text: Option<String>| match text {
            Some(text) if process.lower_bounds.contains(&figure) => format!("≥ {text}"),
            text => text.unwrap_or(UNKNOWN.into()),
        };
        let count = |count: Option<u64>| cell(CostFigure::Requests, count.map(|n| n.to_string()));
        let (cpu, peak) = (process.cpu_seconds, process.peak_memory_bytes);
        let span = process.scraped_seconds.unwrap_or(costs.seconds);
        let cores = cpu.filter(|_| span > 0.0).map(|cpu| cpu / span);
        let mut cells = vec![
            clean(&process.name),
            cell(CostFigure::CpuSeconds, cpu.map(seconds)),
            cell(CostFigure::CpuSeconds, cores.map(|n| format!("{n:.2}"))),
            cell(
                CostFigure::PeakMemoryBytes,
                peak.map(|bytes| Unit::Bytes.show(bytes)),
            ),
            count(process.requests),
            count(process.writes),
            count(process.conflicts),
        ];
        cells.extend(costs.audited.then(|| per_object(process.written.iter())));
        cells
    };
    let heading = [
        "process",
        "CPU",
        "cores",
        "peak memory",
        "requests",
        "writes",
        "conflicts",
    ];
    let rows = costs.processes.iter().map(row);
    [self::heading(&heading, costs)]
        .into_iter()
        .chain(rows)
        .collect()
}

fn heading(columns: &[&str], costs: &Costs) -> Vec<String> {
    let last = costs.audited.then_some(&"writes per object");
    columns.iter().chain(last).map(|&it| it.into()).collect()
}

fn per_object<'a>(written: impl Iterator<Item = &'a Written>) -> String {
    let add = |(writes, objects), of: &Written| (writes + of.writes, objects + of.objects);
    match written.fold((0, 0), add) {
        (_, 0) => UNKNOWN.into(),
        (writes, objects) => format!("{:.1}", writes as f64 / objects as f64),
    }
}

/// A row for each client and resource, the busiest first.
fn requests(costs: &Costs) -> Rows {
    let each = costs.processes.iter();
    let each = each.map(|it| {
        (
            &*it.name,
            &it.by_request,
            &it.written[..],
            costs.audited && it.scraped_seconds.is_none(),
        )
    });
    let mut rows = Vec::new();
    for (client, counts, written, has_resources) in
        each.chain([("all clients", &costs.served, &[][..], true)])
    {
        let mut by_resource = IndexMap::<&str, Vec<&RequestCount>>::new();
        for count in counts {
            by_resource.entry(&count.resource).or_default().push(count);
        }
        for (resource, counts) in by_resource {
            let total: u64 = counts.iter().map(|of| of.count).sum();
            let conflicts = counts.iter().filter(|of| of.is_conflict());
            let mut cells = vec![
                clean(client),
                match resource {
                    "" if has_resources => "other paths".into(),
                    "" => "any".into(),
                    resource => clean(resource),
                },
                by_verb(&counts),
                conflicts.map(|of| of.count).sum::<u64>().to_string(),
            ];
            let written = written.iter().filter(|of| of.resource == resource);
            cells.extend(costs.audited.then(|| per_object(written)));
            rows.push((total, cells));
        }
    }
    rows.sort_by_key(|(total, _)| Reverse(*total));
    let heading = heading(&["client", "resource", "requests", "conflicts"], costs);
    let rows = rows.into_iter().map(|(_, cells)| cells);
    [heading].into_iter().chain(rows).collect()
}

/// Such as `update status ×40, create ×20`.
fn by_verb(counts: &[&RequestCount]) -> String {
    let mut by_verb = IndexMap::<String, u64>::new();
    for of in counts {
        let verb = clean(&format!("{} {}", of.verb, of.subresource));
        *by_verb.entry(verb).or_default() += of.count;
    }
    by_verb.sort_by(|_, a, _, b| b.cmp(a));
    let each = by_verb
        .iter()
        .map(|(verb, count)| format!("{verb} ×{count}"));
    Vec::from_iter(each).join(", ")
}

/// Where the figures are from, and what is not known.
fn notes(results: &Results, costs: &Costs) -> Vec<String> {
    let mut notes = Vec::from_iter(costs.audit_error.as_deref().map(clean));
    if results.target != "sandbox" {
        notes.push(format!(
            "These figures are from each source's own metrics, and {UNKNOWN} is one that they lack. \
             Requests by resource and writes per object are known only in a sandbox."
        ));
    } else if !costs.audited {
        notes.push(format!(
            "Requests are from each process's own metrics ({UNKNOWN} if it has none). \
             --audit adds each one's resources and writes per object."
        ));
    }
    for process in costs.processes.iter().take(MOST_PROCESSES) {
        let name = clean(&process.name);
        notes.extend(process.scraped_seconds.map(|span| match span {
            0.0 => format!("{name} was not scraped twice, so its CPU and requests are not known."),
            _ => format!(
                "{name} covers the {} from its first scrape to its last.",
                seconds(span)
            ),
        }));
    }
    notes
}

/// The whole run, and then the phases in which a shortage lasted longest.
fn limits(results: &Results) -> Vec<String> {
    let phases = results.phases.iter();
    let limited = phases.filter_map(|phase| Some((phase, phase.machine_limit.as_ref()?)));
    let mut limited = Vec::from_iter(limited);
    limited.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
    let line = |name: &str, limit, length| {
        let how = describe(limit, length, results.target == "sandbox");
        format!("{}: {how}", clean(name))
    };
    // With one limited phase, the run's line would only repeat it.
    let whole = results.machine_limit.iter().filter(|_| limited.len() != 1);
    let whole = whole.map(|limit| line("the whole run", limit, results.seconds));
    let first = limited.iter().take(MOST_LIMITS);
    let first = first.map(|(phase, limit)| line(&phase.name, limit, phase.seconds));
    let more = limited.len().saturating_sub(MOST_LIMITS);
    let more = (more > 0).then(|| format!("… and {}", plural(more, "more phase")));
    whole.chain(first).chain(more).collect()
}

fn describe(limit: &MachineLimit, length: f64, is_sandbox: bool) -> String {
    let during = format!(
        "for {} of {}",
        seconds(limit.seconds.min(length)),
        seconds(length)
    );
    let (cpus, own) = (number(limit.cpus), (limit.own_share * 100.0).round());
    let ours = match is_sandbox {
        true => "the sandbox and perfdsl",
        false => "perfdsl",
    };
    let busiest = match is_sandbox {
        true => format!(" ({} the most)", clean(&limit.busiest)),
        false => String::new(),
    };
    let taker = match limit.own_share {
        ..0.4 => format!("other work used most, and {ours} only {own}%"),
        ..0.75 => format!("{ours} used {own}%{busiest}, and other work the rest"),
        _ => format!("{ours} used {own}%{busiest}"),
    };
    match limit.cause {
        Shortage::Cpu if limit.cpus == 1.0 => format!("the only CPU was busy {during}; {taker}"),
        Shortage::Cpu => format!("all {cpus} CPUs were busy {during}; {taker}"),
        Shortage::Quota => {
            format!("the cgroup's CPU quota of {cpus} was used up {during}; {taker}")
        }
        Shortage::Steal => format!("the hypervisor gave CPU time to other guests {during}"),
        Shortage::Memory => format!("processes stalled for lack of memory {during}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Phase;

    #[test]
    fn a_limit_names_its_phase_and_who_took_the_cpu() {
        let phase = |name: &str, seconds, own_share| Phase {
            name: name.into(),
            seconds: 10.0,
            machine_limit: Some(MachineLimit {
                cause: Shortage::Cpu,
                seconds,
                cpus: 4.0,
                own_share,
                busiest: "etcd".into(),
            }),
            ..Phase::default()
        };
        let results = Results {
            target: "sandbox".into(),
            phases: vec![phase("a", 3.0, 0.9), Phase::default(), phase("b", 8.0, 0.2)],
            ..Results::default()
        };
        let expected = [
            "b: all 4 CPUs were busy for 8s of 10s; other work used most, and the sandbox and perfdsl only 20%",
            "a: all 4 CPUs were busy for 3s of 10s; the sandbox and perfdsl used 90% (etcd the most)",
        ];
        assert_eq!(limits(&results), expected);
        assert!(sections(&Results::default()).is_empty());
    }
}
