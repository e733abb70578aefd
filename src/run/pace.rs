//! When each request of a step is due, and how well the step kept to that.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use crate::cluster::{Exchange, Gate};
use crate::load::{Histogram, Outcome};
use crate::plan::{Counted, Pace, Shape};
use crate::results::Load;
use crate::run::Stop;
use crate::run::counted::Requests;

/// How much longer than the requests their replies may be spread out, by chance alone.
const REPLY_SLACK: Duration = Duration::from_millis(250);

tokio::task_local! {
    /// How long after it was due the latest request of an item was let go.
    static LATENESS: Cell<Duration>;
}

/// One shard's part of a step: every `shards`th item, and the slot of each.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Share {
    pub index: usize,
    pub shards: usize,
}

impl Share {
    pub fn of<I: Iterator>(self, all: I) -> impl Iterator<Item = I::Item> + use<I> {
        all.skip(self.index).step_by(self.shards)
    }
}

/// How one shard kept to its share. Its moments count from the start of the schedule.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    slots_taken: u64,
    latest_slot: f64,
    sent: u64,
    first_and_last_sent: Option<(Duration, Duration)>,
    first_done: Option<Duration>,
    total_lateness: Duration,
    max_lateness: Duration,
    requests: Requests,
}

pub struct Pacer {
    pace: Pace,
    /// How many pacers share the rate.
    shards: f64,
    state: RefCell<State>,
    /// Empty unless the step has `as`.
    requests: Rc<RefCell<Requests>>,
}

#[derive(Default)]
struct State {
    start: Option<Instant>,
    schedule: Option<Box<dyn Iterator<Item = f64>>>,
    slots_taken: u64,
    /// Seconds from the first slot to the latest.
    latest_slot: f64,
    /// The earliest that the next retry or follow-up may go.
    next_extra: Option<Instant>,
    sent: u64,
    first_sent: Option<Instant>,
    last_sent: Option<Instant>,
    first_done: Option<Instant>,
    total_lateness: Duration,
    max_lateness: Duration,
    done: u64,
}

impl Pacer {
    pub fn new(pace: &Pace) -> Pacer {
        Pacer {
            pace: pace.clone(),
            shards: 1.0,
            requests: Rc::default(),
            state: RefCell::new(State {
                schedule: pace
                    .shape
                    .clone()
                    .map(|shape| Box::new(shape.schedule()) as _),
                ..State::default()
            }),
        }
    }

    /// For a share of the schedule that begins at `start`, and of the concurrency.
    pub fn sharing(pace: &Pace, share: Share, start: Instant) -> Pacer {
        let mut pacer = Pacer::new(pace);
        pacer.pace.concurrency = share.of(0..pace.concurrency).count();
        pacer.shards = share.shards as f64;
        let state = pacer.state.get_mut();
        state.start = Some(start);
        state.schedule = (state.schedule.take()).map(|all| Box::new(share.of(all)) as _);
        pacer
    }

    pub fn tally(&self, start: Instant) -> Tally {
        let state = self.state.borrow();
        let sent = state.first_sent.zip(state.last_sent);
        Tally {
            slots_taken: state.slots_taken,
            latest_slot: state.latest_slot,
            sent: state.sent,
            first_and_last_sent: sent.map(|(first, last)| (first - start, last - start)),
            first_done: state.first_done.map(|first| first - start),
            total_lateness: state.total_lateness,
            max_lateness: state.max_lateness,
            requests: self.requests.borrow().clone(),
        }
    }

    /// Counts a share's requests as this pacer's own.
    pub fn absorb(&self, tally: &Tally, start: Instant) {
        let mut state = self.state.borrow_mut();
        self.requests.borrow_mut().merge(&tally.requests);
        state.slots_taken += tally.slots_taken;
        state.latest_slot = state.latest_slot.max(tally.latest_slot);
        state.sent += tally.sent;
        if let Some((first, last)) = tally.first_and_last_sent {
            state.first_sent = state.first_sent.into_iter().chain([start + first]).min();
            state.last_sent = state.last_sent.max(Some(start + last));
        }
        let first_done = tally.first_done.map(|first| start + first);
        state.first_done = state.first_done.into_iter().chain(first_done).min();
        state.total_lateness += tally.total_lateness;
        state.max_lateness = state.max_lateness.max(tally.max_lateness);
    }

