//! Pages, streaming lists and watchers.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use bytes::Bytes;
use h2::SendStream;

use super::server::{Http2, PLAIN, Server};
use super::*;
use crate::load::deliveries::Deliveries;
use crate::load::wire::{ChangeId, Encoding, Framer};

fn event(kind: &str, version: u64) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{}}}\n", object(version))
}

/// With another's uid first, as a custom resource has it.
fn object(version: u64) -> String {
    format!(
        r#"{{"metadata":{{"ownerReferences":[{{"uid":"o"}}],"resourceVersion":"{version}","uid":"u"}}}}"#
    )
}

/// A protobuf field of under 128 bytes.
fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

fn watchers(count: usize) -> Vec<Watchers> {
    vec![Watchers {
        target: 0,
        count,
        request: get("/w?watch=true"),
        resource_version: Some(1),
    }]
}

#[tokio::test]
async fn pages_are_followed_wherever_the_metadata_stands() {
    let server = Server::http2(PLAIN, async |mut call| {
        let items = format!(
            r#""items":[{}]"#,
            vec![r#"{"metadata":{"continue":"no"}}"#; 9000].join(",")
        );
        let page = match call
            .request
            .uri()
            .query()
            .unwrap()
            .rsplit('=')
            .next()
            .unwrap()
        {
            "5" => format!(r#"{{"metadata":{{"continue":"a+"}},{items}}}"#),
            "a%2B" => format!(r#"{{{items},"kind":"L","metadata":{{"continue":"b"}}}}"#),
            "b" => format!(r#"{{{items},"metadata":{{"continue":""}}}}"#),
            _ => "<html>".into(),
        };
        call.reply(200, page);
    });
    let server = server.await;
    let mut lists = spec(
        server.target(),
        &["/l?resourceVersion=9&limit=5", "/l?limit=6"],
    );
    lists
        .mix
        .iter_mut()
        .for_each(|entry| entry.reading = Reading::Pages);
    let tally = run(lists).await;
    assert_eq!(all_outcomes(&tally), ["200×3", "protocol×1"]);
    assert_eq!(
        server.paths()[1..3],
        ["/l?limit=5&continue=a%2B", "/l?limit=5&continue=b"]
    );
    assert_eq!(tally.entries[0].whole_lists.count(), 1);
}

#[tokio::test]
async fn a_streaming_list_ends_only_at_its_bookmark() {
    let server = Server::http2(PLAIN, async |mut call| {
        let last = match call.request.uri().path() {
            "/whole" => {
                r#"{"type":"BOOKMARK","object":{"metadata":{"annotations":{"k8s.io/initial-events-end":"true"}}}}"#
            }
            "/error" => r#"{"type":"ERROR","object":{"kind":"Status","message":"old","code":410}}"#,
            _ => return call.reply(200, event("ADDED", 1) + &event("BOOKMARK", 2)),
        };
        let mut stream = call.head(200);
        stream
            .send_data(format!("{}{last}\n", event("ADDED", 1)).into(), false)
            .unwrap();
        std::future::poll_fn(|cx| stream.poll_reset(cx)).await.ok();
    });
    let mut lists = spec(server.await.target(), &["/whole", "/error", "/cut"]);
    lists
        .mix
        .iter_mut()
        .for_each(|entry| entry.reading = Reading::InitialEvents);
    assert_eq!(
        all_outcomes(&run(lists).await),
        ["200×1", "410×1", "protocol×1"]
    );
}

#[test]
fn events_are_the_same_however_they_are_cut() {
    let metadata = field(1, &[field(5, b"u"), field(6, b"7")].concat());
    let object = [b"k8s\0".to_vec(), field(1, b""), field(2, &metadata)].concat();
    let message = [field(1, b"ADDED"), field(2, &field(1, &object))].concat();
    let frame = [&(message.len() as u32).to_be_bytes()[..], &message].concat();
    for (encoding, one) in [
        (Encoding::Protobuf, frame),
        (Encoding::Json, event("ADDED", 7).into_bytes()),
    ] {
        for size in 1..=one.len() * 3 {
            let (mut framer, mut seen) = (Framer::new(encoding), Vec::new());
            for chunk in one.repeat(3).chunks(size) {
                framer
                    .push(chunk, |event| {
                        seen.push((event.kind.to_vec(), event.object.change()))
                    })
                    .unwrap();
            }
            assert_eq!(
                seen,
                vec![(b"ADDED".to_vec(), Some(ChangeId::new(b"u", Some(7)))); 3]
            );
        }
    }
}

#[tokio::test]
async fn each_write_is_timed_to_each_watcher_even_after_a_watch_ends() {
    // The open watches, and the latest version.
    let store = Arc::new(Mutex::new((Vec::<SendStream<Bytes>>::new(), 1)));
    let server = Server::http2(PLAIN, move |mut call| {
        let (streams, version) = &mut *store.lock().unwrap();
        if let Some(query) = call.request.uri().query() {
            let seen: u64 = query.rsplit('=').next().unwrap().parse().unwrap();
            let backlog: String = (seen + 1..=*version)
                .map(|it| event("MODIFIED", it))
                .collect();
            streams.push(call.head(200));
            streams
                .last_mut()
                .unwrap()
                .send_data(backlog.into(), false)
                .unwrap();
        } else {
            *version += 1;
            for stream in streams.iter_mut() {
                stream
                    .send_data(event("MODIFIED", *version).into(), false)
                    .unwrap();
            }
            if *version == 5 {
                streams
                    .pop()
                    .unwrap()
                    .send_data(Bytes::new(), true)
                    .unwrap();
            }
            call.reply(200, object(*version));
        }
        async {}
    });
    let mut writes = Spec {
        watchers: watchers(3),
        count: Some(10),
        ..spec(server.await.target(), &["/"])
    };
    writes.mix[0].reading = Reading::WatchedWrite;
    let tally = run(writes).await;
    let watched = &tally.watchers[0];
    assert_eq!(
        (
            watched.delay.count(),
            watched.events,
            watched.ended,
            watched.missed
        ),
        (30, 30, 1, 0)
    );
    assert_eq!(outcomes(&watched.opened), "200×4");
}

#[test]
fn events_may_come_before_their_reply_or_never() {
    let (start, change) = (Instant::now(), |version| ChangeId::new(b"u", Some(version)));
    let at = |millis| start + Duration::from_millis(millis);
    let mut deliveries = Deliveries::new([(2, 0)].into_iter());
    let [early, half_seen, unseen] = [0, 0, 0].map(|sent| deliveries.sending(at(sent)));
    deliveries.arrived(0, change(1), at(4));
    deliveries.arrived(0, change(99), at(5));
    deliveries.answered(half_seen, Some(change(2)), at(6));
    deliveries.answered(early, Some(change(1)), at(7));
    deliveries.answered(unseen, Some(change(3)), at(7));
    deliveries.arrived(0, change(1), at(8));
    deliveries.arrived(0, change(2), at(20));
    assert!(!deliveries.is_settled(at(5000)) && deliveries.is_settled(at(60_000)));
    deliveries.expire(Duration::ZERO);
    let mut tally = Tally {
        watchers: vec![WatchTally::default()],
        ..Tally::default()
    };
    deliveries.add_to(&mut tally);
    let WatchTally { delay, missed, .. } = &tally.watchers[0];
    assert_eq!(
        (delay.count(), delay.sum(), *missed, tally.unseen_writes),
        (3, 0.032, 1, 1)
    );
}

#[test]
fn a_line_of_watchers_that_stalls_is_not_hidden_by_another_on_the_same_objects() {
    let (now, change) = (Instant::now(), ChangeId::new(b"u", Some(1)));
    let mut deliveries = Deliveries::new([(1, 0), (3, 0), (5, 1)].into_iter());
    let write = deliveries.sending(now);
    deliveries.answered(write, Some(change), now);
    deliveries.arrived(0, change, now);
    deliveries.expire(Duration::ZERO);
    let mut tally = Tally {
        watchers: vec![WatchTally::default(); 3],
        ..Tally::default()
    };
    deliveries.add_to(&mut tally);
    let missed: Vec<_> = tally.watchers.iter().map(|group| group.missed).collect();
    assert_eq!(missed, [0, 3, 0]);
    assert!(!Deliveries::new([(0, 0)].into_iter()).has_watchers());
}

#[tokio::test]
async fn watchers_that_cannot_fit_on_the_connections_are_refused() {
    let server = Server::http2(
        Http2 {
            max_streams: 4,
            ..PLAIN
        },
        async |_| (),
    )
    .await;
    let crowded = Spec {
        watchers: watchers(8),
        connections: Some(2),
        ..spec(server.target(), &["/"])
    };
    let refusal = Engine::open(crowded).await.err();
    assert!(
        matches!(refusal, Some(Error::TooFewConnections { streams: 4 })),
        "{refusal:?}"
    );
}
