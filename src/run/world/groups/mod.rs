//! `by`: evaluating an expression once for each group.
//!
//! While a group is current, each probe reads only that group's objects, series or values. One that
//! lacks a name of the `by` is not narrowed by that name.

mod partition;
mod records;

use std::rc::Rc;

use serde_json::Value as Json;

use super::World;
use super::timings::Timings;
use crate::metrics::{MatchOp, Matcher};
use crate::plan::eval::Outcome;
use crate::plan::{Fault, GroupBy, Grouping, Metric, OverTime, Secrets, Set, Term, Timer, Value};
use crate::results::{Group, Labels};
use crate::watch::Object;
use partition::Partition;

pub use records::GroupedValues;

pub const MAX_GROUPS: usize = 1000;

/// What a group has for each entry of its `by`. It is null where that is absent or empty.
pub type GroupKey = Vec<Json>;

/// The group that is being evaluated.
pub struct Current {
    partition: Rc<Partition>,
    key: GroupKey,
}

/// What came of one group.
pub struct InGroup<T> {
    pub key: GroupKey,
    pub group: Group,
    pub found: T,
}

pub fn too_many_groups() -> Fault {
    Fault::OverLimit(format!("`by` is over the limit of {MAX_GROUPS} groups"))
}

pub fn key_of(object: &Object, slots: &[Option<usize>]) -> GroupKey {
    let field = |slot: &Option<usize>| {
        slot.map(|slot| &object.fields[slot])
            .filter(|json| *json != "")
    };
    slots
        .iter()
        .map(|slot| field(slot).cloned().unwrap_or_default())
        .collect()
}

fn key_of_series(labels: &Labels, by: &[GroupBy]) -> GroupKey {
    let label = |by: &GroupBy| {
        labels
            .get(&by.name)
            .filter(|text| by.is_label && !text.is_empty())
    };
    by.iter().map(|by| label(by).into()).collect()
}

fn text_of(part: &Json) -> String {
    match part {
        Json::Null => String::new(),
        part => Value::from_json(part).to_text(),
    }
}

pub fn named(by: &[GroupBy], key: &GroupKey, secrets: &Secrets) -> Group {
    let pairs = by.iter().zip(key);
    Group(
        pairs
            .map(|(by, part)| (by.name.clone(), secrets.hide(&text_of(part))))
            .collect(),
    )
}

impl Current {
    /// Its key, with null for each name that a reading lacks.
    fn key_within(&self, has: &[bool]) -> GroupKey {
        let parts = self.key.iter().zip(has);
        parts
            .map(|(part, has)| if *has { part.clone() } else { Json::Null })
            .collect()
    }

    fn key_of_selection(&self, selection: usize) -> Option<GroupKey> {
        Some(self.key_within(&self.partition.selections.get(&selection)?.has))
    }
}

impl World {
    /// Calls `read` with each group of the term current, in order of their keys. An idle group for
    /// which the term has no data is left out. It is an error if none is left.
    pub fn each_group<T>(
        &self,
        term: &Term,
        grouping: &Grouping,
        mut read: impl FnMut() -> T,
    ) -> Result<Vec<InGroup<T>>, Fault> {
        let (partition, groups) = Partition::of(term, grouping, self)?;
        let (partition, mut all, mut lacking) = (Rc::new(partition), Vec::new(), None);
        for (key, is_idle) in groups {
            self.group.replace(Some(Current {
                partition: partition.clone(),
                key: key.clone(),
            }));
            match is_idle.then(|| self.measure(term).0) {
                Some(Err(fault)) if fault.is_absence() => lacking = Some(fault),
                _ => all.push(InGroup {
                    group: named(&grouping.by, &key, &self.secrets),
                    key,
                    found: read(),
                }),
            }
        }
        self.group.take();
        match lacking {
            Some(Fault::NoData(why)) if all.is_empty() => {
                Err(Fault::no_data(format!("no group has any: {why}")))
            }
            _ => Ok(all),
        }
    }

    fn in_group<T>(&self, read: impl FnOnce(&Current) -> Option<T>) -> Option<T> {
        read(self.group.borrow().as_ref()?)
    }

    /// What `group` holds for the entry of `by` at this position.
    pub(super) fn group_entry(&self, position: usize) -> Outcome {
        let entry = self.in_group(|current| {
            Some(match &current.key[position] {
                part if current.partition.grouping.by[position].is_label => {
                    Value::text(text_of(part))
                }
                part => Value::from_json(part),
            })
        });
        entry.ok_or_else(|| Fault::Invalid("`group` is not known here".into()))
    }

    /// The objects of the current group, to which the set's filter is still to be applied.
    pub(super) fn objects_in_group(&self, set: &Set) -> Option<Vec<&Object>> {
        self.in_group(|current| {
            let split = current
                .partition
                .selections
                .get(&set.selection)
                .filter(|_| set.only.is_none())?;
            let indexes = split
                .members
                .get(&current.key_within(&split.has))
                .into_iter()
                .flatten();
            let objects = &self.stores[set.selection].objects;
            Some(indexes.map(|index| &objects[*index].object).collect())
        })
    }

    /// The timer that has the current group apart, and the group's key in it.
    pub(super) fn timer_in_group(&self, timer: &Timer) -> (Timer, GroupKey) {
        let grouped = self.in_group(|current| {
            let key = current.key_of_selection(timer.set.selection)?;
            Some((current.partition.grouping.timer(timer), key))
        });
        grouped.unwrap_or_else(|| (timer.clone(), GroupKey::new()))
    }

    pub(super) fn timings_in_group(&self, timer: &Timer) -> Option<Timings> {
        self.in_group(|current| {
            let groups = current.partition.timers.get(&timer.key())?;
            let key = current.key_of_selection(timer.set.selection)?;
            Some(groups.get(&key).cloned().unwrap_or_default())
        })
    }

    /// As `timer_in_group`, for the expression of an `over_time`.
    pub(super) fn over_time_in_group(&self, expression: &Term) -> (OverTime, GroupKey) {
        let grouped = self.in_group(|current| {
            let of = current.partition.grouping.over_time(expression);
            let key = current.key_of_selection(of.by.as_ref()?.1)?;
            Some((of, key))
        });
        let expression = expression.clone();
        grouped.unwrap_or_else(|| {
            (
                OverTime {
                    expression,
                    by: None,
                },
                GroupKey::new(),
            )
        })
    }

    /// The conditions that narrow a metric to the current group.
    pub(super) fn matchers_of_group(&self, metric: &Metric) -> Vec<Matcher> {
        let matchers = self.in_group(|Current { partition, key }| {
            let has = partition
                .metrics
                .get(&(metric.source, metric.name.clone()))?;
            let labels = partition
                .grouping
                .by
                .iter()
                .zip(key)
                .zip(has)
                .filter(|(_, has)| **has);
            labels
                .map(|((by, part), _)| Matcher::new(&by.name, MatchOp::Eq, &text_of(part)).ok())
                .collect()
        });
        matchers.unwrap_or_default()
    }

    /// The one among a query's series that belongs to the current group.
    pub(super) fn series_in_group<'a, T>(&self, series: &'a [(Labels, T)]) -> Option<&'a T> {
        let found = self.in_group(|current| {
            let by = &current.partition.grouping.by;
            let key = current.key_within(&partition::labels_had(series, by));
            Some(
                series
                    .iter()
                    .find(|(labels, _)| key_of_series(labels, by) == key),
            )
        });
        found.unwrap_or(series.first()).map(|series| &series.1)
    }
}
