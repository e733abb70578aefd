//! What each run stored of each source: its windows, its samples, and its cost as a sandbox process.

use std::borrow::Cow;
use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use crate::compare::SIDES;
use crate::results::{CostFigure, Phase, Reduced, Results, Sampled};
use crate::stats::{Statistic, statistic};
use crate::text::plural;

pub const CPU_SECONDS: &str = "process_cpu_seconds_total";
/// The source under which a phase has the processes' CPU and memory. `costs` has them by process.
const PROCESSES: &str = "process";

pub struct Source<'a> {
    pub name: &'a str,
    /// One for each run, A's first.
    pub runs: Vec<Option<Scraped<'a>>>,
    pub in_a: usize,
    /// Of the time that was scraped in a run: each side's median, and the mean of all runs.
    pub median_seconds: [f64; 2],
    pub mean_seconds: f64,
}

#[derive(Default)]
pub struct Scraped<'a> {
    seconds: f64,
    /// Its counts are lower bounds.
    pub is_partial: bool,
    /// By the phase in which they ended, the latest first. They do not overlap.
    pub windows: Vec<(&'a str, Cow<'a, [Reduced]>)>,
}

/// Those that both sides have. One name may come several times, once for each way it was read.
pub fn sources<'a>(sides: &[Vec<&'a Results>; 2], notes: &mut Vec<String>) -> Vec<Source<'a>> {
    let runs = sides.concat();
    let mut found: Vec<(&str, Vec<Option<Scraped>>)> = Vec::new();
    let phases = runs.iter().flat_map(|run| &run.phases);
    let names = IndexSet::<&String>::from_iter(phases.flat_map(|phase| phase.metrics.keys()));
    for name in names {
        found.push((name, in_windows(&runs, name)));
    }
    for read in [sampled, as_processes] {
        let mut by_name = IndexMap::<&str, Vec<Option<Scraped>>>::new();
        for (index, run) in runs.iter().enumerate() {
            for (name, scraped) in read(run) {
                let none = || runs.iter().map(|_| None).collect();
                by_name.entry(name).or_insert_with(none)[index] = Some(scraped);
            }
        }
        found.extend(by_name);
    }
    let (mut sources, mut one_sided) = (Vec::new(), [IndexSet::new(), IndexSet::new()]);
    for (name, runs) in found {
        let seconds = Vec::from_iter(runs.iter().map(|run| Some(run.as_ref()?.seconds)));
        let by_side = by_side(&seconds, sides[0].len());
        match (by_side.each_ref()).map(|seconds| statistic(seconds, Statistic::Quantile(0.5))) {
            [Some(a), Some(b)] => sources.push(Source {
                name,
                runs,
                in_a: sides[0].len(),
                median_seconds: [a, b],
                mean_seconds: statistic(&by_side.concat(), Statistic::Avg).unwrap_or_default(),
            }),
            [None, None] => {}
            [a, _] => _ = one_sided[usize::from(a.is_none())].insert(name),
        }
    }
    for (side, names) in SIDES.iter().zip(one_sided) {
        if !names.is_empty() {
            let names = crate::syntax::quoted_list(names);
            notes.push(format!("only {side} has metrics of {names}"));
        }
    }
    let restarted = sources.iter().filter_map(Source::partial_runs);
    notes.extend(IndexSet::<String>::from_iter(restarted));
    sources
}

fn by_side(values: &[Option<f64>], in_a: usize) -> [Vec<f64>; 2] {
    let (a, b) = values.split_at(in_a);
    [a, b].map(|side| side.iter().flatten().copied().collect())
}

impl Source<'_> {
    /// Parts a value for each run into those that A has and those that B has.
    pub fn by_side(&self, values: &[Option<f64>]) -> [Vec<f64>; 2] {
        by_side(values, self.in_a)
    }

    /// How many runs have it, on the side where fewer do.
    pub fn fewest_runs(&self) -> usize {
        let (a, b) = self.runs.split_at(self.in_a);
        a.iter().flatten().count().min(b.iter().flatten().count())
    }

    fn partial_runs(&self) -> Option<String> {
        let runs = self.runs.iter().flatten();
        let count = runs.filter(|scraped| scraped.is_partial).count();
        (count > 0).then(|| {
            format!(
                "`{}` restarted or was not read in full in {}, so a change in its counts may not show",
                self.name,
                plural(count, "run")
            )
        })
    }
}

