//! Whether a series keeps growing. `docs/reference/leaks.md` gives the method.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::iter::successors;

use super::trend::{BLOCKS, Point, Slope, median};
use super::{Statistic, statistic};

/// One value in this many is warm-up.
const WARM_UP: usize = 5;
/// The fewest values that leave one for each block.
const FEWEST_POINTS: usize = 10;
/// A noisy series passes only if it rules out a leak of this many times the limit.
const TOLERATED: f64 = 3.0;
/// A spike lies this many usual steps beyond both of its neighbours.
const SPIKE: f64 = 3.5;
/// Noise explains a rise over the whole series of up to this many times its deepest fall.
const RISE_TO_FALL: f64 = 2.0;
/// Noise explains a new peak this many deepest falls above `n` earlier values, over the root of `n`.
const PEAK_TO_FALL: f64 = 3.5;

/// A series, with what may have broken it.
#[derive(Clone, Debug, Default)]
pub struct TimeSeries {
    /// In order of time, and without NaN.
    pub points: Vec<Point>,
    /// The time up to which there should be points.
    pub end: f64,
    /// The positions of the points that are a new process's first. `None` if that is not known.
    pub restarts: Option<Vec<usize>>,
}

/// What the values of a series show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    Growing(Slope),
    /// Only so many of the last values grow.
    GrowingLate(Slope, usize),
    Steady(Slope),
    /// Undecided: the slope may lie on either side of the limit.
    Unclear(Slope),
    /// Undecided: it ends this far above all that came before.
    RoseLate(f64),
}

/// Why a series cannot be judged.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Doubt {
    #[error("it takes {FEWEST_POINTS} values to judge growth, and there are {0}")]
    TooFew(usize),
    #[error("the process restarted, which may have wiped out a leak")]
    Restarted,
    #[error("it grew and then fell at once, as it would if a leaking process restarted")]
    Collapsed,
    #[error("more than a quarter of the time passed without a value")]
    Gap,
    #[error("a value is infinite, such as a time that never ended")]
    Infinite,
}

impl TimeSeries {
    /// Whether this grows by more than `by`. A part of the series can prove that it does, but
    /// only all of it that it does not.
    pub fn growth(&self, by: f64) -> Result<Growth, Doubt> {
        // Rounding must not lift a slope that is exactly the limit above it.
        let by = by + by.abs() * 1e-9;
        let growing = |points: &[Point]| Slope::of(&settled(points)?).filter(|s| s.low > by);
        if let Some(restarts) = self.restarts.as_ref().filter(|at| !at.is_empty()) {
            let edges = [&[0], &restarts[..], &[self.points.len()]].concat();
            let lives = edges.windows(2).map(|life| &self.points[life[0]..life[1]]);
            let slope = lives.max_by_key(|life| life.len()).and_then(growing);
            return slope.map(Growth::Growing).ok_or(Doubt::Restarted);
        }
        let too_few = Doubt::TooFew(self.points.len());
        let points = settled(&self.points).ok_or(too_few)?;
        let slope = Slope::of(&points).ok_or(too_few)?;
        let grew_and_fell = || self.before_collapse().and_then(growing).is_some();
        match () {
            () if slope.low > by => return Ok(Growth::Growing(slope)),
            () if self.points.iter().any(|point| point.1.is_infinite()) => {
                return Err(Doubt::Infinite);
            }
            () if self.has_gap() => return Err(Doubt::Gap),
            () if self.restarts.is_none() && grew_and_fell() => return Err(Doubt::Collapsed),
            () => {}
        }
        let rise = late_rise(&points, by);
        let mut tails = successors(Some(points.len() / 2), |n| Some(n / 2).filter(|n| *n > 0));
        let growing_tail = |count: usize| {
            let slope = Slope::of(&points[points.len() - count..])?;
            (slope.low > by).then_some(Growth::GrowingLate(slope, count))
        };
        // A fall in the first half can cancel a leak in the second. Noise alone often drifts for
        // half a series, though, which a short series or a limit of zero cannot tell from that.
        let half = Some(points.len() / 2).filter(|half| *half >= 2 * BLOCKS && by > 0.0);
        if let Some(growth) = half.and_then(growing_tail) {
            return Ok(growth);
        }
        Ok(match (rise, is_steady(&points, slope, by)) {
            (None, true) => Growth::Steady(slope),
            (None, false) => Growth::Unclear(slope),
            (Some(rise), _) => (tails.find_map(growing_tail)).unwrap_or(Growth::RoseLate(rise)),
        })
    }

    fn has_gap(&self) -> bool {
        let times = || self.points.iter().map(|point| point.0).chain([self.end]);
        let longest = (self.end - self.points[0].0) / 4.0;
        times().zip(times().skip(1)).any(|(a, b)| b - a > longest)
    }

