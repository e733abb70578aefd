//! A running program, and what it leaves.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value as Json;

use super::Case;

/// Only a guard against hangs: it leaves room for a first install of the sandbox.
const PATIENCE: Duration = Duration::from_secs(1800);

/// Polls until `ready` holds, and panics after two minutes.
#[track_caller]
pub fn eventually(what: &str, ready: impl FnMut() -> bool) {
    assert!(
        poll(Duration::from_secs(120), ready),
        "gave up waiting: {what}"
    );
}

fn poll(patience: Duration, mut ready: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !ready() {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(50)),
        );
    }
    true
}

/// Killed when it is dropped.
pub struct Running {
    child: Child,
    // Files, since a pipe would stay open in any process that the program leaves behind.
    stdout: File,
    stderr: File,
    case: Case,
}

impl Running {
    pub fn start(command: &mut Command, case: Case) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        Running {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
            case,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().try_into().unwrap()), signal).unwrap();
    }

    /// Stdout so far, then stderr so far.
    pub fn output(&self) -> String {
        read(&self.stdout) + &read(&self.stderr)
    }

    /// Blocks until either stream holds `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(text, |running| running.output().contains(text));
    }

    /// Blocks until the working directory holds this file, which an `exec` step can make.
    #[track_caller]
    pub fn wait_for_file(&mut self, name: &str) {
        self.wait_until(name, |running| running.case.path(name).exists());
    }

    /// Blocks until `ready` holds, and panics if the program ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut ready: impl FnMut(&Running) -> bool) {
        let mut found = false;
        poll(PATIENCE, || {
            let ended = self.has_ended();
            found = ready(self);
            found || ended
        });
        assert!(found, "never saw `{what}`:\n{}", self.output());
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        assert!(
            poll(PATIENCE, || self.has_ended()),
            "it hangs:\n{}",
            self.output()
        );
        let status = self.child.wait().unwrap();
        let outcome = Outcome {
            code: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
            case: self.case.clone(),
        };
        outcome.lacks("panicked at");
        outcome
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Its assertions show the whole output when they fail, and can be chained.
pub struct Outcome {
    /// The exit status, or minus the signal that killed it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub case: Case,
}

impl Outcome {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    /// Either stream holds `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.holds(text), "expected `{text}`; {self}");
        self
    }

    /// Neither stream holds `text`.
    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!self.holds(text), "did not expect `{text}`; {self}");
        self
    }

    /// Each folder under `--out` with a `results.json`, in the order that the runs started.
    pub fn folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        search(&self.case.out(), &mut folders);
        folders.sort_by_cached_key(|folder| results_in(folder)["started"].to_string());
        folders
    }

    /// The `results.json` of each of [`Outcome::folders`].
    pub fn results(&self) -> Vec<Json> {
        self.folders()
            .iter()
            .map(|folder| results_in(folder))
            .collect()
    }

    /// The only `results.json`.
    #[track_caller]
    pub fn result(&self) -> Json {
        let mut results = self.results();
        assert_eq!(results.len(), 1, "expected one result; {self}");
        results.remove(0)
    }

    /// The phase of that name in the only `results.json`.
    #[track_caller]
    pub fn phase(&self, name: &str) -> Json {
        let result = self.result();
        let mut phases = result["phases"].as_array().unwrap().iter();
        let phase = phases.find(|phase| phase["name"] == name);
        phase
            .unwrap_or_else(|| panic!("no phase `{name}`; {self}"))
            .clone()
    }

    fn holds(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Outcome {
            code,
            stdout,
            stderr,
            ..
        } = self;
        write!(
            out,
            "exit status {code}\n-- stdout\n{stdout}-- stderr\n{stderr}"
        )
    }
}

fn read(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len().try_into().unwrap()];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn results_in(folder: &Path) -> Json {
    serde_json::from_slice(&fs::read(folder.join("results.json")).unwrap()).unwrap()
}

fn search(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().unwrap().is_dir() {
            search(&entry.path(), found);
        } else if entry.file_name() == "results.json" {
            found.push(folder.to_owned());
        }
    }
}
