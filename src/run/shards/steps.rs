//! Shard 0's side of a run, and of a step that is shared out.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Coordinator;
use super::order::{Order, Task, probes};
use super::share::Work;
use crate::cluster::{Patch, Ref};
use crate::plan::{Apply, Bound, Pace, Step};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::pace::{Pacer, Share};
use crate::run::world::Expectation;

/// How far ahead of its slot another shard's delete is known to be ours.
const FORESIGHT: Duration = Duration::from_secs(1);

/// A step, and the shards that take part in it.
pub struct Split<'a> {
    pub(super) coordinator: &'a Coordinator,
    step: &'a Step,
    pace: &'a Pace,
    total: u64,
    pub(super) shards: usize,
}

impl Run<'_> {
    /// The phases, for as long as every shard is there.
    pub async fn phases_in_company(&self) -> Result<(), Stop> {
        let (plan, info) = (self.context.plan, self.context.options.info);
        // Unboxed, a debug build copies this large future until its stack overflows.
        let phases = Box::pin(self.phases());
        let Some(coordinator) = self.context.coordinator() else {
            return phases.await;
        };
        let others = coordinator.size() - 1;
        self.context
            .progress
            .note(&format!("waiting for the other shards ({others})"));
        coordinator.lead(plan, info, self.session, phases).await
    }

    /// Returns once no other shard writes any more.
    pub async fn halt_shards(&self) {
        if let Some(coordinator) = self.context.coordinator()
            && let Err(stop) = coordinator.halt(self.session).await
        {
            self.context.recorder.stop(stop);
        }
    }

    /// `None` if this process is to send all `total` items itself.
    pub fn split<'s>(&'s self, step: &'s Step, pace: &'s Pace, total: u64) -> Option<Split<'s>> {
        // After a loss, only `finally` is left to do.
        let coordinator = self
            .context
            .coordinator()
            .filter(|coordinator| coordinator.is_whole())?;
        let shards = coordinator.size().min(pace.concurrency).min(total as usize);
        (shards > 1).then_some(Split {
            coordinator,
            step,
            pace,
            total,
            shards,
        })
    }

    /// `None` if the manifests read what only shard 0 knows, anew for each `index`.
    pub async fn apply_shared(&self, split: Split<'_>, apply: &Apply) -> Option<Result<(), Stop>> {
        let probes = probes(apply.manifests.iter().flat_map(Bound::terms));
        if probes.iter().any(|term| term.reads.index) {
            self.context.recorder.warn_in_phase(format!(
                "shard 0 sent all of `{}`, since what it reads of the cluster depends on `index`",
                split.step.title
            ));
            return None;
        }
        let readings: Vec<_> = {
            let world = self.observer.edit();
            probes.iter().map(|term| world.at().eval(term)).collect()
        };
        let task = |_| Task::Apply {
            count: split.total,
            readings: readings.clone(),
        };
        let work = async {
            Box::pin(self.share_out(&split, task, async |_| ())).await?;
            self.watch_new_kinds().await
        };
        Some(work.await)
    }

    /// Without a `patch`, deletes the targets.
    pub async fn change_shared(
        &self,
        split: Split<'_>,
        targets: &[Ref],
        patch: Option<&Patch>,
    ) -> Result<(), Stop> {
        let name = |of: &Ref| (of.namespace.clone(), of.name.clone(), of.uid.clone());
        let task = |share: Share| Task::Change {
            kind: targets[0].kind.clone(),
            objects: share.of(targets.iter()).map(name).collect(),
            patch: patch.cloned(),
        };
        let doomed = if patch.is_none() { targets } else { &[] };
        let foresee = async |start: Instant| {
            let mut slots = split.pace.shape.clone().map(|shape| shape.schedule());
            for target in doomed {
                let slot = slots.as_mut().and_then(Iterator::next).unwrap_or(0.0);
                let known = start + Duration::from_secs_f64(slot).saturating_sub(FORESIGHT);
                if known > Instant::now() {
                    sleep_until(known).await;
                }
                self.observer.deleting(target);
            }
        };
        Box::pin(self.share_out(&split, task, foresee)).await?;
        for target in doomed {
            self.observer.deleted(target);
            self.session.deleted(target);
        }
        Ok(())
    }

    /// `meanwhile` is given the start of the schedule.
    async fn share_out(
        &self,
        split: &Split<'_>,
        task: impl Fn(Share) -> Task,
        meanwhile: impl AsyncFnOnce(Instant),
    ) -> Result<(), Stop> {
        let (plan, title) = (self.context.plan, &split.step.title);
        let watched: Vec<_> = (self.observer.world().stores.iter().enumerate())
            .take(plan.selections.len())
            .filter_map(|(index, store)| Some((index, store.query.as_ref()?.kind.clone())))
            .collect();
        let order = |index| {
            let share = Share {
                index,
                shards: split.shards,
            };
            Order {
                step: split.step.id,
                path: split.step.origin.path.clone(),
                share,
                task: task(share),
                watched: watched.clone(),
            }
        };
        let (own, theirs) = (order(0), (1..split.shards).map(order).collect());
        let mut counting = self.counting(split.pace.counted.as_ref());
        let pending = split.coordinator.prepare(theirs);
        let start = pending.start(Duration::ZERO).await;
        let work = Work::new(plan, split.step, self.session, own, start)?;
        let all = async {
            tokio::try_join!(
                biased;
                async {
                    meanwhile(start.here).await;
                    Ok(())
                },
                work.carry_out(),
                pending.done(self.session),
            )
        };
        let share = split.total.div_ceil(split.shards as u64);
        self.batch_events_during(&work.pacer, share);
        let progress = || format!("{}/{share} on shard 0", work.pacer.done());
        let ((), own, theirs) = self.showing(title, progress, all).await?;

        let (whole, mut left) = (Pacer::new(split.pace), Vec::new());
        for done in theirs.into_iter().chain([own]) {
            whole.absorb(&done.tally, start.here);
            let mut world = self.observer.edit();
            for (selection, version) in done.versions {
                world.stores[selection].expect(Expectation::Version(version));
            }
            left.extend(done.left);
        }
        counting.writing(&whole, start.here);
        self.save_load(title, &whole, split.total);
        left.sort_unstable();
        left.dedup();
        self.observer.catch_up(&left).await
    }
}
