//! The data file that describes one process: an add-on, or a part of the control plane.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};
use indexmap::IndexMap;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value as Json;

use super::Error;

static ADDONS: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures/addons");
static CORE: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures/sandbox");

pub const ETCD: &str = "etcd";
pub const API_SERVER: &str = "kube-apiserver";

/// The processes of every sandbox, in the order of their start.
pub const CONTROL_PLANE: [&str; 5] = [
    ETCD,
    API_SERVER,
    "kube-controller-manager",
    "kube-scheduler",
    "kwok",
];

/// One process. `docs/reference/sandbox.md` describes each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    pub name: String,
    pub program: Program,
    pub inputs: IndexMap<String, Input>,
    pub crds: Crds,
    #[serde(deserialize_with = "path_or_map")]
    pub manifests: Option<Manifests>,
    pub config: IndexMap<String, Json>,
    pub leave_out: Vec<String>,
    pub ports: Vec<String>,
    pub files: IndexMap<String, String>,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    pub flags: IndexMap<String, Vec<String>>,
    pub node_annotations: IndexMap<String, String>,
    pub before: String,
    pub ready: Option<String>,
    pub after: String,
    pub endpoint: Option<String>,
    pub profiling: Profiling,
    /// The folder that the file's relative paths start from.
    #[serde(skip)]
    pub here: PathBuf,
    /// How many copies run behind a balancer, if more than one. Only the API server can have several.
    #[serde(skip)]
    pub replicas: Option<u32>,
}

/// What a process needs to serve profiles. It applies only if the scenario takes some.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profiling {
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    pub endpoint: Option<String>,
}

/// Where a binary comes from.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Program {
    pub version: String,
    pub path: Option<PathBuf>,
    pub conda: Option<String>,
    pub go: Option<GoPackage>,
    pub download: Option<Download>,
    pub supply: Option<String>,
}

/// A Go `main` package.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GoPackage {
    pub package: String,
    pub module: Option<String>,
    /// `go install` refuses a module with `replace` lines, which a dependency's build ignores.
    #[serde(default)]
    pub as_dependency: bool,
}

/// A binary, or a `.tar.gz` with it as `member`, that its makers publish.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Download {
    pub url: String,
    pub sha256: Option<String>,
    pub member: Option<String>,
    pub systems: Option<Vec<String>>,
}

/// A value given by `--addon NAME.KEY=VALUE`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub about: String,
    pub default: Option<String>,
}

/// Where an add-on's CustomResourceDefinitions come from.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Crds {
    pub paths: Vec<PathBuf>,
    pub module: Vec<String>,
    pub supply: Option<String>,
}

/// An operator's install, and which of its containers the process stands in for.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifests {
    pub path: Option<PathBuf>,
    /// A path in the program's Go module, in place of `path`.
    pub module: Option<PathBuf>,
    /// A chart's values, in order. Each is a map or the path of a file.
    #[serde(deserialize_with = "one_or_list")]
    pub values: Vec<Json>,
    pub release: Option<String>,
    pub namespace: Option<String>,
    pub deployment: Option<String>,
    pub container: Option<String>,
}

fn path_or_map<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Manifests>, D::Error> {
    let map = match Json::deserialize(from)? {
        Json::String(path) => serde_json::json!({"path": path}),
        map @ Json::Object(_) => map,
        _ => {
            return Err(serde::de::Error::custom(
                "`manifests` must be a path or a map",
            ));
        }
    };
    serde_json::from_value(map).map_err(|e| serde::de::Error::custom(format!("`manifests`: {e}")))
}

fn one_or_list<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<Json>, D::Error> {
    Ok(match Json::deserialize(from)? {
        Json::Array(list) => list,
        Json::Null => Vec::new(),
        one => vec![one],
    })
}

impl Program {
    /// Whether there is a recipe that installs a given version.
    pub fn is_installable(&self) -> bool {
        self.conda.is_some() || self.go.is_some() || self.download.is_some()
    }
}

impl Definition {
    /// A part of the control plane, or the Go toolchain.
    pub fn core(name: &str) -> Definition {
        let text = built_in(&CORE, name).expect("a file in fixtures/sandbox");
        serde_saphyr::from_str(text).expect("a valid file in fixtures/sandbox")
    }

