//! `by`: which parts of an expression it groups, and the name `group`.

use std::rc::Rc;

use super::{Meaning, Place, Subject};
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::{GroupBy, Grouping, Op, Probe, Series, Slots, Term, Type};
use crate::syntax::expression::Expr;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Span, Text};
use crate::watch::{self, Field, Segment};

/// A step's `by`, as written.
pub struct By {
    pub entries: Rc<[GroupBy]>,
    /// Where an object holds each entry.
    paths: Vec<(Vec<Segment>, Span)>,
    span: Span,
}

impl Planner {
    pub fn by(&mut self, node: &Node, scope: &Scope) -> Option<By> {
        let items = node.items().unwrap_or(std::slice::from_ref(node));
        let (mut entries, mut paths) = (Vec::<GroupBy>::new(), Vec::new());
        for item in items {
            let (entry, path) = self.group_by(item, scope)?;
            if entries.iter().any(|other| other.name == entry.name) {
                let message = format!("two entries of `by` would be `group.{}`", entry.name);
                return self.fail(Diagnostic::at(&item.span, message));
            }
            entries.push(entry);
            paths.push((path, item.span.clone()));
        }
        if entries.is_empty() {
            return self.fail(Diagnostic::at(&node.span, "`by` needs a label or a field"));
        }
        Some(By {
            entries: entries.into(),
            paths,
            span: node.span.clone(),
        })
    }

    fn group_by(&mut self, item: &Node, scope: &Scope) -> Option<(GroupBy, Vec<Segment>)> {
        let unfit = || {
            Diagnostic::at(
                &item.span,
                "expected a label, or a field such as `.spec.nodeName`",
            )
        };
        let written = self.problems.keep(item.text().map_err(|_| unfit()))?;
        let name = self.rendered(&written, scope)?;
        if !name.starts_with('.') {
            if name.is_empty() || name.contains([' ', ',', '(', '[', '"', '=']) {
                return self.bad_value(unfit().help("write several as a list: `[verb, code]`"));
            }
            let path = ["metadata", "labels", &name].map(|key| Segment::Key(key.into()));
            return Some((
                GroupBy {
                    name,
                    is_label: true,
                },
                path.into(),
            ));
        }
        let text = Text {
            value: name.into(),
            ..written
        };
        let place = Place {
            subject: Subject::Unknown,
            ..Place::top(&text, scope)
        };
        let expr = self.start(&text)?;
        let path = match self.meaning(&expr, place)? {
            Meaning::Path(path) if !path.segments.contains(&Segment::All) => path.segments,
            _ => return self.fail(unfit()),
        };
        let name = path.iter().rev().find_map(|segment| match segment {
            Segment::Key(key) => Some(key.clone()),
            _ => None,
        })?;
        Some((
            GroupBy {
                name,
                is_label: false,
            },
            path,
        ))
    }

    /// Plans an expression that sees `group`, and has its phase follow it for each group.
    pub fn grouped(
        &mut self,
        by: &By,
        plan: impl FnOnce(&mut Self) -> Option<Term>,
    ) -> Option<(Term, Grouping)> {
        self.expansion.by = by.entries.clone();
        let term = plan(self);
        self.expansion.by = Rc::default();
        let term = term?;
        let (mut slots, mut unknown) = (Vec::new(), vec![None; by.paths.len()]);
        for selection in term.grouped_selections() {
            let mut of_kind = Slots::new();
            for ((path, span), unknown) in by.paths.iter().zip(&mut unknown) {
                let kind = &self.selections[selection].filter.kind;
                let known = watch::check_builtin_path(kind, path);
                let known = known.map_err(|why| *unknown = Some(Diagnostic::at(span, why)));
                let field = Field::Path(path.clone());
                of_kind.push(
                    known
                        .ok()
                        .map(|()| self.slot(selection, field, &|| span.clone())),
                );
            }
            slots.push((selection, of_kind));
        }
        let grouping = Grouping {
            by: by.entries.clone(),
            slots,
        };
        if !self.has_groups(&term, &grouping) {
            let message = format!("`{}` reads nothing that this can group", term.text);
            let error = Diagnostic::at(&by.span, message).help(
                "a field groups objects, and a label groups objects and metrics; a record needs the same `by`",
            );
            return self.bad_value(unknown.into_iter().flatten().next().unwrap_or(error));
        }
        self.follow_groups(&term, &grouping, &by.span)?;
        Some((term, grouping))
    }

