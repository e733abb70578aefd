//! `apply` of a kustomize folder or a Helm chart, which its own tool renders when the step is planned.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use serde_json::Value as Json;

use super::StepSite;
use crate::plan::eval::{At, NoRun};
use crate::plan::input::rendered::Rendered;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::values::term::Reads;
use crate::plan::{Bound, Op, Term, Type};
use crate::sandbox::render::{self, Format, Source};
use crate::syntax::document::{self, Document};
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Span, scalar};

const CHART_OPTIONS: [&str; 3] = ["values", "release", "namespace"];

/// Helm runs once for each, before the run.
const MAX_RELEASES: u64 = 1000;

/// What a step's options say about its charts.
pub(super) struct Releases {
    /// One for each `index` if the options read it. Their paths are empty.
    each: Vec<Source>,
    /// The names that the options read.
    names: Vec<String>,
    met_chart: Cell<bool>,
    /// How many of the step's manifests a tool has rendered.
    pub rendered: Cell<usize>,
}

impl Default for Releases {
    fn default() -> Releases {
        Releases {
            each: vec![Source::default()],
            names: vec![],
            met_chart: Cell::new(false),
            rendered: Cell::new(0),
        }
    }
}

impl Planner {
    pub(super) fn releases(
        &mut self,
        site: StepSite,
        count: Option<&Term>,
        is_template: bool,
        scope: &Scope,
    ) -> Option<Releases> {
        let mut options = Vec::new();
        for key in CHART_OPTIONS {
            if let Some(node) = site.fields.get(key).filter(|node| !node.is_null()) {
                options.push((key, node, self.chart_option(key, node, is_template, scope)?));
            }
        }
        let reads_index = |bound: &Bound| bound.terms().any(|term| term.reads.index);
        let mut last = 1;
        if let Some(count) = count.filter(|_| options.iter().any(|(.., bound)| reads_index(bound)))
        {
            let span = &site.fields.get("count")?.span;
            last = self.known(count, span, |value| match value.as_count()? {
                count @ 0..=MAX_RELEASES => Ok(count.max(1)),
                _ => Err(value.is_not(&format!("within the limit of {MAX_RELEASES} releases"))),
            })?;
        }
        let mut each = Vec::new();
        for index in 1..=last {
            let mut source = Source::default();
            for (key, node, bound) in &options {
                let value = bound.render(At {
                    index,
                    ..At::new(&NoRun)
                });
                let value = value.map_or_else(|error| self.bad_value(error), Some)?;
                let name = |value| Some(document::as_text(value)).filter(|name| !name.is_empty());
                match *key {
                    "values" => source.values = self.chart_values(value, &node.span)?,
                    "release" => source.release = name(value),
                    _ => source.namespace = name(value),
                }
            }
            each.push(source);
        }
        let names = options.iter().flat_map(|(.., bound)| &bound.names);
        Some(Releases {
            each,
            names: names.map(|(name, _)| name.clone()).collect(),
            ..Releases::default()
        })
    }

    fn chart_option(
        &mut self,
        key: &str,
        node: &Node,
        is_template: bool,
        scope: &Scope,
    ) -> Option<Bound> {
        let document = match key {
            "values" if is_template || node.text().is_ok() => {
                Document::inline(node, scalar::as_kubectl)
            }
            "values" => Ok(Document::Fixed(document::to_json(node, scalar::as_kubectl))),
            _ => node.text().and_then(|text| Document::text(&text)),
        };
        let bound = self.bind_manifest(document.map(Rc::new), scope)?;
        let is_known = |term: &Term| {
            Reads {
                index: false,
                ..term.reads
            } == Reads::default()
        };
        let Some((name, _)) = bound.names.iter().find(|(_, term)| !is_known(term)) else {
            return Some(bound);
        };
        let message = format!("`{name}` is not known before the run, when charts are rendered");
        let help = "use parameters, `index`, or the variable of a loop over a list that is known";
        self.fail(Diagnostic::at(&node.span, message).help(help))
    }

    /// The maps of values, with each file read.
    fn chart_values(&mut self, written: Json, span: &Span) -> Option<Vec<Json>> {
        let list = match written {
            Json::Array(list) => list,
            one => vec![one],
        };
        let read = |values| match values {
            Json::Object(_) => Some(values),
            Json::String(path) => {
                let path = self.files.need(&span.file, &path);
                let values = render::read_values(&path);
                (self.problems)
                    .keep(values.map_err(|error| Diagnostic::at(span, error.to_string())))
            }
            _ => self.bad_value(Diagnostic::at(
                span,
                "expected a map, a file, or a list of them",
            )),
        };
        list.into_iter().map(read).collect()
    }

