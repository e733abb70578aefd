//! Finding the pods behind a target.

use std::fmt;
use std::path::PathBuf;

use k8s_openapi::jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use super::Error;
use super::process::unix_time;
use crate::cluster::{Client, items};

/// A pod that is not ready this many seconds after its start is no longer taken to be starting.
const STARTUP: f64 = 60.0;

/// A port of some pods: a `pod` or a `service` target.
#[derive(Clone, Debug)]
pub struct Pods {
    pub namespace: String,
    pub selector: PodSelector,
    /// The number or name of a container's port, or of the Service's.
    pub port: String,
    pub path: String,
    /// `NAME` or `NAMESPACE/NAME` of the Lease whose holder is meant.
    pub lease: Option<String>,
    /// Every pod is meant, and not just one.
    pub all: bool,
    pub https: bool,
    pub auth: Auth,
}

#[derive(Clone, Debug)]
pub enum PodSelector {
    Labels(String),
    /// Those of the Service with this name.
    Service(String),
}

impl PodSelector {
    /// Whether it matches every pod.
    pub fn is_empty(&self) -> bool {
        matches!(self, PodSelector::Labels(labels) if labels.is_empty())
    }
}

/// The token that the port wants.
#[derive(Clone, Debug, PartialEq)]
pub enum Auth {
    None,
    /// One that the cluster knows.
    Cluster,
    /// Read for every request, since such files are rotated.
    TokenFile(PathBuf),
}

/// A pod that a target stands for at one moment.
#[derive(Clone, Debug)]
pub struct Instance {
    pub name: String,
    pub uid: String,
    pub port: u16,
    /// Of the container that serves the port, if it is known which.
    pub restarts: Option<u64>,
    /// When that container started, in Unix time.
    pub started: Option<f64>,
    /// It has just started for the first time, and is not ready yet.
    pub is_starting: bool,
    pub is_deleting: bool,
}

/// `text` as one segment of a path, or one value of a query.
pub fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

impl fmt::Display for Pods {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.selector {
            PodSelector::Labels(labels) => {
                write!(f, "port `{}` of the pod with `{labels}`", self.port)
            }
            PodSelector::Service(name) => write!(f, "service `{}/{name}`", self.namespace),
        }
    }
}

impl Pods {
    /// The namespace and the name of its Lease.
    pub fn lease(&self) -> Option<(&str, &str)> {
        let lease = self.lease.as_deref()?;
        Some(lease.split_once('/').unwrap_or((&self.namespace, lease)))
    }

    /// Where the API server's proxy serves `path` of a pod.
    pub(super) fn proxy_path(&self, pod: &Instance, path: &str) -> String {
        let scheme = if self.https { "https:" } else { "" };
        let (namespace, name, port) = (encoded(&self.namespace), encoded(&pod.name), pod.port);
        format!("/api/v1/namespaces/{namespace}/pods/{scheme}{name}:{port}/proxy{path}")
    }

    /// The target's path on one of its pods, or with `all` on each, through that proxy.
    pub async fn proxy_paths(&self, client: &Client) -> Result<Vec<String>, Error> {
        let mut pods = self.resolve(client, None).await?;
        let has_lasting = !pods[0].is_deleting;
        pods.retain(|pod| !(pod.is_deleting && has_lasting));
        if !self.all {
            pods.truncate(1);
        }
        let path = super::rooted(&self.path);
        Ok(pods.iter().map(|pod| self.proxy_path(pod, &path)).collect())
    }

    /// The labels and the port of a Service's pods. The service proxy would pick another pod each time.
    async fn behind(&self, client: &Client, service: &str) -> Result<(String, String), Error> {
        let what = self.to_string();
        let path = format!(
            "/api/v1/namespaces/{}/services/{}",
            encoded(&self.namespace),
            encoded(service)
        );
        let spec = &get(client, "get", &path, &what).await?["spec"];
        let selector = spec["selector"].as_object().into_iter().flatten();
        let labels: Vec<_> = selector
            .map(|(key, value)| format!("{key}={}", text(value)))
            .collect();
        if labels.is_empty() {
            return Err(Error::Target(format!(
                "{what} has no selector, so no pod can be chosen"
            )));
        }
        let ports = items(&spec["ports"]).as_slice();
        let is_meant = |port: &&Json| match self.port.as_str() {
            "" => ports.len() == 1,
            wanted => port["name"] == wanted || text(&port["port"]) == wanted,
        };
        let port = ports
            .iter()
            .find(is_meant)
            .ok_or_else(|| no_port(&what, &self.port, ports.iter(), "port"))?;
        let port = text(port.get("targetPort").unwrap_or(&port["port"]));
        Ok((labels.join(","), port))
    }

    pub(super) async fn labels_and_port(&self, client: &Client) -> Result<(String, String), Error> {
        match &self.selector {
            PodSelector::Labels(labels) => Ok((labels.clone(), self.port.clone())),
            PodSelector::Service(name) => self.behind(client, name).await,
        }
    }

    pub(super) async fn list(&self, client: &Client, labels: &str) -> Result<Json, Error> {
        let namespace = &self.namespace;
        let path = format!(
            "/api/v1/namespaces/{}/pods?labelSelector={}",
            encoded(namespace),
            encoded(labels)
        );
        get(client, "list", &path, &format!("namespace `{namespace}`")).await
    }

