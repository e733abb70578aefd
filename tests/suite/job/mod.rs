//! `job` and `collect`, with local processes for pods and the printed RBAC in force.

mod charts;
mod kubelet;
mod load;
mod shards;

use serde_json::{Value as Json, json};

use crate::support::{Case, Outcome, cluster, eventually, repository, unique};
use kubelet::{Job, items, manifests, text};

/// The log's lines about requests that were forbidden. Cleanup may look for dependents among the
/// custom kinds that other tests have installed, which no role can foresee.
#[track_caller]
fn forbidden(pod: &Outcome) -> Vec<&str> {
    let of_others =
        regex::Regex::new(r"GET uri=/apis/([\w.-]+\.[a-z]+)/.*labelSelector= ").unwrap();
    let is_of_others =
        |line: &str| (of_others.captures(line)).is_some_and(|found| !found[1].ends_with(".k8s.io"));
    let lines = pod.says("status=200").stderr.lines();
    (lines.filter(|line| line.contains("status=403") && !is_of_others(line))).collect()
}

#[track_caller]
fn assert_never_forbidden(pod: &Outcome) {
    assert_eq!(forbidden(pod), [""; 0]);
}

/// The rights in the roles of one namespace, or with `None` in the ClusterRole.
fn rights(manifests: &[Json], namespace: Option<&str>) -> Vec<String> {
    let roles = manifests.iter();
    let roles = roles.filter(|role| role["metadata"]["namespace"].as_str() == namespace);
    let mut rights = Vec::new();
    for rule in roles.flat_map(|role| items(&role["rules"])) {
        let words = |key: &str| items(&rule[key]).iter().map(text).collect::<Vec<_>>();
        for what in [words("resources"), words("nonResourceURLs")].concat() {
            let line = [
                words("verbs").join(","),
                what.into(),
                words("resourceNames").join(","),
            ];
            rights.push(line.join(" ").trim().to_owned());
        }
    }
    rights.sort();
    rights
}

#[test]
fn quickstart_gets_a_role_for_what_it_does_and_nothing_cluster_wide() {
    let path = repository("scenarios/quickstart.yaml");
    let printed = manifests(&Case::empty().perfdsl(&["job", path.to_str().unwrap()]));
    assert_eq!(
        rights(&printed, Some("perfdsl-quickstart-default-load")),
        [
            "create,delete,get,list,patch,watch deployments",
            "create,delete,list,patch leases",
            "get namespaces perfdsl-quickstart-default-load",
            "get pods/log",
            "get serviceaccounts default",
            "list events",
            "list,watch pods",
            "patch deployments/scale",
        ]
    );
    assert_eq!(rights(&printed, None), [""; 0]);
    let own = printed
        .iter()
        .filter(|m| m["metadata"]["namespace"] == "default");
    let mut rules = own.flat_map(|role| items(&role["rules"]));
    assert!(rules.all(|rule| rule["resourceNames"].is_array()));
}

#[test]
fn sources_get_their_rights_and_what_cannot_be_derived_is_said() {
    let printed = Case::new(
        "
        name: Outside
        objects: {pools: {kind: NodePool.example.sh}}
        metrics:
          api: {path: /metrics}
          operator: {service: {namespace: ops, name: web, port: 80, lease: locks/leader}}
        phases:
          - phase: p
            steps:
              - check: none(pools)
              - exec: [helm, version]
              - http: /api/v1/nodes
              - scrape: api
              - profile: api
                kinds: [heap]
              - scrape: operator
        ",
    )
    .perfdsl(&["job", "scenario.yaml"]);
    printed
        .says("`nodepools.example.sh` is a guess")
        .says("`exec` steps must be in the image")
        .says("`GET /api/v1/nodes` are not included");
    let printed = manifests(&printed);
    assert_eq!(
        rights(&printed, None),
        ["get /debug/pprof/heap", "get /metrics", "get /metrics/slis"]
    );
    assert_eq!(rights(&printed, Some("kube-system")), ["list leases"]);
    assert_eq!(rights(&printed, Some("locks")), ["get leases leader"]);
    assert_eq!(
        rights(&printed, Some("ops")),
        [
            "create,get pods/portforward",
            "get pods/proxy",
            "get services web",
            "list pods"
        ]
    );
}

