use super::{case, go, ok, serve};
use crate::support::Case;

#[test]
fn the_control_plane_of_a_sandbox_can_be_profiled() {
    let scenario = r#"
        name: Profiles
        metrics: {etcd: {}, apiserver: {}, controller_manager: {}, scheduler: {}, by_path: {path: /metrics}}
        phases:
          - phase: ../a b
            steps:
              - {profile: by_path, kinds: cpu, for: 3s}
              - {profile: etcd, kinds: [heap]}
              - {profile: apiserver, kinds: [allocs]}
              - {profile: controller_manager, kinds: [mutex]}
              - {profile: scheduler, kinds: [block]}
    "#;
    let outcome = Case::new(scenario).run();
    outcome
        .exits(0)
        .says("the CPU profile of `by_path` outlasted the phase");
    let phase = outcome.phase("../a b");
    let profiles = phase["profiles"].as_array().unwrap();
    assert_eq!(
        profiles[0]["file"],
        "profiles/%2E%2E%2Fa%20b.by_path.cpu.pprof"
    );
    assert_eq!(profiles[0]["seconds"], 3.0);
    let types = ["cpu", "inuse_space", "alloc_space", "delay", "delay"];
    assert_eq!(profiles.len(), types.len());
    for (profile, name) in profiles.iter().zip(types) {
        let file = outcome.folders()[0].join(profile["file"].as_str().unwrap());
        let top = go(
            &outcome.case,
            &["tool", "pprof", "-top", file.to_str().unwrap()],
        );
        assert!(top.contains(&format!("Type: {name}")), "{top}");
    }
}

#[test]
fn what_is_no_profile_is_an_error_and_not_a_file() {
    let url = serve(|head| match head.split(' ').nth(1).unwrap_or_default() {
        "/login/debug/pprof/heap?gc=1" => ok("\n<!doctype html><title>Sign in</title>"),
        "/elsewhere/heap?gc=1" => ok("go_goroutines 5\n"),
        "/empty/debug/pprof/heap?gc=1&key=hush" => ok(""),
        _ => ("404 Not Found".into(), "<html>".into()),
    });
    for (source, words) in [
        ("url: URL/login/metrics", "sent an HTML page, not a profile"),
        ("url: URL, pprof: {path: /elsewhere}", "sent other data"),
        ("url: 'URL/empty/stats?key=hush'", "sent an empty reply"),
        (
            "url: URL/metrics",
            "/debug/pprof` answered with status 404: is profiling turned on?",
        ),
    ] {
        let source = source.replace("URL", &url);
        let steps = "[{profile: app, kinds: [heap]}]";
        let scenario = format!(
            "{{name: N, metrics: {{app: {{{source}}}}}, phases: [{{phase: p, steps: {steps}}}]}}"
        );
        let outcome = case(&scenario).run();
        outcome
            .exits(3)
            .says("no heap profile of `app`")
            .says(words)
            .lacks("hush");
        assert!(!outcome.folders()[0].join("profiles").exists());
    }
}

#[test]
fn a_failed_phase_keeps_its_snapshots_and_waits_for_no_cpu_profile() {
    let scenario = r#"
        name: Stuck
        metrics: {api: {path: /metrics}}
        phases:
          - phase: stuck
            steps:
              - {profile: api, kinds: [goroutine, cpu], for: 1h}
              - {wait: count(pods) > 0, timeout: 100ms}
    "#;
    let outcome = case(scenario).run();
    outcome
        .exits(1)
        .says("no cpu profile of `api`: the run ended before it did");
    assert!(
        outcome.folders()[0]
            .join("profiles/stuck.api.goroutine.pprof")
            .exists()
    );
}
