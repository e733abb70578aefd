//! Reading one field of a scenario as an expression, a template or a value known before the run.

use std::rc::Rc;
use std::time::Duration;

use crate::plan::eval::{At, NoRun, Rehearsal};
use crate::plan::input::fields::Fields;
use crate::plan::planner::Planner;
use crate::plan::planner::context::Evaluation;
use crate::plan::planner::scope::{Binding, Scope};
use crate::plan::{Bound, Fault, Op, Set, Term, Type, Value, operators};
use crate::syntax::document::{Document, Reading};
use crate::syntax::template::is_template;
use crate::syntax::yaml::{Content, Node};
use crate::syntax::{Cause, Diagnostic, Span, Text, nearest, scalar};

impl Planner {
    pub fn expression(&mut self, node: &Node, wanted: Type, scope: &Scope) -> Option<Term> {
        let text = node.text().map_err(|_| {
            node.unexpected("an expression")
                .help("if it starts with `[` or holds `: `, put it in single quotes")
        });
        let text = self.problems.keep(text)?;
        let term = self.compile(&text, scope)?;
        self.typed(term, wanted, &node.span)
    }

    /// A number, a duration or a flag, written either as an expression or as a template.
    pub fn setting(&mut self, node: &Node, wanted: Type, scope: &Scope) -> Option<Term> {
        match &node.content {
            Content::Scalar { value, .. } if is_template(value) => {
                let term = self.data(node, scope)?;
                self.typed(term, wanted, &node.span)
            }
            _ => self.expression(node, wanted, scope),
        }
    }

    pub fn duration(&mut self, node: &Node, scope: &Scope) -> Option<Term> {
        let term = self.setting(node, Type::Duration, scope)?;
        self.check_value(&term, &node.span, Value::as_duration)
            .map(|()| term)
    }

    /// Rejects a term whose value is already known and which `read` does not take.
    pub fn check_value<T>(
        &mut self,
        term: &Term,
        span: &Span,
        read: fn(&Value) -> Result<T, Fault>,
    ) -> Option<()> {
        match term.value().map(read) {
            Some(Err(fault)) => self.bad_value(fault.at(span)),
            _ => Some(()),
        }
    }

    fn typed(&mut self, term: Term, wanted: Type, span: &Span) -> Option<Term> {
        let reads_as_duration =
            operators::is_zero(&term) || term.value().is_some_and(|v| v.as_duration().is_ok());
        if !(term.ty.fits(wanted) || wanted == Type::Duration && reads_as_duration) {
            let error = Diagnostic::at(span, format!("expected {wanted}, found {}", term.ty));
            return self.fail(match (wanted, term.ty) {
                (Type::Duration, Type::Number) => error.help("give it a unit, as in `30s`"),
                (Type::Bool, _) => {
                    error.help("compare it with something, as in `count(pods) >= 3`")
                }
                _ => error,
            });
        }
        if term.is_static()
            && let Err(fault) = At::new(&NoRun).eval(&term)
        {
            return self.bad_value(match fault {
                Fault::NoData(why) => Diagnostic::at(span, why.to_string()),
                fault => fault.at(span),
            });
        }
        self.uses(&term);
        Some(term)
    }

    /// The value of a term that must be known before the run, or in a part that is
    /// [`deferrable`](Self::deferrable), before its step.
    pub fn known<T>(
        &mut self,
        term: &Term,
        span: &Span,
        read: impl Fn(&Value) -> Result<T, Fault>,
    ) -> Option<T> {
        let may_defer = self.context.mode.evaluation == Evaluation::BeforeStep && !term.reads.index;
        let value = match term.value().or(self.context.supplied.get(&term.key)) {
            Some(value) => value.clone(),
            None if may_defer && !term.is_static() => {
                self.uses(term);
                self.deferred.push(term.clone());
                self.start_guessing();
                At::new(&Rehearsal).eval(term).ok()?
            }
            None => {
                let error = Diagnostic::at(span, "this must be known before the run starts");
                return self.bad_value(error.help(match term.reads.seed {
                    true => "a random value is drawn when its step runs; use a parameter here",
                    false => "use parameters, or the variable of a loop over a list that is known",
                }));
            }
        };
        read(&value).map_or_else(|fault| self.bad_value(fault.at(span)), Some)
    }

