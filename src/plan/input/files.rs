//! The files that a scenario reads, and the folder that holds them all.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use super::rendered::Rendered;
use crate::syntax::File;

#[derive(Clone, Default)]
pub struct Files {
    read: BTreeSet<PathBuf>,
    /// What stands for each chart and kustomize folder in a copy.
    rendered: BTreeMap<PathBuf, Rendered>,
    /// The folders that a `..` climbs to. A copy needs them too, if the path is to resolve.
    passed: BTreeSet<PathBuf>,
    /// Paths that are written from `/`, and so would not lead to a copy.
    pub absolute: BTreeSet<PathBuf>,
}

/// Files laid out so that, copied to any folder, they still find each other.
pub struct Tree {
    pub root: PathBuf,
    /// The scenario itself, from `root`.
    pub scenario: PathBuf,
    /// Each file from `root`, the scenario included, in order.
    pub files: Vec<PathBuf>,
    /// The files that only a copy has, from `root`.
    pub rendered: Vec<(PathBuf, Rendered)>,
}

impl Files {
    /// Where a path written in `file` leads.
    pub(in crate::plan) fn follow(&mut self, file: &File, written: &str) -> PathBuf {
        let path = file.sibling(written);
        if Path::new(written).is_absolute() {
            self.absolute.insert(path.clone());
        }
        if let Some(last) = written.rfind("../") {
            self.passed.insert(file.sibling(&written[..last + 2]));
        }
        path
    }

    pub(in crate::plan) fn add(&mut self, path: &Path) {
        self.read.insert(path.to_owned());
    }

    pub(in crate::plan) fn add_rendered(&mut self, place: PathBuf, rendered: Rendered) {
        self.rendered.insert(place, rendered);
    }

    /// Notes the file that a path written in `file` leads to.
    pub(in crate::plan) fn need(&mut self, file: &File, written: &str) -> PathBuf {
        let path = self.follow(file, written);
        self.add(&path);
        path
    }

    pub(in crate::plan) fn count(&self) -> usize {
        self.read.len() + self.rendered.len()
    }

    pub fn extend(&mut self, other: Files) {
        self.read.extend(other.read);
        self.rendered.extend(other.rendered);
        self.passed.extend(other.passed);
        self.absolute.extend(other.absolute);
    }

    pub fn tree(&self, scenario: &Path) -> io::Result<Tree> {
        let scenario = from_the_top(scenario)?;
        let mut root = scenario.with_file_name("");
        let mut files = BTreeSet::from([scenario.clone()]);
        let mut rendered = BTreeMap::new();
        for path in self
            .read
            .iter()
            .chain(&self.passed)
            .chain(self.rendered.keys())
        {
            let whole = from_the_top(&Path::new(".").join(path))?;
            while !whole.starts_with(&root) && root.pop() {}
            if self.read.contains(path) {
                files.insert(whole);
            } else if let Some(objects) = self.rendered.get(path) {
                rendered.insert(whole, objects.clone());
            }
        }
        let within = |path: &Path| path.strip_prefix(&root).unwrap_or(path).to_owned();
        Ok(Tree {
            scenario: within(&scenario),
            files: files.iter().map(|path| within(path)).collect(),
            rendered: rendered
                .into_iter()
                .map(|(path, objects)| (within(&path), objects))
                .collect(),
            root,
        })
    }
}

/// The absolute path without `..`. Links keep their names, since other files use those.
fn from_the_top(path: &Path) -> io::Result<PathBuf> {
    let mut whole = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part != Component::ParentDir {
            whole.push(part);
            continue;
        }
        if whole.is_symlink() {
            whole = whole.canonicalize()?;
        }
        whole.pop();
    }
    Ok(whole)
}

#[cfg(test)]
mod tests {
    use crate::plan::{Inputs, RunInfo, Scenario, plan};
    use crate::syntax::Diagnostics;

    #[test]
    fn the_tree_holds_every_file_that_a_plan_reads() {
        let scenario = "name: n\ninclude: [shared.yaml]\nphases:\n- phase: p\n  steps:\n  \
                        - {use: ../../top/lib/part.yaml, when: false}\n  \
                        - exec: [sh, check.sh, /bin/sh, absent]";
        let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
        let files = [
            ("top/lib/part.yaml", "steps: [apply: ../many]"),
            ("top/many/a.yaml", manifest),
            ("top/many/b.json", manifest),
            ("top/s/check.sh", ""),
            ("top/s/main.yaml", scenario),
            ("top/s/out.j2", ""),
            ("top/s/shared.yaml", "exports: [{template: out.j2, to: o}]"),
        ];
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files
            .iter()
            .chain(&[("top/s/sh", ""), ("top/many/x.md", "")])
        {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let path = folder.path().join("top/many/../s/main.yaml");
        let mut problems = Diagnostics::default();
        let scenario = Scenario::load(&path, &mut problems).unwrap();
        let (variant, run) = (&scenario.variants.all[0], RunInfo::default());
        let plan = plan(&scenario, variant, &Inputs::default(), &run, &mut problems);
        let tree = plan.unwrap().files.tree(&path).unwrap();
        // `use` climbs out of `top` and back in, so a copy needs that name.
        assert_eq!(tree.root, folder.path());
        assert_eq!(tree.scenario, *"top/s/main.yaml");
        assert_eq!(tree.files, files.map(|(name, _)| name.to_owned()));
    }
}
