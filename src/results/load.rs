//! Reading stored results.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::error::Category;

use super::{FILE, FORMAT, Results, Status, log};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read `{0}`: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("`{0}` is cut short: {1}")]
    Truncated(PathBuf, serde_json::Error),
    #[error("`{0}` is not a result of perfdsl: {1}")]
    Foreign(PathBuf, String),
    #[error("`{0}` has format {1}, and this perfdsl reads format {FORMAT}; upgrade it")]
    Newer(PathBuf, u64),
    #[error("`{0}` holds no run: there is no `{FILE}` in or below it")]
    NoRuns(PathBuf),
}

/// Runs, each with its folder, in the order in which they started.
type Runs = Vec<(PathBuf, Results)>;

/// The runs at `path`, which is a `results.json`, a run's folder, or a folder with runs at any
/// depth. Copies of one run count once.
pub fn load(path: &Path) -> Result<Runs, Error> {
    let (runs, unreadable) = load_readable(path)?;
    unreadable.into_iter().next().map_or(Ok(runs), Err)
}

/// As [`load`], but if some run can be read, what cannot be is returned beside it.
pub fn load_readable(path: &Path) -> Result<(Runs, Vec<Error>), Error> {
    let (mut files, mut unreadable) = (Vec::new(), Vec::new());
    if path.is_dir() {
        find(path, &mut HashSet::new(), &mut files, &mut unreadable)?;
    } else {
        files.push(path.to_owned());
    }
    let mut runs = IndexMap::<String, (PathBuf, Results)>::new();
    for file in files {
        let Ok(mut results) = read(&file).map_err(|error| unreadable.push(error)) else {
            continue;
        };
        // A copy may have been taken while the run went on.
        let extent = |run: &Results| (run.status != Status::Running, run.phases.len());
        let known = runs.get(&results.run_id);
        if known.is_none_or(|(_, known)| extent(known) < extent(&results)) {
            let folder = file.parent().filter(|folder| *folder != Path::new(""));
            let folder = folder.unwrap_or(Path::new(".")).to_owned();
            results.folder = folder.clone();
            runs.insert(results.run_id.clone(), (folder, results));
        }
    }
    if runs.is_empty() {
        let first = unreadable.into_iter().next();
        return Err(first.unwrap_or(Error::NoRuns(path.to_owned())));
    }
    let mut runs: Vec<_> = runs.into_values().collect();
    runs.sort_by_key(|(_, results)| results.started.0);
    Ok((runs, unreadable))
}

/// `seen` keeps a link to a parent from leading in circles.
fn find(
    folder: &Path,
    seen: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
    errors: &mut Vec<Error>,
) -> Result<(), Error> {
    let unreadable = |error| Error::Unreadable(folder.to_owned(), error);
    if !seen.insert(folder.canonicalize().map_err(unreadable)?) {
        return Ok(());
    }
    // What lies below a run's folder is its logs and exports.
    if folder.join(FILE).is_file() {
        files.push(folder.join(FILE));
        return Ok(());
    }
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut paths: Vec<_> = entries
        .map_err(unreadable)?
        .iter()
        .map(fs::DirEntry::path)
        .collect();
    paths.sort();
    for folder in paths.iter().filter(|path| path.is_dir()) {
        let found = find(folder, seen, files, errors);
        errors.extend(found.err());
    }
    Ok(())
}

