//! Which objects are in the selection of a `whenever`, and when each one's reaction is due.
//!
//! A reaction that waits for its turn is two map entries: its steps are planned when the turn comes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::{Stamp, Store, World};
use crate::plan::eval::{At, NoRun};
use crate::plan::{Fault, Member, Set, Term};
use crate::watch::Uid;

pub struct Reactions {
    pub set: Set,
    /// Something has come due sooner than all the rest, or the filter has failed.
    pub changed: Notify,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    members: HashMap<Uid, Progress>,
    /// By when it is due and by its number: the object, and its next step.
    queue: BTreeMap<(Instant, u64), (Uid, usize)>,
    /// By step, the latest condition that a reaction waits for, with its constants.
    conditions: HashMap<usize, (Vec<u64>, Rc<Term>)>,
    counts: Counts,
    mistake: Option<Fault>,
}

enum Progress {
    Queued {
        due: Instant,
        number: u64,
    },
    /// It is also in the queue if it has a deadline.
    Waiting {
        condition: Rc<Term>,
        deadline: Option<Instant>,
        number: u64,
        step: usize,
    },
    Running(Rc<Member>),
    Finished,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub started: u64,
    pub finished: u64,
    pub cancelled: u64,
    /// Their objects entered at a time that is not known.
    pub approximate: u64,
}

/// A reaction that has left the queue.
pub struct Turn {
    pub member: Rc<Member>,
    /// How many reactions started before it.
    pub number: u64,
    pub next_step: usize,
    pub due: Instant,
    /// Its next step is a `wait` whose deadline has come.
    pub has_timed_out: bool,
}

impl World {
    /// Follows the set for as long as the result is kept. Those that are in it are due now.
    pub fn react_to(&mut self, set: &Set) -> Rc<Reactions> {
        let reactions = Rc::new(Reactions {
            set: set.clone(),
            changed: Notify::new(),
            state: RefCell::default(),
        });
        let (at, late) = (Instant::now(), false);
        for object in self.stores[set.selection].candidates(set) {
            reactions.seen(self, object.uid, Stamp { at, late });
        }
        self.reactions.retain(|other| other.strong_count() > 0);
        self.reactions.push(Rc::downgrade(&reactions));
        reactions
    }
}

impl State {
    fn dequeue(&mut self, due: Option<Instant>, number: u64) {
        if let Some(due) = due {
            self.queue.remove(&(due, number));
        }
    }
}

impl Reactions {
    /// Notes that the object has changed, or is gone.
    pub(super) fn seen(&self, world: &World, uid: Uid, stamp: Stamp) {
        let object = world.stores[self.set.selection].get(uid);
        let state = &mut *self.state.borrow_mut();
        let object = object.filter(|_| self.set.only.as_ref().is_none_or(|only| only.uid() == uid));
        let is_in = match (object, &self.set.filter) {
            (Some(object), Some(filter)) => At::new(&NoRun).on(object).test(filter),
            _ => Ok(object.is_some()),
        };
        match is_in {
            Ok(true) if let Some(progress) = state.members.get(&uid) => {
                if let (
                    &Progress::Waiting {
                        ref condition,
                        deadline,
                        number,
                        step,
                    },
                    Some(object),
                ) = (progress, object)
                {
                    // The step itself judges a status that is in doubt, and reports a mistake.
                    let next_step = match condition.test_on_member(object) {
                        Ok(false) | Err(Fault::NoData(_)) => return,
                        Ok(true) if !world.has_doubts() => step + 1,
                        _ => step,
                    };
                    state.dequeue(deadline, number);
                    self.enqueue(state, uid, (stamp.at, number), next_step);
                }
            }
            Ok(true) => {
                let number = state.counts.started;
                state.counts.started += 1;
                state.counts.approximate += u64::from(stamp.late);
                self.enqueue(state, uid, (stamp.at, number), 0);
            }
            Ok(false) | Err(Fault::NoData(_)) => match state.members.remove(&uid) {
                Some(Progress::Queued { due, number }) => {
                    state.dequeue(Some(due), number);
                    state.counts.cancelled += 1;
                }
                Some(Progress::Waiting {
                    deadline, number, ..
                }) => {
                    state.dequeue(deadline, number);
                    state.counts.cancelled += 1;
                }
                // Its turn says how it ended, since its own last write may be why it left.
                Some(Progress::Running(member)) => _ = member.left.set(()),
                Some(Progress::Finished) | None => {}
            },
            Err(mistake) => {
                state.mistake.get_or_insert(mistake);
                self.changed.notify_one();
            }
        }
    }

