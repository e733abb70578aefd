//! `hold`

use tokio::time::{Instant, sleep_until};

use super::wait::since;
use crate::plan::Hold;
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::world::Verdict;

impl Run<'_> {
    pub async fn hold(&self, hold: &Hold, title: &str) -> Result<(), Stop> {
        let from = Instant::now();
        let until = from + self.value(&hold.duration).await?.as_duration()?;
        let progress = || format!("{}/{}", since(from, Instant::now()), since(from, until));
        let Some(condition) = &hold.condition else {
            self.showing(title, progress, sleep_until(until)).await;
            return Ok(());
        };
        self.watched([condition]).await?;
        let goal = self
            .showing(title, progress, self.observer.keep(condition, until))
            .await?;
        match goal.verdict() {
            Some(Verdict::Violated(stamp, explanation)) => {
                let explanation = Box::pin(self.inspected(explanation.clone())).await;
                let about = if stamp.late { "at most " } else { "" };
                Err(Stop::Failed(format!(
                    "`{}` was false after {about}{}\n{explanation}",
                    condition.text,
                    since(from, stamp.at)
                )))
            }
            Some(Verdict::Mistake(why)) => Err(Stop::broken(why)),
            _ => {
                if goal.missed_events() {
                    self.not_shown(condition.text.to_string(), "hold");
                }
                Ok(())
            }
        }
    }
}
