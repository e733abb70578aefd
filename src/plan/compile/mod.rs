//! Expressions to terms: names resolved, types and units checked, constants folded.

mod calls;
mod events;
mod groups;
mod measures;
mod names;
mod operations;
mod random;
mod series;

use std::rc::Rc;

use indexmap::IndexSet;

use crate::plan::eval::{At, NoRun};
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::values::size::too_large;
use crate::plan::{GroupBy, Measure, Metric, Op, Probe, Query, Set, Term, Timer, Type, Value};
use crate::stats::Statistic;
use crate::syntax::expression::{self, Expr, Form};
use crate::syntax::{Diagnostic, Span, Text};
use crate::watch::{self, Field, Segment};

pub use groups::By;
pub use names::FLAGS;
pub use random::DrawSite;

const MAX_DEPTH: usize = 250;

/// How far compiling has gone into one expression, with its definitions written out.
#[derive(Default)]
pub struct Depth {
    levels: usize,
    /// The definitions that are being written out.
    open: Vec<String>,
    /// How many have been in all.
    definitions: usize,
    /// The `by` of its step.
    by: Rc<[GroupBy]>,
}

/// What part of an expression stands for. Only some of these are values.
enum Meaning {
    Value(Term),
    Objects(Set),
    Path(Path),
    Source(usize),
    Metric(Metric),
    /// A window's rate, or inside a statistic a rate per interval.
    Rate(Metric),
    Timer(Timer),
    OverTime(Term),
    /// The name `group`.
    Group,
    /// A record that has a `by`: a map of its groups, or inside a statistic their values.
    Groups(String, Type),
    /// Its last value, or inside a statistic all of them.
    Record(String, Type),
    /// Its last value, or inside a statistic all of its values over the phase.
    Query(Query),
}

struct Path {
    subject: Subject,
    /// Set if it starts at a selection's one object rather than at the object under test.
    single: Option<Set>,
    segments: Vec<Segment>,
}

/// The object that `.status` and `ready` speak of.
#[derive(Clone, Copy)]
enum Subject {
    None,
    Of(usize),
    /// In a definition that nothing uses.
    Unknown,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    text: &'a Text,
    scope: &'a Scope,
    subject: Subject,
    /// Inside `default(...)`, where a missing key is expected.
    optional: bool,
    /// In a timer's condition, which is also tested when the object goes.
    may_be_gone: bool,
}

impl<'a> Place<'a> {
    fn top(text: &'a Text, scope: &'a Scope) -> Self {
        Place {
            text,
            scope,
            subject: Subject::None,
            optional: false,
            may_be_gone: false,
        }
    }

    fn span(&self, expr: &Expr) -> Span {
        self.text.span_of(expr.range.clone())
    }

    fn source(&self, expr: &Expr) -> &str {
        &self.text.value[expr.range.clone()]
    }

    fn error(&self, expr: &Expr, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(&self.span(expr), message)
    }

    fn on(&self, set: &Set) -> Self {
        Place {
            subject: Subject::Of(set.selection),
            ..*self
        }
    }

    /// A term for `expr`, or its value if that is already known.
    fn term(&self, expr: &Expr, op: Op, ty: Type) -> Term {
        let term = Term::new(op, ty, self.source(expr));
        match term.is_static().then(|| At::new(&NoRun).eval(&term)) {
            Some(Ok(value)) if ty == Type::Duration && value == Value::number(0.0) => {
                Term::constant(Value::duration(0.0), &term.text)
            }
            Some(Ok(value @ Value::Bool(_))) => Term {
                unfolded: Some(term.op.clone()),
                ..Term::constant(value, &term.text)
            },
            Some(Ok(value)) => Term::constant(value, &term.text),
            _ => term,
        }
    }

    fn value(&self, expr: &Expr, op: Op, ty: Type) -> Option<Meaning> {
        Some(Meaning::Value(self.term(expr, op, ty)))
    }

    fn probe(&self, expr: &Expr, probe: Probe, ty: Type) -> Option<Meaning> {
        self.value(expr, Op::Probe(probe), ty)
    }
}

