//! The scenarios and fixtures that the binary carries.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use ring::digest;

use crate::syntax::Diagnostic;

static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");
static FIXTURES: Dir = include_dir!("$CARGO_MANIFEST_DIR/fixtures");

pub const SCHEMA: &str = include_str!("../grammar/scenario.schema.json");

/// Such as `quickstart` and `grove/resize`. What lies in `lib/` is only their parts.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = files_in(&SCENARIOS)
        .into_iter()
        .filter(|file| !file.path().starts_with("lib"))
        .filter_map(|file| file.path().to_str()?.strip_suffix(".yaml"))
        .collect();
    names.sort_unstable();
    names
}

/// Where the scenario of that name is, once unpacked.
pub fn scenario(name: &str) -> Result<PathBuf, Diagnostic> {
    if !names().contains(&name) {
        let error = Diagnostic::new(format!("no scenario named `{name}` ships with perfdsl"));
        return Err(error
            .help("`perfdsl list` shows them")
            .suggest(name, names()));
    }
    Ok(unpack()?.join(format!("scenarios/{name}.yaml")))
}

/// Where the fragment is that goes with the scenario of that name, if it has one.
pub fn fragment(name: &str) -> Option<Result<PathBuf, Diagnostic>> {
    let path = format!("lib/{name}.yaml");
    let is_offered = SCENARIOS.contains(&path) && names().contains(&name);
    is_offered.then(|| Ok(unpack()?.join("scenarios").join(path)))
}

/// The scenario that `init` starts from.
pub fn starter() -> Result<PathBuf, Diagnostic> {
    Ok(unpack()?.join("fixtures/starter.yaml"))
}

/// Puts everything in the cache, so that the rest of perfdsl reads real files. Each is compared
/// every time: a name must mean the same scenario whatever has happened to the cache.
fn unpack() -> Result<PathBuf, Diagnostic> {
    let mut files = Vec::new();
    let mut hash = digest::Context::new(&digest::SHA256);
    for (folder, contents) in [("scenarios", &SCENARIOS), ("fixtures", &FIXTURES)] {
        for file in files_in(contents) {
            hash.update(file.path().as_os_str().as_encoded_bytes());
            hash.update(file.contents());
            files.push((Path::new(folder).join(file.path()), file.contents()));
        }
    }
    let hash = hash.finish();
    let version: String = hash.as_ref()[..4]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let cache =
        crate::sandbox::cache_folder().map_err(|error| Diagnostic::new(error.to_string()))?;
    let root = cache.join("shipped").join(version);
    for (path, contents) in files {
        restore(&root.join(path), contents).map_err(|error| {
            let root = root.display();
            Diagnostic::new(format!(
                "cannot unpack the shipped scenarios into `{root}`: {error}"
            ))
            .help("set `PERFDSL_CACHE` to a folder that can be written")
        })?;
    }
    Ok(root)
}

/// Another process may be reading the file, so it appears whole.
fn restore(path: &Path, contents: &[u8]) -> io::Result<()> {
    if std::fs::read(path).is_ok_and(|found| found == contents) {
        return Ok(());
    }
    let folder = path.with_file_name("");
    std::fs::create_dir_all(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}

fn files_in(folder: &'static Dir) -> Vec<&'static include_dir::File<'static>> {
    folder
        .files()
        .chain(folder.dirs().flat_map(files_in))
        .collect()
}
