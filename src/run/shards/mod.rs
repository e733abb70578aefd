//! One run's load, made by several processes.
//!
//! Shard 0 is the only interpreter, observer and clock. For a step that writes many objects it
//! sends the others an order, and each takes every Nth slot of the one schedule. An object carries
//! the time at which its create was due, so shard 0 times it as if it had sent it.

mod coordinator;
mod due;
mod follower;
mod link;
mod load;
mod order;
mod share;
mod steps;

pub use coordinator::Coordinator;
pub use due::Dues;
pub use follower::follow;
pub use link::{Link, Role};
pub use order::{Readings, probes};
