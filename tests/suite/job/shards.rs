//! Several pods, one run.

use nix::sys::signal::Signal;
use serde_json::{Value as Json, json};

use super::assert_never_forbidden;
use super::kubelet::{Job, text};
use crate::support::{Case, Outcome, Running, cluster, eventually};

/// How many requests with this method on this resource of the workload a pod has logged.
fn sent(pod: &Outcome, method: &str, resource: &str) -> usize {
    let wanted = [format!("method={method} "), format!("-load/{resource}")];
    let lines = pod.stderr.lines();
    (lines.filter(|line| wanted.iter().all(|part| line.contains(part)))).count()
}

#[test]
fn shards_share_the_load_and_yield_one_run() {
    let case = Case::new(
        r#"
        name: Shared
        params: {gate: ""}
        objects:
          maps: {kind: ConfigMap, labels: role=load}
          untouched: {kind: ConfigMap, labels: "role=load,!seen"}
        phases:
          - phase: pods
            steps:
              - apply: {apiVersion: v1, kind: Service, metadata: {name: once}, spec: {clusterIP: None}}
              - count: 60
                rate: 40/s
                apply:
                  apiVersion: v1
                  kind: Pod
                  metadata: {name: "p-{{ index }}"}
                  spec: {containers: [{name: c, image: pause}]}
              - check: count(pods) == 60
              - wait: ready(pods)
              - check: count(time_to(pods, ready)) == 60 and p99(time_to(pods, ready)) > 0
              - record: {made: count(pods)}
              - exec: [sh, -c, 'until [ -e "$0" ]; do sleep 0.1; done', "{{ gate }}"]
          - phase: burst
            steps:
              - count: made + 30
                rate: {at: 1/s, burst: 90}
                concurrency: 3
                apply:
                  apiVersion: v1
                  kind: ConfigMap
                  metadata: {generateName: m-, labels: {role: load}}
                  data: {made: "{{ made }} pods"}
              - check: count(maps where .data.made == "60 pods") == 90
              # All were due at one moment, however late their shards got to them.
              - check: abs(max(time_since_phase(maps, ready)) - max(time_to(maps, ready)) - min(time_since_phase(maps, ready)) + min(time_to(maps, ready))) < 0.1ms
          - phase: change
            steps:
              - patch: maps
                merge: {metadata: {labels: {seen: "yes"}}}
              - check: none(untouched) and count(maps where .metadata.labels.seen == "yes") == 90
              - delete: maps
                rate: 300/s
              - check: none(maps)
        "#,
    );
    let gate = case.path("gate");
    let job = Job::create(
        case,
        &["--shards=3", &format!("--set=gate={}", gate.display())],
    );
    let mut pods = [0, 1, 2].map(|index| job.pod(index));
    pods[0].wait_until("60 pods", |_| job.in_workload("pods").len() == 60);
    let due = |pod: &Json| {
        let annotation = text(&pod["metadata"]["annotations"]["perfdsl.dev/due"]);
        let index: f64 = text(&pod["metadata"]["name"])[2..].parse().unwrap();
        annotation
            .rsplit(' ')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
            - index / 40.0
    };
    let starts: Vec<_> = job.in_workload("pods").iter().map(due).collect();
    assert!(starts.iter().all(|start| (start - starts[0]).abs() < 1e-5));
    std::fs::write(gate, "").unwrap();

    let pods = pods.map(Running::wait);
    for pod in &pods {
        assert_never_forbidden(pod.exits(0));
        assert_eq!(sent(pod, "POST", "pods"), 20);
        for method in ["POST", "PATCH", "DELETE"] {
            assert_eq!(sent(pod, method, "configmaps"), 30, "{method}");
        }
    }
    assert_eq!(
        pods.each_ref().map(|pod| sent(pod, "POST", "services")),
        [1, 0, 0]
    );
    drop(pods);

    let collected = job.collect(&[]);
    let (run, phase) = (collected.exits(0).result(), collected.phase("pods"));
    assert_eq!(run["shards"], 3);
    // With the Service and the Lease.
    assert_eq!(run["requests"]["by_verb"]["create"], 60 + 90 + 2);
    assert_eq!(phase["pod_latency"]["ready"]["count"], 60);
    assert_eq!(phase["loads"][0]["requests"], 60);
    assert_eq!(phase["loads"][0]["rate_asked"], 40.0);
    assert!(phase["seconds"].as_f64().unwrap() >= 59.0 / 40.0);
    for plural in ["pods", "configmaps", "services"] {
        assert_eq!(job.in_workload(plural), [Json::Null; 0]);
    }
}