    /// The lease's holder, or else every pod that runs. There is at least one, and the pod with the
    /// `previous` UID comes first for as long as it runs.
    pub(super) async fn resolve(
        &self,
        client: &Client,
        previous: Option<&str>,
    ) -> Result<Vec<Instance>, Error> {
        let (labels, port) = self.labels_and_port(client).await?;
        let (list, namespace) = (self.list(client, &labels).await?, &self.namespace);
        let mut pods: Vec<_> = items(&list["items"])
            .filter(|pod| pod["status"]["phase"] == "Running")
            .collect();
        let mut absence = format!("no pod with `{labels}` is running in namespace `{namespace}`");
        if let Some((place, lease)) = self.lease()
            && !pods.is_empty()
        {
            let holder = holder(client, place, lease).await?;
            pods.retain(|pod| holds(pod, &holder));
            absence = format!(
                "lease `{lease}` is held by `{holder}`, which is no running pod with `{labels}`"
            );
        }
        pods.sort_by_key(|pod| {
            let metadata = &pod["metadata"];
            (
                is_deleting(pod),
                metadata["uid"].as_str() != previous,
                !is_ready(pod),
                metadata["creationTimestamp"].as_str(),
            )
        });
        let mut instances = pods.into_iter().map(|pod| instance(pod, &port));
        let first = instances.next().ok_or(Error::Absent(absence))?;
        // Without `all` the others are only counted, and one that lacks the port is no replica.
        let others = instances.filter(|instance| self.all || instance.is_ok());
        [first].into_iter().chain(others).collect()
    }
}

pub(super) fn is_deleting(pod: &Json) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

pub(super) fn is_ready(pod: &Json) -> bool {
    let mut conditions = items(&pod["status"]["conditions"]);
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

pub(super) async fn holder(client: &Client, namespace: &str, name: &str) -> Result<String, Error> {
    let what = format!("lease `{namespace}/{name}`");
    let path = format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}",
        encoded(namespace),
        encoded(name)
    );
    let lease = get(client, "get", &path, &what).await?;
    let holder = lease["spec"]["holderIdentity"]
        .as_str()
        .filter(|holder| !holder.is_empty());
    holder
        .map(String::from)
        .ok_or(Error::Absent(format!("{what} has no holder")))
}

fn instance(pod: &Json, wanted: &str) -> Result<Instance, Error> {
    let name = text(&pod["metadata"]["name"]);
    let containers = items(&pod["spec"]["containers"]).as_slice();
    let ports = || {
        containers
            .iter()
            .flat_map(|c| items(&c["ports"]).map(move |port| (c, port)))
    };
    let declared =
        ports().find(|(_, port)| port["name"] == wanted || text(&port["containerPort"]) == wanted);
    let number = declared.map_or(wanted.into(), |(_, port)| text(&port["containerPort"]));
    let port = number.parse().map_err(|_| {
        no_port(
            &format!("pod `{name}`"),
            wanted,
            ports().map(|(_, port)| port),
            "containerPort",
        )
    })?;
    let container = declared
        .map(|(container, _)| container)
        .or(containers.first().filter(|_| containers.len() == 1));
    let mut statuses = items(&pod["status"]["containerStatuses"]);
    let status = container.and_then(|c| statuses.find(|status| status["name"] == c["name"]));
    let started = status.and_then(|status| status["state"]["running"]["startedAt"].as_str());
    let started = started.or(pod["metadata"]["creationTimestamp"].as_str());
    let started = started.and_then(|time| time.parse::<Timestamp>().ok());
    let started = started.map(|time| time.as_second() as f64);
    let restarts = status.and_then(|status| status["restartCount"].as_u64());
    let is_young = started.is_some_and(|started| unix_time() - started < STARTUP);
    Ok(Instance {
        name,
        uid: text(&pod["metadata"]["uid"]),
        port,
        restarts,
        started,
        is_starting: is_young && restarts.unwrap_or(0) == 0 && !is_ready(pod),
        is_deleting: is_deleting(pod),
    })
}

/// Holders are named `HOST` or `HOST_UUID`, and a pod on the host's network has its node's name.
pub(super) fn holds(pod: &Json, holder: &str) -> bool {
    let host = holder.split('_').next().unwrap_or(holder);
    let node = pod["spec"]["nodeName"]
        .as_str()
        .filter(|_| pod["spec"]["hostNetwork"] == true);
    pod["metadata"]["name"] == host
        || pod["spec"]["hostname"] == host
        || node.is_some_and(|node| node == host || node.split('.').next() == Some(host))
}

async fn get(client: &Client, verb: &'static str, path: &str, what: &str) -> Result<Json, Error> {
    match client.get(verb, path, "application/json").await {
        Ok(body) => serde_json::from_slice(&body)
            .map_err(|cause| Error::Target(format!("cannot read {what}: {cause}"))),
        Err(error) if error.status() == Some(404) => {
            Err(Error::Absent(format!("{what} does not exist")))
        }
        Err(error) => Err(error.into()),
    }
}

fn no_port<'a>(
    what: &str,
    wanted: &str,
    ports: impl Iterator<Item = &'a Json>,
    number: &str,
) -> Error {
    let known: Vec<_> = ports
        .map(|port| format!("`{}`", text(port.get("name").unwrap_or(&port[number]))))
        .collect();
    let known = if known.is_empty() {
        "none".into()
    } else {
        known.join(", ")
    };
    Error::Target(format!(
        "{what} has no port `{wanted}`; it declares {known}"
    ))
}

pub(super) fn text(value: &Json) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}
