//! Trees to a checked plan: parameters resolved, fragments written out, and every name, type and
//! unit checked. Nothing here opens a socket.

mod bound;
mod cache;
mod compile;
mod context;
mod declarations;
mod effects;
pub mod eval;
mod expand;
mod exports;
mod fault;
mod fields;
mod files;
pub mod functions;
mod gates;
mod inquiry;
pub mod manifest;
mod merge;
mod model;
pub mod operators;
mod params;
mod planner;
pub mod print;
mod sandbox;
mod scenario;
#[cfg(test)]
mod schema_tests;
mod scope;
mod secrets;
mod servers;
mod settings;
mod shape;
mod size;
mod sources;
mod steps;
mod term;
#[cfg(test)]
mod tests;
mod urls;
mod value;
mod variants;

pub use bound::Bound;
pub use effects::Effect;
pub use expand::{Body, Expansion, Item, Member, Origin, Round};
pub use fault::{Fault, Missing};
pub use files::{Files, Tree};
pub use inquiry::Inquiry;
pub use model::*;
pub use params::Inputs;
pub use planner::{RunInfo, plan};
pub use scenario::{Scenario, is_part};
pub use secrets::{HIDDEN, LAST_APPLIED, Secrets};
pub use shape::Shape;
pub use steps::{Length, MAX_COUNT};
pub use term::{
    Flag, Metric, Op, Probe, Query, Series, Set, Term, Timeline, Timer, TimerKey, Utilization,
};
pub use urls::without_credentials;
pub use value::{Number, Type, Value};
pub use variants::Variant;
