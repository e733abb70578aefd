//! Records that have a `by`, as tables with a row for each group.

use indexmap::{IndexMap, IndexSet};

use super::figures::{self, Figure};
use crate::results::{Group, Phase, Results};
use crate::text::clean;

/// Rows of clean cells. The first is the heading.
pub type Table = Vec<Vec<String>>;

/// The records of these phases: those without a `by`, and a table for each `by` of the others.
pub fn records(results: &Results, phases: &[&Phase]) -> (IndexMap<String, Figure>, Vec<Table>) {
    let mut figures = figures::records(results, phases);
    // For the names of each `by`, its records and its groups.
    let mut by_names =
        IndexMap::<Vec<&String>, (IndexSet<&String>, IndexMap<String, &Group>)>::new();
    for (record, values) in phases.iter().flat_map(|phase| &phase.groups) {
        for value in values {
            let (records, groups) = by_names.entry(value.group.0.keys().collect()).or_default();
            records.insert(record);
            groups.insert(value.group.to_string(), &value.group);
        }
    }
    let (mut tables, mut shown) = (Vec::new(), IndexSet::new());
    for (names, (records, groups)) in by_names {
        let heading = names.into_iter().chain(records.iter().copied());
        let mut rows = vec![Vec::from_iter(heading.map(|name| clean(name)))];
        for group in groups.into_values() {
            let mut row: Vec<_> = group.0.values().map(|text| clean(text)).collect();
            for record in &records {
                let name = clean(&group.figure(record));
                row.push(figures.get(&name).map_or("–".into(), Figure::spread));
                shown.insert(name);
            }
            rows.push(row);
        }
        tables.push(rows);
    }
    figures.retain(|name, _| !shown.contains(name));
    (figures, tables)
}
