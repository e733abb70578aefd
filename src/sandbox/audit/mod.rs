//! Counts every client's requests from the API servers' audit logs.

mod files;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::Error;
use super::credentials::{ADMIN, MONITORING, user_of};
use super::definition::{API_SERVER, Definition};
use super::launch::Launch;
use crate::results::Written;
use files::LogFiles;
use tally::Tally;

pub use tally::{Counts, VERBS};

/// What perfdsl is called among the processes and clients.
pub const PERFDSL: &str = "perfdsl";

const READ_EVERY: Duration = Duration::from_millis(100);
/// How long a scrape waits for writes that the API server has received and not answered.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const ANSWER_POLL: Duration = Duration::from_millis(2);

/// The logs of all API servers. A thread reads them as they grow, until this is dropped.
pub struct AuditLog(Mutex<Reader>);

struct Reader {
    files: Vec<LogFiles>,
    tally: Tally,
    /// Why some requests were not counted. No count can be trusted from then on.
    failure: Option<String>,
}

/// Gives the API server the audit policy and flags. Flags of the user's that would move or thin
/// out the log are refused, since requests would go uncounted.
pub(super) fn configure(api_server: &mut Definition, users_flags: &[String]) -> Result<(), Error> {
    for flag in users_flags {
        let name = flag.split('=').next().unwrap_or(flag).replace('_', "-");
        let changes_log = name.starts_with("--audit-log-") || name == "--audit-policy-file";
        if changes_log && name != "--audit-log-maxsize" {
            return Err(Error::Usage(format!(
                "`{API_SERVER}` cannot have the flag `{name}` in a run that counts requests from \
                 its audit log; remove the flag, or do without the source `audit` and `--audit`"
            )));
        }
    }
    let audit = Definition::core("audit");
    api_server.args.extend(audit.args);
    api_server.files.extend(audit.files);
    Ok(())
}

/// The client that each user stands for. Add-ons that share a ServiceAccount are one, `a+b`.
fn clients(launches: &[Launch]) -> HashMap<String, String> {
    let mut clients = HashMap::from(
        [
            (ADMIN, PERFDSL),
            (MONITORING, PERFDSL),
            ("system:apiserver", API_SERVER),
        ]
        .map(|(user, client)| (user.to_owned(), client.to_owned())),
    );
    for launch in launches.iter().filter(|launch| launch.name != API_SERVER) {
        let user = match &launch.operator {
            Some(operator) => format!(
                "system:serviceaccount:{}:{}",
                operator.namespace, operator.service_account
            ),
            None => user_of(&launch.name),
        };
        clients
            .entry(user)
            .and_modify(|client| *client += &format!("+{}", launch.name))
            .or_insert_with(|| launch.name.clone());
    }
    clients
}

impl AuditLog {
    pub(super) fn of(launches: &[Launch]) -> Arc<AuditLog> {
        let api_servers = launches.iter().filter(|launch| launch.name == API_SERVER);
        let folders = api_servers.map(|launch| launch.dir.clone()).collect();
        let log = Arc::new(AuditLog::new(folders, clients(launches)));
        let followed = Arc::downgrade(&log);
        std::thread::spawn(move || {
            while followed.upgrade().map(|log| drop(log.read())).is_some() {
                sleep(READ_EVERY);
            }
        });
        log
    }

    fn new(folders: Vec<PathBuf>, clients: HashMap<String, String>) -> AuditLog {
        AuditLog(Mutex::new(Reader {
            files: folders.into_iter().map(LogFiles::new).collect(),
            tally: Tally::new(clients),
            failure: None,
        }))
    }

    /// Counts all that has been logged so far.
    fn read(&self) -> MutexGuard<'_, Reader> {
        let mut reader = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Reader {
            files,
            tally,
            failure,
        } = &mut *reader;
        for files in files {
            let read = files.read_new_lines(|line| {
                if let Err(why) = tally.add(line) {
                    failure.get_or_insert(why);
                }
            });
            if let Err(error) = read {
                failure.get_or_insert(format!("cannot read the audit log: {error}"));
            }
        }
        reader
    }

    /// Waits until the writes that are now in progress have been answered. A watch may have shown
    /// their effect already, so a count without them would lack the very writes that ended a wait.
    pub async fn settle(self: &Arc<Self>) {
        let log = self.clone();
        _ = tokio::task::spawn_blocking(move || log.await_answers(LONGEST_WAIT)).await;
    }

    fn await_answers(&self, limit: Duration) {
        let (start, mut awaited) = (Instant::now(), self.read().tally.awaited());
        while !awaited.is_empty() && start.elapsed() < limit {
            sleep(ANSWER_POLL);
            let reader = self.read();
            awaited.retain(|id| reader.tally.is_in_progress(id));
        }
        if !awaited.is_empty() {
            self.read().tally.stop_awaiting(&awaited);
        }
    }

    /// The requests since the API servers first started.
    pub fn counts(&self) -> Result<Counts, String> {
        let reader = self.read();
        let failure = reader.failure.clone();
        failure.map_or_else(|| Ok(reader.tally.counts.clone()), Err)
    }

    /// The sandbox's own clients, and any other that has sent a request.
    pub fn clients(&self) -> Vec<String> {
        let reader = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reader.tally.clients()
    }

    /// Each client's writes by object since the last call. Empty if there were too many objects.
    pub fn take_written(&self) -> Vec<(String, Written)> {
        self.read().tally.take_written()
    }

    /// Notes that the API servers have exited, so what they had received gets no answer.
    pub(super) fn note_exit(&self) {
        self.read().tally.abandon_unanswered();
    }
}
