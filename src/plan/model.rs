//! The plan: one variant of a scenario, ready to run.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

use super::{Bound, Files, Secrets, Set, Shape, Term, Timer, Value};
use crate::syntax::{Span, Text};
use crate::{metrics, results, sandbox, watch};

pub struct Plan {
    pub name: String,
    pub variant: Option<String>,
    pub params: IndexMap<String, Value>,
    pub secrets: Secrets,
    pub timeout: Duration,
    pub sandbox: sandbox::Spec,
    pub selections: Vec<Selection>,
    /// The selection whose pods' latencies every phase reports.
    pub pods: usize,
    /// The selection whose nodes every run counts.
    pub nodes: usize,
    pub sources: Vec<Source>,
    /// Phases, and the loops and groups that hold phases.
    pub phases: Vec<Step>,
    pub finally: Option<Phase>,
    pub exports: Vec<Export>,
    pub gates: Vec<results::Gate>,
    /// All that was read for it, also for steps that will not run.
    pub files: Files,
}

/// Which objects a selection holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub kind: String,
    pub name: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    pub owned: bool,
}

pub struct Selection {
    pub name: String,
    pub span: Option<Span>,
    pub filter: Filter,
    /// Everything that the scenario reads of each object, and where it first does.
    pub fields: IndexMap<watch::Field, Span>,
    pub used: bool,
}

pub struct Source {
    pub name: String,
    pub endpoint: Endpoint,
    pub sample: Option<(Duration, Vec<String>)>,
    /// False if its `when` is.
    pub enabled: bool,
    /// Where its profiles are.
    pub pprof: Endpoint,
    /// It is a Prometheus server, which is queried with this token and never scraped.
    pub prometheus: Option<metrics::promql::Token>,
}

#[derive(Clone, Debug)]
pub enum Endpoint {
    Cluster(metrics::Target),
    /// One of the sandbox's processes.
    Process {
        name: String,
        path: String,
    },
}

pub struct Export {
    pub template: Bound,
    pub to: Term,
    /// What a relative `to` starts from.
    pub base: PathBuf,
    pub when: Option<Term>,
    pub per_phase: bool,
    /// Its template or its arguments have the word `metrics`.
    pub names_metrics: bool,
}

pub struct Step {
    pub span: Span,
    /// The verb and its argument, as written.
    pub title: String,
    /// Only a condition that cannot be decided before the run is left here.
    pub when: Option<Term>,
    pub action: Action,
}

pub enum Action {
    Phase(Phase),
    Group(Vec<Step>),
    Parallel(Vec<Step>),
    Rounds {
        until: Vec<Option<Term>>,
        rounds: Vec<Vec<Step>>,
    },
    Apply(Apply),
    Change(Change),
    Wait(Wait),
    Hold(Hold),
    Scrape {
        source: usize,
        since: String,
    },
    Record(Vec<(String, Term)>),
    Check(Check),
    Exec(Exec),
    Http(Http),
    Profile(Profile),
}

pub struct Phase {
    pub name: String,
    /// In a `repeat`, the name of this phase in the first round that has it.
    pub round_of: Option<String>,
    pub steps: Vec<Step>,
    /// These follow the whole phase, whichever step reads them.
    pub timers: Vec<Timer>,
    pub episodes: Vec<Term>,
}

pub struct Apply {
    /// Each renders to a list of documents.
    pub manifests: Vec<Bound>,
    pub count: Option<Term>,
    pub pace: Pace,
    pub foreign: bool,
}

/// `scale`, `patch` or `delete`.
pub struct Change {
    pub target: Target,
    pub edit: Edit,
    pub pace: Pace,
}

pub enum Edit {
    Scale(Term),
    Patch(PatchType, Bound),
    Delete { foreign: bool },
}

#[derive(Clone, Copy)]
pub enum PatchType {
    Merge,
    Strategic,
    Json,
}

pub enum Target {
    Selected(Set),
    Named { kind: Text, name: String },
}

#[derive(Clone)]
pub struct Pace {
    /// `None` sends as fast as `concurrency` allows.
    pub shape: Option<Shape>,
    pub concurrency: usize,
}

pub struct Wait {
    pub condition: Term,
    pub milestone: Option<String>,
    pub timeout: Option<Term>,
    pub steady_for: Option<Term>,
    pub not_before: Option<Term>,
}

pub struct Hold {
    pub duration: Term,
    pub condition: Option<Term>,
}

pub struct Check {
    pub condition: Term,
    pub name: Option<String>,
    pub warn: bool,
}

pub struct Exec {
    pub arguments: Vec<Term>,
    pub env: Vec<(String, Term)>,
    pub folder: PathBuf,
    pub timeout: Option<Term>,
}

pub struct Http {
    pub endpoint: Endpoint,
    pub method: String,
    pub body: Option<Bound>,
    pub content_type: Option<String>,
    /// Empty accepts any 2xx.
    pub statuses: Vec<u16>,
}

pub struct Profile {
    pub source: usize,
    pub kinds: Vec<&'static str>,
    pub cpu_length: Duration,
}

impl Plan {
    /// Every step, nested ones too, in the order written.
    pub fn steps(&self) -> Vec<&Step> {
        let mut all = flatten(&self.phases);
        all.extend(self.finally.iter().flat_map(|phase| flatten(&phase.steps)));
        all
    }
}

/// These steps and those nested in them, in the order written.
pub fn flatten(steps: &[Step]) -> Vec<&Step> {
    let mut all = Vec::new();
    for step in steps {
        all.push(step);
        match &step.action {
            Action::Phase(Phase { steps, .. }) | Action::Group(steps) | Action::Parallel(steps) => {
                all.extend(flatten(steps));
            }
            Action::Rounds { rounds, .. } => all.extend(rounds.iter().flat_map(|r| flatten(r))),
            _ => {}
        }
    }
    all
}
