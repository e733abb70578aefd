//! Watches whose connection misbehaves.

use super::*;
use crate::proxy::{Break, Fault, Rule};

/// A watch of the Secrets `a` and `b`. A backlog has time to arrive on a busy machine.
async fn watching(timing: Timing) -> (Space, Observer) {
    let space = Space::new().await;
    space.add("a").await;
    space.add("b").await;
    let timing = Timing {
        settle: Duration::from_millis(700),
        ..timing
    };
    let observer = Observer::synced(space.query("secrets").await, timing).await;
    (space, observer)
}

#[tokio::test]
async fn an_expired_watch_reports_what_differs() {
    for as_event in [true, false] {
        let (space, mut observer) = watching(Observer::timing()).await;
        space.add("same").await;
        observer.until("put same").await;
        observer.proxy.break_next_watch("", Break::Stall);
        space.delete("secrets", "a").await;
        space
            .patch("secrets", "b", json!({"stringData": {"k": "v"}}))
            .await;
        if as_event {
            observer.proxy.break_next_watch("", Break::Expire);
        } else {
            observer
                .proxy
                .inject(Rule::new(Fault::Status(410)).watch(true));
            observer.proxy.break_next_watch("", Break::Cut);
        }
        let story = [
            "blind",
            "relisting",
            "put b late",
            "gone a late",
            "listed",
            "resumed with loss",
        ];
        assert_eq!(observer.until("resumed").await, story);
        space.add("c").await;
        assert_eq!(observer.until("put").await, ["put c"]);
    }
}

#[tokio::test]
async fn a_broken_stream_resumes_with_no_list() {
    let (space, mut observer) = watching(Observer::timing()).await;
    for (name, how) in [
        ("c", Break::Cut),
        ("d", Break::Close),
        ("e", Break::CutMidLine),
    ] {
        let first = if how == Break::CutMidLine {
            how
        } else {
            Break::Stall
        };
        observer.proxy.break_next_watch("", first);
        space.add(name).await;
        if how != first {
            observer.proxy.break_next_watch("", how);
        }
        assert_eq!(
            observer.until("resumed").await,
            ["blind", &format!("put {name} late"), "resumed"]
        );
    }
    assert_eq!(observer.requests(false).len(), 1);
}

#[tokio::test]
async fn a_stalled_stream_and_an_unanswered_request_are_noticed() {
    let space = Space::new().await;
    let second = Duration::from_secs(1);
    let timing = Timing {
        stream: second,
        grace: 2 * second,
        settle: second,
        ..Observer::timing()
    };
    let mut observer = Observer::idle(timing).await;
    observer
        .proxy
        .inject(Rule::new(Fault::Body(Break::Stall)).watch(true));
    observer.proxy.inject(Rule::new(Fault::Hang).watch(true));
    observer.watcher.start(0, space.query("secrets").await);
    observer.until("listed").await;
    space.add("a").await;
    assert_eq!(
        observer.until("resumed").await,
        ["blind", "put a late", "resumed"]
    );
}

#[test]
fn the_default_deadlines_notice_a_stall_within_30_seconds() {
    let timing = Timing::default();
    assert!(timing.stream + timing.grace < Duration::from_secs(30));
}

#[tokio::test]
async fn catching_up_on_a_stalled_stream_loses_nothing() {
    let (space, mut observer) = watching(Timing {
        replay: Duration::from_secs(1),
        lag: Duration::from_secs(1),
        ..Observer::timing()
    })
    .await;
    observer.proxy.break_next_watch("", Break::Stall);
    space.delete("secrets", "a").await;
    assert_eq!(
        observer.catch_up().await,
        ["blind", "gone a late", "resumed", "caught up"]
    );

    observer.proxy.break_next_watch("", Break::Stall);
    space.add("brief").await;
    space.delete("secrets", "brief").await;
    let story = [
        "blind",
        "put brief late",
        "gone brief late",
        "resumed",
        "caught up",
    ];
    assert_eq!(observer.catch_up().await, story);
}

#[tokio::test]
async fn catching_up_lists_when_no_stream_delivers() {
    let (space, mut observer) = watching(Timing {
        lag: Duration::from_secs(1),
        ..Observer::timing()
    })
    .await;
    observer.proxy.break_next_watch("", Break::Stall);
    observer
        .proxy
        .inject(Rule::new(Fault::Body(Break::Stall)).watch(true).always());
    space.add("c").await;
    let story = observer.catch_up().await;
    assert_eq!(
        story[story.len() - 4..],
        ["put c late", "listed", "resumed with loss", "caught up"]
    );
}

