//! `perfdsl report`, and the reports that other commands write.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use indexmap::IndexSet;

use super::compare::USUAL_RULES;
use super::{BROKEN, INVALID, fail, say, tell};
use crate::compare::Experiment;
use crate::compare::scaling::sweeps;
use crate::report::{self, Overall, PAGE, Page};
use crate::results::{self, Results, Status};
use crate::text::clean;

/// GitHub drops a larger summary whole.
const STEP_SUMMARY_LIMIT: u64 = 1 << 20;

/// Write one HTML page from stored results
#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, or a folder of runs
    #[arg(default_value = "results")]
    dir: PathBuf,
    /// Where the page goes, instead of DIR/report.html
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write JUnit XML, with a suite for each run
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub fn run(args: &Args) -> ExitCode {
    let (runs, unreadable) = match results::load_readable(&args.dir) {
        Ok(loaded) => loaded,
        Err(error) => return fail(INVALID, error),
    };
    let (folders, mut runs): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    let folder = if args.dir.is_dir() {
        &args.dir
    } else {
        &folders[0]
    };
    let page = args.html.clone().unwrap_or_else(|| folder.join(PAGE));
    if args.html.is_none() && is_foreign(&page) {
        let page = page.display();
        return fail(
            INVALID,
            format!("`{page}` is not a report of perfdsl; choose a file with `--html`"),
        );
    }
    runs.iter_mut().for_each(Results::add_snapshot);
    if args.html.is_none() {
        let others = runs.iter().filter(|run| run.folder != *folder);
        others.for_each(add_missing_page);
    }
    // Runs that are kept apart, such as the sides of an A/B, are no repeats of each other.
    if folders.iter().any(|of| of.parent() != folders[0].parent()) {
        for (run, of) in runs.iter_mut().zip(&folders) {
            let set = of.strip_prefix(folder).ok().and_then(Path::parent);
            if let Some(set) = set.filter(|set| *set != Path::new("")) {
                report::qualify(run, &set.to_string_lossy());
            }
        }
    }
    let mut overall = Overall {
        sweeps: sweeps(&runs),
        ..Overall::default()
    };
    overall
        .gaps
        .extend(unreadable.iter().map(ToString::to_string));
    for experiment in experiments(&args.dir, &folders) {
        let found = Experiment::read(experiment, USUAL_RULES).transpose();
        match found.map(|found| found?.compare(experiment)) {
            Some(Ok(comparison)) => {
                let name = clean(&experiment.to_string_lossy());
                say(&format!(
                    "{name}:\n{}",
                    report::comparison::conclusion(&comparison)
                ));
                overall.comparisons.push(comparison);
            }
            Some(Err(error)) => overall.gaps.push(format!(
                "cannot compare the sides of `{}`: {error}",
                experiment.display()
            )),
            None => {}
        }
    }
    let written = write_junit(args.junit.as_deref(), &runs, &overall)
        .and_then(|()| write_page(&page, report::html(&runs, &overall)));
    let mut code = ExitCode::SUCCESS;
    for gap in &overall.gaps {
        code = fail(INVALID, format!("left out of the report: {gap}"));
    }
    written.map_or_else(|error| fail(BROKEN, error), |()| code)
}

/// A run that was killed, or is still going on, has written no page that a link could lead to.
fn add_missing_page(run: &Results) {
    let page = run.folder.join(PAGE);
    if !page.exists() || run.status == Status::Running && !is_foreign(&page) {
        let runs = std::slice::from_ref(run);
        warn(save_page(&page, report::html(runs, &Overall::default())));
    }
}

/// The folders in `within` that hold these runs as an A/B's does.
fn experiments<'a>(within: &Path, runs: &'a [PathBuf]) -> IndexSet<&'a Path> {
    let sides = runs.iter().filter_map(|run| run.parent());
    let sides = sides.filter(|side| Experiment::SIDES.iter().any(|name| side.ends_with(name)));
    let folders = sides.filter_map(Path::parent);
    folders
        .filter(|folder| folder.starts_with(within))
        .collect()
}

pub fn is_foreign(page: &Path) -> bool {
    let mut head = Vec::new();
    let read = File::open(page).and_then(|file| file.take(512).read_to_end(&mut head));
    read.is_ok_and(|bytes| bytes > 0) && !String::from_utf8_lossy(&head).contains(report::SIGNATURE)
}

/// Prints a run's summary, and where its results are.
pub fn show_run(folder: &Path, results: &Results) {
    let summary = report::summary(results);
    say(&format!(
        "\n{}\nresults: {}",
        summary.trim_end(),
        folder.display()
    ));
}

/// Writes a run's own reports. Its results are safe by now, so a failure is only a warning.
pub fn after_run(folder: &Path, results: &Results) {
    let runs = std::slice::from_ref(results);
    // The scenario's own steps and exports may have taken these names.
    let junit = Some(folder.join("junit.xml")).filter(|path| !path.exists());
    warn(write_junit(junit.as_deref(), runs, &Overall::default()));
    // `perfdsl report` may have written a page while the run went on.
    warn(
        match Some(folder.join(PAGE)).filter(|page| !is_foreign(page)) {
            Some(page) => write_page(&page, report::html(runs, &Overall::default())),
            None => Err(format!(
                "the scenario has written its own `{PAGE}`, which is kept"
            )),
        },
    );
}

/// Shows how one command's runs scale, and writes the page across them and the step summary.
pub fn after_runs(out: &Path, runs: &[Results]) -> Overall {
    let overall = Overall {
        sweeps: sweeps(runs),
        ..Overall::default()
    };
    add_to_step_summary(&report::step_summary(runs, &overall));
    super::scaling::after_runs(runs, &overall.sweeps);
    if let [first, _, ..] = runs {
        let page = out.join(format!("report-{}.html", first.run_id));
        warn(write_page(&page, report::html(runs, &overall)));
    }
    overall
}

/// Does nothing without a `path`.
pub fn write_junit(path: Option<&Path>, runs: &[Results], overall: &Overall) -> Result<(), String> {
    path.map_or(Ok(()), |path| write(path, &report::junit(runs, overall)))
}

/// Saves it, and prints where.
pub fn write_page(path: &Path, page: Page) -> Result<(), String> {
    save_page(path, page).map(|()| say(&format!("report: {}", path.display())))
}

pub fn save_page(path: &Path, page: Page) -> Result<(), String> {
    let html = page.to_html(path);
    write(path, &html.map_err(|error| unwritable(path, error))?)
}

fn write(path: &Path, text: &str) -> Result<(), String> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, text))
        .map_err(|error| unwritable(path, error))
}

/// Appends as much as fits to the file that GitHub Actions names, if it names one.
pub fn add_to_step_summary(markdown: &str) {
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()) else {
        return;
    };
    let append = || {
        let mut file = File::options().create(true).append(true).open(&path)?;
        let room = STEP_SUMMARY_LIMIT.saturating_sub(file.metadata()?.len());
        file.write_all(report::fitted(&format!("\n{markdown}\n"), room as usize).as_bytes())
    };
    warn(append().map_err(|error| unwritable(path.as_ref(), error)));
}

pub fn unwritable(path: &Path, error: impl std::fmt::Display) -> String {
    format!("cannot write `{}`: {error}", path.display())
}

pub fn warn(outcome: Result<(), String>) {
    if let Err(error) = outcome {
        tell(&format!("warning: {error}"));
    }
}