    fn enqueue(&self, state: &mut State, uid: Uid, (due, number): (Instant, u64), step: usize) {
        if state.queue.keys().next().is_none_or(|first| due < first.0) {
            self.changed.notify_one();
        }
        state.queue.insert((due, number), (uid, step));
        state.members.insert(uid, Progress::Queued { due, number });
    }

    pub fn next_due(&self) -> Result<Option<Instant>, Fault> {
        let state = self.state.borrow();
        let first = state.queue.keys().next().map(|(due, _)| *due);
        state.mistake.clone().map_or(Ok(first), Err)
    }

    /// Takes the reaction that is due first, if it is due by now.
    pub fn take_due(&self, store: &Store, now: Instant) -> Option<Turn> {
        let state = &mut *self.state.borrow_mut();
        let first = state
            .queue
            .first_entry()
            .filter(|first| first.key().0 <= now)?;
        let ((due, number), (uid, next_step)) = first.remove_entry();
        let member = Rc::new(Member::of(store.get(uid)?));
        let before = state.members.insert(uid, Progress::Running(member.clone()));
        Some(Turn {
            has_timed_out: matches!(before, Some(Progress::Waiting { .. })),
            member,
            number,
            next_step,
            due,
        })
    }

    /// Puts a reaction back into the queue, unless its object has left.
    pub fn requeue(&self, turn: Turn) {
        let state = &mut *self.state.borrow_mut();
        match turn.member.left.initialized() {
            true => state.counts.cancelled += 1,
            false => self.enqueue(
                state,
                turn.member.uid(),
                (turn.due, turn.number),
                turn.next_step,
            ),
        }
    }

    /// One copy of a step's condition serves all reactions in which it has the same constants.
    pub fn shared(&self, step: usize, condition: &Term) -> Rc<Term> {
        let (conditions, constants) = (
            &mut self.state.borrow_mut().conditions,
            condition.constants(),
        );
        if conditions
            .get(&step)
            .is_none_or(|(known, _)| *known != constants)
        {
            conditions.insert(step, (constants, Rc::new(condition.clone())));
        }
        conditions[&step].1.clone()
    }

    /// Puts a reaction aside until an event of its object makes the condition true.
    pub fn wait_for(&self, turn: Turn, condition: Rc<Term>, deadline: Option<Instant>) {
        let state = &mut *self.state.borrow_mut();
        if turn.member.left.initialized() {
            state.counts.cancelled += 1;
            return;
        }
        let (uid, number, step) = (turn.member.uid(), turn.number, turn.next_step);
        if let Some(deadline) = deadline {
            self.enqueue(state, uid, (deadline, number), step);
        }
        state.members.insert(
            uid,
            Progress::Waiting {
                condition,
                deadline,
                number,
                step,
            },
        );
    }

    pub fn finish(&self, turn: Turn) {
        let state = &mut *self.state.borrow_mut();
        state.counts.finished += 1;
        if !turn.member.left.initialized() {
            state.members.insert(turn.member.uid(), Progress::Finished);
        }
    }

    /// When those were due that should have had their turn by now.
    pub fn overdue(&self, now: Instant) -> Vec<Instant> {
        let state = self.state.borrow();
        state
            .queue
            .range(..(now, 0))
            .map(|((due, _), _)| *due)
            .collect()
    }

    pub fn counts(&self) -> Counts {
        self.state.borrow().counts
    }
}
