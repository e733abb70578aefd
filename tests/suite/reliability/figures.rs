//! Figures that other tools get wrong, and checks that they pass by mistake.

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Stage, items, number, paused, resume};
use crate::proxy::{Fault, Rule};
use crate::support::{cluster, eventually};

/// A source `app` that gives these two pages, and one phase with these checks on them.
fn scraping(before: &'static str, after: &'static str, checks: &[&str]) -> Stage {
    let checks: Vec<_> = checks
        .iter()
        .map(|check| json!({"check": check}).to_string())
        .collect();
    let stage = Stage::new(&format!(
        "
        name: Scraping
        metrics:
          app: {{path: /app/metrics}}
        phases:
          - phase: work
            steps: [scrape: app, {}]
        ",
        checks.join(", ")
    ));
    stage
        .proxy
        .inject(Rule::new(Fault::Reply(before)).path("/app/"));
    stage
        .proxy
        .inject(Rule::new(Fault::Reply(after)).path("/app/").always());
    stage
}

fn verdicts(phase: &serde_json::Value) -> Vec<bool> {
    let checks = items(&phase["checks"]).iter();
    checks.map(|check| check["passed"] == true).collect()
}

#[test]
fn a_pod_is_timed_by_our_clock_and_the_apis_stamps_are_a_cross_check() {
    let stage = Stage::new(
        "
        name: Stamps
        phases:
          - phase: start
            steps:
              - apply: pod.yaml
                with: {name: one, stuck: true}
              - wait: ready(pods)
              - record: {took: 'max(time_to(pods, ready))'}
        ",
    );
    let running = stage.case.spawn();
    let spawned = Instant::now();
    eventually("the pod", || {
        cluster()
            .get(&stage.path("pods/one"))
            .is_some_and(|pod| pod["status"]["conditions"].is_array())
    });
    std::thread::sleep(Duration::from_millis(300));
    let ready =
        json!({"type": "Ready", "status": "True", "lastTransitionTime": "2099-01-01T00:00:00Z"});
    cluster().patch(
        &stage.path("pods/one/status"),
        json!({"status": {"conditions": [ready]}}),
    );
    let outcome = running.wait();
    let took = number(&outcome.exits(0).phase("start")["records"]["took"]);
    assert!(
        took >= 0.3 && took < spawned.elapsed().as_secs_f64() && took.fract() != 0.0,
        "{took}"
    );
    outcome.says("stamps disagree");
}

#[test]
fn a_straggler_fails_a_percentile_and_is_named_with_its_reason() {
    let stage = Stage::new(
        r#"
        name: Straggler
        phases:
          - phase: start
            steps:
              - apply: pod.yaml
                count: 10
                with: {name: "pod-{{ index }}", stuck: "{{ index == 7 }}"}
              - wait: count(pods where ready) == 9 and count(pods where len(.status.conditions[*].type) > 0) == 10
              - check: p99(time_to(pods, ready)) < 5m
        "#,
    );
    let outcome = stage.run();
    outcome
        .exits(1)
        .says("9 of 10")
        .says("pod-7")
        .says("didn't match Pod's node affinity");
    let latency = &outcome.phase("start")["pod_latency"]["ready"];
    assert_eq!(
        (&latency["unfinished"], &latency["p99"]),
        (&json!(1), &json!(null))
    );
}

#[test]
fn a_misspelt_metric_is_no_data_and_gets_a_suggestion() {
    let page = "# TYPE reconcile_total counter\nreconcile_total 3\n";
    let checks = [
        "delta(app.reconcile_totl) < 5",
        "not (delta(app.reconcile_totl) > 5)",
    ];
    let outcome = scraping(page, page, &checks).run();
    outcome.exits(1).says("no data").says("`reconcile_total`");
    assert_eq!(verdicts(&outcome.phase("work")), [false, false]);
}

#[test]
fn a_restart_inside_a_window_is_marked_and_passes_no_upper_limit() {
    let outcome = scraping(
        "process_start_time_seconds 1000\n# TYPE work_total counter\nwork_total 100\n",
        "process_start_time_seconds 9e9\n# TYPE work_total counter\nwork_total 7\n",
        &[
            "restarts(app) == 1",
            "delta(app.work_total) > 5",
            "delta(app.work_total) < 50",
        ],
    )
    .run();
    let phase = outcome.exits(1).says("restarted").phase("work");
    assert_eq!(verdicts(&phase), [true, true, false]);
    assert_eq!(phase["windows"]["app"]["restarts"], 1);
    let series = items(&phase["metrics"]["app"])
        .iter()
        .find(|series| series["name"] == "work_total")
        .unwrap();
    assert_eq!(
        (number(&series["delta"]), &series["reset"]),
        (7.0, &json!(true))
    );
}

