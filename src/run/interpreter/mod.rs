//! Walks a plan's steps.

pub mod flow;
pub mod loops;
pub mod phase;
pub mod search;
mod whenever;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{FusedFuture, LocalBoxFuture, join_all, try_join_all};
use tokio::time::{Instant, sleep, timeout_at};

use crate::cluster::{Client, Ref, RestConfig, Session};
use crate::metrics::Source;
use crate::plan::{Action, Effect, Fault, Origin, Step, Term, Value};
use crate::run::costs::Accounts;
use crate::run::interpreter::flow::{Branch, Branches, Started};
use crate::run::interpreter::search::Observations;
use crate::run::observer::Observer;
use crate::run::steps::Orders;
use crate::run::world::Store;
use crate::run::{RunContext, Stop, preflight};
use crate::sandbox::Sandbox;
use crate::syntax::units::format_duration;
use crate::watch::{Watcher, omitted_zeros};

const STATUS_EVERY: Duration = Duration::from_millis(250);

pub struct Run<'a> {
    pub context: RunContext<'a>,
    pub client: &'a Client,
    pub session: &'a Session,
    pub target: &'a RestConfig,
    pub observer: Observer,
    pub sources: Vec<Option<Rc<Source>>>,
    /// The selections to watch whose kinds do not exist yet.
    pub awaited_kinds: RefCell<Vec<usize>>,
    pub deadline: Cell<Instant>,
    /// When the phase under way started.
    pub phase_start: Cell<Option<Instant>>,
    /// When the latest phase ended.
    pub phase_end: Cell<Option<Instant>>,
    /// How often each phase's name has come up, by its hash.
    pub phase_names: RefCell<HashMap<u64, u32>>,
    pub branches: Rc<Branches>,
    /// Set while a search's trial is under way.
    pub trial: RefCell<Option<Observations>>,
    pub profiles: RefCell<Orders>,
    pub sandbox: Option<&'a Sandbox>,
    /// The objects that stood in the way of a check or a wait.
    pub stuck_objects: RefCell<Vec<Ref>>,
    pub accounts: Accounts,
    begun: Cell<bool>,
}