impl Planner {
    pub fn compile(&mut self, text: &Text, scope: &Scope) -> Option<Term> {
        let expr = self.start(text)?;
        let term = self.value(&expr, Place::top(text, scope))?;
        Some(term.written_as(&text.value.split_whitespace().collect::<Vec<_>>().join(" ")))
    }

    /// `NAME` or `NAME where P`.
    pub fn compile_set(&mut self, text: &Text, scope: &Scope) -> Option<Set> {
        let expr = self.start(text)?;
        let set = self.objects(&expr, Place::top(text, scope))?;
        self.uses(&set.count());
        Some(set)
    }

    /// Whether the text is a selection rather than a value. It reports no mistake.
    pub fn is_selection(&mut self, text: &Text, scope: &Scope) -> bool {
        let problems = std::mem::take(&mut self.problems);
        let is_selection = self.start(text).is_some_and(|expr| {
            let meaning = self.meaning(&expr, Place::top(text, scope));
            matches!(expr.form, Form::Where(..)) || matches!(meaning, Some(Meaning::Objects(_)))
        });
        self.problems = problems;
        is_selection
    }

    fn start(&mut self, text: &Text) -> Option<Rc<Expr>> {
        self.expansion.definitions = 0;
        self.parse(text)
    }

    fn parse(&mut self, text: &Text) -> Option<Rc<Expr>> {
        let key = (text.value.clone(), self.hyphenated.clone());
        let parse = || expression::parse(text, &self.hyphenated).map(Rc::new);
        self.problems
            .keep(self.cache.expressions.get_or(key, parse))
    }

    fn meaning(&mut self, expr: &Expr, place: Place) -> Option<Meaning> {
        if self.expansion.levels >= MAX_DEPTH {
            let message = format!(
                "the expression is over the limit of {MAX_DEPTH} levels, with its definitions written out"
            );
            return self.fail(Diagnostic::over_limit(&place.span(expr), message));
        }
        if self.problems.is_over_a_limit() {
            return None;
        }
        self.expansion.levels += 1;
        let meaning = self.meaning_of_form(expr, place);
        self.expansion.levels -= 1;
        // Left for later, each expression around it would try to compute it again.
        if let Some(Meaning::Value(term)) = &meaning
            && term.is_static()
            && term.value().is_none()
            && At::new(&NoRun)
                .eval(term)
                .is_err_and(|fault| fault == too_large())
        {
            return self.fail(too_large().at(&place.span(expr)));
        }
        meaning
    }

    fn meaning_of_form(&mut self, expr: &Expr, place: Place) -> Option<Meaning> {
        let constant = |value| Some(Meaning::Value(Term::constant(value, place.source(expr))));
        match &expr.form {
            Form::Number(value) | Form::Duration(value) if !value.is_finite() => {
                self.fail(place.error(expr, "this number is too large"))
            }
            Form::Number(value) => constant(Value::number(*value)),
            Form::Duration(seconds) => constant(Value::duration(*seconds)),
            Form::String(text) if text.contains("{{") && text.contains("}}") => {
                let error = place.error(expr, "this field takes an expression, not a template");
                self.fail(
                    error.help("drop the braces, and join text with `+`: `\"web-\" + text(n)`"),
                )
            }
            Form::String(text) => constant(Value::text(text)),
            Form::List(items) => {
                place.value(expr, Op::List(self.values(items, place)?), Type::List)
            }
            Form::Name(name) => self.name(name, &|| place.span(expr), place),
            Form::Subject => {
                let subject = self.subject(expr, place)?;
                Some(Meaning::Path(Path {
                    subject,
                    single: None,
                    segments: vec![],
                }))
            }
            Form::Call(name, arguments) => self.call(expr, name, arguments, place),
            Form::Index(within, key) => self.index(expr, within, key, place),
            Form::Every(within) => match self.meaning(within, place)? {
                Meaning::Path(mut path) => {
                    path.segments.push(Segment::All);
                    Some(Meaning::Path(path))
                }
                _ => self.fail(place.error(expr, "`[*]` goes in the path of an object's field")),
            },
            Form::Matchers(metric, matchers) => self.matchers(metric, matchers, place),
            Form::Not(operand) => place.value(
                expr,
                Op::Not(self.typed_value(operand, Type::Bool, place)?),
                Type::Bool,
            ),
            Form::Negate(operand) => {
                let term = self.value(operand, place)?;
                let ty = term.ty;
                if !ty.is_numeric() {
                    return self.fail(place.error(expr, format!("cannot negate {ty}")));
                }
                place.value(expr, Op::Negate(term), ty)
            }
            Form::Binary(operator, a, b) => self.binary(expr, *operator, a, b, place),
            Form::Where(objects, condition) => {
                let set = self.objects(objects, place)?;
                Some(Meaning::Objects(set.narrowed(self.typed_value(
                    condition,
                    Type::Bool,
                    place.on(&set),
                )?)))
            }
        }
    }

