//! How large a value an expression may build.

use crate::plan::eval::Outcome;
use crate::plan::{Fault, Value};

/// More than the API server takes in one request.
const MAX_MIB: usize = 4;
const MAX_DEPTH: usize = 100;
/// What a place in a list or a map counts as.
const BYTES_PER_ITEM: usize = 8;

pub fn too_large() -> Fault {
    Fault::OverLimit(format!(
        "this value is over the limit of {MAX_MIB} MiB or {MAX_DEPTH} levels of nesting"
    ))
}

/// Lists share their items, so one that is too large to write out is cheap to build.
pub fn within_limit(value: Value) -> Outcome {
    let mut bytes_left = MAX_MIB << 20;
    match spend(&value, 0, &mut bytes_left) {
        Some(()) => Ok(value),
        None => Err(too_large()),
    }
}

fn spend(value: &Value, depth: usize, bytes_left: &mut usize) -> Option<()> {
    *bytes_left = bytes_left.checked_sub(BYTES_PER_ITEM)?;
    match value {
        _ if depth > MAX_DEPTH => None,
        Value::Text(text) => bytes_left
            .checked_sub(text.len())
            .map(|left| *bytes_left = left),
        Value::List(items) => items
            .iter()
            .try_for_each(|item| spend(item, depth + 1, bytes_left)),
        Value::Map(map) => map
            .values()
            .try_for_each(|item| spend(item, depth + 1, bytes_left)),
        _ => Some(()),
    }
}
