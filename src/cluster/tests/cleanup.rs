//! What a run's own cleanup removes, in which order, and what it spares.

use super::*;
use crate::cluster::{Kind, Patch};

#[tokio::test]
async fn namespaces_and_cluster_objects_go() {
    let stage = Stage::empty().await;
    let session = stage.session(stage.other.clone(), false);
    session.open().await.unwrap();
    let second = apply(&session, namespace(&unique("second"))).await;
    let mut inside = config_map("a", json!({}));
    inside["metadata"]["namespace"] = second.name.clone().into();
    apply(&session, inside).await;
    let role = apply(&session, cluster_role()).await;
    let unlabel = Patch::Json(json!([{"op": "remove", "path": "/metadata/labels"}]));
    session
        .patch(&role, &unlabel, &Default::default(), &())
        .await
        .unwrap();
    let web = apply(&session, deployment("web", 1)).await;
    session.scale(&web, 2, &()).await.unwrap();
    until(async || stage.pods().await.len() == 2).await;
    let unmarked = stage.plant(config_map("by-a-controller", json!({}))).await;
    assert_eq!(
        session
            .authorize_delete(vec![unmarked], false)
            .await
            .unwrap()
            .len(),
        1
    );
    clean(&session).await;
    let first = Ref::of(&Kind::namespace(), &json!({"name": stage.namespace}));
    for made in [first, second, role] {
        assert!(stage.is_gone(&made).await, "{made}");
    }
}

#[tokio::test]
async fn a_copy_with_our_label_is_not_ours() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let ours = apply(&session, config_map("a", json!({}))).await;
    let mut manifest = stage.read(&ours).await;
    manifest["metadata"]["name"] = "copy".into();
    let copy = stage.plant(manifest).await;
    clean(&session).await;
    assert!(stage.is_gone(&ours).await && stage.is_gone(&session.lease()).await);
    assert!(!stage.is_gone(&copy).await);
}

#[tokio::test]
async fn two_runs_in_one_namespace_do_not_harm_each_other() {
    let stage = Stage::empty().await;
    let (maker, guest) = (stage.run().await, stage.run().await);
    let makers = apply(&maker, config_map("maker", json!({}))).await;
    let guests = apply(&guest, config_map("guest", json!({}))).await;
    assert!(
        try_apply(&maker, config_map("guest", json!({})), false)
            .await
            .is_err()
    );
    assert!(
        maker
            .authorize_delete(vec![guests.clone()], false)
            .await
            .is_err()
    );
    assert!(
        guest
            .authorize_delete(vec![makers.clone()], false)
            .await
            .is_err()
    );
    assert_mentions(
        maker.cleanup().await.left.concat(),
        &["Namespace", &guest.options.id],
    );
    assert!(stage.is_gone(&makers).await && !stage.is_gone(&guests).await);
    apply(&guest, config_map("later", json!({}))).await;
}

#[tokio::test]
async fn a_custom_resource_is_finalized_while_its_operator_is_there() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let group = unique("test") + ".example.com";
    let definition = apply(&session, definition(&group)).await;
    let operator = apply(&session, deployment("operator", 0)).await;
    let widget = apply(&session, widget(&group, &["example.com/hold"])).await;
    let finalize = async {
        until(async || stage.read(&widget).await["metadata"]["deletionTimestamp"].is_string())
            .await;
        tokio::time::sleep(Duration::from_millis(300)).await;
        let operator = stage.read(&operator).await;
        assert!(operator.is_object() && operator["metadata"]["deletionTimestamp"].is_null());
        stage
            .change(&widget, json!({"metadata": {"finalizers": null}}))
            .await;
    };
    tokio::join!(clean(&session), finalize);
    assert!(stage.is_gone(&operator).await && stage.is_gone(&definition).await);
}

#[tokio::test]
async fn a_definition_stays_while_others_use_it() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let group = unique("test") + ".example.com";
    apply(&session, definition(&group)).await;
    let theirs = stage.plant(widget(&group, &[])).await;
    assert_mentions(
        session.cleanup().await.left.concat(),
        &[&group, "would delete Widget"],
    );
    assert!(!stage.is_gone(&theirs).await);
    stage.remove(&theirs).await;
    clean(&session).await;
}

