use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::{assert_refused, select};
use crate::metrics::Read::{self, *};
use crate::metrics::window::{Continuity, ReplicaWindow, Window};
use crate::metrics::{MatchOp, Matcher, exposition};
use crate::stats::Estimate::{self, *};
use crate::stats::Statistic::{Avg, Count, Max, Min, Quantile};

/// Ten seconds of one process, in which `m` has this type.
fn window(kind: &str, before: &str, after: &str) -> Window {
    let parse = |text| {
        Arc::new(exposition::parse(format!("# TYPE m {kind}\n{text}").as_bytes(), None).unwrap())
    };
    let opened = Instant::now();
    let replica = ReplicaWindow {
        number: 0,
        instance: None,
        before: parse(before),
        after: parse(after),
        continuity: Continuity::SameProcess,
        restarted: false,
        latest: None,
        fell: Default::default(),
    };
    Window {
        replicas: vec![replica],
        opened,
        closed: opened + Duration::from_secs(10),
        restarts: Some(0),
        unread_at_start: None,
        unread_at_end: None,
    }
}

fn read(window: &Window, selector: &str, read: Read) -> Result<Estimate, String> {
    window
        .read(&select(selector), read)
        .map(|reading| reading.value)
}

fn histogram([one, two, all]: [u32; 3], sum: f64) -> String {
    format!(
        "m_bucket{{le=\"1\"}} {one}\nm_bucket{{le=\"2\"}} {two}\nm_bucket{{le=\"+Inf\"}} {all}\nm_sum {sum}\nm_count {all}"
    )
}

#[test]
fn counters_are_subtracted_per_series_before_they_are_summed() {
    let before = "m{a=\"up\"} 10\nm{a=\"reset\"} 9\nm{a=\"gone\"} 4";
    let w = window(
        "counter",
        before,
        "m{a=\"up\"} 110\nm{a=\"reset\"} 2\nm{a=\"new\"} 5",
    );
    assert_eq!(read(&w, "m a=~up|new", Delta), Ok(Exact(105.0)));
    assert_eq!(read(&w, "m a!~reset|gone a!=new", Rate), Ok(Exact(10.0)));
    assert_eq!(read(&w, "m", Delta), Ok(Above(107.0)));
    assert_eq!(read(&w, "m a=gone", Delta), Ok(Above(0.0)));
    assert_eq!(read(&w, "m a=~u", Delta), Ok(Exact(0.0)));
    assert_eq!(read(&w, "m a=gone", Exists), Ok(Exact(0.0)));
    assert_eq!(read(&w, "m a=new", Exists), Ok(Exact(1.0)));
    let saved = json!([
        {"name": "m", "labels": {"a": "new"}, "delta": 5.0},
        {"name": "m", "labels": {"a": "reset"}, "delta": 2.0, "reset": true},
        {"name": "m", "labels": {"a": "up"}, "delta": 100.0},
    ]);
    assert_eq!(json!(w.reduce().moved), saved);
}

#[test]
fn what_is_missing_is_no_data_and_what_is_declared_is_zero() {
    let w = window("counter", "", "app_requests_total{verb=\"GET\"} 1");
    assert_eq!(read(&w, "m a=b", Delta), Ok(Exact(0.0)));
    assert_eq!(read(&w, "other", Exists), Ok(Exact(0.0)));
    for typo in ["app_request_total", "app_requests", "requests_total"] {
        assert_refused(read(&w, typo, Delta), "did you mean `app_requests_total`?");
    }
    assert_refused(
        read(&w, "app_requests_total vreb=GET", Delta),
        "did you mean `verb`?",
    );
    assert_refused(
        read(&w, "app_requests_total method=GET", Exists),
        "it has `verb`",
    );
    assert_refused(read(&w, "m", Last), "no series matches");
    assert_refused(
        Matcher::new("a", MatchOp::Re, "a)(b"),
        "not a regular expression",
    );
}

#[test]
fn gauges_may_fall_and_untyped_series_may_not() {
    let mut gauge = window("gauge", "m 10\nstill 1", "m 4\nstill 1");
    assert_eq!(read(&gauge, "m", Delta), Ok(Exact(-6.0)));
    assert_eq!(read(&gauge, "m", Last), Ok(Exact(4.0)));
    assert_refused(read(&gauge, "m", Of(Max)), "sample.series");
    assert_eq!(
        json!(gauge.reduce().moved),
        json!([{"name": "m", "labels": {}, "last": 4.0}])
    );
    gauge.replicas[0].restarted = true;
    assert_refused(read(&gauge, "m", Delta), "is a gauge");
    assert_eq!(
        read(&window("untyped", "m 4", "m 10"), "m", Delta),
        Ok(Exact(6.0))
    );
    assert_refused(
        read(&window("untyped", "m 10", "m 4"), "m", Delta),
        "no declared type",
    );
}

