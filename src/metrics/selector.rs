//! Choosing series by name and labels, as PromQL does.

use std::collections::BTreeSet;
use std::fmt;

use regex::Regex;

use crate::results::Labels;
use crate::syntax::quoted_list;

/// The label that tells the replicas of a source apart.
pub const INSTANCE: &str = "instance";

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

    fn matches(&self, value: &str) -> bool {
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
    /// The same without its conditions on one label.
    pub fn without(&self, label: &str) -> Selector {
        let mut others = self.clone();
        others.matchers.retain(|matcher| matcher.label != label);
        others
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        let value = |matcher: &Matcher| labels.get(&matcher.label).unwrap_or_default();
        self.matchers
            .iter()
            .all(|matcher| matcher.matches(value(matcher)))
    }

    /// Whether any series of this replica could match. `None` is a source's only replica.
    pub(super) fn covers(&self, instance: Option<&str>) -> bool {
        let mut matchers = self.matchers.iter().filter(|m| m.label == INSTANCE);
        instance.is_none_or(|instance| matchers.all(|matcher| matcher.matches(instance)))
    }

    /// Whether it asks for this replica alone, so that no other one matters.
    pub(super) fn is_only_of(&self, instance: Option<&str>) -> bool {
        let names_it = |matcher: &Matcher| {
            matcher.label == INSTANCE
                && matcher.op == MatchOp::Eq
                && Some(&*matcher.value) == instance
        };
        self.matchers.iter().any(names_it)
    }

    /// Refuses a label that none of the family's series has, since that is a typo more often than
    /// a true zero. It also refuses a bucket that does not exist.
    pub(super) fn check_labels(&self, series: impl Iterator<Item = Labels>) -> Result<(), String> {
        let mut series = series.peekable();
        if self.matchers.is_empty() || series.peek().is_none() {
            return Ok(());
        }
        let (mut known, mut bounds) = (BTreeSet::<String>::new(), BTreeSet::new());
        for labels in series {
            known.extend(labels.iter().map(|(label, _)| label.into()));
            bounds.extend(labels.get("le").map(String::from));
        }
        for matcher in &self.matchers {
            let (name, label) = (&self.name, matcher.label.as_str());
            if !known.contains(label) {
                let hint = match suggestion(label, known.iter().cloned()) {
                    hint if hint.is_empty() && !known.is_empty() => {
                        format!("; it has {}", quoted_list(known))
                    }
                    hint => hint,
                };
                return Err(format!(
                    "no series of `{name}` has the label `{label}`{hint}"
                ));
            }
            if label == "le" && !bounds.iter().any(|bound| matcher.matches(bound)) {
                let bounds = quoted_list(bounds);
                return Err(format!(
                    "`{name}` has no bucket `{matcher}`; it has {bounds}"
                ));
            }
        }
        Ok(())
    }

    /// Refuses a value of `label` that is not one of the `possible`, and a pattern that fits none.
    pub(super) fn check_values(
        &self,
        label: &str,
        possible: &[impl AsRef<str>],
    ) -> Result<(), String> {
        let possible = || possible.iter().map(AsRef::as_ref);
        let is_impossible = |matcher: &&Matcher| {
            matcher.label == label
                && matches!(matcher.op, MatchOp::Eq | MatchOp::Re)
                && !possible().any(|value| matcher.matches(value))
        };
        match self.matchers.iter().find(is_impossible) {
            Some(matcher) => Err(format!(
                "`{matcher}` matches no {label}; there are {}",
                quoted_list(possible())
            )),
            None => Ok(()),
        }
    }

    pub(super) fn nothing_matches(&self) -> String {
        format!("no series matches `{self}`")
    }
}

/// The labels of a replica's series, as selectors and results see them.
pub fn of_instance(labels: &Labels, instance: Option<&str>) -> Labels {
    instance.map_or_else(|| labels.clone(), |name| labels.with(INSTANCE, name))
}

/// Says that a source lacks `name`, and what it has that is close.
pub fn missing(name: &str, known: impl Iterator<Item = String>) -> String {
    format!(
        "the source has no metric `{name}`{}",
        suggestion(name, known)
    )
}

/// A near miss, or a name with a prefix or suffix that was forgotten or added.
fn suggestion(name: &str, known: impl Iterator<Item = String>) -> String {
    /// Comparing names is slow, and a source may have a million.
    const MOST_COMPARED: usize = 20_000;
    let distance = |other: String| {
        let distance = strsim::damerau_levenshtein(name, &other);
        let extends = other.starts_with(name)
            || other.ends_with(name)
            || name.strip_suffix("_total") == Some(&other);
        (extends || distance <= (name.len() / 3).clamp(1, 6)).then_some((distance, other))
    };
    let nearest = known.take(MOST_COMPARED).filter_map(distance).min();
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
