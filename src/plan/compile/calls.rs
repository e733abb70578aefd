//! Function calls, and the functions of objects and plain values.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::events::OF_EVENTS;
use super::measures::{MEASURES, STATISTICS};
use super::names::FLAGS;
use super::series::SERIES;
use super::{Meaning, Place, Subject};
use crate::plan::functions::{FUNCTIONS, Function};
use crate::plan::planner::Planner;
use crate::plan::values::random::{DRAWS, Draw};
use crate::plan::{Filter, Op, Probe, Term, Type, Utilization, Value, operators};
use crate::syntax::expression::{Expr, Operator};
use crate::syntax::{Diagnostic, Span, quoted_list};
use crate::watch::{Field, Segment};

const OTHERS: [&str; 6] = ["none", "all", "condition", "utilization", "default", "if"];

/// Suggests the nearest function, or lists them all if none is near.
fn unknown_function(name: &str, span: &Span) -> Diagnostic {
    let known = FUNCTIONS
        .map(|f| f.0)
        .into_iter()
        .chain(STATISTICS.map(|s| s.0))
        .chain(MEASURES.map(|m| m.0))
        .chain(OF_EVENTS.map(|e| e.0))
        .chain(DRAWS.map(|d| d.0))
        .chain(SERIES)
        .chain(OTHERS)
        .chain(FLAGS.map(|f| f.0));
    let error = Diagnostic::at(span, format!("unknown function `{name}`"));
    let error = error.suggest(name, known.clone());
    if error.help.is_some() {
        return error;
    }
    let sorted = BTreeSet::from_iter(known);
    error.help(format!("expected one of {}", quoted_list(sorted)))
}

