//! Planning the keys of a scenario other than its steps.

pub mod declarations;
pub mod exports;
pub mod gates;
pub mod sandbox;
pub mod servers;
pub mod sources;
