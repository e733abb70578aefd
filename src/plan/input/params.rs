//! Parameters: their declarations, and the values that arrive for them.

use std::rc::Rc;

use crate::plan::input::fields::Fields;
use crate::plan::input::merge::merge;
use crate::plan::values::secrets::HIDDEN;
use crate::plan::{Type, Value, Variant, operators};
use crate::syntax::yaml::{Content, Node};
use crate::syntax::{
    Diagnostic, Diagnostics, Span, Text, document, nearest, quoted_list, scalar, units,
};
use crate::watch::parse_quantity;

const KEYS: &[&str] = &[
    "default", "type", "env", "min", "max", "choices", "help", "secret",
];
const KINDS: [(&str, Kind); 8] = [
    ("int", Kind::Int),
    ("float", Kind::Float),
    ("bool", Kind::Bool),
    ("string", Kind::String),
    ("list", Kind::List),
    ("map", Kind::Map),
    ("duration", Kind::Duration),
    ("quantity", Kind::Quantity),
];

/// Values from the command line.
#[derive(Clone, Default)]
pub struct Inputs {
    pub set: Vec<(String, String)>,
    pub values: Vec<(Text, Node)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Any,
    Int,
    Float,
    Bool,
    String,
    List,
    Map,
    Duration,
    Quantity,
}

pub struct Param {
    pub name: Text,
    pub default: Option<Value>,
    pub secret: bool,
    kind: Kind,
    pub env: Option<Rc<str>>,
    help: Option<Text>,
    min: Option<Value>,
    max: Option<Value>,
    choices: Vec<Value>,
}

impl Param {
    pub fn declare(name: &Text, node: &Node, problems: &mut Diagnostics) -> Option<Param> {
        let is_declaration = node.entries().unwrap_or_default().iter().any(|(key, _)| {
            KEYS.contains(&&*key.value) || nearest(&key.value, &["default"]).is_some()
        });
        let fields = is_declaration
            .then(|| Fields::read(node, KEYS, problems))
            .flatten();
        let get = |key| fields.as_ref().and_then(|fields| fields.get(key));
        let default = if is_declaration {
            get("default")
        } else {
            Some(node).filter(|n| !n.span.source().is_empty())
        };
        let choices = get("choices")
            .and_then(|node| problems.keep(node.items()))
            .unwrap_or_default();
        let kind = match get("type") {
            Some(node) => problems.keep(node.text().and_then(|text| kind_named(&text)))?,
            None => default
                .or(choices.first())
                .or(get("min"))
                .or(get("max"))
                .map_or(Kind::Any, infer),
        };
        let mut param = Param {
            name: name.clone(),
            default: None,
            secret: false,
            kind,
            env: get("env")
                .and_then(|node| problems.keep(node.text()))
                .map(|text| text.value),
            help: get("help").and_then(|node| node.text().ok()),
            min: None,
            max: None,
            choices: vec![],
        };
        if let Some(node) = get("secret") {
            let flag = node
                .text()
                .ok()
                .and_then(|text| scalar::yaml_1_1_bool(&text.value));
            param.secret =
                problems.keep(flag.ok_or_else(|| node.unexpected("`true` or `false`")))?;
        }
        let mut read = |node: &Node| {
            problems.keep(
                param
                    .read(node)
                    .map_err(|why| param.rejects(&node.span, &why)),
            )
        };
        let (min, max) = (
            get("min").and_then(&mut read),
            get("max").and_then(&mut read),
        );
        let choices = choices.iter().filter_map(&mut read).collect();
        param.default = match default {
            Some(node) => Some(read(node)?),
            None => None,
        };
        (param.min, param.max, param.choices) = (min, max, choices);
        if let (Some(node), Some(max)) = (get("max"), &param.max)
            && param
                .min
                .as_ref()
                .is_some_and(|min| operators::order(min, max).is_ok_and(|order| order.is_gt()))
        {
            problems.add(param.rejects(&node.span, "`max` is below `min`"));
            return None;
        }
        if let (Some(node), Some(value)) = (default, &param.default) {
            problems.keep(
                param
                    .within_limits(value)
                    .map_err(|why| param.rejects(&node.span, &why)),
            )?;
        }
        Some(param)
    }

