//! Rendering and sending the patch of one object.

use std::borrow::Cow;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::cluster::{Patch, PatchOptions, Ref};
use crate::plan::{Bound, PatchType, Step};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::pace::Pacer;

const MAX_CONFLICTS: u32 = 20;
/// How long a watch has to show the version that a patch lost to.
const CONFLICT_PATIENCE: Duration = Duration::from_secs(30);
const CONFLICT_TICK: Duration = Duration::from_millis(10);

/// A `patch` step that is under way.
pub struct Patching<'a> {
    pub step: &'a Step,
    pub ty: PatchType,
    pub template: &'a Bound,
    pub options: &'a PatchOptions,
    pub pacer: &'a Pacer,
}

impl Patching<'_> {
    /// Whether each target gets a patch of its own.
    pub fn varies(&self) -> bool {
        self.template.terms().any(|term| term.reads.index)
    }
}

pub struct FirstPatch {
    pub patch: Patch,
    /// The template, with what it reads of the run as of the step's start.
    frozen: Bound,
}

/// Whether the target existed.
pub enum Found {
    Yes,
    No,
}

impl Run<'_> {
    /// `None` if the step is a reaction that has been cancelled meanwhile.
    pub(super) async fn first_patch(&self, of: &Patching<'_>) -> Result<Option<FirstPatch>, Stop> {
        self.see_writes(of.template.terms()).await?;
        let frozen = of.template.frozen(self.observer.edit().at());
        if of.step.origin.cancel_if_left() {
            return Ok(None);
        }
        let frozen = frozen?;
        let patch = self.render_patch(of.ty, &frozen, 1)?;
        Ok(Some(FirstPatch { patch, frozen }))
    }

    pub(super) async fn patch(
        &self,
        of: &Patching<'_>,
        first: &FirstPatch,
        index: u64,
        target: &Ref,
    ) -> Result<Found, Stop> {
        let mut patch = match of.varies() {
            true => Cow::Owned(self.render_patch(of.ty, &first.frozen, index)?),
            false => Cow::Borrowed(&first.patch),
        };
        let mut conflicts = 0;
        loop {
            let conflict = match self
                .session
                .patch(target, &patch, of.options, of.pacer)
                .await
            {
                Ok(Some(written)) => {
                    self.observer.wrote(&written);
                    return Ok(Found::Yes);
                }
                Ok(None) => return Ok(Found::No),
                Err(error) if error.status() == Some(409) && conflicts < MAX_CONFLICTS => error,
                Err(error) => return Err(error.into()),
            };
            of.pacer.extra_turn().await;
            match self.patch_after_conflict(of, &patch, index).await {
                _ if of.step.origin.cancel_if_left() => return Ok(Found::Yes),
                Some(newer) => (patch, conflicts) = (Cow::Owned(newer), conflicts + 1),
                None => return Err(conflict.into()),
            }
        }
    }

    /// A patch that names the resource version that it was made from is made again, from the next one.
    async fn patch_after_conflict(
        &self,
        of: &Patching<'_>,
        refused: &Patch,
        index: u64,
    ) -> Option<Patch> {
        let reads_objects = of
            .template
            .terms()
            .any(|term| !term.selections().is_empty());
        let stale = refused.resource_version().filter(|_| reads_objects)?;
        let deadline = Instant::now() + CONFLICT_PATIENCE;
        while Instant::now() < deadline && !of.step.origin.cancel_if_left() {
            let newer = self.render_patch(of.ty, of.template, index).ok()?;
            if newer.resource_version() != Some(stale) {
                return Some(newer);
            }
            sleep(CONFLICT_TICK).await;
        }
        None
    }

    fn render_patch(&self, ty: PatchType, template: &Bound, index: u64) -> Result<Patch, Stop> {
        Ok(ty.with(self.at_index(index, |at| template.render(at))?))
    }
}
