//! Stalls, resets, closing connections and cancellation.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use tokio::time::sleep_until;

use super::server::{Http2, PLAIN, Server};
use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

#[tokio::test]
async fn a_stall_counts_for_every_request_that_was_due_in_it() {
    let start = Instant::now() + Duration::from_millis(200);
    let thaw = start + Duration::from_secs(1);
    let server = Server::http2(PLAIN, move |mut call| async move {
        sleep_until(thaw.into()).await;
        call.reply(200, "ok");
    });
    let server = server.await;
    let paced = Spec {
        schedule: steady(50.0),
        count: None,
        duration: Some(Duration::from_secs(2)),
        ..spec(server.target(), &["/"])
    };
    let engine = Engine::open(paced).await.unwrap();
    engine
        .run::<Error>(Some(start), async |_| unreachable!())
        .await
        .unwrap();
    let tally = engine.tally();
    assert_eq!(all_outcomes(&tally), ["200×100"]);
    // The one client had one request in the stall, and 49 more were due in it.
    let p90 = tally.entries[0].outcomes[0].seconds.quantile(0.9).unwrap();
    assert!(p90 > 0.75, "{p90}");
    assert!(tally.own_lateness.sum() < tally.lateness.sum());
}

#[tokio::test]
async fn failures_of_http1_are_told_apart() {
    let server = Server::http1(|path| match path {
        "/cut" => "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok…",
        "/hang-up" => "…",
        "/nonsense" => "SSH-2.0-OpenSSH\r\n\r\n",
        "/busy" => {
            "HTTP/1.1 429 No\r\nContent-Length: 34\r\n\r\n{\"kind\":\"Status\",\"message\":\"wait\"}"
        }
        "/last" => "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok…",
        _ => OK,
    });
    let (server, paths) = (
        server.await,
        ["/cut", "/hang-up", "/nonsense", "/busy", "/last", "/"],
    );
    let tally = run(Spec {
        count: Some(12),
        connections: Some(1),
        ..spec(server.target(), &paths)
    })
    .await;
    let expected = [
        "connection×2",
        "connection×2",
        "protocol×2",
        "429×2",
        "200×2",
        "200×2",
    ];
    assert_eq!(all_outcomes(&tally), expected);
    assert_eq!(
        server.paths(),
        [paths, paths].concat(),
        "nothing is retried"
    );
    assert_eq!(
        tally.entries[3].outcomes[0].example.as_deref(),
        Some("wait")
    );
    assert_eq!(tally.entries[5].outcomes[0].bytes, 4);
}

#[tokio::test]
async fn a_reset_stream_is_a_protocol_failure_and_spares_its_connection() {
    let server = Server::http2(PLAIN, async |mut call| match call.request.uri().path() {
        "/reset" => call.respond.send_reset(h2::Reason::INTERNAL_ERROR),
        _ => call.reply(200, "ok"),
    });
    let server = server.await;
    let tally = run(spec(server.target(), &["/reset", "/"])).await;
    assert_eq!(all_outcomes(&tally), ["protocol×1", "200×1"]);
    assert_eq!(server.connections.load(SeqCst), 1);
}

#[tokio::test]
async fn a_server_that_never_answers_leaves_no_request_uncounted() {
    let server = Server::http1(|_| "").await;
    let silent = Spec {
        schedule: steady(1000.0),
        count: Some(50),
        timeout: Duration::from_millis(300),
        ..spec(server.target(), &["/"])
    };
    let tally = run(silent).await;
    let series = &tally.entries[0].outcomes;
    assert_eq!(series.iter().map(|it| it.seconds.count()).sum::<u64>(), 50);
    assert_eq!(series.last().unwrap().outcome, Outcome::Unsent);
    assert!(
        series.iter().all(|it| it.seconds.min() >= 0.3),
        "{series:?}"
    );
    assert!(series.iter().any(|it| it.outcome == Outcome::Timeout) || tally.sent == 0);
}

#[tokio::test]
async fn an_untrusted_certificate_fails_every_request_with_the_cause() {
    let (server, other) = (
        Server::http2(PLAIN, async |_| ()).await,
        Server::http2(PLAIN, async |_| ()).await,
    );
    let mut misled = other;
    misled.url = server.url.clone();
    let tally = run(Spec {
        count: Some(20),
        concurrency: 10,
        ..spec(misled.target(), &["/"])
    })
    .await;
    assert_eq!(all_outcomes(&tally), ["connection×20"]);
    assert!(
        tally.entries[0].outcomes[0]
            .example
            .as_ref()
            .unwrap()
            .contains("certificate")
    );
}

#[tokio::test]
async fn connections_that_go_away_lose_and_repeat_nothing() {
    let settings = Http2 {
        go_away_after: 50,
        ..PLAIN
    };
    let server = Server::http2(settings, async |mut call| call.reply(200, "ok")).await;
    let mut varied = Spec {
        count: Some(1000),
        concurrency: 16,
        connections: Some(2),
        ..spec(server.target(), &["/"])
    };
    varied.mix[0].request = None;
    assert_eq!(all_outcomes(&run(varied).await), ["200×1000"]);
    let mut paths = server.paths();
    paths.sort_by_key(|path| path[1..].parse::<u32>().unwrap());
    assert_eq!(
        paths,
        Vec::from_iter((0..1000).map(|index| format!("/{index}")))
    );
    assert!(server.connections.load(SeqCst) > 4);
}

