//! Errors that point at their source.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;
use std::{fmt, io};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::Span;

const MAX_SHOWN: usize = 50;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub message: String,
    pub span: Option<Span>,
    pub help: Option<String>,
    /// How the place was reached: the variant, or the step that uses the file.
    pub notes: Vec<String>,
    pub is_warning: bool,
    pub cause: Cause,
}

/// The kinds of mistake that the planner treats differently.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// Planning stops, since looking further would only cost time.
    OverLimit,
    /// Broken YAML, or a filter or a test that does not exist. No other values would cure it.
    Malformed,
    /// A template read this path, such as `sizes.smal`, and found nothing. The thin pointer keeps
    /// every `Result` small.
    Undefined(Rc<String>),
    Other,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            span: None,
            help: None,
            notes: vec![],
            is_warning: false,
            cause: Cause::Other,
        }
    }

    pub fn at(span: &Span, message: impl Into<String>) -> Self {
        Self {
            span: Some(span.clone()),
            ..Self::new(message)
        }
    }

    pub fn over_limit(span: &Span, message: impl Into<String>) -> Self {
        Self::at(span, message).because(Cause::OverLimit)
    }

    pub fn malformed(span: &Span, message: impl Into<String>) -> Self {
        Self::at(span, message).because(Cause::Malformed)
    }

    /// For an error of [`File::read`](super::File::read).
    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        let cause = match error.kind() {
            io::ErrorKind::FileTooLarge => Cause::OverLimit,
            _ => Cause::Other,
        };
        Self::new(format!("cannot read `{}`: {error}", path.display())).because(cause)
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause, ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }

    pub fn warning(self) -> Self {
        Self {
            is_warning: true,
            ..self
        }
    }

    /// Suggests the nearest of `known`, or lists them if none is near and they are few.
    pub fn suggest<S: AsRef<str>>(self, typed: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<S> = known.into_iter().collect();
        match nearest(typed, &known) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None if (1..=25).contains(&known.len()) => {
                self.help(format!("expected one of {}", quoted_list(&known)))
            }
            None => self,
        }
    }

    pub fn is_over_a_limit(&self) -> bool {
        !self.is_warning && self.cause == Cause::OverLimit
    }

    /// The source line is left out if it lies under one of `secret_keys` or in a Secret's data, or
    /// has an address with a user or a query.
    pub fn render(&self, color: bool, secret_keys: &[String]) -> String {
        let level = if self.is_warning {
            Level::WARNING
        } else {
            Level::ERROR
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(span) = self
            .span
            .as_ref()
            .filter(|span| may_show_secret(span, secret_keys))
        {
            group = group.element(Origin::path(span.to_string()));
        } else if let Some(span) = &self.span {
            let end = span.start + span.source().lines().next().map_or(0, str::len);
            group = group.element(
                Snippet::source(span.file.text.as_str())
                    .path(span.file.path.display().to_string())
                    .annotation(AnnotationKind::Primary.span(span.start..end)),
            );
        }
        let group = group
            .elements(self.help.iter().map(|help| Level::HELP.message(help)))
            .elements(self.notes.iter().map(|note| Level::NOTE.message(note)));
        let renderer = if color {
            Renderer::styled()
        } else {
            Renderer::plain()
        };
        renderer.render(&[group])
    }
}

fn may_show_secret(span: &Span, secret_keys: &[String]) -> bool {
    let text = &span.file.text;
    let has_address = ["://", "url:", "http:", "path:", "prometheus:"]
        .iter()
        .any(|mark| span.line().contains(mark));
    secret_keys.iter().any(|key| span.is_under(key))
        || has_address && span.line().contains(['@', '?'])
        || text.contains("Secret") && (span.is_under("data") || span.is_under("stringData"))
        || text.contains("secret:")
            && span.line().contains("default:")
            && span.line().contains("secret:")
}

/// One line, for errors met during a run.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(span) = &self.span {
            write!(f, "{span}: ")?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

/// Every mistake found so far. Loops and variants meet the same one many times; it is kept once.
#[derive(Default)]
pub struct Diagnostics {
    all: Vec<Diagnostic>,
    seen: HashSet<String>,
    /// The names of secret parameters, whose lines are not quoted.
    pub secret_keys: Vec<String>,
}

