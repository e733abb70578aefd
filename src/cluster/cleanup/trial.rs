//! Removing what a run has made since some moment, while the run goes on.

use std::collections::HashSet;

use super::Sweep;
use crate::cluster::{Error, Session};

/// The objects that a run had at one moment.
#[derive(Clone, Default)]
pub struct Inventory {
    pub(super) uids: HashSet<String>,
    /// The names of the namespaces among them.
    pub(super) namespaces: Vec<String>,
}

impl Session {
    pub async fn inventory(&self) -> Result<Inventory, Error> {
        let (mut sweep, mut inventory) = (self.sweep().await, Inventory::default());
        let placed = sweep.created().await?;
        let namespaces = placed
            .iter()
            .filter(|batch| batch.listing.kind.is_namespace());
        let names = namespaces.flat_map(|batch| &batch.objects);
        inventory.namespaces = names.map(|namespace| namespace.name.clone()).collect();
        // Only now are the namespaces known in which the other objects lie.
        sweep.spared.namespaces = inventory.namespaces.clone();
        let objects = sweep
            .created()
            .await?
            .into_iter()
            .flat_map(|batch| batch.objects);
        inventory.uids = objects.filter_map(|object| object.uid).collect();
        // What could not be listed now would be taken for the trial's later.
        match sweep.left.first() {
            Some(why) => Err(Error::Object {
                object: "the run".into(),
                problem: format!("cannot list {why}"),
            }),
            None => Ok(inventory),
        }
    }

    /// Returns what is left, and why. Changes to others' objects stay until the run's cleanup.
    pub async fn remove_all_but(&self, spared: &Inventory) -> Vec<String> {
        let sweep = Sweep {
            spared: spared.clone(),
            ..self.sweep().await
        };
        sweep.run(None).await.left
    }
}