/// Patches someone else's ConfigMaps, and then creates its own without end.
fn endless(flags: &[&str]) -> Job {
    let case = Case::new(
        r#"
        name: Endless
        objects: {theirs: {kind: ConfigMap, labels: whose=theirs}}
        phases:
          - phase: first
            steps:
              - patch: theirs
                merge: {data: {state: changed}}
          - phase: second
            steps:
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "m-{{ index }}"}}
                count: 30000
                rate: 10/s
        "#,
    );
    let job = Job::create(case, flags);
    for name in ["a", "b", "c"] {
        let metadata = json!({"name": name, "labels": {"whose": "theirs"}});
        let object = json!({"metadata": metadata, "data": {"state": "as found"}});
        cluster().create(
            &format!("/api/v1/namespaces/{}/configmaps", job.workload),
            object,
        );
    }
    job
}

/// Returns once the cluster holds the first phase, and the second is under way.
fn start(job: &Job) -> [Running; 3] {
    let mut pods = [0, 1, 2].map(|index| job.pod(index));
    pods[0].wait_until("load", |_| job.in_workload("configmaps").len() > 20);
    eventually("the first phase is stored", || {
        let runs = job.collect(&["--no-wait"]).exits(3).results();
        runs.first()
            .is_some_and(|run| run["phases"][0]["name"] == "first")
    });
    pods
}

#[track_caller]
fn assert_as_found(job: &Job) {
    assert_eq!(job.in_workload("configmaps"), [Json::Null; 0]);
    let path = format!("/api/v1/namespaces/{}/configmaps", job.workload);
    let theirs = cluster().list(&(path + "?labelSelector=whose"));
    let states: Vec<_> = theirs.iter().map(|map| &map["data"]["state"]).collect();
    assert_eq!(states, ["as found"; 3]);
}

#[test]
fn a_killed_shard_fails_the_run_and_the_others_stop() {
    let job = endless(&["--shards=3"]);
    let [leader, other, killed] = start(&job);
    killed.signal(Signal::SIGKILL);
    let collected = job.collect(&[]);
    collected
        .exits(3)
        .says("shard 2 is lost: it has been silent");
    assert_eq!(collected.result()["status"], "error");
    assert_never_forbidden(leader.wait().exits(3));
    other.wait().exits(0);
    assert_as_found(&job);
}

#[test]
fn a_killed_leader_stops_the_others_and_leaves_what_cleanup_needs() {
    let job = endless(&["--shards=3"]);
    let [leader, others @ ..] = start(&job);
    // Its folder goes with it.
    drop(leader);
    let collected = job.collect(&[]);
    collected.exits(3).says("died before it could finish");
    for pod in others {
        pod.wait().exits(3).says("shard 0 is lost");
    }
    let run = collected.result();
    assert_eq!(run["status"], "running");
    collected.says(&format!("perfdsl cleanup {}", text(&run["run_id"])));
    job.case
        .perfdsl(&["cleanup", text(&run["run_id"])])
        .exits(0);
    assert_as_found(&job);
}

