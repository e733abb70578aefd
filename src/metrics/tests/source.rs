use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use k8s_openapi::jiff::Timestamp;

use super::server::{Answer, Script, answer, connection, serve};
use super::{assert_refused, select};
use crate::metrics::{Read, Source};
use crate::stats::Estimate::{self, *};
use crate::stats::Statistic;

const LONG_AGO: i64 = 1_000_000;

fn now() -> i64 {
    Timestamp::now().as_second()
}

fn page(started: i64, count: f64) -> String {
    format!("process_start_time_seconds {started}\n# TYPE c counter\nc {count}\n")
}

async fn source(sample_every: Option<Duration>, first: (u16, &str)) -> (Source, Script) {
    let script = Script::default();
    script.set(&[first]);
    let shared = script.clone();
    let url = serve(move |_| shared.next()).await;
    let sample = sample_every.map(|every| (every, vec!["c".into()]));
    (Source::new("app", connection(&url), sample), script)
}

fn delta(source: &Source) -> Result<Estimate, String> {
    source
        .read(&select("c"), Read::Delta)
        .map(|reading| reading.value)
}

/// The delta and restarts of a window with these ends.
async fn across(
    opening: (u16, &str),
    closing: &str,
) -> (Result<Estimate, String>, Result<u32, String>) {
    let (source, script) = source(None, opening).await;
    source.open("a", true, false).await.unwrap();
    script.set(&[(200, closing)]);
    source.close("a").await.unwrap();
    (delta(&source), source.restarts())
}

#[tokio::test]
async fn a_window_opens_with_its_phase_or_a_kept_one() {
    let (source, script) = source(None, (200, &page(LONG_AGO, 1.0))).await;
    source.open("a", true, true).await.unwrap();
    script.set(&[
        (200, &page(LONG_AGO, 3.0)),
        (503, ""),
        (200, &page(LONG_AGO, 7.0)),
    ]);
    source.open("b", true, false).await.unwrap();
    for (since, gain) in [("b", 4.0), ("a", 6.0)] {
        let (moved, window) = source.close(since).await.unwrap();
        assert_eq!((moved[0].delta, window.restarts), (Some(gain), 0));
        assert_eq!(delta(&source), Ok(Exact(gain)));
    }
    source.open("c", false, false).await.unwrap();
    assert_refused(delta(&source), "put `scrape: app`");
    assert_refused(
        source.close("b").await,
        "no window that opened with phase `b`",
    );
}

#[tokio::test]
async fn two_processes_are_never_subtracted() {
    let old = page(LONG_AGO, 5.0);
    assert_eq!(
        across((200, &old), &page(now(), 8.0)).await,
        (Ok(Above(8.0)), Ok(1))
    );
    assert_refused(
        across((200, &old), &page(LONG_AGO - 9, 8.0)).await.0,
        "unscraped",
    );
    assert_refused(
        across((200, "c 1"), "c 2").await.1,
        "a restart would not show",
    );
}

#[tokio::test]
async fn an_address_that_alternates_between_processes_gives_only_bounds() {
    let (source, script) = source(None, (200, &page(LONG_AGO, 5.0))).await;
    source.open("a", true, false).await.unwrap();
    script.set(&[
        (200, &page(LONG_AGO + 60, 50.0)),
        (200, &page(LONG_AGO, 7.0)),
        (200, &page(LONG_AGO, 9.0)),
    ]);
    source.close("a").await.unwrap();
    source.open("b", true, false).await.unwrap();
    let unread = source.close("b").await.unwrap().1.unread.unwrap();
    assert!(unread.starts_with("several processes answer"), "{unread}");
    assert_eq!(delta(&source), Ok(Above(2.0)));
}

#[tokio::test]
async fn a_clock_adjustment_is_no_restart() {
    let page =
        |started, count| page(started, count) + &format!("process_cpu_seconds_total {count}");
    assert_eq!(
        across((200, &page(LONG_AGO, 5.0)), &page(LONG_AGO + 1, 8.0)).await,
        (Ok(Exact(3.0)), Ok(0))
    );
}

#[tokio::test]
async fn a_source_that_was_not_up_counts_from_zero_only_if_it_is_new() {
    assert_eq!(
        across((503, ""), &page(now(), 8.0)).await,
        (Ok(Exact(8.0)), Ok(0))
    );
    assert_refused(across((503, ""), &page(LONG_AGO, 8.0)).await.0, "unscraped");
}

