//! Rendering manifests into the objects to send.

use serde_json::Value as Json;

use super::Bound;
use super::eval::At;
use crate::syntax::document::{self, Document};
use crate::syntax::{Diagnostic, Span};

/// The objects of a manifest, with any `List` opened. `step` is where an inline one is written.
pub fn objects(manifest: &Bound, at: At, step: &Span) -> Result<Vec<Json>, Diagnostic> {
    let documents = match &*manifest.document {
        Document::File(template) => document::render_file(template, &manifest.context(at)?)?,
        _ => vec![(step.clone(), manifest.render(at)?)],
    };
    let mut objects = Vec::new();
    for (span, document) in documents {
        collect(document, &mut objects).map_err(|why| Diagnostic::at(&span, why))?;
    }
    Ok(objects)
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

fn collect(mut document: Json, objects: &mut Vec<Json>) -> Result<(), String> {
    if document["kind"]
        .as_str()
        .is_some_and(|kind| kind.ends_with("List"))
        && document["items"].is_array()
    {
        document = document["items"].take();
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
