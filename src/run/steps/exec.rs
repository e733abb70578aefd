//! `exec`

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

use crate::plan::Exec;
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::text::seconds;

/// How much of the end of a program's output is kept, and how many lines of it are shown.
const KEPT_BYTES: u64 = 1 << 20;
const SHOWN_LINES: usize = 20;

/// Ends a program, and what it started, if the step ends before it does.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(id) = self.0.id() {
            _ = killpg(Pid::from_raw(id as i32), Signal::SIGKILL);
        }
    }
}

impl Run<'_> {
    pub async fn exec(&self, exec: &Exec, title: &str) -> Result<(), Stop> {
        let private = tempfile::tempdir().map_err(Stop::broken)?;
        let mut command = self
            .command(exec, &private.path().join("kubeconfig"))
            .await?;
        let mut output = tempfile::tempfile().map_err(Stop::broken)?;
        let mut start = || {
            command
                .stdout(output.try_clone()?)
                .stderr(output.try_clone()?)
                .spawn()
        };
        let mut group =
            Group(start().map_err(|error| Stop::broken(format!("cannot start it: {error}")))?);
        let limit = self
            .duration(exec.timeout.as_ref())
            .await?
            .unwrap_or(self.context.plan.timeout);
        let exit = self
            .showing(
                title,
                String::new,
                tokio::time::timeout(limit, group.0.wait()),
            )
            .await;
        drop(group);
        let tail = self
            .keep_output(&mut output, title)
            .map_err(|error| Stop::broken(format!("cannot save its output: {error}")))?;
        match exit {
            Ok(Ok(status)) if status.success() => {}
            Ok(Ok(status)) => return Err(Stop::Failed(format!("it ended with {status}\n{tail}"))),
            Ok(Err(error)) => return Err(Stop::broken(error)),
            Err(_) => {
                return Err(Stop::Failed(format!(
                    "timed out after {}\n{tail}",
                    seconds(limit.as_secs_f64())
                )));
            }
        }
        if !tail.is_empty() {
            self.context.progress.note(&tail);
        }
        self.see_program_s_writes().await
    }

    /// What a program wrote is the run's own too, but no reply tells us of it.
    async fn see_program_s_writes(&self) -> Result<(), Stop> {
        self.watch_new_kinds().await?;
        self.observer.catch_up(&self.watched_selections()).await
    }

    async fn command(&self, exec: &Exec, kubeconfig: &Path) -> Result<Command, Stop> {
        let mut words = Vec::new();
        for argument in &exec.arguments {
            words.push(self.value(argument).await?.to_text());
        }
        let folder =
            std::path::absolute(Path::new(".").join(&exec.folder)).map_err(Stop::broken)?;
        let program = if words[0].contains('/') {
            folder.join(&words[0])
        } else {
            PathBuf::from(&words[0])
        };
        self.target.write_kubeconfig(kubeconfig)?;
        let info = self.context.options.info;
        let mut command = Command::new(program);
        command
            .args(&words[1..])
            .current_dir(folder)
            .stdin(Stdio::null())
            .process_group(0);
        command
            .env("KUBECONFIG", kubeconfig)
            .env("PERFDSL_RUN_ID", &info.id)
            .env("PERFDSL_NAMESPACE", &info.namespace);
        for (name, value) in &exec.env {
            command.env(name, self.value(value).await?.to_text());
        }
        Ok(command)
    }

    /// Adds the output to the run's log, and returns its last lines.
    fn keep_output(&self, output: &mut File, title: &str) -> io::Result<String> {
        let mut bytes = Vec::new();
        output.seek(SeekFrom::Start(
            output.metadata()?.len().saturating_sub(KEPT_BYTES),
        ))?;
        output.take(KEPT_BYTES).read_to_end(&mut bytes)?;
        let text = self
            .context
            .plan
            .secrets
            .hide(&String::from_utf8_lossy(&bytes));
        let logs = self.context.options.folder.join("logs");
        std::fs::create_dir_all(&logs)?;
        write!(
            OpenOptions::new()
                .create(true)
                .append(true)
                .open(logs.join("exec.log"))?,
            "--- {title}\n{text}"
        )?;
        let lines: Vec<_> = text.lines().map(|line| format!("  {line}")).collect();
        Ok(lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n"))
    }
}
