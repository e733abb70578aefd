//! What a reader must know besides the figures.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use super::pairing::{Match, counts};
use super::{Difference, Figure, Pair, Rules, SIDES, Verdict};
use crate::results::{Better, Results, Status};
use crate::text::{percent, plural};

fn settings(run: &Results) -> IndexMap<(&'static str, &str), String> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let params = run
        .params
        .iter()
        .map(|(name, value)| (("parameter", &**name), text(value)));
    let versions = run
        .versions
        .iter()
        .map(|(name, version)| (("version", &**name), version.clone()));
    let target = (("cluster", "target"), run.target.clone());
    params.chain(versions).chain([target]).collect()
}

pub fn differences(sides: &[Vec<&Results>; 2]) -> Vec<Difference> {
    let runs = sides.iter().flatten();
    let durations: IndexSet<_> = runs.flat_map(|run| &run.durations_in_params).collect();
    let sides: [Vec<_>; 2] = sides
        .each_ref()
        .map(|runs| runs.iter().map(|run| settings(run)).collect());
    let keys: IndexSet<_> = sides.iter().flatten().flat_map(IndexMap::keys).collect();
    let difference = |key: &(&'static str, &str)| {
        let values: [IndexSet<_>; 2] = sides.each_ref().map(|runs| {
            let values = runs
                .iter()
                .map(|run| run.get(key).map_or("unset", String::as_str));
            values.collect()
        });
        (values[0].union(&values[1]).count() > 1).then(|| Difference {
            kind: key.0,
            name: key.1.to_owned(),
            duration: key.0 == "parameter" && durations.contains(&key.1.to_owned()),
            values: values.map(|values| values.into_iter().map(str::to_owned).collect()),
        })
    };
    keys.into_iter().filter_map(difference).collect()
}

pub fn notes(matched: &Match, figures: &[Figure]) -> Vec<String> {
    let mut notes = Vec::new();
    for (side, runs) in SIDES.iter().zip(&matched.runs) {
        for (folder, run) in runs {
            let fate = match run.status {
                Status::Passed => continue,
                Status::Failed => "failed",
                Status::Error => "ended in an error",
                Status::Interrupted => "was interrupted",
                Status::Running => "was killed or still runs",
            };
            let left_out = if counts(run) { "" } else { ", and is left out" };
            let cause = cause(run)
                .map(|cause| format!(": {cause}"))
                .unwrap_or_default();
            notes.push(format!(
                "{side}'s run `{}` {fate}{left_out}{cause}",
                folder.display()
            ));
        }
    }
    for figure in figures
        .iter()
        .filter(|figure| figure.better != Better::Neither)
    {
        for (side, sample) in SIDES.iter().zip(&figure.samples) {
            let flaws = [
                (sample.never, "was never reached"),
                (sample.missing, "has no data"),
                (sample.approximate, "is approximate"),
                (sample.lower_bounds, "is only a lower bound"),
            ];
            for (runs, flaw) in flaws.into_iter().filter(|(runs, _)| *runs > 0) {
                notes.push(format!(
                    "{} {flaw} in {} of {side}",
                    named(figure),
                    plural(runs, "run")
                ));
            }
        }
    }
    notes
}

fn cause(run: &Results) -> Option<String> {
    let mut checks = run.phases.iter().flat_map(|phase| &phase.checks);
    match &run.error {
        _ if run.status == Status::Interrupted => None,
        Some(error) => error.lines().next().map(str::to_owned),
        None => checks
            .find(|check| check.fails())
            .map(|check| format!("`check {}`", check.expression)),
    }
}

fn named(figure: &Figure) -> String {
    format!("`{}` of `{}`", figure.name, figure.phase)
}

/// The gated figures that pass although their medians are worse by more than the minimum effect.
pub fn noisy(figures: &[Figure], rules: Rules) -> Vec<String> {
    let looks_worse = |figure: &&Figure| {
        let sign = if figure.better == Better::Higher {
            -1.0
        } else {
            1.0
        };
        figure.verdict == Some(Verdict::NotSignificant)
            && figure
                .change
                .is_some_and(|change| change * sign > rules.min_effect)
    };
    let note = |figure| {
        let figure = named(figure);
        format!(
            "{figure} looks worse, but these runs cannot tell that from noise: add runs, or gate fewer and steadier figures"
        )
    };
    figures.iter().filter(looks_worse).map(note).collect()
}

/// What rules out a pass, whatever the figures are.
pub fn doubts(matched: &Match) -> Vec<String> {
    let mut doubts = Vec::new();
    // One timeout in six runs is not significant, and is no pass either.
    let unsound = matched.runs[1]
        .iter()
        .filter(|(_, run)| run.status != Status::Passed)
        .count();
    if unsound > 0 {
        doubts.push(format!(
            "{unsound} of B's {} did not pass",
            plural(matched.runs[1].len(), "run")
        ));
    }
    // Unlike runs widen a side's spread, in which a regression can hide.
    for Difference {
        kind, name, values, ..
    } in differences(&matched.counted())
    {
        for (side, _) in SIDES
            .iter()
            .zip(values)
            .filter(|(_, values)| values.len() > 1)
        {
            doubts.push(format!(
                "{side}'s runs differ among themselves in {kind} `{name}`"
            ));
        }
    }
    doubts
}

/// Why some of the pair's figures have no clear verdict.
pub fn undecided(pair: &Pair, gated: usize, rules: Rules) -> Vec<String> {
    let having = |verdict| {
        pair.figures
            .iter()
            .filter(move |figure| figure.verdict == Some(verdict))
    };
    let sizes =
        having(Verdict::TooFewRuns).map(|figure| figure.samples.each_ref().map(|sample| sample.n));
    let too_few = sizes.min().map(|[a, b]| {
        let runs_needed = rules.runs_needed(gated);
        let gated = plural(gated, "gated figure");
        format!("too few runs, {a} against {b}: with {gated}, each side needs {runs_needed}")
    });
    let uncertain = having(Verdict::Uncertain).map(|figure| {
        let why = match figure.samples.each_ref().map(|sample| sample.n) {
            [0, 0] => "is in no run",
            [0, _] => "is in no run of A",
            [_, 0] => "is in no run of B",
            _ => "lacks an exact value in some runs, which could hide a regression",
        };
        format!("{} {why}", named(figure))
    });
    let worse = having(Verdict::LooksWorse).map(|figure| {
        let figure = named(figure);
        format!("{figure} is worse in many runs of B, though not significantly: add runs")
    });
    let noisy = having(Verdict::TooNoisy).map(|figure| {
        format!(
            "{} varies enough to hide {}, and `--max-hidden` is {}: add runs",
            named(figure),
            match figure.hidden.filter(|hidden| hidden.is_finite()) {
                Some(hidden) => format!("a slowdown of {}", percent(hidden)),
                None => "any slowdown".into(),
            },
            percent(rules.max_hidden)
        )
    });
    let all = too_few.into_iter().chain(uncertain);
    all.chain(worse).chain(noisy).collect()
}
