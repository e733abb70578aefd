//! The functions of time, metrics and statistics.

use super::{Meaning, Place};
use crate::metrics::Read;
use crate::plan::functions::Function;
use crate::plan::planner::Planner;
use crate::plan::planner::context::Evaluation;
use crate::plan::{Fault, Metric, Op, Probe, Series, Source, Term, Type};
use crate::stats::Statistic;
use crate::syntax::expression::Expr;
use crate::syntax::{Diagnostic, Span};

pub const STATISTICS: [(&str, Statistic); 10] = [
    ("p50", Statistic::Quantile(0.5)),
    ("p90", Statistic::Quantile(0.9)),
    ("p95", Statistic::Quantile(0.95)),
    ("p99", Statistic::Quantile(0.99)),
    ("avg", Statistic::Avg),
    ("min", Statistic::Min),
    ("max", Statistic::Max),
    ("sum", Statistic::Sum),
    ("count", Statistic::Count),
    ("last", Statistic::Last),
];

/// Each with its number of arguments.
pub const MEASURES: [(&str, usize); 8] = [
    ("quantile", 2),
    ("milestone", 1),
    ("episodes", 1),
    ("delta", 1),
    ("rate", 1),
    ("exists", 1),
    ("restarts", 1),
    ("peak_memory", 1),
];

impl Planner {
    pub(super) fn measure(
        &mut self,
        expr: &Expr,
        name: &str,
        arguments: &[Expr],
        place: Place,
    ) -> Option<Meaning> {
        let (first, span) = (&arguments[0], || place.span(expr));
        match name {
            "quantile" => {
                let term = self.typed_value(&arguments[1], Type::Number, place)?;
                let known = |planner: &mut Planner| {
                    planner.known(&term, &place.span(&arguments[1]), |value| {
                        match value.as_number()?.value {
                            q if (0.0..=1.0).contains(&q) => Ok(q),
                            _ => Err::<_, Fault>(
                                value.is_not("a quantile from 0 to 1, such as 0.99"),
                            ),
                        }
                    })
                };
                // A step that reads it once can wait for the run to work it out.
                let is_once = self.context.mode.evaluation == Evaluation::Once;
                let q = match is_once && self.expansion.by.is_empty() && !term.reads.object {
                    true => self.deferrable(known, || 0.5)?,
                    false => known(self)?,
                };
                let series = self.meaning(first, place)?;
                self.statistic(expr, name, Statistic::Quantile(q), series, first, place)
            }
            "milestone" => {
                let wanted = self.static_string(first, place)?;
                let is_made = self.made().any(|made| made.milestones.contains(&wanted));
                if !is_made && !self.may_be_of_other_round(&wanted, self.made.milestones.iter()) {
                    let error = place.error(first, format!("no earlier `wait` has `as: {wanted}`"));
                    return self.fail(error.suggest(&wanted, &self.made.milestones));
                }
                place.probe(expr, Probe::Milestone(wanted), Type::Duration)
            }
            "episodes" => {
                self.in_phase(name, &span)?;
                let place = Place {
                    subject: super::Subject::None,
                    ..place
                };
                let evaluation = match self.context.mode.evaluation {
                    Evaluation::BeforeRound => Evaluation::BeforeRound,
                    _ => Evaluation::Followed,
                };
                let condition = self.evaluated(evaluation, |planner| {
                    planner.typed_value(first, Type::Bool, place)
                });
                place.probe(expr, Probe::Episodes(condition?), Type::Number)
            }
            "peak_memory" => self.peak_memory(expr, first, place),
            "restarts" => match self.meaning(first, place)? {
                Meaning::Source(source) if self.sources[source].counted_depth.is_none() => {
                    self.readable(source, self.sources[source].sample.is_some(), &span)?;
                    place.probe(expr, Probe::Restarts(source), Type::Number)
                }
                _ => self.fail(place.error(first, "`restarts` takes a source from `metrics`")),
            },
            _ => match (name, self.meaning(first, place)?) {
                ("rate", Meaning::Metric(metric)) => Some(Meaning::Rate(metric)),
                ("delta", Meaning::Metric(metric)) => self
                    .metric(metric, Read::Delta, place.source(expr), &span)
                    .map(Meaning::Value),
                (_, Meaning::Metric(metric)) => self
                    .metric(metric, Read::Exists, place.source(expr), &span)
                    .map(Meaning::Value),
                _ => self.fail(place.error(
                    first,
                    format!("`{name}` takes a metric, written `SOURCE.name`"),
                )),
            },
        }
    }

