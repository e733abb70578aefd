//! Patches that the server accepts without carrying them out.

use super::*;
use crate::cluster::Patch::{self, Merge, Strategic};

fn operation(op: &str, path: &str, value: Json) -> Patch {
    Patch::Json(json!([{"op": op, "path": path, "value": value}]))
}

fn pod_spec(spec: Json) -> Json {
    json!({"spec": {"template": {"spec": spec}}})
}

#[tokio::test]
async fn what_the_server_ignores_is_an_error() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let ours = apply(&session, deployment("ours", 0)).await;
    let theirs = stage.plant(deployment("theirs", 0)).await;
    let condition = json!({"type": "Mine", "status": "True"});
    for web in [&ours, &theirs] {
        until(async || stage.read(web).await["status"]["conditions"].is_array()).await;
        for (patch, field) in [
            (Merge(json!({"status": {"replicas": 9}})), "status"),
            (Merge(json!({"status": {"conditions": []}})), "status"),
            (Merge(json!({"status": null})), "status"),
            (
                Merge(json!({"spec": {"paused": true}, "status": {"replicas": 9}})),
                "status",
            ),
            (
                Strategic(json!({"status": {"conditions": [condition]}})),
                "status",
            ),
            (
                operation("add", "/status/replicas", 9.into()),
                "status.replicas",
            ),
            (
                operation("add", "/status/conditions/-", condition.clone()),
                "status.conditions",
            ),
            (
                operation("remove", "/status/conditions/0", Json::Null),
                "status.conditions.0",
            ),
            (
                Merge(json!({"metadata": {"generation": 99}})),
                "metadata.generation",
            ),
        ] {
            let error = session
                .patch(web, &patch, &Default::default(), &())
                .await
                .unwrap_err();
            assert_mentions(error, &[&format!("ignored the patch of `{field}`")]);
        }
        for patch in [
            Merge(json!({"spec": {"replicsa": 1}})),
            Strategic(json!({"spec": {"replicsa": 1}})),
            operation("add", "/spec/replicsa", 1.into()),
        ] {
            let error = session
                .patch(web, &patch, &Default::default(), &())
                .await
                .unwrap_err();
            assert_mentions(error, &["unknown field", "replicsa"]);
        }
    }
    // The server drops a field whose feature gate is off with no word.
    let container = json!({"name": "main", "lifecycle": {"stopSignal": "SIGINT"}});
    let gated = Strategic(pod_spec(
        json!({"os": {"name": "linux"}, "containers": [container]}),
    ));
    let error = session
        .patch(&ours, &gated, &Default::default(), &())
        .await
        .unwrap_err();
    assert_mentions(
        error,
        &["ignored the patch of `spec.template.spec.containers.0.lifecycle.stopSignal`"],
    );
}

#[tokio::test]
async fn a_patch_that_changes_nothing_or_is_stored_in_another_form_passes() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    let web = apply(&session, deployment("web", 0)).await;
    let container =
        json!({"name": "main", "stdin": false, "resources": {"limits": {"cpu": "1000m"}}});
    let without_a = json!({"name": "main", "env": [{"name": "A", "$patch": "delete"}]});
    for patch in [
        Merge(json!({})),
        Merge(json!({"spec": {"replicas": 0, "paused": false}, "status": {"replicas": 0}})),
        Merge(
            json!({"spec": {"revisionHistoryLimit": null}, "metadata": {"labels": {"absent": null}}}),
        ),
        Strategic(pod_spec(json!({"containers": [container]}))),
        Strategic(pod_spec(json!({"containers": [without_a]}))),
        operation(
            "replace",
            "/spec/template/spec/containers/-1/image",
            "other".into(),
        ),
        operation("test", "/spec/replicas", 0.into()),
        operation("add", "/metadata/labels/example.com~1a", "b".into()),
        Patch::Json(json!([
            {"op": "add", "path": "/metadata/labels/passing", "value": "by"},
            {"op": "remove", "path": "/metadata/labels/passing"},
        ])),
    ] {
        session
            .patch(&web, &patch, &Default::default(), &())
            .await
            .unwrap()
            .unwrap();
    }
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}});
    let patch = Merge(json!({"stringData": {"a": "b"}}));
    session
        .patch(
            &apply(&session, secret).await,
            &patch,
            &Default::default(),
            &(),
        )
        .await
        .unwrap();
}

#[tokio::test]
async fn a_custom_status_is_patched_unless_it_is_a_subresource_and_a_pruned_field_is_refused() {
    let stage = Stage::shared().await;
    let session = stage.run().await;
    for subresources in [json!({}), json!({"status": {}})] {
        let group = unique("test") + ".example.com";
        let mut manifest = definition(&group);
        let status = json!({"type": "object", "properties": {"phase": {"type": "string"}}});
        let version = &mut manifest["spec"]["versions"][0];
        version["schema"]["openAPIV3Schema"]["properties"] = json!({"status": status});
        version["subresources"] = subresources.clone();
        apply(&session, manifest).await;
        let widget = apply(&session, widget(&group, &[])).await;
        let patch = async |body| {
            session
                .patch(&widget, &Merge(body), &Default::default(), &())
                .await
        };
        let outcome = patch(json!({"status": {"phase": "Done"}})).await;
        assert_eq!(
            outcome.is_ok(),
            subresources["status"].is_null(),
            "{outcome:?}"
        );
        assert_mentions(
            patch(json!({"size": 1})).await.unwrap_err(),
            &["unknown field"],
        );
    }
    clean(&session).await;
}
