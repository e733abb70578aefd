//! `perfdsl init --operator`: an add-on and a first benchmark, from what an operator ships.

use std::path::{Path, PathBuf};

use serde_json::{Value as Json, json};

use super::addon::{self, real_path, real_path_of_new};
use super::project::Project;
use super::resource::CustomResource;
use super::{Draft, SCHEMA_FILE, SCHEMA_HEADER, files_folder};
use crate::sandbox::operator::{self, Choices, Operator};
use crate::sandbox::render::{self, Format, Source};
use crate::sandbox::{Spec, has_process};
use crate::syntax::template::is_template;
use crate::syntax::{Diagnostic, quoted_list};

const BENCHMARK: &str = include_str!("benchmark.yaml.j2");

/// The names that the benchmark uses for something else.
const TAKEN: [&str; 16] = [
    "api",
    "count",
    "qps",
    "pods",
    "nodes",
    "run",
    "variant",
    "reconciled",
    "reconciles",
    "index",
    "ready",
    "current",
    "scheduled",
    "deleting",
    "elapsed",
    "rate",
];

/// What `init` is told about the operator.
pub struct Request<'a> {
    pub path: &'a Path,
    pub values: &'a [PathBuf],
    pub kind: Option<&'a str>,
    /// The scenario to write.
    pub to: &'a Path,
}

pub fn draft(request: &Request) -> Result<Draft, Diagnostic> {
    let project = Project::at(&real_path(request.path)?);
    let values = request.values.iter().map(|path| real_path(path));
    let values = values.collect::<Result<Vec<_>, _>>()?;
    let mut draft = Draft::default();
    let (documents, mut choices) = install(&project, &values)?;
    let operator = analyse(&documents, &mut choices, &mut draft.notes)?;

    let samples = project.samples();
    let resource = choose(&documents, &samples, request.kind, &mut draft.notes)?;
    let (manifest, folder) = (
        resource.kind.to_lowercase() + "-object.yaml",
        files_folder(request.to),
    );
    let beside = |name: &str| request.to.with_file_name(&folder).join(name);
    let here = real_path_of_new(&beside(""))?;
    let addon = addon::text(&project, &values, &choices, &here, &mut draft)
        + addon::known_settings(&choices.name);
    let object = object(&resource, &mut draft.notes)?;

    let source = choices.name.replace('-', "_");
    let selection = selection_name(resource.plural, &source);
    let serves_metrics = operator.is_some_and(|found| found.listeners.metrics.is_some());
    let source = serves_metrics.then_some(source);
    if source.is_none() {
        draft.notes.push("it found no metrics to read; if the operator serves some, give the add-on an `endpoint`".into());
    }
    let uses_controller_runtime = project.uses_controller_runtime();
    let reconciled = resource
        .reconciled()
        .filter(|_| !project.has_empty_reconciler(resource.kind));
    let counts_reconciles = reconciled.is_none() && source.is_some() && uses_controller_runtime;
    let kind = resource.kind;
    draft.notes.extend(match &reconciled {
        Some(_) if resource.shown_condition() == Some("Ready") => None,
        Some(guess) => Some(format!("the CRD does not say when a {kind} is done, so the benchmark waits for `{guess}`; change `reconciled` if that is wrong")),
        None if counts_reconciles => Some(format!("nothing seems to write a {kind}'s status, so the benchmark counts reconciles instead of timing each object")),
        None => Some(format!("nothing seems to write a {kind}'s status, so the benchmark does not wait for the operator; add a `wait` for what it makes")),
    });
    let context = minijinja::context! {
        title => choices.name,
        resource => format!("{}.{}", resource.plural, resource.group),
        is_namespaced => resource.is_namespaced,
        folder => &folder,
        manifest => &manifest,
        kind, selection, source, reconciled, counts_reconciles, uses_controller_runtime,
    };
    let mut templates = minijinja::Environment::new();
    let syntax = minijinja::syntax::SyntaxConfig::builder()
        .trim_blocks(true)
        .build();
    templates.set_syntax(syntax.expect("the default delimiters"));
    let benchmark = templates
        .render_str(BENCHMARK, context)
        .expect("a valid template");
    draft.files = vec![
        (beside("addon.yaml"), addon),
        (beside(&manifest), object),
        (
            request.to.to_owned(),
            format!("{SCHEMA_HEADER}{SCHEMA_FILE}\n{benchmark}\n"),
        ),
    ];
    Ok(draft)
}

