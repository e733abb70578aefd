//! The output of other tools, applied by kubectl in one namespace and by perfdsl in another.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::tool;
use crate::support::{Case, Outcome, cluster, repository};
use crate::validate::{assert_one_error, with_steps};

const APPLY: &str = "
    name: AsKubectl
    params: {path: manifest.yaml, is_template: true}
    phases: [{phase: apply, steps: [{apply: '{{ path }}', template: is_template}]}]
";
/// The collections that are compared, each with its API's path.
const KINDS: [(&str, &str); 6] = [
    ("api/v1", "configmaps"),
    ("api/v1", "secrets"),
    ("api/v1", "services"),
    ("api/v1", "serviceaccounts"),
    ("api/v1", "pods"),
    ("apis/apps/v1", "deployments"),
];

fn case() -> Case {
    Case::new(APPLY).on_cluster()
}

fn input(name: &str) -> String {
    repository("tests/cases/kubectl")
        .join(name)
        .display()
        .to_string()
}

fn printed(program: &str, arguments: &[&str]) -> String {
    tool(&case(), program, arguments).exits(0).stdout.clone()
}

/// A namespace's objects, less what the server chooses and what each client adds.
fn contents(namespace: &str) -> BTreeMap<String, Json> {
    let mut found = BTreeMap::new();
    for (api, kind) in KINDS {
        for mut object in cluster().list(&format!("/{api}/namespaces/{namespace}/{kind}")) {
            let metadata = object["metadata"].take();
            let name = metadata["name"].as_str().unwrap();
            if ["default", "kube-root-ca.crt"].contains(&name) {
                continue;
            }
            for map in ["labels", "annotations"] {
                let mut entries = metadata[map].as_object().cloned().unwrap_or_default();
                let added = [
                    "perfdsl.dev/",
                    "kubectl.kubernetes.io/",
                    "deployment.kubernetes.io/",
                ];
                entries.retain(|key, _| !added.iter().any(|prefix| key.starts_with(prefix)));
                object[map] = entries.into();
            }
            let chosen: &[_] = match kind {
                "pods" => &[
                    "/spec/nodeName",
                    "/spec/volumes",
                    "/spec/containers/0/volumeMounts",
                ],
                _ => &["/spec/clusterIP", "/spec/clusterIPs"],
            };
            for pointer in chosen {
                object.pointer_mut(pointer).map(Json::take);
            }
            if kind == "pods" {
                object["spec"]["nodeName"] = Json::Null;
            }
            object["status"] = Json::Null;
            found.insert(format!("{kind}/{name}"), object);
        }
    }
    found
}

/// Checks that both make the same `count` objects of `path`, and returns perfdsl's outcome.
#[track_caller]
fn assert_same(case: Case, path: &str, count: usize) -> Outcome {
    let [theirs, ours] = [(); 2].map(|()| cluster().namespace());
    tool(&case, "kubectl", &["apply", "-n", &theirs, "-f", path]).exits(0);
    let outcome = case
        .set("path", path)
        .args(["--namespace", &ours, "--keep"])
        .run();
    outcome.exits(0);
    let [expected, made] = [&theirs, &ours].map(|namespace| contents(namespace));
    for namespace in [theirs, ours] {
        cluster().delete(&format!("/api/v1/namespaces/{namespace}"));
    }
    assert_eq!(Vec::from_iter(made.keys()), Vec::from_iter(expected.keys()));
    for (name, object) in &made {
        assert_eq!(*object, expected[name], "{name}");
    }
    assert_eq!(made.len(), count);
    outcome
}

#[test]
fn the_chart_of_helm_create() {
    let case = case();
    tool(&case, "helm", &["create", "web"]).exits(0);
    let rendered = tool(
        &case,
        "helm",
        &["template", "a", "web", "--set", "replicaCount=0"],
    );
    // Newer charts name the release's namespace, which would be the same for both.
    let manifest = rendered
        .exits(0)
        .stdout
        .replace("  namespace: default\n", "");
    assert_same(case.bytes("out.yaml", manifest), "out.yaml", 4).lacks("warning");
}