    pub fn counted(&self) -> Option<&Counted> {
        self.pace.counted.as_ref()
    }

    /// Tells its requests so far, to the source that `as` makes.
    pub fn snapshot(&self, start: Instant) -> impl Fn() -> (Requests, Instant, Instant) + use<> {
        let requests = self.requests.clone();
        move || (requests.borrow().clone(), start, Instant::now())
    }

    /// Starts `send` for each item when it is due, whether or not earlier ones have finished, with
    /// at most the step's concurrency in flight. The first error ends all of them.
    pub async fn drive<T, F>(
        &self,
        items: impl Iterator<Item = Result<T, Stop>>,
        send: impl Fn(T, Instant) -> F,
    ) -> Result<(), Stop>
    where
        F: Future<Output = Result<(), Stop>>,
    {
        let timed = stream::iter(items)
            .then(|item| async { Ok::<_, Stop>((item?, self.release(self.slot()).await)) });
        let send = &send;
        let finish = |(item, due): (T, Instant)| async move {
            LATENESS
                .scope(due.elapsed().into(), send(item, due))
                .await?;
            let mut state = self.state.borrow_mut();
            state.done += 1;
            state.first_done.get_or_insert_with(Instant::now);
            Ok(())
        };
        timed
            .try_for_each_concurrent(self.pace.concurrency, finish)
            .await
    }

    /// Waits for a turn for a request that follows another: a retry, or the next document. It takes
    /// a slot like any other, but does not make up for lost time.
    pub async fn extra_turn(&self) -> Instant {
        let slot = self.slot().max(Instant::now());
        let due = self
            .state
            .borrow()
            .next_extra
            .map_or(slot, |next| next.max(slot));
        self.state.borrow_mut().next_extra = self
            .pace
            .shape
            .as_ref()
            .map(|shape| due + Duration::from_secs_f64(self.shards / shape.peak()));
        self.release(due).await;
        _ = LATENESS.try_with(|lateness| lateness.set(due.elapsed()));
        due
    }

    fn slot(&self) -> Instant {
        let mut state = self.state.borrow_mut();
        let Some(offset) = state.schedule.as_mut().and_then(Iterator::next) else {
            return Instant::now();
        };
        state.slots_taken += 1;
        state.latest_slot = offset;
        *state.start.get_or_insert_with(Instant::now) + Duration::from_secs_f64(offset)
    }

    async fn release(&self, due: Instant) -> Instant {
        if due > Instant::now() {
            sleep_until(due).await;
        }
        let (mut state, now) = (self.state.borrow_mut(), Instant::now());
        state.sent += 1;
        state.first_sent.get_or_insert(now);
        state.last_sent = Some(now);
        state.total_lateness += now - due;
        state.max_lateness = state.max_lateness.max(now - due);
        due
    }

    /// A time within which this many requests cannot all have been sent.
    pub fn least_time(&self, requests: u64) -> Duration {
        // Any earlier slot is a bound too, and a schedule is walked one slot at a time.
        const FURTHEST: u64 = 100_000;
        let schedule = self.pace.shape.iter().flat_map(|s| s.clone().schedule());
        let last = schedule.take(requests.min(FURTHEST) as usize).last();
        Duration::from_secs_f64(last.unwrap_or(0.0).min(86_400.0))
    }

    /// How many requests left in a second, whether or not they were answered.
    pub fn sending_rate(&self) -> Option<f64> {
        let state = self.state.borrow();
        let (first, last) = state.first_sent.zip(state.last_sent)?;
        (last > first).then(|| (state.sent - 1) as f64 / (last - first).as_secs_f64())
    }

