//! Flat figures as CSV, JSON Lines and Go's benchmark format.

use std::fmt::Write;

use indexmap::{IndexMap, IndexSet};
use percent_encoding::percent_encode_byte;
use serde::Serialize;
use serde_json::{Value, json};

use crate::compare::flat::{Quality, Row};
use crate::text::{Unit, clean, spreadsheet_text};

/// The keys of a [`Row`], other than its maps.
const COLUMNS: [&str; 12] = [
    "scenario", "variant", "run_id", "started", "status", "phase", "figure", "value", "unit",
    "better", "quality", "observed",
];

pub fn json_lines(rows: &[Row]) -> String {
    let line = |row| serde_json::to_string(row).expect("its keys are text") + "\n";
    rows.iter().map(line).collect()
}

/// Each label and each parameter of any run has a column.
pub fn csv(rows: &[Row]) -> String {
    let labels: IndexSet<_> = rows.iter().flat_map(|row| row.labels.keys()).collect();
    let params: IndexSet<_> = rows.iter().flat_map(|row| row.params.keys()).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |row: Vec<String>| writer.write_record(row).expect("rows are alike in length");
    let mut header = Vec::from(COLUMNS.map(str::to_owned));
    header.extend(labels.iter().map(|key| format!("label.{key}")));
    header.extend(params.iter().map(|name| format!("param.{name}")));
    write(header);
    for row in rows {
        let row = json!(row);
        let own = COLUMNS.iter().map(|column| &row[column]);
        let labels = labels.iter().map(|key| &row["labels"][key]);
        let params = params.iter().map(|name| &row["params"][name]);
        let cells = own.chain(labels).chain(params);
        write(cells.map(|cell| spreadsheet_text(&text(cell))).collect());
    }
    let bytes = writer.into_inner().expect("memory takes every write");
    String::from_utf8(bytes).expect("every cell is text")
}

fn text(value: &impl Serialize) -> String {
    match json!(value) {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// The format of `go test -bench`, in which labels are configuration lines. It cannot mark a value,
/// so one that is not exact gets a name of its own, and a figure without a number is a comment.
pub fn go_benchmarks(rows: &[Row]) -> String {
    let (mut lines, mut configured) = (String::new(), &IndexMap::<String, String>::new());
    for row in rows {
        // A key holds until it is set again, and an empty value removes it.
        let gone = configured
            .keys()
            .filter(|key| !row.labels.contains_key(*key));
        for key in gone {
            _ = writeln!(lines, "{}:", go_key(key));
        }
        for (key, value) in row.labels {
            if configured.get(key) != Some(value) {
                _ = writeln!(lines, "{}: {}", go_key(key), clean(value));
            }
        }
        configured = row.labels;
        let (name, unit) = (go_name(row), go_unit(row.unit.as_deref()));
        _ = match (row.quality, row.observed) {
            (Quality::Exact, Some(value)) => writeln!(lines, "{name} 1 {value} {unit}"),
            (quality, Some(value)) => {
                writeln!(lines, "{name}/quality={} 1 {value} {unit}", text(&quality))
            }
            (quality, None) => writeln!(lines, "# {name} {}", quality.words()),
        };
    }
    lines
}

/// Go takes a line for configuration only if its key is in lower case.
fn go_key(key: &str) -> String {
    clean(key).to_lowercase()
}

fn go_unit(unit: Option<&str>) -> &str {
    match Unit::named(unit) {
        Unit::Seconds => "sec/op",
        Unit::Bytes => "B/op",
        Unit::BytesPerSecond => "B/s",
        _ => unit.unwrap_or("value/op"),
    }
}

/// Such as `BenchmarkRollout/size=10/phase=scale-up/figure=pods+ready+p99`.
fn go_name(row: &Row) -> String {
    let mut scenario = row.scenario.chars();
    let capital = scenario.next().into_iter().flat_map(char::to_uppercase);
    let mut parts = vec![format!(
        "Benchmark{}",
        String::from_iter(capital.chain(scenario))
    )];
    let of_variant = row.variant.iter().flat_map(|name| name.split(','));
    parts.extend(of_variant.map(|part| match part.contains('=') {
        true => part.to_owned(),
        false => format!("variant={part}"),
    }));
    parts.push(format!("phase={}", row.phase));
    parts.push(format!("figure={}", row.figure));
    let mut name = Vec::from_iter(parts.iter().map(|part| go_part(part))).join("/");
    // Go would read `-8` at the end of a name as the number of threads.
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if let Some(dash) = stem.strip_suffix('-').map(str::len) {
        name.replace_range(dash..=dash, "%2D");
    }
    name
}

/// Escaped as in a URL's query, so that it holds no space or slash and no two names become one.
fn go_part(part: &str) -> String {
    let escape = |c: char| match c {
        ' ' => "+".into(),
        c if c.is_alphanumeric() || c.is_ascii_graphic() && !"/%+".contains(c) => c.to_string(),
        c => c.to_string().bytes().map(percent_encode_byte).collect(),
    };
    part.chars().map(escape).collect()
}
