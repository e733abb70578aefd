//! Putting a check of size around each expression that can build a list or a map.
//!
//! The engine charges for a list's own slots only. So a value that holds another many times over,
//! or itself, is cheap to build, and overflows the stack or never ends when it is compared, printed
//! or dropped. The engine has no hook for that, so the checks are written into the template's text.

use std::ops::Range;

use minijinja::machinery::ast::{BinOp, BinOpKind, CallArg, Expr, Macro, Set, Stmt};
use minijinja::machinery::{Span, parse};
use minijinja::syntax::SyntaxConfig;

use super::limits::{BUILT, STORED};

/// Filters whose result can hold their arguments many times over.
const MULTIPLYING: [&str; 4] = ["batch", "slice", "zip", "chain"];

/// The text to add to a template, each piece with its offset, in order.
pub struct Guards(Vec<(usize, String)>);

impl Guards {
    pub fn of(text: &str, syntax: SyntaxConfig) -> Result<Guards, minijinja::Error> {
        let tree = parse(text, "", syntax)?;
        let mut search = Search {
            text,
            statements: vec![&tree],
            expressions: Vec::new(),
            pieces: Vec::new(),
        };
        // No recursion, since a chain of operators or of `elif` is as deep as it is long.
        while let Some(statement) = search.statements.pop() {
            search.statement(statement);
        }
        while let Some((expression, place)) = search.expressions.pop() {
            search.expression(expression, place);
        }
        // Where two checks end together, the inner one, which was found later, comes first.
        search.pieces.reverse();
        search.pieces.sort_by_key(|(at, _)| *at);
        Ok(Guards(search.pieces))
    }

    pub fn insert_into(&self, text: &str) -> String {
        let (mut guarded, mut from) = (String::new(), 0);
        for (at, piece) in &self.0 {
            guarded.extend([&text[from..*at], piece]);
            from = *at;
        }
        guarded + &text[from..]
    }

    /// Where a range of the guarded text is in the template as it was written.
    pub fn as_written(&self, range: Range<usize>) -> Range<usize> {
        let locate = |offset: usize| {
            let mut added = 0;
            for (at, piece) in &self.0 {
                if offset <= at + added + piece.len() {
                    return (offset - added).min(*at);
                }
                added += piece.len();
            }
            offset - added
        };
        locate(range.start)..locate(range.end)
    }
}

/// What surrounds an expression.
#[derive(Clone, Copy, Default)]
struct Place {
    /// It is assigned to a namespace, so a loop can feed it its own result.
    is_stored: bool,
    /// The check around its parent measures it too.
    is_covered: bool,
    /// A filter after it would bind to more than it, or be followed by `.` or `[`.
    takes_no_filter: bool,
}

struct Search<'a> {
    text: &'a str,
    statements: Vec<&'a Stmt<'a>>,
    expressions: Vec<(&'a Expr<'a>, Place)>,
    pieces: Vec<(usize, String)>,
}

impl<'a> Search<'a> {
    fn statement(&mut self, statement: &'a Stmt<'a>) {
        match statement {
            Stmt::Template(s) => self.block([], &s.children),
            Stmt::Block(s) => self.block([], &s.body),
            Stmt::EmitExpr(s) => self.block([&s.expr], []),
            Stmt::ForLoop(s) => self.block(
                s.filter_expr.iter().chain([&s.iter]),
                s.body.iter().chain(&s.else_body),
            ),
            Stmt::IfCond(s) => self.block([&s.expr], s.true_body.iter().chain(&s.false_body)),
            Stmt::WithBlock(s) => self.block(s.assignments.iter().map(|(_, value)| value), &s.body),
            Stmt::Set(s) => self.assignment(s, offsets(s.span())),
            Stmt::SetBlock(s) => self.block(&s.filter, &s.body),
            Stmt::AutoEscape(s) => self.block([&s.enabled], &s.body),
            Stmt::FilterBlock(s) => self.block([&s.filter], &s.body),
            Stmt::Macro(s) => self.definition(s),
            Stmt::CallBlock(s) => {
                self.block(arguments(&s.call.args), []);
                self.definition(&s.macro_decl);
            }
            Stmt::Do(s) => self.block(arguments(&s.call.args), []),
            _ => {}
        }
    }

    fn block(
        &mut self,
        values: impl IntoIterator<Item = &'a Expr<'a>>,
        body: impl IntoIterator<Item = &'a Stmt<'a>>,
    ) {
        self.visit(values, Place::default());
        self.statements.extend(body);
    }

    fn definition(&mut self, definition: &'a Macro<'a>) {
        self.block(&definition.defaults, &definition.body);
    }

