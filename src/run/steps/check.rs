//! `check` and `warn`

use crate::plan::Check;
use crate::results;
use crate::run::Stop;
use crate::run::interpreter::Run;

impl Run<'_> {
    pub async fn check(&self, check: &Check) -> Result<(), Stop> {
        let condition = &check.condition;
        let selections = self.refresh([condition].into_iter()).await?;
        let passes = || self.observer.edit().at().test(condition) == Ok(true);
        let mut passed = passes();
        // Watches of different kinds are not ordered, so one may merely be behind another.
        if !passed && !selections.is_empty() {
            self.observer.catch_up(&selections).await?;
            passed = passes();
        }
        let (actual, details) = if passed {
            (self.observer.world().actual(condition), vec![])
        } else {
            let explanation = self.observer.explain(condition, self.client).await;
            (explanation.actual, explanation.details)
        };
        let secrets = &self.job.plan.secrets;
        let outcome = results::Check {
            expression: condition.text.to_string(),
            name: check.name.clone(),
            passed,
            warn: check.warn,
            actual: secrets.hide(&actual),
            details: details.iter().map(|line| secrets.hide(line)).collect(),
        };
        self.job.progress.check(&outcome);
        self.job
            .recorder
            .in_phase(|phase| phase.checks.push(outcome));
        Ok(())
    }
}
