//! Functions of plain values.

use std::ops::RangeInclusive;

use crate::plan::eval::Outcome;
use crate::plan::operators::{exact, order};
use crate::plan::{Fault, Number, Type, Value};
use crate::stats::{self, Statistic};
use crate::watch::parse_quantity;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Ceil,
    Floor,
    Round,
    Abs,
    Min,
    Max,
    Int,
    Len,
    Size,
    Quantity,
    Duration,
    Text,
    /// A statistic of a list.
    Over(Statistic),
}

pub const FUNCTIONS: [(&str, Function); 12] = [
    ("ceil", Function::Ceil),
    ("floor", Function::Floor),
    ("round", Function::Round),
    ("abs", Function::Abs),
    ("min", Function::Min),
    ("max", Function::Max),
    ("int", Function::Int),
    ("len", Function::Len),
    ("size", Function::Size),
    ("quantity", Function::Quantity),
    ("duration", Function::Duration),
    ("text", Function::Text),
];

impl Function {
    pub fn arity(self) -> RangeInclusive<usize> {
        match self {
            Function::Min | Function::Max => 2..=usize::MAX,
            Function::Round => 1..=2,
            _ => 1..=1,
        }
    }

    /// The result's type, or `None` if it does not take `argument`.
    pub fn result_type(self, argument: Type) -> Option<Type> {
        use Function::*;
        let scalar = argument.is_numeric() || argument == Type::Text;
        match self {
            Ceil | Floor | Round | Abs | Min | Max => argument.is_numeric().then_some(argument),
            Int | Quantity => (scalar && argument != Type::Duration).then_some(Type::Number),
            Duration => (scalar && argument != Type::Number).then_some(Type::Duration),
            Len => matches!(argument, Type::Any | Type::List | Type::Map | Type::Text)
                .then_some(Type::Number),
            Size => Some(Type::Number),
            Text => Some(Type::Text),
            Over(_) => argument.fits(Type::List).then_some(Type::Any),
        }
    }

    pub fn call(self, arguments: &[Value]) -> Outcome {
        let first = &arguments[0];
        let rising = |f: &dyn Fn(f64) -> f64| {
            first.as_number().map(|number| {
                Value::Number(Number {
                    value: f(number.value),
                    ..number
                })
            })
        };
        match (self, first) {
            (Function::Ceil, _) => rising(&f64::ceil),
            (Function::Floor, _) => rising(&f64::floor),
            (Function::Round, _) => {
                let digits = arguments.get(1).map_or(Ok(0), Value::as_count)?;
                let scale = 10f64.powi(digits.min(15) as i32);
                rising(&|value| (value * scale).round() / scale)
            }
            (Function::Abs, _) => exact(first).and_then(|_| rising(&f64::abs)),
            (Function::Min | Function::Max, _) => {
                arguments[1..].iter().try_fold(first.clone(), |best, next| {
                    let better = order(next, &best)?.is_gt() == (self == Function::Max);
                    Ok(if better { next.clone() } else { best })
                })
            }
            (Function::Int, Value::Text(text)) => {
                let number = text
                    .trim()
                    .parse::<f64>()
                    .ok()
                    .filter(|number| number.is_finite());
                number
                    .map(|n| Value::number(n.trunc()))
                    .ok_or_else(|| first.is_not("a number"))
            }
            (Function::Int, _) => rising(&f64::trunc),
            (Function::Len, Value::Null) | (Function::Size, Value::Null) => Ok(Value::number(0.0)),
            (Function::Len, Value::List(items)) => Ok(Value::number(items.len() as f64)),
            (Function::Len, Value::Map(map)) => Ok(Value::number(map.len() as f64)),
            (Function::Len, Value::Text(text)) => Ok(Value::number(text.chars().count() as f64)),
            (Function::Len, _) => Err(first.is_not("a list, a map or text")),
            (Function::Size, _) => Ok(Value::number(first.to_manifest().to_string().len() as f64)),
            (Function::Quantity, Value::Text(text)) => parse_quantity(text)
                .map(|number| Value::Quantity(number, text.clone()))
                .ok_or_else(|| first.is_not("a quantity such as `500m` or `2Gi`")),
            (Function::Quantity, _) => rising(&|value| value),
            (Function::Duration, Value::Number(number)) if number.duration => Ok(first.clone()),
            (Function::Duration, _) => first
                .as_duration()
                .map(|d| Value::duration(d.as_secs_f64())),
            (Function::Text, Value::Null) => Ok(Value::text("")),
            (Function::Text, _) => Ok(Value::text(first.to_text())),
            (Function::Over(statistic), Value::List(items)) => over(statistic, items),
            (Function::Over(statistic), Value::Null) => over(statistic, &[]),
            (Function::Over(_), _) => Err(first.is_not("a list")),
        }
    }
}

/// A statistic of values. If one of them is a lower bound, so is the result.
pub fn over(statistic: Statistic, values: &[Value]) -> Outcome {
    let nothing = || Fault::no_data("there are no values");
    match statistic {
        Statistic::Last => return values.last().cloned().ok_or_else(nothing),
        Statistic::Count if !values.is_empty() => return Ok(Value::number(values.len() as f64)),
        _ => {}
    }
    let numbers = values
        .iter()
        .map(Value::as_number)
        .collect::<Result<Vec<_>, _>>()?;
    let plain: Vec<f64> = numbers.iter().map(|number| number.value).collect();
    Ok(Value::Number(Number {
        value: stats::statistic(&plain, statistic).ok_or_else(nothing)?,
        duration: numbers.iter().any(|number| number.duration),
        above: numbers.iter().any(|number| number.above),
    }))
}
