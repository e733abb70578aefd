//! One expression or source, planned outside any run.

use crate::plan::planner::context::Evaluation;
use crate::plan::planner::scope::{Binding, Names, Scope};
use crate::plan::planner::{PhaseState, Planner};
use crate::plan::*;
use crate::syntax::expression::{self, Expr, Form};
use crate::syntax::{Diagnostic, Diagnostics, Text};

/// The built-in names, and those of a scenario if there is one.
pub struct Inquiry {
    planner: Planner,
    scope: Scope,
}

impl Inquiry {
    /// Each of the sandbox's `processes` is a source, unless the scenario has taken its name.
    pub fn new(
        scenario: Option<(&Scenario, &Variant, &Inputs)>,
        run: &RunInfo,
        processes: &[String],
    ) -> Inquiry {
        let mut planner = Planner {
            run: run.clone(),
            ..Planner::default()
        };
        planner.context.mode.evaluation = Evaluation::Once;
        let plain = Variant::default();
        let mut scope = planner.built_in(scenario.map_or(&plain, |(_, variant, _)| variant), run);
        let mut sources = Names::new();
        for process in processes {
            let name = source_name(process);
            let endpoint = Endpoint::Process {
                name: process.clone(),
                path: "/metrics".into(),
            };
            sources.insert(name.clone(), Binding::Source(planner.sources.len()));
            planner.sources.push(Source {
                name,
                pprof: endpoint.clone(),
                endpoint,
                sample: None,
                enabled: true,
                prometheus: None,
                counted_depth: None,
            });
        }
        if let Some((scenario, variant, inputs)) = scenario {
            scope = scope.with(planner.parameters(scenario, variant, inputs, run).0);
            let early = planner.with_definitions(&scenario.shared, &scope, Names::new());
            planner.sandbox(scenario.root.get("sandbox"), &early);
            planner.processes.extend_from_slice(processes);
            scope = planner.declare(&scenario.shared, &scope);
        }
        let scope = scope.or(&Scope::default().with(sources));
        Inquiry { planner, scope }
    }

    /// The names in `text` that mean nothing yet, and so may be kinds.
    pub fn unknown_names(&self, text: &Text) -> Vec<String> {
        let parsed = expression::parse(text, &self.planner.hyphenated);
        let mut unknown: Vec<_> = parsed.iter().flat_map(names).map(str::to_owned).collect();
        let is_built_in =
            |name: &str| name == "elapsed" || compile::FLAGS.iter().any(|(flag, _)| *flag == name);
        unknown.retain(|name| self.scope.find(name).is_none() && !is_built_in(name));
        unknown
    }

    /// Makes a kind's name select all of its objects in the namespace.
    pub fn add_kind(&mut self, kind: &str) {
        let filter = Filter {
            kind: kind.into(),
            namespace: Some(self.planner.run.namespace.clone()),
            ..Filter::default()
        };
        let selection = self.planner.selection(kind, None, filter);
        let names = Names::from([(kind.to_owned(), Binding::Objects(Set::whole(selection)))]);
        self.scope = self.scope.or(&Scope::default().with(names));
    }

    pub fn compile(&mut self, text: &Text) -> Option<Term> {
        // It is read as if after a scrape of every source.
        self.planner.phase = Some(PhaseState {
            scraped: (0..self.planner.sources.len()).collect(),
            ..PhaseState::default()
        });
        let term = self.planner.compile(text, &self.scope)?;
        term.walk(&mut |part| {
            if let Op::Probe(probe) = &*part.op
                && (probe.follows_events() || matches!(probe, Probe::Elapsed))
            {
                // Within a definition, it is not in the text.
                let start = text.value.find(&*part.text);
                let span = start.map_or(text.span.clone(), |at| {
                    text.span_of(at..at + part.text.len())
                });
                let error = Diagnostic::at(&span, format!("`{}` needs a phase", part.text));
                self.planner
                    .problems
                    .add(error.help("it counts from a phase's start, so try it in a scenario"));
            }
        });
        for selection in term.selections() {
            let Selection { name, filter, .. } = &self.planner.selections[selection];
            if filter.owned {
                let message = format!("no run is under way, so `{name}` disregards its `owned`");
                self.planner
                    .problems
                    .add(Diagnostic::new(message).warning());
            }
        }
        Some(term)
    }

    /// The source of that name, if it can be scraped. A process may also go by its full name.
    pub fn source(&mut self, name: &Text) -> Option<usize> {
        let short = source_name(&name.value);
        match self.scope.find(&name.value).or(self.scope.find(&short)) {
            Some((Binding::Source(source), _)) => self
                .planner
                .scrapable(*source, &|| name.span.clone())
                .map(|()| *source),
            Some((Binding::Broken, _)) => None,
            _ => {
                let known = self.planner.sources.iter().map(|source| &source.name);
                let error = Diagnostic::new(format!("unknown source `{}`", name.value))
                    .help("give a URL, a path such as `/metrics`, a source of `--file`, or a process of `--sandbox`")
                    .suggest(&name.value, known.collect::<indexmap::IndexSet<_>>());
                self.planner.fail(error)
            }
        }
    }

    pub fn selections(&self) -> &[Selection] {
        &self.planner.selections
    }

    pub fn sources(&self) -> &[Source] {
        &self.planner.sources
    }

    pub fn secrets(&self) -> &Secrets {
        &self.planner.secrets
    }

    /// Moves the mistakes found so far to `problems`.
    pub fn report(&mut self, problems: &mut Diagnostics) {
        let mut found = std::mem::take(&mut self.planner.problems);
        found.hide(|text| self.planner.secrets.hide(text));
        problems.merge(found, None);
    }
}

fn source_name(process: &str) -> String {
    process.trim_start_matches("kube-").replace('-', "_")
}

fn names(expr: &Expr) -> Vec<&str> {
    match &expr.form {
        Form::Name(name) => vec![name],
        // In `{resource=deployments}` the quotes were forgotten, and no kind is meant.
        Form::Matchers(metric, _) => names(metric),
        _ => expr.parts().into_iter().flat_map(names).collect(),
    }
}
