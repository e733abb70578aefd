//! A/B: the same scenario with two settings, in turns, and then their comparison.

use super::once::{file_name, unique};
use super::{Args, Side};
use crate::cli::compare::{self, Thresholds};
use crate::cli::loading::pair;
use crate::cli::report::{add_to_step_summary, warn, write_page};
use crate::cli::{BROKEN, fail, say};
use crate::compare::{Comparison, SIDES, render};
use crate::plan::Plan;
use crate::report::{comparison_html, plural};
use crate::run::Place;
use crate::sandbox::Overrides;
use crate::syntax::{Diagnostic, Diagnostics};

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
    #[command(flatten)]
    thresholds: Thresholds,
}

impl Versus {
    pub fn is_asked(&self) -> bool {
        !self.vs_set.is_empty() || !self.vs_addon.is_empty()
    }

    /// Compares what the sides have stored, just as `perfdsl compare` will.
    pub(super) fn conclude(&self, a: &Side, b: &Side) -> Option<Comparison> {
        match compare::of_stored([(&a.out, None), (&b.out, None)], self.thresholds.rules()) {
            Ok(comparison) => {
                let page = a.out.with_file_name("comparison.html");
                warn(write_page(&page, comparison_html(&comparison)));
                add_to_step_summary(&render::markdown(&comparison));
                say(&format!("\n{}", render::table(&comparison)));
                Some(comparison)
            }
            Err(error) => {
                fail(BROKEN, format!("cannot compare the sides: {error}"));
                None
            }
        }
    }
}

impl Args {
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
            "{}-ab-{}",
            file_name(&loaded.scenario.name),
            unique()
        ));
        (a.name, a.out) = (Some(SIDES[0]), folder.join("a"));
        let b = Side {
            name: Some(SIDES[1]),
            place,
            loaded,
            out: folder.join("b"),
        };
        let mut of_b = Diagnostics::default();
        b.loaded.scenario.check_inputs(&b.loaded.inputs, &mut of_b);
        let plans_of_b = self.rehearse(&b, &mut of_b);
        problems.merge(of_b, Some("on side B".into()));

        let gated = |plans: &[Plan]| plans.iter().map(Plan::most_gated).sum::<usize>();
        let gated = gated(plans).max(gated(&plans_of_b));
        let needed = thresholds.rules().runs_needed(gated);
        let warning = match gated {
            _ if problems.errors() > 0 => return b,
            0 => Diagnostic::new("no figure is gated, so the comparison will be inconclusive")
                .help("give a `wait` a name with `as`, or list figures under `gates`"),
            _ if needed > self.runs as usize => Diagnostic::new(format!(
                "`--runs {}` is too few to tell the sides apart",
                self.runs
            ))
            .help(format!(
                "with {}, pass `--runs {needed}` or more",
                plural(gated, "gated figure")
            )),
            _ => return b,
        };
        problems.add(warning.warning());
        b
    }
}
