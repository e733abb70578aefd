//! Walks a plan's steps.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{LocalBoxFuture, join_all, try_join_all};
use tokio::time::{Instant, sleep, timeout_at};

use super::observer::Observer;
use super::steps::Orders;
use super::world::Store;
use super::{Job, Stop, preflight};
use crate::cluster::{Client, Ref, Session, Target};
use crate::metrics::Source;
use crate::plan::{self, Action, Fault, Step, Term, Value};
use crate::sandbox::Sandbox;
use crate::syntax::units::format_duration;
use crate::watch::{Watcher, omitted_zeros};

const STATUS_EVERY: Duration = Duration::from_millis(250);

pub struct Run<'a> {
    pub job: Job<'a>,
    pub client: &'a Client,
    pub session: &'a Session,
    pub target: &'a Target,
    pub observer: Observer,
    pub sources: Vec<Option<Rc<Source>>>,
    /// The selections to watch whose kinds do not exist yet.
    pub awaited_kinds: RefCell<Vec<usize>>,
    /// Each source, with the phases at which a later phase's window starts.
    pub long_windows: HashSet<(usize, &'a str)>,
    pub deadline: Cell<Instant>,
    /// When the phase under way started.
    pub phase_start: Cell<Option<Instant>>,
    /// How many `parallel` steps are under way.
    pub parallels: Cell<usize>,
    pub profiles: RefCell<Orders>,
    pub sandbox: Option<&'a Sandbox>,
    /// The objects that stood in the way of a check or a wait.
    pub stuck_objects: RefCell<Vec<Ref>>,
    /// The steps of each branch of a `parallel` that is under way and may change objects.
    writing_branches: RefCell<Vec<Vec<*const Step>>>,
    begun: Cell<bool>,
}

