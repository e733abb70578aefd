//! `random`, `choice` and `random_text`.
//!
//! There is no shared stream. Each call has a seed of its own, derived from the run's seed and the
//! call's place, so the order in which steps, rounds and shards run changes no value.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use minijinja::value::{Rest, Serde};
use minijinja::{ErrorKind, State};

use crate::plan::eval::{At, Outcome};
use crate::plan::operators::exact;
use crate::plan::{Fault, Number, Value};
use crate::syntax::template::Context;

/// More than the API server takes in one request.
const MAX_CHARACTERS: u64 = 4 << 20;
/// Past this, not every whole number can be held.
const MAX_WHOLE: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
const MICROSECONDS: f64 = 1e6;
/// What the template engine charges for text.
const CHARACTERS_PER_FUEL: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Draw {
    /// With `fractions`, whole bounds do not make the value whole.
    Between {
        fractions: bool,
    },
    Choice,
    Text,
}

pub const DRAWS: [(&str, Draw); 3] = [
    ("random", Draw::Between { fractions: false }),
    ("choice", Draw::Choice),
    ("random_text", Draw::Text),
];

/// The seed of one call.
#[derive(Clone, Debug)]
pub struct Seed {
    pub of_place: u64,
    pub varies: Varies,
}

/// What gives one call several values within its step.
#[derive(Clone, Debug)]
pub enum Varies {
    Never,
    ByIndex,
    /// By the object's namespace and name, less what differs from run to run.
    ByObject {
        run_id: Rc<str>,
        run_namespace: Rc<str>,
    },
}

/// SplitMix64's step. The standard library's hasher may differ between two builds of perfdsl.
pub fn derive(seed: u64, part: u64) -> u64 {
    let scramble = |z: u64| {
        let z = z.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    };
    scramble(scramble(seed) ^ part)
}

impl Seed {
    pub fn at(&self, at: At) -> u64 {
        match (&self.varies, at.object) {
            (Varies::ByIndex, _) => derive(self.of_place, at.index),
            (
                Varies::ByObject {
                    run_id,
                    run_namespace,
                },
                Some(object),
            ) => {
                let namespace = object.namespace.as_deref();
                let namespace = namespace
                    .filter(|name| *name != &**run_namespace)
                    .unwrap_or_default();
                let name = format!("{namespace}/{}", object.name).replace(&**run_id, "");
                name.bytes().map(u64::from).fold(self.of_place, derive)
            }
            _ => self.of_place,
        }
    }
}

impl Draw {
    pub fn named(name: &str) -> Option<Draw> {
        let found = DRAWS.iter().find(|(known, _)| *known == name);
        found.map(|(_, draw)| *draw)
    }

    pub fn arity(self) -> usize {
        match self {
            Draw::Between { .. } => 2,
            Draw::Choice | Draw::Text => 1,
        }
    }

    pub fn call(self, seed: u64, arguments: &[Value]) -> Outcome {
        let rng = &mut Rng::with_seed(seed);
        match (self, arguments) {
            (Draw::Between { fractions }, [low, high]) => between(rng, low, high, fractions),
            (Draw::Choice, [list]) => match list.as_list()? {
                [] => Err(list.is_not("a list with at least one item")),
                items => Ok(items[rng.u64(..items.len() as u64) as usize].clone()),
            },
            (Draw::Text, [length]) => match length.as_count()? {
                length @ ..=MAX_CHARACTERS => Ok(Value::text(
                    (0..length).map(|_| rng.digit(36)).collect::<String>(),
                )),
                _ => Err(Fault::OverLimit(format!(
                    "{length} is over the limit of {MAX_CHARACTERS} characters"
                ))),
            },
            (Draw::Between { .. }, _) => Err(Fault::Invalid("it takes 2 arguments".into())),
            _ => Err(Fault::Invalid("it takes 1 argument".into())),
        }
    }

    /// As a function of one rendering of a template, in which each call gives a new value.
    pub fn for_template(self, name: &str, seed: u64) -> Context {
        let (name, calls) = (name.to_owned(), AtomicU64::new(0));
        Context::from_function(move |state: &State, given: Rest<Context>| {
            let invalid = |why: String| {
                minijinja::Error::new(ErrorKind::InvalidOperation, format!("`{name}`: {why}"))
            };
            let mut arguments = Vec::new();
            for argument in given.iter() {
                let json = serde_json::to_value(argument).map_err(|e| invalid(e.to_string()))?;
                arguments.push(Value::from_json(&json));
            }
            let draw = match self {
                Draw::Between { .. } => Draw::Between {
                    fractions: given.iter().any(|n| n.is_number() && !n.is_integer()),
                },
                other => other,
            };
            let seed = derive(seed, calls.fetch_add(1, Ordering::Relaxed));
            let value =
                (draw.call(seed, &arguments)).map_err(|fault| invalid(fault.to_string()))?;
            if let Value::Text(text) = &value {
                state.consume_fuel(text.len() as u64 / CHARACTERS_PER_FUEL)?;
            }
            Ok::<_, minijinja::Error>(Context::from(Serde(value.to_manifest())))
        })
    }
}

/// Templates, lists and maps hold durations as text.
fn bound(value: &Value) -> Result<Number, Fault> {
    let wrong = |_| value.is_not("a number or a duration");
    match value {
        Value::Text(_) => exact(&Value::duration(
            value.as_duration().map_err(wrong)?.as_secs_f64(),
        )),
        Value::Number(_) | Value::Quantity(..) => exact(value),
        _ => Err(value.is_not("a number or a duration")),
    }
}

fn between(rng: &mut Rng, from: &Value, to: &Value, fractions: bool) -> Outcome {
    let (low, high) = (bound(from)?, bound(to)?);
    let is_duration = low.duration || high.duration;
    let is_unlike = |end: Number| end.duration != is_duration && end.value != 0.0;
    if is_unlike(low) || is_unlike(high) {
        return Err(Fault::Invalid(format!(
            "expected two numbers or two durations, found {from} and {to}"
        )));
    }
    let (low, high) = (low.value, high.value);
    if low > high {
        return Err(Fault::Invalid(format!(
            "the lower bound comes first, and {from} is above {to}"
        )));
    }
    let is_whole = |end: f64| end.fract() == 0.0 && end.abs() <= MAX_WHOLE;
    if !is_duration && !fractions && is_whole(low) && is_whole(high) {
        return Ok(Value::number(rng.i64(low as i64..=high as i64) as f64));
    }
    let share = rng.f64();
    let value = low * (1.0 - share) + high * share;
    Ok(match is_duration {
        true => Value::duration(((value * MICROSECONDS).round() / MICROSECONDS).clamp(low, high)),
        false => Value::number(value.clamp(low, high)),
    })
}
