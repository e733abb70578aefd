//! Prometheus metrics: parsing, sources, windows and sampling.
