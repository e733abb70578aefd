//! Expressions to a tree, by `grammar/expression.pest`.

mod build;
mod explain;
#[cfg(test)]
mod tests;
mod tree;

use pest::Parser;

use self::build::Builder;
use self::explain::explain;
use super::{Diagnostic, Text};

pub use tree::{Expr, Form, Matcher, Operator};

const MAX_LENGTH: usize = 8192;
const MAX_BRACKETS: usize = 32;
const MAX_OPERATORS: usize = 200;

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/expression.pest"]
struct Grammar;

/// Parses `text`. A hyphen is a minus, except within one of the names in `hyphenated`.
pub fn parse(text: &Text, hyphenated: &[String]) -> Result<Expr, Diagnostic> {
    let over = |limit: usize, of: &str| {
        Err(Diagnostic::over_limit(
            &text.span,
            format!("the expression is over the limit of {limit} {of}"),
        ))
    };
    if text.value.len() > MAX_LENGTH {
        return over(MAX_LENGTH, "bytes");
    }
    if bracket_depth(&text.value) > MAX_BRACKETS {
        return over(MAX_BRACKETS, "nested brackets");
    }
    let lexed = join_hyphens(&text.value, hyphenated);
    let mut pairs = Grammar::parse(Rule::whole, &lexed).map_err(|error| explain(text, &error))?;
    let operators = pairs
        .clone()
        .flatten()
        .filter(|pair| pair.as_rule() == Rule::expression);
    if operators
        .map(|pair| pair.into_inner().len() - 1)
        .sum::<usize>()
        > 2 * MAX_OPERATORS
    {
        return over(MAX_OPERATORS, "operators");
    }
    Ok(Builder(&text.value).expression(pairs.next().expect("the grammar yields an expression")))
}

/// Whether `name` can be written in an expression.
pub fn is_name(name: &str) -> bool {
    let joined = name.replace('-', "_");
    !name.starts_with('-')
        && Grammar::parse(Rule::name, &joined).is_ok_and(|found| found.as_str() == joined)
}

fn join_hyphens(text: &str, hyphenated: &[String]) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut lexed = text.to_owned();
    for name in hyphenated {
        for (at, _) in text.match_indices(name) {
            let end = at + name.len();
            if !text[..at].ends_with(is_word) && !text[end..].starts_with(is_word) {
                lexed.replace_range(at..end, &name.replace('-', "_"));
            }
        }
    }
    lexed
}

fn bracket_depth(text: &str) -> usize {
    let (mut depth, mut deepest, mut quote) = (0usize, 0, None);
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        match (quote, c) {
            (Some(_), '\\') => drop(characters.next()),
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
