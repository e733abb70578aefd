//! What the variants of one scenario would each read or parse again. Mistakes are not kept, so
//! that each variant reports its own.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::rc::Rc;

use crate::plan::input::rendered::Rendered;
use crate::sandbox::Spec;
use crate::syntax::document::Document;
use crate::syntax::expression::Expr;
use crate::syntax::yaml::Node;

#[derive(Default)]
pub struct Cache {
    pub fragments: Memo<PathBuf, Node>,
    /// By their path, and whether they are read as templates.
    pub manifests: Memo<(PathBuf, bool), Rc<Document>>,
    /// By their [place](Rendered::place).
    pub rendered: Memo<PathBuf, Rendered>,
    /// By their text, and the names with a hyphen that they were parsed with.
    pub expressions: Memo<(Rc<str>, Vec<String>), Rc<Expr>>,
    /// The latest sandbox that had no mistake.
    pub sound_sandbox: RefCell<Option<Spec>>,
}

pub struct Memo<K, V>(RefCell<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.0.borrow().get(key).cloned()
    }

    pub fn get_or<E>(&self, key: K, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        if let Some(known) = self.get(&key) {
            return Ok(known);
        }
        Ok(self.insert(key, make()?))
    }

    pub fn insert(&self, key: K, value: V) -> V {
        self.0.borrow_mut().insert(key, value.clone());
        value
    }
}