    pub(super) fn statistic_call(
        &mut self,
        expr: &Expr,
        name: &str,
        statistic: Statistic,
        arguments: &[Expr],
        place: Place,
    ) -> Option<Meaning> {
        let extreme = match statistic {
            Statistic::Min => Some(Function::Min),
            Statistic::Max => Some(Function::Max),
            _ => None,
        };
        self.arity(
            expr,
            name,
            arguments,
            1..=if extreme.is_some() { usize::MAX } else { 2 },
            place,
        )?;
        let first = &arguments[0];
        match (self.meaning(first, place)?, &arguments[1..], extreme) {
            (series, [], _) => self.statistic(expr, name, statistic, series, first, place),
            (Meaning::Objects(set), [each], _)
                if !matches!(statistic, Statistic::Count | Statistic::Last) =>
            {
                let each = self.value(each, place.on(&set))?;
                if !each.ty.is_numeric() {
                    return self.fail(
                        place.error(expr, format!("`{name}` takes numbers, not {}", each.ty)),
                    );
                }
                let ty = each.ty;
                place.probe(
                    expr,
                    Probe::Statistic(statistic, Series::Objects(set, each)),
                    ty,
                )
            }
            (meaning, rest, Some(function)) => {
                let mut terms =
                    vec![self.value_of(meaning, place.source(first), &|| place.span(first))?];
                terms.extend(self.values(rest, place)?);
                self.function(expr, name, function, terms, place)
            }
            _ => self.arity(expr, name, arguments, 1..=1, place).and(None),
        }
    }

    fn statistic(
        &mut self,
        expr: &Expr,
        name: &str,
        statistic: Statistic,
        series: Meaning,
        of: &Expr,
        place: Place,
    ) -> Option<Meaning> {
        let counted = |ty| {
            if statistic == Statistic::Count {
                Type::Number
            } else {
                ty
            }
        };
        let (text, span) = (place.source(expr), || place.span(expr));
        match series {
            Meaning::Objects(set) if statistic == Statistic::Count => {
                place.probe(expr, Probe::Count(set), Type::Number)
            }
            Meaning::Objects(_) => self.fail(
                place
                    .error(
                        expr,
                        format!("`{name}` of a selection needs a value for each object"),
                    )
                    .help(format!(
                        "write `{name}(time_to(S, ready))` or `{name}(S, .some.field)`"
                    )),
            ),
            Meaning::Timer(timer) => {
                let ty = match timer.gives_durations() {
                    true => counted(Type::Duration),
                    false => Type::Number,
                };
                place.probe(expr, Probe::Statistic(statistic, Series::Timer(timer)), ty)
            }
            Meaning::OverTime(_) if statistic == Statistic::Count => {
                let error = place.error(expr, "`over_time` has no values to count");
                self.fail(error.help("`episodes` counts how often a condition turned true"))
            }
            Meaning::OverTime(of) => {
                let is_plain = statistic == Statistic::Sum || of.ty == Type::Bool;
                let ty = if is_plain { Type::Number } else { of.ty };
                place.probe(expr, Probe::Statistic(statistic, Series::OverTime(of)), ty)
            }
            Meaning::Groups(record, ty)
                if ty.is_numeric() && statistic != Statistic::Last
                    || statistic == Statistic::Count =>
            {
                let probe = Probe::Statistic(statistic, Series::Groups(record));
                place.probe(expr, probe, counted(ty))
            }
            Meaning::Record(record, ty)
                if ty.is_numeric() || matches!(statistic, Statistic::Count | Statistic::Last) =>
            {
                place.probe(
                    expr,
                    Probe::Statistic(statistic, Series::Record(record)),
                    counted(ty),
                )
            }
            Meaning::Query(query) => {
                place.probe(expr, Probe::Query(query, statistic), Type::Number)
            }
            Meaning::Metric(metric) if statistic == Statistic::Last => self
                .metric(metric, Read::Last, text, &span)
                .map(Meaning::Value),
            Meaning::Metric(metric) => self
                .metric(metric, Read::Of(statistic), text, &span)
                .map(Meaning::Value),
            Meaning::Rate(metric) => self
                .metric(metric, Read::OfRate(statistic), text, &span)
                .map(Meaning::Value),
            Meaning::Value(term)
                if ["pods", "nodes"].contains(&place.source(of)) && !term.ty.fits(Type::List) =>
            {
                self.objects(of, place).and(None)
            }
            other => {
                let list = self.value_of(other, place.source(of), &|| place.span(of))?;
                self.function(expr, name, Function::Over(statistic), vec![list], place)
            }
        }
    }

