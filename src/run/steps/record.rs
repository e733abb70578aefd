//! `record`

use serde_json::Value as Json;

use crate::plan::eval::Outcome;
use crate::plan::{Fault, Grouping, Op, Probe, Record, Term, Timeline, Type, Value};
use crate::results::GroupValue;
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::world::{GroupedValues, Remark, SHOWN};
use crate::text::Unit;

impl Run<'_> {
    pub async fn record(&self, records: &[Record]) -> Result<(), Stop> {
        self.refresh(records.iter().map(|record| &record.term))
            .await?;
        for Record { name, term, by } in records {
            self.note_trends(term);
            if let Some(grouping) = by {
                self.record_groups(name, term, grouping)?;
                continue;
            }
            let (outcome, remarks) = self.observer.edit().figure(term);
            self.save_record(name, term, outcome, &remarks)?;
        }
        Ok(())
    }

    /// Notes the series whose growth the term asks about, since reports draw those with their slope.
    pub(super) fn note_trends(&self, term: &Term) {
        term.walk(&mut |part| {
            let Op::Probe(Probe::Trend(timeline) | Probe::Growing(timeline, _)) = &*part.op else {
                return;
            };
            let name = match timeline {
                Timeline::Record(name) => name.clone(),
                Timeline::Sampled { metric, .. } => {
                    let source = &self.context.plan.sources[metric.source];
                    format!("{}.{}", source.name, metric.name)
                }
                Timeline::Query(_) => return,
            };
            let recorder = self.context.recorder;
            recorder.edit(|results| _ = results.trends.insert(name));
        });
    }

    /// Each group is a figure of its own in the results.
    fn record_groups(&self, name: &str, term: &Term, grouping: &Grouping) -> Result<(), Stop> {
        let groups = {
            let world = self.observer.edit();
            world.each_group(term, grouping, || world.figure(term))
        };
        let mut round = GroupedValues {
            by: grouping.by.clone(),
            values: Default::default(),
        };
        let (groups, none) =
            groups.map_or_else(|fault| (vec![], Some(fault)), |groups| (groups, None));
        let (mut stored, mut warned) = (Vec::new(), Vec::new());
        for one in groups {
            let (figure, (outcome, remarks)) = (one.group.figure(name), one.found);
            warned.extend(warnings(&figure, &outcome, &remarks)?);
            let (value, lower_bound) = self.store(&figure, term, &outcome);
            stored.push(GroupValue {
                group: one.group,
                value,
                lower_bound,
            });
            round.values.insert(one.key, outcome);
        }
        // A run keeps only so many warnings, and many groups must not crowd out the others.
        if let more @ 2.. = warned.len().saturating_sub(SHOWN) {
            warned.truncate(SHOWN);
            warned.push(format!("`{name}`: its groups have {more} more warnings"));
        }
        let whole = none.map_or_else(|| Ok(round.as_map()), Err);
        if whole.is_err() {
            warned.extend(warnings(name, &whole, &[])?);
            self.store(name, term, &whole);
        }
        self.warn_of(warned);
        let recorder = self.context.recorder;
        recorder.in_phase(|phase| _ = phase.groups.insert(name.into(), stored));
        self.observer.change(|world| {
            world
                .grouped_records
                .entry(name.into())
                .or_default()
                .push(round);
            world.record(name, term, whole);
        });
        Ok(())
    }

    fn warn_of(&self, warnings: Vec<String>) {
        for warning in warnings {
            self.context.recorder.warn_in_phase(warning);
        }
    }

    pub fn save_record(
        &self,
        name: &str,
        term: &Term,
        outcome: Outcome,
        remarks: &[Remark],
    ) -> Result<(), Stop> {
        self.warn_of(warnings(name, &outcome, remarks)?);
        self.store(name, term, &outcome);
        self.observer
            .change(|world| world.record(name, term, outcome));
        Ok(())
    }

    /// Adds a figure to the results. Returns it as stored, and whether it is only a lower bound.
    fn store(&self, name: &str, term: &Term, outcome: &Outcome) -> (Json, bool) {
        let recorder = self.context.recorder;
        let mut stored = match outcome {
            Err(_) => Json::Null,
            // Only a field whose absence means 0 gets this far.
            Ok(Value::Null) => 0.into(),
            Ok(Value::Quantity(number, _)) => Value::number(*number).to_stored(),
            Ok(value) => value.to_stored(),
        };
        self.context.plan.secrets.hide_in(&mut stored);
        let is_lower_bound = matches!(outcome, Ok(Value::Number(number)) if number.above);
        let is_duration = outcome.as_ref().map_or(term.ty, Value::ty) == Type::Duration;
        if is_duration {
            self.note_in_trial(name, stored.as_f64().filter(|_| !is_lower_bound));
        }
        let unit = match is_duration {
            true => Unit::Seconds,
            false => self.observer.world().unit(term),
        };
        recorder.edit(|results| {
            let series = results.series.entry(name.into()).or_default();
            series.duration |= is_duration;
            series.unit = unit.name().map(str::to_owned).or(series.unit.take());
            results.record(name, stored.clone(), is_lower_bound);
        });
        (stored, is_lower_bound)
    }
}

/// What weakens a figure, and why it has no data. A mistake in its expression ends the run.
fn warnings(name: &str, outcome: &Outcome, remarks: &[Remark]) -> Result<Vec<String>, Stop> {
    let no_data = match outcome {
        Err(Fault::Invalid(why) | Fault::OverLimit(why)) => {
            return Err(Stop::broken(format!("`{name}`: {why}")));
        }
        Err(no_data) => Some(format!("`{name}` has {no_data}")),
        Ok(_) => None,
    };
    let weakening = remarks.iter().filter(|remark| remark.weakens);
    let weakening = weakening.map(|remark| format!("`{name}`: {}", remark.text));
    Ok(weakening.chain(no_data).collect())
}
