//! The timing of `wait` and `hold`.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::plan::Term;
use crate::run::Stop;
use crate::run::observer::{Observer, RECHECK};
use crate::run::world::{Aim, Goal};

/// No event announces that `elapsed` has grown, so a condition that reads it is tested this often.
const CLOCK_TICK: Duration = Duration::from_millis(5);
/// Looking for a dead end goes through a selection, so it is not done on every event.
const DEAD_END_TICK: Duration = Duration::from_millis(250);

impl Observer {
    /// Waits until a wait is decided.
    ///
    /// It gives up on objects that have ended, unless `may_be_replaced` says that another step could
    /// still replace them.
    pub async fn reach(
        &self,
        condition: &Term,
        aim: Aim,
        may_be_replaced: impl Fn() -> bool,
    ) -> Result<Rc<Goal>, Stop> {
        let selections = condition.selections();
        // What is true already may be so only because its watch has stalled.
        let looks_true = {
            let world = self.edit();
            let is_settled = |&s: &usize| world.stores[s].has_seen(world.stores[s].writes_made());
            selections.iter().all(is_settled) && world.at().test(condition) == Ok(true)
        };
        if looks_true {
            self.refresh(&selections).await?;
        }
        let goal = self.edit().pursue(condition, aim);
        let decide = async {
            self.see_writes(&selections).await?;
            while goal.verdict().is_none() {
                let stretch = goal.stretch();
                let changed = self.until(|_| goal.verdict().is_some() || goal.stretch() != stretch);
                let Some((since, end)) = stretch else {
                    changed.await?;
                    continue;
                };
                if let Ok(outcome) = timeout_at(end, changed).await {
                    outcome?;
                    continue;
                }
                self.catch_up(&selections).await?;
                if goal.stretch() == stretch {
                    goal.reached(since);
                }
            }
            Ok(())
        };
        let is_dead_end = || !may_be_replaced() && self.world().is_dead_end(condition);
        let give_up = async {
            self.see_writes(&selections).await?;
            loop {
                sleep(DEAD_END_TICK).await;
                if is_dead_end() {
                    // The object may be about to go, as the pod of a node that was removed is.
                    sleep(DEAD_END_TICK).await;
                    self.catch_up(&selections).await?;
                    if is_dead_end() {
                        goal.give_up();
                        return Ok(());
                    }
                }
            }
        };
        let either = async {
            tokio::select! {
                biased;
                outcome = decide => outcome,
                outcome = give_up => outcome,
            }
        };
        self.ticking(condition, either).await.map(|()| goal)
    }

    /// Waits until a hold is over or broken. Its goal has no verdict if nothing ever broke it.
    pub async fn keep(&self, condition: &Term, until: Instant) -> Result<Rc<Goal>, Stop> {
        let goal = self.edit().pursue(condition, Aim::Keep { until });
        let decide = async {
            self.see_writes(goal.selections()).await?;
            self.see_reactions(condition).await?;
            self.change(|_| ());
            match timeout_at(until, self.until(|_| goal.verdict().is_some())).await {
                Ok(outcome) => outcome,
                // Silence proves nothing until the watches are known to be current.
                Err(_) => self.catch_up(goal.selections()).await,
            }
        };
        self.ticking(condition, decide).await.map(|()| goal)
    }

    async fn ticking<T>(&self, condition: &Term, work: impl Future<Output = T>) -> T {
        let reads_clock = condition.reads.clock;
        let is_needed = reads_clock || self.world().has_doubts();
        let tick = async {
            loop {
                sleep(if reads_clock { CLOCK_TICK } else { RECHECK }).await;
                self.change(|_| ());
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = tick, if is_needed => never,
        }
    }
}
