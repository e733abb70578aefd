//! Renderings of results.

pub mod comparison;
mod costs;
mod figures;
pub mod flat;
mod groups;
pub mod history;
mod html;
mod junit;
mod latencies;
mod lines;
mod overall;
mod pods;
mod progress;
mod reactions;
pub mod scaling;
mod search;
mod side_by_side;
mod step_summary;
mod summary;
#[cfg(test)]
mod tests;

pub use html::links::PAGE;
pub use html::{Page, SIGNATURE, comparison_html, history_html, html};
pub use junit::junit;
pub use overall::Overall;
pub use progress::Progress;
pub use side_by_side::{qualify, side_by_side};
pub use step_summary::{fitted, step_summary, verbatim};
pub use summary::summary;
