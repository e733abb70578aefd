//! The modules of `src` form layers, and each imports only from the layers below its own.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::repository;

/// From the bottom up.
const LAYERS: [&[&str]; 10] = [
    &["results", "stats", "syntax", "text", "tls"],
    &["cluster", "compare"],
    &["report", "sandbox", "watch"],
    &["load"],
    &["metrics", "shipped"],
    &["plan"],
    &["rights"],
    &["job", "run"],
    &["cli", "fuzzing"],
    &["lib", "main"],
];

fn layer(module: &str) -> usize {
    let found = LAYERS.iter().position(|layer| layer.contains(&module));
    found.unwrap_or_else(|| panic!("give `{module}` a place in `LAYERS`"))
}

/// The Rust files at or under `path`, without those that hold only tests.
fn sources(path: &Path) -> Vec<PathBuf> {
    let name = path.file_stem().unwrap().to_str().unwrap();
    if name.ends_with("tests") {
        return vec![];
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect();
    }
    Vec::from_iter((path.extension() == Some("rs".as_ref())).then(|| path.to_owned()))
}

/// The top-level modules that `code` names, as in `crate::plan::Step` or `crate::{plan, watch}`.
fn imports(code: &str, path: &Regex) -> Vec<String> {
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let found = path.captures_iter(code).map(|found| found.extract().1);
    found
        .flat_map(|[names]| names.split(','))
        .map(|name| name.trim().to_owned())
        .collect()
}

#[test]
fn imports_point_down() {
    let root = repository("src");
    let path = Regex::new(r"\bcrate::(?:(\w+)|\{([^}]*)\})").unwrap();
    let (mut seen, mut upward) = (0, Vec::new());
    for file in sources(&root) {
        let within = file.strip_prefix(&root).unwrap();
        let top = within.iter().next().unwrap().to_str().unwrap();
        let module = top.trim_end_matches(".rs");
        for import in imports(&fs::read_to_string(&file).unwrap(), &path) {
            seen += 1;
            if layer(&import) >= layer(module) && import != module {
                upward.push(format!("{} imports `{import}`", within.display()));
            }
        }
    }
    assert!(seen > 100, "only {seen} imports were found");
    assert!(upward.is_empty(), "{upward:#?}");
}
