//! `use`: steps or phases from another file, with parameters of their own.

use std::path::Path;
use std::rc::Rc;

use super::StepSite;
use crate::plan::input::fields::Fields;
use crate::plan::input::params::Param;
use crate::plan::input::scenario::{Declarations, identity, read_yaml};
use crate::plan::planner::Planner;
use crate::plan::planner::scope::{Binding, Names};
use crate::plan::{Action, Term};
use crate::shipped;
use crate::syntax::template::is_template;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Span};

const KEYS: &[&str] = &[
    "description",
    "params",
    "require",
    "objects",
    "define",
    "metrics",
    "steps",
    "phases",
];
const MAX_DEPTH: usize = 16;

pub struct Fragment {
    root: Node,
    declared: Declarations,
}

impl Planner {
    pub(super) fn use_fragment(&mut self, site: StepSite) -> Option<Action> {
        let span = &site.value.span;
        let written = self.static_text(site.value, site.scope)?;
        // A file wins over a name.
        let shipped =
            shipped::fragment(&written).filter(|_| !span.file.sibling(&written).is_file());
        let (path, outer) = match shipped {
            // It must mean the same in any scenario, and every copy of perfdsl has its file.
            Some(unpacked) => (self.problems.keep(unpacked)?, site.scope.built_in()),
            None => (self.files.need(&span.file, &written), site.scope),
        };
        let id = identity(&path);
        if self.context.fragments_open.contains(&id) {
            let error = Diagnostic::at(span, format!("`{}` uses itself", path.display()));
            return self.fail(error.help("fragments cannot recurse; loop with `repeat` or `each`"));
        }
        if self.context.fragments_open.len() >= MAX_DEPTH {
            let message = format!("this is over the limit of {MAX_DEPTH} nested fragments");
            return self.fail(Diagnostic::over_limit(span, message));
        }
        let fragment = self.fragment(&path, span)?;
        let Some(body) = fragment.root.get(site.level.key()) else {
            return self.fail(Diagnostic::at(
                span,
                format!(
                    "`{}` has no `{}`, which is what goes here",
                    path.display(),
                    site.level.key()
                ),
            ));
        };
        let found = self.problems.count();
        let params = self.fragment_params(&fragment, site);
        self.context.fragments_open.push(id);
        let scope = self.declare(&fragment.declared, &outer.with(params));
        let steps = self.steps(body, site.level, &scope);
        self.context.fragments_open.pop();
        self.problems.reached_from(found, span);
        Some(Action::Group(steps.into()))
    }

    fn fragment(&mut self, path: &Path, span: &Span) -> Option<Rc<Fragment>> {
        if !self.fragments.contains_key(path) {
            let read = || read_yaml(path, Some(span));
            let root = self.cache.fragments.get_or(path.to_owned(), read);
            let root = self.problems.keep(root)?;
            let mut declared = Declarations::default();
            declared.add(
                &Fields::read(&root, KEYS, &mut self.problems)?,
                &mut self.problems,
            );
            self.fragments
                .insert(path.to_owned(), Rc::new(Fragment { root, declared }));
        }
        self.fragments.get(path).cloned()
    }

    fn fragment_params(&mut self, fragment: &Fragment, site: StepSite) -> Names {
        let params = &fragment.declared.params;
        let given = site.fields.entries("with", &mut self.problems);
        for (key, _) in given
            .iter()
            .filter(|(key, _)| params.iter().all(|param| param.name.value != key.value))
        {
            let error = Diagnostic::at(
                &key.span,
                format!("the fragment has no parameter `{}`", key.value),
            );
            self.problems
                .add(error.suggest(&key.value, params.iter().map(|param| &param.name.value)));
        }
        let mut names = Names::new();
        for param in params {
            let name = &*param.name.value;
            let binding = match (
                site.fields.get("with").and_then(|with| with.get(name)),
                &param.default,
            ) {
                (Some(node), _) => self.fragment_argument(param, node, site),
                (None, Some(default)) => Some(Binding::Term(Term::constant(default.clone(), name))),
                (None, None) => self.fail(
                    Diagnostic::at(&site.value.span, format!("the fragment needs `{name}`"))
                        .help("give it under `with`"),
                ),
            };
            if param.secret
                && let Some(Binding::Term(term)) = &binding
                && let Some(value) = term.value()
            {
                self.secrets.add(&value.to_manifest());
            }
            names.insert(name.to_owned(), binding.unwrap_or(Binding::Broken));
        }
        names
    }

    fn fragment_argument(&mut self, param: &Param, node: &Node, site: StepSite) -> Option<Binding> {
        let value = match node.text() {
            Ok(text) if !is_template(&text.value) => param.read(node),
            _ => match self.argument(node, site.scope) {
                Binding::Term(term) => match term.value() {
                    Some(value) => param.convert(value.clone()),
                    None => return Some(Binding::Term(term)),
                },
                other => return Some(other),
            },
        };
        match value.and_then(|value| param.accept(param.default.as_ref(), value, &mut vec![])) {
            Ok(value) => Some(Binding::Term(Term::constant(value, &param.name.value))),
            Err(why) => self.bad_value(param.rejects(&node.span, &why)),
        }
    }
}
