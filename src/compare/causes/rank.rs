//! From all metrics to the few that changed, with causes before their symptoms.

use indexmap::IndexMap;

use super::family::{Family, PHASE, Tally};
use super::known::{Remainder, Role};
use super::screen::standing_out;
use super::{ChangedMetric, Measure};
use crate::stats::{Statistic, statistic};
use crate::text::Unit;

/// Fewer runs a side can be dealt out in only ten ways, too few to tell a change from the best that chance gives.
pub const RUNS_FOR_ALL_METRICS: usize = 4;
/// The least scores of a metric with a topic and of one without. There are far more of the latter.
pub const LEAST_SCORE: f64 = 4.0;
const LEAST_UNKNOWN_SCORE: f64 = 6.0;
/// How many times the lower side's median the higher one must be.
const LEAST_RATIO: f64 = 1.25;
/// Other topics account for a change in time if they cover this share of it.
const ACCOUNTED: f64 = 0.2;

/// One way to look at a family.
struct Candidate<'a> {
    family: &'a Family<'a>,
    measure: Measure,
    /// The label that it is limited to.
    only: Option<(&'a str, &'a str)>,
    tally: &'a Tally,
    values: Vec<Option<f64>>,
    floor: f64,
}

struct Line<'a> {
    family: &'a Family<'a>,
    role: Role,
    changed: ChangedMetric,
}

/// `is_b_faster` says whether to look first for what fell.
pub fn rank(families: &[Family], is_b_faster: bool) -> Vec<ChangedMetric> {
    let (known, unknown): (Vec<_>, Vec<_>) = families.iter().partition(|of| of.topic.is_some());
    let mut lines = screened(&known, LEAST_SCORE);
    let inferred = Vec::from_iter(lines.iter().filter_map(|line| remainder(line, families)));
    lines.extend(inferred);
    // One slow run moves the symptoms too, and so few runs cannot tell that from a change.
    if lines.iter().all(|line| line.role != Role::Cause) {
        lines.retain(|line| line.family.source.fewest_runs() >= RUNS_FOR_ALL_METRICS);
    }
    lines.extend(screened(&unknown, LEAST_UNKNOWN_SCORE));
    let tier = |line: &Line| {
        // The build may simply have added or dropped such a metric.
        let is_one_sided = line.role == Role::Unknown && line.changed.medians.contains(&0.0);
        (line.rose() == is_b_faster, line.role, is_one_sided)
    };
    lines.sort_by(|a, b| {
        let by_score = b.changed.score.abs().total_cmp(&a.changed.score.abs());
        tier(a).cmp(&tier(b)).then(by_score)
    });
    let mut distinct: Vec<Line> = Vec::new();
    for line in lines {
        match distinct.iter_mut().find(|earlier| line.repeats(earlier)) {
            Some(earlier) => {
                let name = |of: &ChangedMetric| format!("{}.{}", of.source, of.metric);
                let (own, similar) = (name(&earlier.changed), name(&line.changed));
                if similar != own && !earlier.changed.similar.contains(&similar) {
                    earlier.changed.similar.push(similar);
                }
            }
            None => distinct.push(line),
        }
    }
    distinct.into_iter().map(|line| line.changed).collect()
}

/// A line for each family that changed: of all its series if they did, or else of its clearest part.
fn screened<'a>(families: &[&'a Family<'a>], least_score: f64) -> Vec<Line<'a>> {
    let candidates = Vec::from_iter(families.iter().flat_map(|family| candidates(family)));
    let logarithms = Vec::from_iter(candidates.iter().map(Candidate::logarithms));
    let in_a = families.first().map_or(0, |family| family.source.in_a);
    let scores = standing_out(&logarithms, in_a, least_score);
    let scored = candidates.iter().zip(scores);
    let lines = Vec::from_iter(scored.filter_map(|(candidate, score)| candidate.line(score?)));
    let clarity = |line: &Line| (line.changed.only.is_empty(), line.changed.score.abs());
    let mut best: Vec<Line> = Vec::new();
    for line in lines {
        match best.last_mut() {
            Some(last) if std::ptr::eq(last.family, line.family) => {
                if clarity(&line) > clarity(last) {
                    *last = line;
                }
            }
            _ => best.push(line),
        }
    }
    best
}

