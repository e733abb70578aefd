//! Every verb, against the real control plane.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value as Json, json};

use crate::support::{Case, cluster, unique};

const POD: &str = "
    apiVersion: v1
    kind: Pod
    metadata:
      name: {{ prefix | default('p') }}{{ index }}
      labels: {slot: '{{ index }}'}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {{ where | default({}) }}
      containers: [{name: c, image: pause, resources: {requests: {cpu: 100m}}}]
";

/// A scenario with this beneath its name, on the shared cluster, and the namespace it is given.
fn scenario(body: &str) -> (Case, String) {
    let namespace = cluster().namespace();
    let case = Case::new(&format!("\n        name: Test\n        timeout: 2m{body}"));
    let case = case
        .fixture("deployment.yaml")
        .file("pod.yaml", POD)
        .on_cluster();
    (case.args(["--namespace", &namespace]), namespace)
}

fn seconds(json: &Json) -> f64 {
    json["seconds"].as_f64().unwrap()
}

#[test]
fn apply_scale_wait_hold_record_and_check() {
    let (case, namespace) = scenario(
        "
        objects:
          web: {kind: deploy, name: web}
        define:
          doubled: 2 * web.spec.replicas
        phases:
          - phase: up
            steps:
              - apply: deployment.yaml
                with: {name: web, replicas: 2}
              - wait: ready(web)
              - scale: web
                to: doubled + 1
              - wait: ready(web)
                as: five
              - check: count(pods where ready) == 5 and web.status.readyReplicas == 5
              - record:
                  appeared: count(time_to(pods, ready))
                  five: milestone('five')
              - hold: 300ms
                while: all(pods, scheduled and condition('Ready'))
          - phase: down
            steps:
              - apply: deployment.yaml
                with: {name: web, replicas: '{{ doubled - 10 }}'}
              - wait: ready(web) and none(pods)
                for: 200ms
              - check: web.status.readyReplicas == 0
              - warn: count(pods) > 0
                as: some pods
        ",
    );
    let outcome = case.run();
    outcome.exits(0).says("some pods");
    let up = outcome.phase("up");
    assert_eq!(up["records"]["appeared"], 5);
    assert_eq!(up["pod_latency"]["ready"]["count"], 5);
    assert_eq!(up["records"]["five"], up["milestones"][0]["seconds"]);
    assert!(seconds(&up) >= seconds(&up["milestones"][0]) + 0.3);
    let result = outcome.result();
    assert_eq!(
        (&result["format"], &result["status"]),
        (&json!(1), &json!("passed"))
    );
    assert!(
        result["versions"]["cluster"]
            .as_str()
            .unwrap()
            .starts_with("v1.")
    );
    assert!(result["requests"]["by_verb"]["create"].as_u64() >= Some(1));
    assert!(
        cluster()
            .list(&format!("/apis/apps/v1/namespaces/{namespace}/deployments"))
            .is_empty()
    );
}

#[test]
fn counted_apply_patch_and_delete() {
    let (case, _) = scenario(
        "
        objects:
          marked: {kind: pods, labels: mark=yes}
        phases:
          - phase: all
            steps:
              - apply: pod.yaml
                count: 6
                rate: 20/s
              - check: count(pods) == 6
              - wait: ready(pods)
              - record:
                  share: utilization(nodes where .metadata.name != '', 'cpu') > 0
                  slots: sum(pods, int(.metadata.labels.slot))
              - patch: pods where int(.metadata.labels.slot) > 2
                merge: {metadata: {labels: {mark: 'yes'}}}
                rate: {from: 0/s, to: 100/s, over: 100ms, steps: 2, burst: 2}
              - check: count(marked) == 4
              - patch: pod/p3
                json: [{op: remove, path: /metadata/labels/mark}]
              - patch: pod/p4
                strategic: {spec: {containers: [{name: c, image: other}]}}
              - check: count(marked) == 3 and count(pods where 'other' in .spec.containers[*].image) == 1
              - delete: marked
                rate: {at: 50/s, poisson: {seed: 1}}
              - check: none(marked where not deleting)
              - delete: pod/p1
              - wait: count(pods) == 2
        ",
    );
    let outcome = case.run();
    let phase = outcome.exits(0).phase("all");
    assert_eq!(phase["records"], json!({"share": true, "slots": 21}));
    assert_eq!(
        (
            &phase["loads"][0]["requests"],
            &phase["loads"][0]["rate_asked"]
        ),
        (&json!(6), &json!(20.0))
    );
    assert!(seconds(&phase["loads"][0]) >= 0.24);
    // Two at once, nothing for 50 ms, then two 10 ms apart.
    assert!((phase["loads"][1]["rate_asked"].as_f64().unwrap() - 3.0 / 0.07).abs() < 1e-6);
}

