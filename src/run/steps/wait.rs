//! `wait`

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::OnDrop;
use crate::plan::{Step, Term, Wait};
use crate::results::Milestone;
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::interpreter::flow::Branch;
use crate::run::world::{Aim, Stamp, Verdict};
use crate::text::seconds;

impl Run<'_> {
    pub async fn wait(&self, wait: &Wait, step: &Step, branch: Branch) -> Result<(), Stop> {
        let (from, condition) = (Instant::now(), &wait.condition);
        let timeout = self.duration(wait.timeout.as_ref()).await?;
        let steady_for = self
            .duration(wait.steady_for.as_ref())
            .await?
            .unwrap_or_default();
        let not_before = self
            .duration(wait.not_before.as_ref())
            .await?
            .unwrap_or_default();
        let deadline = timeout.map_or(self.deadline.get(), |timeout| {
            self.deadline.get().min(from + timeout)
        });
        let aim = Aim::Reach {
            from,
            earliest: from + not_before,
            steady_for,
        };
        let reach = async {
            self.watched([condition]).await?;
            let may_be_replaced = || self.branches.others_may_write(branch);
            let may_be_replaced = (!branch.is_in_background()).then_some(may_be_replaced);
            self.observer.reach(condition, aim, may_be_replaced).await
        };
        let progress = || self.observer.world().brief(condition);
        let is_over = Cell::new(false);
        let _stopped = OnDrop(|| {
            if !is_over.get() && branch.runs_once_in_background() {
                self.warn_of_stopped(step);
            }
        });
        let outcome = self
            .showing_step(step, progress, timeout_at(deadline, reach))
            .await;
        is_over.set(true);
        let Ok(goal) = outcome else {
            let limit = if deadline == self.deadline.get() {
                self.out_of_time()
            } else {
                timed_out_after(deadline - from)
            };
            return Err(self.unmet(condition, &limit, steady_for).await);
        };
        let goal = goal?;
        match goal.verdict() {
            Some(Verdict::Reached(stamp)) => {
                if self.lost_events_between(goal.selections(), from, from + not_before) {
                    self.not_shown(step, format!("not ({})", condition.text), "`not_before`");
                }
                wait.milestone
                    .iter()
                    .for_each(|name| self.milestone(name, *stamp));
            }
            Some(Verdict::Unreachable) => {
                let why = "it can no longer come true, since what it waits for has ended";
                return Err(self.unmet(condition, why, Duration::ZERO).await);
            }
            Some(Verdict::Violated(stamp, explanation)) => {
                let (after, limit) = (since(from, stamp.at), seconds(not_before.as_secs_f64()));
                return Err(Stop::Failed(format!(
                    "true after {after}, which is sooner than `not_before`, {limit}\n{explanation}"
                )));
            }
            Some(Verdict::Mistake(why)) => return Err(Stop::broken(why)),
            None => unreachable!("`reach` returns a goal only once it is decided"),
        }
        Ok(())
    }

    pub fn lost_events_between(&self, selections: &[usize], from: Instant, to: Instant) -> bool {
        let world = self.observer.world();
        let mut gaps = world.gaps.iter().filter(|gap| gap.events_lost && from < to);
        gaps.any(|gap| selections.contains(&gap.selection) && gap.from < to && gap.to > Some(from))
    }

    /// The failure of a plain `wait` that was timed elsewhere.
    pub async fn timed_out(&self, condition: &Term, timeout: Duration) -> Stop {
        self.unmet(condition, &timed_out_after(timeout), Duration::ZERO)
            .await
    }

    async fn unmet(&self, condition: &Term, limit: &str, steady_for: Duration) -> Stop {
        let explain = Box::pin(async {
            let mut explanation = self.observer.explain(condition, self.client).await;
            self.blame_simulated_operator(condition, &mut explanation)
                .await;
            self.inspected(explanation).await
        });
        let explanation = self.branches.judging(explain).await;
        let steady = if steady_for.is_zero() {
            String::new()
        } else {
            format!(" for {} on end", seconds(steady_for.as_secs_f64()))
        };
        Stop::Failed(format!(
            "{limit}\n  expected {}{steady}\n{explanation}",
            condition.text
        ))
    }

    pub(super) fn milestone(&self, name: &str, stamp: Stamp) {
        let start = self.phase_start.get().unwrap_or(stamp.at);
        let seconds = stamp.at.saturating_duration_since(start).as_secs_f64();
        let milestone = Milestone {
            name: self.context.plan.secrets.hide(name),
            at: self.context.recorder.moment(stamp.at),
            seconds,
            approximate: stamp.late,
        };
        self.observer
            .change(|world| _ = world.milestones.insert(name.to_owned(), seconds));
        self.context.progress.milestone(&milestone);
        self.context
            .recorder
            .in_phase(|phase| phase.milestones.push(milestone));
    }
}

fn timed_out_after(timeout: Duration) -> String {
    format!("timed out after {}", seconds(timeout.as_secs_f64()))
}

pub fn since(from: Instant, to: Instant) -> String {
    seconds(to.saturating_duration_since(from).as_secs_f64())
}
