//! Answering what terms ask about the run.

use std::collections::HashMap;

use super::store::passing;
use super::{Store, World};
use crate::metrics::{Matcher, Read, Selector, Source};
use crate::plan::eval::{At, Outcome, Probes};
use crate::plan::functions::over;
use crate::plan::{Fault, Metric, Number, Probe, Series, Set, Term, Type, Utilization, Value};
use crate::stats::{Estimate, Statistic};
use crate::watch::{Object, parse_quantity};

impl Probes for World {
    fn read(&self, term: &Term, probe: &Probe, at: At) -> Outcome {
        let no_data = |why: String| Fault::no_data(why);
        Ok(match probe {
            Probe::Count(set) => Value::number(self.count(set, at)? as f64),
            Probe::None(set) => Value::Bool(self.count(set, at)? == 0),
            Probe::All { all, matching } => {
                let total = self.count(all, at)?;
                Value::Bool(total > 0 && self.count(matching, at)? == total)
            }
            Probe::Single(set, field) => {
                let store = self.store(set.selection)?;
                let mut objects = store.candidates(set);
                let object = match (objects.next(), objects.count(), &set.only) {
                    (Some(object), 0, _) => object,
                    (Some(_), more, _) => {
                        return Err(no_data(format!("`{}` is {} objects", store.name, more + 1)));
                    }
                    // A round may delete its object, and still name it or its node.
                    (None, _, Some(member)) if !self.is_status(set.selection, field) => {
                        &member.as_found
                    }
                    (None, _, member) => {
                        let name = member.as_ref().map_or(&store.name, |member| &member.name);
                        return Err(no_data(format!("`{name}` does not exist")));
                    }
                };
                on(store, object, at).eval(field)?
            }
            Probe::Utilization(of) => self.utilization(of, at)?,
            Probe::Elapsed => {
                Value::duration(self.now.saturating_duration_since(self.start).as_secs_f64())
            }
            Probe::Now => Value::text(format!("{:.0}", k8s_openapi::jiff::Timestamp::now())),
            Probe::Milestone(name) => Value::duration(
                *self
                    .milestones
                    .get(name)
                    .ok_or_else(|| no_data(format!("`{name}` was not reached")))?,
            ),
            Probe::Episodes(condition) => {
                let followed = self
                    .conditions
                    .get(&condition.key)
                    .ok_or_else(|| no_data("no phase is under way".into()))?;
                if let Some(why) = &*followed.mistake.borrow() {
                    return Err(Fault::Invalid(why.clone()));
                }
                let count = followed.episodes.get().unwrap_or(0) as f64;
                number(self.estimate(count, followed.events_lost.get()), term.ty)
            }
            Probe::Record(name) | Probe::Statistic(Statistic::Last, Series::Record(name)) => {
                self.last_recorded(name)?
            }
            Probe::Statistic(statistic, Series::Record(name)) => {
                // A round without data could have been the slowest, so it cannot be skipped.
                over(
                    *statistic,
                    &self
                        .recorded(name)?
                        .iter()
                        .cloned()
                        .collect::<Result<Vec<_>, _>>()?,
                )?
            }
            Probe::Statistic(statistic, Series::Objects(set, each)) => {
                let values = self
                    .members(set, at)?
                    .into_iter()
                    .map(|object| on(&self.stores[set.selection], object, at).eval(each));
                over(*statistic, &values.collect::<Result<Vec<_>, _>>()?)?
            }
            Probe::Statistic(statistic, Series::Timer(timer)) => {
                number(self.timed(timer, *statistic)?, term.ty)
            }
            Probe::Statistic(statistic, Series::OverTime(expression)) => {
                self.over_time(expression, *statistic, at)?
            }
            Probe::Statistic(statistic, Series::Groups(name)) => {
                over(*statistic, &self.latest_of_groups(name)?)?
            }
            Probe::Group(position) => self.group_entry(*position)?,
            Probe::Metric(metric, read) => {
                let selector = self.selector(metric, at)?;
                let reading = match self.counted.get(&metric.source) {
                    Some(requests) => requests.read(&selector, *read),
                    None => self.source(metric.source)?.read(&selector, *read),
                };
                let reading = reading.map_err(no_data)?;
                if let Some(note) = reading.note {
                    self.remark(note, reading.is_weakened);
                }
                if *read == Read::Exists {
                    Value::Bool(reading.value.value() != 0.0)
                } else {
                    number(reading.value, term.ty)
                }
            }
            Probe::Query(query, statistic) => self.queried(query, *statistic)?,
            Probe::Trend(timeline) => self.trend(timeline, at)?,
            Probe::Growing(timeline, by) => self.growing(timeline, by, at)?,
            Probe::PeakMemory(source) => {
                let reading = self.source(*source)?.peak_memory().map_err(no_data)?;
                if let Some(note) = reading.note {
                    self.remark(note, reading.is_weakened);
                }
                number(reading.value, term.ty)
            }
            Probe::Restarts(source) => {
                Value::number(self.source(*source)?.restarts().map_err(no_data)?.into())
            }
            Probe::Given(name) => {
                return Err(Fault::Invalid(format!("`{name}` is not known here")));
            }
        })
    }
}

