//! What can go wrong between perfdsl and a cluster.

use std::{io, path::PathBuf};

use serde_json::Value as Json;

use super::Ref;

/// A failure to reach, read or change a cluster. No variant holds a token or a Secret's value.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    #[error("cannot get credentials: {0}")]
    Credentials(String),
    #[error("cannot reach the cluster at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("{request} got no reply: {cause}")]
    NoReply { request: String, cause: String },
    #[error("{request} failed with status {status}: {message}")]
    Api {
        request: String,
        status: u16,
        /// The server's one word for it, such as `AlreadyExists`.
        reason: String,
        message: String,
    },
    #[error("{last} (gave up after {attempts} attempts)")]
    GaveUp { attempts: u32, last: Box<Error> },
    #[error("{request} got a reply that cannot be read: {cause}")]
    BadReply { request: String, cause: String },
    #[error("the cluster has no kind `{name}`{}", hint(.suggestion))]
    UnknownKind {
        name: String,
        suggestion: Option<String>,
    },
    #[error("these credentials may not {}", .0.join(", "))]
    Denied(Vec<String>),
    #[error("{0}")]
    Manifest(String),
    #[error("refusing to {verb} {object}: {why}")]
    Refused {
        verb: &'static str,
        object: String,
        why: &'static str,
    },
    #[error(
        "refusing to change {object}: run `{run}` has changed the same field and is still going \
         on, so the original value could not be put back"
    )]
    ChangedByAnotherRun { object: String, run: String },
    #[error("refusing to delete {object}: {why}; `foreign: true` allows that")]
    DefinitionInUse { object: String, why: String },
    #[error("{object}: {what}")]
    Ignored { object: String, what: String },
    #[error("{object} {problem}")]
    Object { object: String, problem: String },
    #[error("cannot {verb} `{}`: {cause}", .path.display())]
    File {
        verb: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
}

impl Error {
    /// The HTTP status, if the server answered.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Api { status, .. } => Some(*status),
            Self::GaveUp { last, .. } => last.status(),
            _ => None,
        }
    }

    /// The cluster does not serve the kind, at least not yet.
    pub fn is_unknown_kind(&self) -> bool {
        matches!(self, Self::UnknownKind { .. })
    }

    /// The server cannot be used at all, so that going on to other objects is pointless.
    pub(super) fn is_outage(&self) -> bool {
        matches!(self, Self::GaveUp { .. } | Self::Credentials(_))
            && self.status().is_none_or(|status| status == 401)
    }

    pub(super) fn refused(verb: &'static str, object: &Ref, why: &'static str) -> Self {
        Self::Refused {
            verb,
            object: object.to_string(),
            why,
        }
    }

    pub(super) fn object(object: &Ref, problem: impl Into<String>) -> Self {
        Self::Object {
            object: object.to_string(),
            problem: problem.into(),
        }
    }

    pub(super) fn has_reason(&self, wanted: &str) -> bool {
        matches!(self, Self::Api { reason, .. } if reason == wanted)
    }

    /// The error for a reply whose status is not a success.
    pub fn from_reply(verb: &str, path: &str, status: u16, body: &[u8]) -> Self {
        let reply: Json = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        let message = reply["message"].as_str().unwrap_or(text.trim());
        let about_secret = path.split(['/', '?']).any(|part| part == "secrets");
        let message = match status {
            401 => "the cluster does not accept these credentials".to_owned(),
            403 if message.contains(" cannot ") => shorten(message),
            404 | 409 | 429 => shorten(message),
            _ if about_secret => without_values(&reply, message),
            _ => shorten(message),
        };
        Self::Api {
            request: describe(verb, path),
            status,
            reason: reply["reason"].as_str().unwrap_or_default().to_owned(),
            message,
        }
    }
}

fn hint(suggestion: &Option<String>) -> String {
    let ask = |name| format!("; did you mean `{name}`?");
    suggestion.as_ref().map(ask).unwrap_or_default()
}

/// A request's verb and resource, for messages.
pub(super) fn describe(verb: &str, path: &str) -> String {
    format!("{verb} `{}`", path.split('?').next().unwrap_or(path))
}

/// An error and its causes on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    without_link(text)
}

/// rustls describes a cut connection with a link to its manual.
pub fn without_link(cause: String) -> String {
    match cause.split_once("peer closed connection without sending TLS close_notify") {
        Some((context, _)) => format!("{context}the connection was cut"),
        None => cause,
    }
}

/// A refused patch is quoted back as the whole patched object, with the cause at the end.
fn shorten(message: &str) -> String {
    const LIMIT: usize = 1200;
    if let Some(start) = message.find("strict decoding error") {
        return message[start..].chars().take(LIMIT).collect();
    }
    if message.len() <= LIMIT {
        return message.to_owned();
    }
    let head = message.floor_char_boundary(LIMIT / 2);
    let tail = message.ceil_char_boundary(message.len() - LIMIT / 2);
    format!("{} ... {}", &message[..head], &message[tail..])
}

/// The server and its webhooks quote what they refuse, so only field names are passed on.
fn without_values(reply: &Json, message: &str) -> String {
    if message.contains("strict decoding error") {
        return shorten(message);
    }
    if message.contains("illegal base64") {
        return "a value under `data` is not base64".to_owned();
    }
    let causes = reply["details"]["causes"].as_array().into_iter().flatten();
    let fields: Vec<_> = causes.filter_map(|c| c["field"].as_str()).collect();
    let place = if fields.is_empty() {
        String::new()
    } else {
        format!(" at `{}`", fields.join("`, `"))
    };
    let reason = reply["reason"].as_str().unwrap_or("refused");
    format!("{reason}{place} (the server's words are withheld, as they may quote the Secret)")
}
