//! Label and field selectors, read as the API server reads them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value as Json;

/// Checks the syntax of a label selector.
pub fn check_label_selector(text: &str) -> Result<(), String> {
    label_terms(text).map(drop)
}

/// Checks the syntax of a field selector. Only the server knows which fields a kind offers.
pub fn check_field_selector(text: &str) -> Result<(), String> {
    field_terms(text).map(drop)
}

/// One requirement of a label selector.
pub struct LabelTerm<'a> {
    pub key: &'a str,
    test: Test<'a>,
}

enum Test<'a> {
    Present,
    Absent,
    In(Vec<&'a str>),
    NotIn(Vec<&'a str>),
    Above(i64),
    Below(i64),
}

impl LabelTerm<'_> {
    pub fn matches(&self, labels: &Json) -> bool {
        let value = labels[self.key].as_str();
        let number = || value?.parse::<i64>().ok();
        match &self.test {
            Test::Present => value.is_some(),
            Test::Absent => value.is_none(),
            Test::In(values) => value.is_some_and(|value| values.contains(&value)),
            Test::NotIn(values) => value.is_none_or(|value| !values.contains(&value)),
            Test::Above(limit) => number().is_some_and(|number| number > *limit),
            Test::Below(limit) => number().is_some_and(|number| number < *limit),
        }
    }
}

pub fn label_terms(text: &str) -> Result<Vec<LabelTerm<'_>>, String> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let mut in_set = false;
    let between_terms = |c| {
        in_set = c == '(' || (in_set && c != ')');
        c == ',' && !in_set
    };
    text.split(between_terms)
        .map(|term| label_term(term.trim()))
        .collect()
}

fn label_term(term: &str) -> Result<LabelTerm<'_>, String> {
    if let Some(key) = term.strip_prefix('!') {
        return Ok(LabelTerm {
            key: label_key(key.trim())?,
            test: Test::Absent,
        });
    }
    let end = term.find(|c: char| c.is_whitespace() || "=!<>(".contains(c));
    let (key, rest) = term.split_at(end.unwrap_or(term.len()));
    let unreadable = || {
        format!(
            "`{term}` is not a label requirement such as `app=web`, `tier in (a, b)` or `!canary`"
        )
    };
    let rest = rest.trim();
    let operators = ["==", "=", "!=", ">", "<", "in", "notin"];
    let operator = operators
        .into_iter()
        .find(|operator| rest.starts_with(operator));
    let operand = rest[operator.map_or(0, str::len)..].trim();
    let set = || {
        let inside = operand
            .strip_prefix('(')
            .and_then(|open| open.strip_suffix(')'));
        let values = inside.ok_or_else(unreadable)?.split(',');
        values
            .map(|value| label_value(value.trim()))
            .collect::<Result<_, _>>()
    };
    let number = || {
        label_value(operand)?
            .parse()
            .map_err(|_| format!("`{operand}` is not a whole number"))
    };
    let test = match operator {
        None if rest.is_empty() => Test::Present,
        Some("=" | "==") => Test::In(vec![label_value(operand)?]),
        Some("!=") => Test::NotIn(vec![label_value(operand)?]),
        Some("in") => Test::In(set()?),
        Some("notin") => Test::NotIn(set()?),
        Some(">") => Test::Above(number()?),
        Some("<") => Test::Below(number()?),
        _ => return Err(unreadable()),
    };
    Ok(LabelTerm {
        key: label_key(key)?,
        test,
    })
}

fn is_label_name(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || "-_.".contains(c))
}

fn label_key(key: &str) -> Result<&str, String> {
    static DOMAIN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
            .expect("the pattern is valid")
    });
    let valid = match key.split_once('/') {
        Some((domain, name)) => {
            domain.len() <= 253 && DOMAIN.is_match(domain) && is_label_name(name)
        }
        None => is_label_name(key),
    };
    match key {
        _ if valid => Ok(key),
        "" => Err("a label requirement has no key".to_owned()),
        _ => Err(format!("`{key}` is not a valid label key")),
    }
}

fn label_value(value: &str) -> Result<&str, String> {
    if value.is_empty() || is_label_name(value) {
        return Ok(value);
    }
    Err(format!("`{value}` is not a valid label value"))
}

/// One requirement of a field selector.
pub struct FieldTerm<'a> {
    path: &'a str,
    equal: bool,
    value: String,
}

impl FieldTerm<'_> {
    pub fn matches(&self, object: &Json) -> bool {
        // The few selectable fields that are not named after their place.
        let path = match self.path {
            "status.successful" => "status.succeeded",
            "source" => "source.component",
            "spec.host" if object["spec"]["host"].is_null() => "spec.nodeName",
            path => path,
        };
        let same = match path.split('.').fold(object, |value, key| &value[key]) {
            Json::Null => matches!(
                (path, self.value.as_str()),
                (_, "")
                    | ("spec.unschedulable" | "spec.hostNetwork", "false")
                    | ("status.replicas" | "status.succeeded", "0")
            ),
            Json::String(text) => *text == self.value,
            other => self
                .value
                .parse::<Json>()
                .is_ok_and(|value| value == *other),
        };
        same == self.equal
    }
}

pub fn field_terms(text: &str) -> Result<Vec<FieldTerm<'_>>, String> {
    let mut escaped = false;
    let between_terms = |c| {
        let between = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        between
    };
    text.split(between_terms)
        .filter(|term| !term.is_empty())
        .map(field_term)
        .collect()
}

fn field_term(term: &str) -> Result<FieldTerm<'_>, String> {
    let unreadable =
        || format!("`{term}` is not a field requirement such as `status.phase=Running`");
    let (left, right) = term.split_once('=').ok_or_else(unreadable)?;
    let (path, equal, operand) = match left.strip_suffix('!') {
        Some(path) => (path, false, right),
        None => (left, true, right.strip_prefix('=').unwrap_or(right)),
    };
    if path.is_empty() || path.starts_with('.') {
        return Err(unreadable());
    }
    if path.contains(char::is_whitespace) {
        return Err(format!(
            "a field selector takes no spaces around `{}`",
            path.trim()
        ));
    }
    let mut value = String::new();
    let mut chars = operand.chars();
    while let Some(c) = chars.next() {
        value.push(match c {
            '\\' => chars
                .next()
                .filter(|next| r"\,=".contains(*next))
                .ok_or_else(unreadable)?,
            '=' => return Err(unreadable()),
            _ => c,
        });
    }
    Ok(FieldTerm { path, equal, value })
}
