//! The plan: one variant of a scenario, ready to run.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;

use crate::plan::planner::{Made, Planner};
use crate::plan::{
    Body, Bound, Files, Grouping, Origin, OverTime, Secrets, Set, Shape, Term, Timer, TimerKey,
    Value,
};
use crate::syntax::{Span, Text};
use crate::{cluster, metrics, results, sandbox, watch};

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
    /// An example of each step that needs rights, from within loops too.
    pub(super) outward_steps: Vec<Step>,
    /// How many gated figures a run can yield. It has fewer if some phase makes no pods or is skipped.
    pub most_gated: usize,
    /// What plans the rounds of its loops.
    pub(super) planner: RefCell<Planner>,
}

impl Plan {
    /// How long `finally` may take: as long as the scenario, up to ten minutes.
    pub fn finally_timeout(&self) -> Duration {
        self.timeout.min(Duration::from_secs(600))
    }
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

#[derive(Clone)]
pub struct Selection {
    pub name: String,
    pub span: Option<Span>,
    pub filter: Filter,
    /// Everything that the scenario reads of each object, and where it first does.
    pub fields: IndexMap<watch::Field, Span>,
    pub used: bool,
    /// A `record` reads it.
    pub recorded: bool,
}

#[derive(Clone)]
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
    /// Set if steps make it with `as`: how many loops deep it starts afresh in each round.
    pub counted_depth: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum Endpoint {
    Cluster(metrics::Target),
    /// One of the sandbox's processes.
    Process {
        name: String,
        path: String,
    },
    /// The audit log of the sandbox's API servers.
    Audit,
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

#[derive(Clone)]
pub struct Step {
    /// The same in every process, among the steps of one `origin`.
    pub id: u32,
    pub origin: Rc<Origin>,
    /// It, or a step within it, may change objects.
    pub writes: bool,
    pub span: Span,
    /// The verb and its argument, as written.
    pub title: String,
    /// Only a condition that cannot be decided before the run is left here.
    pub when: Option<Term>,
    pub action: Action,
}

#[derive(Clone)]
pub enum Action {
    Phase(Phase),
    Group(Rc<[Step]>),
    Parallel(Rc<[Step]>),
    Background(Rc<[Step]>),
    Loop(Rc<Loop>),
    Deferred(Rc<Deferred>),
    Apply(Apply),
    Change(Change),
    Wait(Wait),
    Hold(Hold),
    Scrape { source: usize, since: String },
    Record(Vec<Record>),
    Check(Check),
    Exec(Exec),
    Http(Http),
    Load(Rc<crate::plan::load::Load>),
    Profile(Profile),
    Restart(super::Restart),
}

#[derive(Clone)]
pub struct Phase {
    pub name: String,
    /// In a `repeat`, the name of this phase in the first round that has it.
    pub round_of: Option<String>,
    pub steps: Rc<[Step]>,
    pub follows: Follows,
}

/// What must be under way from a phase's start, whichever step reads it.
#[derive(Clone, Default)]
pub struct Follows {
    pub timers: IndexMap<TimerKey, Timer>,
    pub over_time: IndexMap<u64, OverTime>,
    /// The conditions of its `episodes`, each before those within it, by their keys.
    pub episodes: IndexMap<u64, Term>,
    /// The conditions of its milestones, by their keys.
    pub milestones: IndexMap<u64, Term>,
    /// The sources whose windows open with it.
    pub windows: HashSet<usize>,
    /// The most requests that one of its steps has in flight.
    pub connections: usize,
}

impl Follows {
    pub(super) fn time(&mut self, timer: Timer) {
        self.timers.insert(timer.key(), timer);
    }

    pub(super) fn track(&mut self, over_time: OverTime) {
        self.over_time.insert(over_time.key(), over_time);
    }
}

/// `repeat`, `each`, `whenever` or `search`. [`Plan::round`] gives the steps of a round.
pub struct Loop {
    pub rounds: Rounds,
    pub concurrency: usize,
    /// Its rounds are known before the run, and few enough to write out.
    pub tried_all: bool,
    pub least_time: Duration,
    pub(super) body: Body,
    /// The names that rounds after the first can read.
    pub(super) made_after: Rc<Made>,
}

pub enum Rounds {
    /// A number of rounds, or a duration.
    Repeat(Term),
    List(Term),
    Objects(Set),
    /// `whenever`: each object that is in the set, or enters it.
    Entries(Set),
    Search(Search),
}

pub struct Search {
    pub from: f64,
    pub to: f64,
    /// The bounds are seconds.
    pub duration: bool,
    pub within: Tolerance,
    /// The record that takes the answer.
    pub save: Option<String>,
}

/// How near a passing and a failing value must be for a search to end.
#[derive(Clone, Copy)]
pub enum Tolerance {
    Share(f64),
    Amount(f64),
}

/// A step whose rate or names read the run. [`Plan::resolve`] gives it once the terms have values.
pub struct Deferred {
    pub terms: Vec<Term>,
    /// The step with stand-ins for those values.
    pub example: Step,
    pub(super) body: Body,
}

#[derive(Clone)]
pub struct Apply {
    /// Each renders to a list of documents.
    pub manifests: Vec<Bound>,
    /// A hash of the kinds and namespaces that it writes to.
    pub footprint: u64,
    pub count: Option<Term>,
    pub pace: Pace,
    pub foreign: bool,
}

/// `scale`, `patch` or `delete`.
#[derive(Clone)]
pub struct Change {
    pub target: Reference,
    pub edit: Edit,
    pub pace: Pace,
}

#[derive(Clone)]
pub enum Edit {
    Scale(Term),
    Patch(PatchType, Bound, cluster::PatchOptions),
    Delete { foreign: bool },
}

#[derive(Clone, Copy)]
pub enum PatchType {
    Merge,
    Strategic,
    Json,
    ServerSide,
}

#[derive(Clone)]
pub enum Reference {
    Selected(Set),
    Named { kind: Text, name: String },
}

#[derive(Clone)]
pub struct Pace {
    /// `None` sends as fast as `concurrency` allows.
    pub shape: Option<Shape>,
    pub concurrency: usize,
    pub counted: Option<crate::plan::Counted>,
}

#[derive(Clone)]
pub struct Wait {
    pub condition: Term,
    pub milestone: Option<String>,
    pub timeout: Option<Term>,
    pub steady_for: Option<Term>,
    pub not_before: Option<Term>,
}

#[derive(Clone)]
pub struct Hold {
    pub duration: Term,
    pub condition: Option<Term>,
}

#[derive(Clone)]
pub struct Record {
    pub name: String,
    pub term: Term,
    pub by: Option<Grouping>,
}

#[derive(Clone)]
pub struct Check {
    pub condition: Term,
    pub by: Option<Grouping>,
    pub name: Option<String>,
    pub warn: bool,
}

#[derive(Clone)]
pub struct Exec {
    pub arguments: Vec<Term>,
    pub env: Vec<(String, Term)>,
    pub folder: PathBuf,
    pub timeout: Option<Term>,
}

#[derive(Clone)]
pub struct Http {
    pub endpoint: Endpoint,
    pub method: String,
    pub body: Option<Bound>,
    pub content_type: Option<String>,
    /// Empty accepts any 2xx.
    pub statuses: Vec<u16>,
}

#[derive(Clone)]
pub struct Profile {
    pub source: usize,
    pub kinds: Vec<&'static str>,
    pub cpu_length: Duration,
}
