//! Arrivals a second, as Kubernetes' scheduler_perf samples them.

use std::borrow::Cow;

use super::{Statistic, Weighted};

/// A count of arrivals that is read at the end of every second.
///
/// The first reading above zero is only the baseline. Idle seconds share the gain of the next
/// second that has one, and are lost if none follows.
#[derive(Clone, Debug, Default)]
pub struct Throughput {
    rates: Weighted,
    /// The last second with a gain that has been read.
    read: Option<u64>,
    /// The second of the latest arrival, and how many it has had.
    open: Option<(u64, u64)>,
}

impl Throughput {
    /// An arrival that `is_late` happened some time before `at`.
    pub fn add(&mut self, at: f64, is_late: bool) {
        match &mut self.open {
            Some((second, gain)) if *second >= at as u64 => *gain += 1,
            _ => {
                self.take_reading();
                // The baseline may lack a backlog, which would then pass for this second's gain.
                if is_late && self.rates.statistic(Statistic::Last, None).is_none() {
                    self.read = None;
                }
                self.open = Some((at as u64, 1));
            }
        }
    }

    fn take_reading(&mut self) {
        let Some((second, gain)) = self.open.take() else {
            return;
        };
        if let Some(before) = self.read.replace(second) {
            let seconds = (second - before) as f64;
            self.rates.add(gain as f64 / seconds, seconds);
        }
    }

    /// Of the seconds that have ended by `now`. `None` is no data.
    pub fn statistic(&self, statistic: Statistic, now: f64) -> Option<f64> {
        let mut whole = Cow::Borrowed(self);
        if self.open.is_some_and(|(second, _)| second < now as u64) {
            whole.to_mut().take_reading();
        }
        whole.rates.statistic(statistic, None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_baseline_idle_seconds_and_the_last_partial_second() {
        let mut throughput = Throughput::default();
        for (second, gain) in [(2, 500), (3, 10), (6, 12), (7, 30), (8, 7)] {
            (0..gain).for_each(|_| throughput.add(f64::from(second) + 0.5, false));
        }
        // The samples are 10, 4, 4, 4 and 30, and then 7.
        let of = |statistic, now| throughput.statistic(statistic, now).unwrap();
        assert_eq!(of(Statistic::Avg, 8.9), 10.4);
        assert_eq!(of(Statistic::Count, 8.9), 5.0);
        let quantiles = [0.5, 0.6, 0.8, 0.9].map(|q| of(Statistic::Quantile(q), 8.9));
        assert_eq!(quantiles, [4.0, 4.0, 10.0, 30.0]);
        assert_eq!(
            [Statistic::Count, Statistic::Sum].map(|s| of(s, 60.0)),
            [6.0, 59.0]
        );
        let mut short = Throughput::default();
        [0.2, 0.9, 1.1]
            .into_iter()
            .for_each(|at| short.add(at, false));
        assert_eq!(short.statistic(Statistic::Avg, 1.5), None);
    }

    #[test]
    fn a_backlog_at_the_start_is_no_gain() {
        let mut throughput = Throughput::default();
        for (at, gain, is_late) in [(20.9, 1, true), (21.0, 199, true), (22.5, 10, false)] {
            (0..gain).for_each(|_| throughput.add(at, is_late));
        }
        assert_eq!(throughput.statistic(Statistic::Max, 30.0), Some(10.0));
    }
}
