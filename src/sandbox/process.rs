//! One child process and its log.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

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
    command: Mutex<Command>,
    /// It has been told to end, and is to start again.
    is_ending: AtomicBool,
}

impl Process {
    /// Starts the command in the guard's group, with all its output in `log`.
    pub fn spawn(
        name: &str,
        mut command: Command,
        guard: &Guard,
        log: &Path,
    ) -> Result<Process, Error> {
        let output = File::create(log).map_err(at(log))?;
        command
            .stderr(output.try_clone().map_err(at(log))?)
            .stdout(output);
        let child = start(&mut command, guard)?;
        tracing::debug!(name, pid = child.id(), "started");
        Ok(Process {
            name: name.to_owned(),
            log: log.to_owned(),
            child: Mutex::new(child),
            command: Mutex::new(command),
            is_ending: AtomicBool::new(false),
        })
    }

    pub fn id(&self) -> u32 {
        self.child().id()
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How it ended, if it has without being told to.
    pub fn status(&self) -> Option<ExitStatus> {
        let status = self.child().try_wait().ok().flatten();
        status.filter(|_| !self.is_ending())
    }

    pub fn is_ending(&self) -> bool {
        self.is_ending.load(Ordering::SeqCst)
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.child().try_wait(), Ok(Some(_)))
    }

    /// Tells it to end, until [`Process::start_again`].
    pub fn end(&self, signal: Signal) {
        self.is_ending.store(true, Ordering::SeqCst);
        let mut child = self.child();
        // Until it is reaped, its id is no other process's.
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(child.id() as i32), signal);
        }
    }

    /// Kills it if it still runs, and runs the same command, whose output continues the log.
    pub fn start_again(&self, guard: &Guard) -> Result<(), Error> {
        let mut child = self.child();
        let _ = child.kill();
        let _ = child.wait();
        let mut command = self.command.lock().unwrap_or_else(PoisonError::into_inner);
        let started = start(&mut command, guard).map(|new| *child = new);
        self.is_ending.store(false, Ordering::SeqCst);
        started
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

fn start(command: &mut Command, guard: &Guard) -> Result<Child, Error> {
    guard.spawn(command).map_err(|cause| Error::Spawn {
        program: command.get_program().into(),
        cause,
    })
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
