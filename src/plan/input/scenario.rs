//! A scenario file and those that it includes, read once for all of its variants.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::plan::Files;
use crate::plan::input::cache::Cache;
use crate::plan::input::fields::Fields;
use crate::plan::input::params::{Inputs, Param};
use crate::plan::input::variants::Variants;
use crate::syntax::yaml::{self, Node};
use crate::syntax::{Diagnostic, Diagnostics, File, Span, Text, expression};

const KEYS: &[&str] = &[
    "name",
    "description",
    "params",
    "require",
    "variants",
    "matrix",
    "variant_env",
    "timeout",
    "sandbox",
    "objects",
    "define",
    "metrics",
    "include",
    "phases",
    "finally",
    "gates",
    "exports",
];
const INCLUDED_KEYS: &[&str] = &[
    "description",
    "params",
    "require",
    "objects",
    "define",
    "metrics",
    "include",
    "exports",
];
const RESERVED: &[&str] = &["true", "false", "null", "run", "variant"];

pub struct Scenario {
    pub name: String,
    pub root: Node,
    pub variants: Variants,
    pub(in crate::plan) shared: Declarations,
    pub(in crate::plan) cache: Rc<Cache>,
}

/// What a file declares by name.
#[derive(Default)]
pub(in crate::plan) struct Declarations {
    pub params: Vec<Param>,
    pub objects: Vec<(Text, Node)>,
    pub definitions: Vec<(Text, Node)>,
    pub sources: Vec<(Text, Node)>,
    pub requirements: Vec<Node>,
    pub exports: Vec<Node>,
    /// Those that it includes.
    pub files: Files,
    /// Where each name is declared, also those whose declaration has a mistake.
    pub places: HashMap<String, Span>,
}

impl Scenario {
    pub fn load(path: &Path, problems: &mut Diagnostics) -> Option<Scenario> {
        let root = problems.keep(read_yaml(path, None))?;
        if root.get("apiVersion").is_some() {
            let error = Diagnostic::at(&root.span, "this is a Kubernetes manifest, not a scenario");
            problems.add(
                error.help("a scenario has `name` and `phases`, and sends a manifest with `apply`"),
            );
            return None;
        }
        if root.get("program").is_some() && root.get("phases").is_none() {
            let error = Diagnostic::at(&root.span, "this is an add-on, not a scenario");
            problems.add(
                error.help("it is checked with a scenario that lists it under `sandbox.addons`"),
            );
            return None;
        }
        let top = Fields::read(&root, KEYS, problems)?;
        let name = top
            .need("name", problems)
            .and_then(|_| top.text("name", problems));
        if let Some(name) = name.as_ref().filter(|name| name.value.trim().is_empty()) {
            problems.add(Diagnostic::at(&name.span, "a scenario needs a name"));
        }
        top.need("phases", problems);
        let mut shared = Declarations::default();
        shared.include(&root, &top, &mut vec![identity(path)], problems);
        let variants = Variants::read(&top, problems);
        let matrix = top.entries("matrix", problems).to_vec();
        let name = name.map(|name| name.value.to_string()).unwrap_or_default();
        let scenario = Scenario {
            name,
            root,
            variants,
            shared,
            cache: Rc::default(),
        };
        for (key, _) in scenario
            .variants
            .all
            .iter()
            .flat_map(|variant| variant.values.values())
        {
            problems.keep(scenario.has_param(&key.value, Some(&key.span)));
        }
        if let Some((key, _)) = matrix.iter().find(|(key, _)| {
            scenario
                .shared
                .params
                .iter()
                .any(|param| param.secret && param.name.value == key.value)
        }) {
            let message = format!(
                "`{}` is secret, and a matrix puts its values in the variants' names",
                key.value
            );
            problems.add(Diagnostic::at(&key.span, message));
            return None;
        }
        Some(scenario)
    }

    /// Its own, and those of the files that it includes.
    pub fn params(&self) -> &[Param] {
        &self.shared.params
    }

    /// Reports each value on the command line that no parameter takes.
    pub fn check_inputs(&self, inputs: &Inputs, problems: &mut Diagnostics) {
        for (name, _) in &inputs.set {
            problems.keep(self.has_param(name, None));
        }
        for (name, _) in &inputs.values {
            problems.keep(self.has_param(&name.value, Some(&name.span)));
        }
    }

    pub fn secret_params(&self) -> impl Iterator<Item = &str> {
        let secret = self.shared.params.iter().filter(|param| param.secret);
        secret.map(|param| &*param.name.value)
    }

    /// The environment variables that it reads, and whether each sets a secret.
    pub fn variables(&self) -> BTreeMap<&str, bool> {
        let chooser = self.variants.variable.iter();
        let mut variables: BTreeMap<_, _> = chooser.map(|name| (&*name.value, false)).collect();
        for param in &self.shared.params {
            if let Some(name) = &param.env {
                *variables.entry(name).or_default() |= param.secret;
            }
        }
        variables
    }

