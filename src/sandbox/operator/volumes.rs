//! The files that a container's volumes would hold. All paths are paths in the container.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::pod::{Data, Sources, data_of, required};
use super::{Error, items, text};

/// Where controller-runtime looks for its webhooks' certificate, unless it is told otherwise.
const DEFAULT_CERTIFICATE_FOLDER: &str = "/tmp/k8s-webhook-server/serving-certs";

/// The folder in the container's `/` that an add-on's templates know as `tls`.
pub const TLS_FOLDER: &str = "sandbox-tls";

/// What is mounted, apart from the configuration files, which are among the settings.
#[derive(Default)]
pub struct Volumes {
    pub mounts: Vec<Mount>,
    /// Certificates, passwords and binary data, which are written as they are.
    pub verbatim: IndexMap<String, Vec<u8>>,
    /// The files that hold the ServiceAccount's token.
    pub tokens: Vec<String>,
    pub secrets: Vec<MountedSecret>,
}

pub struct Mount {
    pub path: String,
    /// Whether a `subPath` makes it one file, not a folder.
    pub is_file: bool,
    /// Whether it comes from ConfigMaps or Secrets.
    pub has_content: bool,
}

/// A Secret whose changes reach the mounted files.
pub struct MountedSecret {
    pub name: String,
    /// Its data as the sandbox applies it.
    pub data: Data,
    folder: String,
    items: Json,
}

impl MountedSecret {
    /// The file that holds a key, if the volume shows that key.
    pub fn path_of(&self, key: &str) -> Option<String> {
        let mut listed = items(&self.items).iter();
        let file = match listed.len() {
            0 => key,
            _ => text(&listed.find(|item| item["key"] == key)?["path"]),
        };
        Some(format!("{}/{file}", self.folder))
    }
}

enum Content {
    Configuration(String),
    Verbatim(Vec<u8>),
    Token,
}

/// The container's volumes, and the text of each configuration file in them.
pub fn mount(
    sources: &Sources,
    notes: &mut Vec<String>,
) -> Result<(Volumes, IndexMap<String, String>), Error> {
    let (mut volumes, mut configuration) = (Volumes::default(), IndexMap::new());
    for mount in items(&sources.workload.container["volumeMounts"]) {
        let path = confined(text(&mount["mountPath"]).trim_end_matches('/'))?;
        let sub_path = text(&mount["subPath"]).trim_end_matches('/');
        let mut all = items(&sources.workload.pod_spec()["volumes"]).iter();
        let volume = all.find(|volume| volume["name"] == mount["name"]);
        let volume = volume.unwrap_or(&Json::Null);
        let parts = match volume.get("projected") {
            Some(projected) => items(&projected["sources"]),
            None => std::slice::from_ref(volume),
        };
        let mut files = Vec::new();
        for part in parts {
            files.extend(files_of(part, &path, sources)?);
            // A kubelet never updates a `subPath` either.
            if let Some(secret) = part.get("secret").filter(|_| sub_path.is_empty()) {
                let name = secret_name(secret);
                volumes.secrets.push(MountedSecret {
                    name: name.into(),
                    data: sources.data("Secret", name)?.unwrap_or_default(),
                    folder: path.clone(),
                    items: secret["items"].clone(),
                });
            }
        }
        let known = [
            "emptyDir",
            "configMap",
            "secret",
            "projected",
            "downwardAPI",
        ];
        if !known.iter().any(|kind| volume.get(kind).is_some()) {
            notes.push(format!("the volume at `{path}` is an empty folder here"));
        }
        volumes.mounts.push(Mount {
            path: path.clone(),
            is_file: files.iter().any(|(name, _)| name == sub_path),
            has_content: !files.is_empty(),
        });
        for (name, content) in files {
            let file = match name.strip_prefix(sub_path) {
                _ if sub_path.is_empty() => format!("{path}/{name}"),
                Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{path}{rest}"),
                _ => continue,
            };
            let file = confined(&file)?;
            match content {
                Content::Configuration(text) => _ = configuration.insert(file, text),
                Content::Verbatim(bytes) => _ = volumes.verbatim.insert(file, bytes),
                Content::Token => volumes.tokens.push(file),
            }
        }
    }
    let is_default = |mount: &Mount| mount.path == DEFAULT_CERTIFICATE_FOLDER;
    let is_default_mounted = volumes.mounts.iter().any(is_default);
    for (key, bytes) in certificate(sources)? {
        if !is_default_mounted {
            let file = format!("{DEFAULT_CERTIFICATE_FOLDER}/{key}");
            volumes.verbatim.entry(file).or_insert(bytes.clone());
        }
        volumes
            .verbatim
            .insert(format!("/{TLS_FOLDER}/{key}"), bytes);
    }
    Ok((volumes, configuration))
}

