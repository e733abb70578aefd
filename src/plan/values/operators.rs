//! What the binary operators accept and compute.

use std::cmp::Ordering;

use crate::plan::eval::Outcome;
use crate::plan::{Fault, Missing, Number, Term, Type, Value};
use crate::syntax::expression::Operator::{self, *};
use crate::syntax::units::parse_duration;

/// The type of the result, or why the operands do not go together.
pub fn result_type(operator: Operator, a: &Term, b: &Term) -> Result<Type, String> {
    let (left, right) = (a.ty, b.ty);
    let both_numeric = left.is_numeric() && right.is_numeric();
    let alike = left.fits(right) || (both_numeric && (is_zero(a) || is_zero(b)));
    let unknown = left == Type::Any || right == Type::Any;
    let either = |ty| left == ty || right == ty;
    let result = match operator {
        Or | And => (left.fits(Type::Bool) && right.fits(Type::Bool)).then_some(Type::Bool),
        In => {
            matches!(right, Type::Any | Type::List | Type::Map | Type::Text).then_some(Type::Bool)
        }
        Equal | Unequal => alike.then_some(Type::Bool),
        Less | AtMost | Greater | AtLeast => (alike && both_numeric).then_some(Type::Bool),
        Add if alike && either(Type::Text) => Some(Type::Text),
        Add if alike && either(Type::List) => Some(Type::List),
        _ if !both_numeric => None,
        Add | Subtract | Remainder if !alike => None,
        Add | Subtract | Remainder if either(Type::Duration) => Some(Type::Duration),
        Multiply if left == Type::Duration && right == Type::Duration => None,
        Multiply if either(Type::Duration) => Some(Type::Duration),
        Divide if right == Type::Duration => Some(Type::Number),
        Divide if !unknown => Some(left),
        _ => Some(if unknown { Type::Any } else { Type::Number }),
    };
    result.ok_or_else(|| match operator {
        Or | And => format!("`and` and `or` join conditions, not {left} and {right}"),
        In => format!("`in` needs a list, a map or text on its right, not {right}"),
        Equal | Unequal | Less | AtMost | Greater | AtLeast => {
            format!("cannot compare {left} with {right}")
        }
        _ => format!("cannot compute with {left} and {right}"),
    })
}

pub fn is_zero(term: &Term) -> bool {
    term.value() == Some(&Value::number(0.0))
}

pub fn apply(operator: Operator, a: &Value, b: &Value) -> Outcome {
    // A list or a map holds a duration as text, as in `latency <= limits[group.class]`.
    let beside = |text: &Value, other: &Value| match (text, other.ty()) {
        (Value::Text(text), Type::Duration) => parse_duration(text).map(Value::duration),
        _ => None,
    };
    let durations = (beside(a, b), beside(b, a));
    let (a, b) = (
        durations.0.as_ref().unwrap_or(a),
        durations.1.as_ref().unwrap_or(b),
    );
    Ok(match (operator, a, b) {
        (Or, ..) => Value::Bool(a.as_bool()? || b.as_bool()?),
        (And, ..) => Value::Bool(a.as_bool()? && b.as_bool()?),
        (In, ..) => Value::Bool(contains(b, a)?),
        (Equal, ..) => Value::Bool(equal(a, b)?),
        (Unequal, ..) => Value::Bool(!equal(a, b)?),
        (Less, ..) => Value::Bool(!is_at_least(a, b)?),
        (AtMost, ..) => Value::Bool(is_at_least(b, a)?),
        (Greater, ..) => Value::Bool(!is_at_least(b, a)?),
        (AtLeast, ..) => Value::Bool(is_at_least(a, b)?),
        (Add, Value::Text(a), Value::Text(b)) => Value::text(format!("{a}{b}")),
        (Add, Value::List(a), Value::List(b)) => {
            Value::List(a.iter().chain(&**b).cloned().collect())
        }
        _ => Value::Number(arithmetic(operator, a, b)?),
    })
}

/// The number, unless only a lower bound of it is known.
pub fn exact(value: &Value) -> Result<Number, Fault> {
    Some(value.as_number()?)
        .filter(|number| !number.above)
        .ok_or_else(|| only_bounded(value))
}

fn only_bounded(value: &Value) -> Fault {
    Fault::NoData(Missing::OnlyBounded(value.to_string()))
}

fn contains(within: &Value, wanted: &Value) -> Result<bool, Fault> {
    match (within, wanted) {
        (Value::Null, _) | (Value::Map(_) | Value::Text(_), Value::Null) => Ok(false),
        (Value::Map(map), key) => Ok(map.contains_key(&key.to_text())),
        (Value::Text(text), Value::Text(part)) => Ok(text.contains(&**part)),
        (Value::List(items), _) => {
            let mut answers = items.iter().map(|item| equal(wanted, item));
            // A list may mix types; it is a mistake only if no item can be compared.
            let first = answers.next().unwrap_or(Ok(false));
            answers.fold(first, |so_far, answer| match (so_far, answer) {
                (Ok(a), Ok(b)) => Ok(a || b),
                (Ok(true), Err(_)) | (Err(_), Ok(true)) => Ok(true),
                (Err(fault @ Fault::NoData(_)), _) | (_, Err(fault @ Fault::NoData(_))) => {
                    Err(fault)
                }
                (Ok(known), Err(_)) | (Err(_), Ok(known)) => Ok(known),
                (fault, _) => fault,
            })
        }
        _ => Err(within.is_not("a list or a map after `in`")),
    }
}

