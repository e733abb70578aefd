//! API servers and balancers that the sandbox cannot be made into: twins, ties and failures.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use http::Request;
use hyper::body::Incoming;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::select;
use super::server::{Answer, answer, client_of, serve_or_hang};
use crate::metrics::{Connection, Read, Source, Target};
use crate::stats::Estimate::{self, *};

const LONG_AGO: i64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
enum Balancer {
    RoundRobin,
    Random,
    EachRequest,
}

struct Server {
    address: &'static str,
    started: i64,
    count: u32,
    is_reachable: bool,
}

struct Cluster {
    servers: Vec<Server>,
    balancer: Balancer,
    /// Whether the Leases and `/metrics/slis` may be read.
    is_open: bool,
    random: fastrand::Rng,
    /// The server of each connection.
    pinned: HashMap<usize, usize>,
}

#[derive(Clone)]
struct Mock(Arc<Mutex<Cluster>>);

impl Cluster {
    fn handle(&mut self, connection: usize, request: Request<Incoming>) -> Answer {
        let reachable = (0..self.servers.len()).filter(|&n| self.servers[n].is_reachable);
        let reachable = Vec::from_iter(reachable);
        let next = reachable[match self.balancer {
            Balancer::RoundRobin => connection % reachable.len(),
            _ => self.random.usize(..reachable.len()),
        }];
        let server = &self.servers[match self.balancer {
            Balancer::EachRequest => next,
            _ => *self.pinned.entry(connection).or_insert(next),
        }];
        let Server {
            address,
            started,
            count,
            ..
        } = server;
        let page = format!("# TYPE c counter\nc {count}\nprocess_start_time_seconds {started}\n");
        let leases = self.servers.iter().enumerate().map(|(number, server)| {
            let holder = format!("{number}_{}", server.started);
            json!({"spec": {"holderIdentity": holder, "renewTime": "2020-01-01T00:00:00Z"}})
        });
        let mut reply = match request.uri().path() {
            _ if !server.is_reachable => answer(503, ""),
            "/version" => answer(200, "{}"),
            "/api" => answer(
                200,
                json!({"serverAddressByClientCIDRs": [{"serverAddress": address}]}),
            ),
            "/metrics" => answer(200, page),
            _ if !self.is_open => answer(403, ""),
            "/metrics/slis" => answer(200, page),
            _ => answer(200, json!({"items": Vec::from_iter(leases)})),
        };
        if !server.is_reachable {
            reply
                .headers_mut()
                .insert("connection", "close".parse().unwrap());
        }
        reply
    }
}

