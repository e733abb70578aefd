//! A container's environment and arguments, resolved as a kubelet would.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::workload::Workload;
use super::{Choices, Error, items, name, namespace, scalar, text};
use crate::text::parse_quantity;

/// The keys and values of a ConfigMap or a Secret.
pub type Data = IndexMap<String, Vec<u8>>;

/// All that a container's values can come from.
pub struct Sources<'a> {
    pub workload: &'a Workload<'a>,
    pub choices: &'a Choices,
    documents: &'a [Json],
}

impl<'a> Sources<'a> {
    pub fn new(workload: &'a Workload, documents: &'a [Json], choices: &'a Choices) -> Self {
        Sources {
            workload,
            choices,
            documents,
        }
    }

    /// The data of a ConfigMap or Secret in the controller's namespace, if there is one.
    pub fn data(&self, kind: &str, wanted: &str) -> Result<Option<Data>, Error> {
        let in_namespace = |object: &Json| match namespace(object) {
            "" => self.workload.namespace() == "default",
            given => self.workload.namespace() == given,
        };
        let mut objects = self.choices.before.iter().chain(self.documents);
        let found = objects.find(|o| o["kind"] == kind && name(o) == wanted && in_namespace(o));
        found.map(data_of).transpose()
    }

    pub fn environment(&self, notes: &mut Vec<String>) -> Result<IndexMap<String, String>, Error> {
        let container = self.workload.container;
        let mut env = IndexMap::new();
        for source in items(&container["envFrom"]) {
            for (key, kind) in [("configMapRef", "ConfigMap"), ("secretRef", "Secret")] {
                let Some(reference) = source.get(key) else {
                    continue;
                };
                let wanted = text(&reference["name"]);
                let data = self.data(kind, wanted)?;
                let needed = format!("the {kind} `{wanted}`");
                let data = required(data, reference, "its `envFrom`", needed)?;
                for (key, value) in data.unwrap_or_default() {
                    let value = String::from_utf8_lossy(&value).into_owned();
                    env.insert(format!("{}{key}", text(&source["prefix"])), value);
                }
            }
        }
        for variable in items(&container["env"]) {
            let name = text(&variable["name"]);
            let value = match (self.choices.env.get(name), &variable["valueFrom"]) {
                (Some(own), _) => Some(own.clone()),
                (None, Json::Null) => Some(expand(&variable["value"], &env)),
                (None, source) => self.value_from(name, source, notes)?,
            };
            env.extend(value.map(|value| (name.to_owned(), value)));
        }
        Ok(env)
    }

    fn value_from(
        &self,
        variable: &str,
        source: &Json,
        notes: &mut Vec<String>,
    ) -> Result<Option<String>, Error> {
        for (key, kind) in [("configMapKeyRef", "ConfigMap"), ("secretKeyRef", "Secret")] {
            if let Some(reference) = source.get(key) {
                let (wanted, key) = (text(&reference["name"]), text(&reference["key"]));
                let data = self.data(kind, wanted)?.unwrap_or_default();
                let value = data.get(key).map(|v| String::from_utf8_lossy(v).into());
                let needed = format!("the key `{key}` of the {kind} `{wanted}`");
                return required(value, reference, &format!("`{variable}`"), needed);
            }
        }
        let value = self.downward(source);
        if value.is_none() {
            notes.push(format!(
                "`{variable}` is not set, since only a real pod has its value; set it in `env`"
            ));
        }
        Ok(value)
    }

    /// The value of a `fieldRef` or a `resourceFieldRef`.
    pub fn downward(&self, source: &Json) -> Option<String> {
        match source.get("resourceFieldRef") {
            Some(reference) => self.resource(reference),
            None => self.field(text(&source["fieldRef"]["fieldPath"])),
        }
    }

