//! Load shapes: when each request of a paced step is due.

use std::fmt;

/// Rates are requests a second.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// The rate throughout, or once the ramp is over.
    pub rate: f64,
    pub ramp: Option<Ramp>,
    /// How many requests go at once at the start.
    pub burst: u64,
    /// The seed of Poisson arrivals; `None` spaces requests evenly.
    pub poisson: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ramp {
    pub from: f64,
    pub seconds: f64,
    /// How many equally long levels, two or more; `None` is a straight line.
    pub steps: Option<u64>,
}

impl Shape {
    pub fn steady(rate: f64) -> Shape {
        Shape {
            rate,
            ramp: None,
            burst: 1,
            poisson: None,
        }
    }

    pub fn peak(&self) -> f64 {
        self.ramp
            .as_ref()
            .map_or(self.rate, |ramp| ramp.from.max(self.rate))
    }

    /// For each request, the seconds from the first.
    pub fn schedule(self) -> impl Iterator<Item = f64> {
        let (mut earned, mut random) = (0.0, self.poisson);
        (1..).map(move |request| {
            if request > self.burst {
                earned += random.as_mut().map_or(1.0, exponential);
            }
            self.time_to_earn(earned)
        })
    }

    /// When the area under the rate reaches `requests`.
    fn time_to_earn(&self, requests: f64) -> f64 {
        let Some(Ramp {
            from,
            seconds,
            steps,
        }) = self.ramp
        else {
            return requests / self.rate;
        };
        let within_ramp = (from + self.rate) / 2.0 * seconds;
        if requests >= within_ramp || requests == 0.0 {
            return if requests == 0.0 {
                0.0
            } else {
                seconds + (requests - within_ramp) / self.rate
            };
        }
        let Some(steps) = steps else {
            let slope = (self.rate - from) / seconds;
            return 2.0 * requests / (from + (from * from + 2.0 * slope * requests).sqrt());
        };
        let (length, mut left) = (seconds / steps as f64, requests);
        for step in (0..steps).map(|step| step as f64) {
            let level = from + (self.rate - from) * step / (steps - 1) as f64;
            if left < level * length {
                return step * length + left / level;
            }
            left -= level * length;
        }
        seconds
    }
}

/// A gap with a mean of 1. The generator (SplitMix64) is written out so that no library's update
/// changes what a seed means.
fn exponential(state: &mut u64) -> f64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mut bits = *state;
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    let uniform = ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64;
    -(1.0 - uniform).ln()
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.burst > 1 {
            write!(f, "a burst of {}, then ", self.burst)?;
        }
        if let Some(Ramp {
            from,
            seconds,
            steps,
        }) = &self.ramp
        {
            let how = steps.map_or("evenly".into(), |steps| format!("in {steps} steps"));
            write!(f, "from {from}/s, {how} over {seconds}s, to ")?;
        }
        write!(f, "{}/s", self.rate)?;
        self.poisson
            .iter()
            .try_for_each(|seed| write!(f, ", Poisson with seed {seed}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ramp(from: f64, to: f64, steps: Option<u64>) -> Shape {
        Shape {
            ramp: Some(Ramp {
                from,
                seconds: 4.0,
                steps,
            }),
            ..Shape::steady(to)
        }
    }

    /// How many requests are due in each of the first five seconds.
    fn per_second(shape: Shape) -> [u32; 5] {
        let mut counts = [0; 5];
        shape
            .schedule()
            .map(|at| at + 1e-9)
            .take_while(|at| *at < 5.0)
            .for_each(|at| counts[at as usize] += 1);
        counts
    }

    #[test]
    fn each_shape_sends_the_area_under_its_rate() {
        assert_eq!(per_second(Shape::steady(50.0)), [50; 5]);
        assert_eq!(
            per_second(Shape {
                burst: 101,
                ..Shape::steady(10.0)
            }),
            [110, 10, 10, 10, 10]
        );
        assert_eq!(per_second(ramp(0.0, 80.0, None)), [10, 30, 50, 70, 80]);
        assert_eq!(per_second(ramp(100.0, 20.0, None)), [90, 70, 50, 30, 20]);
        assert_eq!(per_second(ramp(10.0, 40.0, Some(4))), [10, 20, 30, 40, 40]);
        assert_eq!(per_second(ramp(30.0, 10.0, Some(2))), [30, 30, 10, 10, 10]);
    }

    #[test]
    fn poisson_gaps_are_exponential_and_repeat_with_their_seed() {
        let times = |seed| {
            Shape {
                poisson: Some(seed),
                ..Shape::steady(50.0)
            }
            .schedule()
            .take(20_001)
            .collect::<Vec<_>>()
        };
        assert_eq!(times(7), times(7));
        assert_ne!(times(7), times(8));
        let gaps: Vec<_> = times(7)
            .windows(2)
            .map(|pair| (pair[1] - pair[0]) * 50.0)
            .collect();
        let mean = gaps.iter().sum::<f64>() / 20_000.0;
        let above_mean = gaps.iter().filter(|gap| **gap > 1.0).count() as f64 / 20_000.0;
        assert!(
            (mean - 1.0).abs() < 0.02 && (above_mean - (-1f64).exp()).abs() < 0.01,
            "{mean} {above_mean}"
        );
    }
}
