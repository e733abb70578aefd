//! Watches of a healthy API server.

use super::*;
use crate::cluster::{Ownership, RUN_LABEL, Ref};
use crate::watch::near_misses;

#[tokio::test]
async fn a_rollout_is_followed_with_one_list() {
    let space = Space::new().await;
    let fields = vec![
        Field::Requests("cpu".into()),
        Field::Path(path("status phase")),
    ];
    let mut pods = Observer::synced(
        Query {
            fields,
            ..space.query("pods").await
        },
        Observer::timing(),
    )
    .await;
    let named = Query {
        name: Some("web".into()),
        ..space.query("deploy").await
    };
    let mut web = Observer::synced(named, Observer::timing()).await;
    let container =
        json!({"name": "web", "image": "web", "resources": {"requests": {"cpu": "10m"}}});
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    space
        .create("deploy", json!({"metadata": {"name": "web"}, "spec": spec}))
        .await;
    let ready = |observer: &Observer| {
        observer
            .objects
            .values()
            .filter(|object| object.ready)
            .count()
    };

    web.until("put web").await;
    assert_eq!(ready(&web), 0);
    while ready(&web) < 1 {
        web.next().await;
    }
    while ready(&pods) < 2 {
        pods.next().await;
    }
    for pod in pods.objects.values() {
        assert!(
            pod.scheduled && pod.created.is_some() && pod.created <= pod.ready_since,
            "{pod:?}"
        );
        assert_eq!(*pod.fields, [json!(0.01), json!("Running")]);
    }

    let scaled = space
        .patch("deploy", "web", json!({"spec": {"replicas": 0}}))
        .await;
    let version: u64 = scaled["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    while web.objects.values().any(|web| web.version < version) {
        web.next().await;
    }
    assert_eq!(ready(&web), 0, "its status is stale");
    while ready(&web) < 1 {
        web.next().await;
    }
    while !pods.objects.is_empty() {
        pods.next().await;
    }
    assert_eq!(pods.requests(false).len(), 1);
}

#[tokio::test]
async fn a_long_list_comes_in_pages_and_restarts_if_it_expires() {
    use crate::proxy::{Fault, Rule};
    use futures::StreamExt;

    let space = Space::new().await;
    let names: Vec<_> = (0..501).map(|index| format!("s{index}")).collect();
    futures::stream::iter(&names)
        .map(|name| space.add(name))
        .buffer_unordered(8)
        .count()
        .await;
    let mut observer = Observer::idle(Observer::timing()).await;
    observer
        .proxy
        .inject(Rule::new(Fault::Status(410)).path("continue="));
    observer.watcher.start(0, space.query("secrets").await);
    assert_eq!(observer.until("listed").await.len(), 1 + 501 + 1);
    assert_eq!(observer.objects.len(), 501);
    assert_eq!(observer.requests(false).len(), 4);
    assert_eq!(observer.catch_up().await, ["caught up"]);
}

#[tokio::test]
async fn renewals_are_not_blind_and_need_no_list() {
    let space = Space::new().await;
    let timing = Timing {
        stream: Duration::from_secs(1),
        ..Observer::timing()
    };
    let mut observer = Observer::synced(space.query("secrets").await, timing).await;
    for round in 0.. {
        space.add(&format!("s{round}")).await;
        assert_eq!(observer.until("put").await, [format!("put s{round}")]);
        if observer.requests(true).len() > 2 {
            break;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(observer.requests(false).len(), 1);
}

#[tokio::test]
async fn each_catch_up_is_answered_once_after_earlier_changes() {
    let space = Space::new().await;
    let mut observer = Observer::idle(Observer::timing()).await;
    observer.watcher.start(0, space.query("secrets").await);
    assert_eq!(
        observer.catch_up().await,
        ["relisting", "listed", "caught up"]
    );
    space.add("a").await;
    space.add("b").await;
    space.delete("secrets", "a").await;
    observer.watcher.catch_up(0);
    assert_eq!(
        observer.catch_up().await,
        ["put a", "put b", "gone a", "caught up"]
    );
    assert_eq!(observer.until("caught up").await, ["caught up"]);
    space.add("c").await;
    assert_eq!(observer.until("put").await, ["put c"]);
}

#[tokio::test]
async fn owned_hides_what_is_not_the_runs_until_it_is_adopted() {
    let space = Space::new().await;
    let query = Query {
        owned: Some(Ownership::new("run-1")),
        ..space.query("secrets").await
    };
    let mut metadata =
        json!({"name": "ours", "namespace": space.name, "labels": {RUN_LABEL: "run-1"}});
    metadata["annotations"] =
        json!({"perfdsl.dev/object": Ref::of(&query.kind, &metadata).to_string()});
    space.add("theirs").await;
    let mut observer = Observer::synced(query, Observer::timing()).await;
    space.add("orphan").await;
    let ours = space.create("secrets", json!({"metadata": metadata})).await;
    assert_eq!(observer.catch_up().await, ["put ours", "caught up"]);

    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "ours", "uid": ours["metadata"]["uid"]});
    space
        .patch(
            "secrets",
            "orphan",
            json!({"metadata": {"ownerReferences": [owner]}}),
        )
        .await;
    space.delete("secrets", "theirs").await;
    assert_eq!(observer.catch_up().await, ["put orphan", "caught up"]);
}