#[tokio::test]
async fn refusals_are_retried_after_the_time_asked() {
    let (space, mut observer) = watching(Observer::timing()).await;
    for fault in [
        Fault::RetryAfter(429, 1),
        Fault::Status(503),
        Fault::Status(401),
        Fault::Cut,
    ] {
        observer.proxy.break_next_watch("", Break::Stall);
        observer.proxy.inject(Rule::new(fault).watch(true));
    }
    space.add("c").await;
    observer.proxy.break_next_watch("", Break::Cut);
    assert_eq!(
        observer.until("resumed").await,
        ["blind", "put c late", "resumed"]
    );
    let requests = observer.requests(true);
    assert_eq!(requests.len(), 6);
    assert!(requests[2].at - requests[1].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_restart_of_the_api_server_shows_as_blindness_and_loses_no_object() {
    let (sandbox, _logs) = crate::sandbox::testing::start().await.unwrap();
    let space = Space::on(sandbox.kubeconfig()).await;
    space.add("a").await;
    let mut observer = Observer::of(sandbox.kubeconfig(), Observer::timing()).await;
    observer.watcher.start(0, space.query("secrets").await);
    observer.until("listed").await;

    let restart = sandbox.restart("apiserver", true).unwrap();
    restart.ended().await;
    assert_eq!(observer.until("blind").await, ["blind"]);
    restart.start().await.unwrap();
    space.add("b").await;
    let story = observer.catch_up().await;
    let times = |word| story.iter().filter(|told| told.starts_with(word)).count();
    assert_eq!(
        ["blind", "resumed", "put b"].map(times),
        [0, 1, 1],
        "{story:?}"
    );
    assert_eq!(observer.names(), ["a", "b"]);
}

#[tokio::test]
async fn streams_that_end_at_once_back_off_and_then_fail() {
    for how in [Break::Close, Break::Expire] {
        let timing = Timing {
            give_up: Duration::from_secs(1),
            ..Observer::timing()
        };
        let (_space, mut observer) = watching(timing).await;
        observer.proxy.break_next_watch("", Break::Stall);
        observer
            .proxy
            .inject(Rule::new(Fault::Body(how)).watch(true).always());
        observer.proxy.break_next_watch("", how);
        let failure = observer.until("failed").await.pop().unwrap();
        assert!(failure.contains("down for over 1s"), "{failure}");
        assert!(observer.requests(true).len() < 10, "it spun");
    }
}

#[tokio::test]
async fn a_broken_first_list_is_tried_again() {
    let space = Space::new().await;
    space.add("a").await;
    let mut observer = Observer::idle(Timing {
        stream: Duration::from_secs(1),
        grace: Duration::from_secs(2),
        ..Observer::timing()
    })
    .await;
    for how in [Break::CutMidLine, Break::Close, Break::Stall] {
        observer
            .proxy
            .inject(Rule::new(Fault::Body(how)).path("secrets"));
    }
    observer.watcher.start(0, space.query("secrets").await);
    assert_eq!(
        observer.until("listed").await,
        ["relisting", "put a", "listed"]
    );
}

#[tokio::test]
async fn a_passing_404_removes_no_object() {
    let (_space, mut observer) = watching(Observer::timing()).await;
    observer.proxy.break_next_watch("", Break::Stall);
    observer
        .proxy
        .inject(Rule::new(Fault::Status(404)).times(3));
    observer.proxy.break_next_watch("", Break::Cut);
    assert_eq!(
        observer.until("resumed").await,
        ["blind", "relisting", "listed", "resumed with loss"]
    );
}

#[tokio::test]
async fn a_denial_or_a_bad_selector_fails_at_once() {
    let space = Space::new().await;
    let mut observer = Observer::idle(Observer::timing()).await;
    observer
        .proxy
        .inject(Rule::new(Fault::Status(403)).watch(true));
    observer.watcher.start(0, space.query("secrets").await);
    let failure = observer.until("failed").await.pop().unwrap();
    assert_eq!(
        failure,
        "failed: cannot watch `secrets`: the server answered 403: injected by the proxy"
    );
    assert_eq!(observer.catch_up().await, ["caught up"]);

    observer.watcher.start(
        1,
        Query {
            selector_fields: Some("colour=red".into()),
            ..space.query("secrets").await
        },
    );
    let story = observer.until("failed").await;
    assert!(
        matches!(&story[..], [failure] if failure.contains("colour")),
        "{story:?}"
    );
}

#[tokio::test]
async fn random_writes_and_faults_add_up_to_the_servers_state() {
    let (space, mut observer) = watching(Observer::timing()).await;
    let mut random = fastrand::Rng::with_seed(7);
    let mut expected = HashMap::from([("a".to_owned(), None), ("b".to_owned(), None)]);
    for round in 0..120 {
        let name = random.char('a'..='f').to_string();
        let written = if !expected.contains_key(&name) {
            space.add(&name).await
        } else if random.bool() {
            space
                .patch(
                    "secrets",
                    &name,
                    json!({"stringData": {"round": round.to_string()}}),
                )
                .await
        } else {
            space.delete("secrets", &name).await;
            expected.remove(&name);
            continue;
        };
        expected.insert(
            name,
            written["metadata"]["resourceVersion"]
                .as_str()
                .map(str::to_owned),
        );
        let faults = [Break::Cut, Break::CutMidLine, Break::Expire];
        if let Some(how) = faults.get(random.usize(..30)) {
            observer.proxy.break_next_watch("", *how);
        }
    }
    observer.catch_up().await;
    assert_eq!(observer.objects.len(), expected.len());
    for object in observer.objects.values() {
        assert_eq!(expected[&*object.name], Some(object.version.to_string()));
    }
}
