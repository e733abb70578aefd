//! Trees to a checked plan: parameters resolved, fragments written out, and every name, type and
//! unit checked. Nothing here opens a socket.

mod compile;
mod input;
mod model;
mod planner;
pub mod print;
#[cfg(test)]
mod schema_tests;
mod sections;
mod shape;
mod steps;
#[cfg(test)]
mod tests;
mod values;

pub use input::files::{Files, Tree};
pub use input::params::Inputs;
pub use input::scenario::{Scenario, is_part};
pub use input::variants::Variant;
pub use model::*;
pub use planner::effects::Effect;
pub use planner::expand::{Body, Expansion, Item, Member, Origin, Round};
pub use planner::inquiry::Inquiry;
pub use planner::{RunInfo, plan};
pub use shape::Shape;
pub use steps::load::{self, Counted};
pub use steps::{Length, MAX_COUNT};
pub use steps::{Restart, Restarted};
pub use values::bound::Bound;
pub use values::eval;
pub use values::fault::{Fault, Missing};
pub use values::figures::{GroupBy, Grouping, Measure, OverTime, Slots, Timer, TimerKey};
pub use values::functions;
pub use values::manifest;
pub use values::operators;
pub use values::secrets::{HIDDEN, LAST_APPLIED, Secrets};
pub use values::term::{Flag, Metric, Op, Probe, Query, Series, Set, Term, Timeline, Utilization};
pub use values::urls::without_credentials;
pub use values::value::{Number, Type, Value};
