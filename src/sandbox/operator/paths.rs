//! Rewrites paths in the container to their places in the process's folder.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::volumes::{Mount, Volumes};
use super::{Choices, Settings};

/// An absolute path in any text, after what may stand before one.
static PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(^|://|[\s=,:"'\[(])(/[\w.@+/-]*)"#).expect("a valid pattern"));

pub struct PathMap<'a> {
    mounts: &'a [Mount],
    choices: &'a Choices,
}

impl<'a> PathMap<'a> {
    pub fn new(volumes: &'a Volumes, choices: &'a Choices) -> PathMap<'a> {
        PathMap {
            mounts: &volumes.mounts,
            choices,
        }
    }

    /// Maps text from the manifests, where `/tmp` is the container's too.
    pub fn map_shipped(&self, text: &str) -> String {
        self.map(text, |path| {
            path.starts_with("/tmp") || self.is_mounted(path)
        })
    }

    /// Maps text from the add-on, which may also name this machine's files.
    pub fn map_own(&self, text: &str) -> String {
        let is_local = |path: &Path| {
            let mut folders = self.choices.local_folders.iter();
            folders.any(|folder| !folder.is_empty() && path.starts_with(folder))
        };
        self.map(text, |path| self.is_mounted(path) && !is_local(path))
    }

    /// A note for each mount that the program can find only by a path in its own code.
    pub fn unnamed_mounts(&self, settings: &Settings) -> Vec<String> {
        let is_unnamed = |mount: &&Mount| {
            let path = Path::new(&mount.path);
            let named = match path.parent().filter(|_| mount.is_file) {
                // The process's folder is its working directory, as `/` is the container's.
                Some(folder) if folder == "/" => mount.path[1..].to_owned(),
                Some(folder) => format!("{}{}", self.choices.root, folder.display()),
                None => format!("{}{}", self.choices.root, mount.path),
            };
            mount.has_content
                && !path.starts_with("/tmp")
                && !settings.texts().any(|text| text.contains(&named))
        };
        let note = |mount: &Mount| {
            format!(
                "no argument, variable or mounted file names `{0}`, so the process will not find it; \
                 if it has a setting for that path, set it to `{0}`",
                mount.path
            )
        };
        self.mounts.iter().filter(is_unnamed).map(note).collect()
    }

    /// Whether the path is in a mount, or is the folder of a mounted file.
    fn is_mounted(&self, path: &Path) -> bool {
        self.mounts.iter().any(|mount| {
            let folder = Path::new(&mount.path).parent().filter(|_| mount.is_file);
            path.starts_with(&mount.path) || (folder == Some(path) && path != "/")
        })
    }

    fn map(&self, text: &str, is_in_container: impl Fn(&Path) -> bool) -> String {
        let map = |found: &Captures| match is_in_container(Path::new(&found[2])) {
            true => format!("{}{}{}", &found[1], self.choices.root, &found[2]),
            false => found[0].to_owned(),
        };
        PATH.replace_all(text, map).into_owned()
    }
}
