//! `profile`

use std::time::Duration;

use super::Site;
use crate::metrics::pprof::KINDS;
use crate::plan::planner::Planner;
use crate::plan::{Action, Endpoint, Profile, Value};
use crate::syntax::Diagnostic;

const USUAL_KINDS: [&str; 2] = ["heap", "goroutine"];
const USUAL_LENGTH: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(3600);

impl Planner {
    pub(super) fn profile(&mut self, site: Site) -> Option<Action> {
        let (source, kinds) = (self.named_source(site), self.kinds(site));
        let (source, kinds) = (source?, kinds?);
        let mut cpu_length = USUAL_LENGTH;
        if let Some(node) = site.fields.get("for") {
            let length = self.static_duration(node, site.scope)?;
            if length.is_zero() || length > LONGEST {
                let message = "a CPU profile takes from 1s to the limit of 1h";
                return self.bad_value(Diagnostic::at(&node.span, message));
            }
            // Go takes whole seconds.
            cpu_length = Duration::from_secs(length.as_secs_f64().ceil() as u64);
        }
        if let Endpoint::Process { name, .. } = &self.sources[source].endpoint
            && !self.dead
            && !kinds.is_empty()
        {
            self.profiled.insert(name.clone());
        }
        Some(Action::Profile(Profile {
            source,
            kinds,
            cpu_length,
        }))
    }

    fn kinds(&mut self, site: Site) -> Option<Vec<&'static str>> {
        let Some(node) = site.fields.get("kinds") else {
            return Some(USUAL_KINDS.into());
        };
        let term = self.data(node, site.scope)?;
        let names = self.known(&term, &node.span, |value| match value {
            Value::List(items) => Ok(items.iter().map(Value::to_text).collect()),
            single => Ok(vec![single.to_text()]),
        })?;
        let known = |name: &String| {
            KINDS.into_iter().find(|kind| kind == name).or_else(|| {
                let error = Diagnostic::at(&node.span, format!("unknown kind of profile `{name}`"));
                self.bad_value(error.suggest(name, KINDS))
            })
        };
        names.iter().map(known).collect()
    }
}
