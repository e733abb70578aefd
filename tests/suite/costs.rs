//! What each process costs: the audit log, the table of every run, and the machine's limit.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value as Json, json};

use crate::support::{Case, Outcome, cluster, operator_binary, repository};

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn process(outcome: &Outcome, name: &str) -> Json {
    let result = outcome.result();
    let mut all = items(&result["costs"]["processes"]).iter();
    let found = all.find(|process| process["name"] == name);
    found.unwrap_or_else(|| panic!("{name}: {outcome}")).clone()
}

/// The requests of a window that are neither lists nor watches, for the resources that the run
/// has left in peace by its end. Informers list at any time, and the API server counts a watch
/// only when it ends.
fn requests(window: &Json, metric: &str) -> BTreeMap<[String; 4], f64> {
    let mut counts = BTreeMap::new();
    for series in items(window).iter().filter(|it| it["name"] == metric) {
        let label = |name| series["labels"][name].as_str().unwrap().to_lowercase();
        let mut key = ["verb", "resource", "subresource", "code"].map(label);
        key[0] = match key[0].as_str() {
            "post" => "create".into(),
            "put" => "update".into(),
            "apply" => "patch".into(),
            "list" | "watch" => continue,
            verb => verb.into(),
        };
        if ["pods", "replicasets", "secrets"].contains(&key[1].as_str()) {
            *counts.entry(key).or_default() += series["delta"].as_f64().unwrap();
        }
    }
    counts
}

const AUDITED: &str = r#"
    name: Audited
    sandbox:
      api_servers: 2
      flags: {apiserver: [--audit-log-maxsize=1]}
      addons: [{name: widgets.yaml, leave_out: [MutatingWebhookConfiguration, ValidatingWebhookConfiguration]}]
    objects:
      web: {kind: Deployment, name: web}
      made: {kind: Widget}
    metrics: {audit: {}, apiserver: {}}
    phases:
      - phase: rollout
        steps:
          - {apply: deployment.yaml, with: {name: web, replicas: 10}}
          - wait: count(pods where ready) == 10
          - scrape: audit
          - check: delta(audit.requests_total{client="kube-controller-manager", verb="create", resource="pods"}) == 10
          - check: delta(audit.requests_total{client="kube-scheduler", subresource="binding", code="201"}) == 10
          - check: delta(audit.requests_total{client="kwok", resource="pods", subresource="status"}) >= 10
          - {warn: 'delta(audit.requests_total{client="scheduler"}) == 0', as: typo}
          - wait: ready(web)
      - phase: operator
        steps:
          - apply: {apiVersion: demo.example.com/v1, kind: Widget, metadata: {name: one}, spec: {replicas: 0}}
          - wait: ready(made)
      - phase: load
        steps:
          - apply: {apiVersion: v1, kind: Secret, metadata: {name: "s-{{ index }}"}}
            count: 2
          - load:
              - {get: secret/s-1, weight: 298}
              - {get: secret/absent, status: 404}
              - {patch: secret/s-2, merge: {metadata: {resourceVersion: "1"}}, status: 409}
              - {watch: secrets, watchers: 7}
            count: 3300
            connections: 2
          - scrape: audit
          - check: delta(audit.requests_total{client="perfdsl", verb="get", resource="secrets", code="404"}) >= 11
          - exec: [sh, -c, 'n=$(cat "$TMPDIR"/*/processes/*/audit*.log | wc -c); [ $n -gt 0 ] && [ $n -lt 2100000 ]']
          - {restart: apiserver, signal: kill}
          - load: [{get: secret/s-1}]
            count: 50
          - {scrape: audit, since: rollout}
          - {scrape: apiserver, since: rollout}
          - check: delta(audit.requests_total{client="perfdsl", verb="watch", resource="secrets"}) == 7
"#;

