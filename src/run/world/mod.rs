//! What the run knows at one moment: objects, conditions, timers, records and metrics.
//!
//! It changes only through its methods, one stamped event at a time, and does no I/O.

mod census;
mod dead_end;
mod explain;
mod goal;
mod goals;
mod groups;
mod growth;
mod over_time;
mod owners;
mod probes;
mod reactions;
mod slowest;
mod store;
mod timer;
mod timings;
mod totals;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use indexmap::IndexMap;
use tokio::time::Instant;

use crate::metrics::Source;
use crate::metrics::promql::Answers;
use crate::plan::eval::At;
use crate::plan::{Fault, Query, Secrets, Term, Timer, Value};
use crate::run::counted::RequestSource;
use crate::text::Unit;
use crate::watch::{Event, EventType, Field};
use goal::Condition;
use goals::Goals;
use timer::Timing;

pub use census::Census;
pub use explain::{Explanation, Remark, SHOWN};
pub use goal::{Aim, Goal, Verdict};
pub use groups::GroupedValues;
pub use owners::{Doubt, Proof};
pub use reactions::{Reactions, Turn};
pub use store::{Expectation, Store};

/// When something was seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub at: Instant,
    /// It happened earlier, at a time that is not known.
    pub late: bool,
}

/// A stretch in which a selection's watch delivered nothing.
#[derive(Clone)]
pub struct Gap {
    pub selection: usize,
    pub from: Instant,
    /// `None` while it lasts.
    pub to: Option<Instant>,
    pub cause: String,
    pub events_lost: bool,
}

pub struct World {
    pub stores: Vec<Store>,
    /// `None` for a source whose `when` is false.
    pub sources: Vec<Option<Rc<Source>>>,
    /// The sources that `as` makes, by their places among all.
    pub counted: IndexMap<usize, Rc<RequestSource>>,
    /// Every value of each record, or why it had none.
    pub records: HashMap<String, Vec<Result<Value, Fault>>>,
    /// For a record that has a `by`, the groups behind each of those values.
    pub grouped_records: HashMap<String, Vec<GroupedValues>>,
    /// For each of those values, how often the sources behind it had restarted, if that is known.
    record_restarts: HashMap<String, Vec<Option<u32>>>,
    record_units: HashMap<String, Unit>,
    /// The latest answer to each query of this phase.
    pub answers: HashMap<Query, Answers>,
    pub milestones: HashMap<String, f64>,
    pub gaps: Vec<Gap>,
    /// Why a watch has ended for good.
    pub failure: Option<String>,
    /// What `elapsed` counts from.
    pub start: Instant,
    /// Learns the values of the Secrets that are read.
    pub secrets: Secrets,
    doubts: RefCell<owners::Doubts>,
    now: Instant,
    conditions: IndexMap<u64, Rc<Condition>>,
    goals: RefCell<Goals>,
    trackers: IndexMap<u64, over_time::Tracker>,
    /// Set while an expression is evaluated for one of its groups.
    group: RefCell<Option<groups::Current>>,
    reactions: Vec<Weak<Reactions>>,
    /// Remarks on the values just read, such as a quantile's bucket.
    remarks: RefCell<Vec<Remark>>,
}

impl World {
    pub fn new(stores: Vec<Store>) -> World {
        World {
            stores,
            sources: vec![],
            counted: IndexMap::new(),
            records: HashMap::new(),
            grouped_records: HashMap::new(),
            record_restarts: HashMap::new(),
            record_units: HashMap::new(),
            answers: HashMap::new(),
            milestones: HashMap::new(),
            gaps: vec![],
            failure: None,
            start: Instant::now(),
            secrets: Secrets::default(),
            doubts: RefCell::default(),
            now: Instant::now(),
            conditions: IndexMap::new(),
            goals: RefCell::default(),
            trackers: IndexMap::new(),
            group: RefCell::default(),
            reactions: vec![],
            remarks: RefCell::default(),
        }
    }

