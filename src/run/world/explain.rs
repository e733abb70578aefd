//! Saying what a condition sees, and which objects stand in its way.

use std::fmt;

use super::World;
use crate::cluster::Ref;
use crate::plan::eval::{At, Outcome};
use crate::plan::{Op, Probe, Series, Set, Term, Type, Value};
use crate::syntax::expression::Operator;
use crate::text::Unit;
use crate::watch::Object;

/// How many objects are named.
pub const SHOWN: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// Such as `count(pods) = 49, peak = 50`.
    pub actual: String,
    /// The objects that are stuck, and why.
    pub details: Vec<String>,
    /// The selections that it reads and that hold nothing.
    pub empty: Vec<usize>,
    /// The objects that `details` names and that are in trouble.
    pub stuck: Vec<Ref>,
}

/// Something about how a value was measured.
pub struct Remark {
    pub text: String,
    /// It makes the value less certain, as a missed sample does and a histogram's bucket does not.
    pub weakens: bool,
}

impl Explanation {
    fn add(&mut self, line: String) {
        if !self.details.contains(&line) {
            self.details.push(line);
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "  saw {}", self.actual)?;
        self.details
            .iter()
            .try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl World {
    pub(super) fn remark(&self, text: impl Into<String>, weakens: bool) {
        let text = text.into();
        self.remarks.borrow_mut().push(Remark { text, weakens });
    }

    pub(super) fn caution(&self, text: impl Into<String>) {
        self.remark(text, true);
    }

    /// A term's value, with any remarks on how it was measured.
    pub fn measure(&self, term: &Term) -> (Outcome, Vec<Remark>) {
        self.measure_at(term, self.at())
    }

    /// The value to record. A field that is absent gives no figure, unless that means 0.
    pub fn figure(&self, term: &Term) -> (Outcome, Vec<Remark>) {
        self.measure_at(term, self.at().for_figure())
    }

    fn measure_at(&self, term: &Term, at: At) -> (Outcome, Vec<Remark>) {
        self.remarks.borrow_mut().clear();
        let outcome = at.eval(term);
        (outcome, self.remarks.take())
    }

    /// The values that a condition compares.
    pub fn actual(&self, term: &Term) -> String {
        let mut parts = Vec::new();
        for operand in self.operands(term) {
            let part = match (&*operand.op, self.measure(operand)) {
                (_, (Err(fault), _)) => format!("{}: {fault}", operand.text),
                (Op::Probe(Probe::All { .. } | Probe::None(_)), _) => {
                    format!("{}: {}", operand.text, self.brief(operand))
                }
                (_, (Ok(value), remarks)) if remarks.is_empty() => {
                    let value = self.shown(&value, self.unit(operand));
                    format!("{} = {value}", operand.text)
                }
                (_, (Ok(value), remarks)) => {
                    let value = self.shown(&value, self.unit(operand));
                    format!(
                        "{} = {value} ({})",
                        operand.text,
                        Vec::from_iter(remarks.into_iter().map(|remark| remark.text)).join("; ")
                    )
                }
            };
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        if parts.is_empty() {
            self.brief(term)
        } else {
            parts.join(", ")
        }
    }

    /// What the condition's comparisons compare, less the literals.
    fn operands<'a>(&self, term: &'a Term) -> Vec<&'a Term> {
        use Operator::*;
        let both = |a, b| [self.operands(a), self.operands(b)].concat();
        let is_condition = term.ty == Type::Bool;
        match &**term.unfolded.as_ref().unwrap_or(&term.op) {
            Op::Not(inner) | Op::IsNull(inner) => self.operands(inner),
            Op::Binary(
                And | Or | In | Equal | Unequal | Less | AtMost | Greater | AtLeast,
                a,
                b,
            ) => both(a, b),
            Op::Default(a, b) if is_condition => both(a, b),
            Op::If(test, a, b) if is_condition => match self.at().test(test) {
                Ok(true) => both(test, a),
                Ok(false) => both(test, b),
                Err(_) => self.operands(test),
            },
            Op::Const(_) if is_literal(&term.text) => vec![],
            Op::Probe(Probe::Group(_)) => vec![],
            _ => vec![term],
        }
    }

    pub fn unit(&self, term: &Term) -> Unit {
        term.unit(&|record| self.unit_of_record(record))
    }

    pub(super) fn unit_of_record(&self, name: &str) -> Unit {
        self.record_units.get(name).copied().unwrap_or_default()
    }

    /// A value with its unit, and with enough digits to tell it from a limit that it is near.
    pub(super) fn shown(&self, value: &Value, unit: Unit) -> String {
        match value {
            Value::Number(number) if !number.duration && unit != Unit::Number => {
                let above = if number.above { "above " } else { "" };
                format!("{above}{}", unit.show_digits(number.value, 6))
            }
            _ => value.to_string(),
        }
    }

    /// How far a condition has come, such as `412/1000`.
    pub fn brief(&self, term: &Term) -> String {
        let count = |set| self.count(set, self.at()).unwrap_or(0);
        match &*term.op {
            Op::Binary(Operator::And | Operator::Or, a, b) => {
                format!("{}, {}", self.brief(a), self.brief(b))
            }
            Op::Binary(operator, a, b) if *operator != Operator::In => {
                format!("{}/{}", self.brief(a), self.brief(b))
            }
            Op::Probe(Probe::All { all, .. }) if count(all) == 0 => "0 matched".into(),
            Op::Probe(Probe::All { all, matching }) => {
                format!("{} of {}", count(matching), count(all))
            }
            Op::Probe(Probe::None(set)) => format!("{} left", count(set)),
            _ => self.measure(term).0.map_or("no data".into(), |value| {
                self.shown(&value, self.unit(term))
            }),
        }
    }

    pub fn explain(&self, term: &Term) -> Explanation {
        let mut explanation = Explanation {
            actual: self.actual(term),
            empty: term.selections(),
            ..Explanation::default()
        };
        (explanation.empty).retain(|&selection| self.stores[selection].objects.is_empty());
        self.obstacles(term, &mut explanation);
        let statuses = self.statuses_read(term).into_iter();
        let doubted = statuses.filter_map(|selection| self.doubted(selection));
        explanation.details.extend(doubted.map(|owner| {
            let name = &owner.name;
            format!("the status of `{name}` has not caught up with the change of its dependents")
        }));
        explanation
    }

    fn obstacles(&self, term: &Term, found: &mut Explanation) {
        if let Op::Binary(Operator::And, a, b) = &*term.op {
            return [a, b]
                .into_iter()
                .filter(|side| self.at().test(side) != Ok(true))
                .for_each(|side| self.obstacles(side, found));
        }
        let too_many = self.has_too_many(term);
        term.walk(&mut |part| match &*part.op {
            Op::Probe(Probe::None(set)) => self.list(set, true, "still there", found),
            Op::Probe(Probe::Count(set)) if too_many => self.list(set, true, "still there", found),
            Op::Probe(Probe::Count(set) | Probe::All { matching: set, .. }) => {
                let wanted = set.filter.as_ref().map_or("", |filter| &filter.text);
                self.list(set, false, &format!("not `{wanted}`"), found)
            }
            Op::Probe(Probe::Single(set, _)) => {
                let objects = self.stores[set.selection].candidates(set);
                for object in objects.filter(|object| object.trouble.is_some()).take(1) {
                    found.add(format!("not ready: {}", describe(object)));
                    self.note_stuck(set.selection, object, found);
                }
            }
            Op::Probe(Probe::Statistic(_, Series::Timer(timer))) => {
                let store = &self.stores[timer.set.selection];
                let timing = self.timing_in_group(timer).into_iter();
                for line in timing.flat_map(|(timing, group)| timing.stragglers(store, &group)) {
                    found.add(format!("never `{}`: {line}", timer.goal.text));
                }
            }
            _ => {}
        });
    }

    fn note_stuck(&self, selection: usize, object: &Object, found: &mut Explanation) {
        let target = self.stores[selection].reference(object);
        let is_new = |target: &Ref| found.stuck.iter().all(|known| known.uid != target.uid);
        let target = target.filter(|target| object.trouble.is_some() && is_new(target));
        found.stuck.extend(target);
    }

    /// Whether the term compares a count with something smaller.
    fn has_too_many(&self, term: &Term) -> bool {
        let Op::Binary(_, a, b) = &*term.op else {
            return false;
        };
        let (count, limit) = if matches!(&*b.op, Op::Probe(Probe::Count(_))) {
            (b, a)
        } else {
            (a, b)
        };
        let number = |term| {
            self.at()
                .eval(term)
                .and_then(|value| value.as_number())
                .ok()
                .map(|number| number.value)
        };
        number(count)
            .zip(number(limit))
            .is_some_and(|(count, limit)| count >= limit)
    }

    /// The selection's objects that are in the set, or those that are not. The troubled come first.
    fn list(&self, set: &Set, inside: bool, label: &str, found: &mut Explanation) {
        let is_inside = |object: &Object| {
            set.filter
                .as_ref()
                .is_none_or(|filter| self.at().on(object).test(filter) == Ok(true))
        };
        let all = || self.stores[set.selection].candidates(set).collect();
        let mut objects = self.objects_in_group(set).unwrap_or_else(all);
        objects.retain(|object| is_inside(object) == inside);
        objects.sort_by_key(|object| (object.trouble.is_none(), !object.ended, &object.name));
        for object in objects.iter().take(SHOWN) {
            found.add(format!("{label}: {}", describe(object)));
            self.note_stuck(set.selection, object, found);
        }
        if objects.len() > SHOWN {
            found.add(format!("{label}: {} more", objects.len() - SHOWN));
        }
    }
}

pub fn describe(object: &Object) -> String {
    match &object.trouble {
        Some(trouble) => format!("{} ({trouble})", object.name),
        None => object.name.to_string(),
    }
}

fn is_literal(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit() || "\"'[-".contains(c)) && !text.contains(' ')
        || ["true", "false", "null"].contains(&text)
}
