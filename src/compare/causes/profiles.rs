//! The difference between the sides' profiles.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::family::floor;
use super::pprof::{self, Stacks};
use super::rank::LEAST_SCORE;
use super::screen::standing_out;
use super::{ChangedFunction, Frame, ProfileDiff};
use crate::compare::SIDES;
use crate::results::{Profile, Results};
use crate::text::{Unit, plural};

pub const CPU: &str = "cpu";
/// Of each side, the latest.
const MOST_RUNS: usize = 12;
const MOST_FUNCTIONS: usize = 5;
/// A function is listed if it gained this share of the larger profile.
const LEAST_SHARE: f64 = 0.02;

type Run = (PathBuf, Results);
/// A run's folder, and its profiles of one source and kind by their phases.
type Files<'a> = (&'a Path, IndexMap<&'a str, &'a Profile>);

/// One for each source and kind that both sides have.
pub fn differences(sides: &[Vec<&Run>; 2], notes: &mut Vec<String>) -> Vec<ProfileDiff> {
    let mut found = IndexMap::<(&str, &str), [Vec<Files>; 2]>::new();
    for (side, runs) in sides.iter().enumerate() {
        for (folder, run) in &runs[runs.len().saturating_sub(MOST_RUNS)..] {
            let mut own = IndexMap::<_, IndexMap<_, _>>::new();
            for phase in run.phases.iter().filter(|phase| !phase.trial) {
                for profile in &phase.profiles {
                    let files = own.entry((&*profile.source, &*profile.kind)).or_default();
                    files.insert(&*phase.name, profile);
                }
            }
            for (key, files) in own {
                found.entry(key).or_default()[side].push((folder.as_path(), files));
            }
        }
    }
    let mut differences = Vec::new();
    for ((source, kind), files) in &found {
        let mut note = |why| notes.push(format!("the {kind} profiles of `{source}`: {why}"));
        match difference(source, kind, files, &mut note) {
            Ok(difference) => differences.push(difference),
            Err(why) => note(format!("{why}, so they are not compared")),
        }
    }
    differences
}

fn difference(
    source: &str,
    kind: &str,
    files: &[Vec<Files>; 2],
    note: &mut impl FnMut(String),
) -> Result<ProfileDiff, String> {
    if let Some(side) = files.iter().position(Vec::is_empty) {
        return Err(format!("{} has none", SIDES[side]));
    }
    let phases = common_phases(kind, files)?;
    let mut tree = Tree::default();
    let mut runs = [0; 2];
    for (side, files) in files.iter().enumerate() {
        let mut errors = Vec::new();
        for (folder, by_phase) in files {
            let stacks = phases.iter().map(|phase| read(folder, by_phase[*phase]));
            match stacks.collect::<Result<Vec<_>, _>>() {
                Ok(stacks) => tree.add_run(side, &stacks),
                Err(error) => errors.push(error),
            }
        }
        runs[side] = files.len() - errors.len();
        match errors.first() {
            Some(error) if runs[side] == 0 => return Err(error.clone()),
            Some(error) => {
                let count = plural(errors.len(), "run");
                note(format!("{count} of {} left out; {error}", SIDES[side]));
            }
            None => {}
        }
    }
    let frames = tree.frames(runs);
    let totals = [0, 1].map(|side| frames.iter().map(|frame| frame.flat[side]).sum::<f64>());
    Ok(ProfileDiff {
        source: source.to_owned(),
        kind: kind.to_owned(),
        unit: tree.unit.name(),
        runs,
        totals,
        functions: tree.gainers(&frames, runs[0], totals[0].max(totals[1])),
        frames,
    })
}

/// CPU profiles add up. The other kinds cover the process's whole life or one moment, so the last counts.
fn common_phases<'a>(kind: &str, files: &[Vec<Files<'a>>; 2]) -> Result<Vec<&'a str>, String> {
    let first = &files[0][0].1;
    let is_in_all = |phase: &&str| {
        let seconds = |(_, by_phase): &Files| by_phase.get(*phase).map(|of| of.seconds);
        (files.iter().flatten()).all(|run| seconds(run) == Some(first[*phase].seconds))
    };
    let phases = Vec::from_iter(first.keys().copied().filter(is_in_all));
    match phases.last() {
        None => Err("no phase has one of the same length in every run".into()),
        Some(last) if kind != CPU => Ok(vec![*last]),
        Some(_) => Ok(phases),
    }
}

