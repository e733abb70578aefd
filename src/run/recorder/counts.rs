//! What every run keeps of pods and nodes, for its report: their numbers, and which were stuck.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::results::{Counts, Stuck};
use crate::run::interpreter::Run;
use crate::run::preflight;
use crate::run::world::{Census, SHOWN, Store, World};

/// How long a run waits for a list of nodes that only its report wants.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_REASONS: usize = 10;

impl Run<'_> {
    fn counted(&self) -> [(&'static str, usize); 2] {
        [
            ("pods", self.context.plan.pods),
            ("nodes", self.context.plan.nodes),
        ]
    }

    /// Must come before the watches start.
    pub fn begin_counting(&self) {
        let mut world = self.observer.edit();
        for (_, selection) in self.counted() {
            world.stores[selection].census = Some(Census::new());
        }
    }

    /// Watches the nodes although the scenario does not read them, if that is allowed.
    pub async fn watch_unasked_nodes(&self) {
        let index = self.context.plan.nodes;
        let nodes = &self.context.plan.selections[index];
        if nodes.used || index == self.context.plan.pods {
            return;
        }
        let Some(kind) = preflight::watchable(nodes, self.client).await else {
            return;
        };
        self.observer.edit().stores[index].optional = true;
        let query = preflight::query(nodes, kind, Some(self.session.ownership()));
        _ = timeout(PATIENCE, self.observer.watch(index, query)).await;
    }

    /// The numbers of pods and nodes from the run's start to `end`.
    pub fn counts(&self, world: &World, end: Instant) -> Vec<Counts> {
        let start = self.context.recorder.started();
        let of = |(name, selection): (&str, usize)| {
            let store = &world.stores[selection];
            let mut states = store.census.as_ref()?.since(start);
            if store.query.as_ref()?.kind.kind != "Pod" {
                states.shift_remove("scheduled");
            }
            let gaps = world.gaps.iter().filter(|gap| gap.selection == selection);
            let seconds = |at: Instant| (at - start).as_secs_f64();
            Some(Counts {
                selection: name.into(),
                states,
                thinned: store.census.as_ref()?.is_thinned,
                blind: gaps
                    .map(|gap| (seconds(gap.from), seconds(gap.to.unwrap_or(end))))
                    .collect(),
            })
        };
        let counts = self.counted().into_iter().filter_map(of);
        counts
            .filter(|counts| !counts.states["existing"].is_empty())
            .collect()
    }

    /// The pods and nodes that are not ready now.
    pub fn stuck(&self, world: &World) -> Vec<Stuck> {
        let secrets = &self.context.plan.secrets;
        let mut stuck = Vec::new();
        for (name, selection) in self.counted() {
            for (why, objects) in troubles(&world.stores[selection]) {
                let examples = objects.iter().take(SHOWN);
                stuck.push(Stuck {
                    selection: name.into(),
                    why: secrets.hide(why),
                    count: objects.len() as u64,
                    examples: examples.map(|name| secrets.hide(name)).collect(),
                });
            }
        }
        stuck
    }
}

/// The names of the objects that have each trouble, the commonest trouble first.
fn troubles(store: &Store) -> Vec<(&str, Vec<&str>)> {
    let mut by_trouble = BTreeMap::<&str, Vec<&str>>::new();
    for object in store.objects() {
        if let Some(trouble) = &object.trouble {
            by_trouble.entry(trouble).or_default().push(&object.name);
        }
    }
    let mut troubles = Vec::from_iter(by_trouble);
    troubles.sort_by_key(|(_, names)| Reverse(names.len()));
    if troubles.len() > MOST_REASONS {
        let rare = troubles.drain(MOST_REASONS..).flat_map(|(_, names)| names);
        let rare = rare.collect();
        troubles.push(("other reasons", rare));
    }
    troubles.iter_mut().for_each(|(_, names)| names.sort());
    troubles
}
