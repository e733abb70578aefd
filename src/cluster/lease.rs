//! The Lease by which a run shows other machines that it lives.
//!
//! Only a change of the Lease counts, never a time in it, so clocks need not agree.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value as Json, json};
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep, timeout},
};

use super::{
    Client, Error, Kind, Need, Ref,
    journal::{Journal, host_name},
    retry::{Call, MERGE_PATCH},
};

pub(super) const SCENARIO_ANNOTATION: &str = "perfdsl.dev/scenario";
pub(super) const JOURNAL_ANNOTATION: &str = "perfdsl.dev/journal";
const RENEWAL: Duration = Duration::from_secs(4);
/// A Lease that nobody renews for this long has lost its run.
pub(super) const SILENCE: Duration = Duration::from_secs(20);

pub(super) fn kind() -> Kind {
    Kind {
        group: "coordination.k8s.io".into(),
        ..Kind::core("Lease", "leases", true)
    }
}

/// The rights that a run in this namespace needs for its Lease.
pub fn needs(namespace: &str) -> [Need; 4] {
    ["create", "patch", "list", "delete"].map(|verb| Need {
        verb,
        kind: kind(),
        namespace: Some(namespace.to_owned()),
    })
}

pub(super) fn name(run: &str) -> String {
    format!("perfdsl-{run}")
}

/// Where a run's Lease is.
pub(super) fn of_run(run: &str, namespace: &str) -> Ref {
    Ref::of(&kind(), &json!({"name": name(run), "namespace": namespace}))
}

pub(super) fn manifest(journal: &Journal) -> Json {
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": name(&journal.header.run),
            "annotations": {
                SCENARIO_ANNOTATION: journal.header.scenario,
                JOURNAL_ANNOTATION: journal.path.to_string_lossy(),
            },
        },
        "spec": {
            "holderIdentity": format!("{}:{}", host_name(), std::process::id()),
            "leaseDurationSeconds": SILENCE.as_secs(),
        },
    })
}

/// Renews a Lease until it is dropped.
pub(super) struct Heartbeat(JoinHandle<()>);

impl Heartbeat {
    pub fn start(client: &Client, lease: &Ref) -> Result<Self, Error> {
        // Its own pool, so that it never queues behind a step's requests.
        let (client, path) = (client.fork()?, lease.path());
        Ok(Self(tokio::spawn(async move {
            loop {
                sleep(RENEWAL).await;
                let renewal = json!({"spec": {"renewTime": format!("{:.6}", Timestamp::now())}});
                let call = Call::patch(path.clone(), MERGE_PATCH, &renewal).counted_as("heartbeat");
                if let Ok(Err(error)) = timeout(RENEWAL, client.fetch(&call, &())).await {
                    tracing::debug!("cannot renew the run's Lease: {error}");
                }
            }
        })))
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Says that the run is over, which spares a later cleanup the wait for silence.
pub(super) async fn release(client: &Client, lease: &Ref) {
    let patch = json!({"spec": {"holderIdentity": null}});
    let call = Call::patch(lease.path(), MERGE_PATCH, &patch);
    let _ = timeout(RENEWAL, client.fetch(&call, &())).await;
}

/// Observes a Lease until it is renewed, released, or has been silent for too long.
pub(super) async fn is_renewed(
    client: &Client,
    lease: &Ref,
    silence: Duration,
) -> Result<bool, Error> {
    let mut first = None;
    let mut silent = Duration::ZERO;
    while silent <= silence {
        let asked = Instant::now();
        let spec = client.object(&lease.path()).await?.unwrap_or_default()["spec"].clone();
        if spec["holderIdentity"].is_null() {
            return Ok(false);
        }
        if *first.get_or_insert_with(|| spec.clone()) != spec {
            return Ok(true);
        }
        // While the server is away, a live run cannot renew either.
        if asked.elapsed() > RENEWAL {
            silent = Duration::ZERO;
        }
        sleep(RENEWAL / 8).await;
        silent += RENEWAL / 8;
    }
    Ok(false)
}
