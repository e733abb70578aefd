//! Figures from objects, `by`, and the shipped scenarios that rest on them.

mod metrics;
mod objects;
mod scheduler;
mod slo;

use serde_json::Value as Json;

/// A record's value for each group, as `a/b=VALUE`, in their order.
#[track_caller]
fn by_group(phase: &Json, record: &str) -> Vec<String> {
    let line = |one: &Json| {
        let texts = one["group"].as_object().unwrap().values();
        let texts: Vec<_> = texts.map(|text| text.as_str().unwrap()).collect();
        format!("{}={}", texts.join("/"), one["value"])
    };
    phase["groups"][record]
        .as_array()
        .expect(record)
        .iter()
        .map(line)
        .collect()
}
