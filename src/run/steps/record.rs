//! `record`

use serde_json::Value as Json;

use crate::plan::eval::Outcome;
use crate::plan::{Fault, Term, Type, Value};
use crate::run::Stop;
use crate::run::interpreter::Run;

impl Run<'_> {
    pub async fn record(&self, records: &[(String, Term)]) -> Result<(), Stop> {
        self.refresh(records.iter().map(|(_, term)| term)).await?;
        for (name, term) in records {
            let (outcome, remarks) = self.observer.edit().figure(term);
            if let Err(Fault::Invalid(why) | Fault::OverLimit(why)) = &outcome {
                return Err(Stop::broken(format!("`{name}`: {why}")));
            }
            for remark in remarks.iter().filter(|remark| remark.weakens) {
                self.context
                    .recorder
                    .warn_in_phase(format!("`{name}`: {}", remark.text));
            }
            self.save_record(name, term, outcome);
        }
        Ok(())
    }

    pub fn save_record(&self, name: &str, term: &Term, outcome: Outcome) {
        let recorder = self.context.recorder;
        let mut stored = match &outcome {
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
        let is_lower_bound = matches!(&outcome, Ok(Value::Number(number)) if number.above);
        let is_duration = outcome.as_ref().map_or(term.ty, Value::ty) == Type::Duration;
        if is_duration {
            self.note_in_trial(name, stored.as_f64().filter(|_| !is_lower_bound));
        }
        recorder.edit(|results| {
            results.series.entry(name.into()).or_default().duration |= is_duration;
            results.record(name, stored, is_lower_bound);
        });
        self.observer
            .change(|world| world.record(name, term, outcome));
    }
}