impl Mock {
    /// From each server's address, and its start in seconds after the first's.
    async fn start(
        balancer: Balancer,
        is_open: bool,
        servers: &[(&'static str, i64)],
    ) -> (Mock, Source) {
        let servers = servers
            .iter()
            .zip(1..)
            .map(|(&(address, later), number)| Server {
                address,
                started: LONG_AGO + later,
                count: 1000 * number,
                is_reachable: true,
            });
        let mock = Mock(Arc::new(Mutex::new(Cluster {
            servers: servers.collect(),
            balancer,
            is_open,
            random: fastrand::Rng::with_seed(1),
            pinned: HashMap::new(),
        })));
        let shared = mock.clone();
        let url = serve_or_hang(move |connection, request| {
            Some(shared.state().handle(connection, request))
        });
        let (target, client) = (Target::Path("/metrics".into()), client_of(&url.await).await);
        let mut source = Source::new("api", Connection::new(target, client, Arc::default()), None);
        source.patience = Duration::ZERO;
        (mock, source)
    }

    fn state(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock().unwrap()
    }

    /// A window in which each server counts 10, and then `meanwhile` happens. Gives its delta, its
    /// restarts and why it lacks a server.
    async fn window(
        &self,
        source: &Source,
        meanwhile: impl FnOnce(&mut Vec<Server>),
    ) -> (Estimate, u32, String) {
        source.open("a", true, false).await.unwrap();
        self.state()
            .servers
            .iter_mut()
            .for_each(|server| server.count += 10);
        meanwhile(&mut self.state().servers);
        let window = source.close("a").await.unwrap().1;
        let delta = source.read(&select("c"), Read::Delta).unwrap().value;
        (delta, window.restarts, window.unread.unwrap_or_default())
    }
}

#[tokio::test]
async fn every_server_is_summed_however_they_are_told_apart() {
    let distinct = &[("a", 0), ("b", 5), ("c", 9)][..];
    let (started_together, one_address) = (&[("a", 0), ("b", 0)][..], &[("a", 0), ("a", 5)][..]);
    for (balancer, is_open, servers) in [
        (Balancer::RoundRobin, true, distinct),
        (Balancer::Random, true, distinct),
        (Balancer::Random, false, distinct),
        (Balancer::EachRequest, true, distinct),
        (Balancer::Random, true, started_together),
        (Balancer::Random, true, one_address),
        (Balancer::RoundRobin, false, one_address),
    ] {
        let (mock, source) = Mock::start(balancer, is_open, servers).await;
        for _ in 0..3 {
            let whole = (Exact(10.0 * servers.len() as f64), 0, String::new());
            assert_eq!(
                mock.window(&source, |_| ()).await,
                whole,
                "{balancer:?} {servers:?}"
            );
        }
        assert_eq!(source.take_warnings(), [""; 0]);
    }
}

#[tokio::test]
async fn a_server_that_only_the_leases_know_makes_a_lower_bound() {
    let (mock, source) = Mock::start(Balancer::RoundRobin, true, &[("a", 0), ("b", 5)]).await;
    mock.state().servers[1].is_reachable = false;
    let why = "only 1 of 2 API servers could be reached, as counted by the identity Leases in `kube-system`";
    assert_eq!(
        mock.window(&source, |_| ()).await,
        (Above(10.0), 0, why.into())
    );
    let found = mock.window(&source, |servers| servers[1].is_reachable = true);
    assert_eq!(found.await, (Above(10.0), 0, why.into()));
    assert_eq!(
        mock.window(&source, |_| ()).await,
        (Exact(20.0), 0, "".into())
    );
}

#[tokio::test]
async fn a_server_that_is_away_for_a_while_has_not_restarted() {
    for is_open in [true, false] {
        let (mock, source) =
            Mock::start(Balancer::RoundRobin, is_open, &[("a", 0), ("b", 5)]).await;
        for is_reachable in [false, false, true] {
            let window = mock.window(&source, |servers| servers[1].is_reachable = is_reachable);
            let (delta, restarts, why) = window.await;
            assert_eq!((delta, restarts), (Above(10.0), 0));
            assert!(why.starts_with("only 1 of 2 "), "{why}");
        }
        assert_eq!(
            mock.window(&source, |_| ()).await,
            (Exact(20.0), 0, "".into())
        );
    }
}

#[tokio::test]
async fn a_server_may_restart_or_join() {
    let now = Timestamp::now().as_second();
    let (mock, source) = Mock::start(Balancer::RoundRobin, true, &[("a", 0)]).await;
    let joined = mock.window(&source, |servers| {
        servers.push(Server {
            address: "b",
            started: now,
            count: 4,
            is_reachable: true,
        })
    });
    assert_eq!(joined.await, (Exact(14.0), 0, "".into()));
    let restarted = mock.window(&source, |servers| {
        (servers[0].started, servers[0].count) = (now + 600, 3)
    });
    assert_eq!(restarted.await, (Above(13.0), 1, "".into()));
    assert_eq!(source.take_warnings()[0], "source `api`: `a` restarted");
    assert_eq!(
        mock.window(&source, |_| ()).await,
        (Exact(20.0), 0, "".into())
    );
}
