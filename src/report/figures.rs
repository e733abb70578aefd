//! The figures of phases, with the rounds of a long run folded together.

use indexmap::IndexMap;
use serde_json::Value;

use super::pods::pods;
use crate::results::{Check, Phase, Results, Series, Status};
use crate::stats::{Statistic, statistic};
use crate::text::{Unit, clean};

/// Past this many phases, those that differ only in their numbers are shown as one.
const MOST_UNFOLDED: usize = 16;

/// Whether a run has too many phases to show each.
pub fn is_long(results: &Results) -> bool {
    results.phases.len() > MOST_UNFOLDED
}

pub const ROUNDS_NOTE: &str =
    "A figure of several rounds is their median, and their pods are pooled.";

/// Whether some phase has a milestone or a record more than once.
pub fn has_repeats(results: &Results) -> bool {
    results.phases.iter().any(|phase| {
        !phase.repeated.is_empty() || milestones(&[phase]).len() < phase.milestones.len()
    })
}

/// Phases by title, in order. With `fold`, each number in a title becomes `*`.
pub fn groups(results: &Results, fold: bool) -> IndexMap<String, Vec<&Phase>> {
    let mut groups = IndexMap::<String, Vec<&Phase>>::new();
    // Trials differ by design, so they are shown with their search and never folded.
    for phase in results.phases.iter().filter(|phase| !phase.trial) {
        let mut title = String::new();
        for c in clean(&phase.name).chars() {
            if !(fold && c.is_ascii_digit()) {
                title.push(c);
            } else if !title.ends_with('*') {
                title.push('*');
            }
        }
        groups.entry(title).or_default().push(phase);
    }
    groups
}

/// The values that one figure took.
#[derive(Default)]
pub struct Figure {
    pub values: Vec<Value>,
    pub unit: Unit,
    /// Some value is only a lower bound.
    pub above: bool,
    /// The value is only an upper bound.
    pub below: bool,
    pub approximate: bool,
}

impl Figure {
    /// Durations, where `None` is one that never ended.
    pub fn durations(values: impl Iterator<Item = Option<f64>>) -> Figure {
        let value = |value: Option<f64>| value.map_or("unfinished".into(), Value::from);
        Figure {
            values: values.map(value).collect(),
            unit: Unit::Seconds,
            ..Figure::default()
        }
    }

    /// How long these phases took.
    pub fn lengths(phases: &[&Phase]) -> Figure {
        Figure::durations(phases.iter().map(|phase| Some(phase.seconds)))
    }

    /// Of the values that are numbers.
    pub fn median(&self) -> Option<f64> {
        statistic(&self.numbers(), Statistic::Quantile(0.5))
    }

    fn numbers(&self) -> Vec<f64> {
        self.values.iter().filter_map(Value::as_f64).collect()
    }

    /// The value, or the median of several.
    pub fn typical(&self) -> String {
        self.describe(false)
    }

    /// The value, or the median and range of several.
    pub fn spread(&self) -> String {
        self.describe(true)
    }

    /// As `spread`, and how many values it covers if that is not one for each of so many phases.
    pub fn spread_over(&self, phases: usize) -> String {
        match &self.values[..] {
            [_, .., last] if self.values.len() != phases => {
                let last = last
                    .as_f64()
                    .map_or_else(|| brief(last), |last| self.unit.show(last));
                format!("{}  n={}, last {last}", self.spread(), self.values.len())
            }
            _ => self.spread(),
        }
    }