impl<'a> Run<'a> {
    pub fn new(
        context: RunContext<'a>,
        client: &'a Client,
        session: &'a Session,
        target: &'a RestConfig,
        sandbox: Option<&'a Sandbox>,
    ) -> Result<Run<'a>, Stop> {
        let (watcher, events) = Watcher::new(client).map_err(Stop::broken)?;
        let stores = context
            .plan
            .selections
            .iter()
            .map(|selection| Store::new(&selection.name))
            .collect();
        let mut run = Run {
            context,
            client,
            session,
            target,
            observer: Observer::new(stores, Box::new(watcher), events),
            sources: vec![],
            awaited_kinds: RefCell::default(),
            deadline: Cell::new(Instant::now()),
            phase_start: Cell::new(None),
            phase_end: Cell::new(None),
            phase_names: RefCell::default(),
            branches: Rc::default(),
            trial: RefCell::default(),
            profiles: RefCell::default(),
            sandbox,
            stuck_objects: RefCell::default(),
            accounts: Accounts::new(sandbox),
            begun: Cell::new(false),
        };
        run.observer.dues = context
            .coordinator()
            .map(|coordinator| coordinator.dues(context.options.info));
        for source in &context.plan.sources {
            let connection = source
                .enabled
                .then(|| run.connect(&source.endpoint))
                .transpose()?;
            run.sources.push(connection.map(|connection| {
                Rc::new(Source::new(&source.name, connection, source.sample.clone()))
            }));
        }
        run.observer.edit().sources = run.sources.clone();
        let counted = context
            .plan
            .sources
            .iter()
            .enumerate()
            .filter(|(_, source)| source.counted_depth.is_some());
        run.observer.edit().counted = counted.map(|(index, _)| (index, Rc::default())).collect();
        run.observer.edit().secrets = context.plan.secrets.clone();
        run.begin_counting();
        Ok(run)
    }

    /// Does `work` while events and samples flow in.
    pub async fn observing(&self, work: impl Future<Output = ()>) {
        let samples = self.sources.iter().flatten().map(|source| async {
            let mut samples = source.changed();
            while samples.changed().await.is_ok() {
                self.observer.change(|_| ());
            }
        });
        tokio::select! {
            biased;
            _ = async { tokio::join!(self.observer.pump(), join_all(samples)) } => {}
            () = self.sample_machine() => {}
            () = work => {}
        }
    }

    pub async fn phases(&self) -> Result<(), Stop> {
        let plan = self.context.plan;
        *self.awaited_kinds.borrow_mut() = preflight::check(
            plan,
            self.client,
            &self.context.options.info.namespace,
            self.session.needs(),
        )
        .await?;
        Box::pin(self.open_session()).await?;
        self.watch_new_kinds().await?;
        self.watch_unasked_nodes().await;
        Box::pin(self.open_accounts()).await;
        self.begun.set(true);
        let start = self.context.recorder.start_clock();
        self.observer.edit().end(start);
        self.deadline.set(start + plan.timeout);
        tokio::select! {
            biased;
            outcome = self.steps(&plan.phases, Branch::default()) => outcome,
            never = self.keep_snapshots() => match never {},
        }
    }

    /// Keeps the evidence of a failure, and then tries every step of `finally`, even after one has
    /// failed.
    pub async fn finally(&self, timeout: Duration) {
        if self.begun.get() {
            Box::pin(self.keep_diagnostics()).await;
        }
        let Some(phase) = self
            .context
            .plan
            .finally
            .as_ref()
            .filter(|_| self.begun.get())
        else {
            return;
        };
        let note = |outcome: Result<(), Stop>| {
            outcome.unwrap_or_else(|stop| self.context.recorder.stop(stop))
        };
        self.deadline.set(Instant::now() + timeout);
        self.observer.edit().failure = None;
        // A paced step may have been cut short.
        self.observer.unneeded_until(Instant::now());
        note(self.prepare_phase(phase).await);
        self.trial.take();
        self.begin_phase(phase, &Origin::default());
        let work = async {
            for step in &*phase.steps {
                note(self.step(step, Branch::default()).await);
            }
            Ok(())
        };
        // A failure in the background must not keep a later step from being tried.
        let mut work = std::pin::pin!(work.fuse());
        while !work.is_terminated() {
            note(self.with_background(work.as_mut()).await.map(drop));
        }
        self.end_phase_at(Instant::now(), false);
        note(self.save_profiles(self.deadline.get()).await);
    }

    pub async fn steps(&self, steps: &[Step], branch: Branch) -> Result<(), Stop> {
        for step in steps {
            self.step(step, branch).await?;
        }
        Ok(())
    }

    pub fn step<'s>(
        &'s self,
        step: &'s Step,
        branch: Branch,
    ) -> LocalBoxFuture<'s, Result<(), Stop>> {
        Box::pin(async move {
            // Steps that are ready at once must not keep signals and events from being noticed.
            tokio::task::consume_budget().await;
            if let Some(when) = &step.when {
                let test = Box::pin(async { Ok(self.test_now(step, when).await??) });
                if !self.at_step(step, test).await? {
                    return Ok(());
                }
            }
            Box::pin(self.unless_closing(step, branch, self.action(step, branch))).await?;
            if !matches!(step.action, Action::Record(_) | Action::Check(_)) {
                self.observer.moved_on();
            }
            if step.action.effects().iter().any(Effect::is_opaque_write) {
                self.bounded(step, self.doubt_workloads()).await?;
            }
            Ok(())
        })
    }

    /// Each is boxed on its own, since steps nest and their futures are large.
    fn action<'s>(
        &'s self,
        step: &'s Step,
        branch: Branch,
    ) -> LocalBoxFuture<'s, Result<(), Stop>> {
        match &step.action {
            Action::Phase(phase) => Box::pin(self.phase(phase, &step.origin)),
            Action::Group(steps) => Box::pin(self.steps(steps, branch)),
            Action::Parallel(steps) => Box::pin(self.parallel(steps, branch)),
            Action::Background(steps) => {
                let started = Started::Steps(steps.clone());
                Box::pin(self.start_in_background(started, step.writes).map(Ok))
            }
            Action::Loop(of) => Box::pin(self.rounds(step, of, branch)),
            Action::Deferred(deferred) => Box::pin(self.deferred(step, deferred, branch)),
            // A wait keeps its own time, so that it can say what it saw.
            Action::Wait(wait) => {
                let wait = self.wait(wait, step, branch);
                Box::pin(wait.map(|outcome| outcome.map_err(|stop| located(step, stop))))
            }
            Action::Hold(hold) => self.bounded(step, self.hold(hold, step)),
            Action::Apply(apply) => self.bounded(step, self.apply(apply, step)),
            Action::Change(change) => self.bounded(step, self.change(change, step)),
            Action::Scrape { source, since } => self.bounded(step, self.scrape(*source, since)),
            Action::Record(records) => self.bounded(step, self.record(records)),
            Action::Check(check) => self.bounded(
                step,
                self.branches.judging(Box::pin(self.check(check, step))),
            ),
            Action::Exec(exec) => self.bounded(step, self.exec(exec, &step.title)),
            Action::Http(http) => self.bounded(step, self.http(http)),
            Action::Load(load) => self.bounded(
                step,
                self.branches
                    .judging(Box::pin(self.load(load, step, branch))),
            ),
            // In the background, one that has begun is seen to its end.
            Action::Restart(restart) => self.bounded(
                step,
                self.branches.judging(Box::pin(self.restart(restart, step))),
            ),
            Action::Profile(profile) => self.bounded(step, self.profile(profile)),
        }
    }

    fn bounded<'s>(
        &'s self,
        step: &'s Step,
        work: impl Future<Output = Result<(), Stop>> + 's,
    ) -> LocalBoxFuture<'s, Result<(), Stop>> {
        Box::pin(self.at_step(step, Box::pin(work)))
    }

    /// Tests a condition that steers the run, once its selections have caught up.
    pub async fn test_now(
        &self,
        step: &Step,
        condition: &Term,
    ) -> Result<Result<bool, Fault>, Stop> {
        let selections = self.see_writes([condition]).await?;
        // A reaction answers to what was seen of its object. Catching up would cost a list each time.
        let reacts_to = step.origin.reaction.as_ref().map(|member| member.uid());
        if reacts_to.is_none() || reacts_to != condition.sole_member() {
            self.observer.refresh(&selections).await?;
        }
        Ok(self.observer.edit().at().test(condition))
    }

    /// Bounds `work` by the run's timeout, and says where it failed.
    pub async fn at_step<T>(
        &self,
        step: &Step,
        work: impl Future<Output = Result<T, Stop>>,
    ) -> Result<T, Stop> {
        let deadline = self.deadline.get();
        let outcome = if Instant::now() < deadline {
            timeout_at(deadline, work).await.ok()
        } else {
            None
        };
        outcome
            .unwrap_or_else(|| Err(Stop::Failed(self.out_of_time())))
            .map_err(|stop| located(step, stop))
    }

    pub fn out_of_time(&self) -> String {
        format!(
            "the scenario's `timeout` of {} is over",
            format_duration(self.context.plan.timeout.as_secs_f64())
        )
    }

    /// Starts the watches whose kinds now exist.
    pub async fn watch_new_kinds(&self) -> Result<(), Stop> {
        let awaited = self.awaited_kinds.borrow().clone();
        try_join_all(
            awaited
                .into_iter()
                .map(|selection| self.watch(selection, false)),
        )
        .await
        .map(drop)
    }

    async fn watch(&self, selection: usize, needed: bool) -> Result<(), Stop> {
        let wanted = &self.context.plan.selections[selection];
        match self.client.resolve(&wanted.filter.kind).await {
            Err(error) if error.is_unknown_kind() && !needed => Ok(()),
            Err(error) => Err(error.into()),
            Ok(kind) => {
                preflight::check_paths(wanted, &kind, self.client)
                    .await
                    .map_err(Stop::broken)?;
                let query = preflight::query(wanted, kind, Some(self.session.ownership()));
                if !query.fields.is_empty() && wanted.recorded {
                    let zeros = omitted_zeros(self.client, &query.kind, &query.fields).await;
                    self.observer.edit().stores[selection].omitted_zeros = zeros;
                }
                self.observer.watch(selection, query).await?;
                self.awaited_kinds
                    .borrow_mut()
                    .retain(|awaited| *awaited != selection);
                Ok(())
            }
        }
    }

    /// Every selection that a figure may depend on, and whose watch has started.
    pub fn watched_selections(&self) -> Vec<usize> {
        let world = self.observer.world();
        let stores = world.stores.iter().enumerate();
        let watched = stores.filter(|(_, store)| store.query.is_some() && !store.optional);
        watched.map(|(index, _)| index).collect()
    }

    /// The selections that the terms read, once all of them are watched.
    pub async fn watched<'t>(
        &self,
        terms: impl IntoIterator<Item = &'t Term>,
    ) -> Result<Vec<usize>, Stop> {
        let mut selections: Vec<_> = terms
            .into_iter()
            .filter(|term| term.reads.run)
            .flat_map(Term::selections)
            .collect();
        selections.sort_unstable();
        selections.dedup();
        for &selection in &selections {
            if !self.observer.world().stores[selection].synced {
                Box::pin(self.watch(selection, true)).await?;
            }
        }
        Ok(selections)
    }

    /// The selections that the terms read, once they show the run's own writes.
    pub async fn see_writes<'t>(
        &self,
        terms: impl IntoIterator<Item = &'t Term>,
    ) -> Result<Vec<usize>, Stop> {
        let terms: Vec<_> = terms.into_iter().collect();
        let selections = self.watched(terms.iter().copied()).await?;
        let to_see = |term: &&Term| self.observer.world().writes_to_see(term);
        let writes: Vec<_> = terms.iter().flat_map(to_see).collect();
        self.observer.see(&writes).await?;
        for term in terms {
            self.observer.see_reactions(term).await?;
        }
        Ok(selections)
    }

    pub async fn value(&self, term: &Term) -> Result<Value, Stop> {
        self.see_writes([term]).await?;
        Ok(self.observer.edit().at().eval(term)?)
    }

    pub async fn duration(&self, term: Option<&Term>) -> Result<Option<Duration>, Stop> {
        match term {
            Some(term) => Ok(Some(self.value(term).await?.as_duration()?)),
            None => Ok(None),
        }
    }

    /// Shows a step's progress, unless it is of a reaction, of which there may be many thousands.
    pub async fn showing_step<T>(
        &self,
        step: &Step,
        value: impl Fn() -> String,
        work: impl Future<Output = T>,
    ) -> T {
        let work = std::pin::pin!(work);
        match step.origin.reaction {
            Some(_) => work.await,
            None => self.showing(&step.title, value, work).await,
        }
    }

    /// Shows `value` as live progress while `work` goes on.
    pub async fn showing<T>(
        &self,
        title: &str,
        value: impl Fn() -> String,
        work: impl Future<Output = T>,
    ) -> T {
        let secrets = &self.context.plan.secrets;
        let show = async {
            loop {
                sleep(STATUS_EVERY).await;
                self.context
                    .progress
                    .status(&secrets.hide(title), &secrets.hide(&value()));
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            never = show => never,
        }
    }
}

fn located(step: &Step, stop: Stop) -> Stop {
    let values = step.origin.values.iter();
    let values: Vec<_> = values
        .map(|(name, value)| format!("{name} = {value}"))
        .collect();
    let round = match values.is_empty() {
        true => String::new(),
        false => format!(" ({})", values.join(", ")),
    };
    let locate = |why| format!("{}: `{}`{round}: {why}", step.span, step.title);
    match stop {
        Stop::Failed(why) => Stop::Failed(locate(why)),
        Stop::Broken(why) | Stop::Invalid(why) => Stop::Broken(locate(why)),
        Stop::Interrupted => stop,
    }
}
