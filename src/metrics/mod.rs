//! Prometheus metrics: reaching a source, parsing what it says, and reading windows and samples.

mod api_servers;
mod audit;
mod connection;
mod cost_metrics;
mod direct;
mod error;
mod exposition;
mod forward;
mod handover;
mod increase;
mod offers;
mod opening;
mod outage;
mod peak;
mod pod_access;
mod pod_proxy;
mod pod_route;
mod pods;
pub mod pprof;
mod process;
pub mod promql;
mod read;
mod replacement;
mod reply;
mod roster;
mod samples;
mod scrape;
mod scraper;
mod selector;
mod source;
#[cfg(test)]
mod tests;
mod totals;
mod window;

pub use api_servers::SLIS;
pub use audit::AUDIT_REQUESTS;
pub use connection::{Connection, Target, is_own_metrics, joined, rooted, without_query};
pub use cost_metrics::{COST_METRICS, RequestCounter};
pub use error::Error;
pub use forward::bearer;
pub use offers::{Offer, offers};
pub use outage::Outage;
pub use peak::Peak;
pub use pod_access::{PodAccess, ServiceAccount};
pub use pods::{Auth, PodSelector, Pods, encoded};
pub use replacement::POD_KEEPERS;
pub use reply::verb_of;
pub use selector::{INSTANCE, MatchOp, Matcher, Selector};
pub use source::Source;
pub use totals::{ProcessMetrics, Totals};

use crate::stats::{Estimate, Statistic};

/// What to make of the series that a selector matches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Read {
    Delta,
    Rate,
    Last,
    Exists,
    /// Of a histogram, or of a sampled series.
    Of(Statistic),
    /// Of a sampled counter's rate in each interval.
    OfRate(Statistic),
}

/// What one series of a metric has to show for the stretch that is read.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Activity {
    /// The selector leaves it out, or it observed nothing.
    None,
    /// It is there but did not move, so some figures of it have no data.
    Idle,
    Active,
}

/// A figure, and what its reader should know about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub value: Estimate,
    pub note: Option<String>,
    /// The note tells of something that makes the value less certain.
    pub is_weakened: bool,
}

impl Reading {
    fn exact(value: f64) -> Reading {
        Reading {
            value: Estimate::Exact(value),
            note: None,
            is_weakened: false,
        }
    }

    fn noting(mut self, note: &str) -> Reading {
        self.is_weakened = true;
        self.note = Some(
            self.note
                .map_or(note.into(), |first| format!("{first}; {note}")),
        );
        self
    }

    fn at_least(mut self) -> Reading {
        self.value = Estimate::Above(self.value.value());
        self
    }

    /// A lower bound if there is a reason why it holds only a part of the truth.
    fn short_of(self, why: Option<&str>) -> Reading {
        match why {
            Some(why) => self.at_least().noting(why),
            None => self,
        }
    }

    fn per(mut self, seconds: f64) -> Reading {
        let (Estimate::Exact(value) | Estimate::Above(value)) = &mut self.value;
        *value /= seconds;
        self
    }
}

/// Parses `body` as two scrapes with a NUL between them, and reduces what changed between them.
#[cfg(fuzzing)]
pub fn fuzz(body: &[u8]) {
    _ = exposition::parse(body, Some(&["a".into()]));
    let mut scrapes = body
        .splitn(2, |&byte| byte == 0)
        .flat_map(|half| exposition::parse(half, None));
    let (before, after) = (scrapes.next().unwrap_or_default(), scrapes.next());
    for (name, family) in &after.as_ref().unwrap_or(&before).families {
        for (labels, point) in &family.series {
            let old = before
                .families
                .get(name)
                .and_then(|family| family.get(labels));
            increase::Increase::from_zero(point, false).reduce(family.kind);
            old.and_then(|old| increase::Increase::between(old, point).reduce(family.kind));
        }
    }
}
