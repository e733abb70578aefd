//! What a run leaves when it is killed, kept or held up, and `perfdsl cleanup`.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{CRDS, ROLES, Stage, case, paused, resume, run_id, widgets};
use crate::support::{Case, Running, cluster, eventually};

const WIDE: &str = r#"
    name: Wide
    params: {theirs: {type: string}}
    objects:
      shared: {kind: ConfigMap, name: shared, namespace: "{{ theirs }}"}
    phases:
      - phase: make
        steps:
          - apply: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "{{ run.id }}"}}
          - apply: note.yaml
          - patch: shared
            merge: {data: {mode: ours}}
      - phase: linger
        steps:
          - hold: 10m
"#;

/// A run in a hold, which has made a namespace and a ClusterRole, and changed another's object.
struct Wide {
    case: Case,
    id: String,
    shared: String,
}

impl Wide {
    fn start() -> (Wide, Running) {
        let theirs = cluster().namespace();
        let notes = format!("/api/v1/namespaces/{theirs}/configmaps");
        cluster().create(
            &notes,
            json!({"metadata": {"name": "shared"}, "data": {"mode": "theirs"}}),
        );
        let case = case(WIDE).set("theirs", theirs);
        let mut running = case.spawn();
        running.wait_for("linger");
        let (id, shared) = (run_id(&running), format!("{notes}/shared"));
        (Wide { case, id, shared }, running)
    }

    /// Whether the namespace and the ClusterRole exist, and the shared object's value.
    fn state(&self) -> serde_json::Value {
        json!([
            cluster()
                .get(&format!("/api/v1/namespaces/perfdsl-{}", self.id))
                .is_some(),
            cluster().get(&format!("{ROLES}/{}", self.id)).is_some(),
            cluster().get(&self.shared).unwrap()["data"]["mode"],
        ])
    }
}

#[test]
fn after_sigkill_the_phases_are_on_disk_and_cleanup_undoes_everything() {
    let (wide, running) = Wide::start();
    wide.case
        .perfdsl(&["cleanup", &wide.id])
        .exits(3)
        .says("still going on");
    running.signal(Signal::SIGKILL);
    let result = running.wait().exits(-9).result();
    assert_eq!(
        (&result["status"], &result["phases"][0]["name"]),
        (&json!("running"), &json!("make"))
    );
    assert_eq!(wide.state(), json!([true, true, "ours"]));
    wide.case.perfdsl(&["cleanup", &wide.id]).exits(0);
    assert_eq!(wide.state(), json!([false, false, "theirs"]));
    wide.case
        .perfdsl(&["cleanup", &wide.id])
        .exits(2)
        .says("has nothing");
}

#[test]
fn another_machine_leaves_a_live_run_alone_and_cleans_a_killed_one_by_its_label() {
    let (wide, running) = Wide::start();
    // The Lease names the journal's path, which another machine would lack.
    fs::remove_dir_all(wide.case.path("results")).unwrap();
    let elsewhere = Case::empty().on_cluster();
    elsewhere
        .perfdsl(&["cleanup", &wide.id])
        .exits(3)
        .says("still going on");
    running.signal(Signal::SIGKILL);
    running.wait();
    assert_eq!(wide.state(), json!([true, true, "ours"]));
    elsewhere
        .perfdsl(&["cleanup", &wide.id])
        .exits(0)
        .says("not put back");
    assert_eq!(wide.state(), json!([false, false, "ours"]));
}

