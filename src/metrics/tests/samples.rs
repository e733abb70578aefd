use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{assert_refused, select};
use crate::metrics::Read::{self, *};
use crate::metrics::exposition::parse;
use crate::metrics::roster::Scraped;
use crate::metrics::samples::Samples;
use crate::metrics::scrape::Scrape;
use crate::stats::Estimate::{self, *};
use crate::stats::Statistic::{Avg, Count, Max, Min};

/// Samples of `m`, asked for every 4 seconds.
struct Run {
    samples: Samples,
    start: Instant,
}

impl Run {
    /// From each sample's second, restarts so far, and value.
    fn new(kind: &str, points: &[(u64, u32, f64)]) -> Run {
        let mut run = Run {
            samples: Samples::new(Duration::from_secs(4), &["m".into()]),
            start: Instant::now(),
        };
        run.samples.name_replicas([None].into_iter());
        for &(second, restarts, value) in points {
            run.add(
                second,
                restarts,
                &scrape(&format!("# TYPE m {kind}\nm {value}")),
            );
        }
        run
    }

    fn add(&mut self, second: u64, restarts: u32, scrape: &Arc<Scrape>) -> Vec<String> {
        let scraped = Scraped {
            replica: 0,
            restarts,
            is_new: false,
            scrape: scrape.clone(),
            body: Default::default(),
        };
        self.samples.add(self.at(second), &[scraped], None)
    }

    fn at(&self, second: u64) -> Instant {
        self.start + Duration::from_secs(second)
    }

    fn read(&self, read: Read, from: u64) -> Result<Estimate, String> {
        Ok(self
            .samples
            .read(&select("m"), read, (self.at(from), self.at(1 << 20)))?
            .value)
    }

    fn rates(&self) -> Vec<f64> {
        let points = self
            .samples
            .points(&select("m"), true, (self.start, self.at(99)))
            .unwrap();
        points.into_iter().map(|point| point.1).collect()
    }
}

fn scrape(text: &str) -> Arc<Scrape> {
    Arc::new(parse(text.as_bytes(), None).unwrap())
}

fn many_series(count: usize) -> Arc<Scrape> {
    scrape(
        &(0..count)
            .map(|n| format!("m{{n=\"{n}\"}} 1\n"))
            .collect::<String>(),
    )
}

#[test]
fn short_intervals_join_a_neighbour() {
    let run = Run::new(
        "counter",
        &[
            (0, 0, 0.0),
            (1, 0, 4.0),
            (5, 0, 5.0),
            (9, 0, 9.0),
            (10, 0, 15.0),
        ],
    );
    assert_eq!(run.rates(), [1.0, 2.0]);
    assert_eq!(run.read(OfRate(Max), 0), Ok(Exact(2.0)));
    assert_eq!(run.read(Rate, 0), Ok(Exact(1.5)));
    assert_refused(run.read(Rate, 10), "only one sample");
}

#[test]
fn rates_skip_restarts_and_resets() {
    let points = [
        (0, 0, 0.0),
        (4, 0, 4.0),
        (8, 1, 90.0),
        (12, 1, 98.0),
        (16, 1, 1.0),
        (20, 1, 13.0),
    ];
    let run = Run::new("counter", &points);
    assert_eq!(run.rates(), [1.0, 2.0, 3.0]);
    assert_eq!(run.read(Delta, 0), Ok(Above(25.0)));
}

#[test]
fn a_gauge_is_reduced_over_the_span_without_nan() {
    let run = Run::new(
        "gauge",
        &[(0, 0, 90.0), (4, 0, 1.0), (8, 0, f64::NAN), (12, 0, 3.0)],
    );
    assert_eq!(run.read(Of(Avg), 4), Ok(Exact(2.0)));
    assert_refused(run.read(OfRate(Avg), 0), "is a gauge");
    assert_refused(run.read(Last, 13), "no sample");
    assert_eq!(
        run.samples.saved("s", run.start)[0].points,
        [(0.0, 90.0), (4.0, 1.0), (12.0, 3.0)]
    );
}

#[test]
fn a_long_run_is_thinned_and_says_so() {
    let (mut run, scrape) = (Run::new("gauge", &[]), many_series(200));
    for second in 0..2600 {
        run.add(second, 0, &scrape);
    }
    assert_eq!(run.read(Of(Count), 2500), Ok(Exact(100.0)));
    assert_eq!(run.read(Of(Max), 0), Ok(Above(200.0)));
    assert_refused(run.read(Of(Min), 0), "too long");
    let saved = &run.samples.saved("s", run.start)[0];
    assert_eq!((saved.stride, saved.points.len()), (16, 163));
}

#[test]
fn too_many_series_are_refused_by_name() {
    let mut run = Run::new("gauge", &[]);
    assert_eq!(run.add(0, 0, &many_series(1001)).len(), 1);
    assert_refused(run.read(Last, 0), "limit of 1000");
}

#[test]
fn a_name_may_be_a_typo_or_appear_later() {
    let mut run = Run::new("gauge", &[]);
    run.add(0, 0, &scrape("# TYPE m_bytes gauge"));
    assert_refused(run.read(Of(Max), 0), "did you mean `m_bytes`?");
    assert_eq!(run.read(Exists, 0), Ok(Exact(0.0)));
    run.add(4, 0, &scrape("# TYPE m counter\nm 8"));
    assert_eq!(run.rates(), [2.0]);
}
