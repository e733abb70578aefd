//! Churns a small workload for a long time, behind a proxy that injects a fault about every 20 s.
//!
//! `cargo test --test suite soak -- --ignored --nocapture`; docs/install.md has the variables.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use crate::proxy::{Break, Fault, Proxy, Rule};
use crate::support::{Case, Cluster, Running};

/// Its own, since it restarts the servers.
fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::start("{nodes: 3}"));
    &CLUSTER
}

const SCENARIO: &str = r#"
    name: Soak
    params:
      length: {type: duration}
      base: 8
    timeout: 48h
    objects:
      web: {kind: Deployment, name: web}
      notes: {kind: ConfigMap, labels: role=note}
    define:
      peak: 16 + cycle % 5
    metrics:
      apiserver: {path: /metrics}
      health:
        path: /metrics/slis
        sample: {every: 2s, series: [kubernetes_healthchecks_total]}
    phases:
      - phase: deploy
        steps:
          - apply: deployment.yaml
            with: {name: web, replicas: "{{ base }}"}
          - wait: ready(web)
      - repeat: ceil(length / 16s)
        as: cycle
        until: elapsed > length
        phases:
          - phase: up-{{ cycle }}
            steps:
              - scale: web
                to: peak
              - apply:
                  apiVersion: v1
                  kind: ConfigMap
                  metadata: {name: "note-{{ cycle }}-{{ index }}", labels: {role: note}}
                count: 5
                rate: 5/s
              - wait: ready(web) and count(pods where ready) >= peak
                as: grown
                timeout: 3m
              - hold: 8s
                while: count(pods where ready) == peak and count(notes) == 5
              - scrape: apiserver
              - check: count(time_to(pods, ready)) == peak - base
              - check: delta(apiserver.apiserver_request_total{verb="POST", resource="pods", subresource="", code="201"}) == peak - base
              - use: recount.yaml
                with: {phase: "up-{{ cycle }}"}
          - phase: down-{{ cycle }}
            steps:
              - scale: web
                to: base
              - delete: notes
              - wait: count(pods) <= base and none(notes)
                as: shrunk
                timeout: 3m
              - hold: 8s
                while: count(pods where ready) == base and none(notes)
              - use: recount.yaml
                with: {phase: "down-{{ cycle }}"}
"#;

/// Records what perfdsl sees, then stands still while the test counts for itself.
const RECOUNT: &str = r#"
    params:
      phase: {type: string}
    steps:
      - record:
          seen_pods: count(pods)
          seen_notes: count(notes)
      - exec: [sh, -c, 'echo "$0" > draft; mv draft question; while [ -e question ]; do sleep 0.05; done', "{{ phase }} {{ run.namespace }}"]
"#;

type Injection = fn(&Proxy, &Case);

fn writes(fault: Fault, method: &str) -> Rule {
    Rule::new(fault).method(method).path("/configmaps")
}

#[rustfmt::skip]
const FAULTS: [(&str, Injection); 15] = [
    ("watches cut", |proxy, _| _ = proxy.break_watches("", Break::Cut)),
    ("watches cut in a line", |proxy, _| _ = proxy.break_watches("", Break::CutMidLine)),
    ("watches closed", |proxy, _| _ = proxy.break_watches("", Break::Close)),
    ("watches stalled", |proxy, _| _ = proxy.break_watches("", Break::Stall)),
    ("watches expired", |proxy, _| _ = proxy.break_watches("", Break::Expire)),
    ("429", |proxy, _| proxy.inject(Rule::new(Fault::RetryAfter(429, 1)).times(6))),
    ("500", |proxy, _| proxy.inject(Rule::new(Fault::Status(500)).times(6))),
    ("503", |proxy, _| proxy.inject(Rule::new(Fault::Status(503)).times(6))),
    ("slow replies", |proxy, _| proxy.inject(Rule::new(Fault::Delay(Duration::from_secs(2))).times(6))),
    ("create's reply lost", |proxy, _| proxy.inject(writes(Fault::LoseReply, "POST").times(2))),
    ("delete's reply lost", |proxy, _| proxy.inject(writes(Fault::LoseReply, "DELETE").times(2))),
    ("scrape cut", |proxy, _| proxy.inject(Rule::new(Fault::Body(Break::CutMidLine)).path("/metrics").times(2))),
    ("request unanswered", |proxy, _| proxy.inject(Rule::new(Fault::Hang))),
    ("API server or etcd restarted", |_, _| cluster().restart_a_server()),
    ("token rotated", |proxy, case| {
        let token = format!("token-{}", fastrand::u64(..));
        fs::write(case.path("token"), &token).unwrap();
        proxy.require_token(&token);
    }),
];

/// The results hold every phase, so they grow. A leak per event or request would add far more.
const KIB_PER_PHASE: f64 = 32.0;
const KIB_OF_NOISE: f64 = 4096.0;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

fn resident_kib(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?;
    line.split_whitespace().next()?.parse().ok()
}

