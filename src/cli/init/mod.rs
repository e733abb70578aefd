//! `perfdsl init`

mod addon;
mod operator;
mod project;
mod resource;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::loading::{self, Values};
use super::{BROKEN, INVALID, fail, say, shell_word};
use crate::plan::{RunInfo, Tree};
use crate::shipped;
use crate::syntax::yaml::{Content, Node};
use crate::syntax::{Diagnostics, File, Text};

const SCHEMA_FILE: &str = "scenario.schema.json";
const SCHEMA_HEADER: &str = "# yaml-language-server: $schema=";

/// Write a new scenario that runs as it is, with the files that it needs
#[derive(clap::Args)]
pub struct Args {
    /// The scenario to write [default with --operator: bench.yaml]
    #[arg(value_name = "FILE", value_parser = yaml_file, required_unless_present = "operator")]
    to: Option<PathBuf>,
    /// Copy one of the scenarios that `perfdsl list` shows
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    /// Write an add-on and a first benchmark for a kubebuilder project, an install.yaml, a kustomize folder or a Helm chart
    #[arg(long, value_name = "PATH", conflicts_with = "from")]
    operator: Option<PathBuf>,
    /// The operator's kind to benchmark
    #[arg(long, requires = "operator")]
    kind: Option<String>,
    /// Values for the operator's chart
    #[arg(long, value_name = "FILE", requires = "operator")]
    values: Vec<PathBuf>,
}

/// What is to be written.
#[derive(Default)]
struct Draft {
    /// Each with its text, the scenario last.
    files: Vec<(PathBuf, String)>,
    /// What could not be worked out.
    notes: Vec<String>,
    /// What `run` needs besides `--sandbox`.
    flags: String,
}

pub fn run(args: &Args) -> ExitCode {
    let to = args.to.as_deref().unwrap_or("bench.yaml".as_ref());
    let mut problems = Diagnostics::default();
    let draft = match &args.operator {
        Some(path) => {
            let (values, kind) = (&args.values, args.kind.as_deref());
            let request = operator::Request {
                path,
                values,
                kind,
                to,
            };
            problems.keep(operator::draft(&request)).map(Ok)
        }
        None => (args.original(&mut problems)).map(|(root, tree)| args.copy(&root, &tree, to)),
    };
    let valid = loading::show(&problems);
    match draft.filter(|_| valid) {
        Some(Ok(draft)) => write(&draft, to),
        Some(Err(error)) => fail(BROKEN, error),
        None => ExitCode::from(INVALID),
    }
}

/// Writes all of it, or nothing if that would overwrite a file.
fn write(
    Draft {
        files,
        notes,
        flags,
    }: &Draft,
    to: &Path,
) -> ExitCode {
    let is_taken = |path: &Path| path.symlink_metadata().is_ok();
    let differs =
        |path: &Path, text: &String| fs::read(path).ok().as_deref() != Some(text.as_bytes());
    let mut obstacles = files
        .iter()
        .rev()
        .filter(|(path, text)| is_taken(path) && (path == to || differs(path, text)));
    if let Some((path, _)) = obstacles.next() {
        let path = path.display();
        return fail(
            INVALID,
            format!("`{path}` exists already; nothing was written"),
        );
    }
    let schema = (to.with_file_name(SCHEMA_FILE), shipped::SCHEMA.to_owned());
    if is_taken(&schema.0) && differs(&schema.0, &schema.1) {
        let path = schema.0.display();
        say(&format!(
            "kept `{path}`, which is not what `perfdsl schema` prints"
        ));
    }
    for (path, text) in [schema]
        .iter()
        .chain(files)
        .filter(|(path, _)| !is_taken(path))
    {
        if let Err(error) = create(path, text) {
            return fail(
                BROKEN,
                format!("cannot write `{}`: {error}", path.display()),
            );
        }
        say(&format!("wrote {}", path.display()));
    }
    if !notes.is_empty() {
        say(&format!(
            "\nwhat it could not work out:\n  - {}",
            notes.join("\n  - ")
        ));
    }
    say(&format!(
        "\nrun it with: perfdsl run {} --sandbox{flags}",
        shell_word(&to.to_string_lossy())
    ));
    ExitCode::SUCCESS
}

