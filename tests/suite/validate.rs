//! `validate` and `plan`: what they accept, and how they point at mistakes.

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
fn an_error_shows_its_line_with_a_caret_and_a_suggestion() {
    let outcome = with_steps("- wait: count(pods where redy) > 1").validate();
    let expected = "\
error: unknown name `redy`
 --> scenario.yaml:9:28
  |
9 |   - wait: count(pods where redy) > 1
  |                            ^^^^
  |
  = help: did you mean `ready`?

1 error
";
    assert_eq!(
        (outcome.code, &*outcome.stdout, &*outcome.stderr),
        (2, "", expected)
    );
}

#[test]
fn a_mistake_in_an_expression_is_explained() {
    for (expression, explanation) in [
        ("count(pods) = 3", "compare with `==`"),
        ("count(pods)", "compare it with something"),
        ("pods", "write `count(pods)`"),
        ("cuont(pods) > 1", "did you mean `count`?"),
        ("ready()", "takes 1 argument"),
        ("p99(time_to(pods, ready)) < 5", "give the number a unit"),
        ("utilization(nodes, 'cpu') > 500m", "`m` means minutes"),
        (
            "utilization(nodes, 'cpu') > 50%",
            "write a share as a fraction",
        ),
        (
            "delta(api.cpu_seconds_total) < 3",
            "a duration with a number",
        ),
        (
            "rate(api.cpu_seconds_total) < 3s",
            "a number with a duration",
        ),
        ("api.requests_total > 1", "wrap it in `delta`"),
        ("delta(api.x{code=~'('}) > 1", "not a regular expression"),
        ("delta(api.x{code=='200'}) > 1", "matched with one `=`"),
        ("max(rate(api.x)) > 1", "`sample.series`"),
        ("quantile(api.x, 99) > 1", "from 0 to 1"),
        ("milestone('up') < 1s", "no earlier `wait`"),
        ("1 < replicas < 5", "do not chain"),
        ("ready(web) && true", "write `and`"),
        ("ready(web) AND true", "lower case"),
        ("pause > 5 s", "with no space"),
        (
            "web.status.replicaz == 1",
            "did you mean `.status.replicas`?",
        ),
        ("pods.status.phase == 'x'", "may hold many objects"),
        ("all(pods, status.phase == 'x')", "starts with a dot"),
        ("all(pods, .status.phase == Running)", "text needs quotes"),
        (
            "all(pods, .metadata.labels.app-name == 'x')",
            "goes in brackets",
        ),
        ("sizes.smal == 1", "did you mean `small`?"),
        ("run.nmespace == 'x'", "did you mean `namespace`?"),
        ("count(pods) >= {{ replicas }}", "drop the braces"),
        ("\"{{ replicas }} > 1\"", "drop the braces"),
        ("\"a\" in word", "single quotes"),
        ("[1] == [1]", "single quotes"),
        ("word == \"a: b\"", "single quotes"),
    ] {
        assert_one_error(
            &with_steps(&format!("- check: {expression}")),
            &[explanation, "scenario.yaml:9:"],
        );
    }
}

#[test]
fn a_mistake_in_a_step_is_explained() {
    for (step, explanation) in [
        ("- wiat: ready(web)", "did you mean `wait`?"),
        ("- sleep: 5s", "did you mean `hold`?"),
        (
            "- wait: ready(web)\n  timout: 5s",
            "did you mean `timeout`?",
        ),
        ("- wait: ready(web)\n- timeout: 5s", "remove the `- `"),
        ("- wait: ready(web)\n  timeout: 30", "give it a unit"),
        (
            "- wait: ready(web)\n  for: 1m\n  timeout: 30s",
            "cannot pass",
        ),
        ("- hold: 1s\n  hold: 2s", "key `hold` is repeated"),
        ("- hold: 1s\n  wait: ready(web)", "two verbs"),
        ("- hold: {{ pause }}", "needs quotes"),
        ("- scale: web", "`to` is missing"),
        ("- scale: web\n  too: 3", "did you mean `to`?"),
        ("- scale: web\n  to: 1.5", "a whole number"),
        ("- {check: max(replicas, 2) > 1}", "ends a value at a comma"),
        (
            "- record: {most: max(replicas, 2)}",
            "ends a value at a comma",
        ),
        ("- record: {replicas: 1}", "share one set of names"),
        (
            "- check: made > 1\n- record: {made: 1}",
            "read before it is recorded",
        ),
        ("- apply: scenaro.yaml", "did you mean `scenario.yaml`?"),
        ("- apply: {kind: Pod}", "no `apiVersion`"),
        ("- delete: pods\n  rate: 50", "such as `50/s`"),
        ("- patch: web", "exactly one of `merge`"),
        ("- patch: web\n  merge:", "expected a patch"),
        ("- exec: echo hi", "no shell"),
        ("- http: /healthz\n  method: GTE", "did you mean `GET`?"),
        ("- scrape: apy", "did you mean `api`?"),
        ("- scrape: api\n  since: later", "no phase named `later`"),
        ("- repeat: count(pods)\n  steps: []", "known before the run"),
        (
            "- repeat: 3\n  as: i\n  steps: [{hold: -1s * i}]",
            "0 or more",
        ),
        (
            "- repeat: 0\n  steps: [{hold: puase}]",
            "did you mean `pause`?",
        ),
        ("- phase: inner\n  steps: []", "inside another phase"),
    ] {
        assert_one_error(&with_steps(step), &[explanation, "scenario.yaml:"]);
    }
}

