//! What names mean at one place in a scenario.

use std::cell::Cell;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::plan::{Op, Set, Term};
use crate::syntax::Text;

#[derive(Clone)]
pub enum Binding {
    Term(Term),
    Objects(Set),
    Source(usize),
    Definition(Rc<Definition>),
    /// Its declaration has a mistake, which is reported once, there.
    Broken,
}

pub struct Definition {
    pub text: Text,
    pub used: Cell<bool>,
}

pub type Names = IndexMap<String, Binding>;

#[derive(Clone, Default)]
pub struct Scope(Rc<Level>);

#[derive(Default)]
struct Level {
    names: Names,
    outer: Vec<Scope>,
}

impl Scope {
    pub fn with(&self, names: Names) -> Scope {
        Scope(Rc::new(Level {
            names,
            outer: vec![self.clone()],
        }))
    }

    pub fn with_term(&self, name: &str, term: Term) -> Scope {
        self.with(Names::from([(name.to_owned(), Binding::Term(term))]))
    }

    /// This scope's names, and `other`'s where it has none.
    pub fn or(&self, other: &Scope) -> Scope {
        Scope(Rc::new(Level {
            names: Names::new(),
            outer: vec![self.clone(), other.clone()],
        }))
    }

    /// The outermost scope that has any names.
    pub fn built_in(&self) -> &Scope {
        let outer = self
            .0
            .outer
            .first()
            .filter(|outer| !outer.0.outer.is_empty());
        outer.map_or(self, Scope::built_in)
    }

    /// The binding, and the scope that made it.
    pub fn find(&self, name: &str) -> Option<(&Binding, &Scope)> {
        match self.0.names.get(name) {
            Some(binding) => Some((binding, self)),
            None => self.0.outer.iter().find_map(|outer| outer.find(name)),
        }
    }

    /// Whether it lies in a step that counts its items, even if another name hides `index`.
    pub fn has_index(&self) -> bool {
        let own = self.0.names.get("index");
        matches!(own, Some(Binding::Term(term)) if matches!(*term.op, Op::Position))
            || self.0.outer.iter().any(Scope::has_index)
    }

    pub fn names(&self) -> Vec<String> {
        let outer = self.0.outer.iter().flat_map(Scope::names);
        let mut names: Vec<_> = self.0.names.keys().cloned().chain(outer).collect();
        names.sort();
        names.dedup();
        names
    }
}
