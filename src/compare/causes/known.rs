//! The metrics that have a plain name, from `known.yaml`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde::Deserialize;

use super::Measure;
use crate::results::Labels;

pub static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("known.yaml")).expect("a valid known.yaml")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub topics: Vec<Topic>,
    /// Names of metrics that are left out, unless a topic has them.
    ignored: Vec<Pattern>,
}

/// Something that several metrics may measure. It takes one line, however many of them changed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Topic {
    pub name: String,
    #[serde(default)]
    pub role: Role,
    /// The most that it gains each second in a process that has no work. If that is not known, it is
    /// taken to gain in proportion to the run's length.
    pub idle: Option<f64>,
    pub advice: Option<String>,
    pub metrics: Vec<Selector>,
    pub remainder: Option<Remainder>,
}

/// In the order in which they are listed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Cause,
    /// It changes with nearly any cause.
    #[default]
    Symptom,
    /// A metric that has no topic.
    Unknown,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selector {
    pub metric: String,
    #[serde(default)]
    pub measure: Measure,
    /// Labels that must all match.
    #[serde(default, rename = "where")]
    only: IndexMap<String, Pattern>,
    /// Labels of which none may match.
    #[serde(default)]
    except: IndexMap<String, Pattern>,
}

/// A cause that is inferred when a topic's time changed, and no other topic accounts for that.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remainder {
    pub name: String,
    pub advice: String,
    /// The one of the topic's metrics from which it is inferred.
    pub metric: String,
    /// Nothing is inferred of a source that has this topic.
    pub unless_measured: String,
    /// Nothing is inferred of a source that lacks this topic.
    pub needs: String,
    /// Topics of the same source that may account for the time.
    pub own: Vec<String>,
    /// Topics of any source that may account for the time.
    pub anywhere: Vec<String>,
}

/// A regular expression that must match the whole text, as in PromQL.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Pattern, regex::Error> {
        Regex::new(&format!("^(?:{text})$")).map(Pattern)
    }
}

impl Known {
    pub fn selectors(&self) -> impl Iterator<Item = (&Topic, &Selector)> {
        let topics = self.topics.iter();
        topics.flat_map(|topic| topic.metrics.iter().map(move |selector| (topic, selector)))
    }

    pub fn ignores(&self, metric: &str) -> bool {
        self.ignored.iter().any(|names| names.0.is_match(metric))
    }
}

impl Selector {
    pub fn takes(&self, labels: &Labels) -> bool {
        let matches = |(name, pattern): (&String, &Pattern)| {
            pattern.0.is_match(labels.get(name).unwrap_or_default())
        };
        self.only.iter().all(matches) && !self.except.iter().any(matches)
    }
}
