//! Calls of `random`, `choice` and `random_text`, and the places from which their seeds derive.
//!
//! They are never folded, so a plan, and the rights that follow from it, hold for every seed.

use std::path::PathBuf;

use super::{Meaning, Place, Subject};
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::values::random::{Draw, Seed, Varies, derive};
use crate::plan::{Op, Term, Type, Value};
use crate::syntax::Span;
use crate::syntax::expression::Expr;

/// Where in a scenario a random value is drawn.
#[derive(Clone, Default)]
pub struct DrawSite {
    /// A hash of the positions of the steps that lead here, and of the numbers of their rounds.
    path: u64,
    /// The step's calls so far, by file, field and offset. A call is known by its turn among them,
    /// which comments and line ends do not change.
    calls: Vec<(PathBuf, usize, usize)>,
    /// What is being planned is computed anew for each object that the step changes.
    per_target: bool,
}

impl DrawSite {
    /// The site of a step or a round within this one.
    pub fn child(&self, position: u64) -> DrawSite {
        DrawSite {
            path: derive(self.path, position),
            ..DrawSite::default()
        }
    }
}

impl Planner {
    pub(super) fn draw(
        &mut self,
        expr: &Expr,
        name: &str,
        mut draw: Draw,
        arguments: &[Expr],
        place: Place,
    ) -> Option<Meaning> {
        self.arity(expr, name, arguments, draw.arity()..=draw.arity(), place)?;
        let terms = self.values(arguments, place)?;
        if let Draw::Between { fractions } = &mut draw {
            let is_decimal = |text: &str| text.contains('.') && text.parse::<f64>().is_ok();
            *fractions = arguments.iter().any(|end| is_decimal(place.source(end)));
        }
        let Some(ty) = result_type(draw, &terms) else {
            let types: Vec<_> = terms.iter().map(|term| term.ty.to_string()).collect();
            let message = format!("`{name}` does not take {}", types.join(" and "));
            return self.fail(place.error(expr, message));
        };
        let known: Option<Vec<_>> = terms.iter().map(|term| term.value().cloned()).collect();
        if let Some(Err(fault)) = known.map(|known| draw.call(0, &known)) {
            return self.bad_value(fault.at(&place.span(expr)));
        }
        let varies = match place.subject {
            Subject::None => self.varies(place.scope),
            Subject::Of(_) | Subject::Unknown => Varies::ByObject {
                run_id: self.run.id.as_str().into(),
                run_namespace: self.run.namespace.as_str().into(),
            },
        };
        let seed = self.seed(&place.text.span, expr.range.start, varies);
        place.value(expr, Op::Draw(draw, seed, terms), ty)
    }

    /// What the name stands for in a template that calls it, if it is one of these functions.
    pub fn template_draw(&mut self, name: &str, span: &Span, scope: &Scope) -> Option<Term> {
        let draw = Draw::named(name)?;
        let seed = self.seed(span, 0, self.varies(scope));
        Some(Term::new(Op::Draw(draw, seed, vec![]), Type::Number, name))
    }

    /// Plans a part of a step in which each changed object gets random values of its own.
    pub fn per_target<T>(&mut self, plan: impl FnOnce(&mut Self) -> T) -> T {
        self.context.draw_site.per_target = true;
        let planned = plan(self);
        self.context.draw_site.per_target = false;
        planned
    }

    fn varies(&self, scope: &Scope) -> Varies {
        match self.context.draw_site.per_target || scope.has_index() {
            true => Varies::ByIndex,
            false => Varies::Never,
        }
    }

    fn seed(&mut self, field: &Span, offset: usize, varies: Varies) -> Seed {
        self.is_random = true;
        let site = &mut self.context.draw_site;
        let call = (field.file.path.clone(), field.start, offset);
        let turn = site.calls.iter().position(|known| *known == call);
        let turn = turn.unwrap_or_else(|| {
            site.calls.push(call);
            site.calls.len() - 1
        });
        Seed {
            of_place: derive(derive(self.run.seed, site.path), turn as u64),
            varies,
        }
    }
}

/// `None` if it does not take these arguments.
fn result_type(draw: Draw, arguments: &[Term]) -> Option<Type> {
    let first = &arguments[0];
    match draw {
        Draw::Text => first.ty.fits(Type::Number).then_some(Type::Text),
        Draw::Choice => first.ty.fits(Type::List).then(|| {
            let items = first.value().and_then(|list| list.as_list().ok());
            let mut types = items.unwrap_or_default().iter().map(Value::ty);
            // Text may be a duration, which is how a parameter's list holds those.
            let shared = types.next().filter(|ty| *ty != Type::Text);
            let shared = shared.filter(|first| types.all(|ty| ty == *first));
            shared.unwrap_or(Type::Any)
        }),
        Draw::Between { .. } => match (first.ty, arguments[1].ty) {
            (Type::Bool | Type::List | Type::Map, _) | (_, Type::Bool | Type::List | Type::Map) => {
                None
            }
            (Type::Duration | Type::Text, _) | (_, Type::Duration | Type::Text) => {
                Some(Type::Duration)
            }
            (Type::Number, Type::Number) => Some(Type::Number),
            _ => Some(Type::Any),
        },
    }
}
