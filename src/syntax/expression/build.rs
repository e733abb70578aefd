//! The grammar's pairs to a tree.

use std::ops::Range;
use std::sync::LazyLock;

use pest::iterators::Pair;
use pest::pratt_parser::{Assoc, Op, PrattParser};

use super::{Expr, Form, Matcher, Operator, Rule};
use crate::syntax::units;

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

/// Holds the text as typed; the pairs point into a copy with some hyphens replaced.
pub(super) struct Builder<'a>(pub &'a str);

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

    pub fn expression(&self, pair: Pair<Rule>) -> Expr {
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