#[test]
fn a_histogram_shows_its_bucket_and_its_truncation() {
    let w = window(
        "histogram",
        &histogram([5, 5, 5], 1.0),
        &histogram([45, 95, 105], 201.0),
    );
    let median = w.read(&select("m"), Of(Quantile(0.5))).unwrap();
    assert_eq!(median.value, Exact(1.2));
    assert_eq!(
        median.note.unwrap(),
        "bucket 1 to 2; 10% past the last bucket"
    );
    for (statistic, expected) in [
        (Quantile(0.99), Above(2.0)),
        (Max, Above(2.0)),
        (Min, Exact(0.0)),
        (Avg, Exact(2.0)),
    ] {
        assert_eq!(read(&w, "m", Of(statistic)), Ok(expected));
    }
    for (selector, gain) in [
        ("m_count", 100.0),
        ("m_sum", 200.0),
        ("m_bucket le=2.0", 90.0),
        ("m_bucket le=+Inf", 100.0),
    ] {
        assert_eq!(read(&w, selector, Delta), Ok(Exact(gain)));
    }
    assert_refused(read(&w, "m_bucket le=3", Delta), "has no bucket");
    assert_refused(read(&w, "m", Delta), "read `m_count`");
    let saved = json!([{
        "name": "m", "labels": {}, "count": 100.0, "sum": 200.0, "mean": 2.0, "p50": 1.2, "p90": 2.0,
        "p95": 2.0, "p99": 2.0, "max": 2.0, "truncated": 0.1, "lower_bounds": ["p95", "p99", "max"],
    }]);
    assert_eq!(json!(w.reduce().moved), saved);
}

#[test]
fn a_histogram_resets_as_a_whole_even_if_every_line_grew() {
    let w = window(
        "histogram",
        &histogram([0, 5, 5], 7.0),
        &histogram([20, 20, 20], 8.0),
    );
    assert_eq!(read(&w, "m", Of(Count)), Ok(Above(20.0)));
    assert_eq!(read(&w, "m_sum", Delta), Ok(Above(8.0)));
    assert!(
        w.read(&select("m"), Of(Avg))
            .unwrap()
            .note
            .unwrap()
            .contains("reset")
    );
}

#[test]
fn a_negative_observation_is_no_reset() {
    let w = window(
        "histogram",
        &histogram([1, 1, 1], 1.0),
        &histogram([2, 2, 2], -3.0),
    );
    assert_eq!(read(&w, "m", Of(Avg)), Ok(Exact(-4.0)));
}

#[test]
fn an_idle_histogram_and_a_summary_have_no_quantile() {
    let idle = histogram([1, 1, 1], 1.0);
    assert_refused(
        read(&window("histogram", &idle, &idle), "m", Of(Quantile(0.5))),
        "observed nothing",
    );
    let w = window(
        "summary",
        "m_sum 1\nm_count 1",
        "m{quantile=\"0.5\"} 9\nm_sum 7\nm_count 4",
    );
    assert_refused(read(&w, "m", Of(Quantile(0.5))), "is a summary");
    assert_eq!(
        json!(w.reduce().moved),
        json!([{"name": "m", "labels": {}, "count": 3.0, "sum": 6.0, "mean": 2.0}])
    );
}

#[test]
fn a_window_that_lacks_a_replica_has_bounds_and_no_quantiles() {
    let [before, after] = [
        histogram([1, 1, 1], 1.0),
        histogram([5, 5, 5], 3.0) + "\ng 4",
    ];
    let mut w = window("histogram", &before, &after);
    w.unread_at_end = Some("one is down".into());
    for (selector, figure) in [("m", Of(Count)), ("m_count", Delta), ("g", Last)] {
        assert_eq!(read(&w, selector, figure), Ok(Above(4.0)));
    }
    for (selector, figure) in [
        ("m", Of(Quantile(0.99))),
        ("m", Of(Avg)),
        ("m", Of(Min)),
        ("other", Exists),
    ] {
        assert_refused(read(&w, selector, figure), "one is down");
    }
}

#[test]
fn a_replica_s_own_instance_label_is_kept_under_another_name() {
    let mut w = window("counter", "m{instance=\"x\"} 1", "m{instance=\"x\"} 3");
    w.replicas[0].instance = Some("a".into());
    assert_eq!(
        read(&w, "m instance=a exported_instance=x", Delta),
        Ok(Exact(2.0))
    );
}
