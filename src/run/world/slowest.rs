//! The slowest objects of a phase, with the time at which each passed each state.
//!
//! A state is the start or the goal of one of the phase's timers. Only a few objects are kept by
//! name, and the states of any other only until no timer waits for it.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::timer::Transition;
use super::{Stamp, Store, World};
use crate::plan::{Measure, Timer};
use crate::results::SlowObject;
use crate::watch::{Object, Uid};

const MOST_KEPT: usize = 5;
const MOST_STATES: usize = 8;
/// With more objects than this between two states at once, the rest lose their earlier states.
const MOST_UNDER_WAY: usize = 20_000;

#[derive(Clone, PartialEq)]
enum State {
    Created,
    First(Rc<str>),
    /// The goal of `time_to_last`.
    Last(Rc<str>),
}

#[derive(Clone, Copy)]
struct Progress {
    /// For each of `Slowest::states`, the seconds from `Slowest::origin`, or NaN.
    passed: [f64; MOST_STATES],
    longest: f64,
    approximate: bool,
}

#[derive(Clone)]
struct Named {
    uid: Uid,
    namespace: Option<Arc<str>>,
    name: Box<str>,
    progress: Progress,
}

#[derive(Clone, Default)]
pub struct Slowest {
    /// The first time that was noted.
    origin: Option<Instant>,
    states: Vec<State>,
    under_way: HashMap<Uid, Progress>,
    /// The slowest first.
    kept: Vec<Named>,
}

impl State {
    fn start_of(timer: &Timer) -> State {
        let start = timer.start();
        start.map_or(State::Created, |start| State::First(start.text.clone()))
    }

    fn goal_of(timer: &Timer) -> State {
        match timer.measure {
            Measure::TimeToLast => State::Last(timer.goal.text.clone()),
            _ => State::First(timer.goal.text.clone()),
        }
    }

    fn name(&self) -> String {
        match self {
            State::Created => "created".into(),
            State::First(condition) => condition.to_string(),
            State::Last(condition) => format!("{condition}, last time"),
        }
    }
}

impl Named {
    fn new(object: &Object, progress: Progress) -> Named {
        Named {
            uid: object.uid,
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            progress,
        }
    }
}

impl Slowest {
    /// Notes that the event took its object to the timer's goal, for which it set out at `since`.
    pub(super) fn arrived(&mut self, timer: &Timer, since: Stamp, event: Transition) {
        let object = &event.entry.object;
        let mut progress = self.progress(object.uid);
        let took = seconds(since.at, event.stamp.at);
        // Of two timers with one goal, the slower gives the state its time.
        let is_longest = took >= progress.longest;
        self.pass(&mut progress, State::start_of(timer), since, is_longest);
        self.pass(
            &mut progress,
            State::goal_of(timer),
            event.stamp,
            is_longest,
        );
        progress.longest = progress.longest.max(took);
        if self.under_way.len() < MOST_UNDER_WAY || self.under_way.contains_key(&object.uid) {
            self.under_way.insert(object.uid, progress);
        }
        self.kept.retain(|kept| kept.uid != object.uid);
        let is_slower = |kept: &Named| kept.progress.longest >= progress.longest;
        let place = self.kept.partition_point(is_slower);
        if place < MOST_KEPT {
            self.kept.insert(place, Named::new(object, progress));
            self.kept.truncate(MOST_KEPT);
        }
    }

    /// For an object that no timer waits for any more.
    pub(super) fn forget(&mut self, uid: Uid) {
        self.under_way.remove(&uid);
    }

    fn progress(&self, uid: Uid) -> Progress {
        let kept = self.kept.iter().find(|kept| kept.uid == uid);
        let known = kept.map(|kept| &kept.progress).or(self.under_way.get(&uid));
        known.copied().unwrap_or(Progress {
            passed: [f64::NAN; MOST_STATES],
            longest: 0.0,
            approximate: false,
        })
    }

    fn pass(&mut self, progress: &mut Progress, state: State, stamp: Stamp, replaces: bool) {
        if !self.states.contains(&state) && self.states.len() < MOST_STATES {
            self.states.push(state.clone());
        }
        let slot = self.states.iter().position(|known| *known == state);
        if let Some(slot) = slot.filter(|slot| replaces || progress.passed[*slot].is_nan()) {
            progress.passed[slot] = seconds(*self.origin.get_or_insert(stamp.at), stamp.at);
            progress.approximate |= stamp.late;
        }
    }
}

impl World {
    /// Of each selection, up to `most` objects that have waited longest for a state, and then the
    /// `most` slowest of the others. It ends the following of them, so it is for a phase's end.
    pub fn take_slowest(&mut self, start: Instant, end: Instant, most: usize) -> Vec<SlowObject> {
        let stores = self.stores.iter_mut();
        let mut all = Vec::from_iter(stores.flat_map(|store| store.take_slowest(start, end, most)));
        let hide = |text: &String| self.secrets.hide(text);
        for object in &mut all {
            object.name = hide(&object.name);
            object.namespace = object.namespace.as_ref().map(hide);
            object.not_reached = object.not_reached.iter().map(hide).collect();
            let states = object.states.iter().map(|(state, at)| (hide(state), *at));
            object.states = states.collect();
        }
        all
    }
}

