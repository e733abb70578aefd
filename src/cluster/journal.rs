//! What cleanup needs to know, written down before each request that makes it necessary.
//!
//! The file holds one JSON value a line. A run keeps it locked, so that a lock which can be taken
//! means that the run's process is gone.

use std::{
    fs::{File, OpenOptions, TryLockError},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tokio::sync::mpsc::UnboundedSender;

use super::{Error, Kind, Ref};

pub const FILE_NAME: &str = "journal.jsonl";
const FORMAT: u32 = 1;

/// The first line.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Header {
    pub format: u32,
    pub run: String,
    pub scenario: String,
    pub server: String,
    pub namespace: String,
    /// Host, device and inode, which tell the file that the run locked from a copy.
    pub origin: String,
}

/// Every later line.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry {
    Creating(Scope),
    Changing(Box<FieldDiff>),
    /// The reply to the last `Changing` of this object came.
    Settled {
        uid: String,
        applied: bool,
    },
    Restored {
        uid: String,
    },
}

/// Where the run's label may be found.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Scope {
    pub kind: Kind,
    pub place: Place,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Place {
    Cluster,
    Namespace(String),
    /// Any of the namespaces that the run's steps created, however many those are.
    OwnNamespaces,
}

/// A change to another's object: only the fields that differ.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FieldDiff {
    pub target: Ref,
    /// The fields are those of the `scale` subresource.
    pub scale: bool,
    /// Any other subresource that the change went through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    pub before: Json,
    pub after: Json,
}

impl FieldDiff {
    pub fn subresource(&self) -> Option<&str> {
        self.subresource
            .as_deref()
            .or(self.scale.then_some("scale"))
    }
}

/// What the entries add up to.
#[derive(Default)]
pub(super) struct Ledger {
    pub scopes: IndexSet<Scope>,
    /// By UID, oldest first.
    pub changes: IndexMap<String, Vec<FieldDiff>>,
}

impl Ledger {
    fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Creating(scope) => drop(self.scopes.insert(scope)),
            Entry::Changing(change) => {
                let uid = change.target.uid.clone().unwrap_or_default();
                self.changes.entry(uid).or_default().push(*change);
            }
            Entry::Settled { uid, applied } => {
                let changes = self.changes.entry(uid).or_default();
                let Some(last) = changes.pop().filter(|_| applied) else {
                    return;
                };
                // Joined, so that only our latest value counts as ours.
                match changes.last_mut() {
                    Some(earlier)
                        if earlier.subresource() == last.subresource()
                            && earlier.after == last.before =>
                    {
                        earlier.after = last.after;
                    }
                    _ => changes.push(last),
                }
            }
            Entry::Restored { uid } => drop(self.changes.shift_remove(&uid)),
        }
    }
}

/// A journal file and its contents.
pub(super) struct Journal {
    pub path: PathBuf,
    pub header: Header,
    pub ledger: Ledger,
    /// Gets a copy of each entry.
    pub listener: Option<UnboundedSender<Json>>,
    file: Option<File>,
    exists: bool,
    /// The file may end in the middle of a line.
    torn: bool,
}

impl Journal {
    /// A journal whose file appears with its first entry.
    pub fn new(path: &Path, header: Header) -> Self {
        Self {
            path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
            header: Header {
                format: FORMAT,
                ..header
            },
            ledger: Ledger::default(),
            listener: None,
            file: None,
            exists: false,
            torn: false,
        }
    }

    /// Reads the first line of an earlier run's journal.
    pub fn peek(path: &Path) -> Result<Self, Error> {
        let first = lines(path).and_then(|mut lines| lines.next().transpose());
        let header = first.and_then(|line| Ok(serde_json::from_slice(&line.unwrap_or_default())?));
        Ok(Self {
            header: header.map_err(|cause| failure("read the journal", path, cause))?,
            exists: true,
            torn: true,
            ..Self::new(path, Header::default())
        })
    }

    /// Reads the entries. One that is cut short was never acted on, and is skipped.
    pub fn load(&mut self) -> Result<(), Error> {
        let failed = |cause| failure("read the journal", &self.path, cause);
        if self.header.format != FORMAT {
            let format = self.header.format;
            let cause = format!("it has format {format}, and this perfdsl reads format {FORMAT}");
            return Err(failed(io::Error::other(cause)));
        }
        for line in lines(&self.path).map_err(failed)?.skip(1) {
            if let Ok(entry) = serde_json::from_slice(&line.map_err(failed)?) {
                self.ledger.add(entry);
            }
        }
        Ok(())
    }

    /// Records what is about to be done. If that fails, it must not be done.
    pub fn intend(&mut self, entry: Entry) -> Result<(), Error> {
        let written = self.append(&entry);
        written.map_err(|cause| failure("write the journal", &self.path, cause))?;
        self.ledger.add(entry);
        Ok(())
    }

    /// Records what has happened. Cleanup copes without these, so a full disk does not stop it.
    pub fn note(&mut self, entry: Entry) {
        if let Err(cause) = self.append(&entry) {
            tracing::debug!("cannot write the journal: {cause}");
        }
        self.ledger.add(entry);
    }

    fn append(&mut self, entry: &Entry) -> io::Result<()> {
        if let Some(listener) = &self.listener {
            _ = listener.send(serde_json::to_value(entry)?);
        }
        let mut text = if self.torn { vec![b'\n'] } else { Vec::new() };
        let file = match &mut self.file {
            Some(file) => file,
            None if self.exists => self
                .file
                .insert(File::options().append(true).open(&self.path)?),
            None => {
                let file = self.create()?;
                self.file.insert(file)
            }
        };
        serde_json::to_writer(&mut text, entry)?;
        text.push(b'\n');
        let written = file.write_all(&text);
        self.torn = written.is_err();
        written
    }

    fn create(&mut self) -> io::Result<File> {
        let mut options = OpenOptions::new();
        let mut file = options
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(&self.path)?;
        self.exists = true;
        // Where the file system has no locks, the run's Lease alone shows that it lives.
        if file.lock().is_ok() {
            self.header.origin = origin(&file)?;
        }
        file.write_all((serde_json::to_string(&self.header)? + "\n").as_bytes())?;
        Ok(file)
    }

    /// Whether the run that wrote this file still lives, if the file can tell.
    pub fn is_held(&self) -> Option<bool> {
        let file = File::open(&self.path).ok()?;
        match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => Some(true),
            Ok(()) if origin(&file).ok()? == self.header.origin => Some(false),
            _ => None,
        }
    }

    /// Gives up the lock.
    pub fn close(&mut self) {
        if let Some(file) = self.file.take() {
            // A child that is just being started shares the descriptor, and so would keep the lock.
            let _ = file.unlock();
        }
    }

    /// Deletes the file, which may hold old values of another's Secret, once it has no more use.
    pub fn remove(&mut self) {
        self.close();
        if std::mem::take(&mut self.exists)
            && let Err(cause) = std::fs::remove_file(&self.path)
        {
            tracing::warn!("{}", failure("remove the journal", &self.path, cause));
        }
    }
}

fn lines(path: &Path) -> io::Result<io::Split<BufReader<File>>> {
    Ok(BufReader::new(File::open(path)?).split(b'\n'))
}

fn origin(file: &File) -> io::Result<String> {
    let metadata = file.metadata()?;
    Ok(format!(
        "{}:{}:{}",
        host_name(),
        metadata.dev(),
        metadata.ino()
    ))
}

pub(super) fn host_name() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

fn failure(verb: &'static str, path: &Path, cause: io::Error) -> Error {
    Error::File {
        verb,
        path: path.to_owned(),
        cause,
    }
}
