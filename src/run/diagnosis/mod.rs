//! Why a condition is not true, with what only the cluster can add.

mod folder;
mod inspection;
mod simulated;

use crate::cluster::Client;
use crate::plan::Term;
use crate::run::observer::Observer;
use crate::run::world::Explanation;
use crate::watch;

pub use simulated::simulated_webhook;

impl Observer {
    /// What stands in a condition's way, with what an empty selection nearly matched.
    pub async fn explain(&self, condition: &Term, client: &Client) -> Explanation {
        let mut explanation = self.edit().explain(condition);
        for &selection in &explanation.empty {
            let (name, query) = {
                let store = &self.world().stores[selection];
                (store.name.clone(), store.query.clone())
            };
            explanation
                .details
                .push(format!("0 objects matched `{name}`"));
            if let Some(query) = query {
                let near = tokio::time::timeout(
                    std::time::Duration::from_secs(5),
                    watch::near_misses(client, &query),
                );
                explanation.details.extend(near.await.unwrap_or_default());
            }
        }
        let world = self.world();
        let blind = world
            .gaps
            .iter()
            .filter(|gap| gap.to.is_none() && condition.selections().contains(&gap.selection));
        explanation.details.extend(blind.map(|gap| {
            format!(
                "the watch of `{}` is down: {}",
                world.stores[gap.selection].name, gap.cause
            )
        }));
        explanation
    }
}