#[test]
fn auth_gets_a_second_account_and_the_job_only_its_tokens() {
    let printed = Case::new(
        "
        name: Protected
        metrics: {app: {pod: {namespace: ops, labels: a=b, port: 80, path: /m, auth: true}}}
        phases: [{phase: p, steps: [{scrape: app}]}]
        ",
    );
    let printed = manifests(&printed.perfdsl(&["job", "scenario.yaml"]));
    assert_eq!(rights(&printed, None), ["get /m"]);
    let binding = printed.iter().find(|m| m["kind"] == "ClusterRoleBinding");
    let account = text(&binding.unwrap()["subjects"][0]["name"]);
    assert_eq!(account, "perfdsl-protected-scraper");
    let token = format!("create serviceaccounts/token {account}");
    assert!(rights(&printed, Some("default")).contains(&token));
}

#[test]
fn the_cluster_tells_a_custom_kinds_plural_and_scope() {
    let group = format!("{}.example.com", unique("job"));
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let version = json!({
        "name": "v1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    });
    let spec = json!({
        "group": group, "scope": "Cluster", "versions": [version],
        "names": {"kind": "Goose", "plural": "geese"},
    });
    let name = format!("geese.{group}");
    cluster().create(
        definitions,
        json!({"metadata": {"name": name}, "spec": spec}),
    );
    let scenario = "name: n\nobjects: {all_geese: {kind: Goose}}\nphases: [{phase: p, steps: [check: none(all_geese)]}]";
    let case = Case::new(scenario).on_cluster();
    let print = || case.perfdsl(&["job", "scenario.yaml", "--cluster"]);
    eventually("the kind is served", || print().code == 0);
    assert_eq!(
        rights(&manifests(print().lacks("guess")), None),
        ["list,watch geese"]
    );
    cluster().delete(&format!("{definitions}/{name}"));
}

#[test]
fn a_changed_file_makes_a_job_that_cannot_be_applied_over_the_last() {
    let template = |hold: &str| {
        let case = Case::new(&format!(
            "name: n\nphases: [{{phase: p, steps: [hold: {hold}]}}]"
        ));
        let mut job = manifests(&case.perfdsl(&["job", "scenario.yaml"]))
            .pop()
            .unwrap();
        job["spec"]["template"].take()
    };
    assert_eq!(template("1s"), template("1s"));
    assert_ne!(template("1s"), template("2s"));
}

#[test]
fn user_and_group_ids_are_left_to_the_image_unless_one_is_given() {
    let security = |flags: &[&str]| {
        let printed = Case::empty().perfdsl(&[&["job", "quickstart"], flags].concat());
        manifests(&printed).pop().unwrap()["spec"]["template"]["spec"]["securityContext"].take()
    };
    let mut expected = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    assert_eq!(security(&[]), expected);
    expected["runAsUser"] = 1000.into();
    assert_eq!(security(&["--run-as-user=1000"]), expected);
}

#[test]
fn what_could_not_run_is_refused() {
    let refused = |steps: &str, flags: &[&str], why: &str| {
        let scenario = format!(
            "name: n\nobjects: {{w: {{kind: Widget}}}}\nphases: [{{phase: p, steps: {steps}}}]"
        );
        let case = Case::new(&scenario)
            .bytes("a", [0; 600_000])
            .bytes("b", [0; 600_000]);
        let outcome = case.perfdsl(&[&["job", "scenario.yaml"], flags].concat());
        assert_eq!(outcome.exits(2).says(why).stdout, "");
    };
    refused("[exec: [cmp, a, b]]", &[], "over the limit of 1 MiB");
    refused(
        "[check: none(w)]",
        &[],
        "selection `w`: its kind's API group is not known",
    );
    refused(
        "[hold: 1s]",
        &["--workload-namespace", "default"],
        "own pods",
    );
}

#[test]
fn a_job_gets_its_values_and_files_and_its_results_come_back_once() {
    let odd = b"\xff\x00\r\n binary";
    let case = Case::new(
        r#"
        name: Given
        params:
          note: ""
          size: {default: 1, env: SIZE}
          colour: red
          token: {secret: true, type: string}
          key: {secret: true, type: string, env: KEY}
          pin: {secret: true, type: string}
        variants: {passing: {}, failing: {}, unchosen: {}}
        exports: [{template: out.j2, to: ../out.txt}]
        phases:
          - phase: p
            steps:
              - apply: sub dir/web.yaml
              - wait: count(pods where ready) == size
              - delete: pods
              - exec: [./check.sh, "sub dir/é$(x).bin", "{{ token }}{{ key }}{{ pin }}"]
              - delete: deployment/web
              - check: variant == "passing"
        "#,
    )
    .bytes("sub dir/é$(x).bin", odd)
    .bytes("expected", odd)
    .file("out.j2", "{{ results.status }}")
    .file("open.yaml", "colour: blue")
    .file("closed.yaml", "pin: \"hush\\x2dthree\"");
    let web = std::fs::read_to_string(repository("fixtures/deployment.yaml")).unwrap();
    let web = format!("{{% set name = 'web' %}}{{% set replicas = size %}}\n{web}");
    let script = format!(
        "#!/bin/sh\ncmp \"$1\" '{}' && test \"$(echo \"$2\" | tr -d h)\" = us-oneus-twous-tree\n",
        case.path("expected").display()
    );
    let case = case
        .file("sub dir/web.yaml", &web)
        .file("check.sh", &script);
    case.command("chmod")
        .args(["+x", "check.sh"])
        .status()
        .unwrap();
    let note = "$(PERFDSL_JOB_UID) $$ on";
    let flags = [
        &format!("--set=note={note}"),
        "--set=token=hush-one",
        "--values=open.yaml",
        "--values=closed.yaml",
        "--variant=ing$",
    ];
    let job = Job::create(case.env("SIZE", "2").env("KEY", "hush-two"), &flags);
    let mut open = job.manifests.iter().filter(|m| m["kind"] != "Secret");
    assert!(open.all(|object| !object.to_string().contains("hush")));

    job.collect(&["--start-timeout=1s"])
        .exits(3)
        .says("has not started a run");
    assert_never_forbidden(job.pod(0).wait().exits(1));
    let collected = job.collect(&[]);
    collected.exits(1).says("Given / passing").lacks("hush");
    let results = collected.results();
    let statuses: Vec<_> = results.iter().map(|run| &run["status"]).collect();
    assert_eq!(statuses, ["passed", "failed"]);
    let hidden = "<secret>";
    assert_eq!(
        results[0]["params"],
        json!({"note": note, "size": 2, "colour": "blue", "token": hidden, "key": hidden, "pin": hidden})
    );
    let export = collected.folders()[1].join("exports/out.txt");
    assert_eq!(std::fs::read_to_string(export).unwrap(), "failed");
    assert_eq!(job.in_workload("pods"), [Json::Null; 0]);

    job.pod(0)
        .wait()
        .exits(3)
        .says("an earlier pod of this Job");
    job.delete();
    job.create_again();
    let stale = job.collect(&["--no-wait", "--out=later"]);
    stale.exits(3).says("has not started a run");
    assert!(!job.case.path("later").exists());
}

#[test]
fn a_job_may_make_namespaces_and_kinds_of_its_own() {
    let group = format!("{}.example.com", unique("job"));
    let scenario = r#"
        name: Wide
        objects:
          mice: {kind: Mouse, namespace: "*"}
        phases:
          - phase: p
            steps:
              - apply:
                  apiVersion: apiextensions.k8s.io/v1
                  kind: CustomResourceDefinition
                  metadata: {name: mice.GROUP}
                  spec:
                    group: GROUP
                    scope: Namespaced
                    names: {kind: Mouse, plural: mice}
                    versions:
                      - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
              - count: 4
                apply:
                  - {apiVersion: v1, kind: Namespace, metadata: {name: "{{ run.id }}-{{ index }}"}}
                  - {apiVersion: GROUP/v1, kind: Mouse, metadata: {name: m, namespace: "{{ run.id }}-{{ index }}"}}
              - check: count(mice) == 4
        "#;
    let job = Job::create(
        Case::new(&scenario.replace("GROUP", &group)),
        &["--shards=2"],
    );
    let pods = [0, 1].map(|index| job.pod(index));
    for pod in pods.map(|pod| pod.wait()) {
        // Cleanup tries to hurry a namespace by deleting its pods, which is not worth that right.
        for line in forbidden(pod.exits(0)) {
            assert!(line.contains("DELETE") && line.contains("/pods "), "{line}");
        }
    }
    let id = job.collect(&[]).exits(0).result()["run_id"].take();
    let ours = format!(
        "/api/v1/namespaces?labelSelector=perfdsl.dev/run%3D{}",
        text(&id)
    );
    assert_eq!(cluster().list(&ours), [Json::Null; 0]);
    job.delete();
    job.collect(&[]).exits(3).says("no longer exists");
}
