//! `repeat` and `each`, and trying a loop's rounds before the run.

use std::rc::Rc;
use std::time::Duration;

use super::pace::PACED_CONCURRENCY;
use super::{Level, StepSite, least_time};
use crate::plan::input::scenario::check_name;
use crate::plan::planner::Planner;
use crate::plan::planner::context::{Evaluation, Looping};
use crate::plan::planner::expand::varies_by_round;
use crate::plan::planner::scope::{Binding, Names};
use crate::plan::{
    Action, Body, Expansion, Fault, Item, Loop, Op, Round, Rounds, Set, Term, Type, Value,
};
use crate::syntax::Diagnostic;
use crate::syntax::template::is_template;

/// How many of the first rounds are tried, if not all can be.
pub const SAMPLED_ROUNDS: u64 = 3;

/// How long a `repeat` goes on.
pub enum Length {
    Rounds(u64),
    Time(Duration),
}

impl Length {
    pub fn of(value: &Value) -> Result<Length, Fault> {
        match value.as_count() {
            Ok(count) => Ok(Length::Rounds(count)),
            Err(_) if value.ty() == Type::Number => value.as_count().map(Length::Rounds),
            Err(_) => (value.as_duration().map(Length::Time))
                .map_err(|_| value.is_not("a number of rounds or a duration")),
        }
    }
}

impl Rounds {
    /// How many there are, if that is known before the run.
    pub fn count(&self) -> Option<u64> {
        match self {
            Rounds::Repeat(length) => length.value()?.as_count().ok(),
            Rounds::List(list) => Some(list.value()?.as_list().ok()?.len() as u64),
            Rounds::Objects(_) | Rounds::Entries(_) | Rounds::Search(_) => None,
        }
    }

    /// The item of a round, or one that it could have. `None` if only the run can tell.
    pub fn example(&self, number: u64) -> Option<Item> {
        Some(Item::Value(match self {
            Rounds::Repeat(_) => Value::number((number + 1) as f64),
            Rounds::List(list) => list.value()?.as_list().ok()?.get(number as usize)?.clone(),
            Rounds::Objects(_) | Rounds::Entries(_) => return None,
            Rounds::Search(search) => search.example(number)?,
        }))
    }

    /// What stands for the item of any round.
    pub fn stand_in(&self) -> Item {
        match self {
            Rounds::Repeat(_) => Item::Unknown(Type::Number),
            Rounds::List(_) => Item::Unknown(Type::Any),
            Rounds::Objects(_) | Rounds::Entries(_) => Item::Object(Rc::default()),
            Rounds::Search(search) => Item::Unknown(search.value(1.0).ty()),
        }
    }
}

impl Planner {
    pub(super) fn repeat(&mut self, site: StepSite) -> Option<Action> {
        let length = self.expression(site.value, Type::Any, site.scope);
        let length = length.and_then(|length| match length.ty {
            ty if ty.is_numeric()
                || length
                    .value()
                    .is_some_and(|value| Length::of(value).is_ok()) =>
            {
                self.check_value(&length, &site.value.span, Length::of)
                    .map(|()| length)
            }
            ty => self.fail(Diagnostic::at(
                &site.value.span,
                format!("expected a number or a duration, found {ty}"),
            )),
        });
        let none = || Term::constant(Value::number(0.0), "");
        self.looped(site, Rounds::Repeat(length.unwrap_or_else(none)))
    }

    pub(super) fn each(&mut self, site: StepSite) -> Option<Action> {
        let none = || Rounds::List(Term::constant(Value::List(Rc::new([])), ""));
        let rounds = self.items(site).unwrap_or_else(none);
        self.looped(site, rounds)
    }

    fn items(&mut self, site: StepSite) -> Option<Rounds> {
        let list = match site.value.text() {
            _ if site.value.is_list() => self.data(site.value, site.scope)?,
            Ok(text) if !is_template(&text.value) && self.is_selection(&text, site.scope) => {
                return self.compile_set(&text, site.scope).map(Rounds::Objects);
            }
            _ => match self.passed_selection(site.value, site.scope) {
                Some(set) => return Some(Rounds::Objects(set)),
                None => self.setting(site.value, Type::List, site.scope)?,
            },
        };
        self.check_value(&list, &site.value.span, |value| value.as_list().map(drop))?;
        Some(Rounds::List(list))
    }

