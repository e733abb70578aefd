//! The sandbox has no kubelet and its pods have no network, so a mock stands in for the last hop.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use base64::prelude::*;
use http::Request;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use k8s_openapi::jiff::Timestamp;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::server::{Answer, answer, client_of, serve_or_hang};
use super::targets::{pod, target};
use super::{assert_refused, select};
use crate::cluster::Client;
use crate::metrics::{
    Auth, Connection, PodAccess, Pods, Read, ServiceAccount, Source, Target, pprof,
};
use crate::stats::Estimate::{self, *};
use crate::stats::Statistic;

const LONG_AGO: i64 = 1_000_000;
/// One empty sample type, and the empty string.
const PROFILE: &str = "\x0a\x00\x32\x00";
const LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default)]
enum Proxy {
    #[default]
    Works,
    Fails(u16),
    Hangs,
}

#[derive(Default)]
struct Cluster {
    /// Each pod's start time and count. One without them does not listen.
    pods: BTreeMap<String, Option<(i64, u32)>>,
    leader: &'static str,
    proxy: Proxy,
    forbids_forward: bool,
    /// The only token that the pods take, if they want one.
    token: Option<&'static str>,
    /// What the pods were asked, as `ROUTE POD METHOD PATH TOKEN`.
    log: Vec<String>,
}

#[derive(Clone, Default)]
struct Mock(Arc<Mutex<Cluster>>);

impl Cluster {
    fn ask(&mut self, route: &str, name: &str, line: &str, token: &str) -> Option<(u16, String)> {
        let (started, count) = self.pods[name]?;
        self.log
            .push(format!("{route} {name} {line} {token}").trim().into());
        Some(match line {
            _ if self.token.is_some_and(|wanted| wanted != token) => (401, String::new()),
            "GET /debug/pprof/heap?gc=1" => (200, PROFILE.into()),
            "POST /busy" => (503, String::new()),
            _ => (
                200,
                format!("process_start_time_seconds {started}\n# TYPE c counter\nc {count}"),
            ),
        })
    }
}

impl Mock {
    /// Pods `a` and `b` have counted 5 and 8.
    async fn start() -> (Mock, Client) {
        let mock = Mock::default();
        mock.run("a", LONG_AGO, 5);
        mock.run("b", LONG_AGO, 8);
        let shared = mock.clone();
        let url = serve_or_hang(move |_, request| shared.handle(request)).await;
        (mock, client_of(&url).await)
    }

    fn state(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock().unwrap()
    }

    fn run(&self, name: &str, started: i64, count: u32) {
        self.state()
            .pods
            .insert(name.into(), Some((started, count)));
    }

    /// The requests that were no probes, since the last call.
    fn requests(&self) -> Vec<String> {
        let log = std::mem::take(&mut self.state().log).into_iter();
        log.filter(|line| !line.contains(" HEAD ")).collect()
    }

    fn handle(&self, request: Request<Incoming>) -> Option<Answer> {
        let (mut state, path) = (self.state(), request.uri().to_string());
        let Some(rest) = path.strip_prefix("/api/v1/namespaces/n/pods/") else {
            let pods = Vec::from_iter(state.pods.keys().map(|name| pod(name)));
            return Some(match request.uri().path() {
                "/api/v1/namespaces/n/pods" => answer(200, json!({"items": pods})),
                "/apis/coordination.k8s.io/v1/namespaces/other/leases/l" => {
                    answer(200, json!({"spec": {"holderIdentity": state.leader}}))
                }
                "/api/v1/namespaces/run/serviceaccounts/scraper/token" => {
                    answer(201, json!({"status": {"token": "short-lived"}}))
                }
                _ => answer(200, "{}"),
            });
        };
        let unreachable = json!({"kind": "Status", "message": "error trying to reach service"});
        match (rest.split_once(":8080/proxy"), state.proxy) {
            (None, _) if state.forbids_forward => Some(answer(403, "")),
            (None, _) => Some(self.tunnel(rest[..1].into(), request)),
            (_, Proxy::Hangs) => None,
            (_, Proxy::Fails(status)) => Some(answer(status, unreachable)),
            (Some((name, path)), Proxy::Works) => {
                let line = format!("{} {path}", request.method());
                let reply = state.ask("proxy", name, &line, "");
                let (status, body) = reply.unwrap_or((503, unreachable.to_string()));
                Some(answer(status, body))
            }
        }
    }

