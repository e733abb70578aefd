//! What to tell someone whose expression does not parse.

use pest::error::{ErrorVariant, InputLocation};

use super::Rule;
use crate::syntax::{Diagnostic, Text};

pub(super) fn explain(text: &Text, error: &pest::error::Error<Rule>) -> Diagnostic {
    let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
    if let Some(braces) = text.value.find("{{") {
        let error = Diagnostic::at(
            &text.span_of(braces..braces + 2),
            "this field takes an expression, not a template",
        );
        return error.help("drop the braces: write `peak`, not `{{ peak }}`");
    }
    let rest = &text.value[at..];
    let word = rest.split_whitespace().next().unwrap_or("");
    let token = word
        .split_once(')')
        .map(|(start, _)| start)
        .filter(|start| !start.is_empty())
        .unwrap_or(word);
    let before = text.value[..at].trim_end();
    let wants_value = matches!(&error.variant,
        ErrorVariant::ParsingError { positives, .. } if !positives.contains(&Rule::add));
    let unclosed =
        text.value.matches(['(', '[', '{']).count() > text.value.matches([')', ']', '}']).count();
    let message = match token {
        "" if wants_value => "the expression ends where a value should be".into(),
        "" => "the expression has a bracket that is not closed".into(),
        _ => format!("unexpected `{token}` in this expression"),
    };
    let help = match token.chars().next() {
        _ if before.ends_with('%') => "write a share as a fraction: `0.5`, not `50%`",
        _ if ["AND", "OR", "NOT", "IN", "WHERE"].contains(&token) => "write it in lower case",
        Some('=') if before.ends_with('=') => {
            "a label is matched with one `=`, and values are compared with two"
        }
        Some('a'..='z' | 'A'..='Z') if before.ends_with(|c: char| c.is_ascii_digit()) => {
            "a unit follows its number with no space, as in `30s`, `5m` or `2Gi`; anything else needs an operator"
        }
        Some('=') => "compare with `==`, `<=` or `>=`",
        Some('&') => "write `and`",
        Some('|') => "write `or`",
        Some('!') => "write `not`, or `!=`",
        Some('“' | '”' | '‘' | '’') => "use straight quotes",
        Some('"' | '\'') if wants_value => "close the string",
        Some('0'..='9') if wants_value => {
            "durations take `ms`, `s`, `m` or `h`, and sizes `Ki`, `Mi`, `Gi` or `Ti`"
        }
        None if unclosed && text.span.line().contains(", ") => {
            "close it; inside `{...}` or `[...]` YAML ends a value at a comma, so write the step in block style"
        }
        None if !wants_value && !text.span.line().contains(" #") => "close it",
        None if text.span.line().contains(" #") => {
            "YAML takes ` #` for the start of a comment; put the expression in single quotes"
        }
        _ if wants_value => "expected a number, a string, a name or a call",
        _ => "expected an operator such as `and`, `<` or `+`, or a closing bracket",
    };
    Diagnostic::at(&text.span_of(at..at + token.len()), message).help(help)
}