    /// Checks a loop's body, and keeps it to be planned round by round.
    pub(super) fn looped(&mut self, site: StepSite, rounds: Rounds) -> Option<Action> {
        let name = site.fields.text("as", &mut self.problems);
        self.problems
            .keep(name.as_ref().map_or(Ok(()), check_name))?;
        let (own, other) = match site.level {
            Level::Phases => (Level::Phases.key(), Level::Steps.key()),
            Level::Steps => (Level::Steps.key(), Level::Phases.key()),
        };
        if let Some(node) = site.fields.get(other) {
            let message = format!("a loop among {own} holds `{own}`, not `{other}`");
            return self.fail(Diagnostic::at(&node.span, message));
        }
        site.fields.need(own, &mut self.problems)?;
        let concurrency = self.rounds_at_once(site).unwrap_or(match rounds {
            Rounds::Entries(_) => PACED_CONCURRENCY as usize,
            _ => 1,
        });
        let mut body = self.body(site.node, site.level, site.scope, site.id);
        body.context.mode.looks_ahead |= concurrency > 1;
        let has_until = site.fields.get("until").is_some();
        let (least, tried_all) = self.in_mode(
            |mode| mode.looks_ahead |= concurrency > 1,
            |planner| planner.try_rounds(&body, &rounds, name.is_some()),
        );
        let least_time = match &rounds {
            _ if has_until => Duration::ZERO,
            Rounds::Repeat(length)
                if let Some(Ok(Length::Time(time))) = length.value().map(Length::of) =>
            {
                time
            }
            _ => least / concurrency as u32,
        };
        (rounds.count() != Some(0)).then(|| {
            Action::Loop(Rc::new(Loop {
                rounds,
                concurrency,
                tried_all,
                least_time,
                made_after: self.made.clone(),
                body,
            }))
        })
    }

    fn rounds_at_once(&mut self, site: StepSite) -> Option<usize> {
        let node = site.fields.get("concurrency")?;
        if site.level == Level::Phases {
            let error = Diagnostic::at(&node.span, "phases run one at a time");
            return self.fail(error.help("`concurrency` goes on a loop of `steps`"));
        }
        self.deferrable(|planner| planner.concurrency(node, site.scope), || 1)
    }

    /// Tries every round if the budget allows, and otherwise a few and a stand-in. Returns how long
    /// the rounds are sure to take, and whether all were tried.
    fn try_rounds(&mut self, body: &Body, rounds: &Rounds, has_variable: bool) -> (Duration, bool) {
        let count = rounds.count();
        if count == Some(0) {
            self.unreachable(|planner| planner.round(body, rounds, 0, rounds.stand_in()));
            return (Duration::ZERO, true);
        }
        let before = self.budget.tried;
        let first = rounds.example(0);
        let is_open = first.is_none();
        let first = self.round(body, rounds, 0, first.unwrap_or_else(|| rounds.stand_in()));
        if is_open || self.is_dead() {
            return (Duration::ZERO, false);
        }
        let size = (self.budget.tried - before).max(1);
        let (mut least, mut next) = (least_time(&first.steps), 1);
        let mut latest = least;
        // Without a variable, every later round is the same as the second.
        let wanted = count.map(|count| if has_variable { count } else { count.min(2) });
        while let Some(wanted) = wanted
            && next < wanted
            && self.budget.can_try(if next == 1 {
                size.saturating_mul(wanted - 1)
            } else {
                1
            })
        {
            latest = self.try_round(body, rounds, next);
            (least, next) = (least.saturating_add(latest), next + 1);
        }
        if wanted != Some(next) {
            self.sample_rounds(body, rounds, next);
        }
        let untried = count.map_or(0.0, |count| (count - next) as f64);
        let rest = Duration::try_from_secs_f64(latest.as_secs_f64() * untried);
        let fits = count
            .is_some_and(|count| count == next || self.budget.can_try(size.saturating_mul(count)));
        (least.saturating_add(rest.unwrap_or(Duration::MAX)), fits)
    }

