//! From a CustomResourceDefinition to an object of its kind, and to the sign that one is reconciled.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value as Json, json};

use crate::cluster::items;

/// A schema's `minItems` and `minLength` are met up to this.
const LARGEST_EXAMPLE: u64 = 100;

pub struct CustomResource<'a> {
    pub kind: &'a str,
    pub plural: &'a str,
    pub group: &'a str,
    pub is_namespaced: bool,
    /// The entry of `versions` that the sample has, or else the stored one.
    version: &'a Json,
    pub sample: Option<&'a Json>,
}

impl<'a> CustomResource<'a> {
    /// `None` for any other object, and for a definition that the API server would refuse.
    pub fn of(definition: &'a Json, samples: &'a [Json]) -> Option<CustomResource<'a>> {
        let spec = &definition["spec"];
        let name = |value: &'a Json| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
            value
                .as_str()
                .filter(|name| !name.is_empty() && name.chars().all(is_allowed))
        };
        (definition["kind"] == "CustomResourceDefinition").then_some(())?;
        let (kind, group) = (name(&spec["names"]["kind"])?, name(&spec["group"])?);
        let served =
            |version: &&'a Json| version["served"] != false && name(&version["name"]).is_some();
        let sample_of = |version: &Json| {
            let api_version = api_version(group, version);
            samples
                .iter()
                .find(|sample| sample["kind"] == kind && sample["apiVersion"] == api_version)
        };
        let versions = items(&spec["versions"]).filter(served);
        let version = versions
            .max_by_key(|version| (sample_of(version).is_some(), version["storage"] == true))?;
        Some(CustomResource {
            kind,
            plural: name(&spec["names"]["plural"])?,
            group,
            is_namespaced: spec["scope"] != "Cluster",
            version,
            sample: sample_of(version),
        })
    }

    /// Whether this is its kind or its plural, with or without its group.
    pub fn is_called(&self, name: &str) -> bool {
        let (name, group) = name.split_once('.').unwrap_or((name, self.group));
        let mut own = [self.kind, self.plural].into_iter();
        group == self.group && own.any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn api_version(&self) -> String {
        api_version(self.group, self.version)
    }

    /// The sample with every required field, and the paths of the fields whose values are made up.
    pub fn example(&self) -> (Json, Vec<String>) {
        let mut object = self.sample.cloned().unwrap_or_else(|| json!({}));
        for key in ["apiVersion", "kind", "metadata", "spec", "status"] {
            let is_given = key != "spec" || self.schema()["properties"][key].is_object();
            if is_given && object[key].is_null() {
                object[key] = json!({});
            }
        }
        let mut made_up = Vec::new();
        let mut schema = self.schema().clone();
        // The API server drops the status of a new object.
        if let Some(properties) = schema.get_mut("properties").and_then(Json::as_object_mut) {
            properties.retain(|key, _| key != "status" && key != "metadata");
        }
        complete(&mut object, &schema, "", &mut made_up);
        (object, made_up)
    }

    /// The condition that `kubectl get` shows, preferably `Ready`.
    pub fn shown_condition(&self) -> Option<&'a str> {
        static CONDITION: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"^\.status\.conditions\[\?\(@\.type *== *["'](\w+)["']\)\]\.status$"#;
            Regex::new(pattern).expect("a valid pattern")
        });
        let paths =
            items(&self.version["additionalPrinterColumns"]).filter_map(|c| c["jsonPath"].as_str());
        let types = paths.filter_map(|path| Some(CONDITION.captures(path)?.get(1)?.as_str()));
        let is_success = |name: &&str| !["Degraded", "Failed", "Paused", "Stalled"].contains(name);
        types.filter(is_success).min_by_key(|name| *name != "Ready")
    }

    /// An expression that is true of an object once the operator has reported on it.
    pub fn reconciled(&self) -> Option<String> {
        let status = &self.schema()["properties"]["status"];
        // What the API server fills in by itself is no answer of the operator's.
        let has = |field: &str| {
            status["properties"][field].is_object() && status["default"][field].is_null()
        };
        let starts_absent =
            status["default"].is_null() && self.version["subresources"]["status"].is_object();
        Some(match self.shown_condition() {
            Some("Ready") => "ready".into(),
            Some(condition) => format!("condition(\"{condition}\")"),
            None if status["properties"]["observedGeneration"].is_object() => {
                ".status.observedGeneration == .metadata.generation".into()
            }
            None if status.is_object() && starts_absent => ".status != null".into(),
            None if has("conditions") => ".status.conditions != []".into(),
            None => return None,
        })
    }

    fn schema(&self) -> &'a Json {
        &self.version["schema"]["openAPIV3Schema"]
    }
}

fn api_version(group: &str, version: &Json) -> String {
    format!("{group}/{}", version["name"].as_str().unwrap_or_default())
}

/// Gives `value` and all that it requires a value, where it has none.
fn complete(value: &mut Json, schema: &Json, path: &str, made_up: &mut Vec<String>) {
    if value.is_null() {
        *value = placeholder(schema);
        if !value.is_object() && !value.is_array() {
            made_up.push(path.to_owned());
        }
    }
    match value {
        Json::Array(list) => {
            for (index, item) in list.iter_mut().enumerate() {
                complete(item, &schema["items"], &format!("{path}[{index}]"), made_up);
            }
        }
        Json::Object(fields) => {
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                let is_needed = items(&schema["required"]).any(|name| name == key)
                    && field["default"].is_null();
                if is_needed || fields.get(key).is_some_and(|given| !given.is_null()) {
                    let value = fields.entry(key).or_insert(Json::Null);
                    complete(value, field, &format!("{path}.{key}"), made_up);
                }
            }
        }
        _ => {}
    }
}

/// The simplest value that fits the schema. A `pattern` or a CEL rule may still refuse it.
fn placeholder(schema: &Json) -> Json {
    if let Some(given) = [&schema["example"], &schema["enum"][0]]
        .into_iter()
        .find(|v| !v.is_null())
    {
        return given.clone();
    }
    let least = |key: &str| schema[key].as_u64().unwrap_or(1).clamp(1, LARGEST_EXAMPLE) as usize;
    match (schema["type"].as_str(), schema["format"].as_str()) {
        (Some("integer" | "number"), _) => {
            let bound = |key: &str, exclusive: &str, step: f64| {
                Some(schema[key].as_f64()? + if schema[exclusive] == true { step } else { 0.0 })
            };
            let low =
                bound("minimum", "exclusiveMinimum", 1.0).map_or(1.0, |low| low.ceil().max(1.0));
            let number = bound("maximum", "exclusiveMaximum", -1.0)
                .map_or(low, |high| low.min(high.floor()));
            json!(number as i64)
        }
        (Some("boolean"), _) => json!(false),
        (Some("array"), _) => vec![Json::Null; least("minItems")].into(),
        (Some("string"), Some("date-time")) => json!("2030-01-01T00:00:00Z"),
        (Some("string"), Some("duration")) => json!("1m"),
        (Some("string"), Some("byte")) => json!("ZXhhbXBsZQ=="),
        (Some("string"), _) => {
            let most = schema["maxLength"]
                .as_u64()
                .map_or(usize::MAX, |most| most as usize);
            let length = least("minLength").max("example".len()).min(most);
            json!("example".chars().cycle().take(length).collect::<String>())
        }
        _ if schema["x-kubernetes-int-or-string"] == true => json!(1),
        _ => json!({}),
    }
}