impl Store {
    fn take_slowest(&mut self, start: Instant, end: Instant, most: usize) -> Vec<SlowObject> {
        let mut slowest = std::mem::take(&mut self.slowest);
        let most = most.min(MOST_KEPT);
        let mut waiting = Vec::new();
        for timing in self.timings.values() {
            waiting.extend(timing.longest_waiting(self, most));
        }
        waiting.sort_by_key(|(since, object)| (*since, object.uid));
        let mut chosen = IndexMap::new();
        for (_, object) in waiting {
            if chosen.len() < most {
                chosen.insert(object.uid, Named::new(object, slowest.progress(object.uid)));
            }
        }
        let others = slowest
            .kept
            .iter()
            .filter(|it| !chosen.contains_key(&it.uid));
        let others = Vec::from_iter(others.take(most).cloned());
        let mut stored = Vec::new();
        for named in chosen.into_values().chain(others) {
            let (mut progress, mut not_reached) = (named.progress, Vec::new());
            for timing in self.timings.values() {
                if let Some(since) = timing.waiting_since(self, named.uid) {
                    slowest.pass(&mut progress, State::start_of(&timing.timer), since, false);
                    progress.longest = progress.longest.max(seconds(since.at, end));
                    not_reached.push(State::goal_of(&timing.timer).name());
                }
            }
            not_reached.sort();
            not_reached.dedup();
            let offset = seconds(start, slowest.origin.unwrap_or(start));
            let states = slowest.states.iter().zip(progress.passed);
            let states = states.filter(|(_, at)| !at.is_nan());
            let states = states.map(|(state, at)| (state.name(), microseconds(at + offset)));
            let mut states = IndexMap::from_iter(states);
            states.sort_by(|_, a: &f64, _, b| a.total_cmp(b));
            stored.push(SlowObject {
                selection: self.name.clone(),
                namespace: named.namespace.as_deref().map(str::to_owned),
                name: named.name.into(),
                seconds: microseconds(progress.longest),
                states,
                not_reached,
                approximate: progress.approximate,
            });
        }
        stored
    }
}

/// Negative if `to` is the earlier.
fn seconds(from: Instant, to: Instant) -> f64 {
    let apart = |a: Instant, b| a.saturating_duration_since(b).as_secs_f64();
    apart(to, from) - apart(from, to)
}

fn microseconds(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::plan::{Flag, Op, Set, Term, Type};
    use crate::watch::{Event, EventType};

    #[test]
    fn the_slowest_of_many_keep_their_names_and_states_and_the_rest_leave_memory() {
        let start = Instant::now();
        let timers =
            [("scheduled", Flag::Scheduled), ("ready", Flag::Ready)].map(|(name, flag)| {
                let goal = Term::new(Op::Flag(flag), Type::Bool, name);
                Timer::new(Set::whole(0), goal, Measure::TimeTo)
            });
        let mut world = World::new(vec![Store::new("pods")]);
        world.begin(start, [].into_iter(), timers.iter());
        let mut apply = |milliseconds, change| {
            world.apply(Event {
                watch: 0,
                at: start + Duration::from_millis(milliseconds),
                late: false,
                change,
            })
        };
        apply(0, EventType::Listed { version: 1 });
        for id in 0..1000 {
            // Pod 300 never gets ready, and pod 700 takes longest of the others.
            let ready_after = if id == 700 { 900 } else { 10 + id / 10 };
            let states = [
                (0, false, false),
                (5, true, false),
                (ready_after, true, id != 300),
            ];
            for (after, scheduled, ready) in states {
                let pod = Object {
                    uid: Uid::parse(&format!("00000000-0000-0000-0000-{id:012}")),
                    name: format!("p{id}").into(),
                    scheduled,
                    ready,
                    ..Object::default()
                };
                apply(1000 * id + after, EventType::Put(pod));
            }
        }
        let held = &world.stores[0].slowest;
        assert_eq!((held.under_way.len(), held.kept.len()), (1, MOST_KEPT));
        let slowest = world.take_slowest(start, start + Duration::from_secs(1000), 2);
        let expected = serde_json::json!([
            {"selection": "pods", "name": "p300", "seconds": 700.0,
             "states": {"created": 300.0, "scheduled": 300.005}, "not_reached": ["ready"]},
            {"selection": "pods", "name": "p700", "seconds": 0.9,
             "states": {"created": 700.0, "scheduled": 700.005, "ready": 700.9}},
            {"selection": "pods", "name": "p990", "seconds": 0.109,
             "states": {"created": 990.0, "scheduled": 990.005, "ready": 990.109}},
        ]);
        assert_eq!(serde_json::to_value(slowest).unwrap(), expected);
    }
}
