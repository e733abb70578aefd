//! Statistics, as pure functions.
