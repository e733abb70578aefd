//! What a name in an expression or a template refers to.

use super::{Meaning, Place, Subject};
use crate::plan::planner::scope::{Binding, Definition, Scope};
use crate::plan::planner::{PhaseState, Planner};
use crate::plan::{Flag, Op, Probe, Term, Type};
use crate::syntax::{Diagnostic, Span, Text, nearest};

const MAX_EXPANSIONS: usize = 500;
const MAX_NESTED_DEFINITIONS: usize = 16;

pub const FLAGS: [(&str, Flag); 4] = [
    ("ready", Flag::Ready),
    ("scheduled", Flag::Scheduled),
    ("deleting", Flag::Deleting),
    ("current", Flag::Current),
];

impl Planner {
    /// The value of a name in a template.
    pub fn lookup(&mut self, name: &str, span: &dyn Fn() -> Span, scope: &Scope) -> Option<Term> {
        if let Some((Binding::Term(term), _)) = scope.find(name) {
            return Some(term.clone());
        }
        self.expansion.definitions = 0;
        let text = Text {
            value: name.into(),
            span: span(),
        };
        let meaning = self.name(name, span, Place::top(&text, scope))?;
        // Only the run knows a record's groups, so a map without any is no stand-in for them.
        let is_open = matches!(meaning, Meaning::Groups(..));
        let term = self.value_of(meaning, name, span)?;
        let ty = if is_open { Type::Any } else { term.ty };
        Some(Term { ty, ..term })
    }

    pub fn record_type(&self, name: &str) -> Option<Type> {
        self.made().find_map(|made| made.records.get(name).copied())
    }

    /// A round is planned with few of the others tried, so any record of the plan may come before it.
    fn recorded_in_other_round(&self, name: &str) -> Option<Type> {
        self.made_in_all.as_ref()?.records.get(name).copied()
    }

    /// Checks a definition that nothing uses. One from an included file may need names that only
    /// other scenarios have, so only its syntax is checked.
    pub fn check_definition(&mut self, text: &Text, is_shared: bool, scope: &Scope) {
        if let Some(expr) = self.start(text).filter(|_| !is_shared) {
            self.phase = Some(PhaseState::default());
            let place = Place {
                subject: Subject::Unknown,
                may_be_gone: true,
                ..Place::top(text, scope)
            };
            self.unreachable(|planner| planner.meaning(&expr, place));
            self.phase = None;
        }
    }