/// The install's objects, and the add-on's name. A chart's release is named after the add-on.
fn install(project: &Project, values: &[PathBuf]) -> Result<(Vec<Json>, Choices), Diagnostic> {
    let path = &project.manifests;
    let chart = (Format::of(path) == Format::Chart).then(|| render::chart_name(path));
    let source = Source {
        path: path.clone(),
        values: values
            .iter()
            .map(|path| json!(path.to_string_lossy()))
            .collect(),
        release: chart.as_deref().map(addon_name),
        namespace: None,
    };
    let documents = source.documents().map_err(|error| match error {
        render::Error::Refused { .. } if chart.is_some() => {
            Diagnostic::new(error.to_string()).help("if the chart needs values, pass them with `--values FILE`")
        }
        render::Error::Malformed(_) | render::Error::EmptyFolder(_) => Diagnostic::new(error.to_string())
            .help("`--operator` takes a kubebuilder project, an install.yaml, a kustomize folder or a Helm chart"),
        _ => Diagnostic::new(error.to_string()),
    })?;
    let name = source.release.unwrap_or_else(|| {
        let workloads = documents
            .iter()
            .filter(|o| o["kind"] == "Deployment" || o["kind"] == "StatefulSet");
        let names = workloads.filter_map(|workload| workload["metadata"]["name"].as_str());
        let name = names
            .min_by_key(|name| !is_controller(name))
            .unwrap_or_default();
        addon_name(
            name.trim_end_matches("-manager")
                .trim_end_matches("-controller"),
        )
    });
    Ok((
        documents,
        Choices {
            name,
            ..Choices::default()
        },
    ))
}

fn is_controller(name: &str) -> bool {
    ["manager", "controller", "operator"]
        .iter()
        .any(|word| name.ends_with(word))
}

/// Lower-case letters, digits and dashes, which no process or name in the benchmark has.
fn addon_name(wanted: &str) -> String {
    let name = wanted
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = name
        .trim_start_matches(|c: char| !c.is_ascii_alphabetic())
        .trim_end_matches('-');
    match name {
        "" => "operator".into(),
        _ if TAKEN.contains(&name) || has_process(&Spec::default(), name) => {
            format!("{name}-operator")
        }
        _ => name.into(),
    }
}

/// The kind's plural, unless the benchmark has another use for that name.
fn selection_name(plural: &str, source: &str) -> String {
    let name = plural.replace(['-', '.'], "_");
    match name == source || TAKEN.contains(&&*name) {
        true => format!("all_{name}"),
        false => name,
    }
}

/// Where the manifests leave a choice, it is made and noted. `None` if they lack something.
fn analyse(
    documents: &[Json],
    choices: &mut Choices,
    notes: &mut Vec<String>,
) -> Result<Option<Operator>, Diagnostic> {
    loop {
        let (key, choice, names) = match operator::analyse(documents, choices) {
            Ok(mut found) => {
                notes.extend(
                    found
                        .notes
                        .drain(..)
                        .map(|note| format!("the add-on: {note}")),
                );
                notes.extend(found.listeners.fixed().iter().map(|port| {
                    format!("no setting moves the operator's port {port}, so only one sandbox at a time can run it")
                }));
                return Ok(Some(found));
            }
            Err(operator::Error::WhichWorkload(names)) => {
                ("deployment", &mut choices.deployment, names)
            }
            Err(operator::Error::WhichContainer(names)) => {
                ("container", &mut choices.container, names)
            }
            Err(operator::Error::NoWorkload) => {
                let error = Diagnostic::new(
                    "the manifests hold no Deployment, so they install no operator",
                );
                return Err(error.help(
                    "give the folder or the file that installs all of it, such as `config/default`",
                ));
            }
            Err(error) => {
                notes.push(format!("the add-on will not start as it is: {error}"));
                return Ok(None);
            }
        };
        let name = names.iter().min_by_key(|name| !is_controller(name));
        let name = choice.insert(name.cloned().unwrap_or_default());
        notes.push(format!(
            "it took `{name}` for the operator, of {}; `{key}` in the add-on changes that",
            quoted_list(&names)
        ));
    }
}

