//! The sources that `as` makes of the run's own requests.

mod requests;

use std::cell::{Ref, RefCell};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::metrics::{Activity, Read, Reading, Selector};
use crate::plan::{Counted, Phase};
use crate::results::{self, Labels};
use crate::run::interpreter::Run;
use crate::run::pace::Pacer;

pub use requests::Requests;

/// How often a `wait` or a `hold` sees the requests of a step that is under way.
const REFRESH_EVERY: Duration = Duration::from_millis(250);

/// A step's requests so far, with when they began and when the latest ended.
type Snapshot = Rc<dyn Fn() -> (Requests, Instant, Instant)>;

/// The requests of the steps that have one name, in one phase or in one round of a loop.
#[derive(Default)]
pub struct RequestSource(RefCell<State>);

/// The start of the phase, and the rounds, that a source holds.
type Scope = (Option<Instant>, Vec<(u32, u64)>);

#[derive(Default)]
struct State {
    scope: Option<Scope>,
    ended: Sent,
    /// Some step other than a `load` has it. Those may be many and small, so they are shown together.
    has_writes: bool,
    /// How many steps have it, whether or not they send yet.
    steps: usize,
    sending: Vec<Snapshot>,
    /// With the steps under way, until it is stale.
    current: Option<Sent>,
}

#[derive(Clone, Default)]
struct Sent {
    requests: Requests,
    /// Of the earlier stretches in which some step was sending.
    seconds: f64,
    stretch: Option<(Instant, Instant)>,
}

impl Sent {
    fn add(&mut self, (requests, start, end): &(Requests, Instant, Instant)) {
        self.requests.merge(requests);
        let (first, last) = self.stretch.unwrap_or((*start, *end));
        self.stretch = Some((first.min(*start), last.max(*end)));
    }

    fn seconds(&self) -> f64 {
        self.seconds
            + self
                .stretch
                .map_or(0.0, |(start, end)| (end - start).as_secs_f64())
    }
}

impl RequestSource {
    pub fn read(&self, selector: &Selector, read: Read) -> Result<Reading, String> {
        let sent = self.current();
        sent.requests.read(selector, read, sent.seconds())
    }

    /// The series that `read` would choose from. `by_code` says that each code is a group.
    pub fn series(&self, selector: &Selector, by_code: bool) -> Vec<(Labels, Activity)> {
        let (sent, any_code) = (self.current(), selector.without("code"));
        let all = sent.requests.family(&selector.name).map(|series| {
            let activity = match series.total + series.times.count() {
                0 => Activity::None,
                _ if selector.matches(&series.labels) => Activity::Active,
                // A verb that got no 429 has a count of them, which is 0.
                _ if any_code.matches(&series.labels) && !by_code => Activity::Idle,
                _ => Activity::None,
            };
            (series.labels.clone(), activity)
        });
        all.collect()
    }

    /// Makes the next reading ask the steps under way.
    pub fn refresh(&self) {
        self.0.borrow_mut().current = None;
    }

    fn current(&self) -> Ref<'_, Sent> {
        let mut state = self.0.borrow_mut();
        if state.current.is_none() {
            let mut sent = state.ended.clone();
            state
                .sending
                .iter()
                .for_each(|snapshot| sent.add(&snapshot()));
            state.current = Some(sent);
        }
        drop(state);
        Ref::map(self.0.borrow(), |state| {
            state.current.as_ref().expect("it was just set")
        })
    }
}

/// One step's place in its sources. What it has sent stays there when this is dropped.
pub struct Counting<'r, 'a> {
    run: &'r Run<'a>,
    sources: Vec<Rc<RequestSource>>,
    snapshot: Option<Snapshot>,
}

impl Counting<'_, '_> {
    pub fn sending(&mut self, snapshot: impl Fn() -> (Requests, Instant, Instant) + 'static) {
        let snapshot = self.snapshot.insert(Rc::new(snapshot));
        for source in &self.sources {
            source.0.borrow_mut().sending.push(snapshot.clone());
        }
    }

    /// For the steps that send through a pacer.
    pub fn writing(&mut self, pacer: &Pacer, start: Instant) {
        self.sending(pacer.snapshot(start));
        for source in &self.sources {
            source.0.borrow_mut().has_writes = true;
        }
    }

    /// Does `work`, while conditions follow its requests.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let refresh = async {
            loop {
                sleep(REFRESH_EVERY).await;
                self.changed();
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = refresh, if !self.sources.is_empty() => never,
        }
    }

    fn changed(&self) {
        if !self.sources.is_empty() {
            self.sources.iter().for_each(|source| source.refresh());
            self.run.observer.change(|_| ());
        }
    }
}

impl Drop for Counting<'_, '_> {
    fn drop(&mut self) {
        let snapshot = self.snapshot.as_ref().filter(|_| !self.sources.is_empty());
        let last = snapshot.map(|snapshot| (snapshot, snapshot()));
        for source in &self.sources {
            let state = &mut *source.0.borrow_mut();
            if let Some((snapshot, last)) = &last {
                state.sending.retain(|other| !Rc::ptr_eq(other, snapshot));
                state.ended.add(last);
            }
            state.steps -= 1;
            if state.steps == 0 {
                (state.ended.seconds, state.ended.stretch) = (state.ended.seconds(), None);
            }
        }
        self.changed();
    }
}

impl<'a> Run<'a> {
    /// To be called as a step starts. Its sources forget other phases and rounds.
    pub fn counting(&self, counted: Option<&Counted>) -> Counting<'_, 'a> {
        let mut sources = Vec::new();
        for (index, declared) in self.context.plan.sources.iter().enumerate() {
            let counted = counted.filter(|counted| counted.name == declared.name);
            let rounds = counted.zip(declared.counted_depth);
            let Some(rounds) = rounds.and_then(|(counted, depth)| counted.rounds.get(..depth))
            else {
                continue;
            };
            let source = self.observer.world().counted[&index].clone();
            let scope = Some((self.phase_start.get(), rounds.to_vec()));
            let mut state = source.0.borrow_mut();
            // Rounds that run at once are pooled.
            if state.scope != scope && state.steps == 0 {
                *state = State {
                    scope,
                    ..State::default()
                };
            }
            state.steps += 1;
            drop(state);
            sources.push(source);
        }
        Counting {
            run: self,
            sources,
            snapshot: None,
        }
    }

    /// Empties the sources that the phase will fill, so that it never reads an earlier phase's.
    pub fn open_counted(&self, phase: &Phase) {
        let declared = &self.context.plan.sources;
        for (&index, source) in &self.observer.world().counted {
            let mut filled = phase
                .follows
                .windows
                .iter()
                .filter_map(|&other| declared.get(other));
            if filled.any(|other| other.name == declared[index].name) {
                source.0.take();
            }
        }
    }

    /// Saves what was counted in the phase that began at `start`.
    pub fn save_counted(&self, start: Instant) {
        let recorder = self.context.recorder;
        for (&index, source) in &self.observer.world().counted {
            let state = source.0.borrow();
            if state.scope == Some((Some(start), vec![])) {
                let mut window = results::Window {
                    seconds: state.ended.seconds(),
                    ..results::Window::default()
                };
                recorder.in_phase(|phase| window.since.clone_from(&phase.name));
                let name = &self.context.plan.sources[index].name;
                if state.has_writes {
                    let latencies = state.ended.requests.latencies();
                    recorder.in_phase(|phase| _ = phase.latencies.insert(name.clone(), latencies));
                }
                recorder.window(name, state.ended.requests.reduced(), window);
            }
        }
    }
}
