//! What steps do beyond themselves, gathered as they are planned.
//!
//! A loop's rounds are not kept, so this is how rights, preflight checks, phases and gates learn
//! of them.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use crate::metrics;
use crate::plan::planner::Planner;
use crate::plan::*;

/// Each is tested on every event. Further waits are followed from their own step's start.
const MAX_FOLLOWED_MILESTONES: usize = 256;

pub enum Effect<'a> {
    Applies(&'a Apply),
    Changes(&'a Change),
    Requests(&'a Http),
    Loads(&'a load::Load),
    Profiles(&'a Profile),
    Restarts(&'a Restart),
    RunsProgram,
    /// It closes a window of metrics that opens with the phase of that name.
    ClosesWindow {
        source: usize,
        since: &'a str,
    },
    /// It may have this many requests in flight.
    Connects(usize),
    Milestone {
        name: &'a str,
        condition: &'a Term,
    },
    Records {
        name: &'a str,
        term: &'a Term,
    },
}

impl Action {
    /// Its own effects, without those of the steps within it.
    pub fn effects(&self) -> Vec<Effect<'_>> {
        let connects =
            |pace: &Pace, is_many| Effect::Connects(if is_many { pace.concurrency } else { 1 });
        match self {
            Action::Apply(apply) => {
                vec![
                    Effect::Applies(apply),
                    connects(&apply.pace, apply.count.is_some()),
                ]
            }
            Action::Change(change) => {
                vec![
                    Effect::Changes(change),
                    connects(&change.pace, change.pace.shape.is_some()),
                ]
            }
            Action::Wait(Wait {
                milestone,
                condition,
                ..
            }) => {
                let milestones = milestone.iter();
                milestones
                    .map(|name| Effect::Milestone { name, condition })
                    .collect()
            }
            Action::Scrape { source, since } => vec![Effect::ClosesWindow {
                source: *source,
                since,
            }],
            Action::Record(records) => {
                let records = records.iter();
                records
                    .map(|Record { name, term, .. }| Effect::Records { name, term })
                    .collect()
            }
            Action::Restart(restart) => vec![Effect::Restarts(restart)],
            Action::Exec(_) => vec![Effect::RunsProgram],
            Action::Http(http) => vec![Effect::Requests(http)],
            Action::Load(load) => {
                let plain = load.mix.iter().filter_map(|entry| match &entry.call {
                    load::Call::Http(http, _) => Some(Effect::Requests(http)),
                    _ => None,
                });
                plain.chain([Effect::Loads(load)]).collect()
            }
            Action::Profile(profile) => vec![Effect::Profiles(profile)],
            Action::Hold(_)
            | Action::Check(_)
            | Action::Phase(_)
            | Action::Group(_)
            | Action::Parallel(_)
            | Action::Background(_)
            | Action::Loop(_)
            | Action::Deferred(_) => vec![],
        }
    }
}

impl Effect<'_> {
    /// Whether it may change objects without perfdsl knowing which.
    pub fn is_opaque_write(&self) -> bool {
        match self {
            Effect::RunsProgram => true,
            Effect::Requests(http) => http.method != "GET",
            Effect::Restarts(restart) => matches!(restart.target, Restarted::Pods(_)),
            Effect::Loads(load) => load.writes(),
            _ => false,
        }
    }

    pub fn is_write(&self) -> bool {
        self.is_opaque_write() || matches!(self, Effect::Applies(_) | Effect::Changes(_))
    }

    /// Equal for two rounds of a step that need the same rights. `None` if it needs none.
    fn rights_key(&self) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        match self {
            Effect::Applies(apply) => (apply.footprint, apply.foreign).hash(&mut hasher),
            Effect::Changes(change) => {
                match &change.target {
                    Reference::Selected(set) => set.selection.hash(&mut hasher),
                    Reference::Named { kind, .. } => kind.value.hash(&mut hasher),
                }
                if let Edit::Patch(.., options) = &change.edit {
                    options.subresource.hash(&mut hasher);
                }
            }
            Effect::Requests(http) => match &http.endpoint {
                Endpoint::Cluster(metrics::Target::Url(_)) => {}
                endpoint => (format!("{endpoint:?}"), &http.method).hash(&mut hasher),
            },
            Effect::Loads(load) => load.hash_rights(&mut hasher),
            Effect::Profiles(profile) => (profile.source, &profile.kinds).hash(&mut hasher),
            Effect::Restarts(restart) => {
                (format!("{:?}", restart.target), restart.kill).hash(&mut hasher)
            }
            Effect::RunsProgram => {}
            Effect::ClosesWindow { source, .. } => source.hash(&mut hasher),
            Effect::Connects(_) | Effect::Milestone { .. } | Effect::Records { .. } => return None,
        }
        Some(hasher.finish())
    }
}

/// The effects of a whole plan.
#[derive(Default)]
pub(in crate::plan) struct Effects {
    /// One example of each step that needs rights, and another for each round that needs others.
    pub steps: Vec<Step>,
    rights_keys: HashSet<(usize, usize, u64)>,
    /// Each source, with the phases at which a later phase's window starts.
    pub long_windows: HashSet<(usize, String)>,
    /// The sources whose `peak_memory` is read.
    pub peaks: BTreeSet<usize>,
    /// How many steps that write have been planned.
    pub writes: u64,
}

impl Planner {
    pub(in crate::plan) fn note_effects(&mut self, step: &Step) {
        let mut is_kept = false;
        for effect in step.action.effects() {
            self.effects.writes += u64::from(effect.is_write());
            if let Some(key) = effect.rights_key().filter(|_| !self.is_running()) {
                let file = Rc::as_ptr(&step.span.file) as usize;
                let is_new = self
                    .effects
                    .rights_keys
                    .insert((file, step.span.start, key));
                if is_new && !std::mem::replace(&mut is_kept, true) {
                    self.effects.steps.push(step.clone());
                }
            }
            let Some(phase) = &mut self.phase else {
                continue;
            };
            match effect {
                Effect::ClosesWindow { source, since } if since == phase.name => {
                    phase.follows.windows.insert(source);
                }
                Effect::ClosesWindow { source, since } => {
                    self.effects.long_windows.insert((source, since.to_owned()));
                }
                Effect::Connects(count) => {
                    phase.follows.connections = phase.follows.connections.max(count);
                }
                Effect::Milestone { name, condition } => {
                    phase.figures.insert((name.to_owned(), true));
                    let followed = &mut phase.follows.milestones;
                    if followed.len() < MAX_FOLLOWED_MILESTONES && !condition.reads.variable {
                        followed.insert(condition.key, condition.clone());
                    }
                }
                Effect::Records { name, term } => {
                    phase.figures.insert((name.to_owned(), false));
                    for selection in term.selections() {
                        self.selections[selection].recorded = true;
                    }
                }
                Effect::Restarts(restart) => {
                    let milestone = restart.milestone.iter();
                    phase
                        .figures
                        .extend(milestone.map(|name| (name.clone(), true)));
                }
                Effect::Applies(_)
                | Effect::Changes(_)
                | Effect::Requests(_)
                | Effect::Loads(_)
                | Effect::Profiles(_)
                | Effect::RunsProgram => {}
            }
        }
    }

    /// Notes that the run will evaluate `term`.
    pub fn uses(&mut self, term: &Term) {
        if self.is_dead() || !term.reads.run {
            return;
        }
        for selection in term.selections() {
            self.selections[selection].used = true;
        }
        let Some(phase) = &mut self.phase else {
            return;
        };
        term.walk(&mut |part| {
            let Op::Probe(probe) = &*part.op else {
                return;
            };
            let is_known = !part.reads.variable;
            match probe {
                Probe::Statistic(_, Series::Timer(timer)) if is_known => {
                    phase.follows.time(timer.clone());
                }
                Probe::Statistic(_, Series::OverTime(expression)) if is_known => {
                    let expression = expression.clone();
                    phase.follows.track(OverTime {
                        expression,
                        by: None,
                    });
                }
                Probe::Episodes(condition) if is_known => {
                    phase
                        .follows
                        .episodes
                        .insert(condition.key, condition.clone());
                }
                _ => {}
            }
            let is_by_round = probe
                .scraped()
                .is_some_and(|source| self.sources[source].counted_depth.is_some());
            phase.spanning_steps += u64::from(probe.covers_the_phase() && !is_by_round);
        });
    }
}

impl Plan {
    /// Each effect that needs rights or a source, with an example of the step that has it.
    pub fn effects(&self) -> impl Iterator<Item = (&Step, Effect<'_>)> {
        let steps = self.outward_steps.iter();
        steps.flat_map(|step| {
            step.action
                .effects()
                .into_iter()
                .map(move |effect| (step, effect))
        })
    }

    /// The sources whose `peak_memory` is read.
    pub fn peaks(&self) -> BTreeSet<usize> {
        self.planner.borrow().effects.peaks.clone()
    }

    /// Whether a step scrapes or profiles the source.
    pub fn reads_source(&self, index: usize) -> bool {
        self.effects().any(|(_, effect)| match effect {
            Effect::ClosesWindow { source, .. } => source == index,
            Effect::Profiles(profile) => profile.source == index,
            _ => false,
        })
    }
}
