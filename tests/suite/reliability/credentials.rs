//! Credentials that change or fall short, and secrets that must not be shown.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};

use super::{Stage, paused, resume};
use crate::proxy::{Fault, Proxy};
use crate::support::{Outcome, cluster, unique};

const ROTATING: &str = "
    name: Rotating
    objects:
      notes: {kind: ConfigMap, name: note}
    metrics:
      health:
        path: /metrics/slis
        sample: {every: 200ms, series: [kubernetes_healthchecks_total]}
    phases:
      - phase: work
        steps:
          - use: pause.yaml
          - scrape: health
          - apply: note.yaml
          - wait: count(notes) == 1
";

/// Neither the output nor any file of the results holds the text, plain or in base64.
#[track_caller]
fn assert_hidden(outcome: &Outcome, secret: &str) {
    fn search(folder: &Path, text: &str) {
        for entry in fs::read_dir(folder).into_iter().flatten() {
            match entry.unwrap().path() {
                path if path.is_dir() => search(&path, text),
                path => assert!(
                    !fs::read_to_string(&path).unwrap().contains(text),
                    "{path:?} holds `{text}`"
                ),
            }
        }
    }
    for text in [secret, &BASE64_STANDARD.encode(secret)] {
        search(&outcome.lacks(text).case.path("results"), text);
    }
}

fn plugin(file: &Path) -> Json {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [file], "interactiveMode": "Never"}})
}

fn credential(status: Json) -> String {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}).to_string()
}

fn survives_rotation(user: fn(&Path) -> Json, content: fn(&str) -> String) {
    let stage = Stage::new(ROTATING);
    let file = stage.case.path("credential");
    fs::write(&file, content(Proxy::TOKEN)).unwrap();
    let kubeconfig = stage.proxy.kubeconfig_for(user(&file));
    let stage = stage.with(|case| case.kubeconfig(&kubeconfig).arg("-vvv"));
    let running = paused(&stage.case);
    fs::write(&file, content("the-second-token")).unwrap();
    stage.proxy.require_token("the-second-token");
    let refused = || {
        stage
            .proxy
            .requests()
            .iter()
            .any(|request| request.fault == Some(Fault::Status(401)))
    };
    crate::support::eventually("a 401", refused);
    resume(&stage.case);
    let outcome = running.wait();
    outcome.exits(0).lacks("a sample failed");
    assert!(stage.notes().is_empty());
    assert_hidden(&outcome, Proxy::TOKEN);
    assert_hidden(&outcome, "the-second-token");
}

#[test]
fn a_token_file_may_change() {
    survives_rotation(|file| json!({"tokenFile": file}), str::to_owned);
}

#[test]
fn a_plugins_token_may_change() {
    survives_rotation(plugin, |token| credential(json!({"token": token})));
}

#[test]
fn a_token_that_is_refused_for_good_ends_the_run_with_the_way_to_clean_up() {
    let stage =
        Stage::new("{name: Revoked, phases: [{phase: work, steps: [hold: 5s, apply: note.yaml]}]}");
    let running = stage.reach("work");
    stage.proxy.require_token("another");
    let outcome = running.wait();
    outcome
        .exits(3)
        .says("credentials")
        .says("perfdsl cleanup run-");
    assert_hidden(&outcome, Proxy::TOKEN);
}

/// Runs as a new user who has only these rules, in the stage's namespace.
fn confined(stage: Stage, rules: Json) -> Stage {
    let user = unique("user");
    let rbac = format!(
        "/apis/rbac.authorization.k8s.io/v1/namespaces/{}",
        stage.namespace
    );
    cluster().create(
        &format!("{rbac}/roles"),
        json!({"metadata": {"name": user}, "rules": rules}),
    );
    cluster().create(
        &format!("{rbac}/rolebindings"),
        json!({"metadata": {"name": user}, "roleRef": {"kind": "Role", "name": user}, "subjects": [{"kind": "User", "name": user}]}),
    );
    let kubeconfig = stage
        .proxy
        .kubeconfig_for(json!({"token": Proxy::TOKEN, "as": user}));
    stage.with(|case| case.kubeconfig(&kubeconfig))
}

/// The least that docs/reference/reliability.md asks for, to apply ConfigMaps.
fn least_rules() -> Json {
    json!([
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "patch", "list", "delete"]},
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create", "list", "delete"]},
    ])
}

const ONE_NOTE: &str = "
    name: Confined
    params: {more: false}
    objects:
      services: {kind: Service}
    metrics:
      apiserver: {path: /metrics, when: more}
    phases:
      - phase: load
        steps:
          - apply: note.yaml
      - phase: later
        when: more
        steps:
          - apply: deployment.yaml
            with: {name: web, replicas: 1}
          - check: none(services)
";

fn writes(stage: &Stage) -> Vec<String> {
    let requests = stage.proxy.requests().into_iter();
    let writes =
        requests.filter(|request| request.method != "GET" && !request.path.contains("reviews"));
    writes.map(|request| request.path).collect()
}

#[test]
fn the_documented_rights_are_enough() {
    let stage = confined(Stage::new(ONE_NOTE), least_rules());
    stage.run().exits(0);
    assert!(stage.notes().is_empty());
}

#[test]
fn missing_rights_are_all_named_before_any_write() {
    let stage = confined(Stage::new(ONE_NOTE), least_rules()).with(|case| case.set("more", true));
    stage
        .run()
        .exits(3)
        .says("create `deployments.apps`")
        .says("watch `services`");
    assert_eq!(writes(&stage), [""; 0]);
}

#[test]
fn a_run_that_could_not_remove_its_lease_does_not_start() {
    let mut rules = least_rules();
    rules[0]["verbs"] = json!(["create"]);
    let stage = confined(Stage::new(ONE_NOTE), rules);
    stage
        .run()
        .exits(3)
        .says("patch `leases")
        .says("delete `leases");
    assert_eq!(writes(&stage), [""; 0]);
}

#[test]
fn no_secret_value_reaches_a_log_a_plan_or_a_result() {
    let stage = Stage::new(
        r#"
        name: Secretive
        params:
          password: {type: string, secret: true}
        phases:
          - phase: store
            steps:
              - apply:
                  apiVersion: v1
                  kind: Secret
                  metadata: {name: ours}
                  stringData: {given: "{{ password }}", written: literal-in-the-file}
              - patch: secret/theirs
                merge: {stringData: {key: patched-over-theirs}}
              - exec: [echo, "{{ password }}"]
              - warn: password == "other"
              - record: {copy: password}
              - apply:
                  apiVersion: v1
                  kind: Secret
                  metadata: {name: refused}
                  data: {key: "not base64, and hush-hush"}
        "#,
    )
    .with(|case| case.set("password", "correct-horse").arg("-vvv"));
    let theirs =
        json!({"metadata": {"name": "theirs"}, "stringData": {"key": "someone-elses-value"}});
    let before = cluster().create(&stage.path("secrets"), theirs);
    let plan = stage
        .case
        .perfdsl(&["plan", "scenario.yaml", "--set", "password=correct-horse"]);
    plan.exits(0);
    let run = stage.run();
    run.exits(3).says("base64");
    for secret in [
        "correct-horse",
        "literal-in-the-file",
        "patched-over-theirs",
        "someone-elses-value",
        "hush-hush",
    ] {
        assert_hidden(&plan, secret);
        assert_hidden(&run, secret);
    }
    assert_eq!(
        cluster().get(&stage.path("secrets/theirs")).unwrap()["data"],
        before["data"]
    );
}
