use serde_json::{Value as Json, json};

use super::api::{Api, condition, until};
use super::*;

const PODS: &str = "/api/v1/namespaces/default/pods";

fn api(sandbox: &Sandbox) -> Api {
    let replicas = vec![sandbox.server.clone()];
    Api::new(&sandbox.server, replicas, &sandbox.credentials).unwrap()
}

fn with_addons(names: &[&str]) -> Spec {
    let request = |name: &&str| AddonRequest {
        name: name.to_string(),
        ..AddonRequest::default()
    };
    Spec {
        addons: names.iter().map(request).collect(),
        ..Spec::default()
    }
}

fn overrides(pairs: &[(&str, &str)]) -> Overrides {
    Overrides(
        pairs
            .iter()
            .map(|(k, v)| (k.to_string(), v.to_string()))
            .collect(),
    )
}

/// Writes an add-on's file, and gives the spec that asks for it.
fn own_addon(folder: &Path, text: &str) -> Spec {
    let path = folder.join("addon.yaml");
    std::fs::write(&path, text).unwrap();
    with_addons(&[path.to_str().unwrap()])
}

fn pod_spec() -> Json {
    let sidecar = json!({"name": "sidecar", "image": "none", "restartPolicy": "Always"});
    json!({
        "restartPolicy": "Never",
        "initContainers": [{"name": "first", "image": "none"}, sidecar],
        "containers": [{"name": "main", "image": "none"}],
    })
}

#[tokio::test]
async fn pods_start_and_jobs_complete() {
    assert!(testing::kubeconfig().is_file());
    let api = api(testing::sandbox());
    let metadata = json!({"name": "sandbox-plain"});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec()});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod_spec()}}});
    api.apply(&pod).await.unwrap();
    api.apply(&job).await.unwrap();

    let path = format!("{PODS}/sandbox-plain");
    api.await_condition(&path, "Ready").await.unwrap();
    let pod = api.get(&path).await.unwrap();
    assert_eq!(
        condition(&pod, "PodReadyToStartContainers").unwrap()["status"],
        "True"
    );
    assert!(pod["status"]["podIP"].as_str().unwrap().starts_with("10."));
    let path = "/apis/batch/v1/namespaces/default/jobs/sandbox-plain";
    api.await_condition(path, "Complete").await.unwrap();
}

#[tokio::test]
async fn every_endpoint_serves_metrics() {
    for name in process_names(&Spec::default()) {
        let endpoint = testing::sandbox().replicas(&name).remove(0);
        let ca = endpoint
            .ca_pem
            .map(|pem| reqwest::Certificate::from_pem(pem.as_bytes()).unwrap());
        let client = api::http_client()
            .tls_certs_only(ca)
            .no_proxy()
            .build()
            .unwrap();
        let request = client.get(format!("{}/metrics", endpoint.url));
        let reply = request
            .bearer_auth(endpoint.token.unwrap_or_default())
            .send()
            .await
            .unwrap();
        assert!(
            reply.text().await.unwrap().contains("go_goroutines"),
            "{name}"
        );
    }
}

const WIDGETS: &str = r#"
name: widgets
program: {path: /bin/sh}
inputs:
  colour: {about: the colour of widgets}
crds: {paths: [crds.yaml]}
files:
  main.sh: |
    echo "{{ inputs.colour }} $SIZE"
    until [ -e quit ]; do sleep 0.1; done
    exit 7
args: [main.sh]
env: {SIZE: small}
node_annotations: {example.com/own-name: "{{ node }}"}
after: "{{ read('widget.yaml') }}"
"#;

const WIDGET_CRD: &str = "\u{feff}---\r
kind: Kustomization\r
---\r
apiVersion: apiextensions.k8s.io/v1\r
kind: CustomResourceDefinition\r
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";

#[tokio::test]
async fn a_users_addon_runs_beside_another_sandbox_and_its_death_is_reported() {
    let shared = api(testing::sandbox());
    let folder = tempfile::tempdir().unwrap();
    let widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}}";
    std::fs::write(folder.path().join("widget.yaml"), widget).unwrap();
    std::fs::write(folder.path().join("crds.yaml"), WIDGET_CRD).unwrap();
    let mut spec = own_addon(folder.path(), WIDGETS);
    spec.addons[0].env.insert("SIZE".into(), "large".into());
    let logs = folder.path().join("logs");
    let sandbox = Sandbox::start(&spec, &overrides(&[("widgets.colour", "red")]), &logs)
        .await
        .unwrap();

    let path = "/apis/example.com/v1/namespaces/default/widgets/one";
    assert!(api(&sandbox).get(path).await.is_ok());
    assert!(shared.get(path).await.is_err());
    let node = api(&sandbox).get("/api/v1/nodes/node-2").await.unwrap();
    assert_eq!(
        node["metadata"]["annotations"]["example.com/own-name"],
        "node-2"
    );
    assert_eq!(sandbox.versions()["widgets"], "/bin/sh");

    let private = sandbox.guard.folder().to_owned();
    std::fs::write(private.join("processes/widgets/quit"), "").unwrap();
    let death = sandbox.died().await.to_string();
    assert!(
        death.contains("`widgets` ended (exit status: 7)"),
        "{death}"
    );
    assert!(death.ends_with("  red large"), "{death}");

    let token = sandbox.credentials.token.clone();
    sandbox.stop().await;
    assert!(!private.exists());
    for name in process_names(&spec) {
        let log = std::fs::read_to_string(logs.join(format!("{name}.log"))).unwrap();
        assert!(!log.contains(&token), "{name}");
    }
}