fn candidates<'a>(family: &'a Family<'a>) -> Vec<Candidate<'a>> {
    let parts = family.parts.iter().filter(|((name, _), _)| *name != PHASE);
    let parts = parts.map(|(label, tally)| (Some(*label), tally));
    let mut candidates = Vec::new();
    for (only, tally) in [(None, &family.whole)].into_iter().chain(parts) {
        let needed = match (family.topic, only) {
            (Some(_), None) => 1,
            _ => RUNS_FOR_ALL_METRICS,
        };
        for &measure in &family.measures {
            let candidate = Candidate::new(family, measure, only, tally);
            // Neither test may look at which side a run is on, or other deals would not be fair.
            let values = || candidate.values.iter().flatten().copied();
            let lowest = values().fold(f64::INFINITY, f64::min) + candidate.floor;
            let varies = values().any(|value| value + candidate.floor >= LEAST_RATIO * lowest);
            if varies && values().count() >= 2 * needed && family.source.fewest_runs() >= needed {
                candidates.push(candidate);
            }
        }
    }
    candidates
}

fn medians(sides: &[Vec<f64>; 2]) -> Option<[f64; 2]> {
    let [a, b] = sides;
    let median = |values: &[f64]| statistic(values, Statistic::Quantile(0.5));
    Some([median(a)?, median(b)?])
}

impl<'a> Candidate<'a> {
    fn new(
        family: &'a Family<'a>,
        measure: Measure,
        only: Option<(&'a str, &'a str)>,
        tally: &'a Tally,
    ) -> Candidate<'a> {
        Candidate {
            family,
            measure,
            only,
            tally,
            values: family.values(tally, measure),
            floor: family.floor(tally, measure),
        }
    }

    fn total(family: &'a Family<'a>) -> Candidate<'a> {
        Candidate::new(family, Measure::Total, None, &family.whole)
    }

    fn logarithms(&self) -> Vec<Option<f64>> {
        let logarithm = |value: &Option<f64>| value.map(|value| (value + self.floor).ln());
        self.values.iter().map(logarithm).collect()
    }

    fn sides(&self) -> [Vec<f64>; 2] {
        self.family.source.by_side(&self.values)
    }

    /// What the higher side would have gained beyond the lower one just by running longer.
    fn gain_by_time(&self, low: f64, higher: usize) -> f64 {
        let seconds = self.family.source.median_seconds;
        let longer_by = seconds[higher] - seconds[1 - higher];
        if self.measure == Measure::Mean || longer_by <= 0.0 {
            return 0.0;
        }
        let idle = self.family.topic.and_then(|topic| topic.idle);
        let rate = (low + self.floor) / seconds[1 - higher];
        rate.min(idle.unwrap_or(f64::INFINITY)) * longer_by
    }

    /// Whether a counter of this side was reset or not read in full.
    fn is_lower_bound(&self, side: usize) -> bool {
        let source = self.family.source;
        let runs = self.tally.iter().zip(&source.runs).enumerate();
        let mut runs = runs.filter(|(run, _)| usize::from(*run >= source.in_a) == side);
        self.measure != Measure::Mean
            && runs.any(|(_, (amount, scraped))| {
                amount.was_reset || scraped.as_ref().is_some_and(|of| of.is_partial)
            })
    }

    /// `None` if the difference is small, or if the runs' lengths or a reset could have made it.
    fn line(&self, score: f64) -> Option<Line<'a>> {
        let (family, values, higher) = (self.family, self.sides(), usize::from(score > 0.0));
        let medians = medians(&values)?;
        let (high, low) = (medians[higher], medians[1 - higher]);
        let expected = low + self.floor + self.gain_by_time(low, higher);
        if high + self.floor < LEAST_RATIO * expected || self.is_lower_bound(1 - higher) {
            return None;
        }
        let carriers = match self.only {
            None => family.carriers(self.measure),
            Some(_) => Vec::new(),
        };
        let (phases, mostly): (Vec<_>, Vec<_>) = carriers.into_iter().partition(|of| of.0 == PHASE);
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let name = family.topic.map_or(family.metric, |topic| &topic.name);
        Some(Line {
            family,
            role: family.topic.map_or(Role::Unknown, |topic| topic.role),
            changed: ChangedMetric {
                name: name.to_owned(),
                source: family.source.name.to_owned(),
                metric: family.metric.to_owned(),
                measure: self.measure,
                unit: family.unit(self.measure).name(),
                medians,
                values,
                lower_bound: self.is_lower_bound(higher),
                score,
                only: IndexMap::from_iter(self.only.map(owned)),
                mostly: mostly.into_iter().map(owned).collect(),
                phase: phases.first().map(|(_, phase)| (*phase).to_owned()),
                function: None,
                similar: Vec::new(),
                advice: family.topic.and_then(|topic| topic.advice.as_deref()),
            },
        })
    }
}

