//! Planning a loop's round, or a deferred step, when the run has come to it.
//!
//! A plan holds a loop's body as it was written. Each round is planned with the loop's variable as
//! a constant, is run, and is dropped, so a plan's size does not depend on the number of rounds.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;

use crate::plan::planner::context::Context;
use crate::plan::planner::scope::Scope;
use crate::plan::planner::{Made, PhaseState, Planner};
use crate::plan::steps::Level;
use crate::plan::*;
use crate::syntax::Diagnostic;
use crate::syntax::yaml::Node;
use crate::watch::{Object, Uid};

/// A step as it was written, with all that is needed to plan it again.
#[derive(Clone)]
pub struct Body {
    pub(in crate::plan) node: Node,
    pub(in crate::plan) level: Level,
    pub(in crate::plan) scope: Scope,
    pub(in crate::plan) context: Context,
    /// The step's id.
    pub(in crate::plan) id: u32,
    pub(in crate::plan) made: Rc<Made>,
    /// The phase that it lies in.
    pub(in crate::plan) phase: Option<String>,
}

/// What a loop's variable stands for in one round.
#[derive(Clone, Serialize, Deserialize)]
pub enum Item {
    Value(Value),
    Object(Rc<Member>),
    /// Any value that the run may bring.
    #[serde(skip)]
    Unknown(Type),
}

/// One object of a selection, as a loop found it.
#[derive(Default, Serialize, Deserialize)]
pub struct Member {
    pub uid: String,
    pub name: String,
    /// What is read of it once it is gone.
    #[serde(skip)]
    pub as_found: Object,
    /// Set when it leaves the selection of the `whenever` that found it.
    #[serde(skip)]
    pub left: SetOnce<()>,
    /// Its reaction has left something undone because of that.
    #[serde(skip)]
    pub is_cancelled: Cell<bool>,
}

impl Member {
    pub fn of(object: &Object) -> Member {
        Member {
            uid: object.uid.to_string(),
            name: object.name.to_string(),
            as_found: object.clone(),
            ..Member::default()
        }
    }

    pub fn uid(&self) -> Uid {
        self.as_found.uid
    }
}

/// A term's key is a hash of this.
impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.uid)
    }
}

/// Which round of which loops a step belongs to.
#[derive(Clone, Default)]
pub struct Origin {
    /// Each loop's variable and its value, the outermost first.
    pub values: Vec<(String, Value)>,
    /// How another process comes to the same steps.
    pub path: Vec<Expansion>,
    /// Among the steps of a `whenever`, the object that they react to.
    pub reaction: Option<Rc<Member>>,
}

impl Origin {
    /// Cancels the reaction that these steps are, if its object has left. Says whether it did.
    pub fn cancel_if_left(&self) -> bool {
        self.reaction.as_ref().is_some_and(|member| {
            member.is_cancelled.set(member.left.initialized());
            member.is_cancelled.get()
        })
    }
}

/// The planning of one step's body, by the step's id.
#[derive(Clone, Serialize, Deserialize)]
pub enum Expansion {
    Round { step: u32, number: u64, item: Item },
    Deferred { step: u32, values: Vec<Value> },
}

/// One round of a loop.
#[derive(Default)]
pub struct Round {
    pub until: Option<Term>,
    pub steps: Vec<Step>,
    /// What its steps read that their phase may not be following yet.
    pub follows: Follows,
}

impl Loop {
    /// The name that `as` gives.
    pub fn variable(&self) -> Option<String> {
        Some(self.body.node.get("as")?.text().ok()?.value.to_string())
    }
}

impl Plan {
    /// `number` counts from 0.
    pub fn round(&self, of: &Loop, number: u64, item: Item) -> Result<Round, Diagnostic> {
        let made = if number == 0 {
            &of.body.made
        } else {
            &of.made_after
        };
        let (round, follows) = self.expand(&of.body, made, |planner| {
            planner.round(&of.body, &of.rounds, number, item)
        })?;
        Ok(Round { follows, ..round })
    }

