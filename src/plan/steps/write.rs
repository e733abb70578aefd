//! `apply`

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::rc::Rc;

use super::StepSite;
use super::rendered::Releases;
use crate::plan::eval::At;
use crate::plan::input::scenario::unreadable;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::{Action, Apply, Bound, Op, Term, Type, Value, manifest};
use crate::sandbox::render;
use crate::syntax::document::{self, Document};
use crate::syntax::template::Template;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, File, Span, Text, nearest, scalar};

pub const MAX_COUNT: u64 = 10_000_000;

/// An object's name, namespace, kind and API version.
pub type Identity = [serde_json::Value; 4];
/// A manifest, an `index`, and the keys of the values that the manifest reads.
pub type Rendering = (*const Document, u64, Vec<u64>);

impl Planner {
    pub(super) fn apply(&mut self, site: StepSite) -> Option<Action> {
        let (pace, foreign) = (
            self.pace(site),
            self.flag(site.fields.get("foreign"), site.scope),
        );
        let mut scope = site.scope.clone();
        let count = site.fields.get("count").and_then(|node| {
            scope = scope.with_term("index", Term::new(Op::Position, Type::Number, "index"));
            let count = self.setting(node, Type::Number, site.scope)?;
            self.check_value(&count, &node.span, |value| match value.as_count()? {
                0..=MAX_COUNT => Ok(()),
                _ => Err(value.is_not(&format!("a count within the limit of {MAX_COUNT}"))),
            })?;
            Some(count)
        });
        let scope = scope.with(self.arguments(site.fields, &scope));
        let found = self.problems.count();
        let template = site.fields.get("template");
        let is_template = template.is_none() || self.flag(template, site.scope);
        let releases = self.releases(site, count.as_ref(), is_template, &scope)?;
        let manifests = self.manifests(site.value, is_template, &releases, &scope);
        let objects = manifests.as_ref().and_then(|manifests| {
            self.rehearse_manifests(manifests, count.is_some(), &site.value.span)
        });
        self.problems.reached_from(found, &site.value.span);
        let manifests = manifests?;
        let footprint = footprint(objects.as_ref(), &manifests, count.as_ref());
        self.check_with(site, &manifests);
        self.check_releases(site, &releases, manifests.len());
        // A template may rightly yield nothing for some values; a file that reads none never can.
        if objects.as_ref().is_some_and(|[first, _]| first.is_empty())
            && manifests.iter().all(|manifest| manifest.names.is_empty())
            && releases.rendered.get() == 0
        {
            self.error(&site.value.span, "this holds no object to apply");
        }
        if let Some([first, second]) = objects.filter(|_| {
            count
                .as_ref()
                .is_some_and(|n| n.value() != Some(&Value::number(1.0)))
        }) {
            let repeats = |(a, b): (&Identity, _)| a == b && !a[0].is_null();
            if !first.is_empty() && first.iter().zip(&second).all(repeats) {
                let warning = Diagnostic::at(
                    &site.value.span,
                    "every `index` names the same object, so this makes only one",
                );
                self.problems
                    .add(warning.help("put `{{ index }}` in its name").warning());
            }
        }
        Some(Action::Apply(Apply {
            manifests,
            footprint,
            count,
            pace: pace?,
            foreign,
        }))
    }

    /// The objects of the first two indexes, if they can be rendered before the run.
    pub(super) fn rehearse_manifests(
        &mut self,
        manifests: &[Bound],
        has_count: bool,
        span: &Span,
    ) -> Option<[Vec<Identity>; 2]> {
        let mut all = Some([vec![], vec![]]);
        for manifest in manifests {
            for index in 1..=1 + u64::from(has_count) {
                match (self.rehearse_manifest(manifest, index, span), &mut all) {
                    (Some(objects), Some(all)) => all[index as usize - 1].extend(objects),
                    _ => all = None,
                }
            }
        }
        all
    }

    fn rehearse_manifest(
        &mut self,
        manifest: &Bound,
        index: u64,
        span: &Span,
    ) -> Option<Vec<Identity>> {
        let key = (
            Rc::as_ptr(&manifest.document),
            index,
            manifest.terms().map(|term| term.key).collect(),
        );
        if let Some(known) = self.rehearsed.get(&key) {
            return Some(known.clone());
        }
        let manifest::Rendered { objects, warnings } = self.rehearse(manifest, |at| {
            manifest::render(manifest, At { index, ..at }, span)
        })??;
        warnings
            .into_iter()
            .for_each(|warning| self.problems.add(warning));
        let identity = |object: &serde_json::Value| {
            let places = [
                "/metadata/name",
                "/metadata/namespace",
                "/kind",
                "/apiVersion",
            ];
            places.map(|place| object.pointer(place).cloned().unwrap_or_default())
        };
        let identities: Vec<_> = objects.iter().map(identity).collect();
        // Only a file's document lives as long as the planner, so that its address stays its own.
        if matches!(
            *manifest.document,
            Document::File(_) | Document::Verbatim(_)
        ) {
            self.rehearsed.insert(key, identities.clone());
        }
        Some(identities)
    }

