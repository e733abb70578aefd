//! The stored format, `results.json`. Durations are seconds.

mod costs;
mod gate;
mod groups;
mod labels;
mod load;
mod log;
mod reactions;
mod rounds;
mod save;
mod search;
mod slowest;
mod snapshot;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use costs::{CostFigure, Costs, MachineLimit, ProcessCost, RequestCount, Shortage, Written};
pub use gate::{Better, Gate, PHASE_TIME, POD_STATES};
pub use groups::{Group, GroupValue, GroupVerdict, OverTime};
pub use labels::Labels;
pub use load::{Error as LoadError, load, load_readable};
pub use reactions::Reactions;
pub use save::Saver;
pub use search::{Finding, Search, Trial};
pub use slowest::SlowObject;
pub use snapshot::Snapshot;

pub const FORMAT: u32 = 1;
const FILE: &str = "results.json";
/// What the next `FILE` is called until it is whole.
pub const DRAFT: &str = ".results.json.partial";

/// One run of one variant.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    pub format: u32,
    /// Where it is stored.
    #[serde(skip)]
    pub folder: PathBuf,
    pub scenario: String,
    pub variant: Option<String>,
    pub run_id: String,
    pub status: Status,
    /// Why the run ended early, if it did.
    pub error: Option<String>,
    pub params: IndexMap<String, Value>,
    /// From `--label`, such as the commit that was tested.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub labels: IndexMap<String, String>,
    /// The parameters whose values are seconds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub durations_in_params: Vec<String>,
    /// What its random values derive from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    pub gates: Vec<Gate>,
    pub started: Moment,
    pub seconds: f64,
    /// The cluster's address, or `sandbox`.
    pub target: String,
    pub namespace: String,
    /// How many pods made the load, if it ran as a Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shards: Option<usize>,
    /// Of perfdsl, the cluster and each add-on.
    pub versions: IndexMap<String, String>,
    pub phases: Vec<Phase>,
    /// Every value of each record, in order.
    pub series: IndexMap<String, Series>,
    /// The records, and the sampled metrics as `SOURCE.name`, that `trend` or `growing` has read.
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub trends: IndexSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub searches: Vec<Search>,
    pub sampled: Vec<Sampled>,
    /// Of `pods` and `nodes`, where they could be watched.
    pub counts: Vec<Counts>,
    pub requests: Requests,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub costs: Option<Costs>,
    /// Over the whole run. It is no warning, and changes no verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_limit: Option<MachineLimit>,
    pub blind_intervals: Vec<BlindInterval>,
    /// What weakens the figures without failing the run.
    pub warnings: Vec<String>,
    /// What cleanup could not remove or put back.
    pub leftovers: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Running,
    Passed,
    Failed,
    Error,
    Interrupted,
}

/// A time of day, written in UTC with microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Moment(pub Timestamp);

impl Serialize for Moment {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.6}", self.0))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Phase {
    pub name: String,
    /// In a `repeat`, the name of this phase in the first round that has it.
    pub round_of: Option<String>,
    /// The variable of each loop around it, and its value.
    #[serde(rename = "loop", skip_serializing_if = "IndexMap::is_empty")]
    pub loop_values: IndexMap<String, Value>,
    /// It is part of a search's trial, so its failure is not the run's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trial: bool,
    pub started: Moment,
    pub seconds: f64,
    pub milestones: Vec<Milestone>,
    /// The last value of each name recorded in this phase; null for no data.
    pub records: IndexMap<String, Value>,
    /// For each name that was recorded more than once, where its values are in its series.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub repeated: IndexMap<String, Range<usize>>,
    /// Records whose true value lies above the one saved.
    pub lower_bounds: Vec<String>,
    /// The last values of each record that has a `by`. Each is in `records` too, as `NAME{LABELS}`.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub groups: IndexMap<String, Vec<GroupValue>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub over_time: Vec<OverTime>,
    pub checks: Vec<Check>,
    /// Per source, the series that moved in the phase's last window.
    pub metrics: IndexMap<String, Vec<Reduced>>,
    pub windows: IndexMap<String, Window>,
    /// `scheduled` and `ready`, for the pods that appeared in this phase.
    pub pod_latency: IndexMap<String, Latency>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slowest: Vec<SlowObject>,
    pub loads: Vec<Load>,
    /// For each `as` of steps other than `load`, those of all its requests in the phase.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub latencies: IndexMap<String, Vec<Reduced>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reactions: Vec<Reactions>,
    pub profiles: Vec<Profile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_limit: Option<MachineLimit>,
    /// The run ended inside this phase.
    pub cut_short: bool,
    /// It comes from a snapshot, and had not ended yet.
    #[serde(skip)]
    pub under_way: bool,
    /// What was not ready at its end, if it was cut short or a check failed.
    pub stuck: Vec<Stuck>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Milestone {
    pub name: String,
    pub at: Moment,
    pub seconds: f64,
    /// The event came late, after a blind interval, so the true time is earlier.
    pub approximate: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub expression: String,
    pub name: Option<String>,
    pub passed: bool,
    /// A `warn` step: failing it does not fail the run.
    pub warn: bool,
    /// The values that the expression saw, such as `count(pods) = 49`.
    pub actual: String,
    /// Further lines on a failure, such as the objects that are stuck.
    pub details: Vec<String>,
    /// With a `by`, every group that was judged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupVerdict>,
    /// The variable of each loop around it, and its value.
    #[serde(rename = "loop", skip_serializing_if = "IndexMap::is_empty")]
    pub loop_values: IndexMap<String, Value>,
}