    /// Tries the first rounds from `next` on and the last, and notes what any other could do.
    fn sample_rounds(&mut self, body: &Body, rounds: &Rounds, next: u64) {
        let count = rounds.count();
        for number in next..SAMPLED_ROUNDS.min(count.unwrap_or(u64::MAX)) {
            self.try_round(body, rounds, number);
        }
        let fixed = (self.watched_fields(), self.files.count());
        // The rounds in between are unknown, and with them the phases and records that they make.
        self.has_skipped_rounds = true;
        let last = count.map_or(SAMPLED_ROUNDS, |count| count - 1);
        if last >= next.max(SAMPLED_ROUNDS) {
            self.try_round(body, rounds, last);
        }
        if (self.watched_fields(), self.files.count()) != fixed && !self.is_running() {
            self.problems.add(varies_by_round(&body.node));
        }
        // A step whose `when` is false in every sample may still run.
        let problems = std::mem::take(&mut self.problems);
        self.try_item(body, rounds, last, rounds.stand_in());
        self.problems = problems;
    }

    /// Returns how long it is sure to take.
    fn try_round(&mut self, body: &Body, rounds: &Rounds, number: u64) -> Duration {
        let item = rounds.example(number);
        item.map_or(Duration::ZERO, |item| {
            self.try_item(body, rounds, number, item)
        })
    }

    fn try_item(&mut self, body: &Body, rounds: &Rounds, number: u64, item: Item) -> Duration {
        if !self.budget.can_sample() {
            return Duration::ZERO;
        }
        let written = std::mem::take(&mut self.budget.written);
        let records = self.made.records.len();
        let round = self.round(body, rounds, number, item);
        self.budget.names_vary |= self.made.records.len() > records;
        self.budget.written = written;
        least_time(&round.steps)
    }

    /// Plans a loop's body with its variable bound to `item`.
    pub fn round(&mut self, body: &Body, rounds: &Rounds, number: u64, item: Item) -> Round {
        let name = body.node.get("as").and_then(|name| name.text().ok());
        let name = name.as_ref().map(|name| &*name.value);
        let (binding, shown) = match (&item, rounds) {
            (Item::Object(member), Rounds::Objects(set) | Rounds::Entries(set)) => {
                let only = Set::only(set.selection, member.clone());
                (Binding::Objects(only), Value::text(&member.name))
            }
            (Item::Value(value), _) => (
                Binding::Term(Term::constant(value.clone(), "")),
                value.clone(),
            ),
            (Item::Unknown(ty), _) => {
                (Binding::Term(Term::new(Op::Variable, *ty, "")), Value::Null)
            }
            (Item::Object(_), _) => (Binding::Broken, Value::Null),
        };
        let scope = body.scope.with(Names::from_iter(
            name.map(|name| (name.to_owned(), binding)),
        ));
        let (context, next_id) = (self.context.clone(), std::mem::take(&mut self.next_id));
        let looping = match rounds {
            Rounds::Repeat(_) => Looping::Repeat,
            Rounds::Search(_) => Looping::Search,
            Rounds::List(_) | Rounds::Objects(_) | Rounds::Entries(_) => {
                self.context.place.push(number as usize);
                Looping::None
            }
        };
        if looping > self.context.looping {
            self.context.looping = looping;
        }
        self.context.mode.looks_ahead |= number > 0;
        self.context.draw_site = self.context.draw_site.child(number);
        let note = name.filter(|_| matches!(item, Item::Value(_)) && number > 0);
        let note = note.map(|name| {
            self.secrets
                .hide(&format!("in the round with {name} = {shown}"))
        });
        let found = self.problems.count();
        let origin = Rc::make_mut(&mut self.context.origin);
        let unnamed = if looping == Looping::Repeat {
            "round"
        } else {
            "item"
        };
        origin
            .values
            .push((name.unwrap_or(unnamed).to_owned(), shown));
        if let (Rounds::Entries(_), Item::Object(member)) = (rounds, &item) {
            origin.reaction = Some(member.clone());
        }
        origin.path.push(Expansion::Round {
            step: body.id,
            number,
            item,
        });
        let until = body.node.get("until").and_then(|node| {
            self.in_mode(
                |mode| (mode.evaluation, mode.looks_ahead) = (Evaluation::BeforeRound, true),
                |planner| planner.expression(node, Type::Bool, &scope),
            )
        });
        let (list, tried) = (body.node.get(body.level.key()), self.budget.tried);
        let steps = list.map(|list| self.steps(list, body.level, &scope));
        // An empty round counts too, or empty loops could nest without limit.
        self.budget.tried = self.budget.tried.max(tried + 1);
        (self.context, self.next_id) = (context, next_id);
        note.inspect(|note| self.problems.note_since(found, note));
        Round {
            until,
            steps: steps.unwrap_or_default(),
            ..Round::default()
        }
    }
}