/// The kind that was asked for, or else the one whose benchmark is likeliest to run as it is.
fn choose<'a>(
    documents: &'a [Json],
    samples: &'a [Json],
    asked: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<CustomResource<'a>, Diagnostic> {
    let all: Vec<_> = documents
        .iter()
        .filter_map(|object| CustomResource::of(object, samples))
        .collect();
    let kinds: Vec<_> = all.iter().map(|resource| resource.kind).collect();
    let is_asked = |resource: &CustomResource| asked.is_none_or(|asked| resource.is_called(asked));
    let chosen = all.into_iter().filter(is_asked).min_by_key(|resource| {
        (
            resource.sample.is_none(),
            resource.reconciled().is_none(),
            !resource.is_namespaced,
            resource.example().1.len(),
        )
    });
    let chosen = chosen.ok_or_else(|| match asked {
        Some(asked) if !kinds.is_empty() => {
            Diagnostic::new(format!("the manifests define no kind `{asked}`"))
                .suggest(asked, &kinds)
        }
        _ => Diagnostic::new(
            "the manifests hold no CustomResourceDefinition to write a benchmark for",
        )
        .help("if a chart installs its CRDs only on request, pass that with `--values FILE`"),
    })?;
    if asked.is_none() && kinds.len() > 1 {
        notes.push(format!(
            "it chose `{}` of the kinds {}; `--kind` chooses another",
            chosen.kind,
            quoted_list(&kinds)
        ));
    }
    Ok(chosen)
}

/// The template of the benchmark's objects. They go into the run's namespace.
fn object(resource: &CustomResource, notes: &mut Vec<String>) -> Result<String, Diagnostic> {
    let (mut rest, made_up) = resource.example();
    let kind = resource.kind;
    let origin = match resource.sample {
        Some(_) => format!("the sample of a {kind} lacks required fields"),
        None => format!("there is no sample of a {kind}"),
    };
    if !made_up.is_empty() {
        notes.push(format!(
            "{origin}, so it made up {}; check them",
            quoted_list(&made_up)
        ));
    } else if resource.sample.is_none() {
        notes.push(format!(
            "{origin}, and its schema requires no field; fill in its `spec`"
        ));
    }
    let mut metadata = rest["metadata"].take();
    retain(&mut metadata, |key| {
        ["labels", "annotations"].contains(&key)
    });
    retain(&mut rest, |key| {
        !["apiVersion", "kind", "metadata", "status"].contains(&key)
    });
    let mut body = String::new();
    for (part, indent) in [(metadata, "  "), (rest, "")] {
        if part.as_object().is_some_and(|fields| !fields.is_empty()) {
            let yaml = serde_saphyr::to_string(&part)
                .map_err(|error| Diagnostic::new(error.to_string()))?;
            body.extend(yaml.lines().flat_map(|line| [indent, line, "\n"]));
        }
    }
    // The sample's braces are the operator's, or another tool's.
    if is_template(&body) {
        body = format!("{{% raw %}}\n{body}{{% endraw %}}\n");
    }
    let (version, name) = (resource.api_version(), kind.to_lowercase());
    Ok(format!(
        "apiVersion: {version}\nkind: {kind}\nmetadata:\n  name: {name}-{{{{ index }}}}\n{body}"
    ))
}

fn retain(map: &mut Json, keep: impl Fn(&str) -> bool) {
    if let Json::Object(fields) = map {
        fields.retain(|key, _| keep(key));
    }
}
