//! `perfdsl list`, and the parameters that `--help` shows for a scenario.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use super::loading::{self, Values};
use super::{INVALID, say};
use crate::plan::Scenario;
use crate::shipped;
use crate::syntax::Diagnostics;
use crate::text::{clean, table};

const WIDTH: usize = 100;

/// Show the scenarios that ship with perfdsl, which `run` takes by name
#[derive(clap::Args)]
pub struct Args {
    /// Show only this one, or this file, with all about its parameters
    name: Option<PathBuf>,
}

pub fn run(args: &Args) -> ExitCode {
    let shown = match &args.name {
        Some(name) => describe(name),
        None => overview(),
    };
    shown.map_or(ExitCode::from(INVALID), |()| ExitCode::SUCCESS)
}

/// Prints a scenario with a table of its parameters, or else its mistakes.
pub fn describe(path: &Path) -> Option<()> {
    let scenario = load(path)?;
    let mut lines = heading(&path.to_string_lossy(), &scenario);
    let mut rows = vec![
        [
            "PARAMETER",
            "TYPE",
            "DEFAULT",
            "VARIABLE",
            "ALLOWED",
            "HELP",
        ]
        .map(String::from)
        .to_vec(),
    ];
    for param in scenario.params() {
        let cells = param.describe(&scenario.variants.all);
        rows.push(cells.iter().map(|cell| clean(cell)).collect());
    }
    // A long default, such as a map, would push the other columns off the screen.
    let mut long = Vec::new();
    for row in rows.iter_mut().filter(|row| row[2].len() > 30) {
        let default = std::mem::replace(&mut row[2], "(below)".into());
        long.push(format!("  {} = {default}", row[0]));
    }
    match rows.len() {
        1 => lines.push("  It has no parameters.".into()),
        _ => lines.extend(
            [
                vec![String::new()],
                table(&rows, 2),
                vec![String::new()],
                long,
            ]
            .concat(),
        ),
    }
    say(&lines.join("\n"));
    Some(())
}

fn overview() -> Option<()> {
    let mut lines = Vec::new();
    for name in shipped::names() {
        let mut problems = Diagnostics::default();
        let path = problems.keep(shipped::scenario(name));
        loading::show(&problems);
        let scenario = load(&path?)?;
        lines.extend(heading(name, &scenario));
        lines.extend(listed(
            "parameters",
            scenario.params().iter().map(|param| &*param.name.value),
        ));
        lines.push(String::new());
    }
    lines.push("`perfdsl list NAME` explains the parameters, and `perfdsl init FILE --from NAME` makes a copy to edit.".into());
    say(&lines.join("\n"));
    Some(())
}

fn load(path: &Path) -> Option<Rc<Scenario>> {
    let mut problems = Diagnostics::default();
    let loaded = Values::default().load(path, true, &mut problems);
    loading::show(&problems).then_some(loaded?.scenario)
}

fn heading(name: &str, scenario: &Scenario) -> Vec<String> {
    let description = scenario
        .root
        .get("description")
        .and_then(|node| node.text().ok());
    let variants = scenario
        .variants
        .all
        .iter()
        .filter_map(|variant| variant.name.as_deref());
    let mut lines = vec![console::style(clean(name)).bold().to_string()];
    lines.extend(description.iter().flat_map(|text| wrapped(&text.value, 2)));
    lines.extend(listed("variants", variants));
    lines
}

fn listed<'a>(label: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    match names.collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => vec![],
        names => wrapped(&format!("{label}: {names}"), 4),
    }
}

/// Lines of whole words. All but the first are indented by `hanging`.
fn wrapped(text: &str, hanging: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace().map(clean) {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            Some(_) => lines.push(" ".repeat(hanging) + &word),
            None => lines.push(format!("  {word}")),
        }
    }
    lines
}
