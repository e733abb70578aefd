//! `hold`

use tokio::time::{Instant, sleep_until};

use super::OnDrop;
use super::wait::since;
use crate::plan::{Hold, Step};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::world::Verdict;

impl Run<'_> {
    pub async fn hold(&self, hold: &Hold, step: &Step) -> Result<(), Stop> {
        let from = Instant::now();
        let until = from + self.value(&hold.duration).await?.as_duration()?;
        let progress = || format!("{}/{}", since(from, Instant::now()), since(from, until));
        let Some(condition) = &hold.condition else {
            self.showing_step(step, progress, sleep_until(until)).await;
            return Ok(());
        };
        self.watched([condition]).await?;
        // In the background a hold is stopped rather than ended, and must say this then too.
        let proof = OnDrop(|| {
            if self.lost_events_between(&condition.selections(), from, Instant::now()) {
                self.not_shown(step, condition.text.to_string(), "hold");
            }
        });
        let goal = self
            .showing_step(step, progress, self.observer.keep(condition, until))
            .await?;
        drop(proof);
        match goal.verdict() {
            Some(Verdict::Violated(stamp, explanation)) => {
                let explanation = self
                    .branches
                    .judging(Box::pin(self.inspected(explanation.clone())))
                    .await;
                let about = if stamp.late { "at most " } else { "" };
                Err(Stop::Failed(format!(
                    "`{}` was false after {about}{}\n{explanation}",
                    condition.text,
                    since(from, stamp.at)
                )))
            }
            Some(Verdict::Mistake(why)) => Err(Stop::broken(why)),
            _ => Ok(()),
        }
    }
}