    /// The objects that a tool makes of `path`, or `None` if it holds plain manifests.
    pub(super) fn rendered_manifest(
        &mut self,
        path: &Path,
        span: &Span,
        releases: &Releases,
    ) -> Option<Bound> {
        let format = Format::of(path);
        let mut each = Vec::new();
        for options in &releases.each {
            let source = Source {
                path: path.to_owned(),
                ..options.clone()
            };
            let place = Rendered::place(&source, &self.run.namespace);
            let rendered = match self.cache.rendered.get(&place) {
                Some(known) => known,
                None if format == Format::Plain && !place.is_file() => return None,
                None => self.render(source, format, &place, span),
            };
            each.push(rendered.document.clone());
            self.files.add_rendered(place, rendered);
        }
        releases.rendered.update(|count| count + 1);
        releases
            .met_chart
            .update(|met| met || format != Format::Kustomization);
        let index = || {
            (
                "index".into(),
                Term::new(Op::Position, Type::Number, "index"),
            )
        };
        let (document, names) = match &each[..] {
            [only] => (only.clone(), vec![]),
            _ => (Rc::new(Document::ByIndex(each)), vec![index()]),
        };
        Some(Bound { document, names })
    }

    /// What fails to render has no objects, since with stand-ins for its values that is no mistake.
    fn render(&mut self, source: Source, format: Format, place: &Path, span: &Span) -> Rendered {
        let options = format!("{:?}", (&source.values, &source.release, &source.namespace));
        let names_the_run = format == Format::Chart && options.contains(&self.run.id);
        let objects = match format {
            Format::Plain => Rendered::unpack(place),
            Format::Chart => self.install(source).map_err(|error| error.to_string()),
            Format::Kustomization => {
                let folder = Source {
                    path: source.path,
                    ..Source::default()
                };
                folder.documents().map_err(|error| error.to_string())
            }
        };
        let rendered = |objects: Vec<Json>| Rendered {
            document: Rc::new(Document::Fixed(objects.into())),
            names_the_run,
        };
        match objects {
            Ok(objects) => {
                if objects.is_empty() && self.has_real_values() {
                    (self.problems).add(Diagnostic::at(span, "this renders no object").warning());
                }
                self.cache
                    .rendered
                    .insert(place.to_owned(), rendered(objects))
            }
            Err(cause) => {
                self.bad_value::<()>(Diagnostic::at(span, cause));
                rendered(vec![])
            }
        }
    }

    /// As with `helm install`, an object that names no namespace goes into the release's.
    fn install(&self, mut chart: Source) -> Result<Vec<Json>, render::Error> {
        let given = chart.namespace.clone();
        chart.namespace = given.clone().or_else(|| Some(self.run.namespace.clone()));
        let mut objects = chart.documents()?;
        for object in objects.iter_mut().filter(|_| given.is_some()) {
            let namespace = &mut object["metadata"]["namespace"];
            if namespace.as_str().is_none_or(str::is_empty) {
                *namespace = given.clone().into();
            }
        }
        Ok(objects)
    }

    /// Refuses options that would otherwise have no effect, silently.
    pub(super) fn check_releases(&mut self, site: StepSite, releases: &Releases, manifests: usize) {
        for key in CHART_OPTIONS.iter().filter(|_| !releases.met_chart.get()) {
            if let Some(node) = site.fields.get(key) {
                let error = Diagnostic::at(&node.span, format!("`{key}` is for a Helm chart"));
                let help = "a chart is a folder with a `Chart.yaml`, or a `.tgz`; a manifest's template takes `with`";
                self.problems.add(error.help(help));
            }
        }
        if releases.rendered.get() < manifests {
            return;
        }
        for (key, _) in site.fields.entries("with", &mut self.problems) {
            if !releases.names.iter().any(|name| *name == *key.value) {
                let message = format!(
                    "nothing reads `{}`, since what Helm or kustomize renders is no template",
                    key.value
                );
                let help =
                    "a chart takes `values`, and a kustomize folder is changed by an overlay";
                self.problems
                    .add(Diagnostic::at(&key.span, message).help(help));
            }
        }
    }
}
