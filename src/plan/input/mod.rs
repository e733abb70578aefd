//! What a scenario and its command line say, read once for all of its variants.

pub mod cache;
pub mod fields;
pub mod files;
pub mod merge;
pub mod params;
pub mod rendered;
pub mod scenario;
pub mod variants;
