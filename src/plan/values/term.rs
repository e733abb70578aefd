//! Checked expressions. A term has no names left: parameters are constants, definitions are
//! written out, and what remains reads the run through probes.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use crate::metrics::{MatchOp, Read};
use crate::plan::functions::Function;
use crate::plan::values::random::{Draw, Seed, Varies};
use crate::plan::{Bound, Member, Timer, Type, Value};
use crate::stats::Statistic;
use crate::syntax::expression::Operator;

#[derive(Clone)]
pub struct Term {
    pub op: Rc<Op>,
    pub ty: Type,
    /// As it was written.
    pub text: Rc<str>,
    /// Equal for terms that compute the same thing.
    pub key: u64,
    pub reads: Reads,
    /// What a constant condition was worked out from, so that a failure can show its operands.
    pub unfolded: Option<Rc<Op>>,
}

/// What a term's value depends on.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Reads {
    pub object: bool,
    pub index: bool,
    pub clock: bool,
    pub run: bool,
    /// A loop's variable that has no value yet.
    pub variable: bool,
    /// The run's seed.
    pub seed: bool,
}

#[derive(Debug)]
pub enum Op {
    Const(Value),
    List(Vec<Term>),
    Map(Vec<(String, Term)>),
    Not(Term),
    Negate(Term),
    Binary(Operator, Term, Term),
    IsNull(Term),
    Index(Term, Term),
    Call(Function, Vec<Term>),
    /// A random value. Without arguments it is the function itself, for a template to call.
    Draw(Draw, Seed, Vec<Term>),
    Default(Term, Term),
    If(Term, Term, Term),
    Render(Bound),
    /// Which of an `apply`'s `count` this is.
    Position,
    /// The variable of a loop, while its body is checked for any round.
    Variable,
    Flag(Flag),
    /// One of the fields that the selection keeps of the object under test.
    Field(usize),
    Probe(Probe),
}

#[derive(Clone, Copy, Debug)]
pub enum Flag {
    Ready,
    Scheduled,
    Deleting,
    Current,
    /// These two are for timers, which test an object once more when it goes.
    Exists,
    Gone,
}

#[derive(Debug)]
pub enum Probe {
    Count(Set),
    None(Set),
    /// `all` is not empty, and every one of it is in `matching`.
    All {
        all: Set,
        matching: Set,
    },
    /// A term, on the one object of a selection with a `name`, or of a loop.
    Single(Set, Term),
    Utilization(Utilization),
    Elapsed,
    /// The time of day, as the API writes it.
    Now,
    Milestone(String),
    Episodes(Term),
    Record(String),
    Statistic(Statistic, Series),
    Metric(Metric, Read),
    Restarts(usize),
    PeakMemory(usize),
    Query(Query, Statistic),
    Trend(Timeline),
    /// Whether the slope is surely above the term.
    Growing(Timeline, Term),
    /// What the current group has for the entry of `by` at this position.
    Group(usize),
    /// A value that is handed in later, such as an export's `results`.
    Given(&'static str),
}

/// A selection, narrowed by `where`.
#[derive(Clone, Debug)]
pub struct Set {
    pub selection: usize,
    pub filter: Option<Term>,
    /// The object of a loop's round.
    pub only: Option<Rc<Member>>,
}

#[derive(Debug)]
pub enum Series {
    Timer(Timer),
    Record(String),
    Objects(Set, Term),
    OverTime(Term),
    /// The latest value of each group of a record.
    Groups(String),
}

#[derive(Clone, Debug)]
pub struct Metric {
    pub source: usize,
    pub name: String,
    pub matchers: Vec<(String, MatchOp, Term)>,
}

/// `promql`, from the start of the phase `since` to the step that reads it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub source: usize,
    pub text: String,
    pub since: String,
    /// It may give one series for each combination of these labels.
    pub by: Vec<String>,
}

/// Values in order of time.
#[derive(Clone, Debug)]
pub enum Timeline {
    Record(String),
    /// A sampled series, or its rate.
    Sampled {
        metric: Metric,
        rate: bool,
    },
    Query(Query),
}

/// The numbers are field slots.
#[derive(Debug)]
pub struct Utilization {
    pub nodes: Set,
    pub allocatable: usize,
    pub pods: usize,
    pub node_name: usize,
    pub phase: usize,
    pub requests: usize,
}

