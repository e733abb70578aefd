//! Throttling, lost replies, outages and changing credentials.

use std::cell::Cell;

use futures::future::{LocalBoxFuture, try_join_all};

use super::*;
use crate::{
    cluster::{Gate, Patch},
    proxy::{Break, Fault, Proxy, Rule},
};

#[derive(Default)]
struct Counting(Cell<u32>);

impl Gate for Counting {
    fn pass(&self) -> LocalBoxFuture<'_, ()> {
        Box::pin(async { self.0.set(self.0.get() + 1) })
    }
}

async fn behind_proxy() -> (Stage, Proxy, Session) {
    let (stage, proxy) = (Stage::shared().await, Proxy::start(kubeconfig()));
    let session = stage.run_through(proxy.kubeconfig()).await;
    (stage, proxy, session)
}

#[tokio::test]
async fn throttled_requests_wait_are_counted_and_pass_the_gate() {
    let (_stage, proxy, session) = behind_proxy().await;
    proxy.inject(
        Rule::new(Fault::RetryAfter(429, 1))
            .path("configmaps")
            .times(2),
    );
    let gate = Counting::default();
    let prepared = session.prepare(config_map("a", json!({}))).await.unwrap();
    assert!(session.apply(prepared, false, &gate).await.unwrap().created);
    let requests = session.client.requests();
    assert_eq!(
        (requests.by_status["429"], requests.retries, gate.0.get()),
        (2, 2, 2)
    );
    let mut sent = proxy.requests();
    sent.retain(|request| request.path.contains("configmaps"));
    assert!(sent[2].at - sent[0].at >= Duration::from_secs(2));
}

#[tokio::test]
async fn a_create_whose_reply_is_lost_makes_one_object() {
    let (stage, proxy, session) = behind_proxy().await;
    for fault in [
        Fault::LoseReply,
        Fault::Body(Break::CutMidLine),
        Fault::Status(503),
    ] {
        proxy.inject(Rule::new(fault).method("POST").path("pods"));
        let spec = &deployment("web", 1)["spec"]["template"]["spec"];
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "p-"}, "spec": spec});
        assert!(try_apply(&session, pod, false).await.unwrap().created);
    }
    assert_eq!(stage.pods().await.len(), 3);
    clean(&session).await;
    assert_eq!(stage.pods().await.len(), 0);
}

#[tokio::test]
async fn a_create_that_is_cancelled_is_cleaned_up() {
    let (stage, proxy, session) = behind_proxy().await;
    proxy.inject(Rule::new(Fault::Delay(Duration::from_secs(600))).method("POST"));
    let prepared = session.prepare(cluster_role()).await.unwrap();
    let role = prepared.target.clone();
    tokio::select! {
        _ = session.apply(prepared, false, &()) => panic!("the reply was not held back"),
        _ = until(async || !stage.is_gone(&role).await) => {}
    }
    clean(&session).await;
    assert!(stage.is_gone(&role).await);
}

#[tokio::test]
async fn an_append_whose_reply_is_lost_happens_once_and_is_put_back() {
    let (stage, proxy, session) = behind_proxy().await;
    let mut manifest = config_map("a", json!({}));
    manifest["metadata"]["finalizers"] = json!(["example.com/a"]);
    let theirs = stage.plant(manifest).await;
    proxy.inject(Rule::new(Fault::Delay(Duration::ZERO)).path("dryRun"));
    proxy.inject(
        Rule::new(Fault::LoseReply)
            .method("PATCH")
            .path("configmaps"),
    );
    let append = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/b"}]);
    session
        .patch(&theirs, &Patch::Json(append), &Default::default(), &())
        .await
        .unwrap()
        .unwrap();
    assert_eq!(session.client.requests().by_status["409"], 1);
    assert_eq!(
        stage.read(&theirs).await["metadata"]["finalizers"],
        json!(["example.com/a", "example.com/b"])
    );
    clean(&session).await;
    assert_eq!(
        stage.read(&theirs).await["metadata"]["finalizers"],
        json!(["example.com/a"])
    );
}

#[tokio::test]
async fn an_outage_is_waited_out_within_a_bound_but_not_at_the_start() {
    let (sandbox, _logs) = crate::sandbox::testing::start().await.unwrap();
    let stage = Stage {
        other: connect(sandbox.kubeconfig()).await,
        ..Stage::empty().await
    };
    stage.plant(namespace(&stage.namespace)).await;
    let session = stage.run_through(sandbox.kubeconfig()).await;
    let restart = sandbox.restart("apiserver", true).unwrap();
    restart.ended().await;
    let write = apply(&session, config_map("a", json!({})));
    tokio::join!(write, restart.start()).1.unwrap();
    assert!(session.client.requests().by_status["none"] > 0);

    let restart = sandbox.restart("apiserver", true).unwrap();
    restart.ended().await;
    let target = RestConfig::load(Some(sandbox.kubeconfig()), None)
        .await
        .unwrap()
        .unwrap();
    assert_mentions(
        Client::connect(&target).await.err().unwrap(),
        &["cannot reach", &target.server()],
    );
    tokio::time::pause();
    assert_mentions(
        session.cleanup().await.left.concat(),
        &["had not reached", "gave up after"],
    );
}

#[tokio::test]
async fn a_rotated_token_is_picked_up_from_a_file_or_a_plugin() {
    let proxy = Proxy::start(kubeconfig());
    let folder = tempfile::tempdir().unwrap();
    let (file, runs) = (folder.path().join("token"), folder.path().join("runs"));
    let script = r#"echo >> "$1"; printf '{"status": {"token": "%s"}}' "$(cat "$0")""#;
    let plugin =
        json!({"command": "sh", "args": ["-c", script, file, runs], "interactiveMode": "Never"});
    let rotate = |token: &str| {
        std::fs::write(&file, format!("{token}\n")).unwrap();
        proxy.require_token(token);
    };
    for user in [json!({"tokenFile": file}), json!({"exec": plugin})] {
        rotate("old");
        let client = connect(&proxy.kubeconfig_for(user)).await;
        let fork = client.fork().unwrap();
        rotate("new");
        try_join_all((0..5).map(|_| fork.get("get", "/version", "*/*")))
            .await
            .unwrap();
        assert_eq!(client.bearer_token().await.unwrap().unwrap(), "new");
        client.kube().apiserver_version().await.unwrap();
    }
    assert_eq!(std::fs::read(runs).unwrap().len(), 2);

    let target = RestConfig::load(Some(proxy.kubeconfig()), None)
        .await
        .unwrap()
        .unwrap();
    let error = Client::connect(&target).await.err().unwrap().to_string();
    assert_mentions(&error, &["401"]);
    assert!(!error.contains(Proxy::TOKEN));
}