#[test]
fn keep_prints_a_command_that_works_and_the_run_is_listed() {
    let stage = Stage::new("{name: Kept, phases: [{phase: make, steps: [apply: note.yaml]}]}")
        .with(|case| case.args(["--keep", "--out", "kept results"]));
    let outcome = stage.run();
    let id = outcome.exits(0).result()["run_id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(stage.notes().len(), 1);
    let listing = stage.case.perfdsl(&["cleanup"]);
    let row = listing
        .exits(0)
        .stdout
        .lines()
        .find(|line| line.starts_with(&id));
    assert!(
        row.is_some_and(|row| row.contains("over") && row.contains("Kept")),
        "{listing}"
    );

    let arguments = outcome
        .stderr
        .lines()
        .find_map(|line| line.split_once("perfdsl cleanup"))
        .unwrap()
        .1;
    let mut shell = stage.case.command("sh");
    shell.args([
        "-c",
        &format!("\"$0\" cleanup {arguments}"),
        env!("CARGO_BIN_EXE_perfdsl"),
    ]);
    Running::start(&mut shell, stage.case.clone())
        .wait()
        .exits(0);
    assert!(stage.notes().is_empty());
}

#[test]
fn a_second_signal_leaves_at_once_and_prints_the_cleanup_command() {
    let stage = Stage::new(
        "
        name: Stuck
        phases:
          - phase: linger
            steps:
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/hold]}}
              - use: pause.yaml
        ",
    );
    let running = paused(&stage.case);
    let (id, held) = (run_id(&running), stage.path("configmaps/held"));
    running.signal(Signal::SIGINT);
    eventually("the delete", || {
        cluster().get(&held).unwrap()["metadata"]["deletionTimestamp"].is_string()
    });
    running.signal(Signal::SIGTERM);
    let outcome = running.wait();
    outcome
        .exits(130)
        .says(&format!("perfdsl cleanup {id}"))
        .says("cleanup was interrupted");
    assert_eq!(outcome.result()["status"], "interrupted");
    cluster().patch(&held, json!({"metadata": {"finalizers": null}}));
    stage.case.perfdsl(&["cleanup", &id]).exits(0);
}

/// A run that installs an operator, then makes a Widget with a finalizer. The test is that operator.
struct Operated {
    stage: Stage,
    widget: String,
    operator: String,
    definition: String,
}

impl Operated {
    fn new() -> Operated {
        let (group, definition) = widgets("Namespaced");
        let stage = Stage::new(&format!(
            "
            name: Operated
            phases:
              - phase: install
                steps:
                  - apply: definition.json
                  - apply: deployment.yaml
                    with: {{name: operator, replicas: 1}}
                  - apply: {{apiVersion: {group}/v1, kind: Widget, metadata: {{name: one, finalizers: [example.com/drain]}}}}
                  - use: pause.yaml
            "
        ))
        .with(|case| case.file("definition.json", &format!("{definition:#}")));
        Operated {
            widget: format!(
                "/apis/{group}/v1/namespaces/{}/widgets/one",
                stage.namespace
            ),
            operator: format!(
                "/apis/apps/v1/namespaces/{}/deployments/operator",
                stage.namespace
            ),
            definition: format!("{CRDS}/widgets.{group}"),
            stage,
        }
    }

    fn finalize(&self) {
        let is_going =
            |path: &str| cluster().get(path).unwrap()["metadata"]["deletionTimestamp"].is_string();
        eventually("the widget's delete", || is_going(&self.widget));
        std::thread::sleep(std::time::Duration::from_secs(1));
        assert!(!is_going(&self.operator) && !is_going(&self.definition));
        cluster().patch(&self.widget, json!({"metadata": {"finalizers": null}}));
    }

    fn is_gone(&self) -> bool {
        [&self.operator, &self.definition]
            .iter()
            .all(|path| cluster().get(path).is_none())
    }
}

#[test]
fn a_custom_resource_is_removed_and_awaited_before_its_operator() {
    let operated = Operated::new();
    let running = paused(&operated.stage.case);
    resume(&operated.stage.case);
    operated.finalize();
    running.wait().exits(0);
    assert!(operated.is_gone());
}

#[test]
fn a_finalizer_that_never_ends_is_named_and_a_later_cleanup_finishes() {
    let operated = Operated::new();
    let running = paused(&operated.stage.case);
    let id = run_id(&running);
    resume(&operated.stage.case);
    let outcome = running.wait();
    let left = outcome.exits(3).says("perfdsl cleanup").result()["leftovers"].to_string();
    assert!(
        left.contains("one") && left.contains("example.com/drain"),
        "{left}"
    );
    outcome.says("example.com/drain");
    operated.finalize();
    operated.stage.case.perfdsl(&["cleanup", &id]).exits(0);
    assert!(operated.is_gone());
}