    fn value(&mut self, expr: &Expr, place: Place) -> Option<Term> {
        let meaning = self.meaning(expr, place)?;
        self.value_of(meaning, place.source(expr), &|| place.span(expr))
    }

    /// Every one is checked, even after one has failed.
    fn values(&mut self, exprs: &[Expr], place: Place) -> Option<Vec<Term>> {
        let terms: Vec<_> = exprs.iter().map(|expr| self.value(expr, place)).collect();
        terms.into_iter().collect()
    }

    fn typed_value(&mut self, expr: &Expr, wanted: Type, place: Place) -> Option<Term> {
        match self.value(expr, place)? {
            term if term.ty.fits(wanted) => Some(term),
            term => self.fail(place.error(expr, format!("expected {wanted}, found {}", term.ty))),
        }
    }

    fn value_of(&mut self, meaning: Meaning, text: &str, span: &dyn Fn() -> Span) -> Option<Term> {
        let (what, help) = match meaning {
            Meaning::Value(term) => return Some(term.written_as(text)),
            Meaning::Record(name, ty) => {
                return Some(Term::new(Op::Probe(Probe::Record(name)), ty, text));
            }
            Meaning::Groups(name, _) => {
                return Some(Term::new(Op::Probe(Probe::Record(name)), Type::Map, text));
            }
            Meaning::Group => {
                return Some(Term::new(Op::Map(self.group_entries()), Type::Map, text));
            }
            Meaning::Query(query) => {
                let last = Probe::Query(query, Statistic::Last);
                return Some(Term::new(Op::Probe(last), Type::Number, text));
            }
            Meaning::Path(path) => return self.field(path, text, span),
            Meaning::Rate(metric) => return self.window_rate(metric, text, span),
            Meaning::Objects(_) => (
                "a selection",
                format!("write `count({text})`, `none({text})` or `ready({text})`"),
            ),
            Meaning::Source(_) => (
                "a source",
                format!("name one of its metrics: `{text}.some_total`"),
            ),
            Meaning::Metric(_) => (
                "a metric",
                "wrap it in `delta`, `rate`, `last` or a statistic such as `p99`".into(),
            ),
            Meaning::Timer(timer) => (
                match timer.measure {
                    Measure::Entries => "one count per object",
                    Measure::Throughput => "one rate per second",
                    _ => "one duration per object",
                },
                "wrap it in a statistic such as `p99` or `max`".into(),
            ),
            Meaning::OverTime(_) => (
                "a series over the phase",
                "wrap it in a statistic such as `avg` or `max`".into(),
            ),
        };
        self.fail(Diagnostic::at(&span(), format!("`{text}` is {what}, not a value")).help(help))
    }

    fn objects(&mut self, expr: &Expr, place: Place) -> Option<Set> {
        match self.meaning(expr, place)? {
            Meaning::Objects(set) => Some(set),
            _ => self.fail(
                place
                    .error(expr, format!("`{}` is not a selection", place.source(expr)))
                    .help(not_a_selection(place.source(expr))),
            ),
        }
    }

