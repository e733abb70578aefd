//! One metric of one source in every run, summed over its labels and by each of them.

use indexmap::IndexMap;

use super::Measure;
use super::known::{KNOWN, Topic};
use super::sources::Source;
use crate::results::Reduced;
use crate::stats::{Statistic, statistic};
use crate::text::Unit;

/// Stands for the phase among the labels, since no label has an empty name.
pub const PHASE: &str = "";
/// A label with more values, such as an object's name, is only summed over.
const MOST_LABEL_VALUES: usize = 200;
/// The share of a difference that one label's value must hold to be named.
const MOSTLY: f64 = 0.75;

pub struct Family<'a> {
    pub source: &'a Source<'a>,
    pub metric: &'a str,
    pub topic: Option<&'static Topic>,
    pub measures: Vec<Measure>,
    pub whole: Tally,
    /// By the name and the value of a label.
    pub parts: Vec<((&'a str, &'a str), Tally)>,
}

/// One for each run.
pub type Tally = Vec<Amount>;

#[derive(Clone, Copy, Default)]
pub struct Amount {
    sum: f64,
    count: f64,
    series: usize,
    pub was_reset: bool,
}

/// A series, with its run and its phase.
type Row<'a> = (usize, &'a str, &'a Reduced);

/// A metric that several topics select from gives a family for each.
pub fn families<'a>(source: &'a Source<'a>) -> Vec<Family<'a>> {
    let mut by_metric = IndexMap::<&str, Vec<Row>>::new();
    for (run, scraped) in source.runs.iter().enumerate() {
        let windows = scraped.iter().flat_map(|scraped| &scraped.windows);
        for (later_windows, (phase, moved)) in windows.enumerate() {
            // Only a gauge's latest value counts.
            let counts = |series: &&Reduced| later_windows == 0 || series.last.is_none();
            for series in moved.iter().filter(counts) {
                let rows = by_metric.entry(&*series.name).or_default();
                rows.push((run, *phase, series));
            }
        }
    }
    let mut families = Vec::new();
    for (metric, rows) in by_metric {
        let before = families.len();
        for (topic, selector) in KNOWN.selectors().filter(|(_, of)| of.metric == metric) {
            let mut rows = rows.clone();
            // A counter that is served without its type is stored as a gauge, and has no gain.
            let is_gauge = selector.measure == Measure::Last;
            rows.retain(|(.., of)| selector.takes(&of.labels) && of.last.is_some() == is_gauge);
            if !rows.is_empty() {
                let measures = vec![selector.measure];
                families.push(Family::new(source, Some(topic), measures, &rows));
            }
        }
        if families.len() == before && !KNOWN.ignores(metric) {
            let measures = match rows[0].2 {
                Reduced { last: Some(_), .. } => vec![Measure::Last],
                Reduced { count: Some(_), .. } => vec![Measure::Mean, Measure::Count],
                _ => vec![Measure::Total],
            };
            families.push(Family::new(source, None, measures, &rows));
        }
    }
    families
}

impl Amount {
    fn add(&mut self, series: &Reduced) {
        self.sum += (series.delta.or(series.last).or(series.sum)).unwrap_or_default();
        self.count += series.count.unwrap_or_default();
        self.series += 1;
        self.was_reset |= series.reset;
    }
}

impl<'a> Family<'a> {
    fn new(
        source: &'a Source<'a>,
        topic: Option<&'static Topic>,
        measures: Vec<Measure>,
        rows: &[Row<'a>],
    ) -> Family<'a> {
        let empty = || vec![Amount::default(); source.runs.len()];
        let mut whole = empty();
        let mut by_label = IndexMap::<&str, IndexMap<&str, Tally>>::new();
        for &(run, phase, series) in rows {
            whole[run].add(series);
            for (label, value) in series.labels.iter().chain([(PHASE, phase)]) {
                let values = by_label.entry(label).or_default();
                if values.len() <= MOST_LABEL_VALUES {
                    values.entry(value).or_insert_with(empty)[run].add(series);
                }
            }
        }
        // A label such as a port or a version, whose values differ from side to side, tells nothing.
        let is_on_both_sides = |tally: &Tally| {
            let (a, b) = tally.split_at(source.in_a);
            [a, b].map(|side| side.iter().any(|amount| amount.series > 0)) == [true; 2]
        };
        let is_new = !is_on_both_sides(&whole);
        by_label.retain(|_, values| match values.len() {
            1 => false,
            2..=MOST_LABEL_VALUES => is_new || values.values().any(is_on_both_sides),
            _ => false,
        });
        let parts = by_label.into_iter().flat_map(|(label, values)| {
            let values = values.into_iter();
            values.map(move |(value, tally)| ((label, value), tally))
        });
        let first: &'a Reduced = rows[0].2;
        Family {
            source,
            metric: &first.name,
            topic,
            measures,
            whole,
            parts: parts.collect(),
        }
    }

