//! How much a template may hold, do and write.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};

/// The engine also charges for the text that it makes, so this bounds memory too.
pub const MAX_FUEL: u64 = 2_000_000;
// The engine recurses along a chain of operators or of `elif`, so a long one would overflow the stack.
const MAX_TAG_BYTES: usize = 4096;
const MAX_ELIFS: usize = 500;
pub const MAX_CALL_DEPTH: usize = 100;
pub const MAX_OUTPUT_MIB: usize = 32;
const MAX_VALUE_DEPTH: usize = 100;
/// The engine's own rates: an operation is worth this many bytes of text, and a value half that.
const BYTES_PER_FUEL: u64 = 64;
/// As `pprint` and `debug` indent.
const USUAL_INDENT: u64 = 4;

/// The filters that [`super::guards`] writes into a template.
pub const BUILT: &str = "_built";
pub const STORED: &str = "_stored";
/// Set once a list or a map has held a namespace. Until then, none need be searched for one.
const NAMESPACE_IS_HELD: &str = "namespace is held";

/// The first tag that is past a limit, and that limit. Raw blocks and comments may be of any length.
pub fn overlong_chain(text: &str) -> Option<(usize, String)> {
    let (mut from, mut elifs) = (0, 0);
    loop {
        let start = from + text[from..].find('{')?;
        let rest = &text[start + 1..];
        let is = |word| {
            rest.starts_with('%') && rest.trim_start_matches(['%', '-', ' ']).starts_with(word)
        };
        let (closer, limit) = match rest.as_bytes() {
            _ if is("raw") => ("endraw", usize::MAX),
            [b'{', b'#', ..] => ("#}}", usize::MAX),
            [b'{', ..] => ("}}", MAX_TAG_BYTES),
            [b'%', ..] => ("%}", MAX_TAG_BYTES),
            _ => ("", 0),
        };
        let length = rest.find(closer)?;
        elifs += usize::from(is("elif"));
        if length > limit {
            return Some((start, format!("{limit} bytes in one tag")));
        } else if elifs > MAX_ELIFS {
            return Some((start, format!("{MAX_ELIFS} `elif` tags")));
        }
        from = start + 1 + length;
    }
}

/// A value that holds another many times over is small until it is written out.
pub struct Capped(pub Vec<u8>);

impl std::io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_MIB << 20 {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn too_large() -> Error {
    over_the_limit(format!(
        "the output is over the limit of {MAX_OUTPUT_MIB} MiB"
    ))
}

/// Marks our own errors on their way through the engine.
#[derive(Debug, thiserror::Error)]
#[error("over a limit")]
struct OverLimit;

fn over_the_limit(detail: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail).with_source(OverLimit)
}

pub fn is_over_the_limit(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|source| source.is::<OverLimit>())
}

pub fn add_checks(environment: &mut Environment) {
    environment.add_filter(BUILT, built);
    environment.add_filter(STORED, stored);
    environment.add_filter("tojson", to_json);
}

/// Charges for a new list or map as if it were written out.
fn built(state: &mut State, value: Value) -> Result<Value, Error> {
    let Some(object) = value.as_object() else {
        return Ok(value);
    };
    if charge(state, &value, USUAL_INDENT)? {
        state.set_temp(NAMESPACE_IS_HELD, true.into());
    }
    // A view of a view of a view would nest without showing it.
    Ok(match (value.kind(), object.try_iter_pairs()) {
        _ if is_namespace(&value) => value,
        (ValueKind::Iterable, _) => value.try_iter()?.collect(),
        (ValueKind::Map, Some(pairs)) => Value::from_pairs(pairs),
        _ => value,
    })
}

/// Only a namespace can change, so only one that is put in a namespace can come to hold itself.
fn stored(state: &State, value: Value) -> Result<Value, Error> {
    let may_hold_one = state.get_temp(NAMESPACE_IS_HELD).is_some();
    if is_namespace(&value) || may_hold_one && charge(state, &value, 0)? {
        return Err(over_the_limit(format!(
            "a namespace stored in a namespace can nest without end, over the limit of {MAX_VALUE_DEPTH} levels"
        )));
    }
    Ok(value)
}

/// The engine's `tojson` charges only after it has written every space.
fn to_json(
    state: &State,
    value: &Value,
    indent: Option<Value>,
    named: Kwargs,
) -> Result<Value, Error> {
    let width = indent.clone().or(named.peek("indent")?);
    charge(
        state,
        value,
        width.and_then(|width| width.as_usize()).unwrap_or(0) as u64,
    )?;
    minijinja::filters::tojson(value, indent, named)
}

/// Uses fuel for all that is in the value, and tells whether a namespace is among it.
fn charge(state: &State, value: &Value, indent: u64) -> Result<bool, Error> {
    let mut open: Vec<Box<dyn Iterator<Item = Value>>> =
        vec![Box::new([value.clone()].into_iter())];
    let (mut bytes, mut holds_namespace) = (0, false);
    while let Some(parts) = open.last_mut() {
        let Some(part) = parts.next() else {
            open.pop();
            continue;
        };
        let depth = open.len() - 1;
        let text = part.as_str().map_or(0, str::len) as u64;
        bytes = indent
            .saturating_mul(depth as u64)
            .saturating_add(bytes + text + BYTES_PER_FUEL / 2);
        state.consume_fuel(bytes / BYTES_PER_FUEL)?;
        bytes %= BYTES_PER_FUEL;
        let Some(object) = part.as_object() else {
            continue;
        };
        if depth > MAX_VALUE_DEPTH {
            return Err(over_the_limit(format!(
                "a value is over the limit of {MAX_VALUE_DEPTH} levels of nesting"
            )));
        }
        holds_namespace |= depth > 0 && is_namespace(&part);
        let is_map = part.kind() == ValueKind::Map;
        match object.try_iter_pairs().filter(|_| is_map) {
            Some(pairs) => open.push(Box::new(pairs.flat_map(<[Value; 2]>::from))),
            None => open.extend(object.try_iter().map(|items| items as _)),
        }
    }
    Ok(holds_namespace)
}

/// The engine keeps the type itself private.
fn is_namespace(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|object| object.type_name().ends_with("::Namespace"))
}