impl Diagnostics {
    pub fn add(&mut self, diagnostic: Diagnostic) {
        let key = match &diagnostic.span {
            _ if diagnostic.is_over_a_limit() => "limit".to_owned(),
            // Each round of a loop would report the same mistake with its own numbers.
            Some(span) => format!(
                "{span:?} {}",
                diagnostic.message.replace(char::is_numeric, "")
            ),
            None => diagnostic.message.clone(),
        };
        // Counted apart, or warnings could crowd out the error that makes a plan unsound.
        let alike = self
            .all
            .iter()
            .filter(|known| known.is_warning == diagnostic.is_warning);
        if alike.count() <= MAX_SHOWN && self.seen.insert(key) {
            self.all.push(diagnostic);
        }
    }

    pub fn keep<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|diagnostic| self.add(diagnostic)).ok()
    }

    /// Takes in `other`'s, each with `note` added.
    pub fn merge(&mut self, other: Diagnostics, note: Option<String>) {
        for key in other.secret_keys {
            if !self.secret_keys.contains(&key) {
                self.secret_keys.push(key);
            }
        }
        for mut diagnostic in other.all {
            diagnostic.notes.extend(note.clone());
            self.add(diagnostic);
        }
    }

    /// Whether looking further would only cost time.
    pub fn is_past_a_limit(&self) -> bool {
        self.errors() > MAX_SHOWN || self.is_over_a_limit()
    }

    pub fn is_over_a_limit(&self) -> bool {
        self.all.iter().any(Diagnostic::is_over_a_limit)
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Says how those found since there were `count` were reached, if they lie in another file.
    pub fn reached_from(&mut self, count: usize, from: &Span) {
        for diagnostic in &mut self.all[count..] {
            if diagnostic
                .span
                .as_ref()
                .is_some_and(|span| span.file.path != from.file.path)
            {
                diagnostic.notes.push(format!("used at {from}"));
            }
        }
    }

    /// Adds a note to the errors found since there were `count`, unless they are about a limit.
    pub fn note_since(&mut self, count: usize, note: &str) {
        for diagnostic in self.all[count..]
            .iter_mut()
            .filter(|d| !d.is_over_a_limit())
        {
            diagnostic.notes.push(note.to_owned());
        }
    }

    pub fn hide(&mut self, hide: impl Fn(&str) -> String) {
        for diagnostic in &mut self.all {
            diagnostic.message = hide(&diagnostic.message);
            diagnostic.help = diagnostic.help.as_deref().map(&hide);
        }
    }

    pub fn into_first_error(self) -> Option<Diagnostic> {
        self.all
            .into_iter()
            .find(|diagnostic| !diagnostic.is_warning)
    }

    pub fn errors(&self) -> usize {
        self.all
            .iter()
            .filter(|diagnostic| !diagnostic.is_warning)
            .count()
    }

    pub fn render(&self, color: bool) -> String {
        let mut shown = Vec::from_iter(&self.all);
        if shown.len() > MAX_SHOWN {
            shown.sort_by_key(|d| d.is_warning);
            shown.truncate(MAX_SHOWN);
        }
        shown.sort_by_key(|d| d.span.as_ref().map(|span| (&span.file.path, span.start)));
        let mut text: String = shown
            .iter()
            .map(|d| d.render(color, &self.secret_keys) + "\n\n")
            .collect();
        if self.all.len() > MAX_SHOWN {
            text += &format!("only the first {MAX_SHOWN} are shown\n");
        }
        text
    }
}

/// The name in `known` that `typed` is most likely a slip for.
pub fn nearest<'a, S: AsRef<str>>(typed: &str, known: &'a [S]) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let length = typed.chars().count();
    let allowed = (length / 3).clamp(1, 3);
    known
        .iter()
        .map(|name| name.as_ref())
        .filter(|name| name.len().abs_diff(typed.len()) <= 4 * allowed)
        .map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name))
        .filter(|&(distance, name)| distance <= allowed && distance < length.max(name.len()))
        .min()
        .map(|(_, name)| name)
}

pub fn quoted_list<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let quoted: Vec<_> = names
        .into_iter()
        .map(|name| format!("`{}`", name.as_ref()))
        .collect();
    quoted.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_crowd_out_no_error() {
        let mut problems = Diagnostics::default();
        for number in 0..2 * MAX_SHOWN {
            problems.add(Diagnostic::new(format!("oddity {number}")).warning());
        }
        assert!(!problems.is_past_a_limit());
        problems.add(Diagnostic::new("a mistake"));
        assert_eq!(problems.errors(), 1);
        assert!(problems.render(false).contains("a mistake"));
    }
}
