//! Requests to the API server: retries, discovery, ownership and cleanup.

mod access;
mod apply;
mod cleanup;
mod client;
mod credentials;
mod definitions;
mod delete;
mod discovery;
mod edit;
mod error;
mod exchange;
mod ignored;
mod journal;
mod kind;
mod kubeconfig;
mod lease;
mod load_writes;
mod manifest;
mod oidc;
mod other_runs;
mod ownership;
mod patch;
mod plain;
mod proxy;
mod retry;
mod route;
pub mod secret_data;
mod session;
mod shared;
mod target;
#[cfg(test)]
mod tests;
mod transient;
mod undo;

pub use access::Need;
pub use cleanup::{
    Cleaned, LIMIT as CLEANUP_LIMIT, Liveness, Trace, is_custom, is_pod, is_workload, traces,
};
pub use client::{Client, ReplyDeadline, USER_AGENT, lock};
pub use discovery::items;
pub use error::{Error, with_causes, without_link};
pub use exchange::Exchange;
pub use journal::FILE_NAME as JOURNAL;
pub use kind::{Kind, Ref, is_built_in};
pub use lease::needs as lease_needs;
pub use load_writes::LoadWrites;
pub use manifest::{Prepared, share_names};
pub use ownership::{Ownership, RUN_LABEL};
pub use patch::{Patch, PatchOptions};
pub use proxy::from_environment as proxy_for;
pub use retry::{Gate, METADATA_LIST};
pub use route::{Route, Socket, basic_auth};
pub use session::{RunOptions, STRAGGLERS, Session, Written};
pub use shared::{DUE_ANNOTATION, read_due};
pub use target::RestConfig;
