//! The timing of waits and holds, on a paused clock and with events made by hand.

use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep, timeout};

use crate::plan::{Flag, Measure, Op, Probe, Set, Term, Timer, Type, Value};
use crate::run::observer::{Feed, Observer};
use crate::run::world::{Aim, Expectation, Store, Verdict};
use crate::syntax::expression::Operator;
use crate::watch::{Event, EventType, Object, Query, Uid};

#[derive(Clone)]
struct Events(UnboundedSender<Vec<Event>>);

impl Events {
    fn send(&self, late: bool, changes: impl IntoIterator<Item = EventType>) {
        let event = |change| Event {
            watch: 0,
            at: Instant::now(),
            late,
            change,
        };
        self.0
            .send(changes.into_iter().map(event).collect())
            .unwrap();
    }

    /// Sends each change so many milliseconds after the one before.
    async fn play(&self, script: impl IntoIterator<Item = (u64, EventType)>) {
        for (pause, change) in script {
            sleep(ms(pause)).await;
            self.send(false, [change]);
        }
    }
}

impl Feed for Events {
    fn start(&self, _: usize, _: Query) {}

    fn catch_up(&self, _: usize) {
        self.send(false, [EventType::CaughtUp]);
    }
}

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn pod(id: u64, version: u64, ready: bool) -> Object {
    let uid = Uid::parse(&format!("00000000-0000-0000-0000-{id:012}"));
    Object {
        uid,
        name: format!("p{id}").into(),
        version,
        ready,
        ..Object::default()
    }
}

fn put(id: u64, version: u64, ready: bool) -> EventType {
    EventType::Put(pod(id, version, ready))
}

fn ready() -> Term {
    Term::new(Op::Flag(Flag::Ready), Type::Bool, "ready")
}

fn ready_pods() -> Term {
    Set::whole(0).narrowed(ready()).count()
}

fn at_least(count: f64) -> Term {
    let op = Op::Binary(
        Operator::AtLeast,
        ready_pods(),
        Term::constant(Value::number(count), "n"),
    );
    Term::new(op, Type::Bool, "")
}

fn timer() -> Timer {
    Timer::new(Set::whole(0), ready(), Measure::TimeTo)
}

/// An empty selection, in a phase that has just begun and follows `condition`.
fn phase(condition: &Term) -> (Observer, Events, Instant) {
    let (sender, receiver) = unbounded_channel();
    let events = Events(sender);
    let observer = Observer::new(vec![Store::new("pods")], Box::new(events.clone()), receiver);
    events.send(
        false,
        [EventType::Relisting, EventType::Listed { version: 1 }],
    );
    let start = Instant::now();
    observer
        .edit()
        .begin(start, [condition].into_iter(), [timer()].iter());
    (observer, events, start)
}

async fn during<T>(
    observer: &Observer,
    script: impl Future<Output = ()>,
    work: impl Future<Output = T>,
) -> T {
    tokio::select! {
        _ = async { tokio::join!(observer.pump(), script) } => unreachable!(),
        done = timeout(Duration::from_secs(3600), work) => done.expect("it is decided"),
    }
}

