//! What can go wrong, and to which requests.

use std::time::{Duration, Instant};

/// What happens to a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Answered with this status, and not forwarded.
    Status(u16),
    /// The same, with a `Retry-After` in seconds.
    RetryAfter(u16, u32),
    /// Answered with this text, and not forwarded.
    Reply(&'static str),
    /// Forwarded at once, and answered this much later.
    Delay(Duration),
    /// Forwarded, and then the connection is closed with no reply.
    LoseReply,
    /// Not forwarded: the connection is closed.
    Cut,
    /// Neither forwarded nor answered.
    Hang,
    /// Forwarded, and the reply breaks after its head.
    Body(Break),
}

/// What happens to a reply that is under way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Break {
    /// The connection is closed.
    Cut,
    /// The same, halfway through the next piece.
    CutMidLine,
    /// The reply ends properly, but early.
    Close,
    /// Nothing more is passed on, not even the end. Another `Break` can follow.
    Stall,
    /// A watch ends with a 410 event.
    Expire,
}

/// A fault for the next request that matches.
#[derive(Clone, Debug)]
pub struct Rule {
    fault: Fault,
    method: Option<String>,
    path: String,
    watch: Option<bool>,
    times: u64,
}

impl Rule {
    pub fn new(fault: Fault) -> Rule {
        Rule {
            fault,
            method: None,
            path: String::new(),
            watch: None,
            times: 1,
        }
    }

    pub fn method(self, method: &str) -> Rule {
        Rule {
            method: Some(method.to_owned()),
            ..self
        }
    }

    /// Only where the path and query contain this.
    pub fn path(self, part: &str) -> Rule {
        Rule {
            path: part.to_owned(),
            ..self
        }
    }

    /// Only watches, or only other requests.
    pub fn watch(self, watch: bool) -> Rule {
        Rule {
            watch: Some(watch),
            ..self
        }
    }

    pub fn times(self, times: u64) -> Rule {
        Rule { times, ..self }
    }

    /// Until `Proxy::heal`.
    pub fn always(self) -> Rule {
        self.times(u64::MAX)
    }

    /// Uses the rule once, if it matches.
    pub(super) fn spend(&mut self, request: &Request) -> Option<Fault> {
        let matches = self.times > 0
            && self
                .method
                .as_ref()
                .is_none_or(|method| *method == request.method)
            && self.watch.is_none_or(|watch| watch == request.watch)
            && request.path.contains(&self.path);
        self.times -= u64::from(matches);
        matches.then_some(self.fault)
    }
}

/// An entry of the log.
#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub method: String,
    /// With the query.
    pub path: String,
    pub watch: bool,
    /// What the proxy did to it on arrival; a wrong token shows as `Status(401)`.
    pub fault: Option<Fault>,
}
