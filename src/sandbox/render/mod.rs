//! From what an operator ships to its objects: manifests, a kustomize folder or a Helm chart.

mod chart;
mod tools;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

use crate::syntax::{Diagnostic, File, Span, document, objects, scalar, yaml};

pub use chart::{chart_name, read_values};

const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Manifests in any of the forms in which they are shipped.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub path: PathBuf,
    /// A chart's values, of which later ones win. Each is a map, or the path of a file.
    pub values: Vec<Json>,
    /// The name of a chart's release. The default is the chart's own.
    pub release: Option<String>,
    /// The namespace of a chart's release.
    pub namespace: Option<String>,
}

/// What a path holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// A file of manifests, or a folder of such files.
    Plain,
    Kustomization,
    /// A folder or an archive.
    Chart,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read `{}`: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("`{}` holds no `.yaml`, `.yml` or `.json` file", .0.display())]
    EmptyFolder(PathBuf),
    #[error("`{}` is not a Helm chart, so it takes no `values`", .0.display())]
    NotAChart(PathBuf),
    /// A mistake in the YAML, with its place.
    #[error("{0}")]
    Malformed(String),
    #[error("`{tool}` cannot render `{}`:\n{output}", path.display())]
    Refused {
        tool: &'static str,
        path: PathBuf,
        output: String,
    },
    #[error(transparent)]
    Tool(#[from] super::Error),
}

impl From<Diagnostic> for Error {
    fn from(mistake: Diagnostic) -> Error {
        Error::Malformed(mistake.to_string())
    }
}

impl Format {
    /// A `Chart.yaml` or a kustomization file stands for its folder.
    pub fn of(path: &Path) -> Format {
        let folder = folder_of(path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_archive = (name.ends_with(".tgz") || name.ends_with(".tar.gz")) && path.is_file();
        if is_archive || name_fits(path, &["Chart.yaml"]) && folder.join("Chart.yaml").is_file() {
            Format::Chart
        } else if name_fits(path, &KUSTOMIZATION_FILES) && kustomization(&folder).is_some() {
            Format::Kustomization
        } else {
            Format::Plain
        }
    }
}

impl Source {
    /// The objects, in the order in which they are installed. This blocks while `helm` or
    /// `kustomize` runs, and while it is installed if the machine lacks it.
    pub fn documents(&self) -> Result<Vec<Json>, Error> {
        let path = &self.path;
        path.metadata().map_err(unreadable(path))?;
        match Format::of(path) {
            Format::Chart => chart::render(self),
            _ if !self.values.is_empty() => Err(Error::NotAChart(path.clone())),
            Format::Kustomization => {
                let folder = folder_of(path);
                let file = kustomization(&folder);
                let has_charts = file.is_some_and(|file| file.text.contains("helmCharts"));
                objects_in(&tools::kustomize(&folder, has_charts)?)
            }
            Format::Plain => {
                let read =
                    |path: &PathBuf| objects_in(&File::read(path).map_err(unreadable(path))?);
                let each: Result<Vec<_>, _> = manifest_files(path)?.iter().map(read).collect();
                Ok(each?.concat())
            }
        }
    }
}

/// The file itself, or a folder's manifests in the order of their names.
pub fn manifest_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path.read_dir().map_err(unreadable(path))?.flatten();
    let paths = entries.map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(|path| File::is_yaml(path)).collect();
    paths.sort();
    match paths.is_empty() {
        true => Err(Error::EmptyFolder(path.to_owned())),
        false => Ok(paths),
    }
}

/// The path itself, or the folder of a file that stands for it.
fn folder_of(path: &Path) -> PathBuf {
    match path.parent() {
        Some(folder) if path.is_file() && folder.as_os_str().is_empty() => ".".into(),
        Some(folder) if path.is_file() => folder.to_owned(),
        _ => path.to_owned(),
    }
}

/// Whether the path is a folder, or a file with one of these names.
fn name_fits(path: &Path, names: &[&str]) -> bool {
    path.is_dir() || names.iter().any(|name| path.ends_with(name))
}

/// The folder's kustomization file. Flux's objects are often saved under the same name.
fn kustomization(folder: &Path) -> Option<Rc<File>> {
    static GROUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^apiVersion: *["']?([\w.-]+)"#).expect("a valid pattern")
    });
    let mut files = KUSTOMIZATION_FILES.iter();
    let file = files.find_map(|name| File::read(&folder.join(name)).ok())?;
    let group = GROUP.captures(&file.text);
    let is_kustomizes = group.is_none_or(|group| &group[1] == "kustomize.config.k8s.io");
    is_kustomizes.then_some(file)
}

/// A file's documents as kubectl and Helm read them, each with its place.
fn parse(file: &Rc<File>) -> Result<Vec<(Span, Json)>, Diagnostic> {
    let parsed = yaml::parse_as_kubectl(&file.text, &|range| file.span(range))?;
    let json = |node: &yaml::Node| {
        (
            node.span.clone(),
            document::to_json(node, scalar::as_kubectl),
        )
    };
    Ok(parsed.documents.iter().map(json).collect())
}

fn objects_in(file: &Rc<File>) -> Result<Vec<Json>, Error> {
    let mut all = Vec::new();
    for (span, document) in parse(file)? {
        objects::collect(document, &mut all).map_err(|why| Diagnostic::at(&span, why))?;
    }
    Ok(all)
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    |cause| Error::Unreadable { path, cause }
}