    /// How many items have finished.
    pub fn done(&self) -> u64 {
        self.state.borrow().done
    }

    pub fn load(&self, step: &str) -> Option<Load> {
        let state = self.state.borrow();
        let (first, last) = state.first_sent.zip(state.last_sent)?;
        let rate_asked = self.pace.shape.as_ref().and_then(|shape| {
            let mean = (state.slots_taken - 1) as f64 / state.latest_slot;
            if *shape == Shape::steady(shape.rate) {
                Some(shape.rate)
            } else {
                Some(mean).filter(|mean| mean.is_finite())
            }
        });
        let (seconds, sending) = (first.elapsed().as_secs_f64(), last - first);
        // How fast requests left is the step's rate only if their replies kept up with them.
        let answering = state.first_done.unwrap_or(first).elapsed();
        let kept_up = answering <= sending + sending.min(REPLY_SLACK);
        let rate_reached = match self.sending_rate() {
            Some(rate) if rate_asked.is_some() && kept_up => rate,
            _ => state.sent as f64 / seconds,
        };
        Some(Load {
            step: step.to_owned(),
            requests: state.sent,
            seconds,
            rate_asked,
            rate_reached: Some(rate_reached).filter(|rate| state.sent > 1 && rate.is_finite()),
            mean_lateness: state.total_lateness.as_secs_f64() / state.sent as f64,
            max_lateness: state.max_lateness.as_secs_f64(),
            latencies: vec![],
        })
    }
}

impl Gate for Pacer {
    fn pass(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async { _ = self.extra_turn().await })
    }

    /// Only the writes count, and not the reads and dry runs that make them safe.
    fn ended(&self, exchange: Exchange) {
        if self.pace.counted.is_none() || !["create", "patch", "delete"].contains(&exchange.verb) {
            return;
        }
        let mut seconds = Histogram::default();
        seconds.record(LATENESS.try_with(Cell::get).unwrap_or_default() + exchange.took);
        let labels = [("verb", exchange.verb), ("resource", &exchange.resource())]
            .into_iter()
            .collect();
        let outcome = exchange.status.map_or(Outcome::Connection, Outcome::Status);
        (self.requests.borrow_mut()).add(&labels, outcome, &seconds, exchange.bytes as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn load_of(rate: f64, concurrency: usize, reply: Duration) -> Load {
        let pacer = Pacer::new(&Pace {
            shape: Some(Shape::steady(rate)),
            concurrency,
            counted: None,
        });
        let send = |_, _| async move {
            tokio::time::sleep(reply).await;
            Ok(())
        };
        pacer.drive((0..100).map(Ok), send).await.unwrap();
        pacer.load("").unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn slow_replies_do_not_delay_the_next_request() {
        let load = load_of(50.0, 512, Duration::from_millis(200)).await;
        assert_eq!(load.requests, 100);
        assert!((load.seconds - 2.18).abs() < 0.005, "{load:?}");
        assert!((load.rate_reached.unwrap() - 50.0).abs() < 0.05, "{load:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_leave_faster_than_they_are_answered_have_the_rate_of_their_replies() {
        for shape in [None, Some(Shape::steady(1e6))] {
            let pacer = Pacer::new(&Pace {
                shape,
                concurrency: 16,
                counted: None,
            });
            let send = |queued: u64, _| async move {
                tokio::time::sleep(Duration::from_millis(10 * queued)).await;
                Ok(())
            };
            pacer.drive((1..=16).map(Ok), send).await.unwrap();
            let load = pacer.load("").unwrap();
            assert!((load.rate_reached.unwrap() - 100.0).abs() < 2.0, "{load:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_bound_on_requests_in_flight_shows_as_lateness() {
        let load = load_of(50.0, 1, Duration::from_millis(200)).await;
        assert!((load.rate_reached.unwrap() - 5.0).abs() < 0.05, "{load:?}");
        assert!((load.max_lateness - 17.82).abs() < 0.2, "{load:?}");
    }
}
