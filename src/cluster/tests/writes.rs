//! Applying, scaling and deleting, and what is refused.

use std::{collections::HashSet, os::unix::fs::PermissionsExt};

use super::*;
use crate::cluster::{Kind, Patch, RUN_LABEL};

#[tokio::test]
async fn a_second_apply_replaces_the_first_and_a_scale() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let mut manifest = deployment("web", 0);
    manifest["spec"]["minReadySeconds"] = 7.into();
    let first = try_apply(&session, manifest, false).await.unwrap();
    let scaled = session.scale(&first.target, 1, &()).await.unwrap();
    assert!(first.created && scaled.version > first.version);
    assert_eq!(scaled.object["spec"]["replicas"], 1);
    let second = try_apply(&session, deployment("web", 0), false)
        .await
        .unwrap();
    assert!(!second.created);
    assert_eq!(second.target.uid, first.target.uid);
    assert_eq!(second.object["spec"]["replicas"], 0);
    assert_eq!(second.object["spec"]["minReadySeconds"], Json::Null);
    clean(&session).await;
}

#[tokio::test]
async fn anothers_object_is_neither_applied_nor_deleted() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let theirs = stage.plant(config_map("theirs", json!({"a": "1"}))).await;
    let before = stage.read(&theirs).await;
    let error = try_apply(&session, config_map("theirs", json!({})), false)
        .await
        .unwrap_err();
    assert_mentions(error, &["refusing to apply ConfigMap", "foreign: true"]);
    let ours = apply(&session, config_map("ours", json!({}))).await;
    let error = session
        .authorize_delete(vec![ours, theirs.clone()], false)
        .await
        .unwrap_err();
    assert_mentions(error, &["refusing to delete", "/theirs"]);
    clean(&session).await;
    assert_eq!(stage.read(&theirs).await, before);
    assert_eq!(
        session
            .authorize_delete(vec![theirs], true)
            .await
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn system_and_given_namespaces_are_refused_even_as_foreign() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    for name in ["default", "kube-system", &stage.namespace] {
        let target = Ref::of(&Kind::namespace(), &json!({"name": name}));
        let error = session
            .authorize_delete(vec![target], true)
            .await
            .unwrap_err();
        assert_mentions(error, &["refusing to delete Namespace", name]);
    }
    let error = try_apply(&session, namespace("kube-mine"), false)
        .await
        .unwrap_err();
    assert_mentions(error, &["refusing to create"]);
}

#[tokio::test]
async fn a_successor_of_the_same_name_is_left_alone() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let ours = apply(&session, config_map("a", json!({}))).await;
    let allowed = session
        .authorize_delete(
            vec![Ref {
                uid: None,
                ..ours.clone()
            }],
            false,
        )
        .await
        .unwrap();
    stage.remove(&ours).await;
    let successor = stage.plant(config_map("a", json!({}))).await;
    let before = stage.read(&successor).await;
    session.delete(&allowed[0], &()).await.unwrap();
    let patch = Patch::Merge(json!({"data": {"b": "1"}}));
    assert!(
        session
            .patch(&ours, &patch, &Default::default(), &())
            .await
            .unwrap()
            .is_none()
    );
    clean(&session).await;
    assert_eq!(stage.read(&successor).await, before);
}

#[tokio::test]
async fn what_our_objects_own_is_ours() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    apply(&session, deployment("ours", 1)).await;
    stage.plant(deployment("theirs", 1)).await;
    until(async || stage.pods().await.len() == 2).await;
    let (kind, ownership) = (
        stage.other.resolve("pods").await.unwrap(),
        session.ownership(),
    );
    for pod in stage.pods().await {
        let own = ownership
            .is_own(&stage.other, &kind, &pod["metadata"])
            .await
            .unwrap();
        assert_eq!(own, pod["metadata"]["labels"]["app"] == "ours");
    }
    clean(&session).await;
    assert_eq!(stage.pods().await.len(), 1);
}

#[tokio::test]
async fn an_exported_manifest_applies_and_a_misspelt_one_does_not() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let original = stage.plant(deployment("web", 0)).await;
    let mut manifest = stage.read(&original).await;
    manifest["metadata"]["name"] = "copy".into();
    manifest["metadata"]["labels"] = json!({RUN_LABEL: "earlier"});
    let copy = try_apply(&session, manifest.clone(), false).await.unwrap();
    assert_eq!(
        copy.object["metadata"]["labels"][RUN_LABEL],
        session.options.id
    );
    manifest["spec"]["replicsa"] = 1.into();
    assert_mentions(
        try_apply(&session, manifest, false).await.unwrap_err(),
        &["spec.replicsa"],
    );
    let patch = Patch::Merge(json!({"spec": {"replicsa": 1}}));
    assert_mentions(
        session
            .patch(&copy.target, &patch, &Default::default(), &())
            .await
            .unwrap_err(),
        &["spec.replicsa"],
    );
    for metadata in [
        json!(null),
        json!({"name": 1}),
        json!({"name": "a", "labels": []}),
    ] {
        let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        assert_mentions(
            session.prepare(manifest).await.err().unwrap(),
            &["manifest needs"],
        );
    }
}

#[tokio::test]
async fn generated_names_differ_and_the_journal_does_not_grow() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let manifest =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "c-"}});
    let mut names = HashSet::new();
    for _ in 0..20_000 {
        assert!(names.insert(session.prepare(manifest.clone()).await.unwrap().target.name));
    }
    apply(&session, manifest.clone()).await;
    let journal = session.options.journal.metadata().unwrap();
    assert_eq!(journal.permissions().mode() & 0o777, 0o600);
    let mut made = Vec::new();
    for _ in 0..30 {
        made.push(apply(&session, manifest.clone()).await);
    }
    assert_eq!(
        session.options.journal.metadata().unwrap().len(),
        journal.len()
    );
    clean(&session).await;
    assert!(
        session
            .authorize_delete(made, false)
            .await
            .unwrap()
            .is_empty()
    );
    assert!(!session.options.journal.exists());
}

#[tokio::test]
async fn nothing_is_created_without_a_journal() {
    let stage = Stage::empty().await;
    let session = stage.session(stage.other.clone(), false);
    std::fs::remove_dir(session.options.journal.parent().unwrap()).unwrap();
    assert_mentions(
        session.open().await.unwrap_err(),
        &["cannot write the journal"],
    );
    assert!(!stage.other.requests().by_verb.contains_key("create"));
    clean(&session).await;
}

#[tokio::test]
async fn no_error_quotes_a_secret() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let secret = |more: Json| {
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}});
        secret
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        secret
    };
    let target = apply(&session, secret(json!({"stringData": {"a": "hunter2"}}))).await;
    for mistake in [
        json!({"stringData": {"a": ["hunter2"]}}),
        json!({"data": {"a": "hunter2!"}}),
        json!({"stringData": {"a b": "hunter2"}}),
        json!({"stringDate": {"a": "hunter2"}}),
    ] {
        let applied = try_apply(&session, secret(mistake.clone()), false)
            .await
            .unwrap_err();
        let patched = session
            .patch(&target, &Patch::Merge(mistake), &Default::default(), &())
            .await
            .unwrap_err();
        let text = format!("{applied:?} {patched:?}");
        assert!(
            !text.contains("hunter2") && !text.contains("aHVudGVy"),
            "{text}"
        );
    }
}
