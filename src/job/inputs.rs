//! What a Job's pods are given: files, arguments and variables, with the secret ones kept apart.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value as Json, json};

use super::Names;
use super::names::stub;
use crate::cluster::secret_data::to_base64;
use crate::cluster::{Ref, items};
use crate::plan::{self, Plan, Scenario, Tree};

/// Where the files are mounted, within the working directory.
pub const FOLDER: &str = "input";
const LIMIT: usize = 1 << 20;
/// kubectl's client-side apply copies an object into an annotation, which holds this much.
const ANNOTATION_LIMIT: usize = 256 << 10;

/// A key of the ConfigMap or the Secret.
struct Item {
    key: String,
    bytes: Vec<u8>,
    secret: bool,
    /// Its path within the folder, unless it is a variable's value.
    path: Option<String>,
    executable: bool,
}

#[derive(Default)]
pub struct Inputs {
    items: Vec<Item>,
    /// Those of `perfdsl pod` that name the scenario and give it values.
    pub(super) arguments: Vec<String>,
    pub(super) variables: Vec<Json>,
}

impl Inputs {
    pub fn new(
        names: &Names,
        scenario: &Scenario,
        given: &plan::Inputs,
        tree: &Tree,
        plans: &[Plan],
    ) -> Result<Inputs, String> {
        let mut inputs = Inputs::default();
        let within = |path: &Path| match path.to_str() {
            Some(path) => Ok(format!("files/{path}")),
            None => Err(format!("the name `{}` is not UTF-8", path.display())),
        };
        // A secret parameter's default, or its value in a variant, is written in a file.
        let tells_a_secret = |text: &str| plans.iter().any(|plan| plan.secrets.hide(text) != text);
        for path in &tree.files {
            let whole = tree.root.join(path);
            let unreadable = |error| format!("cannot read `{}`: {error}", whole.display());
            let about = whole.metadata().map_err(unreadable)?;
            if about.len() > LIMIT as u64 {
                return Err(too_large(&format!("`{}` is", whole.display())));
            }
            let bytes = std::fs::read(&whole).map_err(unreadable)?;
            let secret = tells_a_secret(&encoding_rs::UTF_8.decode(&bytes).0);
            let executable = about.permissions().mode() & 0o100 != 0;
            inputs.add_file(within(path)?, bytes, secret, executable);
        }
        for (path, rendered) in &tree.rendered {
            if rendered.names_the_run {
                let chart = path.parent().unwrap_or(path).display();
                return Err(format!(
                    "the options of the chart `{chart}` read the run's id, but a Job's charts are rendered before it has one; use `run.namespace` instead"
                ));
            }
            let objects = rendered.objects();
            let secret = items(&objects).any(|object| object["kind"] == "Secret")
                || tells_a_secret(&objects.to_string());
            inputs.add_file(within(path)?, rendered.pack(), secret, false);
        }
        (inputs.arguments).push(format!("{FOLDER}/{}", within(&tree.scenario)?));

        let is_secret = |name: &str| scenario.secret_params().any(|secret| secret == name);
        let values = (given.values).chunk_by(|a, b| std::ptr::eq(&*a.0.span.file, &*b.0.span.file));
        for (number, entries) in values.enumerate() {
            let secret = entries.iter().any(|(key, _)| is_secret(&key.value));
            let text = entries[0].0.span.file.text.clone();
            let path = inputs.add_file(format!("values-{number}.yaml"), text.into(), secret, false);
            inputs.arguments.push(format!("--values={path}"));
        }
        let (hidden, open): (Vec<_>, Vec<_>) = given
            .set
            .iter()
            .partition(|(name, value)| is_secret(name) || tells_a_secret(value));
        let open = open
            .iter()
            .map(|(name, value)| format!("--set={name}={value}"));
        inputs.arguments.extend(open);
        if !hidden.is_empty() {
            let text = json!(hidden).to_string();
            let path = inputs.add_file("set.json".into(), text.into(), true, false);
            inputs.arguments.push(format!("--set-from={path}"));
        }
        for (name, secret) in scenario.variables() {
            if let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) {
                inputs.add_variable(names, name, &value.to_string_lossy(), secret);
            }
        }
        if [false, true]
            .iter()
            .any(|&secret| inputs.size(secret) > LIMIT)
        {
            return Err(too_large("the scenario and its files are"));
        }
        Ok(inputs)
    }

    /// Returns the path by which a pod finds it.
    fn add_file(&mut self, path: String, bytes: Vec<u8>, secret: bool, executable: bool) -> String {
        let (name, mounted) = (path.rsplit('/').next(), format!("{FOLDER}/{path}"));
        self.items.push(Item {
            key: self.key_for(name.unwrap_or_default()),
            path: Some(path),
            bytes,
            secret,
            executable,
        });
        mounted
    }

    fn add_variable(&mut self, names: &Names, name: &str, value: &str, secret: bool) {
        if !secret {
            let variable = json!({"name": name, "value": literal(value)});
            return self.variables.push(variable);
        }
        let key = self.key_for(name);
        let source = json!({"secretKeyRef": {"name": names.job, "key": key}});
        (self.variables).push(json!({"name": name, "valueFrom": source}));
        self.items.push(Item {
            key,
            bytes: value.into(),
            secret,
            path: None,
            executable: false,
        });
    }

    /// Keys take few characters, so the true name is in the volume's `items`.
    fn key_for(&self, name: &str) -> String {
        let allowed = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
        let name: String = name.chars().filter(allowed).take(100).collect();
        format!("{}-{name}", self.items.len())
    }

    fn of(&self, secret: bool) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.secret == secret)
    }

    fn size(&self, secret: bool) -> usize {
        self.of(secret).map(|item| item.bytes.len()).sum()
    }

    /// The ConfigMap is named after its contents. Otherwise, applying a changed scenario over a
    /// finished Job would succeed, start nothing, and leave the old results to be collected.
    fn holder(&self, names: &Names, secret: bool) -> Ref {
        if secret {
            return names.own("secrets");
        }
        let mut contents = DefaultHasher::new();
        for item in self.of(secret) {
            (&item.key, &item.bytes).hash(&mut contents);
        }
        Ref {
            name: format!("{}-{:08x}", names.job, contents.finish() as u32),
            ..names.own("configmaps")
        }
    }

    /// The ConfigMap and the Secret, where they hold anything.
    pub(super) fn manifests(&self, names: &Names) -> Vec<Json> {
        let holder = |secret| {
            let mut object = stub(&self.holder(names, secret));
            for Item { key, bytes, .. } in self.of(secret) {
                // Only what every YAML reader gives back unchanged is left readable.
                let is_plain = |c: char| c == '\n' || c == ' ' || c.is_ascii_graphic();
                let text = str::from_utf8(bytes).ok();
                match text.filter(|text| text.chars().all(is_plain)) {
                    _ if secret => object["data"][key] = to_base64(bytes),
                    Some(text) => object["data"][key] = text.into(),
                    None => object["binaryData"][key] = to_base64(bytes),
                }
            }
            self.of(secret).next().map(|_| object)
        };
        [false, true].into_iter().filter_map(holder).collect()
    }

    pub fn is_too_large_for_apply(&self, names: &Names) -> bool {
        let manifests = self.manifests(names);
        (manifests.iter()).any(|object| object.to_string().len() > ANNOTATION_LIMIT - 1024)
    }

    /// The `sources` of the projected volume.
    pub(super) fn sources(&self, names: &Names) -> Vec<Json> {
        let source = |(kind, secret): (&str, bool)| {
            let files = self.of(secret).filter_map(|item| {
                let mut file = json!({"key": item.key, "path": item.path.as_ref()?});
                if item.executable {
                    file["mode"] = 0o755.into();
                }
                Some(file)
            });
            let files: Vec<_> = files.collect();
            let name = self.holder(names, secret).name;
            (!files.is_empty()).then(|| json!({kind: {"name": name, "items": files}}))
        };
        let sources = [("configMap", false), ("secret", true)];
        sources.into_iter().filter_map(source).collect()
    }
}

/// The kubelet expands `$(NAME)` in arguments and variables, and reads `$$` as `$`.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn too_large(subject: &str) -> String {
    format!("{subject} over the limit of 1 MiB, which is all that a ConfigMap holds")
}
