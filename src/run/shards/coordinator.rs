//! Shard 0's side of a Job: it gives the other shards their orders, and gathers their answers.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use serde_json::Value as Json;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::load::Tallies;
use super::order::{Answer, Command, Done, Order, Report};
use super::share::Start;
use super::{Dues, Link};
use crate::cluster::{Ref, Session};
use crate::plan::{Plan, RunInfo};
use crate::results::Requests;
use crate::run::Stop;

/// How long the last words to a shard may take.
pub(super) const FAREWELL: Duration = Duration::from_secs(10);

/// Lasts for all of a Job's runs. In a Job without shards it has no links.
pub struct Coordinator {
    /// The Job's service account whose tokens `auth: true` hands to pods.
    pub scraper: Ref,
    /// To shards 1 and up.
    links: Vec<Link>,
    epoch: Instant,
    last_id: Cell<u64>,
    heard: RefCell<Heard>,
    changed: Notify,
}

#[derive(Default)]
struct Heard {
    /// By link and command.
    answers: HashMap<(usize, u64), Answer>,
    journal: Vec<Json>,
    /// For each load under way, by its command.
    tallies: HashMap<u64, Tallies>,
    /// The links that have ended, and why, in that order.
    lost: Vec<(usize, String)>,
    /// Each link's requests in the run under way.
    requests: HashMap<usize, Requests>,
}

impl Coordinator {
    /// The links' clocks count from `epoch`.
    pub fn new(scraper: Ref, links: Vec<Link>, epoch: Instant) -> Coordinator {
        Coordinator {
            scraper,
            links,
            epoch,
            last_id: Cell::new(0),
            heard: RefCell::default(),
            changed: Notify::new(),
        }
    }

    /// With shard 0.
    pub fn size(&self) -> usize {
        self.links.len() + 1
    }

    /// Does `work` while the links are kept up, and then lets the shards go.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let listen = async {
            join_all((0..self.links.len()).map(|link| self.listen(link))).await;
            std::future::pending().await
        };
        let work = async {
            let done = work.await;
            let leaving = self.present().into_iter().map(async |link| {
                self.links[link].send(&Command::Leave);
                self.links[link].flushed().await;
            });
            _ = timeout(FAREWELL, join_all(leaving)).await;
            done
        };
        tokio::select! {
            biased;
            never = listen => never,
            done = work => done,
        }
    }

    async fn listen(&self, link: usize) {
        let receive = async {
            loop {
                let report = self.links[link].receive().await?;
                let mut heard = self.heard.borrow_mut();
                match report {
                    Report::Answer(id, answer) => drop(heard.answers.insert((link, id), answer)),
                    Report::Journal(line) => heard.journal.push(line),
                    Report::Tally(id, tally) => {
                        if let Some(tallies) = heard.tallies.get(&id) {
                            tallies.borrow_mut().insert(link, tally);
                        }
                    }
                    Report::Leaving(why) => return Err::<Infallible, _>(why),
                }
                self.changed.notify_waiters();
            }
        };
        let why = tokio::select! {
            biased;
            Err(why) = receive => why,
            why = self.links[link].keep_up() => why,
        };
        self.heard.borrow_mut().lost.push((link, why));
        self.changed.notify_waiters();
    }

    fn present(&self) -> Vec<usize> {
        let heard = self.heard.borrow();
        let is_present = |link: &usize| heard.lost.iter().all(|(lost, _)| lost != link);
        (0..self.links.len()).filter(is_present).collect()
    }

    pub(super) fn is_whole(&self) -> bool {
        self.heard.borrow().lost.is_empty()
    }

    /// Waits until `pick` finds something. Meanwhile the shards' journals flow into the session's.
    async fn until<T>(
        &self,
        session: &Session,
        pick: impl Fn(&mut Heard) -> Option<Result<T, Stop>>,
    ) -> Result<T, Stop> {
        loop {
            let changed = self.changed.notified();
            let lines = std::mem::take(&mut self.heard.borrow_mut().journal);
            lines.into_iter().try_for_each(|line| session.adopt(line))?;
            if let Some(found) = pick(&mut self.heard.borrow_mut()) {
                return found;
            }
            changed.await;
        }
    }

    async fn answer(&self, session: &Session, link: usize, id: u64) -> Result<Answer, Stop> {
        self.until(session, |heard| match heard.answers.remove(&(link, id)) {
            Some(Answer::Failed(why)) => {
                Some(Err(Stop::broken(format!("shard {}: {why}", link + 1))))
            }
            Some(answer) => Some(Ok(answer)),
            None => (heard.lost.iter().find(|(lost, _)| *lost == link)).map(|lost| Err(loss(lost))),
        })
        .await
    }

    fn next_id(&self) -> u64 {
        self.last_id.replace(self.last_id.get() + 1)
    }

    /// Does a run's `phases` once every shard is ready, unless one is lost.
    pub(super) async fn lead(
        &self,
        plan: &Plan,
        run: &RunInfo,
        session: &Session,
        phases: impl Future<Output = Result<(), Stop>>,
    ) -> Result<(), Stop> {
        let id = self.next_id();
        let begin = Command::Begin {
            id,
            variant: plan.variant.clone(),
            run: run.clone(),
        };
        let work = async {
            self.links.iter().for_each(|link| link.send(&begin));
            try_join_all((0..self.links.len()).map(|link| self.answer(session, link, id))).await?;
            phases.await
        };
        tokio::select! {
            biased;
            lost = self.until(session, |heard| heard.lost.first().map(|lost| Err(loss(lost)))) => lost,
            outcome = work => outcome,
        }
    }

    /// Gives an order to each of the first shards. They stop if the `PendingOrders` is dropped
    /// before they are done.
    pub(super) fn prepare(&self, orders: Vec<Order>) -> PendingOrders<'_> {
        let (id, links) = (self.next_id(), &self.links[..orders.len()]);
        for (link, order) in links.iter().zip(orders) {
            link.send(&Command::Prepare { id, order });
        }
        PendingOrders {
            coordinator: self,
            id,
            links,
            is_done: Cell::new(false),
        }
    }

    /// Returns once no shard writes any more. Fails if one cannot say so.
    pub(super) async fn halt(&self, session: &Session) -> Result<(), Stop> {
        let id = self.next_id();
        let halt = async |(index, link): (usize, &Link)| {
            link.send(&Command::Halt { id });
            // One that has not started has written nothing, and finds this waiting if it does.
            if link.has_peer()
                && let Answer::Halted(requests) = self.answer(session, index, id).await?
            {
                self.heard.borrow_mut().requests.insert(index, requests);
            }
            Ok(())
        };
        let outcomes = join_all(self.links.iter().enumerate().map(halt)).await;
        self.heard.borrow_mut().answers.clear();
        outcomes.into_iter().collect()
    }

    /// Adds the other shards' requests in the run that has just been halted.
    pub(in crate::run) fn add_requests(&self, all: &mut Requests) {
        for (_, theirs) in self.heard.borrow_mut().requests.drain() {
            all.total += theirs.total;
            all.retries += theirs.retries;
            for (sums, counts) in [
                (&mut all.by_verb, theirs.by_verb),
                (&mut all.by_status, theirs.by_status),
            ] {
                for (key, count) in counts {
                    *sums.entry(key).or_default() += count;
                }
            }
        }
    }

    pub(in crate::run) fn dues(&self, run: &RunInfo) -> Dues {
        Dues {
            run: run.id.clone(),
            epoch: self.epoch,
        }
    }
}

