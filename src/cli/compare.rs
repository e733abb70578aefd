//! `perfdsl compare`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use super::report::{add_to_step_summary, save_page};
use super::{BROKEN, FAILED, INCONCLUSIVE, INVALID, fail, say};
use crate::compare::{self, Comparison, Outcome, Rules, Side};
use crate::report;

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
    /// Take only the scenario of this name
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,
    #[command(flatten)]
    thresholds: Thresholds,
    /// Share --alpha among this many looks, as an A/B with --max-runs says that it did
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    looks: u8,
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
    #[arg(long, value_name = "P", default_value_t = USUAL_RULES.alpha, value_parser = chance)]
    alpha: f64,
    /// How much a median must change to be a regression
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = percentage)]
    min_effect: f64,
    /// The largest slowdown that the noise of a pass may hide
    #[arg(long, value_name = "PERCENT", default_value = "100%", value_parser = percentage)]
    max_hidden: f64,
}

/// The rules of a command that is given none of the [`Thresholds`].
pub const USUAL_RULES: Rules = Rules {
    alpha: 0.05,
    min_effect: 0.05,
    max_hidden: 1.0,
    looks: 1,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Markdown,
    Json,
    Csv,
}

pub fn run(args: &Args) -> ExitCode {
    let comparison = match args.compare() {
        Ok(comparison) => comparison,
        Err(error) => return fail(INVALID, error),
    };
    say(&match args.format {
        Format::Table => report::comparison::table(&comparison),
        Format::Markdown => report::comparison::markdown(&comparison),
        Format::Json => serde_json::to_string_pretty(&comparison).expect("its keys are text"),
        Format::Csv => report::comparison::csv(&comparison),
    });
    if let Format::Csv = args.format {
        _ = write!(
            std::io::stderr(),
            "{}",
            report::comparison::conclusion(&comparison)
        );
    }
    add_to_step_summary(&report::comparison::markdown(&comparison));
    if let Some(page) = &args.html
        && let Err(error) = save_page(page, report::comparison_html(&comparison))
    {
        return fail(BROKEN, error);
    }
    ExitCode::from(status(comparison.outcome))
}

impl Args {
    fn compare(&self) -> Result<Comparison, compare::Error> {
        let mut a = Side::load(&self.a)?;
        let mut b = Side::load(self.b.as_ref().unwrap_or(&self.a))?;
        a.variant = self.variant.clone();
        b.variant = self.vs_variant.clone().or(self.variant.clone());
        if self.b.is_none() {
            b.gaps.clear();
        }
        if let Some(scenario) = &self.scenario {
            a.narrow(scenario)?;
            b.narrow(scenario)?;
        }
        compare::compare(&a, &b, self.thresholds.rules(self.looks.into()))
    }
}

pub fn status(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Passed => 0,
        Outcome::Regressed => FAILED,
        Outcome::Inconclusive => INCONCLUSIVE,
    }
}

impl Thresholds {
    pub fn rules(&self, looks: usize) -> Rules {
        Rules {
            alpha: self.alpha,
            min_effect: self.min_effect,
            max_hidden: self.max_hidden,
            looks,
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