#[test]
fn a_new_leaders_counters_are_not_subtracted_from_the_old_ones() {
    let stage = Stage::new(
        r#"
        name: Leader
        metrics:
          app:
            pod: {namespace: "{{ run.namespace }}", labels: app=controller, port: 8080, lease: leader}
        phases:
          - phase: install
            steps:
              - apply:
                  apiVersion: v1
                  kind: Pod
                  metadata: {name: "controller-{{ index }}", labels: {app: controller}}
                  spec: {terminationGracePeriodSeconds: 0, containers: [{name: idle, image: idle}]}
                count: 2
              - apply:
                  apiVersion: coordination.k8s.io/v1
                  kind: Lease
                  metadata: {name: leader}
                  spec: {holderIdentity: controller-1_abc}
              - wait: count(pods where ready) == 2
          - phase: work
            steps:
              - patch: lease/leader
                merge: {spec: {holderIdentity: controller-2_def}}
              - scrape: app
              - check: restarts(app) == 1
              - check: delta(app.work_total) < 1000
        "#,
    );
    for (pod, page) in [
        (
            "controller-1:",
            "process_start_time_seconds 1000\n# TYPE work_total counter\nwork_total 10\n",
        ),
        (
            "controller-2:",
            "process_start_time_seconds 1000\n# TYPE work_total counter\nwork_total 15\n",
        ),
    ] {
        stage
            .proxy
            .inject(Rule::new(Fault::Reply(page)).path(pod).always());
    }
    let outcome = stage.run();
    assert_eq!(
        verdicts(&outcome.exits(1).says("no data").phase("work")),
        [true, false]
    );
}

#[test]
fn a_truncated_histogram_is_above_its_last_bucket() {
    let outcome = scraping(
        "# TYPE work_seconds histogram\n",
        "# TYPE work_seconds histogram\nwork_seconds_bucket{le=\"1\"} 90\nwork_seconds_bucket{le=\"+Inf\"} 100\n\
         work_seconds_sum 500\nwork_seconds_count 100\n",
        &["p50(app.work_seconds) < 1s", "p99(app.work_seconds) <= 1s", "p99(app.work_seconds) < 1h"],
    )
    .run();
    let phase = outcome.exits(1).says("above 1").says("10%").phase("work");
    assert_eq!(verdicts(&phase), [true, false, false]);
    let series = &phase["metrics"]["app"][0];
    assert!((number(&series["truncated"]) - 0.1).abs() < 1e-9);
    assert!(items(&series["lower_bounds"]).contains(&json!("p99")));
}

#[test]
fn an_endless_metrics_reply_names_the_limit() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let stage = Stage::new(&format!(
        "
        name: Endless
        metrics:
          app: {{url: 'http://{}/metrics'}}
        phases:
          - phase: work
            steps: [scrape: app]
        ",
        listener.local_addr().unwrap()
    ));
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        _ = std::io::Read::read(&mut socket, &mut [0; 4096]);
        let lines = "work_total 1\n".repeat(10_000);
        _ = socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        while socket.write_all(lines.as_bytes()).is_ok() {}
    });
    stage.run().exits(3).says("limit of 64 MiB");
}

/// In KiB, after pods with an annotation of this size have come and gone.
#[cfg(target_os = "linux")]
fn peak_memory(annotation: usize, rounds: usize) -> u64 {
    let stage = Stage::new(
        r#"
        name: Heavy
        params: {rounds: 1, filler: ""}
        phases:
          - phase: churn
            steps:
              - repeat: rounds
                steps:
                  - apply: deployment.yaml
                    with: {name: web, replicas: 100, annotations: {filler: "{{ filler }}"}, node_selector: {no: such-node}}
                  - wait: count(pods) == 100
                  - scale: deployment/web
                    to: 0
                  - wait: none(pods)
              - use: pause.yaml
        "#,
    );
    let case = stage
        .case
        .on_cluster()
        .set("rounds", rounds)
        .set("filler", "x".repeat(annotation));
    let running = paused(&case);
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
    resume(&case);
    running.wait().exits(0);
    let line = status
        .lines()
        .find(|line| line.starts_with("VmHWM"))
        .unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// Keeping one round of these pods would take 10 MB more.
#[cfg(target_os = "linux")]
#[test]
fn large_pods_churned_again_take_about_the_memory_of_small_ones() {
    let (small, large) = (peak_memory(1, 1), peak_memory(100_000, 2));
    assert!(large < small + 8_000, "{small} KiB, then {large} KiB");
}

#[test]
fn a_time_stamped_after_perfdsl_stood_still_is_marked() {
    let namespace = cluster().namespace();
    let case = super::case(
        "
        name: Suspended
        objects: {notes: {kind: ConfigMap, name: note}}
        phases:
          - phase: waiting
            steps: [{wait: count(notes) == 1, as: seen}]
        ",
    );
    let mut running = case.args(["-n", &namespace]).spawn();
    running.wait_for("phase waiting");
    std::thread::sleep(Duration::from_millis(500));
    running.signal(nix::sys::signal::Signal::SIGSTOP);
    let note = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}});
    cluster().create(&format!("/api/v1/namespaces/{namespace}/configmaps"), note);
    std::thread::sleep(Duration::from_secs(3));
    running.signal(nix::sys::signal::Signal::SIGCONT);
    let outcome = running.wait();
    outcome.exits(0).says("behind its events");
    assert_eq!(
        outcome.phase("waiting")["milestones"][0]["approximate"],
        true
    );
}
