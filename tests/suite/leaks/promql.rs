use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use super::{assert_check, case, ok, serve};
use crate::support::{Outcome, Running};

const TOKEN: &str = "made-up-token";

/// From the first request for `/push` on, it has a sample with a time of its own, which is never
/// marked as stale. It also seems to restart for every scrape.
fn troubled_target() -> String {
    let (mut pushed, mut starts) = (String::new(), 0);
    serve(move |head| {
        if head.starts_with("GET /push") {
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
            pushed = format!("pushed 7 {}\n", now.as_millis());
        }
        starts += 100;
        ok(format!(
            "{pushed}level 1\nprocess_start_time_seconds {starts}\n"
        ))
    })
}

/// Scrapes itself and `target`.
fn prometheus(target: &str) -> (Running, String) {
    crate::support::prometheus(|address| {
        format!(
            "global: {{scrape_interval: 250ms}}\nscrape_configs:\n\
             - {{job_name: self, static_configs: [{{targets: ['{address}']}}]}}\n\
             - {{job_name: troubled, static_configs: [{{targets: ['{}']}}]}}\n",
            target.trim_start_matches("http://")
        )
    })
}

/// Passes on what is under `/prefix` and has the token.
fn checking_proxy(address: String) -> String {
    serve(move |head| {
        if !head.contains(&format!("authorization: Bearer {TOKEN}")) {
            return ("401 Unauthorized".into(), head.into());
        }
        let path = head
            .split(' ')
            .nth(1)
            .unwrap()
            .strip_prefix("/prefix")
            .unwrap();
        let (mut stream, mut reply) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (
            head.lines().next().unwrap()["HTTP/1.0 ".len()..].into(),
            body.into(),
        )
    })
}

/// Runs one query, and makes sure that the token shows nowhere.
fn ask(url: &str, token: &str, query: &str) -> Outcome {
    let scenario = r#"
        name: One
        params: {url: "", query: ""}
        metrics:
          prom: {prometheus: "{{ url }}", token_file: token}
        phases:
          - phase: p
            steps:
              - check: promql(prom, query) == 1
    "#;
    let case = case(scenario).bytes("token", format!("\u{feff}{token}\r\n"));
    let outcome = case.set("url", url).set("query", query).run();
    assert!(!outcome.lacks(token).result().to_string().contains(token));
    outcome
}

#[test]
fn a_real_server_is_read_over_the_phase() {
    let target = troubled_target();
    let (_prometheus, address) = prometheus(&target);
    let url = checking_proxy(address) + "/prefix/";
    let scenario = r#"
        name: Queries
        params:
          url: ""
          target: ""
          token: {secret: true, type: string, env: TOKEN}
        metrics:
          prom: {prometheus: "{{ url }}", token: "{{ token }}"}
        define:
          goroutines: promql(prom, 'go_goroutines{job="self"}')
          sampled_at: promql(prom, 'timestamp(up{job="self"})')
          requests: promql(prom, 'sum(increase(prometheus_http_requests_total{handler="/metrics"}[$__range]))')
        phases:
          - phase: first-scrape
            steps:
              - hold: 1s
              - http: "{{ target }}/push"
              - repeat: 600
                until: default(pushed, 0) == 7
                steps:
                  - hold: 200ms
                  - record: {pushed: "max(promql(prom, 'pushed'))"}
          - phase: measure
            steps:
              - repeat: 600
                until: default(scrapes, 0) >= 12
                steps:
                  - hold: 200ms
                  - record: {scrapes: count(goroutines)}
              - {check: "p99(goroutines) > 5 and min(goroutines) <= max(goroutines)", as: statistics}
              - {check: "count(sampled_at) <= elapsed / 250ms + 2", as: each-scrape-once}
              - {check: "max(requests) > 0", as: range}
              - {check: "growing(sampled_at, 1800) and trend(sampled_at) < 7200", as: growth}
              - {check: "not growing(promql(prom, 'sum(level)'), 0)", as: restarted}
              - {check: "max(promql(prom, 'pushed')) < 100", as: stale}
              - {check: "max(promql(prom, 'sum(pushed) * 2')) < 100", as: stale-sum}
              - {check: "max(promql(prom, 'pushed', 'first-scrape')) == 7", as: since}
              - {check: "max(promql(prom, 'no_such_metric')) < 1", as: empty}
              - {check: "not (max(promql(prom, 'vector(0) / 0')) > 1)", as: nan}
              - as: text
                check: promql(prom, 'absent(up{a="&step=x+%41 é#"}) + 1') == 2
    "#;
    let outcome = case(scenario)
        .set("url", &url)
        .set("target", target)
        .env("TOKEN", TOKEN)
        .run();
    let result = outcome.exits(1).lacks(TOKEN).result();
    assert!(!result.to_string().contains(TOKEN));
    for name in [
        "statistics",
        "each-scrape-once",
        "range",
        "growth",
        "since",
        "text",
    ] {
        assert_check(&result, name, true, "");
    }
    assert_check(&result, "restarted", false, "the process restarted");
    assert_check(&result, "stale", false, "only samples from before");
    assert_check(&result, "stale-sum", false, "only samples from before");
    assert_check(&result, "empty", false, "matches nothing");
    assert_check(&result, "nan", false, "every value is NaN");

    ask(&url, TOKEN, "vector(1)").exits(0);
    ask(&url, TOKEN, "up")
        .exits(3)
        .says("gives 2 series, which differ in `instance`");
    ask(&url, TOKEN, "sum(up")
        .exits(3)
        .says("Prometheus says")
        .says("unclosed left parenthesis");
    ask(&url, "another-token", "up")
        .exits(3)
        .says("status 401: it refuses the token");
}

#[test]
fn a_server_that_misbehaves_gets_no_further() {
    static FOLLOWED: AtomicBool = AtomicBool::new(false);
    let url = serve(|head| match head.split('/').nth(1).unwrap_or_default() {
        "moved" => ("307 Moved\r\nlocation: /new".into(), String::new()),
        "page" => ok("<html>"),
        "echo" => (
            "500 Error".into(),
            serde_json::json!({"error": head}).to_string(),
        ),
        "partial" if head.contains("query=time") => ok(r#"{"data": {"result": [100, "100"]}}"#),
        "partial" => ok(
            r#"{"warnings": ["a store is down"], "data": {"result": [{"metric": {}, "values": [[100, "1"]]}]}}"#,
        ),
        _ => ok(FOLLOWED.swap(true, Ordering::SeqCst)),
    });
    let at = |path| ask(&format!("{url}/{path}"), TOKEN, "vector(1)");
    at("moved")
        .exits(3)
        .says("give the address that it redirects to");
    assert!(!FOLLOWED.load(Ordering::SeqCst));
    at("page")
        .exits(3)
        .says("not the API of a Prometheus server");
    at("echo").exits(3).says("Bearer <secret>");
    at("partial")
        .exits(0)
        .says("Prometheus warns: a store is down");
}
