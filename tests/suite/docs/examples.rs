//! The YAML blocks of a page, made into files that the program can take.
//!
//! A block's first comment may name its file, or the command that takes it as `--values`. A named
//! manifest, fragment or template is there for the page's other blocks to use. A list of steps goes
//! into the page's frame, which is the scenario with [`STEPS_GO_HERE`] in it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use crate::support::{Case, Outcome, repository};

const STEPS_GO_HERE: &str = "      # The example's steps go here.\n";
/// Followed by the steps, it is the frame of a page that shows none.
const BARE_FRAME: &str = "name: Example\nphases:\n  - phase: example\n    steps:\n";

struct Block<'a> {
    line: usize,
    text: &'a str,
}

impl Block<'_> {
    fn comment(&self) -> Vec<&str> {
        let first = self.text.lines().next().unwrap_or_default();
        let comment = first.strip_prefix("# ").unwrap_or_default();
        comment.split(' ').collect()
    }

    fn file(&self) -> Option<&str> {
        let is_file = |word: &&str| [".yaml", ".yml", ".j2"].iter().any(|e| word.ends_with(e));
        self.comment().first().copied().filter(is_file)
    }

    fn is_steps(&self) -> bool {
        let mut code = self.text.lines().filter(|line| !line.starts_with('#'));
        code.next().is_some_and(|line| line.starts_with("- "))
    }

    /// Its file, if it is something that a scenario uses and is checked there.
    fn part(&self, page: &[Block]) -> Option<&str> {
        let file = self.file()?;
        let name = file.rsplit('/').next()?;
        let mut others = page.iter().filter(|other| other.file() != Some(file));
        let is_used = others.any(|other| other.text.contains(name));
        let has = |key| has_key(self.text, key);
        (has("apiVersion:") || has("steps:") || is_used && !has("name:")).then_some(file)
    }
}

pub struct Example {
    /// The page and the line.
    place: String,
    /// The block as the page shows it.
    shown: String,
    files: BTreeMap<String, String>,
    /// What follows `validate` or `run`.
    arguments: Vec<String>,
    /// Whether a reader could run it, because no key was missing.
    pub is_whole: bool,
}

impl Example {
    /// A folder of its own, with the files that its page has shown.
    pub fn case(&self) -> Case {
        let files = self.files.iter();
        files.fold(Case::empty(), |case, (name, text)| case.bytes(name, text))
    }

    pub fn arguments(&self, command: &'static str) -> Vec<&str> {
        let arguments = self.arguments.iter().map(String::as_str);
        [command].into_iter().chain(arguments).collect()
    }

    /// The text of its scenario, with the frame around it.
    pub fn scenario(&self) -> &str {
        &self.files[&self.arguments[0]]
    }

    pub fn validate(&self) -> Outcome {
        self.case().perfdsl(&self.arguments("validate"))
    }
}

impl fmt::Display for Example {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "== {}\n{}", self.place, self.shown)
    }
}

pub fn has_key(text: &str, key: &str) -> bool {
    text.lines().any(|line| line.starts_with(key))
}

/// An example that shows only some keys gets the required ones.
fn completed(text: &str) -> String {
    let required = [
        ("name:", " Example\n"),
        ("phases:", " [{phase: only, steps: [{hold: 1s}]}]\n"),
    ];
    let lacking = required.iter().filter(|(key, _)| !has_key(text, key));
    lacking.fold(text.to_owned(), |text, (key, value)| text + key + value)
}

fn framed(steps: &str, frame: &str) -> String {
    let lines = steps.lines().flat_map(|line| ["      ", line, "\n"]);
    frame.replace(STEPS_GO_HERE, &String::from_iter(lines))
}

fn blocks(page: &str) -> Vec<Block<'_>> {
    let (mut blocks, mut line) = (Vec::new(), 1);
    for (position, piece) in page.split("```").enumerate() {
        if let Some(text) = piece.strip_prefix("yaml\n").filter(|_| position % 2 == 1) {
            blocks.push(Block { line, text });
        }
        line += piece.matches('\n').count();
    }
    blocks
}

pub fn of_page(path: &Path, page: &str) -> Vec<Example> {
    let blocks = blocks(page);
    let deployment = "fixtures/deployment.yaml";
    let text = std::fs::read_to_string(repository(deployment)).unwrap();
    let mut files = BTreeMap::from([(deployment.to_owned(), text)]);
    // A page may show a file after the scenario that uses it.
    for block in blocks.iter().rev() {
        let part = block.part(&blocks);
        files.extend(part.map(|file| (file.to_owned(), block.text.to_owned())));
    }
    // Beside the files that the page names, unless it reaches for the repository's fixtures.
    let unnamed = |text: &str| match text.contains("../fixtures/") {
        true => "scenarios/example.yaml",
        false => "example.yaml",
    };
    let (mut examples, mut frame) = (Vec::new(), format!("{BARE_FRAME}{STEPS_GO_HERE}"));
    for block in &blocks {
        let (text, mut is_whole) = (block.text, false);
        let mut write = |file: &str, text: &str| {
            files.insert(file.to_owned(), text.to_owned());
            file.to_owned()
        };
        let arguments = match (&block.comment()[..], block.file()) {
            (_, Some(workflow)) if workflow.starts_with(".github/") => continue,
            (["perfdsl", "run", scenario, .., "--values", file], _) => {
                vec![scenario.to_string(), "--values".into(), write(file, text)]
            }
            (_, Some(file)) if has_key(text, "program:") => {
                let user = format!("sandbox: {{addons: [{}]}}\n", write(file, text));
                vec![write("scenario.yaml", &completed(&user))]
            }
            _ if let Some(file) = block.part(&blocks) => {
                write(file, text);
                continue;
            }
            _ if text.contains(STEPS_GO_HERE) => {
                frame = text.to_owned();
                continue;
            }
            _ if block.is_steps() => {
                is_whole = true;
                vec![write(unnamed(text), &framed(text, &frame))]
            }
            (_, file) => {
                is_whole = completed(text) == text;
                vec![write(file.unwrap_or(unnamed(text)), &completed(text))]
            }
        };
        let page = path.strip_prefix(repository("")).unwrap();
        examples.push(Example {
            place: format!("{}:{}", page.display(), block.line),
            shown: text.to_owned(),
            files: files.clone(),
            arguments,
            is_whole,
        });
    }
    examples
}
