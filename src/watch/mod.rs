//! Watches: stamped events that carry only the fields a scenario reads.