#[test]
fn loops_fragments_and_parallel_steps() {
    let (case, _) = scenario(
        "
        objects:
          maps: {kind: cm, owned: true}
        phases:
          - each: [a, b]
            as: letter
            phases:
              - phase: fill-{{ letter }}
                steps:
                  - repeat: 10
                    as: n
                    until: count(maps) >= 3
                    steps:
                      - use: map.yaml
                        with: {name: '{{ letter }}{{ n }}'}
                      - record: {held: count(maps)}
                  - delete: maps
                  - wait: none(maps)
          - phase: skipped
            when: held != 3
            steps: [{check: 'false'}]
          - phase: together
            steps:
              - parallel:
                  - wait: episodes(count(maps) == 1) == 2
                  - steps:
                      - repeat: 2
                        steps:
                          - use: map.yaml
                          - delete: maps
              - wait: elapsed > 400ms
                not_before: 1ms
                when: elapsed < 300ms
              - check: sum(held) == 12 and count(held) == 6
              - each: [1s, 3s, 1m, 7s, 9s]
                as: took
                steps: [{record: {slow: duration(took)}}]
              - check: trend(slow) == 2s
        ",
    );
    let fragment = "
        params: {name: only}
        steps:
          - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ name }}'}}
    ";
    let result = case.file("map.yaml", fragment).run().exits(0).result();
    let names: Vec<_> = result["phases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|phase| &phase["name"])
        .collect();
    assert_eq!(names, ["fill-a", "fill-b", "together"]);
    assert_eq!(
        result["series"]["held"]["values"],
        json!([1, 2, 3, 1, 2, 3])
    );
}

#[test]
fn scrapes_reduce_a_window_that_may_span_phases() {
    // No other test makes this kind, so the server's counter is ours alone.
    let (case, _) = scenario(
        "
        metrics:
          api: {path: /metrics, sample: {every: 1s, series: [process_resident_memory_bytes]}}
        define:
          made: delta(api.apiserver_request_total{verb='POST', resource='podtemplates'})
        phases:
          - repeat: 2
            as: n
            phases:
              - phase: make-{{ n }}
                steps:
                  - apply:
                      apiVersion: v1
                      kind: PodTemplate
                      metadata: {generateName: t-}
                      template: {spec: {containers: [{name: c, image: pause}]}}
                    count: 3
          - phase: measure
            steps:
              - scrape: api
                since: make-2
              - record:
                  creates: made
                  slowest: p99(api.apiserver_request_duration_seconds{verb='POST', resource='podtemplates'})
              - check: abs(trend(api.process_resident_memory_bytes)) >= 0
              - check: slowest > 0 and max(api.process_resident_memory_bytes) > 10Mi and restarts(api) == 0
        ",
    );
    let outcome = case.run();
    let phase = outcome.exits(0).phase("measure");
    assert_eq!(phase["records"]["creates"], 3);
    let ours = |series: &&Json| {
        series["name"] == "apiserver_request_total"
            && series["labels"]["resource"] == "podtemplates"
            && series["labels"]["verb"] == "POST"
    };
    assert_eq!(
        phase["metrics"]["api"]
            .as_array()
            .unwrap()
            .iter()
            .find(ours)
            .unwrap()["delta"]
            .as_f64(),
        Some(3.0)
    );
}