#[test]
fn a_chart_with_repeated_keys_nulls_and_anothers_braces() {
    let case = case().bytes("out.yaml", printed("helm", &["template", &input("chart")]));
    case.clone()
        .set("path", "out.yaml")
        .validate()
        .exits(2)
        .says("`template: false`");
    assert_same(case.set("is_template", false), "out.yaml", 4)
        .says("warning: key `app` is repeated")
        .says("warning: key `securityContext` is repeated");
}

#[test]
fn a_kustomize_overlay() {
    let built = printed("kustomize", &["build", &input("kustomize/overlay")]);
    assert_same(case().bytes("out.yaml", built), "out.yaml", 4);
}

#[test]
fn what_kubectl_get_prints() {
    let source = cluster().namespace();
    let chart = case().bytes(
        "chart.yaml",
        printed("helm", &["template", &input("chart")]),
    );
    tool(
        &chart,
        "kubectl",
        &["apply", "-n", &source, "-f", "chart.yaml"],
    )
    .exits(0);
    let typed_list = format!("/apis/apps/v1/namespaces/{source}/deployments");
    let get = [
        "get",
        "-n",
        &source,
        "-f",
        "chart.yaml",
        "--show-managed-fields",
    ];
    for (arguments, count) in [
        ([&get[..], &["-o", "yaml"]].concat(), 4),
        ([&get[..], &["-o", "json"]].concat(), 4),
        (vec!["get", "--raw", &typed_list], 1),
    ] {
        // Both keep the namespace that a manifest names, so it is taken out for them to differ.
        let exported = tool(&chart, "kubectl", &arguments)
            .exits(0)
            .stdout
            .replace(&source, "");
        let case = case().bytes("out.yaml", exported).set("is_template", false);
        assert_same(case, "out.yaml", count);
    }
    cluster().delete(&format!("/api/v1/namespaces/{source}"));
}

#[test]
fn a_folder_of_odd_yaml_and_json() {
    for is_template in [true, false] {
        assert_same(
            case().set("is_template", is_template),
            &input("oddities"),
            12,
        );
    }
}

#[test]
fn the_last_of_a_repeated_key_wins_in_a_manifest_file_but_not_in_a_scenario() {
    let note = "{apiVersion: v1, kind: ConfigMap, metadata: {name: first, name: last}}";
    let plan = with_steps("- apply: m.yaml").file("m.yaml", note).plan();
    plan.exits(0)
        .says("name: last")
        .says("warning: key `name` is repeated")
        .says("the last one wins");
    assert_one_error(
        &with_steps(&format!("- apply: {note}")),
        &["key `name` is repeated"],
    );
}

#[test]
fn template_false_covers_every_form_and_each_error_without_it_suggests_it() {
    for braces in [
        "{{ $labels.queue }}",
        "{{pod}}",
        "{{ .Value }}",
        "{% if",
        "{{ namespace }}",
    ] {
        let note = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": braces}});
        let block = format!("|\n    {note}\n    # a second line");
        for form in [
            "many/m.yaml",
            "many",
            &format!("[many/m.yaml, {note}]"),
            &note.to_string(),
            &block,
        ] {
            let case = |option| {
                with_steps(&format!("- apply: {form}\n{option}"))
                    .file("many/m.yaml", &note.to_string())
            };
            case("").validate().exits(2).says("`template: false`");
            case("  template: false").plan().exits(0).says(braces);
        }
    }
}

#[test]
fn lists_may_nest_or_be_null_and_comments_may_be_many() {
    let comments = "# - a: b\n".repeat(3000);
    let inner = "{apiVersion: v1, kind: SecretList, items: [metadata: {name: inner}]}";
    let list = format!(
        "apiVersion: v1\nkind: List\nitems:\n{comments}- {inner}\n- {{kind: List, items: null}}"
    );
    let plan = with_steps("- apply: m.yaml").file("m.yaml", &list).plan();
    plan.exits(0).says("kind: Secret\n").says("name: inner");
}
