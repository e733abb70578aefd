//! Scales, and the round values that label them.

use serde::Serialize;

pub use crate::text::Unit;
use crate::text::{number, seconds};

#[rustfmt::skip]
const TIME_STEPS: [f64; 15] = [
    10., 15., 30., 60., 120., 300., 600., 900., 1800., 3600., 7200., 10800., 21600., 43200., 86400.,
];
#[rustfmt::skip]
const LATENCIES: [f64; 17] = [
    0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1., 3., 10., 30., 60., 180., 600., 1800., 3600., 10800., 36000.,
];
const MOST_TICKS: usize = 7;

impl Unit {
    fn label(self, value: f64) -> String {
        match self {
            Unit::Number | Unit::Count if value.abs() >= 1e4 => {
                scaled(value, 1000.0, ["", "k", "M", "G", "T"])
            }
            Unit::Seconds => {
                let text = seconds(value);
                text.trim_end_matches("00s").trim_end_matches("00m").into()
            }
            // The legend has room for the word.
            Unit::Cores => number(value),
            _ => self.show(value),
        }
    }

    /// The least round step that is at least `least`.
    fn step(self, least: f64) -> f64 {
        let round = |least: f64| {
            let power = 10f64.powf(least.log10().floor());
            let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
            steps.find(|step| *step >= least).unwrap_or(10.0 * power)
        };
        match self {
            Unit::Count => round(least.max(1.0)),
            Unit::Bytes | Unit::BytesPerSecond => least.log2().ceil().exp2(),
            Unit::Seconds if least > 5.0 => (TIME_STEPS.into_iter().find(|step| *step >= least))
                .unwrap_or_else(|| round(least / 86400.0) * 86400.0),
            _ => round(least),
        }
    }
}

fn scaled(value: f64, base: f64, prefixes: [&str; 5]) -> String {
    let power = (1..5).rfind(|&power| value.abs() >= base.powi(power));
    let power = power.unwrap_or(0);
    number(value / base.powi(power)) + prefixes[power as usize]
}

#[derive(Clone, Copy, Serialize)]
pub struct Scale {
    range: (f64, f64),
    logarithmic: bool,
    unit: Unit,
}

#[derive(Clone, Serialize)]
pub struct Axis {
    #[serde(skip)]
    pub(super) scale: Scale,
    /// The place and the text of each label.
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Takes in zero and all of `values`, and ends on round ones.
    pub fn from_zero(values: impl IntoIterator<Item = f64>, unit: Unit) -> Axis {
        let (low, high) = extent(values.into_iter().chain([0.0]));
        Axis::with_round_ends(low, if high > low { high } else { 1.0 }, unit)
    }

    /// Takes in all of `values` but not always zero, so that a small change of a large value shows.
    pub fn around(values: impl IntoIterator<Item = f64>, unit: Unit) -> Axis {
        let (low, high) = extent(values);
        // In a narrower range the labels would all be the same.
        let least = low.abs().max(high.abs()) * if unit == Unit::Seconds { 0.08 } else { 0.01 };
        if low > high || least == 0.0 {
            return Axis::from_zero([], unit);
        }
        let margin = (least - (high - low)).max(0.0) / 2.0;
        Axis::with_round_ends(low - margin, high + margin, unit)
    }

    fn with_round_ends(low: f64, high: f64, unit: Unit) -> Axis {
        let step = unit.step((high - low) / 4.0);
        let range = ((low / step).floor() * step, (high / step).ceil() * step);
        Axis::linear(range, step, unit)
    }

    /// Runs exactly from `low` to `high`.
    pub fn between(low: f64, high: f64, unit: Unit) -> Axis {
        let high = if high > low { high } else { low + 1.0 };
        Axis::linear((low, high), unit.step((high - low) / 6.0), unit)
    }

    fn linear(range: (f64, f64), step: f64, unit: Unit) -> Axis {
        let first = (range.0 / step - 1e-6).ceil();
        let ticks = (0..MOST_TICKS).map(|index| (first + index as f64) * step);
        let ticks = ticks.filter(|tick| *tick <= range.1 + step * 1e-6);
        Axis::new(range, false, ticks, unit)
    }

    /// A logarithmic axis that takes in these durations.
    pub fn latencies(values: impl IntoIterator<Item = f64>) -> Axis {
        let (low, high) = extent(values);
        let first = LATENCIES[..LATENCIES.len() - 1]
            .iter()
            .rposition(|tick| *tick <= low);
        let ticks = &LATENCIES[first.unwrap_or(0)..];
        let last = ticks[1..].iter().position(|tick| *tick >= high);
        let ticks = &ticks[..last.map_or(ticks.len(), |last| last + 2)];
        let range = (low.min(ticks[0]), high.max(ticks[ticks.len() - 1]));
        let labelled = ticks.iter().step_by(ticks.len().div_ceil(MOST_TICKS));
        Axis::new(range, true, labelled.copied(), Unit::Seconds)
    }

