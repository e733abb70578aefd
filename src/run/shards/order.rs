//! What shards say to each other. Times are seconds on shard 0's clock.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::cluster::{Kind, Patch};
use crate::plan::eval::{At, Outcome, Probes};
use crate::plan::{Expansion, Fault, Op, Probe, RunInfo, Term};
use crate::results::Requests;
use crate::run::pace::{Share, Tally};
use crate::run::steps::Destinations;

/// From shard 0.
#[derive(Serialize, Deserialize)]
pub enum Command {
    /// A run starts. The answer is `Ready`.
    Begin {
        id: u64,
        variant: Option<String>,
        run: RunInfo,
    },
    /// Comes ahead of its `Start`, since a long one takes a while to arrive. For a load, the
    /// answer is `Ready`.
    Prepare { id: u64, order: Order },
    /// The answer is `Done`.
    Start { id: u64, at: f64 },
    /// Ends a load early, once what is in flight has ended. Its `Done` follows.
    Stop { id: u64 },
    /// Drops one order. Nothing answers it.
    Cancel { id: u64 },
    /// Drops every order. The answer is `Halted`.
    Halt { id: u64 },
    /// No more runs follow.
    Leave,
}

/// To shard 0.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Answer(u64, Answer),
    Journal(Json),
    /// All that its part of a load has done so far.
    Tally(u64, crate::load::Tally),
    /// The shard ends, and says why.
    Leaving(String),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Ready,
    Done(Done),
    Failed(String),
    /// With all of its requests in this run.
    Halted(Requests),
}

/// One shard's part of a step.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The step's id, among the steps that `path` leads to.
    pub step: u32,
    pub path: Vec<Expansion>,
    pub share: Share,
    pub task: Task,
    /// The selections that shard 0 watches.
    pub watched: Vec<(usize, Kind)>,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Apply {
        count: u64,
        /// A value for each of the manifests' `probes`.
        readings: Vec<Outcome>,
    },
    Change {
        kind: Kind,
        /// Namespace, name and UID.
        objects: Vec<(Option<String>, String, Option<String>)>,
        /// `None` deletes them.
        patch: Option<Patch>,
    },
    Load(Destinations),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Done {
    pub tally: Tally,
    /// For each selection, the version that it must reach to have seen the writes.
    pub versions: BTreeMap<usize, u64>,
    /// The selections that an update may have taken objects out of.
    pub left: BTreeSet<usize>,
}

/// What the terms read of the run, in an order that is the same in every process.
pub fn probes<'t>(terms: impl Iterator<Item = &'t Term>) -> Vec<&'t Term> {
    fn gather<'t>(term: &'t Term, found: &mut Vec<&'t Term>) {
        match &*term.op {
            Op::Probe(_) => found.push(term),
            op => op.children().into_iter().for_each(|t| gather(t, found)),
        }
    }
    let mut found = Vec::new();
    terms.for_each(|term| gather(term, &mut found));
    found
}

/// Answers probes with what shard 0 read as the step began.
pub struct Readings<'a>(HashMap<u64, &'a Outcome>);

impl<'a> Readings<'a> {
    pub fn new<'t>(terms: impl Iterator<Item = &'t Term>, readings: &'a [Outcome]) -> Self {
        let keys = probes(terms).into_iter().map(|term| term.key);
        Readings(keys.zip(readings).collect())
    }
}

impl Probes for Readings<'_> {
    fn read(&self, term: &Term, _: &Probe, _: At) -> Outcome {
        let unread = || {
            Err(Fault::Invalid(format!(
                "shard 0 did not read `{}`",
                term.text
            )))
        };
        self.0
            .get(&term.key)
            .map_or_else(unread, |&read| read.clone())
    }
}