/// The cause to infer from a time that changed, if nothing that was measured accounts for it.
fn remainder<'a>(line: &Line<'a>, families: &'a [Family<'a>]) -> Option<Line<'a>> {
    let rule: &'static Remainder = line.family.topic?.remainder.as_ref()?;
    let is_own = |family: &Family| family.source.name == line.family.source.name;
    let has = |topic: &str| families.iter().any(|of| is_own(of) && of.is(topic));
    if line.family.metric != rule.metric || has(&rule.unless_measured) || !has(&rule.needs) {
        return None;
    }
    let higher = usize::from(line.rose());
    let range = |total: &Candidate| {
        let medians = medians(&total.sides())?;
        Some((medians[1 - higher], medians[higher]))
    };
    let time = Candidate::total(line.family);
    let (low, high) = range(&time)?;
    // Another time accounts for its own gain. Any amount may also have scaled the time with it.
    let accounted_by = |family: &'a Family<'a>| {
        let total = Candidate::total(family);
        let (from, to) = range(&total)?;
        let gain = to - from - total.gain_by_time(from, higher);
        let scaled = low * gain / (from + total.floor);
        Some(match family.unit(Measure::Total) {
            Unit::Seconds => scaled.max(gain),
            _ => scaled,
        })
    };
    let is_among = |family: &Family, topics: &[String]| topics.iter().any(|of| family.is(of));
    let others = families.iter();
    let others =
        others.filter(|of| is_own(of) && is_among(of, &rule.own) || is_among(of, &rule.anywhere));
    let accounted = others.filter_map(accounted_by).fold(0.0, f64::max);
    if high - low < time.floor || accounted >= ACCOUNTED * (high - low) {
        return None;
    }
    let changed = ChangedMetric {
        name: rule.name.clone(),
        measure: Measure::Total,
        medians: medians(&time.sides())?,
        values: time.sides(),
        lower_bound: time.is_lower_bound(higher),
        only: IndexMap::new(),
        advice: Some(&rule.advice),
        ..line.changed.clone()
    };
    (!time.is_lower_bound(1 - higher)).then_some(Line {
        family: line.family,
        role: Role::Cause,
        changed,
    })
}

impl Line<'_> {
    fn rose(&self) -> bool {
        self.changed.score > 0.0
    }

    /// Whether it adds nothing to an earlier line. Without a topic, that is judged by its name's first
    /// two words, as in `apiserver_watch`, or by its having changed by the same factor.
    fn repeats(&self, earlier: &Line) -> bool {
        let (own, other) = (&self.changed, &earlier.changed);
        let subsystem = |of: &ChangedMetric| String::from_iter(of.metric.split('_').take(2));
        let factor = |of: &ChangedMetric| (of.medians[1] / of.medians[0]).ln();
        let is_in_step = (factor(own) / factor(other) - 1.0).abs() < 0.1;
        let is_alike = match self.role {
            Role::Unknown => {
                own.source == other.source && (subsystem(own) == subsystem(other) || is_in_step)
            }
            _ => own.name == other.name,
        };
        is_alike && self.rose() == earlier.rose()
    }
}
