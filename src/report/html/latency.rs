//! The share of pods that reached a state within each time.

use super::axis::{Axis, Unit};
use super::chart::Chart;
use crate::report::pods::distribution;
use crate::results::Phase;
use crate::stats::Durations;

/// One state's latencies, pooled over some phases.
pub struct Curve {
    pub label: String,
    /// What the cursor calls it, where several have one label.
    pub hint: String,
    pub class: String,
    bins: Vec<(f64, u64)>,
    count: u64,
    unfinished: u64,
    approximate: u64,
}

impl Curve {
    /// `None` if no pod was timed, or the results are too old to have a distribution.
    pub fn new(phases: &[&Phase], state: &str, label: &str, class: &str) -> Option<Curve> {
        let all = || {
            phases
                .iter()
                .filter_map(|phase| phase.pod_latency.get(state))
        };
        let curve = Curve {
            label: label.into(),
            hint: label.into(),
            class: class.into(),
            bins: distribution(all()),
            count: all().map(|one| one.count).sum(),
            unfinished: all().map(|one| one.unfinished).sum(),
            approximate: all().map(|one| one.approximate).sum(),
        };
        (curve.count > 0 && (!curve.bins.is_empty() || curve.unfinished == curve.count))
            .then_some(curve)
    }

    /// Unfinished pods count in the whole, so the line then ends below 100%.
    fn points(&self, (start, end): (f64, f64)) -> Vec<(f64, f64)> {
        let (mut points, mut share) = (vec![(start, 0.0)], 0.0);
        for &(bound, count) in &self.bins {
            points.push((Durations::bin_start(bound), share));
            share += 100.0 * count as f64 / self.count as f64;
            points.push((bound, share));
        }
        points.push((end, share));
        points
    }
}

/// `None` if no pod finished.
pub fn chart(title: &str, curves: &[Curve]) -> Option<Chart> {
    let bounds = || curves.iter().flat_map(|curve| &curve.bins).map(|bin| bin.0);
    bounds().next()?;
    let x = Axis::latencies(bounds().flat_map(|bound| [Durations::bin_start(bound), bound]));
    let range = (x.start(), x.end());
    let mut chart = Chart::new(title, x, Axis::from_zero([100.0], Unit::Percent));
    for curve in curves {
        chart.line(&curve.class, &curve.hint, &[curve.points(range)]);
        let sum = |pick: fn(&Curve) -> u64| -> u64 {
            let alike = curves.iter().filter(|other| other.label == curve.label);
            alike.map(pick).sum()
        };
        let mut remark = format!("n={}", sum(|curve| curve.count));
        for (count, what) in [
            (sum(|curve| curve.unfinished), "unfinished"),
            (sum(|curve| curve.approximate), "approximate"),
        ] {
            if count > 0 {
                remark += &format!(", {count} {what}");
            }
        }
        chart.key(&curve.class, &curve.label, remark);
    }
    Some(chart)
}