    /// A misspelt `with` would otherwise leave a parameter or a default in its place, silently.
    pub(super) fn check_with(&mut self, site: StepSite, manifests: &[Bound]) {
        let templates: Vec<_> = manifests
            .iter()
            .flat_map(|manifest| manifest.document.templates())
            .collect();
        let read: Vec<_> = templates
            .iter()
            .flat_map(|template| template.names())
            .collect();
        let given = site.fields.get("with");
        let unset: Vec<_> = read
            .iter()
            .filter(|name| given.and_then(|with| with.get(name)).is_none())
            .collect();
        for (key, _) in site.fields.entries("with", &mut self.problems) {
            if let Some(near) = nearest(&key.value, &unset)
                .filter(|_| !read.contains(&&*key.value) && key.value.len() > 2)
            {
                let error = Diagnostic::at(
                    &key.span,
                    format!("the manifest does not read `{}`", key.value),
                );
                self.problems
                    .add(error.help(format!("did you mean `{near}`?")));
            }
        }
    }

    pub(super) fn manifests(
        &mut self,
        node: &Node,
        is_template: bool,
        releases: &Releases,
        scope: &Scope,
    ) -> Option<Vec<Bound>> {
        if node.is_list() {
            let each: Vec<_> = node
                .items()
                .ok()?
                .iter()
                .map(|item| self.manifests(item, is_template, releases, scope))
                .collect();
            return Some(each.into_iter().collect::<Option<Vec<_>>>()?.concat());
        }
        let document = match node.text() {
            Err(_) if !node.is_map() => {
                return self.fail(node.unexpected("a file, a folder or a manifest"));
            }
            Err(_) if is_template => Document::inline(node, scalar::as_kubectl),
            Err(_) => Ok(Document::Fixed(document::to_json(node, scalar::as_kubectl))),
            Ok(text) if text.value.trim().contains('\n') => file_document(text, is_template),
            Ok(text) => {
                let written = self.rendered(&text, scope)?;
                let path = self.files.follow(&node.span.file, &written);
                if let Some(rendered) = self.rendered_manifest(&path, &node.span, releases) {
                    return Some(vec![rendered]);
                }
                let paths = render::manifest_files(&path)
                    .map_err(|error| Diagnostic::at(&node.span, error.to_string()));
                let paths = self.problems.keep(paths)?;
                let each: Vec<_> = paths
                    .iter()
                    .map(|path| self.manifest_file(path, &node.span, is_template, scope))
                    .collect();
                return each.into_iter().collect();
            }
        };
        Some(vec![self.bind_manifest(document.map(Rc::new), scope)?])
    }

    fn manifest_file(
        &mut self,
        path: &Path,
        span: &Span,
        is_template: bool,
        scope: &Scope,
    ) -> Option<Bound> {
        self.files.add(path);
        let key = (path.to_owned(), is_template);
        if let Some(known) = self.cache.manifests.get(&key) {
            return self.bind_manifest(Ok(known), scope);
        }
        let file = File::read(path).map_err(|error| unreadable(path, &error, Some(span)));
        let text = self.problems.keep(file)?.whole();
        let document = self
            .cache
            .manifests
            .get_or(key, || file_document(text, is_template).map(Rc::new));
        self.bind_manifest(document, scope)
    }

    /// A template that does not parse, or reads unknown names, may well be another tool's.
    pub(super) fn bind_manifest(
        &mut self,
        document: Result<Rc<Document>, Diagnostic>,
        scope: &Scope,
    ) -> Option<Bound> {
        let found = self.problems.count();
        let bound = self
            .problems
            .keep(document)
            .and_then(|document| self.bind(document, scope));
        let note = "if these braces are another tool's, `template: false` on the step applies the manifest as it is";
        self.problems.note_since(found, note);
        bound
    }
}

fn file_document(text: Text, is_template: bool) -> Result<Document, Diagnostic> {
    match is_template {
        true => Template::parse(&text).map(Document::File),
        false => Ok(Document::Verbatim(text)),
    }
}

/// Equal for two rounds of an `apply` that write the same kinds to the same namespaces.
fn footprint(
    objects: Option<&[Vec<Identity>; 2]>,
    manifests: &[Bound],
    count: Option<&Term>,
) -> u64 {
    let places = |objects: &Vec<Identity>| {
        let place = |[name, namespace, kind, version]: &Identity| {
            let is_named = kind == "Namespace" || kind == "CustomResourceDefinition";
            [if is_named { name } else { namespace }, kind, version].map(Clone::clone)
        };
        objects.iter().map(place).collect::<Vec<_>>()
    };
    let mut hasher = DefaultHasher::new();
    match objects.map(|[first, second]| (places(first), places(second))) {
        Some((first, second)) if first == second || count.is_none() => first.hash(&mut hasher),
        // Each index brings new places.
        Some(both) => (both, count.map(|count| count.key)).hash(&mut hasher),
        None => manifests.len().hash(&mut hasher),
    }
    hasher.finish()
}