#[tokio::test]
async fn the_servers_limit_of_streams_opens_more_connections_unless_their_number_is_set() {
    for (connections, clients_at_once, opened) in [(None, 12, 3), (Some(2), 8, 2)] {
        let together = std::sync::Arc::new(tokio::sync::Barrier::new(clients_at_once));
        let server = Server::http2(
            Http2 {
                max_streams: 4,
                ..PLAIN
            },
            move |mut call| {
                let together = together.clone();
                async move {
                    together.wait().await;
                    call.reply(200, "ok");
                }
            },
        );
        let server = server.await;
        let load = Spec {
            count: Some(24),
            concurrency: 12,
            connections,
            ..spec(server.target(), &["/"])
        };
        assert_eq!(all_outcomes(&run(load).await), ["200×24"]);
        assert_eq!(server.connections.load(SeqCst), opened);
    }
}

#[tokio::test]
async fn what_is_in_flight_or_overdue_shows_while_it_runs_and_after_a_cancellation() {
    let server = Server::http1(|_| "").await;
    let stuck = Spec {
        schedule: steady(1e4),
        count: Some(30),
        concurrency: 4,
        ..spec(server.target(), &["/"])
    };
    let engine = Engine::open(stuck).await.unwrap();
    let shows = |outcomes| all_outcomes(&engine.tally()) == [outcomes];
    tokio::select! {
        () = drive(&engine) => panic!("it ended"),
        () = until(|| shows("queued×26 cancelled×4")) => engine.cancel(),
    }
    let tally = engine.tally();
    assert!(
        shows("unsent×26 cancelled×4") && tally.due == 30,
        "{tally:?}"
    );
}

#[tokio::test]
async fn a_stop_ends_a_load_between_two_turns() {
    let server = Server::http1(|_| OK).await;
    let endless = Spec {
        schedule: steady(1e-4),
        count: None,
        ..spec(server.target(), &["/"])
    };
    let engine = Engine::open(endless).await.unwrap();
    let stop = async {
        until(|| server.paths().len() == 1).await;
        engine.stop();
    };
    tokio::join!(drive(&engine), stop);
    assert_eq!(all_outcomes(&engine.tally()), ["200×1"]);
}

#[tokio::test]
async fn slow_rendering_is_perfdsls_own_limit() {
    let server = Server::http1(|_| OK).await;
    let mut varied = Spec {
        schedule: steady(1e4),
        count: Some(10),
        concurrency: 10,
        ..spec(server.target(), &["/"])
    };
    varied.mix[0].request = None;
    let engine = Engine::open(varied).await.unwrap();
    let slowly = async |_| {
        tokio::time::sleep(Duration::from_millis(50)).await;
        Ok::<_, Error>(get("/"))
    };
    engine.run(Some(Instant::now()), slowly).await.unwrap();
    let limit = engine.tally().own_limit();
    assert!(
        matches!(limit, Some(OwnLimit::Rendering { .. })),
        "{limit:?}"
    );
}

#[tokio::test]
async fn bodies_and_headers_beyond_every_window_and_table_arrive_whole() {
    let server = Server::http2(PLAIN, async |mut call| {
        let mut size = 0;
        while let Some(chunk) = call.request.body_mut().data().await {
            let length = chunk.unwrap().len();
            call.request
                .body_mut()
                .flow_control()
                .release_capacity(length)
                .unwrap();
            size += length;
        }
        let headers = call.request.headers();
        assert_eq!(
            (headers["big"].len(), headers["index"].to_str().unwrap()),
            (20_000, &call.request.uri().path()[1..])
        );
        let head = http::Response::builder()
            .status(202)
            .header("big", &headers["big"]);
        let head = (0..40).fold(head, |head, name| {
            head.header(format!("x-{name}"), fastrand::u32(..3))
                .header("etag", fastrand::u64(..))
        });
        let mut stream = call
            .respond
            .send_response(head.body(()).unwrap(), false)
            .unwrap();
        stream
            .send_data(
                vec![
                    0;
                    if call.request.uri().path() == "/0" {
                        50 * size
                    } else {
                        1
                    }
                ]
                .into(),
                true,
            )
            .unwrap();
    });
    let mut uploads = Spec {
        count: Some(120),
        concurrency: 4,
        ..spec(server.await.target(), &["/"])
    };
    uploads.mix[0].request = None;
    let engine = Engine::open(uploads).await.unwrap();
    let upload = async |turn: Turn| {
        let mut request = Request {
            method: http::Method::PUT,
            body: vec![0; 100_000].into(),
            ..get(&format!("/{}", turn.index))
        };
        request
            .headers
            .insert("big", "~".repeat(20_000).parse().unwrap());
        request.headers.insert("index", turn.index.into());
        Ok::<_, Error>(request)
    };
    engine.run(None, upload).await.unwrap();
    assert_eq!(all_outcomes(&engine.tally()), ["202×120"]);
    assert_eq!(engine.tally().entries[0].outcomes[0].bytes, 5_000_119);
}
