//! `profile`

use std::collections::HashSet;
use std::time::Duration;

use super::StepSite;
use crate::metrics::pprof::KINDS;
use crate::plan::planner::Planner;
use crate::plan::{Action, Effect, Endpoint, Profile, Step, Value};
use crate::syntax::Diagnostic;

const USUAL_KINDS: [&str; 2] = ["heap", "goroutine"];
const USUAL_LENGTH: Duration = Duration::from_secs(10);
const LONGEST: Duration = Duration::from_secs(3600);

impl Planner {
    pub(super) fn profile(&mut self, site: StepSite) -> Option<Action> {
        let (source, kinds) = (self.named_source(site), self.kinds(site));
        let (source, kinds) = (source?, kinds?);
        if self.sources[source].endpoint.is_audit() {
            let error = Diagnostic::at(&site.value.span, "the audit log has no profiles");
            return self.bad_value(error);
        }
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
        Some(Action::Profile(Profile {
            source,
            kinds,
            cpu_length,
        }))
    }

    /// The sandbox's processes that these steps profile.
    pub fn profiled_processes(&self, steps: &[Step]) -> HashSet<String> {
        let effects = steps.iter().flat_map(|step| step.action.effects());
        let sources = effects.filter_map(|effect| match effect {
            Effect::Profiles(profile) if !profile.kinds.is_empty() => {
                Some(&self.sources[profile.source])
            }
            _ => None,
        });
        let names = sources.filter_map(|source| match &source.endpoint {
            Endpoint::Process { name, .. } => Some(name.clone()),
            Endpoint::Cluster(_) | Endpoint::Audit => None,
        });
        names.collect()
    }

    fn kinds(&mut self, site: StepSite) -> Option<Vec<&'static str>> {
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
