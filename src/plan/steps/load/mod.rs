//! `load`: a weighted mix of requests, and the client that sends it.

mod counted;
mod entry;
mod model;
mod print;
mod targets;

pub use model::*;
pub use targets::selector_text;

use std::time::Duration;

use super::{MAX_COUNT, StepSite};
use crate::plan::planner::Planner;
use crate::plan::{Action, Op, Term, Type};
use crate::syntax::Diagnostic;

pub const OPTIONS: &[&str] = &[
    "rate",
    "for",
    "count",
    "concurrency",
    "connections",
    "encoding",
    "protocol",
    "timeout",
    "status",
    "tolerate",
    "as",
];

const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_CONNECTIONS: u64 = 4096;

impl Planner {
    pub(super) fn load(&mut self, site: StepSite) -> Option<Action> {
        let pace = self.pace(site);
        let stand_in = || (None, Some(Duration::from_millis(1)));
        let end = self.deferrable(|planner| planner.end_of_load(site), stand_in);
        let connections = site.fields.get("connections").map(|node| {
            let count =
                |planner: &mut Self| planner.count_within(node, 1, MAX_CONNECTIONS, site.scope);
            self.deferrable(count, || 1)
        });
        let encoding = self.one_of(site, "encoding", ["json", "protobuf"]);
        let protocol = self.one_of(site, "protocol", ["http2", "http1"]);
        let timeout = match site.fields.get("timeout") {
            Some(_) => self.positive_duration(site, "timeout"),
            None => Some(USUAL_TIMEOUT),
        };
        let (tolerate, mix) = (self.tolerated_share(site), self.mix(site));
        let (mix, (count, length)) = (mix?, end?);
        let unused = ["count", "rate"].map(|key| site.fields.get(key));
        if let Some(node) = unused.iter().flatten().next()
            && mix.iter().all(Entry::is_watch)
        {
            let error = Diagnostic::at(
                &node.span,
                "this load has only watchers, which stand for all of it",
            );
            return self
                .bad_value(error.help("give it `for`, and set their number with `watchers`"));
        }
        Some(Action::Load(
            Load {
                mix,
                pace: pace?,
                count,
                length,
                connections: connections
                    .map_or(Some(None), |count| count.map(|count| Some(count as usize)))?,
                protobuf: encoding? == "protobuf",
                http1: protocol? == "http1",
                timeout: timeout?,
                tolerate: tolerate?,
            }
            .into(),
        ))
    }

    fn end_of_load(&mut self, site: StepSite) -> Option<(Option<u64>, Option<Duration>)> {
        let count = match site.fields.get("count") {
            Some(node) => Some(self.count_within(node, 1, MAX_COUNT, site.scope)?),
            None => None,
        };
        let length = match site.fields.get("for") {
            Some(_) => Some(self.positive_duration(site, "for")?),
            None => None,
        };
        if count.is_none() && length.is_none() {
            let error = Diagnostic::at(&site.node.span, "this load has no end");
            return self.fail(error.help("give it `for: 1m` or `count: 1000`"));
        }
        Some((count, length))
    }

    fn positive_duration(&mut self, site: StepSite, key: &str) -> Option<Duration> {
        let node = site.fields.get(key)?;
        match self.static_duration(node, site.scope)? {
            Duration::ZERO => self.bad_value(Diagnostic::at(&node.span, "this must be above 0")),
            duration => Some(duration),
        }
    }

    /// The first word is the default.
    fn one_of(
        &mut self,
        site: StepSite,
        key: &str,
        words: [&'static str; 2],
    ) -> Option<&'static str> {
        let Some(node) = site.fields.get(key) else {
            return Some(words[0]);
        };
        let written = self.word(site, key)?;
        words.into_iter().find(|word| *word == written).or_else(|| {
            let [first, second] = words;
            let message = format!("expected `{first}` or `{second}`, found `{written}`");
            self.bad_value(Diagnostic::at(&node.span, message))
        })
    }

    /// Text, a template, or the name of a parameter that holds the text.
    fn word(&mut self, site: StepSite, key: &str) -> Option<String> {
        let node = site.fields.get(key)?;
        let text = self.problems.keep(node.text())?;
        if site.scope.find(&text.value).is_none() {
            return self.rendered(&text, site.scope);
        }
        let term = self.compile(&text, site.scope)?;
        self.known(&term, &node.span, |value| Ok(value.to_text()))
    }

    fn tolerated_share(&mut self, site: StepSite) -> Option<f64> {
        let Some(node) = site.fields.get("tolerate") else {
            return Some(0.0);
        };
        let written = self.word(site, "tolerate")?;
        let percent = written
            .strip_suffix('%')
            .and_then(|number| number.trim().parse().ok());
        match percent.filter(|percent: &f64| (0.0..=100.0).contains(percent)) {
            Some(percent) => Some(percent / 100.0),
            None => self.bad_value(Diagnostic::at(
                &node.span,
                format!("expected a percentage from 0% to 100%, found `{written}`"),
            )),
        }
    }

    fn mix(&mut self, site: StepSite) -> Option<Vec<Entry>> {
        let nodes = match site.value.items() {
            Ok(items) if !items.is_empty() => items,
            _ if site.value.is_map() => std::slice::from_ref(site.value),
            _ => {
                let error =
                    Diagnostic::at(&site.value.span, "expected a request, or a list of some");
                return self.fail(error.help("write each as a map, such as `{list: pods}`"));
            }
        };
        let index = Term::new(Op::Position, Type::Number, "index");
        let (scope, statuses) = (site.scope.with_term("index", index), self.statuses(site));
        let site = StepSite {
            scope: &scope,
            ..site
        };
        let entries: Vec<_> = nodes.iter().map(|node| self.entry(node, site)).collect();
        let entries = entries.into_iter().collect::<Option<Vec<_>>>()?;
        let mut mix: Vec<_> = entries.into_iter().flatten().collect();
        for entry in &mut mix {
            if entry.statuses.is_empty() && !entry.is_watch() {
                entry.statuses.clone_from(statuses.as_ref()?);
            }
        }
        let deletes = |entry: &&Entry| matches!(entry.call, Call::Delete(_));
        if let Some(delete) = mix
            .iter()
            .find(deletes)
            .filter(|_| !mix.iter().any(Entry::creates))
        {
            let error = Diagnostic::at(
                &delete.span,
                "`delete` takes what this load creates, and it creates nothing",
            );
            return self.bad_value(error.help(
                "add a `create` to the mix; to delete other objects, use a `delete` step with `as`",
            ));
        }
        if mix.is_empty() {
            let message = "every request of this load is turned off, or has a weight of 0";
            return self.bad_value(Diagnostic::at(&site.value.span, message));
        }
        Some(mix)
    }
}
