//! Values, the terms that compute them, and their evaluation. The run uses these too.

pub mod bound;
pub mod eval;
pub mod fault;
pub mod figures;
pub mod functions;
pub mod manifest;
mod member;
pub mod operators;
pub mod random;
pub mod secrets;
pub mod size;
pub mod term;
mod unit;
pub mod urls;
pub mod value;