#[test]
fn a_shard_that_never_starts_fails_the_run_before_any_load() {
    let job = endless(&["--shards=2", "--start-timeout=1s"]);
    let leader = job.pod(0).wait();
    assert_eq!(sent(leader.exits(3), "PATCH", "configmaps"), 0);
    job.collect(&[])
        .exits(3)
        .says("shard 1 is lost: it did not start within 1s");
}

#[test]
fn orders_and_results_may_be_larger_than_one_object() {
    let mut noise = vec![0; 1_200_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let case = Case::new(
        r#"
        name: Large
        params: {noise: ""}
        objects: {maps: {kind: ConfigMap, owned: true}}
        phases:
          - phase: p
            steps:
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: "m-{{ index }}"}}
                count: 2
              - patch: maps where .metadata.name in ["m-1", "m-2"]
                merge: {data: {long: "{{ 'é' * 250000 }}"}}
              - check: count(maps where len(default(.data.long, "")) == 250000) == 2
              - exec: [cp, "{{ noise }}", "{{ run.folder }}"]
        "#,
    )
    .bytes("noise", &noise);
    let path = format!("--set=noise={}", case.path("noise").display());
    let job = Job::create(case, &["--shards=2", &path]);
    for pod in [0, 1].map(|index| job.pod(index)) {
        assert_eq!(sent(pod.wait().exits(0), "PATCH", "configmaps"), 1);
    }
    let folder = job.collect(&[]).exits(0).folders().remove(0);
    assert!(std::fs::read(folder.join("noise")).unwrap() == noise);
}

#[test]
fn shards_follow_loops_searches_and_the_background() {
    let case = Case::new(
        r#"
        name: Rounds
        objects: {maps: {kind: ConfigMap, labels: role=load}}
        phases:
          - phase: objects
            steps:
              - {apply: map.yaml, count: 2, with: {name: seed}}
              - record: {seeds: count(maps)}
              - each: maps
                as: seed
                concurrency: 2
                steps:
                  - {apply: map.yaml, count: seeds * 2, rate: seeds * 20/s, with: {name: "{{ seed.metadata.name }}"}}
              - check: count(maps where .metadata.name == "seed-2-4") == 1 and count(maps) == 10
          - search: {from: 2, to: 4, within: 100%}
            as: n
            save: most
            phases:
              - phase: at-{{ n }}
                steps:
                  - {apply: map.yaml, count: n, with: {name: trial}}
                  - check: count(maps) == 10 + n
          - phase: noisy
            steps:
              - check: most >= 4
              - background: [{apply: map.yaml, count: 10000, rate: 20/s, with: {name: noise}}]
              - wait: count(maps) >= 14
          - phase: quiet
            steps:
              - record: {made: count(maps)}
              - {hold: 500ms, while: count(maps) == made}
        "#,
    )
    .file(
        "map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ name }}-{{ index }}', labels: {role: load}}}",
    );
    let job = Job::create(case, &["--shards=2"]);
    let [leader, other] = [0, 1].map(|index| job.pod(index));
    leader.wait().exits(0);
    // Half of the seeds, of the rounds' objects and of the three trials', and some of the noise.
    assert!(sent(other.wait().exits(0), "POST", "configmaps") > 1 + 4 + 5);
    assert_eq!(job.collect(&[]).exits(0).result()["leftovers"], json!([]));
}

#[test]
fn shards_draw_the_values_that_one_process_does() {
    let case = || Case::new(crate::loops::random::DRAWS);
    let namespace = cluster().namespace();
    let alone = case()
        .on_cluster()
        .args(["--seed=5", "--namespace", &namespace])
        .run();
    let job = Job::create(case(), &["--shards=2", "--seed=5"]);
    let [_, follower] = [0, 1].map(|index| job.pod(index)).map(Running::wait);
    assert!(sent(follower.exits(0), "POST", "configmaps") > 0);
    assert_eq!(
        job.collect(&[]).exits(0).result()["series"],
        alone.exits(0).result()["series"]
    );
}
