//! Cache entries, which appear whole or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sandbox::error::at;
use crate::sandbox::guard::Guard;

/// An entry in the making. Unless committed it vanishes, with any installer that still runs.
pub struct Staging {
    pub guard: Guard,
    entry: PathBuf,
    contents: Vec<PathBuf>,
    _lock: File,
}

/// Names the path in an I/O error's message.
pub fn naming(path: &Path) -> impl FnOnce(io::Error) -> String {
    let error = at(path);
    |cause| error(cause).to_string()
}

impl Staging {
    /// Begins `entry`, unless it holds `contents` already or does once another installer is done.
    pub async fn unless_cached(
        entry: &Path,
        contents: &[PathBuf],
    ) -> Result<Option<Staging>, String> {
        if lacking(entry, contents).is_none() {
            return Ok(None);
        }
        let cache = entry.parent().unwrap_or(entry);
        fs::create_dir_all(cache).map_err(naming(cache))?;
        let path = entry.with_added_extension("lock");
        let lock = lock(&path).await.map_err(naming(&path))?;
        if lacking(entry, contents).is_none() {
            return Ok(None);
        }
        Ok(Some(Staging {
            guard: Guard::new(cache).map_err(|error| error.to_string())?,
            entry: entry.to_owned(),
            contents: contents.to_owned(),
            _lock: lock,
        }))
    }

    /// The folder, not yet made, that becomes the entry.
    pub fn output(&self) -> PathBuf {
        self.guard.folder().join("output")
    }

    /// Moves the output into the cache in one step.
    pub fn commit(self) -> Result<(), String> {
        if let Some(path) = lacking(&self.output(), &self.contents) {
            return Err(format!("what was installed has no `{}`", path.display()));
        }
        if self.entry.exists() {
            fs::remove_dir_all(&self.entry).map_err(naming(&self.entry))?;
        }
        fs::rename(self.output(), &self.entry).map_err(naming(&self.entry))
    }
}

fn lacking<'a>(folder: &Path, contents: &'a [PathBuf]) -> Option<&'a PathBuf> {
    contents.iter().find(|path| !folder.join(path).exists())
}

/// Takes the lock without blocking the thread, so that the wait can be interrupted.
async fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    let mut told = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {
                if !std::mem::replace(&mut told, true) {
                    let entry = path.file_stem().unwrap_or_default();
                    _ = writeln!(
                        io::stderr(),
                        "waiting for another install of {}",
                        entry.display()
                    );
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
