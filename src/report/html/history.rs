//! A history: each gated figure against the runs, with its levels and steps.

use std::path::Path;

use serde_json::{Value, json};

use super::axis::{Axis, Unit};
use super::chart::{Band, Chart};
use super::links;
use crate::compare::Outcome;
use crate::compare::flat::Quality;
use crate::compare::history::{Benchmark, Followed, History};
use crate::report::lines::status_word;
use crate::results::Status;

pub fn view(history: &History) -> Value {
    json!({
        "status": history.outcome.word(),
        "sentence": history.sentence(),
        "source": history.source,
        "doubts": history.doubts,
        "benchmarks": Vec::from_iter(history.benchmarks.iter().map(benchmark)),
    })
}

fn benchmark(benchmark: &Benchmark) -> Value {
    let pages = benchmark.runs.iter();
    let pages = Vec::from_iter(pages.map(|run| links::to_run(Path::new(&run.folder))));
    let runs = benchmark.runs.iter().enumerate().map(|(index, run)| {
        json!({
            "number": index + 1,
            "id": run.run_id,
            "when": run.when(),
            "labels": run.labelled(),
            "status": status_word(run.status),
            "page": pages[index],
        })
    });
    let runs: Vec<_> = runs.collect();
    let mut figures = Vec::from_iter(&benchmark.figures);
    figures.sort_by_key(|of| {
        (
            of.outcome != Outcome::Regressed,
            of.outcome == Outcome::Passed,
        )
    });
    let figures = figures.into_iter().map(|figure| {
        let steps = figure.steps.iter().map(|step| {
            json!({
                "worse": step.worse,
                "text": figure.describe(step),
                "sides": [("before", &runs[step.before]), ("after", &runs[step.after])],
                "remarks": benchmark.remarks(step),
            })
        });
        json!({
            "status": figure.outcome.word(),
            "sentence": figure.sentence(),
            "chart": chart(benchmark, figure, &pages),
            "steps": Vec::from_iter(steps),
        })
    });
    json!({
        "title": benchmark.title,
        "span": benchmark.span(),
        "figures": Vec::from_iter(figures),
        "runs": runs,
    })
}

fn chart(benchmark: &Benchmark, figure: &Followed, pages: &[String]) -> Option<Chart> {
    let values = figure.values.iter().map(|at| at.value);
    let finite = values.filter(|value| value.is_finite());
    finite.clone().next()?;
    let number = |run: usize| (run + 1) as f64;
    let x = Axis::between(0.5, benchmark.runs.len() as f64 + 0.5, Unit::Count);
    let y = Axis::around(finite, Unit::named(figure.unit.as_deref()));
    // A run that never got there is drawn at the chart's edge.
    let (low, high) = (y.start(), y.end());
    let mut chart = Chart::new(format!("{}, run by run", figure.name), x.clone(), y);
    chart.bands.extend(figure.steps.iter().map(|step| Band {
        class: if step.worse { "wrong" } else { "even" },
        at: x.stretch(number(step.between.0), number(step.between.1)),
        label: String::new(),
        hint: figure.describe(step),
    }));
    for level in &figure.levels {
        let ends = [number(level.first) - 0.5, number(level.last) + 0.5];
        let hint = format!("median {}", figure.show(level.median));
        chart.line("c1", &hint, &[ends.map(|x| (x, level.median)).into()]);
    }
    chart.key("c1", "median of a level", String::new());
    for at in &figure.values {
        let run = &benchmark.runs[at.run];
        let (class, hedge) = match at.quality {
            Quality::LowerBound => ("c0 inexact", "at least "),
            Quality::Approximate => ("c0 inexact", "at most "),
            _ if run.status != Status::Passed || at.value.is_infinite() => ("failed-trial", ""),
            _ => ("c0", ""),
        };
        if class != "c0" {
            chart.note = "A red dot is a run that failed, and a hollow one is not exact.".into();
        }
        let value = figure.show(at.value);
        let hint = format!("{hedge}{value}, {}, {}", run.when(), run.name());
        let point = (number(at.run), at.value.clamp(low, high));
        chart.linked_dot(class, hint, point, pages[at.run].clone());
    }
    Some(chart)
}