    pub(super) fn is_sampled(&self, metric: &Metric) -> bool {
        let sample = self.sources[metric.source].sample.as_ref();
        sample.is_some_and(|(_, series)| series.contains(&metric.name))
    }

    pub(super) fn window_rate(
        &mut self,
        metric: Metric,
        text: &str,
        span: &dyn Fn() -> Span,
    ) -> Option<Term> {
        self.metric(metric, Read::Rate, text, span)
    }

    fn metric(
        &mut self,
        metric: Metric,
        read: Read,
        text: &str,
        span: &dyn Fn() -> Span,
    ) -> Option<Term> {
        self.check_request_metric(&metric, read, span)?;
        let source = &self.sources[metric.source];
        let sampled = self.is_sampled(&metric);
        if matches!(read, Read::OfRate(_)) && !sampled {
            let error = Diagnostic::at(&span(), "a statistic of a rate needs a sampled counter");
            return self.fail(error.help(format!(
                "add `{}` to `sample.series` of `{}`",
                metric.name, source.name
            )));
        }
        self.readable(metric.source, sampled, span)?;
        let ty = match read {
            Read::Exists => Type::Bool,
            Read::Rate | Read::OfRate(_) | Read::Of(Statistic::Count) => Type::Number,
            _ if metric.is_in_seconds() => Type::Duration,
            _ => Type::Number,
        };
        Some(Term::new(Op::Probe(Probe::Metric(metric, read)), ty, text))
    }

    /// Whether the source has anything to read at this step.
    pub(super) fn readable(
        &mut self,
        source: usize,
        sampled: bool,
        span: &dyn Fn() -> Span,
    ) -> Option<()> {
        self.in_phase("a metric", span)?;
        if self.sources[source].counted_depth.is_some() {
            return Some(());
        }
        self.scrapable(source, span)?;
        let scraped = self
            .phase
            .as_ref()
            .is_some_and(|phase| phase.scraped.contains(&source));
        let is_until = self.context.mode.evaluation == Evaluation::BeforeRound;
        if scraped || sampled || is_until || self.is_dead() || self.is_running() {
            return Some(());
        }
        let name = &self.sources[source].name;
        let error = Diagnostic::at(&span(), format!("this phase has not scraped `{name}` yet"));
        self.fail(error.help(format!("add `- scrape: {name}` before this step")))
    }

    pub fn scrapable(&mut self, source: usize, span: &dyn Fn() -> Span) -> Option<()> {
        let Source {
            name, prometheus, ..
        } = &self.sources[source];
        if prometheus.is_some() {
            let error = Diagnostic::at(&span(), format!("`{name}` is a Prometheus server"));
            return self.fail(error.help(format!("read it with `promql({name}, \"QUERY\")`")));
        }
        self.enabled(source, span)
    }

    pub fn enabled(&mut self, source: usize, span: &dyn Fn() -> Span) -> Option<()> {
        let source = &self.sources[source];
        if source.enabled || self.is_dead() {
            return Some(());
        }
        let error = Diagnostic::at(
            &span(),
            format!("the `when` of source `{}` is false", source.name),
        );
        self.bad_value(error.help("give this step the same `when`"))
    }

    pub(super) fn in_phase(&mut self, what: &str, span: &dyn Fn() -> Span) -> Option<()> {
        if self.phase.is_some() {
            return Some(());
        }
        let what = if what.contains(' ') {
            what.to_owned()
        } else {
            format!("`{what}`")
        };
        self.fail(
            Diagnostic::at(
                &span(),
                format!("{what} can be read only by a step inside a phase"),
            )
            .help("`record` it there, and read the record here"),
        )
    }
}
