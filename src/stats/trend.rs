//! The slope of a series, and whether it keeps growing.

#[cfg(test)]
mod tests;

use super::{Statistic, statistic};

/// A time, or a round, and a value.
pub type Point = (f64, f64);

/// Neighbouring samples are correlated, and the medians of a few long blocks much less so.
const BLOCKS: usize = 8;
/// How many of the blocks' 28 slopes lie beyond each end of Sen's 99% interval.
const BEYOND: usize = 3;
/// One value in this many is warm-up.
const WARM_UP: usize = 5;
/// The fewest values that leave one for each block.
pub const FEWEST_POINTS: usize = 10;

/// The Theil-Sen slope: the median slope over all pairs.
pub fn trend(points: &[Point]) -> Option<f64> {
    // Pairs grow with the square, and evenly spaced points estimate the same slope.
    const MOST_POINTS: usize = 1000;
    let step = points.len().div_ceil(MOST_POINTS).max(1);
    let points: Vec<_> = points.iter().copied().step_by(step).collect();
    median(slopes(&points))
}

fn slopes(points: &[Point]) -> impl Iterator<Item = f64> {
    points.iter().enumerate().flat_map(|(index, a)| {
        let later = points[index + 1..].iter().filter(|b| b.0 != a.0);
        later.map(|b| (b.1 - a.1) / (b.0 - a.0))
    })
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    statistic(&values.collect::<Vec<_>>(), Statistic::Quantile(0.5))
}

/// A slope after the warm-up, and its interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slope {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Slope {
    /// `None` with too few points.
    pub fn of(points: &[Point]) -> Option<Slope> {
        if points.len() < FEWEST_POINTS {
            return None;
        }
        let settled = &points[points.len() / WARM_UP..];
        let edge = |block: usize| block * settled.len() / BLOCKS;
        let centres = (0..BLOCKS).map(|block| {
            let block = settled[edge(block)..edge(block + 1)].iter();
            median(block.clone().map(|point| point.0)).zip(median(block.map(|point| point.1)))
        });
        let mut slopes: Vec<_> = slopes(&centres.collect::<Option<Vec<_>>>()?).collect();
        slopes.sort_by(f64::total_cmp);
        Some(Slope {
            low: *slopes.get(BEYOND)?,
            high: slopes[slopes.len() - 1 - BEYOND],
            value: median(slopes.into_iter())?,
        })
    }
}

/// A series, with what may have broken it.
#[derive(Clone, Debug, Default)]
pub struct Course {
    /// In order of time, and without NaN.
    pub points: Vec<Point>,
    /// The time up to which there should be points.
    pub end: f64,
    /// The positions of the points that are a new process's first. `None` if that is not known.
    pub restarts: Option<Vec<usize>>,
}

/// Why a series can be called neither growing nor steady.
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

impl Course {
    /// The slope that decides whether this grows by more than `by`. A part of the series can
    /// prove that it does, but only all of it that it does not.
    pub fn growth(&self, by: f64) -> Result<Slope, Doubt> {
        let grows = |slope: &Slope| slope.low > by;
        if let Some(restarts) = self.restarts.as_ref().filter(|at| !at.is_empty()) {
            let edges = [&[0], &restarts[..], &[self.points.len()]].concat();
            let lives = edges.windows(2).map(|life| &self.points[life[0]..life[1]]);
            let longest = lives.max_by_key(|life| life.len());
            return (longest.and_then(Slope::of).filter(grows)).ok_or(Doubt::Restarted);
        }
        let slope = Slope::of(&self.points).ok_or(Doubt::TooFew(self.points.len()))?;
        let grew_and_fell = || self.before_collapse().filter(grows).is_some();
        match () {
            () if grows(&slope) => Ok(slope),
            () if self.points.iter().any(|point| point.1.is_infinite()) => Err(Doubt::Infinite),
            () if self.has_gap() => Err(Doubt::Gap),
            () if self.restarts.is_none() && grew_and_fell() => Err(Doubt::Collapsed),
            () => Ok(slope),
        }
    }

    fn has_gap(&self) -> bool {
        let times = || self.points.iter().map(|point| point.0).chain([self.end]);
        let longest = (self.end - self.points[0].0) / 4.0;
        times().zip(times().skip(1)).any(|(a, b)| b - a > longest)
    }

    /// The slope of the longest stretch between falls of half the series' range. A stretch of under
    /// a quarter of the series has none, since the garbage collector makes many of those.
    fn before_collapse(&self) -> Option<Slope> {
        let values: Vec<_> = self.points.iter().map(|point| point.1).collect();
        let range = statistic(&values, Statistic::Max)? - statistic(&values, Statistic::Min)?;
        let stretches = self.points.chunk_by(|a, b| a.1 - b.1 <= range / 2.0);
        let longest = stretches.max_by_key(|stretch| stretch.len())?;
        Slope::of(longest).filter(|_| longest.len() * 4 >= self.points.len())
    }
}

/// The positions at which `counts` differ from the one before.
pub fn changes(counts: &[u32]) -> Vec<usize> {
    (1..counts.len())
        .filter(|&at| counts[at] != counts[at - 1])
        .collect()
}