    /// Learns which of this round's phases the next round's windows start with.
    pub fn look_past(&self, of: &Loop, number: u64) {
        let has_long_windows = !self.planner.borrow().effects.long_windows.is_empty();
        let is_unknown = !of.tried_all && has_long_windows && of.body.level == Level::Phases;
        if let (true, Rounds::Repeat(_), Some(item)) =
            (is_unknown, &of.rounds, of.rounds.example(number + 1))
        {
            // A mistake there is reported when that round comes.
            _ = self.round(of, number + 1, item);
        }
    }

    /// The step with a value for each of its terms.
    pub fn resolve(&self, step: &Deferred, values: Vec<Value>) -> Result<Option<Step>, Diagnostic> {
        let body = &step.body;
        let planned = self.expand(body, &body.made, |planner| {
            let keys = step.terms.iter().map(|term| term.key);
            planner.context.supplied.extend(keys.zip(values.clone()));
            let path = &mut Rc::make_mut(&mut planner.context.origin).path;
            path.push(Expansion::Deferred {
                step: body.id,
                values,
            });
            planner.next_id = 0;
            planner.step(&body.node, body.level, &body.scope)
        })?;
        // Its `when` has been tested by now.
        Ok(planned.0.map(|step| Step { when: None, ..step }))
    }

    fn expand<T>(
        &self,
        body: &Body,
        made: &Rc<Made>,
        plan: impl FnOnce(&mut Planner) -> T,
    ) -> Result<(T, Follows), Diagnostic> {
        let planner = &mut *self.planner.borrow_mut();
        planner.context = body.context.clone();
        planner.made = made.clone();
        planner.phase = body.phase.clone().map(PhaseState::named);
        planner.budget.renew(body.level);
        let watched = planner.watched_fields();
        let planned = plan(planner);
        planner.rehearsed.clear();
        let mut problems = std::mem::take(&mut planner.problems);
        if planner.watched_fields() > watched {
            problems.add(varies_by_round(&body.node));
        }
        problems.hide(|text| planner.secrets.hide(text));
        let follows = planner.phase.take().unwrap_or_default().follows;
        problems
            .into_first_error()
            .map_or(Ok((planned, follows)), Err)
    }

    /// The step that another process has planned with this origin and id.
    pub fn step_at(&self, path: &[Expansion], id: u32) -> Option<Step> {
        let finally = self.finally.iter().flat_map(|phase| &*phase.steps);
        let mut steps: Vec<_> = self.phases.iter().chain(finally).cloned().collect();
        for expansion in path {
            let (Expansion::Round { step, .. } | Expansion::Deferred { step, .. }) = expansion;
            steps = match (expansion.clone(), &find(&steps, *step)?.action) {
                (Expansion::Round { number, item, .. }, Action::Loop(of)) => {
                    self.round(of, number, item).ok()?.steps
                }
                (Expansion::Deferred { values, .. }, Action::Deferred(deferred)) => {
                    vec![self.resolve(deferred, values).ok()??]
                }
                _ => return None,
            };
        }
        find(&steps, id).cloned()
    }

    /// Whether what it does depends on the seed.
    pub fn is_random(&self) -> bool {
        self.planner.borrow().is_random
    }

    /// Whether a later phase's window of this source starts with this phase.
    pub fn keeps_window(&self, source: usize, phase: &str) -> bool {
        let windows = &self.planner.borrow().effects.long_windows;
        !windows.is_empty() && windows.contains(&(source, phase.to_owned()))
    }
}

fn find(steps: &[Step], id: u32) -> Option<&Step> {
    steps.iter().find_map(|step| match &step.action {
        _ if step.id == id => Some(step),
        Action::Phase(Phase { steps, .. })
        | Action::Group(steps)
        | Action::Parallel(steps)
        | Action::Background(steps) => find(steps, id),
        _ => None,
    })
}

pub(in crate::plan) fn varies_by_round(step: &Node) -> Diagnostic {
    let message = "each round of this loop reads another selection, field or file";
    Diagnostic::at(&step.span, message).help(
        "watches start before the run, so a long or timed loop cannot put its variable into a selection's `name` or `labels`, into a path, or into a chart's options; declare one selection, and narrow it with `where`",
    )
}