#[test]
fn the_audit_log_agrees_with_the_api_servers_through_rotations_and_a_restart() {
    let addon = json!({
        "name": "widgets",
        "program": {"path": operator_binary()},
        "manifests": repository("tests/operator/config/default"),
    });
    let folder = tempfile::tempdir().unwrap();
    let outcome = Case::new(AUDITED)
        .env("TMPDIR", folder.path())
        .file("widgets.yaml", &addon.to_string())
        .fixture("deployment.yaml")
        .arg("--sandbox")
        .run();
    outcome.exits(0).says("writes per object");
    outcome.says(r#"`client="scheduler"` matches no client; there are"#);

    let windows = &outcome.phase("load")["metrics"];
    let audited = requests(&windows["audit"], "requests_total");
    let served = requests(&windows["apiserver"], "apiserver_request_total");
    assert_eq!(audited, served);
    assert!(audited.values().sum::<f64>() > 3380.0, "{audited:?}");

    let (perfdsl, kwok) = (process(&outcome, "perfdsl"), process(&outcome, "kwok"));
    assert_eq!(perfdsl["conflicts"], 11, "{outcome}");
    let secrets = json!({"resource": "secrets", "writes": 13, "objects": 2});
    assert!(items(&perfdsl["written"]).contains(&secrets), "{perfdsl}");
    let is_of_pods = |it: &Json| it["resource"] == "pods" && it["objects"] == 10;
    assert!(items(&kwok["written"]).iter().any(is_of_pods), "{kwok}");
    // An operator is known by its ServiceAccount, and a phase has its counts without a `scrape`.
    let is_operators = |series: &Json| {
        let labels = &series["labels"];
        labels["client"] == "widgets" && labels["subresource"] == "status"
    };
    let unscraped = &outcome.phase("operator")["metrics"]["audit"];
    assert!(items(unscraped).iter().any(is_operators), "{unscraped}");
    let api_server = process(&outcome, "kube-apiserver");
    assert_eq!(api_server["lower_bounds"], json!(["cpu_seconds"]));
}

/// Its children fill every CPU twice over for two seconds, once they are told to.
const HOG: &str = r#"
    name: hog
    program: {path: /bin/sh}
    args: [main.sh]
    files:
      main.sh: |
        until [ -e "{{ here }}/go" ]; do sleep 0.1; done
        for each in $(seq $(($(nproc) * 2))); do timeout 2 sh -c 'while :; do :; done' & done
        wait
        touch "{{ here }}/done"
        exec sleep 600
"#;

#[test]
#[cfg(target_os = "linux")]
fn every_sandbox_run_shows_its_processes_and_a_full_machine_is_no_warning() {
    let outcome = Case::new(
        r#"
        name: Plain
        sandbox: {addons: [hog.yaml]}
        metrics: {scheduler: {}}
        phases:
          - phase: rollout
            steps:
              - {apply: deployment.yaml, with: {name: web, replicas: 10}}
              - wait: count(pods where ready) == 10
          - phase: crowded
            steps:
              - exec: [sh, -c, 'touch go; until [ -e done ]; do sleep 0.1; done']
              - record: {peak: peak_memory(scheduler)}
        "#,
    )
    .file("hog.yaml", HOG)
    .fixture("deployment.yaml")
    .arg("--sandbox")
    .run();
    let (result, crowded) = (outcome.exits(0).result(), outcome.phase("crowded"));
    outcome.says("peak memory").says("--audit adds");
    assert_eq!(result["costs"]["audited"], false);

    let scheduler = process(&outcome, "kube-scheduler");
    let peak = |figure: &Json| figure.as_f64().unwrap();
    let ratio = peak(&scheduler["peak_memory_bytes"]) / peak(&crowded["records"]["peak"]);
    assert!((0.95..1.2).contains(&ratio), "{outcome}");
    assert!(scheduler["writes"].as_u64() >= Some(10), "{outcome}");
    let is_binding = |it: &Json| it["subresource"] == "binding" && it["count"] == 10;
    assert!(items(&result["costs"]["served"]).iter().any(is_binding));
    let hog = process(&outcome, "hog");
    assert!(hog["requests"].is_null(), "{outcome}");
    assert!(hog["cpu_seconds"].as_f64() > Some(0.2), "{outcome}");
    let is_hogs = |it: &Json| it["labels"]["process"] == "hog" && it["delta"].as_f64() > Some(0.2);
    assert!(items(&crowded["metrics"]["process"]).iter().any(is_hogs));

    assert_eq!(crowded["machine_limit"]["busiest"], "hog", "{outcome}");
    outcome.says("the machine was the limit");
    assert!(!result["warnings"].to_string().contains("machine"));
    let page = fs::read_to_string(outcome.folders()[0].join("report.html")).unwrap();
    assert!(page.contains("The machine was the limit") && page.contains("<th>hog</th>"));
}

/// Each scrape adds to its counters. The third finds that another process has taken its place.
fn serve_restarting_controller() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/metrics", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let scrapes = [(1e9, 100), (1e9, 103), (4e9, 1), (4e9, 2)];
        for (mut stream, (start, n)) in listener.incoming().flatten().zip(scrapes) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(drop);
            let body = format!(
                "# TYPE process_cpu_seconds_total counter\n\
                 # TYPE rest_client_requests_total counter\n\
                 process_start_time_seconds {start}\n\
                 process_cpu_seconds_total {n}\n\
                 process_resident_memory_bytes {n}e6\n\
                 rest_client_requests_total{{method=\"GET\",code=\"200\"}} {n}0\n\
                 rest_client_requests_total{{method=\"PUT\",code=\"409\"}} {n}\n"
            );
            _ = write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}");
        }
    });
    url
}