    /// A name that may read the run, such as a milestone's. `None` if it is absent or empty.
    pub fn optional_name(&mut self, node: Option<&Node>, scope: &Scope) -> Option<String> {
        self.deferrable(|planner| planner.optional_text(node, scope), String::new)
    }

    pub fn static_duration(&mut self, node: &Node, scope: &Scope) -> Option<Duration> {
        let term = self.setting(node, Type::Duration, scope)?;
        self.known(&term, &node.span, Value::as_duration)
    }

    pub fn static_count(&mut self, node: &Node, scope: &Scope) -> Option<u64> {
        let term = self.setting(node, Type::Number, scope)?;
        self.known(&term, &node.span, Value::as_count)
    }

    /// A flag that is false if it is absent.
    pub fn flag(&mut self, node: Option<&Node>, scope: &Scope) -> bool {
        let Some(node) = node else { return false };
        let written = node
            .text()
            .ok()
            .filter(|text| scope.find(&text.value).is_none());
        written
            .and_then(|text| scalar::yaml_1_1_bool(&text.value))
            .unwrap_or_else(|| {
                let term = self.setting(node, Type::Bool, scope);
                term.and_then(|term| self.known(&term, &node.span, Value::as_bool))
                    .unwrap_or(false)
            })
    }

    /// A `when` that is known before the run, and is true if it is absent.
    pub fn is_on(&mut self, fields: &Fields, scope: &Scope) -> bool {
        fields.get("when").is_none() || self.flag(fields.get("when"), scope)
    }

    /// Text as typed, with its templates.
    pub fn text(&mut self, node: &Node, scope: &Scope) -> Option<Term> {
        let text = self.problems.keep(node.text())?;
        self.template(&text, scope)
    }

    fn template(&mut self, text: &Text, scope: &Scope) -> Option<Term> {
        let document = self.problems.keep(Document::text(text))?;
        self.rendering(document, &text.value, scope)
    }

    pub fn static_text(&mut self, node: &Node, scope: &Scope) -> Option<String> {
        let text = self.problems.keep(node.text())?;
        self.rendered(&text, scope)
    }

    pub fn rendered(&mut self, text: &Text, scope: &Scope) -> Option<String> {
        let term = self.template(text, scope)?;
        self.known(&term, &text.span, |value| Ok(value.to_text()))
    }

    /// Text that is `None` if it is absent or empty.
    pub fn optional_text(&mut self, node: Option<&Node>, scope: &Scope) -> Option<String> {
        node.and_then(|node| self.static_text(node, scope))
            .filter(|text| !text.is_empty())
    }

    /// Any YAML value, with its templates.
    pub fn data(&mut self, node: &Node, scope: &Scope) -> Option<Term> {
        // Going through a template would turn a duration into text.
        if let Some(name) = sole_name(node).filter(|name| scope.find(&name.value).is_some()) {
            let term = self.compile(&name, scope)?;
            self.uses(&term);
            return Some(term);
        }
        let document = self.problems.keep(Document::inline(node, as_written))?;
        self.rendering(document, node.span.source(), scope)
    }

    /// The selection that a value such as `"{{ target }}"` passes on.
    pub fn passed_selection(&mut self, node: &Node, scope: &Scope) -> Option<Set> {
        let name = sole_name(node).filter(|name| self.is_selection(name, scope))?;
        self.compile_set(&name, scope)
    }

    /// What `with` passes on. A lone name may also be a selection or a source.
    pub fn argument(&mut self, node: &Node, scope: &Scope) -> Binding {
        match sole_name(node).and_then(|name| scope.find(&name.value)) {
            Some((passed @ (Binding::Objects(_) | Binding::Source(_)), _)) => passed.clone(),
            _ => self
                .data(node, scope)
                .map_or(Binding::Broken, Binding::Term),
        }
    }

    fn rendering(&mut self, document: Document, written: &str, scope: &Scope) -> Option<Term> {
        let bound = self.bind(Rc::new(document), scope)?;
        let sample = self.rehearse(&bound, |at| bound.render(at))?;
        let term = Term::new(Op::Render(bound), Type::Any, written);
        Some(match sample {
            Some(json) if term.is_static() => Term::constant(Value::from_json(&json), written),
            _ => term,
        })
    }