#[tokio::test]
async fn a_stuck_object_is_named_with_its_finalizer() {
    let stage = Stage::shared().await;
    let mut session = stage.run().await;
    session.patience = Duration::from_millis(200);
    let mut manifest = config_map("stuck", json!({}));
    manifest["metadata"]["finalizers"] = json!(["example.com/hold"]);
    apply(&session, manifest).await;
    assert_mentions(
        session.cleanup().await.left.concat(),
        &["/stuck", "`example.com/hold`"],
    );
    assert!(session.options.journal.exists() && !stage.is_gone(&session.lease()).await);
}

#[tokio::test]
async fn what_holds_up_a_namespace_is_named() {
    let stage = Stage::empty().await;
    let session = stage.run().await;
    let mut manifest = config_map("stuck", json!({}));
    manifest["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let stuck = apply(&session, manifest).await;
    let namespace = stage
        .read(&Ref::of(
            &Kind::namespace(),
            &json!({"name": stage.namespace}),
        ))
        .await;
    let namespace = Ref::of(&Kind::namespace(), &namespace["metadata"]);
    stage.remove(&namespace).await;
    until(async || stage.read(&namespace).await["status"]["conditions"].is_array()).await;
    let mut session = session;
    session.patience = Duration::from_millis(200);
    assert_mentions(
        session.cleanup().await.left.concat(),
        &[&format!(
            "{stuck} waits for the finalizer `example.com/hold`"
        )],
    );
}

#[tokio::test]
async fn the_pods_of_a_deployment_that_a_step_deleted_are_awaited() {
    let stage = Stage::shared().await;
    let mut session = stage.run().await;
    session.patience = Duration::from_millis(200);
    let mut manifest = deployment("web", 1);
    manifest["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let web = apply(&session, manifest).await;
    until(async || stage.pods().await.len() == 1).await;
    session.delete(&web, &()).await.unwrap();
    until(async || stage.pods().await[0]["metadata"]["deletionTimestamp"].is_string()).await;
    assert_mentions(
        session.cleanup().await.left.concat(),
        &["Pod ", "/web-", "`example.com/hold`"],
    );
}

#[tokio::test]
async fn a_definition_that_serves_no_version_stays_with_what_it_may_hold() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let group = unique("test") + ".example.com";
    let mut manifest = definition(&group);
    let ours = apply(&session, manifest.clone()).await;
    let theirs = stage.plant(widget(&group, &[])).await;
    let refusal = session.authorize_delete(vec![ours.clone()], false).await;
    assert_mentions(
        refusal.unwrap_err(),
        &["would delete Widget", "`foreign: true`"],
    );

    manifest["spec"]["versions"][0]["served"] = false.into();
    apply(&session, manifest).await;
    assert_mentions(
        session.cleanup().await.left.concat(),
        &[&ours.name, "serves no version"],
    );
    stage
        .change(&ours, json!({"spec": definition(&group)["spec"]}))
        .await;
    until(async || !stage.is_gone(&theirs).await).await;
    stage.remove(&theirs).await;
    clean(&session).await;
}

#[tokio::test]
async fn a_custom_resource_is_found_after_its_version_is_retired() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let group = unique("test") + ".example.com";
    let mut manifest = definition(&group);
    let theirs = stage.plant(manifest.clone()).await;
    let mut ours = apply(&session, widget(&group, &[])).await;
    let mut next = manifest["spec"]["versions"][0].clone();
    (next["name"], next["storage"]) = ("v2".into(), false.into());
    manifest["spec"]["versions"][0]["served"] = false.into();
    let versions = json!([manifest["spec"]["versions"][0], next]);
    stage
        .change(&theirs, json!({"spec": {"versions": versions}}))
        .await;
    ours.kind.version = "v2".into();
    until(async || {
        stage
            .other
            .resolve_manifest(&ours.kind.api_version(), "Widget")
            .await
            .is_ok()
    })
    .await;
    assert!(!stage.is_gone(&ours).await);
    clean(&session).await;
    assert!(stage.is_gone(&ours).await);
    stage.remove(&theirs).await;
}