#[tokio::test]
async fn a_bad_flag_ends_the_start_with_the_programs_complaint() {
    let logs = tempfile::tempdir().unwrap();
    let mut spec = Spec::default();
    spec.flags
        .insert("apiserver".into(), vec!["--no-such-flag".into()]);
    let error = Sandbox::start(&spec, &Overrides::default(), logs.path())
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        error.contains("`kube-apiserver` ended") && error.contains("--no-such-flag"),
        "{error}"
    );
}

#[tokio::test]
async fn a_detached_sandbox_serves_until_it_is_taken_down() {
    let home = tempfile::tempdir().unwrap();
    let (spec, none) = (Spec::default(), Overrides::default());
    let kubeconfig = detached::up_in(home.path(), &spec, &none).await.unwrap();
    let config: Json = serde_json::from_slice(&std::fs::read(&kubeconfig).unwrap()).unwrap();
    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let listens = || std::net::TcpStream::connect(server.trim_start_matches("https://")).is_ok();
    let (listened, again) = (listens(), detached::up_in(home.path(), &spec, &none).await);
    let private = kubeconfig.canonicalize().unwrap();

    assert!(detached::down_in(home.path()).await.unwrap());
    assert!(listened && again.unwrap_err().to_string().contains("up already"));
    assert!(!private.exists());
    until(|| async {
        if listens() {
            Err("it still listens".into())
        } else {
            Ok(())
        }
    })
    .await
    .unwrap();
    assert!(!detached::down_in(home.path()).await.unwrap());
}

#[test]
fn the_built_in_addons_are_valid_together() {
    assert_eq!(check(&with_addons(&definition::built_in_addons())), [""; 0]);
}

#[test]
fn check_reports_every_unknown_name_with_a_suggestion() {
    let mut spec = with_addons(&["karpentre"]);
    spec.flags.insert("kube-schedular".into(), Vec::new());
    let expected = [
        "unknown add-on `karpentre`; did you mean `karpenter`?",
        "unknown sandbox process `kube-schedular`; did you mean `kube-scheduler`?",
    ];
    assert_eq!(check(&spec), expected);
}

#[test]
fn check_finds_the_mistakes_in_an_addon_file() {
    let folder = tempfile::tempdir().unwrap();
    for (text, expected) in [
        ("name: a\nargz: []", "argz"),
        ("args: []", "`name` must be"),
        ("name: etcd", "`etcd` twice"),
        ("name: a\nargs: ['{{ ports.web }}']", "undefined"),
        ("name: a\nfiles: {../x: y}", "plain file name"),
        ("name: a\nbefore: 'kind: Pod'", "lacks `apiVersion`"),
        (
            "name: a\nafter: \"{{ read('absent.yaml') }}\"",
            "cannot read `absent.yaml`",
        ),
        ("name: a\nflags: {kwak: []}", "did you mean `kwok`?"),
        (
            "name: a\nprogram: {conda: a, version: main}",
            "`program.version`",
        ),
    ] {
        let mistakes = check(&own_addon(folder.path(), text)).join("\n");
        assert!(mistakes.contains(expected), "{text}: {mistakes}");
    }
}

#[test]
fn an_override_swaps_a_version_or_a_binary() {
    let spec = with_addons(&["karpenter"]);
    let swapped = |value| {
        let definitions = spec::resolve(&spec, &overrides(&[("karpenter", value)]));
        definitions
            .map(|all| version(all.last().unwrap()))
            .map_err(|error| error.to_string())
    };
    assert_eq!(swapped("v1.14.0").unwrap(), "v1.14.0");
    assert_eq!(swapped("1.14.0").unwrap(), "v1.14.0");
    assert_eq!(swapped("/bin/sh").unwrap(), "/bin/sh");
    assert_eq!(
        swapped("./absent").unwrap_err(),
        "`karpenter`: there is no program at `./absent`"
    );
    for (key, expected) in [
        ("karpentr", "did you mean `karpenter`?"),
        ("karpenter.crd", "did you mean `crds`?"),
    ] {
        let error = check_overrides(&spec, &overrides(&[(key, "x")])).unwrap_err();
        assert!(error.to_string().ends_with(expected), "{error}");
    }
}

#[test]
fn an_addon_says_what_to_supply() {
    let spec = with_addons(&["grove"]);
    let error = check_overrides(&spec, &Overrides::default())
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("--addon grove=PATH") && error.contains("--addon grove.crds=DIR,DIR"),
        "{error}"
    );
    check_overrides(
        &spec,
        &overrides(&[("grove", "/bin/sh"), ("grove.crds", "/bin,/usr")]),
    )
    .unwrap();
}

#[test]
fn a_users_flag_replaces_the_default_and_follows_an_addons() {
    let mut spec = with_addons(&["metrics-server"]);
    let period = "--horizontal-pod-autoscaler-sync-period=15s";
    spec.flags.insert(
        "controller-manager".into(),
        vec!["--kube-api-qps=20".into(), period.into()],
    );
    let definitions = spec::resolve(&spec, &Overrides::default()).unwrap();
    let launches =
        launch::render(&definitions, &spec, &Surroundings::stand_in(&definitions)).unwrap();
    let args = &launches[2].args;
    let limits: Vec<_> = args.iter().filter(|arg| arg.contains("qps")).collect();
    assert_eq!(limits, ["--kube-api-qps=20"]);
    assert_eq!(args.last().unwrap(), period);
}
