//! Merging the value of a map parameter over its default.

use std::rc::Rc;

use crate::plan::Value;
use crate::syntax::quoted_list;

/// `next` merged deeply over `current`. `shape` is the default, which says what keys there are;
/// an empty map in it takes any.
pub fn merge(
    shape: &Value,
    current: &Value,
    next: Value,
    path: &str,
    ignored: &mut Vec<String>,
) -> Result<Value, String> {
    let (Value::Map(known), Value::Map(current), Value::Map(next)) = (shape, current, &next) else {
        let fits = next.ty() == shape.ty() || *shape == Value::Null;
        return if fits {
            Ok(next)
        } else {
            Err(format!("`{path}` should be {}, not {next}", shape.ty()))
        };
    };
    let mut merged = (**current).clone();
    for (key, value) in next.iter() {
        let inner = if path.is_empty() {
            key.clone()
        } else {
            format!("{path}.{key}")
        };
        let value = match (known.get(key), merged.get(key)) {
            (Some(shape), Some(current)) => merge(shape, current, value.clone(), &inner, ignored)?,
            _ if known.is_empty() => value.clone(),
            _ if path.is_empty() => {
                ignored.push(key.clone());
                continue;
            }
            _ => {
                return Err(format!(
                    "unknown field `{inner}`; expected one of {}",
                    quoted_list(known.keys())
                ));
            }
        };
        merged.insert(key.clone(), value);
    }
    Ok(Value::Map(Rc::new(merged)))
}
