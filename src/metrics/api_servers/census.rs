//! How many API servers the cluster itself says that it has.

use std::collections::BTreeSet;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value as Json;

use crate::cluster::{Client, items};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases\
    ?labelSelector=apiserver.kubernetes.io%2Fidentity%3Dkube-apiserver";
const ENDPOINTS: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes";
/// A server renews its Lease every 10 s, but a dead one's stays for an hour.
const STALE: SignedDuration = SignedDuration::from_secs(35);

/// It may be too low: servers with one host name share a Lease.
#[derive(PartialEq)]
pub struct Census {
    /// One for each server. A Lease has a new holder after every start.
    pub members: BTreeSet<String>,
    /// Where they are listed, for messages.
    pub source: &'static str,
}

impl Census {
    /// `None` if the cluster does not tell these credentials.
    pub async fn take(client: &Client) -> Option<Census> {
        let read = async |verb, path| {
            let body = client.get(verb, path, "application/json").await;
            serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default()
        };
        match Census::of_leases(&read("list", LEASES).await) {
            Some(census) => Some(census),
            None => Census::of_endpoints(&read("get", ENDPOINTS).await),
        }
    }

    /// A Lease's age is counted from the newest one, since our clock may differ from theirs.
    fn of_leases(list: &Json) -> Option<Census> {
        let lease = |lease: &Json| {
            let renewed: Timestamp = lease["spec"]["renewTime"].as_str()?.parse().ok()?;
            Some((renewed, lease["spec"]["holderIdentity"].to_string()))
        };
        let leases: Vec<_> = items(&list["items"]).filter_map(lease).collect();
        let newest = leases.iter().map(|lease| lease.0).max()?;
        let live = leases
            .into_iter()
            .filter(|lease| newest.duration_since(lease.0) < STALE);
        Some(Census {
            members: live.map(|lease| lease.1).collect(),
            source: "the identity Leases in `kube-system`",
        })
    }

    fn of_endpoints(slice: &Json) -> Option<Census> {
        let endpoints = items(&slice["endpoints"]);
        let members: BTreeSet<_> = endpoints.map(|at| at["addresses"].to_string()).collect();
        (!members.is_empty()).then_some(Census {
            members,
            source: "the endpoints of the `kubernetes` Service",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_that_is_no_longer_renewed_does_not_count() {
        let lease = |holder: &str, time: &str| {
            let renewed = format!("2020-01-01T00:{time}.000000Z");
            json!({"spec": {"holderIdentity": holder, "renewTime": renewed}})
        };
        let leases = [
            lease("a", "10:00"),
            lease("dead", "09:00"),
            lease("b", "09:48"),
        ];
        let census = Census::of_leases(&json!({"items": leases})).unwrap();
        assert_eq!(Vec::from_iter(census.members), ["\"a\"", "\"b\""]);
        assert!(Census::of_leases(&json!({"items": []})).is_none());
    }
}