fn read(path: &Path) -> Result<Results, Error> {
    /// Every key of `Results` has a default, so any JSON object would pass for one.
    #[derive(Deserialize)]
    #[serde(expecting = "a JSON object")]
    struct Head {
        format: u64,
        run_id: Option<Value>,
    }
    let bytes = fs::read(path).map_err(|error| Error::Unreadable(path.to_owned(), error))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let malformed = |error: serde_json::Error| match error.classify() {
        Category::Eof => Error::Truncated(path.to_owned(), error),
        _ => Error::Foreign(path.to_owned(), error.to_string()),
    };
    let head: Head = serde_json::from_str(&text).map_err(malformed)?;
    if head.run_id.is_none() {
        return Err(Error::Foreign(path.to_owned(), "it has no `run_id`".into()));
    }
    if head.format > FORMAT.into() {
        return Err(Error::Newer(path.to_owned(), head.format));
    }
    let mut results: Results = serde_json::from_str(&text).map_err(malformed)?;
    if results.status == Status::Running {
        let folder = path.with_file_name("");
        let completed = log::complete(&mut results, &folder);
        completed.map_err(|error| Error::Unreadable(folder.join(log::LOG), error))?;
    }
    results.find_rounds();
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A real run, as version 0.1.0 stored it.
    const STORED: &str = include_str!("../../tests/cases/results-0.1.0.json");

    fn write(root: &Path, folder: &str, text: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(root.join(folder)).unwrap();
        let path = root.join(folder).join(FILE);
        fs::write(&path, text).unwrap();
        path
    }

    fn run(id: &str, second: u32, status: &str) -> String {
        let started = format!("2026-01-01T00:00:{second:02}Z");
        serde_json::json!({"format": 1, "run_id": id, "started": started, "status": status})
            .to_string()
    }

    fn holds(whole: &Value, part: &Value) -> bool {
        match (whole, part) {
            (Value::Object(_), Value::Object(part)) => part
                .iter()
                .all(|(key, part)| whole.get(key).is_some_and(|whole| holds(whole, part))),
            (Value::Array(whole), Value::Array(part)) => {
                whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| holds(a, b))
            }
            _ => whole == part,
        }
    }

    #[test]
    fn a_run_of_the_first_release_opens_whole_however_it_was_saved() {
        let root = tempfile::tempdir().unwrap();
        let stored: Value = serde_json::from_str(STORED).unwrap();
        for text in [
            STORED.to_owned(),
            format!("\u{feff}{}", STORED.replace('\n', "\r\n")),
        ] {
            let file = write(root.path(), "run", text);
            for path in [&file, file.parent().unwrap(), root.path()] {
                let [(folder, results)] = &load(path).unwrap()[..] else {
                    panic!("there is one run");
                };
                assert_eq!(*folder, root.path().join("run"));
                assert!(holds(&serde_json::to_value(results).unwrap(), &stored));
            }
        }
    }

    #[test]
    fn nested_runs_come_in_order_of_start_and_copies_count_once() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        write(root, "a/early-copy", run("second", 2, "running"));
        write(root, "b/deep/er", run("second", 2, "passed"));
        write(root, "c", run("first", 1, "passed"));
        write(root, "c/exports", "another tool's");
        write(root, "d", run("first", 1, "passed"));
        std::os::unix::fs::symlink(root, root.join("b/loop")).unwrap();
        let folders: Vec<_> = load(root).unwrap().into_iter().map(|run| run.0).collect();
        assert_eq!(folders, [root.join("c"), root.join("b/deep/er")]);
    }

    #[test]
    fn each_error_names_the_file_and_the_cause() {
        let root = tempfile::tempdir().unwrap();
        let error = |path: &Path| load(path).unwrap_err().to_string();
        assert!(error(root.path()).contains("holds no run"));
        assert!(error(&root.path().join("gone")).contains("gone`: No such file"));
        for (text, cause) in [
            (&STORED[..1000], "is cut short"),
            ("", "is cut short"),
            ("name: x", "is not a result of perfdsl"),
            ("{}", "is not a result of perfdsl: missing field `format`"),
            (
                r#"{"format": 1}"#,
                "is not a result of perfdsl: it has no `run_id`",
            ),
            (
                r#"{"format": 2, "run_id": "x", "phases": 7}"#,
                "has format 2",
            ),
        ] {
            write(root.path(), "run", text);
            let error = error(root.path());
            assert!(
                error.contains(&format!("run/results.json` {cause}")),
                "{error}"
            );
        }
    }
}
