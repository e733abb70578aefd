//! `check` and `warn`

use crate::plan::{Check, Grouping, Step, Term};
use crate::results::{self, GroupVerdict};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::world::{Explanation, SHOWN, World};
use crate::text::plural;

#[derive(Default)]
struct Judgement {
    passed: bool,
    explanation: Explanation,
    groups: Vec<GroupVerdict>,
}

impl Run<'_> {
    pub async fn check(&self, check: &Check, step: &Step) -> Result<(), Stop> {
        let condition = &check.condition;
        let selections = self.refresh([condition].into_iter()).await?;
        self.note_trends(condition);
        let judge = || match &check.by {
            Some(grouping) => judge_groups(&self.observer.edit(), condition, grouping),
            None => Judgement {
                passed: self.observer.edit().at().test(condition) == Ok(true),
                ..Judgement::default()
            },
        };
        let mut judgement = judge();
        // Watches of different kinds are not ordered, so one may merely be behind another.
        if !judgement.passed && !selections.is_empty() {
            self.observer.catch_up(&selections).await?;
            judgement = judge();
        }
        let Judgement {
            passed,
            mut explanation,
            groups,
        } = judgement;
        match (&check.by, passed) {
            (Some(_), _) => {}
            (None, true) => explanation.actual = self.observer.world().actual(condition),
            (None, false) => explanation = self.observer.explain(condition, self.client).await,
        }
        self.note_stuck(explanation.stuck);
        self.save_check(
            step,
            results::Check {
                expression: condition.text.to_string(),
                name: check.name.clone(),
                passed,
                warn: check.warn,
                actual: explanation.actual,
                details: explanation.details,
                groups,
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
        let texts = texts.chain(check.groups.iter_mut().map(|group| &mut group.actual));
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

/// It passes if there are groups, and each of them does.
fn judge_groups(world: &World, condition: &Term, grouping: &Grouping) -> Judgement {
    let (mut judgement, mut failures) = (Judgement::default(), 0);
    let judged = world.each_group(condition, grouping, || {
        let passed = world.at().test(condition) == Ok(true);
        failures += usize::from(!passed);
        let obstacles = (!passed && failures <= SHOWN).then(|| world.explain(condition));
        (
            passed,
            world.actual(condition),
            obstacles.unwrap_or_default(),
        )
    });
    let Judgement {
        explanation,
        groups,
        ..
    } = &mut judgement;
    let judged = match judged {
        Ok(judged) => judged,
        Err(fault) => {
            explanation.actual = fault.to_string();
            return judgement;
        }
    };
    let mut failed = Vec::new();
    for one in judged {
        let (group, (passed, actual, obstacles)) = (one.group, one.found);
        if !passed {
            failed.push(group.to_string());
            explanation.details.push(format!("{group}: {actual}"));
            let lines = obstacles.details.iter().map(|line| format!("  {line}"));
            explanation.details.extend(lines);
            explanation.stuck.extend(obstacles.stuck);
        }
        groups.push(GroupVerdict {
            group,
            passed,
            actual,
        });
    }
    let all = plural(groups.len(), "group");
    explanation.actual = match failed.len() {
        0 => format!("{all} passed"),
        count @ ..=SHOWN => format!("{count} of {all} failed: {}", failed.join(", ")),
        count => format!("{count} of {all} failed: {}, …", failed[..SHOWN].join(", ")),
    };
    judgement.passed = failed.is_empty();
    judgement
}
