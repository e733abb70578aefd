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
    /// still replace them. Without it, one always could.
    pub async fn reach(
        &self,
        condition: &Term,
        aim: Aim,
        may_be_replaced: Option<impl Fn() -> bool>,
    ) -> Result<Rc<Goal>, Stop> {
        let selections = condition.selections();
        // What is true already may be so only because its watch has stalled.
        let looks_true = {
            let world = self.edit();
            world.has_seen(&world.writes_to_see(condition))
                && world.at().test(condition) == Ok(true)
        };
        if looks_true {
            self.refresh(&selections).await?;
        }
        let goal = self.edit().pursue(condition, aim);
        let decide = async {
            self.see(&goal.writes).await?;
            while goal.verdict().is_none() {
                let stretch = goal.stretch();
                let changed = self.until_notified(&goal.changed, |_| {
                    goal.verdict().is_some() || goal.stretch() != stretch
                });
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
        let give_up = async {
            let Some(may_be_replaced) = may_be_replaced else {
                return std::future::pending().await;
            };
            let is_dead_end = || !may_be_replaced() && self.world().is_dead_end(condition);
            self.see(&goal.writes).await?;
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
            self.see(&goal.writes).await?;
            self.see_reactions(condition).await?;
            self.change(|_| ());
            match timeout_at(
                until,
                self.until_notified(&goal.changed, |_| goal.verdict().is_some()),
            )
            .await
            {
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