impl Args {
    fn original(&self, problems: &mut Diagnostics) -> Option<(Node, Tree)> {
        let path = self
            .from
            .as_deref()
            .map_or_else(shipped::starter, shipped::scenario);
        let loaded = Values::default().load(&problems.keep(path)?, true, problems)?;
        let run = RunInfo {
            validating: true,
            ..loading::future_run(true, None)
        };
        let tree = loaded.files(&run, problems)?;
        Some((loaded.scenario.root.clone(), tree))
    }

    /// The scenario's other files keep their layout in a folder of their own, so only its own
    /// paths change.
    fn copy(&self, root: &Node, tree: &Tree, to: &Path) -> io::Result<Draft> {
        let folder = files_folder(to);
        let mut files = Vec::new();
        for path in tree.files.iter().filter(|path| **path != tree.scenario) {
            let text = fs::read_to_string(tree.root.join(path))?;
            files.push((to.with_file_name(&folder).join(path), text));
        }
        let body = repoint(root, tree, &folder);
        let body = match body.split_once('\n') {
            Some((first, rest)) if first.starts_with(SCHEMA_HEADER) => rest,
            _ => &body,
        };
        let origin = self
            .from
            .as_ref()
            .map(|name| format!("# A copy of the shipped `{name}`.\n"));
        let text = format!(
            "{SCHEMA_HEADER}{SCHEMA_FILE}\n\
             {}# The files that it uses are in {folder}/. With this file as FILE:\n\
             #   perfdsl run FILE --help      lists its parameters\n\
             #   perfdsl validate FILE        finds its mistakes\n\
             #   perfdsl run FILE --sandbox   runs it on a local control plane\n\n{body}",
            origin.unwrap_or_default()
        );
        files.push((to.to_owned(), text));
        Ok(Draft {
            files,
            ..Draft::default()
        })
    }
}

/// The name of the folder beside a scenario that holds its files. It means the same in any style of
/// YAML, and is no template.
fn files_folder(scenario: &Path) -> String {
    let stem = scenario.file_stem().unwrap_or_default().to_string_lossy();
    stem.replace(|c: char| !c.is_alphanumeric() && c != '-', "_") + "-files"
}

/// The scenario's text, with each path that leads into `tree` leading to its copy in `folder`.
fn repoint(root: &Node, tree: &Tree, folder: &str) -> String {
    let file = &root.span.file;
    let mut scalars = scalars(root);
    scalars.sort_by_key(|text| text.span.start);
    scalars.dedup_by_key(|text| text.span.start);
    let mut text = file.text.clone();
    for Text { value, span } in scalars.iter().rev() {
        let path = file.sibling(value);
        if let Ok(within) = path.strip_prefix(&tree.root)
            && (value.contains('/') || File::is_yaml(&path))
            && tree.files.iter().any(|file| file.starts_with(within))
        {
            text.replace_range(
                span.start..span.end,
                &format!("{folder}/{}", within.display()),
            );
        }
    }
    text
}

fn scalars(node: &Node) -> Vec<Text> {
    match &node.content {
        Content::Scalar { .. } => node.text().into_iter().collect(),
        Content::List(items) => items.iter().flat_map(scalars).collect(),
        Content::Map(entries) => entries
            .iter()
            .flat_map(|(_, value)| scalars(value))
            .collect(),
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.with_file_name(""))?;
    fs::File::create_new(path)?.write_all(text.as_bytes())
}

fn yaml_file(text: &str) -> Result<PathBuf, &'static str> {
    let is_yaml = text.ends_with(".yaml") || text.ends_with(".yml");
    is_yaml
        .then(|| text.into())
        .ok_or("expected a file that ends in `.yaml`; the scenario to copy goes after `--from`")
}
