//! Rendering manifests into the objects to send.

use serde_json::Value as Json;

use crate::plan::Bound;
use crate::plan::eval::At;
use crate::syntax::{Diagnostic, Span, document, scalar};

/// What a manifest renders to.
#[derive(Default)]
pub struct Rendered {
    /// With any `List` opened.
    pub objects: Vec<Json>,
    pub warnings: Vec<Diagnostic>,
}

/// `step` is where an inline manifest is written.
pub fn render(manifest: &Bound, at: At, step: &Span) -> Result<Rendered, Diagnostic> {
    let (context, mut rendered) = (manifest.context(at)?, Rendered::default());
    let mut add = |span: &Span, document| {
        collect(document, &mut rendered.objects).map_err(|why| Diagnostic::at(span, why))
    };
    match &manifest.document.render_manifests(&context)? {
        Some(file) => {
            for node in &file.documents {
                add(&node.span, document::to_json(node, scalar::as_kubectl))?;
            }
            rendered.warnings.clone_from(&file.warnings);
        }
        None => add(step, manifest.document.render(&context)?)?,
    }
    Ok(rendered)
}

/// The objects of a manifest. The planner has shown its warnings.
pub fn objects(manifest: &Bound, at: At, step: &Span) -> Result<Vec<Json>, Diagnostic> {
    Ok(render(manifest, at, step)?.objects)
}

/// The objects of all of a step's manifests, in order.
pub fn of_all(manifests: &[Bound], at: At, step: &Span) -> Result<Vec<Json>, Diagnostic> {
    let mut all = Vec::new();
    for manifest in manifests {
        all.extend(objects(manifest, at, step)?);
    }
    Ok(all)
}

/// `Kind/name`, or the start of the name if the rest is generated.
pub fn describe(object: &Json) -> String {
    let metadata = &object["metadata"];
    let name = metadata["name"]
        .as_str()
        .or(metadata["generateName"].as_str());
    format!(
        "{}/{}",
        object["kind"].as_str().unwrap_or_default(),
        name.unwrap_or_default()
    )
}

/// The items of a `List`. Those of a typed one, such as a `ConfigMapList`, may leave out their kind.
fn open_list(list: &mut Json) -> Option<Json> {
    let kind = list["kind"].as_str()?.strip_suffix("List")?.to_owned();
    let mut items = match list.get_mut("items")? {
        Json::Array(items) => std::mem::take(items),
        Json::Null => Vec::new(),
        _ => return None,
    };
    for item in items.iter_mut().filter(|item| item.is_object()) {
        if item["kind"].is_null() && item["apiVersion"].is_null() {
            (item["kind"], item["apiVersion"]) = (kind.clone().into(), list["apiVersion"].clone());
        }
    }
    Some(items.into())
}

fn collect(mut document: Json, objects: &mut Vec<Json>) -> Result<(), String> {
    if let Some(items) = open_list(&mut document) {
        document = items;
    }
    if let Json::Array(items) = document {
        return items
            .into_iter()
            .try_for_each(|item| collect(item, objects));
    }
    for key in ["apiVersion", "kind"] {
        if document[key].as_str().is_none_or(str::is_empty) {
            return Err(format!("this manifest has no `{key}`"));
        }
    }
    let metadata = &document["metadata"];
    let lacks = |key: &str| metadata[key].is_null() || metadata[key] == "";
    if lacks("name") && lacks("generateName") {
        return Err("this manifest has neither `metadata.name` nor `metadata.generateName`".into());
    }
    let own = ["name", "generateName", "namespace"].map(|key| (key.to_owned(), &metadata[key]));
    let maps = ["labels", "annotations"].into_iter().flat_map(|map| {
        let entries = metadata[map].as_object().into_iter().flatten();
        entries.map(move |(key, value)| (format!("{map}.{key}"), value))
    });
    if let Some((path, value)) = own
        .into_iter()
        .chain(maps)
        .find(|(_, v)| !v.is_string() && !v.is_null())
    {
        return Err(format!(
            "`metadata.{path}` must be text, not {value}; put it in quotes"
        ));
    }
    objects.push(document);
    Ok(())
}
