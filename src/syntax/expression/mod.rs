//! Expressions to a tree, by `grammar/expression.pest`.

use std::ops::Range;
use std::sync::LazyLock;

use pest::Parser;
use pest::error::{ErrorVariant, InputLocation};
use pest::iterators::Pair;
use pest::pratt_parser::{Assoc, Op, PrattParser};

use super::{Diagnostic, Text, units};

#[cfg(test)]
mod tests;

const MAX_LENGTH: usize = 8192;
const MAX_BRACKETS: usize = 32;
const MAX_OPERATORS: usize = 200;

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/expression.pest"]
struct Grammar;

#[derive(Clone, Debug)]
pub struct Expr {
    pub range: Range<usize>,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub enum Form {
    Number(f64),
    Duration(f64),
    String(String),
    List(Vec<Expr>),
    Name(String),
    /// The object under test, where a path such as `.status.phase` starts.
    Subject,
    Call(String, Vec<Expr>),
    /// Both `a.b` and `a["b"]`.
    Index(Box<Expr>, Box<Expr>),
    /// `a[*]`
    Every(Box<Expr>),
    Matchers(Box<Expr>, Vec<Matcher>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Where(Box<Expr>, Box<Expr>),
}

#[derive(Clone, Debug)]
pub struct Matcher {
    pub label: String,
    pub operator: String,
    pub value: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    In,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[cfg(any(test, fuzzing))]
impl Expr {
    /// Calls `visit` on this expression and on every one within it.
    pub fn walk(&self, visit: &mut impl FnMut(&Expr)) {
        visit(self);
        let parts: Vec<&Expr> = match &self.form {
            Form::List(items) | Form::Call(_, items) => items.iter().collect(),
            Form::Every(a) | Form::Not(a) | Form::Negate(a) => vec![a],
            Form::Index(a, b) | Form::Binary(_, a, b) | Form::Where(a, b) => vec![a, b],
            Form::Matchers(a, all) => all.iter().map(|m| &m.value).chain([&**a]).collect(),
            _ => vec![],
        };
        parts.into_iter().for_each(|part| part.walk(visit));
    }
}

static PRECEDENCE: LazyLock<PrattParser<Rule>> = LazyLock::new(|| {
    use Rule::*;
    let left = |rule| Op::infix(rule, Assoc::Left);
    let order = left(less) | left(at_most) | left(greater) | left(at_least);
    PrattParser::new()
        .op(left(where_))
        .op(left(or))
        .op(left(and))
        .op(Op::prefix(not))
        .op(left(equal) | left(unequal) | left(in_) | left(not_in) | order)
        .op(left(add) | left(subtract))
        .op(left(multiply) | left(divide) | left(remainder))
        .op(Op::prefix(negate))
        .op(Op::postfix(member) | Op::postfix(every) | Op::postfix(index) | Op::postfix(matchers))
});

/// Parses `text`. A hyphen is a minus, except within one of the names in `hyphenated`.
pub fn parse(text: &Text, hyphenated: &[String]) -> Result<Expr, Diagnostic> {
    let over = |limit: usize, of: &str| {
        Err(Diagnostic::at(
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

/// Holds the text as typed; the pairs point into a copy with some hyphens replaced.
struct Builder<'a>(&'a str);

impl Builder<'_> {
    fn range(pair: &Pair<Rule>) -> Range<usize> {
        pair.as_span().start()..pair.as_span().end()
    }

    fn text(&self, pair: &Pair<Rule>) -> String {
        let typed = &self.0[Self::range(pair)];
        if pair.as_rule() == Rule::string {
            unescape(&typed[1..typed.len() - 1])
        } else {
            typed.into()
        }
    }

    fn expression(&self, pair: Pair<Rule>) -> Expr {
        PRECEDENCE
            .map_primary(|pair| self.primary(pair))
            .map_prefix(|operator, operand| {
                let range = operator.as_span().start()..operand.range.end;
                let form = if operator.as_rule() == Rule::not {
                    Form::Not
                } else {
                    Form::Negate
                };
                Expr {
                    range,
                    form: form(operand.into()),
                }
            })
            .map_postfix(|operand, operator| self.postfix(operand, operator))
            .map_infix(infix)
            .parse(pair.into_inner())
    }

    fn primary(&self, pair: Pair<Rule>) -> Expr {
        let (range, text) = (Self::range(&pair), self.text(&pair));
        let form = match pair.as_rule() {
            Rule::duration => Form::Duration(units::parse_duration(&text).unwrap_or(f64::INFINITY)),
            Rule::number => Form::Number(number(&text)),
            Rule::string => Form::String(text),
            Rule::name => Form::Name(text),
            Rule::list => Form::List(
                pair.into_inner()
                    .map(|item| self.expression(item))
                    .collect(),
            ),
            Rule::call => {
                let mut parts = pair.into_inner();
                let name = self.text(&parts.next().expect("a call has a name"));
                Form::Call(
                    name,
                    parts.map(|argument| self.expression(argument)).collect(),
                )
            }
            Rule::field => {
                let subject = Expr {
                    range: range.start..range.start + 1,
                    form: Form::Subject,
                };
                return self.postfix(subject, pair);
            }
            _ => {
                let open = self.0[..range.start].rfind('(').unwrap_or(range.start);
                let close = range.end + self.0[range.end..].find(')').map_or(0, |at| at + 1);
                return Expr {
                    range: open..close,
                    ..self.expression(pair)
                };
            }
        };
        Expr { range, form }
    }

    fn postfix(&self, operand: Expr, pair: Pair<Rule>) -> Expr {
        let (range, rule) = (operand.range.start..pair.as_span().end(), pair.as_rule());
        let mut parts = pair.into_inner();
        let form = match rule {
            Rule::every => Form::Every(operand.into()),
            Rule::matchers => {
                Form::Matchers(operand.into(), parts.map(|m| self.matcher(m)).collect())
            }
            _ => {
                let part = parts.next().expect("an index has a key");
                let key = match part.as_rule() {
                    Rule::key => Expr {
                        range: Self::range(&part),
                        form: Form::String(self.text(&part)),
                    },
                    _ => self.expression(part),
                };
                Form::Index(operand.into(), key.into())
            }
        };
        Expr { range, form }
    }

    fn matcher(&self, pair: Pair<Rule>) -> Matcher {
        let mut parts = pair.into_inner();
        let mut next = || parts.next().expect("a matcher has three parts");
        Matcher {
            label: self.text(&next()),
            operator: self.text(&next()),
            value: self.expression(next()),
        }
    }
}

fn infix(left: Expr, pair: Pair<Rule>, right: Expr) -> Expr {
    let range = left.range.start..right.range.end;
    let (left, right) = (left.into(), right.into());
    let operator = match pair.as_rule() {
        Rule::where_ => {
            return Expr {
                range,
                form: Form::Where(left, right),
            };
        }
        Rule::not_in => {
            let within = Expr {
                range: range.clone(),
                form: Form::Binary(Operator::In, left, right),
            };
            return Expr {
                range,
                form: Form::Not(within.into()),
            };
        }
        Rule::or => Operator::Or,
        Rule::and => Operator::And,
        Rule::in_ => Operator::In,
        Rule::equal => Operator::Equal,
        Rule::unequal => Operator::Unequal,
        Rule::less => Operator::Less,
        Rule::at_most => Operator::AtMost,
        Rule::greater => Operator::Greater,
        Rule::at_least => Operator::AtLeast,
        Rule::add => Operator::Add,
        Rule::subtract => Operator::Subtract,
        Rule::multiply => Operator::Multiply,
        Rule::divide => Operator::Divide,
        _ => Operator::Remainder,
    };
    Expr {
        range,
        form: Form::Binary(operator, left, right),
    }
}

fn number(text: &str) -> f64 {
    let sizes = ["Ki", "Mi", "Gi", "Ti"].into_iter().zip(1..);
    let sized = sizes
        .filter_map(|(unit, power)| Some((text.strip_suffix(unit)?, power)))
        .next();
    let (digits, power) = sized.unwrap_or((text, 0));
    digits
        .parse::<f64>()
        .expect("the grammar admits only numbers")
        * 1024f64.powi(power)
}

/// An unknown escape keeps its backslash, so that a regular expression such as `"\d+"` works.
fn unescape(body: &str) -> String {
    let (mut text, mut characters) = (String::new(), body.chars());
    while let Some(c) = characters.next() {
        match (c == '\\').then(|| characters.next()).flatten() {
            None => text.push(c),
            Some('n') => text.push('\n'),
            Some('t') => text.push('\t'),
            Some(quoted @ ('\\' | '"' | '\'')) => text.push(quoted),
            Some(other) => text.extend(['\\', other]),
        }
    }
    text
}

fn explain(text: &Text, error: &pest::error::Error<Rule>) -> Diagnostic {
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
