//! What the folder around an operator's manifests tells: its samples, its binary and its code.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use crate::sandbox::render::{Format, Source, manifest_files};

/// Where kubebuilder and the Operator SDK put an install, in the order of preference.
const INSTALLS: [&str; 3] = ["config/default", "dist/install.yaml", "dist/chart"];
const CONTROLLERS: [&str; 2] = ["internal/controller", "controllers"];

pub struct Project {
    pub manifests: PathBuf,
    /// The folder with `go.mod`, if the manifests lie in one.
    root: Option<PathBuf>,
}

impl Project {
    /// `path` is a project's folder, or its manifests in any form. It is absolute.
    pub fn at(path: &Path) -> Project {
        let installs = INSTALLS.iter().map(|install| path.join(install));
        let mut installs = installs.filter(|_| Format::of(path) == Format::Plain);
        let install = installs.find(|install| install.exists());
        let is_root = |folder: &&Path| {
            ["go.mod", "PROJECT"]
                .iter()
                .any(|file| folder.join(file).is_file())
        };
        // As far as `deploy/charts/NAME/Chart.yaml` is from the top.
        let root = path.ancestors().take(5).find(is_root);
        Project {
            root: root.or(install.as_ref().map(|_| path)).map(Path::to_owned),
            manifests: install.unwrap_or_else(|| path.to_owned()),
        }
    }

    /// The objects of each file in `config/samples` that can be read.
    pub fn samples(&self) -> Vec<Json> {
        let folder = self.root.iter().map(|root| root.join("config/samples"));
        let files = folder.flat_map(|folder| manifest_files(&folder)).flatten();
        let files = files.filter(|path| Format::of(path) == Format::Plain);
        let read = |path| {
            Source {
                path,
                ..Source::default()
            }
            .documents()
        };
        files.flat_map(read).flatten().collect()
    }

    /// Where `make build` puts the binary, and the Go package that it is built from.
    pub fn binary(&self, name: &str) -> Option<(&Path, String)> {
        let root = self.root.as_deref()?;
        let packages = [
            "./cmd".into(),
            ".".into(),
            "./cmd/manager".into(),
            format!("./cmd/{name}"),
        ];
        let mut packages = packages.into_iter();
        Some((
            root,
            packages.find(|package| root.join(package).join("main.go").is_file())?,
        ))
    }

    pub fn uses_controller_runtime(&self) -> bool {
        let module = self
            .root
            .as_ref()
            .and_then(|root| fs::read_to_string(root.join("go.mod")).ok());
        module.is_some_and(|module| module.contains("sigs.k8s.io/controller-runtime "))
    }

    /// Whether the kind's reconciler is still as kubebuilder scaffolds it, and so writes no status.
    pub fn has_empty_reconciler(&self, kind: &str) -> bool {
        let name = format!("{}_controller.go", kind.to_lowercase());
        let folders = self
            .root
            .iter()
            .flat_map(|root| CONTROLLERS.map(|folder| root.join(folder)));
        // A project with several API groups has a folder for each.
        let folders = folders.flat_map(|folder| {
            let groups = folder.read_dir().into_iter().flatten().flatten();
            groups.map(|group| group.path()).chain([folder])
        });
        let mut sources = folders.flat_map(|folder| fs::read_to_string(folder.join(&name)));
        sources.any(|code| code.contains("TODO(user): your logic here") && !code.contains("Status"))
    }
}
