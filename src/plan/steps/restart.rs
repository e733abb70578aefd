//! `restart`

use std::rc::Rc;
use std::time::Duration;

use super::StepSite;
use crate::metrics::{Pods, Target, is_own_metrics};
use crate::plan::planner::Planner;
use crate::plan::{Action, Endpoint, Fault, Step, Term, Value};
use crate::sandbox::{API_SERVER, Spec, serves_the_api};
use crate::syntax::Diagnostic;

/// With the time to end and to start, a longer outage would outlast the patience of the run's own
/// watches and requests.
const LONGEST_WITHOUT_API: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Restart {
    pub target: Restarted,
    /// SIGKILL, and not SIGTERM.
    pub kill: bool,
    pub down_for: Option<Term>,
    pub milestone: Option<String>,
    pub timeout: Option<Term>,
}

#[derive(Clone, Debug)]
pub enum Restarted {
    /// Every replica of one of the sandbox's processes.
    Process(String),
    Pods(Pods),
}

impl Restart {
    /// What `milestone` calls the time of the signal, which follows a scrape of unknown length.
    pub fn began(milestone: &str) -> String {
        format!("{milestone}.began")
    }
}

impl Restarted {
    /// The value of `down_for`, unless this cannot be kept down so long.
    pub fn down_for(&self, value: &Value) -> Result<Duration, Fault> {
        let time = value.as_duration()?;
        match self {
            Restarted::Pods(_) if !time.is_zero() => Err(Fault::Invalid(
                "a pod cannot be kept down, since its controller replaces it at once; \
                 `scale` that to 0, `hold`, and `scale` it back"
                    .into(),
            )),
            Restarted::Process(name) if serves_the_api(name) && time > LONGEST_WITHOUT_API => {
                Err(Fault::Invalid(format!(
                    "{value} is over the limit of {LONGEST_WITHOUT_API:?} for which `{name}` can be kept down"
                )))
            }
            _ => Ok(time),
        }
    }
}

impl Endpoint {
    /// The process that serves it, if the run has a sandbox of its own.
    pub fn sandbox_process(&self) -> Option<&str> {
        match self {
            Endpoint::Process { name, .. } => Some(name),
            Endpoint::Cluster(Target::Path(path)) if is_own_metrics(path) => Some(API_SERVER),
            Endpoint::Cluster(_) | Endpoint::Audit => None,
        }
    }

    pub fn is_audit(&self) -> bool {
        matches!(self, Endpoint::Audit)
    }
}

/// Open watches would hold up the API server's shutdown for a minute. Servers before 1.27 lack the
/// flag that ends them, so only a run that needs it passes it.
pub fn prepare_for_restarts(sandbox: &mut Spec, steps: &[Step]) {
    let ends_it_gently = |step: &Step| matches!(&step.action, Action::Restart(Restart { target: Restarted::Process(name), kill: false, .. }) if name == API_SERVER);
    if steps.iter().any(ends_it_gently) {
        let flag = "--shutdown-watch-termination-grace-period=2s".to_owned();
        // It goes first, so that the scenario's own wins.
        let mut flags = sandbox.flags.shift_remove(API_SERVER).unwrap_or_default();
        flags.insert(0, flag);
        sandbox.flags.shift_insert(0, API_SERVER.into(), flags);
    }
}

impl Planner {
    pub(super) fn restart(&mut self, site: StepSite) -> Option<Action> {
        let milestone = self.milestone_name(site);
        let began = milestone.as_deref().map(Restart::began);
        Rc::make_mut(&mut self.made).milestones.extend(began);
        let [down_for, timeout] =
            ["down_for", "timeout"].map(|key| self.duration_option(site, key));
        let foreign = self.flag(site.fields.get("foreign"), site.scope);
        let (kill, target) = (self.is_kill(site), self.restarted(site)?);
        if let Some(Err(fault)) =
            (down_for.as_ref().and_then(Term::value)).map(|v| target.down_for(v))
        {
            return self.bad_value(fault.at(&site.fields.get("down_for")?.span));
        }
        if matches!(target, Restarted::Pods(_)) && !self.run.sandbox && !foreign {
            let message = "on this cluster, `restart` deletes a pod that may be someone else's";
            let error = Diagnostic::at(&site.value.span, message);
            return self.bad_value(error.help("`foreign: true` allows that"));
        }
        Some(Action::Restart(Restart {
            target,
            kill: kill?,
            down_for,
            milestone,
            timeout,
        }))
    }

    fn is_kill(&mut self, site: StepSite) -> Option<bool> {
        let Some(node) = site.fields.get("signal") else {
            return Some(false);
        };
        let read = |planner: &mut Planner| {
            let term = planner.text(node, site.scope)?;
            planner.known(&term, &node.span, |value| match value.to_text().as_str() {
                "term" => Ok(false),
                "kill" => Ok(true),
                _ => Err(value.is_not("`term` or `kill`")),
            })
        };
        self.deferrable(read, || false)
    }

    /// A source, or one of the sandbox's processes, which need not be declared as one.
    fn restarted(&mut self, site: StepSite) -> Option<Restarted> {
        let name = site.value.text().ok();
        let undeclared = name.filter(|name| site.scope.find(&name.value).is_none());
        let endpoint = match undeclared.and_then(|name| self.process_named(&name.value)) {
            Some(name) => Endpoint::Process {
                name,
                path: String::new(),
            },
            None => {
                let source = self.named_source(site)?;
                self.sources[source].endpoint.clone()
            }
        };
        let (message, help) = match (endpoint.sandbox_process(), &endpoint) {
            (Some(process), _) if self.run.sandbox => {
                return Some(Restarted::Process(process.into()));
            }
            (Some(process), _) => (
                format!(
                    "`{process}` can be restarted only in a sandbox that the run starts itself"
                ),
                "run with `--sandbox`, or give the step `when: run.sandbox`; one from `perfdsl sandbox up` counts as any other cluster",
            ),
            (_, Endpoint::Cluster(Target::Pods(pods))) => match pods.lease {
                None if pods.selector.is_empty() => (
                    "this source matches every pod of its namespace".into(),
                    "give it `labels` or a `lease`",
                ),
                _ => return Some(Restarted::Pods(pods.clone())),
            },
            (_, Endpoint::Audit) => (
                "the audit log is no process".into(),
                "`restart: apiserver` restarts the API server",
            ),
            _ => (
                "this source is only an address, so there is no process or pod to restart".into(),
                "give it a `pod` or a `service`, or the name of one of the sandbox's processes",
            ),
        };
        self.bad_value(Diagnostic::at(&site.value.span, message).help(help))
    }
}