    /// YAML to send, with its templates.
    pub fn inline(&mut self, node: &Node, reading: Reading, scope: &Scope) -> Option<Bound> {
        let document = self.problems.keep(Document::inline(node, reading))?;
        let bound = self.bind(Rc::new(document), scope)?;
        self.rehearse(&bound, |at| bound.render(at)).map(|_| bound)
    }

    /// Renders with stand-ins for what only the run knows. `Some(None)` if that failed, but may
    /// have done so because of them.
    pub fn rehearse<T>(
        &mut self,
        bound: &Bound,
        render: impl Fn(At) -> Result<T, Diagnostic>,
    ) -> Option<Option<T>> {
        let is_unsure =
            |term: &Term| (term.reads.run || term.reads.variable) && term.ty == Type::Any;
        match render(At::new(&Rehearsal)) {
            Ok(rendered) => Some(Some(rendered)),
            Err(error) if matches!(error.cause, Cause::Malformed | Cause::OverLimit) => {
                self.fail(error)
            }
            Err(error) if let Some(near) = misspelt_key(&error, bound) => {
                self.fail(error.help(format!("did you mean `{near}`?")))
            }
            Err(_) if bound.terms().any(is_unsure) => Some(None),
            Err(error) => self.bad_value(error),
        }
    }

    /// Looks up every name that the document reads, in any of its branches.
    pub fn bind(&mut self, document: Rc<Document>, scope: &Scope) -> Option<Bound> {
        let (mut names, mut sound) = (Vec::<(String, Term)>::new(), true);
        for template in document.templates() {
            for name in template.names() {
                let is_known = scope.find(name).is_some() || self.record_type(name).is_some();
                if names.iter().any(|(bound, _)| bound == name)
                    || !is_known && template.guards(name)
                {
                    continue;
                }
                let span = || template.span_of(name);
                if !is_known
                    && template.calls(name)
                    && let Some(function) = self.template_draw(name, &span(), scope)
                {
                    names.push((name.to_owned(), function));
                    continue;
                }
                let templates = document.templates();
                let paths = templates
                    .iter()
                    .flat_map(|template| template.paths_from(name));
                let term = match scope.find(name) {
                    Some((Binding::Objects(set), _)) if self.is_one_object(set) => {
                        self.fields_read(set, name, paths.collect(), &span)
                    }
                    _ => self.lookup(name, &span, scope),
                };
                match term {
                    Some(term) => names.push((name.to_owned(), term)),
                    None => sound = false,
                }
            }
            for (name, member) in template.members().filter(|(name, _)| *name == "run") {
                let facts = ["id", "namespace", "sandbox", "folder"];
                if !facts.contains(&member) {
                    let error =
                        Diagnostic::at(&template.span_of(name), format!("`run` has no `{member}`"));
                    sound = self.fail(error.suggest(member, facts)).unwrap_or(false);
                }
            }
        }
        names.iter().for_each(|(_, term)| self.uses(term));
        sound.then_some(Bound { document, names })
    }
}

/// The key that was likely meant, if `error` is about a path such as `sizes.smal` into a known map.
fn misspelt_key(error: &Diagnostic, bound: &Bound) -> Option<String> {
    let Cause::Undefined(path) = &error.cause else {
        return None;
    };
    let mut keys = path.split('.');
    let first = keys.next()?;
    let mut value = bound
        .names
        .iter()
        .find(|(name, _)| name == first)?
        .1
        .value()?;
    for key in keys {
        let Value::Map(map) = value else { break };
        match map.get(key) {
            Some(inner) => value = inner,
            None => return nearest(key, &Vec::from_iter(map.keys())).map(str::to_owned),
        }
    }
    None
}

/// The name in a value that is exactly `{{ name }}`.
pub fn sole_name(node: &Node) -> Option<Text> {
    let text = node.text().ok()?;
    let name = text.value.strip_prefix("{{")?.strip_suffix("}}")?.trim();
    let start = text.value.find(name)?;
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    is_name.then(|| Text {
        value: name.into(),
        span: text.span_of(start..start + name.len()),
    })
}

/// Like a parameter's value, but `1.10` is more likely a version than a number.
fn as_written(text: &str) -> serde_json::Value {
    match scalar::as_data(text) {
        serde_json::Value::Number(n) if n.is_f64() && text.ends_with('0') => text.into(),
        other => other,
    }
}
