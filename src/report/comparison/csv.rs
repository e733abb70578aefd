//! A comparison as CSV, with a row for each figure.

use serde_json::{Value, json};

use crate::compare::Comparison;
use crate::text::spreadsheet_text;

const HEADER: [&str; 21] = [
    "scenario",
    "variant_a",
    "variant_b",
    "phase",
    "figure",
    "unit",
    "better",
    "median_a",
    "low_a",
    "high_a",
    "n_a",
    "median_b",
    "low_b",
    "high_b",
    "n_b",
    "change",
    "p",
    "p_adjusted",
    "verdict",
    "outcome",
    "hidden",
];

pub fn csv(comparison: &Comparison) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |row: Vec<String>| writer.write_record(row).expect("rows are alike in length");
    write(HEADER.map(str::to_owned).into());
    for pair in &comparison.pairs {
        for figure in &pair.figures {
            let unit = &figure.unit;
            let [variant_a, variant_b] = &pair.variants;
            let mut row = vec![
                text(json!(pair.scenario)),
                text(json!(variant_a)),
                text(json!(variant_b)),
            ];
            row.extend(
                [
                    json!(figure.phase),
                    json!(figure.name),
                    json!(unit),
                    json!(figure.better),
                ]
                .map(text),
            );
            for sample in &figure.samples {
                let (low, high) = sample.interval.unzip();
                row.extend([sample.median, low, high, Some(sample.n as f64)].map(number));
            }
            row.extend([figure.change, figure.p, figure.p_adjusted].map(number));
            row.extend([json!(figure.verdict), json!(comparison.outcome)].map(text));
            row.push(number(figure.hidden));
            write(row);
        }
    }
    let bytes = writer.into_inner().expect("memory takes every write");
    String::from_utf8(bytes).expect("every cell is text")
}

fn number(value: Option<f64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn text(value: Value) -> String {
    spreadsheet_text(value.as_str().unwrap_or_default())
}
