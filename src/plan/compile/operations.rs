//! Indexing, label matchers and the binary operators.

use super::{Meaning, Path, Place, Subject};
use crate::metrics::{MatchOp, Matcher};
use crate::plan::eval::{At, NoRun};
use crate::plan::planner::Planner;
use crate::plan::{Fault, Metric, Missing, Op, Term, Type, Value, operators};
use crate::syntax::expression::{self, Expr, Form, Operator};
use crate::watch::Segment;

impl Planner {
    pub(super) fn index(
        &mut self,
        expr: &Expr,
        within: &Expr,
        key: &Expr,
        place: Place,
    ) -> Option<Meaning> {
        let (meaning, key_term) = (self.meaning(within, place), self.value(key, place));
        let (meaning, key_term) = (meaning?, key_term?);
        let segment = match key_term.value() {
            Some(Value::Text(name)) => Some(Segment::Key(name.to_string())),
            Some(Value::Number(number)) => Some(Segment::Index(number.value as i64)),
            _ => None,
        };
        match (meaning, segment) {
            (Meaning::Source(source), Some(Segment::Key(name))) => Some(Meaning::Metric(Metric {
                source,
                name,
                matchers: vec![],
            })),
            (Meaning::Group, Some(Segment::Key(name))) => self.group_entry(&name, key, place),
            (Meaning::Path(mut path), Some(segment)) => {
                path.segments.push(segment);
                Some(Meaning::Path(path))
            }
            (Meaning::Objects(set), Some(segment)) => {
                if !self.is_one_object(&set) {
                    let error = place.error(
                        within,
                        format!("`{}` may hold many objects", place.source(within)),
                    );
                    return self.fail(error.help(
                        "give the selection a `name`, or test each with `all(S, .field == ...)`",
                    ));
                }
                Some(Meaning::Path(Path {
                    subject: Subject::Of(set.selection),
                    single: Some(set),
                    segments: vec![segment],
                }))
            }
            (Meaning::Path(_) | Meaning::Objects(_), None)
                if key_term.reads.variable && !self.is_dead() =>
            {
                let error = place.error(
                    key,
                    "which field this is must be known before the run starts",
                );
                self.fail(error)
            }
            (meaning, _) => {
                let container =
                    self.value_of(meaning, place.source(within), &|| place.span(within))?;
                if !matches!(container.ty, Type::Any | Type::List | Type::Map) {
                    return self.fail(place.error(
                        expr,
                        format!(
                            "`{}` is {}, which has no parts",
                            container.text, container.ty
                        ),
                    ));
                }
                let term = place.term(expr, Op::Index(container, key_term), Type::Any);
                match term.is_static().then(|| At::new(&NoRun).eval(&term)) {
                    Some(Err(Fault::NoData(why @ Missing::MisspeltKey { .. })))
                        if !place.optional =>
                    {
                        self.fail(place.error(key, why.to_string()))
                    }
                    Some(Err(Fault::NoData(why))) if !place.optional => {
                        self.bad_value(place.error(key, why.to_string()))
                    }
                    _ => Some(Meaning::Value(term)),
                }
            }
        }
    }

    pub(super) fn matchers(
        &mut self,
        metric: &Expr,
        matchers: &[expression::Matcher],
        place: Place,
    ) -> Option<Meaning> {
        let Meaning::Metric(mut found) = self.meaning(metric, place)? else {
            return self.fail(place.error(
                metric,
                "only a metric, written `SOURCE.name`, takes label matchers",
            ));
        };
        for matcher in matchers {
            let operator = match matcher.operator.as_str() {
                "=" => MatchOp::Eq,
                "!=" => MatchOp::Ne,
                "=~" => MatchOp::Re,
                _ => MatchOp::NotRe,
            };
            let value = self.value(&matcher.value, place)?;
            if let Some(Err(why)) = value
                .value()
                .map(|value| Matcher::new(&matcher.label, operator, &value.to_text()))
            {
                return self.fail(place.error(&matcher.value, why));
            }
            found
                .matchers
                .push((matcher.label.clone(), operator, value));
        }
        Some(Meaning::Metric(found))
    }

    pub(super) fn binary(
        &mut self,
        expr: &Expr,
        operator: Operator,
        a: &Expr,
        b: &Expr,
        place: Place,
    ) -> Option<Meaning> {
        let left = self.value(a, place);
        let decisive = Value::Bool(operator == Operator::Or);
        if matches!(operator, Operator::And | Operator::Or)
            && left.as_ref().and_then(Term::value) == Some(&decisive)
        {
            self.unreachable(|planner| planner.typed_value(b, Type::Bool, place));
            return left.map(Meaning::Value);
        }
        let right = self.value(b, place);
        let (left, right) = (left?, right?);
        let null = [a, b]
            .iter()
            .position(|side| matches!(&side.form, Form::Name(name) if name == "null"));
        if let (Some(side), Operator::Equal | Operator::Unequal) = (null, operator) {
            let is_null = place.term(
                expr,
                Op::IsNull(if side == 0 { right } else { left }),
                Type::Bool,
            );
            return if operator == Operator::Equal {
                Some(Meaning::Value(is_null))
            } else {
                place.value(expr, Op::Not(is_null), Type::Bool)
            };
        }
        match operators::result_type(operator, &left, &right) {
            Ok(ty) => place.value(expr, Op::Binary(operator, left, right), ty),
            Err(why) => {
                let error = place.error(expr, why);
                let has = |ty| left.ty == ty || right.ty == ty;
                let error = match () {
                    () if left.ty == Type::Bool && right.ty.is_numeric() && !matches!(operator, Operator::And | Operator::Or) => {
                        error.help("comparisons do not chain: write `a < b and b < c`")
                    }
                    () if [&left, &right].iter().any(|side| side.ty == Type::Map && self.grouped_by(&side.text).is_some()) => {
                        error.help("this record has groups: give the step the same `by`, or take a statistic such as `max`")
                    }
                    () if has(Type::Duration) && has(Type::Number) => error.help(
                        "give the number a unit, as in `5s`; `m` means minutes, so write CPU in cores or as `quantity(\"500m\")`",
                    ),
                    () if has(Type::Text) && (has(Type::Duration) || has(Type::Number)) => error.help(
                        "declare the parameter's `type`, or convert with `duration()`, `quantity()`, `int()` or `text()`",
                    ),
                    () => error,
                };
                self.fail(error)
            }
        }
    }
}
