//! `check` and `warn`

use crate::plan::{Check, Step};
use crate::results;
use crate::run::Stop;
use crate::run::interpreter::Run;

impl Run<'_> {
    pub async fn check(&self, check: &Check, step: &Step) -> Result<(), Stop> {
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
            self.note_stuck(explanation.stuck);
            (explanation.actual, explanation.details)
        };
        self.save_check(
            step,
            results::Check {
                expression: condition.text.to_string(),
                name: check.name.clone(),
                passed,
                warn: check.warn,
                actual,
                details,
                ..results::Check::default()
            },
        );
        Ok(())
    }

    /// Fails the run as a check would, since nothing shows that the condition held all the time.
    pub(super) fn not_shown(&self, step: &Step, expression: String, during: &str) {
        self.save_check(
            step,
            results::Check {
                expression,
                actual: format!(
                    "no data: not watched throughout its {during}, since events were lost"
                ),
                ..results::Check::default()
            },
        );
    }

    fn save_check(&self, step: &Step, mut check: results::Check) {
        let texts = [&mut check.expression, &mut check.actual].into_iter();
        for text in texts.chain(&mut check.name).chain(&mut check.details) {
            *text = self.context.plan.secrets.hide(text);
        }
        check.loop_values = self.loop_values(&step.origin);
        self.context.progress.check(&check);
        match &mut *self.trial.borrow_mut() {
            Some(trial) => trial.checks.push(check),
            None => self.context.recorder.check(check),
        }
    }
}
