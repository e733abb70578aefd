//! An OIDC issuer whose refresh tokens are good for one use.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;

use super::kubeconfigs::{Destination, assert_both_work, assert_perfdsl_works};
use super::tool;
use crate::support::Case;

const FAR_OFF: u64 = 4_000_000_000;

fn id_token(serial: u32, expiry: u64) -> String {
    let claims = json!({"serial": serial, "exp": expiry}).to_string();
    format!("e30.{}.unsigned", BASE64_URL_SAFE_NO_PAD.encode(claims))
}

/// Takes `refresh-N` once, for ID token N+1. Gives its URL, and the count of refreshes.
fn issuer() -> (String, Arc<AtomicU32>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (refreshes, endpoint) = (Arc::new(AtomicU32::new(0)), format!("{url}/token"));
    let count = refreshes.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut reader = BufReader::new(&client);
            let lines = reader.by_ref().lines().map_while(Result::ok);
            let head: Vec<_> = lines
                .take_while(|line| !line.is_empty())
                .map(|line| line.to_lowercase())
                .collect();
            let length = head
                .iter()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut form = String::new();
            reader
                .take(length.unwrap_or(0))
                .read_to_string(&mut form)
                .unwrap();
            let serial = count.load(Ordering::SeqCst);
            let has = |field: &str| form.split('&').any(|given| given == field);
            let (status, reply) = if head[0].starts_with("get /.well-known/openid-configuration ") {
                (200, json!({"token_endpoint": endpoint}))
            } else if has("client_id=cli") && has(&format!("refresh_token=refresh-{serial}")) {
                count.store(serial + 1, Ordering::SeqCst);
                let (id, refresh) = (
                    id_token(serial + 1, FAR_OFF),
                    format!("refresh-{}", serial + 1),
                );
                (
                    200,
                    json!({"access_token": "unused", "id_token": id, "refresh_token": refresh}),
                )
            } else {
                (400, json!({"error": "invalid_grant"}))
            };
            let head = "content-type: application/json\r\nconnection: close";
            write!(client, "HTTP/1.1 {status} -\r\n{head}\r\n\r\n{reply}").unwrap();
        }
    });
    (url, refreshes)
}

/// A user whose ID token has expired, in the second file of `KUBECONFIG`, which is a link.
fn logged_out(destination: &Destination, issuer: &str, refresh_token: &str) -> Case {
    let users = format!(
        "
        preferences: {{colors: true}}
        users:
        - {{name: 'on', user: {{token: '0123'}}}}
        - name: u
          user:
            auth-provider:
              name: oidc
              config:
                client-id: cli
                idp-issuer-url: {issuer}
                id-token: {}
                refresh-token: {refresh_token}
        ",
        id_token(0, 1)
    );
    let rest = "{current-context: good, clusters: [CLUSTER], contexts: [CONTEXT]}";
    let case = destination.case(&[("rest", rest), ("users", &users)], "rest:link");
    std::fs::set_permissions(case.path("users"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("users", case.path("link")).unwrap();
    destination.proxy.require_token(&id_token(1, FAR_OFF));
    case
}

/// Lets ID token `serial` expire, for the cluster and in the kubeconfig.
fn expire(destination: &Destination, case: &Case, serial: u32) {
    let text = std::fs::read_to_string(case.path("users")).unwrap();
    assert!(text.contains(&id_token(serial, FAR_OFF)), "{text}");
    std::fs::write(
        case.path("users"),
        text.replace(&id_token(serial, FAR_OFF), &id_token(serial, 1)),
    )
    .unwrap();
    destination
        .proxy
        .require_token(&id_token(serial + 1, FAR_OFF));
}

#[test]
fn a_rotating_refresh_token_is_used_once_and_kubectl_gets_the_next() {
    let (destination, (issuer, refreshes)) = (Destination::new(), issuer());
    let scenario = "{name: LoggedIn, phases: [{phase: p, steps: [check: none(pods), exec: [kubectl, get, configmap, mark]]}]}";
    let case = logged_out(&destination, &issuer, "refresh-0").file("scenario.yaml", scenario);
    let runner = case
        .clone()
        .args(["--namespace", &destination.namespace, "-vvv"]);
    for running in [runner.spawn(), runner.spawn()] {
        running
            .wait()
            .exits(0)
            .lacks("refresh-")
            .lacks(&id_token(1, FAR_OFF));
    }
    assert_both_work(&case);
    assert_eq!(refreshes.load(Ordering::SeqCst), 1);
    assert!(case.path("link").is_symlink());
    assert_eq!(
        case.path("users").metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
    let other = [
        "config",
        "view",
        "--raw",
        "-o",
        "jsonpath={.users[?(@.name=='on')].user.token}",
    ];
    assert_eq!(tool(&case, "kubectl", &other).exits(0).stdout, "0123");

    expire(&destination, &case, 1);
    assert_both_work(&case);
    expire(&destination, &case, 2);
    assert_perfdsl_works(&case);
    assert_eq!(refreshes.load(Ordering::SeqCst), 3);
}

#[test]
fn a_run_takes_up_the_tokens_that_kubectl_got_meanwhile() {
    let (destination, (issuer, refreshes)) = (Destination::new(), issuer());
    let scenario = "
        name: Long
        phases:
          - phase: p
            steps:
              - exec: [sh, -c, 'touch paused; while [ -e paused ]; do sleep 0.05; done']
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: later}}
              - exec: [kubectl, get, configmap, later]
        ";
    let case = logged_out(&destination, &issuer, "refresh-0").file("scenario.yaml", scenario);
    let mut running = case
        .clone()
        .args(["--namespace", &destination.namespace])
        .spawn();
    running.wait_for_file("paused");
    running.signal(nix::sys::signal::SIGSTOP);
    expire(&destination, &case, 1);
    tool(&case, "kubectl", &["get", "configmap", "mark"]).exits(0);
    running.signal(nix::sys::signal::SIGCONT);
    std::fs::remove_file(case.path("paused")).unwrap();
    running.wait().exits(0);
    assert_eq!(refreshes.load(Ordering::SeqCst), 2);
}

#[test]
fn a_refresh_token_that_is_used_up_is_explained() {
    let (destination, (issuer, _)) = (Destination::new(), issuer());
    let outcome = logged_out(&destination, &issuer, "refresh-9").perfdsl(&["eval", "count(pods)"]);
    outcome
        .exits(3)
        .says("invalid_grant")
        .says("log in again")
        .lacks("refresh-9");
}
