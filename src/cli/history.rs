//! `perfdsl history`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use k8s_openapi::jiff::Timestamp;

use super::compare::{Thresholds, status};
use super::report::{add_to_step_summary, is_foreign, save_page, warn};
use super::stored::{Format, Stored};
use super::{BROKEN, INVALID, fail, say, tell};
use crate::compare::history::{History, history};
use crate::compare::{Experiment, Side};
use crate::report;
use crate::text::plural;

const PAGE: &str = "history.html";

/// Follow each gated figure through stored runs, and find where it changed
#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 no regression found, 1 the latest level is a regression, 2 bad usage or input, 4 inconclusive"
)]
pub struct Args {
    #[command(flatten)]
    stored: Stored,
    /// Start at this run id, date or time (UTC), as after a slowdown that you accept
    #[arg(long, value_name = "RUN_OR_DATE")]
    since: Option<String>,
    /// A parameter that is meant to differ from run to run, such as an image's tag
    #[arg(long, value_name = "NAME")]
    varying: Vec<String>,
    #[command(flatten)]
    thresholds: Thresholds,
    /// How to print the history
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Where the page goes, instead of DIR/history.html
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(args: &Args) -> ExitCode {
    let history = match args.history() {
        Ok(history) => history,
        Err(error) => return fail(INVALID, error),
    };
    let table = report::history::terminal(&history);
    match args.format {
        Format::Table => say(&table),
        Format::Json => say(&serde_json::to_string_pretty(&history).expect("its keys are text")),
    }
    add_to_step_summary(&report::verbatim(&table));
    let write = |path: &Path| {
        save_page(path, report::history_html(&history))
            .map(|()| tell(&format!("report: {}", path.display())))
    };
    match &args.html {
        Some(path) => {
            if let Err(error) = write(path) {
                return fail(BROKEN, error);
            }
        }
        // Nobody asked for it, so an archive that cannot be written to still gets its verdict.
        None => warn(args.usual_page().and_then(|path| write(&path))),
    }
    ExitCode::from(status(history.outcome))
}

impl Args {
    fn history(&self) -> Result<History, String> {
        let mut side = self.stored.load().map_err(|error| error.to_string())?;
        if let Some(since) = &self.since {
            let start = start_of(since, &side)?;
            side.runs.retain(|(_, run)| run.started.0 >= start);
            if side.runs.is_empty() {
                return Err(format!("no run in `{}` started since {since}", side.label));
            }
        }
        self.leave_out_experiments(&mut side)?;
        Ok(history(&side, self.thresholds.rules(1), &self.varying))
    }

    /// The sides of an A/B take turns, which would look like noise or like steps.
    fn leave_out_experiments(&self, side: &mut Side) -> Result<(), String> {
        let all = side.runs.len();
        side.runs.retain(|(folder, _)| {
            let holder = folder.ancestors().nth(2);
            !holder.is_some_and(|of| of.starts_with(&self.stored.dir) && Experiment::is_in(of))
        });
        let left_out = plural(all - side.runs.len(), "run");
        if side.runs.is_empty() {
            let name = &side.label;
            return Err(format!(
                "`{name}` holds only the runs of A/Bs; name the folder of one side"
            ));
        } else if side.runs.len() < all {
            tell(&format!("note: left out {left_out} of A/Bs"));
        }
        Ok(())
    }

    fn usual_page(&self) -> Result<PathBuf, String> {
        let page = match self.stored.dir.is_dir() {
            true => self.stored.dir.join(PAGE),
            false => self.stored.dir.with_file_name(PAGE),
        };
        match is_foreign(&page) {
            true => Err(format!(
                "`{}` is not a page of perfdsl, and is kept; choose a file with `--html`",
                page.display()
            )),
            false => Ok(page),
        }
    }
}

fn start_of(since: &str, side: &Side) -> Result<Timestamp, String> {
    let run = side.runs.iter().find(|(_, run)| run.run_id == since);
    let mut times = ["", "Z", "T00:00Z"].into_iter();
    let time = times.find_map(|rest| format!("{since}{rest}").parse().ok());
    run.map(|(_, run)| run.started.0).or(time).ok_or(format!(
        "`--since {since}` is neither the id of a run in `{}` nor a date such as 2026-01-31",
        side.label
    ))
}
