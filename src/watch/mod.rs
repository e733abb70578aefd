//! The measuring instrument: watches that stamp each change as it arrives and keep little of it.
//!
//! `watcher` owns the thread, `follower` is the state machine of one watch, `transport` reads the
//! wire, and `projection` turns an object's bytes into the few facts that a scenario reads.

mod audit;
mod builtin;
#[cfg(any(test, fuzzing))]
pub mod differential;
mod event;
mod follower;
mod json;
mod ledger;
mod lookup;
mod near_misses;
mod object;
mod owner;
mod projection;
mod query;
mod readiness;
mod requests;
mod schema;
mod selector;
mod skip;
mod status;
#[cfg(test)]
mod tests;
mod transport;
mod uid;
mod watcher;

pub use crate::text::parse_quantity;
pub use builtin::{Entry as KnownKind, builtin_kinds, check_builtin_path};
pub use event::{Event, EventType};
pub use json::Raw;
pub use lookup::{project, selector_of};
pub use near_misses::near_misses;
pub use object::{Field, Object, Segment};
pub use owner::{Owner, OwnerKey};
pub use query::Query;
pub use schema::{check_paths, omitted_zeros};
pub use selector::{check_field_selector, check_label_selector, label_terms};
pub use uid::Uid;
pub use watcher::Watcher;