    fn describe(&self, with_range: bool) -> String {
        let numbers = self.numbers();
        let of = |which| statistic(&numbers, which).map(|value| self.unit.show(value));
        let mut parts = Vec::new();
        if let Some(median) = of(Statistic::Quantile(0.5)) {
            let above = if self.above { "above " } else { "" };
            let about = if self.approximate { "about " } else { "" };
            let below = if self.below { "at most " } else { "" };
            let mut text = format!("{above}{below}{about}{median}");
            if let (Some(min), Some(max)) = (of(Statistic::Min), of(Statistic::Max))
                && with_range
                && min != max
            {
                text += &format!(" ({min} to {max})");
            }
            parts.push(text);
        }
        let mut others = IndexMap::<String, usize>::new();
        for value in self.values.iter().filter(|value| !value.is_number()) {
            *others.entry(brief(value)).or_default() += 1;
        }
        let alone = parts.is_empty() && others.len() == 1;
        parts.extend(others.iter().take(3).map(|(text, times)| match alone {
            true => text.clone(),
            false => format!("{text} ×{times}"),
        }));
        if others.len() > 3 {
            parts.push("…".into());
        }
        parts.join(", ")
    }
}

fn brief(value: &Value) -> String {
    console::truncate_str(&plain(value, "no data"), 80, "…").into()
}

/// Text without its quotes, and anything else as JSON.
pub fn plain(value: &Value, null: &str) -> String {
    match value {
        Value::Null => null.into(),
        Value::String(text) => clean(text),
        other => clean(&other.to_string()),
    }
}

/// The time of each milestone in these phases, by name.
pub fn milestones(phases: &[&Phase]) -> IndexMap<String, Figure> {
    let mut figures = IndexMap::<String, Figure>::new();
    for milestone in phases.iter().flat_map(|phase| &phase.milestones) {
        let figure = figures.entry(clean(&milestone.name)).or_default();
        figure.unit = Unit::Seconds;
        figure.approximate |= milestone.approximate;
        figure.values.push(milestone.seconds.into());
    }
    figures
}

/// Every value of each record of these phases, by name.
pub fn records(results: &Results, phases: &[&Phase]) -> IndexMap<String, Figure> {
    let mut figures = IndexMap::<String, Figure>::new();
    for phase in phases {
        for name in phase.records.keys() {
            let figure = figures.entry(clean(name)).or_default();
            figure.unit = Unit::named(results.series.get(name).and_then(Series::unit));
            for (value, is_lower_bound) in results.rounds(phase, name) {
                figure.above |= is_lower_bound;
                figure.values.push(value.clone());
            }
        }
    }
    figures
}

/// The figures by which runs or rounds are put side by side.
pub fn headline(results: &Results, phases: &[&Phase]) -> IndexMap<String, Figure> {
    let mut figures = IndexMap::new();
    for (name, figure) in milestones(phases) {
        figures.insert(format!("{name} at"), figure);
    }
    for (state, pods) in pods(phases) {
        let [median, _, tail, _] = pods.percentiles;
        for (name, figure) in [median, tail] {
            figures.insert(format!("pods {state} {name}"), figure);
        }
    }
    figures.extend(records(results, phases));
    figures
}

/// For each `check` or `warn` step of these phases, every time that it ran.
pub fn rules<'a>(phases: &[&'a Phase]) -> Vec<Vec<(&'a Phase, &'a Check)>> {
    let mut by_rule = IndexMap::<_, Vec<_>>::new();
    for &phase in phases {
        for check in &phase.checks {
            let rule = (&check.name, &check.expression, check.warn);
            by_rule.entry(rule).or_default().push((phase, check));
        }
    }
    by_rule.into_values().collect()
}

/// In one line, why a run did not pass. Empty if it did.
pub fn why(results: &Results) -> String {
    let mut checks = results.phases.iter().flat_map(|phase| &phase.checks);
    match (&results.error, checks.find(|check| check.fails())) {
        (Some(error), _) => clean(error.lines().next().unwrap_or_default()),
        _ if results.status == Status::Running => "the run was killed, or is still going on".into(),
        (None, Some(check)) => clean(&format!(
            "expected {}, saw {}",
            check.expression,
            check.seen()
        )),
        (None, None) => String::new(),
    }
}

/// The status that stands for all of these runs: `Passed` only if each did.
pub fn worst(runs: &[Results]) -> Status {
    use Status::*;
    let occurs = |status: &Status| runs.iter().any(|run| run.status == *status);
    let worst = [Error, Failed, Interrupted, Running]
        .into_iter()
        .find(occurs);
    worst.unwrap_or(Passed)
}
