//! `apply`

use std::cell::Cell;

use serde_json::Value as Json;
use tokio::time::Instant;

use crate::cluster::Kind;
use crate::plan::eval::At;
use crate::plan::{Apply, Bound, MAX_COUNT, Step, manifest};
use crate::run::Stop;
use crate::run::diagnosis::simulated_webhook;
use crate::run::interpreter::Run;
use crate::run::pace::Pacer;

impl Run<'_> {
    pub async fn apply(&self, apply: &Apply, step: &Step) -> Result<(), Stop> {
        let count = match &apply.count {
            Some(count) => self.value(count).await?.as_count()?,
            None => 1,
        };
        if count > MAX_COUNT {
            return Err(Stop::broken(format!(
                "a count of {count} is over the limit of {MAX_COUNT}"
            )));
        }
        self.see_writes(apply.manifests.iter().flat_map(Bound::terms))
            .await?;
        if let Some(split) = self.split(step, &apply.pace, count)
            && let Some(outcome) = self.apply_shared(split, apply).await
        {
            return outcome;
        }
        let manifests = {
            let world = self.observer.edit();
            apply
                .manifests
                .iter()
                .map(|manifest| manifest.frozen(world.at()))
                .collect::<Result<Vec<_>, _>>()?
        };
        let render = |index| {
            let world = self.observer.world();
            let at = At {
                index,
                ..world.at()
            };
            Ok(manifest::of_all(&manifests, at, &step.span)?)
        };
        let (pacer, unanswered) = (Pacer::new(&apply.pace), Cell::new(None));
        let work = pacer.drive((1..=count).map(render), |objects, due| {
            self.send_in_order(objects, due, apply.foreign, &pacer, &unanswered)
        });
        let outcome = self.paced(&step.title, &pacer, count, work).await;
        if let (Err(Stop::Broken(cause)), Some(kind)) = (&outcome, unanswered.take())
            && let Some(blame) = Box::pin(simulated_webhook(self.client, &kind)).await
        {
            return Err(Stop::Broken(format!("{cause}\n{blame}")));
        }
        outcome
    }

    /// `unanswered` gets the kind of a write that fails as it would if a webhook gave no answer.
    async fn send_in_order(
        &self,
        objects: Vec<Json>,
        first_due: Instant,
        foreign: bool,
        pacer: &Pacer,
        unanswered: &Cell<Option<Kind>>,
    ) -> Result<(), Stop> {
        for (position, object) in objects.into_iter().enumerate() {
            let due = if position == 0 {
                first_due
            } else {
                pacer.extra_turn().await
            };
            let mut prepared = self.session.prepare(object).await?;
            // Only a field selector needs more to tell whether a selection will show the object.
            let mut selections = self.context.plan.selections.iter();
            prepared.identity_suffices = selections.all(|s| s.filter.fields.is_none());
            self.observer.creating(&prepared.target, due);
            let kind = prepared.target.kind.clone();
            let written = self.session.apply(prepared, foreign, pacer).await;
            let written = written.inspect_err(|error| {
                if matches!(error.status(), Some(500 | 504)) {
                    unanswered.set(Some(kind));
                }
            })?;
            self.observer.wrote(&written);
            if written.target.kind.kind == "CustomResourceDefinition" {
                // Its objects may be the very next document, and are timed only if they are watched.
                self.watch_new_kinds().await?;
            }
        }
        Ok(())
    }
}