    pub fn is(&self, topic: &str) -> bool {
        self.topic.is_some_and(|own| own.name == topic)
    }

    pub fn unit(&self, measure: Measure) -> Unit {
        match measure {
            Measure::Count => Unit::Number,
            _ => Unit::of_metric(self.metric),
        }
    }

    /// One for each run that has a value. A series that did not move is not stored, so a counter that
    /// a scraped run lacks gained nothing, while such a gauge's value is not known.
    pub fn values(&self, tally: &Tally, measure: Measure) -> Vec<Option<f64>> {
        let most_series = tally.iter().map(|amount| amount.series).max();
        let value = |amount: &Amount| match measure {
            Measure::Total => Some(amount.sum),
            Measure::Count => Some(amount.count),
            Measure::Mean => (amount.count > 0.0).then(|| amount.sum / amount.count),
            Measure::Last => (Some(amount.series) == most_series).then_some(amount.sum),
        };
        let runs = tally.iter().zip(&self.source.runs);
        runs.map(|(amount, scraped)| scraped.as_ref().and(value(amount)))
            .map(|value| value.filter(|value| value.is_finite() && *value >= 0.0))
            .collect()
    }

    /// A difference that is too small to matter. It is added to each value before their ratio is
    /// taken, so that 1 against 3 requests is no threefold rise.
    pub fn floor(&self, tally: &Tally, measure: Measure) -> f64 {
        let floor = floor(self.unit(measure), self.source.mean_seconds);
        let counts = tally.iter().map(|amount| amount.count);
        match measure {
            Measure::Mean => floor / (counts.sum::<f64>() / tally.len() as f64).max(1.0),
            _ => floor,
        }
    }

    /// Up to three labels whose series hold most of the difference, the narrowest first.
    pub fn carriers(&self, measure: Measure) -> Vec<(&'a str, &'a str)> {
        let means = |tally: &Tally, field: fn(&Amount) -> f64| {
            let runs = tally.iter().zip(&self.source.runs);
            let values = runs.map(|(amount, scraped)| scraped.as_ref().map(|_| field(amount)));
            let sides = self.source.by_side(&Vec::from_iter(values));
            sides.map(|values| statistic(&values, Statistic::Avg).unwrap_or_default())
        };
        let gain = |tally: &Tally| {
            let (sums, counts) = (means(tally, |of| of.sum), means(tally, |of| of.count));
            match measure {
                Measure::Count => counts[1] - counts[0],
                // What B's observations add up to, beyond what they would at A's mean.
                Measure::Mean if counts[0] > 0.0 => sums[1] - counts[1] * sums[0] / counts[0],
                _ => sums[1] - sums[0],
            }
        };
        let (whole, size) = (gain(&self.whole), |tally: &Tally| {
            tally.iter().map(|amount| amount.series).sum::<usize>()
        });
        let mut carriers = Vec::from_iter(&self.parts);
        carriers.retain(|(_, tally)| gain(tally) / whole >= MOSTLY);
        carriers.sort_by_key(|(_, tally)| size(tally));
        carriers.iter().take(3).map(|(label, _)| *label).collect()
    }
}

/// The least amount that matters in a run of this length.
pub fn floor(unit: Unit, seconds: f64) -> f64 {
    match unit {
        Unit::Seconds => (seconds / 50.0).max(0.05),
        Unit::Bytes => f64::from(1 << 20),
        _ => 5.0,
    }
}