    /// A port-forward's WebSocket, for one request.
    fn tunnel(&self, name: String, request: Request<Incoming>) -> Answer {
        let key = [
            request.headers()["sec-websocket-key"].as_bytes(),
            b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11",
        ]
        .concat();
        let accept = BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &key));
        let mock = self.clone();
        tokio::spawn(async move {
            let mut socket = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
            let [low, high] = 8080u16.to_le_bytes();
            let greeting = [0x82, 3, 0, low, high, 0x82, 3, 1, low, high];
            socket.write_all(&greeting).await.ok()?;
            let length = match socket.read_u16().await.ok()? & 0x7f {
                126 => socket.read_u16().await.ok()?,
                short => short,
            };
            let mask = socket.read_u32().await.ok()?.to_be_bytes();
            let mut data = vec![0; length.into()];
            socket.read_exact(&mut data).await.ok()?;
            let unmasked = data
                .iter()
                .zip(mask.iter().cycle())
                .map(|(byte, mask)| byte ^ mask);
            let head = String::from_utf8(unmasked.skip(1).collect()).unwrap();
            let token = head
                .lines()
                .find_map(|line| line.strip_prefix("authorization: Bearer "));
            let line = head.split(" HTTP/").next()?;
            let (status, body) = mock
                .state()
                .ask("forward", &name, line, token.unwrap_or(""))?;
            let reply = format!(
                "\0HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            let frame = [
                &[0x82, 126][..],
                &(reply.len() as u16).to_be_bytes(),
                reply.as_bytes(),
            ];
            socket.write_all(&frame.concat()).await.ok()?;
            socket.read_u8().await.ok()
        });
        let mut reply = answer(101, "");
        for (name, value) in [
            ("upgrade", "websocket"),
            ("connection", "Upgrade"),
            ("sec-websocket-accept", &accept),
            ("sec-websocket-protocol", "v4.channel.k8s.io"),
        ] {
            reply.headers_mut().insert(name, value.parse().unwrap());
        }
        reply
    }
}

fn now() -> i64 {
    Timestamp::now().as_second()
}

fn to(client: &Client, pods: Pods) -> Connection {
    Connection::new(Target::Pods(pods), client.clone(), Arc::default())
}

fn every_pod() -> Pods {
    Pods {
        all: true,
        ..target("n")
    }
}

fn leader() -> Pods {
    Pods {
        lease: Some("other/l".into()),
        ..target("n")
    }
}

/// A source of every pod, with its window open. It is sampled only when a test says so.
async fn opened() -> (Mock, Source) {
    let (mock, client) = Mock::start().await;
    let sample = Some((Duration::from_secs(3600), vec!["c".into()]));
    let mut source = Source::new("s", to(&client, every_pod()), sample);
    source.patience = Duration::ZERO;
    source.changed().changed().await.unwrap();
    source.open("a", true, true).await.unwrap();
    (mock, source)
}

fn read(source: &Source, selector: &str, read: Read) -> Result<Estimate, String> {
    source
        .read(&select(selector), read)
        .map(|reading| reading.value)
}

/// The deltas of these selectors by the samples and by the window, which must agree.
async fn deltas<const N: usize>(source: &Source, selectors: [&str; N]) -> [Estimate; N] {
    let deltas = || selectors.map(|selector| read(source, selector, Read::Delta).unwrap());
    source.sample_now().await;
    let sampled = deltas();
    source.close("a").await.unwrap();
    assert_eq!(deltas(), sampled);
    sampled
}

#[tokio::test]
async fn every_pod_is_summed_and_one_that_comes_counts_from_zero() {
    let (mock, source) = opened().await;
    mock.run("a", LONG_AGO, 15);
    mock.run("b", LONG_AGO, 28);
    mock.run("c", now(), 3);
    let gains = deltas(&source, ["c", "c instance=b", "c instance=~a|c"]).await;
    assert_eq!(gains, [Exact(33.0), Exact(20.0), Exact(13.0)]);
    assert_eq!((source.restarts(), source.take_warnings()), (Ok(0), vec![]));
    let instances = source.sampled(tokio::time::Instant::now()).into_iter();
    let instances = instances.map(|series| series.labels["instance"].clone());
    assert_eq!(Vec::from_iter(instances), ["a", "b", "c"]);

    source.open("later", false, false).await.unwrap();
    let (moved, window) = source.close("a").await.unwrap();
    let saved = moved
        .iter()
        .filter_map(|series| Some((series.labels.get("instance")?, series.delta?)));
    assert_eq!(
        Vec::from_iter(saved),
        [("a", 10.0), ("b", 20.0), ("c", 3.0)]
    );
    assert_eq!(window.instances, ["a", "b", "c"]);
}

