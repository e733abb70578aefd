//! Runs a program, and reads its CPU time and peak memory from the kernel.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, killpg};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use tempfile::TempDir;
use tokio::process::Command;

use crate::Result;

pub const ROLE: &str = "as-meter";
const PATIENCE: Duration = Duration::from_secs(600);
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    /// Seconds, user and system, of all threads.
    pub cpu: f64,
    pub peak_mib: f64,
}

/// Stands between the benchmark and one program, since the kernel keeps a single peak for all of a
/// process's children.
pub fn meter(command: &[String]) -> Result {
    let (program, args) = command.split_first().ok_or("no program to measure")?;
    let mut child = std::process::Command::new(program).args(args).spawn()?;
    fs::write("pid", child.id().to_string())?;
    let status = child.wait()?;
    let used = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let usage = Usage {
        cpu: (used.user_time() + used.system_time()).num_microseconds() as f64 / 1e6,
        peak_mib: used.max_rss() as f64 / 1024.0,
    };
    fs::write("usage", serde_json::to_vec(&usage)?)?;
    match status.success() {
        true => Ok(()),
        false => Err(format!("`{program}` ended with {status}").into()),
    }
}

/// A temporary folder in which one program runs.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Result<Folder> {
        Ok(Folder(TempDir::new()?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, text)?;
        Ok(path)
    }

    /// `kubeconfig` is the only cluster that the program can find.
    pub async fn run(
        &self,
        program: &Path,
        args: &[impl AsRef<OsStr>],
        kubeconfig: &Path,
    ) -> Result<Usage> {
        let log = File::create(self.path().join("log"))?;
        let mut child = Command::new(std::env::current_exe()?)
            .arg(ROLE)
            .arg(program)
            .args(args)
            .current_dir(self.path())
            .env_clear()
            .env("HOME", self.path())
            .env("KUBECONFIG", kubeconfig)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()?;
        let mut group = Group(child.id().map(|id| Pid::from_raw(id as i32)));
        let status = tokio::time::timeout(PATIENCE, child.wait()).await??;
        group.0 = None;
        if !status.success() {
            let log = fs::read_to_string(self.path().join("log"))?;
            let lines: Vec<_> = log.lines().collect();
            return Err(lines[lines.len().saturating_sub(30)..].join("\n").into());
        }
        Ok(serde_json::from_slice(&fs::read(
            self.path().join("usage"),
        )?)?)
    }
}

/// What the program that is running in `folder` has used so far.
pub fn usage_so_far(folder: &Path) -> Result<Usage> {
    let pid = fs::read_to_string(folder.join("pid"))?;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").ok_or("unreadable process state")?;
    let times = fields.split(' ').skip(11).take(2);
    let ticks: f64 = times.flat_map(str::parse::<f64>).sum();
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let peak = peak.ok_or("the kernel reports no peak memory")?;
    Ok(Usage {
        cpu: ticks / TICKS_PER_SECOND,
        peak_mib: peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0,
    })
}

/// Kills a program that has been given up on.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            killpg(leader, Signal::SIGKILL).ok();
        }
    }
}
