//! The functions that follow objects through a phase: the timers and `over_time`.

use super::{Meaning, Place, Subject};
use crate::plan::planner::Planner;
use crate::plan::planner::context::Evaluation;
use crate::plan::{Measure, Op, Probe, Series, Term, Timer, Type};
use crate::stats::Statistic;
use crate::syntax::expression::Expr;

/// Each with its number of arguments.
pub const OF_EVENTS: [(&str, usize); 7] = [
    ("time_to", 2),
    ("time_since_phase", 2),
    ("time_to_last", 2),
    ("time_between", 3),
    ("entries", 2),
    ("throughput", 2),
    ("over_time", 1),
];

impl Planner {
    pub(super) fn of_events(
        &mut self,
        expr: &Expr,
        name: &str,
        arguments: &[Expr],
        place: Place,
    ) -> Option<Meaning> {
        self.in_phase(name, &|| place.span(expr))?;
        if name == "over_time" {
            return self.over_time(&arguments[0], place);
        }
        let set = self.objects(&arguments[0], place)?;
        let inner = Place {
            may_be_gone: true,
            ..place.on(&set)
        };
        let conditions = arguments[1..].iter();
        let conditions: Vec<_> = conditions
            .map(|condition| self.typed_value(condition, Type::Bool, inner))
            .collect();
        let mut conditions: Vec<_> = conditions.into_iter().collect::<Option<_>>()?;
        if !set
            .filter
            .iter()
            .chain(&conditions)
            .all(Term::is_per_object)
        {
            return self.fail(place.error(
                expr,
                format!("`{name}` can test only the object itself, against parameters"),
            ));
        }
        let goal = conditions.pop()?;
        let measure = match name {
            "time_to" => Measure::TimeTo,
            "time_since_phase" => Measure::TimeSincePhase,
            "time_to_last" => Measure::TimeToLast,
            "time_between" => Measure::TimeBetween(conditions.pop()?),
            "entries" => Measure::Entries,
            _ => Measure::Throughput,
        };
        Some(Meaning::Timer(Timer::new(set, goal, measure)))
    }

    fn over_time(&mut self, of: &Expr, place: Place) -> Option<Meaning> {
        let place = Place {
            subject: Subject::None,
            ..place
        };
        let term = self.evaluated(Evaluation::Followed, |planner| planner.value(of, place))?;
        if !term.ty.is_numeric() && term.ty != Type::Bool {
            let message = format!("`over_time` takes a number or a condition, not {}", term.ty);
            return self.fail(place.error(of, message));
        }
        let mut unfit = None;
        term.walk(&mut |part| {
            if let Op::Probe(probe) = &*part.op
                && (!self.is_kept_current(probe) || part.reads.index)
            {
                unfit.get_or_insert((part.text.clone(), probe.scraped().is_some()));
            }
        });
        let Some((text, is_metric)) = unfit else {
            return Some(Meaning::OverTime(term));
        };
        let error = place.error(of, format!("`over_time` cannot follow `{text}`"));
        self.fail(error.help(match is_metric {
            true => "list the metric in its source's `sample`, and take a statistic of it directly",
            false => "it takes fields of single objects, and `count`, `none`, `all`, `sum`, `avg`, `min` and `max` of what each object itself holds",
        }))
    }

    /// Whether an event can update it without a look at any other object.
    fn is_kept_current(&self, probe: &Probe) -> bool {
        use Statistic::*;
        let filter = probe.set().and_then(|set| set.filter.as_ref());
        filter.is_none_or(Term::is_per_object)
            && match probe {
                Probe::Statistic(Sum | Avg | Min | Max, Series::Objects(_, each)) => {
                    each.is_per_object()
                }
                Probe::Record(name) => self.grouped_by(name).is_none(),
                Probe::Count(_) | Probe::None(_) | Probe::All { .. } | Probe::Single(..) => true,
                _ => false,
            }
    }
}