impl World {
    pub(super) fn store(&self, selection: usize) -> Result<&Store, Fault> {
        let store = &self.stores[selection];
        if store.synced {
            Ok(store)
        } else {
            Err(Fault::no_data(format!(
                "`{}` is not being watched",
                store.name
            )))
        }
    }

    pub(super) fn count(&self, set: &Set, at: At) -> Result<usize, Fault> {
        let store = self.store(set.selection)?;
        match self.objects_in_group(set) {
            Some(objects) => Ok(passing(objects, set, at)?.len()),
            None => store.count(set, at),
        }
    }

    pub fn members(&self, set: &Set, at: At) -> Result<Vec<&Object>, Fault> {
        let store = self.store(set.selection)?;
        match self.objects_in_group(set) {
            Some(objects) => passing(objects, set, at),
            None => store.matching(set, at),
        }
    }

    /// By namespace and name, with `web-2` before `web-10`.
    pub fn members_in_order(&self, set: &Set) -> Result<Vec<&Object>, Fault> {
        let mut members = self.members(set, self.at())?;
        members.sort_by_key(|object| (&object.namespace, object.name.len(), &object.name));
        Ok(members)
    }

    pub(super) fn source(&self, source: usize) -> Result<&Source, Fault> {
        self.sources
            .get(source)
            .and_then(Option::as_deref)
            .ok_or_else(|| Fault::no_data("the source is off"))
    }

    /// The series of a metric that its matchers choose, within the current group.
    pub(super) fn selector(&self, metric: &Metric, at: At) -> Result<Selector, Fault> {
        let matchers = metric.matchers.iter().map(|(label, op, value)| {
            Matcher::new(label, *op, &at.eval(value)?.to_text()).map_err(Fault::Invalid)
        });
        let of_group = self.matchers_of_group(metric).into_iter().map(Ok);
        Ok(Selector {
            name: metric.name.clone(),
            matchers: matchers.chain(of_group).collect::<Result<_, _>>()?,
        })
    }

    /// A figure from events is only a lower bound if some of them were lost.
    pub(super) fn estimate(&self, value: f64, events_lost: bool) -> Estimate {
        if !events_lost {
            return Estimate::Exact(value);
        }
        self.caution("a lower bound, since the watch lost events");
        Estimate::Above(value)
    }

    fn utilization(&self, of: &Utilization, at: At) -> Outcome {
        let mut requested = HashMap::<&str, f64>::new();
        for pod in self.store(of.pods)?.objects() {
            let is_over = matches!(pod.fields[of.phase].as_str(), Some("Succeeded" | "Failed"));
            if let Some(node) = pod.fields[of.node_name].as_str().filter(|_| !is_over) {
                *requested.entry(node).or_default() +=
                    pod.fields[of.requests].as_f64().unwrap_or(0.0);
            }
        }
        let share = |node: &&Object| {
            let allocatable = node.fields[of.allocatable]
                .as_str()
                .and_then(parse_quantity)
                .filter(|amount| *amount > 0.0)?;
            Some(Value::number(
                requested.get(&*node.name).unwrap_or(&0.0) / allocatable,
            ))
        };
        let shares: Vec<_> = self
            .members(&of.nodes, at)?
            .iter()
            .filter_map(share)
            .collect();
        over(Statistic::Avg, &shares)
            .map_err(|_| Fault::no_data("no node has any of that resource"))
    }
}

fn on<'a>(store: &'a Store, object: &'a Object, at: At<'a>) -> At<'a> {
    At {
        omitted_zeros: at.omitted_zeros.and(Some(&store.omitted_zeros)),
        ..at.on(object)
    }
}

fn number(estimate: Estimate, ty: Type) -> Value {
    Value::Number(Number {
        value: estimate.value(),
        duration: ty == Type::Duration,
        above: matches!(estimate, Estimate::Above(_)),
    })
}
