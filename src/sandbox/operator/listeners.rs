//! The ports that the controller listens on, and their move to free loopback ports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use super::workload::Workload;
use super::{Choices, Settings, items, scalar, text};

/// Ports have the numbers that they have in the container, until [`Listeners::local`] is asked.
#[derive(Default)]
pub struct Listeners {
    pub metrics: Option<u16>,
    pub pprof: Option<u16>,
    pub probe: Option<Probe>,
    /// The ports that the manifests declare anywhere.
    declared: BTreeSet<u16>,
    /// The settings that hold a port, with that port. Port 0 turns a server off.
    named: Vec<(String, u16)>,
    /// The add-on's own ports, by name.
    own: BTreeMap<String, u16>,
    /// The ports that the sandbox will connect to.
    expected: BTreeSet<u16>,
    moved: BTreeMap<u16, u16>,
}

/// The container's HTTP readiness probe, or failing that its liveness probe.
pub struct Probe {
    pub scheme: String,
    pub port: u16,
    pub path: String,
}

impl Listeners {
    pub fn find(
        settings: &mut Settings,
        workload: &Workload,
        documents: &[Json],
        choices: &Choices,
    ) -> Listeners {
        let container = workload.container;
        let ports = items(&container["ports"]);
        let probes = ["readinessProbe", "livenessProbe"].map(|key| &container[key]["httpGet"]);
        let services = documents.iter().filter(|o| o["kind"] == "Service");
        let services = services.filter(|service| workload.is_behind(service));
        let targets = services.flat_map(|service| items(&service["spec"]["ports"]));
        let numbers = ports.iter().map(|port| &port["containerPort"]);
        let numbers = numbers.chain(probes.map(|probe| &probe["port"]));
        let mut found = Listeners {
            declared: (numbers.filter_map(|port| workload.port(port)))
                .chain(targets.filter_map(|entry| workload.target_port(entry)))
                .collect(),
            own: choices.ports.clone(),
            ..Listeners::default()
        };
        settings.visit(&mut |key, value| {
            let port = found.port_in(key, value)?;
            found.named.push((key.to_owned(), port));
            None
        });

        let annotation = &workload.pod_metadata()["annotations"]["prometheus.io/port"];
        let metrics = ports.iter().find(|p| text(&p["name"]).contains("metrics"));
        let metrics = metrics.and_then(|port| workload.port(&port["containerPort"]));
        let metrics = metrics.or_else(|| scalar(annotation)?.parse().ok());
        // A server built on Kubernetes' own library has its metrics on its one secure port.
        let secure = found.serving(&["secure-port"], None);
        found.metrics = found.serving(&["metrics"], metrics).or(secure);
        found.pprof = found.serving(&["pprof"], None);
        found.probe = probes.iter().find_map(|probe| {
            let declared = workload.port(&probe["port"])?;
            Some(Probe {
                scheme: probe["scheme"].as_str().unwrap_or("http").to_lowercase(),
                port: found.serving(&["health", "probe"], Some(declared))?,
                path: text(&probe["path"]).trim_start_matches('/').to_owned(),
            })
        });
        let probed = found.probe.as_ref().map(|probe| probe.port);
        found.expect(probed.into_iter().chain(found.metrics));
        found
    }

    /// The port of the server that these words name, given the port that the manifests declare for
    /// it. An override may have put it elsewhere, or turned it off.
    pub fn serving(&self, words: &[&str], declared: Option<u16>) -> Option<u16> {
        let own = self.own.get(words[0]).copied();
        let set = declared.filter(|port| self.is_set(*port));
        let by_name = || {
            let is_about = |key: &str| words.iter().any(|word| key.contains(word));
            let found = self.named.iter().find(|(key, _)| is_about(key));
            found.map(|(_, port)| *port)
        };
        let port = own.or(set).or_else(by_name).or(declared);
        port.filter(|port| *port != 0)
    }

    pub fn expect(&mut self, ports: impl IntoIterator<Item = u16>) {
        self.expected.extend(ports);
    }

    /// The ports in use that no setting holds, so that they cannot be moved.
    pub fn fixed(&self) -> Vec<u16> {
        let expected = self.expected.iter().copied();
        expected.filter(|port| !self.is_set(*port)).collect()
    }

    /// Rewrites the settings so that each server listens on loopback, on a port from `claim`.
    pub fn relocate<E>(
        &mut self,
        settings: &mut Settings,
        mut claim: impl FnMut() -> Result<u16, E>,
    ) -> Result<(), E> {
        for (_, port) in &self.named {
            if *port != 0 && !self.is_own(*port) && !self.moved.contains_key(port) {
                self.moved.insert(*port, claim()?);
            }
        }
        settings.visit(&mut |key, value| {
            let is_host = ["host", "addr", "bind"].iter().any(|w| key.contains(w));
            if is_host && ["0.0.0.0", "::", "[::]"].contains(&value) {
                return Some("127.0.0.1".into());
            }
            let port = self.port_in(key, value).filter(|port| *port != 0)?;
            let host = if value.contains(':') {
                "127.0.0.1:"
            } else {
                ""
            };
            Some(format!("{host}{}", self.local(port)))
        });
        Ok(())
    }

    /// Where a port of the container is on this machine.
    pub fn local(&self, port: u16) -> u16 {
        self.moved.get(&port).copied().unwrap_or(port)
    }

    fn is_own(&self, port: u16) -> bool {
        self.own.values().any(|own| *own == port)
    }

    fn is_set(&self, port: u16) -> bool {
        self.is_own(port) || self.named.iter().any(|(_, named)| *named == port)
    }

    /// The port in a setting that says where to listen, such as `:8443` or `webhook-port: 9443`.
    fn port_in(&self, key: &str, value: &str) -> Option<u16> {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"^(?:|0\.0\.0\.0|\[::\]|(127\.0\.0\.1|localhost)):(\d+)$";
            Regex::new(pattern).expect("a valid pattern")
        });
        static SERVER: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = "webhook|metrics|health|probe|pprof|listen|bind|secure|^port$";
            Regex::new(pattern).expect("a valid pattern")
        });
        // A Service's port is where others connect, not where the process listens.
        let is_server = SERVER.is_match(key) && !key.contains("service");
        if let Some(address) = ADDRESS.captures(value) {
            let port = address[2].parse().ok()?;
            // A loopback address may also be that of a server which the process calls.
            let listens = address.get(1).is_none() || is_server || self.declared.contains(&port);
            return listens.then_some(port);
        }
        let port: u16 = value.parse().ok()?;
        let is_port = key.rsplit('-').next() == Some("port");
        let listens = match port {
            0 => is_server && (is_port || key.contains("addr")),
            _ => is_port && (self.declared.contains(&port) || is_server),
        };
        listens.then_some(port)
    }
}
