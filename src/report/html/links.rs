//! Links from a page to other files.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use crate::text::Unit;

/// The name of a run's own page in its folder.
pub const PAGE: &str = "report.html";
/// What a run keeps in its folder. Anything else there may be a user's own.
const KEPT: [&str; 6] = [
    "results.json",
    "junit.xml",
    "logs",
    "diagnostics",
    "profiles",
    "exports",
];
const MOST_FILES: usize = 200;
const DEEPEST: usize = 3;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The path of a run's page, or of its results if it has no page.
pub fn to_run(folder: &Path) -> String {
    let page = Some(folder.join(PAGE)).filter(|page| page.is_file());
    let path = page.unwrap_or_else(|| folder.join(KEPT[0]));
    path.to_string_lossy().into()
}

/// The URL of `file` relative to `page`, so that it still holds when both are moved.
pub(super) fn href(page: &Path, file: &Path) -> String {
    let (mut from, to) = (normalized(page), normalized(file));
    from.pop();
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let up = from.iter().skip(shared).map(|_| "..".to_owned());
    let down = to.iter().skip(shared);
    let down = down.map(|name| percent_encode(name.as_bytes(), ESCAPED).to_string());
    Vec::from_iter(up.chain(down)).join("/")
}

/// Absolute and without `..`. Like a browser, it does not look at symbolic links.
fn normalized(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_default().components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            part => normal.push(part),
        }
    }
    normal
}

/// The files that a run has kept, by the folder that holds them.
pub(super) fn files(folder: &Path) -> Vec<Value> {
    let section = |name: &str| {
        let (top, mut found) = (folder.join(name), Vec::new());
        list(&top, DEEPEST, &mut found);
        let link = |(path, bytes): &(PathBuf, u64)| {
            json!({
                "name": path.strip_prefix(&top).unwrap_or(path).to_string_lossy(),
                "path": path.to_string_lossy(),
                "size": Unit::Bytes.show_digits(*bytes as f64, 3),
            })
        };
        (!found.is_empty()).then(|| {
            json!({
                "name": name,
                "path": top.to_string_lossy(),
                "is_folder": top.is_dir(),
                "files": Vec::from_iter(found.iter().take(MOST_FILES).map(link)),
                "more": found.len().saturating_sub(MOST_FILES),
            })
        })
    };
    KEPT.into_iter().filter_map(section).collect()
}

/// Adds the files at or below `path`, each with its size.
fn list(path: &Path, depth: usize, found: &mut Vec<(PathBuf, u64)>) {
    match fs::metadata(path) {
        Ok(about) if about.is_file() => found.push((path.to_owned(), about.len())),
        Ok(_) if depth > 0 => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
            paths.sort();
            paths.iter().for_each(|path| list(path, depth - 1, found));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_relative_and_no_name_can_make_it_anything_but_a_path() {
        for (page, file, expected) in [
            ("out/report.html", "./out/a/report.html", "a/report.html"),
            ("/x/y/../pages/p.html", "/x/a/b.log", "../a/b.log"),
            (
                "p.html",
                "javascript:a #1?/é",
                "javascript%3Aa%20%231%3F/%C3%A9",
            ),
        ] {
            assert_eq!(href(page.as_ref(), file.as_ref()), expected);
        }
    }
}
