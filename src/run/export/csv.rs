//! Values in the cells of a template for a spreadsheet.

use regex::{Captures, Regex};

use crate::syntax::template::fill;
use crate::text::spreadsheet_text;

/// Puts the values into a rendered template. None can leave its cell, or make that a formula.
pub fn fill_cells(rendered: &str, separators: &str) -> String {
    let cells = format!(r#""((?:[^"]|"")*)"|[^{separators}\r\n]+"#);
    let cells = Regex::new(&cells).expect("separators are plain characters");
    let filled = cells.replace_all(rendered, |cell: &Captures| {
        let quoted = cell
            .get(1)
            .map(|inner| inner.as_str().replace("\"\"", "\""));
        let written = quoted.as_deref().unwrap_or(&cell[0]);
        let mut text = fill(written, std::convert::identity);
        if text == written {
            return cell[0].to_owned();
        }
        // A formula that the template itself starts is its author's wish.
        if !written.trim_start().starts_with('=') {
            text = spreadsheet_text(&text);
        }
        let is_special = |c: char| separators.contains(c) || "\"\r\n".contains(c);
        match quoted.is_some() || text.contains(is_special) {
            true => format!("\"{}\"", text.replace('"', "\"\"")),
            false => text,
        }
    });
    filled.into_owned()
}
