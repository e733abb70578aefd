//! A scenario's `exports`.

use std::rc::Rc;

use crate::plan::input::fields::Fields;
use crate::plan::input::scenario::unreadable;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::{Binding, Scope};
use crate::plan::{Export, Op, Probe, Term, Type, Value};
use crate::syntax::document::Document;
use crate::syntax::template::Template;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, File, Text};

impl Planner {
    pub fn export(&mut self, node: &Node, scope: &Scope) -> Option<Export> {
        let fields = Fields::read(
            node,
            &["template", "to", "when", "per", "with"],
            &mut self.problems,
        )?;
        let per = fields.text("per", &mut self.problems);
        if let Some(Text { value, span }) = per
            .as_ref()
            .filter(|per| !["run", "phase"].contains(&&*per.value))
        {
            self.problems.add(
                Diagnostic::at(span, format!("cannot export per `{value}`"))
                    .suggest(value, ["run", "phase"]),
            );
        }
        let per_phase = per.is_some_and(|per| &*per.value == "phase");
        let given = |name| Term::new(Op::Probe(Probe::Given(name)), Type::Any, name);
        let mut scope = scope.with_term("results", given("results"));
        if per_phase {
            scope = scope.with_term("phase", given("phase"));
        }
        let path_scope = self.path_scope(&fields, &scope);
        let scope = scope.with(self.arguments(&fields, &scope));
        let when = fields
            .get("when")
            .map(|node| self.expression(node, Type::Bool, &scope));
        let to = fields
            .need("to", &mut self.problems)
            .and_then(|node| self.text(node, &path_scope));
        let written = fields.need("template", &mut self.problems)?;
        let name = self.static_text(written, &scope)?;
        let path = self.files.need(&node.span.file, &name);
        let file = self
            .problems
            .keep(File::read(&path).map_err(|e| unreadable(&path, &e, Some(&written.span))))?;
        let template = self.problems.keep(Template::parse(&file.whole()))?;
        let template = self.bind(Rc::new(Document::File(template)), &scope)?;
        // A folder that arrives in a parameter was typed in the user's shell, not in this file.
        let base = if to.as_ref()?.text.starts_with("{{") {
            Default::default()
        } else {
            node.span.file.sibling("")
        };
        let when = match when {
            Some(term) => Some(term?),
            None => None,
        };
        let texts = template.terms().chain(&when).map(|term| &*term.text);
        let names_metrics = texts
            .chain([&*file.text])
            .any(|text| text.contains("metrics"));
        let export = Export {
            names_metrics,
            template,
            to: to?,
            base,
            when,
            per_phase,
        };
        let terms = export
            .template
            .terms()
            .chain([&export.to])
            .chain(&export.when);
        if let Some(live) = terms.into_iter().find(|term| reads_cluster(term)) {
            let error = Diagnostic::at(
                &node.span,
                format!(
                    "an export cannot read `{}`: the run is over by then",
                    live.text
                ),
            );
            return self.fail(error.help("`record` it, and read it from `results` or `phase`"));
        }
        Some(export)
    }

    /// What `to` sees. The variant's name is a constant like a parameter, but may name no folder.
    fn path_scope(&mut self, fields: &Fields, scope: &Scope) -> Scope {
        let mut scope = scope.clone();
        if let Some((Binding::Term(term), _)) = scope.find("variant")
            && let Op::Const(Value::Text(name)) = &*term.op
        {
            let segment = Value::text(Export::path_segment(name));
            scope = scope.with_term("variant", Term::constant(segment, "variant"));
        }
        scope.with(self.arguments(fields, &scope))
    }
}

impl Export {
    /// `text` with whatever could lead to another folder percent-encoded.
    pub fn path_segment(text: &str) -> String {
        let encoded = text.replace('/', "%2F").replace('\0', "%00");
        // A filter such as `trim` could leave just the dots.
        match text.contains("..") || !text.contains(char::is_alphanumeric) {
            true => encoded.replace('.', "%2E"),
            false => encoded,
        }
    }
}

fn reads_cluster(term: &Term) -> bool {
    let mut found = false;
    term.walk(&mut |part| {
        found |= matches!(&*part.op, Op::Probe(probe) if !matches!(probe, Probe::Given(_)))
    });
    found
}
