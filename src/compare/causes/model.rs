//! What changed between the sides, as the JSON of a comparison has it. Of each two, A's comes first.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// None of it bears on the verdict.
#[derive(Debug, Default, Serialize)]
pub struct WhatChanged {
    /// How many metrics were compared.
    pub compared: usize,
    /// Those that differ beyond the noise, the likeliest cause first.
    pub metrics: Vec<ChangedMetric>,
    pub profiles: Vec<ProfileDiff>,
    /// What could not be compared, and why.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChangedMetric {
    /// Its plain name, or else the metric's.
    pub name: String,
    pub source: String,
    pub metric: String,
    pub measure: Measure,
    pub unit: Option<&'static str>,
    pub medians: [f64; 2],
    /// One for each run that scraped the source.
    pub values: [Vec<f64>; 2],
    /// The higher side's true value lies above its median, since a counter was reset or not read.
    pub lower_bound: bool,
    /// The difference, in standard errors.
    pub score: f64,
    /// The values are of the series with this label alone, since the sum of all did not stand out.
    pub only: IndexMap<String, String>,
    /// Labels whose series hold most of the difference.
    pub mostly: IndexMap<String, String>,
    /// The phase that holds most of the difference, if there are several.
    pub phase: Option<String>,
    /// The function that gained most, if this is CPU time and both sides have a profile.
    pub function: Option<String>,
    /// Other metrics that tell the same, as `SOURCE.METRIC`.
    pub similar: Vec<String>,
    pub advice: Option<&'static str>,
}

/// How a run's series of one metric become one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// What a counter gained, or the sum of a histogram's observations.
    #[default]
    Total,
    /// The number of a histogram's observations.
    Count,
    Mean,
    /// A gauge at the end.
    Last,
}

/// One kind of profile of one source. Its values are means over each side's runs.
#[derive(Debug, Serialize)]
pub struct ProfileDiff {
    pub source: String,
    pub kind: String,
    pub unit: Option<&'static str>,
    pub runs: [usize; 2],
    pub totals: [f64; 2],
    /// Those that gained most.
    pub functions: Vec<ChangedFunction>,
    /// The call tree. The root is first, and each frame comes after its caller.
    #[serde(skip)]
    pub frames: Vec<Frame>,
}

#[derive(Debug, Serialize)]
pub struct ChangedFunction {
    pub name: String,
    /// Without what it calls.
    pub flat: [f64; 2],
    /// The nearest caller outside its own library, on the stack that gained most.
    pub called_from: Option<String>,
    pub beyond_noise: bool,
}

/// A function, reached by one chain of calls.
#[derive(Debug)]
pub struct Frame {
    pub name: String,
    /// Its place in `frames`. The root is its own caller.
    pub caller: usize,
    /// Without what it calls.
    pub flat: [f64; 2],
}
