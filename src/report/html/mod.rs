//! Reports as single HTML files, with no scripts and nothing to fetch.
//!
//! The modules here work out texts and places. Only the templates write markup, and they escape
//! every value.

mod axis;
mod chart;
mod comparison;
mod latency;
mod over_time;
mod phases;
mod run;
mod runs;
mod search;
mod timeline;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, escape_formatter};
use serde_json::{Value, json};

use super::Overall;
use crate::compare::Comparison;
use crate::results::Results;
use crate::text::printable;

/// Every page holds this, which tells it from a user's own file.
pub const SIGNATURE: &str = r#"<meta name="generator" content="perfdsl">"#;

pub type Page = Result<String, minijinja::Error>;

const TEMPLATES: [(&str, &str); 8] = [
    ("page.html", include_str!("templates/page.html")),
    ("style.css", include_str!("templates/style.css")),
    ("charts.html", include_str!("templates/charts.html")),
    ("sections.html", include_str!("templates/sections.html")),
    ("compared.html", include_str!("templates/compared.html")),
    ("run.html", include_str!("templates/run.html")),
    ("runs.html", include_str!("templates/runs.html")),
    ("comparison.html", include_str!("templates/comparison.html")),
];

/// The report of one run, or of several side by side.
pub fn html(runs: &[Results], overall: &Overall) -> Page {
    match runs {
        [only] if overall.is_empty() => render("run.html", &json!({"run": run::view(only)})),
        _ => render("runs.html", &runs::view(runs, overall)),
    }
}

pub fn comparison_html(comparison: &Comparison) -> Page {
    render(
        "comparison.html",
        &json!({"comparison": comparison::view(comparison)}),
    )
}

fn render(template: &str, view: &Value) -> Page {
    let mut environment = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    environment.set_syntax(syntax.trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => escape_formatter(out, state, &printable(text).into()),
        _ => escape_formatter(out, state, value),
    });
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    environment.get_template(template)?.render(Serde(view))
}
