//! A private folder and a process group that end with their owner, even if it is killed.
//!
//! Two shells do the work. The *leader* heads the group and reads a pipe whose other end only we
//! hold; when that closes, it kills its own group. The *sweeper*, outside the group, reads a pipe
//! from the leader; when that closes, it removes the folder. No process id is ever stored, so none
//! can be stale.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::stat::Mode;

use super::error::{Error, at};

const LEADER: &str =
    r#"trap '' HUP INT TERM; exec 3<>"$1/stop"; read -r stay && read -r stop <&3; kill -s KILL 0"#;
const SWEEPER: &str =
    r#"trap '' HUP INT TERM; read -r end; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

/// Dropping it kills the group and removes the folder.
pub struct Guard {
    folder: PathBuf,
    leader: Child,
    sweeper: Child,
}

impl Guard {
    /// Makes a folder under `parent` that only the user can enter.
    pub fn new(parent: &Path) -> Result<Guard, Error> {
        Guard::start(parent).map_err(at(parent))
    }

    fn start(parent: &Path) -> io::Result<Guard> {
        let folder = tempfile::Builder::new()
            .prefix("perfdsl-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(std::path::absolute(parent)?)?;
        nix::unistd::mkfifo(&folder.path().join("stop"), Mode::S_IRUSR | Mode::S_IWUSR)?;
        let shell = |script: &str, stdin: Stdio, stdout: Stdio| {
            Command::new("/bin/sh")
                .args(["-c", script, "perfdsl-guard"])
                .arg(folder.path())
                .env("PATH", search_path())
                .current_dir("/")
                .process_group(0)
                .stdin(stdin)
                .stdout(stdout)
                .stderr(Stdio::null())
                .spawn()
        };
        let (from_leader, to_sweeper) = io::pipe()?;
        let sweeper = shell(SWEEPER, from_leader.into(), Stdio::null())?;
        let leader = shell(LEADER, Stdio::piped(), to_sweeper.into())?;
        Ok(Guard {
            folder: folder.keep(),
            leader,
            sweeper,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts a command in the group, where the terminal's Ctrl-C does not reach it.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command
            .process_group(self.leader.id() as i32)
            .stdin(Stdio::null())
            .spawn()
    }

    /// Lets the group and folder outlive this process, until [`stop_detached`].
    pub fn detach(mut self) -> Result<(), Error> {
        if let Some(pipe) = &mut self.leader.stdin {
            writeln!(pipe, "stay").map_err(at(&self.folder))?;
        }
        std::mem::forget(self);
        Ok(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // The leader is our child and not yet reaped, so its id still names our group.
        let group = nix::unistd::Pid::from_raw(self.leader.id() as i32);
        let _ = nix::sys::signal::killpg(group, nix::sys::signal::SIGKILL);
        let _ = self.leader.wait();
        let _ = self.sweeper.wait();
    }
}

/// The user's `PATH`, and the usual places of `rm` in case it lacks them.
fn search_path() -> std::ffi::OsString {
    let mut path = std::ffi::OsString::from("/usr/bin:/bin:");
    path.push(std::env::var_os("PATH").unwrap_or_default());
    path
}

/// Whether the detached guard of this folder still runs.
pub fn is_alive(folder: &Path) -> bool {
    open_stop(folder).is_ok()
}

/// Tells a detached guard to end. The folder goes once its processes have.
pub fn stop_detached(folder: &Path) -> io::Result<()> {
    writeln!(open_stop(folder)?, "stop")
}

/// Fails, rather than blocks, when no leader holds the other end.
fn open_stop(folder: &Path) -> io::Result<File> {
    OpenOptions::new()
        .write(true)
        .custom_flags(nix::fcntl::OFlag::O_NONBLOCK.bits())
        .open(folder.join("stop"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn guarded_sleeper() -> (Guard, Child) {
        let guard = Guard::new(&std::env::temp_dir()).unwrap();
        let child = guard.spawn(Command::new("sleep").arg("600")).unwrap();
        (guard, child)
    }

    #[test]
    fn the_owners_death_ends_the_children_and_the_folder() {
        let (mut guard, mut child) = guarded_sleeper();
        // All that a SIGKILL does for the guard is to close this pipe.
        drop(guard.leader.stdin.take());
        assert_eq!(child.wait().unwrap().signal(), Some(9));
        guard.sweeper.wait().unwrap();
        assert!(!guard.folder().exists());
    }

    #[test]
    fn children_are_out_of_reach_of_ctrl_c_and_end_with_the_guard() {
        let (guard, mut child) = guarded_sleeper();
        let folder = guard.folder().to_owned();
        let pid = nix::unistd::Pid::from_raw(child.id() as i32);
        assert_ne!(
            nix::unistd::getpgid(Some(pid)).unwrap(),
            nix::unistd::getpgrp()
        );
        assert_eq!(
            folder.metadata().unwrap().permissions().mode() & 0o777,
            0o700
        );
        drop(guard);
        assert_eq!(child.wait().unwrap().signal(), Some(9));
        assert!(!folder.exists());
    }
}
