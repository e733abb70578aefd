//! Scales, and the round values that label them.

use serde::Serialize;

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

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Number,
    /// Whole numbers only.
    Count,
    Seconds,
    Bytes,
    Percent,
}

impl Unit {
    pub fn of(duration: bool) -> Unit {
        if duration {
            Unit::Seconds
        } else {
            Unit::Number
        }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Unit::Number | Unit::Count => number(value),
            Unit::Seconds => seconds(value),
            Unit::Bytes => scaled(value, 1024.0, ["", "Ki", "Mi", "Gi", "Ti"]),
            Unit::Percent => number(value) + "%",
        }
    }

    fn label(self, value: f64) -> String {
        match self {
            Unit::Number | Unit::Count if value.abs() >= 1e4 => {
                scaled(value, 1000.0, ["", "k", "M", "G", "T"])
            }
            Unit::Seconds => {
                let text = seconds(value);
                text.trim_end_matches("00s").trim_end_matches("00m").into()
            }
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
            Unit::Bytes => least.log2().ceil().exp2(),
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

#[derive(Clone, Serialize)]
pub struct Axis {
    #[serde(skip)]
    range: (f64, f64),
    #[serde(skip)]
    logarithmic: bool,
    /// The place and the text of each label.
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Takes in zero and all of `values`, and ends on round ones.
    pub fn from_zero(values: impl IntoIterator<Item = f64>, unit: Unit) -> Axis {
        let (low, high) = extent(values.into_iter().chain([0.0]));
        let high = if high > low { high } else { 1.0 };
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

    fn new(
        range: (f64, f64),
        logarithmic: bool,
        ticks: impl Iterator<Item = f64>,
        unit: Unit,
    ) -> Axis {
        let mut axis = Axis {
            range,
            logarithmic,
            ticks: vec![],
        };
        axis.ticks = ticks.map(|at| (axis.place(at), unit.label(at))).collect();
        axis
    }

    /// How far along `value` lies, in percent.
    pub fn place(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.logarithmic { value.ln() } else { value };
        let (low, high) = (scale(self.range.0), scale(self.range.1));
        let share = ((scale(value) - low) / (high - low)).clamp(0.0, 1.0);
        // A gauge near the largest float makes the range overflow.
        if share.is_nan() {
            0.0
        } else {
            hundredths(share * 100.0)
        }
    }

    /// The place and the width of a stretch.
    pub fn stretch(&self, from: f64, to: f64) -> (f64, f64) {
        let place = self.place(from);
        (place, hundredths(self.place(to) - place).max(0.0))
    }

    pub fn end(&self) -> f64 {
        self.range.1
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
        assert_eq!(from_zero(9e7, Unit::Bytes), "0 32Mi 64Mi 96Mi");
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