impl<'a> Run<'a> {
    pub fn new(
        job: Job<'a>,
        client: &'a Client,
        session: &'a Session,
        target: &'a Target,
        sandbox: Option<&'a Sandbox>,
    ) -> Result<Run<'a>, Stop> {
        let (watcher, events) = Watcher::new(client).map_err(Stop::broken)?;
        let stores = job
            .plan
            .selections
            .iter()
            .map(|selection| Store::new(&selection.name))
            .collect();
        let mut run = Run {
            job,
            client,
            session,
            target,
            observer: Observer::new(stores, Box::new(watcher), events),
            sources: vec![],
            awaited_kinds: RefCell::default(),
            long_windows: super::phase::long_windows(job.plan),
            deadline: Cell::new(Instant::now()),
            phase_start: Cell::new(None),
            parallels: Cell::new(0),
            profiles: RefCell::default(),
            sandbox,
            stuck_objects: RefCell::default(),
            writing_branches: RefCell::default(),
            begun: Cell::new(false),
        };
        run.observer.dues = job.crew().map(|crew| crew.dues(job.options.info));
        for source in &job.plan.sources {
            let connection = source
                .enabled
                .then(|| run.connect(&source.endpoint))
                .transpose()?;
            run.sources.push(connection.map(|connection| {
                Rc::new(Source::new(&source.name, connection, source.sample.clone()))
            }));
        }
        run.observer.edit().sources = run.sources.clone();
        run.observer.edit().secrets = job.plan.secrets.clone();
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
            () = work => {}
        }
    }

    pub async fn phases(&self) -> Result<(), Stop> {
        let plan = self.job.plan;
        *self.awaited_kinds.borrow_mut() = preflight::check(
            plan,
            self.client,
            &self.job.options.info.namespace,
            self.session.needs(),
        )
        .await?;
        Box::pin(self.open_session()).await?;
        self.watch_new_kinds().await?;
        self.watch_unasked_nodes().await;
        self.begun.set(true);
        let start = self.job.recorder.start_clock();
        self.observer.edit().end(start);
        self.deadline.set(start + plan.timeout);
        self.steps(&plan.phases).await
    }

    /// Keeps the evidence of a failure, and then tries every step of `finally`, even after one has
    /// failed.
    pub async fn finally(&self, timeout: Duration) {
        if self.begun.get() {
            Box::pin(self.keep_diagnostics()).await;
        }
        let Some(phase) = self.job.plan.finally.as_ref().filter(|_| self.begun.get()) else {
            return;
        };
        let note =
            |outcome: Result<(), Stop>| outcome.unwrap_or_else(|stop| self.job.recorder.stop(stop));
        self.deadline.set(Instant::now() + timeout);
        self.observer.edit().failure = None;
        // A paced step may have been cut short.
        self.observer.unneeded_until(Instant::now());
        note(self.prepare_phase(phase).await);
        self.begin_phase(phase);
        for step in &phase.steps {
            note(self.step(step).await);
        }
        self.end_phase_at(Instant::now(), false);
        note(self.save_profiles(self.deadline.get()).await);
    }

    pub async fn steps(&self, steps: &[Step]) -> Result<(), Stop> {
        for step in steps {
            self.step(step).await?;
        }
        Ok(())
    }

    fn step<'s>(&'s self, step: &'s Step) -> LocalBoxFuture<'s, Result<(), Stop>> {
        Box::pin(async move {
            // Steps that are ready at once must not keep signals and events from being noticed.
            tokio::task::consume_budget().await;
            if let Some(when) = &step.when
                && !self
                    .at_step(step, async { Ok(self.test_now(when).await??) })
                    .await?
            {
                return Ok(());
            }
            match &step.action {
                Action::Phase(phase) => self.phase(phase).await,
                Action::Group(steps) => self.steps(steps).await,
                Action::Parallel(steps) => self.parallel(steps).await,
                Action::Rounds { until, rounds } => self.rounds(step, until, rounds).await,
                _ => self.verb(step).await,
            }
        })
    }

    /// Apart from `step`, whose frame is on the stack once for each level of nesting.
    fn verb<'s>(&'s self, step: &'s Step) -> LocalBoxFuture<'s, Result<(), Stop>> {
        Box::pin(async move {
            let outcome = match &step.action {
                Action::Phase(_)
                | Action::Group(_)
                | Action::Parallel(_)
                | Action::Rounds { .. } => {
                    unreachable!("`step` runs the steps that hold others")
                }
                // A wait keeps its own time, so that it can say what it saw.
                Action::Wait(wait) => self
                    .wait(wait, step)
                    .await
                    .map_err(|stop| located(step, stop)),
                Action::Hold(hold) => self.at_step(step, self.hold(hold, &step.title)).await,
                Action::Apply(apply) => self.at_step(step, self.apply(apply, step)).await,
                Action::Change(change) => self.at_step(step, self.change(change, step)).await,
                Action::Scrape { source, since } => {
                    self.at_step(step, self.scrape(*source, since)).await
                }
                Action::Record(records) => self.at_step(step, self.record(records)).await,
                Action::Check(check) => self.at_step(step, self.check(check)).await,
                Action::Exec(exec) => self.at_step(step, self.exec(exec, &step.title)).await,
                Action::Http(http) => self.at_step(step, self.http(http)).await,
                Action::Profile(profile) => self.at_step(step, self.profile(profile)).await,
            };
            if !matches!(step.action, Action::Record(_) | Action::Check(_)) {
                self.observer.moved_on();
            }
            outcome?;
            if may_evict(step) {
                self.at_step(step, self.doubt_workloads()).await?;
            }
            Ok(())
        })
    }

    async fn parallel(&self, steps: &[Step]) -> Result<(), Stop> {
        self.parallels.update(|count| count + 1);
        let outcome = try_join_all(steps.iter().map(|step| self.branch(step))).await;
        self.parallels.update(|count| count - 1);
        if outcome.is_err() {
            self.writing_branches.take();
        }
        outcome.map(drop)
    }

    async fn branch(&self, step: &Step) -> Result<(), Stop> {
        let steps = plan::flatten(std::slice::from_ref(step));
        let writes = |step: &&Step| {
            may_evict(step) || matches!(step.action, Action::Apply(_) | Action::Change(_))
        };
        if steps.iter().any(writes) {
            let steps = steps.into_iter().map(std::ptr::from_ref).collect();
            self.writing_branches.borrow_mut().push(steps);
        }
        let outcome = self.step(step).await;
        let mut branches = self.writing_branches.borrow_mut();
        branches.retain(|steps| !std::ptr::eq(steps[0], step));
        outcome
    }

    /// Whether a branch that runs beside this step may still change objects.
    pub fn others_may_write(&self, step: &Step) -> bool {
        let branches = self.writing_branches.borrow();
        branches
            .iter()
            .any(|steps| !steps.contains(&std::ptr::from_ref(step)))
    }

    async fn rounds(
        &self,
        step: &Step,
        until: &[Option<Term>],
        rounds: &[Vec<Step>],
    ) -> Result<(), Stop> {
        let is_reached = async |until: &Term| {
            let test = async {
                match self.test_now(until).await? {
                    Err(Fault::NoData(_)) => Ok(false),
                    other => Ok(other?),
                }
            };
            self.at_step(step, test).await
        };
        for (until, round) in until.iter().zip(rounds) {
            if let Some(until) = until
                && is_reached(until).await?
            {
                return Ok(());
            }
            self.steps(round).await?;
        }
        if let Some(Some(until)) = until.last()
            && !is_reached(until).await?
        {
            self.job.recorder.warn(format!(
                "{}: `{}` ran out of rounds before `{}` was true; saw {}",
                step.span,
                step.title,
                until.text,
                self.observer.world().actual(until)
            ));
        }
        Ok(())
    }

    /// Tests a condition that steers the run, once its selections have caught up.
    async fn test_now(&self, condition: &Term) -> Result<Result<bool, Fault>, Stop> {
        let selections = self.see_writes([condition]).await?;
        self.observer.refresh(&selections).await?;
        Ok(self.observer.edit().at().test(condition))
    }

    /// Bounds `work` by the run's timeout, and says where it failed.
    async fn at_step<T>(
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
            format_duration(self.job.plan.timeout.as_secs_f64())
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
        let wanted = &self.job.plan.selections[selection];
        match self.client.resolve(&wanted.filter.kind).await {
            Err(error) if error.is_unknown_kind() && !needed => Ok(()),
            Err(error) => Err(error.into()),
            Ok(kind) => {
                preflight::check_paths(wanted, &kind, self.client)
                    .await
                    .map_err(Stop::broken)?;
                let query = preflight::query(wanted, kind, Some(self.session.ownership()));
                if !query.fields.is_empty() && self.is_recorded(selection) {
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

    fn is_recorded(&self, selection: usize) -> bool {
        self.job.plan.steps().iter().any(|step| match &step.action {
            Action::Record(records) => {
                let mut terms = records.iter().map(|(_, term)| term);
                terms.any(|term| term.selections().contains(&selection))
            }
            _ => false,
        })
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
                self.watch(selection, true).await?;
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
        self.observer.see_writes(&selections).await?;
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

    /// Shows `value` as live progress while `work` goes on.
    pub async fn showing<T>(
        &self,
        title: &str,
        value: impl Fn() -> String,
        work: impl Future<Output = T>,
    ) -> T {
        let secrets = &self.job.plan.secrets;
        let show = async {
            loop {
                sleep(STATUS_EVERY).await;
                self.job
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

/// Whether the step may change objects without perfdsl knowing which.
fn may_evict(step: &Step) -> bool {
    match &step.action {
        Action::Exec(_) => true,
        Action::Http(http) => http.method != "GET",
        _ => false,
    }
}

fn located(step: &Step, stop: Stop) -> Stop {
    let locate = |why| format!("{}: `{}`: {why}", step.span, step.title);
    match stop {
        Stop::Failed(why) => Stop::Failed(locate(why)),
        Stop::Broken(why) | Stop::Invalid(why) => Stop::Broken(locate(why)),
        Stop::Interrupted => stop,
    }
}
