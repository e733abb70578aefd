//! How many objects a selection held over time, in bounded memory.

use indexmap::IndexMap;
use tokio::time::Instant;

use crate::stats::thin;
use crate::watch::Object;

const STATES: [&str; 3] = ["existing", "scheduled", "ready"];
/// A long history keeps three points of each of this many stretches.
const STRETCHES: usize = 500;
const MOST_SAVED: usize = 3 * STRETCHES + 4;

pub struct Census {
    origin: Instant,
    now: [i64; 3],
    /// For each state, the seconds since `origin` at which its count changed, and the new count.
    history: [Vec<(f64, f64)>; 3],
    /// Some history has been too long to be saved whole.
    pub is_thinned: bool,
}

impl Census {
    pub fn new() -> Census {
        Census {
            origin: Instant::now(),
            now: [0; 3],
            history: Default::default(),
            is_thinned: false,
        }
    }

    pub(super) fn add(&mut self, object: &Object, step: i64) {
        self.now[0] += step;
        self.now[1] += step * i64::from(object.scheduled);
        self.now[2] += step * i64::from(object.ready);
    }

    /// Notes the counts that have changed.
    pub(super) fn note(&mut self, at: Instant) {
        for (points, count) in self.history.iter_mut().zip(self.now) {
            if points.last().is_none_or(|last| last.1 != count as f64) {
                push_thinned(points, ((at - self.origin).as_secs_f64(), count as f64));
                self.is_thinned |= points.len() > MOST_SAVED;
            }
        }
    }

    /// Each state's changes from `start` on, in seconds since then.
    pub fn since(&self, start: Instant) -> IndexMap<String, Vec<(f64, u64)>> {
        let start = (start - self.origin).as_secs_f64();
        let saved = |points: &Vec<(f64, f64)>| {
            let earlier = points.partition_point(|point| point.0 <= start);
            let shifted = |(at, count): (f64, f64)| {
                (((at - start).max(0.0) * 1e3).round() / 1e3, count as u64)
            };
            let points = thinned(&points[earlier.saturating_sub(1)..]);
            points.into_iter().map(shifted).collect()
        };
        let states = STATES.into_iter().map(str::to_owned);
        states.zip(self.history.iter().map(saved)).collect()
    }
}

/// Adds a point to a history that must stay small.
pub fn push_thinned(points: &mut Vec<(f64, f64)>, point: (f64, f64)) {
    points.push(point);
    if points.len() > 2 * MOST_SAVED {
        *points = thinned(points);
    }
}

pub fn thinned(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    match points {
        [first, .., last] if points.len() > MOST_SAVED => {
            thin(points, (last.0 - first.0) / STRETCHES as f64)
        }
        _ => points.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_night_of_changes_stays_small_and_keeps_its_one_peak_and_dip() {
        let mut census = Census::new();
        let (start, mut count) = (census.origin + Duration::from_secs(1), 0);
        for tenth in 0..432_000 {
            let next = match tenth {
                54_321 => 9_000,
                300_007 => 1,
                _ => 100 + tenth % 50,
            };
            census.add(&Object::default(), next - count);
            count = next;
            census.note(census.origin + Duration::from_millis(100 * tenth as u64));
            assert!(census.history[0].len() <= 2 * MOST_SAVED);
        }
        assert!(census.is_thinned);
        let saved = census.since(start);
        let existing = &saved["existing"];
        assert!(existing.len() <= MOST_SAVED, "{}", existing.len());
        assert!(existing.contains(&(5_431.1, 9_000)) && existing.contains(&(29_999.7, 1)));
        assert_eq!(existing.last(), Some(&(43_198.9, 149)));
        assert!(existing.is_sorted_by_key(|point| point.0));
        assert_eq!(saved["ready"], [(0.0, 0)]);
    }
}
