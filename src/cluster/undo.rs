//! Taking one change back out of an object that others may have changed since.

use indexmap::IndexSet;
use serde_json::{Map, Value as Json};

use super::discovery::items;

/// Fields that identify an element of a list, the most telling first.
const ELEMENT_KEYS: [&str; 7] = [
    "name",
    "mountPath",
    "containerPort",
    "port",
    "key",
    "type",
    "uid",
];
/// Maps whose entries stand alone, so that ours can leave and another's stay.
const SHARED_MAPS: [&str; 7] = [
    "status",
    "metadata",
    "labels",
    "annotations",
    "data",
    "binaryData",
    "nodeSelector",
];
const WRITABLE_METADATA: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];

/// The part of an object that a patch of it, or of this subresource, can change.
pub(super) fn writable(object: &Json, subresource: Option<&str>) -> Json {
    let mut fields = object.as_object().cloned().unwrap_or_default();
    match subresource {
        Some("status") => fields.retain(|key, _| key == "status" || key == "metadata"),
        _ => _ = fields.shift_remove("status"),
    }
    if let Some(Json::Object(metadata)) = fields.get_mut("metadata") {
        metadata.retain(|key, _| WRITABLE_METADATA.contains(&key.as_str()));
    }
    fields.into()
}

/// Two maps without the entries that they share.
pub(super) fn difference(before: &Json, after: &Json) -> (Json, Json) {
    let (Json::Object(before), Json::Object(after)) = (before, after) else {
        return (before.clone(), after.clone());
    };
    let (mut old, mut new) = (before.clone(), after.clone());
    for (key, was) in before {
        match after.get(key) {
            Some(is) if is == was => {
                old.shift_remove(key);
                new.shift_remove(key);
            }
            Some(is) => (old[key], new[key]) = difference(was, is),
            None => {}
        }
    }
    (old.into(), new.into())
}

/// The JSON merge patch that turns `from` into `to`.
pub(super) fn merge_patch(from: &Json, to: &Json) -> Json {
    let (Json::Object(from_map), Json::Object(to_map)) = (from, to) else {
        return to.clone();
    };
    let keys = from_map.keys().chain(to_map.keys());
    keys.filter(|&key| from[key] != to[key])
        .map(|key| (key.clone(), merge_patch(&from[key], &to[key])))
        .collect()
}

/// `now`, with each value that went from `before` to `after`, and is still so, as it was.
pub(super) fn undo(before: &Json, after: &Json, now: &Json) -> Json {
    undo_field("", before, after, now)
}

/// The fields that went from `before` to `after`, and are not as they were in `now`. Of their
/// values only numbers are shown, since text may be a Secret's.
pub(super) fn not_undone(path: &str, before: &Json, after: &Json, now: &Json) -> Vec<String> {
    if before == after || now == before {
        return Vec::new();
    }
    let name = path.rsplit('.').next().unwrap_or_default();
    match now {
        Json::Object(_) if before.is_object() || after.is_object() => {
            let within = |key: &String| {
                not_undone(
                    &format!("{path}.{key}"),
                    &before[key],
                    &after[key],
                    &now[key],
                )
            };
            keys_of(before, after)
                .into_iter()
                .flat_map(within)
                .collect()
        }
        Json::Array(_) if let Some(key) = element_key(name, [before, after, now]) => {
            let elements = items(before).chain(items(after));
            let identities: IndexSet<_> = elements.map(|element| identity(key, element)).collect();
            let within = |id: &Json| {
                let [before, after, now] = [before, after, now].map(|list| {
                    let same = items(list).find(|element| identity(key, element) == id);
                    same.unwrap_or(&Json::Null)
                });
                let path = format!("{path}[{id}]");
                match before.is_null() && !now.is_null() {
                    true => vec![format!("`{path}`")],
                    false => not_undone(&path, before, after, now),
                }
            };
            identities.into_iter().flat_map(within).collect()
        }
        Json::Number(_) if before.is_number() => vec![format!("`{path}` (was {before}, is {now})")],
        // Someone took out the map or list that held what the run added.
        Json::Null if before.as_object().is_some_and(Map::is_empty) => Vec::new(),
        _ => vec![format!("`{path}`")],
    }
}

fn keys_of<'a>(before: &'a Json, after: &'a Json) -> IndexSet<&'a String> {
    let sides = [before, after].into_iter().filter_map(Json::as_object);
    sides.flat_map(Map::keys).collect()
}

/// Null stands for an absent field.
fn undo_field(name: &str, before: &Json, after: &Json, now: &Json) -> Json {
    if before == after {
        return now.clone();
    }
    if now == after {
        return before.clone();
    }
    let is_map = |side: &Json| side.is_object() || (side.is_null() && SHARED_MAPS.contains(&name));
    match now {
        Json::Object(fields) if is_map(before) && is_map(after) => {
            undo_map(before, after, fields.clone())
        }
        Json::Array(elements) => match element_key(name, [before, after, now]) {
            Some(key) => undo_list(key, before, after, elements.clone()),
            None => now.clone(),
        },
        _ => now.clone(),
    }
}

fn undo_map(before: &Json, after: &Json, mut now: Map<String, Json>) -> Json {
    for key in keys_of(before, after) {
        let current = now.get(key).unwrap_or(&Json::Null);
        match undo_field(key, &before[key], &after[key], current) {
            Json::Null if current.is_null() => None,
            Json::Null => now.shift_remove(key),
            value => now.insert(key.clone(), value),
        };
    }
    now.into()
}

fn undo_list(key: &str, before: &Json, after: &Json, mut now: Vec<Json>) -> Json {
    let find = |list: &Json, like: &Json| {
        let same = |element: &&Json| identity(key, element) == identity(key, like);
        items(list).find(same).cloned()
    };
    now.retain_mut(
        |element| match (find(before, element), find(after, element)) {
            (Some(was), Some(ours)) => {
                *element = undo(&was, &ours, element);
                true
            }
            (None, Some(added)) => added != *element,
            (_, None) => true,
        },
    );
    for (index, was) in items(before).enumerate() {
        let present = now.iter().any(|e| identity(key, e) == identity(key, was));
        if !present && find(after, was).is_none() {
            now.insert(index.min(now.len()), was.clone());
        }
    }
    now.into()
}

/// A field that tells the elements of each list apart. Without one, a list is a single value.
fn element_key(name: &str, lists: [&Json; 3]) -> Option<&'static str> {
    if name == "finalizers" {
        return Some("");
    }
    let identifies = |key: &str, list: &Json| {
        let mut seen = std::collections::HashSet::new();
        items(list).all(|element| !element[key].is_null() && seen.insert(&element[key]))
    };
    ELEMENT_KEYS
        .into_iter()
        .find(|key| lists.iter().all(|list| identifies(key, list)))
}

fn identity<'a>(key: &str, element: &'a Json) -> &'a Json {
    if key.is_empty() {
        element
    } else {
        &element[key]
    }
}