    fn field(&self, path: &str) -> Option<String> {
        let workload = self.workload;
        let metadata = workload.pod_metadata();
        if let Some((map, key)) = path.strip_suffix("']").and_then(|p| p.split_once("['")) {
            return Some(text(&metadata[map.strip_prefix("metadata.")?][key]).into());
        }
        Some(match path {
            "metadata.name" => format!("{}-0", name(workload.object)),
            "metadata.namespace" => workload.namespace().into(),
            "metadata.uid" => "00000000-0000-0000-0000-000000000000".into(),
            "metadata.labels" | "metadata.annotations" => {
                let map = metadata[path.strip_prefix("metadata.")?].as_object();
                let lines = map.into_iter().flatten().map(|(k, v)| format!("{k}={v}"));
                lines.collect::<Vec<_>>().join("\n")
            }
            "spec.nodeName" => "node-0".into(),
            "spec.serviceAccountName" => workload.service_account().into(),
            "status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs" => {
                "127.0.0.1".into()
            }
            _ => return None,
        })
    }

    fn resource(&self, reference: &Json) -> Option<String> {
        let quantity = |value: &Json| parse_quantity(&scalar(value)?);
        let (bound, resource) = text(&reference["resource"]).split_once('.')?;
        let amount = quantity(&self.workload.container["resources"][bound][resource])?;
        let divisor = quantity(&reference["divisor"]).filter(|divisor| *divisor > 0.0);
        // In thousandths both are whole numbers, so the quotient is not rounded up by mistake.
        let [amount, divisor] = [amount, divisor.unwrap_or(1.0)].map(|x| (x * 1000.0).round());
        Some((amount / divisor).ceil().to_string())
    }
}

/// The container's command line without its program.
pub fn arguments(
    workload: &Workload,
    env: &IndexMap<String, String>,
    notes: &mut Vec<String>,
) -> Vec<String> {
    let command = items(&workload.container["command"]);
    let program = command.first().and_then(|p| text(p).rsplit('/').next());
    if let Some(shell @ ("sh" | "bash" | "ash" | "dash")) = program {
        notes.push(format!(
            "its container runs a `{shell}` script, from which no arguments are taken; set them in `args`"
        ));
        return Vec::new();
    }
    let args = items(&workload.container["args"]);
    let all = command.iter().skip(1).chain(args);
    all.map(|arg| expand(arg, env)).collect()
}

/// Refuses a value that is absent, unless its reference says `optional: true`.
pub fn required<T>(
    value: Option<T>,
    reference: &Json,
    user: &str,
    needed: String,
) -> Result<Option<T>, Error> {
    match value {
        None if reference["optional"] != true => Err(Error::Missing {
            user: user.into(),
            needed,
        }),
        value => Ok(value),
    }
}

pub fn data_of(object: &Json) -> Result<Data, Error> {
    let (encoded, plain) = match object["kind"] == "Secret" {
        true => ("data", "stringData"),
        false => ("binaryData", "data"),
    };
    let entries = |field: &str| object[field].as_object().into_iter().flatten();
    let mut data = Data::new();
    for (key, value) in entries(encoded) {
        let bytes = BASE64_STANDARD.decode(text(value).replace(['\r', '\n'], ""));
        let bytes = bytes.map_err(|_| Error::NotBase64(name(object).into()))?;
        data.insert(key.clone(), bytes);
    }
    data.extend(entries(plain).map(|(key, value)| (key.clone(), text(value).into())));
    Ok(data)
}

/// Fills in `$(NAME)`. As in Kubernetes, `$$` is one `$`, and an unknown name stays as written.
fn expand(value: &Json, env: &IndexMap<String, String>) -> String {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\$|\$\(([^)]*)\)").expect("a valid pattern"));
    let fill = |found: &Captures| match found.get(1) {
        Some(name) => env.get(name.as_str()).cloned().unwrap_or(found[0].into()),
        None => "$".into(),
    };
    let written = scalar(value).unwrap_or_default();
    REFERENCE.replace_all(&written, fill).into_owned()
}
