//! "What changed" in words, which the terminal, Markdown and the page share.

use crate::compare::{
    ChangedFunction, ChangedMetric, Measure, Pair, ProfileDiff, Verdict, WhatChanged,
};
use crate::text::{Unit, number, plural};

pub const TITLE: &str = "What changed";
/// The headings of [`ChangedMetric::cells`].
pub const METRIC_COLUMNS: [&str; 6] = ["metric", "source", "A", "B", "change", "where"];
/// The headings of [`ProfileDiff::rows`].
pub const FUNCTION_COLUMNS: [&str; 5] = ["function", "A", "B", "gain", "called from"];
/// The page and the JSON have the rest.
pub const MOST_LINES: usize = 6;

impl Pair {
    /// Runs without metrics have nothing to say here, unless a regression raises the question.
    pub fn shows_what_changed(&self) -> bool {
        let changed = &self.what_changed;
        let mut verdicts = self.figures.iter().map(|figure| figure.verdict);
        changed.compared + changed.profiles.len() + changed.notes.len() > 0
            || verdicts.any(|verdict| verdict == Some(Verdict::Regressed))
    }
}

impl WhatChanged {
    pub fn summary(&self) -> String {
        let compared = plural(self.compared, "metric");
        match self.metrics.len() {
            _ if self.compared == 0 => {
                "the sides have no metrics in common; add a `scrape` step to see them".into()
            }
            0 => format!("none of {compared} differs beyond the noise"),
            _ => format!(
                "the clearest differences among {compared}, which are not part of the verdict"
            ),
        }
    }

    pub fn first_lines(&self) -> &[ChangedMetric] {
        &self.metrics[..self.metrics.len().min(MOST_LINES)]
    }

    /// How many lines were left out, and what to do about the first one.
    pub fn afterword(&self) -> Vec<String> {
        let more = self.metrics.len() - self.first_lines().len();
        let more = (more > 0).then(|| format!("The page and the JSON have {more} more."));
        let first = self.metrics.first().filter(|first| first.score > 0.0);
        let advice = first.and_then(|first| first.advice).map(str::to_owned);
        advice.into_iter().chain(more).collect()
    }
}

impl ChangedMetric {
    pub fn cells(&self) -> [String; 6] {
        let name = match self.measure {
            Measure::Total | Measure::Last => self.name.clone(),
            Measure::Count => format!("{}, count", self.name),
            Measure::Mean => format!("{}, mean", self.name),
        };
        let [a, b] = [0, 1].map(|side| {
            let is_bound = self.lower_bound && side == usize::from(self.score > 0.0);
            let hedge = if is_bound { "at least " } else { "" };
            format!("{hedge}{}", Unit::named(self.unit).show(self.medians[side]))
        });
        let change = match self.medians[1] / self.medians[0] {
            f64::INFINITY => "only in B".into(),
            0.0 => "only in A".into(),
            factor @ 10.0.. => format!("×{}", number(factor.round())),
            factor @ 2.0.. => format!("×{factor:.1}"),
            factor => format!("{:+.0}%", ((factor - 1.0) * 100.0).max(-99.0)),
        };
        [name, self.source.clone(), a, b, change, self.whereabouts()]
    }

    fn whereabouts(&self) -> String {
        let labels = [("only", &self.only), ("mostly", &self.mostly)];
        let labels = labels.into_iter().filter(|(_, labels)| !labels.is_empty());
        let labels = labels.map(|(word, labels)| {
            let pairs = labels
                .iter()
                .map(|(name, value)| format!("{name}={value:?}"));
            format!("{word} {}", Vec::from_iter(pairs).join(", "))
        });
        let phase = self.phase.iter().map(|phase| format!("in phase {phase}"));
        let function = self.function.iter().map(|name| format!("most in {name}"));
        Vec::from_iter(labels.chain(phase).chain(function)).join("; ")
    }
}

impl ProfileDiff {
    pub fn summary(&self) -> String {
        let [a, b] = self.totals.map(|total| Unit::named(self.unit).show(total));
        let finding = match self.functions.len() {
            0 => "no function gained much",
            _ => "these functions gained most",
        };
        format!(
            "The {} profile of {} has {a} in A and {b} in B; {finding}.",
            self.kind, self.source
        )
    }

    pub fn rows(&self) -> Vec<[String; 5]> {
        let unit = Unit::named(self.unit);
        let row = |function: &ChangedFunction| {
            let [a, b] = function.flat;
            let doubt = match function.beyond_noise {
                true => "",
                false => ", within the noise",
            };
            [
                function.name.clone(),
                unit.show(a),
                unit.show(b),
                format!("+{}{doubt}", unit.show(b - a)),
                function.called_from.clone().unwrap_or_default(),
            ]
        };
        self.functions.iter().map(row).collect()
    }
}