#[tokio::test]
async fn a_deleted_definition_empties_its_watch_until_it_is_back() {
    let space = Space::new().await;
    let name = define(&space, json!({"type": "object"})).await;
    space
        .create(&name, json!({"metadata": {"name": "a"}}))
        .await;
    let mut observer = Observer::synced(space.query(&name).await, Observer::timing()).await;
    space.delete("crd", &name).await;
    observer.until("resumed with loss").await;
    assert!(observer.objects.is_empty());
    assert_eq!(observer.catch_up().await, ["caught up"]);

    define(&space, json!({"type": "object"})).await;
    space
        .create(&name, json!({"metadata": {"name": "b"}}))
        .await;
    observer.until("put b").await;
    assert!(observer.proxy.requests().len() < 100, "it spun");
}

/// Makes a CRD in a group of the test's own, awaits it, and gives its name.
pub async fn define(space: &Space, schema: Json) -> String {
    let group = format!("{}.example.com", space.name);
    let name = format!("gadgets.{group}");
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": "Gadget", "plural": "gadgets"});
    let spec =
        json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    let query = Query {
        name: Some(name.clone()),
        ..space.query("crd").await
    };
    let mut observer = Observer::synced(query, Observer::timing()).await;
    while !observer.objects.is_empty() {
        observer.next().await;
    }
    space
        .create("crd", json!({"metadata": {"name": name}, "spec": spec}))
        .await;
    while !observer.objects.values().any(|definition| definition.ready) {
        observer.next().await;
    }
    for _ in 0..300 {
        if space.client.resolve(&name).await.is_ok() {
            return name;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("`{name}` was never discovered");
}

#[tokio::test]
async fn an_empty_selection_shows_its_near_misses() {
    let (space, other) = (Space::new().await, Space::new().await);
    let labelled = |name, labels| json!({"metadata": {"name": name, "labels": labels}});
    let query = Query {
        labels: Some(format!("app={}", space.name)),
        ..space.query("secrets").await
    };
    let nothing = format!("there are no secrets in namespace `{}`", space.name);
    assert_eq!(near_misses(&space.client, &query).await, [nothing]);

    space.add("a").await;
    space
        .create("secrets", labelled("b", json!({"app": "db"})))
        .await;
    other
        .create("secrets", labelled("c", json!({"app": space.name})))
        .await;
    let elsewhere = format!("Secret `c` matches, but is in namespace `{}`", other.name);
    assert_eq!(
        near_misses(&space.client, &query).await,
        [
            "Secret `b` has `app=db`",
            "Secret `a` has no label `app`",
            &elsewhere
        ]
    );
}

#[tokio::test]
async fn batched_events_all_come_in_order_with_a_stamp_each() {
    let space = Space::new().await;
    let mut secrets = Observer::synced(space.query("secrets").await, Observer::timing()).await;
    let start = tokio::time::Instant::now();
    (secrets.watcher).batch_until(start + Duration::from_secs(3600));
    let mut asked = Vec::new();
    for index in 0..40 {
        asked.push(tokio::time::Instant::now());
        space.add(&format!("s{index}")).await;
    }
    let mut puts = Vec::new();
    while puts.len() < asked.len() {
        for event in secrets.queue.recv().await.unwrap() {
            if let EventType::Put(object) = event.change {
                puts.push((object.name, event.at));
            }
        }
    }
    for (index, (name, at)) in puts.iter().enumerate() {
        assert_eq!(**name, format!("s{index}"));
        assert!(*at > asked[index]);
    }
    assert_eq!(secrets.catch_up().await, ["caught up"]);
}
