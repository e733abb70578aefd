//! Evaluating terms.

use std::rc::Rc;

use crate::plan::functions::Function;
use crate::plan::values::size::within_limit;
use crate::plan::{Fault, Flag, Missing, Number, Op, Probe, Term, Type, Value, operators};
use crate::syntax::expression::Operator;
use crate::syntax::nearest;
use crate::watch::Object;

pub type Outcome = Result<Value, Fault>;

/// Answers the probes of a term.
pub trait Probes {
    fn read(&self, term: &Term, probe: &Probe, at: At) -> Outcome;
}

/// Everything that a term is evaluated against.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub probes: &'a dyn Probes,
    pub object: Option<&'a Object>,
    /// The object has just gone, and is as it was last seen.
    pub is_gone: bool,
    pub index: u64,
    /// Set while a figure is computed, in which an absent field is no data rather than 0. It says
    /// for each of the object's fields whether its absence does mean 0.
    pub omitted_zeros: Option<&'a [bool]>,
}

/// For terms that read nothing of the run.
pub struct NoRun;

impl Probes for NoRun {
    fn read(&self, term: &Term, _: &Probe, _: At) -> Outcome {
        Err(Fault::Invalid(format!("`{}` is not known here", term.text)))
    }
}

/// Answers with stand-ins, so that templates can be rendered before the run.
pub struct Rehearsal;

impl Probes for Rehearsal {
    fn read(&self, term: &Term, _: &Probe, _: At) -> Outcome {
        Ok(term.ty.sample())
    }
}

impl<'a> At<'a> {
    pub fn new(probes: &'a dyn Probes) -> Self {
        At {
            probes,
            object: None,
            is_gone: false,
            index: 1,
            omitted_zeros: None,
        }
    }

    pub fn on(self, object: &'a Object) -> Self {
        At {
            object: Some(object),
            ..self
        }
    }

    pub fn test(self, term: &Term) -> Result<bool, Fault> {
        self.lenient().eval(term)?.as_bool()
    }

    /// An absent field has no data, unless its absence means 0.
    pub fn for_figure(self) -> Self {
        At {
            omitted_zeros: Some(&[]),
            ..self
        }
    }

    fn lenient(self) -> Self {
        At {
            omitted_zeros: None,
            ..self
        }
    }

    pub fn eval(self, term: &Term) -> Outcome {
        let Some(zeros) = self.omitted_zeros else {
            return self.compute(term);
        };
        let takes_absence =
            term.ty == Type::Bool || matches!(&*term.op, Op::Call(Function::Text, _));
        let value = if takes_absence { self.lenient() } else { self }.compute(term)?;
        match &*term.op {
            Op::Field(slot) if value == Value::Null && zeros.get(*slot) == Some(&true) => Ok(value),
            Op::Field(_) | Op::Const(_) | Op::Index(..) if value == Value::Null => {
                Err(Fault::no_data(format!("`{}` is absent", term.text)))
            }
            _ => Ok(value),
        }
    }

    fn compute(self, term: &Term) -> Outcome {
        let all = |terms: &[Term]| {
            terms
                .iter()
                .map(|t| self.eval(t))
                .collect::<Result<Vec<_>, _>>()
        };
        let object = || {
            self.object
                .ok_or_else(|| Fault::Invalid("there is no object here".into()))
        };
        Ok(match &*term.op {
            Op::Const(value) => value.clone(),
            Op::List(items) => within_limit(Value::List(all(items)?.into()))?,
            Op::Map(entries) => {
                let entry = |(key, term): &(String, Term)| Ok((key.clone(), self.eval(term)?));
                Value::Map(Rc::new(
                    entries.iter().map(entry).collect::<Result<_, _>>()?,
                ))
            }
            Op::Variable => term.ty.sample(),
            Op::Not(operand) => Value::Bool(!self.test(operand)?),
            Op::Negate(operand) => {
                let number = operators::exact(&self.eval(operand)?)?;
                Value::Number(Number {
                    value: 0.0 - number.value,
                    ..number
                })
            }
            Op::Binary(Operator::And, a, b) => self.either(false, a, b)?,
            Op::Binary(Operator::Or, a, b) => self.either(true, a, b)?,
            Op::Binary(operator, a, b) => {
                within_limit(operators::apply(*operator, &self.eval(a)?, &self.eval(b)?)?)?
            }
            Op::IsNull(operand) => Value::Bool(self.eval(operand)? == Value::Null),
            Op::Index(within, key) => index(&self.eval(within)?, &self.eval(key)?)?,
            Op::Call(function, arguments) => function.call(&all(arguments)?)?,
            Op::Draw(draw, seed, arguments) => draw.call(seed.at(self), &all(arguments)?)?,
            Op::Default(first, fallback) => match self.eval(first) {
                Ok(Value::Null) => self.eval(fallback)?,
                Err(fault) if fault.is_absence() => self.eval(fallback)?,
                other => other?,
            },
            Op::If(condition, yes, no) => {
                self.eval(if self.test(condition)? { yes } else { no })?
            }
            Op::Render(bound) => Value::from_json(&bound.render(self).map_err(Fault::unrendered)?),
            Op::Position => Value::number(self.index as f64),
            Op::Flag(flag) => Value::Bool(match flag {
                Flag::Ready => object()?.ready,
                Flag::Scheduled => object()?.scheduled,
                Flag::Deleting => object()?.deleting || self.is_gone,
                Flag::Current => object()?.current,
                Flag::Exists => !self.is_gone,
                Flag::Gone => self.is_gone,
            }),
            Op::Field(slot) => Value::from_json(&object()?.fields[*slot]),
            Op::Probe(probe) => self.probes.read(term, probe, self)?,
        })
    }

    /// `and` and `or`. A side that decides the answer makes up for no data on the other.
    fn either(self, decisive: bool, a: &Term, b: &Term) -> Outcome {
        Ok(Value::Bool(match self.test(a) {
            Ok(first) if first == decisive => decisive,
            Ok(_) => self.test(b)?,
            Err(Fault::NoData(_)) if self.test(b) == Ok(decisive) => decisive,
            Err(fault) => return Err(fault),
        }))
    }
}

fn index(within: &Value, key: &Value) -> Outcome {
    match within {
        Value::Null => Ok(Value::Null),
        Value::Map(map) => {
            let key = key.to_text();
            map.get(&key).cloned().ok_or_else(|| {
                let keys: Vec<_> = map.keys().collect();
                match nearest(&key, &keys).map(str::to_owned) {
                    Some(near) => Fault::NoData(Missing::MisspeltKey { key, near }),
                    None => Fault::no_data(format!("there is no key `{key}`")),
                }
            })
        }
        Value::List(items) => {
            let position = key.as_number()?.value;
            let from_start = if position < 0.0 {
                position + items.len() as f64
            } else {
                position
            };
            let item = items
                .get(from_start as usize)
                .filter(|_| from_start >= 0.0 && position.fract() == 0.0);
            item.cloned().ok_or_else(|| {
                Fault::no_data(format!("a list of {} has no item {position}", items.len()))
            })
        }
        other => Err(other.is_not("a list or a map")),
    }
}
