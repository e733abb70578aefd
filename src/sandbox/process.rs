//! One child process and its log.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::error::{Error, at};
use super::guard::Guard;

const TAIL_BYTES: u64 = 16 * 1024;
const TAIL_LINES: usize = 15;
const LINE_WIDTH: usize = 400;

/// Dropping it kills and reaps the child.
pub struct Process {
    pub name: String,
    log: PathBuf,
    child: Mutex<Child>,
}

impl Process {
    /// Starts the command in the guard's group, with all its output in `log`.
    pub fn spawn(
        name: &str,
        command: &mut Command,
        guard: &Guard,
        log: &Path,
    ) -> Result<Process, Error> {
        let output = File::create(log).map_err(at(log))?;
        command
            .stderr(output.try_clone().map_err(at(log))?)
            .stdout(output);
        let child = guard.spawn(command).map_err(|cause| Error::Spawn {
            program: command.get_program().into(),
            cause,
        })?;
        tracing::debug!(name, pid = child.id(), "started");
        Ok(Process {
            name: name.to_owned(),
            log: log.to_owned(),
            child: Mutex::new(child),
        })
    }

    pub fn id(&self) -> u32 {
        self.child
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .id()
    }

    /// How it ended, if it has.
    pub fn status(&self) -> Option<ExitStatus> {
        let mut child = self.child.lock().unwrap_or_else(PoisonError::into_inner);
        child.try_wait().ok().flatten()
    }

    /// Waits for its end. Asking in turns ties the process to no runtime.
    pub async fn exited(&self) -> ExitStatus {
        loop {
            if let Some(status) = self.status() {
                return status;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// An error that says what became of it, with the end of its log.
    pub fn failure(&self, fate: String) -> Error {
        Error::Process {
            name: self.name.clone(),
            fate,
            log: self.log.clone(),
            tail: self.tail(),
        }
    }

    /// The last lines of its log, indented.
    pub fn tail(&self) -> String {
        let end = read_end(&self.log).unwrap_or_else(|error| error.to_string());
        let lines: Vec<&str> = end.lines().filter(|line| !line.trim().is_empty()).collect();
        if lines.is_empty() {
            return "  (nothing)".into();
        }
        let shown = lines[lines.len().saturating_sub(TAIL_LINES)..].iter();
        let shown =
            shown.map(|line| format!("  {}", console::truncate_str(line, LINE_WIDTH, "...")));
        shown.collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut().unwrap_or_else(PoisonError::into_inner);
        let _ = child.kill();
        let _ = child.wait();
    }
}

fn read_end(log: &Path) -> io::Result<String> {
    let mut file = File::open(log)?;
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(TAIL_BYTES),
    ))?;
    let mut bytes = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
