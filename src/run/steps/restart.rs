//! `restart`, and the peak memory of a source's process.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep, timeout};

use crate::metrics::{Outage, Peak, Pods, Target, pprof};
use crate::plan::{Endpoint, Op, Probe, Restart, Restarted, Source, Step, Term};
use crate::rights::is_read;
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::world::Stamp;
use crate::sandbox::{GRACE_PERIOD, serves_the_api};
use crate::text::seconds;

const POD_POLL: Duration = Duration::from_millis(100);
/// With 0, the pod's object would go at once, and its successor might run beside it.
const SHORTEST_GRACE_SECONDS: u32 = 1;

/// What a restart is waiting for, for the progress line and for a timeout.
type Awaited = RefCell<String>;

impl Run<'_> {
    pub async fn restart(&self, restart: &Restart, step: &Step) -> Result<(), Stop> {
        let down_for = match &restart.down_for {
            Some(term) => restart.target.down_for(&self.value(term).await?)?,
            None => Duration::ZERO,
        };
        let limit = self.duration(restart.timeout.as_ref()).await?;
        let awaited = Awaited::new("its last scrape has not ended".into());
        let work = async {
            match &restart.target {
                Restarted::Process(name) => {
                    Box::pin(self.restart_process(name, restart.kill, down_for, &awaited)).await
                }
                Restarted::Pods(pods) => {
                    Box::pin(self.replace_pods(pods, restart.kill, &awaited)).await
                }
            }
        };
        let work = timeout(limit.map_or(Duration::MAX, |limit| limit + down_for), work);
        let progress = || awaited.borrow().clone();
        let Ok(back) = self.showing(&step.title, progress, work).await else {
            let limit = seconds(limit.unwrap_or_default().as_secs_f64());
            let why = format!("timed out after {limit}: {}", awaited.borrow());
            return Err(Stop::Failed(why));
        };
        let (began, at) = back?;
        if let Some(name) = &restart.milestone {
            let seconds = (began - self.phase_start.get().unwrap_or(began)).as_secs_f64();
            self.observer
                .edit()
                .milestones
                .insert(Restart::began(name), seconds);
            self.milestone(name, Stamp { at, late: false });
        }
        // Watches that lost their server must not show what was before.
        self.observer.catch_up(&self.watched_selections()).await
    }

    /// Returns when it was signalled, and when it was ready again.
    async fn restart_process(
        &self,
        name: &str,
        kill: bool,
        down_for: Duration,
        awaited: &Awaited,
    ) -> Result<(Instant, Instant), Stop> {
        let sandbox = (self.sandbox).ok_or_else(|| Stop::broken("the run has no sandbox"))?;
        let is_its = |source: &Source| source.endpoint.sandbox_process() == Some(name);
        // The others ask the API server who is scraping them, or are reached through it.
        let others = self.outages(|source| serves_the_api(name) && !is_its(source));
        let mut own = self.outages(is_its);
        let signal = async {
            self.account_for_restart(name);
            sandbox
                .restart(name, kill)
                .map(|restart| (Instant::now(), restart))
        };
        let signalled = Outage::around(&mut own, None, signal).await;
        let (began, restart) = signalled.map_err(Stop::broken)?;
        let has_exited = Cell::new(kill);
        let cycle = async {
            awaited.replace("it has not ended".into());
            if restart.ended().await {
                self.context.recorder.warn_in_phase(format!(
                    "`{name}` was killed, since it had not ended {GRACE_PERIOD:?} after SIGTERM"
                ));
            }
            has_exited.set(true);
            own.iter().for_each(Outage::note_exit);
            awaited.replace("it is kept down".into());
            sleep(down_for).await;
            awaited.replace("it has started, and is not ready".into());
            restart.start().await.map(|()| Instant::now())
        };
        let draining = own.iter().map(|outage| outage.follow(|| has_exited.get()));
        let (back, _) = tokio::join!(cycle, join_all(draining));
        let back = back.map_err(Stop::broken)?;
        end_outages(own.into_iter().chain(others), awaited).await;
        Ok((began, back))
    }

    /// Returns when they were deleted, and when they were back.
    async fn replace_pods(
        &self,
        target: &Pods,
        kill: bool,
        awaited: &Awaited,
    ) -> Result<(Instant, Instant), Stop> {
        let replacement = (target.replacement(self.client).await).map_err(Stop::broken)?;
        let doomed = &replacement.doomed;
        let uids: Vec<_> = doomed.iter().flat_map(|pod| pod.uid.as_deref()).collect();
        let mut outages = self.outages(|source| {
            matches!(&source.endpoint, Endpoint::Cluster(Target::Pods(pods)) if pods.namespace == target.namespace)
        });
        if kill {
            let note = "a pod cannot be sent SIGKILL alone, so it gets SIGTERM 1s before";
            self.context.progress.note(note);
        }
        let delete = async {
            let (began, grace) = (Instant::now(), kill.then_some(SHORTEST_GRACE_SECONDS));
            for pod in doomed {
                self.observer.deleting(pod);
                self.session.delete_pod(pod, grace).await?;
                self.observer.deleted(pod);
            }
            Ok::<_, Stop>(began)
        };
        let began = Outage::around(&mut outages, Some(&uids), delete).await?;
        // A source that answered from other pods has no excuse for failing.
        outages.retain(|outage| outage.is_concerned);
        let is_over = Cell::new(false);
        let back = async {
            let outcome = loop {
                match replacement.awaited().await {
                    Ok(Some(what)) => awaited.replace(what),
                    over => break over.map(|_| Instant::now()),
                };
                sleep(POD_POLL).await;
            };
            is_over.set(true);
            outcome
        };
        let draining = outages.iter().map(|outage| outage.follow(|| is_over.get()));
        let (back, _) = tokio::join!(back, join_all(draining));
        let back = back.map_err(Stop::broken)?;
        end_outages(outages, awaited).await;
        Ok((began, back))
    }

    /// One for each source that the run scrapes and that `is_affected` accepts.
    fn outages(&self, is_affected: impl Fn(&Source) -> bool) -> Vec<Outage> {
        let plan = self.context.plan;
        let sources = plan.sources.iter().zip(&self.sources).enumerate();
        let affected = sources.filter(|(index, (source, _))| {
            is_read(plan, *index) && source.prometheus.is_none() && is_affected(source)
        });
        affected
            .filter_map(|(_, (_, source))| Some(source.as_ref()?.outage()))
            .collect()
    }

    /// Asks the kernel, or a Go program's profiler, for each `peak_memory` in the terms.
    pub(super) async fn measure_peaks(
        &self,
        terms: impl Iterator<Item = &Term>,
    ) -> Result<(), Stop> {
        let mut wanted = BTreeSet::new();
        for term in terms {
            term.walk(&mut |part| {
                if let Op::Probe(Probe::PeakMemory(source)) = &*part.op {
                    wanted.insert(*source);
                }
            });
        }
        for index in wanted {
            let process = self.context.plan.sources[index].endpoint.sandbox_process();
            let peak = match self.sandbox.zip(process) {
                Some((sandbox, process)) => sandbox.peak_memory(process).map(Peak::OfAll),
                None => {
                    let server = self.profile_server(index)?;
                    Box::pin(pprof::peak_memory(&server)).await.map(Peak::OfOne)
                }
            };
            self.sources[index]
                .iter()
                .for_each(|source| source.note_peak(peak));
        }
        Ok(())
    }
}

async fn end_outages(outages: impl IntoIterator<Item = Outage>, awaited: &Awaited) {
    awaited.replace("it is ready, but its metrics have not answered".into());
    join_all(outages.into_iter().map(Outage::end)).await;
}