#[test]
fn exec_and_http_pass_text_as_it_is() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/load?a=1", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<_> = (&mut stream)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        let mut body = [0; 7];
        stream.read_exact(&mut body).unwrap();
        stream
            .get_mut()
            .write_all(b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n")
            .unwrap();
        (head, body)
    });
    let (case, namespace) = scenario(
        r#"
        params: {url: '', word: ''}
        phases:
          - phase: outside
            steps:
              - exec: [sh, -c, 'printf "%s|" "$@" "$X" "$PERFDSL_NAMESPACE" > out; grep -c server "$KUBECONFIG"', sh, '{{ word }}', 010, off]
                env: {X: 1.10}
              - http: '{{ url }}'
                method: PUT
                body: {n: 1}
                status: 202
              - http: {path: /readyz}
              - http: /no-such-path
        "#,
    );
    let case = case.set("url", url).set("word", "$(id); a b");
    case.run().exits(1).says("expected status 2xx, got 404");
    assert_eq!(
        std::fs::read_to_string(case.path("out")).unwrap(),
        format!("$(id); a b|010|off|1.10|{namespace}|")
    );
    let (head, body) = server.join().unwrap();
    assert_eq!(
        (head[0].as_str(), &body),
        ("PUT /load?a=1 HTTP/1.1", b"{\"n\":1}")
    );
}

#[test]
fn a_timeout_says_what_was_expected_seen_and_stuck_and_finally_still_runs() {
    let (case, namespace) = scenario(
        "
        phases:
          - phase: stuck
            steps:
              - apply: pod.yaml
                count: 2
              - apply: pod.yaml
                count: 1
                with: {prefix: lost, where: {no-such: label}}
              - wait: count(pods where ready) == 2 and count(pods where len(.status.conditions) > 0) == 3
              - check: count(pods) == 0
              - wait: count(pods where ready) >= 3
                timeout: 500ms
          - phase: never
            steps: [{hold: 1s}]
        finally:
          - exec: ['false']
          - record: {left: count(pods)}
        ",
    );
    let outcome = case.run();
    outcome
        .exits(1)
        .says("expected count(pods where ready) >= 3")
        .says("count(pods where ready) = 2");
    outcome.says("lost1 (Unschedulable").says("scenario.yaml:");
    let result = outcome.result();
    assert_eq!(
        (&result["status"], &result["phases"][1]["records"]),
        (&json!("failed"), &json!({"left": 3}))
    );
    assert_eq!(
        result["phases"][0]["checks"][0]["actual"],
        "count(pods) = 3"
    );
    assert!(
        cluster()
            .list(&format!("/api/v1/namespaces/{namespace}/pods"))
            .is_empty()
    );
}

#[test]
fn holds_waits_and_runs_fail_when_they_should() {
    let make = "{apply: pod.yaml, count: 1}";
    for (steps, message) in [
        (
            format!("{{parallel: [{{hold: 1m, while: none(pods)}}, {make}]}}"),
            "`none(pods)` was false after",
        ),
        (
            format!("{make}, {{wait: count(pods) == 1, not_before: 1m}}"),
            "sooner than `not_before`",
        ),
        (
            "{check: 'max(time_to(pods, ready)) < 1s'}".into(),
            "no data",
        ),
        (
            "{exec: [sleep, '100'], timeout: 100ms}".into(),
            "timed out after 100ms",
        ),
    ] {
        let (case, _) = scenario(&format!(
            "\n        phases: [{{phase: p, steps: [{steps}]}}]\n"
        ));
        case.run().exits(1).says(message);
    }
    let slow = Case::new("{name: Slow, timeout: 300ms, phases: [{phase: p, steps: [{hold: 1h}]}]}");
    slow.on_cluster()
        .args(["-n", &cluster().namespace()])
        .run()
        .exits(1)
        .says("`timeout` of 300ms is over");
}

