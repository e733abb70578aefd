//! Writing `results.json`, again and again while a run goes on.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;

use super::{DRAFT, FILE, Phase, Reduced, Results};

/// No string holds a raw line break, and no other key is indented so little.
const PHASES: &str = "\n  \"phases\": [";

/// Saves a run's results.
///
/// One scrape can reduce to hundreds of kilobytes. So the phases before the last are serialized
/// once, to a nameless file, and their `metrics` leave memory until [`Saver::take_back`].
pub struct Saver {
    folder: PathBuf,
    shelf: Option<Shelf>,
}

/// Phases as they appear in `results.json`, each followed by a comma.
struct Shelf {
    file: File,
    phases: usize,
    bytes: u64,
}

impl Saver {
    pub fn new(folder: &Path) -> Saver {
        Saver {
            folder: folder.to_owned(),
            shelf: None,
        }
    }

    /// Replaces `results.json` in one step, so a reader never sees half of it.
    /// Of the phases saved so far, only the last may change afterwards.
    pub fn save(&mut self, results: &mut Results) -> io::Result<()> {
        let path = self.folder.join(FILE);
        let draft = self.folder.join(DRAFT);
        let mut phases = std::mem::take(&mut results.phases);
        let running = results.status == super::Status::Running;
        let shelved = if running {
            self.shelve(&mut phases)
        } else {
            Ok(())
        };
        let saved = shelved
            .and_then(|()| self.write(results, &phases, &draft))
            .and_then(|()| fs::rename(&draft, &path));
        results.phases = phases;
        saved.map_err(|error| {
            // On a full disk, cleanup may need the space.
            let _ = fs::remove_file(&draft);
            io::Error::new(
                error.kind(),
                format!("cannot write `{}`: {error}", path.display()),
            )
        })
    }

    /// Gives every phase its `metrics` again.
    pub fn take_back(&mut self, results: &mut Results) -> io::Result<()> {
        #[derive(Deserialize)]
        struct Shelved {
            #[serde(default)]
            metrics: IndexMap<String, Vec<Reduced>>,
        }
        let Some(shelf) = &self.shelf else {
            return Ok(());
        };
        let list = b"[".chain(shelf.read()?).chain(&b"{}]"[..]);
        let shelved: Vec<Shelved> = serde_json::from_reader(BufReader::new(list))?;
        for (phase, shelved) in results.phases[..shelf.phases].iter_mut().zip(shelved) {
            phase.metrics = shelved.metrics;
        }
        self.shelf = None;
        Ok(())
    }

    fn shelve(&mut self, phases: &mut [Phase]) -> io::Result<()> {
        let Some((_, finished @ [_, ..])) = phases.split_last_mut() else {
            return Ok(());
        };
        let shelf = match &mut self.shelf {
            Some(shelf) => shelf,
            none => none.insert(Shelf {
                file: tempfile::tempfile_in(&self.folder)?,
                phases: 0,
                bytes: 0,
            }),
        };
        for phase in &mut finished[shelf.phases..] {
            let mut file = BufWriter::new(&shelf.file);
            file.seek(SeekFrom::Start(shelf.bytes))?;
            write_nested(&mut file, phase, ",")?;
            shelf.bytes = file.stream_position()?;
            shelf.phases += 1;
            phase.metrics = IndexMap::new();
        }
        Ok(())
    }

    fn write(&self, rest: &Results, phases: &[Phase], path: &Path) -> io::Result<()> {
        let rest = serde_json::to_string_pretty(rest)?;
        let (head, tail) = rest.split_once(PHASES).expect("results have phases");
        let mut file = BufWriter::new(File::create(path)?);
        write!(file, "{head}{PHASES}")?;
        if let Some(shelf) = &self.shelf {
            io::copy(&mut shelf.read()?, &mut file)?;
        }
        let shelved = self.shelf.as_ref().map_or(0, |shelf| shelf.phases);
        for (index, phase) in phases.iter().enumerate().skip(shelved) {
            let end = if index + 1 < phases.len() {
                ","
            } else {
                "\n  "
            };
            write_nested(&mut file, phase, end)?;
        }
        writeln!(file, "{tail}")?;
        file.into_inner()?.sync_data()
    }
}

impl Shelf {
    /// Leaves out what a failed write may have added.
    fn read(&self) -> io::Result<impl Read> {
        (&self.file).rewind()?;
        Ok((&self.file).take(self.bytes))
    }
}

/// Writes a phase as an item of `phases`. Its text may be hundreds of megabytes, so it is streamed.
fn write_nested(file: &mut impl Write, phase: &Phase, end: &str) -> io::Result<()> {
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

    let mut indented = Indented(&mut *file);
    writeln!(indented)?;
    serde_json::to_writer_pretty(indented, phase)?;
    file.write_all(end.as_bytes())?;
    file.flush()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Status;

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

    #[test]
    fn the_file_is_always_whole_though_memory_holds_one_phases_metrics() {
        let folder = tempfile::tempdir().unwrap();
        let mut saver = Saver::new(folder.path());
        let pretty = |results: &Results| serde_json::to_string_pretty(results).unwrap() + "\n";
        let saved = || fs::read_to_string(folder.path().join("results.json")).unwrap();
        let mut results = Results {
            scenario: PHASES.into(),
            ..Results::default()
        };
        let mut whole = results.clone();
        for added in [&[][..], &["a"], &[], &["b", "c"], &[], &["d"]] {
            results.phases.extend(added.iter().map(|name| phase(name)));
            whole.phases.extend(added.iter().map(|name| phase(name)));
            saver.save(&mut results).unwrap();
            assert_eq!(saved(), pretty(&whole));
            let mut earlier = results.phases.iter().rev().skip(1);
            assert!(earlier.all(|phase| phase.metrics.is_empty()));
        }
        (results.status, whole.status) = (Status::Passed, Status::Passed);
        saver.take_back(&mut results).unwrap();
        saver.save(&mut results).unwrap();
        assert_eq!(
            [saved(), pretty(&results)],
            [pretty(&whole), pretty(&whole)]
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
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
