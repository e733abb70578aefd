//! The waits and holds that are under way, kept so that an event meets only those that it can decide.

use std::collections::HashMap;
use std::rc::{Rc, Weak};

use super::Goal;
use crate::watch::Uid;

#[derive(Default)]
pub(super) struct Goals {
    /// Judged on every event.
    awake: Vec<Weak<Goal>>,
    /// Each waits for an event of one object.
    asleep: HashMap<Uid, Vec<Weak<Goal>>>,
}

impl Goals {
    pub fn add(&mut self, goal: &Rc<Goal>) {
        self.awake.push(Rc::downgrade(goal));
    }

    pub fn wake(&mut self, uid: Uid) {
        self.awake
            .extend(self.asleep.remove(&uid).into_iter().flatten());
    }

    pub fn wake_all(&mut self) {
        self.awake
            .extend(self.asleep.drain().flat_map(|(_, goals)| goals));
    }

    /// `visit` names the object that a goal can sleep on from now on, if there is one.
    pub fn review(&mut self, visit: impl Fn(&Goal) -> Option<Uid>) {
        self.awake
            .retain(|goal| match goal.upgrade().map(|goal| visit(&goal)) {
                Some(Some(uid)) => {
                    let sleepers = self.asleep.entry(uid).or_default();
                    sleepers.retain(|other| other.strong_count() > 0);
                    sleepers.push(goal.clone());
                    false
                }
                Some(None) => true,
                None => false,
            });
    }
}
