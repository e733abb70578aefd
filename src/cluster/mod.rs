//! Requests to the API server: retries, discovery, ownership and cleanup.

mod access;
mod client;
mod credentials;
mod discovery;
mod error;
mod kind;
mod ownership;
mod retry;
mod target;

pub use access::Need;
pub use client::Client;
pub use error::Error;
pub use kind::{Kind, Ref};
pub use ownership::{Ownership, RUN_LABEL};
pub use retry::Gate;
pub use target::Target;