    pub fn ty(&self) -> Type {
        match self.kind {
            Kind::Any => Type::Any,
            Kind::Int | Kind::Float | Kind::Quantity => Type::Number,
            Kind::Bool => Type::Bool,
            Kind::String => Type::Text,
            Kind::List => Type::List,
            Kind::Map => Type::Map,
            Kind::Duration => Type::Duration,
        }
    }

    /// Its name, type, default, variable, allowed values and help, for people.
    pub fn describe(&self, variants: &[Variant]) -> [String; 6] {
        let shown = |value: &Value| match value.to_text() {
            _ if self.secret => HIDDEN.to_owned(),
            text if text.is_empty() => "\"\"".to_owned(),
            text => text,
        };
        let sets_it = |variant: &Variant| variant.values.contains_key(&*self.name.value);
        let default = match &self.default {
            _ if variants.iter().all(sets_it) => "(by variant)".to_owned(),
            Some(value) if variants.iter().any(sets_it) => shown(value) + " (or by variant)",
            Some(value) => shown(value),
            None => "(required)".to_owned(),
        };
        let bounds = [(">=", &self.min), ("<=", &self.max)].into_iter();
        let bounds =
            bounds.filter_map(|(sign, bound)| Some(format!("{sign} {}", shown(bound.as_ref()?))));
        let allowed: Vec<_> = bounds.chain(self.choices.iter().map(shown)).collect();
        let kind = KINDS.iter().find(|(_, kind)| *kind == self.kind);
        [
            self.name.value.to_string(),
            kind.map_or("any", |(name, _)| name).to_owned(),
            default,
            self.env.as_deref().unwrap_or_default().to_owned(),
            allowed.join(", "),
            self.help.as_ref().map_or("", |text| &text.value).to_owned(),
        ]
    }

    /// A value that passes, for checking a scenario whose required parameter is not given.
    pub fn stand_in(&self) -> Value {
        let allowed = self
            .choices
            .first()
            .or(self.min.as_ref())
            .or(self.max.as_ref());
        allowed.cloned().unwrap_or_else(|| self.ty().sample())
    }

    /// The strongest value given. `Ok(None)` if there is none, and `Err` if one was reported as bad.
    pub fn resolve(
        &self,
        variant: Option<&Node>,
        inputs: &Inputs,
        problems: &mut Diagnostics,
    ) -> Result<Option<Value>, ()> {
        let name = &*self.name.value;
        let mut given: Vec<(Result<Value, String>, &Span, String)> = Vec::new();
        given.extend(variant.map(|node| (self.read(node), &node.span, String::new())));
        if let Some(variable) = &self.env {
            let text = std::env::var_os(&**variable).filter(|text| !text.is_empty());
            let value = text.map(|text| self.parse(&text.to_string_lossy()));
            given.extend(
                value.map(|value| (value, &self.name.span, format!(" (from `{variable}`)"))),
            );
        }
        for (_, node) in inputs.values.iter().filter(|(key, _)| &*key.value == name) {
            given.push((self.read(node), &node.span, String::new()));
        }
        for (_, text) in inputs.set.iter().filter(|(key, _)| key == name) {
            given.push((self.parse(text), &self.name.span, " (from `--set`)".into()));
        }
        let mut value = self.default.clone();
        for (next, span, origin) in given {
            let mut ignored = Vec::new();
            let next = next.and_then(|next| self.accept(value.as_ref(), next, &mut ignored));
            for key in ignored {
                let message =
                    format!("parameter `{name}` has no key `{key}`{origin}, so it is ignored");
                problems.add(Diagnostic::at(span, message).warning());
            }
            value = Some(
                problems
                    .keep(next.map_err(|why| self.rejects(span, &(why + &origin))))
                    .ok_or(())?,
            );
        }
        Ok(value)
    }

    /// `next` in place of `current`, or merged over it if both are maps.
    pub fn accept(
        &self,
        current: Option<&Value>,
        next: Value,
        ignored: &mut Vec<String>,
    ) -> Result<Value, String> {
        let value = match (current, &self.default) {
            (Some(current), Some(shape)) if self.kind == Kind::Map => {
                merge(shape, current, next, "", ignored)?
            }
            _ => next,
        };
        self.within_limits(&value).map(|()| value)
    }

    pub fn rejects(&self, span: &Span, why: &str) -> Diagnostic {
        let name = &self.name.value;
        match self.secret {
            true => Diagnostic::at(
                span,
                format!("the value of secret parameter `{name}` is not valid"),
            ),
            false => Diagnostic::at(span, format!("parameter `{name}`: {why}")),
        }
    }

