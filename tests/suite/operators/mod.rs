//! Add-ons that take an operator's `manifests`.

mod init;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Value as Json, json};

use crate::support::{Case, Cluster, eventually, operator_binary, repository, unique};

const WIDGETS: &str = "namespaces/default/widgets";

/// Writes down what it was given. Then it changes a Secret that it mounts, as an operator that issues
/// its own certificate does, and makes the ConfigMap `done` once the change has reached its files.
const REPORTER: &str = r#"#!/bin/sh
printf '%s\n' "$@" > args; env > env
kubectl() { command kubectl --cache-dir="$TMPDIR" "$@"; }
until kubectl patch secret login -p '{"stringData": {"issued": "new"}}'; do sleep 1; done
until [ -e mixed/issued ]; do sleep 0.1; done
kubectl create configmap done
exec sleep 3600
"#;

/// A named sandbox, which is taken down even if the test fails.
struct Up {
    case: Case,
    name: String,
    kubeconfig: PathBuf,
    warnings: String,
}

impl Up {
    fn new(case: Case, addons: &[&str]) -> Up {
        let name = unique("operator");
        let mut line = vec!["sandbox", "up", "--name", &name];
        line.extend(addons.iter().flat_map(|addon| ["--addon", addon]));
        let outcome = case.perfdsl(&line);
        Up {
            kubeconfig: outcome.exits(0).stdout.trim().into(),
            warnings: outcome.stderr,
            case,
            name,
        }
    }

    fn folder_of(&self, addon: &str) -> PathBuf {
        let folder = self.kubeconfig.with_file_name("processes").join(addon);
        folder.canonicalize().unwrap()
    }

    /// All that kubectl prints, whether or not it succeeds.
    fn kubectl(&self, kubeconfig: &Path, line: &str) -> String {
        let mut kubectl = self.case.command("kubectl");
        kubectl.env("KUBECONFIG", kubeconfig).args(line.split(' '));
        let output = kubectl.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        self.case
            .perfdsl(&["sandbox", "down", "--name", &self.name]);
        _ = fs::remove_dir_all(self.kubeconfig.ancestors().nth(2).unwrap());
    }
}

