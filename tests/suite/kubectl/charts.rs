//! `apply` of Helm charts and kustomize folders, rendered by the real tools.

use std::fs;

use crate::support::{Case, cluster, repository};

const NOTE: &str = r#"
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: {{ .Release.Name }}
      labels: {chart: notes}
    data:
      namespace: {{ .Release.Namespace }}
      text: {{ required "a note needs a text" .Values.text | quote }}
      size: {{ .Values.size | quote }}
      alert: {{ "{{ $labels.pod }}" | quote }}
    "#;

const HOOKS: &str = r#"
    {{- range list "post-install" "test" "pre-delete" "pre-upgrade,pre-install" }}
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: {{ $.Release.Name }}-{{ replace "," "-" . }}
      annotations: {helm.sh/hook: "{{ . }}"}
    {{- end }}
    "#;

/// Adds the chart `my chart, v1` and the kustomize folder `overlay`.
pub fn with_sources(case: Case) -> Case {
    case.file(
        "my chart, v1/Chart.yaml",
        "{apiVersion: v2, name: notes, version: 0.1.0}",
    )
    .file("my chart, v1/values.yaml", "{text: default, size: 1}")
    .file("my chart, v1/templates/note.yaml", NOTE)
    .file(
        "base/kustomization.yaml",
        "configMapGenerator: [{name: made, literals: ['a={{ b }}']}]",
    )
    .file(
        "overlay/kustomization.yml",
        "{resources: [../base], namePrefix: k-, labels: [pairs: {by: kustomize}]}",
    )
}

fn steps(steps: &str) -> Case {
    with_sources(Case::new(&format!(
        "name: n\nparams: {{token: {{default: hunter22, secret: true}}}}\nphases: [{{phase: p, steps: [{steps}]}}]"
    )))
}

#[test]
fn charts_and_overlays_are_applied_with_their_values_and_removed() {
    let (namespace, other) = (cluster().namespace(), cluster().namespace());
    let case = Case::new(
        r#"
        name: Rendered
        params: {text: "no: {{ x }} # é", other: {type: string}}
        objects:
          notes: {kind: ConfigMap, labels: chart=notes}
          made: {kind: ConfigMap, labels: by=kustomize}
          elsewhere: {kind: ConfigMap, name: notes, namespace: "{{ other }}"}
        phases:
          - phase: p
            steps:
              - apply: ["my chart, v1", overlay]
                values: ["a,b.yaml", {text: "{{ text }}"}]
              - wait: count(notes where .data.text == text and .data.size == "7" and .data.namespace == run.namespace) == 1
                timeout: 1m
              - check: all(notes, .data.alert == "{" + "{ $labels.pod }}") and all(made, .data.a == "{" + "{ b }}")
              - apply: notes-0.1.0.tgz
                count: 3
                release: r-{{ index }}
                values: {size: "{{ index * 10 }}"}
              - check: count(notes) == 4 and sum(notes, int(.data.size)) == 67
              - apply: my chart, v1/Chart.yaml
                namespace: "{{ other }}"
                values: {text: "{{ theirs }}"}
                template: false
              - check: elsewhere.data.namespace == other and elsewhere.data.text == "{" + "{ theirs }}"
        "#,
    );
    let case = with_sources(case).bytes("a,b.yaml", "\u{feff}text: from the file\r\nsize: 7\r\n");
    let packaged = case
        .command("helm")
        .args(["package", "my chart, v1"])
        .output();
    assert!(packaged.unwrap().status.success());
    let case = case
        .on_cluster()
        .set("other", &other)
        .args(["--namespace", &namespace]);
    case.run().exits(0);
    for namespace in [namespace, other] {
        let left = cluster().list(&format!("/api/v1/namespaces/{namespace}/configmaps"));
        assert!(
            left.iter()
                .all(|map| map["metadata"]["name"] == "kube-root-ca.crt"),
            "{left:?}"
        );
    }
}

#[test]
fn only_the_hooks_of_an_install_are_kept_and_in_its_order() {
    let case = steps("{apply: 'my chart, v1', values: {text: '{{ token }}'}}");
    let case = case.file("my chart, v1/templates/hooks.yaml", HOOKS).file(
        "my chart, v1/crds/crd.yaml",
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notes.example.com}}",
    );
    let plan = case.plan();
    let lines = plan.exits(0).lacks("hunter22").stdout.lines();
    let names: Vec<_> = lines
        .filter_map(|line| line.trim().strip_prefix("name: notes"))
        .collect();
    assert_eq!(
        names,
        [
            ".example.com",
            "-pre-upgrade-pre-install",
            "",
            "-post-install"
        ]
    );
}