impl Term {
    pub fn new(op: Op, ty: Type, text: &str) -> Term {
        let mut reads = Reads {
            object: matches!(op, Op::Flag(_) | Op::Field(_)),
            index: matches!(op, Op::Position),
            clock: matches!(
                op,
                Op::Probe(Probe::Elapsed | Probe::Now | Probe::Statistic(_, Series::OverTime(_)))
            ),
            run: matches!(op, Op::Probe(_)),
            seed: false,
            variable: match &op {
                Op::Probe(probe) => probe.set().is_some_and(Set::is_stand_in),
                op => matches!(op, Op::Variable),
            },
        };
        if let Op::Draw(_, seed, _) = &op {
            reads.seed = true;
            reads.index = matches!(seed.varies, Varies::ByIndex);
            reads.object = matches!(seed.varies, Varies::ByObject { .. });
        }
        let binds_object = op.selections().next().is_some();
        for child in op.children() {
            reads.object |= child.reads.object && !binds_object;
            reads.index |= child.reads.index;
            reads.clock |= child.reads.clock;
            reads.run |= child.reads.run;
            reads.variable |= child.reads.variable;
            reads.seed |= child.reads.seed;
        }
        Term {
            key: key_of(&op),
            op: Rc::new(op),
            ty,
            text: text.into(),
            reads,
            unfolded: None,
        }
    }

    pub fn constant(value: Value, text: &str) -> Term {
        let ty = value.ty();
        Term::new(Op::Const(value), ty, text)
    }

    pub fn value(&self) -> Option<&Value> {
        match &*self.op {
            Op::Const(value) => Some(value),
            _ => None,
        }
    }

    pub fn is_static(&self) -> bool {
        self.reads == Reads::default()
    }

    /// Whether its value on an object changes only when that object does.
    pub fn is_per_object(&self) -> bool {
        !self.reads.run && !self.reads.index
    }

    /// Whether, within one step, only the events of a single selection can change it.
    pub fn follows_one_selection(&self) -> bool {
        let mut reads_more = false;
        self.walk(&mut |term| match &*term.op {
            Op::Probe(Probe::Record(_) | Probe::Milestone(_) | Probe::Episodes(_)) => {}
            op @ Op::Probe(_) => reads_more |= op.selections().next().is_none(),
            _ => {}
        });
        !reads_more && self.selections().len() <= 1
    }

    pub fn written_as(&self, text: &str) -> Term {
        Term {
            text: text.into(),
            ..self.clone()
        }
    }

    /// Calls `visit` on this term and on every term within it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Term)) {
        visit(self);
        self.op
            .children()
            .into_iter()
            .for_each(|child| child.walk(visit));
    }

    /// Every selection that it reads.
    pub fn selections(&self) -> Vec<usize> {
        let mut selections = Vec::new();
        self.walk(&mut |term| selections.extend(term.op.selections()));
        selections.sort_unstable();
        selections.dedup();
        selections
    }
}

/// The key alone, which is what makes a parent's key cheap to compute.
impl fmt::Debug for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.key)
    }
}

fn key_of(op: &Op) -> u64 {
    let mut hasher = DefaultHasher::new();
    match op {
        Op::Const(value) => value.hash(&mut hasher),
        _ => format!("{op:?}").hash(&mut hasher),
    }
    hasher.finish()
}

impl Op {
    pub fn children(&self) -> Vec<&Term> {
        match self {
            Op::Const(_) | Op::Position | Op::Variable | Op::Flag(_) | Op::Field(_) => vec![],
            Op::List(items) | Op::Call(_, items) | Op::Draw(_, _, items) => items.iter().collect(),
            Op::Map(entries) => entries.iter().map(|(_, term)| term).collect(),
            Op::Not(a) | Op::Negate(a) | Op::IsNull(a) => vec![a],
            Op::Binary(_, a, b) | Op::Index(a, b) | Op::Default(a, b) => vec![a, b],
            Op::If(a, b, c) => vec![a, b, c],
            Op::Render(bound) => bound.terms().collect(),
            Op::Probe(probe) => {
                let own = match probe {
                    Probe::Single(_, term) | Probe::Episodes(term) => vec![term],
                    Probe::Statistic(_, Series::Objects(_, term) | Series::OverTime(term)) => {
                        vec![term]
                    }
                    Probe::Statistic(_, Series::Timer(timer)) => timer.conditions().collect(),
                    Probe::Growing(_, by) => vec![by],
                    _ => vec![],
                };
                let matchers = probe.metric().into_iter().flat_map(|m| &m.matchers);
                own.into_iter()
                    .chain(matchers.map(|matcher| &matcher.2))
                    .chain(probe.set().and_then(|set| set.filter.as_ref()))
                    .collect()
            }
        }
    }