#[tokio::test]
async fn nan_is_no_data() {
    assert_refused(
        across((200, &page(1, 1.0)), &page(1, f64::NAN)).await.0,
        "is NaN",
    );
}

#[tokio::test]
async fn samples_see_restarts_between_a_window_s_ends() {
    let (source, script) =
        source(Some(Duration::from_secs(3600)), (200, &page(LONG_AGO, 5.0))).await;
    source.changed().changed().await.unwrap();
    source.open("a", true, false).await.unwrap();
    script.set(&[(200, &page(now(), 9.0)), (200, &page(now() + 5, 2.0))]);
    source.sample_now().await;
    assert_eq!(source.restarts(), Ok(1));
    assert_eq!(source.close("a").await.unwrap().1.restarts, 2);
    assert_eq!(
        source
            .read(&select("c"), Read::Of(Statistic::Max))
            .unwrap()
            .value,
        Exact(9.0)
    );
    assert_eq!(
        source
            .time_series(&select("c"), false)
            .unwrap()
            .points
            .len(),
        3
    );
    assert!(source.take_warnings()[0].starts_with("source `app`: it restarted"));
    assert!(source.take_warnings().is_empty());
}

#[tokio::test]
async fn a_source_that_stops_answering_has_no_data() {
    let (mut source, script) = source(Some(Duration::from_millis(10)), (503, "")).await;
    source.patience = Duration::ZERO;
    source.open("a", false, false).await.unwrap();
    let mut changed = source.changed();
    script.set(&[(200, &page(now(), 1.0))]);
    changed.changed().await.unwrap();
    assert_eq!(source.take_warnings(), [""; 0]);
    script.set(&[(500, "")]);
    source.sample_now().await;
    assert_refused(
        source.read(&select("c"), Read::Last),
        "the latest sample failed",
    );
    assert_refused(source.restarts(), "status 500");
    assert_eq!(source.take_warnings().len(), 1);
    assert_refused(source.close("a").await, "cannot scrape `app`");
}

#[tokio::test]
async fn a_wrong_address_fails_at_the_opening() {
    for (reply, words) in [((404, ""), "status 404"), ((200, "<html>"), "text format")] {
        assert_refused(
            source(None, reply).await.0.open("a", true, false).await,
            words,
        );
    }
}

#[tokio::test]
async fn an_endless_or_stalled_reply_names_the_limit() {
    let chunk = Bytes::from(vec![b'\n'; 1 << 20]);
    let endless = serve(move |_| {
        let frames = futures::StreamExt::map(futures::stream::repeat(chunk.clone()), |chunk| {
            Ok(Frame::data(chunk))
        });
        Answer::new(StreamBody::new(frames).boxed())
    });
    let source = Source::new("app", connection(&endless.await), None);
    assert_refused(source.open("a", true, false).await, "limit of 64 MiB");
    let nothing = futures::stream::pending::<Result<Frame<Bytes>, Infallible>>;
    let stalled =
        connection(&serve(move |_| Answer::new(StreamBody::new(nothing()).boxed())).await);
    assert_refused(
        stalled.scrape(Duration::from_millis(50)).await.map(drop),
        "limit of 50ms",
    );
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reply_gets_its_limit_once_and_then_the_time_for_retries() {
    let nothing = futures::stream::pending::<Result<Frame<Bytes>, Infallible>>;
    let url = serve(move |_| Answer::new(StreamBody::new(nothing()).boxed())).await;
    let (source, began) = (
        Source::new("app", connection(&url), None),
        tokio::time::Instant::now(),
    );
    assert_refused(source.open("a", true, false).await, "limit of 30s");
    assert_eq!(began.elapsed().as_secs(), 40);
}

#[tokio::test]
async fn a_request_returns_any_status_and_errors_hide_the_password() {
    let url = serve(|request| {
        answer(
            418,
            format!(
                "{} {:?}",
                request.method(),
                request.headers().get("content-type")
            ),
        )
    })
    .await;
    let reply = connection(&url)
        .request("post", Some(("a/b".into(), vec![1])))
        .await
        .unwrap();
    assert_eq!(reply, [(418, Bytes::from("POST Some(\"a/b\")"))]);
    let private = connection(&url.replace("//", "//me:hunter2@"));
    let error = private
        .scrape(Duration::from_secs(30))
        .await
        .map(drop)
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("`{url}/metrics` answered with status 418")
    );
}
