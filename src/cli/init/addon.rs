//! The add-on file that `init --operator` writes, whose paths lead from its own folder.

use std::path::{Component, Path, PathBuf};

use serde_json::json;

use super::Draft;
use super::project::Project;
use crate::cli::shell_word;
use crate::sandbox::built_in_addon;
use crate::sandbox::operator::Choices;
use crate::syntax::Diagnostic;

/// The add-on's text. `here` is its folder.
pub fn text(
    project: &Project,
    values: &[PathBuf],
    choices: &Choices,
    here: &Path,
    draft: &mut Draft,
) -> String {
    let name = &choices.name;
    let from_here = |path: &Path| json!(relative(here, path).to_string_lossy());
    let mut text = format!("name: {name}\n");
    if let Some((root, package)) = project.binary(name) {
        let binary = root.join("bin/manager");
        text += &format!("program: {{path: {}}}\n", from_here(&binary));
        if !binary.is_file() {
            let root =
                std::env::current_dir().map_or(root.to_owned(), |current| relative(&current, root));
            draft.notes.push(format!(
                "it found no binary; build one with `go build -C {} -o bin/manager {package}`, or pass `--addon {name}=PATH`",
                shell_word(&root.to_string_lossy())
            ));
        }
    } else {
        text += "program: {supply: the operator's binary}\n";
        draft.flags = format!(" --addon {name}=PATH");
        draft.notes.push("it does not know where the operator's binary is; pass its path, or write it as `program: {path: PATH}` in the add-on".into());
    }
    let values: Vec<_> = values.iter().map(|path| from_here(path)).collect();
    let options = [
        ("values", (!values.is_empty()).then(|| json!(values))),
        (
            "deployment",
            choices.deployment.as_ref().map(|name| json!(name)),
        ),
        (
            "container",
            choices.container.as_ref().map(|name| json!(name)),
        ),
    ];
    let options = options
        .iter()
        .filter_map(|(key, value)| Some(format!("  {key}: {}\n", value.as_ref()?)));
    let path = from_here(&project.manifests);
    match options.collect::<String>() {
        none if none.is_empty() => text + &format!("manifests: {path}\n"),
        options => text + &format!("manifests:\n  path: {path}\n{options}"),
    }
}

/// What the built-in add-on of this name sets after its `manifests`, which no install tells.
pub fn known_settings(name: &str) -> &'static str {
    let rest =
        built_in_addon(name).and_then(|text| text.split_once("\nmanifests: {")?.1.split_once('\n'));
    rest.map_or("", |(_, settings)| settings)
}

pub fn real_path(path: &Path) -> Result<PathBuf, Diagnostic> {
    path.canonicalize()
        .map_err(|error| Diagnostic::unreadable(path, &error))
}

/// The same for a folder that may not exist yet.
pub fn real_path_of_new(folder: &Path) -> Result<PathBuf, Diagnostic> {
    let folder =
        std::path::absolute(folder).map_err(|error| Diagnostic::unreadable(folder, &error))?;
    let mut real = PathBuf::new();
    for part in folder.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    Ok(real)
}

/// The way from a folder to a path. Neither may pass through a link.
fn relative(folder: &Path, path: &Path) -> PathBuf {
    let shared = folder.iter().zip(path).take_while(|(a, b)| a == b).count();
    let up = folder.iter().skip(shared).map(|_| "..".as_ref());
    let way: PathBuf = up.chain(path.iter().skip(shared)).collect();
    Some(way)
        .filter(|way| way.iter().next().is_some())
        .unwrap_or(".".into())
}