    /// The selections that it reads itself, without those of its children.
    pub fn selections(&self) -> impl Iterator<Item = usize> {
        let (set, other) = match self {
            Op::Probe(Probe::Utilization(of)) => (Some(&of.nodes), Some(of.pods)),
            Op::Probe(probe) => (probe.set(), None),
            _ => (None, None),
        };
        set.map(|set| set.selection).into_iter().chain(other)
    }
}

impl Probe {
    pub fn metric(&self) -> Option<&Metric> {
        match (self, self.timeline()) {
            (Probe::Metric(metric, _), _) | (_, Some(Timeline::Sampled { metric, .. })) => {
                Some(metric)
            }
            _ => None,
        }
    }

    /// The source whose scrapes it reads.
    pub fn scraped(&self) -> Option<usize> {
        match self {
            Probe::Restarts(source) => Some(*source),
            _ => self.metric().map(|metric| metric.source),
        }
    }

    /// Whether it is made from all the events of a phase.
    pub fn follows_events(&self) -> bool {
        matches!(
            self,
            Probe::Episodes(_) | Probe::Statistic(_, Series::Timer(_) | Series::OverTime(_))
        )
    }

    /// Whether it counts from the start of a phase.
    pub fn covers_the_phase(&self) -> bool {
        let is_gauge = matches!(self, Probe::Metric(_, Read::Last | Read::Exists));
        self.follows_events() || self.query().is_some() || self.scraped().is_some() && !is_gauge
    }

    pub fn query(&self) -> Option<&Query> {
        match (self, self.timeline()) {
            (Probe::Query(query, _), _) | (_, Some(Timeline::Query(query))) => Some(query),
            _ => None,
        }
    }

    fn timeline(&self) -> Option<&Timeline> {
        match self {
            Probe::Trend(timeline) | Probe::Growing(timeline, _) => Some(timeline),
            _ => None,
        }
    }

    /// The record that it reads.
    pub fn record(&self) -> Option<&str> {
        match (self, self.timeline()) {
            (Probe::Record(name), _)
            | (Probe::Statistic(_, Series::Record(name) | Series::Groups(name)), _)
            | (_, Some(Timeline::Record(name))) => Some(name),
            _ => None,
        }
    }

    /// The set that a `by` narrows to each group.
    pub fn grouped_set(&self) -> Option<&Set> {
        let set = self.set().filter(|set| set.only.is_none());
        set.filter(|_| !matches!(self, Probe::Single(..)))
    }

    pub fn set(&self) -> Option<&Set> {
        match self {
            Probe::Count(set)
            | Probe::None(set)
            | Probe::Single(set, _)
            | Probe::All { matching: set, .. } => Some(set),
            Probe::Utilization(of) => Some(&of.nodes),
            Probe::Statistic(_, Series::Objects(set, _)) => Some(set),
            Probe::Statistic(_, Series::Timer(timer)) => Some(&timer.set),
            _ => None,
        }
    }
}

impl Metric {
    pub fn is_in_seconds(&self) -> bool {
        ["_seconds", "_seconds_total", "_seconds_sum"]
            .iter()
            .any(|end| self.name.ends_with(end))
    }
}

impl Timeline {
    /// What its slope is counted by.
    pub fn per(&self) -> &'static str {
        match self {
            Timeline::Record(_) => "a round",
            _ => "an hour",
        }
    }
}

impl Set {
    pub fn whole(selection: usize) -> Set {
        Set {
            selection,
            filter: None,
            only: None,
        }
    }

    pub fn only(selection: usize, member: Rc<Member>) -> Set {
        Set {
            only: Some(member),
            ..Set::whole(selection)
        }
    }

    /// Whether it stands for the object of any round.
    fn is_stand_in(&self) -> bool {
        self.only
            .as_ref()
            .is_some_and(|member| member.uid.is_empty())
    }

    pub fn narrowed(&self, by: Term) -> Set {
        let filter = match &self.filter {
            None => by,
            Some(first) => {
                let text = format!("{} and {}", first.text, by.text);
                Term::new(
                    Op::Binary(Operator::And, first.clone(), by),
                    Type::Bool,
                    &text,
                )
            }
        };
        Set {
            filter: Some(filter),
            ..self.clone()
        }
    }

    /// A term that reads all that this set does.
    pub fn count(&self) -> Term {
        Term::new(Op::Probe(Probe::Count(self.clone())), Type::Number, "")
    }
}
