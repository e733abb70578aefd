//! A search's trials, and latency against the value that each tried.

use serde_json::{Value, json};

use super::axis::{Axis, Unit};
use super::chart::Chart;
use super::timeline::Clock;
use crate::report::search::{amount, answer, figures, finding, rows};
use crate::results::{Finding, Search};
use crate::text::seconds;

pub fn view(search: &Search, clock: &Clock) -> Value {
    let charts = figures(search)
        .into_iter()
        .filter_map(|figure| chart(search, figure));
    let spans = search.trials.iter().map(|trial| clock.span_of_trial(trial));
    json!({
        "answer": answer(search),
        "rows": rows(search),
        "spans": Vec::from_iter(spans),
        "charts": Vec::from_iter(charts),
    })
}

fn chart(search: &Search, figure: &str) -> Option<Chart> {
    let timed = search.trials.iter();
    let timed =
        timed.filter_map(|trial| Some((trial, (trial.value, (*trial.durations.get(figure)?)?))));
    let mut timed: Vec<_> = timed.collect();
    timed.first()?;
    timed.sort_by(|a, b| a.0.value.total_cmp(&b.0.value));
    let x = Axis::from_zero(
        timed.iter().map(|(_, point)| point.0),
        Unit::of(search.duration),
    );
    let y = Axis::latencies(timed.iter().map(|(_, point)| point.1));
    let mut chart = Chart::new(format!("{figure} against {}", search.variable), x, y);
    let sent = timed
        .iter()
        .filter(|(trial, _)| trial.finding != Finding::NotSent);
    chart.line("c0", figure, &[sent.map(|(_, point)| *point).collect()]);
    for (trial, point) in timed {
        let class = match trial.finding {
            Finding::Passed => "c0",
            Finding::Failed => "failed-trial",
            Finding::NotSent => "c0 inexact",
        };
        let (value, latency) = (amount(point.0, search.duration), seconds(point.1));
        chart.dot(
            class,
            format!("{value}: {latency}, {}", finding(trial)),
            point,
        );
    }
    chart.note = "a red dot failed, and a hollow one was not sent at its rate".into();
    Some(chart)
}