/// Only phases that scraped the source in every run that scraped it at all, so that each run's sum is
/// of the same work. A search tries other values in each run.
fn in_windows<'a>(runs: &[&'a Results], source: &str) -> Vec<Option<Scraped<'a>>> {
    let has = |phase: &Phase| {
        let is_own = source != PROCESSES || phase.windows.contains_key(source);
        !phase.trial && is_own && phase.metrics.contains_key(source)
    };
    let mut runs_by_phase = HashMap::<&str, usize>::new();
    for phase in runs.iter().flat_map(|run| &run.phases).filter(|of| has(of)) {
        *runs_by_phase.entry(&phase.name).or_default() += 1;
    }
    let scraping = runs.iter().filter(|run| run.phases.iter().any(has)).count();
    let scraped = |run: &&'a Results| {
        let mut scraped = Scraped::default();
        let mut phases = run.phases.iter().rev();
        while let Some(phase) = phases.find(|of| has(of) && runs_by_phase[&*of.name] == scraping) {
            let moved = Cow::from(&phase.metrics[source][..]);
            scraped.windows.push((&phase.name, moved));
            let window = phase.windows.get(source);
            scraped.seconds += window.map_or(phase.seconds, |window| window.seconds);
            let Some(window) = window else { continue };
            scraped.is_partial |=
                window.unread.is_some() || window.restarts > 0 && window.resets > 0;
            if window.since != phase.name {
                // The window covers the phases back to that one.
                phases.find(|earlier| earlier.name == window.since);
            }
        }
        (!scraped.windows.is_empty()).then_some(scraped)
    };
    runs.iter().map(scraped).collect()
}

fn sampled(run: &Results) -> Vec<(&str, Scraped<'_>)> {
    let mut by_source = IndexMap::<&str, Vec<Reduced>>::new();
    for series in &run.sampled {
        let all = by_source.entry(&series.source).or_default();
        all.push(reduce(series));
    }
    let sources = by_source.into_iter();
    Vec::from_iter(sources.map(|(name, all)| (name, whole_run(run.seconds, all))))
}

/// A counter's gain over the run, or a gauge's last sample.
fn reduce(series: &Sampled) -> Reduced {
    let values = Vec::from_iter(series.points.iter().map(|(_, value)| *value));
    let steps = || values.windows(2).map(|pair| pair[1] - pair[0]);
    let is_counter = series.kind == "counter";
    Reduced {
        name: series.name.as_str().into(),
        labels: series.labels.iter().collect(),
        delta: is_counter.then(|| steps().map(|step| step.max(0.0)).sum()),
        last: values.last().copied().filter(|_| !is_counter),
        reset: is_counter && steps().any(|step| step < 0.0),
        ..Reduced::default()
    }
}

fn as_processes(run: &Results) -> Vec<(&str, Scraped<'_>)> {
    let Some(costs) = &run.costs else {
        return Vec::new();
    };
    let processes = costs.processes.iter();
    // The windows of a scenario's own source hold more than its summary here.
    let processes = processes.filter(|of| of.name != "perfdsl" && of.scraped_seconds.is_none());
    let read = processes.map(|process| {
        let mut series = process.metrics.clone();
        let mut add = |name: &str, delta, last, figure| {
            series.retain(|own| &*own.name != name);
            series.push(Reduced {
                name: name.into(),
                delta,
                last,
                reset: process.lower_bounds.contains(&figure),
                ..Reduced::default()
            });
        };
        if let cpu @ Some(_) = process.cpu_seconds {
            add(CPU_SECONDS, cpu, None, CostFigure::CpuSeconds);
        }
        if let peak @ Some(_) = process.peak_memory_bytes {
            add("peak_memory_bytes", None, peak, CostFigure::PeakMemoryBytes);
        }
        let mut scraped = whole_run(costs.seconds, series);
        scraped.is_partial = process.lower_bounds.contains(&CostFigure::Requests);
        (&*process.name, scraped)
    });
    read.collect()
}

fn whole_run(seconds: f64, series: Vec<Reduced>) -> Scraped<'static> {
    Scraped {
        seconds,
        is_partial: false,
        windows: vec![("", series.into())],
    }
}