/// Waits from now. The milestone in milliseconds, or when it was true too early.
async fn wait(
    observer: &Observer,
    start: Instant,
    condition: &Term,
    not_before: u64,
    steady_for: u64,
) -> Result<u128, u128> {
    let from = Instant::now();
    let aim = Aim::Reach {
        from,
        earliest: from + ms(not_before),
        steady_for: ms(steady_for),
    };
    match observer
        .reach(condition, aim, Some(|| false))
        .await
        .unwrap()
        .verdict()
    {
        Some(Verdict::Reached(stamp)) => Ok((stamp.at - start).as_millis()),
        Some(Verdict::Violated(stamp, _)) => Err((stamp.at - start).as_millis()),
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_milestone_is_the_event_that_last_made_it_true_even_before_its_step() {
    let condition = at_least(1.0);
    let (observer, events, start) = phase(&condition);
    let script = events.play([
        (100, put(1, 2, true)),
        (100, put(1, 3, false)),
        (100, put(1, 4, true)),
    ]);
    let work = async {
        sleep(ms(5000)).await;
        wait(&observer, start, &condition, 0, 0).await
    };
    assert_eq!(during(&observer, script, work).await, Ok(300));
}

#[tokio::test(start_paused = true)]
async fn a_moment_of_truth_within_one_batch_ends_a_wait() {
    let condition = at_least(1.0);
    let (observer, events, start) = phase(&condition);
    let script = async {
        sleep(ms(40)).await;
        events.send(false, [put(1, 2, true), put(1, 3, false)]);
    };
    assert_eq!(
        during(&observer, script, wait(&observer, start, &condition, 0, 0)).await,
        Ok(40)
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_does_not_pass_on_the_state_before_our_write() {
    let condition = at_least(1.0);
    let (observer, events, start) = phase(&condition);
    events.send(false, [put(1, 2, true)]);
    observer.edit().stores[0].expect(Expectation::Version(3));
    let script = events.play([(500, put(1, 3, false)), (200, put(1, 4, true))]);
    assert_eq!(
        during(&observer, script, wait(&observer, start, &condition, 0, 0)).await,
        Ok(700)
    );
}

#[tokio::test(start_paused = true)]
async fn for_starts_again_after_a_break_and_gives_the_start_of_the_last_stretch() {
    let condition = at_least(1.0);
    let (observer, events, start) = phase(&condition);
    let script = events.play([
        (100, put(1, 2, true)),
        (900, put(1, 3, false)),
        (500, put(1, 4, true)),
    ]);
    assert_eq!(
        during(
            &observer,
            script,
            wait(&observer, start, &condition, 0, 1000)
        )
        .await,
        Ok(1500)
    );
    assert_eq!(start.elapsed(), ms(2500));
}

#[tokio::test(start_paused = true)]
async fn for_counts_only_time_within_its_step_and_after_lost_events() {
    let condition = at_least(0.0);
    let (observer, events, start) = phase(&condition);
    let script = events.play([(2500, EventType::Resumed { events_lost: true })]);
    let work = async {
        sleep(ms(2000)).await;
        wait(&observer, start, &condition, 0, 1000).await
    };
    assert_eq!(during(&observer, script, work).await, Ok(0));
    assert_eq!(start.elapsed(), ms(3500));
}

#[tokio::test(start_paused = true)]
async fn true_before_not_before_fails() {
    for (not_before, outcome) in [(301, Err(300)), (300, Ok(300))] {
        let condition = at_least(1.0);
        let (observer, events, start) = phase(&condition);
        let script = events.play([(300, put(1, 2, true))]);
        assert_eq!(
            during(
                &observer,
                script,
                wait(&observer, start, &condition, not_before, 0)
            )
            .await,
            outcome
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_breaks_on_one_event_but_not_on_a_half_read_list() {
    let relist = vec![
        EventType::Relisting,
        EventType::Gone(pod(1, 3, true)),
        put(2, 4, true),
        EventType::Listed { version: 5 },
    ];
    for (changes, breaks) in [
        (vec![put(1, 3, false), put(1, 4, true)], true),
        (relist, false),
    ] {
        let condition = at_least(1.0);
        let (observer, events, start) = phase(&condition);
        events.send(false, [put(1, 2, true)]);
        // Only a watched selection is ever half read.
        observer.edit().stores[0].query = Some(any_query());
        let script = async {
            sleep(ms(10)).await;
            events.send(false, changes);
        };
        let goal = during(
            &observer,
            script,
            observer.keep(&condition, start + ms(1000)),
        )
        .await
        .unwrap();
        assert_eq!(
            matches!(goal.verdict(), Some(Verdict::Violated(..))),
            breaks
        );
    }
}

fn any_query() -> Query {
    let kind = crate::cluster::Kind {
        group: String::new(),
        version: "v1".into(),
        kind: "Pod".into(),
        plural: "pods".into(),
        namespaced: true,
    };
    Query {
        kind,
        namespace: None,
        name: None,
        labels: None,
        selector_fields: None,
        owned: None,
        fields: vec![],
    }
}

/// Random puts, deletes and relists, against a plain recount of what was sent.
#[tokio::test(start_paused = true)]
async fn counts_episodes_and_timers_match_a_recount() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let condition = at_least(4.0);
        let episodes = Term::new(
            Op::Probe(Probe::Episodes(condition.clone())),
            Type::Number,
            "",
        );
        let (observer, events, _) = phase(&condition);
        observer.edit().stores[0].query = Some(any_query());
        let (mut live, mut ever_ready) = (
            std::collections::BTreeMap::new(),
            std::collections::HashSet::new(),
        );
        let (mut made, mut turned, mut was_true) = (0, 0, false);
        for version in 2..300 {
            let is_relist = random.u8(..10) == 0;
            let mut changes = Vec::new();
            for _ in 0..if is_relist { random.usize(..6) } else { 1 } {
                let existing = random.choice(live.keys().copied().collect::<Vec<u64>>());
                let id = existing
                    .filter(|_| random.u8(..3) > 0)
                    .unwrap_or_else(|| (made += 1, made).1);
                if live.contains_key(&id) && random.bool() {
                    live.remove(&id);
                    changes.push(EventType::Gone(pod(id, version, false)));
                } else {
                    live.insert(id, random.bool());
                    ever_ready.extend(live[&id].then_some(id));
                    changes.push(put(id, version, live[&id]));
                }
            }
            if is_relist {
                changes.insert(0, EventType::Relisting);
                changes.push(EventType::Listed { version });
            }
            events.send(is_relist, changes);
            let recount = live.values().filter(|ready| **ready).count();
            turned += u32::from(recount >= 4 && !was_true);
            was_true = recount >= 4;
            let world = observer.edit();
            assert_eq!(
                world.at().eval(&ready_pods()),
                Ok(Value::number(recount as f64)),
                "seed {seed}"
            );
            assert_eq!(
                world.at().eval(&episodes),
                Ok(Value::number(turned.into())),
                "seed {seed}"
            );
            let (timing, store) = world.timing(&timer()).unwrap();
            let latency = timing.latency(store);
            assert_eq!(
                (latency.count, latency.unfinished),
                (made, made - ever_ready.len() as u64),
                "seed {seed}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn events_are_not_batched_under_a_condition_that_reads_more_than_one_watch() {
    let minds_order = |condition: &Term| {
        let stores = vec![Store::new("pods"), Store::new("nodes")];
        let mut world = crate::run::world::World::new(stores);
        world.begin(Instant::now(), [condition].into_iter(), [].iter());
        world.minds_order()
    };
    let above = |other| {
        Term::new(
            Op::Binary(Operator::AtLeast, ready_pods(), other),
            Type::Bool,
            "",
        )
    };
    assert!(!minds_order(&at_least(1.0)));
    assert!(!minds_order(&above(Set::whole(0).count())));
    assert!(minds_order(&above(Set::whole(1).count())));
    assert!(minds_order(&above(Term::new(
        Op::Probe(Probe::Elapsed),
        Type::Duration,
        ""
    ))));
}
