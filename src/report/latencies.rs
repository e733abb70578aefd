//! The latencies of a step's requests, as lines under that step.

use indexmap::IndexMap;

use super::lines::{MOST_LINES, capped};
use crate::results::{Load, Reduced};
use crate::stats::{Statistic, statistic};
use crate::text::{clean, seconds, table};

type Column = (&'static str, fn(&Reduced) -> Option<f64>);

const COLUMNS: [Column; 4] = [
    ("p50", |series| series.p50),
    ("p90", |series| series.p90),
    ("p99", |series| series.p99),
    ("max", |series| series.max),
];

/// One line for each kind of request and status. `rounds` are the times that the step ran.
pub fn latencies(rounds: &[&Load]) -> Vec<String> {
    let mut by_series = IndexMap::<_, Vec<&Reduced>>::new();
    for series in rounds.iter().flat_map(|load| &load.latencies) {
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
        let values: Vec<_> = all.iter().filter_map(|series| of(series)).collect();
        let over_rounds = if name == "max" {
            Statistic::Max
        } else {
            Statistic::Quantile(0.5)
        };
        let is_bound = all
            .iter()
            .any(|series| series.lower_bounds.iter().any(|bound| bound == name));
        let value = statistic(&values, over_rounds).map_or("-".into(), seconds);
        row.push(format!("{name} {}{value}", if is_bound { ">" } else { "" }));
    }
    row.extend((all.len() > 1).then(|| format!("quantiles are medians of {} rounds", all.len())));
    row
}