#[test]
fn a_tools_own_error_is_shown_at_the_step() {
    let chart = steps("{apply: 'my chart, v1', values: {text: null}}").validate();
    (chart
        .exits(2)
        .says("`helm template` cannot render `my chart, v1`"))
    .says("notes/templates/note.yaml:8")
    .says("a note needs a text")
    .says("scenario.yaml:3:");
    let overlay =
        steps("apply: overlay").file("base/kustomization.yaml", "resources: [absent.yaml]");
    overlay
        .validate()
        .exits(2)
        .says("cannot render `overlay`")
        .says("absent.yaml");
    for (step, why) in [
        (
            "{apply: overlay, values: {a: 1}}",
            "`values` is for a Helm chart",
        ),
        (
            "{apply: 'my chart, v1', with: {size: 2}}",
            "nothing reads `size`",
        ),
        (
            "{apply: 'my chart, v1', values: [3]}",
            "expected a map, a file, or a list",
        ),
        (
            "{apply: 'my chart, v1', values: absent.yaml}",
            "cannot read `absent.yaml`",
        ),
        (
            "{apply: 'my chart, v1', release: --help}",
            "invalid release name",
        ),
        (
            "{apply: 'my chart, v1', release: 'r{{ index }}', count: 1001}",
            "limit of 1000 releases",
        ),
        (
            "record: {n: count(pods)}, {apply: 'my chart, v1', values: {size: '{{ n }}'}}",
            "`n` is not known before the run",
        ),
        (
            "{repeat: 1h, as: n, steps: [{apply: 'my chart, v1', values: {size: '{{ n }}'}}]}",
            "into a chart's options",
        ),
    ] {
        steps(step).validate().exits(2).says(why);
    }
}

#[test]
fn plain_manifests_need_no_tool_and_kubectl_stands_in_for_kustomize() {
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: 'f-{{ 1 + 1 }}'}";
    let plain = steps("apply: flux").file("flux/kustomization.yaml", flux);
    plain.env("PATH", "").plan().exits(0).says("name: f-2");

    let case = steps("apply: overlay");
    let path = std::env::var_os("PATH").unwrap();
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("kubectl"));
    fs::create_dir(case.path("bin")).unwrap();
    let kubectl = candidates.find(|path| path.is_file()).unwrap();
    std::os::unix::fs::symlink(kubectl, case.path("bin/kubectl")).unwrap();
    let (bin, cache) = (case.path("bin"), case.path("cache"));
    let plan = case.env("PATH", bin).env("PERFDSL_CACHE", &cache).plan();
    plan.exits(0).says("name: k-made-");
    assert!(!cache.exists());
}

/// No webhook here can be dialled, since its Service lacks the port.
#[test]
fn a_failure_for_which_a_simulated_pod_is_to_blame_says_so() {
    let hint = "give it an add-on with `manifests`";
    let outcome = Case::new(
        r#"
        name: Simulated
        params: {chart: {type: string}}
        sandbox: {nodes: 1}
        objects:
          widgets: {kind: Widget}
          children: {kind: ConfigMap, labels: demo.example.com/widget}
          stuck: {kind: Deployment, name: stuck}
        phases:
          - phase: install
            steps:
              - apply: "{{ chart }}"
                values: {webhook: {enabled: false}}
              - wait: count(pods where ready) == 1
              - apply: {apiVersion: demo.example.com/v1, kind: Widget, metadata: {name: w}, spec: {replicas: 1}}
              - apply:
                  apiVersion: apps/v1
                  kind: Deployment
                  metadata: {name: stuck}
                  spec:
                    selector: {matchLabels: {a: b}}
                    template:
                      metadata: {labels: {a: b}}
                      spec: {nodeSelector: {no: such}, containers: [{name: c, image: i}]}
              - wait: count(pods) == 2
        finally:
          - {wait: ready(widgets), timeout: 100ms}
          - {wait: count(children) == 1, timeout: 100ms}
          - {wait: ready(stuck), timeout: 100ms}
          - apply:
              - apiVersion: v1
                kind: Service
                metadata: {name: hook}
                spec: {selector: {app: widget}, ports: [{port: 443}]}
              - apiVersion: admissionregistration.k8s.io/v1
                kind: ValidatingWebhookConfiguration
                metadata: {name: hook}
                webhooks:
                  - name: hook.example.com
                    admissionReviewVersions: [v1]
                    sideEffects: None
                    clientConfig: {service: {name: hook, namespace: "{{ run.namespace }}", port: 1}}
                    rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]
          - apply: {apiVersion: v1, kind: Secret, metadata: {name: "s-{{ index }}"}}
            count: 120
            rate: 2/s
        "#,
    )
    .set("chart", repository("tests/operator/chart").display())
    .run();
    let failure = |words: &str| {
        let mut failures = outcome.exits(1).stdout.split("scenario.yaml:");
        let found = failures.find(|failure| failure.contains(words));
        found.unwrap_or_else(|| panic!("no `{words}`; {outcome}"))
    };
    let widgets = failure("expected ready(widgets)");
    assert!(
        widgets.contains("rights to `widgets.demo.example.com`, is only simulated")
            && widgets.contains(hint)
    );
    assert!(failure("expected count(children)").contains(hint));
    assert!(!failure("expected ready(stuck)").contains("simulated"));
    assert!(failure("serves the webhook `hook.example.com`").contains(hint));
}
