//! Changes to others' objects, and their undoing.

use super::*;
use crate::cluster::{
    Patch, RUN_LABEL,
    undo::{difference, undo, writable},
};

fn environment(variables: Json) -> Json {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "pause", "env": variables}]}}}})
}

#[tokio::test]
async fn scales_and_patches_of_every_type_are_put_back() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let theirs = stage.plant(deployment("web", 0)).await;
    let before = stage.read(&theirs).await;
    session.scale(&theirs, 2, &()).await.unwrap();
    for patch in [
        Patch::Strategic(environment(
            json!([{"name": "A", "value": "2"}, {"name": "B", "value": "3"}]),
        )),
        Patch::Merge(json!({"metadata": {"labels": {"x": "y"}}, "spec": {"replicas": 3}})),
        Patch::Json(json!([{"op": "remove", "path": "/spec/template/spec/containers/0/env/0"}])),
    ] {
        session
            .patch(&theirs, &patch, &Default::default(), &())
            .await
            .unwrap()
            .unwrap();
    }
    session.scale(&theirs, 1, &()).await.unwrap();
    assert_ne!(
        stage.read(&theirs).await["spec"]["template"],
        before["spec"]["template"]
    );
    clean(&session).await;
    let after = stage.read(&theirs).await;
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(after["metadata"]["labels"], Json::Null);
}

#[tokio::test]
async fn what_someone_else_has_changed_since_stays() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let theirs = stage.plant(deployment("web", 0)).await;
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let patch = environment(json!([
        variable("A", "ours"),
        variable("B", "ours"),
        variable("C", "ours")
    ]));
    session
        .patch(&theirs, &Patch::Strategic(patch), &Default::default(), &())
        .await
        .unwrap();
    session.scale(&theirs, 2, &()).await.unwrap();
    session.scale(&theirs, 1, &()).await.unwrap();
    let mut later = environment(json!([
        variable("D", "new"),
        variable("A", "ours"),
        variable("B", "theirs"),
        variable("C", "ours")
    ]));
    later["spec"]["replicas"] = 2.into();
    stage.change(&theirs, later).await;
    let skipped =
        r#"`.spec.replicas` (was 0, is 2), `.spec.template.spec.containers["main"].env["B"]`"#;
    assert_eq!(
        session.cleanup().await.warnings,
        [format!(
            "the run's change to {theirs} was not put back at {skipped}, which someone else has changed since"
        )]
    );
    let spec = &stage.read(&theirs).await["spec"];
    assert_eq!(spec["replicas"], 2);
    let expected = json!([
        variable("D", "new"),
        variable("A", "1"),
        variable("B", "theirs")
    ]);
    assert_eq!(spec["template"]["spec"]["containers"][0]["env"], expected);
}

#[tokio::test]
async fn a_foreign_apply_leaves_no_label_and_is_put_back() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let theirs = stage
        .plant(config_map("a", json!({"kept": "1", "changed": "1"})))
        .await;
    let before = stage.read(&theirs).await;
    let written = try_apply(
        &session,
        config_map("a", json!({"changed": "2", "new": "2"})),
        true,
    )
    .await
    .unwrap();
    assert_eq!(
        written.object["data"],
        json!({"kept": "1", "changed": "2", "new": "2"})
    );
    assert!(!written.created && !written.object.to_string().contains(RUN_LABEL));
    assert!(
        !std::fs::read_to_string(&session.options.journal)
            .unwrap()
            .contains("kept")
    );
    clean(&session).await;
    assert_eq!(
        writable(&stage.read(&theirs).await, None),
        writable(&before, None)
    );
}

#[test]
fn undoing_keeps_others_entries_and_treats_plain_lists_as_one_value() {
    let undone = |before: Json, after: Json, now: Json| {
        let (before, after) = difference(&before, &after);
        undo(&before, &after, &now)
    };
    let labels = |labels: Json| json!({"metadata": {"labels": labels}});
    assert_eq!(
        undone(
            json!({"metadata": {}}),
            labels(json!({"a": "1"})),
            labels(json!({"a": "1", "b": "2"}))
        ),
        labels(json!({"b": "2"})),
    );
    assert_eq!(
        undone(
            json!({"finalizers": ["a"]}),
            json!({"finalizers": ["b"]}),
            json!({"finalizers": ["b", "c"]})
        ),
        json!({"finalizers": ["a", "c"]}),
    );
    assert_eq!(
        undone(
            json!({"args": ["a"]}),
            json!({"args": ["a", "b"]}),
            json!({"args": ["a", "b", "c"]})
        ),
        json!({"args": ["a", "b", "c"]}),
    );
}