    fn subject(&mut self, expr: &Expr, place: Place) -> Option<Subject> {
        match place.subject {
            Subject::None => self.fail(
                place
                    .error(expr, "there is no object to test here")
                    .help("put it after `where`, as in `count(pods where ...)`"),
            ),
            subject => Some(subject),
        }
    }

    fn slot(&mut self, selection: usize, field: Field, span: &dyn Fn() -> Span) -> usize {
        let entry = self.selections[selection].fields.entry(field);
        let slot = entry.index();
        entry.or_insert_with(span);
        slot
    }

    fn field(&mut self, path: Path, text: &str, span: &dyn Fn() -> Span) -> Option<Term> {
        let ty = if path.segments.contains(&Segment::All) {
            Type::List
        } else {
            Type::Any
        };
        let Subject::Of(selection) = path.subject else {
            return Some(Term::new(Op::Field(0), ty, text));
        };
        if let Err(why) =
            watch::check_builtin_path(&self.selections[selection].filter.kind, &path.segments)
        {
            return self.fail(Diagnostic::at(&span(), why));
        }
        let field = Term::new(
            Op::Field(self.slot(selection, Field::Path(path.segments), span)),
            ty,
            text,
        );
        Some(match path.single {
            Some(set) => Term::new(Op::Probe(Probe::Single(set, field)), ty, text),
            None => field,
        })
    }

    /// Whether the set's fields can be read directly, as in `web.status.replicas`.
    pub fn is_one_object(&self, set: &Set) -> bool {
        let is_named = self.selections[set.selection].filter.name.is_some();
        set.filter.is_none() && (is_named || set.only.is_some())
    }

    /// An object as a template sees it: a map that holds just the `paths` that the template reads.
    pub fn fields_read(
        &mut self,
        set: &Set,
        name: &str,
        paths: Vec<Vec<&str>>,
        span: &dyn Fn() -> Span,
    ) -> Option<Term> {
        if paths.iter().any(Vec::is_empty) {
            let error = Diagnostic::at(&span(), format!("`{name}` is an object, not a value"));
            return self
                .fail(error.help(format!("write one of its fields: `{name}.metadata.name`")));
        }
        self.fields_below(set, name, &paths, 0, span)
    }

    /// The `paths` agree in their first `depth` keys.
    fn fields_below(
        &mut self,
        set: &Set,
        name: &str,
        paths: &[Vec<&str>],
        depth: usize,
        span: &dyn Fn() -> Span,
    ) -> Option<Term> {
        if let Some(keys) = paths.iter().find(|keys| keys.len() == depth) {
            let path = Path {
                subject: Subject::Of(set.selection),
                single: Some(set.clone()),
                segments: keys.iter().map(|key| Segment::Key((*key).into())).collect(),
            };
            let field = self.field(path, &format!("{name}.{}", keys.join(".")), span)?;
            // The type decides the stand-in, and a manifest takes no number for these.
            let is_text = matches!(
                keys[..],
                ["metadata", "name" | "namespace" | "uid"]
                    | ["metadata", "labels" | "annotations", _]
                    | ["spec", "nodeName"]
            );
            return Some(if is_text {
                Term {
                    ty: Type::Text,
                    ..field
                }
            } else {
                field
            });
        }
        let mut entries = Vec::new();
        for key in IndexSet::<&str>::from_iter(paths.iter().map(|keys| keys[depth])) {
            let below: Vec<_> = paths
                .iter()
                .filter(|keys| keys[depth] == key)
                .cloned()
                .collect();
            entries.push((
                key.to_owned(),
                self.fields_below(set, name, &below, depth + 1, span)?,
            ));
        }
        Some(Term::new(Op::Map(entries), Type::Any, name))
    }
}

fn not_a_selection(name: &str) -> String {
    match name {
        "pods" | "nodes" => {
            format!("a name of this scenario hides the built-in `{name}`; rename it")
        }
        _ => "declare selections under `objects`".into(),
    }
}
