//! Records that have a `by`, as later steps read them.

use std::borrow::Cow;
use std::rc::Rc;

use indexmap::IndexMap;

use super::{GroupKey, text_of};
use crate::plan::eval::Outcome;
use crate::plan::{Fault, GroupBy, Value};
use crate::run::world::World;

/// The values that a record took at one step.
pub struct GroupedValues {
    pub by: Rc<[GroupBy]>,
    pub values: IndexMap<GroupKey, Outcome>,
}

impl GroupedValues {
    /// Why a group has no data although there was something to measure, if one has none.
    fn unmeasured(&self) -> Option<&Fault> {
        let mut faults = self
            .values
            .values()
            .filter_map(|value| value.as_ref().err());
        faults.find(|fault| !fault.is_absence())
    }

    /// A map for each entry of the `by`, one within another. It lacks the groups without data.
    pub fn as_map(&self) -> Value {
        let known = self.values.iter();
        let known = known.filter_map(|(key, value)| Some((key, value.as_ref().ok()?)));
        nested(known.collect(), 0)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.by.iter().position(|by| by.name == name)
    }
}

/// The groups agree in the first `depth` parts of their keys.
fn nested(groups: Vec<(&GroupKey, &Value)>, depth: usize) -> Value {
    let mut within = IndexMap::<_, Vec<_>>::new();
    for (key, value) in groups {
        let Some(part) = key.get(depth) else {
            return value.clone();
        };
        within.entry(text_of(part)).or_default().push((key, value));
    }
    let entries = within
        .into_iter()
        .map(|(text, groups)| (text, nested(groups, depth + 1)));
    Value::Map(Rc::new(entries.collect()))
}

impl World {
    /// Every value of a record, or of the current group if its `by` picks one.
    pub(in crate::run::world) fn recorded(&self, name: &str) -> Result<Cow<'_, [Outcome]>, Fault> {
        let values = self.records.get(name);
        let values =
            values.ok_or_else(|| Fault::no_data(format!("`{name}` has not been recorded")))?;
        let picked = self.in_group(|current| {
            let (rounds, by) = (
                self.grouped_records.get(name)?,
                &current.partition.grouping.by,
            );
            let part = |own: &GroupBy| {
                Some(current.key[by.iter().position(|by| by.name == own.name)?].clone())
            };
            let key: GroupKey = rounds.first()?.by.iter().map(part).collect::<Option<_>>()?;
            let lacking = || {
                Err(Fault::no_data(format!(
                    "`{name}` was recorded without this group"
                )))
            };
            let value =
                |round: &GroupedValues| round.values.get(&key).cloned().unwrap_or_else(lacking);
            Some(rounds.iter().map(value).collect())
        });
        Ok(picked.map_or(Cow::Borrowed(values), Cow::Owned))
    }

    /// The latest value of a record. A map of groups is refused if it lacks one that could not be
    /// measured, since `default` would take that group for idle.
    pub(in crate::run::world) fn last_recorded(&self, name: &str) -> Outcome {
        let values = self.recorded(name)?;
        let last = values.last().expect("a record has a value").clone()?;
        let round = self
            .grouped_records
            .get(name)
            .and_then(|rounds| rounds.last());
        match round.and_then(GroupedValues::unmeasured) {
            Some(fault) if matches!(last, Value::Map(_)) => Err(fault.clone()),
            _ => Ok(last),
        }
    }

    /// The latest value of each group of a record that lies within the current group.
    pub(in crate::run::world) fn latest_of_groups(&self, name: &str) -> Result<Vec<Value>, Fault> {
        let latest = self
            .grouped_records
            .get(name)
            .and_then(|rounds| rounds.last());
        let latest =
            latest.ok_or_else(|| Fault::no_data(format!("`{name}` has not been recorded")))?;
        let is_within = |key: &GroupKey| {
            let differs =
                self.in_group(|current| {
                    let mut parts = current.partition.grouping.by.iter().zip(&current.key);
                    Some(parts.any(|(by, part)| {
                        latest.position(&by.name).is_some_and(|at| key[at] != *part)
                    }))
                });
            differs != Some(true)
        };
        let within = latest.values.iter().filter(|(key, _)| is_within(key));
        within.map(|(_, value)| value.clone()).collect()
    }

    /// The groups that a record gives to a `by`: none unless it has every name of that.
    pub(super) fn recorded_keys(
        &self,
        name: &str,
        by: &[GroupBy],
        is_latest: bool,
    ) -> Result<Vec<GroupKey>, Fault> {
        let rounds = self
            .grouped_records
            .get(name)
            .map_or(&[][..], Vec::as_slice);
        if let (Some(Err(fault)), false) = (self.recorded(name)?.last(), rounds.is_empty()) {
            return Err(fault.clone());
        }
        let skipped = if is_latest {
            rounds.len().saturating_sub(1)
        } else {
            0
        };
        let keys = rounds[skipped..].iter().flat_map(|round| {
            let regrouped = move |key: &GroupKey| {
                by.iter()
                    .map(|by| Some(key[round.position(&by.name)?].clone()))
                    .collect()
            };
            round.values.keys().filter_map(regrouped)
        });
        Ok(keys.collect())
    }
}
