//! A document, with a term for each name that its templates read.

use std::rc::Rc;

use minijinja::value::Serde;
use serde_json::Value as Json;

use crate::plan::eval::At;
use crate::plan::{Fault, Op, Term};
use crate::syntax::Diagnostic;
use crate::syntax::document::Document;
use crate::syntax::template::Context;

#[derive(Clone, Debug)]
pub struct Bound {
    pub document: Rc<Document>,
    pub names: Vec<(String, Term)>,
}

impl Bound {
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.names.iter().map(|(_, term)| term)
    }

    pub fn context(&self, at: At) -> Result<Context, Diagnostic> {
        let mut pairs = Vec::with_capacity(self.names.len());
        for (name, term) in &self.names {
            if let Op::Draw(draw, seed, arguments) = &*term.op
                && arguments.is_empty()
            {
                pairs.push((name.as_str(), draw.for_template(name, seed.at(at))));
                continue;
            }
            let value = at.eval(term).map_err(|fault| self.failed(name, &fault))?;
            pairs.push((name.as_str(), Context::from(Serde(value.to_manifest()))));
        }
        Ok(Context::from_pairs(pairs))
    }

    pub fn render(&self, at: At) -> Result<Json, Diagnostic> {
        self.document.render(&self.context(at)?)
    }

    /// The same document with what it reads of the run fixed as of now, so that each `index` of a
    /// step sees the same.
    pub fn frozen(&self, at: At) -> Result<Bound, Diagnostic> {
        let freeze = |name: &str, term: &Term| match &*term.op {
            _ if !term.reads.run => Ok(term.clone()),
            Op::Render(inner) => Ok(Term::new(Op::Render(inner.frozen(at)?), term.ty, name)),
            _ if term.reads.index => Ok(term.clone()),
            _ => at
                .eval(term)
                .map(|value| Term::constant(value, name))
                .map_err(|f| self.failed(name, &f)),
        };
        let names = self
            .names
            .iter()
            .map(|(name, term)| Ok((name.clone(), freeze(name, term)?)));
        Ok(Bound {
            document: self.document.clone(),
            names: names.collect::<Result<_, _>>()?,
        })
    }

    fn failed(&self, name: &str, fault: &Fault) -> Diagnostic {
        let templates = self.document.templates();
        let reader = templates
            .iter()
            .find(|template| template.names().any(|read| read == name));
        let message = format!("`{name}` has no value: {fault}");
        Diagnostic {
            span: reader.map(|template| template.span_of(name)),
            ..Diagnostic::new(message).because(fault.cause())
        }
    }
}