    pub(super) fn name(
        &mut self,
        name: &str,
        span: &dyn Fn() -> Span,
        place: Place,
    ) -> Option<Meaning> {
        let flag = FLAGS
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, flag)| *flag);
        let has_subject = !matches!(place.subject, Subject::None);
        if let Some(flag) = flag.filter(|_| has_subject) {
            if let Some((Binding::Definition(_), _)) = place.scope.find(name) {
                let error =
                    Diagnostic::at(&span(), format!("`{name}` is both built in and defined"));
                return self.fail(error.help("give the definition another name"));
            }
            return Some(Meaning::Value(Term::new(Op::Flag(flag), Type::Bool, name)));
        }
        match place.scope.find(name) {
            Some((Binding::Term(term), _)) => Some(Meaning::Value(term.clone())),
            Some((Binding::Objects(set), _)) => Some(Meaning::Objects(set.clone())),
            Some((Binding::Source(source), _)) => Some(Meaning::Source(*source)),
            Some((Binding::Definition(definition), home)) => {
                self.expand(name, definition, home, span, place)
            }
            Some((Binding::Broken, _)) => None,
            None if let Some(source) = self.source_of_requests(name) => {
                Some(Meaning::Source(source))
            }
            None if name == "elapsed" => Some(Meaning::Value(Term::new(
                Op::Probe(Probe::Elapsed),
                Type::Duration,
                name,
            ))),
            None => match self
                .record_type(name)
                .or(self.recorded_in_other_round(name))
            {
                Some(ty) => Some(self.record_meaning(name, ty)),
                None if let Some(meaning) = self.yielding_name(name, place) => Some(meaning),
                None => self.fail(self.unknown(name, &span(), flag.is_some(), place)),
            },
        }
    }

    /// The built-in names that give way to any of the scenario's own.
    fn yielding_name(&self, name: &str, place: Place) -> Option<Meaning> {
        let value = |op, ty| Some(Meaning::Value(Term::new(op, ty, name)));
        match (name, place.subject) {
            _ if self.made_later.records.contains_key(name) => None,
            ("now", _) => value(Op::Probe(Probe::Now), Type::Any),
            ("exists", _) if place.may_be_gone => value(Op::Flag(Flag::Exists), Type::Bool),
            ("gone", _) if place.may_be_gone => value(Op::Flag(Flag::Gone), Type::Bool),
            ("group", _) if !self.expansion.by.is_empty() => Some(Meaning::Group),
            ("group", Subject::Unknown) => value(Op::Probe(Probe::Group(0)), Type::Any),
            _ => None,
        }
    }

    fn unknown(&self, name: &str, span: &Span, is_flag: bool, place: Place) -> Diagnostic {
        if self.made_later.records.contains_key(name) {
            return Diagnostic::at(span, format!("`{name}` is read before it is recorded"));
        }
        if self.made_later.counted.contains(name) {
            return Diagnostic::at(
                span,
                format!("`{name}` is read before the step that has `as: {name}`"),
            );
        }
        let error = Diagnostic::at(span, format!("unknown name `{name}`"));
        if is_flag {
            return error.help(format!(
                "`{name}` tests one object: write `count(pods where {name})` or `all(pods, {name})`"
            ));
        }
        if name == "index" {
            return error.help("`index` exists in an `apply` that has `count`");
        }
        if name == "group" {
            return error.help("`group` exists in a `check`, `warn` or `record` that has `by`");
        }
        if ["exists", "gone"].contains(&name) {
            return error.help(format!(
                "`{name}` is a condition of a timer, as in `time_between(pods, exists, gone)`; to wait for objects to go, write `none(pods)`"
            ));
        }
        let mut known = place.scope.names();
        known.extend(self.made.records.keys().cloned().chain(["elapsed".into()]));
        known.extend(self.made.counted.iter().cloned());
        known.retain(|known| {
            !["true", "false", "null"].contains(&known.as_str()) || known.eq_ignore_ascii_case(name)
        });
        if !matches!(place.subject, Subject::None) {
            if ["metadata", "spec", "status", "data"].contains(&name) {
                return error.help(format!(
                    "a field of the object starts with a dot: `.{name}`"
                ));
            }
            known.extend(FLAGS.map(|(flag, _)| flag.to_owned()));
        }
        if span.file.text[..span.start].ends_with('-') && span.line().contains(".labels.") {
            return error
                .help("a key with a hyphen goes in brackets: `.metadata.labels[\"app-name\"]`");
        }
        let is_in_template = &*place.text.value == name;
        let is_near = nearest(name, &known).is_some();
        let mut error = error.suggest(name, known);
        if !is_near && !is_in_template {
            error.notes.push(format!(
                "text needs quotes: `\"{name}\"`; a kind needs a selection under `objects`"
            ));
        }
        error
    }

    /// A definition means what it would in its own file, and also sees the loop variables and the
    /// object at the place where it is used.
    fn expand(
        &mut self,
        name: &str,
        definition: &Definition,
        home: &Scope,
        span: &dyn Fn() -> Span,
        place: Place,
    ) -> Option<Meaning> {
        definition.used.set(true);
        if self.expansion.open.iter().any(|open| open == name) {
            return self.fail(Diagnostic::at(
                &span(),
                format!("`{name}` is defined in terms of itself"),
            ));
        }
        self.expansion.definitions += 1;
        if self.expansion.definitions > MAX_EXPANSIONS
            || self.expansion.open.len() >= MAX_NESTED_DEFINITIONS
        {
            let limit = format!(
                "{MAX_EXPANSIONS} uses of definitions in one expression, nested {MAX_NESTED_DEFINITIONS} deep"
            );
            return self.fail(Diagnostic::over_limit(
                &span(),
                format!("this is over the limit of {limit}"),
            ));
        }
        let expr = self.parse(&definition.text)?;
        let inner = Place {
            text: &definition.text,
            scope: &home.or(place.scope),
            ..place
        };
        self.expansion.open.push(name.to_owned());
        let meaning = self.meaning(&expr, inner);
        self.expansion.open.pop();
        meaning
    }
}