fn widget(version: &str, name: &str, spec: Json) -> Json {
    let version = format!("demo.example.com/{version}");
    json!({"apiVersion": version, "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

/// The add-on of the test operator, with these further lines.
fn widgets(lines: &str) -> String {
    let binary = json!(operator_binary());
    format!("name: widgets\nprogram: {{path: {binary}}}\n{lines}\n")
}

fn with_reporter(case: Case, lines: &str) -> Case {
    let install = fs::read(repository("tests/cases/operators/reporter.yaml")).unwrap();
    let addon = format!("name: reporter\nprogram: {{path: report}}\n{lines}\n");
    let case = case
        .bytes("install.yaml", install)
        .bytes("reporter.yaml", addon);
    let case = case.bytes("report", REPORTER);
    fs::set_permissions(case.path("report"), PermissionsExt::from_mode(0o755)).unwrap();
    case
}

#[test]
fn operators_run_from_their_installs() {
    let install = json!(repository("tests/operator/config/default"));
    let red = widget("v1", "red", json!({"replicas": 1, "color": "red"}));
    let case = Case::empty()
        .bytes("widgets.yaml", widgets(&format!("manifests: {install}")))
        .bytes("red.json", red.to_string());
    let overrides = "\
manifests: {path: install.yaml, container: main}
inputs: {qps: {about: a limit, default: '50'}}
args: [--workers=8, --own=/tmp/own]
env: {LEVEL: debug}
config: {config.yaml: {limits: {qps: '{{ inputs.qps }}', old: null}, key: /mixed/password}}
leave_out: [--tracing]
ready: https://127.0.0.1:{{ all_ports['kube-apiserver'].https }}/api/v1/namespaces/reports/configmaps/done";
    let case = with_reporter(case, overrides);
    let up = Up::new(case, &["widgets.yaml", "reporter.yaml"]);
    the_webhooks_answer_at_once(&up);
    the_process_has_its_own_rights(&up);
    the_container_settings_reach_the_process(&up);
    what_cannot_run_is_left_out(&up);
    let sandbox = format!("--sandbox={}", up.name);
    let metrics = up.case.perfdsl(&["metrics", "widgets", &sandbox]);
    metrics.exits(0).says("controller_runtime_reconcile_total");
}

fn the_webhooks_answer_at_once(up: &Up) {
    let cluster = Cluster::connect(up.kubeconfig.clone());
    let old = widget("v1alpha1", "old", json!({"size": 2}));
    cluster.create(&format!("/apis/demo.example.com/v1alpha1/{WIDGETS}"), old);
    let converted = cluster.get(&format!("/apis/demo.example.com/v1/{WIDGETS}/old"));
    assert_eq!(
        converted.unwrap()["spec"],
        json!({"replicas": 2, "color": "blue"})
    );
    let denial = up.kubectl(&up.kubeconfig, "create -f red.json");
    assert!(denial.contains("red widgets are not allowed"), "{denial}");

    let child = || cluster.get("/api/v1/namespaces/default/configmaps/old-1");
    eventually("the operator reconciles", || child().is_some());
    assert_eq!(child().unwrap()["data"]["greeting"], "hello");
}

fn the_process_has_its_own_rights(up: &Up) {
    let own = up.folder_of("widgets").join("service-account.kubeconfig");
    let refusal = up.kubectl(&own, "get secrets");
    let expected = r#"User "system:serviceaccount:widget-system:widget-controller-manager" cannot list resource "secrets""#;
    assert!(refusal.contains(expected), "{refusal}");
}

fn the_container_settings_reach_the_process(up: &Up) {
    let folder = up.folder_of("reporter");
    let read = |name: &str| {
        let text = fs::read_to_string(folder.join(name)).unwrap();
        text.replace(folder.to_str().unwrap(), "ROOT")
    };
    let port_in = |text: &str| {
        let free_port = Regex::new(r"\b2\d{4}\b").unwrap();
        free_port.find(text).expect(text).as_str().to_owned()
    };

    let (args, env) = (read("args"), read("env"));
    let listen = port_in(&args);
    let expected = format!(
        "serve --config=ROOT/etc/reporter/config.yaml --place=reports/$(UNKNOWN)/$(NAMESPACE) \
         --listen 127.0.0.1:{listen} --enable-leader-election=false --disable-leader-election=true \
         --database=db.example.com:5432 --cache=ROOT/tmp/cache --system=/etc/ssl/certs \
         --workers=8 --own=/tmp/own "
    );
    assert_eq!(args.replace('\n', " "), expected);
    let variables = format!(
        "APP_MODE=fast NAMESPACE=reports LABEL=reporter MEBIBYTES=1024 CORES=2 LEVEL=debug \
         DERIVED=debug-fast ADMIN_PORT={listen} TMPDIR=ROOT/tmp LOGIN=ada \
         KUBECONFIG=ROOT/service-account.kubeconfig"
    );
    for variable in variables.split(' ') {
        assert!(
            env.lines().any(|line| line == variable),
            "{variable}\n{env}"
        );
    }

    let config = read("etc/reporter/config.yaml");
    let api = port_in(&config);
    assert_ne!(api, listen);
    let expected = json!({
        "include": "ROOT/mixed/deep/server.toml",
        "api": {"host": "127.0.0.1", "port": api.parse::<u16>().unwrap()},
        "database": {"port": 5432},
        "leaderElection": {"enabled": false},
        "limits": {"qps": 50, "burst": 10},
        "version": "1.10",
        "key": "ROOT/mixed/password",
    });
    assert_eq!(serde_saphyr::from_str::<Json>(&config).unwrap(), expected);
    let toml = format!("[api]\nport = {api}\nname = \"reports\"\n");
    assert_eq!(read("mixed/deep/server.toml"), toml);
    assert_eq!(read("mixed/password"), "/tmp/secret");
    assert_eq!(read("mixed/issued"), "new");
    assert_eq!(read("mixed/name"), "reporter-0");
    assert!(read("service-account.kubeconfig").contains(&json!(read("mixed/token")).to_string()));
}

fn what_cannot_run_is_left_out(up: &Up) {
    let warnings = up
        .warnings
        .lines()
        .filter_map(|line| line.split_once("add-on `"));
    let expected = [
        "reporter`: no argument, variable or mounted file names `/unnamed`, so the process will \
         not find it; if it has a setting for that path, set it to `/unnamed`",
        "reporter`: it does not run the Deployment `other`",
        "reporter`: it leaves out the webhook `other.example.com`, unless another add-on serves it",
        "reporter`: it does not run the init container `migrate`",
        "reporter`: it leaves out the ServiceMonitor `reporter`, since the sandbox has no such kind",
    ];
    assert_eq!(Vec::from_iter(warnings.map(|(_, rest)| rest)), expected);
    let cluster = Cluster::connect(up.kubeconfig.clone());
    assert_eq!(cluster.list("/apis/apps/v1/deployments"), [Json::Null; 0]);
}

#[test]
fn a_scenario_sets_a_charts_values_and_scrapes_secured_metrics() {
    let chart = json!(repository("tests/operator/chart"));
    let manifests = format!(
        "manifests: {{path: {chart}, namespace: charted, values: [values.yaml, {{workers: 3}}]}}"
    );
    let scenario = r#"
        name: Chart
        params: {greeting: howdy}
        sandbox:
          nodes: 0
          addons:
            - name: widgets.yaml
              values: {greeting: "{{ greeting }}"}
              leave_out: [ValidatingWebhookConfiguration]
            - reporter.yaml
        metrics: {widgets: {}}
        objects:
          made: {kind: Widget}
          children: {kind: ConfigMap, labels: demo.example.com/widget}
        phases:
          - phase: create
            steps:
              - apply: {apiVersion: demo.example.com/v1, kind: Widget, metadata: {name: a}, spec: {replicas: 1, color: red}}
              - wait: count(children where .data.greeting == "howdy") == 1
                timeout: 2m
              - wait: ready(made)
                timeout: 2m
              - scrape: widgets
              - check: last(widgets.controller_runtime_max_concurrent_reconciles) == 3
              - check: delta(widgets.controller_runtime_webhook_requests_total) >= 1
    "#;
    let case = Case::new(scenario).bytes("widgets.yaml", widgets(&manifests));
    let case = case.bytes("values.yaml", "{greeting: ignored, workers: 2}");
    let case = with_reporter(case, "manifests: {path: install.yaml, container: main}");
    let outcome = case.run();
    outcome.exits(0).lacks("add-on `widgets`");
    let kept = outcome.result()["warnings"].to_string();
    assert!(kept.contains("it leaves out the webhook"), "{kept}");
}

#[test]
fn kueue_converts_validates_and_serves_its_metrics() {
    let queue = |spec: Json| {
        let version = "kueue.x-k8s.io/v1beta1";
        json!({"apiVersion": version, "kind": "ClusterQueue", "metadata": {"name": "a"}, "spec": spec}).to_string()
    };
    let flavors = json!([{"name": "f", "resources": [{"name": "cpu", "nominalQuota": -1}]}]);
    let negative = json!({"resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]});
    let case = Case::empty().bytes("bad.json", queue(negative));
    let up = Up::new(
        case.bytes("old.json", queue(json!({"cohort": "c"}))),
        &["kueue"],
    );
    assert!(!up.warnings.contains("add-on `"), "{}", up.warnings);

    let kubectl = |line| up.kubectl(&up.kubeconfig, line);
    let denial = kubectl("create -f bad.json");
    assert!(denial.contains("denied the request"), "{denial}");
    kubectl("create -f old.json");
    let cohort = "get clusterqueues.v1beta2.kueue.x-k8s.io a -o jsonpath={.spec.cohortName}";
    assert_eq!(kubectl(cohort), "c");
    let sandbox = format!("--sandbox={}", up.name);
    let metrics = up.case.perfdsl(&["metrics", "kueue", &sandbox]);
    metrics.exits(0).says("kueue_build_info");
}

#[test]
fn a_bad_addon_is_refused_before_any_process_starts() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().port();
    let deployment = |name: &str, container: Json| {
        let spec = json!({"template": {"spec": {"containers": [container]}}});
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
    };
    let probed = deployment("a", json!({"readinessProbe": {"httpGet": {"port": taken}}}));
    let escaping = deployment("b", json!({"volumeMounts": [{"mountPath": "/../out"}]}));
    let main = "manifests: {path: install.yaml, container: main}";
    let in_use = format!("sets its port {taken}, so the port cannot be moved, and it is in use");
    #[rustfmt::skip]
    let cases = [
        ("manifests: absent.yaml", "there is no file or folder of manifests at"),
        ("manifests: [a, b]", "`manifests` must be a path or a map"),
        ("manifests: {paht: a}", "unknown field `paht`"),
        ("manifests: {module: config}", "`manifests.module` needs `program.go.module`"),
        ("manifests: {path: install.yaml, values: {a: 1}}", "is not a Helm chart"),
        ("leave_out: [Job]", "`leave_out` needs `manifests`"),
        ("manifests: two.yaml", "set `manifests.deployment` to one of `a`"),
        ("manifests: {path: two.yaml, deployment: a}", &in_use),
        ("manifests: {path: two.yaml, deployment: b}", "`/../out` must not contain `..`"),
        ("manifests: {path: install.yaml, container: mian}", "did you mean `main`?"),
        ("manifests: {path: install.yaml, deployment: reportr}", "did you mean `reporter`?"),
        (&format!("{main}\nleave_out: [Deployment]"), "hold no Deployment"),
        (&format!("{main}\nleave_out: [Secrets]"), "did you mean `Secret`?"),
        (&format!("{main}\nleave_out: [--tracin]"), "did you mean `--tracing`?"),
        (&format!("{main}\nleave_out: [Secret/login]"), "`LOGIN` needs the key `user` of the Secret `login`"),
        (&format!("{main}\nconfig: {{confg.yaml: {{}}}}"), "did you mean `config.yaml`?"),
        (&format!("{main}\nconfig: {{server.toml: {{a: 1}}}}"), "which is not a YAML or JSON map"),
    ];
    for (lines, expected) in cases {
        let case = with_reporter(Case::empty(), lines)
            .bytes("two.yaml", format!("{probed}\n---\n{escaping}"))
            .file("scenario.yaml", "{name: A, sandbox: {addons: [reporter.yaml]}, phases: [{phase: a, steps: [{hold: 1s}]}]}");
        let outcome = case.run();
        outcome.says(expected).lacks("its log");
        assert!([2, 3].contains(&outcome.code), "{outcome}");
    }
}
