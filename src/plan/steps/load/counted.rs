//! The sources that `as` makes of a step's requests.
//!
//! A name has one source for its phase, and one for each depth of loop at which it is read. So a
//! check in a round sees the requests of that round alone, and one after the loop sees them all.

use std::rc::Rc;

use super::Counted;
use crate::metrics::{Read, Target};
use crate::plan::input::scenario::{check_name, clash};
use crate::plan::planner::Planner;
use crate::plan::steps::StepSite;
use crate::plan::{Endpoint, Expansion, Metric, Source};
use crate::syntax::{Diagnostic, Span};

const REQUEST_METRICS: [&str; 7] = [
    "request_seconds",
    "requests_total",
    "response_bytes_total",
    "list_seconds",
    "watch_delay_seconds",
    "watch_events_total",
    "lateness_seconds",
];
const LABELS: [&str; 4] = ["verb", "resource", "code", "request"];

impl Planner {
    /// Reads a step's `as`, and makes the name one that later steps can read.
    pub(in crate::plan::steps) fn counted(&mut self, site: StepSite) -> Option<Counted> {
        let name = site.fields.text("as", &mut self.problems)?;
        self.problems.keep(check_name(&name))?;
        if site.scope.find(&name.value).is_some() || self.made.records.contains_key(&*name.value) {
            return self.fail(clash(
                &name,
                "`as` makes a source, which needs a name of its own",
            ));
        }
        let (name, rounds) = (name.value.to_string(), self.rounds_around());
        if !self.made.counted.contains(&name) {
            Rc::make_mut(&mut self.made).counted.insert(name.clone());
        }
        let whole = self.counted_source(&name, 0);
        if !self.is_dead() {
            self.latest_counted.insert(name.clone(), rounds.clone());
            if let Some(phase) = &mut self.phase {
                phase.follows.windows.insert(whole);
            }
        }
        Some(Counted { name, rounds })
    }

    /// The source that `name` stands for here, if some step has it as its `as`.
    pub(in crate::plan) fn source_of_requests(&mut self, name: &str) -> Option<usize> {
        let in_other_round = self.made_in_all.as_deref();
        (self.made().chain(in_other_round)).find(|made| made.counted.contains(name))?;
        let (here, there) = (self.rounds_around(), self.latest_counted.get(name));
        let shared = here.iter().zip(there.into_iter().flatten());
        let depth = shared.take_while(|(here, there)| here == there).count();
        Some(self.counted_source(name, depth))
    }

    /// Refuses a metric or a label that a source of requests does not have.
    pub(in crate::plan) fn check_request_metric(
        &mut self,
        metric: &Metric,
        read: Read,
        span: &dyn Fn() -> Span,
    ) -> Option<()> {
        let source = &self.sources[metric.source];
        if source.counted_depth.is_none() {
            return Some(());
        }
        let parts = ["_count", "_sum"].into_iter();
        let mut bases = parts.filter_map(|part| metric.name.strip_suffix(part));
        let base = bases.find(|base| base.ends_with("_seconds"));
        if !REQUEST_METRICS.contains(&base.unwrap_or(&metric.name)) {
            let message = format!("`{}` has no metric `{}`", source.name, metric.name);
            return self
                .fail(Diagnostic::at(&span(), message).suggest(&metric.name, REQUEST_METRICS));
        }
        let help = match (read, metric.name.ends_with("_seconds")) {
            (Read::Exists, _)
            | (Read::Of(_), true)
            | (Read::Delta | Read::Rate | Read::Last, false) => None,
            (_, true) => Some("a histogram, so use a statistic such as `p99` or `count`"),
            (_, false) => Some("a counter, so use `delta` or `rate` alone"),
        };
        if let Some(help) = help {
            return self.fail(Diagnostic::at(
                &span(),
                format!("`{}` is {help}", metric.name),
            ));
        }
        let mut labels = metric.matchers.iter().map(|(label, ..)| label);
        match labels.find(|label| !LABELS.contains(&label.as_str())) {
            Some(label) => {
                let message = format!("`{}` has no label `{label}`", source.name);
                self.fail(Diagnostic::at(&span(), message).suggest(label, LABELS))
            }
            None => Some(()),
        }
    }

    fn rounds_around(&self) -> Vec<(u32, u64)> {
        let round = |expansion: &Expansion| match *expansion {
            Expansion::Round { step, number, .. } => Some((step, number)),
            Expansion::Deferred { .. } => None,
        };
        self.context.origin.path.iter().filter_map(round).collect()
    }

    fn counted_source(&mut self, name: &str, depth: usize) -> usize {
        let is_it = |source: &Source| source.name == name && source.counted_depth == Some(depth);
        self.sources.iter().position(is_it).unwrap_or_else(|| {
            let nowhere = Endpoint::Cluster(Target::Url(String::new()));
            self.sources.push(Source {
                name: name.to_owned(),
                pprof: nowhere.clone(),
                endpoint: nowhere,
                sample: None,
                enabled: false,
                prometheus: None,
                counted_depth: Some(depth),
            });
            self.sources.len() - 1
        })
    }
}
