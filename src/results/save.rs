//! Saving a run's results as they grow.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::log::{LOG, Line, lines};
use super::snapshot::SNAPSHOT;
use super::{DRAFT, FILE, Phase, Results, Series, Status};

/// No string holds a raw line break, and no other key is indented so little.
const PHASES: &str = "\n  \"phases\": [";
/// While a run goes on, its copies of `results.json` may take this many bytes, and more as the log
/// and the time grow. A short or slow run then has a current one, and no run writes quadratically.
const FREE_BYTES: f64 = 1e6;
const BYTES_PER_LOGGED_BYTE: f64 = 2.0;
const BYTES_A_SECOND: f64 = 20e3;

/// Appends each finished phase to the log, which takes it out of memory, and writes `results.json`.
pub struct Saver {
    folder: PathBuf,
    started: Instant,
    logged: Logged,
    /// How many of the first phases are whole only in the log.
    on_disk: usize,
    /// How many of the first phases are not in memory at all.
    dropped: usize,
    last_size: u64,
    bytes_saved: u64,
    /// `results.json` is that of a run which is over.
    is_final: bool,
}

/// How much of each part of the results the log has.
#[derive(Default)]
struct Logged {
    bytes: u64,
    phases: usize,
    warnings: usize,
    values: HashMap<String, usize>,
    /// The number of searches, and of the last one's trials, and whether it has finished.
    search: (usize, usize, bool),
}

impl Saver {
    pub fn new(folder: &Path) -> Saver {
        Saver {
            folder: folder.to_owned(),
            started: Instant::now(),
            logged: Logged::default(),
            on_disk: 0,
            dropped: 0,
            last_size: 0,
            bytes_saved: 0,
            is_final: false,
        }
    }

    /// Logs the phases that are new, and keeps only the last in memory. None may change afterwards.
    pub fn append(&mut self, results: &mut Results) -> io::Result<()> {
        for phase in &results.phases[self.logged.phases - self.dropped..] {
            self.log(results, phase)
                .map_err(|error| self.cannot_write(LOG, error))?;
        }
        let earlier = results.phases.len().saturating_sub(1);
        results.phases.drain(..earlier);
        self.dropped += earlier;
        self.on_disk = self.dropped;
        Ok(())
    }

    fn log(&mut self, results: &Results, phase: &Phase) -> io::Result<()> {
        let logged = &mut self.logged;
        let new_values = |name: &String| {
            let (all, start) = (
                results.series.get(name)?,
                *logged.values.get(name).unwrap_or(&0),
            );
            let bounds = &all.lower_bounds[all.lower_bounds.partition_point(|at| *at < start)..];
            let new = Series {
                duration: all.duration,
                unit: all.unit.clone(),
                values: all.values[start..].to_vec(),
                lower_bounds: bounds.to_vec(),
            };
            Some((name.clone(), new))
        };
        let (searches, last) = (results.searches.len(), results.searches.last());
        let search = last.map_or_else(Default::default, |last| {
            (searches, last.trials.len(), last.finished)
        });
        let first_changed = logged.search.0.saturating_sub(1);
        let changed = results
            .searches
            .iter()
            .cloned()
            .enumerate()
            .skip(first_changed);
        let line = Line {
            phase,
            seconds: results.seconds,
            series: phase.records.keys().filter_map(new_values).collect(),
            warnings: results.warnings[logged.warnings..].to_vec(),
            searches: changed.filter(|_| search != logged.search).collect(),
        };
        let mut options = OpenOptions::new();
        let mut file = options
            .create(true)
            .append(true)
            .open(self.folder.join(LOG))?;
        let written = (|| {
            // One scrape may be hundreds of megabytes, so it is streamed.
            let mut buffered = BufWriter::new(&file);
            serde_json::to_writer(&mut buffered, &line)?;
            writeln!(buffered)?;
            buffered.flush()
        })();
        // Half a line would spoil the next.
        written.inspect_err(|_| _ = file.set_len(logged.bytes))?;
        logged.bytes = file.stream_position()?;
        (logged.warnings, logged.search) = (results.warnings.len(), search);
        logged.phases += 1;
        for (name, new) in line.series {
            *logged.values.entry(name).or_default() += new.values.len();
        }
        Ok(())
    }

    pub fn logged_phases(&self) -> usize {
        self.logged.phases
    }

    pub fn can_afford_saving(&self) -> bool {
        let allowed = FREE_BYTES
            + BYTES_PER_LOGGED_BYTE * self.logged.bytes as f64
            + BYTES_A_SECOND * self.started.elapsed().as_secs_f64();
        (self.bytes_saved + self.last_size.max(self.logged.bytes)) as f64 <= allowed
    }

    /// Replaces `results.json` in one step, so a reader never sees half of it.
    pub fn save(&mut self, results: &mut Results) -> io::Result<()> {
        let draft = self.folder.join(DRAFT);
        let phases = std::mem::take(&mut results.phases);
        let saved = self.write(results, &phases[self.on_disk - self.dropped..], &draft);
        results.phases = phases;
        let renamed =
            saved.and_then(|size| fs::rename(&draft, self.folder.join(FILE)).map(|()| size));
        self.last_size = renamed.map_err(|error| {
            // On a full disk, cleanup may need the space.
            let _ = fs::remove_file(&draft);
            self.cannot_write(FILE, error)
        })?;
        self.bytes_saved += self.last_size;
        self.is_final = results.status != Status::Running;
        Ok(())
    }

    /// Removes the log and the snapshot, if `results.json` is final.
    pub fn close(self) {
        if self.is_final {
            _ = fs::remove_file(self.folder.join(LOG));
            _ = fs::remove_file(self.folder.join(SNAPSHOT));
        }
    }

