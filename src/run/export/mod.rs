//! Writing results in other tools' formats.

mod csv;
mod path;

use std::path::{Component, Path};

use crate::plan::eval::{At, Outcome, Probes};
use crate::plan::{Export, Fault, Plan, Probe, Term, Value};
use crate::report::Progress;
use crate::results::Results;
use crate::run::Stop;
use crate::syntax::document::Document;
use crate::syntax::template;

struct Given {
    results: Value,
    phase: Value,
}

impl Probes for Given {
    fn read(&self, term: &Term, probe: &Probe, _: At) -> Outcome {
        match probe {
            Probe::Given("results") => Ok(self.results.clone()),
            Probe::Given("phase") => Ok(self.phase.clone()),
            _ => Err(Fault::Invalid(format!(
                "`{}` is not known after the run",
                term.text
            ))),
        }
    }
}

/// Writes every export that can be written, and returns the first failure. With `within`, they
/// all land below that folder.
pub fn write_all(
    plan: &Plan,
    results: &Results,
    within: Option<&Path>,
    progress: &Progress,
) -> Result<(), Stop> {
    if plan.exports.is_empty() || results.phases.is_empty() {
        return Ok(());
    }
    let json = serde_json::to_value(results).map_err(Stop::broken)?;
    let (results, mut outcome) = (Value::from_json(&json), Ok(()));
    for export in &plan.exports {
        let phases = json["phases"].as_array().filter(|_| export.per_phase);
        for phase in phases.map_or(vec![Value::Null], |phases| {
            phases.iter().map(Value::from_json).collect()
        }) {
            let written = write(
                export,
                &Given {
                    results: results.clone(),
                    phase,
                },
                within,
                progress,
            );
            outcome = outcome.and(written.map_err(|stop| {
                Stop::broken(format!("cannot export to `{}`: {stop}", export.to.text))
            }));
        }
    }
    outcome
}

fn write(
    export: &Export,
    given: &Given,
    within: Option<&Path>,
    progress: &Progress,
) -> Result<(), Stop> {
    let at = At::new(given);
    match export.when.as_ref().map(|when| at.test(when)) {
        None | Some(Ok(true)) => {}
        Some(Ok(false) | Err(Fault::NoData(_))) => return Ok(()),
        Some(Err(fault)) => return Err(fault.into()),
    }
    let to = path::destination(&export.to, given)?;
    let names = to
        .components()
        .filter(|part| matches!(part, Component::Normal(_)));
    let path = match within {
        Some(folder) => folder.components().chain(names).collect(),
        None => export.base.join(&to),
    };
    let text = render(export, &path, at)?;
    let save = || {
        std::fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        std::fs::write(&path, text)
    };
    save().map_err(|error| Stop::broken(format!("`{}`: {error}", path.display())))?;
    progress.note(&format!("wrote {}", path.display()));
    Ok(())
}

/// What `{{ }}` inserts stays data in the format that the file's name tells.
fn render(export: &Export, path: &Path, at: At) -> Result<String, Stop> {
    let format = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let fill: fn(&str) -> String =
        match format.as_str() {
            "json" | "yaml" | "yml" => {
                let documents = export.template.render(at)?;
                let texts =
                    documents.as_array().into_iter().flatten().map(|document| {
                        match format.as_str() {
                            "json" => Ok(format!("{document:#}\n")),
                            _ => serde_saphyr::to_string(document)
                                .map(|text| format!("---\n{text}"))
                                .map_err(Stop::broken),
                        }
                    });
                return texts.collect();
            }
            "html" | "htm" | "xml" | "svg" => {
                |text| template::fill(text, |value| minijinja::HtmlEscape(&value).to_string())
            }
            // Where the comma is the decimal mark, spreadsheets split at semicolons.
            "csv" => |text| csv::fill_cells(text, ",;\t"),
            "tsv" => |text| csv::fill_cells(text, "\t"),
            _ => |text| template::fill(text, std::convert::identity),
        };
    let Document::File(source) = &*export.template.document else {
        return Err(Stop::broken("the template is not a file"));
    };
    Ok(fill(&source.render(&export.template.context(at)?)?.text))
}