#[test]
fn elsewhere_the_table_is_from_the_scrapes_that_the_scenario_takes() {
    let outcome = Case::new(
        r#"
        name: Elsewhere
        params: {url: ""}
        metrics:
          app: {url: "{{ url }}"}
          unread: {url: "{{ url }}"}
        phases:
          - {phase: one, steps: [scrape: app]}
          - {phase: two, steps: [scrape: app]}
        "#,
    )
    .set("url", serve_restarting_controller())
    .on_cluster()
    .args(["--namespace", &cluster().namespace()])
    .run();
    outcome.exits(0).says("known only in a sandbox");
    outcome.says("unread was not scraped twice").says("≥ 55");
    let app = process(&outcome, "app");
    let figures = ["cpu_seconds", "peak_memory_bytes", "requests", "conflicts"];
    let figures = figures.map(|name| app[name].as_f64().unwrap());
    assert_eq!(figures, [5.0, 103e6, 55.0, 5.0]);
    assert_eq!(items(&app["lower_bounds"]).len(), 3);
    assert!(process(&outcome, "unread")["cpu_seconds"].is_null());
}

#[test]
fn the_audit_log_is_refused_where_it_cannot_be_had_before_anything_runs() {
    let with = |settings: &str| {
        let phases = "phases: [{phase: idle, steps: [hold: 1ms]}]";
        Case::new(&format!("name: Refused\n{settings}\n{phases}"))
    };
    let moved = "sandbox: {flags: {apiserver: [--audit-log-path=-]}}";
    for (case, why) in [
        (
            with("metrics: {audit: {}}").on_cluster(),
            "`audit` reads the audit log of a sandbox that the run starts itself",
        ),
        (
            with("").on_cluster().arg("--audit"),
            "`--audit` is for the sandbox",
        ),
        (
            with(&format!("{moved}\nmetrics: {{audit: {{}}}}")),
            "cannot have the flag `--audit-log-path`",
        ),
    ] {
        assert!(case.run().exits(2).says(why).folders().is_empty());
    }
    // A source with a target is not the audit log, whatever its name.
    let own = with("metrics: {audit: {path: /metrics}}");
    own.arg("--no-sandbox").plan().exits(0);
}
