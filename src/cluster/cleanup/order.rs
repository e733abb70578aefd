//! The order in which kinds are removed.

use crate::cluster::{Kind, is_built_in};

/// Objects that are deleted together, and awaited before the next stage.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// While their operator and its permissions are still there.
    CustomResources,
    /// Webhooks and aggregated APIs, which block other deletions once their server is gone.
    Extensions,
    /// Namespaces, and what lies in others' namespaces.
    Namespaced,
    /// Nodes, roles and definitions, which pods need until they are gone.
    Cluster,
    Lease,
}

impl Stage {
    pub const ALL: [Self; 5] = [
        Self::CustomResources,
        Self::Extensions,
        Self::Namespaced,
        Self::Cluster,
        Self::Lease,
    ];

    /// A cluster-scoped custom resource may own nodes, which drain sooner if our pods go at the
    /// same time. That is only safe if none of those pods can be its operator.
    pub fn of(kind: &Kind, installs_operator: bool) -> Self {
        match kind.group.as_str() {
            _ if is_custom(kind) && (kind.namespaced || installs_operator) => Self::CustomResources,
            "admissionregistration.k8s.io" | "apiregistration.k8s.io" => Self::Extensions,
            _ if kind.namespaced || kind.is_namespace() || is_custom(kind) => Self::Namespaced,
            _ => Self::Cluster,
        }
    }
}

pub fn is_custom(kind: &Kind) -> bool {
    !is_built_in(&kind.group)
}

/// Its objects make pods.
pub fn is_workload(kind: &Kind) -> bool {
    matches!(kind.group.as_str(), "apps" | "batch") || kind.kind == "ReplicationController"
}

pub fn is_pod(kind: &Kind) -> bool {
    kind.group.is_empty() && kind.kind == "Pod"
}

/// An operator is not installed without one of these.
pub(super) fn comes_with_operator(kind: &Kind) -> bool {
    kind.is_definition()
        || matches!(
            kind.kind.as_str(),
            "ServiceAccount" | "RoleBinding" | "ClusterRoleBinding"
        )
}
