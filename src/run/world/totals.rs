//! Counts, sums and extremes of objects, which an event updates without a look at the others.

use std::collections::BTreeMap;

use crate::plan::eval::{At, NoRun, Outcome};
use crate::plan::{Fault, Number, Set, Term, Value};
use crate::stats::Statistic;
use crate::watch::Object;

/// Values are kept in whole billionths, as Kubernetes keeps quantities, so that a sum cannot drift.
const SCALE: f64 = 1e9;

/// What is totalled: a set's objects, and perhaps a statistic of a value of each.
pub struct Aggregate {
    pub set: Set,
    pub of: Option<(Statistic, Term)>,
}

#[derive(Clone, Default)]
pub struct Totals {
    count: i64,
    sum: i128,
    /// How many objects have each value. It is kept only for `min` and `max`.
    values: BTreeMap<i128, i64>,
    duration: bool,
    /// How many objects have no value, and why the latest has none.
    faults: Option<(i64, Fault)>,
    /// Some object has had the value, other than by the absence of a field.
    is_reported: bool,
}

impl Totals {
    /// Adds an object with a `step` of 1, and takes it away with -1.
    pub fn add(
        &mut self,
        aggregate: &Aggregate,
        object: &Object,
        step: i64,
        omitted_zeros: &[bool],
    ) {
        if let Err(fault) = self.try_add(aggregate, object, step, omitted_zeros) {
            let count = self.faults.take().map_or(0, |faults| faults.0) + step;
            self.faults = (count != 0).then_some((count, fault));
        }
    }

    fn try_add(
        &mut self,
        Aggregate { set, of }: &Aggregate,
        object: &Object,
        step: i64,
        omitted_zeros: &[bool],
    ) -> Result<(), Fault> {
        let at = At::new(&NoRun).on(object);
        if set
            .only
            .as_ref()
            .is_some_and(|only| only.uid() != object.uid)
            || !set
                .filter
                .as_ref()
                .map_or(Ok(true), |filter| at.test(filter))?
        {
            return Ok(());
        }
        if let Some((statistic, each)) = of {
            let number = at.eval(each)?.as_number()?;
            let value = (number.value * SCALE).round() as i128;
            self.sum = self.sum.wrapping_add(value.wrapping_mul(step.into()));
            self.duration |= number.duration;
            let omitted_zeros = Some(omitted_zeros);
            self.is_reported = self.is_reported
                || At {
                    omitted_zeros,
                    ..at
                }
                .eval(each)
                .is_ok();
            if matches!(statistic, Statistic::Min | Statistic::Max) {
                let holders = self.values.entry(value).or_default();
                *holders += step;
                if *holders == 0 {
                    self.values.remove(&value);
                }
            }
        }
        self.count += step;
        Ok(())
    }

    pub fn count(&self) -> Result<i64, Fault> {
        self.faults
            .as_ref()
            .map_or(Ok(self.count), |faults| Err(faults.1.clone()))
    }

    /// The sum of no objects is 0. A `figure` needs some object to have had the value.
    pub fn statistic(&self, statistic: Statistic, each: &Term, is_figure: bool) -> Outcome {
        let count = self.count()?;
        if is_figure && !self.is_reported {
            return Err(Fault::no_data(format!("no object has had `{}`", each.text)));
        }
        let value = match statistic {
            Statistic::Min => self.values.keys().next().map(|value| *value as f64),
            Statistic::Max => self.values.keys().next_back().map(|value| *value as f64),
            Statistic::Avg => (count > 0).then(|| self.sum as f64 / count as f64),
            _ => Some(self.sum as f64),
        };
        Ok(Value::Number(Number {
            value: value.ok_or_else(|| Fault::no_data("there are no values"))? / SCALE,
            duration: self.duration || each.ty == crate::plan::Type::Duration,
            above: false,
        }))
    }
}
