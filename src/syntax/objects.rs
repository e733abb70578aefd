//! From the documents of a manifest to Kubernetes objects.

use serde_json::Value as Json;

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

/// Adds the objects of one document, or says what makes it no manifest.
pub fn collect(mut document: Json, objects: &mut Vec<Json>) -> Result<(), String> {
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
