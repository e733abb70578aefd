//! `record`

use serde_json::Value as Json;

use crate::plan::eval::Outcome;
use crate::plan::{Fault, Grouping, Record, Term, Type, Value};
use crate::results::GroupValue;
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::world::{GroupedValues, Remark};

impl Run<'_> {
    pub async fn record(&self, records: &[Record]) -> Result<(), Stop> {
        self.refresh(records.iter().map(|record| &record.term))
            .await?;
        for Record { name, term, by } in records {
            if let Some(grouping) = by {
                self.record_groups(name, term, grouping)?;
                continue;
            }
            let figure = self.observer.edit().figure(term);
            self.save_record(name, term, self.accept(name, figure)?);
        }
        Ok(())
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
        let (mut stored, mut none) = (Vec::new(), None);
        for one in groups
            .map_err(|fault| none = Some(fault))
            .unwrap_or_default()
        {
            let figure = one.group.figure(name);
            let outcome = self.accept(&figure, one.found)?;
            let (value, lower_bound) = self.store(&figure, term, &outcome);
            stored.push(GroupValue {
                group: one.group,
                value,
                lower_bound,
            });
            round.values.insert(one.key, outcome);
        }
        let whole = self.accept(name, (none.map_or_else(|| Ok(round.as_map()), Err), vec![]))?;
        if whole.is_err() {
            self.store(name, term, &whole);
        }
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

    /// Ends the run on a mistake, and warns of what weakens the figure.
    fn accept(
        &self,
        name: &str,
        (outcome, remarks): (Outcome, Vec<Remark>),
    ) -> Result<Outcome, Stop> {
        if let Err(Fault::Invalid(why) | Fault::OverLimit(why)) = &outcome {
            return Err(Stop::broken(format!("`{name}`: {why}")));
        }
        for remark in remarks.iter().filter(|remark| remark.weakens) {
            self.context
                .recorder
                .warn_in_phase(format!("`{name}`: {}", remark.text));
        }
        Ok(outcome)
    }

    pub fn save_record(&self, name: &str, term: &Term, outcome: Outcome) {
        self.store(name, term, &outcome);
        self.observer
            .change(|world| world.record(name, term, outcome));
    }

    /// Adds a figure to the results. Returns it as stored, and whether it is only a lower bound.
    fn store(&self, name: &str, term: &Term, outcome: &Outcome) -> (Json, bool) {
        let recorder = self.context.recorder;
        let mut stored = match outcome {
            Err(no_data) => {
                recorder.warn_in_phase(format!("`{name}` has {no_data}"));
                Json::Null
            }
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
        recorder.edit(|results| {
            results.series.entry(name.into()).or_default().duration |= is_duration;
            results.record(name, stored.clone(), is_lower_bound);
        });
        (stored, is_lower_bound)
    }
}