    fn assignment(&mut self, set: &'a Set<'a>, tag: Range<usize>) {
        let equals = self.text[tag.clone()].find('=').unwrap_or_default();
        let value = tag.start + equals + 1..tag.end;
        let is_stored = !matches!(set.target, Expr::Var(_));
        if is_stored {
            self.surround(value.clone(), STORED);
        }
        // Only here can a tuple lack its brackets, and then its span is not all of it.
        let is_covered = matches!(set.expr, Expr::Tuple(_));
        if is_covered {
            self.surround(value, BUILT);
        }
        self.visit(
            [&set.expr],
            Place {
                is_stored,
                is_covered,
                ..Place::default()
            },
        );
    }

    fn expression(&mut self, expression: &'a Expr<'a>, place: Place) {
        let span = offsets(expression.span());
        let inner = Place {
            is_stored: place.is_stored,
            ..Place::default()
        };
        let tight = Place {
            takes_no_filter: true,
            ..inner
        };
        match expression {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::List(e) => self.built(span, &e.items, place),
            Expr::Tuple(e) => self.built(span, &e.items, place),
            Expr::Map(e) => self.built(span, e.keys.iter().chain(&e.values), place),
            Expr::BinOp(e) if can_multiply(e) => self.built(span, [&e.left, &e.right], place),
            Expr::BinOp(e) => self.visit([&e.left, &e.right], inner),
            Expr::Call(e) => match &e.expr {
                Expr::Var(function) if ["dict", "namespace"].contains(&function.id) => {
                    self.built(
                        offsets(function.span()).start..span.end,
                        arguments(&e.args),
                        place,
                    );
                }
                function => self.visit(arguments(&e.args).chain([function]), tight),
            },
            Expr::Filter(e) => {
                let fills = e.name == "map" && e.args.len() > 1;
                if place.is_stored || fills || MULTIPLYING.contains(&e.name) {
                    self.pieces.push((span.end, format!("|{BUILT} ")));
                }
                self.visit(arguments(&e.args).chain(&e.expr), inner);
            }
            Expr::Slice(e) => {
                // A slice is a view, which keeps what it was taken of.
                if place.is_stored && !place.takes_no_filter {
                    self.pieces.push((span.end, format!("|{BUILT} ")));
                }
                self.visit(
                    [&e.start, &e.stop, &e.step]
                        .into_iter()
                        .flatten()
                        .chain([&e.expr]),
                    tight,
                );
            }
            Expr::UnaryOp(e) => self.visit([&e.expr], tight),
            Expr::Compare(e) => self.visit(e.ops.iter().map(|op| &op.expr).chain([&e.expr]), inner),
            Expr::IfExpr(e) => self.visit(
                e.false_expr.iter().chain([&e.test_expr, &e.true_expr]),
                inner,
            ),
            Expr::Test(e) => self.visit(arguments(&e.args).chain([&e.expr]), tight),
            Expr::GetAttr(e) => self.visit([&e.expr], tight),
            Expr::GetItem(e) => self.visit([&e.expr, &e.subscript_expr], tight),
        }
    }

    /// An expression whose value holds all of its `parts`.
    fn built(
        &mut self,
        span: Range<usize>,
        parts: impl IntoIterator<Item = &'a Expr<'a>>,
        place: Place,
    ) {
        if !place.is_covered {
            self.surround(span, BUILT);
        }
        self.visit(
            parts,
            Place {
                is_covered: true,
                takes_no_filter: false,
                ..place
            },
        );
    }

    fn surround(&mut self, span: Range<usize>, filter: &str) {
        self.pieces.push((span.start, "((".into()));
        self.pieces.push((span.end, format!(")|{filter})")));
    }

    fn visit(&mut self, expressions: impl IntoIterator<Item = &'a Expr<'a>>, place: Place) {
        self.expressions.extend(
            expressions
                .into_iter()
                .map(|expression| (expression, place)),
        );
    }
}

/// Adding a literal, as in `rows + [row]`, grows a list only by what has just been measured.
fn can_multiply(operation: &BinOp) -> bool {
    let is_literal = |side: &Expr| matches!(side, Expr::Const(_) | Expr::List(_) | Expr::Tuple(_));
    match operation.op {
        BinOpKind::Mul => true,
        BinOpKind::Add => !is_literal(&operation.left) && !is_literal(&operation.right),
        _ => false,
    }
}

fn arguments<'a>(arguments: &'a [CallArg<'a>]) -> impl Iterator<Item = &'a Expr<'a>> {
    arguments.iter().map(|argument| match argument {
        CallArg::Pos(value)
        | CallArg::Kwarg(_, value)
        | CallArg::PosSplat(value)
        | CallArg::KwargSplat(value) => value,
    })
}

fn offsets(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}
