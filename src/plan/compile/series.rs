//! `trend`, `growing` and `promql`: values in order of time.

use super::{Meaning, Place};
use crate::metrics::promql::RANGE;
use crate::plan::planner::Planner;
use crate::plan::planner::context::Evaluation;
use crate::plan::{Op, Probe, Query, Term, Timeline, Type, operators};
use crate::syntax::expression::{Expr, Operator};

pub const SERIES: [&str; 3] = ["trend", "growing", "promql"];

impl Planner {
    pub(super) fn series_call(
        &mut self,
        expr: &Expr,
        name: &str,
        arguments: &[Expr],
        place: Place,
    ) -> Option<Meaning> {
        let allowed = match name {
            "trend" => 1..=1,
            "growing" => 2..=2,
            _ => 2..=3,
        };
        self.arity(expr, name, arguments, allowed, place)?;
        if name == "promql" {
            return self.promql(expr, arguments, place).map(Meaning::Query);
        }
        let series = self.meaning(&arguments[0], place)?;
        let (timeline, ty) = self.timeline(expr, name, series, place)?;
        let slope = Term::new(
            Op::Probe(Probe::Trend(timeline.clone())),
            ty,
            place.source(expr),
        );
        let Some(written) = arguments.get(1) else {
            return Some(Meaning::Value(slope));
        };
        let by = self.value(written, place)?;
        if operators::result_type(Operator::Greater, &slope, &by).is_err() {
            let series = place.source(&arguments[0]);
            let error = place.error(written, format!("`{series}` grows by {ty}, not {}", by.ty));
            return self.fail(error.help(format!(
                "give the growth that is allowed {}, in the unit of the values",
                timeline.per()
            )));
        }
        place.probe(expr, Probe::Growing(timeline, by), Type::Bool)
    }

    /// The series, and the type of its values.
    fn timeline(
        &mut self,
        expr: &Expr,
        name: &str,
        series: Meaning,
        place: Place,
    ) -> Option<(Timeline, Type)> {
        let (metric, rate) = match series {
            Meaning::Record(name, ty) if ty.is_numeric() => {
                return Some((Timeline::Record(name), ty));
            }
            Meaning::Query(query) if query.text.contains(RANGE) => {
                let error = place.error(expr, "a query with `$__range` has only one value");
                return self.fail(error.help("give it a fixed range, such as `[1m]`"));
            }
            Meaning::Query(query) => return Some((Timeline::Query(query), Type::Number)),
            Meaning::Metric(metric) if self.is_sampled(&metric) => (metric, false),
            Meaning::Rate(metric) if self.is_sampled(&metric) => (metric, true),
            _ => {
                let error = place.error(expr, format!("`{name}` needs values in order of time"));
                return self.fail(
                    error.help("give it a record of numbers, or a series from a source's `sample`"),
                );
            }
        };
        self.readable(metric.source, true, &|| place.span(expr))?;
        let ty = if metric.is_in_seconds() && !rate {
            Type::Duration
        } else {
            Type::Number
        };
        Some((Timeline::Sampled { metric, rate }, ty))
    }

    pub(super) fn peak_memory(&mut self, expr: &Expr, of: &Expr, place: Place) -> Option<Meaning> {
        let source = match self.meaning(of, place)? {
            Meaning::Source(source) if self.sources[source].counted_depth.is_none() => source,
            _ => return self.fail(place.error(of, "`peak_memory` takes a source from `metrics`")),
        };
        self.scrapable(source, &|| place.span(expr))?;
        if !self.is_dead() {
            if self.context.mode.evaluation != Evaluation::Once {
                let message = "`peak_memory` is asked once, so it cannot be followed here";
                let error = place.error(expr, message);
                return self.fail(error.help("use it in `check`, `warn` or `record`"));
            }
            self.effects.peaks.insert(source);
        }
        place.probe(expr, Probe::PeakMemory(source), Type::Number)
    }

    fn promql(&mut self, expr: &Expr, arguments: &[Expr], place: Place) -> Option<Query> {
        let span = || place.span(expr);
        let source = match self.meaning(&arguments[0], place)? {
            Meaning::Source(source) if self.sources[source].prometheus.is_some() => source,
            _ => {
                let error = place.error(&arguments[0], "`promql` takes a Prometheus server");
                return self
                    .fail(error.help("declare one under `metrics`, with `prometheus: URL`"));
            }
        };
        self.in_phase("promql", &span)?;
        self.enabled(source, &span)?;
        if self.context.mode.evaluation != Evaluation::Once && !self.is_dead() {
            let error = place.error(
                expr,
                "`promql` is asked once, so it cannot be followed here",
            );
            return self.fail(error.help(
                "use it in `check`, `warn` or `record`; to wait for it, `repeat` a `record` with `until`",
            ));
        }
        let text = self.static_string(&arguments[1], place)?;
        if text.trim().is_empty() {
            return self.bad_value(place.error(&arguments[1], "the query is empty"));
        }
        let since = match arguments.get(2) {
            Some(since) => {
                let name = self.static_string(since, place)?;
                self.earlier_phase(name, &place.span(since))?
            }
            None => self.phase.as_ref()?.name.clone(),
        };
        let labels = self.expansion.by.iter().filter(|by| by.is_label);
        Some(Query {
            source,
            text,
            since,
            by: Vec::from_iter(labels.map(|by| by.name.clone())),
        })
    }
}