    pub fn read(&self, node: &Node) -> Result<Value, String> {
        match &node.content {
            Content::Scalar {
                value,
                plain: false,
            } if self.kind == Kind::Any => Ok(Value::text(value)),
            _ if node.is_null() && self.kind == Kind::String => Ok(Value::text(node.span.source())),
            _ if node.is_null() => self.convert(Value::Null),
            Content::Scalar { value, .. } => self.parse(value),
            _ => self.convert(Value::from_json(&document::to_json(node, scalar::as_data))),
        }
    }

    fn parse(&self, text: &str) -> Result<Value, String> {
        let trimmed = text.trim();
        let number = || trimmed.parse::<f64>().ok().filter(|n| n.is_finite());
        let value = match self.kind {
            Kind::Any => Some(Value::from_json(&scalar::as_data(text))),
            Kind::String => Some(Value::text(text)),
            Kind::Int => number()
                .filter(|n| n.fract() == 0.0 && n.abs() < 2f64.powi(53))
                .map(Value::number),
            Kind::Float => number().map(Value::number),
            Kind::Bool if matches!(trimmed, "0" | "1") => Some(Value::Bool(trimmed == "1")),
            Kind::Bool => scalar::yaml_1_1_bool(trimmed).map(Value::Bool),
            Kind::Duration => units::parse_duration(trimmed).map(Value::duration),
            Kind::Quantity => parse_quantity(trimmed).map(|n| Value::Quantity(n, trimmed.into())),
            Kind::List | Kind::Map => {
                let json = serde_json::from_str(text)
                    .map_err(|error| format!("malformed JSON: {error}"))?;
                return self.convert(Value::from_json(&json));
            }
        };
        value.ok_or_else(|| format!("expected {}, found `{text}`", self.wanted()))
    }

    /// A computed value, as this parameter's type.
    pub fn convert(&self, value: Value) -> Result<Value, String> {
        match (self.kind, &value) {
            (Kind::Any, _) | (Kind::List, Value::List(_)) | (Kind::Map, Value::Map(_)) => Ok(value),
            (Kind::List | Kind::Map, _) | (_, Value::Null | Value::List(_) | Value::Map(_)) => {
                Err(format!("expected {}, found {value}", self.wanted()))
            }
            _ => self.parse(&value.to_text()),
        }
    }

    fn wanted(&self) -> String {
        match self.kind {
            Kind::Int => "a whole number".into(),
            Kind::Duration => "a duration such as `30s` or `1m30s`".into(),
            Kind::Quantity => "a quantity such as `500m` or `2Gi`".into(),
            _ => self.ty().to_string(),
        }
    }

    fn within_limits(&self, value: &Value) -> Result<(), String> {
        let beyond =
            |limit: &Value| operators::order(value, limit).map_err(|fault| fault.to_string());
        match (&self.min, &self.max) {
            (Some(min), _) if beyond(min)?.is_lt() => {
                Err(format!("{value} is below the minimum, {min}"))
            }
            (_, Some(max)) if beyond(max)?.is_gt() => {
                Err(format!("{value} is above the maximum, {max}"))
            }
            _ if self.choices.is_empty() || self.choices.contains(value) => Ok(()),
            _ => Err(format!(
                "{value} is not one of {}",
                quoted_list(self.choices.iter().map(Value::to_text))
            )),
        }
    }
}

fn kind_named(text: &Text) -> Result<Kind, Diagnostic> {
    KINDS
        .iter()
        .find(|(name, _)| *name == &*text.value)
        .map(|(_, kind)| *kind)
        .ok_or_else(|| {
            Diagnostic::at(&text.span, format!("unknown type `{}`", text.value))
                .suggest(&text.value, KINDS.map(|(name, _)| name))
        })
}

fn infer(default: &Node) -> Kind {
    match &default.content {
        Content::List(_) => Kind::List,
        Content::Map(_) => Kind::Map,
        Content::Scalar { plain: false, .. } => Kind::String,
        Content::Scalar { value, .. } => match scalar::as_data(value) {
            serde_json::Value::Null => Kind::Any,
            serde_json::Value::Bool(_) => Kind::Bool,
            serde_json::Value::Number(n) if n.is_i64() && !value.contains('.') => Kind::Int,
            serde_json::Value::Number(_) => Kind::Float,
            _ => Kind::String,
        },
    }
}
