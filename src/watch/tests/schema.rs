//! Paths against schemas, online and offline.

use super::*;
use crate::watch::builtin::Entry;
use crate::watch::schema::{Types, fetch, reduce, root};
use crate::watch::{check_builtin_path, check_paths};

#[test]
fn built_in_paths_are_checked_offline() {
    for (kind, words) in [
        ("Deployment", "status replicas"),
        ("po", "metadata labels example.com/a"),
        ("pods", "spec containers -1 resources requests *"),
        ("nodes", "spec taints * key"),
        ("hpa", "status currentMetrics 0"),
        (
            "crd",
            "spec versions 0 schema openAPIV3Schema properties a default b c",
        ),
        ("services.serving.example.com", "status url"),
        ("Gadget", "anything"),
    ] {
        assert_eq!(check_builtin_path(kind, &path(words)), Ok(()), "{kind}");
    }
    for (kind, words, message) in [
        (
            "deploy.v1.apps",
            "status readyReplica",
            "`Deployment` has no field `.status.readyReplica`; did you mean `.status.readyReplicas`?",
        ),
        (
            "Pod",
            "phase",
            "`Pod` has no field `.phase`; did you mean `.status.phase`?",
        ),
        (
            "no",
            "spec taints key",
            "`Node` has no field `.spec.taints.key`: `.spec.taints` is a list; did you mean `.spec.taints[*].key`?",
        ),
        (
            "jobs.batch",
            "spec 0",
            "`Job` has no field `.spec[0]`: `.spec` is not a list",
        ),
        (
            "cm",
            "data a b",
            "`ConfigMap` has no field `.data.a.b`: `.data.a` is a single value",
        ),
    ] {
        assert_eq!(
            check_builtin_path(kind, &path(words)),
            Err(message.to_owned())
        );
    }
}

#[tokio::test]
async fn custom_paths_are_checked_against_the_servers_schema() {
    let space = Space::new().await;
    let spec = json!({"type": "object", "properties": {
        "size": {"type": "integer"},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "limits": {"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": true}},
    }});
    let name = streams::define(
        &space,
        json!({"type": "object", "properties": {"spec": spec}}),
    )
    .await;
    let mut kind = space.client.resolve(&name).await.unwrap();
    let paths = [
        "spec size",
        "spec sise",
        "spec free a 0 b",
        "spec limits cpu",
        "metadata name",
        "spec limits cpu x",
    ]
    .map(path);
    let mut problems = Vec::new();
    // The schema is published a moment after the kind is served.
    for _ in 0..300 {
        problems = check_paths(&space.client, &kind, &paths).await;
        if !problems.is_empty() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(
        problems.iter().map(|(index, _)| *index).collect::<Vec<_>>(),
        [1, 5]
    );
    assert!(problems[0].1.ends_with("did you mean `.spec.size`?"));

    kind.version = "v9".into();
    assert_eq!(check_paths(&space.client, &kind, &paths).await, []);
}

#[tokio::test]
async fn the_built_in_catalog_is_current() {
    let generated = catalog(&connect(kubeconfig()).await).await;
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/watch/builtin.json");
    if std::env::var_os("PERFDSL_UPDATE").is_some() {
        std::fs::write(&file, &generated).unwrap();
    }
    let current = std::fs::read_to_string(file).unwrap() == generated;
    assert!(
        current,
        "`builtin.json` is out of date: run this test with PERFDSL_UPDATE=1"
    );
}

async fn catalog(client: &Client) -> String {
    let get = async |url: &str| -> Json {
        serde_json::from_slice(&client.get("get", url, "application/json").await.unwrap()).unwrap()
    };
    let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
    let items = |value: &Json| value.as_array().cloned().unwrap_or_default();
    let mut versions = vec![(String::new(), "v1".to_owned(), "/api/v1".to_owned())];
    for group in items(&get("/apis").await["groups"]) {
        let (name, version) = (
            text(&group["name"]),
            text(&group["preferredVersion"]["version"]),
        );
        // Other tests add groups of their own.
        if crate::cluster::is_built_in(&name) {
            versions.push((
                name.clone(),
                version.clone(),
                format!("/apis/{name}/{version}"),
            ));
        }
    }
    let (mut kinds, mut types) = (Vec::new(), Types::new());
    for (group, version, url) in versions {
        let schemas = fetch(client, &group, &version).await.unwrap();
        let mut resources = items(&get(&url).await["resources"]);
        resources.retain(|resource| items(&resource["verbs"]).contains(&json!("watch")));
        resources.sort_by_key(|resource| text(&resource["name"]));
        for resource in resources {
            let kind = text(&resource["kind"]);
            let mut names = vec![text(&resource["name"]), kind.to_lowercase()];
            names.extend(items(&resource["shortNames"]).iter().map(text));
            let shape = reduce(
                root(&schemas, &group, &version, &kind).unwrap(),
                &schemas,
                &mut types,
            );
            let entry = Entry {
                kind,
                group: group.clone(),
                version: version.clone(),
                namespaced: resource["namespaced"] == true,
                names,
                shape,
            };
            kinds.push(serde_json::to_string(&entry).unwrap());
        }
    }
    types.sort_keys();
    let types: Vec<_> = types
        .iter()
        .map(|(name, shape)| format!("{name:?}:{shape}"))
        .collect();
    format!(
        "{{\"kinds\":[\n{}\n],\"types\":{{\n{}\n}}}}\n",
        kinds.join(",\n"),
        types.join(",\n")
    )
}
