//! `init --operator`

use std::fs;

use crate::support::{Case, operator_binary, repository};

/// A working directory with a copy of the test operator's project in `my operator`.
fn project() -> Case {
    let case = Case::empty();
    let mut copy = case.command("cp");
    copy.arg("-R")
        .arg(repository("tests/operator"))
        .arg("my operator");
    assert!(copy.status().unwrap().success());
    case
}

fn read(case: &Case, name: &str) -> String {
    fs::read_to_string(case.path(name)).unwrap()
}

#[test]
fn what_it_writes_for_a_kubebuilder_project_runs_as_it_is() {
    let case = project();
    let init = || case.perfdsl(&["init", "--operator", "my operator"]);
    (init()
        .exits(0)
        .says("go build -C 'my operator' -o bin/manager ./cmd"))
    .says("waits for `.status.observedGeneration == .metadata.generation`");
    assert_eq!(
        read(&case, "bench-files/addon.yaml"),
        "name: widget\nprogram: {path: \"../my operator/bin/manager\"}\nmanifests: \"../my operator/config/default\"\n"
    );
    init().exits(2).says("exists already; nothing was written");

    fs::create_dir(case.path("my operator/bin")).unwrap();
    std::os::unix::fs::symlink(operator_binary(), case.path("my operator/bin/manager")).unwrap();
    let run = case.perfdsl(&["run", "bench.yaml", "--sandbox", "--set", "count=5"]);
    let records = &run.exits(0).phase("create")["records"];
    // A create, two ConfigMaps and a status for each.
    assert!(records["api_writes"].as_f64() >= Some(20.0), "{records}");
    assert!(records["reconciles"].as_f64() >= Some(5.0), "{records}");
    assert!(records["reconciled_p99"].as_f64() > Some(0.0), "{records}");
}

#[test]
fn a_chart_takes_values_and_a_samples_braces_stay_text() {
    let sample = "{apiVersion: demo.example.com/v1alpha1, kind: Widget, metadata: {name: s, namespace: x}, spec: {color: '{{ .Theirs }}'}}";
    let case = project()
        .file("my operator/config/samples/demo_v1_widget.yaml", sample)
        .file(
            "my operator/chart/values.yaml",
            "{workers: 1, webhook: {enabled: true, delay: 0s}}",
        )
        .file("mine.yaml", "greeting: hi");
    let init = ["init", "perf/w.yaml", "--operator", "my operator/chart"];
    case.perfdsl(&init)
        .exits(2)
        .says("a greeting is needed")
        .says("`--values FILE`");
    assert!(!case.path("perf").exists());
    case.perfdsl(&[&init[..], &["--values", "mine.yaml"]].concat())
        .exits(0)
        .says("made up `.spec.size`");
    assert!(read(&case, "perf/w-files/addon.yaml").contains("values: [\"../../mine.yaml\"]"));
    (case
        .perfdsl(&["plan", "perf/w.yaml"])
        .exits(0)
        .lacks("warning"))
    .says("{{ .Theirs }}")
    .says("size: 1")
    .lacks("namespace: x");
}

#[test]
fn an_operator_that_is_also_built_in_gets_those_settings() {
    let case = project().file(
        "my operator/chart/Chart.yaml",
        "{apiVersion: v2, name: kueue, version: 0.1.0}",
    );
    case.perfdsl(&["init", "--operator", "my operator/chart"])
        .exits(0);
    assert!(read(&case, "bench-files/addon.yaml").contains("VisibilityOnDemand: false"));
    case.perfdsl(&["validate", "bench.yaml"]).exits(0);
}

#[test]
fn an_install_without_samples_gets_an_object_from_its_schema() {
    let install = r#"
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: nodes.db.example.com}
        spec:
          group: db.example.com
          scope: Cluster
          names: {kind: Node, plural: nodes}
          versions:
            - {name: v1beta1, served: true, storage: false}
            - name: v1
              served: true
              storage: true
              additionalPrinterColumns: [{name: Up, type: string, jsonPath: '.status.conditions[?(@.type=="Available")].status'}]
              schema:
                openAPIV3Schema:
                  type: object
                  properties:
                    spec:
                      type: object
                      required: [mode, size, disks, tier]
                      properties:
                        mode: {type: string, enum: ["on", "off"]}
                        size: {type: integer, minimum: 3}
                        tier: {type: string, default: gold}
                        note: {type: string}
                        disks:
                          type: array
                          items: {type: object, required: [name], properties: {name: {type: string, maxLength: 4}}}
        ---
        {apiVersion: apps/v1, kind: Deployment, metadata: {name: ui}, spec: {template: {spec: {containers: [{name: a}]}}}}
        ---
        {apiVersion: apps/v1, kind: Deployment, metadata: {name: etcd-controller}, spec: {template: {spec: {containers: [{name: a}]}}}}
        "#;
    let case = Case::empty().file("install.yaml", install);
    let init =
        |more: &[&str]| case.perfdsl(&[&["init", "--operator", "install.yaml"], more].concat());
    init(&["--kind", "Nod"])
        .exits(2)
        .says("did you mean `Node`?");
    (init(&[])
        .exits(0)
        .says("--sandbox --addon etcd-operator=PATH"))
    .says("it took `etcd-controller` for the operator")
    .says("made up `.spec.mode`, `.spec.size`, `.spec.disks[0].name`")
    .says("found no metrics");
    let scenario = read(&case, "bench.yaml");
    assert!(scenario.contains("all_nodes: {kind: nodes.db.example.com, owned: true}"));
    assert!(scenario.contains("reconciled: condition(\"Available\")"));
    let plan = case.perfdsl(&["plan", "bench.yaml"]);
    (plan
        .exits(0)
        .lacks("warning")
        .says("db.example.com/v1\n")
        .says("mode: \"on\""))
    .says("size: 3")
    .says("name: exam\n")
    .lacks("tier");

    let workloads = &install[install.find("---").unwrap()..];
    let case = Case::empty().file("install.yaml", &format!("\n        {workloads}"));
    let init = case.perfdsl(&["init", "--operator", "install.yaml"]);
    init.exits(2).says("no CustomResourceDefinition");
}
