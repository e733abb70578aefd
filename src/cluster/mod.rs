//! Requests to the API server: retries, discovery, ownership and cleanup.

mod access;
mod apply;
mod cleanup;
mod client;
mod credentials;
mod delete;
mod discovery;
mod edit;
mod error;
mod journal;
mod kind;
mod lease;
mod manifest;
mod ownership;
mod retry;
mod session;
mod target;
#[cfg(test)]
mod tests;
mod undo;

pub use access::Need;
pub use cleanup::{Liveness, Trace, traces};
pub use client::{Client, ReplyDeadline};
pub use edit::Patch;
pub use error::{Error, with_causes, without_link};
pub use kind::{Kind, Ref};
pub use manifest::Prepared;
pub use ownership::{Ownership, RUN_LABEL};
pub use retry::Gate;
pub use session::{RunOptions, Session, Written};
pub use target::Target;
