//! What can go wrong in reaching a source.

use std::time::Duration;

use crate::cluster;

/// A failed scrape or request. No variant holds a token, or a URL's password or query.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot scrape `{name}`: {cause}")]
    Scrape { name: String, cause: Box<Error> },
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    /// Something that may yet appear, such as a running pod.
    #[error("{0}")]
    Absent(String),
    #[error("{0}")]
    Target(String),
    #[error("will not delete pod `{pod}`: {why}")]
    Irreplaceable { pod: String, why: String },
    #[error("no reply from {place}: {cause}")]
    NoReply { place: String, cause: String },
    #[error("{place} answered with status {status}{detail}")]
    Status {
        place: String,
        status: u16,
        detail: String,
    },
    #[error("{place} did not finish its reply within the limit of {limit:?}")]
    Deadline { place: String, limit: Duration },
    #[error(
        "{cause}: the API server may be unable to dial pod ports, and a port-forward failed too: {forward}"
    )]
    NoRoute {
        cause: Box<Error>,
        forward: Box<Error>,
    },
    #[error("these credentials may not use `pods/portforward` in namespace `{0}`")]
    ForwardDenied(String),
    #[error("the reply of {place} is larger than the limit of {mebibytes} MiB")]
    TooLarge { place: String, mebibytes: usize },
    #[error("line {line} of the reply {problem}")]
    Exposition { line: usize, problem: String },
    #[error("Prometheus says: {0}")]
    Query(String),
    #[error("it has no window that opened with phase `{0}`")]
    NotOpened(String),
}

impl Error {
    /// Whether this is how a source looks that is not up, or not up yet.
    pub(super) fn is_absence(&self) -> bool {
        match self {
            Self::Absent(_) | Self::NoReply { .. } => true,
            Self::Status { status, .. } => matches!(status, 502..=504),
            _ => false,
        }
    }

    /// Whether the same request may succeed in a moment.
    pub(super) fn may_pass(&self) -> bool {
        match self {
            Self::Status { status, .. } => matches!(status, 401 | 408 | 429 | 500..),
            Self::Cluster(cluster::Error::NoReply { .. }) | Self::Deadline { .. } => true,
            _ => self.is_absence(),
        }
    }

    pub(super) fn no_reply(place: &str, error: &dyn std::error::Error) -> Self {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        let cause = cluster::without_link(root.unwrap_or(error).to_string());
        if cause.contains("certificate") {
            return Self::Target(format!("cannot trust {place}: {cause}"));
        }
        Self::NoReply {
            place: place.into(),
            cause,
        }
    }
}
