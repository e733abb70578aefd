//! Carrying out one shard's part of a step. Shard 0 does its own in the same way.

use std::cell::RefCell;

use serde_json::Value as Json;
use tokio::time::Instant;

use super::order::{Done, Order, Readings, Task};
use crate::cluster::{Ref, Session, Written};
use crate::plan::eval::At;
use crate::plan::{Action, Apply, Bound, Change, Edit, Plan, Step, manifest};
use crate::run::pace::Pacer;
use crate::run::{Stop, preflight};
use crate::watch::Query;

/// The moment at which a step's schedule starts.
#[derive(Clone, Copy)]
pub struct Start {
    pub here: Instant,
    /// On shard 0's clock.
    pub seconds: f64,
}

pub struct Work<'a> {
    pub pacer: Pacer,
    session: &'a Session,
    step: &'a Step,
    order: Order,
    start: Start,
    watched: Vec<(usize, Query)>,
    done: RefCell<Done>,
}

impl<'a> Work<'a> {
    pub fn new(
        plan: &Plan,
        step: &'a Step,
        session: &'a Session,
        order: Order,
        start: Start,
    ) -> Result<Self, Stop> {
        let (Action::Apply(Apply { pace, .. }) | Action::Change(Change { pace, .. })) =
            &step.action
        else {
            return Err(other_plan());
        };
        let watched = order.watched.iter().map(|(index, kind)| {
            let selection = plan.selections.get(*index).ok_or_else(other_plan)?;
            Ok((*index, preflight::query(selection, kind.clone(), None)))
        });
        Ok(Work {
            pacer: Pacer::sharing(pace, order.share, start.here),
            watched: watched.collect::<Result<_, Stop>>()?,
            done: RefCell::default(),
            session,
            step,
            order,
            start,
        })
    }

    pub async fn carry_out(&self) -> Result<Done, Stop> {
        match (&self.order.task, &self.step.action) {
            (Task::Apply { count, readings }, Action::Apply(apply)) => {
                let readings =
                    Readings::new(apply.manifests.iter().flat_map(Bound::terms), readings);
                let render = |index| {
                    let at = At {
                        index,
                        ..At::new(&readings)
                    };
                    Ok(manifest::of_all(&apply.manifests, at, &self.step.span)?)
                };
                let indexes = self.order.share.of(1..=*count);
                let send = |objects, due| self.apply(objects, due, apply.foreign);
                self.pacer.drive(indexes.map(render), send).await?;
            }
            (
                Task::Change {
                    kind,
                    objects,
                    patch,
                },
                Action::Change(change),
            ) => {
                let targets = objects.iter().cloned().map(|(namespace, name, uid)| {
                    Ok(Ref {
                        kind: kind.clone(),
                        namespace,
                        name,
                        uid,
                    })
                });
                let send = |target: Ref, _| async move {
                    let (Some(patch), Edit::Patch(.., options)) = (patch, &change.edit) else {
                        return Ok(self.session.delete(&target, &self.pacer).await?);
                    };
                    let written = self
                        .session
                        .patch(&target, patch, options, &self.pacer)
                        .await?;
                    written.iter().for_each(|written| self.wrote(written));
                    Ok(())
                };
                self.pacer.drive(targets, send).await?;
            }
            _ => return Err(other_plan()),
        }
        Ok(Done {
            tally: self.pacer.tally(self.start.here),
            ..self.done.take()
        })
    }

    async fn apply(&self, objects: Vec<Json>, mut due: Instant, foreign: bool) -> Result<(), Stop> {
        for (position, object) in objects.into_iter().enumerate() {
            if position > 0 {
                due = self.pacer.extra_turn().await;
            }
            let mut prepared = self.session.prepare(object).await?;
            let mut queries = self.watched.iter().map(|(_, query)| query);
            prepared.identity_suffices = queries.all(|query| query.selector_fields.is_none());
            let seconds = self.start.seconds + (due - self.start.here).as_secs_f64();
            self.session.mark_due(&mut prepared, seconds);
            self.wrote(&self.session.apply(prepared, foreign, &self.pacer).await?);
        }
        Ok(())
    }

    fn wrote(&self, written: &Written) {
        let (mut done, kind) = (self.done.borrow_mut(), &written.target.kind);
        for (selection, query) in &self.watched {
            if query.matches(kind, &written.object) {
                let version = done.versions.entry(*selection).or_default();
                *version = written.version.max(*version);
            } else if !written.created && query.kind.resource() == kind.resource() {
                done.left.insert(*selection);
            }
        }
    }
}

pub fn other_plan() -> Stop {
    Stop::broken("its plan is not that of shard 0")
}
