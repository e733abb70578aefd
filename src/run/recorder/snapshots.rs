//! Snapshots of a run that goes on, so that `perfdsl report` can show a phase before it has ended.

use std::convert::Infallible;
use std::mem::take;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::results::Snapshot;
use crate::run::interpreter::Run;

const EVERY: Duration = Duration::from_secs(5);
/// Copying the results holds up the steps, so the pause is at least this many times as long.
const PAUSE_PER_COST: u32 = 1000;

impl Run<'_> {
    pub async fn keep_snapshots(&self) -> Infallible {
        // A Job stores each change of its folder in the cluster, which would add to the load.
        if self.context.options.coordinator.is_some() {
            return std::future::pending().await;
        }
        let mut pause = EVERY;
        loop {
            sleep(pause).await;
            let now = Instant::now();
            let (snapshot, folder) = (self.snapshot(now), self.context.options.folder.clone());
            pause = (now.elapsed() * PAUSE_PER_COST).clamp(EVERY, 60 * EVERY);
            // A disk that is full fails the next phase's saving, which says so.
            _ = tokio::task::spawn_blocking(move || snapshot.write(&folder)).await;
        }
    }

    fn snapshot(&self, now: Instant) -> Snapshot {
        let (recorder, world) = (self.context.recorder, self.observer.world());
        let mut saved = recorder.results.borrow_mut();
        // These are large, and on disk already.
        let (mut phases, series) = (take(&mut saved.phases), take(&mut saved.series));
        let mut results = saved.clone();
        results.seconds = (now - recorder.started()).as_secs_f64();
        if let (Some(start), Some(under_way)) = (self.phase_start.get(), phases.last_mut()) {
            let metrics = take(&mut under_way.metrics);
            let mut phase = under_way.clone();
            under_way.metrics = metrics;
            phase.seconds = (now - start).as_secs_f64();
            phase.over_time = world.series_over_time(now, results.seconds);
            let records = phase.records.keys();
            let records =
                records.filter_map(|name| Some((name.clone(), series.get(name)?.clone())));
            results.series = records.collect();
            results.phases.push(phase);
        }
        (saved.phases, saved.series) = (phases, series);
        drop(saved);
        self.add_timelines(&world, now, &mut results);
        Snapshot {
            finished_phases: recorder.saver.borrow().logged_phases(),
            results,
        }
    }
}