    fn has_param(&self, name: &str, span: Option<&Span>) -> Result<(), Diagnostic> {
        let mut names = self.shared.params.iter().map(|param| &*param.name.value);
        let is_broken = self
            .root
            .get("params")
            .and_then(|params| params.get(name))
            .is_some();
        if is_broken || names.clone().any(|known| known == name) {
            return Ok(());
        }
        let error = Diagnostic::new(format!("`{}` has no parameter `{name}`", self.name));
        Err(Diagnostic {
            span: span.cloned(),
            ..error
        }
        .suggest(name, &mut names))
    }
}

impl Declarations {
    /// Takes in a file's declarations, after those of the files that it includes.
    fn include(
        &mut self,
        root: &Node,
        top: &Fields,
        seen: &mut Vec<PathBuf>,
        problems: &mut Diagnostics,
    ) {
        let listed = match top.get("include") {
            Some(single) if !single.is_list() && !single.is_null() => std::slice::from_ref(single),
            _ => top.items("include", problems),
        };
        for node in listed {
            let Some(text) = problems.keep(node.text()) else {
                continue;
            };
            let path = self.files.need(&root.span.file, &text.value);
            if seen.contains(&identity(&path)) {
                continue;
            }
            seen.push(identity(&path));
            let Some(included) = problems.keep(read_yaml(&path, Some(&text.span))) else {
                continue;
            };
            if let Some(fields) = Fields::read(&included, INCLUDED_KEYS, problems) {
                self.include(&included, &fields, seen, problems);
            }
        }
        self.add(top, problems);
    }

    pub fn add(&mut self, top: &Fields, problems: &mut Diagnostics) {
        for (name, node) in self.claim(top, "params", problems) {
            if node.get("secret").is_some() {
                problems.secret_keys.push(name.value.to_string());
            }
            self.params.extend(Param::declare(&name, &node, problems));
        }
        let objects = self.claim(top, "objects", problems);
        let definitions = self.claim(top, "define", problems);
        let sources = self.claim(top, "metrics", problems);
        self.objects.extend(objects);
        self.definitions.extend(definitions);
        self.sources.extend(sources);
        self.requirements
            .extend_from_slice(top.items("require", problems));
        self.exports
            .extend_from_slice(top.items("exports", problems));
    }

    /// The entries under `key` whose names are free and usable.
    fn claim(&mut self, top: &Fields, key: &str, problems: &mut Diagnostics) -> Vec<(Text, Node)> {
        let mut entries = top.entries(key, problems).to_vec();
        entries.retain(|(name, _)| {
            let free = match self
                .places
                .insert(name.value.to_string(), name.span.clone())
            {
                Some(first) => Err(clash(name, &format!("it is also declared at {first}"))),
                None => check_name(name),
            };
            problems.keep(free).is_some()
        });
        entries
    }
}

pub(in crate::plan) fn clash(name: &Text, with: &str) -> Diagnostic {
    Diagnostic::at(
        &name.span,
        format!("the name `{}` is taken: {with}", name.value),
    )
    .help("parameters, selections, definitions, sources and records share one set of names")
}

pub(in crate::plan) fn check_name(name: &Text) -> Result<(), Diagnostic> {
    if expression::is_name(&name.value) && !RESERVED.contains(&&*name.value) {
        return Ok(());
    }
    Err(
        Diagnostic::at(&name.span, format!("`{}` cannot be a name", name.value)).help(
            "use letters, digits and `_`, start with a letter, and avoid the language's own words",
        ),
    )
}

pub(in crate::plan) fn read_yaml(path: &Path, asked_at: Option<&Span>) -> Result<Node, Diagnostic> {
    yaml::parse_file(&File::read(path).map_err(|error| unreadable(path, &error, asked_at))?)
}

pub(in crate::plan) fn unreadable(
    path: &Path,
    error: &std::io::Error,
    asked_at: Option<&Span>,
) -> Diagnostic {
    let folder = path
        .parent()
        .filter(|folder| *folder != Path::new(""))
        .unwrap_or(Path::new("."));
    let siblings = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .take(1000);
    let siblings: Vec<_> = siblings
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let near = crate::syntax::nearest(&name, &siblings).filter(|near| *near != name);
    Diagnostic {
        span: asked_at.cloned(),
        help: near.map(|near| format!("did you mean `{near}`?")),
        ..Diagnostic::unreadable(path, error)
    }
}

pub(in crate::plan) fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Whether a file found in a folder is something that scenarios use, rather than a scenario: a
/// fragment, an include, a manifest, an add-on or a template.
pub fn is_part(path: &Path) -> bool {
    File::read(path).is_ok_and(|file| {
        let has = |key: &str| file.text.lines().any(|line| line.starts_with(key));
        // Results and the schema have both words too, further in.
        let lacks_name = |json: serde_json::Value| json.get("name").is_none();
        let is_json_scenario = file.text.trim_start().starts_with('{')
            && file.text.contains("\"phases\"")
            && file.text.contains("\"name\"")
            && !serde_json::from_str(&file.text).is_ok_and(lacks_name);
        let is_yaml_scenario = has("name:") && !has("program:") && !has("apiVersion:");
        !is_json_scenario && !is_yaml_scenario
    })
}