/// One way to set the replicas of a Deployment `web`.
async fn set_replicas(session: &Session, web: &Ref, way: &str, to: u32) -> Result<(), Error> {
    let patch = Patch::Merge(json!({"spec": {"replicas": to}}));
    match way {
        "scale" => session.scale(web, to, &()).await.map(drop),
        "patch" => session
            .patch(web, &patch, &Default::default(), &())
            .await
            .map(drop),
        _ => try_apply(session, deployment("web", to), true)
            .await
            .map(drop),
    }
}

#[tokio::test]
async fn a_field_that_a_live_run_has_changed_is_refused_to_a_second() {
    let case = async |(first_way, to, second_way)| {
        let (stage, elsewhere) = (Stage::shared().await, Stage::shared().await);
        let theirs = stage.plant(deployment("web", 2)).await;
        let first = stage.run().await;
        let second = match second_way {
            "apply" => stage.run().await,
            _ => elsewhere.run().await,
        };
        set_replicas(&first, &theirs, first_way, to).await.unwrap();
        let refusal = set_replicas(&second, &theirs, second_way, 4).await;
        let refusal = refusal.expect_err(&format!("{first_way} to {to}, then {second_way}"));
        assert_mentions(refusal, &[&first.options.id, "the same field"]);
        clean(&first).await;
        assert_eq!(stage.read(&theirs).await["spec"]["replicas"], 2);
        set_replicas(&second, &theirs, second_way, 1).await.unwrap();
        clean(&second).await;
        assert_eq!(stage.read(&theirs).await["spec"]["replicas"], 2);
    };
    let cases = [
        ("scale", 3, "scale"),
        ("scale", 0, "scale"),
        ("scale", 3, "patch"),
        ("patch", 0, "scale"),
        ("patch", 3, "apply"),
        ("apply", 3, "patch"),
    ];
    futures::future::join_all(cases.map(case)).await;
}

#[tokio::test]
async fn two_runs_may_change_different_fields_and_an_ended_run_holds_none() {
    let stage = Stage::shared().await;
    let theirs = stage.plant(deployment("web", 0)).await;
    let (first, second) = (stage.run().await, stage.run().await);
    for (session, key) in [(&first, "a"), (&second, "b")] {
        let label = Patch::Merge(json!({"metadata": {"labels": {key: "set"}}}));
        session
            .patch(&theirs, &label, &Default::default(), &())
            .await
            .unwrap();
    }
    // With nothing to put back, the first run stays the manager of the replicas.
    set_replicas(&first, &theirs, "patch", 1).await.unwrap();
    set_replicas(&first, &theirs, "patch", 0).await.unwrap();
    clean(&first).await;
    second.scale(&theirs, 1, &()).await.unwrap();
    clean(&second).await;
    let after = stage.read(&theirs).await;
    assert_eq!(
        (&after["spec"]["replicas"], &after["metadata"]["labels"]),
        (&json!(0), &Json::Null)
    );
}

#[tokio::test]
async fn every_scalable_kind_goes_to_zero_and_back() {
    let stage = Stage::shared().await;
    let (first, second) = (stage.run().await, stage.run().await);
    let group = unique("test") + ".example.com";
    let mut scalable = definition(&group);
    let version = &mut scalable["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] = true.into();
    let paths =
        json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    version["subresources"] = json!({"scale": paths});
    let scalable = stage.plant(scalable).await;
    let mut custom = widget(&group, &[]);
    stage.other.await_custom_kind(&custom).await;
    custom["spec"] = json!({"replicas": 1});
    let custom = stage.plant(custom).await;
    let mut theirs = vec![custom.clone()];
    for kind in ["StatefulSet", "ReplicaSet", "Deployment"] {
        let mut manifest = deployment(&kind.to_lowercase(), 1);
        manifest["kind"] = kind.into();
        theirs.push(stage.plant(manifest).await);
    }
    stage
        .change(&theirs[3], json!({"metadata": {"managedFields": [{}]}}))
        .await;

    first.scale(&custom, 2, &()).await.unwrap();
    assert_mentions(
        second.scale(&custom, 3, &()).await.unwrap_err(),
        &["the same field"],
    );
    for target in &theirs {
        let scaled = first.scale(target, 0, &()).await.unwrap();
        assert_eq!(scaled.object["spec"]["replicas"], 0, "{target}");
    }
    clean(&first).await;
    for target in &theirs {
        assert_eq!(stage.read(target).await["spec"]["replicas"], 1, "{target}");
    }
    stage.remove(&scalable).await;
}