fn median(values: &[f64]) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The phase that asks, and what the API server itself says.
fn recount(case: &Case) -> Option<(String, Json)> {
    let question = fs::read_to_string(case.path("question")).ok()?;
    let (phase, namespace) = question.trim().split_once(' ').unwrap();
    let count = |what| {
        cluster()
            .list(&format!("/api/v1/namespaces/{namespace}/{what}"))
            .len()
    };
    let truth = json!({"seen_pods": count("pods"), "seen_notes": count("configmaps?labelSelector=role%3Dnote")});
    fs::remove_file(case.path("question")).unwrap();
    Some((phase.to_owned(), truth))
}

#[test]
#[ignore = "takes 30 minutes"]
fn soak() {
    let (minutes, seed) = (setting("SOAK_MINUTES", 30), setting("SOAK_SEED", 1));
    let every = setting("SOAK_FAULT_SECONDS", 20) * 1000;
    let proxy = Proxy::start(cluster().kubeconfig());
    let case = Case::new(SCENARIO)
        .file("recount.yaml", RECOUNT)
        .fixture("deployment.yaml")
        .file("token", Proxy::TOKEN);
    let kubeconfig = proxy.kubeconfig_for(json!({"tokenFile": case.path("token")}));
    let case = case
        .kubeconfig(&kubeconfig)
        .set("length", format!("{minutes}m"));
    let mut running: Running = case.spawn();
    running.wait_for("deploy");

    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(seed));
    let (mut deck, mut injected, mut truths, mut memory) =
        (vec![], BTreeMap::new(), vec![], vec![]);
    let mut next_fault = Duration::from_millis(every / 2);
    while !running.has_ended() {
        if let Some(truth) = recount(&case) {
            memory.extend(resident_kib(running.pid()));
            let resident = memory.last().expect("the soak reads memory from /proc") / 1024.0;
            println!(
                "{:5}s  {}: {}, {resident:.1} MiB",
                start.elapsed().as_secs(),
                truth.0,
                truth.1
            );
            truths.push(truth);
        }
        if start.elapsed() > next_fault {
            if deck.is_empty() {
                deck = FAULTS.to_vec();
                random.shuffle(&mut deck);
            }
            let (name, inject) = deck.pop().unwrap();
            println!("{:5}s  fault: {name}", start.elapsed().as_secs());
            inject(&proxy, &case);
            *injected.entry(name).or_insert(0) += 1;
            next_fault += Duration::from_millis(random.u64(every * 3 / 4..=every * 5 / 4));
        }
        std::thread::sleep(Duration::from_millis(100));
    }

    let outcome = running.wait();
    let result = outcome.result();
    let phases = result["phases"].as_array().unwrap();
    // An expired watch or a restart leaves a hold or a count unproven, which is no wrong figure.
    let checks = phases
        .iter()
        .flat_map(|phase| phase["checks"].as_array().unwrap());
    let failed: Vec<_> = checks.filter(|check| check["passed"] == false).collect();
    let is_unproven = |check: &&Json| {
        let actual = check["actual"].as_str().unwrap();
        ["events were lost", "lost events", "only known to be"]
            .iter()
            .any(|why| actual.contains(why))
    };
    assert!(
        result["error"].is_null() && failed.iter().all(is_unproven),
        "{outcome}"
    );
    outcome.exits(i32::from(!failed.is_empty()));
    let wrong: Vec<_> = truths
        .iter()
        .zip(&phases[1..])
        .filter(|((name, truth), phase)| phase["name"] != **name || phase["records"] != *truth)
        .map(|(truth, phase)| (truth, &phase["records"]))
        .collect();
    // The first quarter is warm-up.
    let quarter = memory.len() / 4;
    let (early, late) = (
        median(&memory[quarter..2 * quarter]),
        median(&memory[memory.len() - quarter..]),
    );
    let namespace = format!(
        "/api/v1/namespaces/{}",
        result["namespace"].as_str().unwrap()
    );
    let left = usize::from(cluster().get(&namespace).is_some())
        + cluster().list(&format!("{namespace}/pods")).len()
        + cluster().list(&format!("{namespace}/configmaps")).len();
    let blind = result["blind_intervals"].as_array().unwrap();
    let longest = blind
        .iter()
        .filter_map(|gap| gap["seconds"].as_f64())
        .fold(0.0, f64::max);
    println!(
        "seed {seed}: {} phases in {} s",
        phases.len(),
        result["seconds"]
    );
    println!("faults: {} {injected:?}", injected.values().sum::<u32>());
    println!("requests: {}", result["requests"]);
    println!(
        "blind intervals: {}, the longest {longest:.1} s",
        blind.len()
    );
    println!("warnings: {:#}", result["warnings"]);
    println!(
        "recounts: {}, of which {} differ",
        truths.len(),
        wrong.len()
    );
    println!(
        "memory: {:.1} MiB in the second quarter, {:.1} MiB in the last",
        early / 1024.0,
        late / 1024.0
    );
    println!("objects left: {left}");

    assert!(result["seconds"].as_f64().unwrap() >= (minutes * 60) as f64);
    assert_eq!(truths.len(), phases.len() - 1);
    assert!(wrong.is_empty(), "{wrong:?}");
    assert!(late - early <= KIB_OF_NOISE + KIB_PER_PHASE * (2 * quarter) as f64);
    assert_eq!((left, &result["leftovers"]), (0, &json!([])));
    case.perfdsl(&["cleanup"])
        .exits(0)
        .lacks(result["run_id"].as_str().unwrap());
}
