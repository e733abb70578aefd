//! What expressions evaluate to.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::plan::Fault;
use crate::syntax::{scalar, units};

/// A limit so far off that it never comes, and that an `Instant` can still be moved by.
const CENTURY: f64 = 100.0 * 365.0 * 86_400.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// An absent field, or `null`.
    Null,
    Bool(bool),
    Number(Number),
    /// A number in expressions, and its text in manifests.
    Quantity(f64, Rc<str>),
    Text(Rc<str>),
    List(Rc<[Value]>),
    Map(Rc<IndexMap<String, Value>>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Number {
    pub value: f64,
    /// The value is seconds.
    pub duration: bool,
    /// The truth is unknown, but no less than the value.
    pub above: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// Known only during the run.
    Any,
    Bool,
    Number,
    Duration,
    Text,
    List,
    Map,
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Value::Null => {}
            Value::Bool(flag) => flag.hash(state),
            Value::Number(n) => (n.value.to_bits(), n.duration, n.above).hash(state),
            Value::Quantity(_, text) | Value::Text(text) => text.hash(state),
            Value::List(items) => items.hash(state),
            Value::Map(map) => map.as_slice().hash(state),
        }
    }
}

impl Value {
    pub fn number(value: f64) -> Value {
        Value::Number(Number {
            value,
            ..Number::default()
        })
    }

    pub fn duration(value: f64) -> Value {
        Value::Number(Number {
            value,
            duration: true,
            above: false,
        })
    }

    pub fn text(text: impl AsRef<str>) -> Value {
        Value::Text(text.as_ref().into())
    }

    pub fn from_json(json: &Json) -> Value {
        match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => Value::number(number.as_f64().unwrap_or(f64::NAN)),
            Json::String(text) => Value::text(text),
            Json::Array(items) => Value::List(items.iter().map(Value::from_json).collect()),
            Json::Object(map) => Value::Map(Rc::new(
                map.iter()
                    .map(|(key, value)| (key.clone(), Value::from_json(value)))
                    .collect(),
            )),
        }
    }

    /// As templates see it: durations and quantities are text that Kubernetes reads.
    pub fn to_manifest(&self) -> Json {
        self.to_json(|seconds| units::format_duration(seconds).into())
    }

    /// As results store it: durations are seconds.
    pub fn to_stored(&self) -> Json {
        self.to_json(scalar::number)
    }

    fn to_json(&self, duration: fn(f64) -> Json) -> Json {
        match self {
            Value::Null => Json::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Number(number) if number.duration => duration(number.value),
            Value::Number(number) => scalar::number(number.value),
            Value::Quantity(_, text) | Value::Text(text) => (**text).into(),
            Value::List(items) => items.iter().map(|item| item.to_json(duration)).collect(),
            Value::Map(map) => Json::Object(
                map.iter()
                    .map(|(k, v)| (k.clone(), v.to_json(duration)))
                    .collect(),
            ),
        }
    }

    pub fn to_text(&self) -> String {
        crate::syntax::document::as_text(self.to_manifest())
    }

    pub fn ty(&self) -> Type {
        match self {
            Value::Null => Type::Any,
            Value::Bool(_) => Type::Bool,
            Value::Number(number) if number.duration => Type::Duration,
            Value::Number(_) | Value::Quantity(..) => Type::Number,
            Value::Text(_) => Type::Text,
            Value::List(_) => Type::List,
            Value::Map(_) => Type::Map,
        }
    }

    /// An absent number is 0, because Kubernetes omits zeros.
    pub fn as_number(&self) -> Result<Number, Fault> {
        match self {
            Value::Null => Ok(Number::default()),
            Value::Number(number) => Ok(*number),
            Value::Quantity(value, _) => Ok(Number {
                value: *value,
                ..Number::default()
            }),
            other => Err(other.is_not("a number")),
        }
    }

    pub fn as_bool(&self) -> Result<bool, Fault> {
        match self {
            Value::Null => Ok(false),
            Value::Bool(flag) => Ok(*flag),
            other => Err(other.is_not("true or false")),
        }
    }

    /// A length of time. Text such as `30s` is one too, since lists and maps hold durations so.
    pub fn as_duration(&self) -> Result<Duration, Fault> {
        let seconds = match self {
            Value::Number(n) if n.duration || n.value == 0.0 => Some(n.value),
            Value::Text(text) => units::parse_duration(text),
            _ => None,
        };
        let seconds = seconds.filter(|seconds| *seconds >= 0.0);
        let seconds =
            seconds.ok_or_else(|| self.is_not("a duration of 0 or more, such as `30s`"))?;
        Ok(Duration::from_secs_f64(seconds.min(CENTURY)))
    }

    pub fn as_count(&self) -> Result<u64, Fault> {
        match self.as_number() {
            Ok(n) if !n.duration && !n.above && n.value >= 0.0 && n.value.fract() == 0.0 => {
                Ok(n.value as u64)
            }
            _ => Err(self.is_not("a whole number of 0 or more")),
        }
    }

    pub fn as_list(&self) -> Result<&[Value], Fault> {
        match self {
            Value::List(items) => Ok(items),
            other => Err(other.is_not("a list")),
        }
    }

    pub fn is_not(&self, wanted: &str) -> Fault {
        Fault::Invalid(format!("expected {wanted}, found {self}"))
    }
}

/// For people: numbers are rounded to six significant digits.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Value::Number(number) = self else {
            let text = self.to_manifest().to_string();
            let cut = text.floor_char_boundary(200);
            return write!(
                f,
                "{}{}",
                &text[..cut],
                if cut < text.len() { "…" } else { "" }
            );
        };
        if number.above {
            f.write_str("above ")?;
        }
        let rounded: f64 = format!("{:.5e}", number.value)
            .parse()
            .unwrap_or(number.value);
        match number.duration {
            true if number.value == f64::INFINITY => f.write_str("never"),
            true => f.write_str(&units::format_duration(rounded)),
            false if number.value.fract() == 0.0 => write!(f, "{}", number.value),
            false => write!(f, "{rounded}"),
        }
    }
}

impl Type {
    pub fn is_numeric(self) -> bool {
        matches!(self, Type::Any | Type::Number | Type::Duration)
    }

    pub fn fits(self, wanted: Type) -> bool {
        self == wanted || self == Type::Any || wanted == Type::Any
    }

    /// A stand-in for a value that only the run will know.
    pub fn sample(self) -> Value {
        match self {
            Type::Any | Type::Number => Value::number(1.0),
            Type::Bool => Value::Bool(true),
            Type::Duration => Value::duration(1.0),
            Type::Text => Value::text("x"),
            Type::List => Value::List(Rc::new([])),
            Type::Map => Value::Map(Rc::default()),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Type::Any => "a value",
            Type::Bool => "true or false",
            Type::Number => "a number",
            Type::Duration => "a duration",
            Type::Text => "text",
            Type::List => "a list",
            Type::Map => "a map",
        })
    }
}
