//! An expression as it was written.

use std::ops::Range;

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

impl Expr {
    /// The expressions directly within this one.
    pub fn parts(&self) -> Vec<&Expr> {
        match &self.form {
            Form::Number(_)
            | Form::Duration(_)
            | Form::String(_)
            | Form::Name(_)
            | Form::Subject => vec![],
            Form::List(items) | Form::Call(_, items) => items.iter().collect(),
            Form::Every(a) | Form::Not(a) | Form::Negate(a) => vec![a],
            Form::Index(a, b) | Form::Binary(_, a, b) | Form::Where(a, b) => vec![a, b],
            Form::Matchers(a, all) => all.iter().map(|m| &m.value).chain([&**a]).collect(),
        }
    }

    /// Calls `visit` on this expression and on every one within it.
    #[cfg(any(test, fuzzing))]
    pub fn walk(&self, visit: &mut impl FnMut(&Expr)) {
        visit(self);
        self.parts().into_iter().for_each(|part| part.walk(visit));
    }
}
