//! Runs the real program as a user would.

mod case;
mod cluster;
mod process;

pub use case::{Case, program, repository};
pub use cluster::{Cluster, cluster, unique};
pub use process::{Outcome, Running, eventually};
