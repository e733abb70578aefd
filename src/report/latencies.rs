//! The latencies of a step's requests, as lines under that step.

use indexmap::IndexMap;

use super::lines::{MOST_LINES, capped};
use crate::results::{Phase, Reduced};
use crate::text::{clean, seconds, table};

type Column = (&'static str, fn(&Reduced) -> Option<f64>);

const COLUMNS: [Column; 4] = [
    ("p50", |series| series.p50),
    ("p90", |series| series.p90),
    ("p99", |series| series.p99),
    ("max", |series| series.max),
];

/// For each source that steps other than `load` filled, its name and its lines.
pub fn of_writes(phases: &[&Phase]) -> Vec<String> {
    let mut by_source = IndexMap::<_, Vec<&Reduced>>::new();
    for (name, series) in phases.iter().flat_map(|phase| &phase.latencies) {
        by_source.entry(name).or_default().extend(series);
    }
    let lines = |(name, all): (&String, Vec<_>)| {
        [
            vec![format!("  {}:", clean(name))],
            latencies(all.into_iter()),
        ]
        .concat()
        .join("\n")
    };
    by_source.into_iter().map(lines).collect()
}

/// One line for each kind of request and status, which may come up in several rounds.
pub fn latencies<'a>(all: impl Iterator<Item = &'a Reduced>) -> Vec<String> {
    let mut by_series = IndexMap::<_, Vec<&Reduced>>::new();
    for series in all {
        by_series
            .entry((&series.name, &series.labels))
            .or_default()
            .push(series);
    }
    let mut rows: Vec<_> = by_series.values().map(|all| row(all)).collect();
    rows.sort_by(|a, b| a[0].cmp(&b[0]));
    capped(table(&rows, 4), 2 * MOST_LINES, 4)
}

fn row(all: &[&Reduced]) -> Vec<String> {
    let label = |name| all[0].labels.get(name).unwrap_or_default();
    let request = match label("request") {
        "" => format!("{} {}", label("verb"), label("resource")),
        name => name.to_owned(),
    };
    let what = match &*all[0].name {
        "list_seconds" => "all pages",
        "watch_delay_seconds" => "event delay",
        _ => label("code"),
    };
    let count: f64 = all.iter().filter_map(|series| series.count).sum();
    let mut row = vec![clean(&request), what.to_owned(), format!("n={count}")];
    for (name, of) in COLUMNS {
        let highest = all.iter().filter_map(|series| of(series)).reduce(f64::max);
        let is_bound = all
            .iter()
            .any(|series| series.lower_bounds.iter().any(|bound| bound == name));
        let value = highest.map_or("-".into(), seconds);
        row.push(format!("{name} {}{value}", if is_bound { ">" } else { "" }));
    }
    row.extend((all.len() > 1).then(|| format!("each the highest of {} rounds", all.len())));
    row
}
