//! Numbers, tables and other people's text, made fit for a terminal.

mod quantity;
mod unit;

use console::measure_text_width;

pub use quantity::parse_quantity;
pub use unit::Unit;

/// A duration to about three digits: `840ms`, `12.3s`, `4m05s`.
pub fn seconds(s: f64) -> String {
    if s.is_nan() {
        return "no data".into();
    }
    if s < 0.0 {
        return format!("-{}", seconds(-s));
    }
    let whole = s.round() as u64;
    match s {
        0.0 => "0s".into(),
        f64::INFINITY => "never".into(),
        ..0.000_999_5 => format!("{}µs", significant(s * 1e6, 3)),
        ..0.999_5 => format!("{}ms", significant(s * 1e3, 3)),
        ..59.95 => format!("{}s", significant(s, 3)),
        ..3599.5 => format!("{}m{:02}s", whole / 60, whole % 60),
        _ => format!("{}h{:02}m{:02}s", whole / 3600, whole / 60 % 60, whole % 60),
    }
}

/// A number with its whole part in full, and otherwise four digits.
pub fn number(value: f64) -> String {
    significant(value, 4)
}

/// A share as a percentage, rounded up so that a bound stays one.
pub fn percent(share: f64) -> String {
    format!(
        "{}%",
        number((share * 1000.0 - 1e-6).ceil().max(0.0) / 10.0)
    )
}

/// A change with its sign: `+12.5%`.
pub fn signed_percent(change: f64) -> String {
    match change {
        0.0 => "0%".into(),
        f64::INFINITY => "+∞".into(),
        f64::NEG_INFINITY => "-∞".into(),
        _ => format!("{:+.1}%", change * 100.0),
    }
}

/// `1 run`, `2 runs`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn significant(value: f64, digits: i32) -> String {
    if value == 0.0 {
        return "0".into();
    }
    if !(1e-9..1e18).contains(&value.abs()) {
        return format!("{value:.3e}");
    }
    let decimals = (digits - 1 - value.abs().log10().floor() as i32).max(0) as usize;
    let text = format!("{value:.decimals$}");
    match decimals {
        0 => text,
        _ => text.trim_end_matches('0').trim_end_matches('.').into(),
    }
}

/// As [`printable`], without the white space at its end.
pub fn clean(text: &str) -> String {
    printable(text.trim_end())
}

/// `text` on one line, with whatever could steer a terminal written as an escape.
pub fn printable(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match c {
            '\n' | '\t' => cleaned.push(' '),
            // The last two are not allowed in XML.
            _ if c.is_control() || reorders || matches!(c, '\u{fffe}' | '\u{ffff}') => {
                cleaned.extend(c.escape_default())
            }
            _ => cleaned.push(c),
        }
    }
    cleaned
}

/// `text` on one line, where Markdown shows it as it is.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in clean(text).chars() {
        if r"\`*_[]<>|~&#!$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// `text` behind an apostrophe, if a spreadsheet would run it as a formula. A number stays one.
pub fn spreadsheet_text(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    match is_formula && !text.parse().is_ok_and(f64::is_finite) {
        true => format!("'{text}"),
        false => text.to_owned(),
    }
}

/// The width of each column's widest cell.
pub fn widths(rows: &[Vec<String>]) -> Vec<usize> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let cells = |column| rows.iter().filter_map(move |row| row.get(column));
    let widest = |column| {
        cells(column)
            .map(|cell: &String| measure_text_width(cell))
            .max()
    };
    (0..columns).filter_map(widest).collect()
}

/// Rows of clean cells as lines with aligned columns.
pub fn table(rows: &[Vec<String>], indent: usize) -> Vec<String> {
    let widths = widths(rows);
    let line = |row: &Vec<String>| {
        let mut line = " ".repeat(indent);
        for (cell, width) in row.iter().zip(&widths) {
            line += cell;
            line += &" ".repeat(width + 2 - measure_text_width(cell));
        }
        line.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
