//! What each process used in a run, and whether the machine held them back.

use serde::{Deserialize, Serialize};

use super::{Reduced, Results};

/// From the start of the run's clock to the end of its last phase.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Costs {
    pub seconds: f64,
    /// The requests are from the API server's audit log, and not from each process's metrics.
    pub audited: bool,
    /// Why the audit log was on and could not be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit_error: Option<String>,
    pub processes: Vec<ProcessCost>,
    /// Without the audit log, the API server's own count of all its clients' requests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub served: Vec<RequestCount>,
}

/// One process with all its replicas, a source, or another client. What is not known is `None`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessCost {
    pub name: String,
    pub cpu_seconds: Option<f64>,
    /// Of the largest replica.
    pub peak_memory_bytes: Option<f64>,
    pub requests: Option<u64>,
    pub writes: Option<u64>,
    /// Requests that were answered with 409.
    pub conflicts: Option<u64>,
    /// The figures whose true value may be higher.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lower_bounds: Vec<CostFigure>,
    /// If all its figures are from a scenario's source, the time from its first scrape to its last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scraped_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_request: Vec<RequestCount>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<Written>,
    /// The series of its own metrics that `fixtures/costs.yaml` names, and that moved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<Reduced>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CostFigure {
    CpuSeconds,
    PeakMemoryBytes,
    /// With its writes and conflicts.
    Requests,
}

/// A client's own metrics give an HTTP method as the verb, and no resource.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestCount {
    pub verb: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subresource: String,
    pub code: String,
    pub count: u64,
}

impl RequestCount {
    pub fn is_conflict(&self) -> bool {
        self.code == "409"
    }
}

/// One client's writes that named an object of one resource, and how many objects they named.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Written {
    pub resource: String,
    pub writes: u64,
    pub objects: u64,
}

/// The machine that perfdsl ran on held back a phase or a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MachineLimit {
    pub cause: Shortage,
    /// How long the shortage lasted in all.
    pub seconds: f64,
    /// How many CPUs the run may use, or with `quota` how many its cgroup may.
    pub cpus: f64,
    /// The share of those that the sandbox and perfdsl used in that time.
    pub own_share: f64,
    /// The one of these processes that used the most CPU in the phase or run.
    pub busiest: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shortage {
    /// Every CPU was busy.
    #[default]
    Cpu,
    /// The cgroup was throttled.
    Quota,
    /// The hypervisor gave the CPUs to other guests.
    Steal,
    /// Tasks stalled while the kernel reclaimed memory.
    Memory,
}

impl Results {
    pub fn was_machine_limited(&self) -> bool {
        let mut phases = self.phases.iter();
        self.machine_limit.is_some() || phases.any(|phase| phase.machine_limit.is_some())
    }
}