#[tokio::test]
async fn a_restart_bounds_only_the_figures_of_its_own_pod() {
    let (mock, source) = opened().await;
    mock.run("a", LONG_AGO, 15);
    mock.run("b", now(), 0);
    let gains = deltas(&source, ["c", "c instance=a", "c instance=b"]).await;
    assert_eq!(gains, [Above(10.0), Exact(10.0), Above(0.0)]);
    assert_eq!(source.restarts(), Ok(1));
    assert_eq!(source.take_warnings()[0], "source `s`: `b` restarted");
}

#[tokio::test]
async fn a_pod_that_is_replaced_takes_its_count_with_it() {
    let (mock, source) = opened().await;
    mock.run("a", LONG_AGO, 15);
    mock.state().pods.remove("b");
    let started = now();
    mock.run("c", started, 3);
    let gains = deltas(&source, ["c", "c instance!=b"]).await;
    assert_eq!(gains, [Above(13.0), Exact(13.0)]);
    assert_eq!(read(&source, "c", Read::Last), Ok(Exact(18.0)));
    assert_eq!(source.restarts(), Ok(1));

    source.open("a", true, false).await.unwrap();
    mock.run("c", started, 4);
    assert_eq!(deltas(&source, ["c"]).await, [Exact(1.0)]);
}

#[tokio::test]
async fn a_pod_that_only_samples_saw_makes_the_window_a_bound() {
    let (mock, source) = opened().await;
    mock.run("c", now(), 3);
    source.sample_now().await;
    mock.state().pods.remove("c");
    let window = source.close("a").await.unwrap().1;
    assert_eq!(
        window.unread.unwrap(),
        "`c` was gone when the window closed"
    );
    assert_eq!(read(&source, "c", Read::Delta), Ok(Above(0.0)));
}

#[tokio::test]
async fn an_old_pod_that_comes_to_match_adds_nothing() {
    let (mock, source) = opened().await;
    mock.run("c", LONG_AGO, 900);
    assert_eq!(deltas(&source, ["c"]).await, [Above(0.0)]);
}

#[tokio::test]
async fn a_pod_that_does_not_answer_is_missed_but_has_not_restarted() {
    let (mock, source) = opened().await;
    mock.run("a", LONG_AGO, 15);
    mock.state().pods.insert("b".into(), None);
    let gains = deltas(&source, ["c", "c instance=a"]).await;
    assert_eq!(gains, [Above(10.0), Exact(10.0)]);
    assert_eq!(read(&source, "c", Read::Last), Ok(Above(15.0)));
    assert_eq!(
        read(&source, "c", Read::Of(Statistic::Max)),
        Ok(Above(15.0))
    );
    let why = "only 1 of 2 instances were read, and not `b`";
    assert_refused(read(&source, "c", Read::Of(Statistic::Avg)), why);
    assert_refused(source.time_series(&select("c"), false).map(drop), why);
    assert_refused(source.restarts(), why);

    mock.run("b", LONG_AGO, 9);
    source.close("a").await.unwrap();
    assert_eq!(read(&source, "c", Read::Delta), Ok(Exact(11.0)));
    assert_eq!(source.restarts(), Ok(0));
}

#[tokio::test]
async fn one_pod_of_several_is_only_a_lower_bound() {
    let (mock, client) = Mock::start().await;
    let source = Source::new("s", to(&client, target("n")), None);
    source.open("a", true, false).await.unwrap();
    mock.run("a", LONG_AGO, 7);
    source.close("a").await.unwrap();
    assert_eq!(read(&source, "c", Read::Delta), Ok(Above(2.0)));
    assert!(
        source.take_warnings()[0].contains("2 pods match and only `a` is read; set `all: true`")
    );
}