    /// A built-in add-on by its name, or the user's by its path.
    pub fn addon(name: &str) -> Result<Definition, Error> {
        let invalid = |cause: String| Error::Definition {
            name: name.to_owned(),
            cause,
        };
        let (text, here) = if name.ends_with(".yaml") || name.ends_with(".yml") {
            let path = std::path::absolute(name).map_err(|e| invalid(e.to_string()))?;
            let text = std::fs::read_to_string(&path).map_err(|e| invalid(e.to_string()))?;
            (text, path.with_file_name(""))
        } else {
            let text = built_in(&ADDONS, name)
                .ok_or_else(|| Error::Usage(unknown("add-on", name, &built_in_addons())))?;
            (text.to_owned(), PathBuf::new())
        };
        let mut addon: Definition =
            serde_saphyr::from_str(&text).map_err(|e| invalid(e.to_string()))?;
        addon.validate().map_err(invalid)?;
        addon.program.path = addon.program.path.map(|path| here.join(path));
        addon.crds.paths = addon.crds.paths.iter().map(|p| here.join(p)).collect();
        if let Some(manifests) = &mut addon.manifests {
            manifests.path = manifests.path.take().map(|path| here.join(path));
            for values in &mut manifests.values {
                if let Json::String(file) = values {
                    *file = here.join(&file).to_string_lossy().into_owned();
                }
            }
        }
        addon.here = here;
        Ok(addon)
    }

    fn validate(&self) -> Result<(), String> {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if self.name.is_empty() || !self.name.chars().all(plain) {
            return Err("`name` must be lower-case letters, digits and `-`".into());
        }
        if self.program.is_installable() && !is_version(&self.program.version) {
            return Err("`program.version` must be a version such as `v1.2.3`, or a commit".into());
        }
        let go = self.program.go.as_ref();
        let lacks_module = go.is_none_or(|go| go.module.is_none());
        if !self.crds.module.is_empty() && lacks_module {
            return Err("`crds.module` needs `program.go.module`".into());
        }
        if let Some(manifests) = &self.manifests {
            if manifests.path.is_some() == manifests.module.is_some() {
                return Err("`manifests` needs either `path` or `module`".into());
            }
            if manifests.module.is_some() && lacks_module {
                return Err("`manifests.module` needs `program.go.module`".into());
            }
            let is_step_down = |step| matches!(step, std::path::Component::Normal(_));
            if !manifests
                .module
                .iter()
                .flat_map(|path| path.components())
                .all(is_step_down)
            {
                return Err("`manifests.module` must be a path such as `config/default`".into());
            }
            if !manifests
                .values
                .iter()
                .all(|v| v.is_object() || v.is_string())
            {
                return Err("`manifests.values` must be a map, a file, or a list of them".into());
            }
        }
        let is_file_name = |name: &str| Path::new(name).file_name() == Some(name.as_ref());
        if let Some(name) = self.files.keys().find(|name| !is_file_name(name)) {
            return Err(format!("`{name}` in `files` must be a plain file name"));
        }
        Ok(())
    }
}

/// Whether the text names one build for good, as a cache key must. A branch does not.
pub fn is_version(text: &str) -> bool {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(v?\d+\.\d+[\w.+-]*|[0-9a-f]{7,40})$").expect("a valid pattern")
    });
    VERSION.is_match(text)
}

/// The names of the add-ons in the binary.
pub fn built_in_addons() -> Vec<&'static str> {
    let stems = ADDONS.files().filter_map(|file| file.path().file_stem());
    stems.filter_map(|stem| stem.to_str()).collect()
}

/// The file of a built-in add-on.
pub fn built_in_addon(name: &str) -> Option<&'static str> {
    built_in(&ADDONS, name)
}

fn built_in(folder: &'static Dir, name: &str) -> Option<&'static str> {
    folder.get_file(format!("{name}.yaml"))?.contents_utf8()
}

/// The message for a name that is not among the known ones.
pub fn unknown(what: &str, name: &str, known: &[&str]) -> String {
    let advice = match crate::syntax::nearest(name, known) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("expected one of {}", crate::syntax::quoted_list(known)),
    };
    format!("unknown {what} `{name}`; {advice}")
}