/// Unlike types are a mistake rather than unequal: `.metadata.labels.n != 3` must not just pass.
fn equal(a: &Value, b: &Value) -> Result<bool, Fault> {
    Ok(match (a, b) {
        (Value::Null, Value::Null) => true,
        (Value::Null, Value::Bool(flag)) | (Value::Bool(flag), Value::Null) => !flag,
        (Value::Null, Value::Text(text)) | (Value::Text(text), Value::Null) => text.is_empty(),
        (Value::Null, Value::List(list)) | (Value::List(list), Value::Null) => list.is_empty(),
        (Value::Null, Value::Map(map)) | (Value::Map(map), Value::Null) => map.is_empty(),
        _ if a.ty().is_numeric() && b.ty().is_numeric() => order(a, b)?.is_eq(),
        (Value::Quantity(number, _), Value::Text(text))
        | (Value::Text(text), Value::Quantity(number, _)) => {
            crate::watch::parse_quantity(text) == Some(*number)
        }
        _ if a.ty() == b.ty() => a == b,
        _ => return Err(Fault::Invalid(format!("cannot compare {a} with {b}"))),
    })
}

/// A lower bound of 3 is at least 3, although it may or may not be more.
fn is_at_least(a: &Value, b: &Value) -> Result<bool, Fault> {
    let (x, y) = (a.as_number()?, b.as_number()?);
    if x.value == y.value && !y.above && same_unit(x, y).is_some() {
        return Ok(true);
    }
    Ok(order(a, b)?.is_ge())
}

pub fn order(a: &Value, b: &Value) -> Result<Ordering, Fault> {
    let (x, y) = (a.as_number()?, b.as_number()?);
    same_unit(x, y).ok_or_else(|| Fault::Invalid(format!("cannot compare {a} with {b}")))?;
    let ordering = x.value.partial_cmp(&y.value);
    match ordering.ok_or_else(|| Fault::no_data("the value is not a number"))? {
        // A lower bound decides a comparison only with something strictly below it.
        Ordering::Less | Ordering::Equal if x.above => Err(only_bounded(a)),
        Ordering::Greater | Ordering::Equal if y.above => Err(only_bounded(b)),
        ordering => Ok(ordering),
    }
}

/// Whether both are durations. Zero goes with either unit.
fn same_unit(x: Number, y: Number) -> Option<bool> {
    let plain = if x.duration { y } else { x };
    (x.duration == y.duration || plain.value == 0.0).then_some(x.duration || y.duration)
}

fn arithmetic(operator: Operator, a: &Value, b: &Value) -> Result<Number, Fault> {
    let (x, y) = (a.as_number()?, b.as_number()?);
    if matches!(operator, Divide | Remainder) && y.value == 0.0 {
        return Err(Fault::no_data(format!("{a} is divided by zero")));
    }
    let (value, duration) = match operator {
        Add => (x.value + y.value, same_unit(x, y)),
        Subtract => (x.value - y.value, same_unit(x, y)),
        Remainder => (x.value % y.value, same_unit(x, y)),
        Multiply => (
            x.value * y.value,
            (!x.duration || !y.duration).then_some(x.duration || y.duration),
        ),
        _ => (x.value / y.value, Some(x.duration && !y.duration)),
    };
    let duration =
        duration.ok_or_else(|| Fault::Invalid(format!("cannot compute with {a} and {b}")))?;
    let keeps_bound = match operator {
        Add => true,
        Subtract => !y.above,
        Multiply => x.value >= 0.0 && y.value >= 0.0,
        Divide => !y.above && y.value > 0.0,
        _ => false,
    };
    if (x.above || y.above) && !keeps_bound {
        return Err(only_bounded(if x.above { a } else { b }));
    }
    // `count / never` would be a tidy 0, and hide that something never finished.
    if value.is_nan() || (y.value.is_infinite() && !matches!(operator, Add | Multiply)) {
        if x.value.is_infinite() || y.value.is_infinite() {
            return Err(only_bounded(if y.value.is_infinite() { b } else { a }));
        }
        return Err(Fault::no_data(format!("cannot compute with {a} and {b}")));
    }
    Ok(Number {
        value: without_noise(value),
        duration,
        above: x.above || y.above,
    })
}

/// Rounds to 15 digits, so that `0.1 + 0.2 == 0.3` and `ceil(1.1 * 100)` is 110, as on paper.
fn without_noise(value: f64) -> f64 {
    if value.fract() == 0.0 {
        value
    } else {
        format!("{value:.14e}").parse().unwrap_or(value)
    }
}
