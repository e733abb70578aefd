//! Reports as single HTML files that fetch nothing.
//!
//! The modules here work out texts and places. Only the templates write markup, and they escape
//! every value. A page is complete without its script, which adds the cursor and the zoom.

mod axis;
mod chart;
mod comparison;
mod explorer;
mod growth;
mod history;
mod latency;
pub mod links;
mod over_time;
mod phases;
mod run;
mod runs;
mod scaling;
mod search;
mod slowest;
mod timeline;

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, escape_formatter};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::Overall;
use crate::compare::Comparison;
use crate::compare::history::History;
use crate::results::Results;
use crate::text::printable;

/// Every page holds this, which tells it from a user's own file.
pub const SIGNATURE: &str = r#"<meta name="generator" content="perfdsl">"#;

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/src/report/html/templates");
const SCRIPT: &str = concat!(
    include_str!("script/values.js"),
    include_str!("script/elements.js"),
    include_str!("script/group.js"),
    include_str!("script/chart.js"),
    include_str!("script/timeline.js"),
    include_str!("script/explore.js"),
);

/// A page that is ready to be written, once it is known where.
pub struct Page {
    template: &'static str,
    view: minijinja::Value,
}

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

pub fn history_html(history: &History) -> Page {
    render("history.html", &history::view(history))
}

fn render(template: &'static str, view: &Value) -> Page {
    let view = Serde(view).into();
    Page { template, view }
}

impl Page {
    /// Its links lead from `path`.
    pub fn to_html(&self, path: &Path) -> Result<String, minijinja::Error> {
        let mut environment = Environment::new();
        let mut syntax = SyntaxConfig::builder();
        environment.set_syntax(syntax.trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_formatter(|out, state, value| match value.as_str() {
            Some(text) if !value.is_safe() => escape_formatter(out, state, &printable(text).into()),
            _ => escape_formatter(out, state, value),
        });
        let (page, safe) = (path.to_owned(), minijinja::Value::from_safe_string);
        environment.add_filter("href", move |file: &str| {
            safe(links::href(&page, file.as_ref()))
        });
        // JSON in a `script` element, which only a `<` could end.
        environment.add_filter("inert", move |json: &str| {
            safe(json.replace('<', "\\u003c"))
        });
        environment.add_global("script", safe(SCRIPT.into()));
        let hash = BASE64_STANDARD.encode(digest(&SHA256, SCRIPT.as_bytes()));
        environment.add_global("script_hash", safe(hash));
        let mut sheets = Vec::new();
        for file in TEMPLATES.files() {
            let name = file.path().to_str().unwrap_or_default();
            environment.add_template(name, file.contents_utf8().unwrap_or_default())?;
            sheets.extend(name.ends_with(".css").then_some(name));
        }
        // The other sheets build on this one.
        sheets.sort_by_key(|name| *name != "style.css");
        environment.add_global("sheets", minijinja::Value::from_iter(sheets));
        let template = environment.get_template(self.template)?;
        template.render(self.view.clone())
    }
}
