//! `whenever`: steps that react to each object that enters a selection.

mod turn;

use std::cell::RefCell;
use std::future::pending;
use std::rc::Rc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

use super::flow::{Branch, Started};
use super::{Run, located};
use crate::plan::{Loop, Set, Step};
use crate::results;
use crate::run::Stop;
use crate::run::steps::{NOTABLE_LATENESS, OnDrop};
use crate::run::world::{Reactions, Turn};
use crate::stats::{Durations, Statistic};
use crate::text::seconds;

pub struct Whenever {
    step: Step,
    of: Rc<Loop>,
    reactions: Rc<Reactions>,
    started: Instant,
    /// From when each turn was due to when its first step began.
    lateness: RefCell<Durations>,
}

impl Run<'_> {
    pub async fn whenever(&self, step: &Step, of: &Rc<Loop>, set: &Set) -> Result<(), Stop> {
        let catch_up = async {
            let selections = self.see_writes([&set.count()]).await?;
            self.observer.refresh(&selections).await
        };
        self.at_step(step, catch_up).await?;
        let whenever = Whenever {
            step: step.clone(),
            of: of.clone(),
            started: Instant::now(),
            reactions: self.observer.edit().react_to(set),
            lateness: RefCell::default(),
        };
        self.start_in_background(Started::Whenever(whenever.into()), step.writes)
            .await;
        Ok(())
    }

    /// Gives each reaction its turn when it is due. It ends only with a failure.
    pub(super) async fn react(&self, whenever: &Whenever, branch: Branch) -> Result<(), Stop> {
        let _save = OnDrop(|| self.save_reactions(whenever));
        let (places, reactions) = (Semaphore::new(whenever.of.concurrency), &whenever.reactions);
        let mut turns = FuturesUnordered::new();
        let mut is_closing = false;
        loop {
            tokio::select! {
                biased;
                Some(outcome) = turns.next() => outcome?,
                () = self.branches.closed(), if !is_closing => {
                    is_closing = true;
                    // A reaction that never got its turn is the latest of all.
                    let overdue = reactions.overdue(Instant::now());
                    overdue.into_iter().for_each(|due| whenever.note_lateness(due));
                }
                next = self.next_turn(reactions, &places), if !is_closing => {
                    let (turn, place) = next.map_err(|stop| located(&whenever.step, stop))?;
                    turns.push(self.take_turn(whenever, turn, place, branch));
                }
                else => return pending().await,
            }
        }
    }

    async fn next_turn<'p>(
        &self,
        reactions: &Reactions,
        places: &'p Semaphore,
    ) -> Result<(Turn, SemaphorePermit<'p>), Stop> {
        let place = places.acquire().await.map_err(Stop::broken)?;
        loop {
            let due = reactions.next_due()?;
            let turn = {
                let world = self.observer.edit();
                reactions.take_due(&world.stores[reactions.set.selection], Instant::now())
            };
            if let Some(turn) = turn {
                return Ok((turn, place));
            }
            tokio::select! {
                () = reactions.changed.notified() => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            }
        }
    }

    fn save_reactions(&self, whenever: &Whenever) {
        let (counts, lateness) = (whenever.reactions.counts(), whenever.lateness.borrow());
        let step = self.context.plan.secrets.hide(&whenever.step.title);
        let [mean_lateness, p99_lateness, max_lateness] =
            [Statistic::Avg, Statistic::Quantile(0.99), Statistic::Max]
                .map(|statistic| lateness.statistic(statistic, 0));
        if let Some(late) = max_lateness.filter(|late| *late > NOTABLE_LATENESS) {
            self.fell_behind(format!(
                "reactions of `{step}` ran up to {} late",
                seconds(late)
            ));
        }
        let (recorder, selection) = (self.context.recorder, whenever.reactions.set.selection);
        if self.lost_events_between(&[selection], whenever.started, Instant::now()) {
            recorder.warn_in_phase(format!(
                "`{step}` may have missed objects that came and went, since its watch lost events"
            ));
        } else if counts.approximate > 0 {
            recorder.warn_in_phase(format!(
                "{} reactions of `{step}` ran later than is shown, since their events came late",
                counts.approximate
            ));
        }
        recorder.in_phase(|phase| {
            phase.reactions.push(results::Reactions {
                step,
                started: counts.started,
                finished: counts.finished,
                cancelled: counts.cancelled,
                mean_lateness,
                p99_lateness,
                max_lateness,
            })
        });
    }
}

impl Whenever {
    fn note_lateness(&self, due: Instant) {
        self.lateness.borrow_mut().add(due.elapsed().as_secs_f64());
    }
}
