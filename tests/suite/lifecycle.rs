//! How runs start and end: their own namespace, signals, and their own sandbox.

mod pod_restarts;
mod process_restarts;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Case, Running, cluster, eventually, unique};

const HOLDING: &str = "
    name: Holding
    params: {role: holding}
    phases:
      - phase: make
        steps:
          - apply: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: '{{ role }}'}}
      - phase: stay
        steps:
          - hold: 1h
    finally:
      - exec: [touch, finally-ran]
";

fn holding(case: Case) -> Running {
    let mut running = case.spawn();
    running.wait_for("phase stay");
    running
}

/// The process's children, each with its command line.
fn children(running: &Running) -> Vec<(Pid, String)> {
    let listing = std::process::Command::new("ps")
        .args(["-A", "-ww", "-o", "pid=,ppid=,args="])
        .output()
        .unwrap();
    let rows = String::from_utf8_lossy(&listing.stdout).into_owned();
    let child = |row: &str| {
        let mut words = row.split_whitespace();
        let (pid, parent) = (
            words.next()?.parse().ok()?,
            words.next()?.parse::<u32>().ok()?,
        );
        (parent == running.pid()).then(|| (Pid::from_raw(pid), words.collect::<Vec<_>>().join(" ")))
    };
    rows.lines().filter_map(child).collect()
}

fn is_running(pid: Pid) -> bool {
    let state = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .unwrap();
    state.status.success() && !state.stdout.starts_with(b"Z")
}

#[test]
fn a_signal_saves_partial_results_runs_finally_and_cleans_up() {
    let runs = [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)].map(|(signal, code)| {
        let role = unique("role");
        let running = holding(Case::new(HOLDING).on_cluster().set("role", &role));
        running.signal(signal);
        (running, code, role)
    });
    for (running, code, role) in runs {
        let outcome = running.wait();
        let result = outcome.exits(code).result();
        assert_eq!(
            (&result["status"], &result["phases"][1]["name"]),
            (&"interrupted".into(), &"stay".into())
        );
        assert!(outcome.case.path("finally-ran").exists());
        assert!(
            cluster()
                .get(&format!(
                    "/api/v1/namespaces/{}",
                    result["namespace"].as_str().unwrap()
                ))
                .is_none()
        );
        assert!(
            cluster()
                .get(&format!(
                    "/apis/rbac.authorization.k8s.io/v1/clusterroles/{role}"
                ))
                .is_none()
        );
    }
}

#[test]
fn the_quickstart_is_in_the_readme_whole_and_runs_without_a_kubeconfig() {
    let scenario = include_str!("../../scenarios/quickstart.yaml");
    assert!(include_str!("../../README.md").contains(scenario));
    let outcome = Case::shipped("quickstart.yaml").run();
    outcome.exits(0).says("target: a new sandbox");
    assert_eq!(
        outcome.phase("scale-up")["pod_latency"]["ready"]["count"],
        18
    );
    assert!(
        outcome.folders()[0]
            .join("logs/kube-apiserver.log")
            .exists()
    );
}

#[test]
fn no_sandbox_process_outlives_a_killed_run() {
    let running = holding(Case::new(HOLDING));
    let processes = children(&running);
    assert!(
        processes
            .iter()
            .any(|(_, command)| command.contains("kube-apiserver")),
        "{processes:?}"
    );
    running.signal(Signal::SIGKILL);
    let result = running.wait().result();
    assert_eq!(
        (&result["status"], &result["phases"][0]["name"]),
        (&"running".into(), &"make".into())
    );
    eventually("the sandbox's processes end", || {
        !processes.iter().any(|(pid, _)| is_running(*pid))
    });
}

#[test]
fn a_component_that_dies_ends_the_run_with_its_log() {
    let running = holding(Case::new(HOLDING));
    let is_scheduler = |command: &str| {
        command
            .split(' ')
            .next()
            .is_some_and(|program| program.ends_with("kube-scheduler"))
    };
    let (scheduler, _) = children(&running)
        .into_iter()
        .find(|(_, command)| is_scheduler(command))
        .unwrap();
    kill(scheduler, Signal::SIGKILL).unwrap();
    let outcome = running.wait();
    let result = outcome.exits(3).result();
    let log =
        std::fs::read_to_string(outcome.folders()[0].join("logs/kube-scheduler.log")).unwrap();
    let error = result["error"].as_str().unwrap();
    assert!(
        error.contains("kube-scheduler") && error.contains(&log.lines().last().unwrap()[..30]),
        "{error}"
    );
    assert!(result["phases"][1]["seconds"].as_f64() > Some(0.0));
}
