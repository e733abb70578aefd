//! Loads on a server that stalls and fails on request.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::{in_given_namespace, record};
use crate::support::Case;

/// `/stall` answers nothing from 1 s to 3 s after it is first asked for, `/hang` never answers,
/// and `/status/N` answers with that status.
#[derive(Default)]
struct Server {
    first_stall: OnceLock<Instant>,
    heads: Mutex<Vec<String>>,
}

impl Server {
    fn start(scenario: &str) -> (Case, Arc<Server>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Arc::new(Server::default());
        let shared = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || server.serve(stream));
            }
        });
        (in_given_namespace(scenario).0.set("url", url), server)
    }

    fn serve(&self, mut stream: TcpStream) -> Option<()> {
        let mut lines = BufReader::new(stream.try_clone().ok()?)
            .lines()
            .map_while(Result::ok);
        loop {
            let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
            let path = head.first()?.split(' ').nth(1)?;
            self.heads.lock().unwrap().push(head.join("\n"));
            if path == "/hang" {
                continue;
            }
            if path == "/stall" {
                let age = self.first_stall.get_or_init(Instant::now).elapsed();
                if age.as_secs() >= 1 {
                    std::thread::sleep(Duration::from_secs(3).saturating_sub(age));
                }
            }
            let status = path.strip_prefix("/status/").unwrap_or("200");
            let reply = format!("HTTP/1.1 {status} X\r\ncontent-length: 7\r\n\r\nas told");
            stream.write_all(reply.as_bytes()).ok()?;
        }
    }
}

#[test]
fn a_stall_of_two_seconds_in_four_shows_in_p90_and_no_answer_passes_no_limit() {
    let (case, server) = Server::start(
        r#"
        name: Stall
        params: {url: ""}
        phases:
          - phase: stall
            steps:
              - load: {http: "{{ url }}/stall"}
                rate: 50/s
                for: 4s
                concurrency: 4
                as: calls
              - record: {slow: p90(calls.request_seconds), sent: delta(calls.requests_total)}
          - phase: hang
            steps:
              - load: [{http: "{{ url }}/hang"}, {http: {url: "{{ url }}/item/{{ index }}?a=b"}}]
                rate: 20/s
                count: 10
                timeout: 1s
                tolerate: 100%
                as: calls
              - check: p90(calls.request_seconds) < 1h
                as: unanswered
              - check: delta(calls.requests_total{code="timeout", resource="/hang"}) == 5
        "#,
    );
    let outcome = case.run();
    outcome
        .exits(1)
        .says("✗ unanswered")
        .says("1 of 2 checks passed");
    assert!(
        record(&outcome, "stall", "slow").as_f64() > Some(1.4),
        "{outcome}"
    );
    assert_eq!(record(&outcome, "stall", "sent"), 200);
    let heads = server.heads.lock().unwrap().join("\n").to_lowercase();
    assert!(heads.contains("get /item/5?a=b ") && !heads.contains("authorization"));
}

#[test]
fn a_backlog_that_is_given_up_fails_the_step() {
    let (case, _server) = Server::start(
        r#"
        name: Backlog
        params: {url: ""}
        phases:
          - phase: behind
            steps:
              - {load: {http: "{{ url }}/hang"}, rate: 4/s, for: 5s, concurrency: 1, timeout: 11s, tolerate: 50%}
        "#,
    );
    case.run()
        .exits(1)
        .says("20 of 20 requests failed")
        .says("× unsent");
}

#[test]
fn in_the_background_it_is_read_as_it_runs_and_its_failures_fail_the_phase() {
    let (case, server) = Server::start(
        r#"
        name: Background
        params: {url: ""}
        phases:
          - each: [200, 503]
            as: status
            phases:
              - phase: with-{{ status }}
                steps:
                  - background:
                      - {load: {http: "{{ url }}/status/{{ status }}"}, rate: 50/s, for: 10m, as: calls}
                  - wait: delta(calls.requests_total) >= 20
                  - check: delta(calls.requests_total{code=status}) == delta(calls.requests_total)
        "#,
    );
    let outcome = case.run();
    outcome
        .exits(1)
        .says("× 503 for `http")
        .says("2 of 2 checks passed");
    let sent = |phase| {
        outcome.phase(phase)["loads"][0]["requests"]
            .as_u64()
            .unwrap()
    };
    let received = server.heads.lock().unwrap().len() as u64;
    assert_eq!(sent("with-200") + sent("with-503"), received);
}

#[test]
fn a_search_judges_each_trial_alone_and_not_one_that_perfdsl_could_not_send() {
    let (case, _) = Server::start(
        r#"
        name: Search
        params: {url: ""}
        phases:
          - phase: amount
            steps:
              - search: {from: 4, to: 32, within: 4}
                as: amount
                save: most
                steps:
                  - {load: {http: "{{ url }}/"}, count: int(amount), rate: 100/s, as: calls}
                  - check: delta(calls.requests_total) <= 16
          - phase: too-fast
            steps:
              - search: {from: 100000, to: 200000}
                as: qps
                steps:
                  - load: {http: "{{ url }}/{% for i in range(20000) %}{% endfor %}{{ index }}"}
                    rate: qps/s
                    for: 1s
                    count: 2000
                    timeout: 1s
                    tolerate: 100%
                    as: calls
                  - check: p50(calls.request_seconds) < 1h
        "#,
    );
    let outcome = case.run();
    let searches = &outcome.exits(0).result()["searches"];
    assert!(
        (13.0..17.0).contains(&searches[0]["answer"].as_f64().unwrap()),
        "{outcome}"
    );
    let trial = &searches[1]["trials"][0];
    assert_eq!(
        (&trial["finding"], &trial["checks"][0]["passed"]),
        (&"not_sent".into(), &false.into())
    );
    outcome.says("perfdsl itself limited");
}