impl Check {
    /// What it saw, and if it failed in a loop, in which round: `x = 4, with n = 3`.
    pub fn seen(&self) -> String {
        let values = self.loop_values.iter().filter(|_| !self.passed);
        let values: Vec<_> = values
            .map(|(name, value)| format!("{name} = {value}"))
            .collect();
        match values.is_empty() {
            true => self.actual.clone(),
            false => format!("{}, with {}", self.actual, values.join(", ")),
        }
    }

    /// A tick is only for a check, since the count of checks leaves out `warn` steps.
    pub fn mark(&self) -> &'static str {
        match (self.passed, self.warn) {
            (true, false) => "✓",
            (true, true) => "○",
            (false, true) => "!",
            (false, false) => "✗",
        }
    }

    /// Whether it fails the run.
    pub fn fails(&self) -> bool {
        !self.passed && !self.warn
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    /// The values are seconds.
    pub duration: bool,
    /// Such as `bytes`. Read it with [`Series::unit`], which also knows older results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    pub values: Vec<Value>,
    /// The positions of the values that are only lower bounds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lower_bounds: Vec<usize>,
}

impl Series {
    pub fn unit(&self) -> Option<&str> {
        self.duration.then_some("seconds").or(self.unit.as_deref())
    }
}

/// Times from each object's appearance to a state. A quantile that falls among the objects that
/// never got there is null.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Latency {
    pub count: u64,
    pub unfinished: u64,
    pub approximate: u64,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p95: Option<f64>,
    pub p99: Option<f64>,
    pub max: Option<f64>,
    /// The finished ones: each bin's upper bound, and how many it holds.
    pub distribution: Vec<(f64, u64)>,
}

/// How many objects a selection held over the run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub selection: String,
    /// For `existing`, `scheduled` and `ready`: seconds into the run, and the count from then on.
    pub states: IndexMap<String, Vec<(f64, u64)>>,
    /// The seconds into the run between which the watch delivered nothing.
    pub blind: Vec<(f64, f64)>,
    /// It changed so often that only the extremes of short stretches were kept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub thinned: bool,
}

/// The objects of a selection that are not ready for one reason.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stuck {
    pub selection: String,
    pub why: String,
    pub count: u64,
    pub examples: Vec<String>,
}

/// How well one paced step kept to its rate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    pub step: String,
    pub requests: u64,
    pub seconds: f64,
    pub rate_asked: Option<f64>,
    pub rate_reached: Option<f64>,
    pub mean_lateness: f64,
    pub max_lateness: f64,
    /// Of a `load`: one for each kind of request and status.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub latencies: Vec<Reduced>,
}

/// A pprof file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub source: String,
    pub kind: String,
    /// From the run's folder.
    pub file: String,
    pub started: Moment,
    /// 0, unless it is of the CPU.
    pub seconds: f64,
}

/// perfdsl's own requests to the API server.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// Every attempt, retries included.
    pub total: u64,
    pub by_verb: IndexMap<String, u64>,
    /// By HTTP status, or `none` where no reply came.
    pub by_status: IndexMap<String, u64>,
    pub retries: u64,
}

/// A stretch in which a watch delivered nothing although it should have.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BlindInterval {
    pub selection: String,
    pub started: Moment,
    pub seconds: f64,
    pub cause: String,
    /// The watch could not resume, so states between its ends were never seen.
    pub events_lost: bool,
}

/// One series, reduced over a window. Figures that its type lacks are left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reduced {
    pub name: Arc<str>,
    pub labels: Labels,
    /// What a counter gained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delta: Option<f64>,
    /// A gauge at the window's end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sum: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p50: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p90: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p95: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p99: Option<f64>,
    /// The bound of the highest finite bucket that gained observations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// The share of observations past the last finite bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<f64>,
    /// Which quantiles, or `max`, lie past the last finite bucket.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lower_bounds: Vec<String>,
    /// The series started again inside the window, so the figures cover only a part of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reset: bool,
}

/// The stretch between two scrapes of one source.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// The phase at whose start it opened.
    pub since: String,
    pub seconds: f64,
    /// How often another process answered than the time before.
    pub restarts: u32,
    /// How many counters, histograms and summaries started again or vanished.
    pub resets: u32,
    /// The source did not answer at the start.
    pub opened_empty: bool,
    /// The values of its series' `instance` label, if they have one for each replica.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub instances: Vec<String>,
    /// Why it lacks what some replica gained, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread: Option<String>,
}

/// One series that was read all through the run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampled {
    pub source: String,
    pub name: String,
    pub labels: IndexMap<String, String>,
    /// `counter`, `gauge` or `untyped`.
    pub kind: String,
    /// One sample in this many is kept: 1, unless the run was long.
    pub stride: u64,
    /// Seconds since the run's start, and the value.
    pub points: Vec<(f64, f64)>,
}
