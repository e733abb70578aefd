//! Finding the groups of an expression, in one pass over all that it reads.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{GroupKey, MAX_GROUPS, key_of, key_of_series, text_of, too_many_groups};
use crate::metrics::{Activity, INSTANCE};
use crate::plan::{Fault, GroupBy, Grouping, Metric, Op, Probe, Series, Set, Term, TimerKey};
use crate::results::Labels;
use crate::run::world::World;
use crate::run::world::timings::Timings;
use crate::stats::Statistic;
use crate::syntax::quoted_list;

pub struct Partition {
    pub grouping: Grouping,
    pub selections: HashMap<usize, Split>,
    /// By the key of the timer without a `by`.
    pub timers: HashMap<TimerKey, IndexMap<GroupKey, Timings>>,
    /// For each metric, by source and name, which labels of the `by` it has.
    pub metrics: HashMap<(usize, String), Vec<bool>>,
}

/// The objects of one selection.
pub struct Split {
    /// For each entry of the `by`, whether some object has it, or had it in this phase.
    pub has: Vec<bool>,
    /// The places in the store of each group's objects.
    pub members: HashMap<GroupKey, Vec<usize>>,
}

/// The groups of one probe.
#[derive(Default)]
struct Found {
    /// For each entry of the `by`, whether what the probe reads has it.
    has: Vec<bool>,
    /// Each with whether it is idle. A key may come more than once.
    groups: Vec<(GroupKey, bool)>,
}

impl Partition {
    /// With the term's groups in order, and whether each is idle in all that the term reads.
    pub fn of(
        term: &Term,
        grouping: &Grouping,
        world: &World,
    ) -> Result<(Partition, Vec<(GroupKey, bool)>), Fault> {
        let mut partition = Partition {
            grouping: grouping.clone(),
            selections: HashMap::new(),
            timers: HashMap::new(),
            metrics: HashMap::new(),
        };
        for (selection, slots) in &grouping.slots {
            let mut members = HashMap::<_, Vec<_>>::new();
            for (index, object) in world.store(*selection)?.objects().enumerate() {
                members
                    .entry(key_of(object, slots))
                    .or_default()
                    .push(index);
            }
            let mut has = vec![false; slots.len()];
            members.keys().for_each(|key| note_names(&mut has, key));
            partition
                .selections
                .insert(*selection, Split { has, members });
        }
        let (mut all, mut why_none) = (Vec::new(), None);
        for probe in probes(term) {
            match partition.find(probe, world) {
                Ok(found) => all.push((selection_of(probe), found)),
                Err(fault) if fault.is_absence() => why_none = why_none.or(Some(fault)),
                Err(fault) => return Err(fault),
            }
        }
        let (mut groups, mut had) = (
            IndexMap::<GroupKey, bool>::new(),
            vec![false; grouping.by.len()],
        );
        let is_empty = all.iter().all(|(_, found)| found.groups.is_empty());
        for (selection, found) in all {
            let split = selection.and_then(|selection| partition.selections.get(&selection));
            let has = split.map_or(&found.has, |split| &split.has);
            had.iter_mut().zip(has).for_each(|(had, has)| *had |= has);
            for (key, is_idle) in found.groups.into_iter().filter(|_| !has.contains(&false)) {
                *groups.entry(key).or_insert(true) &= is_idle;
            }
        }
        if groups.len() > MAX_GROUPS {
            return Err(too_many_groups());
        }
        if groups.is_empty() {
            let lacking = grouping.by.iter().zip(had).filter(|(_, had)| !had);
            let lacking: Vec<_> = lacking.map(|(by, _)| &by.name).collect();
            return Err(
                why_none.unwrap_or_else(|| match lacking.is_empty() || is_empty {
                    true => Fault::no_data("there is no group"),
                    false => Fault::no_data(format!(
                        "there is no group, since nothing that this reads has {}",
                        quoted_list(lacking)
                    )),
                }),
            );
        }
        // `node-2` comes before `node-10`.
        groups.sort_by_cached_key(|key, _| {
            Vec::from_iter(key.iter().map(|part| natural_order(text_of(part))))
        });
        Ok((partition, groups.into_iter().collect()))
    }

