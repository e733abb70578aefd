//! Several runs in one table.

use console::style;
use indexmap::IndexMap;

use super::figures;
use super::lines::verdict;
use crate::results::Results;
use crate::text::{clean, seconds, table, widths};

/// Past this many runs, each is a row instead of a column.
const MOST_COLUMNS: usize = 4;
const WIDTH: usize = 110;

/// Per figure, its text in each run.
type Cells = IndexMap<String, Vec<String>>;

/// Milestones, pod latencies and records of several variants or runs.
pub fn side_by_side(runs: &[Results]) -> String {
    let fold = runs.iter().any(figures::is_long);
    let overall = Cells::from([
        (
            "status".into(),
            runs.iter().map(|run| verdict(run.status)).collect(),
        ),
        (
            "time".into(),
            runs.iter().map(|run| seconds(run.seconds)).collect(),
        ),
    ]);
    let mut sections = vec![(String::new(), overall)];
    // A phase that only leaves pods pending has nothing to compare.
    let has_figure = |cells: &Cells| cells.values().flatten().any(|cell| cell != "unfinished");
    sections.extend(
        by_phase(runs, fold)
            .into_iter()
            .filter(|(_, cells)| has_figure(cells)),
    );
    let labels = labels(runs);
    let mut lines = match runs.len() {
        ..=MOST_COLUMNS => runs_as_columns(&labels, sections),
        _ => runs_as_rows(&labels, sections),
    };
    if fold || runs.iter().any(figures::has_repeats) {
        lines.push(format!("\n{}", figures::ROUNDS_NOTE));
    }
    lines.join("\n") + "\n"
}

/// Names a run after the set that it belongs to, such as a side of an A/B. Only for showing it.
pub fn qualify(run: &mut Results, set: &str) {
    run.variant = Some(match &run.variant {
        Some(variant) => format!("{set}: {variant}"),
        None => set.into(),
    });
}

/// The name that repeats of one run share.
pub fn kind(run: &Results) -> String {
    clean(run.variant.as_ref().unwrap_or(&run.scenario))
}

/// A name for each run. Repeats are numbered.
pub fn labels(runs: &[Results]) -> Vec<String> {
    let names: Vec<_> = runs.iter().map(|run| (&run.scenario, kind(run))).collect();
    let label = |(index, key @ (_, name)): (usize, &(&String, String))| {
        let count = |names: &[_]| names.iter().filter(|other| *other == key).count();
        match count(&names) {
            1 => name.clone(),
            _ => format!("{name} #{}", count(&names[..=index])),
        }
    };
    names.iter().enumerate().map(label).collect()
}

fn by_phase(runs: &[Results], fold: bool) -> IndexMap<String, Cells> {
    let mut sections = IndexMap::<String, Cells>::new();
    for (index, run) in runs.iter().enumerate() {
        for (title, phases) in figures::groups(run, fold) {
            let cells = sections.entry(title).or_default();
            for (name, figure) in figures::headline(run, &phases) {
                let row = cells
                    .entry(name)
                    .or_insert_with(|| vec!["-".into(); runs.len()]);
                row[index] = figure.typical();
            }
        }
    }
    sections
}

fn bold(text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        style(text).bold().to_string()
    }
}

fn runs_as_columns(labels: &[String], sections: Vec<(String, Cells)>) -> Vec<String> {
    let header = [""].into_iter().chain(labels.iter().map(String::as_str));
    let mut rows = vec![header.map(bold).collect()];
    for (title, cells) in sections {
        let indent = if title.is_empty() { "" } else { "  " };
        if !title.is_empty() {
            rows.push(vec![bold(&title)]);
        }
        for (name, row) in cells {
            rows.push([vec![format!("{indent}{name}")], row].concat());
        }
    }
    table(&rows, 0)
}

/// A table for each phase, continued below where it would be too wide.
fn runs_as_rows(labels: &[String], sections: Vec<(String, Cells)>) -> Vec<String> {
    let mut tables = Vec::new();
    for (title, cells) in sections {
        let first = [bold(&title)].into_iter().chain(labels.iter().cloned());
        let first: Vec<Vec<String>> = first.map(|cell| vec![cell]).collect();
        let mut rows = first.clone();
        for (name, column) in cells {
            let column = [vec![bold(&name)], column].concat();
            let needed = column
                .iter()
                .map(|cell| console::measure_text_width(cell))
                .max();
            let used: usize = widths(&rows).iter().map(|width| width + 2).sum();
            if rows[0].len() > 1 && used + needed.unwrap_or(0) > WIDTH {
                tables.push(std::mem::replace(&mut rows, first.clone()));
            }
            rows.iter_mut()
                .zip(column)
                .for_each(|(row, cell)| row.push(cell));
        }
        tables.push(rows);
    }
    for rows in &mut tables {
        rows.retain(|row| row[1..].iter().any(|cell| cell != "-"));
    }
    let tables: Vec<_> = tables.iter().map(|rows| table(rows, 0)).collect();
    tables.join(&String::new())
}