    /// Puts every phase into memory again, for the reports.
    pub fn take_back(&mut self, results: &mut Results, with_metrics: bool) -> io::Result<()> {
        let mut phases = Vec::with_capacity(self.dropped + results.phases.len());
        self.each_logged(|mut phase| {
            if !with_metrics {
                phase.metrics = Default::default();
            }
            phases.push(phase);
            Ok(())
        })?;
        phases.append(&mut results.phases);
        (results.phases, self.dropped) = (phases, 0);
        Ok(())
    }

    fn each_logged(&self, mut visit: impl FnMut(Phase) -> io::Result<()>) -> io::Result<()> {
        let mut missing = self.on_disk;
        if missing > 0 {
            for line in lines(&self.folder)?.take(missing) {
                visit(line?.phase)?;
                missing -= 1;
            }
        }
        match missing {
            0 => Ok(()),
            _ => Err(io::Error::other(format!(
                "`{LOG}` lacks {missing} of its phases"
            ))),
        }
    }

    /// Returns the file's size. `phases` follow those on disk.
    fn write(&self, rest: &Results, phases: &[Phase], path: &Path) -> io::Result<u64> {
        let rest = serde_json::to_string_pretty(rest)?;
        let (head, tail) = rest.split_once(PHASES).expect("results have phases");
        let mut file = BufWriter::new(File::create(path)?);
        write!(file, "{head}{PHASES}")?;
        let mut is_first = true;
        let mut item = |phase: &Phase| {
            let mut indented = Indented(&mut file);
            writeln!(
                indented,
                "{}",
                if std::mem::take(&mut is_first) {
                    ""
                } else {
                    ","
                }
            )?;
            Ok(serde_json::to_writer_pretty(indented, phase)?)
        };
        self.each_logged(|phase| item(&phase))?;
        phases.iter().try_for_each(item)?;
        writeln!(file, "{}{tail}", if is_first { "" } else { "\n  " })?;
        let mut file = file.into_inner()?;
        file.sync_data()?;
        file.stream_position()
    }

    fn cannot_write(&self, name: &str, error: io::Error) -> io::Error {
        let path = self.folder.join(name);
        io::Error::new(
            error.kind(),
            format!("cannot write `{}`: {error}", path.display()),
        )
    }
}

/// Indents what is written to the depth of an item of `phases`.
struct Indented<W>(W);

impl<W: Write> Write for Indented<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes)?;
        // The serializer ends a piece with each line break, and escapes those within strings.
        if bytes.ends_with(b"\n") {
            self.0.write_all(b"    ")?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Reduced, load};

    fn phase(name: &str) -> Phase {
        let series = Reduced {
            name: format!("{name}{PHASES}").into(),
            delta: Some(0.1),
            ..Reduced::default()
        };
        Phase {
            name: name.into(),
            metrics: [("source".into(), vec![series])].into(),
            ..Phase::default()
        }
    }

    fn pretty(results: &Results) -> String {
        serde_json::to_string_pretty(results).unwrap() + "\n"
    }

    /// Adds a phase as a run does, to the results that are saved and to a copy that stays whole.
    fn add(saver: &mut Saver, both: [&mut Results; 2], number: usize) {
        let [results, _] = both.map(|results| {
            results.phases.push(phase(&number.to_string()));
            results.record("x", number.into(), number.is_multiple_of(7));
            results
                .warnings
                .extend(number.is_multiple_of(100).then(|| format!("odd {number}")));
            results
        });
        saver.append(results).unwrap();
        if saver.can_afford_saving() {
            saver.save(results).unwrap();
        }
    }

    fn started(folder: &Path) -> (Saver, Results, Results) {
        let mut results = Results {
            scenario: PHASES.into(),
            ..Results::default()
        };
        let mut saver = Saver::new(folder);
        saver.save(&mut results).unwrap();
        (saver, results.clone(), results)
    }

    #[test]
    fn a_short_run_has_a_current_file_though_memory_holds_one_phase() {
        let folder = tempfile::tempdir().unwrap();
        let saved = || fs::read_to_string(folder.path().join(FILE)).unwrap();
        let (mut saver, mut results, mut whole) = started(folder.path());
        assert_eq!(saved(), pretty(&whole));
        for number in 0..5 {
            add(&mut saver, [&mut results, &mut whole], number);
            assert_eq!((saved(), results.phases.len()), (pretty(&whole), 1));
        }
        (results.status, whole.status) = (Status::Passed, Status::Passed);
        saver.take_back(&mut results, true).unwrap();
        saver.save(&mut results).unwrap();
        saver.close();
        assert_eq!(
            [saved(), pretty(&results)],
            [pretty(&whole), pretty(&whole)]
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_long_run_writes_in_proportion_and_opens_whole_after_a_kill() {
        let folder = tempfile::tempdir().unwrap();
        let (mut saver, mut results, mut whole) = started(folder.path());
        for number in 0..2000 {
            add(&mut saver, [&mut results, &mut whole], number);
        }
        // Saving after every phase would have written it 1,000 times over.
        assert!(saver.bytes_saved < 20 * pretty(&whole).len() as u64);
        let log = OpenOptions::new()
            .append(true)
            .open(folder.path().join(LOG));
        write!(log.unwrap(), r#"{{"phase": {{"name": "cut sh"#).unwrap();
        assert!(pretty(&load(folder.path()).unwrap()[0].1) == pretty(&whole));
    }

    #[test]
    fn a_failure_names_the_path() {
        let folder = tempfile::tempdir().unwrap();
        let error = Saver::new(&folder.path().join("gone"))
            .save(&mut Results::default())
            .unwrap_err();
        assert!(error.to_string().contains("gone/results.json"), "{error}");
    }
}
