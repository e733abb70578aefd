//! Steps that run beside each other: `parallel` and `background`.

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::plan::{Action, Step};
use crate::run::Stop;
use crate::run::interpreter::Run;
use crate::run::interpreter::whenever::Whenever;
use crate::run::steps::OnDrop;

const JUDGING_TICK: Duration = Duration::from_millis(10);

/// What a step knows of the branches that it lies in.
#[derive(Clone, Copy, Default)]
pub struct Branch {
    /// How many of them may change objects.
    writers: usize,
    background: Background,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Background {
    #[default]
    No,
    Once,
    /// In a loop, which is meant to be stopped in the middle of a round.
    Looping,
}

impl Branch {
    pub fn in_loop(self) -> Branch {
        match self.background {
            Background::Once => Branch {
                background: Background::Looping,
                ..self
            },
            _ => self,
        }
    }

    pub fn is_in_background(self) -> bool {
        self.background != Background::No
    }

    /// Whether a step that is stopped here leaves something undone that the scenario asked for.
    pub fn runs_once_in_background(self) -> bool {
        self.background == Background::Once
    }
}

/// What goes on beside a phase's own steps.
pub enum Started {
    Steps(Rc<[Step]>),
    Whenever(Box<Whenever>),
}

/// The branches that are under way.
#[derive(Default)]
pub struct Branches {
    running: Cell<usize>,
    writers: Cell<usize>,
    /// How many steps are coming to a verdict.
    judging: Cell<usize>,
    /// The phase's own steps have ended, and the background is about to be stopped.
    closing: watch::Sender<bool>,
    /// What the phase has yet to take up.
    started: RefCell<Vec<(Started, Running)>>,
}

/// Counts a branch until it is dropped, which is how a branch is stopped.
pub struct Running {
    branches: Rc<Branches>,
    writes: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        let Branches {
            running, writers, ..
        } = &*self.branches;
        running.update(|count| count - 1);
        writers.update(|count| count - usize::from(self.writes));
    }
}

impl Branches {
    pub fn enter(self: &Rc<Self>, outer: Branch, writes: bool) -> (Branch, Running) {
        self.running.update(|count| count + 1);
        self.writers.update(|count| count + usize::from(writes));
        let writers = outer.writers + usize::from(writes);
        let branches = self.clone();
        (Branch { writers, ..outer }, Running { branches, writes })
    }

    /// Judges a condition, or finds out why it failed. The phase's end waits for that, or a failure
    /// in the background would be lost.
    pub async fn judging<T>(&self, work: impl Future<Output = T>) -> T {
        self.judging.update(|count| count + 1);
        let _done = OnDrop(|| self.judging.update(|count| count - 1));
        work.await
    }

    pub fn is_alone(&self) -> bool {
        self.running.get() == 0
    }

    /// Returns once the phase's own steps have ended.
    pub async fn closed(&self) {
        _ = self
            .closing
            .subscribe()
            .wait_for(|is_closing| *is_closing)
            .await;
    }

    /// Whether a step that runs beside this branch of the phase's own steps may still change objects.
    pub fn others_may_write(&self, branch: Branch) -> bool {
        self.writers.get() > branch.writers
    }
}

impl Run<'_> {
    pub async fn parallel(&self, steps: &[Step], outer: Branch) -> Result<(), Stop> {
        // All are counted before the first starts.
        let branches = steps
            .iter()
            .map(|step| (step, self.branches.enter(outer, step.writes)));
        let branches: Vec<_> = branches.collect();
        let run = async |(step, (branch, _running))| self.step(step, branch).await;
        try_join_all(branches.into_iter().map(run)).await.map(drop)
    }

    pub async fn start_in_background(&self, started: Started, writes: bool) {
        let (_, running) = self.branches.enter(Branch::default(), writes);
        self.branches.started.borrow_mut().push((started, running));
        // They get their turn before the next step does.
        tokio::task::yield_now().await;
    }

    /// Does a step's `work`. Once the phase's own steps have ended, the background only finishes
    /// judging: no step starts there, and none goes on writing.
    pub async fn unless_closing<T>(
        &self,
        step: &Step,
        branch: Branch,
        work: impl Future<Output = T>,
    ) -> T {
        if !branch.is_in_background() {
            return work.await;
        }
        let is_late = *self.branches.closing.borrow();
        if is_late && branch.runs_once_in_background() {
            self.warn_of_stopped(step);
        }
        let is_write = matches!(
            step.action,
            Action::Apply(_) | Action::Change(_) | Action::Exec(_) | Action::Http(_)
        );
        tokio::select! {
            biased;
            () = self.branches.closed(), if is_late || is_write => {}
            done = work => return done,
        }
        pending().await
    }

    pub fn warn_of_stopped(&self, step: &Step) {
        self.context.recorder.warn_in_phase(format!(
            "the phase ended before `{}` did, so it and the steps after it show nothing",
            step.title
        ));
    }

    /// Does a phase's `work`, and beside it what that starts in the background. Returns when the
    /// work ended.
    pub async fn with_background(
        &self,
        work: impl Future<Output = Result<(), Stop>>,
    ) -> Result<Instant, Stop> {
        let branch = Branch {
            writers: 0,
            background: Background::Once,
        };
        let run = async |(started, _running): (Started, Running)| match started {
            Started::Steps(steps) => self.parallel(&steps, branch).await,
            Started::Whenever(whenever) => Box::pin(self.react(&whenever, branch.in_loop())).await,
        };
        let (mut tasks, unfinished) = (FuturesUnordered::new(), Cell::new(0));
        let first_failure = poll_fn(|context| {
            loop {
                tasks.extend(self.branches.started.take().into_iter().map(run));
                let next = tasks.poll_next_unpin(context);
                unfinished.set(tasks.len());
                match next {
                    Poll::Ready(Some(Err(stop))) => return Poll::Ready(stop),
                    Poll::Ready(Some(Ok(()))) => {}
                    _ if self.branches.started.borrow().is_empty() => return Poll::Pending,
                    _ => {}
                }
            }
        });
        let finish = async {
            work.await?;
            let end = Instant::now();
            if !self.branches.is_alone() {
                let late = |_| Stop::Failed(self.out_of_time());
                let settled = timeout_at(self.deadline.get(), self.let_background_conclude());
                settled.await.map_err(late)??;
            }
            Ok(end)
        };
        let outcome = tokio::select! {
            biased;
            stop = first_failure => Err(stop),
            outcome = finish => outcome,
        };
        self.branches.started.take();
        drop(tasks);
        self.branches.closing.send_replace(false);
        if unfinished.get() > 0 {
            self.halt_shards().await;
        }
        outcome
    }

    /// A `hold` in the background must have seen all that happened up to the phase's end.
    async fn let_background_conclude(&self) -> Result<(), Stop> {
        self.branches.closing.send_replace(true);
        self.observer.catch_up(&self.watched_selections()).await?;
        tokio::task::yield_now().await;
        while self.branches.judging.get() > 0 {
            sleep(JUDGING_TICK).await;
        }
        Ok(())
    }
}