fn loss((link, why): &(usize, String)) -> Stop {
    Stop::broken(format!("shard {} is lost: {why}", link + 1))
}

/// Orders that are under way.
pub(super) struct PendingOrders<'a> {
    coordinator: &'a Coordinator,
    id: u64,
    /// The first links, which have one each.
    links: &'a [Link],
    is_done: Cell<bool>,
}

impl PendingOrders<'_> {
    /// Starts them together, this long from now.
    pub async fn start(&self, notice: Duration) -> Start {
        join_all(self.links.iter().map(Link::nearly_flushed)).await;
        let (id, here) = (self.id, Instant::now() + notice);
        let seconds = (here - self.coordinator.epoch).as_secs_f64();
        self.tell(&Command::Start { id, at: seconds });
        Start { here, seconds }
    }

    pub fn stop(&self) {
        self.tell(&Command::Stop { id: self.id });
    }

    fn tell(&self, command: &Command) {
        self.links.iter().for_each(|link| link.send(command));
    }

    pub fn tallies(&self) -> Tallies {
        let mut heard = self.coordinator.heard.borrow_mut();
        Rc::clone(heard.tallies.entry(self.id).or_default())
    }

    /// The next answer of each.
    pub async fn answers(&self, session: &Session) -> Result<Vec<Answer>, Stop> {
        let links = 0..self.links.len();
        try_join_all(links.map(|link| self.coordinator.answer(session, link, self.id))).await
    }

    pub async fn done(&self, session: &Session) -> Result<Vec<Done>, Stop> {
        let done = |answer| match answer {
            Answer::Done(done) => Ok(done),
            _ => Err(Stop::broken("a shard answered out of turn")),
        };
        let answers = self.answers(session).await?;
        self.is_done.set(true);
        answers.into_iter().map(done).collect()
    }
}

impl Drop for PendingOrders<'_> {
    fn drop(&mut self) {
        self.coordinator.heard.borrow_mut().tallies.remove(&self.id);
        if !self.is_done.get() {
            self.tell(&Command::Cancel { id: self.id });
        }
    }
}
