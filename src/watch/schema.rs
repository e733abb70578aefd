//! Checks paths against a kind's schema, since a misspelt field would read as absent.
//!
//! OpenAPI is first reduced to shapes, which are JSON too: `"scalar"`, `"any"`, the name of a type,
//! `[shape]` for a list, or an object of fields in which `"*"` stands for any other key.

use serde_json::{Map, Value as Json, json};

use super::{Field, Segment};
use crate::cluster::{Client, Kind, is_built_in, items};
use crate::syntax::{nearest, quoted_list};

/// Named shapes.
pub type Types = Map<String, Json>;

/// The index of each path that the kind's schema lacks, with a message.
///
/// Finds nothing if the server does not give the schema.
pub async fn check_paths(
    client: &Client,
    kind: &Kind,
    paths: &[Vec<Segment>],
) -> Vec<(usize, String)> {
    if paths.is_empty() {
        return Vec::new();
    }
    let Some((root, schemas)) = schema_of(client, kind).await else {
        tracing::debug!(kind = kind.kind, "no schema to check paths against");
        return Vec::new();
    };
    let mut types = Types::new();
    let root = reduce(&root, &schemas, &mut types);
    let problem = |path: &Vec<_>| check(&kind.kind, &root, &types, path).err();
    paths
        .iter()
        .enumerate()
        .filter_map(|(index, path)| Some((index, problem(path)?)))
        .collect()
}

/// For each field, whether its absence means 0.
///
/// Built-in kinds omit a count of 0 from their status, a flag that is false, and an empty list or map. Of a custom kind,
/// only a `default` of 0 says so.
pub async fn omitted_zeros(client: &Client, kind: &Kind, fields: &[Field]) -> Vec<bool> {
    let Some((root, schemas)) = schema_of(client, kind).await else {
        return Vec::new();
    };
    let is_zero = |field: &Field| {
        let Field::Path(path) = field else {
            return None;
        };
        let schema = path
            .iter()
            .try_fold(&root, |schema, segment| match segment {
                Segment::Key(key) => resolved(schema, &schemas)["properties"].get(key),
                _ => None,
            })?;
        Some(match is_built_in(&kind.group) {
            true => {
                let is_count = field.is_status() && schema["type"] == "integer";
                let is_collection =
                    schema["type"] == "array" || schema["additionalProperties"].is_object();
                is_collection || path.len() == 2 && (is_count || schema["type"] == "boolean")
            }
            false => schema["default"].as_f64() == Some(0.0),
        })
    };
    let zeros = fields.iter().map(|field| is_zero(field) == Some(true));
    zeros.collect()
}

/// Whether a custom kind has a status, as a subresource or in its schema. `None` if the server does
/// not say.
pub async fn has_status(client: &Client, kind: &Kind) -> Option<bool> {
    let url = format!("/apis/{}", kind.api_version());
    let bytes = client.get("get", &url, "application/json").await.ok()?;
    let discovery: Json = serde_json::from_slice(&bytes).ok()?;
    let serves = |name: &str| items(&discovery["resources"]).any(|entry| entry["name"] == name);
    if serves(&format!("{}/status", kind.plural)) {
        return Some(true);
    }
    serves(&kind.plural).then_some(())?;
    let (root, _) = schema_of(client, kind).await?;
    Some(root["properties"].get("status").is_some())
}

/// A kind's OpenAPI schema, and those that it may refer to.
async fn schema_of(client: &Client, kind: &Kind) -> Option<(Json, Types)> {
    let schemas = fetch(client, &kind.group, &kind.version)
        .await
        .unwrap_or_default();
    let root = match root(&schemas, &kind.group, &kind.version, &kind.kind) {
        Some(published) => published.clone(),
        None => from_definition(client, kind).await?,
    };
    Some((root, schemas))
}

fn resolved<'a>(schema: &'a Json, schemas: &'a Types) -> &'a Json {
    let reference = schema.get("$ref").unwrap_or(&schema["allOf"][0]["$ref"]);
    let name = reference.as_str().and_then(|name| name.rsplit('/').next());
    name.and_then(|name| schemas.get(name)).unwrap_or(schema)
}

/// A new custom kind is served before its schema is published, but its definition has that too.
async fn from_definition(client: &Client, kind: &Kind) -> Option<Json> {
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let url = format!("{definitions}/{}", kind.resource());
    let bytes = client.get("get", &url, "application/json").await.ok()?;
    let definition: Json = serde_json::from_slice(&bytes).ok()?;
    let mut versions = definition["spec"]["versions"].as_array()?.iter();
    let version = versions.find(|version| version["name"] == *kind.version)?;
    let mut schema = version["schema"]["openAPIV3Schema"].clone();
    for implied in ["apiVersion", "kind", "metadata"] {
        schema["properties"][implied] = json!({});
    }
    Some(schema)
}

