//! The names in `fixtures/costs.yaml`.

use std::sync::LazyLock;

use serde::Deserialize;

pub static COST_METRICS: LazyLock<CostMetrics> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../fixtures/costs.yaml")).expect("a valid file")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CostMetrics {
    pub cpu_seconds: String,
    pub resident_bytes: String,
    pub sent: RequestCounter,
    pub served: RequestCounter,
    writes: Vec<String>,
    counters: Vec<String>,
    histograms: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RequestCounter {
    pub metric: String,
    /// The label that holds the verb.
    pub verb: String,
}

impl CostMetrics {
    pub fn is_write(&self, verb: &str) -> bool {
        let mut writes = self.writes.iter();
        writes.any(|write| write.eq_ignore_ascii_case(verb))
    }

    /// The few names that every scrape of a scenario's source is searched for.
    pub(super) fn of_source(&self) -> Vec<String> {
        let names = [&self.cpu_seconds, &self.resident_bytes, &self.sent.metric];
        names.map(String::clone).into()
    }

    /// The names that are read from the sandbox's processes, with the lines of each histogram.
    pub(super) fn of_process(&self) -> Vec<String> {
        let mut names = self.of_source();
        names.push(self.served.metric.clone());
        names.extend_from_slice(&self.counters);
        for histogram in &self.histograms {
            names.extend(["", "_bucket", "_sum", "_count"].map(|end| format!("{histogram}{end}")));
        }
        names
    }
}
