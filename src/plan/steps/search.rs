//! `search`

use super::StepSite;
use crate::plan::input::fields::Fields;
use crate::plan::planner::Planner;
use crate::plan::planner::scope::Scope;
use crate::plan::{Action, Fault, Number, Rounds, Search, Tolerance, Type, Value};
use crate::syntax::yaml::Node;
use crate::syntax::{Diagnostic, Text};

const USUAL_TOLERANCE: Tolerance = Tolerance::Share(0.1);
const LEAST_SHARE: f64 = 0.001;

impl Search {
    /// A trial's value, in the unit of the bounds.
    pub fn value(&self, value: f64) -> Value {
        Value::Number(Number {
            value,
            duration: self.duration,
            above: false,
        })
    }

    /// A value that a trial may have: the lowest, then the highest, then two between them.
    pub(super) fn example(&self, number: u64) -> Option<Value> {
        let share = [0.0, 1.0, 1.0 / 3.0, 2.0 / 3.0].get(number as usize)?;
        let value = self.rounded(self.from * (self.to / self.from).powf(*share));
        let earlier = (0..number).filter_map(|earlier| self.example(earlier));
        Some(self.value(value)).filter(|value| !earlier.collect::<Vec<_>>().contains(value))
    }

    /// A value that reads well in a phase's name. Whole bounds keep it whole, so it can be a `count`.
    pub fn rounded(&self, value: f64) -> f64 {
        let mut bounds = [self.from, self.to].into_iter();
        if let Some(bound) = bounds.find(|bound| (value / bound - 1.0).abs() < 1e-9) {
            return bound;
        }
        let is_whole = self.from.fract() == 0.0 && self.to.fract() == 0.0 && !self.duration;
        let rounded = match is_whole {
            true => value.round(),
            false => format!("{value:.3e}").parse().unwrap_or(value),
        };
        rounded.clamp(self.from, self.to)
    }
}

impl Planner {
    pub(super) fn search(&mut self, site: StepSite) -> Option<Action> {
        let stand_in = || Search {
            from: 1.0,
            to: 2.0,
            duration: false,
            within: USUAL_TOLERANCE,
            save: None,
        };
        let range = self.deferrable(|planner| planner.range(site.value, site.scope), stand_in);
        let is_sound = range.is_some();
        let save = self.optional_text(site.fields.get("save"), site.scope);
        let search = Search {
            save,
            ..range.unwrap_or_else(stand_in)
        };
        let (save, ty) = (search.save.clone(), search.value(1.0).ty());
        site.fields.need("as", &mut self.problems)?;
        let spanning = |planner: &Planner| planner.phase.as_ref().map(|phase| phase.spanning_steps);
        let before = spanning(self);
        let action = self.looped(site, Rounds::Search(search));
        if spanning(self) != before {
            let message = "a trial here would also cover the trials before it";
            return self.fail(Diagnostic::at(&site.value.span, message).help(
                "`time_to`, `episodes`, metrics and `background` span a phase, so put the `search` among `phases`",
            ));
        }
        if let Some((name, node)) = save.zip(site.fields.get("save")) {
            let text = Text {
                value: name.as_str().into(),
                span: node.span.clone(),
            };
            self.make_record(&text, ty, &node.span, site.scope)?;
            let figure = (name.clone(), false);
            if let Some(phase) = &mut self.phase {
                phase.figures.insert(figure);
            } else if !self.is_dead() && !self.is_running() {
                self.note_figures(&name, &name, [figure].into());
            }
        }
        action.filter(|_| is_sound)
    }

    fn range(&mut self, node: &Node, scope: &Scope) -> Option<Search> {
        let fields = Fields::read(node, &["from", "to", "within"], &mut self.problems)?;
        let [from, to] = ["from", "to"].map(|key| {
            let node = fields.need(key, &mut self.problems)?;
            self.amount(node, scope)
        });
        let (from, to) = (from?, to?);
        let within = match fields.get("within") {
            Some(node) => self.tolerance(node, from.duration, scope)?,
            None => USUAL_TOLERANCE,
        };
        let mistake = match () {
            () if from.duration != to.duration => "`from` and `to` need the same unit",
            () if from.value >= to.value => "`from` must be below `to`",
            () => {
                let (duration, from, to) = (from.duration, from.value, to.value);
                return Some(Search {
                    from,
                    to,
                    duration,
                    within,
                    save: None,
                });
            }
        };
        self.bad_value(Diagnostic::at(&node.span, mistake))
    }

    fn amount(&mut self, node: &Node, scope: &Scope) -> Option<Number> {
        let term = self.setting(node, Type::Any, scope)?;
        self.known(&term, &node.span, |value| match value.as_number()? {
            number if number.value > 0.0 && number.value.is_finite() => Ok(number),
            _ => Err::<_, Fault>(value.is_not("a number or a duration above 0")),
        })
    }

    /// `10%`, a parameter that holds such text, or an amount in the unit of the bounds.
    fn tolerance(&mut self, node: &Node, duration: bool, scope: &Scope) -> Option<Tolerance> {
        let written = self.problems.keep(node.text())?;
        let text = match scope.find(&written.value) {
            Some(_) => self
                .compile(&written, scope)?
                .value()
                .map(Value::to_text)
                .unwrap_or_default(),
            None => self.rendered(&written, scope)?,
        };
        let Some(percent) = text.strip_suffix('%') else {
            let amount = self.amount(node, scope)?;
            if amount.duration != duration || !duration && amount.value < 1.0 {
                let error = Diagnostic::at(
                    &node.span,
                    "this must be a percentage, or 1 or more in the unit of `from`",
                );
                return self.bad_value(error.help("write a share as `10%`"));
            }
            return Some(Tolerance::Amount(amount.value));
        };
        match percent.trim().parse::<f64>().map(|percent| percent / 100.0) {
            Ok(share) if (LEAST_SHARE..=1.0).contains(&share) => Some(Tolerance::Share(share)),
            _ => self.bad_value(Diagnostic::at(
                &node.span,
                "expected a percentage from 0.1% to 100%",
            )),
        }
    }
}
