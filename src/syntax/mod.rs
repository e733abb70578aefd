//! Text to trees with spans: YAML, expressions and templates, and the diagnostics that point at them.

mod diagnostic;
pub mod document;
pub mod expression;
pub mod objects;
pub mod scalar;
mod source;
pub mod template;
pub mod units;
pub mod yaml;

pub use diagnostic::{Cause, Diagnostic, Diagnostics, nearest, quoted_list};
pub use source::{File, Span, Text};
