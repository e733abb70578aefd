//! The manual: its examples are valid, those of the language reference run, and its links lead
//! somewhere.

mod examples;
mod reference;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

/// The README and every page under `docs`, each with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let mut pages = Vec::new();
    let mut paths = vec![repository("docs"), repository("README.md")];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|end| end == "md") {
            pages.push((path.clone(), fs::read_to_string(path).unwrap()));
        }
    }
    pages
}

/// The text outside code fences.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

#[test]
fn every_example_is_valid() {
    let (mut validated, mut failures) = (0, String::new());
    for (path, page) in pages() {
        for example in examples::of_page(&path, &page) {
            let outcome = example.validate();
            if outcome.code != 0 || outcome.stderr.contains("warning") {
                failures += &format!("\n{example}\n{outcome}");
            }
            validated += 1;
        }
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(validated >= 80, "only {validated} examples were found");
}

/// As GitHub makes them from headings.
fn anchors(page: &str) -> Vec<String> {
    let prose = prose(page);
    let headings = prose
        .lines()
        .filter_map(|line| line.strip_prefix('#')?.split_once(' '));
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
        let prose = prose(&page);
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