/// The OpenAPI schemas of one API version.
pub async fn fetch(client: &Client, group: &str, version: &str) -> Option<Types> {
    let url = match group {
        "" => format!("/openapi/v3/api/{version}"),
        _ => format!("/openapi/v3/apis/{group}/{version}"),
    };
    let bytes = client.get("get", &url, "application/json").await.ok()?;
    serde_json::from_slice(super::json::Raw(&bytes).get("components").get("schemas").0).ok()
}

pub fn root<'a>(schemas: &'a Types, group: &str, version: &str, kind: &str) -> Option<&'a Json> {
    let wanted = json!({"group": group, "version": version, "kind": kind});
    schemas.values().find(|schema| {
        schema["x-kubernetes-group-version-kind"]
            .as_array()
            .is_some_and(|kinds| kinds.contains(&wanted))
    })
}

/// The shape of a schema. Adds the types that it refers to.
pub fn reduce(schema: &Json, schemas: &Types, types: &mut Types) -> Json {
    if let Some(reference) = schema["$ref"].as_str() {
        let full_name = reference.trim_start_matches("#/components/schemas/");
        let name = full_name.trim_start_matches("io.k8s.api.");
        if !types.contains_key(name) {
            // The entry comes first, as a type may contain itself.
            types.insert(name.to_owned(), json!("any"));
            if let Some(schema) = schemas.get(full_name) {
                types[name] = reduce(schema, schemas, types);
            }
        }
        return name.into();
    }
    if schema["type"] == "array" {
        return json!([reduce(&schema["items"], schemas, types)]);
    }
    let properties = schema["properties"].as_object().into_iter().flatten();
    let mut fields: Types = properties
        .map(|(key, field)| (key.clone(), reduce(field, schemas, types)))
        .collect();
    let others = &schema["additionalProperties"];
    if others.is_object() {
        fields.insert("*".to_owned(), reduce(others, schemas, types));
    } else if *others == true || schema["x-kubernetes-preserve-unknown-fields"] == true {
        fields.insert("*".to_owned(), json!("any"));
    }
    let is_scalar = |schema: &Json| {
        matches!(
            schema["type"].as_str(),
            Some("string" | "integer" | "number" | "boolean")
        )
    };
    let only_scalars = schema["oneOf"]
        .as_array()
        .is_some_and(|choices| choices.iter().all(is_scalar));
    match schema["allOf"].as_array().map(Vec::as_slice) {
        _ if is_scalar(schema) || only_scalars || schema["x-kubernetes-int-or-string"] == true => {
            json!("scalar")
        }
        _ if !fields.is_empty() => fields.into(),
        Some([only]) => reduce(only, schemas, types),
        _ => json!("any"),
    }
}

pub fn check(kind: &str, root: &Json, types: &Types, path: &[Segment]) -> Result<(), String> {
    let mut shape = root;
    let mut at = String::new();
    for segment in path {
        shape = shape
            .as_str()
            .and_then(|name| types.get(name))
            .unwrap_or(shape);
        let step = spell(segment);
        let lacks = |hint: String| format!("`{kind}` has no field `{at}{step}`{hint}");
        shape = match (shape, segment) {
            (Json::String(name), _) if name == "scalar" => {
                return Err(lacks(format!(": `{at}` is a single value")));
            }
            (Json::Array(_), Segment::Key(_)) => {
                return Err(lacks(format!(
                    ": `{at}` is a list; did you mean `{at}[*]{step}`?"
                )));
            }
            (Json::Array(item), _) => &item[0],
            (Json::Object(fields), Segment::Key(key)) => fields
                .get(key)
                .or(fields.get("*"))
                .ok_or_else(|| lacks(suggest(&at, key, fields, types)))?,
            (Json::Object(fields), Segment::All)
                if fields.len() == 1 && fields.contains_key("*") =>
            {
                &fields["*"]
            }
            (Json::Object(fields), Segment::All) if fields.contains_key("*") => return Ok(()),
            (Json::Object(_), _) => return Err(lacks(format!(": `{at}` is not a list"))),
            _ => return Ok(()),
        };
        at += &step;
    }
    Ok(())
}

fn suggest(at: &str, key: &str, fields: &Types, types: &Types) -> String {
    let holds_key = |shape: &Json| {
        let shape = shape
            .as_str()
            .and_then(|name| types.get(name))
            .unwrap_or(shape);
        shape.get(key).is_some()
    };
    if let Some((parent, _)) = fields.iter().find(|(_, shape)| holds_key(shape)) {
        format!("; did you mean `{at}.{parent}.{key}`?")
    } else if let Some(near) = nearest(key, &Vec::from_iter(fields.keys())) {
        format!("; did you mean `{at}.{near}`?")
    } else if fields.len() <= 12 {
        format!("; the fields there are {}", quoted_list(fields.keys()))
    } else {
        String::new()
    }
}

fn spell(segment: &Segment) -> String {
    match segment {
        Segment::Key(key) if key.chars().all(|c| c.is_alphanumeric() || c == '_') => {
            format!(".{key}")
        }
        Segment::Key(key) => format!("[{key:?}]"),
        Segment::Index(index) => format!("[{index}]"),
        Segment::All => "[*]".to_owned(),
    }
}
