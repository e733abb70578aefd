//! Gives each of several API servers its own identity Lease.
//!
//! The Lease's name is a hash of the hostname, and no flag changes that. So each replica runs in a
//! UTS namespace, with a hostname of its own.

use std::path::Path;
use std::process::Command;

/// A command that runs `program` with that hostname. No other process sees the change.
pub fn with_hostname(hostname: &str, program: &Path) -> Command {
    let mut command = Command::new("unshare");
    command
        .args(["--user", "--map-root-user", "--uts", "/bin/sh", "-c"])
        .args([r#"hostname "$0" && exec "$@""#, hostname])
        .arg(program);
    command
}

/// Whether this machine lets [`with_hostname`] run `program`. If not, it warns of what follows.
pub fn can_set_hostname(program: &Path) -> bool {
    let mut trial = with_hostname("trial", Path::new("test"));
    let cause = match trial.arg("-x").arg(program).output() {
        Ok(output) if output.status.success() => return true,
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(cause) => cause.to_string(),
    };
    tracing::warn!(
        "the API servers will share one identity Lease, since `unshare` cannot give each a hostname: {cause}"
    );
    false
}
