//! Why a sandbox could not be described, installed or run.

use std::io;
use std::path::{Path, PathBuf};

/// A sandbox's failure.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("add-on `{name}`: {cause}")]
    Definition { name: String, cause: String },
    #[error("cannot use `{}`: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot install `{name}`: {cause}")]
    Install { name: String, cause: String },
    #[error("cannot start `{}`: {cause}", program.display())]
    Spawn { program: PathBuf, cause: io::Error },
    #[error("cannot make the sandbox's certificates: {0}")]
    Certificates(#[from] rcgen::Error),
    #[error("cannot set up the sandbox: {0}")]
    Setup(String),
    #[error("cannot stop the sandbox: {0}")]
    Stop(String),
    #[error("the sandbox's `{name}` {fate}; its log `{}` ends:\n{tail}", log.display())]
    Process {
        name: String,
        fate: String,
        log: PathBuf,
        tail: String,
    },
}

/// Names the path in an I/O error.
pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    |cause| Error::File { path, cause }
}