/// The files of a volume, or of one source of a projected volume.
fn files_of(part: &Json, path: &str, sources: &Sources) -> Result<Vec<(String, Content)>, Error> {
    if let Some(token) = part.get("serviceAccountToken") {
        return Ok(vec![(text(&token["path"]).into(), Content::Token)]);
    }
    if let Some(downward) = part.get("downwardAPI") {
        let file = |item: &Json| {
            let value = sources.downward(item).unwrap_or_default();
            (text(&item["path"]).into(), Content::Verbatim(value.into()))
        };
        return Ok(items(&downward["items"]).iter().map(file).collect());
    }
    let (kind, reference, name) = match (part.get("configMap"), part.get("secret")) {
        (Some(map), _) => ("ConfigMap", map, text(&map["name"])),
        (_, Some(secret)) => ("Secret", secret, secret_name(secret)),
        _ => return Ok(Vec::new()),
    };
    let data = match sources.data(kind, name)? {
        None if kind == "Secret" && is_for_certificate(name, path) => {
            let mut data = certificate(sources)?;
            // The names that kube-webhook-certgen, a Job in many charts, gives them.
            for (alias, key) in [("cert", "tls.crt"), ("key", "tls.key"), ("ca", "ca.crt")] {
                data.insert(alias.into(), data.get(key).cloned().unwrap_or_default());
            }
            Some(data)
        }
        None if name == "kube-root-ca.crt" => {
            let mut data = certificate(sources)?;
            data.retain(|key, _| key == "ca.crt");
            Some(data)
        }
        data => data,
    };
    let user = format!("the volume at `{path}`");
    let data = required(data, reference, &user, format!("the {kind} `{name}`"))?;
    let listed = items(&reference["items"]);
    let mut files = Vec::new();
    for (key, bytes) in data.unwrap_or_default() {
        let names = listed.iter().filter(|item| item["key"] == *key);
        let names = names.map(|item| text(&item["path"]));
        for file in names.chain(listed.is_empty().then_some(key.as_str())) {
            files.push((file.to_owned(), content(kind, file, bytes.clone())));
        }
    }
    Ok(files)
}

/// A Secret's file is configuration only if its name says so, since a password must not change.
fn content(kind: &str, file: &str, bytes: Vec<u8>) -> Content {
    let endings = [".yaml", ".yml", ".json", ".toml", ".conf", ".ini"];
    if kind == "Secret" && !endings.iter().any(|ending| file.ends_with(ending)) {
        return Content::Verbatim(bytes);
    }
    match String::from_utf8(bytes) {
        Ok(text) => Content::Configuration(text),
        Err(binary) => Content::Verbatim(binary.into_bytes()),
    }
}

fn secret_name(reference: &Json) -> &str {
    text(reference.get("secretName").unwrap_or(&reference["name"]))
}

/// Whether a Secret that the install leaves to a Job or to its platform is a serving certificate.
fn is_for_certificate(name: &str, path: &str) -> bool {
    let words = ["cert", "tls", "webhook"];
    words.iter().any(|w| name.contains(w) || path.contains(w))
}

fn certificate(sources: &Sources) -> Result<Data, Error> {
    data_of(&json!({"kind": "Secret", "data": sources.choices.certificate}))
}

fn confined(path: &str) -> Result<String, Error> {
    match path.split('/').any(|part| part == "..") {
        true => Err(Error::Escapes(path.into())),
        false => Ok(format!("/{}", path.trim_start_matches('/'))),
    }
}
