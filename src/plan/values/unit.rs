//! The unit of a term's value. A wrong unit misleads more than none, so a doubt gives none.

use crate::metrics::Read;
use crate::plan::functions::Function;
use crate::plan::{Measure, Metric, Op, Probe, Series, Term, Timeline, Type};
use crate::stats::Statistic;
use crate::syntax::expression::Operator;
use crate::text::Unit;

/// Gives the unit of a record by its name.
type Records<'a> = &'a dyn Fn(&str) -> Unit;

impl Term {
    pub fn unit(&self, records: Records) -> Unit {
        use Function::*;
        match &*self.op {
            _ if self.ty == Type::Duration => Unit::Seconds,
            Op::Probe(probe) => probe.unit(records),
            Op::Negate(inner) => inner.unit(records),
            Op::Call(Ceil | Floor | Round | Abs | Int, arguments) => arguments[0].unit(records),
            Op::Call(Min | Max, arguments) => shared(arguments, records),
            Op::Call(Size, _) => Unit::Bytes,
            Op::Call(Quantity, arguments) => of_resource(&arguments[0].text),
            Op::Binary(Operator::Add | Operator::Subtract, a, b)
            | Op::Default(a, b)
            | Op::If(_, a, b) => shared([a, b], records),
            Op::Binary(Operator::Divide, a, b) => of_quotient(a, b, records),
            _ => Unit::Number,
        }
    }

    fn probe(&self) -> Option<&Probe> {
        match &*self.op {
            Op::Probe(probe) => Some(probe),
            _ => None,
        }
    }
}

impl Probe {
    fn unit(&self, records: Records) -> Unit {
        match self {
            Probe::Statistic(Statistic::Count, _)
            | Probe::Statistic(Statistic::Sum, Series::Timer(_) | Series::OverTime(_))
            | Probe::Metric(_, Read::Exists)
            | Probe::Metric(_, Read::Of(Statistic::Count) | Read::OfRate(Statistic::Count)) => {
                Unit::Number
            }
            Probe::Metric(metric, read) => {
                metric.unit(matches!(read, Read::Rate | Read::OfRate(_)))
            }
            Probe::Trend(timeline) => timeline.unit(records),
            Probe::PeakMemory(_) => Unit::Bytes,
            Probe::Record(name)
            | Probe::Statistic(_, Series::Record(name) | Series::Groups(name)) => records(name),
            Probe::Single(_, term)
            | Probe::Statistic(_, Series::Objects(_, term) | Series::OverTime(term)) => {
                term.unit(records)
            }
            Probe::Statistic(_, Series::Timer(timer))
                if matches!(timer.measure, Measure::Throughput) =>
            {
                Unit::PerSecond
            }
            _ => Unit::Number,
        }
    }
}

impl Metric {
    fn unit(&self, is_rate: bool) -> Unit {
        match is_rate {
            true => Unit::rate_of_metric(&self.name),
            false => Unit::of_metric(&self.name),
        }
    }
}

impl Timeline {
    /// The unit of its values.
    pub fn unit(&self, records: Records) -> Unit {
        match self {
            Timeline::Record(name) => records(name),
            Timeline::Sampled { metric, rate } => metric.unit(*rate),
            Timeline::Query(_) => Unit::Number,
        }
    }
}

/// The unit that these terms agree on. A constant goes with any, as in `memory - 10Mi`.
fn shared<'a>(terms: impl IntoIterator<Item = &'a Term>, records: Records) -> Unit {
    let measured = terms.into_iter().filter(|term| term.value().is_none());
    let units = measured.map(|term| term.unit(records));
    let agreed = units.reduce(|a, b| if a == b { a } else { Unit::Number });
    agreed.unwrap_or_default()
}

/// Dividing by a count keeps the unit. Any other number may convert it, as in `memory / 1Mi`.
fn of_quotient(dividend: &Term, divisor: &Term, records: Records) -> Unit {
    let (above, below) = (dividend.unit(records), divisor.unit(records));
    match (dividend.probe(), divisor.probe()) {
        (Some(Probe::Metric(metric, Read::Delta)), Some(Probe::Elapsed | Probe::Milestone(_))) => {
            metric.unit(true)
        }
        _ if below == Unit::Seconds => above.per_second(),
        (_, Some(Probe::Count(_) | Probe::Metric(_, Read::Delta))) if below == Unit::Number => {
            above
        }
        _ => Unit::Number,
    }
}

/// By the name that ends a field's path, such as `.status.allocatable.memory`.
fn of_resource(path: &str) -> Unit {
    let mut words = path.rsplit(|c: char| !c.is_ascii_alphabetic());
    match words.find(|word| !word.is_empty()) {
        Some("cpu") => Unit::Cores,
        Some("memory" | "storage") => Unit::Bytes,
        _ => Unit::Number,
    }
}
