//! From a scenario's path and the command line's values to checked plans.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::plan::{self, Files, Inputs, Plan, RunInfo, Scenario, Tree, Variant};
use crate::shipped;
use crate::syntax::{Diagnostic, Diagnostics, File, nearest, yaml};

/// The arguments that give a scenario its values.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Parameters")]
pub struct Values {
    /// Set a parameter; a list or a map is JSON
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    pub set: Vec<(String, String)>,
    /// Set parameters from a YAML file
    #[arg(long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Take only the variants whose names match
    #[arg(long, value_name = "REGEX")]
    pub variant: Option<String>,
}

/// A scenario, with the values and variants chosen for it.
#[derive(Clone)]
pub struct Loaded {
    pub scenario: Rc<Scenario>,
    pub inputs: Inputs,
    pub variants: Vec<Variant>,
    is_shipped: bool,
}

impl Values {
    /// `path` may also be a shipped scenario's name. `every_variant` disregards the scenario's `variant_env`.
    pub fn load(
        &self,
        path: &Path,
        every_variant: bool,
        problems: &mut Diagnostics,
    ) -> Option<Loaded> {
        let found = locate(path, problems)?;
        let is_shipped = found != path;
        let scenario = Scenario::load(&found, problems)?;
        let mut inputs = Inputs {
            set: self.set.clone(),
            values: vec![],
        };
        for path in &self.values {
            let values = problems.keep(read_values(path));
            if values.as_ref().is_some_and(Vec::is_empty) {
                problems.add(
                    Diagnostic::new(format!("`{}` sets no parameter", path.display())).warning(),
                );
            }
            inputs.values.extend(values.unwrap_or_default());
        }
        scenario.check_inputs(&inputs, problems);
        let variants = match &self.variant {
            None if every_variant => scenario.variants.all.clone(),
            pattern => problems.keep(scenario.variants.select(pattern.as_deref()))?,
        };
        Some(Loaded {
            scenario: scenario.into(),
            inputs,
            variants,
            is_shipped,
        })
    }
}

impl Loaded {
    pub fn plan(
        &self,
        variant: &Variant,
        run: &RunInfo,
        problems: &mut Diagnostics,
    ) -> Option<Plan> {
        let mut plan = plan::plan(&self.scenario, variant, &self.inputs, run, problems)?;
        if self.is_shipped {
            // Beside the scenario is the cache, where nobody would look.
            plan.exports
                .iter_mut()
                .for_each(|export| export.base.clear());
        }
        Some(plan)
    }

    /// The plans of the variants that have no mistake, for a run that does not exist yet.
    pub fn rehearse(&self, run: &RunInfo, problems: &mut Diagnostics) -> Vec<Plan> {
        let mut plans = Vec::new();
        for variant in &self.variants {
            plans.extend(self.plan(variant, run, problems));
            if problems.is_past_a_limit() {
                break;
            }
        }
        plans
    }

    /// Every file that the chosen variants read, also in steps that will not run.
    pub fn files(&self, run: &RunInfo, problems: &mut Diagnostics) -> Option<Tree> {
        let mut files = Files::default();
        for plan in self.rehearse(run, problems) {
            files.extend(plan.files);
        }
        for path in &files.absolute {
            let message = format!(
                "`{}` is an absolute path, so a copy of the scenario would not find its file",
                path.display()
            );
            problems
                .add(Diagnostic::new(message).help("write it relative to the file that names it"));
        }
        let tree = files.tree(&self.scenario.root.span.file.path);
        problems.keep(tree.map_err(|error| Diagnostic::new(error.to_string())))
    }
}

/// The path itself if anything is there, or else the shipped scenario of that name.
fn locate(path: &Path, problems: &mut Diagnostics) -> Option<PathBuf> {
    let (typed, names) = (path.to_string_lossy(), shipped::names());
    if path.symlink_metadata().is_ok() {
        return Some(path.to_owned());
    }
    let own = path.with_added_extension("yaml");
    if names.contains(&&*typed) {
        if own.exists() {
            let message = format!(
                "`{typed}` is the shipped scenario, not your `{}`",
                own.display()
            );
            problems.add(Diagnostic::new(message).warning());
        }
        return problems.keep(shipped::scenario(&typed));
    }
    let bare = typed
        .trim_start_matches("scenarios/")
        .trim_end_matches(".yaml");
    let help = match nearest(bare, &names) {
        _ if own.exists() => format!("did you mean `{}`?", own.display()),
        Some(near) if near == bare || path.extension().is_none() => {
            format!("did you mean the shipped `{near}`?")
        }
        None if path.extension().is_none() => "`perfdsl list` shows the shipped ones".into(),
        // Reading it fails, and suggests a file beside it.
        _ => return Some(path.to_owned()),
    };
    let message = format!("cannot read `{typed}`: there is no such file or shipped scenario");
    problems.keep(Err(Diagnostic::new(message).help(help)))
}

/// Stands in for a run that has not started.
pub fn future_run(sandbox: bool, namespace: Option<&str>) -> RunInfo {
    let id = "run-20000101-000000-0000".to_owned();
    let namespace = namespace.map_or(format!("perfdsl-{id}"), str::to_owned);
    RunInfo {
        folder: format!("results/{id}"),
        id,
        namespace,
        sandbox,
        seed: 0,
        validating: false,
    }
}

/// Prints the problems, and tells whether all of them are only warnings.
pub fn show(problems: &Diagnostics) -> bool {
    _ = write!(std::io::stderr(), "{}", rendered(problems));
    problems.errors() == 0
}

pub fn rendered(problems: &Diagnostics) -> String {
    let count = match problems.errors() {
        0 => String::new(),
        1 => "1 error\n".into(),
        errors => format!("{errors} errors\n"),
    };
    problems.render(console::colors_enabled_stderr()) + &count
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("expected a name, `=` and a value")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn read_values(path: &Path) -> Result<Vec<(crate::syntax::Text, yaml::Node)>, Diagnostic> {
    let file = File::read(path).map_err(|error| Diagnostic::unreadable(path, &error))?;
    let documents = yaml::parse(&file.text, &|range| file.span(range))?;
    Ok(documents
        .iter()
        .map(|document| document.entries())
        .collect::<Result<Vec<_>, _>>()?
        .concat())
}
