//! One turn of a reaction: its steps up to the next that waits. It then goes back into the queue and
//! its plan is dropped, which is what makes a pending reaction small.

use std::rc::Rc;

use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

use super::Whenever;
use crate::plan::{Action, Change, Fault, Hold, Item, Reference, Step, Term, Wait};
use crate::run::Stop;
use crate::run::interpreter::flow::Branch;
use crate::run::interpreter::{Run, located};
use crate::run::world::{Reactions, Turn};

/// What the queue can wait for in a step's place.
enum Pause {
    Until(Instant),
    For {
        condition: Rc<Term>,
        deadline: Option<Instant>,
    },
    /// The wait is over already.
    None,
}

impl Run<'_> {
    pub(super) async fn take_turn(
        &self,
        whenever: &Whenever,
        mut turn: Turn,
        place: SemaphorePermit<'_>,
        branch: Branch,
    ) -> Result<(), Stop> {
        let (item, reactions) = (Item::Object(turn.member.clone()), &whenever.reactions);
        let round = (self.round(&whenever.step, &whenever.of, turn.number, item)).await?;
        let steps = in_sequence(&round.steps);
        let (mut place, mut has_acted) = (Some(place), false);
        while let Some(step) = steps.get(turn.next_step)
            && place.is_some()
            && !step.origin.cancel_if_left()
        {
            let pause = Box::pin(self.pause(step, &turn, reactions));
            let Some(pause) = unless_cancelled(step, pause).await? else {
                break;
            };
            match pause {
                // Even a last `hold` is served, so that one that is cut short counts as cancelled.
                Some(Pause::Until(due)) => {
                    (turn.due, turn.next_step) = (due, turn.next_step + 1);
                    reactions.requeue(turn);
                    return Ok(());
                }
                Some(Pause::For {
                    condition,
                    deadline,
                }) => {
                    reactions.wait_for(turn, condition, deadline);
                    return Ok(());
                }
                Some(Pause::None) => {}
                None => {
                    if !std::mem::replace(&mut has_acted, true) {
                        whenever.note_lateness(turn.due);
                    }
                    place.take_if(|_| matches!(step.action, Action::Wait(_) | Action::Hold(_)));
                    let Some(()) = unless_cancelled(step, self.step(step, branch)).await? else {
                        break;
                    };
                    turn.due = Instant::now();
                }
            }
            turn.next_step += 1;
        }
        match turn.next_step == steps.len() && !turn.member.is_cancelled.get() {
            true => reactions.finish(turn),
            false => reactions.requeue(turn),
        }
        Ok(())
    }

    /// `None` if the step must be run: all but a plain `hold`, and a plain `wait` for the object itself.
    async fn pause(
        &self,
        step: &Step,
        turn: &Turn,
        reactions: &Reactions,
    ) -> Result<Option<Pause>, Stop> {
        match &step.action {
            _ if step.when.is_some() => Ok(None),
            Action::Hold(Hold {
                duration,
                condition: None,
            }) => {
                let duration = self.at_step(step, self.duration(Some(duration))).await?;
                Ok(duration.map(|duration| Pause::Until(turn.due + duration)))
            }
            Action::Wait(Wait {
                condition,
                timeout,
                milestone: None,
                steady_for: None,
                not_before: None,
            }) if condition.sole_member() == Some(turn.member.uid())
                && condition.selections() == [reactions.set.selection] =>
            {
                let timeout = self.at_step(step, self.duration(timeout.as_ref())).await?;
                if let Some(timeout) = timeout.filter(|_| turn.has_timed_out) {
                    return Err(located(step, self.timed_out(condition, timeout).await));
                }
                if self.observer.world().has_doubts() {
                    return Ok(None);
                }
                self.at_step(step, self.see_writes([condition])).await?;
                Ok(match self.observer.edit().at().test(condition) {
                    Ok(true) => Some(Pause::None),
                    Ok(false) | Err(Fault::NoData(_)) => Some(Pause::For {
                        condition: reactions.shared(turn.next_step, condition),
                        deadline: timeout.map(|timeout| Instant::now() + timeout),
                    }),
                    Err(_) => None,
                })
            }
            _ => Ok(None),
        }
    }
}

/// The steps, with groups and fragments written out.
fn in_sequence(steps: &[Step]) -> Vec<&Step> {
    let each = steps
        .iter()
        .flat_map(|step| match (&step.action, &step.when) {
            (Action::Group(steps), None) => in_sequence(steps),
            _ => vec![step],
        });
    each.collect()
}

/// `None` if the object left first. A single request is seen through, since it may be why the object
/// left, and dropping it would close its connection.
async fn unless_cancelled<T>(
    step: &Step,
    work: impl Future<Output = Result<T, Stop>>,
) -> Result<Option<T>, Stop> {
    let is_one_request = match &step.action {
        Action::Change(Change {
            target: Reference::Selected(set),
            ..
        }) => set.only.is_some(),
        Action::Change(_) | Action::Http(_) => true,
        Action::Apply(apply) => apply.count.is_none(),
        _ => false,
    };
    let Some(member) = step.origin.reaction.as_ref().filter(|_| !is_one_request) else {
        return work.await.map(Some);
    };
    tokio::select! {
        biased;
        _ = member.left.wait() => Ok(None),
        done = work => done.map(Some),
    }
}
