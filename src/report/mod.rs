//! Renderings of results.

mod figures;
mod progress;
mod side_by_side;
mod summary;
#[cfg(test)]
mod tests;
mod text;

pub use progress::Progress;
pub use side_by_side::side_by_side;
pub use summary::summary;
pub use text::{clean, number, seconds};
