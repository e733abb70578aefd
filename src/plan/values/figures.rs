//! What the run follows through a phase to make figures from objects, and how `by` groups them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use crate::plan::{Flag, Op, Set, Term};

/// A measurement of each object of a set, on its way to a goal.
#[derive(Clone, Debug)]
pub struct Timer {
    pub set: Set,
    pub goal: Term,
    pub measure: Measure,
    /// Its results are kept apart by these fields.
    pub by: Slots,
}

#[derive(Clone, Debug)]
pub enum Measure {
    TimeTo,
    TimeSincePhase,
    TimeToLast,
    /// From when this condition turned true.
    TimeBetween(Term),
    Entries,
    Throughput,
}

/// Equal for timers that measure the same thing.
pub type TimerKey = u64;

/// For each name of a `by`, the field slot of one selection that holds it, if its kind has one.
pub type Slots = Vec<Option<usize>>;

/// `over_time`
#[derive(Clone, Debug)]
pub struct OverTime {
    pub expression: Term,
    /// With a `by`: its names, and the selection whose objects it groups.
    pub by: Option<(Rc<[GroupBy]>, usize, Slots)>,
}

/// One entry of a `by`.
#[derive(Clone, Debug)]
pub struct GroupBy {
    /// Its name in `group`.
    pub name: String,
    /// It is a label of series or of objects, and not a field.
    pub is_label: bool,
}

/// The `by` of one expression.
#[derive(Clone)]
pub struct Grouping {
    pub by: Rc<[GroupBy]>,
    /// For each selection whose objects it groups.
    pub slots: Vec<(usize, Slots)>,
}

impl Timer {
    pub fn new(set: Set, goal: Term, measure: Measure) -> Timer {
        Timer {
            set,
            goal,
            measure,
            by: Slots::new(),
        }
    }

    pub fn key(&self) -> TimerKey {
        let mut hasher = DefaultHasher::new();
        let filter = self.set.filter.as_ref().map(|filter| filter.key);
        let only = self.set.only.as_ref().map(|member| &member.uid);
        (self.set.selection, filter, only, &self.by).hash(&mut hasher);
        std::mem::discriminant(&self.measure).hash(&mut hasher);
        self.conditions()
            .for_each(|term| term.key.hash(&mut hasher));
        hasher.finish()
    }

    pub fn start(&self) -> Option<&Term> {
        match &self.measure {
            Measure::TimeBetween(start) => Some(start),
            _ => None,
        }
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Term> {
        self.start().into_iter().chain([&self.goal])
    }

    pub fn gives_durations(&self) -> bool {
        !matches!(self.measure, Measure::Entries | Measure::Throughput)
    }
}

impl OverTime {
    pub fn key(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let slots = self.by.as_ref().map(|(.., slots)| slots);
        (self.expression.key, slots).hash(&mut hasher);
        hasher.finish()
    }
}

impl Grouping {
    pub fn slots_of(&self, selection: usize) -> Option<&Slots> {
        let found = self.slots.iter().find(|(known, _)| *known == selection);
        found.map(|(_, slots)| slots)
    }

    /// The timer that measures the same for each group.
    pub fn timer(&self, timer: &Timer) -> Timer {
        let by = self.slots_of(timer.set.selection).cloned();
        Timer {
            by: by.unwrap_or_default(),
            ..timer.clone()
        }
    }

    /// What follows the expression for each group.
    pub fn over_time(&self, expression: &Term) -> OverTime {
        let by = expression.grouped_selections().into_iter().next();
        let by = by.and_then(|of| Some((self.by.clone(), of, self.slots_of(of)?.clone())));
        OverTime {
            expression: expression.clone(),
            by,
        }
    }
}

impl Term {
    pub fn has_part(&self, wanted: impl Fn(&Op) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |part| found |= wanted(&part.op));
        found
    }

    /// Whether it reads `exists` or `gone`.
    pub fn reads_existence(&self) -> bool {
        self.has_part(|op| matches!(op, Op::Flag(Flag::Exists | Flag::Gone)))
    }

    /// The selections that a `by` narrows, which are all but those of single objects.
    pub fn grouped_selections(&self) -> Vec<usize> {
        let mut selections = Vec::new();
        self.walk(&mut |part| {
            if let Op::Probe(probe) = &*part.op {
                selections.extend(probe.grouped_set().map(|set| set.selection));
            }
        });
        selections.sort_unstable();
        selections.dedup();
        selections
    }
}