    /// A logarithmic axis that takes in the positive ones of `values`.
    pub fn logarithmic(values: impl IntoIterator<Item = f64>, unit: Unit) -> Axis {
        let is_drawable = |value: &f64| value.is_normal() && *value > 0.0;
        let (low, high) = extent(values.into_iter().filter(is_drawable));
        let (low, high) = if low > high { (1.0, 1.0) } else { (low, high) };
        let (low, high) = (low / 1.1, (high * 1.1).min(f64::MAX));
        let (base, factors): (f64, &[f64]) = match unit {
            Unit::Bytes | Unit::BytesPerSecond => (2.0, &[1.0]),
            _ if high / low > 100.0 => (10.0, &[1.0]),
            _ => (10.0, &[1.0, 2.0, 5.0]),
        };
        let powers = low.log(base).floor() as i32..=high.log(base).ceil() as i32;
        let round = powers.flat_map(|power| factors.iter().map(move |it| it * base.powi(power)));
        let round = Vec::from_iter(round);
        let first = round.iter().rposition(|tick| *tick <= low).unwrap_or(0);
        let last = round.iter().position(|tick| *tick >= high);
        let ticks = &round[first..=last.unwrap_or(round.len() - 1)];
        let labelled = ticks.iter().step_by(ticks.len().div_ceil(MOST_TICKS));
        let range = (ticks[0], ticks[ticks.len() - 1]);
        Axis::new(range, true, labelled.copied(), unit)
    }

    fn new(
        range: (f64, f64),
        logarithmic: bool,
        ticks: impl Iterator<Item = f64>,
        unit: Unit,
    ) -> Axis {
        let mut axis = Axis {
            scale: Scale {
                range,
                logarithmic,
                unit,
            },
            ticks: vec![],
        };
        axis.ticks = ticks.map(|at| (axis.place(at), unit.label(at))).collect();
        axis
    }

    /// How far along `value` lies, in percent.
    pub fn place(&self, value: f64) -> f64 {
        hundredths(self.share(value) * 100.0)
    }

    fn share(&self, value: f64) -> f64 {
        let Scale {
            range, logarithmic, ..
        } = self.scale;
        let scale = |value: f64| if logarithmic { value.ln() } else { value };
        let (low, high) = (scale(range.0), scale(range.1));
        let share = ((scale(value) - low) / (high - low)).clamp(0.0, 1.0);
        // A gauge near the largest float makes the range overflow.
        if share.is_nan() { 0.0 } else { share }
    }

    /// The place and the width of a stretch, in percent. They have enough digits to be zoomed into.
    pub fn stretch(&self, from: f64, to: f64) -> (f64, f64) {
        let percent = |share: f64| (share * 1e6).round() / 1e4;
        let (from, to) = (self.share(from), self.share(to));
        (percent(from), percent(to - from).max(0.0))
    }

    pub fn start(&self) -> f64 {
        self.scale.range.0
    }

    pub fn end(&self) -> f64 {
        self.scale.range.1
    }
}

pub fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

/// The lowest and the highest.
pub fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    values.into_iter().fold((f64::MAX, f64::MIN), widen)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_round_in_their_unit() {
        let labels = |axis: Axis| {
            let labels: Vec<_> = axis.ticks.into_iter().map(|tick| tick.1).collect();
            labels.join(" ")
        };
        let from_zero = |value, unit| labels(Axis::from_zero([value], unit));
        assert_eq!(from_zero(0.0, Unit::Count), "0 1");
        assert_eq!(from_zero(150_000.0, Unit::Count), "0 50k 100k 150k");
        assert_eq!(from_zero(-0.3, Unit::Number), "-0.3 -0.2 -0.1 0");
        assert_eq!(from_zero(9e7, Unit::Bytes), "0B 32MiB 64MiB 96MiB");
        let around = |values: [f64; 2], unit| labels(Axis::around(values, unit));
        assert_eq!(
            around([1010.0, 1090.0], Unit::Count),
            "1000 1020 1040 1060 1080 1100"
        );
        assert_eq!(around([500.0, 500.0], Unit::Number), "496 498 500 502 504");
        let sizes = Axis::logarithmic([0.0, 25.0, 400.0], Unit::Count);
        assert_eq!(labels(sizes), "20 50 100 200 500");
        let huge = Axis::from_zero([f64::MAX, f64::MIN], Unit::Number);
        assert!(huge.place(f64::MAX).is_finite());
        let night = Axis::between(0.0, 30_000.0, Unit::Seconds);
        assert_eq!(labels(night), "0s 2h 4h 6h 8h");
        assert_eq!(
            labels(Axis::latencies([0.2, 45.0])),
            "100ms 300ms 1s 3s 10s 30s 1m"
        );
    }
}