    fn find(&mut self, probe: &Probe, world: &World) -> Result<Found, Fault> {
        let by = self.grouping.by.clone();
        if let Some(metric) = probe.metric() {
            let series = series_of(metric, &by, world)?;
            let has = labels_had(&series, &by);
            self.metrics
                .insert((metric.source, metric.name.clone()), has);
            return Ok(of_series(&series, &by));
        }
        if let Some(query) = probe.query() {
            let answers = world.answers(query)?.iter();
            let series = answers.map(|(labels, answer)| (labels.clone(), answer.activity()));
            return Ok(of_series(&Vec::from_iter(series), &by));
        }
        if let Some(record) = probe.record() {
            let is_latest = matches!(
                probe,
                Probe::Record(_)
                    | Probe::Statistic(Statistic::Last, _)
                    | Probe::Statistic(_, Series::Groups(_))
            );
            let keys = world.recorded_keys(record, &by, is_latest)?;
            return Ok(Found {
                has: vec![!keys.is_empty(); by.len()],
                groups: keys.into_iter().map(|key| (key, false)).collect(),
            });
        }
        let Some(selection) = selection_of(probe) else {
            return Ok(Found::default());
        };
        let not_followed = || Fault::no_data("no phase is under way");
        let groups: Vec<_> = match probe {
            Probe::Statistic(_, Series::Timer(timer)) => {
                let (timing, store) = world
                    .timing(&self.grouping.timer(timer))
                    .ok_or_else(not_followed)?;
                timing.fault.clone().map_or(Ok(()), Err)?;
                let groups = self
                    .timers
                    .entry(timer.key())
                    .or_insert_with(|| timing.timings(store));
                groups.keys().map(|key| (key.clone(), false)).collect()
            }
            Probe::Statistic(_, Series::OverTime(expression)) => {
                let tracker = world
                    .trackers
                    .get(&self.grouping.over_time(expression).key());
                let groups = tracker.ok_or_else(not_followed)?.groups()?;
                groups
                    .map(|(key, has_value)| (key.clone(), !has_value))
                    .collect()
            }
            // `all` is false of nothing, so it has only the groups of what it is asked about.
            Probe::All { all, .. } => self
                .of_set(all, world)
                .filter(|(_, is_idle)| !is_idle)
                .collect(),
            _ => probe
                .set()
                .into_iter()
                .flat_map(|set| self.of_set(set, world))
                .collect(),
        };
        if let Some(split) = self.selections.get_mut(&selection) {
            groups
                .iter()
                .for_each(|(key, _)| note_names(&mut split.has, key));
        }
        Ok(Found {
            groups,
            has: vec![],
        })
    }

    /// Every group of the set's selection, since a count of 0 is data too.
    fn of_set<'a>(
        &'a self,
        set: &'a Set,
        world: &'a World,
    ) -> impl Iterator<Item = (GroupKey, bool)> {
        let is_outside = move |index: &usize| {
            let at = world
                .at()
                .on(&world.stores[set.selection].objects[*index].object);
            set.filter
                .as_ref()
                .is_some_and(|filter| at.test(filter) == Ok(false))
        };
        let members = self.selections[&set.selection].members.iter();
        members.map(move |(key, indexes)| (key.clone(), indexes.iter().all(is_outside)))
    }
}

/// The term's probes, without those within an `over_time`, which has its own groups.
fn probes(term: &Term) -> Vec<&Probe> {
    let own = match &*term.op {
        Op::Probe(probe @ Probe::Statistic(_, Series::OverTime(_))) => return vec![probe],
        Op::Probe(probe) => Some(probe),
        _ => None,
    };
    let within = term.op.children().into_iter().flat_map(probes);
    own.into_iter().chain(within).collect()
}

fn selection_of(probe: &Probe) -> Option<usize> {
    match probe {
        Probe::Statistic(_, Series::OverTime(of)) => of.grouped_selections().first().copied(),
        _ => probe.grouped_set().map(|set| set.selection),
    }
}

fn note_names(has: &mut [bool], key: &GroupKey) {
    has.iter_mut()
        .zip(key)
        .for_each(|(has, part)| *has |= !part.is_null());
}

fn natural_order(text: String) -> (String, usize, String) {
    let stem = text.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem.to_owned(), text.len(), text)
}

fn series_of(
    metric: &Metric,
    by: &[GroupBy],
    world: &World,
) -> Result<Vec<(Labels, Activity)>, Fault> {
    let mut metric = metric.clone();
    let reads_group = |value: &Term| value.has_part(|op| matches!(op, Op::Probe(Probe::Group(_))));
    metric.matchers.retain(|(.., value)| !reads_group(value));
    if let Some(requests) = world.counted.get(&metric.source) {
        let by_code = by.iter().any(|by| by.is_label && by.name == "code");
        return Ok(requests.series(&world.selector(&metric, world.at())?, by_code));
    }
    let by_instance = by.iter().any(|by| by.is_label && by.name == INSTANCE);
    let series = world
        .source(metric.source)?
        .series(&world.selector(&metric, world.at())?, by_instance);
    series.map_err(Fault::no_data)
}

/// For each entry of the `by`, whether it is a label that one of the series has.
pub fn labels_had<T>(series: &[(Labels, T)], by: &[GroupBy]) -> Vec<bool> {
    let is_had = |by: &GroupBy| {
        series
            .iter()
            .any(|(labels, _)| labels.get(&by.name).is_some())
    };
    by.iter().map(|by| by.is_label && is_had(by)).collect()
}

fn of_series(series: &[(Labels, Activity)], by: &[GroupBy]) -> Found {
    let present = series
        .iter()
        .filter(|(_, activity)| *activity != Activity::None);
    let group = |(labels, activity): &(Labels, Activity)| {
        (key_of_series(labels, by), *activity == Activity::Idle)
    };
    Found {
        has: labels_had(series, by),
        groups: present.map(group).collect(),
    }
}
