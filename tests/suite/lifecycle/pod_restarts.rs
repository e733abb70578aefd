//! Deleting a source's pod, on a cluster that is not the run's sandbox.

use serde_json::{Value as Json, json};

use crate::support::{Case, cluster, eventually};

const RESTART: &str = r#"
    name: Restart
    params: {place: "", labels: app=theirs, all: false}
    metrics:
      app: {pod: {namespace: "{{ place }}", labels: "{{ labels }}", port: 8080, all: all}}
    phases:
      - phase: restart
        steps:
          - {restart: app, foreign: true, as: back, timeout: 5m}
"#;

fn template(app: &str) -> Json {
    json!({
        "metadata": {"name": app, "labels": {"app": app}},
        "spec": {"containers": [{"name": "idle", "image": "idle"}]},
    })
}

#[test]
fn only_pods_that_will_come_back_are_deleted() {
    let place = cluster().namespace();
    let pods = format!("/api/v1/namespaces/{place}/pods");
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": "theirs"}}, "template": template("theirs")});
    cluster().create(
        &format!("/apis/apps/v1/namespaces/{place}/deployments"),
        json!({"metadata": {"name": "theirs"}, "spec": spec}),
    );
    let running = || {
        let running = cluster().list(&format!("{pods}?fieldSelector=status.phase%3DRunning"));
        Vec::from_iter(running.iter().map(|pod| pod["metadata"]["uid"].clone()))
    };
    eventually("two pods", || running().len() == 2);
    cluster().create(&pods, template("bare"));
    eventually("three pods", || running().len() == 3);
    let before = running();
    let own = cluster().namespace();
    let case = |scenario: &str| {
        let case = Case::new(scenario).on_cluster().set("place", &place);
        case.args(["--namespace", &own])
    };

    let unasked = case(&RESTART.replace("foreign: true, ", "")).run();
    unasked.exits(2).says("`foreign: true` allows that");
    let bare = case(RESTART).set("labels", "app=bare").run();
    bare.exits(2).says("nothing would bring it back");
    case(RESTART).run().exits(3).says("2 pods match");
    assert_eq!(running(), before);

    let outcome = case(RESTART).set("all", true).run();
    assert_eq!(
        outcome.exits(0).phase("restart")["milestones"][0]["name"],
        "back"
    );
    let after = running();
    let kept = after.iter().filter(|uid| before.contains(uid));
    assert_eq!((after.len(), kept.count()), (3, 1));

    let job = case(RESTART).perfdsl(&["job", "scenario.yaml", "--set", "place=theirs"]);
    let roles: Vec<Json> = serde_saphyr::from_multiple(&job.exits(0).stdout).unwrap();
    let is_theirs =
        |role: &&Json| role["kind"] == "Role" && role["metadata"]["namespace"] == "theirs";
    let rules = roles.iter().find(is_theirs).unwrap()["rules"]
        .as_array()
        .unwrap();
    let has = |list: &Json, word: &str| list.as_array().unwrap().contains(&json!(word));
    assert!(
        rules
            .iter()
            .any(|rule| has(&rule["resources"], "pods") && has(&rule["verbs"], "delete"))
    );
}
