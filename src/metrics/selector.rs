//! Choosing series by name and labels, as PromQL does.

use std::collections::BTreeSet;
use std::fmt;

use regex::Regex;

use super::scrape::Labels;

/// A metric's name, and conditions on its labels.
#[derive(Clone, Debug)]
pub struct Selector {
    pub name: String,
    pub matchers: Vec<Matcher>,
}

/// `=`, `!=`, `=~` or `!~`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MatchOp {
    Eq,
    Ne,
    Re,
    NotRe,
}

/// One condition on one label.
#[derive(Clone, Debug)]
pub struct Matcher {
    label: String,
    op: MatchOp,
    value: String,
    pattern: Option<Regex>,
}

impl Matcher {
    /// A pattern must match a label's whole value.
    pub fn new(label: &str, op: MatchOp, value: &str) -> Result<Matcher, String> {
        // Alone first, or `a)(b` would borrow the anchors' brackets.
        let compile = || Regex::new(value).and_then(|_| Regex::new(&format!("^(?s:{value})$")));
        let pattern = matches!(op, MatchOp::Re | MatchOp::NotRe)
            .then(compile)
            .transpose();
        let pattern = pattern.map_err(|error| {
            let text = error.to_string();
            let cause = text
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            format!("`{value}` is not a regular expression: {cause}")
        })?;
        Ok(Matcher {
            label: label.into(),
            op,
            value: value.into(),
            pattern,
        })
    }

    fn matches(&self, labels: &Labels) -> bool {
        let value = labels
            .iter()
            .find(|(name, _)| *name == self.label)
            .map_or("", |label| &label.1);
        let found = match &self.pattern {
            Some(pattern) => pattern.is_match(value),
            // Exporters write the same bound as `1`, `1.0` or `1e+00`.
            None if self.label == "le" && value != self.value => {
                matches!((value.parse::<f64>(), self.value.parse::<f64>()), (Ok(a), Ok(b)) if a == b)
            }
            None => value == self.value,
        };
        found == matches!(self.op, MatchOp::Eq | MatchOp::Re)
    }
}

impl Selector {
    pub(super) fn matches(&self, labels: &Labels) -> bool {
        self.matchers.iter().all(|matcher| matcher.matches(labels))
    }

    /// Refuses a label that none of the family's series has, since that is a typo more often than
    /// a true zero. Likewise a bucket that does not exist.
    pub(super) fn check_labels<'a>(
        &self,
        series: impl Iterator<Item = &'a Labels>,
    ) -> Result<(), String> {
        let series: Vec<_> = series.collect();
        if series.is_empty() {
            return Ok(());
        }
        let labels = || series.iter().copied().flatten();
        let known: BTreeSet<&str> = labels().map(|label| label.0.as_str()).collect();
        let listed = |items: BTreeSet<&str>| items.into_iter().collect::<Vec<_>>().join("`, `");
        for matcher in &self.matchers {
            let (name, label) = (&self.name, matcher.label.as_str());
            if !known.contains(label) {
                let hint = match suggestion(label, known.iter().copied()) {
                    hint if hint.is_empty() && !known.is_empty() => {
                        format!("; it has `{}`", listed(known))
                    }
                    hint => hint,
                };
                return Err(format!(
                    "no series of `{name}` has the label `{label}`{hint}"
                ));
            }
            if label == "le" && !series.iter().any(|labels| matcher.matches(labels)) {
                let bounds = labels()
                    .filter(|label| label.0 == "le")
                    .map(|label| label.1.as_str());
                return Err(format!(
                    "`{name}` has no bucket `{matcher}`; it has `{}`",
                    listed(bounds.collect())
                ));
            }
        }
        Ok(())
    }

    pub(super) fn nothing_matches(&self) -> String {
        format!("no series matches `{self}`")
    }
}

/// Says that a source lacks `name`, and what it has that is close.
pub fn missing(name: &str, known: &[String]) -> String {
    format!(
        "the source has no metric `{name}`{}",
        suggestion(name, known.iter().map(String::as_str))
    )
}

/// A near miss, or a name with a prefix or suffix that was forgotten or added.
fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let distance = |other: &'a str| {
        let distance = strsim::damerau_levenshtein(name, other);
        let extends = other.starts_with(name)
            || other.ends_with(name)
            || name.strip_suffix("_total") == Some(other);
        (extends || distance <= (name.len() / 3).clamp(1, 6)).then_some((distance, other))
    };
    let nearest = known.filter_map(distance).min();
    nearest
        .map(|(_, other)| format!("; did you mean `{other}`?"))
        .unwrap_or_default()
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let op = match self.op {
            MatchOp::Eq => "=",
            MatchOp::Ne => "!=",
            MatchOp::Re => "=~",
            MatchOp::NotRe => "!~",
        };
        write!(f, "{}{op}{:?}", self.label, self.value)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matchers: Vec<_> = self.matchers.iter().map(Matcher::to_string).collect();
        match matchers.is_empty() {
            true => write!(f, "{}", self.name),
            false => write!(f, "{}{{{}}}", self.name, matchers.join(", ")),
        }
    }
}