#[test]
fn a_mistake_in_a_declaration_is_explained() {
    for (keys, explanation) in [
        ("param: {a: 1}", "did you mean `params`?"),
        ("name: Again", "key `name` is repeated"),
        ("apiVersion: v1", "manifest, not a scenario"),
        (
            "params: {a: 1}\ndefine: {a: 2}",
            "also declared at scenario.yaml:2:10",
        ),
        ("params: {run: 1}", "cannot be a name"),
        (
            "params: {nodes: 9}\nfinally: [{wait: count(nodes) > 1}]",
            "hides the built-in `nodes`",
        ),
        ("define: {a: b, b: a}", "in terms of itself"),
        ("define: {unused: count(pds)}", "did you mean `pods`?"),
        ("objects: {a: {knd: Job}}", "did you mean `kind`?"),
        (
            "objects: {a: {kind: Job, labels: 'app: web'}}",
            "such as `app=web`",
        ),
        ("metrics: {a: {url: 'localhost:80'}}", "`http://`"),
        (
            "metrics: {a: {path: /x}}\nfinally: [{check: last(a.x) > 0}]",
            "add `- scrape: a`",
        ),
        (
            "sandbox: {addons: [karpenetr]}",
            "did you mean `karpenter`?",
        ),
        ("include: [nope.yaml]", "cannot read `nope.yaml`"),
        (
            "exports: [{template: nope.j2, to: x}]",
            "cannot read `nope.j2`",
        ),
    ] {
        assert_one_error(&with_keys(keys), &[explanation, "scenario.yaml:"]);
    }
    assert_one_error(
        &Case::new("name: T\nphase: []"),
        &["did you mean `phases`?"],
    );
    assert_one_error(
        &Case::new("name: T\nphases: [{repeat: 2, phases: [{phase: up, steps: []}]}]"),
        &["two phases are named `up`"],
    );
}

#[test]
fn all_mistakes_show_at_once_even_in_steps_that_will_not_run() {
    let case = with_steps("- when: replicas > 5\n  steps:\n  - hold: puase\n  - apply: fixtures/a.yaml\n  - apply: fixtures/b.yaml\n  - use: part.yaml\n- check: nope > nada")
        .file("fixtures/a.yaml", "apiVersion: v1\nkind: ConfigMap\n{% if false %}{{ wrod }}{% endif %}")
        .file("fixtures/b.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: 'a{{ sizes.smal }}'}")
        .file("part.yaml", "steps:\n- scale: web\n  to: replcas");
    let outcome = case.validate();
    outcome
        .exits(2)
        .says("6 errors")
        .says("used at scenario.yaml:12:14");
    for (place, suggestion) in [
        ("scenario.yaml:11:13", "pause"),
        ("fixtures/a.yaml:3:18", "word"),
        ("fixtures/b.yaml:3:23", "small"),
        ("part.yaml:3:7", "replicas"),
    ] {
        outcome
            .says(place)
            .says(&format!("did you mean `{suggestion}`?"));
    }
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

#[test]
fn a_fragment_checks_what_it_is_given() {
    for (with, explanation) in [
        ("{}", "needs `size`"),
        ("{size: big}", "a whole number"),
        ("{size: 1, sise: 1}", "did you mean `size`?"),
    ] {
        let case = with_steps(&format!("- use: part.yaml\n  with: {with}"));
        assert_one_error(
            &case.file("part.yaml", "params: {size: {type: int}}\nsteps: []"),
            &[explanation],
        );
    }
}

#[test]
fn what_a_newcomer_brings_from_elsewhere_gets_a_hint() {
    let go_template = "name: T\nphases:\n- phase: p{{ .Iteration }}\n  steps: [hold: 1s]";
    for (text, hint) in [
        ("name: widgets\nprogram: {path: manager}", "is an add-on"),
        (
            "name: T\nphases:\n- name: p\n  steps: []",
            "`- phase: NAME`",
        ),
        (go_template, "not Go templates"),
    ] {
        Case::new(text)
            .validate()
            .exits(2)
            .says(hint)
            .says("1 error");
    }
}