    pub fn at(&self) -> At<'_> {
        At::new(self)
    }

    /// Starts a phase's clock. `conditions` and `timers` are followed from now to its end.
    pub fn begin<'a>(
        &mut self,
        start: Instant,
        conditions: impl Iterator<Item = &'a Term>,
        timers: impl Iterator<Item = &'a Timer>,
    ) {
        self.end(start);
        self.now = start;
        self.follow(start, conditions, timers);
    }

    /// Follows these from `start` to the phase's end, unless they are followed already.
    pub fn follow<'a>(
        &mut self,
        start: Instant,
        conditions: impl Iterator<Item = &'a Term>,
        timers: impl Iterator<Item = &'a Timer>,
    ) {
        for timer in timers {
            self.stores[timer.set.selection]
                .timings
                .entry(timer.key())
                .or_insert_with(|| Timing::new(timer.clone(), start));
        }
        for term in conditions {
            let condition = self.condition(
                term,
                Stamp {
                    at: start,
                    late: false,
                },
            );
            self.conditions.insert(term.key, condition);
        }
    }

    /// Forgets what was followed for a phase. `elapsed` then counts from `start`.
    pub fn end(&mut self, start: Instant) {
        self.start = start;
        self.conditions.clear();
        self.trackers.clear();
        self.answers.clear();
        self.goals.get_mut().wake_all();
        self.stores.iter_mut().for_each(Store::end_phase);
    }

    pub fn timing(&self, timer: &Timer) -> Option<(&Timing, &Store)> {
        let store = &self.stores[timer.set.selection];
        store
            .timings
            .get(&timer.key())
            .map(|timing| (timing, store))
    }

    /// Whether a followed condition depends on how one watch's events fall among all else.
    pub fn minds_order(&self) -> bool {
        let mut conditions = self.conditions.values();
        !conditions.all(|condition| condition.term.follows_one_selection())
            || self
                .trackers
                .values()
                .any(over_time::Tracker::reads_several_selections)
    }

    pub fn apply(&mut self, event: Event) {
        let (selection, stamp) = (
            event.watch,
            Stamp {
                at: event.at,
                late: event.late,
            },
        );
        let (goals, mut uid) = (self.goals.get_mut(), None);
        match &event.change {
            EventType::Put(object) | EventType::Gone(object) => goals.wake(*uid.insert(object.uid)),
            EventType::Progress { .. } | EventType::CaughtUp => {}
            _ => goals.wake_all(),
        }
        match &event.change {
            EventType::Failed(why) if self.stores[selection].optional => {
                self.gaps.push(Gap {
                    selection,
                    from: stamp.at,
                    to: None,
                    cause: why.clone(),
                    events_lost: true,
                });
            }
            EventType::Failed(why) => {
                let name = &self.stores[selection].name;
                self.failure
                    .get_or_insert(format!("selection `{name}`: {why}"));
            }
            EventType::Blind { since, cause } => {
                self.gaps.push(Gap {
                    selection,
                    from: *since,
                    to: None,
                    cause: cause.clone(),
                    events_lost: false,
                });
            }
            EventType::Resumed { events_lost } => {
                for gap in self
                    .gaps
                    .iter_mut()
                    .filter(|gap| gap.selection == selection && gap.to.is_none())
                {
                    (gap.to, gap.events_lost) = (Some(stamp.at), *events_lost);
                }
                if *events_lost {
                    for condition in self.conditions.values() {
                        if condition.selections.contains(&selection) {
                            condition.events_lost.set(true);
                        }
                    }
                    self.goals.get_mut().review(|goal| {
                        goal.lost_events(selection, stamp.at);
                        None
                    });
                }
            }
            EventType::Put(object) => {
                self.learn_secrets(selection, &object.fields);
                self.note_reaction(selection, object);
            }
            _ => {}
        }
        self.total_up(selection, &event.change);
        self.stores[selection].apply(event.change, stamp);
        self.update_trackers(stamp.at, false);
        for reactions in self.reactions.iter().filter_map(Weak::upgrade) {
            if let Some(uid) = uid.filter(|_| reactions.set.selection == selection) {
                reactions.seen(self, uid, stamp);
            }
        }
        self.review(stamp, |condition| condition.selections.contains(&selection));
    }

    fn learn_secrets(&self, selection: usize, values: &[serde_json::Value]) {
        let query = self.stores[selection].query.iter();
        let of_secrets = query.filter(|query| query.kind.kind == "Secret");
        for (field, value) in of_secrets.flat_map(|query| &query.fields).zip(values) {
            if let Field::Path(path) = field {
                self.secrets.add_from_secret(path, value);
            }
        }
    }

    /// Moves the clock, and tests the conditions that read it.
    pub fn tick(&mut self, at: Instant) {
        self.review(Stamp { at, late: false }, |condition| {
            condition.term.reads.clock
        });
    }

    /// Tests every condition, after a record, a scrape or a sample.
    pub fn changed(&mut self) {
        self.update_trackers(Instant::now(), true);
        self.review(
            Stamp {
                at: Instant::now(),
                late: false,
            },
            |_| true,
        );
    }

    fn review(&mut self, stamp: Stamp, affected: impl Fn(&Condition) -> bool) {
        self.now = stamp.at;
        for condition in self
            .conditions
            .values()
            .filter(|condition| affected(condition))
        {
            condition.test(self, stamp);
        }
        self.goals.borrow_mut().review(|goal| {
            if !self.conditions.contains_key(&goal.condition.term.key) && affected(&goal.condition)
            {
                goal.condition.test(self, stamp);
            }
            goal.judge(self, stamp);
            goal.awaited_object(self)
        });
    }

    /// The condition that this phase follows, or else a new one, tested as of `stamp`.
    fn condition(&self, term: &Term, stamp: Stamp) -> Rc<Condition> {
        self.conditions.get(&term.key).cloned().unwrap_or_else(|| {
            let condition = Condition::new(term);
            condition.test(self, stamp);
            Rc::new(condition)
        })
    }

    /// For each selection that the term reads, how many of the run's writes it must have shown
    /// before the term can be believed.
    pub fn writes_to_see(&self, term: &Term) -> Vec<(usize, u64)> {
        let member = term.sole_member();
        let writes =
            |store: &Store| member.map_or(store.writes_made(), |uid| store.writes_made_to(uid));
        let selections = term.selections().into_iter();
        selections
            .map(|selection| (selection, writes(&self.stores[selection])))
            .collect()
    }

    pub fn has_seen(&self, writes: &[(usize, u64)]) -> bool {
        writes
            .iter()
            .all(|&(selection, made)| self.stores[selection].has_seen(made))
    }

    /// Judges `term` against `aim` on every event, from when the writes made so far have been seen,
    /// for as long as the goal is kept.
    pub fn pursue(&mut self, term: &Term, aim: Aim) -> Rc<Goal> {
        // If it was not followed from the phase's start, it may have turned true earlier.
        let stamp = Stamp {
            at: self.now,
            late: true,
        };
        let condition = self.condition(term, stamp);
        let goal = Rc::new(Goal::new(condition, aim, self.writes_to_see(term)));
        self.goals.get_mut().add(&goal);
        goal.judge(
            self,
            Stamp {
                late: false,
                ..stamp
            },
        );
        goal
    }
}
