//! Reading and merging kubeconfig files as client-go does.
//!
//! Entries stay untyped until one is chosen, so an entry that is not used cannot spoil the file.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

use super::{Error, discovery::items};
use crate::syntax::yaml::{self, Content, Node};
use crate::syntax::{File, document, scalar};

const FLAGS: [&str; 3] = [
    "insecure-skip-tls-verify",
    "disable-compression",
    "provideClusterInfo",
];
const PATHS: [&str; 4] = [
    "certificate-authority",
    "client-certificate",
    "client-key",
    "tokenFile",
];

/// Several files as one. The first file to set a name, or the current context, wins.
#[derive(Default)]
pub(super) struct Merged {
    pub current_context: Option<String>,
    pub contexts: IndexMap<String, Entry>,
    pub clusters: IndexMap<String, Entry>,
    pub users: IndexMap<String, Entry>,
}

/// A context, a cluster or a user.
pub(super) struct Entry {
    /// The file that it is in.
    pub file: PathBuf,
    title: String,
    fields: Json,
}

impl Merged {
    pub fn read(files: &[PathBuf]) -> Result<Self, Error> {
        let mut merged = Self::default();
        for file in files {
            // Absolute, so that the paths inside it still hold in the copy that `exec` steps get.
            let file = std::path::absolute(file).map_err(|cause| unreadable(file, cause))?;
            for document in documents(&file)? {
                merged.add(&file, &settings("", &document));
            }
        }
        Ok(merged)
    }

    fn add(&mut self, file: &Path, config: &Json) {
        let current = config["current-context"].as_str().map(str::to_owned);
        self.current_context = self.current_context.take().or(current);
        for (noun, entries) in [
            ("context", &mut self.contexts),
            ("cluster", &mut self.clusters),
            ("user", &mut self.users),
        ] {
            for named in items(&config[format!("{noun}s")]) {
                let Some(name) = named["name"].as_str() else {
                    continue;
                };
                entries.entry(name.to_owned()).or_insert_with(|| Entry {
                    file: file.to_owned(),
                    title: format!("the {noun} `{name}`"),
                    fields: named
                        .get(noun)
                        .cloned()
                        .unwrap_or_else(|| Map::new().into()),
                });
            }
        }
    }
}

impl Entry {
    /// Its fields, with paths made absolute from the folder of its own file.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let mut fields = self.fields.clone();
        let mut paths = PATHS.map(|key| format!("/{key}")).to_vec();
        // A bare command is looked for on `PATH`.
        if fields["exec"]["command"]
            .as_str()
            .is_some_and(|command| command.contains('/'))
        {
            paths.push("/exec/command".into());
        }
        for pointer in paths {
            if let Some(Json::String(path)) = fields.pointer_mut(&pointer) {
                *path = self
                    .file
                    .with_file_name("")
                    .join(&*path)
                    .to_string_lossy()
                    .into();
            }
        }
        // serde's own words would quote the value, which may be a token.
        serde_json::from_value(fields).map_err(|_| {
            let (title, file) = (&self.title, self.file.display());
            Error::Kubeconfig(format!(
                "{title} in `{file}` lacks a field, or has one of the wrong type"
            ))
        })
    }
}

/// A file's YAML documents.
pub(super) fn documents(path: &Path) -> Result<Vec<Node>, Error> {
    let file = File::read(path).map_err(|cause| unreadable(path, cause))?;
    let malformed = |place: String| Error::Kubeconfig(format!("it is malformed at {place}"));
    // Only the place of a mistake is passed on, since the text around it may hold a token.
    let parsed =
        yaml::parse_as_kubectl(&file.text, &|range| file.span(range)).map_err(|error| {
            malformed(
                error
                    .span
                    .map_or(path.display().to_string(), |at| at.to_string()),
            )
        })?;
    match parsed.documents.iter().find(|document| !document.is_map()) {
        Some(other) => Err(malformed(other.span.to_string())),
        None => Ok(parsed.documents),
    }
}

/// To client-go, a null or an empty text is a field that is not set.
fn settings(key: &str, node: &Node) -> Json {
    match &node.content {
        _ if key == "extension" => document::to_json(node, scalar::as_kubectl),
        _ if node.is_null() => Json::Null,
        Content::Scalar { value, .. } if FLAGS.contains(&key) => scalar::as_kubectl(value),
        // Go's base64 skips line breaks.
        Content::Scalar { value, .. } if key.ends_with("-data") => {
            String::from_iter(value.split_whitespace()).into()
        }
        Content::Scalar { value, .. } => (**value).into(),
        Content::List(nodes) => nodes.iter().map(|node| settings(key, node)).collect(),
        Content::Map(entries) => entries
            .iter()
            .map(|(key, node)| (key.value.to_string(), settings(&key.value, node)))
            .filter(|(_, value)| !value.is_null() && value != "")
            // kube's type for an extension demands its content, which may be null.
            .filter(|(key, value)| {
                key != "extensions" || items(value).all(|named| named.get("extension").is_some())
            })
            .collect(),
    }
}

fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    Error::File {
        verb: "read the kubeconfig",
        path: path.to_owned(),
        cause,
    }
}
