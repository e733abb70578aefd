//! `search`: trials of rising values, to find the largest that passes.

mod bracket;

use indexmap::IndexMap;
use tokio::time::Instant;

use crate::plan::{Fault, Follows, Item, Loop, Number, Phase, Search, Step, Term, Value};
use crate::results::{self, Finding, Trial};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::interpreter::flow::Branch;
use bracket::Bracket;

/// Only a cluster whose limit keeps falling needs this many.
const MAX_TRIALS: u64 = 50;

/// What the steps of the trial under way have found.
#[derive(Default)]
pub struct Observations {
    pub checks: Vec<results::Check>,
    /// How the first step that fell behind its rate did so.
    pub fell_behind: Option<String>,
    /// How perfdsl added to a load's latencies. A failure may then be its own.
    pub strain: Option<String>,
    /// How slow replies kept a load below its rate. A pass then shows nothing.
    pub shortfall: Option<String>,
    pub durations: IndexMap<String, Option<f64>>,
}

impl Run<'_> {
    pub async fn search(&self, step: &Step, of: &Loop, search: &Search) -> Result<(), Stop> {
        let begin = async {
            match self.branches.is_alone() {
                true => Ok(self.session.inventory().await?),
                false => Err(Stop::broken(
                    "a search cannot run beside other steps, since it removes all that is made during a trial",
                )),
            }
        };
        let before = self.at_step(step, begin).await?;
        let mut index = 0;
        self.context.recorder.edit(|results| {
            index = results.searches.len();
            results.searches.push(results::Search {
                variable: of.variable().unwrap_or_default(),
                record: search.save.clone(),
                duration: search.duration,
                ..results::Search::default()
            });
        });
        let (mut bracket, mut number) = (Bracket::new(search), 0);
        while let Some(value) = bracket.next() {
            if number == MAX_TRIALS {
                let why = format!("no value passed twice within the limit of {MAX_TRIALS} trials");
                return self.at_step(step, async { Err(Stop::Failed(why)) }).await;
            }
            let round = self
                .round(step, of, number, Item::Value(search.value(value)))
                .await?;
            let trial = self.trial(&round.steps, value).await?;
            bracket.note(value, trial.finding);
            self.context.progress.trial(
                &of.variable().unwrap_or_default(),
                &trial,
                search.duration,
            );
            self.context
                .recorder
                .edit(|results| results.searches[index].trials.push(trial));
            let remove = async {
                let left = self.session.remove_all_but(&before).await;
                if !left.is_empty() {
                    return Err(Stop::broken(format!(
                        "a trial's objects stay: {}",
                        left.join("; ")
                    )));
                }
                self.observer.catch_up(&self.watched_selections()).await
            };
            let remove = self.showing("removing what the trial made", String::new, remove);
            self.at_step(step, remove).await?;
            number += 1;
        }
        let answer = bracket.answer();
        self.context.recorder.edit(|results| {
            let saved = &mut results.searches[index];
            saved.answer = answer.map(|(value, _)| value);
            saved.lower_bound = answer.is_some_and(|(_, is_lower_bound)| is_lower_bound);
            saved.finished = true;
        });
        self.save_answer(step, search, answer)
    }

    async fn trial(&self, steps: &[Step], value: f64) -> Result<Trial, Stop> {
        let outer = self.trial.replace(Some(Observations::default()));
        let recorded = self.observer.world().record_lengths();
        let start = Instant::now();
        let outcome = self.steps(steps, Branch::default()).await;
        // Otherwise one slow trial would be the `max` of every later one.
        self.observer.edit().rewind_records(&recorded);
        let observed = self.trial.replace(outer).unwrap_or_default();
        let failure = match outcome {
            Err(Stop::Failed(why)) if Instant::now() < self.deadline.get() => Some(why),
            other => other.map(|()| None)?,
        };
        let failed_check = observed.checks.iter().find(|check| check.fails());
        let failure = failure.or(failed_check
            .map(|check| format!("expected {}, saw {}", check.expression, check.actual)));
        let doubt = if failure.is_some() {
            observed.strain
        } else {
            observed.shortfall
        };
        let (finding, why) = match (observed.fell_behind.or(doubt), failure) {
            (Some(why), _) => (Finding::NotSent, Some(why)),
            (None, Some(why)) => (Finding::Failed, Some(why)),
            (None, None) => (Finding::Passed, None),
        };
        Ok(Trial {
            value,
            started: Some(self.context.recorder.moment(start)),
            seconds: start.elapsed().as_secs_f64(),
            finding,
            why: why.map(|why| self.context.plan.secrets.hide(&why)),
            checks: observed.checks,
            durations: observed.durations,
        })
    }

    /// Gives the trial under way, if there is one, a latency to show beside its value.
    pub fn note_in_trial(&self, name: &str, seconds: Option<f64>) {
        if let Some(trial) = &mut *self.trial.borrow_mut() {
            trial.durations.insert(name.to_owned(), seconds);
        }
    }

    /// Among phases, the record gets a phase of its own name, by which `compare` knows it.
    fn save_answer(
        &self,
        step: &Step,
        search: &Search,
        answer: Option<(f64, bool)>,
    ) -> Result<(), Stop> {
        let Some(name) = &search.save else {
            if answer.is_none() {
                self.context
                    .recorder
                    .warn(format!("{}: no value of the search passed", step.span));
            }
            return Ok(());
        };
        let number = |(value, above)| {
            Value::Number(Number {
                value,
                duration: search.duration,
                above,
            })
        };
        let outcome = answer
            .map(number)
            .ok_or(Fault::NoData("no trial passed".into()));
        let term = Term::constant(search.value(search.from), name);
        if self.phase_start.get().is_some() {
            return self.save_record(name, &term, outcome, &[]);
        }
        let phase = Phase {
            name: name.clone(),
            round_of: None,
            steps: [].into(),
            follows: Follows::default(),
        };
        self.begin_phase(&phase, &step.origin);
        self.save_record(name, &term, outcome, &[])?;
        self.end_phase_at(Instant::now(), false);
        self.save_phase()
    }
}
