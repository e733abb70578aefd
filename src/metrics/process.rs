//! Telling whether two scrapes came from one process.

use k8s_openapi::jiff::Timestamp;

use super::pods::Instance;
use super::scrape::Scrape;

pub const START: &str = "process_start_time_seconds";
const CPU: &str = "process_cpu_seconds_total";
/// The series that every sample needs, whatever else it reads.
pub const IDENTIFYING: [&str; 2] = [START, CPU];
/// Seconds by which the source's clock may trail ours.
const CLOCK_SKEW: f64 = 5.0;

/// What is known of the process that answered a scrape.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pod: Option<Instance>,
    start: Option<f64>,
    cpu: Option<f64>,
    /// The most resident memory that one of its scrapes has shown.
    pub most_resident: Option<f64>,
}

impl Process {
    /// The process behind `scrape`, which came from `pod` if it came from one.
    pub fn new(scrape: &Scrape, pod: Option<Instance>) -> Process {
        Process {
            pod,
            start: scrape.first(START),
            cpu: scrape.first(CPU),
            most_resident: scrape.first("process_resident_memory_bytes"),
        }
    }

    pub fn pod_uid(&self) -> Option<&str> {
        self.pod.as_ref().map(|pod| pod.uid.as_str())
    }

    /// Whether it is known by its start time alone.
    pub fn is_anonymous(&self) -> bool {
        self.pod.is_none()
    }

    /// Whether a restart would show.
    pub fn is_known(&self) -> bool {
        self.start.is_some() || self.pod.is_some()
    }

    /// Whether `later` is another process.
    pub fn differs_from(&self, later: &Process) -> bool {
        if self.is_other_pod(later) {
            return true;
        }
        let (Some(before), Some(after)) = (self.start, later.start) else {
            let restarts = |process: &Process| process.pod.as_ref().map(|pod| pod.restarts);
            return restarts(self) != restarts(later);
        };
        let shifted = is_shifted(before, after) && self.cpu.is_some() && later.cpu >= self.cpu;
        before != after && !shifted
    }

    /// Whether `later` is no restart of this process but may have run beside it.
    pub fn is_replica(&self, later: &Process) -> bool {
        self.is_other_pod(later) || later.start.is_some() && later.start < self.start
    }

    /// Whether it was already running at this Unix time, as far as is known.
    pub fn predates(&self, time: f64) -> bool {
        let start = self.start.or(self.pod.as_ref().and_then(|pod| pod.started));
        start.is_some_and(|start| start < time - CLOCK_SKEW)
    }

    fn is_other_pod(&self, other: &Process) -> bool {
        self.pod.as_ref().map(|pod| &pod.uid) != other.pod.as_ref().map(|pod| &pod.uid)
    }
}

/// Linux gives the boot time in whole seconds, so a clock adjustment can shift a start time by one.
pub fn is_shifted(before: f64, after: f64) -> bool {
    ((after - before).abs() - 1.0).abs() < 1e-3
}

pub fn unix_time() -> f64 {
    Timestamp::now().as_duration().as_secs_f64()
}
