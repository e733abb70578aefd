//! Selectors, against the API server's own reading of them.

use super::*;
use crate::watch::{check_field_selector, check_label_selector};

#[tokio::test]
async fn selectors_are_read_as_the_server_reads_them() {
    let space = Space::new().await;
    let mut objects = vec![space.add("bare").await];
    for (name, labels) in [
        (
            "web",
            json!({"app": "web", "size": "3", "example.com/tier": ""}),
        ),
        ("db", json!({"app": "db", "size": "12"})),
    ] {
        objects.push(
            space
                .create(
                    "secrets",
                    json!({"metadata": {"name": name, "labels": labels}}),
                )
                .await,
        );
    }
    let labels = "app|!app|app=web|app == web|app!=web|app in (web, db),size>5|app notin(web)|size<4\
        |example.com/tier=|example.com/tier in ()| |app=web,|,|app: web|app=a b|app in web|app in (a|=web\
        |a/b/c|Example.com/x|app=-a|size>x|!app=web|app=web=db";
    let fields = r"metadata.name=web|metadata.name==db|metadata.name!=web,type=Opaque|type=a\,b|type=|,|type|type=a=b|type=a\b|type = Opaque";
    let all = space.query("secrets").await;
    let by_label = labels.split('|').map(|text| {
        (
            text,
            check_label_selector(text),
            Query {
                labels: Some(text.into()),
                ..all.clone()
            },
        )
    });
    let by_field = fields.split('|').map(|text| {
        (
            text,
            check_field_selector(text),
            Query {
                selector_fields: Some(text.into()),
                ..all.clone()
            },
        )
    });
    for (text, verdict, query) in by_label.chain(by_field) {
        let reply = space
            .client
            .get("list", &query.url(&[]), "application/json")
            .await;
        assert_eq!(verdict.is_ok(), reply.is_ok(), "`{text}`: {verdict:?}");
        let Ok(reply) = reply else { continue };
        let list: Json = serde_json::from_slice(&reply).unwrap();
        for object in &objects {
            let listed = list["items"]
                .as_array()
                .unwrap()
                .iter()
                .any(|item| item["metadata"] == object["metadata"]);
            assert_eq!(
                query.matches(&all.kind, object),
                listed,
                "`{text}` on {}",
                object["metadata"]["name"]
            );
        }
    }
    let elsewhere = Query {
        namespace: Some("default".into()),
        ..all.clone()
    };
    assert!(!elsewhere.matches(&all.kind, &objects[0]));
    assert!(
        !space
            .query("configmaps")
            .await
            .matches(&all.kind, &objects[0])
    );
}
