//! perfdsl runs benchmarks of Kubernetes controllers that are written as YAML.
//!
//! Its interfaces are the command line, the scenario language and the results format. The modules
//! here are private, and `docs/architecture.md` describes how they fit.

#![cfg_attr(fuzzing, allow(dead_code, unused_imports))]

mod cli;
mod cluster;
mod compare;
#[cfg(fuzzing)]
pub mod fuzzing;
mod job;
mod load;
mod metrics;
mod plan;
#[cfg(test)]
#[path = "../tests/suite/proxy/mod.rs"]
mod proxy;
mod report;
mod results;
mod rights;
mod run;
mod sandbox;
mod shipped;
mod stats;
mod syntax;
mod text;
mod tls;
mod watch;

// Without `main`, a fuzzing build compiles little but the parsers.
#[cfg(not(fuzzing))]
pub use cli::main;