#[test]
fn a_custom_resource_is_watched_from_when_its_definition_is_applied() {
    let (case, _) = scenario(
        "
        params: {group: '', field: size}
        objects:
          things: {kind: 'things.{{ group }}'}
        phases:
          - phase: custom
            steps:
              - apply: things.yaml
              - check: all(things, .spec[field] == 3) and ready(things)
              - delete: things
              - wait: none(things)
        ",
    );
    let manifests = "
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: things.{{ group }}}
        spec:
          group: {{ group }}
          scope: Namespaced
          names: {kind: Thing, plural: things}
          versions:
            - name: v1
              served: true
              storage: true
              schema:
                openAPIV3Schema:
                  type: object
                  properties: {spec: {type: object, properties: {size: {type: integer}}}}
        ---
        {apiVersion: {{ group }}/v1, kind: Thing, metadata: {name: one}, spec: {size: 3}}
    ";
    let case = case.file("things.yaml", manifests);
    case.clone()
        .set("group", format!("{}.test", unique("g")))
        .run()
        .exits(0);
    let misspelt = case
        .set("group", format!("{}.test", unique("g")))
        .set("field", "sise");
    misspelt.run().exits(3).says("size");
}

#[test]
fn variants_run_apart_and_exports_keep_text_as_data() {
    let (case, _) = scenario(
        r#"
        params: {size: 1, note: 'a,"b" <c>'}
        matrix: {size: [1, 2]}
        phases:
          - phase: make
            steps:
              - check: none(pods)
              - apply: pod.yaml
                count: size
              - record: {made: count(pods)}
        exports:
          - {template: row.txt, to: 'out/{{ size }}-{{ phase.name }}.csv', per: phase}
          - {template: row.txt, to: out/page.html, per: phase, when: size == 1}
          - {template: report.yaml, to: 'out/{{ size }}.json'}
        "#,
    );
    let case = case.file("row.txt", "{{ phase.records.made }},{{ note }}");
    let case = case.file(
        "report.yaml",
        "{note: {{ note }}, status: {{ results.status }}, size: {{ size }}}",
    );
    let outcome = case.clone().args(["--runs", "2"]).run();
    assert_eq!(outcome.exits(0).says("size=2").results().len(), 4);
    let read = |name: &str| std::fs::read_to_string(case.path(name)).unwrap();
    assert_eq!(read("out/2-make.csv"), r#"2,"a,""b"" <c>""#);
    assert_eq!(read("out/page.html"), "1,a,&quot;b&quot; &lt;c&gt;");
    let report: Json = serde_json::from_str(&read("out/2.json")).unwrap();
    assert_eq!(
        report,
        json!({"note": "a,\"b\" <c>", "status": "passed", "size": 2})
    );
}

#[test]
fn the_cluster_finds_mistakes_before_anything_is_written() {
    let (case, namespace) = scenario(
        "
        params: {kind: pods}
        objects:
          some: {kind: '{{ kind }}'}
        phases:
          - phase: p
            steps:
              - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, date: {}}
              - wait: none(some)
        ",
    );
    case.clone()
        .set("kind", "deploymnets")
        .run()
        .exits(3)
        .says("did you mean `Deployment`");
    case.perfdsl(&["validate", "scenario.yaml"]).exits(0);
    case.perfdsl(&["validate", "scenario.yaml", "--cluster", "-n", &namespace])
        .exits(2)
        .says("unknown field");
    assert!(
        cluster()
            .get(&format!("/api/v1/namespaces/{namespace}/configmaps/a"))
            .is_none()
    );
}
