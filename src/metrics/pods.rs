//! Finding the one pod behind a target.

use k8s_openapi::jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;

use super::Error;
use crate::cluster::{Client, items};

/// A port of one of the pods that have some labels.
#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: String,
    pub labels: String,
    /// A number, or the name of a container's port.
    pub port: String,
    pub path: String,
    /// `NAME` or `NAMESPACE/NAME` of the Lease whose holder is meant.
    pub lease: Option<String>,
    pub https: bool,
    /// The port wants a token, which the API server's proxy would strip.
    pub auth: bool,
}

/// A port of one of a Service's pods.
#[derive(Clone, Debug)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    /// The number or name of the Service's port; empty if it has only one.
    pub port: String,
    pub path: String,
    pub lease: Option<String>,
    pub https: bool,
    pub auth: bool,
}

/// The pod that a target stands for at one moment.
#[derive(Clone, Debug)]
pub struct Instance {
    pub name: String,
    pub uid: String,
    pub port: u16,
    /// Of the container that serves the port, if it is known which.
    pub restarts: Option<u64>,
    /// When that container started, in Unix time.
    pub started: Option<f64>,
    /// How many pods could have been chosen as well.
    pub rivals: usize,
}

/// `text` as one segment of a path, or one value of a query.
pub fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Service {
    /// The same target, by its pods. The service proxy would pick another pod each time.
    pub(super) async fn pods(&self, client: &Client) -> Result<Pod, Error> {
        let what = format!("service `{}/{}`", self.namespace, self.name);
        let path = format!(
            "/api/v1/namespaces/{}/services/{}",
            encoded(&self.namespace),
            encoded(&self.name)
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
        Ok(Pod {
            namespace: self.namespace.clone(),
            labels: labels.join(","),
            port: text(port.get("targetPort").unwrap_or(&port["port"])),
            path: self.path.clone(),
            lease: self.lease.clone(),
            https: self.https,
            auth: self.auth,
        })
    }
}

impl Pod {
    /// The lease's holder. Without a lease, the pod with the `previous` UID for as long as it runs.
    pub(super) async fn resolve(
        &self,
        client: &Client,
        previous: Option<&str>,
    ) -> Result<Instance, Error> {
        let (namespace, labels) = (&self.namespace, &self.labels);
        let path = format!(
            "/api/v1/namespaces/{}/pods?labelSelector={}",
            encoded(namespace),
            encoded(labels)
        );
        let list = get(client, "list", &path, &format!("namespace `{namespace}`")).await?;
        let mut pods: Vec<_> = items(&list["items"])
            .filter(|pod| pod["status"]["phase"] == "Running")
            .collect();
        let mut absence = format!("no pod with `{labels}` is running in namespace `{namespace}`");
        if let Some(lease) = &self.lease
            && !pods.is_empty()
        {
            let holder = self.holder(client, lease).await?;
            pods.retain(|pod| holds(pod, &holder));
            absence = format!(
                "lease `{lease}` is held by `{holder}`, which is no running pod with `{labels}`"
            );
        }
        let is_deleting = |pod: &Json| !pod["metadata"]["deletionTimestamp"].is_null();
        let chosen = pods.iter().min_by_key(|pod| {
            let metadata = &pod["metadata"];
            let is_ready =
                |condition: &Json| condition["type"] == "Ready" && condition["status"] == "True";
            let ready = items(&pod["status"]["conditions"]).any(is_ready);
            (
                is_deleting(pod),
                metadata["uid"].as_str() != previous,
                !ready,
                metadata["creationTimestamp"].as_str(),
            )
        });
        let chosen = chosen.ok_or(Error::Absent(absence))?;
        let rivals = pods
            .iter()
            .filter(|pod| !is_deleting(pod))
            .count()
            .saturating_sub(1);
        self.instance(chosen, rivals)
    }

    async fn holder(&self, client: &Client, lease: &str) -> Result<String, Error> {
        let (namespace, name) = lease.split_once('/').unwrap_or((&self.namespace, lease));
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

    fn instance(&self, pod: &Json, rivals: usize) -> Result<Instance, Error> {
        let name = text(&pod["metadata"]["name"]);
        let containers = items(&pod["spec"]["containers"]).as_slice();
        let ports = || {
            containers
                .iter()
                .flat_map(|c| items(&c["ports"]).map(move |port| (c, port)))
        };
        let declared = ports().find(|(_, port)| {
            port["name"] == self.port || text(&port["containerPort"]) == self.port
        });
        let number = declared.map_or(self.port.clone(), |(_, port)| text(&port["containerPort"]));
        let port = number.parse().map_err(|_| {
            no_port(
                &format!("pod `{name}`"),
                &self.port,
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
        Ok(Instance {
            name,
            uid: text(&pod["metadata"]["uid"]),
            port,
            restarts: status.and_then(|status| status["restartCount"].as_u64()),
            started: started
                .and_then(|time| time.parse::<Timestamp>().ok())
                .map(|time| time.as_second() as f64),
            rivals,
        })
    }
}

/// Holders are named `HOST` or `HOST_UUID`, and a pod on the host's network has its node's name.
fn holds(pod: &Json, holder: &str) -> bool {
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

fn text(value: &Json) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}