#[tokio::test]
async fn a_new_leader_is_another_process() {
    let (mock, client) = Mock::start().await;
    let source = Source::new("s", to(&client, leader()), None);
    mock.state().leader = "a_1";
    source.open("a", true, false).await.unwrap();
    mock.state().leader = "b_2";
    mock.run("b", now(), 8);
    assert_eq!(source.close("a").await.unwrap().1.restarts, 1);
    assert_eq!(read(&source, "c", Read::Delta), Ok(Above(8.0)));
}

#[tokio::test]
async fn a_profile_comes_from_the_pod_that_is_scraped() {
    let (mock, client) = Mock::start().await;
    mock.state().leader = "b_1";
    let scraped = to(&client, leader());
    scraped.request("GET", None).await.unwrap();
    let server = to(
        &client,
        Pods {
            path: pprof::beside("/metrics"),
            ..target("n")
        },
    );
    server.choose_like(&scraped);
    let profile = pprof::fetch(&server, "heap", Duration::ZERO).await.unwrap();
    assert_eq!(
        (profile.body, profile.pod.unwrap()),
        (PROFILE.into(), "b".into())
    );
}

#[tokio::test]
async fn a_proxy_that_cannot_dial_gives_way_to_a_port_forward_without_a_token() {
    for proxy in [Proxy::Fails(502), Proxy::Fails(503), Proxy::Hangs] {
        let (mock, client) = Mock::start().await;
        mock.state().proxy = proxy;
        let pods = to(&client, every_pod());
        assert_eq!(pods.request("POST", None).await.unwrap().len(), 2);
        let mut requests = mock.requests();
        requests.sort();
        assert_eq!(
            requests,
            ["forward a POST /metrics", "forward b POST /metrics"]
        );
        pods.scrape(LIMIT).await.unwrap();
        assert_eq!(mock.state().log, ["forward a GET /metrics"]);
    }
}

#[tokio::test]
async fn a_pod_s_own_503_is_not_taken_for_the_proxy_s() {
    let (mock, client) = Mock::start().await;
    let busy = to(
        &client,
        Pods {
            path: "/busy".into(),
            ..target("n")
        },
    );
    assert_eq!(busy.request("POST", None).await.unwrap()[0].0, 503);
    assert_eq!(mock.requests(), ["proxy a POST /busy"]);
}

#[tokio::test]
async fn a_silent_proxy_and_a_forbidden_port_forward_are_both_named() {
    let (mock, client) = Mock::start().await;
    (mock.state().proxy, mock.state().forbids_forward) = (Proxy::Hangs, true);
    assert_refused(
        to(&client, target("n"))
            .scrape(Duration::from_secs(8))
            .await
            .map(drop),
        "unable to dial pod ports, and a port-forward failed too: these credentials may not use `pods/portforward`",
    );
}

#[tokio::test]
async fn the_kubeconfig_s_token_is_the_last_that_a_pod_is_offered() {
    let (mock, client) = Mock::start().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "from-file\n").unwrap();
    for (auth, wanted, offered) in [
        (
            Auth::Cluster,
            "short-lived",
            &["short-lived", "short-lived"][..],
        ),
        (
            Auth::TokenFile(file.path().into()),
            "from-file",
            &["from-file", "from-file"],
        ),
        (
            Auth::Cluster,
            "made-up",
            &["short-lived", "made-up", "made-up"],
        ),
    ] {
        mock.state().token = Some(wanted);
        let (namespace, name) = ("run".into(), "scraper".into());
        let access = Arc::new(PodAccess::new(ServiceAccount::Ready { namespace, name }));
        let pods = Connection::new(
            Target::Pods(Pods {
                auth,
                ..target("n")
            }),
            client.clone(),
            access,
        );
        for _ in 0..2 {
            pods.scrape(LIMIT).await.unwrap();
        }
        let expected = offered
            .iter()
            .map(|token| format!("forward a GET /metrics {token}"));
        assert_eq!(mock.requests(), Vec::from_iter(expected));
        assert_eq!(pods.take_warnings().len(), usize::from(wanted == "made-up"));
    }
    let without = to(&client, target("n"));
    assert_refused(without.scrape(LIMIT).await.map(drop), "needs `auth: true`");
}
