//! What a step with `by` leaves in the results, and the series of `over_time`.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Each name of a `by`, with the text that one group has for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group(pub IndexMap<String, String>);

/// The value of a record for one group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupValue {
    pub group: Group,
    /// Null for no data.
    pub value: Value,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lower_bound: bool,
}

/// The verdict of a check on one group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GroupVerdict {
    pub group: Group,
    pub passed: bool,
    pub actual: String,
}

/// The values that an `over_time` took in one phase.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OverTime {
    pub expression: String,
    /// Empty without a `by`.
    pub group: Group,
    /// The values are seconds.
    pub duration: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// Seconds into the phase, and the value from then on.
    pub points: Vec<(f64, f64)>,
    /// The seconds into the phase at which it ceased to have a value, or the phase ended.
    pub end: f64,
    /// It changed so often that only the extremes of short stretches were kept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub thinned: bool,
}

impl Group {
    /// The name of a record's figure for this group, such as `admission{class="small"}`.
    pub fn figure(&self, record: &str) -> String {
        format!("{record}{self}")
    }

    /// The record behind such a figure.
    pub fn record_of(figure: &str) -> Option<&str> {
        Some(figure.strip_suffix("\"}")?.split_once('{')?.0)
    }
}

/// As PromQL writes labels.
impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.0.iter();
        let pairs = pairs.map(|(name, text)| format!("{name}={}", Value::from(text.as_str())));
        write!(f, "{{{}}}", Vec::from_iter(pairs).join(", "))
    }
}