impl Planner {
    pub(super) fn call(
        &mut self,
        expr: &Expr,
        name: &str,
        arguments: &[Expr],
        place: Place,
    ) -> Option<Meaning> {
        if let Some((_, statistic)) = STATISTICS.iter().find(|(known, _)| *known == name) {
            return self.statistic_call(expr, name, *statistic, arguments, place);
        }
        if let Some((_, count)) = MEASURES.iter().find(|(known, _)| *known == name) {
            self.arity(expr, name, arguments, *count..=*count, place)?;
            return self.measure(expr, name, arguments, place);
        }
        if let Some(draw) = Draw::named(name) {
            return self.draw(expr, name, draw, arguments, place);
        }
        if let Some((_, count)) = OF_EVENTS.iter().find(|(known, _)| *known == name) {
            self.arity(expr, name, arguments, *count..=*count, place)?;
            return self.of_events(expr, name, arguments, place);
        }
        if SERIES.contains(&name) {
            return self.series_call(expr, name, arguments, place);
        }
        if let Some((_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name) {
            self.arity(expr, name, arguments, function.arity(), place)?;
            let terms = self.values(arguments, place)?;
            return self.function(expr, name, *function, terms, place);
        }
        let flag = FLAGS
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, flag)| *flag);
        let count = match name {
            "none" | "condition" => 1,
            "all" | "utilization" | "default" => 2,
            "if" => 3,
            _ if flag.is_some() => 1,
            _ => {
                let span = place
                    .text
                    .span_of(expr.range.start..expr.range.start + name.len());
                return self.fail(unknown_function(name, &span));
            }
        };
        self.arity(expr, name, arguments, count..=count, place)?;
        match name {
            "none" => place.probe(
                expr,
                Probe::None(self.objects(&arguments[0], place)?),
                Type::Bool,
            ),
            "condition" => {
                let (subject, condition) = (
                    self.subject(expr, place)?,
                    self.static_string(&arguments[0], place)?,
                );
                let Subject::Of(selection) = subject else {
                    return place.value(expr, Op::Field(0), Type::Bool);
                };
                place.value(
                    expr,
                    Op::Field(
                        self.slot(selection, Field::Condition(condition), &|| place.span(expr)),
                    ),
                    Type::Bool,
                )
            }
            "utilization" => self.utilization(expr, arguments, place),
            "default" => {
                let first = self.looking_ahead(|planner| {
                    planner.value(
                        &arguments[0],
                        Place {
                            optional: true,
                            ..place
                        },
                    )
                });
                let fallback = self.value(&arguments[1], place);
                let (first, fallback, ty) = self.alike(expr, first?, fallback?, place)?;
                place.value(expr, Op::Default(first, fallback), ty)
            }
            "if" => self.choice(expr, arguments, place),
            _ => {
                let all = self.objects(&arguments[0], place)?;
                let test = match flag {
                    Some(flag) => Term::new(Op::Flag(flag), Type::Bool, name),
                    None => self.typed_value(&arguments[1], Type::Bool, place.on(&all))?,
                };
                place.probe(
                    expr,
                    Probe::All {
                        matching: all.narrowed(test),
                        all,
                    },
                    Type::Bool,
                )
            }
        }
    }

    pub(super) fn arity(
        &mut self,
        expr: &Expr,
        name: &str,
        arguments: &[Expr],
        allowed: RangeInclusive<usize>,
        place: Place,
    ) -> Option<()> {
        if allowed.contains(&arguments.len()) {
            return Some(());
        }
        let wanted = match allowed.into_inner() {
            (1, 1) => "1 argument".into(),
            (least, most) if least == most => format!("{least} arguments"),
            (least, usize::MAX) => format!("{least} or more arguments"),
            (least, most) => format!("{least} or {most} arguments"),
        };
        self.fail(place.error(
            expr,
            format!("`{name}` takes {wanted}, not {}", arguments.len()),
        ))
    }

    pub(super) fn static_string(&mut self, expr: &Expr, place: Place) -> Option<String> {
        let term = self.typed_value(expr, Type::Text, place)?;
        self.known(&term, &place.span(expr), |value| Ok(value.to_text()))
    }

    pub(super) fn function(
        &mut self,
        expr: &Expr,
        name: &str,
        function: Function,
        terms: Vec<Term>,
        place: Place,
    ) -> Option<Meaning> {
        let mut first = terms[0].clone();
        if matches!(function, Function::Min | Function::Max) {
            for other in &terms[1..] {
                let (kept, _, ty) = self.alike(expr, first, other.clone(), place)?;
                first = Term { ty, ..kept };
            }
        }
        match function.result_type(first.ty) {
            Some(ty) => place.value(expr, Op::Call(function, terms), ty),
            None => self.fail(place.error(expr, format!("`{name}` does not take {}", first.ty))),
        }
    }

    /// Two alternatives, and the type that they share. A plain 0 becomes `0s` beside a duration.
    fn alike(&mut self, expr: &Expr, a: Term, b: Term, place: Place) -> Option<(Term, Term, Type)> {
        if operators::result_type(Operator::Equal, &a, &b).is_err() {
            return self.fail(place.error(expr, format!("this mixes {} with {}", a.ty, b.ty)));
        }
        let ty = match (a.ty, b.ty) {
            (Type::Duration, _) | (_, Type::Duration) => Type::Duration,
            (left, right) if left == right => left,
            _ => Type::Any,
        };
        let unify = |term: Term| match ty == Type::Duration && operators::is_zero(&term) {
            true => Term::constant(Value::duration(0.0), &term.text),
            false => term,
        };
        Some((unify(a), unify(b), ty))
    }

    fn choice(&mut self, expr: &Expr, arguments: &[Expr], place: Place) -> Option<Meaning> {
        let condition = self.typed_value(&arguments[0], Type::Bool, place)?;
        if let Some(Value::Bool(decided)) = condition.value() {
            let (taken, other) = if *decided { (1, 2) } else { (2, 1) };
            self.unreachable(|planner| planner.meaning(&arguments[other], place));
            return self.meaning(&arguments[taken], place);
        }
        let branches = self.values(&arguments[1..], place)?;
        let (yes, no, ty) = self.alike(expr, branches[0].clone(), branches[1].clone(), place)?;
        place.value(expr, Op::If(condition, yes, no), ty)
    }

    fn utilization(&mut self, expr: &Expr, arguments: &[Expr], place: Place) -> Option<Meaning> {
        let nodes = self.objects(&arguments[0], place)?;
        let resource = self.static_string(&arguments[1], place)?;
        let kind = self.selections[nodes.selection].filter.kind.to_lowercase();
        if !["node", "nodes", "no"].contains(&kind.split('.').next().unwrap_or_default()) {
            return self
                .fail(place.error(&arguments[0], "`utilization` takes a selection of nodes"));
        }
        // Any namespace's pods take up a node.
        let pods = self.selection(
            "pods of all namespaces",
            None,
            Filter {
                kind: "pods".into(),
                ..Filter::default()
            },
        );
        let path = |keys: &[&str]| {
            Field::Path(keys.iter().map(|key| Segment::Key((*key).into())).collect())
        };
        let span = || place.span(expr);
        let utilization = Utilization {
            allocatable: self.slot(
                nodes.selection,
                path(&["status", "allocatable", &resource]),
                &span,
            ),
            node_name: self.slot(pods, path(&["spec", "nodeName"]), &span),
            phase: self.slot(pods, path(&["status", "phase"]), &span),
            requests: self.slot(pods, Field::Requests(resource), &span),
            nodes,
            pods,
        };
        place.probe(expr, Probe::Utilization(utilization), Type::Number)
    }
}
