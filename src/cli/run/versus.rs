//! A/B: the same scenario with two settings, in turns, and then their comparison.

use std::path::Path;

use super::once::{file_name, unique};
use super::{Args, Side};
use crate::cli::compare::Thresholds;
use crate::cli::loading::pair;
use crate::cli::report::{add_to_step_summary, unwritable, warn, write_page};
use crate::cli::{BROKEN, fail, say, tell};
use crate::compare::{Comparison, Experiment, SIDES};
use crate::plan::Plan;
use crate::report::{self, comparison_html};
use crate::run::Place;
use crate::sandbox::Overrides;
use crate::stats::significance::MOST_PAIRS;
use crate::syntax::{Diagnostic, Diagnostics};
use crate::text::plural;

const MOST_RUNS: usize = MOST_PAIRS.isqrt();

/// The arguments that make a second side.
#[derive(clap::Args)]
#[command(next_help_heading = "A/B")]
#[command(group = clap::ArgGroup::new("side_b").multiple(true))]
#[command(mut_group("Thresholds", |group| group.requires("side_b")))]
pub struct Versus {
    /// Also run a side B with this parameter, and compare the two
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair, group = "side_b")]
    vs_set: Vec<(String, String)>,
    /// Also run a side B with this program or input, and compare the two
    #[arg(long, value_name = "NAME=VERSION_OR_PATH", value_parser = pair, group = "side_b")]
    vs_addon: Vec<(String, String)>,
    /// While the comparison cannot decide, add runs, up to this many a side
    #[arg(long, value_name = "N", requires = "side_b")]
    max_runs: Option<usize>,
    #[command(flatten)]
    thresholds: Thresholds,
}

impl Versus {
    pub fn is_asked(&self) -> bool {
        !self.vs_set.is_empty() || !self.vs_addon.is_empty()
    }
}

/// An A/B that is under way.
pub(super) struct Trial<'a> {
    folder: &'a Path,
    experiment: Experiment,
    /// The numbers of runs a side at which it may end.
    looks: Vec<usize>,
}

impl Trial<'_> {
    /// Whether to go on after so many runs a side.
    pub fn goes_on(&self, runs: usize) -> bool {
        let Some(look) = self.looks.iter().position(|look| *look == runs) else {
            return true;
        };
        let Some(next) = self.looks.get(look + 1) else {
            return false;
        };
        let so_far = Experiment {
            finished: true,
            ..self.experiment
        };
        let undecided = so_far.compare(self.folder).is_ok_and(|of| of.needs_runs);
        if undecided {
            tell(&format!(
                "\n{runs} runs a side cannot decide; going on to {next}"
            ));
        }
        undecided
    }

    /// Compares what the sides have stored, just as `perfdsl report` will.
    pub fn conclude(mut self, finished: bool) -> Option<Comparison> {
        self.experiment.finished = finished;
        self.save();
        match self.experiment.compare(self.folder) {
            Ok(comparison) => {
                let page = self.folder.join(Experiment::PAGE);
                warn(write_page(&page, comparison_html(&comparison)));
                add_to_step_summary(&report::comparison::markdown(&comparison));
                say(&format!("\n{}", report::comparison::table(&comparison)));
                Some(comparison)
            }
            Err(error) => {
                fail(BROKEN, format!("cannot compare the sides: {error}"));
                None
            }
        }
    }

    fn save(&self) {
        let saved = self.experiment.save(self.folder);
        warn(saved.map_err(|error| unwritable(self.folder, error)));
    }
}

impl Args {
    /// `None` unless there are two sides.
    pub(super) fn start_trial<'a>(&self, sides: &'a [Side]) -> Option<Trial<'a>> {
        let [a, b] = sides else { return None };
        let Versus {
            max_runs,
            thresholds,
            ..
        } = &self.versus;
        let (runs, gated) = (self.runs as usize, a.most_gated.max(b.most_gated));
        let most = max_runs.filter(|_| gated > 0).unwrap_or(runs);
        let looks = thresholds.rules(1).schedule(runs, most, gated);
        if max_runs.is_some() {
            let looks = Vec::from_iter(looks.iter().map(usize::to_string)).join(", then ");
            tell(&format!("runs a side, until they decide: {looks}"));
        }
        let trial = Trial {
            folder: a.out.parent()?,
            experiment: Experiment {
                rules: thresholds.rules(looks.len()),
                finished: false,
            },
            looks,
        };
        trial.save();
        Some(trial)
    }

    /// Makes `a` the first side of an A/B, and gives the second. `plans` are those of `a`.
    pub(super) fn second_side(
        &self,
        a: &mut Side,
        plans: &[Plan],
        problems: &mut Diagnostics,
    ) -> Side {
        let Versus {
            vs_set,
            vs_addon,
            max_runs,
            thresholds,
        } = &self.versus;
        let mut loaded = a.loaded.clone();
        // Otherwise a map would be merged into A's.
        loaded
            .inputs
            .set
            .retain(|(name, _)| vs_set.iter().all(|(other, _)| other != name));
        loaded.inputs.set.extend(vs_set.clone());
        let place = match &a.place {
            Place::Sandbox(overrides) => {
                Place::Sandbox(Overrides([&overrides.0[..], vs_addon].concat()))
            }
            Place::Cluster(target) => {
                if !vs_addon.is_empty() {
                    problems.add(
                        Diagnostic::new("`--vs-addon` is for the sandbox").help("add `--sandbox`"),
                    );
                }
                Place::Cluster(target.clone())
            }
        };
        // A folder of its own keeps it apart from every earlier A/B.
        let folder = self.out.join(format!(
            "{}{}{}",
            file_name(&loaded.scenario.name),
            Experiment::INFIX,
            unique()
        ));
        let [out_a, out_b] = Experiment::SIDES.map(|side| folder.join(side));
        (a.name, a.out) = (Some(SIDES[0]), out_a);
        let mut b = Side {
            name: Some(SIDES[1]),
            place,
            loaded,
            out: out_b,
            most_gated: 0,
        };
        let mut of_b = Diagnostics::default();
        b.loaded.scenario.check_inputs(&b.loaded.inputs, &mut of_b);
        let plans_of_b = self.rehearse(&b, &mut of_b);
        problems.merge(of_b, Some("on side B".into()));

        let gated = |plans: &[Plan]| plans.iter().map(|plan| plan.most_gated).sum::<usize>();
        (a.most_gated, b.most_gated) = (gated(plans), gated(&plans_of_b));
        let gated = a.most_gated.max(b.most_gated);
        let needed = thresholds.rules(1).runs_needed(gated);
        let runs = self.runs as usize;
        let (flag, most) = max_runs.map_or(("--runs", runs), |most| ("--max-runs", most));
        if most < runs {
            let message = format!("`--max-runs {most}` is fewer than `--runs {runs}`");
            problems.add(Diagnostic::new(message));
        } else if most > MOST_RUNS {
            let message = format!("`{flag} {most}` is over an A/B's limit of {MOST_RUNS}");
            problems.add(Diagnostic::new(message));
        }
        let warning = match gated {
            _ if problems.errors() > 0 => return b,
            0 => Diagnostic::new("no figure is gated, so the comparison will be inconclusive")
                .help("give a `wait` a name with `as`, or list figures under `gates`"),
            _ if needed > most => Diagnostic::new(format!(
                "`{flag} {most}` is too few to tell the sides apart"
            ))
            .help(format!(
                "with {}, pass `{flag} {needed}` or more",
                plural(gated, "gated figure")
            )),
            _ => return b,
        };
        problems.add(warning.warning());
        b
    }
}
