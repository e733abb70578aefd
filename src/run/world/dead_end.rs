//! Telling that a condition can no longer come true, since it waits for objects that have ended.

use super::World;
use super::store::Entry;
use crate::plan::{Flag, Op, Probe, Set, Term};
use crate::syntax::expression::Operator::{self, *};
use crate::watch::Object;

impl World {
    /// Whether it is false, and will stay so unless someone replaces or edits an object.
    pub fn is_dead_end(&self, term: &Term) -> bool {
        let mut stores = term.selections().into_iter().map(|s| &self.stores[s]);
        stores.any(|store| store.ended > 0) && self.stays_false(term)
    }

    fn stays_false(&self, term: &Term) -> bool {
        match &*term.op {
            Op::Binary(And, a, b) => self.stays_false(a) || self.stays_false(b),
            Op::Binary(Or, a, b) => self.stays_false(a) && self.stays_false(b),
            _ if self.at().test(term) != Ok(false) => false,
            _ if self.is_final(term) => true,
            Op::Probe(Probe::All { all, matching }) => {
                let mut objects = self.stores[all.selection].candidates(all);
                objects.any(|object| {
                    self.final_membership(all, object) == Some(true)
                        && self.final_membership(matching, object) == Some(false)
                })
            }
            Op::Binary(operator @ (Equal | AtLeast | Greater), count, wanted)
            | Op::Binary(operator @ (AtMost | Less), wanted, count) => {
                self.falls_short(count, *operator, wanted)
                    || (*operator == Equal && self.falls_short(wanted, Equal, count))
            }
            _ => false,
        }
    }

    /// Whether all that it reads is the status of single objects that have ended.
    fn is_final(&self, term: &Term) -> bool {
        match &*term.op {
            Op::Probe(Probe::Single(set, field)) => {
                let mut objects = self.stores[set.selection].candidates(set);
                self.is_status(set.selection, field) && objects.next().is_some_and(has_ended)
            }
            Op::Probe(_) => false,
            op => op.children().into_iter().all(|part| self.is_final(part)),
        }
    }

    /// Whether the run made enough objects for a count to reach `wanted`, and too many have ended.
    fn falls_short(&self, count: &Term, operator: Operator, wanted: &Term) -> bool {
        let Op::Probe(Probe::Count(set)) = &*count.op else {
            return false;
        };
        let entries = || self.stores[set.selection].objects.values();
        let is_fixed =
            wanted.selections().iter().all(|s| *s == set.selection) && !wanted.reads.clock;
        let Ok(wanted) = self.at().eval(wanted).and_then(|value| value.as_number()) else {
            return false;
        };
        let wanted = wanted.value + f64::from(matches!(operator, Greater | Less));
        let may_count = |entry: &&Entry| self.final_membership(set, &entry.object) != Some(false);
        is_fixed
            && set.only.is_none()
            && entries().all(|entry| entry.requested)
            && entries().len() as f64 >= wanted
            && (entries().filter(may_count).count() as f64) < wanted
    }

    /// Whether the object is in the set, if that will not change.
    fn final_membership(&self, set: &Set, object: &Object) -> Option<bool> {
        let Some(filter) = &set.filter else {
            return has_ended(object).then_some(true);
        };
        let is_final = has_ended(object) && self.reads_only_final_parts(set.selection, filter);
        is_final.then(|| self.at().on(object).test(filter).ok())?
    }

    /// A controller may still label an object that has ended, or annotate it.
    fn reads_only_final_parts(&self, selection: usize, filter: &Term) -> bool {
        let mut is_final = filter.is_per_object();
        filter.walk(&mut |part| {
            if matches!(&*part.op, Op::Field(_) | Op::Flag(Flag::Deleting)) {
                is_final &= self.is_status(selection, part);
            }
        });
        is_final
    }
}

/// An owner may replace an object that has ended, and one that is being deleted may come back.
fn has_ended(object: &Object) -> bool {
    object.ended && object.owner.is_none() && !object.deleting
}
