//! `scale`, `patch` and `delete`: one edit to each object that a reference names.

use std::cell::Cell;

use super::OnDrop;
use super::patch::{Found, Patching};
use crate::cluster::Ref;
use crate::plan::eval::At;
use crate::plan::{Change, Edit, Reference, Step};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::pace::Pacer;

impl Run<'_> {
    pub async fn change(&self, change: &Change, step: &Step) -> Result<(), Stop> {
        let targets = self.targets(&change.target).await?;
        let owners = Box::pin(self.owners_of(&targets)).await;
        if step.origin.cancel_if_left() {
            return Ok(());
        }
        let is_done = Cell::new(false);
        let _stopped = OnDrop(|| {
            if !is_done.get() {
                self.doubt_nearest(&owners);
            }
        });
        self.edit_all(change, step, targets).await?;
        let relabelled = matches!(change.edit, Edit::Patch(..));
        Box::pin(self.doubt(&owners, relabelled)).await;
        is_done.set(true);
        Ok(())
    }

    async fn edit_all(&self, change: &Change, step: &Step, targets: Vec<Ref>) -> Result<(), Stop> {
        let (title, pacer) = (&step.title, &Pacer::new(&change.pace));
        let is_one = match &change.target {
            Reference::Selected(set) => {
                set.filter.is_none()
                    && self.context.plan.selections[set.selection]
                        .filter
                        .name
                        .is_some()
            }
            Reference::Named { .. } => true,
        };
        let missing = || Stop::broken("it does not exist");
        match (targets.is_empty(), &change.edit) {
            (true, Edit::Scale(_) | Edit::Patch(..)) if is_one => return Err(missing()),
            (true, _) => self
                .context
                .recorder
                .warn_in_phase(format!("`{title}` matched nothing")),
            _ => {}
        }
        match &change.edit {
            Edit::Scale(to) => {
                let same = match to.reads.index {
                    true => self.see_writes([to]).await.map(|_| None)?,
                    false => Some(self.value(to).await?),
                };
                let scale = async |index, target: Ref| {
                    let own = || self.at_index(index, |at| at.eval(to));
                    let replicas = same.clone().map_or_else(own, Ok)?.as_count()?;
                    let replicas = i32::try_from(replicas)
                        .map_err(|_| Stop::broken("that is too many replicas"))?;
                    self.observer
                        .wrote(&self.session.scale(&target, replicas as u32, pacer).await?);
                    Ok(())
                };
                self.to_each(title, targets, pacer, scale).await
            }
            Edit::Patch(ty, template, options) => {
                let patching = Patching {
                    step,
                    ty: *ty,
                    template,
                    options,
                    pacer,
                };
                let Some(first) = self.first_patch(&patching).await? else {
                    return Ok(());
                };
                match self.split(step, &change.pace, targets.len() as u64) {
                    Some(_) if patching.varies() => self.context.recorder.warn_in_phase(format!(
                        "shard 0 sent all of `{title}`, since each object gets a patch of its own"
                    )),
                    Some(split) => {
                        return self
                            .change_shared(split, &targets, Some(&first.patch))
                            .await;
                    }
                    None => {}
                }
                let patch = async |index, target: Ref| match self
                    .patch(&patching, &first, index, &target)
                    .await?
                {
                    Found::No if is_one => Err(missing()),
                    _ => Ok(()),
                };
                self.to_each(title, targets, pacer, patch).await
            }
            Edit::Delete { foreign } => {
                let targets = self.session.authorize_delete(targets, *foreign).await?;
                if let Some(split) = self.split(step, &change.pace, targets.len() as u64) {
                    return self.change_shared(split, &targets, None).await;
                }
                let delete = async |_, target: Ref| {
                    self.observer.deleting(&target);
                    self.session.delete(&target, pacer).await?;
                    self.observer.deleted(&target);
                    Ok(())
                };
                self.to_each(title, targets, pacer, delete).await
            }
        }
    }

    async fn to_each(
        &self,
        title: &str,
        targets: Vec<Ref>,
        pacer: &Pacer,
        edit: impl AsyncFn(u64, Ref) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        let total = targets.len() as u64;
        self.paced(
            title,
            pacer,
            total,
            pacer.drive((1..).zip(targets).map(Ok), |(index, target), _| {
                edit(index, target)
            }),
        )
        .await
    }

    /// Evaluates something for one of a step's targets, which has random values of its own.
    pub(super) fn at_index<T>(&self, index: u64, evaluate: impl FnOnce(At) -> T) -> T {
        let world = self.observer.edit();
        evaluate(At {
            index,
            ..world.at()
        })
    }

    pub(super) async fn targets(&self, target: &Reference) -> Result<Vec<Ref>, Stop> {
        let set = match target {
            Reference::Selected(set) => set,
            Reference::Named { kind, name } => {
                let kind = self.client.resolve(&kind.value).await?;
                let namespace = kind
                    .namespaced
                    .then(|| self.context.options.info.namespace.clone());
                return Ok(vec![Ref {
                    kind,
                    namespace,
                    name: name.clone(),
                    uid: None,
                }]);
            }
        };
        let selections = self.see_writes([&set.count()]).await?;
        // An object that a program or a controller has just made may not have shown yet.
        if self.observer.world().stores[set.selection]
            .objects()
            .next()
            .is_none()
        {
            self.observer.catch_up(&selections).await?;
        }
        let world = self.observer.edit();
        let store = &world.stores[set.selection];
        let members = world.members_in_order(set)?;
        let references = members
            .into_iter()
            .filter_map(|object| store.reference(object));
        Ok(references.collect())
    }
}
