//! Renderings of results.

pub mod comparison;
mod figures;
mod groups;
mod html;
mod junit;
mod latencies;
mod lines;
mod overall;
mod pods;
mod progress;
mod reactions;
mod search;
mod side_by_side;
mod step_summary;
mod summary;
#[cfg(test)]
mod tests;

pub use html::links::PAGE;
pub use html::{Page, SIGNATURE, comparison_html, html};
pub use junit::junit;
pub use overall::Overall;
pub use progress::Progress;
pub use side_by_side::{qualify, side_by_side};
pub use step_summary::{fitted, step_summary};
pub use summary::summary;
