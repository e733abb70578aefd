//! Refusals that pass, and those that look like them and do not.

use super::*;
use crate::{
    cluster::Patch,
    proxy::{Fault, Proxy, Rule},
};

fn quota(hard: Json) -> Json {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "cap"}, "spec": {"hard": hard}})
}

#[tokio::test]
async fn a_quota_is_awaited_until_it_is_computed_and_final_once_it_is_exceeded() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    // The controller cannot count a kind that it has not discovered, so the test sets the status.
    let group = unique("test") + ".example.com";
    let counted = format!("count/widgets.{group}");
    let cap = stage.plant(quota(json!({&counted: "1"}))).await;
    until(async || stage.read(&cap).await["status"]["hard"].is_object()).await;
    apply(&session, definition(&group)).await;
    let refusals = || session.client.requests().by_status.get("403").copied();
    let compute = async {
        until(async || refusals().is_some()).await;
        let used = json!({"status": {"used": {&counted: "0"}}});
        let call = Call::patch(cap.path() + "/status", MERGE_PATCH, &used);
        stage.other.call(&call, &()).await.unwrap();
    };
    tokio::join!(apply(&session, widget(&group, &[])), compute);

    let mut second = widget(&group, &[]);
    second["metadata"]["name"] = "second".into();
    let error = try_apply(&session, second, false).await.unwrap_err();
    assert!(matches!(error, Error::Api { .. }), "{error}");
    assert_mentions(error, &["exceeded quota"]);
    clean(&session).await;
}

#[tokio::test]
async fn every_write_outlasts_a_conflict_and_a_server_that_lacks_the_kind() {
    let (stage, proxy) = (Stage::shared().await, Proxy::start(kubeconfig()));
    let session = stage.run_through(proxy.kubeconfig()).await;
    let group = unique("test") + ".example.com";
    apply(&session, definition(&group)).await;
    let refuse = |code, method: &str, path: &str| {
        proxy.inject(Rule::new(Fault::Status(code)).method(method).path(path));
    };
    let label = Patch::Merge(json!({"metadata": {"labels": {"a": "b"}}}));
    for code in [409, 404] {
        refuse(code, "POST", "/widgets");
        let made = apply(&session, widget(&group, &[])).await;
        refuse(code, "PATCH", "/widgets");
        session
            .patch(&made, &label, &Default::default(), &())
            .await
            .unwrap()
            .unwrap();
        refuse(code, "PATCH", "force=true");
        apply(&session, widget(&group, &[])).await;
        refuse(code, "DELETE", "/widgets");
        session.delete(&made, &()).await.unwrap();
        assert!(stage.is_gone(&made).await);
    }
    let web = apply(&session, deployment("web", 0)).await;
    refuse(409, "PATCH", "/scale");
    session.scale(&web, 1, &()).await.unwrap();
    assert_eq!(session.client.requests().retries, 9);
    clean(&session).await;
}
