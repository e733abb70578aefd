//! Runs the real program as a user would.

mod case;
mod cluster;
mod operator;
mod process;
mod prometheus;

pub use case::{Case, program, repository};
pub use cluster::{Cluster, cluster, unique};
pub use operator::operator_binary;
pub use process::{Outcome, Running, eventually};
pub use prometheus::prometheus;
