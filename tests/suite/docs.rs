//! The manual: its examples are valid, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Case, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["docs", "docs/benchmarks", "docs/reference"].map(repository);
    let entries = folders.iter().flat_map(|folder| folder.read_dir().unwrap());
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .chain([repository("README.md")])
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// The text between code fences, and the text outside them.
fn split(page: &str) -> (Vec<&str>, Vec<&str>) {
    let pieces = || page.split("```");
    (
        pieces().skip(1).step_by(2).collect(),
        pieces().step_by(2).collect(),
    )
}

fn has_key(example: &str, key: &str) -> bool {
    example.lines().any(|line| line.starts_with(key))
}

/// An example that shows only some keys gets the required ones.
fn completed(example: &str) -> String {
    let required = [
        ("name:", " Example\n"),
        ("phases:", " [{phase: only, steps: [{hold: 1s}]}]\n"),
    ];
    let lacking = required.iter().filter(|(key, _)| !has_key(example, key));
    lacking.fold(example.to_owned(), |text, (key, value)| text + key + value)
}

#[test]
fn every_example_is_valid() {
    let mut validated = 0;
    for (path, page) in pages() {
        let deployment = fs::read(repository("fixtures/deployment.yaml")).unwrap();
        let mut case = Case::empty().bytes("fixtures/deployment.yaml", deployment);
        for example in split(&page)
            .0
            .iter()
            .filter_map(|b| b.strip_prefix("yaml\n"))
        {
            println!("{}:\n{example}", path.display());
            // A first comment names the file, or the command that takes it.
            let comment = example.lines().next().unwrap().strip_prefix("# ");
            let words: Vec<_> = comment.unwrap_or_default().split(' ').collect();
            let outcome = match words[..] {
                [workflow] if workflow.starts_with(".github/") => continue,
                ["perfdsl", "run", scenario, .., "--values", file] => {
                    case = case.file(file, example);
                    case.perfdsl(&["validate", scenario, "--values", file])
                }
                [file] if has_key(example, "program:") => {
                    case = case.file(file, example);
                    let user = completed(&format!("sandbox: {{addons: [{file}]}}\n"));
                    case.clone().file("scenario.yaml", &user).validate()
                }
                _ => {
                    let named = words.first().filter(|word| word.ends_with(".yaml"));
                    let file = named.unwrap_or(&"scenarios/example.yaml");
                    case = case.file(file, &completed(example));
                    case.perfdsl(&["validate", file])
                }
            };
            outcome.exits(0).lacks("warning");
            validated += 1;
        }
    }
    assert!(validated >= 8, "only {validated} examples were found");
}

/// As GitHub makes them from headings.
fn anchors(page: &str) -> Vec<String> {
    let lines = split(page).1.into_iter().flat_map(str::lines);
    let headings = lines.filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    headings
        .map(|(_, title)| title.chars().filter(is_kept).collect::<String>())
        .map(|title| title.to_lowercase().replace(' ', "-"))
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for (path, page) in pages() {
        let prose = split(&page).1.concat();
        let links = prose.split("](").skip(1);
        let links = links.filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                file => path.with_file_name(file),
            };
            let has_anchor = |target: &Path| {
                let page = fs::read_to_string(target).unwrap();
                anchors(&page).iter().any(|known| known == anchor)
            };
            if !target.exists() || !anchor.is_empty() && !has_anchor(&target) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
