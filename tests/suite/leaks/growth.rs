use std::path::Path;

use super::{assert_check, case, go, ok, serve};
use crate::support::{Case, Outcome, Running, cluster, repository};

/// The shipped soak, beside the controller of `tests/leaky`.
fn soak(program: &Path, leak: bool) -> Outcome {
    let (case, namespace) = (Case::empty().on_cluster(), cluster().namespace());
    let mut command = case.command(program);
    command
        .args(["-namespace", &namespace])
        .env("LEAK", leak.to_string());
    let mut controller = Running::start(&mut command, case);
    controller.wait_for("/metrics\n");
    Case::shipped("../tests/leaky/soak.yaml")
        .on_cluster()
        .args(["--namespace", &namespace])
        .set("url", controller.output().trim())
        .set("base", 1)
        .set("peak", 4)
        .set("hold", "0s")
        .set("growth", r#"{"memory_mb": 3, "goroutines": 1}"#)
        .set("profiles", r#"["heap", "goroutine"]"#)
        .run()
}

#[test]
fn a_leaking_controller_is_caught_and_its_profiles_show_where() {
    let build = Case::empty();
    let (source, program) = (repository("tests/leaky"), build.path("leaky"));
    let [source, output] = [&source, &program].map(|path| path.to_str().unwrap());
    go(
        &build,
        &["build", "-C", source, "-buildvcs=false", "-o", output],
    );
    let (leaking, sound) = std::thread::scope(|threads| {
        let leaking = threads.spawn(|| soak(&program, true));
        let sound = soak(&program, false);
        (leaking.join().unwrap(), sound)
    });

    let result = sound.exits(0).result();
    assert_check(&result, "memory-not-growing", true, "a round, interval");
    assert_check(&result, "goroutines-not-growing", true, "a round, interval");
    let result = leaking.exits(1).result();
    assert_check(&result, "memory-not-growing", false, "= true (slope");
    assert_check(&result, "goroutines-not-growing", false, "= true (slope");
    assert_check(&result, "objects-not-piling-up", true, "slope 0 a round");
    assert_check(&result, "status-not-growing", true, "a round");

    for (kind, index, culprit) in [
        (0, "inuse_space", "main.newBuffer"),
        (1, "goroutine", "main.work"),
    ] {
        let [first, last] = ["hold-base-c1", "hold-base-c10"].map(|phase| {
            let file = &leaking.phase(phase)["profiles"][kind]["file"];
            let path = leaking.folders()[0].join(file.as_str().unwrap());
            path.display().to_string()
        });
        let pprof = [
            "tool",
            "pprof",
            "-top",
            "-cum",
            "-nodecount=5",
            "-sample_index",
            index,
        ];
        let diff = go(&build, &[&pprof[..], &["-base", &first, &last]].concat());
        assert!(diff.contains(culprit), "{diff}");
    }
}

#[test]
fn a_restart_a_missing_round_or_a_short_series_never_passes() {
    // A process that gains with every scrape, and is killed after 40 of them.
    let mut scrapes = 0;
    let url = serve(move |_| {
        scrapes += 1;
        let (life, age) = (scrapes / 40, scrapes % 40);
        ok(format!(
            "process_start_time_seconds {}\nbytes {age}\nflat 1\n",
            life * 100 + 100
        ))
    });
    let scenario = r#"
        name: Killed
        params: {url: ""}
        metrics:
          app: {url: "{{ url }}", sample: {every: 1h, series: [bytes, flat]}}
        phases:
          - phase: soak
            steps:
              - repeat: 70
                as: round
                steps:
                  - record:
                      memory: last(app.bytes)
                      level: last(app.flat)
                      derived: level * 2
                      slow: round * 2s
                      holed: level / (round % 35)
                  - {check: "not growing(slow, 1h)", as: early, when: round == 9}
              - {check: "growing(memory, 0.5)", as: recorded}
              - {check: "growing(app.bytes, 0)", as: sampled}
              - {check: "not growing(app.flat, 0)", as: flat-sampled}
              - {check: "not growing(derived, 0)", as: flat-recorded}
              - {check: "not growing(holed, 1)", as: holed}
              - {check: "growing(slow, 1s) and not growing(slow, 2s)", as: durations}
    "#;
    let result = case(scenario).set("url", url).run().exits(1).result();
    assert_check(
        &result,
        "early",
        false,
        "takes 10 values to judge growth, and there are 9",
    );
    assert_check(
        &result,
        "recorded",
        true,
        "slope 1B a round, interval 1B to 1B; of the longest",
    );
    assert_check(&result, "sampled", true, "an hour");
    assert_check(&result, "flat-sampled", false, "the process restarted");
    assert_check(&result, "flat-recorded", false, "the process restarted");
    assert_check(&result, "holed", false, "no data");
    assert_check(&result, "durations", true, "slope 2s a round");
}

#[test]
fn mistakes_show_offline() {
    let scenario = r#"
        name: Mistakes
        params: {open: visible-token, profile: 1, growing: 2, promql: 3}
        metrics:
          api: {path: /metrics, sample: {series: [cpu_seconds]}}
          prom: {prometheus: "http://127.0.0.1:1"}
          loud: {prometheus: "http://127.0.0.1:1", token: "{{ open }}"}
          proxied: {prometheus: {path: /p}, token_file: t}
        phases:
          - phase: p
            steps:
              - record: {n: profile + growing + promql}
              - check: growing(n, 1s)
              - check: growing(api.cpu_seconds, 5)
              - check: growing(api.other, 0)
              - check: promql(api, "up") > 0
              - check: trend(promql(prom, "increase(x[$__range])")) > 0
              - check: promql(prom, "up", "q") > 0
              - wait: promql(prom, "up") > 0
              - scrape: prom
              - {profile: api, kinds: [haep]}
              - {profile: api, for: 2h}
    "#;
    let outcome = Case::new(scenario).validate();
    for words in [
        "a token must come from a secret parameter",
        "a token can be sent only to a URL",
        "`n` grows by a number, not a duration",
        "`api.cpu_seconds` grows by a duration, not a number",
        "`growing` needs values in order of time",
        "`promql` takes a Prometheus server",
        "a query with `$__range` has only one value",
        "no phase named `q`",
        "`promql` is asked once",
        "`prom` is a Prometheus server",
        "did you mean `heap`?",
        "the limit of 1h",
    ] {
        outcome.exits(2).says(words);
    }
    outcome.lacks("is taken");
}

#[test]
fn steps_late_onsets_and_noise_that_could_hide_a_leak_do_not_pass() {
    // Flat for 50 scrapes, and then it gains with each.
    let mut scrapes = 0_u32;
    let url = serve(move |_| {
        scrapes += 1;
        let late = scrapes.saturating_sub(50);
        ok(format!("process_start_time_seconds 1\nlate {late}\n"))
    });
    let scenario = r#"
        name: Leaks
        params: {url: ""}
        metrics:
          app: {url: "{{ url }}", sample: {every: 1h, series: [late]}}
        phases:
          - phase: sampled
            steps:
              - repeat: 60
                steps: [{record: {seen: last(app.late)}}]
              - {check: "not growing(app.late, 1)", as: sampled}
          - phase: steps
            steps:
              - each: [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
                as: value
                steps: [{record: {objects: value, stepped: "if(value == 4, 50, 0)"}}]
              - each: [3, -20, 15, -25, 30, -10, -30, 25, -15, 20]
                as: value
                steps: [{record: {noisy: value}}]
              - {check: "not growing(objects, 0)", as: stairs}
              - {check: "not growing(stepped, 1)", as: step}
              - {check: "not growing(noisy, 1)", as: noisy}
              - {check: "growing(noisy, 1)", as: noisy-grows}
              - {check: "not growing(noisy, 5)", as: lenient}
          - phase: late
            steps:
              - repeat: 1000
                as: turn
                steps: [{record: {memory: "100Mi + max(0, turn - 600) * 10Mi"}}]
              - {check: "not growing(memory, 1Mi)", as: late}
    "#;
    let result = case(scenario).set("url", url).run().exits(1).result();
    for (name, words) in [
        ("sampled", "growing(app.late, 1)"),
        ("stairs", "= true (slope 0.476"),
        ("late", "= true (slope"),
        ("step", "undecided: it ends 50 above its earlier peak"),
        ("noisy", "more rounds would show on which side"),
        ("noisy-grows", "undecided: slope"),
    ] {
        assert_check(&result, name, false, words);
    }
    assert_check(&result, "lenient", true, "a round, interval");
}
