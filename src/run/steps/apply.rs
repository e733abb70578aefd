//! `apply`

use serde_json::Value as Json;
use tokio::time::Instant;

use crate::plan::eval::At;
use crate::plan::{Apply, Bound, MAX_COUNT, Step, manifest};
use crate::run::Stop;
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
        let pacer = Pacer::new(&apply.pace);
        let work = pacer.drive((1..=count).map(render), |objects, due| {
            self.send_in_order(objects, due, apply.foreign, &pacer)
        });
        self.paced(&step.title, &pacer, count, work).await
    }

    async fn send_in_order(
        &self,
        objects: Vec<Json>,
        first_due: Instant,
        foreign: bool,
        pacer: &Pacer,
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
            let written = self.session.apply(prepared, foreign, pacer).await?;
            self.observer.wrote(&written);
            if written.target.kind.kind == "CustomResourceDefinition" {
                // Its objects may be the very next document, and are timed only if they are watched.
                self.watch_new_kinds().await?;
            }
        }
        Ok(())
    }
}
