//! What a run has seen since it last saved its results, for a report of it while it goes on.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Results, Status};

pub(super) const SNAPSHOT: &str = ".snapshot.json";
const DRAFT: &str = ".snapshot.json.partial";

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    /// How many phases had ended.
    pub finished_phases: usize,
    /// Of phases it has only the one under way, and of `series` only that phase's records.
    pub results: Results,
}

impl Snapshot {
    /// Replaces the folder's snapshot in one step.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let written = fs::write(folder.join(DRAFT), serde_json::to_vec(self)?)
            .and_then(|()| fs::rename(folder.join(DRAFT), folder.join(SNAPSHOT)));
        written.inspect_err(|_| _ = fs::remove_file(folder.join(DRAFT)))
    }
}

impl Results {
    /// Brings an unfinished run up to its latest snapshot. Only reports do so, since the figures of
    /// half a phase must not be compared.
    pub fn add_snapshot(&mut self) {
        let read = || serde_json::from_slice(&fs::read(self.folder.join(SNAPSHOT)).ok()?).ok();
        let snapshot: Option<Snapshot> = (self.status == Status::Running).then(read).flatten();
        let Some(snapshot) = snapshot.filter(|it| it.results.run_id == self.run_id) else {
            return;
        };
        let mut latest = snapshot.results;
        if snapshot.finished_phases == self.phases.len() && latest.seconds > self.seconds {
            latest.phases.iter_mut().for_each(|it| it.under_way = true);
            latest.phases.splice(..0, self.phases.drain(..));
            self.series.append(&mut latest.series);
            latest.series = std::mem::take(&mut self.series);
            latest.folder = std::mem::take(&mut self.folder);
            *self = latest;
        } else if latest.last_point() > self.last_point() {
            // A run of many quick phases logs each, and seldom saves its lines over time.
            (self.counts, self.sampled) = (latest.counts, latest.sampled);
            self.blind_intervals = latest.blind_intervals;
        }
    }

    /// The seconds into the run of the latest count or sample.
    fn last_point(&self) -> f64 {
        let counts = self.counts.iter().flat_map(|counts| counts.states.values());
        let counts = counts.filter_map(|points| Some(points.last()?.0));
        let samples = self.sampled.iter();
        let samples = samples.filter_map(|series| Some(series.points.last()?.0));
        counts.chain(samples).fold(-1.0, f64::max)
    }
}