    /// Whether some part of the term can have every entry of the `by`.
    fn has_groups(&self, term: &Term, Grouping { by, slots }: &Grouping) -> bool {
        let has_all = |op: &Op| match op {
            Op::Probe(probe)
                if let Some(names) = probe.record().and_then(|r| self.grouped_by(r)) =>
            {
                by.iter().all(|entry| names.contains(&entry.name))
            }
            Op::Probe(probe) if probe.metric().is_some() || probe.query().is_some() => {
                by.iter().all(|entry| entry.is_label)
            }
            _ => false,
        };
        slots.iter().any(|(_, slots)| !slots.contains(&None)) || term.has_part(has_all)
    }

    fn follow_groups(&mut self, term: &Term, grouping: &Grouping, span: &Span) -> Option<()> {
        let mut parts = Vec::new();
        term.walk(&mut |part| parts.push(part));
        for part in parts {
            let Op::Probe(Probe::Statistic(_, series)) = &*part.op else {
                continue;
            };
            if matches!(series, Series::OverTime(of) if of.grouped_selections().len() > 1) {
                let message = format!("`{}` reads several selections", part.text);
                let error = Diagnostic::at(span, message);
                return self.fail(error.help("with `by`, give each an `over_time` of its own"));
            }
            let is_followed = !self.is_dead() && !part.reads.variable;
            let Some(phase) = self.phase.as_mut().filter(|_| is_followed) else {
                continue;
            };
            match series {
                Series::Timer(timer) => phase.follows.time(grouping.timer(timer)),
                Series::OverTime(of) => phase.follows.track(grouping.over_time(of)),
                _ => {}
            }
        }
        Some(())
    }

    /// The names of a record's `by`, if it has one.
    pub fn grouped_by(&self, record: &str) -> Option<&[String]> {
        let mut made = self.made().chain(self.made_in_all.as_deref());
        made.find_map(|made| made.grouped.get(record))
            .map(Vec::as_slice)
    }

    /// A grouped record stands for all of its groups, unless the step's `by` picks one.
    pub(super) fn record_meaning(&self, name: &str, ty: Type) -> Meaning {
        let is_picked = |name: &String| self.expansion.by.iter().any(|by| by.name == *name);
        match self.grouped_by(name) {
            Some(names) if !names.iter().all(is_picked) => Meaning::Groups(name.into(), ty),
            _ => Meaning::Record(name.into(), ty),
        }
    }

    /// Each name of `group`, with its value.
    pub(super) fn group_entries(&self) -> Vec<(String, Term)> {
        let entry = |(position, by): (usize, &GroupBy)| {
            let ty = if by.is_label { Type::Text } else { Type::Any };
            let text = format!("group.{}", by.name);
            let term = Term::new(Op::Probe(Probe::Group(position)), ty, &text);
            (by.name.clone(), term)
        };
        self.expansion.by.iter().enumerate().map(entry).collect()
    }

    pub(super) fn group_entry(&mut self, name: &str, key: &Expr, place: Place) -> Option<Meaning> {
        let entries = self.group_entries();
        if let Some((_, term)) = entries.iter().find(|(known, _)| known == name) {
            return Some(Meaning::Value(term.clone()));
        }
        let names: Vec<_> = entries.into_iter().map(|(name, _)| name).collect();
        let error = place.error(key, format!("`group` has no `{name}`"));
        self.fail(error.help(format!("it has {}", crate::syntax::quoted_list(names))))
    }
}
