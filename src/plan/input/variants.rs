//! The variants of a scenario, and choosing among them.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::plan::input::fields::Fields;
use crate::syntax::units::parse_duration;
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Diagnostics, Text, document, quoted_list, scalar};
use crate::text::parse_quantity;

const MAX_VARIANTS: usize = 1000;

#[derive(Clone, Default)]
pub struct Variant {
    /// `None` for a scenario without variants.
    pub name: Option<String>,
    pub values: IndexMap<String, (Text, Node)>,
}

pub struct Variants {
    pub all: Vec<Variant>,
    /// The keys of the `matrix` that have three or more sizes.
    pub sweepable: Vec<String>,
    pub variable: Option<Text>,
    /// A pattern in `variable` may also match a name with this before it.
    prefix: String,
}

impl Variants {
    pub fn read(top: &Fields, problems: &mut Diagnostics) -> Variants {
        let mut all = Vec::new();
        for (name, node) in top.entries("variants", problems) {
            let entries = problems.keep(node.entries()).unwrap_or_default();
            let values = entries
                .iter()
                .map(|entry| (entry.0.value.to_string(), entry.clone()))
                .collect();
            all.push(Variant {
                name: Some(name.value.to_string()),
                values,
            });
        }
        if all.is_empty() {
            all.push(Variant::default());
        }
        let mut sweepable = Vec::new();
        for (key, node) in top.entries("matrix", problems) {
            let Some(options) = problems.keep(node.items()) else {
                continue;
            };
            if !(1..=MAX_VARIANTS).contains(&(all.len() * options.len())) {
                problems.add(match options.len() {
                    0 => Diagnostic::at(&key.span, "this list needs at least one value"),
                    _ => Diagnostic::over_limit(
                        &key.span,
                        format!("the matrix is over the limit of {MAX_VARIANTS} variants"),
                    ),
                });
                break;
            }
            let mut names = HashSet::new();
            if let Some(again) = options
                .iter()
                .find(|option| !names.insert(Variant::default().with(key, option).name))
            {
                problems.add(Diagnostic::at(
                    &again.span,
                    "this value is in the list twice",
                ));
            }
            if options.iter().filter(|option| is_size(option)).count() >= 3 {
                sweepable.push(key.value.to_string());
            }
            all = all
                .iter()
                .flat_map(|base| options.iter().map(|option| base.with(key, option)))
                .collect();
        }
        let (mut variable, mut prefix) = (None, None);
        match top.get("variant_env") {
            Some(node) if node.is_map() => {
                if let Some(fields) = Fields::read(node, &["name", "prefix"], problems) {
                    variable = fields
                        .need("name", problems)
                        .and_then(|_| fields.text("name", problems));
                    prefix = fields.text("prefix", problems);
                }
            }
            _ => variable = top.text("variant_env", problems),
        }
        Variants {
            all,
            sweepable,
            variable,
            prefix: prefix
                .map(|text| text.value.to_string())
                .unwrap_or_default(),
        }
    }

    /// Those that `flag` matches, or else those that the scenario's variable does.
    pub fn select(&self, flag: Option<&str>) -> Result<Vec<Variant>, Diagnostic> {
        let from_variable = self.variable.as_ref().and_then(|variable| {
            let pattern = std::env::var(&*variable.value)
                .ok()
                .filter(|pattern| !pattern.is_empty());
            pattern.map(|pattern| (pattern, &*variable.value))
        });
        let Some((pattern, origin)) = flag
            .map(|flag| (flag.to_owned(), "--variant"))
            .or(from_variable)
        else {
            return Ok(self.all.clone());
        };
        let regex = regex::Regex::new(&pattern).map_err(|error| {
            Diagnostic::new(format!("`{origin}` is not a regular expression: {error}"))
        })?;
        let matches = |name: &String| {
            regex.is_match(name) || regex.is_match(&format!("{}{name}", self.prefix))
        };
        let chosen: Vec<_> = self
            .all
            .iter()
            .filter(|v| v.name.as_ref().is_some_and(matches))
            .cloned()
            .collect();
        if chosen.is_empty() {
            let names = quoted_list(self.all.iter().flat_map(|variant| &variant.name));
            let help = if names.is_empty() {
                "this scenario has none".into()
            } else {
                format!("the variants are {names}")
            };
            return Err(Diagnostic::new(format!(
                "`{pattern}` (from `{origin}`) matches no variant"
            ))
            .help(help));
        }
        Ok(chosen)
    }
}

/// Whether it is a positive number, quantity or duration.
fn is_size(node: &Node) -> bool {
    let size = |text: Text| parse_quantity(&text.value).or_else(|| parse_duration(&text.value));
    node.text()
        .ok()
        .and_then(size)
        .is_some_and(|size| size > 0.0)
}

impl Variant {
    fn with(&self, key: &Text, value: &Node) -> Variant {
        let shown = value.text().map(|text| text.value.to_string());
        let shown = shown.unwrap_or_else(|_| document::to_json(value, scalar::as_data).to_string());
        let before = self
            .name
            .as_ref()
            .map(|name| format!("{name},"))
            .unwrap_or_default();
        let mut values = self.values.clone();
        values.insert(key.value.to_string(), (key.clone(), value.clone()));
        Variant {
            name: Some(format!("{before}{}={shown}", key.value)),
            values,
        }
    }
}
