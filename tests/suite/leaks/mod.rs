//! `growing`, `profile` and `promql`, on a controller that leaks and on a real Prometheus server.

mod growth;
mod profiles;
mod promql;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::Value as Json;

use crate::support::{Case, cluster};

/// Answers each request's head with a status line and headers, and a body. Gives its address.
pub fn serve(mut answer: impl FnMut(&str) -> (String, String) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = answer(&head.join("\n"));
            let length = body.len();
            _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
            );
        }
    });
    url
}

pub fn ok(body: impl ToString) -> (String, String) {
    ("200 OK".into(), body.to_string())
}

/// A scenario on the shared cluster.
pub fn case(scenario: &str) -> Case {
    let case = Case::new(scenario).on_cluster();
    case.args(["--namespace", &cluster().namespace()])
}

/// Whether the check of this name passed, and what it saw.
#[track_caller]
fn check(result: &Json, name: &str) -> (bool, String) {
    let phases = result["phases"].as_array().unwrap().iter();
    let mut checks = phases.flat_map(|phase| phase["checks"].as_array().unwrap());
    let found = checks.find(|check| check["name"] == name).expect(name);
    (
        found["passed"] == true,
        found["actual"].as_str().unwrap().into(),
    )
}

#[track_caller]
pub fn assert_check(result: &Json, name: &str, passed: bool, words: &str) {
    let found = check(result, name);
    assert!(
        found.0 == passed && found.1.contains(words),
        "{name}: {found:?}"
    );
}

/// Runs `go` with these arguments, and gives what it printed.
#[track_caller]
fn go(case: &Case, arguments: &[&str]) -> String {
    let output = case.command("go").args(arguments).output();
    let output = output.expect("these tests need `go` on PATH");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
