//! `repeat` and `each`, and steps that are planned once the run knows their values.

use std::cell::Cell;
use std::rc::Rc;

use futures::{TryStreamExt, stream};
use tokio::time::Instant;

use crate::plan::{Deferred, Fault, Item, Length, Loop, Member, Round, Rounds, Step, Term, Value};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::interpreter::flow::Branch;

type Items = Box<dyn Iterator<Item = Item>>;

impl Run<'_> {
    pub async fn rounds(&self, step: &Step, of: &Rc<Loop>, outer: Branch) -> Result<(), Stop> {
        let items = match &of.rounds {
            Rounds::Search(search) => return Box::pin(self.search(step, of, search)).await,
            Rounds::Entries(set) => return Box::pin(self.whenever(step, of, set)).await,
            rounds => self.at_step(step, self.items(rounds)).await?,
        };
        // The `until` of the latest round, for as long as it has been false.
        let unmet = &Cell::new(None);
        // A round is planned only when there is room for it, so that `until` sees the earlier ones.
        let rounds = stream::try_unfold((0..).zip(items), async |mut items| {
            let Some((number, item)) = items.next() else {
                return Ok(None);
            };
            let round = self.round(step, of, number, item).await?;
            if let Some(until) = &round.until
                && self.is_reached(step, until).await?
            {
                unmet.set(None);
                return Ok(None);
            }
            unmet.set(round.until);
            Ok::<_, Stop>(Some((round.steps, items)))
        });
        let run = async |steps: Vec<Step>| {
            let beside = (of.concurrency > 1).then(|| self.branches.enter(outer, step.writes));
            let branch = beside.as_ref().map_or(outer, |(branch, _)| *branch);
            self.steps(&steps, branch.in_loop()).await
        };
        rounds.try_for_each_concurrent(of.concurrency, run).await?;
        if let Some(until) = unmet.take()
            && !self.is_reached(step, &until).await?
        {
            self.context.recorder.warn(format!(
                "{}: `{}` ran out of rounds before `{}` was true; saw {}",
                step.span,
                step.title,
                until.text,
                self.observer.world().actual(&until)
            ));
        }
        Ok(())
    }

    async fn items(&self, rounds: &Rounds) -> Result<Items, Stop> {
        let numbers = (1u64..).map(|number| Item::Value(Value::number(number as f64)));
        Ok(match rounds {
            Rounds::Repeat(length) => match Length::of(&self.value(length).await?)? {
                Length::Rounds(count) => Box::new(numbers.take(count as usize)),
                Length::Time(time) => {
                    let end = Instant::now() + time;
                    Box::new(numbers.take_while(move |_| Instant::now() < end))
                }
            },
            Rounds::List(list) => match self.value(list).await? {
                Value::Null => Box::new(std::iter::empty()),
                list => Box::new(Vec::from(list.as_list()?).into_iter().map(Item::Value)),
            },
            Rounds::Objects(set) => {
                let selections = self.see_writes([&set.count()]).await?;
                self.observer.refresh(&selections).await?;
                let world = self.observer.edit();
                let members = world.members_in_order(set)?.into_iter().map(Member::of);
                let members: Vec<_> = members
                    .map(|member| Item::Object(Rc::new(member)))
                    .collect();
                if members.is_empty() {
                    let name = &world.stores[set.selection].name;
                    let warning =
                        format!("a loop over `{name}` matched nothing, so it had no rounds");
                    self.context.recorder.warn(warning);
                }
                Box::new(members.into_iter())
            }
            Rounds::Search(_) | Rounds::Entries(_) => {
                unreachable!("these find each item as they go")
            }
        })
    }

    /// Plans a round, and follows from now on what only it reads.
    pub async fn round(
        &self,
        step: &Step,
        of: &Loop,
        number: u64,
        item: Item,
    ) -> Result<Round, Stop> {
        // Rounds that take no time must not keep other steps, signals and events waiting.
        tokio::task::yield_now().await;
        let plan = async { Ok(self.context.plan.round(of, number, item)?) };
        let round = self.at_step(step, plan).await?;
        self.context.plan.look_past(of, number);
        let (episodes, timers) = (&round.follows.episodes, &round.follows.timers);
        if !episodes.is_empty() || !timers.is_empty() {
            let mut world = self.observer.edit();
            world.follow(Instant::now(), episodes.values().rev(), timers.values());
        }
        if !round.follows.over_time.is_empty() {
            let over_time = round.follows.over_time.values();
            self.observer.edit().track(Instant::now(), over_time);
        }
        Ok(round)
    }

    async fn is_reached(&self, step: &Step, until: &Term) -> Result<bool, Stop> {
        let test = async {
            match self.test_now(step, until).await? {
                Err(Fault::NoData(_)) => Ok(false),
                other => Ok(other?),
            }
        };
        self.at_step(step, test).await
    }

    pub async fn deferred(
        &self,
        step: &Step,
        deferred: &Deferred,
        branch: Branch,
    ) -> Result<(), Stop> {
        let resolve = async {
            let mut values = Vec::new();
            for term in &deferred.terms {
                values.push(self.value(term).await?);
            }
            Ok(self.context.plan.resolve(deferred, values)?)
        };
        let resolved = self.at_step(step, resolve).await?;
        self.steps(resolved.as_slice(), branch).await
    }
}