fn read(folder: &Path, profile: &Profile) -> Result<Stacks, String> {
    let mut parts = Path::new(&profile.file).components();
    if !parts.all(|part| matches!(part, Component::Normal(_))) {
        return Err(format!("`{}` is outside its run's folder", profile.file));
    }
    let path = folder.join(&profile.file);
    pprof::read(&path).map_err(|error| format!("cannot read `{}`: {error}", path.display()))
}

/// The stacks of all runs, merged.
#[derive(Default)]
struct Tree {
    unit: Unit,
    names: IndexSet<String>,
    /// By the caller and the name, each side's flat sum. An entry's frame is its place plus one,
    /// since frame 0 is the root.
    calls: IndexMap<(usize, usize), [f64; 2]>,
    /// For each run, A's first, the flat value by the function's name.
    flat: Vec<HashMap<usize, f64>>,
}

impl Tree {
    fn add_run(&mut self, side: usize, profiles: &[Stacks]) {
        let mut flat = HashMap::new();
        for profile in profiles {
            self.unit = profile.unit;
            let names = profile.names.iter().cloned();
            let names = Vec::from_iter(names.map(|name| self.names.insert_full(name).0));
            for (stack, value) in &profile.samples {
                let Some(leaf) = stack.last() else { continue };
                let mut frame = 0;
                for name in stack {
                    let entry = self.calls.entry((frame, names[*name]));
                    frame = entry.index() + 1;
                    entry.or_default();
                }
                self.calls[frame - 1][side] += value;
                *flat.entry(names[*leaf]).or_default() += value;
            }
        }
        self.flat.push(flat);
    }

    fn frames(&self, runs: [usize; 2]) -> Vec<Frame> {
        let root = Frame {
            name: "all".into(),
            caller: 0,
            flat: [0.0; 2],
        };
        let calls = self.calls.iter().map(|(&(caller, name), sums)| Frame {
            name: self.names[name].clone(),
            caller,
            flat: [0, 1].map(|side| sums[side] / runs[side] as f64),
        });
        [root].into_iter().chain(calls).collect()
    }

    fn gainers(&self, frames: &[Frame], in_a: usize, total: f64) -> Vec<ChangedFunction> {
        let least = (LEAST_SHARE * total).max(floor(self.unit, 0.0));
        let by_run = |name: usize| {
            let runs = self.flat.iter();
            Vec::from_iter(runs.map(|run| run.get(&name).copied().unwrap_or_default()))
        };
        let mut functions = Vec::from_iter((0..self.names.len()).map(|name| (name, by_run(name))));
        functions.retain(|(_, values)| values.iter().any(|value| *value >= least));
        let logarithms = Vec::from_iter(functions.iter().map(|(_, values)| {
            Vec::from_iter(values.iter().map(|value| Some((value + least).ln())))
        }));
        let scores = standing_out(&logarithms, in_a, LEAST_SCORE);
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let changed = functions
            .iter()
            .zip(scores)
            .map(|((name, values), score)| ChangedFunction {
                name: self.names[*name].clone(),
                flat: [mean(&values[..in_a]), mean(&values[in_a..])],
                called_from: None,
                beyond_noise: score.is_some(),
            });
        let gain = |of: &ChangedFunction| of.flat[1] - of.flat[0];
        let mut gainers = Vec::from_iter(changed.filter(|of| gain(of) >= least));
        gainers.sort_by(|a, b| {
            let by_gain = gain(b).total_cmp(&gain(a));
            b.beyond_noise.cmp(&a.beyond_noise).then(by_gain)
        });
        gainers.truncate(MOST_FUNCTIONS);
        for gainer in &mut gainers {
            gainer.called_from = called_from(&gainer.name, frames);
        }
        gainers
    }
}

/// A function such as `runtime.memmove` tells little without the code that called into its library.
fn called_from(name: &str, frames: &[Frame]) -> Option<String> {
    fn library(name: &str) -> Option<&str> {
        name.split(['/', '.']).next()
    }
    let gain = |frame: &Frame| frame.flat[1] - frame.flat[0];
    let own = frames.iter().filter(|frame| frame.name == name);
    let mut caller = own.max_by(|a, b| gain(a).total_cmp(&gain(b)))?.caller;
    let nearest = caller;
    while caller != 0 && library(&frames[caller].name) == library(name) {
        caller = frames[caller].caller;
    }
    let caller = if caller == 0 { nearest } else { caller };
    (caller != 0).then(|| frames[caller].name.clone())
}
