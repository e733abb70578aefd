//! `record`

use serde_json::Value as Json;

use crate::plan::{Fault, Term, Type, Value};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::world::SLOPE;

impl Run<'_> {
    pub async fn record(&self, records: &[(String, Term)]) -> Result<(), Stop> {
        self.refresh(records.iter().map(|(_, term)| term)).await?;
        for (name, term) in records {
            let (outcome, remarks) = self.observer.edit().figure(term);
            let recorder = self.job.recorder;
            let mut stored = match &outcome {
                Err(Fault::Invalid(why)) => return Err(Stop::broken(format!("`{name}`: {why}"))),
                Err(no_data) => {
                    recorder.warn_in_phase(format!("`{name}` has {no_data}"));
                    Json::Null
                }
                // Only a field whose absence means 0 gets this far.
                Ok(Value::Null) => 0.into(),
                Ok(Value::Quantity(number, _)) => Value::number(*number).to_stored(),
                Ok(value) => value.to_stored(),
            };
            // A histogram's bucket is saved with the window, and is no cause for a warning.
            // Nor is the slope behind a `growing`.
            for remark in remarks
                .iter()
                .filter(|remark| !remark.starts_with(SLOPE))
                .filter(|remark| !remark.starts_with("bucket") || remark.contains(';'))
            {
                recorder.warn_in_phase(format!("`{name}`: {remark}"));
            }
            self.job.plan.secrets.hide_in(&mut stored);
            let is_lower_bound = matches!(&outcome, Ok(Value::Number(number)) if number.above);
            recorder.edit(|results| {
                let series = results.series.entry(name.clone()).or_default();
                series.duration |= outcome.as_ref().map_or(term.ty, Value::ty) == Type::Duration;
                results.record(name, stored, is_lower_bound);
            });
            self.observer
                .change(|world| world.record(name, term, outcome));
        }
        Ok(())
    }
}
