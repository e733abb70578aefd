//! `validate` and `plan`: what they accept. `diagnostics` has what they say of mistakes.

use crate::support::{Case, repository};

#[test]
fn every_shipped_scenario_is_valid() {
    let folder = repository("scenarios");
    Case::empty()
        .perfdsl(&["validate", folder.to_str().unwrap()])
        .exits(0)
        .says("quickstart.yaml")
        .lacks("warning");
}

const DECLARATIONS: &str = "\
name: T
params: {replicas: 3, pause: {default: 30s, type: duration}, word: abc, sizes: {small: 1}}
objects: {web: {kind: Deployment, name: web}}
metrics: {api: {path: /metrics}}
phases:
- phase: only
  steps:
  - scrape: api
";

/// A scenario whose steps start at line 9, column 3.
pub fn with_steps(steps: &str) -> Case {
    let steps: String = steps.lines().flat_map(|line| ["  ", line, "\n"]).collect();
    Case::new(&format!("{DECLARATIONS}{steps}"))
}

/// A scenario whose other keys start at line 2.
pub fn with_keys(keys: &str) -> Case {
    Case::new(&format!(
        "name: T\n{keys}\nphases: [{{phase: only, steps: [{{hold: 1s}}]}}]\n"
    ))
}

/// It has exactly one error, whose text holds each of `words`.
#[track_caller]
pub fn assert_one_error(case: &Case, words: &[&str]) {
    let outcome = case.validate();
    words
        .iter()
        .fold(outcome.exits(2).says("\n1 error\n"), |outcome, words| {
            outcome.says(words)
        });
}

#[test]
fn valid_steps_raise_nothing() {
    with_steps(r#"
- check: pause > 0 and rate(api.cpu_seconds_total) < 3 and p99(api.wait_seconds{verb=word, code=~"2\d\d"}) < 1s
- check: '"a" in word and replicas-1 not in [1, 3]'
- check: none(nodes where deleting or "a/b" in .spec.taints[*].key or not condition("Ready"))
- wait: ready(web) and web.status.replicas == replicas and all(pods, scheduled and current)
  as: up
- check: milestone("up") < elapsed and episodes(ready(web)) == 1 and restarts(api) == 0
- check: quantile(time_since_phase(pods, ready), 0.5) < pause and default(last(api.x), 0) < 1Gi
- repeat: 3
  until: default(made, 0) > 1
  steps:
  - record: {made: count(pods)}
- warn: max(made) == made
- each: [1s, 2s]
  as: time
  steps: [{hold: time, while: ready(web)}]
- when: '"large" in sizes'
  scale: web
  to: sizes.large
- parallel:
  - delete: pods where not ready
    rate: replicas/s
  - patch: deployment/web
    json: [{op: remove, path: /metadata/labels}]
  - http: /healthz
    status: [200, 404]"#)
    .validate().exits(0).lacks("warning");
}

#[test]
fn steps_that_outlast_the_timeout_are_warned_of() {
    with_steps("- repeat: 130\n  steps: [{hold: pause}]")
        .validate()
        .exits(0)
        .says("at least 1h5m, and the run times out after 1h");
    with_steps("- repeat: 130\n  until: ready(web)\n  steps: [{hold: pause}]")
        .validate()
        .exits(0)
        .lacks("warning");
}

#[test]
fn a_folder_is_searched_for_scenarios_and_not_for_their_parts() {
    let good = "name: Good\nphases: [{use: lib/part.yaml}]";
    let case = Case::empty()
        .file("scenarios/good.yaml", good)
        .file("scenarios/lib/part.yaml", "phases: [{phase: p, steps: []}]")
        .file(
            "scenarios/lib/manifest.yaml",
            "apiVersion: v1\nkind: {{ kind }}",
        );
    assert_eq!(
        case.perfdsl(&["validate"]).exits(0).stdout,
        "ok scenarios/good.yaml\n"
    );
    let case = case.file("scenarios/deeper/bad.yml", "name: Bad");
    case.perfdsl(&["validate"])
        .exits(2)
        .says("bad.yml:1:1")
        .says("ok scenarios/good.yaml");
}

#[test]
fn plan_unrolls_loops_includes_and_fragments() {
    let case = Case::new(
        "
        name: T
        include: lib/shared.yaml
        params: {size: 1, cycles: 2}
        phases:
          - repeat: cycles
            as: cycle
            phases:
              - use: lib/grow.yaml
                with: {size: '{{ cycle * 10 }}'}
          - phase: skipped
            when: not run.sandbox
            steps: []
        finally:
          - exec: [echo, n, off, 1.10, 010, '{{ twice }}']
        ",
    )
    .file(
        "lib/shared.yaml",
        "params: {pause: {default: 45s, type: duration}}\ndefine: {twice: pause * 2}",
    )
    .file(
        "lib/grow.yaml",
        "
        params: {size: {type: int}}
        phases:
          - phase: grow-{{ size }}
            steps:
              - scale: deployment/web-{{ cycle }}
                to: size + cycles
        ",
    );
    let expected = r#"scenario T
timeout 1h
params
  pause = 45s
  size = 1
  cycles = 2
repeat cycles
  use lib/grow.yaml
    phase grow-10
      scale deployment/web-1, to 12
  use lib/grow.yaml
    phase grow-20
      scale deployment/web-2, to 22
finally
  exec echo "n" "off" "1.10" "010" "1m30s"
"#;
    assert_eq!(case.plan().exits(0).stdout, expected);
    case.arg("--no-sandbox").plan().says("phase skipped");
}
