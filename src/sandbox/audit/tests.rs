//! What a real API server does too rarely to be caught in the act. `tests/suite/costs` has the rest.

use std::fs::{self, OpenOptions};
use std::io::Write;

use serde_json::json;
use tempfile::TempDir;

use super::*;

struct Server {
    folder: TempDir,
    log: AuditLog,
}

impl Server {
    fn new() -> Server {
        let folder = tempfile::tempdir().unwrap();
        let clients = [("sandbox:app".into(), "app".into())].into();
        let log = AuditLog::new(vec![folder.path().into()], clients);
        Server { folder, log }
    }

    fn write(&self, text: &str) {
        let path = self.folder.path().join("audit.log");
        let file = OpenOptions::new().create(true).append(true).open(path);
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn rotate(&self, name: &str) {
        let folder = self.folder.path();
        fs::rename(folder.join("audit.log"), folder.join(name)).unwrap();
    }

    /// Each series as `VERB CODE COUNT`.
    fn counts(&self) -> Vec<String> {
        let line = |(labels, count): (crate::results::Labels, u64)| {
            let [client, verb, code] = ["client", "verb", "code"].map(|l| labels.get(l).unwrap());
            assert_eq!(client, "app");
            format!("{verb} {code} {count}")
        };
        self.log.counts().unwrap().into_iter().map(line).collect()
    }
}

fn event(id: &str, stage: &str, verb: &str) -> String {
    let event = json!({
        "kind": "Event",
        "auditID": id,
        "stage": stage,
        "verb": verb,
        "user": {"username": "sandbox:app"},
        "objectRef": {"resource": "pods", "namespace": "default", "name": "web"},
        "responseStatus": {"code": 200},
    });
    format!("{event}\n")
}

#[test]
fn every_line_counts_once_through_rotations_and_half_written_lines() {
    let server = Server::new();
    assert_eq!(server.counts(), [""; 0]);
    let get = event("g", "ResponseComplete", "get");
    server.write(&event("w", "ResponseStarted", "watch"));
    server.write(&get[..40]);
    assert_eq!(server.counts(), ["watch 200 1"]);

    server.write(&get[40..]);
    server.rotate("audit-1.log");
    server.write(&get);
    server.rotate("audit-2.log");
    server.write(&event("w", "ResponseComplete", "watch"));
    server.write(&get);
    for _ in 0..2 {
        assert_eq!(server.counts(), ["watch 200 1", "get 200 3"]);
    }
    assert_eq!(fs::read_dir(server.folder.path()).unwrap().count(), 1);
}

#[test]
fn a_scrape_waits_for_a_write_that_is_in_progress() {
    let server = Server::new();
    server.write(&event("a", "RequestReceived", "patch"));
    assert_eq!(server.counts(), [""; 0]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            sleep(Duration::from_millis(50));
            server.write(&event("a", "ResponseComplete", "patch"));
        });
        server.log.await_answers(Duration::MAX);
        assert_eq!(server.counts(), ["patch 200 1"]);
    });
}

#[test]
fn a_write_that_a_killed_server_never_answered_is_awaited_once_and_still_counts() {
    let server = Server::new();
    server.write(&event("a", "RequestReceived", "patch"));
    server.write(&event("a", "ResponseComplete", "patch")[..40]);
    server.log.await_answers(Duration::ZERO);
    server.log.await_answers(Duration::MAX);
    server.log.note_exit();
    server.write(&event("b", "ResponseComplete", "get"));
    assert_eq!(server.counts(), ["patch none 1", "get 200 1"]);
}

#[test]
fn a_line_that_is_no_event_spoils_all_later_counts() {
    let server = Server::new();
    server.write("AUDIT: id=1\n");
    server.write(&event("b", "ResponseComplete", "get"));
    for _ in 0..2 {
        assert!(server.log.counts().unwrap_err().contains("not an event"));
    }
}
