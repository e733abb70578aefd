//! `perfdsl compare`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::report::{add_to_step_summary, save_page};
use super::{BROKEN, FAILED, INCONCLUSIVE, INVALID, fail, say};
use crate::compare::{self, Comparison, Outcome, Rules, Side, render};
use crate::{report, results};

/// Tell whether B's stored runs are worse than A's
#[derive(clap::Args)]
#[command(after_help = "Examples:
  perfdsl compare results/main results/my-change
  perfdsl compare results --variant baseline --vs-variant balanced

Exit status: 0 no regression found, 1 a regression, 2 bad usage or input, 4 inconclusive")]
pub struct Args {
    /// The baseline: a folder of runs, a run's folder, or a results.json
    a: PathBuf,
    /// The runs to judge; with --vs-variant, the default is A
    #[arg(required_unless_present = "vs_variant")]
    b: Option<PathBuf>,
    /// Take only this variant; a part such as `size=10` takes each that has it
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Take this variant for B instead
    #[arg(long, value_name = "NAME", requires = "variant")]
    vs_variant: Option<String>,
    #[command(flatten)]
    thresholds: Thresholds,
    /// How to print the comparison
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Also write it as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// The arguments that say what a regression is.
#[derive(clap::Args)]
pub struct Thresholds {
    /// The chance of a false alarm to allow, over all gated figures
    #[arg(long, value_name = "P", default_value = "0.05", value_parser = chance)]
    alpha: f64,
    /// How much a median must change to be a regression
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = percentage)]
    min_effect: f64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Markdown,
    Json,
    Csv,
}

pub fn run(args: &Args) -> ExitCode {
    let a = (&*args.a, args.variant.clone());
    let b = (
        args.b.as_deref().unwrap_or(&args.a),
        args.vs_variant.clone().or(args.variant.clone()),
    );
    let comparison = match of_stored([a, b], args.thresholds.rules()) {
        Ok(comparison) => comparison,
        Err(error) => return fail(INVALID, error),
    };
    say(&match args.format {
        Format::Table => render::table(&comparison),
        Format::Markdown => render::markdown(&comparison),
        Format::Json => serde_json::to_string_pretty(&comparison).expect("its keys are text"),
        Format::Csv => render::csv(&comparison),
    });
    if let Format::Csv = args.format {
        _ = write!(std::io::stderr(), "{}", render::conclusion(&comparison));
    }
    add_to_step_summary(&render::markdown(&comparison));
    if let Some(page) = &args.html
        && let Err(error) = save_page(page, report::comparison_html(&comparison))
    {
        return fail(BROKEN, error);
    }
    ExitCode::from(status(&comparison))
}

/// Compares the runs at two paths, each of which may be narrowed to a variant.
pub fn of_stored(
    sides: [(&Path, Option<String>); 2],
    rules: Rules,
) -> Result<Comparison, Box<dyn std::error::Error>> {
    let [a, b] = sides.map(|(path, variant)| {
        let label = path.display().to_string();
        results::load(path).map(|runs| Side {
            label,
            runs,
            variant,
        })
    });
    Ok(compare::compare(&a?, &b?, rules)?)
}

pub fn status(comparison: &Comparison) -> u8 {
    match comparison.outcome {
        Outcome::Passed => 0,
        Outcome::Regressed => FAILED,
        Outcome::Inconclusive => INCONCLUSIVE,
    }
}

impl Thresholds {
    pub fn rules(&self) -> Rules {
        Rules {
            alpha: self.alpha,
            min_effect: self.min_effect,
        }
    }
}

fn chance(text: &str) -> Result<f64, &'static str> {
    let chance = text
        .parse()
        .ok()
        .filter(|chance| *chance > 0.0 && *chance < 1.0);
    chance.ok_or("expected a number between 0 and 1, such as `0.01`")
}

/// A bare number is refused, since `0.1` could mean 10% as well as 0.1%.
fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').or((text == "0").then_some(text));
    let percent = number.and_then(|number| number.parse::<f64>().ok());
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    Ok(percent.ok_or("expected a percentage, such as `10%`")? / 100.0)
}
