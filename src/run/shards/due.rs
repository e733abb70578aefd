//! Reading from an object when some shard's request for it was due.

use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::{DUE_ANNOTATION, read_due};
use crate::run::world::Store;
use crate::watch::{Event, EventType, Field, Query, Segment};

pub struct Dues {
    pub(super) run: String,
    /// What shard 0's clock counts from.
    pub(super) epoch: Instant,
}

impl Dues {
    /// Makes the watch keep the annotation, after the fields that the scenario reads.
    pub fn ask_for(&self, query: &mut Query) {
        let path = ["metadata", "annotations", DUE_ANNOTATION].map(|key| Segment::Key(key.into()));
        query.fields.push(Field::Path(path.into()));
    }

    /// Moves it from an event to the store that is about to take the event in.
    pub fn note(&self, store: &mut Store, event: &mut Event) -> Option<()> {
        let EventType::Put(object) = &mut event.change else {
            return None;
        };
        let text = object.fields.last_mut()?.take();
        let text = text.as_str().filter(|_| !store.holds(object.uid))?;
        let (kind, namespace) = (&store.query.as_ref()?.kind, object.namespace.as_deref());
        let seconds = read_due(text, &self.run, kind, namespace, &object.name)?;
        let due = (self.epoch).checked_add(Duration::try_from_secs_f64(seconds).ok()?)?;
        store.creating(namespace, &object.name, Some(due.min(event.at)));
        Some(())
    }
}
