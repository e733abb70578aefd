//! An object's conditions, and whether its status can be believed.

use super::json::{Document, Members, Raw};

/// One entry of `status.conditions`.
#[derive(Clone, Copy, Default)]
pub struct Condition<'a> {
    pub kind: Raw<'a>,
    pub status: Raw<'a>,
    pub reason: Raw<'a>,
    pub message: Raw<'a>,
    pub changed: Raw<'a>,
    pub observed: Option<u64>,
}

impl<'a> Condition<'a> {
    fn read(entry: Raw<'a>) -> Self {
        let mut condition = Condition::default();
        for (key, value) in entry.members() {
            match key.0 {
                br#""type""# => condition.kind = value,
                br#""status""# => condition.status = value,
                br#""reason""# => condition.reason = value,
                br#""message""# => condition.message = value,
                br#""lastTransitionTime""# => condition.changed = value,
                // Generations start at 1: a 0 comes from a controller that does not track them.
                br#""observedGeneration""# => {
                    condition.observed = value.number().filter(|n| *n > 0)
                }
                _ => {}
            }
        }
        condition
    }
}

/// The parts of an object that say how it is doing.
pub struct State<'a> {
    pub metadata: Members<'a>,
    pub spec: Members<'a>,
    pub status: Members<'a>,
    pub conditions: Vec<Condition<'a>>,
    pub generation: u64,
    /// The generation that the status describes, if it says.
    pub observed: Option<u64>,
}

impl<'a> State<'a> {
    /// With `always_observed`, a status that names no generation has seen none.
    pub fn read(document: &'a Document<'a>, always_observed: bool) -> Self {
        let metadata = document.section("metadata");
        let status = document.section("status");
        let observed = status.get("observedGeneration").number();
        State {
            metadata,
            spec: document.section("spec"),
            status,
            conditions: status
                .get("conditions")
                .items()
                .map(Condition::read)
                .collect(),
            generation: metadata.count("generation"),
            observed: observed.or(always_observed.then_some(0)),
        }
    }

    /// Whether an `observedGeneration` lags behind the object.
    pub fn is_behind(&self, observed: Option<u64>) -> bool {
        observed.is_some_and(|observed| observed < self.generation)
    }

    pub fn condition(&self, name: &str) -> Option<&Condition<'a>> {
        self.conditions
            .iter()
            .find(|condition| condition.kind.is(name))
    }

    /// Whether a condition is `True` of the object as it is now.
    pub fn holds(&self, name: &str) -> bool {
        !self.is_behind(self.observed)
            && self.condition(name).is_some_and(|condition| {
                condition.status.is("True") && !self.is_behind(condition.observed)
            })
    }
}
