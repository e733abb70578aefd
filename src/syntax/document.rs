//! YAML with templates in it, rendered to JSON.

use std::convert::identity;
use std::rc::Rc;

use serde_json::Value as Json;

use super::template::{self, Context, Template, is_template};
use super::yaml::{self, Content, Node, Parsed};
use super::{Diagnostic, Text};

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
    /// The same for a file that is no template, whatever braces it holds.
    Verbatim(Text),
    /// One document without templates for each `index`, from 1.
    ByIndex(Vec<Rc<Document>>),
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
            Document::Fixed(_) | Document::Verbatim(_) | Document::ByIndex(_) => vec![],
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
            Document::File(template) => {
                let rendered = template.render(context)?;
                as_json(&yaml::parse(&rendered.text, &|range| {
                    rendered.locate(range)
                })?)
            }
            Document::ByIndex(each) => {
                let index = context.get_attr("index").ok().and_then(|n| n.as_usize());
                let document = index.and_then(|index| each.get(index.checked_sub(1)?));
                let missing = || Diagnostic::new("nothing was rendered for this `index`");
                document.ok_or_else(missing)?.render(context)?
            }
            Document::Verbatim(text) => {
                as_json(&yaml::parse(&text.value, &|range| text.span_of(range))?)
            }
        })
    }

    /// The documents of a file, read as kubectl reads them. `None` if this is not a file.
    pub fn render_manifests(&self, context: &Context) -> Result<Option<Parsed>, Diagnostic> {
        match self {
            Document::File(template) => {
                let rendered = template.render(context)?;
                yaml::parse_as_kubectl(&rendered.text, &|range| rendered.locate(range)).map(Some)
            }
            Document::Verbatim(text) => {
                yaml::parse_as_kubectl(&text.value, &|range| text.span_of(range)).map(Some)
            }
            _ => Ok(None),
        }
    }
}

fn as_json(documents: &[Node]) -> Json {
    let json = |node| to_json(node, super::scalar::as_kubectl);
    documents.iter().map(json).collect()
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
    fn the_checks_of_size_change_no_value_and_move_no_error() {
        for (template, meant) in [
            ("{{ [[n], (n, 2), {'k': [n]}][2].k[0] }}", json!(3)),
            ("{{ -n * 2 + n * (n + n) ** 2 }}", json!(102)),
            (
                "{{ [n is in [3], n if false else 0, 4 not in [n]] }}",
                json!([true, 0, true]),
            ),
            ("{{ 1 if[n]else 2 }}", json!(1)),
            (
                "{%- set a, b = n, [n] * 2 -%} {{ dict(a=a, b=b) }}",
                json!({"a": 3, "b": [3, 3]}),
            ),
            (
                "{{ [1, 2, 3] | batch(2, 0) | map('join', '') | list }}",
                json!(["12", "30"]),
            ),
            (
                "{{ {'b': 1, 'a': 2} | chain({'c': 3}) | length }}",
                json!(3),
            ),
            (
                "{% for a, b in [1] | zip([2]) if [a] %}{{ a + b }}{% endfor %}",
                json!(3),
            ),
            (
                "{% set t = namespace(l=[]) %}{% for i in range(5000) %}{% set t.l = t.l + [i] %}{% endfor %}\
              {% set t.l = t.l[1:][:2] %}{{ {'t': t} }}",
                json!({"t": {"l": [1, 2]}}),
            ),
            ("{{ [n] | tojson(indent=1) }}", json!([3])),
        ] {
            assert_eq!(render(template), Ok(json!([meant])), "{template}");
        }
        let error = render("a: {{ [n * 2] }}\nb: {{ [n] * 2 ~ gone.x }}").unwrap_err();
        assert!(error.starts_with("m.yaml:2:"), "{error}");
        let error = render("{a: {{ [n * 2] }}, a: 1}").unwrap_err();
        assert!(error.starts_with("m.yaml:1:20: key `a`"), "{error}");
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