    /// The longest stretch between falls of half the series' range. One of under a quarter of the
    /// series does not count, since the garbage collector makes many of those.
    fn before_collapse(&self) -> Option<&[Point]> {
        let values: Vec<_> = self.points.iter().map(|point| point.1).collect();
        let range = statistic(&values, Statistic::Max)? - statistic(&values, Statistic::Min)?;
        let stretches = self.points.chunk_by(|a, b| a.1 - b.1 <= range / 2.0);
        let longest = stretches.max_by_key(|stretch| stretch.len())?;
        Some(longest).filter(|_| longest.len() * 4 >= self.points.len())
    }
}

/// The points after the warm-up, with each lone spike cut back to its nearer neighbour.
fn settled(points: &[Point]) -> Option<Vec<Point>> {
    if points.len() < FEWEST_POINTS {
        return None;
    }
    let usual_step = median(points.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs()))?;
    // A count that flips between two levels has no spikes, only noise.
    let held = points.windows(2).filter(|pair| pair[0].1 == pair[1].1);
    let held: HashSet<_> = held.map(|pair| pair[0].1.to_bits()).collect();
    let (warm_up, points) = points.split_at(points.len() / WARM_UP);
    let (mut settled, mut highest_spike) = (points.to_vec(), 0.0_f64);
    let last = points.len() - 1;
    for (index, point) in settled[..last].iter_mut().enumerate() {
        let mut around = [0, 1, 2].map(|offset| points[index.saturating_sub(1) + offset].1);
        around.sort_by(f64::total_cmp);
        let height = point.1 - around[1];
        // A first value that the warm-up leads to is the end of that.
        let ends_warm_up = index == 0 && (warm_up.last()?.1 - point.1) * height >= 0.0;
        let is_held = held.contains(&point.1.to_bits());
        if height.abs() > SPIKE * usual_step && (ends_warm_up || !is_held) {
            point.1 = around[1];
            if !ends_warm_up {
                highest_spike = highest_spike.max(height);
            }
        }
    }
    // A jump in the last value may be a step, unless the series has made such spikes before.
    let jump = settled[last].1 - settled[last - 1].1;
    if jump > SPIKE * usual_step && jump <= 2.0 * highest_spike {
        settled[last].1 = settled[last - 1].1;
    }
    Some(settled)
}

/// Whether the slope is shown to be within the limit, as nearly as the noise lets ten values show.
fn is_steady(points: &[Point], slope: Slope, by: f64) -> bool {
    let is_noise =
        slope.low <= 0.0 && slope.value * span(points) <= RISE_TO_FALL * deepest_fall(points);
    // No number of noisy values rules out a leak of any size, which a limit of zero would ask.
    let is_precise = by == 0.0 || slope.high <= TOLERATED * by;
    slope.high <= by || is_precise && (slope.value <= by || is_noise)
}

/// How far the series ends above its earlier peak, if neither the limit nor the noise explains that.
///
/// A slope over the whole series dilutes a late onset. This looks at the last three values, then at
/// the last three means of two values, of four, and so on.
fn late_rise(points: &[Point], by: f64) -> Option<f64> {
    // Memory comes in chunks, and one chunk may be the allowance of several rounds.
    let least_time = span(points) * (TOLERATED / (points.len() - 1) as f64).max(0.02);
    let halved = |means: &Vec<Point>| {
        let pairs = means[means.len() % 2..].chunks(2);
        let mean = |two: &[Point]| (two[0].0.midpoint(two[1].0), two[0].1.midpoint(two[1].1));
        (means.len() >= 2 * BLOCKS).then(|| pairs.map(mean).collect())
    };
    let rise = |means: Vec<Point>| {
        let (last, fall) = (means[means.len() - 1], deepest_fall(&means));
        (1..=3).rev().find_map(|recent| {
            let earlier = &means[..means.len() - recent];
            let peak = earlier.iter().map(|mean| mean.1).reduce(f64::max)?;
            let allowed = by.max(0.0) * least_time.max(last.0 - earlier.last()?.0);
            let noise = PEAK_TO_FALL * fall / (earlier.len() as f64).sqrt();
            Some(last.1 - peak).filter(|rise| *rise > allowed + noise)
        })
    };
    successors(Some(points.to_vec()), halved).find_map(rise)
}

fn span(points: &[Point]) -> f64 {
    points[points.len() - 1].0 - points[0].0
}

/// A measure of the noise that no leak adds to, whatever its shape.
fn deepest_fall(points: &[Point]) -> f64 {
    let mut peak = f64::NEG_INFINITY;
    let falls = points.iter().map(|point| {
        peak = peak.max(point.1);
        peak - point.1
    });
    falls.fold(0.0, f64::max)
}

/// The positions at which `counts` differ from the one before.
pub fn changes(counts: &[u32]) -> Vec<usize> {
    (1..counts.len())
        .filter(|&at| counts[at] != counts[at - 1])
        .collect()
}
