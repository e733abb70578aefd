//! The values of a record that one phase took several times.

use std::slice;

use serde_json::Value;

use super::{Phase, Results};

impl Results {
    /// Each value that `phase` recorded under `name`, and whether it is only a lower bound.
    pub fn rounds<'a>(&'a self, phase: &'a Phase, name: &str) -> Vec<(&'a Value, bool)> {
        let last_is_bound = phase.lower_bounds.iter().any(|bound| bound == name);
        let all = || {
            let (series, range) = (self.series.get(name)?, phase.repeated.get(name)?);
            let is_bound = |at| {
                series.lower_bounds.binary_search(&at).is_ok()
                    || last_is_bound && at + 1 == range.end
            };
            let values = series.values.get(range.clone())?.iter();
            Some(values.zip(range.clone().map(is_bound)).collect())
        };
        let only = phase.records.get(name).map_or(&[][..], slice::from_ref);
        all().unwrap_or_else(|| only.iter().map(|value| (value, last_is_bound)).collect())
    }

    /// Adds a value to a record, in the phase that is under way.
    pub fn record(&mut self, name: &str, value: Value, is_lower_bound: bool) {
        let series = self.series.entry(name.into()).or_default();
        let at = series.values.len();
        series.values.push(value.clone());
        series.lower_bounds.extend(is_lower_bound.then_some(at));
        let Some(phase) = self.phases.last_mut() else {
            return;
        };
        if phase.records.insert(name.into(), value).is_some() {
            phase.repeated.entry(name.into()).or_insert(at - 1..at).end = at + 1;
        }
        phase.lower_bounds.retain(|known| known != name);
        phase
            .lower_bounds
            .extend(is_lower_bound.then(|| name.into()));
    }

    /// Works out `repeated` for results that were stored without it, from each phase's last value.
    pub(super) fn find_rounds(&mut self) {
        for (name, series) in &self.series {
            let values = &series.values;
            let phases = self.phases.iter_mut();
            let phases: Vec<_> = phases.filter(|of| of.records.contains_key(name)).collect();
            let count = phases.len();
            let is_known = phases.iter().any(|phase| phase.repeated.contains_key(name));
            if is_known || values.len() <= count {
                continue;
            }
            let mut start = 0;
            for (index, phase) in phases.into_iter().enumerate() {
                // Each later phase keeps at least one value. Loops mostly take equally many.
                let left = count - index;
                let latest = values.len() + 1 - left;
                let even = start + (values.len() - start) / left;
                let mut ends = [even].into_iter().chain(start + 1..=latest);
                let end = ends.find(|end| values[end - 1] == phase.records[name]);
                let end = end.unwrap_or(even);
                phase.repeated.insert(name.clone(), start..end);
                start = end;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_phase_has_its_own_rounds_also_in_results_that_do_not_say_which() {
        for taken in [
            &[&[1, 50, 1][..]][..],
            &[&[1, 50, 1], &[1, 1, 1]],
            &[&[7], &[1, 2, 3, 4], &[], &[5, 6]],
        ] {
            let mut results = Results::default();
            for values in taken {
                results.phases.push(Phase::default());
                for value in *values {
                    results.record("x", (*value).into(), *value == 50);
                }
            }
            let mut old = results.clone();
            old.phases.iter_mut().for_each(|of| of.repeated.clear());
            old.find_rounds();
            for results in [results, old] {
                for (phase, values) in results.phases.iter().zip(taken) {
                    let rounds = results.rounds(phase, "x").into_iter();
                    let rounds = rounds.map(|(value, bound)| (value.as_i64().unwrap(), bound));
                    let expected = values.iter().map(|value| (*value, *value == 50));
                    assert_eq!(Vec::from_iter(rounds), Vec::from_iter(expected));
                }
            }
        }
    }
}
