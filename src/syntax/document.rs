//! YAML with templates in it, rendered to JSON.

use std::convert::identity;

use serde_json::Value as Json;

use super::template::{self, Context, Template, is_template};
use super::yaml::{self, Content, Node};
use super::{Diagnostic, Span, Text};

/// What an unquoted scalar means: one of the readings in [`super::scalar`].
pub type Reading = fn(&str) -> Json;

#[derive(Debug)]
pub enum Document {
    Fixed(Json),
    /// One value. It keeps its type if it is a single `{{ }}`.
    Scalar(Template),
    List(Vec<Document>),
    Map(Vec<(Document, Document)>),
    /// A whole file, which is YAML only once it is rendered. It yields a list of its documents.
    File(Template),
}

impl Document {
    /// A part of a scenario, which was valid YAML before rendering.
    pub fn inline(node: &Node, reading: Reading) -> Result<Document, Diagnostic> {
        Ok(match &node.content {
            Content::Scalar { value, plain: true } if !is_template(value) => {
                Document::Fixed(reading(value))
            }
            Content::Scalar { value, .. } => Document::text(&Text {
                value: value.clone(),
                span: node.span.clone(),
            })?,
            Content::List(items) => Document::List(
                items
                    .iter()
                    .map(|item| Document::inline(item, reading))
                    .collect::<Result<_, _>>()?,
            ),
            Content::Map(entries) => Document::Map(
                entries
                    .iter()
                    .map(|(key, value)| {
                        Ok((Document::text(key)?, Document::inline(value, reading)?))
                    })
                    .collect::<Result<_, _>>()?,
            ),
        })
    }

    pub fn text(text: &Text) -> Result<Document, Diagnostic> {
        Ok(match is_template(&text.value) {
            true => Document::Scalar(Template::parse(text)?),
            false => Document::Fixed((*text.value).into()),
        })
    }

    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Document::Fixed(_) => vec![],
            Document::Scalar(template) | Document::File(template) => vec![template],
            Document::List(items) => items.iter().flat_map(Document::templates).collect(),
            Document::Map(entries) => entries
                .iter()
                .flat_map(|(k, v)| [k, v])
                .flat_map(Document::templates)
                .collect(),
        }
    }

    pub fn render(&self, context: &Context) -> Result<Json, Diagnostic> {
        Ok(match self {
            Document::Fixed(json) => json.clone(),
            Document::Scalar(template) => {
                let text = template.render(context)?.text;
                template::whole_value(&text)
                    .unwrap_or_else(|| template::fill(&text, identity).into())
            }
            Document::List(items) => items
                .iter()
                .map(|item| item.render(context))
                .collect::<Result<_, _>>()?,
            Document::Map(entries) => Json::Object(
                entries
                    .iter()
                    .map(|(key, value)| Ok((as_text(key.render(context)?), value.render(context)?)))
                    .collect::<Result<_, _>>()?,
            ),
            Document::File(template) => render_file(template, context)?
                .into_iter()
                .map(|(_, json)| json)
                .collect(),
        })
    }
}

/// Each document of a file, with the place where it starts.
pub fn render_file(
    template: &Template,
    context: &Context,
) -> Result<Vec<(Span, Json)>, Diagnostic> {
    let rendered = template.render(context)?;
    let documents = yaml::parse(&rendered.text, &|range| rendered.locate(range))?;
    let json = |node: &Node| to_json(node, super::scalar::as_kubectl);
    Ok(documents
        .iter()
        .map(|node| (node.span.clone(), json(node)))
        .collect())
}

/// A tree as JSON, with any template tokens in it replaced.
pub fn to_json(node: &Node, reading: Reading) -> Json {
    match &node.content {
        Content::Scalar { value, plain } => {
            let filled = template::fill(value, identity);
            match template::whole_value(value) {
                Some(typed) if *plain => typed,
                _ if *plain && filled == **value => reading(value),
                _ => filled.into(),
            }
        }
        Content::List(items) => items.iter().map(|item| to_json(item, reading)).collect(),
        Content::Map(entries) => Json::Object(
            entries
                .iter()
                .map(|(key, value)| {
                    (
                        template::fill(&key.value, identity),
                        to_json(value, reading),
                    )
                })
                .collect(),
        ),
    }
}

pub fn as_text(json: Json) -> String {
    match json {
        Json::String(text) => text,
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use minijinja::context;
    use serde_json::json;

    use super::*;
    use crate::syntax::File;

    fn render(text: &str) -> Result<Json, String> {
        let context = context! {n => 3, tricky => "a: b\nc: [d", word => "no"};
        Template::parse(&File::new("m.yaml", text).whole())
            .and_then(|template| Document::File(template).render(&context))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn inserted_values_are_data() {
        let text =
            "a: {{ n }}\nb: '{{ n }}'\nc: x{{ n }}\nd: {{ tricky }}\ne: {{ word }}\n{{ word }}: 1";
        let meant = json!([{"a": 3, "b": "3", "c": "x3", "d": "a: b\nc: [d", "e": "no", "no": 1}]);
        assert_eq!(render(text), Ok(meant));
    }

    #[test]
    fn macros_and_loops_make_structure() {
        let text = "{% macro pair(v) %}{k: {{ v }}}{% endmacro %}\n{% for i in range(2) %}\n\
                    - {{ pair(tricky) }}\n{% endfor %}\n- ${#list} {{ n / 1 }}\n---\n---\n";
        let pair = json!({"k": "a: b\nc: [d"});
        assert_eq!(render(text), Ok(json!([[pair, pair, "${#list} 3"]])));
    }

    #[test]
    fn errors_point_into_the_template_not_its_output() {
        let text = "{% for i in range(9) %}\nk{{ i }}: 1\n{% endfor %}\nx: 1\nx: 2";
        assert!(
            render(text)
                .unwrap_err()
                .starts_with("m.yaml:5:1: key `x` is repeated")
        );
    }
}
